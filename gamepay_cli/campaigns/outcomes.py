"""What each member of a campaign did once it had begun for them."""

from collections.abc import Mapping

import polars as pl

from gamepay_cli.schemas import IS_PURCHASE, distinct_payments


def first_entries(members: pl.DataFrame) -> pl.DataFrame:
    """Each player's rows from the first time that they were selected.

    Being selected again depends on not having paid, which the offer itself affects.
    """
    return members.filter(pl.col("start") == pl.col("start").min().over("player_id"))


def player_outcomes(
    members: pl.DataFrame,
    payments: pl.DataFrame,
    earlier_payers: pl.DataFrame,
    logs: Mapping[str, pl.DataFrame],
    horizon: int | None,
) -> pl.DataFrame:
    """A row for each player, by id, with `groups`, `held_out`, `unit` and what they did.

    `members` has a row for each player and group. `earlier_payers` has `first_paid_at` for those
    known to have paid before the payments begin. Each log gives a column of its name.
    """
    players = members.group_by("player_id").agg(
        pl.col("start", "held_out", "unit").first(), groups=pl.col("group")
    )
    since = pl.col("time") - pl.col("start")
    counts = (since >= pl.duration(days=0)) & (since < pl.duration(days=horizon or 10**6))
    own = distinct_payments(payments.join(players.select("player_id", "start"), on="player_id"))
    spending = own.group_by("player_id").agg(
        paid_before=(IS_PURCHASE & (pl.col("time") < pl.col("start"))).any(),
        paid=(IS_PURCHASE & counts).any(),
        # Whole millionths add up to the same total in any order.
        revenue=(pl.col("amount").filter(counts) * 1e6).round().cast(pl.Int128).sum() / 1e6,
    )
    for name, log in logs.items():
        rows = log.join(players, on="player_id").filter(counts.fill_null(True))
        players = players.with_columns(
            pl.col("player_id").is_in(rows["player_id"].implode()).alias(name)
        )
    paid_before = pl.col("paid_before") | (pl.col("first_paid_at") < pl.col("start"))
    return (
        players.join(spending, on="player_id", how="left")
        .join(earlier_payers, on="player_id", how="left")
        .with_columns(
            pl.col("paid").fill_null(False),
            pl.col("revenue").fill_null(0.0),
            paid_before=paid_before.fill_null(False),
        )
        .with_columns(converted=pl.col("paid") & ~pl.col("paid_before"))
        .sort("player_id")
    )
