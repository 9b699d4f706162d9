"""What each player will have spent in their first days, with a backtest by cohort."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from gamepay_cli.evaluation.amounts import top_share
from gamepay_cli.money.forecast import LEAST_DAYS
from gamepay_cli.money.learning import View, walk
from gamepay_cli.money.ledger import Array, Ledger, ratio, sums
from gamepay_cli.money.misses import Backtest, Spread, Verdict, gamma_interval, verdict
from gamepay_cli.periods import shift

_SIMPLE_RULES = ("segment_curve", "ratio")
_MOST_BACKTESTS = 12
_ENOUGH_PLAYERS = 100
"""An age has been seen when so many players, or a tenth of all, have reached it."""


@dataclass(frozen=True)
class Trial:
    """One past prediction, of the cohorts that were then young, as far as they are known today."""

    as_of: date
    days: int
    cohorts: int
    expected: float
    actual: float
    top_tenth_share: float
    """Of the revenue that then came, the share of the tenth whom the model put first."""
    rule_top_tenth_share: float
    """The same of those who had brought most so far."""


@dataclass(frozen=True)
class Totals:
    """For each group of players."""

    revenue: Array
    coming: Array
    """What is yet to come, or came on the days that the logs lack."""
    variances: Array
    extrapolated: Array

    @property
    def interval(self) -> tuple[Array, Array]:
        low, high = gamma_interval(self.coming, self.variances)
        return self.revenue + low, self.revenue + high


@dataclass(frozen=True)
class Values:
    """Players' revenue in their first `days` days. An array has an entry for each player."""

    ledger: Ledger
    days: int
    seen_days: int
    """The age that enough players have reached. Past it, the curves are extrapolated."""
    revenue: Array
    coming: Array
    unlogged: Array
    by_chance: Array
    extrapolated: Array
    spread: Spread
    view: View
    verdict: Verdict
    trials: list[Trial]

    def totals(self, groups: Array, count: int) -> Totals:
        revenue, coming, unlogged, by_chance, beyond = (
            sums(groups, x, count)
            for x in (self.revenue, self.coming, self.unlogged, self.by_chance, self.extrapolated)
        )
        unlogged = unlogged.clip(0)
        # No backtest reaches past the logs, so these are the misses of made-up games. Revenue
        # comes in larger lumps there, since the few who stay keep adding to theirs.
        reach = np.log(max(self.days / max(self.seen_days, 1), 1))
        by_chance *= 1 + 1.5 * reach * ratio(beyond, coming)
        variances = self.spread.variances(coming + unlogged, by_chance)
        variances += (0.25 * (1 + reach) * beyond) ** 2
        return Totals(revenue, coming + unlogged, variances * (coming + unlogged > 0), beyond)

    def by_age(self, groups: Array, count: int) -> Array:
        """For each group and age, the revenue up to the end of that day: logged, then expected."""
        players, days, amounts = self.ledger.revenue_rows()
        ages = days - self.ledger.born[players]
        places = groups[players].astype(np.int64) * self.days + ages
        past = sums(places[ages < self.days], amounts[ages < self.days], count * self.days)
        past = past.reshape(count, -1)
        paths = np.sum([x.by_age(groups, count, self.days) for x in self.view.outlooks], 0)
        paths *= ratio(sums(groups, self.coming, count), paths.sum(1))[:, None]
        shape = (past + paths).clip(0) + 1e-12
        unlogged = sums(groups, self.unlogged, count).clip(0) / shape.sum(1)
        return np.asarray((past + paths + shape * unlogged[:, None]).cumsum(1))


class _Rules:
    """The simple rules, and what really came, for each cohort and segment."""

    def __init__(self, ledger: Ledger, periods: Array, segments: Array, capped: bool) -> None:
        self._known, self._periods, days = ledger.revenue_known, periods, ledger.days
        self._count = int(segments.max()) + 1
        is_listed = ~ledger.is_veteran
        cohorts = segments * days + ledger.born
        self._installs = sums(cohorts, is_listed, self._count * days).reshape(self._count, days)
        players, when, amounts = ledger.revenue_rows(capped)
        kept = is_listed[players] & self._known[when]
        keys = cohorts[players[kept]].astype(np.int64) * days + when[kept]
        keys, rows = np.unique(keys, return_inverse=True)
        self._amounts = sums(rows, amounts[kept], len(keys))
        self._cohorts, self._days = np.divmod(keys, days)
        self._ages = self._days - self._cohorts % days

    def came(self, first: int, end: int, age_limit: int) -> Array:
        return self._cells(self._revenue(first, end, age_limit), first or end)

    def guesses(self, origin: int, counted: Array, age_limit: int) -> dict[str, Array]:
        """What each rule adds to the revenue so far, on the coming days that are counted."""
        known, installs, rows = (
            self._known[:origin],
            self._installs[:, :origin],
            self._days < origin,
        )
        places = self._cohorts[rows] // len(self._known) * origin + self._ages[rows]
        paid = sums(places, self._amounts[rows], self._count * origin).reshape(-1, origin)
        exposed = np.array([np.correlate(known * 1.0, x, "full")[origin - 1 :] for x in installs])
        common = ratio(paid.sum(0), exposed.sum(0))[:age_limit]
        curves = np.where(exposed > 0, ratio(paid, exposed), 0)[:, :age_limit]
        curves += (exposed[:, :age_limit] == 0) * common

        def summed(curve: Array, days: Array) -> Array:
            """For each first day, a curve's sum over the marked days."""
            padded = np.r_[days, np.zeros(origin + age_limit)]
            return np.asarray(np.correlate(padded, curve)[:origin])

        ahead = np.r_[np.zeros(origin), counted]
        by_curve = installs * np.array([summed(curve, ahead) for curve in curves])
        growth = ratio(summed(common, ahead), summed(common, known))
        by_ratio = self._revenue(0, origin, age_limit)[:, :origin] * growth
        return {
            name: self._cells(found, origin).clip(0)
            for name, found in zip(_SIMPLE_RULES, (by_curve, by_ratio), strict=True)
        }

    def so_far(self, origin: int, age_limit: int) -> Array:
        return self._cells(self._revenue(0, origin, age_limit), origin)

    def _revenue(self, first: int, end: int, age_limit: int) -> Array:
        rows = (self._days >= first) & (self._days < end) & (self._ages < age_limit)
        found = sums(self._cohorts[rows], self._amounts[rows], self._installs.size)
        return found.reshape(self._installs.shape)

    def _cells(self, by_first_day: Array, origin: int) -> Array:
        cells = self._periods[:origin] * self._count + np.arange(self._count)[:, None]
        size = (self._periods[-1] + 1) * self._count
        return sums(cells.ravel(), by_first_day[:, :origin].ravel(), size)


def lifetime_values(ledger: Ledger, days: int, periods: Array, segments: Array) -> Values:
    """`periods` numbers the cohort of each day, and `segments` that of each player.

    The model is judged by cohort and segment, and blended there with the best rule. In a shop
    BG/NBD is one of those, and starts level with the model, which has no play to read there.
    """
    end, count = ledger.days, int(segments.max()) + 1
    size = (periods[-1] + 1) * count
    cells = np.where(ledger.is_veteran, size, periods[ledger.born] * count + segments)
    plain, capped = (_Rules(ledger, periods, segments, x) for x in (False, True))
    is_shop = ledger.is_shop
    names = ["bg_nbd"] * is_shop + [*_SIMPLE_RULES]
    judged: list[dict[str, Array]] = []
    trials = []

    def by_cell(values: Array) -> Array:
        return sums(cells, values, size + 1)[:size]

    def by_repeats(origin: int, counted: Array, limit: int) -> dict[str, Array]:
        if not is_shop:
            return {}
        from gamepay_cli.money.repeats import repeat_revenue

        return {"bg_nbd": by_cell(repeat_revenue(ledger, origin, counted, limit))}

    for view in walk(ledger, ledger.revenues, [*_origins(ledger, days), end], days):
        origin, limit = view.origin, min(days, _seen_days(ledger, view.origin))
        counted = np.r_[ledger.revenue_known[origin:], np.zeros(days, bool)][:days]
        if not (counted.any() and limit > 1):
            continue
        values, by_chance = _expected(view, counted, limit)
        ages = origin - np.arange(origin)
        is_open = np.isin(np.arange(size) // count, periods[:origin][ages < limit])
        is_open &= by_cell(ledger.born < origin) > 0
        repeats = by_repeats(origin, counted, limit)
        corrected_rules = repeats | capped.guesses(origin, counted, limit)
        found = {
            "cell": np.arange(size),
            "model": by_cell(values),
            "by_chance": by_cell(by_chance),
            "so_far": plain.so_far(origin, limit),
            "came": plain.came(origin, end, limit),
            "capped": capped.came(origin, end, limit),
            **repeats,
            **plain.guesses(origin, counted, limit),
            **{f"capped {name}": x for name, x in corrected_rules.items()},
        }
        judged.append(found := {name: x[is_open] for name, x in found.items()})
        totals = [round(float((found["so_far"] + found[x]).sum()), 2) for x in ("model", "came")]
        shares = _top_shares(ledger, origin, limit, values)
        trials.append(
            Trial(shift(ledger.start, origin), limit, int(is_open.sum()), *totals, *shares)
        )

    def pooled(name: str) -> Array:
        return np.concatenate([np.zeros(0), *(found[name] for found in judged)])

    model, came = pooled("model"), pooled("capped")
    rules = {x: pooled(f"capped {x}") for x in names}
    # Cohorts that are judged together share their season, so they count for less than their number.
    weeks = (end - (trials[0].as_of - ledger.start).days) / 7 if trials else 0
    independent = min(len(np.unique(pooled("cell"))), weeks * np.sqrt(count))
    plain_test = Backtest(model, {x: pooled(x) for x in names}, pooled("came"))
    corrected, total = Backtest(model, rules, came), (pooled("so_far") + pooled("came")).sum()
    judgement = verdict(plain_test, corrected, total, independent, is_even=is_shop)
    rule, weight = judgement.rule, judgement.weight
    blends = corrected.blended(rule, weight)
    by_chance = pooled("by_chance") * ratio(blends, model, 1)
    spread = Spread.learnt(blends, by_chance, pooled("came"), independent)

    seen, every_day = _seen_days(ledger, end), np.ones(days, bool)
    values, by_chance = _expected(view, every_day, days)
    within = _expected(view, every_day, max(seen, 1))[0] if seen < days else values
    ahead = end, every_day, max(min(seen, days), 1)

    def blended(by_model: Array, by_rule: Array) -> Array:
        scales = weight + (1 - weight) * ratio(by_rule, by_cell(by_model), 1)
        return np.asarray(by_model * np.r_[scales, 1][cells])

    by_rule, beyond = (by_repeats(*ahead) | capped.guesses(*ahead))[rule], values - within
    if rule == "bg_nbd" and seen < days:  # No simple rule reaches past the logs.
        beyond = blended(beyond, by_repeats(end, every_day, days)[rule] - by_rule)
    coming = blended(within, by_rule) + beyond
    players, when, amounts = ledger.revenue_rows()
    counts = when - ledger.born[players] < days
    unlogged, lumps = _unlogged(ledger, view, days)
    return Values(
        ledger=ledger,
        days=days,
        seen_days=seen,
        revenue=sums(players[counts], amounts[counts], len(ledger.ids)),
        coming=coming,
        unlogged=unlogged,
        by_chance=by_chance * ratio(coming, values) + lumps,
        extrapolated=beyond,
        spread=spread,
        view=view,
        verdict=judgement,
        trials=trials,
    )


def _expected(view: View, counted: Array, age_limit: int) -> tuple[Array, Array]:
    """Each player's revenue from all streams, and its variance by chance."""
    totals = [outlook.totals(counted, age_limit) for outlook in view.outlooks]
    variances = [x.variances(total) for x, total in zip(view.outlooks, totals, strict=True)]
    return np.sum(totals, 0), np.sum(variances, 0)


def _top_shares(ledger: Ledger, origin: int, age_limit: int, expected: Array) -> list[float]:
    """How well the young players of a past day were ranked: by the model, and by their revenue."""
    players, when, amounts = ledger.revenue_rows()
    amounts = amounts * (when - ledger.born[players] < age_limit) * ledger.revenue_known[when]
    is_young = (ledger.born < origin) & (origin - ledger.born < age_limit) & ~ledger.is_veteran
    so_far, came = (
        sums(players, amounts * x, len(expected))[is_young] for x in (when < origin, when >= origin)
    )
    if not (came := came.clip(0)).any():
        return [0.0, 0.0]
    return [round(top_share(came, x, 10), 4) for x in (expected[is_young], so_far)]


def _unlogged(ledger: Ledger, view: View, days: int) -> tuple[Array, Array]:
    """What missing days are likely to have brought, less what they do show, and its variance."""
    found, variances = np.zeros((2, len(ledger.ids)))
    for stream, outlook in zip(ledger.revenues, view.outlooks, strict=True):
        if not stream.known.all():
            likely, when = outlook.unlogged(stream.known, days), stream.days
            shown = ~stream.known[when] & (when - ledger.born[stream.players] < days)
            found += likely - sums(stream.players[shown], stream.amounts[shown], len(found))
            variances += likely * outlook.lump
    return found, variances


def _seen_days(ledger: Ledger, origin: int) -> int:
    reached = ledger.installs[1:, :origin].sum(0).cumsum()
    if not reached[-1]:
        return 0
    return origin - int(np.searchsorted(reached, min(_ENOUGH_PLAYERS, reached[-1] / 10)))


def _origins(ledger: Ledger, days: int) -> list[int]:
    """The days of the backtests: evenly over the later logs."""
    end = ledger.days
    first = max(ledger.settled + LEAST_DAYS, end // 3, end - max(2 * days, 168))
    origins = range(end - (14 if end - first >= 28 and days > 7 else 7), first - 1, -7)
    origins = origins[:: max(-(-len(origins) // _MOST_BACKTESTS), 1)]
    return [x for x in origins if ledger.revenue_known[:x].sum() >= LEAST_DAYS]
