"""`lapse` where payments renew on a cycle."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from gamepay_cli import api
from gamepay_cli.features.renewals import renewals
from gamepay_cli.models.learners.linear import fit_numbers
from gamepay_cli.tasks.targets import Lapse
from tests.games import START, at, written

END = 150


def subscriptions(name, cycle, price, players, seed=0):
    """Each renews with a chance of 0.9. The rows run on past `END`."""
    random = np.random.default_rng(seed)
    starts, lengths = random.uniform(-cycle, END, players), random.geometric(0.1, players)
    who = np.repeat(np.arange(players), lengths)
    days = starts[who] + cycle * np.concatenate([np.arange(n) for n in lengths])
    rows = pl.DataFrame({"player_id": [f"{name}{n}" for n in who], "time": at(days)})
    return rows.with_columns(amount=price).filter(days >= 0)


def due(rows, day=END):
    known = rows.filter(pl.col("time") < at([day])[0]).sort("player_id", "time")
    return dict(renewals(known, (START + timedelta(day)).date()).rows())


@pytest.mark.slow
def test_those_are_scored_whose_renewal_is_due_and_a_tenth_should_lapse(gamepay, tmp_path):
    plans = {30: subscriptions("m", 30, 9.99, 1500), 60: subscriptions("b", 60, 17.99, 600, 1)}
    end = at([END])[0]
    plans = {cycle: rows.filter(pl.col("time") < end) for cycle, rows in plans.items()}
    exports = written({"payments": pl.concat(plans.values())}, tmp_path / "exports")
    done = gamepay("run", exports, "--target", "lapse", "--json", "-q")
    right = set()
    for cycle, rows in plans.items():
        renewal = pl.col("time") + timedelta(cycle)
        last = rows.group_by("player_id").agg(pl.max("time"))
        right |= set(last.filter(renewal.is_between(end, end + timedelta(14), "left"))["player_id"])
    scores = api.load_scores(target="lapse")
    assert set(scores["player_id"]) == right
    assert done.json["expected_positives"] == pytest.approx(0.1 * len(right), rel=0.3)
    assert done.err == ""
    renewed = plans[30].sort("time")["player_id"][-1]
    assert "is not due" in gamepay("explain", renewed, "--target", "lapse", code=3).message
    assert gamepay("explain", scores["player_id"][0], "--target", "lapse", "--json").json["rank"]


@pytest.mark.filterwarnings("error")
def test_one_price_for_all_is_fitted_as_that_price():
    codes = np.random.default_rng(0).integers(1, 255, (1003, 5), np.uint8)
    fitted = fit_numbers(codes, np.full(len(codes), np.log(10)))
    assert np.exp(fitted.predict(codes)) == pytest.approx(10, rel=1e-4)


def test_calendar_months_are_told_from_thirty_days():
    rows = [
        (f"p{day}", datetime(2024 + month // 12, month % 12 + 1, day, tzinfo=UTC), 5.0)
        for day in range(1, 21)
        for month in range(8, 14)
    ]
    payments = pl.DataFrame(rows, ["player_id", "time", "amount"], orient="row")
    found = dict(renewals(payments, date(2025, 3, 1)).rows())
    assert found == {f"p{day}": day - 1 for day in range(1, 21)}


def test_a_price_that_is_converted_each_day_is_one_plan():
    rows = subscriptions("m", 30, 9.99, 200)
    rates = np.random.default_rng(0).normal(1, 0.01, len(rows))
    assert due(rows.with_columns(pl.col("amount") * rates)) == due(rows) != {}


@pytest.mark.parametrize("habit", ["any day", "most Saturdays", "daily"])
def test_shoppers_are_no_subscribers(habit):
    chances = {"any day": 0.04, "most Saturdays": 0.7 * (np.arange(END) % 7 == 3), "daily": 0.9}
    who, days = np.nonzero(np.random.default_rng(0).random((300, END)) < chances[habit])
    assert not due(pl.DataFrame({"player_id": who.astype(str), "time": at(days), "amount": 4.99}))


def test_a_subscription_is_found_beside_a_shop():
    rows = subscriptions("m", 30, 9.99, 200)
    who, days = np.nonzero(np.random.default_rng(0).random((300, END)) < 0.04)
    shop = pl.DataFrame({"player_id": who.astype(str), "time": at(days), "amount": 9.49})
    assert due(pl.concat([rows, shop])) == due(rows)


def test_a_large_shop_without_subscribers_keeps_every_payer():
    in_chunks = pl.concat([pl.DataFrame({"window_purchases": [1, 2, 3]})] * 2, rechunk=False)
    assert in_chunks.filter(Lapse.scored).filter(Lapse().in_reach(None, 14)).height == 6


def test_subscribers_who_last_paid_before_the_window_are_expected_to_buy(gamepay, tmp_path):
    rows = subscriptions("b", 45, 17.99, 500)
    known, later = (
        rows.filter(pl.col("time") < at([END])[0]),
        rows.filter(pl.col("time") >= at([END])[0]),
    )
    gamepay("run", written({"payments": known}, tmp_path / "exports"), "--target", "purchase")
    buyers = set(later.filter(pl.col("time") < at([END + 14])[0])["player_id"])
    scores = api.load_scores(target="purchase")
    assert buyers <= set(scores["player_id"])
    assert scores["probability"].sum() == pytest.approx(len(buyers), rel=0.15)
