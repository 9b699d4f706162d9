"""The whole game's revenue, payers and daily players in the coming days, with their backtests."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

import numpy as np

from gamepay_cli.money.curves import on_sale
from gamepay_cli.money.installs import Installs, installs_ahead
from gamepay_cli.money.learning import View, walk
from gamepay_cli.money.leaving import ACTIVE_DAYS, Leaving, LeavingLearner
from gamepay_cli.money.ledger import Array, Ledger, ratio, sums
from gamepay_cli.money.misses import Z90, Backtest, Verdict, gamma_interval, verdict, widening
from gamepay_cli.money.outlook import Outlook
from gamepay_cli.periods import shift

LEAST_DAYS = 14
"""Of logs before any forecast, a backtest's too."""
SOURCES = ("here", "returning", "new")
MEASURES = ("revenue", "payers", "daily_players")
_MOST_BACKTESTS = 20
_LEAST_STAYING = 0.1
_DRIFT = {"revenue": 0.04, "payers": 0.035, "daily_players": 0.025}
"""The error in 30 days that is taken for granted, until backtests show another."""


@dataclass(frozen=True)
class Estimate:
    expected: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Trial:
    """One past forecast of revenue. Days that the logs lack count on neither side."""

    as_of: date
    days: int
    expected: float
    rule: float
    actual: float


@dataclass(frozen=True)
class Forecast:
    totals: dict[str, Estimate]
    verdicts: dict[str, Verdict]
    trials: list[Trial]
    sources: dict[str, float]
    daily: dict[str, Array]
    """`revenue`, `payers`, `players` and `installs` on each coming day."""
    revenue: Array
    """For each player."""
    newcomers: Array
    """The revenue of those yet to install, shared out over the latest installs."""
    variances: tuple[Array, Array]
    """Of those two, by chance."""
    shared_error: float
    """The standard deviation of any part of the revenue beyond chance, as a share of it."""
    is_here: Array
    leaving: Leaving | None
    """None if the logs are too short to tell who leaves."""

    def of_groups(self, groups: Array, count: int, with_new: bool) -> list[Estimate]:
        means = sums(groups, self.revenue + with_new * self.newcomers, count)
        chance = sums(groups, self.variances[0] + with_new * self.variances[1], count)
        bounds = gamma_interval(means, chance + (self.shared_error * means) ** 2)
        return [_estimate(*row) for row in zip(means, *bounds, strict=True)]

    def losses(self, groups: Array, count: int, past_groups: Array) -> dict[str, Array]:
        """Each group's leavers, and what they would have spent had they stayed, with intervals.

        `past_groups` are the players' groups on the day that `leaving` was tried on.
        """
        assert self.leaving is not None
        chances, shift = self.leaving.chances, self.leaving.shift_of(past_groups)
        leavers, variances = self.leaving.totals(np.ones(len(groups)), groups, count, shift)
        members, reach = sums(groups, self.is_here, count), Z90 * np.sqrt(variances)
        # As `evaluation.amounts` defines it.
        staying = (1 - chances).clip(_LEAST_STAYING)
        at_risk, variances = self.leaving.totals(self.revenue / staying, groups, count, shift)
        variances += sums(groups, chances / staying * self.variances[0], count)
        bounds = gamma_interval(at_risk, variances + (self.shared_error * at_risk) ** 2)
        return {
            "expected_leavers": leavers.round(1),
            "leavers_interval": np.c_[
                (leavers - reach).clip(0), np.minimum(leavers + reach, members)
            ].round(1),
            "revenue_at_risk": at_risk.round(2),
            "at_risk_interval": np.c_[bounds].round(2),
        }


@dataclass(frozen=True)
class _Guess:
    """One measure as seen from one day, over the days that are counted."""

    model: float
    rules: dict[str, float]
    corrected: dict[str, float]
    """The rules without outlying payments, and with the coming weekdays and sales."""
    doubt: float
    """The standard deviation of its log, in theory."""
    unit: float
    """A small value, which keeps logs finite."""


class _Projection:
    """What the model and the rules expect, from one view."""

    def __init__(self, ledger: Ledger, view: View, installs: Installs) -> None:
        self._ledger, self._origin, self.installs = ledger, view.origin, installs
        self._play, *self.money = view.outlooks
        self._horizon = self._play.horizon
        is_away = np.ones(len(ledger.ids), np.intp)
        is_away[self._play.players] = view.idle_days >= ACTIVE_DAYS
        self.is_here = is_away == 0

        def paths(outlook: Outlook, priced: bool) -> Array:
            new = outlook.of_installs(installs.by_curve, priced).sum(0)
            return np.vstack([outlook.by_day(is_away, 2, priced), new])

        self._by_stream = [paths(outlook, True) for outlook in self.money]
        self.revenue = np.sum(self._by_stream, 0)
        """For each source and coming day, as are the next two."""
        self.buyers, self.players = paths(self.money[0], False), paths(self._play, False)

    def guess(self, measure: str, counted: Array) -> _Guess:
        if measure == "revenue":
            return self._revenue(counted)
        return self._payers(counted) if measure == "payers" else self._players(counted)

    def _revenue(self, counted: Array) -> _Guess:
        ledger, variance = self._ledger, 0.0
        plain, corrected = dict.fromkeys(self._spans, 0.0), dict.fromkeys(self._spans, 0.0)
        for stream, outlook, paths in zip(
            ledger.revenues, self.money, self._by_stream, strict=True
        ):
            variance += outlook.variances(outlook.totals(counted)).sum()
            variance += outlook.lump * (paths[-1] * counted).sum()
            net, kept = stream.daily(stream.amounts), 1.0
            if stream is ledger.purchases:
                net -= ledger.refunds.daily(ledger.refunds.amounts)
                kept = ledger.kept_share(self._origin)
            calendar = outlook.calendar * outlook.ticket_calendar
            capped = kept * stream.daily(stream.capped[1])
            for name in self._spans:
                plain[name] += self._again(name, net, calendar**0, stream.known, counted)
                corrected[name] += self._again(name, capped, calendar, stream.known, counted)
        model = float((self.revenue * counted).sum())
        unit = max(float(self.money[0].first_tickets[-1]), 0.01)
        doubt = self._doubt("revenue", self.revenue, variance / (model + unit) ** 2, counted)
        return _Guess(model, plain, corrected, doubt, unit)

    def _players(self, counted: Array) -> _Guess:
        play, calendar, days = self._ledger.play, self._play.calendar, counted.sum()
        plain, corrected = (
            {
                x: self._again(x, play.counts, by_day, play.known, counted) / days
                for x in self._spans
            }
            for by_day in (calendar**0, calendar)
        )
        model = float((self.players * counted).sum() / days)
        chance = (1 / days + 0.15 * (not self.money[0].installs_count)) / (model + 1)
        doubt = self._doubt("daily_players", self.players, chance, counted)
        return _Guess(model, plain, corrected, doubt, 1 / days)

    def _payers(self, counted: Array) -> _Guess:
        """More days and sales bring new payers as Good and Turing say; more players, pro rata."""
        stream, calendar = self._ledger.purchases, self.money[0].calendar
        days = np.flatnonzero(stream.known[: self._origin])[-int(counted.sum()) :]
        times = np.bincount(stream.players[np.isin(stream.days, days)])
        payers, rows = np.count_nonzero(times), times.sum()
        elasticity = float(ratio((times == 1).sum(), payers, 1))
        longer = float(ratio((calendar[self._origin :] * counted).sum(), calendar[days].sum(), 1))
        due = float((self.buyers * counted).sum())
        model = due * float(ratio(payers, rows, 1)) * longer ** (elasticity - 1)
        name, plain = next(iter(self._spans)), payers * (counted.sum() / max(len(days), 1))
        doubt = self._doubt("payers", self.buyers, 1.3 / (model + 1), counted)
        return _Guess(model, {name: plain}, {name: payers * longer**elasticity}, doubt, 1.0)

    @property
    def _spans(self) -> dict[str, int]:
        """The rules by name, each with the days that it repeats."""
        return {"last_days_again": self._horizon, "last_week_again": 7}

    def _again(
        self, rule: str, daily: Array, factors: Array, known: Array, counted: Array
    ) -> float:
        days = np.flatnonzero(known[: self._origin])[-self._spans[rule] :]
        level = ratio(daily[days].sum(), factors[days].sum())
        return max(float(level * (factors[self._origin :] * counted).sum()), 0.0)

    def _doubt(self, measure: str, paths: Array, by_chance: float, counted: Array) -> float:
        paths, days = paths * counted, np.flatnonzero(counted).max() + 1
        is_sale = on_sale(self._ledger.sales, self._origin + self._horizon)
        of_new = ratio(paths[-1].sum(), paths.sum()) * self.installs.doubt
        of_sales = ratio(paths[:, is_sale[self._origin :]].sum(), paths.sum())
        of_sales *= 0.1 if is_sale[: self._origin].any() else 0.6
        drift = _DRIFT[measure] ** 2 * days / 30 * max(days / self._origin, 1) ** 2
        return float(np.sqrt(by_chance + drift + of_new**2 + of_sales**2))


def forecast(ledger: Ledger, horizon: int, planned_installs: float | None = None) -> Forecast:
    """The coming days from the ledger's end, by the blend that past days' forecasts speak for."""
    end, leaving = ledger.days, LeavingLearner(ledger, horizon)
    past: dict[str, list[tuple[int, Array, _Guess]]] = {measure: [] for measure in MEASURES}
    known = dict(
        zip(
            MEASURES, (ledger.revenue_known, ledger.purchases.known, ledger.play.known), strict=True
        )
    )
    streams = [ledger.play, *ledger.revenues]
    for view in walk(ledger, streams, [*_origins(ledger, horizon), end], horizon):
        usual = _Projection(ledger, view, installs_ahead(ledger, view.origin, horizon))
        leaving.learn(view)
        for measure, is_known in known.items():
            counted = np.r_[is_known[view.origin :], np.zeros(horizon, bool)][:horizon]
            is_judged = counted.any() and 2 * counted.sum() >= min(horizon, end - view.origin)
            if is_judged and is_known[: view.origin].sum() >= LEAST_DAYS:
                past[measure].append((view.origin, counted, usual.guess(measure, counted)))
    today = usual
    if planned_installs is not None:
        today = _Projection(ledger, view, usual.installs.planned(planned_installs))
    every_day, totals, verdicts, trials = np.ones(horizon, bool), {}, {}, []
    scales, widths = {}, {}
    for measure, actual in _actuals(ledger).items():
        guess, unplanned = today.guess(measure, every_day), usual.guess(measure, every_day)
        guesses = [x for _, _, x in past[measure]]
        days = [origin + np.flatnonzero(counted) for origin, counted, _ in past[measure]]
        came, capped = np.array([actual(x) for x in days]).reshape(-1, 2).T
        model = np.array([x.model for x in guesses])
        plain = {name: np.array([x.rules[name] for x in guesses]) for name in guess.rules}
        rules = {name: np.array([x.corrected[name] for x in guesses]) for name in guess.rules}
        count = len({day for x in days for day in x.tolist()}) / max(horizon, 7)
        corrected = Backtest(model, rules, capped)
        verdicts[measure] = verdict(Backtest(model, plain, came), corrected, came.sum(), count)
        rule, weight = verdicts[measure].rule, verdicts[measure].weight
        blends = corrected.blended(rule, weight)
        scores = np.log((capped.clip(0) + guess.unit) / (blends + guess.unit))
        widths[measure] = widening(scores / [x.doubt for x in guesses], count)
        # A plan changes the rule's answer in the proportion that it changes the model's.
        by_rule = guess.corrected[rule] * float(ratio(guess.model, unplanned.model, 1))
        expected = weight * guess.model + (1 - weight) * by_rule
        reach = float(np.exp(np.minimum(widths[measure] * guess.doubt, 2.5)))
        low, high = ((expected + guess.unit) * x - guess.unit for x in (1 / reach, reach))
        totals[measure] = _estimate(expected, max(low, 0), high)
        scales[measure] = float(ratio(expected, guess.model, 1))
        if measure == "revenue":
            rows = zip(past[measure], model, plain[next(iter(plain))], came, strict=True)
            trials = [
                Trial(
                    shift(ledger.start, origin), int(counted.sum()), *np.round(values, 2).tolist()
                )
                for (origin, counted, _), *values in rows
            ]
            doubt = guess.doubt
    scale, by_stream = scales["revenue"], [(x, x.totals()) for x in today.money]
    new = [(x, _shared_out(ledger, x.of_installs(today.installs.by_curve))) for x in today.money]
    variances = (
        np.sum([x.variances(scale * values) for x, values in by_stream], 0),
        np.sum([x.lump * scale * values for x, values in new], 0),
    )
    by_chance = ratio(np.sum(variances), totals["revenue"].expected ** 2)
    return Forecast(
        totals=totals,
        verdicts=verdicts,
        trials=trials,
        sources=dict(zip(SOURCES, (scale * today.revenue.sum(1)).round(2).tolist(), strict=True)),
        daily={
            "revenue": scale * today.revenue.sum(0),
            "payers": scales["payers"] * today.buyers.sum(0),
            "players": scales["daily_players"] * today.players.sum(0),
            "installs": today.installs.by_curve.sum(0),
        },
        revenue=scale * np.sum([values for _, values in by_stream], 0),
        newcomers=scale * np.sum([values for _, values in new], 0),
        variances=variances,
        shared_error=float(
            np.sqrt(2 * np.maximum((widths["revenue"] * doubt / Z90) ** 2 - by_chance, 0.005))
        ),
        is_here=today.is_here,
        leaving=leaving.leaving(view),
    )


def _estimate(expected: float, low: float, high: float) -> Estimate:
    return Estimate(round(float(expected), 2), (round(float(low), 2), round(float(high), 2)))


def _origins(ledger: Ledger, horizon: int) -> list[int]:
    """The days of the backtests. Where whole ones are few, later ones are judged on fewer days."""
    end, first = ledger.days, ledger.settled + LEAST_DAYS
    first = max(first, min(first + 14, end // 3))
    least = min(horizon, max((end - first) // 3, 7))
    days = range(end - 7 * -(-least // 7), first - 1, -7 * -(-horizon // 45))
    return list(days[:_MOST_BACKTESTS])


def _actuals(ledger: Ledger) -> dict[str, Callable[[Array], tuple[float, float]]]:
    """For each measure, what came on some days: as it was, and without outlying payments."""
    purchases, play = ledger.purchases, ledger.play
    plain, capped = (sums(*ledger.revenue_rows(x)[1:], ledger.days) for x in (False, True))

    def payers(days: Array) -> tuple[float, float]:
        count = len(np.unique(purchases.players[np.isin(purchases.days, days)]))
        return count, count

    return {
        "revenue": lambda days: (plain[days].sum(), capped[days].sum()),
        "payers": payers,
        "daily_players": lambda days: (play.counts[days].mean(),) * 2,
    }


def _shared_out(ledger: Ledger, paths: Array) -> Array:
    """Each curve's total, over its players: the later they installed, the more."""
    weights = 0.5 ** ((ledger.days - ledger.born).clip(max=700) / 7)
    each = ratio(paths.sum(1), sums(ledger.curves, weights, len(paths)))
    return np.asarray(weights * each[ledger.curves])
