"""`campaign select` on a short game whose logs end on 2025-03-30."""

import io
import shutil
from dataclasses import replace
from datetime import date
from pathlib import Path
from statistics import fmean

import polars as pl
import pytest

from gamepay_cli import api
from gamepay_cli.engine import rounds as campaign_rounds
from gamepay_cli.engine.campaign import gates as campaign_gates
from gamepay_cli.engine.campaign import select as campaign_select
from gamepay_cli.workspace.campaigns import offer_days, read_contacts, rounds_during
from gamepay_cli.workspace.workspace import Workspace, writing
from tests.stages.short_game import EARLIER, TONIGHT, copy_short_game

REPLAY = ("--as-of", EARLIER, "--waive", "backtest")


@pytest.fixture
def select(gamepay, built_once, monkeypatch):
    """Runs `campaign select` on the morning after the logs end, however weak the model.

    Minors and the members of other campaigns may be listed, so a list is the top of the scores.
    """
    copy_short_game(built_once)
    Path("gamepay.toml").write_text("[campaign.select]\nmin_auc_gain = -1\noverlap = true\n")
    gamepay("campaign", "policy", "--min-age", 0)
    monkeypatch.setattr(campaign_gates, "today", lambda: date.fromisoformat(TONIGHT))
    return lambda *arguments, **options: gamepay("campaign", "select", *arguments, **options)


def stored(name):
    return pl.read_parquet(f"gamepay-workspace/{name}.parquet")


def ranking(as_of=TONIGHT):
    return stored(f"snapshots/{as_of}/scores")["player_id"].to_list()


def listed(outcome):
    return pl.read_csv(io.StringIO(outcome.out), infer_schema=False)["player_id"].to_list()


def write_ids(name, ids):
    Path(name).write_text("".join(f"{x}\n" for x in ["player_id", *ids]))


def load(gamepay, table, text):
    Path(f"more-{table}.csv").write_text(text)
    gamepay("ingest", f"more-{table}.csv", "--table", table)


def test_every_format_holds_the_top_of_the_scores(select):
    printed = select("a", "--top", 30)
    assert listed(printed) == ranking()[:30]
    assert printed.out.startswith("player_id,rank,probability,reasons,as_of,model,group\n")
    assert select("a", "--top", 30, "-o", "a.csv", "-q").out == ""
    assert Path("a.csv").read_text() == printed.out
    select("a", "--top", 30, "-o", "a.jsonl")
    select("a", "--top", 30, "-o", "a.parquet")
    rows = select("a", "--top", 30, "--json").json["offers"]
    assert pl.read_ndjson("a.jsonl").to_dicts() == rows
    assert pl.read_parquet("a.parquet").cast({"as_of": pl.String}).to_dicts() == rows
    assert rows[0]["probability"] == stored(f"snapshots/{TONIGHT}/scores")["probability"][0]
    assert (rows[0]["rank"], rows[0]["as_of"], rows[0]["group"]) == (1, TONIGHT, "model")
    assert all(row["reasons"] for row in rows)


def test_a_repeated_list_and_a_replay_say_what_they_are(select):
    first, again = (select("a", "--top", 5, "--json") for _ in range(2))
    assert (first.json["built"], again.json["built"]) == (True, False)
    assert "Do not send it twice" in again.message
    assert "replays" not in again.message
    assert "replays" in select("b", "--top", 5, *REPLAY).message


def test_exclusions_come_before_the_top_with_their_counts(select, gamepay):
    best = ranking()
    first = listed(select("earlier", "--top", 5))
    write_ids("staff.csv", [*best[5:8], "nobody"])
    load(gamepay, "payments", f"player_id,time,amount\n{best[8]},{TONIGHT}T01:00:00Z,5\n")
    features = stored(f"snapshots/{TONIGHT}/features")
    adults = set(features.filter(pl.col("age") >= 18)["player_id"])
    flags = ("--exclude", "staff.csv", "--where", "age >= 18", "--cooldown", 7)
    result = select("a", "--top", 50, *flags, "--json").json
    assert [row["player_id"] for row in result["offers"]] == [
        player for player in best[9:] if player in adults
    ][:50]
    assert result["excluded"] == {
        "payers": 1,
        "exclude": 3,
        "where": len(set(best) - adults - set(best[5:9])),
        "cooldown": len(adults & set(first)),
        **dict.fromkeys(("minors", "lasting_holdout", "in_holdout", "cap", "other_campaigns"), 0),
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("\ufeff\r\n", "is empty"),
        ("<!DOCTYPE html>\n<html><body>Sorry, try again</body></html>\n", "a web page"),
        ("502 Bad Gateway\n", "No id in"),
        ("Error\n", "No id in"),
        ("429\n", "No id in"),
        ("email\nann@example.com\n", "No id in"),
    ],
)
def test_a_broken_opt_out_file_stops_the_list(select, content, cause):
    Path("out.csv").write_text(content)
    outcome = select("a", "--top", 5, "--exclude", "out.csv", "--waive", "all", code=4)
    assert (cause in outcome.message, outcome.out) == (True, "")
    assert not Path("gamepay-workspace/campaigns/a").exists()


def test_opt_outs_may_be_few_or_spelled_otherwise(select):
    best = ranking()
    payer = api.load_table("payments")["player_id"][0]
    for number, ids in enumerate([[], [payer], [f"{best[0][:-3]}x99"], [best[0].upper()]]):
        write_ids("out.csv", ids)
        outcome = select(f"a{number}", "--top", 5, "--exclude", "out.csv", "-q")
        assert (listed(outcome)[0], outcome.err) == (best[number == 3], "")


def test_an_opt_out_file_that_shrinks_stops_the_list(select):
    flags = ("a", "--top", 5, "--exclude", "out.csv")
    write_ids("out.csv", ranking()[:20])
    flags += ("--waive", "all")
    select(*flags, "--as-of", EARLIER)
    write_ids("out.csv", [])
    assert "last time had 20" in select(*flags, code=4).message
    assert listed(select(*flags, "--waive", "exclude")) == ranking()[:5]


def test_consent_and_opt_outs_add_up_from_every_place(select):
    best = ranking()
    write_ids("top.csv", best[:1])
    write_ids("typed.csv", best[1:2])
    api.campaign_policy(where="rank != 3")
    Path("gamepay.toml").write_text(
        'exclude = "top.csv"\nmin_auc_gain = -1\n'
        '[campaign]\nwhere = "rank != 4"\n[campaign.select]\nwhere = ["rank != 5"]\n'
    )
    flags = ("--where", "rank != 6", "--exclude", "typed.csv")
    assert listed(select("a", "--top", 2, *flags, env={"GAMEPAY_WHERE": "rank != 7"})) == best[7:9]


def test_a_list_is_given_again_only_on_its_own_day(select, monkeypatch):
    first = listed(select("a", "--top", 5))
    monkeypatch.setattr(campaign_select, "today", lambda: date.max)
    assert "sent twice" in select("a", "--top", 5, "--waive", "all", code=4).message
    assert listed(select("a", "--top", 5, "--as-of", TONIGHT)) == first


def test_an_attribute_stays_out_of_its_own_targets_model(select, gamepay):
    def ignored(*flags):
        return gamepay("run", *flags, "--json").json["settings"]["ignore_attribute"]

    churn = ("--target", "churn")
    assert ignored(*churn, "--ignore-attribute", "country") == ["country"]
    select("a", *churn, "--top", 5, "--ignore-attribute", "gender", "--waive", "all")
    assert (ignored(*churn), ignored()) == (["country", "gender"], [])


@pytest.mark.parametrize("command", [["train"], ["campaign", "select", "a", "--top", 5]])
def test_fixed_and_quiet_days_are_taken_and_remembered(select, gamepay, command):
    gamepay(*command, "--fixed", "gender", "--quiet-days", "2025-03-02..2025-03-03")
    settings = gamepay("run", "--json").json["settings"]
    assert (settings["fixed"], settings["quiet_days"]) == (["gender"], ["2025-03-02..2025-03-03"])


def test_a_readout_and_its_page_name_no_player(select, gamepay):
    ids = ranking(EARLIER)
    rows = (f"{x},2020-01-01,{ids[at % 3] if at % 2 else ''},n{x}\n" for at, x in enumerate(ids))
    select("a", "--top", 200, "--holdout", 0.5, *REPLAY)
    load(gamepay, "players", "player_id,time,brought,nick\n" + "".join(rows))
    result = gamepay("campaign", "readout", "a", "--by", "brought", "--by", "nick", "--json").json
    assert [x["value"] for x in result["segments"]] == ["(known)", "(unknown)", "(known)"]
    page = Path(gamepay("report").out.strip()).read_text()
    assert "brought (known)" in page
    assert not [x for x in ids if x in page]


def test_an_older_round_with_a_longer_horizon_is_not_missed(gamepay, select):
    select("a", "--top", 5)
    with writing("gamepay-workspace") as workspace:
        stored = campaign_rounds.find_rounds(workspace, "a")[0]
        for day, horizon in ("2025-01-01", 60), ("2025-01-02", 1):
            name = stored.recipe.name.replace(TONIGHT, day)
            recipe = replace(stored.recipe, name=name, settings={"horizon": horizon})
            campaign_rounds.save_round(workspace, recipe, {}, stored.frame("members"))
        found = rounds_during(workspace, date(2025, 2, 1), date(2025, 2, 8), workspace.stages.find)
        assert [offer_days(x) for x in found] == [60]


def test_where_sees_attributes_as_they_were_before_the_cutoff(select, gamepay):
    best = ranking()[0]
    load(gamepay, "players", f"player_id,time,age\n{best},{TONIGHT},500\n")
    assert listed(select("a", "--top", 5, "--where", "age > 400")) == []


def test_a_consent_withdrawn_after_the_cutoff_counts(select, gamepay):
    best, flags = ranking(), ("--top", 3, "--where", "coalesce(consent, true)")
    load(gamepay, "players", f"player_id,time,consent\n{best[0]},{TONIGHT}T01:00:00Z,no\n")
    assert listed(select("a", *flags)) == best[1:4]
    Path("later.csv").write_text(f"player_id,time,consent\n{best[1]},{TONIGHT}T02:00:00Z,no\n")
    gamepay("ingest", "later.csv", "--table", "players")
    assert listed(select("a", *flags)) == best[2:4]


def test_a_rerun_gives_the_same_list_less_those_who_left(select, gamepay):
    write_ids("out.csv", [])
    flags = ("a", "--top", 20, "--cooldown", 7, "--exclude", "out.csv")
    first = listed(select(*flags))
    select("another", "--top", 20)
    assert listed(select(*flags)) == first
    write_ids("out.csv", first[:1])
    load(gamepay, "payments", f"player_id,time\n{first[1]},{TONIGHT}T01:00:00Z\n")
    gamepay("forget", first[2])
    assert listed(select(*flags)) == first[3:]


def test_a_replaced_list_stays_in_the_contact_log_through_pruning(select, gamepay):
    select("a", "--top", 10, "--cooldown", 7)
    assert "add --force" in select("a", "--top", 4, "--cooldown", 7, code=4).message
    assert stored(f"campaigns/a/{TONIGHT}/members").height == 10
    assert listed(select("a", "--top", 4, "--cooldown", 7, "--force")) == ranking()[:4]
    gamepay("prune", "--keep-days", 1)
    shutil.rmtree("gamepay-workspace/campaigns/a")
    assert listed(select("b", "--top", 3, "--cooldown", 7)) == ranking()[10:13]


def test_a_damaged_contact_log_stops_the_list(select):
    select("a", "--top", 10)
    Path(f"gamepay-workspace/campaigns/_contacts/{TONIGHT}/contacts.json").unlink()
    assert "contact log" in select("b", "--top", 3, "--cooldown", 7, code=3).message


def test_the_holdout_is_stable_unlisted_and_rests_too(select):
    result = select("a", "--top", 400, "--holdout", "25%", "--json").json
    sent = {row["player_id"] for row in result["offers"]}
    held_out = set(ranking()[:400]) - sent
    assert len(held_out) == result["held_out"] == pytest.approx(100, abs=25)
    assert 0.3 < result["detectable"][0]["lift"] < 3
    assert set(listed(select("b", "--top", 400, "--holdout", 0.25, "--salt", "a"))) == sent
    assert listed(select("c", "--top", 5, "--cooldown", 1)) == ranking()[400:405]


def test_friends_and_regular_co_players_are_held_out_together(select):
    nodes, edges = (stored(f"snapshots/{TONIGHT}/{x}") for x in ("nodes", "edges"))
    ids, strong = nodes["player_id"], edges.filter(pl.col("weight") > 5)
    ties = [
        *zip(ids[strong["node"]], ids[strong["neighbor"]], strict=True),
        *stored("tables/friends/*/*")["player_id", "friend_id"].rows(),
    ]

    def share_split(by):
        select(by, "--top", 400, "--holdout", 0.5, "--holdout-by", by)
        side = dict(stored(f"campaigns/{by}/{TONIGHT}/members")["player_id", "held_out"].rows())
        return fmean(side[a] != side[b] for a, b in ties if a in side and b in side)

    assert share_split("friends") < 0.05 < 0.35 < share_split("player")


def test_the_papers_three_groups_get_one_message_and_read_out(select, gamepay):
    groups = ("--group", "model,no-social", "--group", "prior=100")
    rows = select("paper", "--top", 200, *groups, *REPLAY, "--json").json["offers"]
    assert len({row["player_id"] for row in rows}) == len(rows)
    model, plain, prior = (
        {row["player_id"] for row in rows if group in row["group"].split("+")}
        for group in ("model", "no-social", "prior")
    )
    assert model == set(ranking(EARLIER)[:200])
    assert len(plain) == 200 > len(plain & model) > 0
    days = dict(stored(f"snapshots/{EARLIER}/features")["player_id", "login_days"].iter_rows())
    assert len(prior) == 100
    assert min(days[x] for x in prior) >= max(days[x] for x in days.keys() - prior)

    payments = pl.read_parquet("gamepay-workspace/tables/payments/*/*.parquet")
    payers = set(payments.filter(pl.col("amount").fill_null(1) > 0)["player_id"])
    row = gamepay("campaign", "readout", "paper", "--json").json["groups"][0]
    expected = (len(model & payers) / 200) / (len(prior & payers) / 100) - 1
    assert (row["group"], row["lift_ratio"]["estimate"]) == ("model", pytest.approx(expected))


def test_a_campaign_keeps_its_design_and_sides_from_night_to_night(select, gamepay):
    design = ("a", "--top", 300, "--holdout", 0.3, "--holdout-by", "friends")
    select(*design, *REPLAY)
    assert "--holdout 0.3 --holdout-by friends" in select("a", "--top", 300, code=2).message
    assert "before a campaign" in select(*design, code=4).message
    select(*design, "--waive", "backtest")
    members = stored("campaigns/a/*/members")
    players = members["player_id"].n_unique()
    assert members["player_id", "held_out"].n_unique() == players < 600
    readout = gamepay("campaign", "readout", "a", "--json").json
    assert (readout["players"], readout["players_waiting"]) == (players, players - 300)


def test_an_ignored_attribute_leaves_the_model_and_its_backtest(select, gamepay):
    flags = ("--ignore-attribute", "gender")
    assert "dry run fits none" in select("a", "--top", 5, *flags, "--dry-run", code=3).message
    assert "no such column" in select("a", "--top", 5, "--ignore-attribute", "sex", code=2).message
    before = ranking()
    result = select("a", "--top", 5, *flags, "--json").json
    assert result["gates"]["backtest"] == "passed"
    assert [row["player_id"] for row in result["offers"]] == ranking()[:5]
    assert ranking() != before
    later = gamepay("run", "--json").json
    assert (later["built"], later["settings"]["ignore_attribute"]) == (False, ["gender"])


def test_the_backtest_of_another_model_does_not_pass_the_gate(select, gamepay):
    gamepay("train", "--as-of", EARLIER, "--ignore-attribute", "gender", "--model", "logistic")
    gamepay("propagate", "--as-of", TONIGHT)
    assert f"`gamepay run --as-of {EARLIER}`" in select("a", "--top", 5, code=4).message
    gamepay("run", "--as-of", EARLIER)
    assert listed(select("a", "--top", 5)) == ranking()[:5]


def test_a_readout_before_anyone_paid_does_not_doubt_the_ids(select, gamepay):
    select("a", "--top", 5)
    assert gamepay("campaign", "readout", "a").message == ""


@pytest.mark.parametrize(
    ("gate", "rows", "reason", "setting"),
    [
        ("stale", None, "3 whole days are missing", ("--max-age", 3)),
        ("volume", "events", "2025-03-30 has", ("--min-volume", 0.3)),
        ("payments", "payments", "Payments stopped arriving", ("--max-payment-gap", 1)),
    ],
)
def test_bad_data_exits_4_unless_the_gate_is_set_or_waived(
    select, gamepay, monkeypatch, gate, rows, reason, setting
):
    if rows:
        workspace = Workspace("gamepay-workspace")
        with workspace.transaction() as changes:
            tables, last = workspace.tables, date(2025, 3, 30)
            lost = tables.parts(rows, last)
            day = tables.read(rows, last)
            tables.replace(changes, set(tables.all_parts) - set(lost), tables.sources)
        if rows == "events":
            load(gamepay, rows, day.gather_every(2).write_csv())
    else:
        monkeypatch.setattr(campaign_gates, "today", lambda: date(2025, 4, 3))
    failed = select("a", "--top", 5, "-o", "a.csv", code=4)
    assert reason in failed.message
    assert f"--waive {gate}" in failed.message
    assert not Path("a.csv").exists()
    assert not list(Path("gamepay-workspace/campaigns").glob("[!_]*"))
    if rows:
        gamepay("run")
    assert select("a", "--top", 5, *setting, "--json").json["gates"][gate] == "passed"
    assert select("a", "--top", 5, "--waive", gate, "--json").json["gates"][gate] == "waived"


def test_a_weak_or_untested_model_exits_4(select):
    assert "best simple rule" in select("a", "--top", 5, "--min-auc-gain", 0.4, code=4).message
    assert "no fresh backtest" in select("a", "--top", 5, "--as-of", EARLIER, code=4).message


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (["--top", 5, "--exclude", "missing.csv"], 3, "missing.csv"),
        (["--top", 5, "--where", "height > 2"], 2, "no attribute, feature or score 'height'"),
        (["--top", 5, "--holdout", "nan"], 2, "must be a number"),
        (["--top", 5, "--holdout", 10], 2, "from 0 to 0.999999"),
        (["--top", 5, "--group", "best"], 2, "model, no-social, prior"),
        (["--top", 5, "-o", "nowhere/a.csv"], 3, "nowhere/a.csv"),
        ([], 2, "--top N"),
        (["--top", 5, "--dry-run"], 0, ""),
    ],
)
def test_without_a_list_nobody_is_logged_as_contacted(select, flags, code, message):
    outcome = select("a", *flags, code=code)
    assert message in outcome.message
    assert ranking()[0] not in outcome.out
    assert not list(Path("gamepay-workspace/campaigns").glob("[!_]*"))


def test_the_list_appears_only_after_the_contact_log(select, monkeypatch):
    save_round = campaign_rounds.save_round

    def save_and_die(*arguments):
        save_round(*arguments)
        raise OSError("the disk is gone")

    with monkeypatch.context() as patch:
        patch.setattr(campaign_rounds, "save_round", save_and_die)
        select("a", "--top", 5, "--cooldown", 7, "-o", "a.csv", code=3)
    assert not Path("a.csv").exists()
    logged = read_contacts(Workspace("gamepay-workspace"))["player_id"]
    assert sorted(listed(select("a", "--top", 5, "--cooldown", 7))) == sorted(logged)


def test_an_id_that_is_a_formula_is_never_silently_changed(select, gamepay):
    load(gamepay, "events", "player_id,time\n=1+1,2025-03-30\n-12345,2025-03-30\n007,2025-03-30\n")
    gamepay("run")
    write_ids("others.csv", (x for x in ranking() if x.startswith("p")))
    flags = ("a", "--top", 3, "--exclude", "others.csv")
    assert "--format jsonl" in select(*flags, code=3).message
    assert not list(Path("gamepay-workspace/campaigns").glob("[!_]*"))
    assert set(listed(select(*flags, "--escape-ids"))) == {"'=1+1", "-12345", "007"}
    exact = pl.read_ndjson(select(*flags, "--format", "jsonl").out.encode())
    assert set(exact["player_id"]) == {"=1+1", "-12345", "007"}
