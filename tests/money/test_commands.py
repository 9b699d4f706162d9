"""`forecast` and `ltv` on a game whose future is known."""

import shutil
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from benchmarks.money_games import START, money_game
from tests.conftest import invoke
from tests.games import written

CUT = START + timedelta(98)
DAY = pl.col("time").dt.date()


@pytest.fixture(scope="module")
def game():
    return money_game(1000, 130, 150)


def load(game, folder, **changed):
    tables = {x: rows for x, rows in (game | changed).items() if x != "sales" and rows is not None}
    invoke("ingest", written(tables, folder / "exports"), "-w", folder / "gamepay-workspace")


def before(game):
    return {name: rows.filter(DAY < CUT) for name, rows in game.items() if name != "sales"}


@pytest.fixture
def past(gamepay, game, built_once, tmp_path):
    """The default workspace, with the days before the cut."""
    built = built_once("money", lambda folder: load(before(game), folder))
    shutil.copytree(built / "gamepay-workspace", tmp_path / "gamepay-workspace")
    game["sales"].write_csv(tmp_path / "sales.csv")


def between(rows, first, days):
    return rows.filter(DAY.is_between(first, first + timedelta(days), "left"))


def test_a_forecast_holds_what_came_and_its_parts_add_up(gamepay, game, past):
    found = gamepay("forecast", "--calendar", "sales.csv", "--by", "channel", "--json")
    result, paid = found.json, between(game["payments"], CUT, 30)
    came = {
        "revenue": paid["amount"].sum(),
        "payers": paid["player_id"].n_unique(),
        "daily_players": between(game["events"], CUT, 30).height / 30,
    }
    for name, value in came.items():
        assert result[name]["expected"] == pytest.approx(value, rel=0.25)
        assert result[name]["interval"][0] < result[name]["expected"] < result[name]["interval"][1]
    total = pytest.approx(result["revenue"]["expected"], abs=1)
    assert sum(day["revenue"] for day in result["days"]) == total
    assert sum(row["expected"] for row in result["segments"]) == total
    assert sum(result["sources"].values()) == total
    assert len(result["backtest"]["dates"]) > 3 and found.err == ""
    assert "installs to come" in " ".join(gamepay("forecast", "--by", "channel").out.split())


def test_plans_change_the_forecast(gamepay, game, past, tmp_path):
    def revenue(*flags):
        return gamepay("forecast", "--json", *flags).json

    none, many = revenue("--installs", 0), revenue("--installs", 1000)
    assert none["sources"]["new"] == 0 and many["sources"]["new"] > many["sources"]["here"] / 2
    assert sum(day["installs"] for day in many["days"]) == pytest.approx(30_000, abs=1)
    held = game["sales"].filter(pl.col("date") < CUT).select(start="date", end="date", name="name")
    held.write_csv(tmp_path / "held.csv")
    plan = pl.DataFrame({"start": [CUT + timedelta(7)], "end": [CUT + timedelta(9)], "name": "new"})
    pl.concat([held, plan]).write_csv(tmp_path / "plan.csv")
    plain, planned = (revenue("--calendar", x)["days"] for x in ("held.csv", "plan.csv"))
    assert planned[8]["revenue"] > 1.4 * plain[8]["revenue"]
    plan.write_csv(tmp_path / "plan.csv")
    assert "Add past sales" in gamepay("forecast", "--calendar", "plan.csv").message


def test_cohorts_are_counted_exactly_and_set_against_their_costs(gamepay, game, past):
    result = gamepay("ltv", "--days", 30, "--by", "channel", "--json").json
    players = game["players"].with_columns(born=DAY, cohort=DAY.dt.truncate("1w").cast(pl.String))
    paid = game["payments"].join(players.drop("time"), "player_id")
    paid = paid.filter(pl.col("born") + timedelta(30) > DAY)
    held = []
    for row in result["cohorts"]:
        own = (pl.col("cohort") == row["cohort"]) & (pl.col("channel") == row["channel"])
        assert row["installs"] == players.filter(own).height
        assert row["revenue"] == pytest.approx(paid.filter(own, DAY < CUT)["amount"].sum())
        costs = between(game["costs"], date.fromisoformat(row["cohort"]), 7)
        assert row["cost"] == pytest.approx(costs.filter(channel=row["channel"])["amount"].sum())
        if row["cost"]:
            assert row["roas"] == pytest.approx(row["expected"] / row["cost"], abs=1e-3)
            assert (row["payback_day"] is not None) == (row["roas"] >= 1)
        if row["expected"] > row["revenue"]:
            held.append(
                row["interval"][0] <= paid.filter(own)["amount"].sum() <= row["interval"][1]
            )
    assert sum(held) >= 0.75 * len(held) > 10
    assert result["extrapolated_days"] == 0 and result["backtest"]["miss"] > 0
    assert "pays back on day" in gamepay("ltv", "--days", 30, "--by", "channel").out


def test_more_days_than_the_logs_show_are_said_to_be_extrapolated(gamepay, past):
    near, far = (gamepay("ltv", "--days", x, "--json").json for x in (90, 365))
    assert 265 < far["extrapolated_days"] < 280
    oldest = [x["cohorts"][0] for x in (near, far)]
    assert oldest[0]["interval"] == [oldest[0]["revenue"]] * 2
    assert oldest[1]["interval"][1] - oldest[1]["interval"][0] > oldest[1]["extrapolated"] > 0
    assert "extrapolated" in gamepay("ltv", "--days", 365).out


@pytest.mark.parametrize("command", ["forecast", "ltv"])
def test_later_rows_change_nothing(gamepay, game, past, tmp_path, command):
    load(game, tmp_path / "whole")
    flags = command, "--by", "channel", "--as-of", CUT, "--json"
    assert gamepay(*flags).json == gamepay(*flags, "-w", "whole/gamepay-workspace").json


def test_they_are_stages(gamepay, game, past, tmp_path):
    for command in "forecast", "ltv":
        assert [gamepay(command, "--json").json["built"] for _ in range(2)] == [True, False]
    assert {x["status"] for x in gamepay("status", "--json").json["money"].values()} == {"fresh"}
    gamepay("forget", game["payments"]["player_id"][0])
    assert {x["status"] for x in gamepay("status", "--json").json["money"].values()} == {"stale"}
    gamepay("forecast", "--as-of", CUT - timedelta(40))
    assert (
        f"money/{CUT - timedelta(40)}"
        in gamepay("prune", "--keep-days", 30, "--json").json["removed"]
    )


@pytest.mark.parametrize("tables", [["payments"], ["events", "payments"]])
def test_missing_days_are_not_taken_for_quiet_ones(gamepay, game, past, tmp_path, tables):
    whole, hole = before(game), DAY.is_between(CUT - timedelta(12), CUT - timedelta(4))
    load(whole, tmp_path / "holed", **{x: whole[x].filter(~hole) for x in tables})
    holed = "-w", "holed/gamepay-workspace", "--json"
    found = gamepay("forecast", *holed)
    assert "--quiet-days" in found.message
    sound = gamepay("forecast", "--json").json["revenue"]["expected"]
    assert found.json["revenue"]["expected"] == pytest.approx(sound, rel=0.15)
    values = [gamepay("ltv", "--days", 30, *x).json["segments"][0] for x in (holed, ["--json"])]
    assert values[0]["expected"] == pytest.approx(values[1]["expected"], rel=0.15)


def test_a_few_huge_payments_move_nothing_but_the_revenue_so_far(gamepay, game, past, tmp_path):
    whole = before(game)
    huge = whole["payments"].tail(300).gather_every(100)
    huge = huge.with_columns(amount=50_000.0, transaction_id=pl.col("transaction_id") + 10**6)
    load(whole, tmp_path / "whales", payments=pl.concat([whole["payments"], huge]))
    both = ["--json"], ["--json", "-w", "whales/gamepay-workspace"]
    plain, odd = (gamepay("forecast", *x).json["revenue"] for x in both)
    assert odd["expected"] == pytest.approx(plain["expected"], rel=0.25)
    plain, odd = (gamepay("ltv", *x).json["segments"][0] for x in both)
    coming = plain["expected"] - plain["revenue"]
    assert odd["expected"] - odd["revenue"] == pytest.approx(coming, rel=0.3)


def test_ads_are_revenue_and_make_no_payer(gamepay, game, past, tmp_path):
    whole = before(game)
    load(whole, tmp_path / "ads", ads=whole["events"].with_columns(revenue=0.5))
    plain, ads = (
        gamepay("forecast", "--json", *x).json for x in ([], ["-w", "ads/gamepay-workspace"])
    )
    assert ads["payers"] == plain["payers"]
    more = ads["revenue"]["expected"] - plain["revenue"]["expected"]
    assert more == pytest.approx(15 * plain["daily_players"]["expected"], rel=0.2)


def test_costs_come_as_networks_export_and_restate_them(gamepay, game, tmp_path):
    load(before(game), tmp_path, costs=None)

    def export(name, first, amount, *flags, channels=("Social", "TikTok"), code=0):
        days = pl.date_range(CUT - timedelta(first), CUT - timedelta(1), eager=True)
        rows = [f"{day},{x},{amount},{amount * 9}" for day in days for x in channels]
        (tmp_path / name).write_text(
            "\n".join(["Day,Channel,Amount spent (USD),Impressions", *rows])
        )
        return gamepay("ingest", name, *flags, code=code).message

    export("ads_costs_1.csv", 14, 10)
    assert "--reload days" in export("ads_costs_2.csv", 7, 12, code=3)
    export("ads_costs_2.csv", 7, 12, "--source", "ads_costs_1.csv", "--reload", "days")
    export("ads_costs_3.csv", 14, 10, channels=["video"])
    found = gamepay("ltv", "--by", "channel", "--json")
    costs = {
        x: [r["cost"] for r in found.json["cohorts"] if r["channel"] == x][-2:]
        for x in ("social", "video")
    }
    assert costs == {"social": [70, 84], "video": [70, 70]}
    assert "The costs of video have no rows from" in found.message
    assert found.json["unmatched_costs"] == {"TikTok": 154} and "TikTok" in found.message


def test_guilds_have_members_leavers_and_revenue_at_risk(gamepay, game, tmp_path):
    whole = before(game)
    guilds = whole["players"].select("player_id", "time", guild_id=pl.row_index() % 3)
    load(whole, tmp_path, guilds=guilds)
    rows = gamepay("forecast", "--by", "guild", "--json").json["segments"]
    here = between(game["events"], CUT - timedelta(28), 28)["player_id"].unique()
    gone = (~here.is_in(between(game["events"], CUT, 30)["player_id"].implode())).sum()
    assert sum(row["members"] for row in rows) == len(here)
    assert sum(row["expected_leavers"] for row in rows) == pytest.approx(gone, rel=0.05)
    for row in rows:
        assert row["leavers_interval"][0] < row["expected_leavers"] < row["leavers_interval"][1]
        assert 0 < row["at_risk_interval"][0] < row["revenue_at_risk"] < row["at_risk_interval"][1]
    low, high = np.sum([row["leavers_interval"] for row in rows], 0)
    assert 0.9 * gone < low <= gone <= high < 1.1 * gone
    gamepay("forecast", "--by", "guild", "-o", "guilds.csv")
    written_ends = pl.read_csv("guilds.csv")["leavers_low", "leavers_high"].row(0)
    assert list(written_ends) == rows[0]["leavers_interval"]
    assert "revenue at risk" in gamepay("forecast", "--by", "guild").out


def test_a_column_that_follows_from_paying_is_not_learnt_from(gamepay, game, tmp_path):
    whole = before(game)
    tier = pl.col("player_id").is_in(whole["payments"]["player_id"].implode()).cast(pl.Int8)
    load(whole, tmp_path, players=whole["players"].with_columns(grade=tier))
    found = gamepay("ltv", "--by", "grade", "--json")
    assert "--fixed grade" in found.message
    assert found.json["segments"][0]["expected"] > 100  # Some who have not paid yet will.


def test_earlier_players_are_not_taken_for_installs(gamepay, game, tmp_path):
    late = {x: rows.filter(START + timedelta(35) <= DAY) for x, rows in before(game).items()}
    load(late, tmp_path, players=None)
    found = gamepay("ltv", "--days", 30, "--json")
    assert "mostly earlier players" in found.message
    assert found.json["cohorts"][0]["roas"] is None and found.json["cohorts"][2]["roas"] > 0


@pytest.mark.parametrize(
    ("flags", "code", "said"),
    [
        (["ltv", "--by", "chanel"], 2, "Did you mean channel?"),
        (["forecast", "--by", "server"], 3, "needs `matches`"),
        (["forecast", "--days", 300], 3, "--days 196"),
        (["ltv", "--as-of", START + timedelta(5)], 3, "load more days"),
        (["forecast", "--as-of", CUT + timedelta(1)], 3, "another --as-of"),
    ],
)
def test_what_cannot_be_answered_is_refused(gamepay, past, flags, code, said):
    assert said in gamepay(*flags, code=code).message


def test_each_young_player_has_a_value_and_they_add_up(gamepay, game, past):
    asked = "scores", "--target", "ltv:30", "--reasons", "--json"
    unstored = gamepay(*asked).json
    cohorts = gamepay("ltv", "--days", 30, "--json").json["cohorts"]
    assert gamepay(*asked).json == unstored
    rows = pl.DataFrame(unstored["scores"])
    assert rows.height == between(game["players"], CUT - timedelta(29), 29).height
    coming = sum(x["expected"] - x["revenue"] for x in cohorts)
    assert (rows["expected_ltv"] - rows["revenue"]).sum() == pytest.approx(coming, abs=1)
    assert rows["reasons"][0][0] == f"has brought {rows['revenue'][0]:,.2f} so far"
    chosen = gamepay(*asked, "--where", "channel = 'video' and revenue > 0").json["scores"]
    assert 0 < len(chosen) < rows.height / 10
    assert "already fresh" in gamepay("run", "--target", "ltv:30").out
    assert "Expected" in gamepay("scores", "--target", "ltv:30").out


def test_a_value_is_explained_by_what_moves_it_most(gamepay, past):
    target = "--target", "ltv:30"
    gamepay("run", *target)
    rows = gamepay("scores", *target, "--reasons", "--json", "--where", "revenue = 0").json[
        "scores"
    ]
    gone = next(row for row in reversed(rows) if 12 < row["tenure"] < 16)
    best, worst = (
        gamepay("explain", x["player_id"], *target, "--json").json for x in (rows[0], gone)
    )
    assert (best["rank"], best["expected_ltv"]) == (rows[0]["rank"], rows[0]["expected_ltv"])
    assert [x["words"] for x in best["raises"]][:3] == rows[0]["reasons"]
    assert best["raises"][0]["words"].startswith("played on")
    assert any("but not in the last" in x["words"] for x in worst["lowers"][:2])
    assert "Lowers it" in gamepay("explain", gone["player_id"], *target).out
    assert "first 30 days" in gamepay("explain", "p0", *target, code=3).message


def test_values_are_evaluated_and_chosen_by_other_scores(gamepay, past):
    target = "--target", "ltv:30"
    trials = gamepay("evaluate", *target, "--json").json["backtest"]["dates"]
    model, rule = (np.mean([x[f"{y}top_tenth_share"] for x in trials]) for y in ("", "rule_"))
    assert model > max(rule, 0.5)
    assert "Top 10% share" in gamepay("evaluate", *target).out
    assert "--compare" in gamepay("evaluate", *target, "--compare", code=2).message
    gamepay("run", "--target", "churn", "--model", "logistic")
    leaving = gamepay("scores", "--target", "churn", "--json").json["scores"]
    where = "--where", "churn > 0.5 and login_days >= 1 and expected_ltv >= 0"
    young, chosen = (gamepay("scores", *target, "--json", *x).json["scores"] for x in ((), where))
    likely = {x["player_id"] for x in leaving if x["probability"] > 0.5}
    assert {x["player_id"] for x in chosen} == likely & {x["player_id"] for x in young} != set()


def test_the_report_opens_with_the_game(gamepay, past, tmp_path):
    gamepay("report", "-o", "first.html")
    expected = gamepay("forecast", "--json").json["revenue"]["expected"]
    gamepay("ltv", "--by", "channel")
    gamepay("report", "-o", "second.html")
    for name in "first.html", "second.html":
        opening = (tmp_path / name).read_text("utf-8").partition("</section>")[0]
        assert f"<h1>Expect {expected:,.0f}" in opening
        assert "Return on cost" in opening and "video" in opening
