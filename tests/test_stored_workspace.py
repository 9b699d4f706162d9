"""A workspace of any format must open whole in every later release.

Each archive holds a small made-up game after `run`, `observe`, `mobility`, `campaign select spring`
and `campaign readout spring`. All but `v1` have a forgotten player, `v2_tasks` has several tasks,
and `v3_tasks` all that `tests.stored_workspace` writes. Releases wrote them; none is written again.
"""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from gamepay_cli import api
from gamepay_cli.workspace import loaded_files
from gamepay_cli.workspace.workspace import writing
from tests.games import stored
from tests.readers.loads import WORKSPACE, load, tables
from tests.stored_workspace import AUTUMN, FOLDER, FORGOTTEN, MONEY, SHOP, TASKS, add_orders
from tests.workspace.small_game import contents

TODAY = "2025-03-03"


def archives(*quick, slow=()):
    later = (pytest.param(name, marks=pytest.mark.slow) for name in slow)
    return pytest.mark.parametrize("archive", [*quick, *later])


formats = archives("v1", slow=["v2", "v2_tasks", "v3_tasks"])
with_exports = archives("v1_forgotten", slow=["v2"])
with_tasks = archives("v2_tasks")


@pytest.fixture(autouse=True)
def workspace(gamepay, archive):
    shutil.unpack_archive(Path(__file__).parent / f"data/workspace_{archive}.tar.gz", filter="data")


@formats
def test_reading_changes_nothing_and_migrating_only_the_catalog(gamepay):
    before = contents(WORKSPACE)
    status = gamepay("status", "--json").json
    states = [*status["stages"], *status["mobility"].values()]
    assert {state["status"] for state in states} <= {"fresh", "outdated"}
    assert gamepay("scores", "--top", 1, "--reasons", "--json").json["scores"][0]["reasons"]
    page = Path(gamepay("report").out.strip())
    assert "spring" in page.read_text()
    page.unlink()
    assert contents(WORKSPACE) == before
    with writing(WORKSPACE):
        changed = {name for name, _ in contents(WORKSPACE).items() ^ before.items()}
    assert changed <= {"tables/catalog.json"}
    assert json.loads(Path(WORKSPACE, "tables/catalog.json").read_text())["format_version"] == 3
    assert gamepay("status", "--json").json == status


@archives(slow=["v1"])
def test_a_run_renews_what_is_outdated(gamepay):
    gamepay("run")
    assert gamepay("status", "--json").json["fresh"]


@formats
def test_its_model_scores_rebuilt_features_as_it_did(gamepay):
    before = stored("scores", TODAY).sort("player_id")
    shutil.rmtree(f"{WORKSPACE}/rollups/2025-03-01")
    for command in ("build-graph", "features", "propagate"):
        gamepay(command, "--as-of", TODAY, "--force")
    after = stored("scores", TODAY).sort("player_id")
    assert after["player_id"].equals(before["player_id"])
    assert after["probability"].to_list() == pytest.approx(
        before["probability"].to_list(), abs=1e-4
    )


@formats
def test_its_campaign_reads_out_and_its_contacts_still_rest(gamepay):
    members = pl.read_parquet(f"{WORKSPACE}/campaigns/spring/*/members.parquet")
    assert gamepay("campaign", "readout", "spring", "--json").json["players"] == members.height
    flags = ["--top", 1000, "--cooldown", 30, "--waive", "all", "--json"]
    listed = gamepay("campaign", "select", "summer", *flags).json["offers"]
    assert listed
    assert not {row["player_id"] for row in listed} & set(members["player_id"])


@formats
def test_its_rows_are_recognised_when_they_arrive_again(gamepay):
    events = api.load_table("events")
    events.write_parquet("events.parquet")
    result = gamepay("ingest", "events.parquet", "--json").json
    assert (result["added_rows"], result["already_stored_rows"]) == (0, events.height)


@with_exports
def test_it_gives_that_nights_list_and_scores_again(gamepay):
    assert gamepay(*AUTUMN).out == Path("autumn.csv").read_text()
    assert gamepay("scores", "--format", "csv").out == Path("scores.csv").read_text()


@with_exports
def test_its_exports_in_another_order_and_format_add_only_their_late_rows(gamepay):
    before, forgotten = tables().contents(), Path(FORGOTTEN).read_text()
    Path("again").mkdir()
    for name in ("events", "payments", "matches"):
        rows = pl.read_csv(f"exports/{name}.csv.gz", infer_schema=False)
        assert name != "events" or forgotten in rows["player_id"]
        if name == "payments":
            rows = pl.concat([rows, rows[9].with_columns(player_id=pl.lit("late"))])
        rows.sample(fraction=1, shuffle=True, seed=0).write_ndjson(f"again/{name}.jsonl")
    assert not gamepay("ingest", "again", "-q").message
    load("events_late.csv", f"player_id,time\nlate,2025-02-20\n{forgotten},2025-02-20\n")
    added = {name: now["rows"] - before[name]["rows"] for name, now in tables().contents().items()}
    assert added == dict.fromkeys(before, 0) | {"events": 1, "payments": 1}


@pytest.fixture(params=["as stored", "migrated"])
def either_format(request, workspace):
    if request.param == "migrated":
        for place in (WORKSPACE, "undated"):
            with writing(place):
                pass


@pytest.fixture
def unmoved(workspace, monkeypatch):
    """Sources are known by their full paths, so this folder passes for the archive's."""
    here, there, hashed = str(Path.cwd()), Path(FOLDER).read_text(), loaded_files.short_hash
    monkeypatch.setattr(loaded_files, "short_hash", lambda text: hashed(text.replace(here, there)))


def traces(player):
    """The workspace's Parquet files that have a player's row."""
    files = (path for path in Path(WORKSPACE).rglob("*.parquet"))
    ids = pl.selectors.by_name("player_id", "friend_id", require_all=False)
    return [path for path in files if any(player in x for x in pl.read_parquet(path).select(ids))]


@archives(slow=["v2_tasks", "v3_tasks"])
def test_every_task_gives_its_scores_and_explains_them(gamepay, either_format):
    for name, flags in TASKS.items():
        assert gamepay("scores", *flags, "--format", "csv").out == Path(name).read_text()
        first = pl.read_csv(name)["player_id"][0]
        assert gamepay("explain", first, *flags, "--json").json["rank"] == 1
        states = gamepay("status", *flags, "--json").json["stages"]
        assert {state["status"] for state in states} <= {"fresh", "outdated"}
        assert states
    page = Path(gamepay("report").out.strip()).read_text()
    assert "uplift:spring" in page
    assert "Stale:" not in page


@archives("v3_tasks")
@pytest.mark.parametrize("name", MONEY)
def test_it_gives_its_money_and_its_policy_again(gamepay, name):
    now = gamepay(*MONEY[name], "-w", "money", "--json").json
    then = json.loads(Path(name).read_text())
    assert now == then | ({"built": False} if "built" in then else {})


@with_tasks
def test_its_campaigns_go_on(gamepay, either_format):
    gamepay("campaign", "policy", "--min-age", 0)
    assert gamepay(*AUTUMN, "--as-of", TODAY).out == Path("autumn.csv").read_text()
    before = json.loads(Path(WORKSPACE, "campaigns/spring/readout.json").read_text())["summary"]
    (now,), (then,) = (
        gamepay("campaign", "readout", "spring", "--json").json["holdout"],
        before["holdout"],
    )
    assert [now[x] for x in ("offered", "held_out")] == [then["offered"], then["held_out"]]
    assert now["lift"]["estimate"] == pytest.approx(then["lift"]["estimate"])
    flags = *TASKS["uplift.csv"], "--top", 20, "--waive", "all", "--json"
    assert gamepay("campaign", "select", "winter", *flags).json["target"] == "uplift:spring"


@with_tasks
def test_pruning_leaves_every_tasks_scores(gamepay, either_format):
    # The archive holds one night, all of which is needed. This gives it an older one.
    old = Path(WORKSPACE, "snapshots/2024-12-01")
    shutil.copytree(Path(WORKSPACE, "snapshots", TODAY), old)
    assert gamepay("prune", "--keep-days", 1, "--json").json["removed"] == ["snapshots/2024-12-01"]
    assert not old.exists()
    for name, flags in TASKS.items():
        assert gamepay("scores", *flags, "--format", "csv").out == Path(name).read_text()


@with_tasks
@pytest.mark.slow
def test_another_player_is_forgotten_by_every_task(gamepay, either_format):
    player = pl.read_csv("uplift.csv")["player_id"][0]
    assert any("uplift" in str(path) for path in traces(player))
    assert gamepay("forget", player, "--json").json["forgotten_in_all"] == 2
    assert not traces(player)


@with_tasks
def test_its_cursor_goes_on_and_its_forgotten_player_stays_out(gamepay, unmoved):
    before, forgotten = tables().read("payments"), Path(FORGOTTEN).read_text()
    add_orders([("missed", "2025-01-10T12:00:00Z", 1.0), ("late", "2025-03-01T12:00:00Z", 1.0)])
    add_orders([(player, "2025-03-02T23:59:00Z", 2.0) for player in ("new", forgotten)])
    for _ in range(2):
        gamepay(*SHOP)
        after = tables().read("payments")["player_id"]
        assert sorted(after) == sorted([*before["player_id"], "missed", "late", "new"])
        assert [x.table for x in tables().sources].count("payments") == 1
    rows = tables().contents()
    gamepay("ingest", "exports", "--force")
    assert tables().contents() == rows
    assert forgotten in pl.read_csv("exports/events.csv.gz")["player_id"]
    assert not traces(forgotten)


@with_tasks
@pytest.mark.slow
def test_a_run_renews_every_task(gamepay):
    for name, flags in TASKS.items():
        window = gamepay("status", *flags, "--json").json["settings"]["window"]
        gamepay("run", *flags, *("--seen", window) * (name == "churn.csv"))
        assert gamepay("status", *flags, "--json").json["fresh"]
        listed = gamepay("scores", *flags, "--format", "csv").out.encode()
        assert set(pl.read_csv(listed)["player_id"]) == set(pl.read_csv(name)["player_id"])


@with_tasks
def test_what_was_learned_from_undated_snapshots_is_not_fresh(gamepay, either_format):
    """Its earlier cut-offs read values and friendships from after them."""
    status = gamepay("status", "-w", "undated", "--json").json
    fresh = {state["stage"] for state in status["stages"] if state["status"] == "fresh"}
    assert not status["fresh"]
    assert {"scores", "model", "evaluation"} <= {x["stage"] for x in status["stages"]} - fresh
