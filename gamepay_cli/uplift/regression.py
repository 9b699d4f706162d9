"""Regressions for faint signals, which stop by themselves: they keep what stands out from noise."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import expit

from gamepay_cli.models.encoding import Codes, code_counts, look_up
from gamepay_cli.models.learners.boosting import Boosting
from gamepay_cli.models.learners.linear import Additive, normal_scores
from gamepay_cli.models.learners.trees import Shape
from gamepay_cli.models.model import Blend
from gamepay_cli.uplift.experiment import Numbers

_PRIOR_VARIANCES = np.logspace(-8, 0, 33)
_EVIDENCE = 1.0
"""The log-likelihood by which slopes must beat having none."""
_ROUNDS, _ROWS_AT_ONCE = 60, 4096
_MOST_FREEDOM = 100
_ODDS = 2
"""Of no effect on some players, before their outcomes are seen."""
_CLEAR = 2
"""Standard errors by which a slope stands out."""


@dataclass(frozen=True)
class Targets:
    """Targets whose variances are in proportion to 1 / weight."""

    codes: Codes
    targets: Numbers
    weights: Numbers

    def less(self, fitted: Blend) -> "Targets":
        return Targets(self.codes, self.targets - fitted.predict(self.codes), self.weights)

    @property
    def mean(self) -> float:
        return float(np.average(self.targets, weights=self.weights))

    @property
    def precisions(self) -> Numbers:
        noise = float(np.mean(self.weights * np.square(self.targets - self.mean)))
        return np.asarray(self.weights / max(noise, 1e-12))


def summed(*parts: Blend) -> Blend:
    members = [member for part in parts for member in part.members]
    weights = [weight for part in parts for weight in part.weights]
    return Blend(members, weights, sum(part.bias for part in parts))


def scaled(blend: Blend, factor: float) -> Blend:
    return Blend(blend.members, [factor * x for x in blend.weights], factor * blend.bias)


def fit_steps(rows: Targets) -> Blend:
    """Boosted trees, in which a split must gain more than the best cut of useless fields would."""
    if not rows.codes.size:
        return Blend([], [], rows.mean)
    least_gain = 6 + 2 * np.log(rows.codes.shape[1])
    boosting = Boosting(Shape(6, least_rows=50, penalty=0, least_gain=least_gain), 0.15, 1)
    rest, precisions = rows.targets - rows.mean, rows.precisions
    trees = boosting.fixed(rows.codes, 0, lambda x: (precisions * (rest - x), precisions), _ROUNDS)
    return Blend([trees], [1.0], rows.mean)


def fit_slopes(rows: Targets) -> Blend:
    """Ridge regression on ranks, with the penalty under which the rows are likeliest.

    A field that stands out by itself is penalised less, or it would loosen the penalty on all.
    """
    scale, precisions = normal_scores(code_counts(rows.codes)), rows.precisions
    roots = np.sqrt(precisions)
    columns = np.column_stack([roots, roots * (rows.targets - rows.mean)])
    products, sums = np.zeros((len(scale), len(scale))), np.zeros((len(scale), 2))
    for first in range(0, len(roots), _ROWS_AT_ONCE):
        some = slice(first, first + _ROWS_AT_ONCE)
        inputs = look_up(scale, rows.codes[some]) * roots[some, None]
        products += inputs.T @ inputs
        sums += inputs.T @ columns[some]
    centre, moments = sums[:, 0] / precisions.sum(), sums[:, 1]
    products -= np.outer(centre, sums[:, 0])
    freedom = (moments**2 / products.diagonal().clip(1e-12) / _CLEAR**2).clip(1, _MOST_FREEDOM)
    sizes, axes = np.linalg.eigh(products * np.outer(freedom, freedom))
    moments = axes.T @ (freedom * moments)
    spreads = 1 + _PRIOR_VARIANCES[:, None] * sizes.clip(0)
    evidence = (_PRIOR_VARIANCES[:, None] * moments**2 / spreads - np.log(spreads)).sum(1) / 2
    best = int(evidence.argmax())
    if evidence[best] < _EVIDENCE:
        return Blend([], [], rows.mean)
    slopes = freedom * (axes @ (moments * _PRIOR_VARIANCES[best] / spreads[best]))
    terms = (scale * slopes[:, None]).astype(np.float32)
    return Blend([Additive(terms, np.zeros(()))], [1.0], rows.mean - float(centre @ slopes))


def fit_steps_and_slopes(rows: Targets) -> Blend:
    steps = fit_steps(rows)
    return summed(steps, fit_slopes(rows.less(steps)))


def fit_line(rows: Targets, score: Blend, errors: float = _CLEAR) -> Blend:
    """A multiple of one score, if the targets go with it by so many standard errors."""
    values, precisions = score.predict(rows.codes).astype(np.float64), rows.precisions
    centred = values - np.average(values, weights=precisions)
    size, moment = ((precisions * centred * x).sum() for x in (centred, rows.targets))
    if centred.std() < 1e-6 or moment**2 <= errors**2 * size:
        return Blend([], [])
    return scaled(score, float(moment / size))


def band_edges(scores: Numbers, bands: int) -> Numbers:
    """Where to cut scores into up to so many bands of about one size.

    Each cut is made at the widest gap near it, so that no band mixes two kinds of player.
    """
    ordered, size = np.sort(scores), len(scores) / max(bands, 1)
    gaps, reach = np.diff(ordered), (np.arange(bands) + 0.5) * size
    cuts = [x + gaps[x:y].argmax() for x, y in pairwise(reach.astype(int)) if gaps[x:y].any()]
    return np.asarray(ordered[cuts] + gaps[cuts] / 2)


def chance_of_effect(seen: Numbers, variance: Numbers, largest: Numbers) -> Numbers:
    """That an effect is of any size up to about the largest, and not none (a spike and slab)."""
    variance = variance.clip(1e-100)
    evidence = (seen**2 / variance - np.log1p(largest**2 / variance)) / 2
    return np.asarray(expit(evidence - np.log(_ODDS)))
