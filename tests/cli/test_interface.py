"""What holds for every command: help, settings, output and exit codes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from gamepay_cli import api
from gamepay_cli.commands.command import COMMANDS
from gamepay_cli.commands.config import read_config
from gamepay_cli.commands.terminal import Terminal
from gamepay_cli.engine.stage import Stage
from gamepay_cli.progress import log
from gamepay_cli.workspace.manifests import State
from tests.commands import every_command
from tests.games import TODAY, stored


@pytest.mark.parametrize("path", every_command())
def test_help_opens_with_an_example_fits_80_columns_and_has_the_common_flags(gamepay, path):
    text = gamepay(*path.split(), "--help").out
    assert text.split("\n\n")[1].strip().startswith(f"Example: gamepay {path}")
    assert max(map(len, text.splitlines())) <= 80
    assert all(flag in text for flag in ("--workspace", "--json", "--quiet"))


@pytest.mark.parametrize("path", every_command())
def test_help_fits_a_screen_and_says_how_to_see_any_flag_that_it_leaves_out(gamepay, path):
    text, whole = (gamepay(*path.split(), flag).out for flag in ("--help", "--help-all"))
    assert len(text.splitlines()) <= (30 if path == "run" else 40)
    assert text == whole or text.endswith(f"gamepay {path} --help-all\n")


@pytest.mark.parametrize("name", ["negatives", "hole-communities"])
def test_a_setting_that_is_no_flag_is_refused_everywhere(gamepay, name):
    assert f"has no flag --{name}." in gamepay("run", f"--{name}", 5, code=2).message
    Path("gamepay.toml").write_text(f"[run]\n{name} = 5\n")
    assert "is not a flag of `run`" in gamepay("run", code=2).message
    with pytest.raises(api.GamepayError, match="There is no setting"):
        api.run(**{name.replace("-", "_"): 5})


@pytest.mark.parametrize("path", every_command())
def test_help_lists_each_flag_once_and_never_many_under_one_heading(gamepay, path):
    whole = gamepay(*path.split(), "--help-all").out
    sections = re.split(r"^\w.*:$", whole, flags=re.MULTILINE)[1:]
    listed = [re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE) for text in sections]
    flags = [max(flag.opts, key=len) for flag in every_command()[path].params]
    expected = [flag for flag in flags if flag.startswith("--")]
    assert sorted(flag for section in listed for flag in section) == sorted(expected)
    assert max(map(len, listed)) <= 18


def test_help_loads_no_heavy_library():
    script = (
        "import sys; from gamepay_cli.commands.main import main;"
        "main(['train', '--help'], standalone_mode=False);"
        "sys.exit(len({'numba', 'polars', 'numpy'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("gamepay bui", "build-graph"),
        ("gamepay train --mo", "--model"),
        ("gamepay train --model lc", "lcfm"),
    ],
)
def test_shell_completion(gamepay, words, offered):
    asked = {"_GAMEPAY_COMPLETE": "bash_complete", "COMP_WORDS": words}
    assert gamepay(env=asked | {"COMP_CWORD": str(words.count(" "))}).out == f"plain,{offered}\n"


@pytest.mark.parametrize(
    "words",
    [
        *("run", "ingest a.csv", "status -w", "scores -o", "report -o", "forget --file"),
        *("mobility --graphml", "campaign import a", "campaign select a -o", "simulate"),
    ],
)
def test_paths_are_left_to_the_shell_to_complete(gamepay, words):
    asked = {"_GAMEPAY_COMPLETE": "bash_complete", "COMP_WORDS": f"gamepay {words} ex"}
    assert gamepay(env=asked | {"COMP_CWORD": str(words.count(" ") + 2)}).out == "file,ex\n"


def test_a_flag_beats_a_variable_which_beats_the_file(gamepay, tiny_game):
    gamepay("ingest", tiny_game / "input")

    def first_day(*flags, **env):
        outcome = gamepay("build-graph", "--as-of", "2025-03-01", "--json", *flags, env=env)
        return outcome.json["first_day"]

    Path("gamepay.toml").write_text("window = 3\n[train]\nwindow = 9\n")
    assert first_day() == "2025-02-26"
    assert first_day(GAMEPAY_WINDOW="2") == "2025-02-27"
    assert first_day("--window", 1, GAMEPAY_WINDOW="2") == "2025-02-28"
    Path("gamepay.toml").write_text("window = 3\n[build-graph]\nwindow = 4\n")
    assert first_day() == "2025-02-25"


def test_run_reads_the_sections_of_its_steps(gamepay, small_workspace):
    Path("gamepay.toml").write_text('[train]\nignore-attribute = ["gender"]\n')
    assert gamepay("run", "--json").json["settings"]["ignore_attribute"] == ["gender"]


def test_a_command_goes_on_with_the_settings_of_its_own_input(gamepay, tiny_game):
    gamepay("ingest", tiny_game / "input")
    gamepay("build-graph", "--as-of", "2025-03-01", "--window", 2)
    gamepay("build-graph", "--as-of", "2025-02-20")
    assert gamepay("features", "--as-of", "2025-03-01", "--json").json["candidates"] == 2
    outcome = gamepay("features", "--as-of", "2025-03-01", "--window", 5, code=3)
    assert "--window was 2, now 5" in outcome.message


@pytest.mark.parametrize(
    ("config", "flags", "cause"),
    [
        ("windw = 3", [], "Did you mean window?"),
        ("", ["--strong-ties", 3], "Did you mean --strong-tie?"),
        ("", ["--negatives", 3], "no flag --negatives. --help-all lists"),
        ("window = ", [], "gamepay.toml cannot be read"),
        ("window = 2.5", [], "--window"),
        ("", ["--window", 0], "--window must be a whole number from 1"),
        ("", ["--as-of", "03/04/2025"], "must be a date like 2025-03-01"),
    ],
)
def test_wrong_usage_exits_2_and_names_the_cause(gamepay, config, flags, cause):
    Path("gamepay.toml").write_text(config)
    assert cause in gamepay("build-graph", *flags, code=2).message


@pytest.mark.parametrize(
    "name", ["run", "status", "scores", "build-graph", "features", "propagate", "evaluate", "prune"]
)
def test_quiet_json_and_plain_output(gamepay, small_workspace, name):
    quiet = gamepay(name, "-q")
    assert quiet.out + quiet.err == ""
    assert isinstance(gamepay(name, "--json").json, dict)
    lines = gamepay(name).out.splitlines()
    assert max(len(line) for line in lines if "/" not in line) <= 80
    assert "\x1b" not in "".join(lines)


def test_scores_in_each_format(gamepay, small_workspace):
    best = stored("scores", TODAY).head(3)
    ids = best["player_id"].to_list()
    assert [line.split()[1] for line in gamepay("scores", "--top", 3).out.splitlines()[-3:]] == ids
    as_csv = gamepay("scores", "--top", 3, "--format", "csv").out
    assert pl.read_csv(as_csv.encode(), schema=best.schema).equals(best)
    lines = gamepay("scores", "--top", 3, "--format", "jsonl").out.splitlines()
    assert [json.loads(line)["player_id"] for line in lines] == ids
    gamepay("scores", "--output", "all.parquet")
    assert pl.read_parquet("all.parquet").equals(stored("scores", TODAY))


def test_reasons_state_the_players_own_facts_and_name_nobody(gamepay, small_workspace):
    players = gamepay("scores", "--reasons", "--json").json["scores"]
    days = dict(stored("features", TODAY)["player_id", "login_days"].iter_rows())
    said = [(row["player_id"], reason) for row in players for reason in row["reasons"]]
    assert all(len(row["reasons"]) == 3 for row in players[:10])
    stated = [(days[name], reason) for name, reason in said if "of the last" in reason]
    assert len(stated) > 100
    assert all(
        words.startswith(f"played on {n} of the last 28 days, where ") for n, words in stated
    )
    assert not [reason for _, reason in said if "4.99" in reason or "u0" in reason]


@pytest.mark.parametrize("chosen", ["table", "csv", "jsonl"])
def test_scores_are_quiet_when_the_reader_leaves(small_workspace, chosen):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "gamepay_cli", "scores", "--format", chosen]
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=buffered)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(("env", "is_animated"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_progress_bars_show_on_a_terminal_unless_colour_is_off(small_workspace, env, is_animated):
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "gamepay_cli", "build-graph", "--force", "--as-of", str(TODAY)]
    plain = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    subprocess.run(command, stderr=terminal, env=plain | env | {"TERM": "xterm"}, check=True)
    os.write(terminal, b"end")
    shown = os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert (b"\x1b[" in shown and b"build-graph" in shown) == is_animated


def test_quiet_hides_notes_and_never_a_warning(capsys):
    with Terminal(as_json=False, quiet=True).listening():
        log.info("Worth knowing.")
        log.warning("Rows were left out.")
    assert capsys.readouterr().err == "Warning: Rows were left out.\n"


def test_an_error_stays_on_one_line_of_a_log(gamepay):
    error = gamepay("status", code=3).err
    assert len(error) > 80
    assert error.count("\n") == 1


def test_a_where_for_campaigns_reaches_every_list_and_no_export(gamepay):
    Path("gamepay.toml").write_text(
        '[campaign]\nwhere = ["consent", "adult"]\n[campaign.select]\nwhere = "active"\n'
    )
    found = {words: read_config().defaults(words).get("where") for words in every_command()}
    assert {words: where for words, where in found.items() if where} == {
        "campaign plan": ("consent", "adult"),
        "campaign select": ("consent", "adult", "active"),
    }


def test_status_shows_a_stage_that_a_command_declares(gamepay, tiny_game, monkeypatch):
    class Yearly(Stage):
        name, root, recipe, build = "yearly", "forecasts", None, None

        def standing_state(self, job):
            return State("stale", why="payments changed")

    monkeypatch.setattr(COMMANDS["repair"], "stages", lambda: [Yearly()])
    gamepay("ingest", tiny_game / "input")
    assert "forecasts yearly is stale: payments changed" in gamepay("status").out
