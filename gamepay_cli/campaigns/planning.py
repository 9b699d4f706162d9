"""What lists would bring: gains from each offer, budgets, and how long a test must run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy import special

from gamepay_cli.campaigns.statistics import ALPHA, POWER
from gamepay_cli.graph.numbering import positions
from gamepay_cli.tasks.targets import Target
from gamepay_cli.uplift.experiment import Integers, Numbers

_CLEAR = 2.5
"""Standard errors by which an arm's payers must differ in spend to get a value of their own."""


@dataclass(frozen=True)
class Prospects:
    """What candidates are expected to do with each offer and with none. The best come first."""

    ids: pl.Series
    rate: Numbers
    """The chance of what the studio wants, with no offer: to pay, or to stay."""
    base: Numbers
    """The same, or for spend its expected amount."""
    gains: Numbers
    """How much of that each offer adds, through the player's friends too if they count."""
    values: Numbers
    """The revenue from one of it: with no offer, then with each. All 0 if none is known."""
    costs: Numbers
    worth: Numbers
    """Each player's multiple of those values."""

    def among(self, ids: pl.Series) -> "Prospects":
        return self.take(np.flatnonzero(self.ids.is_in(ids.implode()).to_numpy()))

    def take(self, rows: Integers) -> "Prospects":
        arrays = {name: getattr(self, name)[rows] for name in ("rate", "base", "gains", "worth")}
        return replace(self, ids=self.ids.gather(rows), **arrays)

    def with_friends(self, extra: Numbers) -> "Prospects":
        return replace(self, gains=self.gains + extra[:, None]).by_gain()

    def by_gain(self) -> "Prospects":
        """Those who gain most first: in money, if any is known."""
        gains = self.revenue_gains if self.values.any() else self.gains
        return self.take(np.argsort(-gains.max(1), kind="stable"))

    @cached_property
    def revenue_gains(self) -> Numbers:
        """A discount also lowers what those pay who would have paid anyway."""
        base = self.base[:, None]
        usual = self.gains * self.values[1:] + base * (self.values[1:] - self.values[0])
        return np.asarray(usual * self.worth[:, None])

    def best_offers(self) -> Integers:
        if not self.values.any():
            return np.asarray(self.gains.argmax(1))
        return best_offers(self.revenue_gains, self.costs)

    def within(self, budget: float) -> tuple[Integers, Integers]:
        """As `fill_budget`, by revenue if any is known."""
        return fill_budget(
            self.revenue_gains if self.values.any() else self.gains, self.costs, budget
        )


def uplift_column(offer: str) -> str:
    return f"uplift_{offer}"


def prospects_of(
    scores: pl.DataFrame,
    outcome: Target,
    costs: Mapping[str, float],
    values: Numbers,
    lift: float = 0.0,
) -> Prospects:
    """From a target's scores. Where they hold no uplift, each offer is taken to give `lift`."""
    chance = scores["probability"].to_numpy() * 1.0
    expected = scores[outcome.label.column].to_numpy() if outcome.label.is_amount else chance
    rate, base = (x if outcome.is_wanted else 1 - x for x in (chance, expected))
    if "uplift" in scores:
        columns = (x if (x := uplift_column(name)) in scores else "uplift" for name in costs)
        gains = outcome.direction * np.column_stack([scores[x].to_numpy() for x in columns])
    else:
        gain = np.minimum(lift * expected, np.inf if outcome.label.is_amount else 1 - base)
        gains = np.repeat(gain[:, None], len(costs), axis=1)
    worth = scores["worth"].to_numpy() if "worth" in scores else np.ones(len(rate))
    prices = np.array([*costs.values()])
    found = Prospects(scores["player_id"], rate, base, gains, values, prices, worth)
    return found.by_gain() if "uplift" in scores else found


def arm_values(revenue: Numbers, worth: Numbers, arm: Integers, arms: int) -> Numbers:
    """The revenue from a member of worth 1, in the holdout and with each offer.

    All are members with the wanted outcome. A few big spenders make any two arms differ, so arms
    share one value unless they clearly do.
    """
    if not (len(revenue) and worth.any()):
        return np.zeros(arms)
    worth = worth / worth.mean()
    sizes, totals, worths, squares = (
        np.bincount(arm, x, arms) for x in (None, revenue, worth, worth**2)
    )
    # Those who are worth more also stray further, and the arms need not have equally many of them.
    spread = np.square(revenue - revenue.mean() * worth).sum() / squares.sum()
    values, errors = (x / worths.clip(1e-12) for x in (totals, np.sqrt(spread * squares)))
    is_clear = np.abs(values - values[0]) > _CLEAR * np.hypot(errors, errors[0])
    is_apart = is_clear & (np.minimum(sizes, sizes[0]) >= 20)
    shared = totals[~is_apart].sum() / worths[~is_apart].sum()
    return np.asarray(np.where(is_apart, values, shared).clip(0))


def best_offers(gains: Numbers, costs: Numbers) -> Integers:
    """The offer that leaves most after its cost or, if none pays its way, that gains most.

    `gains` is (players, offers).
    """
    net = gains - costs
    return np.asarray(np.where(net.max(1) > 0, net.argmax(1), gains.argmax(1)))


def fill_budget(gains: Numbers, costs: Numbers, budget: float) -> tuple[Integers, Integers]:
    """The players who gain from some offer, best value for money first, and each one's offer.

    It goes by gain per cost (Sverdrup et al., 2023). A player moves up to a dearer offer only if
    that step gains more for its cost than the last step which the budget buys. Those beyond the
    budget get their first step.
    """
    offers, rates, prices = _steps(gains, costs)
    players, steps = np.nonzero(rates > 0)
    order = np.lexsort((steps, -rates[players, steps]))
    players, steps = players[order], steps[order]
    is_bought = np.cumsum(prices[players, steps]) <= budget
    reached = np.zeros(len(gains), np.int64)
    np.maximum.at(reached, players[is_bought], steps[is_bought])
    ranked = players[steps == 0]
    return ranked, offers[ranked, reached[ranked]]


def _steps(gains: Numbers, costs: Numbers) -> tuple[Integers, Numbers, Numbers]:
    """Each player's path along the upper hull of cost and gain: offer, gain per cost, and cost."""
    offers = np.zeros(gains.shape, np.int64)
    rates, prices, everyone = np.zeros(gains.shape), np.zeros(gains.shape), np.arange(len(gains))
    gain, cost, rate = np.zeros(len(gains)), np.zeros(len(gains)), np.full(len(gains), np.inf)
    for step in range(len(costs)):
        more, dearer = gains - gain[:, None], costs - cost[:, None]
        ratios = np.where((more > 0) & (dearer >= 0), more / np.maximum(dearer, 1e-12), 0)
        offers[:, step] = best = ratios.argmax(1)
        rates[:, step] = rate = np.minimum(rate, ratios[everyone, best])
        prices[:, step] = dearer[everyone, best]
        gain, cost = gains[everyone, best], costs[best]
    return offers, rates, prices


MOST_NIGHTS = 365
_SIZES_SHOWN = 8


@dataclass(frozen=True)
class ListForecast:
    """`extra_payers` counts the wanted outcome, such as players kept, or money for `spend`."""

    size: int
    extra_payers: float
    extra_revenue: float
    cost: float
    net_revenue: float


@dataclass(frozen=True)
class Expectation:
    """What the listed players should do and cost within the horizon."""

    positives: float
    """Those with the outcome if no offer were sent."""
    revenue: float
    cost: float
    gain: ListForecast | None
    """What the offers add, if a campaign has measured that."""


class Forecasts:
    """What each head would bring of a list in which player i gets `offers[i]`."""

    def __init__(self, prospects: Prospects, offers: Integers) -> None:
        chosen = np.arange(len(offers)), offers
        self._prospects, self._gains, self.players = prospects, prospects.gains[chosen], len(offers)
        parts = self._gains, prospects.revenue_gains[chosen], prospects.costs[offers]
        self._totals = np.pad(np.cumsum(parts, axis=1), ((0, 0), (1, 0)))

    @classmethod
    def of_lists(cls, prospects: Prospects, budget: float | None, is_matched: bool) -> "Forecasts":
        """In the order in which `select` takes players. Offers not matched to them go by lot."""
        if not is_matched:
            mean_costs = np.full_like(prospects.costs, prospects.costs.mean())
            return cls(replace(prospects, costs=mean_costs), np.zeros(len(prospects.ids), np.int64))
        if budget is None:
            return cls(prospects, prospects.best_offers())
        rows, offers = prospects.within(budget)
        return cls(prospects.take(rows), offers)

    def of(self, size: int) -> ListForecast:
        gain, revenue, cost = map(float, self._totals[:, size])
        return ListForecast(size, gain, revenue, cost, revenue - cost)

    def best(self, most: int) -> int:
        """The size that leaves most revenue after its cost, or gains most if none is known."""
        gain, revenue, cost = self._totals[:, : most + 1]
        return int((revenue - cost if self._prospects.values.any() else gain).argmax())

    def affordable(self, budget: float | None) -> int:
        limit = np.inf if budget is None else budget * (1 + 1e-9)
        return int(np.searchsorted(self._totals[2], limit, "right")) - 1

    def round_sizes(self) -> list[int]:
        sizes = [x * 10**power for power in range(1, 10) for x in (1, 2, 5)]
        return [*(size for size in sizes if size < self.players), self.players][-_SIZES_SHOWN:]

    def nights(self, size: int, holdout: float, window: int, inflation: float = 1) -> int | None:
        """For spend, the chance of spending is taken to move in step with the amount."""
        base, rates = self._prospects.base, self._prospects.rate
        return nights_needed(
            rates, self._gains * rates / base.clip(1e-12), size, holdout, window, inflation
        )


def expectation(
    prospects: Prospects, listed: pl.DataFrame, offers: list[str], is_measured: bool
) -> Expectation:
    """`listed` has `player_id` and `probability`, and `offer` if any are named."""
    chosen = prospects.take(positions(listed["player_id"], prospects.ids).astype(np.int64))
    given = np.array(
        [offers.index(x) for x in listed["offer"]] if offers else [0] * len(listed), int
    )
    whole = Forecasts(chosen, given).of(len(listed))
    positives, revenue = (
        listed["probability"].to_numpy().sum(),
        (chosen.base * chosen.worth).sum() * chosen.values[0],
    )
    return Expectation(float(positives), float(revenue), whole.cost, whole if is_measured else None)


def nights_needed(
    rates: Numbers, effects: Numbers, size: int, holdout: float, window: int, inflation: float = 1
) -> int | None:
    """How many nights of `size` players tell these changes in `rates` from none, 80% of the time.

    A player counts once, so each night goes further down the ranking. It is taken to have filled
    up with new players once `window` nights have passed. None if a year would not do.
    `inflation` is the design effect of circles.
    """
    if not (size and len(rates)):
        return None
    nights = np.arange(1, MOST_NIGHTS + 1)
    reached = np.minimum(np.arange(window + 1) * size, len(rates))

    def total(values: Numbers) -> Numbers:
        sums = np.r_[0, np.cumsum(values)][reached]
        return np.asarray(nights // window * sums[-1] + sums[nights % window])

    count = total(np.ones(len(rates)))
    without, offered = total(rates) / count, total((rates + effects).clip(0, 1)) / count
    pooled = holdout * without + (1 - holdout) * offered
    null = pooled * (1 - pooled) / (holdout * (1 - holdout))
    true = without * (1 - without) / holdout + offered * (1 - offered) / (1 - holdout)
    needed = special.ndtri(1 - ALPHA / 2) * np.sqrt(null) + special.ndtri(POWER) * np.sqrt(true)
    is_enough = np.abs(offered - without) * np.sqrt(count / inflation) > needed
    return int(nights[is_enough][0]) if is_enough.any() else None
