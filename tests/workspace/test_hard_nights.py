"""Whole commands that are killed, run out of disk, or meet damaged files."""

import json
import resource
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner

from gamepay_cli.commands.main import main
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.workspace import reading
from tests.conftest import ROOT, invoke
from tests.workspace import faults
from tests.workspace.faults import obey_permissions, read_only
from tests.workspace.small_game import contents, small_game

PLACE = Path("gamepay-workspace")
REPLACING = "--reload", "replace"


@dataclass
class Night:
    """Corrected events for the small game, and what a command makes of them if left alone."""

    command: tuple
    changes: int
    result: dict
    good_states: list


@pytest.fixture
def game(gamepay, built_once):
    folder = small_game(built_once)
    shutil.copytree(folder / "workspace", PLACE)
    return folder


def night_of(command, built_once):
    game = small_game(built_once)

    def build(folder):
        shutil.copytree(game / "exports", folder / "exports")
        invoke(
            "ingest", folder / "exports", "-w", shutil.copytree(game / "workspace", folder / "a")
        )
        events = folder / "exports/events.csv"
        lines = events.read_text().splitlines(keepends=True)
        events.write_text("".join(line for at, line in enumerate(lines) if at % 50 != 1))
        done = shutil.copytree(folder / "a", folder / "b")
        night = command, folder / "exports", *REPLACING
        changes = faults.changes_made_by(lambda: invoke(*night, "-w", done))
        (folder / "changes").write_text(str(changes))

    folder = built_once(f"night-{command}", build)
    shutil.copytree(folder / "a", PLACE)
    changes, states = int((folder / "changes").read_text()), [seen(folder / x) for x in "ab"]
    return Night((command, folder / "exports", *REPLACING), changes, contents(folder / "b"), states)


def seen(place):
    """The events and the scores, as a reader gets them. `scores` would refuse stale ones."""
    with reading(str(place)) as workspace:
        newest = layout.dated(layout.SNAPSHOTS, workspace.dates(layout.SNAPSHOTS)[-1], "scores")
        scores = workspace.stages.find(newest).frame("scores").rows()
        return workspace.tables.read("events").height, scores


def check_survived(night):
    for found, good in zip(seen(PLACE), zip(*night.good_states, strict=True), strict=True):
        assert found in good
    assert "damaged" not in invoke("status").out
    invoke(*night.command)
    assert contents(PLACE) == night.result


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "share"),
    [("ingest", share) for share in (0.1, 0.4, 0.6, 0.75, 0.9)]
    + [("run", share) for share in (0.45, 0.65, 0.85, 0.96)],
)
def test_killed(gamepay, built_once, command, share):
    night = night_of(command, built_once)
    arguments = [round(share * night.changes), *night.command, "-w", PLACE.absolute()]
    command = [sys.executable, "-m", "tests.workspace.faults", *map(str, arguments)]
    assert subprocess.run(command, cwd=ROOT, check=False).returncode == -signal.SIGKILL
    check_survived(night)


@pytest.mark.slow
def test_out_of_disk_again_and_again(gamepay, built_once):
    night, before = night_of("run", built_once), contents(PLACE)
    for number in range(20, night.changes, 23):
        is_full = []

        def fill(is_full=is_full):
            is_full.append(True)
            faults.fill_disk()

        with faults.at_change(number, fill):
            outcome = CliRunner().invoke(main, list(map(str, night.command)))
        if not is_full:
            break
        assert outcome.exit_code == 0 or "Free some space" in " ".join(outcome.stderr.split())
        assert "damaged" not in gamepay("status").out
    assert contents(PLACE) != before
    check_survived(night)


def test_a_real_limit_on_file_size(gamepay_process, built_once):
    night, before = night_of("ingest", built_once), contents(PLACE)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    assert "Free some space" in gamepay_process(*night.command, code=3, preexec_fn=limit).message
    assert contents(PLACE) == before
    check_survived(night)


def test_every_kind_of_damaged_stage_is_named_and_then_rebuilt(gamepay, game):
    names = ["parameters", "edges", "features", "scores"]
    damaged = [max(PLACE.glob(f"*/*/{name}.parquet")) for name in names]
    damaged.append(min(PLACE.glob("models/*/model.json")))
    for path in damaged:
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 1
        path.write_bytes(data)
    reported = "".join(stage["why"] for stage in gamepay("status", "--json").json["stages"])
    assert [path for path in damaged if f"{path} is damaged" not in reported] == []
    assert "scores.parquet is damaged" in gamepay("scores", code=3).message
    assert "is damaged" in gamepay("propagate", code=3).message
    assert "damaged" in gamepay("run").message
    assert contents(PLACE) == contents(game / "workspace")


@pytest.mark.parametrize("name", ["model.json", "features.json", "catalog.json"])
def test_a_newer_format_is_named_and_left_alone(gamepay, game, name):
    path = max(PLACE.rglob(name))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    before = contents(PLACE)
    for command in ("run", "status"):
        assert f"{name} has the newer format 99" in gamepay(command, code=3).message
    assert contents(PLACE) == before


def test_no_environment_and_no_terminal(gamepay_process, game):
    shutil.rmtree(PLACE / "snapshots")
    bare = {"env": {}, "stdin": subprocess.DEVNULL, "start_new_session": True}
    outcome = gamepay_process("run", game / "exports", **bare)
    assert "\x1b" not in outcome.out + outcome.err
    assert contents(PLACE) == contents(game / "workspace")


def test_a_read_only_workspace_can_be_read_but_not_changed(gamepay, gamepay_process, game):
    expected = gamepay("scores").out
    with read_only(PLACE):
        assert gamepay_process("scores", preexec_fn=obey_permissions).out == expected
        assert "permissions" in gamepay_process("run", code=3, preexec_fn=obey_permissions).message
