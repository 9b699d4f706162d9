from pathlib import Path

import polars as pl
import pytest

from gamepay_cli import api
from gamepay_cli.stages.forget_derived import Eraser
from gamepay_cli.workspace.manifests import Recipe
from gamepay_cli.workspace.workspace import Workspace, writing
from tests.stages.short_game import EARLIER, copy_short_game

WORKSPACE = Path("gamepay-workspace")


def traces(player):
    """Every file of the workspace that holds an id, in its name, bytes or decoded values."""
    found = set()
    for path in filter(Path.is_file, WORKSPACE.rglob("*")):
        content = str(path).encode() + path.read_bytes()
        if path.suffix == ".parquet":
            texts = pl.read_parquet(path).select(~pl.selectors.numeric())
            content += str(texts.to_dict(as_series=False)).encode()
        if player.encode() in content:
            found.add(path.relative_to(WORKSPACE))
    return found


def table(name):
    return Workspace(str(WORKSPACE)).tables.read(name).sort(pl.all())


@pytest.fixture
def friends(gamepay):
    """A small workspace whose ids look alike."""
    Path("friends.csv").write_text("player_id,friend_id\n007,7\n7,007\n7,70\n-5,70\n")
    gamepay("ingest", "friends.csv", "--table", "friends")


def test_no_file_keeps_a_trace_and_the_chain_runs_again(gamepay, built_once):
    copy_short_game(built_once)
    select = ("campaign", "select", "a", "--top", 50, "--waive", "all", "--json")
    listed = [row["player_id"] for row in gamepay(*select).json["offers"]]
    gamepay("mobility", "--task", "follows")
    followers = set(pl.read_parquet(WORKSPACE / "mobility/follows.parquet")["follower_id"])
    player = next(x for x in listed if x in followers and x in table("friends")["friend_id"])
    Path("late.csv").write_text(f"player_id,time\n{player},never\nkept,never\nok,2025-03-30\n")
    gamepay("ingest", "late.csv", "--table", "events", "--max-bad-rows", 2)
    (WORKSPACE / "report.html").write_text(f"<td>{player}</td>")
    scores = pl.read_parquet(WORKSPACE / "snapshots/2025-03-31/scores.parquet")
    events = table("events")
    assert {path.parts[0] for path in traces(player)} >= {
        *("tables", "rejects", "rollups", "snapshots", "mobility", "campaigns")
    }

    result = gamepay("forget", player, "--json")
    assert traces(player) == set()
    assert player not in result.out
    assert not (WORKSPACE / "report.html").exists()
    others = pl.col("player_id") != player
    assert table("events").equals(events.filter(others))
    assert result.json["rows"]["events"] == events.filter(~others).height
    kept = pl.read_parquet(WORKSPACE / "snapshots/2025-03-31/scores.parquet")
    assert kept.equals(scores.filter(others))
    assert traces("kept")
    assert gamepay(*select).json["selected"] == 49

    gamepay("ingest", "late.csv", "--table", "events", "--max-bad-rows", 2, "--force")
    gamepay("ingest", "exports", "--force")
    assert gamepay("run", "--json").json["built"]
    assert traces(player) == set()


def test_only_that_id_goes_and_it_stays_out_of_later_loads(gamepay, friends):
    Path("ids.txt").write_text("007\n")
    assert gamepay("forget", "--file", "ids.txt", "--json", "--", "-5").json["found"] == 2
    Path("more.csv").write_text("player_id,friend_id\n1,007\n1,7\n")
    gamepay("ingest", "more.csv", "--table", "friends")
    assert table("friends")["player_id", "friend_id"].rows() == [("1", "7"), ("7", "70")]
    Path("groups.csv").write_text("player_id,group,time\n007,a,2025-01-01\n7,a,2025-01-01\n")
    assert gamepay("campaign", "import", "a", "groups.csv", "--json").json["selected"] == 1


def test_an_attribute_that_names_the_player_is_blanked(gamepay):
    Path("players.csv").write_text("player_id,invited_by,age\n18,,30\nbo,18,18\ncy,bo,9\n")
    gamepay("ingest", "players.csv", "--table", "players")
    assert "stays in players.age," in gamepay("forget", "18").message
    kept = table("players")["player_id", "invited_by", "age"].sort("player_id").rows()
    assert kept == [("bo", None, "18"), ("cy", "bo", "9")]


def test_a_distinctive_id_goes_from_any_attribute_for_good(gamepay):
    Path("players.csv").write_text("player_id,duo,seen\nu1234,,\nbo,u1234,u1234;cy\ncy,u12345,\n")
    gamepay("ingest", "players.csv")
    assert gamepay("forget", "u1234", "--json").json["stays"] == ["players.seen"]
    for _ in range(2):
        assert table("players")["player_id", "duo"].rows() == [("bo", None), ("cy", "u12345")]
        gamepay("ingest", "players.csv", "--force")


def test_a_new_kind_of_stage_needs_no_code_of_its_own(gamepay, friends):
    rows = pl.DataFrame({"player_id": ["u1234", "bo"], "why": [["x"], ["duo is u1234", "u12345"]]})
    nested = pl.DataFrame({"ties": [[{"other": "u1234"}]]})
    with writing(str(WORKSPACE)) as workspace:
        workspace.save(Recipe("campaigns/a/plan", "", {}, {}), {"by u1234": 1}, {"plan": rows})
        workspace.save(Recipe("models/a/nested", "", {}, {}), {}, {"nested": nested})
        workspace.save(Recipe("models/a/worded", "", {}, {}), {"note": "such as 'u1234'"}, {})
        workspace.save(Recipe("models/a/other", "", {}, {}), {"note": "such as 'u12345'"}, {})
    result = gamepay("forget", "u1234", "--json").json
    assert (result["removed"], result["stays"]) == (["models/a/nested", "models/a/worded"], [])
    plan = Workspace(str(WORKSPACE)).stages.find("campaigns/a/plan")
    assert plan.frame("plan").rows() == [("bo", ["duo is [erased]", "u12345"])]
    assert plan.summary == {"by [erased]": 1}


def test_damaged_stages_that_may_hold_the_id_go_too(gamepay, built_once):
    copy_short_game(built_once)
    player = pl.read_parquet(WORKSPACE / "snapshots/2025-03-31/scores.parquet")["player_id"][0]
    (WORKSPACE / "snapshots/2025-03-31/scores.json").write_text("{")
    with (WORKSPACE / "snapshots/2025-03-31/features.parquet").open("ab") as file:
        file.write(b"more")
    gamepay("forget", player)
    assert traces(player) == set()


def test_a_list_that_the_user_put_in_the_workspace_is_pointed_out(gamepay, friends):
    (WORKSPACE / "offers.csv").write_text("player_id\n007\n")
    assert "stays in offers.csv" in gamepay("forget", "007").message


def test_an_empty_list_erases_nothing(gamepay, friends):
    Path("ids.csv").write_text("player_id\n")
    (WORKSPACE / "report.html").write_text("<p>")
    result = gamepay("forget", "--file", "ids.csv", "--json").json
    assert (result["players"], result["rows"], result["removed"]) == (0, {}, [])


def test_a_failure_midway_erases_nothing(gamepay, friends, monkeypatch):
    def fail(_):
        raise OSError("the disk is full")

    monkeypatch.setattr(Eraser, "erase", fail)
    gamepay("forget", "7", code=3)
    assert table("friends").height == 4
    assert not (WORKSPACE / "forgotten.json").exists()


def test_an_unknown_id_gets_a_warning_but_not_one_already_forgotten(gamepay, friends):
    assert "such as '700'" in gamepay("forget", "7", "700").message
    assert gamepay("forget", "7").message == ""


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ([], 2, "Name the players"),
        ([" "], 2, "empty id"),
        (["ids.csv"], 2, "--file ids.csv"),
        (["7", "--file", "ids.csv"], 3, "no such file"),
    ],
)
def test_a_wrong_request_erases_nothing(gamepay, friends, arguments, code, message):
    assert message in gamepay("forget", *arguments, code=code).message
    assert table("friends").height == 4


@pytest.mark.slow
def test_no_trace_stays_in_a_workspace_that_has_everything(gamepay, built_once):
    copy_short_game(built_once)
    gamepay("run", "--target", "churn", "--target", "spend")
    design = ("--target", "churn", "--top", 1500, "--holdout", 0.4, "--waive", "all")
    offers = gamepay("campaign", "select", "back", *design, "--as-of", EARLIER, "--json").json
    gamepay("mobility", "--task", "follows", "--task", "health")
    follows = pl.read_parquet(WORKSPACE / "mobility/follows.parquet")
    listed = {row["player_id"] for row in offers["offers"]}
    leaders = follows["leader_id"].value_counts().sort("count", "leader_id", descending=True)
    leader = next(x for x in leaders["leader_id"] if x in listed)
    payer = api.load_scores(target="spend")["player_id"][0]
    players = [leader, payer]
    gamepay("run", "--target", "uplift:back", "--target", "churn")
    gamepay("campaign", "select", "next", *design, "--where", f"player_id != '{payer}'")
    gamepay("campaign", "readout", "back")

    # A file named after a player, with a bad row, and a correction that sets a row aside.
    rows = [f"{x},2025-03-30T0{hour}:00" for hour, x in enumerate(["kept", "kept", *players])]
    for own in (rows, [*rows[:2], f"{leader},never"]):
        Path(f"{leader}.csv").write_text("\n".join(["player_id,time", *own]))
        gamepay("ingest", f"{leader}.csv", "--table", "events", "--max-bad-rows", 1)
    before = {path.as_posix() for player in players for path in traces(player)}
    places = ["tables/catalog", "rejects/", "set_aside/", "snapshots/", "mobility/"]
    places += [f"targets/{x}/" for x in ("_shared", "churn", "spend")]
    places += ["targets/uplift-back", "campaigns/back/", "campaigns/next/", "campaigns/_contacts/"]
    assert [x for x in places if not any(name.startswith(x) for name in before)] == []

    assert gamepay("forget", *players, "--json").json["stays"] == []
    assert set().union(*map(traces, players)) == set()
    gamepay("ingest", f"{leader}.csv", "--table", "events", "--max-bad-rows=1", "--reload=append")
    assert gamepay("campaign", "readout", "back", "--json").json["players"] < offers["selected"]
    # Only the file's name has come back, and none of the rows that were set aside.
    assert set().union(*map(traces, players)) == {Path("tables/catalog.json")}
