"""A randomised campaign as arrays, and how an uplift ranking did on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.evaluation.uncertainty import Estimate, Interval

Numbers = NDArray[np.float64]
Integers = NDArray[np.int64]

PRIOR = "score without an offer"
"""The feature that holds the outcome's own score, where members were chosen by one."""


@dataclass(frozen=True)
class Experiment:
    """A row for each member. Arm 0 is the holdout, and arm k got `offers[k - 1]`."""

    features: pl.DataFrame
    offers: tuple[str, ...]
    arm: Integers
    chances: Numbers
    """(members, arms): how likely each arm was when the member was drawn."""
    outcome: Numbers
    unit: Integers
    """Equal for members who were drawn together, and numbered from 0."""
    is_amount: bool = False
    direction: int = 1
    """-1 if the studio wants less of the outcome."""

    @cached_property
    def propensity(self) -> Numbers:
        """Each member's chance of the arm that they are in."""
        return np.asarray(self.chances[np.arange(len(self.arm)), self.arm])

    @cached_property
    def is_wanted(self) -> NDArray[np.bool_]:
        """Whether each member did what the studio wants."""
        return np.asarray((self.outcome > 0) == (self.direction > 0))

    def mean_in(self, arm: int, rows: NDArray[np.bool_]) -> float:
        """The mean outcome that these members would have had, had all been in one arm."""
        weights = (rows & (self.arm == arm)) / self.propensity
        return float((weights * self.outcome).sum() / (weights.sum() or 1))

    def effect_signals(self, expected: Numbers) -> Numbers:
        """(members, offers): noisy values whose mean over any members is the effect on them.

        Any `expected` outcome that did not see a member's own leaves that true, and a good one
        leaves less noise.
        """
        sides = (self.arm[:, None] == np.arange(1, len(self.offers) + 1)) * 1.0
        sides -= (self.arm == 0)[:, None]
        return np.asarray(sides * ((self.outcome - expected) / self.propensity)[:, None])


def observed_chances(arm: Integers, arms: int, stratum: Integers) -> Numbers:
    """Each arm's share of each member's stratum, for a draw that recorded no chances."""
    counts = np.zeros((stratum.max(initial=0) + 1, arms))
    np.add.at(counts, (stratum, arm), 1)
    return np.asarray((counts / counts.sum(1, keepdims=True).clip(1))[stratum])


def mean_of(terms: Numbers, unit: Integers, widened: float = 1.0) -> Estimate:
    """The mean, with an error that counts members who were drawn together as one."""
    totals = np.bincount(unit, terms - terms.mean())
    error = np.sqrt(np.square(totals).sum()) / len(terms)
    return Estimate(float(terms.mean()), widened * float(error))


@dataclass(frozen=True)
class OfferJudgement:
    offer: str
    members: int
    effect: float
    effect_interval: Interval
    relative_effect: float
    differences_shown: bool
    qini: float
    qini_interval: Interval


@dataclass(frozen=True)
class Judgement:
    """Qini and the curves count what the studio wants: more payers, or fewer leavers."""

    members: int
    held_out: int
    positives: int
    differences_shown: bool
    qini: float
    qini_interval: Interval
    rules: dict[str, float]
    """The Qini of each simple ranking."""
    offers: list[OfferJudgement]
    curves: dict[str, list[float]]
    verdict: str
    verdict_text: str
