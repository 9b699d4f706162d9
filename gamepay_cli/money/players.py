"""Each young player's own lifetime value, and what sets it apart from the other young players'."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from gamepay_cli.money.ledger import ratio, sums
from gamepay_cli.money.ltv import Values
from gamepay_cli.plurals import counted
from gamepay_cli.printable import printable

COLUMNS = ("rank", "player_id", "expected_ltv", "revenue", "tenure")
"""Those of the list. The others are what its reasons are made from."""
_LEAST_EFFECT = 0.02
"""As a share of the player's value."""


@dataclass(frozen=True)
class Influence:
    words: str
    effect: float
    """How much lower the value would be if the player were like the other young ones in this."""


def player_rows(values: Values, segments: pl.Series) -> pl.DataFrame:
    """Those who are still within their first days, the most valuable first.

    What is to come is the mean of them all, times a factor each for the player's age, segment,
    paying and play. `segments` has each player's in words.
    """
    ledger, size, days = values.ledger, len(values.revenue), values.days
    at_usual_tickets = [
        replace(x, tickets=x.first_tickets[ledger.curves[x.players]]) for x in values.view.outlooks
    ]
    by_curve = [replace(x, multipliers=np.ones_like(x.multipliers)) for x in at_usual_tickets]
    rows = pl.DataFrame(
        {
            "player_id": ledger.ids,
            "expected_ltv": (values.revenue + values.coming + values.unlogged.clip(0)).round(4),
            "revenue": values.revenue.round(4),
            "tenure": ledger.days - ledger.first_days,
            "days_played": np.bincount(ledger.play.players, minlength=size) * (not ledger.is_shop),
            "days_idle": ledger.idle_days,
            "purchase_days": np.bincount(ledger.purchases.players, minlength=size),
            "segment": segments,
        }
    )
    is_young = (ledger.days - ledger.first_days < days) & ~ledger.is_veteran
    rows, coming = rows.filter(is_young), values.coming[is_young]
    usual, habitual = (
        np.sum([x.totals(age_limit=days)[is_young] for x in outlooks], 0)
        for outlooks in (by_curve, at_usual_tickets)
    )
    ages, paid = rows["tenure"].to_numpy(), rows["purchase_days"].to_numpy()
    of_age = ratio(sums(ages, usual, 0), sums(ages, None, 0))[ages]
    classes = np.log2(1 + paid).round().astype(int)
    of_payers = ratio(sums(classes, habitual, 0), sums(classes, usual, 0), 1)[classes]
    factors = {
        "age": ratio(of_age * len(usual), usual.sum(), 1),
        "segment": ratio(usual, of_age, 1),
        "paying": of_payers * ratio(coming, habitual, 1),
        "play": ratio(habitual, usual * of_payers, 1),
    }
    revenue = values.revenue[is_young]
    effects = {name: coming - ratio(coming, x) for name, x in factors.items()}
    effects["revenue"] = revenue - ratio(revenue.sum(), len(revenue))
    rows = rows.with_columns(pl.Series(f"of_{name}", x.round(4)) for name, x in effects.items())
    ranked = rows.sort("expected_ltv", descending=True, maintain_order=True)
    return ranked.select(pl.int_range(1, pl.len() + 1).alias("rank"), pl.all())


def influences(row: dict[str, Any], days: int) -> list[Influence]:
    """From what most raises a player's value to what most lowers it."""
    tenure, idle, paid = row["tenure"], row["days_idle"], row["purchase_days"]
    play = f"last bought {counted(idle + 1, 'day')} ago"
    if row["days_played"]:
        play = f"played on {row['days_played']:,} of {counted(tenure, 'day')}"
        play += f", but not in the last {idle}" * (idle > 2)
    words = {
        "revenue": f"has brought {row['revenue']:,.2f} so far",
        "paying": f"paid on {counted(paid, 'day')}" if paid else "has not paid yet",
        "play": play,
        "segment": row["segment"],
        "age": f"has {days - tenure:,} of the {counted(days, 'day')} to go",
    }
    if not (row["days_played"] or paid):
        words["play"] = "has not played"
    found = (Influence(printable(text), row[f"of_{name}"]) for name, text in words.items())
    notable = (x for x in found if abs(x.effect) > _LEAST_EFFECT * abs(row["expected_ltv"]))
    return sorted(notable, key=lambda x: -x.effect)


def reasons(rows: pl.DataFrame, days: int) -> pl.Series:
    """For each player, the three things that raise their value most."""
    found = (
        [x.words for x in influences(row, days) if x.effect > 0][:3]
        or ["nothing sets this player apart"]
        for row in rows.iter_rows(named=True)
    )
    return pl.Series("reasons", list(found), pl.List(pl.String))
