"""How well scores rank and foretell amounts of money, which a few players hold most of."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gamepay_cli.evaluation.metrics import Ranking, Scores, ratio
from gamepay_cli.evaluation.uncertainty import Interval, Statistic

Amounts = NDArray[np.float64]
_CAPPED_SHARE = 0.01
_LEAST_CAPPED = 5


@dataclass(frozen=True)
class Revenue:
    expected: float
    actual: float
    interval: Interval
    """Where the mean of the actual revenue lies, given the luck of who spent how much."""


def gini(amounts: Amounts, scores: Scores) -> float:
    """The normalised Gini: 0 at random and 1 in the perfect order. Ties are averaged."""
    return gini_statistic(amounts, scores).value


def gini_statistic(amounts: Amounts, scores: Scores) -> Statistic:
    """A ratio of two means over all pairs of players, so a player's pull is twice their share."""
    found, best = _concordance(amounts, scores), _concordance(amounts, amounts)
    value = ratio(found.sum(), best.sum())
    return Statistic(value, 2 * (found - value * best) / (best.sum() or math.nan))


def _concordance(amounts: Amounts, scores: Scores) -> Amounts:
    """For each player, their lead in amount over all ranked below, less that over all above."""
    runs = np.unique(scores, return_inverse=True)[1]
    players, money = (
        2 * np.cumsum(each) - each - each.sum()
        for each in (np.bincount(runs), np.bincount(runs, amounts))
    )
    leads: Amounts = amounts * players[runs] - money[runs]
    return leads


def capped(amounts: Amounts) -> Amounts:
    """The top 1% of spenders, and at least five, count only as much as the least of them."""
    spent = np.sort(amounts[amounts > 0])
    whales = max(_LEAST_CAPPED, math.ceil(_CAPPED_SHARE * len(spent)))
    return amounts.clip(max=spent[-whales:][0]) if len(spent) else amounts


def top_share(amounts: Amounts, scores: Scores, percent: int = 1) -> float:
    """The share of all money that the best-ranked players hold."""
    return Ranking.of(amounts, scores).of_top(math.ceil(len(scores) * percent / 100)).recall


def revenue(amounts: Amounts, expected: Amounts) -> Revenue:
    """The interval is Fay and Feuer's: its upper end allows for one more of the largest whale."""
    from scipy.special import gammaincinv

    actual, promised = float(amounts.sum()), float(expected.sum())
    variance = float(np.square(amounts - expected * ratio(actual, promised)).sum())
    largest = float(amounts.max(initial=0))
    ends = (actual, variance, 0.025), (actual + largest, variance + largest**2, 0.975)
    low, high = (
        float(gammaincinv(ratio(mean**2, spread), level)) * ratio(spread, mean)
        for mean, spread, level in ends
    )
    return Revenue(promised, actual, (low, high))
