"""The rules that the model is weighed against, and the answer when one of them wins."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from gamepay_cli.money import forecast, ltv
from gamepay_cli.money.cohorts import periods_of
from gamepay_cli.money.leaving import Leaving
from gamepay_cli.money.ledger import ledger_of
from gamepay_cli.money.outlook import Outlook
from gamepay_cli.money.repeats import repeat_revenue
from gamepay_cli.money.words import verdict_text
from gamepay_cli.results import jsonable

START, DAYS = date(2025, 1, 6), 140


@pytest.fixture(scope="module")
def purchases():
    """A shop whose buyers behave as BG/NBD says, for 90 days past the logs too."""
    rng, born = np.random.default_rng(3), np.repeat(np.arange(DAYS), 60)
    rates, stops = rng.gamma(0.6, 1 / 25, len(born)), rng.beta(1, 4, len(born))
    wealth, is_gone, rows = rng.lognormal(2, 0.5, len(born)), np.zeros(len(born), bool), []
    for day in range(DAYS + 90):
        again = (born < day) & ~is_gone & (rng.random(len(born)) < rates)
        is_gone |= again & (rng.random(len(born)) < stops)
        rows += [(player, day) for player in np.flatnonzero(again | (born == day))]
    who, days = np.array(rows).T
    return pl.DataFrame({"player": who, "day": days, "age": days - born[who]}).with_columns(
        player_id=pl.col("player").cast(pl.String),
        time=pl.lit(datetime(2025, 1, 6, tzinfo=UTC)) + pl.duration(days="day"),
        amount=wealth[who] * rng.gamma(5, 0.2, len(who)),
    )


@pytest.fixture(scope="module")
def shop(purchases):
    payments = purchases["player_id", "time", "amount"]
    return ledger_of(START, START + timedelta(DAYS), play=[], payments=payments)


def values_of(shop):
    return ltv.lifetime_values(shop, 90, periods_of(shop, "week")[0], np.zeros(len(shop.ids), int))


def test_bg_nbd_foretells_the_buyers_that_it_describes(shop, purchases):
    expected = repeat_revenue(shop, DAYS, np.ones(90, bool), 90)
    later = purchases.filter(pl.col("day") >= DAYS, pl.col("age") < 90)
    bought = np.bincount(shop.purchases.players)
    for among in bought == 1, bought > 1:
        came = later.filter(pl.col("player_id").is_in(shop.ids.filter(among).implode()))["amount"]
        assert expected[among].sum() == pytest.approx(came.sum(), rel=0.12)


def test_a_shop_weighs_bg_nbd_about_evenly(shop):
    verdict = values_of(shop).verdict
    assert (verdict.rule, verdict.method) == ("bg_nbd", "blend") and 0.2 < verdict.weight < 0.8


@pytest.fixture
def bad_model(monkeypatch):
    grid = Outlook._grid
    monkeypatch.setattr(Outlook, "_grid", lambda *given, **named: 4 * grid(*given, **named))


def test_a_forecast_that_loses_gives_the_rules_answer(shop, purchases, bad_model):
    found = forecast.forecast(shop, 28)
    verdict = found.verdicts["revenue"]
    assert (verdict.method, verdict.weight, verdict.beats_rules) == ("rule", 0, False)
    days = {"last_days_again": 28, "last_week_again": 7}[verdict.rule]
    last = purchases.filter(pl.col("day").is_between(DAYS - days, DAYS - 1))["amount"].sum()
    assert found.totals["revenue"].expected == pytest.approx(last * 28 / days, rel=0.001)
    assert "So the answer is" in verdict_text({**jsonable(verdict), "dates": [0]}, "revenue")


def test_values_that_lose_give_the_rules_answer(shop, bad_model):
    found = values_of(shop)
    assert (found.verdict.method, found.verdict.rule) == ("rule", "bg_nbd")
    by_rule = repeat_revenue(shop, DAYS, np.ones(90, bool), 90)
    assert found.coming.sum() == pytest.approx(by_rule.sum())


def test_groups_who_leave_together_get_wider_intervals():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(400), 50)
    chances = np.full(len(groups), 0.3)
    for spread in 0, 0.5:
        odds = 0.3 / 0.7 * rng.lognormal(0, spread, 400)[groups]
        left = rng.random(len(groups)) < odds / (1 + odds)
        leaving = Leaving(chances, 0.0, 0, chances, left)
        variances = leaving.totals(chances**0, groups, 400, leaving.shift_of(groups))[1]
        assert variances[0] == pytest.approx(np.bincount(groups, left).var(), rel=0.15)
