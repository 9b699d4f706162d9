"""How much a player spends if they spend at all."""

import numpy as np
from numpy.typing import NDArray

from gamepay_cli.graph.csr import Array
from gamepay_cli.models.blend import Blend
from gamepay_cli.models.encoding import Codes
from gamepay_cli.models.learners.boosting import correcting_trees
from gamepay_cli.models.learners.regression import fit_numbers
from gamepay_cli.models.selection.search import on_all_threads
from gamepay_cli.models.selection.validation import FOLDS, Split

_MOST_ROWS = 30_000
_CAPPED_SHARE = 0.005


def fit_amounts(
    codes: Codes, amounts: Array, split: Split, probabilities: Array, seed: int
) -> tuple[Blend, Array]:
    """What gives the logarithm of a spender's expected amount, and that of each held-out row.

    Logarithms are regressed, so a whale is one row among many. NaN is an unknown amount.
    `probabilities` are the held-out rows' chances of spending.
    """
    held = np.flatnonzero(split.is_held_out)
    rows = np.flatnonzero(split.labels & (amounts > 0))
    if np.bincount(split.folds[rows], minlength=FOLDS).min() < 2:
        level = float(np.log(amounts[rows].mean())) if len(rows) else 0.0
        return Blend([], [], level), np.full(len(held), level)
    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    own, logs, folds = codes[rows], np.log(amounts[rows]), split.folds[rows]

    def fit(fold: int) -> Blend:
        train, judged = ((own[side], logs[side]) for side in (folds != fold, folds == fold))
        regression = fit_numbers(*train)
        return Blend([regression, correcting_trees(regression, train, judged, seed)], [1.0, 1.0])

    fits, guesses = on_all_threads(fit, range(split.rounds)), np.zeros(len(held))
    for fold, blend in enumerate(fits):
        guesses[split.folds[held] == fold] = blend.predict(codes[held[split.folds[held] == fold]])
    spent = np.where(split.labels, amounts, 0)[held]
    slope, level = _scale(guesses, spent, probabilities, split.weights[held], split.is_latest[held])
    parts = [(member, slope / len(fits)) for blend in fits for member in blend.members]
    return Blend.of(parts, level), level + slope * guesses


def _scale(
    guesses: Array, spent: Array, chances: Array, weights: Array, is_latest: NDArray[np.bool_]
) -> tuple[float, float]:
    """From the mean of logarithms to the logarithm of the mean: a slope, and a level.

    The slope is that of a gamma regression, with the greatest surprises capped. The level makes the
    latest cut-off's expected revenue what came, its one greatest spender counted as the next.
    """
    from scipy.optimize import minimize_scalar

    known = spent > 0
    surprises = np.log(spent[known]) - guesses[known]
    logs = guesses[known] + surprises.clip(
        None, np.quantile(surprises, 1 - _CAPPED_SHARE, method="lower")
    )

    def loss(slope: float) -> float:
        residuals = logs - slope * guesses[known]
        return float(np.log(np.exp(residuals).mean()) - residuals.mean())

    slope = float(minimize_scalar(loss, bounds=(0, 1.5)).x)
    counted = is_latest if (known & is_latest).sum() > 1 else np.ones_like(known)
    priced = known & counted
    capped = spent[priced].clip(None, np.sort(spent[priced])[-2])
    mean_amount = np.average(capped, weights=weights[priced])
    mean_guess = np.average(np.exp(slope * guesses[counted]), weights=(chances * weights)[counted])
    return slope, float(np.log(mean_amount / mean_guess))
