"""What every list obeys, on a short game whose logs end on 2025-03-30."""

from pathlib import Path

import polars as pl
import pytest

from gamepay_cli import api
from gamepay_cli.campaigns.selection import in_lasting_holdout
from tests.stages.short_game import EARLIER, TONIGHT, copy_short_game


@pytest.fixture
def game(gamepay, built_once):
    copy_short_game(built_once)
    return gamepay


def select(name, **flags):
    return api.campaign_select(name, **{"top": 200, "waive": "all", **flags})


def listed(name, **flags):
    return {row["player_id"] for row in select(name, **flags)["offers"]}


def members(name, day=TONIGHT):
    return pl.read_parquet(f"gamepay-workspace/campaigns/{name}/{day}/members.parquet")


def test_a_second_campaign_leaves_both_sides_of_the_first_alone_unless_it_may_overlap(game):
    select("a", holdout=0.3)
    first = members("a")
    assert select("b")["excluded"]["other_campaigns"] == 200
    assert not listed("b") & set(first["player_id"])
    select("c", holdout=0.5, overlap=True)
    both = members("c").join(first, "player_id").group_by("held_out_right").agg(pl.mean("held_out"))
    assert both["held_out"].to_list() == pytest.approx([0.5, 0.5], abs=0.15)


@pytest.mark.parametrize(
    ("start", "horizon", "resting"), [("03-18", None, 1), ("03-17", None, 0), ("03-02", 30, 1)]
)
def test_an_imported_campaigns_players_rest_until_its_horizon_ends(game, start, horizon, resting):
    adult = api.load_scores(where="age > 20")["player_id"][0]
    Path("groups.csv").write_text(f"player_id,group\n{adult},holdout\n")
    api.campaign_import("old", "groups.csv", as_of=f"2025-{start}", horizon=horizon)
    assert select("a", dry_run=True)["excluded"]["other_campaigns"] == resting


def test_the_cap_counts_every_campaign_and_its_holdout(game):
    api.campaign_policy(cap="2/7")
    first = listed("a", as_of=EARLIER, top=5000, holdout=0.3)
    twice = listed("b", overlap=True) & set(members("a", EARLIER)["player_id"])
    assert twice - first
    assert not listed("c", overlap=True) & twice
    api.campaign_policy(cap="2/6")
    assert listed("d", overlap=True) >= twice


def test_known_minors_get_no_offer_to_buy(game):
    best = api.load_scores()["player_id"].head(9)
    ages = ["17", "13-17", "under 18", "17.5", "18", "16-24", "13+", "0", "unknown"]
    pl.DataFrame({"player_id": best, "time": f"{TONIGHT}T01:00:00Z", "age": ages}).write_csv(
        "new.csv"
    )
    game("ingest", "new.csv", "--table", "players")
    assert listed("a", top=5) == set(best[4:])
    api.campaign_policy(min_age=14)
    assert listed("b", top=4) == set(best[:4])
    api.run(target="churn", model="logistic", window=8, horizon=6)
    api.campaign_policy(min_age=99)
    assert select("c", target="churn")["excluded"]["minors"] == 0


def test_standing_rules_hold_from_any_folder_and_for_a_list_that_is_given_again(game, monkeypatch):
    before = sorted(listed("a"))
    Path("out.csv").write_text("\n".join(["player_id", *before[:20]]))
    game("campaign", "policy", "--exclude", "out.csv", "--where", "rank > 10", "--holdout", "25%")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    for name in "ab":
        offers = pl.DataFrame(
            select(name, workspace="../gamepay-workspace", overlap=name == "b")["offers"]
        )
        assert not set(offers["player_id"]) & set(before[:20])
        assert offers["rank"].min() > 10
        assert not in_lasting_holdout(offers["player_id"], 0.25).any()
    Path("../out.csv").write_text("player_id\n")
    assert (
        "last time had 20"
        in game("campaign", "select", "c", "--top", 5, "-w", "../gamepay-workspace", code=4).message
    )


def test_a_flag_changes_its_own_rule_and_status_and_forget_reach_the_policy(game):
    Path("gamepay.toml").write_text("holdout = 0.5\n[campaign]\nwhere = 'age > 1'\n")
    assert game("campaign", "policy", "--json", env={"GAMEPAY_HOLDOUT": "0.5"}).json["holdout"] == 0
    game("campaign", "policy", "--cap", "2/7", "--where", "player_id != 'someone-4711'")
    policy = game("campaign", "policy", "--cap", "none", "--holdout", 0.1, "--json").json
    assert (policy["cap"], policy["holdout"], len(policy["where"])) == (None, 0.1, 1)
    assert game("status", "--json").json["policy"] == policy
    assert "Contact policy: --holdout 10%" in game("status").out
    game("forget", "someone-4711")
    assert "someone-4711" not in game("campaign", "policy").out


def test_a_damaged_policy_stops_the_list(game):
    api.campaign_policy(cap="1/7")
    Path("gamepay-workspace/campaigns/_policy/policy.json").write_text("{")
    assert "policy" in game("campaign", "select", "a", "--top", 5, "--waive", "all", code=3).message


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--cap", "2"], 2, "N/DAYS"),
        (["--exclude", "no.csv"], 3, "no.csv"),
        (["--where", "age >"], 2, "--where"),
    ],
)
def test_a_wrong_rule_is_not_stored(gamepay, flags, code, words):
    assert words in gamepay("campaign", "policy", *flags, code=code).message
    assert not Path("gamepay-workspace/campaigns").exists()


def test_consent_in_the_file_is_never_ignored(game):
    flags = ("campaign", "select", "a", "--top", 5, "--waive", "all")
    Path("gamepay.toml").write_text('where = "rank > 1"\n')
    for command in (flags, ("ingest", "exports")):
        assert "campaign policy --where" in game(*command, code=2).message
    Path("gamepay.toml").write_text('[campaign.policy]\nwhere = "rank > 10"\n')
    assert "to store it" in game(*flags, code=2).message
    game("campaign", "policy")
    assert game(*flags, "--json").json["offers"][0]["rank"] > 10


def test_all_campaigns_are_read_out_against_the_lasting_holdout(game):
    assert "policy --holdout" in game("campaign", "readout", "--all", code=3).message
    api.campaign_policy(holdout=0.3)
    sent = [x for name in "ab" for x in listed(name, as_of=EARLIER, top=300, offer={"gift": 0.5})]
    pl.DataFrame({"player_id": sent, "time": "2025-03-27T12:00:00Z", "amount": 10}).write_csv(
        "more.csv"
    )
    game("ingest", "more.csv", "--table", "payments")
    total = game("campaign", "readout", "--all", "--json").json
    assert (total["campaigns"], total["offers"], total["profit"]["cost"]) == (["a", "b"], 600, 300)
    assert total["profit"]["interval"][0] < 5700 < total["profit"]["interval"][1]
    assert total["profit"]["estimate"] == pytest.approx(5700, rel=0.25)
    assert "made a profit" in game("campaign", "readout", "--all").out


def test_the_total_has_no_verdict_until_every_campaign_has_a_cost(game):
    api.campaign_policy(holdout=0.3)
    select("a", as_of=EARLIER, offer={"gift": 0.5})
    select("b", as_of=EARLIER)
    total = api.campaign_readout(all=True)
    assert (total["verdict"], total["profit"]["cost"]) == ("no_cost", None)
    assert "--offer b=COST." in total["findings"][-1]
    assert api.campaign_readout(all=True, offer={"b": 1})["profit"]["cost"] == 300
    assert "a, b" in game("campaign", "readout", "--all", "--offer", "gift=1", code=2).message


def test_an_earlier_payer_adds_no_noise_to_the_total_of_offers_to_free_players(game):
    api.campaign_policy(holdout=0.3)
    select("a", as_of=EARLIER, offer={"gift": 0.5})
    before = api.campaign_readout(all=True)["profit"]
    whale = api.load_table("payments").filter(pl.col("amount") > 0).sort("time")["player_id"][0]
    Path("more.csv").write_text(f"player_id,time,amount\n{whale},2025-03-27T12:00:00Z,5000\n")
    game("ingest", "more.csv", "--table", "payments")
    assert api.campaign_readout(all=True)["profit"] == before


def test_a_readout_goes_by_a_feature_and_counts_what_the_list_cost(game):
    made = select("a", as_of=EARLIER, holdout=0.5, offer={"gift": 0.25})
    readout = api.campaign_readout("a", by="level")
    assert sum(x["offered"] for x in readout["segments"]) == made["listed"]
    assert len(readout["segments"]) > 1
    assert readout["profit"]["cost"] == made["expected"]["cost"] == made["listed"] / 4


def test_a_plan_measures_how_much_friends_agree(game):
    api.run(target="churn", model="logistic", window=8, horizon=6, seen=8)
    plans = [
        api.campaign_plan(target="churn", top=1000, lift=0.05, holdout_by=x)
        for x in ("player", "friends")
    ]
    assert 0 < plans[0]["friend_correlation"] < 1
    assert plans[0]["asked"]["nights"] <= plans[1]["asked"]["nights"]


def test_with_no_holdout_of_its_own_a_late_campaign_leaves_no_effect_in_the_labels(game):
    """Halfway through the horizon all who have not paid get an offer, and half then pay."""
    before = api.evaluate()["positives"]
    free = api.load_scores(as_of=EARLIER)["player_id"].to_frame()
    early = api.load_table("payments").filter(pl.col("time").dt.day() < 28)
    offered = free.join(early, "player_id", "anti")
    offered.with_columns(group=pl.lit("sale")).write_csv("groups.csv")
    offered[::2].with_columns(time=pl.lit("2025-03-29T12:00:00Z"), amount=1).write_csv("more.csv")
    game("ingest", "more.csv", "--table", "payments")
    api.campaign_import("sale", "groups.csv", as_of="2025-03-28")
    outcome = game("run", "--window", 8, "--horizon", 6, "--model", "logistic", "--json")
    judged = outcome.json["evaluation"]
    assert judged["positives"] / judged["candidates"] == pytest.approx(
        before / free.height, rel=0.4
    )
    assert "is left out" in outcome.message


def offer_to_nearly_all(game, start):
    """A twentieth are missed, and nobody is held out. Half of the rest then pay."""
    everyone = api.load_table("players").select("player_id").unique().sort("player_id")
    offered = everyone.filter(pl.int_range(pl.len()) % 20 > 0)
    offered.with_columns(group=pl.lit("sale")).write_csv("groups.csv")
    offered[::2].with_columns(time=pl.lit("2025-03-29T12:00:00Z"), amount=1).write_csv("more.csv")
    game("ingest", "more.csv", "--table", "payments")
    api.campaign_import("sale", "groups.csv", as_of=start)


@pytest.mark.parametrize("model", ["logistic", "auto"])
def test_after_an_offer_to_nearly_all_the_model_and_its_backtest_are_of_earlier_days(game, model):
    usual = api.load_scores()["probability"].mean()
    offer_to_nearly_all(game, EARLIER)
    run = ("run", "--window", 8, "--horizon", 6, "--model", model, "--json")
    outcome = game(*run)
    assert "is left out" in outcome.message
    assert api.load_scores()["probability"].mean() == pytest.approx(usual, rel=0.3)
    assert not game(*run).json["built"]
    assert game("status", "--json").json["fresh"]
    assert select("a", overlap=True)["backtest"]["as_of"] == "2025-03-19"
    judged, earlier = outcome.json["evaluation"], api.evaluate(as_of="2025-03-19")
    assert (judged["as_of"], judged["offered"]) == ("2025-03-19", 0)
    assert (judged["auc"], judged["positives"]) == (earlier["auc"], earlier["positives"])


def test_with_no_days_before_an_offer_to_nearly_all_there_is_no_backtest(game):
    offer_to_nearly_all(game, "2025-03-22")
    assert "--holdout-group" in game("run", "--window", 8, "--horizon", 6, code=3).message
    assert "no fresh backtest" in game("campaign", "select", "a", "--top", 5, code=4).message
