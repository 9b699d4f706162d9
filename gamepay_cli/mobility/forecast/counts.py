"""Forecasts of a count on each server: their regression, their interval and their error."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gamepay_cli.mobility.history import Floats, Longs, Mask, weighted

CHECKED_PERIODS = 3
"""A forecast goes by how so many earlier ones fared."""
_LEANS = np.linspace(0, 0.75, 16)
_ROUNDS = 200
LEVEL = 0.9
LEAST_MEAN = 0.01
"""No forecast is taken to be quite zero, or one arrival would make its deviance infinite."""
_TAILS = 0.005, 0.3
_MADE_UP_WEIGHT = 30
_CLUMPS = np.geomspace(1.01, 50, 16)
_ERRORS = np.geomspace(0.02, 4, 24)
_USUAL_ERROR = 0.3
_DRAWS = 16
_PAST_SERVERS = 500
"""At most about so many errors of each past period are weighed."""


@dataclass(frozen=True)
class CountForecast:
    """A value for each server."""

    expected: Floats
    low: Longs
    high: Longs


def count_weights(predictors: Sequence[Floats], outcomes: Sequence[Longs]) -> Floats:
    """The weights on a server's predictors that best gave its count, over some past periods.

    A Poisson regression with no weight below zero, by expectation-maximisation.
    """
    counts, arrived = np.concatenate(predictors), np.concatenate(outcomes)
    totals = np.maximum(counts.sum(axis=0), 1)
    weights = np.asarray(arrived.sum() / len(totals) / totals)
    for _ in range(_ROUNDS):
        weights *= (
            weighted(counts.T, arrived / np.maximum(weighted(counts, weights), 1e-12)) / totals
        )
    return weights


def deviance(expected: Floats, happened: Longs) -> float:
    """The mean Poisson deviance. Unlike absolute error, it does not reward a forecast of zero."""
    mean = np.maximum(expected, LEAST_MEAN)
    each = 2 * (happened * np.log(np.maximum(happened, 1) / mean) - happened + mean)
    return float(each.sum() / max(len(each), 1))


def coverage(low: Longs, high: Longs, happened: Longs) -> float:
    return float(((low <= happened) & (happened <= high)).sum() / max(len(happened), 1))


class CountForecaster:
    """Turns a model's counts into a forecast, going by how the earlier ones fared.

    The forecast leans towards a simple rule as far as that would have helped.
    """

    def __init__(self) -> None:
        self._past: list[tuple[Floats, Floats, Longs]] = []

    def learn(self, model: Floats, rule: Floats, happened: Longs) -> None:
        """All three are for the servers that were open."""
        self._past = [*self._past, (model, rule, happened)][-CHECKED_PERIODS:]

    def forecast(self, model: Floats, rule: Floats, is_open: Mask) -> CountForecast:
        lean = self._lean()
        expected = np.where(is_open, model + lean * (rule - model), model)
        past = [
            (modelled + lean * (other - modelled), happened)
            for modelled, other, happened in self._past
        ]
        return CountForecast(expected, *interval(expected, is_open, past))

    def _lean(self) -> float:
        """The mean of a quasi-Poisson posterior, under a prior that favours the model."""
        from scipy.special import softmax

        belief = -2 * _LEANS
        if self._past:
            model, rule, happened = map(np.concatenate, zip(*self._past, strict=True))
            errors = np.array([deviance(model + x * (rule - model), happened) for x in _LEANS])
            belief -= len(happened) * errors / (2 * max(errors.min(), 1))
        return float((softmax(belief) * _LEANS).sum())


def interval(
    expected: Floats, is_open: Mask, past: Sequence[tuple[Floats, Longs]]
) -> tuple[Longs, Longs]:
    """Bounds that hold LEVEL of the outcomes, going by `past` forecasts and what then happened.

    A count is negative binomial with variance clump * mean + (error * mean)^2: people arrive in
    parties, and the mean itself is off by some share. Both are unknown, so the bounds are those
    of the mixture over a grid, weighted by how well each point explains the past errors.

    Real counts have another shape, and bounds on small whole numbers hold more than was asked. So
    the tails are cut where they would have held LEVEL of the past outcomes, together with some
    outcomes drawn from the mixture itself.
    """
    from scipy.special import softmax
    from scipy.stats import nbinom

    clump, error = (axis.reshape(-1, 1) for axis in np.meshgrid(_CLUMPS, _ERRORS))
    belief = -(np.log(error / _USUAL_ERROR) ** 2 + np.log(clump) ** 2).ravel() / 2
    past = [(_some(forecast), _some(happened)) for forecast, happened in past]
    for forecast, happened in past:
        belief += nbinom.logpmf(happened, *_shape(forecast, clump, error)).sum(axis=1)
    drawn = np.searchsorted(np.cumsum(softmax(belief)), (np.arange(_DRAWS) + 0.5) / _DRAWS)
    clump, error = clump[drawn], error[drawn]

    def depths(forecast: Floats, happened: Longs) -> Floats:
        """For each outcome, the thickest tail that the bounds can leave out and still hold it."""
        counts = nbinom(*_shape(forecast, clump, error))
        below, above = counts.cdf(happened), counts.sf(happened - 1)
        return np.asarray(np.minimum(below.mean(axis=0), above.mean(axis=0)))

    means, random = np.resize(_some(expected[is_open]), _PAST_SERVERS), np.random.default_rng(0)
    point = random.integers(_DRAWS, size=len(means))
    made_up = random.negative_binomial(*_shape(means, clump[point, 0], error[point, 0]))
    found = np.concatenate([depths(means, made_up), *(depths(*period) for period in past)])
    weights = np.where(np.arange(len(found)) < len(means), _MADE_UP_WEIGHT / len(means), 1)
    tail = np.clip(np.quantile(found, 1 - LEVEL, weights=weights, method="inverted_cdf"), *_TAILS)
    counts = nbinom(*_shape(expected, clump, error))
    low, high = _quantile(counts, tail), _quantile(counts, 1 - tail)
    nearest = np.round(expected).astype(np.int64)
    return np.minimum(low, expected.astype(np.int64)), np.maximum(high, nearest)


def _some(values: NDArray[Any]) -> NDArray[Any]:
    return values[:: len(values) // _PAST_SERVERS + 1]


def _quantile(counts: Any, share: float) -> Longs:
    """For each column of distributions, the quantile of their even mixture, by bisection."""
    cantelli_bound = counts.mean() + counts.std() * np.sqrt(share / (1 - share))
    high = np.ceil(cantelli_bound.max(axis=0)).astype(np.int64)
    low = np.zeros_like(high)
    while (low < high).any():
        middle = (low + high) // 2
        reached = counts.cdf(middle).mean(axis=0) >= share
        low, high = np.where(reached, low, middle + 1), np.where(reached, middle, high)
    return np.asarray(high)


def _shape(mean: Floats, clump: Floats, error: Floats) -> tuple[Floats, Floats]:
    """scipy's n and p."""
    mean = np.maximum(mean, LEAST_MEAN)
    excess = clump - 1 + error**2 * mean
    return mean / excess, 1 / (1 + excess)
