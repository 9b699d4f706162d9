"""Imported campaigns whose plain comparison would mislead. Day 0 is 1 January 2025."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from benchmarks.campaign_money import CASES, promised_and_true
from gamepay_cli import api
from tests.games import at, written

SIZE = 4000
NUMBER = np.arange(SIZE)
IDS = pl.Series("player_id", [f"p{n}" for n in NUMBER])
HALF, LOT = NUMBER % 2 == 0, NUMBER // 2 % 100
"""`LOT` takes each of its values equally often in both halves."""
FIFTH = NUMBER // 200 % 5 == 0
"""A fifth of every lot of either half."""


def rows(who, day, **columns):
    days = at(np.broadcast_to(day, SIZE).tolist())
    return IDS.to_frame().with_columns(time=days, **columns).filter(np.broadcast_to(who, SIZE))


@pytest.fixture
def trial(gamepay):
    """Loads some payments and other tables, imports the groups, and returns the readout."""

    def read_out(groups, start, paid, *flags, till=0.5, **tables):
        others = pl.DataFrame(
            {
                "player_id": [f"other{n}" for n in range(40)],
                "time": at(np.arange(40) + till),
                "amount": 1.0,
            }
        )
        api.ingest(written({"payments": pl.concat([paid, others]), **tables}, Path("exports")))
        rows(True, start, group=pl.Series(groups)).write_parquet("groups.parquet")
        gamepay("campaign", "import", "c", "groups.parquet", "--horizon", 7, *flags)
        return lambda *more, **options: gamepay("campaign", "readout", "c", *more, **options)

    return read_out


def sides(offered):
    return np.where(offered, "sale", "holdout")


def effect(readout):
    return readout["holdout"][0]["conversion_difference"]


def test_an_idle_offer_whose_share_was_ramped_up_shows_nothing(trial):
    start, pays = 14 * HALF, np.where(HALF, 12, 4) > LOT
    readout = trial(sides(HALF != FIFTH), start, rows(pays, start + 2.1, amount=5.0))("--json").json
    offered, held_out = (readout["holdout"][0][x] for x in ("offered", "held_out"))
    assert offered["conversion_rate"] > 1.8 * held_out["conversion_rate"]
    assert (effect(readout)["estimate"], readout["profit"]["estimate"]) == pytest.approx(
        (0, 0), abs=1e-9
    )


def blocked(trial, column, **tables):
    """An idle offer goes to 80% of the half that pays more, and to 20% of the rest."""
    players = IDS.to_frame().with_columns(pl.Series(column, np.where(HALF, "ios", "android")))
    paid = rows(np.where(HALF, 15, 4) > LOT, 30 + NUMBER / SIZE, amount=5.0)
    return trial(sides(HALF != FIFTH), 30, paid, players=players, **tables)


def test_a_split_that_depended_on_the_platform_is_compared_within_it(trial, gamepay):
    events = pl.concat(rows(day % 7 == NUMBER % 7, day + 0.5) for day in range(40))
    readout = blocked(trial, "platform", events=events)("--json").json
    assert (readout["compared_within"], effect(readout)["p_value"]) == (
        ["platform"],
        pytest.approx(1),
    )
    outcome = gamepay("run", "--target", "uplift:c", "--json")
    assert outcome.json["expected_uplift"] < 5
    assert "left out" not in outcome.message


def test_differences_are_shown_where_the_holdout_cannot_buy(trial, gamepay):
    is_ios = NUMBER // 200 % 2 == 0
    players = IDS.to_frame().with_columns(platform=np.where(is_ios, "ios", "android"))
    events = pl.concat(rows(day % 7 == NUMBER % 7, day + 0.5) for day in range(40))
    paid = rows(HALF & (np.where(is_ios, 20, 4) > LOT), 30 + NUMBER / SIZE, amount=5.0)
    trial(sides(HALF), 30, paid, players=players, events=events)
    found = gamepay("run", "--target", "uplift:c", "--json").json["evaluation"]
    assert (found["differences_shown"], found["qini_interval"][0] > 0) == (True, True)
    assert "No difference" not in found["verdict_text"]


def test_a_column_that_may_be_from_before_or_after_the_split_must_be_declared(trial):
    readout = blocked(trial, "tier")
    assert "--fixed tier" in readout(code=3).message
    assert not Path("gamepay-workspace/campaigns/c/readout.json").exists()
    assert effect(readout("--fixed", "tier", "--json").json)["estimate"] == pytest.approx(
        0, abs=1e-9
    )
    assert effect(readout("--ignore-attribute", "tier", "--json").json)["estimate"] > 0.06


def test_columns_that_only_record_the_arm_or_the_outcome_raise_no_doubt(trial):
    pays = np.where(HALF, 30, 5) > LOT
    players = IDS.to_frame().with_columns(variant=np.where(HALF, "b", "a"), total=5 * pays)
    readout = trial(sides(HALF), 10, rows(pays, 12.1, amount=5.0), players=players)("--json").json
    assert (readout["compared_within"], effect(readout)["estimate"]) == ([], pytest.approx(0.25))


def test_a_split_that_depended_on_earlier_spending_is_compared_within_it(trial):
    paid = pl.concat(
        [rows(HALF, 5.1, amount=5.0), rows(np.where(HALF, 50, 5) > LOT, 12.1, amount=5.0)]
    )
    readout = trial(sides(HALF != FIFTH), 10, paid)("--json").json
    assert readout["profit"]["estimate"] == pytest.approx(0, abs=1e-6)


def test_sides_that_share_no_day_get_no_verdict(trial):
    readout = trial(sides(HALF), 14 * HALF, rows(HALF & (LOT < 9), 15.1, amount=5.0))("--json").json
    assert (readout["verdict"], effect(readout)["estimate"]) == ("withheld", None)


def test_a_failed_check_of_the_split_withholds_the_verdict(trial):
    readout = trial(sides(~FIFTH), 10, rows(~FIFTH & (LOT < 20), 12.1, amount=5.0))
    assert readout("--json").json["verdict"] == "withheld"
    assert "No verdict" in (text := readout().out)
    assert not [word for word in ("real", "won", "p-value") if word in text]


def test_no_uplift_is_learnt_from_groups_that_lost_players(trial, gamepay):
    events = pl.concat(rows(day % 7 == NUMBER % 7, day + 0.5) for day in range(40))
    shares = ("--share", "sale=60", "--share", "holdout=40")
    trial(sides(~FIFTH), 30, rows(LOT < 20, 32.1, amount=5.0), *shares, events=events)
    assert "players may be missing" in gamepay("run", "--target", "uplift:c", code=3).message


def test_a_purchase_dated_on_the_day_of_the_send_counts(trial):
    paid = pl.concat([rows(LOT < 2, 13, amount=5.0), rows(HALF & (LOT > 95), 10, amount=5.0)])
    whole = trial(sides(HALF), 10.4, paid, till=0)("--json").json["holdout"][0]
    assert [whole[x]["new_payers"] for x in ("offered", "held_out")] == [120, 40]


def test_one_payer_in_a_tiny_holdout_proves_nothing(trial):
    paid = rows(np.isin(NUMBER, [0, 100, 200, 300]), 12.1, amount=5.0)
    shares = ("--share", "sale=98", "--share", "holdout=2")
    readout = trial(sides(NUMBER >= 80), 10, paid, *shares)("--json").json
    assert effect(readout)["p_value"] == pytest.approx(0.078, abs=0.001)
    assert effect(readout)["high"] > 0


def test_control_is_the_holdout_unless_it_got_a_message(trial, gamepay):
    readout = trial(np.where(HALF, "test", "Control"), 10, rows(LOT < 5, 12.1, amount=5.0))
    found = readout("--json").json
    assert ([x["group"] for x in found["groups"]], found["holdout"][0]["held_out"]["size"]) == (
        ["test"],
        2000,
    )
    IDS.to_frame().write_csv("reads.csv")
    assert readout("--reads", "reads.csv", "--json").json["baseline"] == "Control"
    gamepay("campaign", "import", "c", "groups.parquet", "--holdout-group", "", "--force")
    assert readout("--json").json["verdict"] == "no_holdout"


def test_each_arm_gets_its_own_sentence(trial):
    arm = np.array(["holdout", "cheap", "dear"])[NUMBER // 200 % 3]
    pays = np.select([arm == "cheap", arm == "dear"], [16, 4], 10) > LOT
    costs = ("--offer", "cheap=0.05", "--offer", "dear=0.5")
    said = trial(
        arm,
        10,
        rows(pays, 12.1, amount=5.0),
        *costs,
        "--share=cheap=7",
        "--share=dear=6",
        "--share=holdout=7",
    )("--json").json["findings"]
    starts = ["Group cheap made a profit", "Group dear lost money", "Group cheap won more"]
    assert [x[: len(start)] for x, start in zip(said, starts, strict=False)] == starts
    assert any(x.startswith("Group dear won fewer") for x in said)
    assert said[-1].startswith("Go on sending cheap")


def test_an_offer_that_works_but_costs_more_than_it_brings_leads_with_its_loss(trial):
    readout = trial(sides(HALF), 10, rows(np.where(HALF, 20, 5) > LOT, 12.1, amount=1.0))
    assert readout("--json").json["verdict"] == "no_cost"
    found = readout("--offer", "gift=0.5", "--json").json
    assert (found["verdict"], found["profit"]["estimate"]) == ("loss", pytest.approx(300 - 1000))
    assert found["findings"][0].startswith("The offer lost money: -700")
    assert "is real" not in " ".join(found["findings"])


def test_players_whose_horizon_has_not_ended_are_in_no_rate(trial):
    """A fifth leave. Those who began on the last day have not been back yet."""
    start = np.where(LOT < 50, 10, 39)
    events = pl.concat([rows(True, 0.5), rows(~FIFTH & (LOT < 50), 14.5), rows(NUMBER == 0, 39.5)])
    events = pl.concat([events, *(rows(NUMBER == SIZE - 1, day + 0.5) for day in range(39))])
    readout = trial(sides(HALF), start, rows(False, 0, amount=0.0), events=events)
    found = readout("--outcome", "churn", "--json").json
    assert (found["players_waiting"], found["groups"][0]["conversion_rate"]) == (2000, 0.2)
    early = readout("--outcome", "churn", "--as-of", "2025-01-13", "--json").json
    assert (early["verdict"], early["groups"][0]["conversion_rate"]) == ("too_early", None)


def test_the_dates_of_import_and_readout_obey_the_time_zone(gamepay):
    """In Tokyo these purchases are at 01:00 on the 11th and on the 18th."""
    paid = pl.concat(
        [
            rows(NUMBER < 10, 9 + 16 / 24 + NUMBER / 1e3),
            rows(NUMBER == 10, 16 + 16 / 24),
            rows(NUMBER == 11, 19.5),
        ]
    )
    api.ingest(written({"payments": paid}, Path("exports")))
    IDS.to_frame().with_columns(group=sides(HALF)).write_csv("groups.csv")
    api.campaign_import("c", "groups.csv", as_of="2025-01-11", timezone="Asia/Tokyo")
    found = [
        api.campaign_readout("c", as_of="2025-01-18", timezone=x) for x in ("Asia/Tokyo", "UTC")
    ]
    assert [x["groups"][0]["new_payers"] for x in found] == [5, 6]
    assert (found[0]["first_start"], found[0]["data_end"]) == ("2025-01-11", "2025-01-18")


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_a_plan_values_a_swayed_player_at_what_such_players_spend(case, tmp_path):
    promised, true = promised_and_true(case, 8000, 0, tmp_path)
    assert promised == pytest.approx(true, rel=0.25)


def test_before_any_test_a_win_back_of_payers_is_worth_what_payers_spend(gamepay):
    """A twentieth spend 10 a week while they stay, and the rest nothing."""
    leaves = np.random.default_rng(0).exponential(60, SIZE)
    events = pl.concat(rows((day < leaves) & (day % 2 == HALF), day + 0.5) for day in range(42))
    paid = pl.concat(
        rows((day < leaves) & (LOT < 5) & (day % 7 == NUMBER % 7), day + 0.6, amount=10.0)
        for day in range(42)
    )
    exports = written({"events": events, "payments": paid}, Path("exports"))
    api.run(exports, target="churn", model="logistic", window=14, horizon=7)
    for where, worth in ("is_payer", 10), ("not is_payer", 0):
        whole = api.campaign_plan(target="churn", where=where)["sizes"][-1]
        assert whole["extra_revenue"] / whole["extra_payers"] == pytest.approx(worth, abs=2.5)
