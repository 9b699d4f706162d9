"""Campaigns with a planted effect, from clean labels to a second list.

The made-up game ends on 26 February. Its campaigns begin two weeks before.
"""

import json
import shutil
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from gamepay_cli import api
from gamepay_cli.engine.rounds import rows_before_start
from gamepay_cli.features.attributes import attributes_at
from tests.conftest import invoke
from tests.games import JUDGED, TODAY, at, small_game, stored, written

SETTINGS = ("--model", "logistic")
OPEN = ("--waive", "all")
UPLIFT = ("--target", "uplift:sale")


def _build(folder):
    """Offer a makes 60% of the women pay, and offer b 60% of the men."""
    tables, workspace = small_game(), ("-w", folder / "gamepay-workspace")
    invoke("run", written(tables, folder / "exports"), *workspace, *SETTINGS)
    invoke("campaign", "policy", "--min-age", 0, *workspace)
    shutil.copytree(folder / "gamepay-workspace", folder / "untouched")
    design = ("--top", 800, "--holdout", 0.4, "--offer", "a=0.1", "--offer", "b=0.2")
    list_ = ("--as-of", JUDGED, "-o", folder / "sale.csv")
    invoke("campaign", "select", "sale", *design, *OPEN, *list_, *workspace)
    offers = pl.read_csv(folder / "sale.csv").join(tables["players"], "player_id").sort("rank")
    swayed = offers.filter((pl.col("offer") == "a") == (pl.col("gender") == "f"))
    swayed = swayed.filter(np.random.default_rng(0).random(swayed.height) < 0.6)
    extra = swayed.select("player_id", time=at([45])[0], amount=4.99)
    extra.write_parquet(folder / "extra.parquet")
    invoke("ingest", folder / "extra.parquet", "--table", "payments", *workspace)
    invoke("run", *UPLIFT, *workspace)


@pytest.fixture
def sale(gamepay, built_once):
    shutil.copytree(built_once("offers", _build), ".", dirs_exist_ok=True)
    return gamepay


def genders(rows):
    return pl.DataFrame(rows).join(pl.read_parquet("exports/players.parquet"), "player_id")


def test_training_the_backtest_and_the_track_record_leave_the_offer_out(sale):
    offered, extra = len(pl.read_csv("sale.csv")), len(pl.read_parquet("extra.parquet"))
    without = sale("evaluate", "-w", "untouched", "--json").json
    judged = sale("evaluate", "--json").json
    assert extra > without["positives"]
    assert judged["positives"] == pytest.approx(without["positives"], rel=0.2)
    assert (judged["candidates"], judged["offered"]) == (without["candidates"], offered)
    night = sale("status", "--json").json["track_record"][0]
    assert (night["positives"], night["offered"]) == (judged["positives"], offered)
    assert night["auc"] == pytest.approx(judged["auc"])
    assert sale("train", *SETTINGS, "--json").json["offered"] == offered
    came = stored("scores", TODAY, "untouched")["probability"].mean()
    assert stored("scores", TODAY)["probability"].mean() == pytest.approx(came, rel=0.25)


@pytest.mark.slow
def test_the_comparison_counts_the_same_players_as_the_backtest(sale):
    judged = api.evaluate(compare=True)
    methods = {row["method"]: row["auc"] for row in judged["comparison"]["methods"]}
    assert methods["logistic"] == pytest.approx(judged["auc"])


def test_an_import_outdates_the_model_and_without_a_holdout_says_what_is_unknown(sale):
    pl.read_csv("sale.csv").select("player_id", group="offer").write_csv("groups.csv")
    other = ("-w", "untouched")
    sale("campaign", "import", "later", "groups.csv", "--as-of", TODAY, *other)
    assert sale("status", "--json", *other).json["fresh"]
    assert (
        "gamepay run"
        in sale("campaign", "import", "x", "groups.csv", "--as-of", JUDGED, *other).out
    )
    states = sale("status", "--json", *other).json["stages"]
    assert {(x["stage"], x["as_of"]) for x in states if x["status"] != "fresh"} == {
        ("model", str(JUDGED)),
        ("evaluation", str(JUDGED)),
    }
    assert "before a campaign" in sale("scores", *other, code=3).message
    before = stored("scores", TODAY, "untouched")
    assert "without the offer cannot be known" in sale("run", *other).message
    assert sale("status", "--json", *other).json["fresh"]
    assert not stored("scores", TODAY, "untouched").equals(before)


def test_an_uplift_waits_for_the_payments_of_its_horizon(gamepay):
    tables = small_game()
    tables["payments"] = tables["payments"].filter(pl.col("time").dt.date() < JUDGED)
    gamepay("ingest", written(tables, Path("exports")))
    groups = pl.Series(["holdout", "sale"]).sample(
        len(tables["players"]), with_replacement=True, seed=0
    )
    tables["players"].select("player_id", group=groups).write_csv("groups.csv")
    gamepay("campaign", "import", "sale", "groups.csv", "--as-of", JUDGED, "--horizon", 14)
    assert "none of its players has had" in gamepay("run", *UPLIFT, code=3).message


def test_a_snapshot_after_the_start_does_not_describe_a_member():
    rows = pl.DataFrame(
        {
            "player_id": ["a", "a", "a", "b", "b"],
            "time": at([0] * 5).clear(5),
            "known_at": at([1, 2, 9, 8, 9]),
            "tier": ["new", "before", "after", "first", "after"],
        }
    )
    members = pl.DataFrame({"player_id": ["a", "b"], "start": at([5, 5])})
    found = attributes_at(rows_before_start(rows, members), members["player_id"])
    assert found["tier"].to_list() == ["before", "first"]


def test_each_player_gets_the_offer_that_sways_them(sale):
    judged = sale("evaluate", *UPLIFT, "--json").json
    assert (judged["differences_shown"], judged["built"]) == (True, False)
    assert judged["qini_interval"][0] < judged["qini"] < judged["qini_interval"][1]
    scores = genders(sale("scores", *UPLIFT, "--json").json["scores"]).sort("rank")
    assert ((scores["offer"] == "a") == (scores["gender"] == "f")).mean() > 0.95
    assert scores["uplift"].is_sorted(descending=True)
    assert scores["uplift"].head(300).mean() == pytest.approx(0.5, abs=0.15)
    assert (
        api.load_scores(target="uplift:sale", where="offer = 'b'")["offer"].unique().item() == "b"
    )
    assert "points with " in sale("explain", scores["player_id"][0], *UPLIFT).out
    assert "the usual" in sale("scores", *UPLIFT, "--top", 3, "--reasons").out


def test_a_budget_is_spent_on_matched_offers_and_every_chance_is_recorded(sale):
    planned = sale("campaign", "plan", *UPLIFT, "--budget", 20, "--json").json
    assert planned == api.campaign_plan(target="uplift:sale", budget=20)
    assert not Path("gamepay-workspace/campaigns/_contacts", str(TODAY)).exists()
    Path("gamepay.toml").write_text("[campaign.select]\noffer = {a = 0.1, b = 0.2}\nbudget = 20\n")
    made = sale("campaign", "select", "next", *UPLIFT, "--holdout", 0.2, *OPEN, "--json").json
    assert 19.8 <= made["expected"]["cost"] <= 20.000001
    gain = made["expected"]["gain"]["extra_payers"]
    assert gain == pytest.approx(sum(x["uplift"] for x in made["offers"]))
    assert gain == pytest.approx(planned["asked"]["extra_payers"], rel=0.2)
    members = pl.read_parquet(f"gamepay-workspace/campaigns/next/{TODAY}/members.parquet")
    chances = members.select(pl.col("chance_holdout", "chance_a", "chance_b").round(6))
    assert {(0.2, 0.78, 0.02), (0.2, 0.4, 0.4)} <= set(chances.rows())
    flags = {"offer": {"a": 0.1, "b": 0.2}, "budget": 20, "holdout": 0.2, "waive": "all"}
    again = api.campaign_select("next", target="uplift:sale", **flags)
    assert (again["built"], again["offers"]) == (False, made["offers"])


def test_the_readout_and_the_report_show_offers_segments_and_curves(sale):
    readout = api.campaign_readout("sale", by="gender")
    assert [x["group"] for x in readout["offers"]] == ["a", "b"]
    assert 0 < readout["anytime"]["interval"][0] < readout["adjusted"]["interval"][0]
    assert {x["value"]: x["differs"] for x in readout["segments"]} == {"f": False, "m": False}
    parts = sale("report", "--json").json["parts"]
    assert parts["scores --target uplift:sale --outcome first-purchase"]["status"] == "fresh"
    page = Path("gamepay-workspace/report.html").read_text()
    assert all(x in page for x in ("Uplift curve", "Budget curve", "gender f"))
    matched = api.evaluate(target="uplift:sale")["curves"]["model"][-1] / 10
    assert f"brought {matched:.2f} more new payers per 100 players" in page


def test_uplift_outlives_prune_and_forget(sale):
    before = api.load_scores(target="uplift:sale")
    sale("prune", "--keep-days", 1)
    shutil.rmtree(f"gamepay-workspace/snapshots/{JUDGED}")
    assert not sale("train", *UPLIFT, "--json").json["built"]
    shutil.rmtree("gamepay-workspace/targets/uplift-sale")
    assert sale("status", "--json").json["targets"]["uplift:sale"]["fresh"] is False
    sale("train", *UPLIFT)
    sale("propagate", *UPLIFT)
    assert api.load_scores(target="uplift:sale").equals(before)
    player = pl.read_csv("sale.csv").join(before, "player_id")["player_id"].min()
    sale("forget", player)
    for path in Path("gamepay-workspace/targets").rglob("*.parquet"):
        assert player not in pl.read_parquet(path).get_column("player_id", default=[])


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (("run", *UPLIFT, "--as-of", "2025-02-20"), 3, "none of its players has had their 14 days"),
        (("run", "--target", "uplift:sael"), 3, "Did you mean sale?"),
        (("run", "--outcome", "churn"), 2, "--outcome goes with"),
        (("scores", *UPLIFT, "--outcome", "churn"), 3, "--outcome churn --as-of"),
        (("evaluate", *UPLIFT, "--rolling", 2), 2, "does not go with uplift"),
        (("campaign", "plan", *UPLIFT, "--offer", "c=1"), 2, "tested a, b"),
        (("campaign", "select", "x", "--budget", 5, *OPEN), 2, "--offer NAME=COST"),
        (("campaign", "select", "sale", "--top", 5, "--holdout", 0.4, *OPEN), 2, "--offer a=COST"),
    ],
)
def test_what_cannot_be_done_is_refused(sale, arguments, code, words):
    assert words in sale(*arguments, code=code).message


def test_lists_come_as_senders_take_them(sale):
    flags = ("campaign", "select", "may", "--top", 2, "--offer", "gift=1", *OPEN)
    ids = stored("scores", TODAY)["player_id"].head(2).to_list()
    header = "external_id,gamepay_list_may,gamepay_offer_may"
    expected = [header, *(f"{x},{TODAY},gift" for x in ids)]
    for sender in ("braze", "onesignal"):
        assert sale(*flags, "--format", sender).out.splitlines() == expected
    assert "--id-column" in sale(*flags, "--format", "firebase", "-o", "l.jsonl", code=2).message
    assert not Path("l.jsonl").exists()
    rows = "".join(f"{x},device-{n}\n" for n, x in enumerate(ids))
    Path("devices.csv").write_text(f"player_id,install\n{rows}")
    sale("ingest", "devices.csv", "--table", "players")
    sale(*flags, "--format", "firebase", "--id-column", "install", "-o", "list.jsonl")
    assert json.loads(Path("list.jsonl").read_text().splitlines()[1]) == {
        "instance_id": "device-1",
        "segment_labels": ["may-gift"],
        "update_time": "2025-02-26 00:00:00 UTC",
    }
    metadata = json.loads(Path("list.metadata.jsonl").read_text())
    assert metadata == {"segment_label": "may-gift", "display_name": "may-gift"}


def test_a_win_back_list_holds_payers_and_is_read_out_by_who_left(sale):
    churn = ("--target", "churn", "--as-of", JUDGED)
    sale("run", *churn)
    where = (
        "--where",
        "is_payer = true and probability > 0",
        "--top",
        100,
        "--holdout",
        0.5,
        "--overlap",
    )
    sale("campaign", "select", "back", *churn, *where, *OPEN)
    members = pl.read_parquet(f"gamepay-workspace/campaigns/back/{JUDGED}/members.parquet")
    readout = sale("campaign", "readout", "back", "--json").json
    assert readout["already_paying"] == readout["players"] == 100
    left = api.load_features(as_of=JUDGED, target="churn", labels=True).join(members, "player_id")
    sides = readout["holdout"][0]
    counts = [sides[side]["new_payers"] for side in ("offered", "held_out")]
    assert counts == [left.filter(held_out=x)["label"].sum() for x in (False, True)]
    assert (readout["outcome"], sum(counts) > 0) == ("churn", True)
    assert "conversion" not in sale("campaign", "readout", "back").out


def test_an_imported_trial_needs_no_model_and_nothing_later_reaches_its_model(gamepay):
    random, size = np.random.default_rng(0), 3000
    people = pl.DataFrame({"player_id": [f"p{n}" for n in range(size)], "fan": np.arange(size) % 2})
    groups = people.select("player_id", group=random.choice(["mail", "holdout"], size))
    is_swayed = (people["fan"] == 1) & (groups["group"] == "mail")
    came = people.filter(random.random(size) < 0.1 + 0.3 * is_swayed.to_numpy())
    logs = (
        (people, -1, "login"),
        (came, 3, "visit"),
        (people, 6, "login"),
        (came[::2], 8, "visit"),
    )
    events = [x.select("player_id", time=at([day])[0], event=pl.lit(name)) for x, day, name in logs]
    groups.write_csv("groups.csv")
    flags, found = ("--target", "uplift:mail", "--outcome", "event:visit"), []
    for name, days in (("short", 3), ("long", 4)):
        tables = {"players": people, "events": pl.concat(events[:days])}
        api.ingest(written(tables, Path(f"{name}-exports")), workspace=name)
        api.campaign_import("mail", "groups.csv", name, as_of=date(2025, 1, 1), horizon=7)
        gamepay("run", *flags, "--fixed", "fan", "--as-of", "2025-01-08", "-w", name)
        found.append(api.load_scores(name, "2025-01-08", target="uplift:mail"))
    assert found[0].equals(found[1])
    means = found[0].join(people, "player_id").drop("player_id").group_by("fan").mean().sort("fan")
    assert means["uplift"].to_list() == pytest.approx([0, 0.3], abs=0.06)
    assert means["probability"].to_list() == pytest.approx([0.1, 0.1], abs=0.04)


def test_where_an_offer_is_shown_to_spread_friends_count(gamepay):
    """Half of the players are in trios, and each offered friend adds 15 points."""
    random, number = np.random.default_rng(0), np.arange(3000)
    ids, offered = pl.Series([f"p{n:04}" for n in number]), random.random(3000) < 0.5
    mates = [np.where(number < 1500, number // 3 * 3 + (number + k) % 3, -1) for k in (1, 2)]
    exposure = sum(offered[mate] * (mate >= 0) for mate in mates)
    pays = random.random(3000) < 0.05 + 0.05 * offered + 0.15 * exposure
    logins = [ids.to_frame("player_id").with_columns(time=at([day])[0]) for day in (0, 7)]
    tables = {
        "events": pl.concat(logins).with_columns(event=pl.lit("login")),
        "friends": pl.DataFrame({"player_id": ids[:1500], "friend_id": ids[mates[0][:1500]]}),
        "payments": pl.DataFrame({"player_id": ids.filter(pays), "time": at([7])[0], "amount": 1}),
    }
    api.ingest(written(tables, Path("exports")))
    groups = {"player_id": ids, "group": np.where(offered, "sale", "holdout")}
    pl.DataFrame(groups).write_csv("groups.csv")
    api.campaign_import("sale", "groups.csv", as_of="2025-01-02", horizon=7)
    spread = api.campaign_readout("sale")["spillover"]
    assert 0.1 < spread["interval"][0] < 0.15 < spread["interval"][1] < 0.2
    gamepay("run", *UPLIFT)
    flags = ("campaign", "select", "next", *UPLIFT, "--top", 200, *OPEN, "--count-friends")
    made = gamepay(*flags, "--json").json
    assert max(offer["player_id"] for offer in made["offers"]) < "p1500"
    own = sum(offer["uplift"] for offer in made["offers"])
    assert made["expected"]["gain"]["extra_payers"] == pytest.approx(own + 400 * spread["effect"])
