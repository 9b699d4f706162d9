"""Subscriptions, told from payments alone: which prices renew on a cycle, and who is next due."""

from datetime import date

import polars as pl

from gamepay_cli.periods import midnight
from gamepay_cli.schemas import IS_PURCHASE

_FEWEST_RENEWERS = 8
_SHORTEST_CYCLE, _MONTH = 5, 30.44
_PRICE_STEP = 1.05
"""Rare prices that are closer than this are one plan, as when a currency is converted each day."""
_LEEWAY = 0.1
"""A renewal is on time within this share of its cycle."""
_LEAST_ON_TIME, _MOST_SKIPPED, _ALL_ON_TIME = 0.5, 0.1, 0.8
_PLAN = "player_id", "plan"


def renewals(payments: pl.DataFrame, as_of: date) -> pl.DataFrame:
    """Each subscriber's `renewal_in`: the days until their next renewal should have come.

    It is negative if that has passed, unless they have since bought something else, which makes
    them an ordinary payer. `payments` holds the `distinct_payments` from before the cut-off.
    """
    bought = payments.filter(IS_PURCHASE).select(
        "time",
        id="player_id",
        player_id=pl.col("player_id").rle_id(),
        price=pl.col("amount").fill_null(0),
    )
    bought = bought.join(_plans(bought), "price", maintain_order="left")
    bought = bought.with_columns(before=pl.col("time").shift().over(_PLAN))
    cycles = _cycles(bought.filter(pl.col("before") < pl.col("time")))
    on_time = _lateness("before", pl.col("time")).abs() <= _LEEWAY * pl.col("days")
    due = pl.col("grace") - _lateness("time", pl.lit(midnight(as_of)))
    return (
        bought.with_columns(latest=pl.col("time").max().over("player_id"))
        .join(cycles, "plan", maintain_order="left")
        .filter(pl.col("is_for_all") | on_time)
        .unique("player_id", keep="last", maintain_order=True)
        .with_columns(renewal_in=due)
        .filter((pl.col("renewal_in") >= 0) | (pl.col("time") == pl.col("latest")))
        .select(player_id="id", renewal_in="renewal_in")
    )


def _plans(bought: pl.DataFrame) -> pl.DataFrame:
    """A `plan` for each `price`. One that enough players pay again is a plan by itself."""
    again = bought.group_by("price", "player_id").len()
    prices = again.group_by("price").agg(is_common=(pl.col("len") > 1).sum() >= _FEWEST_RENEWERS)
    is_apart = pl.col("is_common") | (pl.col("price") > _PRICE_STEP * pl.col("price").shift())
    return prices.sort("is_common", "price").select(
        "price", plan=is_apart.fill_null(True).cum_sum()
    )


def _cycles(repeats: pl.DataFrame) -> pl.DataFrame:
    """The plans that renew: every `days` days or, if that fits better, every `months` months.

    Shoppers with a weekly habit skip a week now and then, which subscribers cannot. Where a price
    is also paid off the cycle, it is not `is_for_all` that a payment starts a subscription.
    """
    gap, days = _days(pl.col("time") - pl.col("before")), pl.col("days")
    rows = repeats.with_columns(days=gap.median().over("plan")).filter(days >= _SHORTEST_CYCLE)
    rows = rows.filter((gap - days).abs().median().over("plan") <= _LEEWAY * days)
    rows = rows.with_columns(months=(days / _MONTH).round().cast(pl.Int32))
    late = _lateness("before", pl.col("time"))
    is_monthly = late.abs().median() < (gap - days).abs().median()
    is_monthly |= late.abs().quantile(0.75) < (gap - days).abs().quantile(0.75)
    rows = rows.with_columns(pl.col("months") * is_monthly.over("plan")).with_columns(late=late)
    on_time, skipped = ((pl.col("late") - x).abs() <= _LEEWAY * days for x in (0, days))
    plans = rows.group_by("plan").agg(
        pl.first("days", "months"),
        grace=pl.col("late").filter(on_time).quantile(0.95).clip(0),
        is_for_all=on_time.mean() >= _ALL_ON_TIME,
        renews=(on_time.mean() >= _LEAST_ON_TIME)
        & (skipped.sum() <= _MOST_SKIPPED * on_time.sum())
        & (pl.col("player_id").filter(on_time).n_unique() >= _FEWEST_RENEWERS),
    )
    return plans.filter("renews")


def _lateness(paid: str, time: pl.Expr) -> pl.Expr:
    """How many days a time lies after the renewal of a payment."""
    by_calendar = _days(time - pl.col(paid).dt.offset_by(pl.format("{}mo", "months")))
    by_days = _days(time - pl.col(paid)) - pl.col("days")
    return pl.when(pl.col("months") > 0).then(by_calendar).otherwise(by_days)


def _days(duration: pl.Expr) -> pl.Expr:
    return duration.dt.total_microseconds() / 86_400e6
