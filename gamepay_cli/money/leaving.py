"""Who will not play at all in the coming days, and how sure a group's number of them is."""

from dataclasses import dataclass

import numpy as np

from gamepay_cli.money.learning import View
from gamepay_cli.money.ledger import Array, Ledger, ratio, sums
from gamepay_cli.money.states import TRAITS, traits_of

ACTIVE_DAYS = 28
"""Whoever played in so many last days is here. Anyone else would be coming back."""
_SHAPE = TRAITS["idle"], TRAITS["keenness"], TRAITS["age"], 2
"""Of the states: by absence, keenness, age, and whether they have paid."""
_WEEKLY_FADING = 0.85
_PRIOR_PLAYERS = 30
_USUAL_DRIFT = 0.08
"""Of the log of everyone's odds, from the past to the coming days. It is worth one week's miss."""
_AGEING = 0.15
"""The same, for each e-fold by which a young game has aged since its last known leavers."""


@dataclass(frozen=True)
class Leaving:
    """An array has an entry for each player. It is 0 for those who are not here."""

    chances: Array
    drift: float
    """The standard deviation of a shift in the log of the odds that all players share."""
    tried_on: int
    """The latest day whose leavers are known. The next two are of that day."""
    past_chances: Array
    past_leavers: Array

    def shift_of(self, past_groups: Array) -> float:
        """As `drift`, with the shift that members of a group shared then, as friends do."""
        chances = self.past_chances
        misses = sums(past_groups, self.past_leavers - chances, 0)
        by_chance = sums(past_groups, chances * (1 - chances), 0)
        weights = 1 / (1 + by_chance)
        excess = ratio((weights * (misses**2 - by_chance)).sum(), (weights * by_chance**2).sum())
        return float(np.sqrt(self.drift**2 + max(float(excess), 0)))

    def totals(self, stakes: Array, groups: Array, count: int, shift: float) -> tuple[Array, Array]:
        """The mean and variance of each group's sum of what its leavers take with them."""
        doubts = self.chances * (1 - self.chances) * stakes
        variances = (
            sums(groups, doubts * stakes, count) + (shift * sums(groups, doubts, count)) ** 2
        )
        return sums(groups, self.chances * stakes, count), variances


class LeavingLearner:
    """The share of players in each state who then did not play for a whole horizon."""

    def __init__(self, ledger: Ledger, horizon: int) -> None:
        self._ledger, self._horizon = ledger, horizon
        self._weeks: list[Array] = []
        """For each past view and state, the leavers and the players."""

    def learn(self, view: View) -> None:
        play, end = self._ledger.play, view.origin + self._horizon
        if end <= self._ledger.days and play.known[view.origin : end].mean() >= 0.9:
            players, states = self._here(view)
            is_gone = np.ones(len(self._ledger.ids), bool)
            is_gone[play.players[play.rows(view.origin, end)]] = False
            counts = [sums(states, x, int(np.prod(_SHAPE))) for x in (is_gone[players], None)]
            self._weeks.append(np.array(counts))
            self._latest = view.origin, players, states, is_gone[players]

    def leaving(self, view: View) -> Leaving | None:
        """None if the logs are too short to tell."""
        weeks, size = np.array(self._weeks), len(self._ledger.ids)
        if not weeks.any():
            return None
        weights = _WEEKLY_FADING ** np.arange(len(weeks))[::-1]
        shares = _shares(np.tensordot(weights, weeks, 1).reshape(2, *_SHAPE)).ravel()
        shifts = ratio(
            weeks[:, 0].sum(1) - weeks[:, 1] @ shares, weeks[:, 1] @ (shares - shares**2)
        )
        # The shares were fitted to those weeks, and the coming ones lie further off.
        drift = np.sqrt((2 * weights @ shifts**2 + _USUAL_DRIFT**2) / (weights.sum() + 1))
        (here, states), (day, there, past_states, left) = self._here(view), self._latest
        return Leaving(
            chances=sums(here, shares[states], size),
            drift=float(np.hypot(drift, _AGEING * np.log(view.origin / day))),
            tried_on=day,
            past_chances=sums(there, shares[past_states], size),
            past_leavers=sums(there, left, size),
        )

    @staticmethod
    def _here(view: View) -> tuple[Array, Array]:
        """The players who are here, and their states."""
        (play, purchases, *_), is_here = view.outlooks, view.idle_days < ACTIVE_DAYS
        traits = traits_of(
            view.habits[is_here] * TRAITS["count"] * TRAITS["pace"] * TRAITS["ticket"]
        )
        digits = (
            traits["idle"],
            traits["keenness"],
            traits["age"],
            purchases.has_rows[is_here] * 1,
        )
        return play.players[is_here], np.asarray(np.ravel_multi_index(digits, _SHAPE))


def _shares(tallies: Array) -> Array:
    """Of leavers in each state. An age that few have reached does as the age before it did."""

    def drawn(some: Array, axes: tuple[int, ...], prior: Array) -> Array:
        gone, players = some.sum(axes, keepdims=True)
        return np.asarray((gone + _PRIOR_PLAYERS * prior) / (players + _PRIOR_PLAYERS))

    shares = np.array(tallies[0].sum() / tallies[1].sum())
    by_age = [drawn(tallies, (3, 4), drawn(tallies, (2, 3, 4), shares))]
    for of_age in np.split(tallies, TRAITS["age"], 3):
        by_age.append(drawn(of_age, (4,), by_age[-1]))
    return drawn(tallies, (), np.concatenate(by_age[1:], 2))
