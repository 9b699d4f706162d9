"""Learns each offer's effect as a shift of the outcome's score (an R-learner; Nie and Wager, 2021).

One shift for everyone is about one relative effect for everyone. So a learner that finds no
differences falls back by itself to the outcome's score times the average relative effect.

Effects are faint, and no member shows their own, so there is little to search settings on. Money
depends most on whether those who spend more are swayed less, so that is asked before all else.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from threadpoolctl import threadpool_limits

from gamepay_cli.models.encoding import Codes, Encoding
from gamepay_cli.models.model import Blend
from gamepay_cli.uplift.experiment import PRIOR, Experiment, Integers, Numbers, mean_of
from gamepay_cli.uplift.model import Link, OfferEffect, Shift, UpliftModel, calibration_bands
from gamepay_cli.uplift.regression import (
    Targets,
    chance_of_effect,
    fit_line,
    fit_slopes,
    fit_steps,
    fit_steps_and_slopes,
    scaled,
    summed,
)
from gamepay_cli.uplift.worth import Worth

FOLDS = 5
SHARED_TRAINING = 2**0.5
"""Each fold's model learnt from the other folds, which can double the variance of their mean."""
_LEVEL = 0.025
_NEWTON_STEPS = 3
_AMOUNT_CAP = 0.98
_ENOUGH_TO_CHOOSE = 150_000

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class HeldOut:
    """What was predicted for each member by models that never saw them."""

    folds: Integers
    expected: Numbers
    """The outcome, whichever arm they are in."""
    score: Numbers
    """The outcome's own score."""
    effects: Numbers
    """(members, offers)"""


def learn(
    experiment: Experiment, seed: int, revenue: Numbers | None = None
) -> tuple[UpliftModel, HeldOut]:
    """On one thread, so that any thread count gives the same. `revenue` is each member's."""
    spent = np.zeros(len(experiment.arm)) if revenue is None else revenue.clip(0)
    with threadpool_limits(1):
        learner = _Learner(experiment, seed, spent)
        offers, effects = zip(
            *map(learner.offer, range(1, len(experiment.offers) + 1)), strict=True
        )
        outcome = learner.fit_outcome(np.ones(len(experiment.arm), bool))
    least = float(np.quantile(learner.score, 0.02)) if PRIOR in experiment.features else None
    model = UpliftModel(learner.encoding, learner.link, outcome, list(offers), least, learner.worth)
    model = replace(model, worth=_as_the_swayed_spent(model, experiment, spent))
    return model, HeldOut(learner.folds, learner.expected, learner.score, np.column_stack(effects))


class _Learner:
    def __init__(self, experiment: Experiment, seed: int, spent: Numbers) -> None:
        self._experiment, self.link = experiment, Link(experiment.is_amount)
        self.encoding = Encoding.learn(experiment.features)
        self._codes: Codes = self.encoding.encode(experiment.features)
        self.worth = Worth.learn(self._codes[experiment.is_wanted], spent[experiment.is_wanted])
        self._outcome = _capped(experiment.outcome) if experiment.is_amount else experiment.outcome
        order = np.random.default_rng(seed).permutation(experiment.unit.max() + 1)
        self.folds = order[experiment.unit] % FOLDS
        self._held = [self.folds == fold for fold in np.unique(self.folds)]
        self.expected = self.link.mean(self._unseen([self.fit_outcome(~x) for x in self._held]))
        features = experiment.features
        self.score = features[PRIOR].to_numpy() if PRIOR in features else self.expected

    def fit_outcome(self, rows: Mask) -> Blend:
        """Newton's method on a linear score, and one more step with trees."""
        codes, outcome = self._codes[rows], self._outcome[rows]
        fitted = Blend([], [], self.link.score((outcome.sum() + 0.5) / (len(outcome) + 1)))

        def working() -> Targets:
            score = fitted.predict(codes).astype(np.float64)
            mean = self.link.mean(score)
            slope = self.link.slope(mean)
            return Targets(codes, score + (outcome - mean) / slope, slope)

        for _ in range(_NEWTON_STEPS):
            fitted = fit_slopes(working())
        return summed(fitted, fit_steps(working().less(fitted)))

    def offer(self, arm: int) -> tuple[OfferEffect, Numbers]:
        """The offer's model, and the effect on each member by a model that other folds chose."""
        experiment, everyone = self._experiment, np.ones(len(self.folds), bool)
        name, share = experiment.offers[arm - 1], float(experiment.chances[:, arm].mean())
        plain = OfferEffect(name, share, self._relative(arm, everyone) * self._is_real(arm), None)
        shifts = self._unseen([self._fit_shift(arm, ~held) for held in self._held])
        judged, slope = self._chosen_apart(arm, shifts), self.link.slope(self.expected)
        trust, evidence = self._validated(arm, shifts, everyone)
        if not trust:
            return plain, judged
        rows, inside = self._rows(arm, everyone), self._compared(arm)
        mean = Blend([], [], rows.mean * (1 - trust))
        blend = summed(mean, scaled(self._fit_shift(arm, everyone), trust))
        effects = slope * (mean.bias + trust * shifts)
        seen = rows.targets * slope[inside], rows.weights / slope[inside]
        bands = calibration_bands(effects[inside], *seen, bands=int(np.clip(evidence, 3, 10)))
        return replace(plain, shift=Shift(blend, *bands)), judged

    def _chosen_apart(self, arm: int, shifts: Numbers) -> Numbers:
        """Each fold's effects, with the shift trusted as far as it came true among the others."""
        inner, effects = np.zeros((len(self._held), len(shifts))), np.empty(len(shifts))
        is_sampled = np.arange(len(shifts)) % (1 + len(shifts) // _ENOUGH_TO_CHOOSE) == 0
        for (one, first), (other, second) in combinations(enumerate(self._held), 2):
            fitted = self._fit_shift(arm, ~first & ~second & is_sampled)
            inner[one, second], inner[other, first] = (
                fitted.predict(self._codes[held]) for held in (second, first)
            )
        for held, among_others in zip(self._held, inner, strict=True):
            if trust := self._validated(arm, among_others, ~held)[0]:
                shift = self._rows(arm, ~held).mean * (1 - trust) + trust * shifts[held]
                effects[held] = self.link.slope(self.expected[held]) * shift
            else:
                effects[held] = self.score[held] * self._relative(arm, ~held)
        return effects

    def _fit_shift(self, arm: int, among: Mask) -> Blend:
        if not len((rows := self._rows(arm, among)).targets):
            return Blend([], [])
        line = fit_line(rows, self.worth.blend) if self.worth else Blend([], [])
        return summed(line, fit_steps_and_slopes(rows.less(line)))

    def _rows(self, arm: int, among: Mask) -> Targets:
        experiment = self._experiment
        inside = self._compared(arm) & among
        chances, expected = experiment.chances[inside], self.expected[inside]
        surprise = (experiment.arm[inside] == arm) - chances[:, arm] / chances[:, [0, arm]].sum(1)
        slope = self.link.slope(expected)
        targets = (self._outcome[inside] - expected) / (surprise * slope)
        return Targets(self._codes[inside], targets, surprise**2 * slope)

    def _compared(self, arm: int) -> Mask:
        """The members of an offer's arm and of the holdout who could have been in the other."""
        experiment = self._experiment
        could = (experiment.chances[:, [0, arm]] > 0).all(1)
        return np.asarray(np.isin(experiment.arm, (0, arm)) & could)

    def _validated(self, arm: int, shifts: Numbers, among: Mask) -> tuple[float, float]:
        """The share of the predicted differences that was seen, and that in standard errors.

        Both are 0 unless it is clearly above none. A line by worth was chosen by no search, so it
        is trusted on its own evidence.
        """
        inside, level = self._compared(arm) & among, _LEVEL / len(self._experiment.offers)
        rows, folds = self._rows(arm, inside), self.folds[inside]
        totals, sizes = (np.bincount(folds, rows.weights * x) for x in (shifts[inside], 1))
        spread = shifts[inside] - totals[folds] / sizes[folds]
        terms = rows.weights * spread * (rows.targets - rows.mean)
        found = mean_of(terms, self._experiment.unit[inside], SHARED_TRAINING)
        if spread.std() < 1e-6 or not found.error:
            return 0.0, 0.0
        if found.value <= -ndtri(level) * found.error:
            line = self.worth and fit_line(rows, self.worth.blend, -ndtri(level / 4)).members
            return float(bool(line)), 0.0
        slope = found.value / float(np.mean(rows.weights * spread**2))
        return min(slope, 1.0), found.value / found.error

    def _relative(self, arm: int, rows: Mask) -> float:
        experiment = self._experiment
        rows = rows & (experiment.chances[:, arm] > 0)
        without = experiment.mean_in(0, rows)
        # A holdout in which nobody converted counts as if half a member had.
        least = experiment.outcome.max() / 2 / max(np.sum(rows & (experiment.arm == 0)), 1)
        return (experiment.mean_in(arm, rows) - without) / (without or least or 1)

    def _is_real(self, arm: int) -> float:
        """The chance that an offer has an effect on average. Most change less than a half."""
        experiment, could = self._experiment, self._experiment.chances[:, arm] > 0
        signals = experiment.effect_signals(self.expected)[could, arm - 1]
        found = mean_of(signals, experiment.unit[could])
        largest = self.link.slope(self.expected[could].mean()) / 2
        return float(chance_of_effect(*np.array([found.value, found.error**2, largest])))

    def _unseen(self, fits: list[Blend]) -> Numbers:
        scores = np.empty(len(self.folds))
        for held, fitted in zip(self._held, fits, strict=True):
            scores[held] = fitted.predict(self._codes[held])
        return scores


def _as_the_swayed_spent(
    model: UpliftModel, experiment: Experiment, spent: Numbers
) -> Worth | None:
    """Its worths, scaled to what the members spent who are most like those whom an offer sways."""
    if not model.worth:
        return None
    features, spent = experiment.features.filter(experiment.is_wanted), spent[experiment.is_wanted]
    base, effects = model.predict(features)
    gain = (experiment.direction * effects).max(1).clip(0)
    swayed = gain / (gain + (base if experiment.direction > 0 else 1 - base)).clip(1e-12)
    promised = float((swayed * model.worths(features)).sum() * spent.mean())
    scale = float((swayed * spent).sum()) / promised if promised else 1.0
    return replace(model.worth, multiples=[scale * x for x in model.worth.multiples])


def _capped(amounts: Numbers) -> Numbers:
    """No whale may shape a model. The total stays as it was."""
    if not amounts.any():
        return amounts
    capped = np.minimum(amounts, np.quantile(amounts[amounts > 0], _AMOUNT_CAP))
    return np.asarray(capped * amounts.sum() / capped.sum())


_TELLS_ARM, _TELLS_OUTCOME = 0.4, 0.95
_CHANCE_LIMIT = 6


def known_afterwards(experiment: Experiment) -> list[str]:
    """Columns that cannot be from before the draw, such as an attribute that holds the arm.

    Nothing from before goes with the luck of the draw, or with the outcome all but exactly.
    """
    encoding = Encoding.learn(experiment.features)
    luck = (experiment.arm[:, None] == np.arange(experiment.chances.shape[1])) - experiment.chances
    sides = np.column_stack([luck, experiment.outcome > 0])
    sides = (sides - sides.mean(0)) / np.maximum(sides.std(0), 1e-12)
    by_chance = _CHANCE_LIMIT / np.sqrt(experiment.unit.max() + 1)
    limits = np.maximum([*[_TELLS_ARM] * luck.shape[1], _TELLS_OUTCOME], by_chance)
    found = set()
    for field, codes in zip(encoding.fields, encoding.encode(experiment.features).T, strict=True):
        for values in (codes * 1.0, codes > field.typical):
            if values.std() and (np.abs(values @ sides) / len(sides) / values.std() > limits).any():
                found.add(field.column)
    return sorted(found - {PRIOR})
