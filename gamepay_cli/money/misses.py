"""What past misses teach: how far to trust the model over a rule, and how wide an interval is."""

from dataclasses import dataclass
from math import erf
from statistics import NormalDist

import numpy as np

from gamepay_cli.money.ledger import Array, ratio

Z90 = NormalDist().inv_cdf(0.95)
_PRIOR_TRIALS = 2
"""The spread that theory gives is worth so many backtests."""
_LEAST_SHAPE = 0.15
_CLEARLY_BETTER = 0.85
_HINDSIGHT = 1.2
"""A blend misses by more than in the backtests that it was chosen by. Set on made-up games."""


@dataclass(frozen=True)
class Verdict:
    """How the model did beside the simple rules. A miss is absolute errors over what came."""

    method: str
    """`model`, `blend` or `rule`: what the answer is made with."""
    weight: float
    """The model's share of the answer. The rest is `rule`'s."""
    rule: str
    miss: float | None
    """The model's own. None where the logs are too short for a backtest."""
    rules: dict[str, float]
    beats_rules: bool | None


@dataclass(frozen=True)
class Backtest:
    """Past totals, and what the model and each rule had said of them."""

    model: Array
    rules: dict[str, Array]
    came: Array

    def losses(self) -> tuple[float, dict[str, float]]:
        model, *rules = (
            float(np.abs(x - self.came).sum()) for x in (self.model, *self.rules.values())
        )
        return model, dict(zip(self.rules, rules, strict=True))

    def blended(self, rule: str, weight: Array | float) -> Array:
        return np.asarray(weight * self.model + (1 - weight) * self.rules[rule])


def verdict(
    plain: Backtest, corrected: Backtest, total: float, trials: float, is_even: bool = False
) -> Verdict:
    """Judge by the plain rules, and blend with the corrected one that did best.

    The model's weight is the likeliest under Laplace errors and a prior that favours it, unless it
    `is_even` with the first rule. It is 0 if the model lost to a plain rule, and it or the blend
    lost by more than so few independent `trials` can excuse. The first rule is taken unless another
    did clearly better.
    """
    (loss, losses), others = plain.losses(), corrected.losses()[1]
    rule = min(
        others, key=lambda x: others[x] * (_CLEARLY_BETTER if x == next(iter(others)) else 1)
    )
    if total <= 0:
        return Verdict("model", 1.0, rule, None, {}, None)
    weights, beats_rules = np.linspace(0, 1, 21), loss < min(losses.values())
    errors = np.abs(corrected.blended(rule, weights[:, None]) - corrected.came).sum(1)
    fits = -trials * np.log(errors + 1e-9)
    usual = 0.5 if is_even and rule == next(iter(others)) else 0.95
    best = 1 + int((fits - ((weights - usual) / 0.3) ** 2 / 2)[1:].argmax())
    has_lost = not beats_rules and (fits[0] - fits[best] > 0.3 or fits[0] - fits[-1] > 4)
    weight = 0.0 if has_lost else round(float(weights[best]), 2)
    return Verdict(
        method={0.0: "rule", 1.0: "model"}.get(weight, "blend"),
        weight=weight,
        rule=rule,
        miss=round(float(loss / total), 4),
        rules={name: round(float(x / total), 4) for name, x in losses.items()},
        beats_rules=beats_rules,
    )


def widening(scores: Array, trials: float) -> float:
    """How many of theory's standard deviations make half of a 90% interval, given past scores.

    Few `trials` leave the spread itself in doubt, which Student's t allows for. Misses far beyond
    theory show that it does not hold here, so it then counts for less.
    """
    spread = 1.25 * np.abs(scores).mean() if len(scores) else 1.0
    prior = _PRIOR_TRIALS / max(spread, 1) ** 2
    spread = np.sqrt((trials * spread**2 + prior) / (trials + prior))
    return float(_HINDSIGHT * spread * (Z90 + (Z90**3 + Z90) / (4 * (trials + 3 * prior + 1))))


def gamma_interval(means: Array, variances: Array) -> tuple[Array, Array]:
    """The central 90% of gamma distributions, by Wilson and Hilferty's cube."""
    ninth = _ninth(means, variances)
    low, high = ((1 - ninth + z * np.sqrt(ninth)).clip(0) ** 3 * means for z in (-Z90, Z90))
    return low, high


def chance_above(mean: float, variance: float, limit: float) -> float:
    """Of the same distribution."""
    if limit <= 0 or mean <= 0 or variance <= 0:
        return float(mean >= limit)
    ninth = float(_ninth(np.array(mean), np.array(variance)))
    score = ((limit / mean) ** (1 / 3) - 1 + ninth) / ninth**0.5
    return (1 - erf(score / 2**0.5)) / 2


def _ninth(means: Array, variances: Array) -> Array:
    return np.asarray(ratio(variances, means**2).clip(max=1 / _LEAST_SHAPE) / 9)


@dataclass(frozen=True)
class Spread:
    """The variance of a total: a multiple of what chance gives, and an error that all share."""

    chance: float = 1.0
    shared: float = 0.15
    """A standard deviation, as a share of the total."""

    def variances(self, means: Array, by_chance: Array) -> Array:
        return np.asarray(self.chance * by_chance + (self.shared * means) ** 2)

    @classmethod
    def learnt(cls, means: Array, by_chance: Array, came: Array, trials: float) -> "Spread":
        """The one with the best interval score, scaled so that its intervals held 9 in 10."""
        usual, is_open = cls(), means > 0
        means, by_chance, came = means[is_open], by_chance[is_open], came[is_open].clip(0)
        if not len(means):
            return usual
        units = np.sqrt(usual.variances(means, by_chance))

        def bounds(spread: Spread) -> tuple[Array, Array]:
            return gamma_interval(means, spread.variances(means, by_chance))

        def loss(spread: Spread) -> float:
            low, high = bounds(spread)
            outside = ((low - came).clip(0) + (came - high).clip(0)) / units
            score = ((high - low) / units + 20 * outside.clip(max=3)).mean()
            strangeness = np.log(spread.chance) ** 2 + np.log(spread.shared / usual.shared) ** 2
            return float(trials * np.log(score) + strangeness / 2)

        def held(spread: Spread) -> float:
            low, high = bounds(spread)
            return float(((low <= came) & (came <= high)).mean())

        grid = (cls(2.0**x, usual.shared * 1.4**y) for x in range(-3, 4) for y in range(-3, 6))
        best = min(grid, key=loss)
        scales = 1.05 ** np.arange(-10, 20)
        tried = (x for x in scales if held(cls(best.chance * x**2, best.shared * x)) >= 0.9)
        scale = float(next(tried, scales[-1]) ** (trials / (trials + 10)))
        return cls(best.chance * scale**2, best.shared * scale)
