"""How learning and judging go round the days that the logs lack.

Labels come only from horizons that no gap touches. A gap in a window cannot be gone round, so the
model learns from windows that have the same days hidden, and knows what such a window means.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from itertools import groupby
from weakref import WeakKeyDictionary

from gamepay_cli.errors import DataError
from gamepay_cli.gaps import missing_days, starts_late
from gamepay_cli.periods import shift
from gamepay_cli.plurals import counted
from gamepay_cli.settings import Settings, day_ranges
from gamepay_cli.tasks.targets import Target
from gamepay_cli.workspace.tables import Tables

Mask = frozenset[tuple[str, int]]
"""Days of a window that are hidden: each one's table, and how many days before the cut-off."""

_LOGS = ("events", "matches", "payments")
_HOLIDAY = 4
"""The most days in a row on which a shop, whose only log is its payments, is taken to be shut."""
_ENDED = 14
"""Matches that are absent for longer, beside events, have ended, and make no label wrong."""
_HARMLESS_OF_HORIZON = 0.1
_HARMLESS_OF_WINDOW, _MOST_OF_WINDOW = 0.04, 0.6
"""Shares of a window, in which a day counts half for each quarter of the window that it is old."""
_FOUND = WeakKeyDictionary[Tables, dict[date, list["Gap"]]]()


@dataclass(frozen=True)
class Gap:
    """Days in a row that a table lacks."""

    table: str
    first_day: date
    last_day: date
    is_before_start: bool = False
    """Whether the table merely begins later than the logs do."""

    @property
    def days(self) -> list[date]:
        return [shift(self.first_day, n) for n in range((self.last_day - self.first_day).days + 1)]

    def __str__(self) -> str:
        return (
            f"`{self.table}` has far fewer rows than usual on {counted(len(self.days), 'day')}, "
            f"{self.first_day} to {self.last_day}."
        )

    @property
    def advice(self) -> str:
        days = f"{self.first_day}..{self.last_day}"
        return f"Load the missing rows or, if those days were quiet, add --quiet-days {days}."


@dataclass(frozen=True)
class TrainingWindow:
    """Where the model of a cut-off learns, and what is hidden from it there and when it scores."""

    as_of: date
    mask: Mask


@dataclass(frozen=True)
class Calendar:
    """The gaps that show in the logs before `end`, as they bear on one target."""

    tables: Tables
    settings: Settings
    target: Target
    end: date

    @property
    def gaps(self) -> list[Gap]:
        known = _FOUND.setdefault(self.tables, {})
        if self.end not in known:
            known[self.end] = list(_gaps_before(self.tables, self.end))
        quiet = day_ranges(self.settings.quiet_days)
        return [
            gap
            for gap in known[self.end]
            if not all(any(first <= day <= last for first, last in quiet) for day in gap.days)
        ]

    def gaps_in_horizon(self, as_of: date) -> list[Gap]:
        """Those that would make a cut-off's labels wrong. One at the end is cheap to go round."""
        end = shift(as_of, self.settings.horizon)
        labels = {table for table, _ in self.target.labeled_by} & self._needed()
        gaps = [
            gap
            for gap in self.gaps
            if gap.table in labels and gap.first_day < end and gap.last_day >= as_of
            if not (self._is_spare(gap.table) and len(gap.days) > _ENDED)
        ]
        days = {day for gap in gaps for day in gap.days if as_of <= day < end}
        is_harmless = len(days) < _HARMLESS_OF_HORIZON * self.settings.horizon
        return [] if is_harmless and shift(end, -1) not in days else gaps

    def require_labels(self, as_of: date) -> None:
        for gap in self.gaps_in_horizon(as_of):
            raise DataError(f"What happened after {as_of} is not known. {gap} {gap.advice}")

    def whole_cutoffs(self, latest: date) -> Iterator[date]:
        """The cut-offs whose labels are sound, newest first, while a quarter window is logged."""
        first = min(shift(self.tables.span().start, -(-self.settings.window // 4)), latest)
        days = (shift(latest, -back) for back in range((latest - first).days + 1))
        return (day for day in days if not self.gaps_in_horizon(day))

    def backtest_cutoff(self) -> date:
        """Where the procedure that scores at `end` is judged: a horizon before, or before a gap."""
        latest = shift(self.end, -self.settings.horizon)
        for then in (replace(self, end=day) for day in self.whole_cutoffs(latest)):
            # A table that starts late shows no gap until it has started.
            if then.can_score() and not self.gaps_in_horizon(then.require_training_window().as_of):
                return then.end
        return latest

    def mask_at(self, as_of: date) -> Mask:
        """The missing days of a cut-off's window, unless they are too few to matter."""
        ages = ((gap.table, (as_of - day).days) for gap in self.gaps for day in gap.days)
        mask = frozenset(x for x in ages if 0 < x[1] <= self.settings.window)
        return mask if self.weight(mask) >= _HARMLESS_OF_WINDOW else frozenset()

    def reach(self, as_of: date, days: int) -> int:
        """How far back the last `days` days before a cut-off go, if missing ones do not count."""
        missing = {age for table, age in self.mask_at(as_of) if table in self._vital()}
        for age in sorted(missing):
            days += age <= days
        return days

    def is_covered_by(self, mask: Mask, as_of: date) -> bool:
        return self.weight(self.mask_at(as_of) - mask) < _HARMLESS_OF_WINDOW

    def weight(self, mask: Mask) -> float:
        """How much of a window the days are, the latest counting most."""
        window = self.settings.window
        fading = 0.5 ** (4 / window)
        whole = fading * (1 - fading**window) / (1 - fading)
        return float(sum(fading**age for age in sorted({age for _, age in mask})) / whole)

    def training_window(self) -> TrainingWindow | None:
        """For the model that scores at `end`: the latest window that lacks no more than its own.

        Where the logs hold none, it is the one that lacks least. None if no labels are sound.
        """
        latest, mask = shift(self.end, -self.settings.horizon), self.mask_at(self.end)
        best: tuple[float, TrainingWindow] | None = None
        for day in self.whole_cutoffs(latest):
            more = self.mask_at(day) - mask
            loss = self.weight(more | self._unlogged(day) - self._unlogged(latest))
            hidden = mask if self.is_covered_by(mask, day) else mask | more
            if not best or loss < best[0] - _HARMLESS_OF_WINDOW / 2:
                best = loss, TrainingWindow(day, hidden)
            if loss < _HARMLESS_OF_WINDOW or (latest - day).days > 3 * self.settings.window:
                break
        return best[1] if best else None

    def can_score(self) -> bool:
        """Whether there is a window to learn from, and enough of it is left."""
        found = self.training_window()
        hidden = (x for x in found.mask if x[0] in self._vital()) if found else ()
        return bool(found) and self.weight(frozenset(hidden)) <= _MOST_OF_WINDOW

    def require_training_window(self) -> TrainingWindow:
        if (found := self.training_window()) and self.can_score():
            return found
        gap = max(self.gaps, key=lambda gap: (gap.table in self._vital(), len(gap.days)))
        raise DataError(f"Too many days are missing to score at {self.end}. {gap} {gap.advice}")

    def warnings(self) -> list[str]:
        """For each gap of more than a day in the window, or in that of its model."""
        start = shift(self.end, -self.settings.window - self.settings.horizon)
        return [
            f"{gap} They are taken as missing, and not as days on which nobody came. {gap.advice}"
            for gap in self.gaps
            if gap.last_day > gap.first_day >= start and not gap.is_before_start
        ]

    def _vital(self) -> set[str]:
        return {table for table in self._needed() if not self._is_spare(table)}

    def _unlogged(self, as_of: date) -> Mask:
        logged = (as_of - self.tables.span().start).days
        return frozenset(("", age) for age in range(logged + 1, self.settings.window + 1))

    def _needed(self) -> set[str]:
        return {table for any_of in self.target.needs for table, _ in any_of}

    def _is_spare(self, table: str) -> bool:
        return table == "matches" and bool(self.tables.parts("events"))


def _gaps_before(tables: Tables, end: date) -> Iterator[Gap]:
    if not tables.logged_days():
        return
    start = tables.span().start
    logs = {table: rows for table in _LOGS if (rows := tables.rows_per_day(table))}
    for table, rows in logs.items():
        counts = [0] * max((end - start).days, 0)
        for day in (day for day in rows if start <= day < end):
            counts[(day - start).days] = rows[day]
        if late := starts_late(counts):
            yield Gap(table, start, shift(start, late - 1), is_before_start=True)
        for _, run in groupby(enumerate(missing_days(counts)), lambda x: x[1] - x[0]):
            days = [shift(start, day) for _, day in run]
            if len(days) > _HOLIDAY or list(logs) != ["payments"]:
                yield Gap(table, days[0], days[-1])
