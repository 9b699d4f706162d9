"""What a night's new rows make stale, and what they leave alone."""

import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from gamepay_cli import api
from gamepay_cli.engine import rollups
from gamepay_cli.engine.model import MODEL
from gamepay_cli.workspace.workspace import reading
from tests.games import JUDGED, QUICK, TODAY, TRAINED, a_day, at, small_game, stored, written


@pytest.fixture
def add(gamepay, small_workspace):
    def load(table, day, **fields):
        rows = pl.DataFrame({"player_id": ["u0001"], "time": at([day]), **fields})
        gamepay("ingest", written({table: rows}, Path(f"late-{day}")))

    return load


@pytest.fixture
def add_day(gamepay, small_workspace):
    return lambda day: gamepay("ingest", written(a_day(day), Path(f"day-{day}")))


def not_fresh(gamepay):
    stages = gamepay("status", "--json").json["stages"]
    return {(stage["stage"], stage["as_of"]) for stage in stages if stage["status"] != "fresh"}


def named(**days):
    return {(stage, str(day)) for stage, own in days.items() for day in own}


@pytest.mark.parametrize(
    ("table", "day", "fields", "stale"),
    [
        ("events", 50, {}, named(features=[TODAY], scores=[TODAY])),
        ("matches", 50, {"match_id": "x"}, named(graph=[TODAY], features=[TODAY], scores=[TODAY])),
        (
            "payments",
            50,
            {},
            named(features=[TODAY], model=[JUDGED], scores=[TODAY], evaluation=[JUDGED]),
        ),
        (
            "events",
            3,
            {},
            named(
                features=[TRAINED, JUDGED, TODAY],
                model=[TRAINED, JUDGED],
                scores=[JUDGED, TODAY],
                evaluation=[JUDGED],
            ),
        ),
        ("payments", 57, {}, set()),
    ],
)
def test_late_rows_make_exactly_the_stages_they_touch_stale(
    gamepay, add, table, day, fields, stale
):
    add(table, day, **fields)
    assert not_fresh(gamepay) == stale
    built = [stage for stage in gamepay("run", "--json").json["stages"] if stage["built"]]
    assert len(built) == len(stale)
    assert not not_fresh(gamepay)


def test_status_and_scores_say_why_something_is_stale(gamepay, add):
    add("events", 50)
    assert f"{TODAY} features: events changed" in gamepay("status").out
    assert "stale" in gamepay("scores", code=3).message
    assert "is stale (events changed)" in gamepay("propagate", code=3).message


def test_a_new_day_reads_only_its_own_events_and_equals_a_first_run(gamepay, add_day, monkeypatch):
    add_day(56)
    days, read_parts = set(), rollups.read_parts

    def watched(storage, table, parts, columns=None):
        days.update(part.day for part in parts)
        return read_parts(storage, table, parts, columns)

    monkeypatch.setattr(rollups, "read_parts", watched)
    gamepay("run")
    assert days == {TODAY}
    gamepay("run", written(small_game(), Path("all")), "day-56", "-w", "first", *QUICK)
    assert stored("scores", "2025-02-27").equals(stored("scores", "2025-02-27", "first"))


def test_retrain_days_keeps_a_young_model_and_replaces_an_old_one(gamepay, add_day):
    add_day(56)
    add_day(57)
    result = gamepay("run", "--retrain-days", 3, "--json").json
    assert (result["as_of"], result["model_as_of"]) == ("2025-02-28", str(JUDGED))
    built = [stage["stage"] for stage in result["stages"] if stage["built"]]
    assert built == ["build-graph", "features", "propagate"]
    assert not not_fresh(gamepay)
    add_day(58)
    assert gamepay("run", "--retrain-days", 3, "--json").json["model_as_of"] == "2025-02-15"


def test_retrain_days_does_not_keep_a_model_when_a_newer_one_is_stale(gamepay, add, add_day):
    add_day(56)
    gamepay("run")
    add("payments", 56.6)
    add_day(57)
    assert gamepay("run", "--retrain-days", 7, "--json").json["model_as_of"] == "2025-02-14"


def test_looking_at_one_cutoff_changes_nothing_for_the_next_night(gamepay, small_workspace):
    gamepay("evaluate", "--as-of", JUDGED, "--seed", 2)
    for command in ("build-graph", "features"):
        gamepay(command, "--as-of", "2025-03-10")
    gamepay("propagate", "--as-of", "2025-03-10", code=3)  # Its window is not logged yet.
    assert not gamepay("run", "--json").json["built"]
    assert gamepay("scores", "--top", 1, "--json").json["as_of"] == str(TODAY)


def test_propagate_goes_on_with_its_models_horizon(gamepay, small_workspace):
    gamepay("train", "--as-of", JUDGED, "--horizon", 7, *QUICK)
    for command in ("build-graph", "features", "propagate"):
        result = gamepay(command, "--as-of", "2025-02-20", "--json").json
    assert result["model_as_of"] == str(JUDGED)


def test_run_as_of_the_end_of_the_logs_is_a_plain_run(gamepay, small_workspace):
    assert gamepay("run", "--as-of", TODAY, "--json").json == gamepay("run", "--json").json


def test_stray_dates_do_not_move_the_cutoffs(gamepay, add):
    add("events", -20_000)
    add("events", 27_000)
    outcome = gamepay("run", "--json")
    assert (outcome.json["as_of"], outcome.err) == (str(TODAY), "")


def test_with_nothing_new_run_loads_no_kernel(small_workspace):
    script = (
        "import sys; from gamepay_cli.commands.main import main;"
        "main(['run', '-q'], standalone_mode=False); print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_prune_keeps_what_the_newest_scores_rest_on(gamepay, add_day, small_workspace):
    add_day(56)
    gamepay("run")
    old = [f"snapshots/{TRAINED}", f"models/{TRAINED}"]
    assert gamepay("prune", "--dry-run", "--keep-days", 0, "--json").json["removed"] == old
    assert (small_workspace / old[0]).exists()
    gamepay("prune", "--keep-days", 0)
    assert not (small_workspace / old[0]).exists()
    assert not gamepay("run", "--json").json["built"]


def test_a_whole_number_given_for_a_fraction_is_the_same_setting(small_workspace):
    api.train(model="lcfm", epochs=1, consistency=1.0)
    assert not api.train(model="lcfm", epochs=1, consistency=1)["built"]


def test_a_new_revision_leaves_stages_usable_until_the_next_run(
    gamepay, small_workspace, monkeypatch
):
    listed = gamepay("scores", "--reasons")
    monkeypatch.setattr(MODEL, "revision", 99)
    stages = gamepay("status", "--json").json["stages"]
    assert {stage["status"] for stage in stages} == {"fresh", "outdated"}
    later = named(model=[TRAINED, JUDGED], scores=[JUDGED, TODAY], evaluation=[JUDGED])
    assert named(model=[TRAINED, JUDGED]) <= not_fresh(gamepay) <= later
    assert gamepay("scores", "--reasons").out == listed.out

    built = [stage for stage in gamepay("run", "--json").json["stages"] if stage["built"]]
    assert [stage["stage"] for stage in built] == [*["train"] * 2, *["propagate"] * 2, "evaluate"]
    assert not not_fresh(gamepay)


def test_a_new_setting_at_its_default_makes_nothing_stale(gamepay, small_workspace):
    """`target` and `newcomers` came after the first format."""
    manifest = json.loads((small_workspace / f"models/{JUDGED}/model.json").read_text())
    assert {"target", "newcomers"} <= set(MODEL.all_used) - set(manifest["settings"])
    assert not gamepay("run", "--target", "first-purchase", "--json").json["built"]


def test_a_part_that_was_read_for_a_later_day_does_not_show_on_an_earlier_one(gamepay):
    rows = {"player_id": ["a"], "time": at([1]), "country": ["de"]}
    gamepay("ingest", written({"players": pl.DataFrame(rows)}, Path("early")))
    rows = {"player_id": ["b", "a"], "time": at([2, 9]), "tier": ["vip", "gold"]}
    gamepay("ingest", written({"players": pl.DataFrame(rows)}, Path("late")), "--source", "late")
    with reading("gamepay-workspace") as workspace:
        assert workspace.tables.read("players")["tier"].to_list() == [None, "vip", "gold"]
        early = workspace.tables.read("players", end=at([2])[0].date())
    assert (early["player_id", "country"].rows(), "tier" in early) == ([("a", "de")], False)
