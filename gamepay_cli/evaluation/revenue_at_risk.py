"""What leaving costs, from each player's chance of leaving and their expected spend.

A leaver spends nothing, so expected spend is already the chance of staying times the spend of a
player who stays. Multiplying it by the chance of leaving would allow for leaving twice. What is at
risk is the chance of leaving times that spend of a player who stays.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

_EDGES = (0.0, 0.1, 0.25, 0.5, 1.0)
_LEAST_STAYING = 0.1
"""Dividing by less would multiply the error in a near-certain leaver's few expected cents."""


@dataclass(frozen=True)
class RiskBand:
    least_chance: float
    most_chance: float
    players: int
    expected: float
    at_risk: float


@dataclass(frozen=True)
class RevenueAtRisk:
    players: int
    expected: float
    at_risk: float
    """What comes on top of `expected` if all stay, and spend as players like them who stay do."""
    players_with_half: int
    """The fewest players who hold half of it."""
    bands: list[RiskBand]
    """By chance of leaving, highest first."""


def players_at_risk(churn: pl.DataFrame, spend: pl.DataFrame) -> pl.DataFrame:
    """The chance that each `leaves`, and their `expected` and `at_risk` spend.

    From both targets' scores for one cut-off, for the players who have both.
    """
    both = spend.join(churn.select("player_id", leaves="probability"), "player_id")
    leaves, spends, expected = (
        pl.col(name).cast(pl.Float64) for name in ("leaves", "probability", "expected_spend")
    )
    # Whoever spends has stayed, which bounds the amount where the two models disagree.
    stays = pl.max_horizontal(1 - leaves, spends)
    at_risk = (1 - stays) * expected / stays.clip(_LEAST_STAYING)
    return both.sort("player_id").select("player_id", leaves, expected=expected, at_risk=at_risk)


def revenue_at_risk(churn: pl.DataFrame, spend: pl.DataFrame) -> RevenueAtRisk:
    both = players_at_risk(churn, spend)
    leaves, expected, at_risk = (column.to_numpy() for column in both.drop("player_id"))
    held = np.cumsum(np.r_[0, np.sort(at_risk)[::-1]])
    band = np.searchsorted(_EDGES[1:-1], leaves, "right")
    bands = [
        RiskBand(*ends, int(inside.sum()), expected[inside].sum(), at_risk[inside].sum())
        for number, ends in enumerate(pairwise(_EDGES))
        if (inside := band == number).any()
    ]
    with_half = int(np.searchsorted(held, held[-1] / 2))
    return RevenueAtRisk(both.height, expected.sum(), at_risk.sum(), with_half, bands[::-1])
