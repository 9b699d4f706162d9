"""Conversion rates and relative risks, raw and among like players, with 95% intervals.

An undefined number is NaN.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.linear_model import PoissonRegressor
from threadpoolctl import threadpool_limits

from gamepay_cli.evaluation.uncertainty import Z95
from gamepay_cli.observations.bands import Values

Mask = NDArray[np.bool_]
_PIECES = 6
_MOST_ROWS = 60_000
"""Of new payers, and of the others. Beyond it, every n-th stands for n."""
_BARELY_PENALISED = 10
"""Only the bends of a curve are shrunk, which a few new payers could not support."""
_LEAST_INFORMATION = 0.1
"""With less, the held columns all but fix the side that a player is on."""


@dataclass(frozen=True)
class Conversion:
    players: int
    new_payers: int
    rate: float
    low: float
    high: float


@dataclass(frozen=True)
class RelativeRisk:
    ratio: float
    low: float
    high: float
    players: int
    new_payers: int
    other_players: int
    other_new_payers: int


def conversion(players: int, new_payers: int) -> Conversion:
    """A rate with Wilson's interval."""
    rate = low = high = math.nan
    if players:
        rate, centre = new_payers / players, new_payers + Z95**2 / 2
        reach = Z95 * math.sqrt(new_payers * (1 - rate) + Z95**2 / 4)
        low = max((centre - reach) / (players + Z95**2), 0)
        high = min((centre + reach) / (players + Z95**2), 1)
    return Conversion(players, new_payers, rate, low, high)


def relative_risk(pays: Mask, exposed: Mask, others: Mask) -> RelativeRisk:
    """How many times likelier the exposed are to pay: the paper's RR, with Katz's interval."""
    sides = (exposed, exposed & pays, others, others & pays)
    counts = size, paid, other_size, other_paid = [int(side.sum()) for side in sides]
    ratio = paid * other_size / (size * other_paid) if size and other_paid else math.nan
    factor = math.nan
    if paid and other_paid:
        variance = (1 / paid - 1 / size) + (1 / other_paid - 1 / other_size)
        factor = math.exp(Z95 * math.sqrt(variance))
    return RelativeRisk(ratio, ratio / factor, ratio * factor, *counts)


def stratified_risk(
    pays: Mask, exposed: Mask, others: Mask, strata: Values
) -> tuple[float, float, float]:
    """Mantel and Haenszel's ratio within strata, with Greenland and Robins's interval."""
    size, paid, other_size, other_paid = (
        np.bincount(strata, side) for side in (exposed, exposed & pays, others, others & pays)
    )
    both = (size + other_size).clip(1)
    above, below = (paid * other_size / both).sum(), (other_paid * size / both).sum()
    if not (above and below):
        return math.nan, math.nan, math.nan
    shared = (size * other_size * (paid + other_paid) - paid * other_paid * both) / both**2
    factor = math.exp(Z95 * math.sqrt(shared.sum() / (above * below)))
    return above / below, above / below / factor, above / below * factor


def adjusted_risk(
    pays: Mask, exposed: Mask, others: Mask, held: pl.DataFrame, dose: Values | None = None
) -> RelativeRisk:
    """How many times likelier the exposed are to pay than others with the same `held` columns.

    Where the sides have more and less of a `dose`, a line is fitted to that and read at the two
    sides' means. It is the same comparison, but does not waste how far apart the players are.
    """
    raw = relative_risk(pays, exposed, others)
    unknown = replace(raw, ratio=math.nan, low=math.nan, high=math.nan)
    if not (raw.new_payers and raw.other_new_payers):
        return unknown
    rows, weights = _thinned(pays, exposed | others)
    amounts = (exposed if dose is None else dose)[rows].astype(float)
    terms = _terms(held[rows], pays[rows])
    with threadpool_limits(1):
        slope, error, unexplained, rates = _fitted(pays[rows], amounts, terms, weights)
    gap = 1.0
    if dose is not None:
        more, less = (np.average(unexplained, weights=rates * x[rows]) for x in (exposed, others))
        gap = more - less
    if not (gap > 0 and math.isfinite(error)):
        return unknown
    ratio, low, high = (math.exp(gap * (slope + side * Z95 * error)) for side in (0, -1, 1))
    return replace(raw, ratio=ratio, low=low, high=high)


def _thinned(pays: Mask, among: Mask) -> tuple[Values, Values]:
    classes = [np.flatnonzero(among & side) for side in (pays, ~pays)]
    kept = [rows[:: 1 + len(rows) // _MOST_ROWS] for rows in classes]
    weights = [len(rows) / max(len(some), 1) for rows, some in zip(classes, kept, strict=True)]
    return np.concatenate(kept), np.repeat(weights, [len(some) for some in kept])


def _terms(held: pl.DataFrame, pays: Mask) -> Values:
    """A broken line over the logarithm of each number, and a step for any other kind of value.

    Each piece of a line holds as many new payers, since those are what it is fitted to. Zero has a
    step of its own, or the line's miss there would pass for the effect of what zero rules out.
    """
    terms = []
    for column in held:
        if not column.dtype.is_numeric():
            terms += [_BARELY_PENALISED * x.to_numpy().astype(float) for x in column.to_dummies()]
            continue
        values = np.log1p(column.cast(pl.Float64).to_numpy().clip(0))
        is_known = np.isfinite(values)
        values[~is_known] = 0
        bends = np.unique(np.quantile(values[pays], np.arange(1, _PIECES) / _PIECES))
        terms += [_BARELY_PENALISED * x.astype(float) for x in (values, is_known, values > 0)]
        terms += [np.maximum(values - bend, 0) for bend in bends[bends > values.min()]]
    varying = [term - term.mean() for term in terms if np.ptp(term)]
    return np.column_stack([np.full(held.height, float(_BARELY_PENALISED)), *varying])


def _fitted(
    pays: Mask, dose: Values, terms: Values, weights: Values
) -> tuple[float, float, Values, Values]:
    """The dose's slope with its robust error (Zou, 2004), what the terms leave of it, the rates."""
    design = np.column_stack([_BARELY_PENALISED * (dose - dose.mean()), terms])
    model = PoissonRegressor(alpha=1 / weights.sum(), solver="newton-cholesky", tol=1e-7)
    chances = model.fit(design, pays, weights).predict(design)
    rates = weights * chances
    weighted = terms.T * rates
    explained = np.linalg.solve(weighted @ terms + np.eye(terms.shape[1]), weighted @ dose)
    unexplained = dose - terms @ explained
    information = float(rates @ np.square(unexplained))
    noise = math.sqrt(np.square(weights * unexplained * (pays - chances)).sum())
    error = noise / information if information > _LEAST_INFORMATION else math.nan
    return _BARELY_PENALISED * float(model.coef_[0]), error, unexplained, rates
