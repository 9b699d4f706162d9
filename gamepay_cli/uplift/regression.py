"""Regressions for faint signals, which stop by themselves: they keep what stands out from noise."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gamepay_cli.models.encoding import Codes, code_counts, look_up
from gamepay_cli.models.learners.boosting import Boosting
from gamepay_cli.models.learners.linear import Additive, normal_scores
from gamepay_cli.models.learners.trees import Shape
from gamepay_cli.models.model import Blend
from gamepay_cli.uplift.experiment import Numbers

_PRIOR_VARIANCES = np.logspace(-8, 0, 33)
_EVIDENCE = 1.0
"""The log-likelihood by which slopes must beat having none."""
_ROUNDS = 60
_CLEAR = 2
"""Standard errors by which a slope that was named beforehand must differ from none."""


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
    """Ridge regression on ranks, with the penalty under which the rows are likeliest."""
    scale, precisions = normal_scores(code_counts(rows.codes)), rows.precisions
    inputs = look_up(scale, rows.codes).astype(np.float64)
    centre = np.average(inputs, axis=0, weights=precisions)
    inputs = (inputs - centre) * np.sqrt(precisions)[:, None]
    sizes, axes = np.linalg.eigh(inputs.T @ inputs)
    moments = axes.T @ (inputs.T @ ((rows.targets - rows.mean) * np.sqrt(precisions)))
    spreads = 1 + _PRIOR_VARIANCES[:, None] * sizes.clip(0)
    evidence = (_PRIOR_VARIANCES[:, None] * moments**2 / spreads - np.log(spreads)).sum(1) / 2
    best = int(evidence.argmax())
    if evidence[best] < _EVIDENCE:
        return Blend([], [], rows.mean)
    slopes = axes @ (moments * _PRIOR_VARIANCES[best] / spreads[best])
    terms = (scale * slopes[:, None]).astype(np.float32)
    return Blend([Additive(terms, np.zeros(()))], [1.0], rows.mean - float(centre @ slopes))


def fit_steps_and_slopes(rows: Targets) -> Blend:
    steps = fit_steps(rows)
    return summed(steps, fit_slopes(rows.less(steps)))


def fit_line(rows: Targets, score: Blend) -> Blend:
    """A multiple of one score, if the targets clearly go with it."""
    values, precisions = score.predict(rows.codes).astype(np.float64), rows.precisions
    centred = values - np.average(values, weights=precisions)
    size, moment = ((precisions * centred * x).sum() for x in (centred, rows.targets))
    if centred.std() < 1e-6 or moment**2 <= _CLEAR**2 * size:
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
