"""Weights under which labels are as they would have been with no offer.

Offered players were chosen by score, so merely leaving them out would leave too few likely payers.
The holdout was chosen in the same way, so it is weighted up in their place.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.errors import DataError
from gamepay_cli.evaluation.performance import ENOUGH_TO_JUDGE

LEAST_SHARE = 0.02
"""A smaller holdout cannot stand in for the offered."""
_LEAST_HOLDOUT = 5
NONE_WITHOUT = (
    "Nearly every player had an offer, and nobody was held out, so too few outcomes without one "
    "are known. Load earlier logs, or name the group that got no offer with `campaign import "
    "--holdout-group`."
)


@dataclass(frozen=True)
class HoldoutWeights:
    weights: NDArray[np.float64]
    """How many players each one's label stands for: 0 if it was left out."""
    warnings: tuple[str, ...] = ()
    rescaled: int = 0
    """How many offered players' labels count, with the offer's effect weighted away."""
    unknown_from: date | None = None
    """The day of the first offer for whose players nobody stands in."""

    @property
    def offered(self) -> int:
        return int((self.weights == 0).sum()) + self.rescaled

    def rows(self, *keys: NDArray[Any]) -> NDArray[np.int64]:
        """Each row about as often as its weight says. Rounding evens out along the sorted keys."""
        order = np.lexsort(keys[::-1])
        copies = np.diff(np.floor(np.cumsum(self.weights[order]) + 0.5), prepend=0).astype(np.int64)
        return np.sort(np.repeat(order, copies))

    def unless_too_few(
        self, labels: NDArray[np.bool_], least: int = ENOUGH_TO_JUDGE
    ) -> "HoldoutWeights":
        """Other weights, if these would leave under `least` labels of one kind.

        The offered then count again. Their two kinds of label are scaled to the shares that the
        holdout showed, so they tell who has the outcome and the holdout tells how many.
        """
        offered, extra = self.weights == 0, (self.weights - 1).clip(0)
        if offered.all() and len(labels):
            raise DataError(NONE_WITHOUT)
        rare = labels if 2 * labels.sum() < len(labels) else ~labels
        is_scarce = (rare & ~offered).sum() < least <= rare.sum()
        if not is_scarce or extra.sum() < offered.sum() / 2 or rare[offered].all():
            return self
        # As if the holdout had shown one more outcome, at the rate of the offered.
        seen, one = rare[offered].mean(), extra[extra > 0].mean()
        rate = (extra[rare].sum() + one) / (extra.sum() + one / seen)
        scaled = np.where(rare, rate / seen, (1 - rate) / (1 - seen))
        return HoldoutWeights(np.where(offered, scaled, 1.0), self.warnings, int(offered.sum()))


def has_holdout(members: pl.DataFrame, planned: float) -> bool:
    """Whether a campaign's holdout can stand in for its offered: by design, or as it turned out."""
    held_out = int(members["held_out"].sum())
    is_large = held_out >= max(_LEAST_HOLDOUT, (members.height - held_out) * LEAST_SHARE)
    return is_large or planned >= LEAST_SHARE


def holdout_weights(ids: pl.Series, campaigns: Mapping[str, pl.DataFrame]) -> HoldoutWeights:
    """Each campaign, the earliest first, has its members' `player_id` and `held_out`.

    Those who were held out of every campaign that chose them stand in for those who were not.
    """
    weights = np.ones(len(ids))
    for members in campaigns.values():
        offered, held_out = (
            ids.is_in(members.filter(held_out=side)["player_id"].implode()).to_numpy()
            & (weights > 0)
            for side in (False, True)
        )
        if (held_out := held_out & ~offered).any():
            weights[held_out] *= 1 + weights[offered].sum() / weights[held_out].sum()
        weights[offered] = 0
    return HoldoutWeights(weights)


def censored_weights(
    clean_share: NDArray[np.float64], before: NDArray[np.bool_], ever: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Weights for players whose offer came after a share of the horizon, with no holdout.

    What happened `before` it counts. Otherwise a player counts as that share of one to whom nothing
    happened, as in a life table. Only those to whom nothing `ever` did have the label for that. A
    share of them count in full, since learners do not weigh rows.
    """
    is_quiet = ~ever & ~before
    shares = np.where(is_quiet, clean_share * (~before).sum() / max(is_quiet.sum(), 1), before)
    return np.asarray(np.diff(np.floor(np.cumsum(shares) + 0.5), prepend=0))
