"""A regression that stops by itself: it keeps only what stands out from the noise.

Effects are faint, and no member shows their own, so there is little to search settings on.
"""

from dataclasses import dataclass

import numpy as np

from gamepay_cli.models.blend import Blend
from gamepay_cli.models.encoding import Codes, code_counts, look_up
from gamepay_cli.models.learners.boosting import Boosting
from gamepay_cli.models.learners.growing import Shape
from gamepay_cli.models.learners.linear import Additive, normal_scores
from gamepay_cli.uplift.experiment import Numbers

_PRIOR_VARIANCES = np.logspace(-8, 0, 33)
_EVIDENCE = 1.0
"""The log-likelihood by which slopes must beat having none."""
_ROUNDS = 60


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
    """Boosted trees, in which a split must gain more than the best of useless fields would."""
    if not rows.codes.size:
        return Blend([], [], rows.mean)
    least_gain = 2 + 2 * np.log(rows.codes.shape[1])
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
    pulls = axes.T @ (inputs.T @ ((rows.targets - rows.mean) * np.sqrt(precisions)))
    spreads = 1 + _PRIOR_VARIANCES[:, None] * sizes.clip(0)
    evidence = (_PRIOR_VARIANCES[:, None] * pulls**2 / spreads - np.log(spreads)).sum(1) / 2
    best = int(evidence.argmax())
    if evidence[best] < _EVIDENCE:
        return Blend([], [], rows.mean)
    slopes = axes @ (pulls * _PRIOR_VARIANCES[best] / spreads[best])
    terms = (scale * slopes[:, None]).astype(np.float32)
    return Blend([Additive(terms, np.zeros(()))], [1.0], rows.mean - float(centre @ slopes))
