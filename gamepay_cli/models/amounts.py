"""What a spender spends: a regression of logarithms, scaled so that totals come true."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gamepay_cli.graph.csr import Array
from gamepay_cli.models.encoding import Codes
from gamepay_cli.models.learners.boosting import Rows, correcting_trees
from gamepay_cli.models.learners.linear import Additive, fit_numbers
from gamepay_cli.models.learners.trees import Trees
from gamepay_cli.models.model import Blend
from gamepay_cli.models.selection import on_all_threads
from gamepay_cli.models.splits import FOLDS, Split
from gamepay_cli.models.totals import Spread, recency_weights
from gamepay_cli.settings import Settings

_MOST_ROWS = 30_000
_CAPPED_SHARE = 0.005
_FEW_SPENDERS = 20
"""A cut-off with so many counts half towards the level."""


@dataclass(frozen=True)
class Outcomes:
    """The rows that set the level: what each spent, and their chance of spending."""

    rows: Array
    spent: Array
    """NaN is an unknown amount."""
    chances: Array


@dataclass(frozen=True)
class _Fit:
    """Two models that err in different places: trees on a regression, and trees on the mean."""

    starts: list[Additive]
    trees: list[Trees]

    @classmethod
    def of(cls, train: Rows, stops: Sequence[Rows | int], seed: int) -> "_Fit":
        regression = fit_numbers(*train)
        starts = [regression, Additive(0 * regression.terms, np.array(train[1].mean()))]
        pairs = zip(starts, stops, strict=True)
        return cls(starts, [correcting_trees(start, train, stop, seed) for start, stop in pairs])

    @property
    def blend(self) -> Blend:
        return Blend([*self.starts, *self.trees], [0.5] * 4)


def fit_amounts(
    codes: Codes, amounts: Array, split: Split, judged: Outcomes, settings: Settings
) -> tuple[Blend, Array, Spread]:
    """The blend for the logarithm of an amount, its scores of the judged rows, and its spread.

    Logarithms are regressed, so a whale is one row among many.
    """
    rows = np.flatnonzero(split.labels & (amounts > 0))
    counts = np.bincount(split.folds[rows], minlength=FOLDS)[: 2 if split.is_forward else FOLDS]
    if counts.min() < 2:
        mean = float(amounts[rows].mean()) if len(rows) else 1.0
        level = float(np.log(mean))
        return Blend([], [], level), np.full(len(judged.rows), level), Spread(lumpiness=2 * mean)
    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    inputs, logs = codes[rows], np.log(amounts[rows])

    def fit(fold: int) -> _Fit:
        sides = split.is_learnt_from(rows, fold), split.folds[rows] == fold
        train, held = ((inputs[side], logs[side]) for side in sides)
        return _Fit.of(train, (held, held), settings.seed)

    fits, guesses = on_all_threads(fit, range(split.rounds)), np.zeros(len(judged.rows))
    folds = split.folds[judged.rows]
    for fold, fitted in enumerate(fits):
        guesses[folds == fold] = fitted.blend.predict(codes[judged.rows[folds == fold]])
    is_priced = (judged.spent > 0) & (folds < split.rounds)
    slope = _slope(guesses[is_priced], judged.spent[is_priced])
    if split.is_forward:
        fits = [_Fit.of((inputs, logs), [len(x.roots) for x in fits[0].trees], settings.seed)]
        guesses = fits[0].blend.predict(codes[judged.rows]).astype(np.float64)
    level, spread = _level(np.exp(slope * guesses), judged, split, settings.horizon)
    parts = [(member, slope / 2 / len(fits)) for fitted in fits for member in fitted.blend.members]
    return Blend.of(parts, level), level + slope * guesses, spread


def _slope(guesses: Array, spent: Array) -> float:
    """From the mean of logarithms to the logarithm of the mean, by a gamma regression.

    The greatest surprises are capped.
    """
    from scipy.optimize import minimize_scalar

    surprises = np.log(spent) - guesses
    logs = guesses + surprises.clip(None, np.quantile(surprises, 1 - _CAPPED_SHARE, method="lower"))

    def loss(slope: float) -> float:
        residuals = logs - slope * guesses
        return float(np.log(np.exp(residuals).mean()) - residuals.mean())

    return float(minimize_scalar(loss, bounds=(0, 1.5)).x)


def _level(guesses: Array, judged: Outcomes, split: Split, horizon: int) -> tuple[float, Spread]:
    """What makes recent spenders' mean come true, each cut-off's greatest counted as the next."""
    ages, weights = split.ages[judged.rows], split.weights[judged.rows]
    spent, expected = np.nan_to_num(judged.spent), weights * judged.chances
    usable = [age for age in np.unique(ages) if (spent[ages == age] > 0).sum() > 1]
    cutoffs = [ages == age for age in usable] or [np.ones(len(ages), np.bool_)]
    levels, counts, totals = np.zeros((3, len(cutoffs)))
    for number, rows in enumerate(cutoffs):
        priced = rows & (spent > 0)
        capped = spent[priced].clip(None, np.sort(spent[priced])[-2])
        mean_guess = np.average(guesses[rows], weights=expected[rows])
        levels[number] = np.log(np.average(capped, weights=weights[priced]) / mean_guess)
        totals[number] = np.log((weights * spent)[rows].sum() / (expected * guesses)[rows].sum())
        counts[number] = priced.sum()
    days = np.array(usable or [0])
    shares = recency_weights(days, horizon) * counts / (counts + _FEW_SPENDERS)
    squares, sums = (
        np.array([(weights * x)[rows].sum() for rows in cutoffs]) for x in (spent**2, spent)
    )
    lumpiness, noise = float(np.median(squares / sums)), float(np.median(squares / sums**2))
    spread = Spread.learn(days, totals, noise, horizon, lumpiness)
    return float(np.average(levels, weights=shares)), spread
