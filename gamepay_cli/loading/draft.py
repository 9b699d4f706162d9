"""The tables as they will be when a load is committed, and ways to group and compare parts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import count, groupby, pairwise
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.periods import shift
from gamepay_cli.schemas import SNAPSHOT_TABLES, TABLES
from gamepay_cli.workspace.digest import added
from gamepay_cli.workspace.forgotten import Forgotten
from gamepay_cli.workspace.loaded_files import DAY, SECOND, UNDATED, Period
from gamepay_cli.workspace.storage import Storage
from gamepay_cli.workspace.tables import (
    Part,
    Run,
    in_one_read,
    microseconds,
    read_parts,
    write_runs,
)

K = TypeVar("K")
T = TypeVar("T")
STAGED = "spill-"
"""How the name of a part starts until the load names it for good."""
TableDay = tuple[str, date | None]

_BYTES_AT_ONCE = 4 << 20

LOGS = tuple(table for table in TABLES if table not in SNAPSHOT_TABLES)
"""The tables of what happened: all but `players`, `guilds` and `friends`."""

MICROSECONDS = pl.col("time").to_physical().fill_null(UNDATED[0])


@dataclass(frozen=True)
class DailyRows:
    """Rows in order of their day, and otherwise as they came."""

    rows: pl.DataFrame
    days: Mapping[date | None, range]

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "DailyRows":
        days = microseconds(rows) // DAY
        if (days[1:] < days[:-1]).any():
            # numpy sorts 16-bit keys by radix.
            keys = (days - days.min()).astype(np.min_scalar_type(np.ptp(days)))
            order = np.argsort(keys, kind="stable")
            rows, days = rows.rechunk()[order], days[order]
        cuts = [0, *(np.flatnonzero(days[1:] != days[:-1]) + 1).tolist(), len(days)]
        return cls(rows, {_date(int(days[a])): range(a, b) for a, b in pairwise(cuts) if a < b})

    @property
    def size(self) -> int:
        """About its bytes in memory, where each text also has a view of 16."""
        texts = self.rows.dtypes.count(pl.String())
        return int(self.rows.estimated_size()) + 16 * texts * self.rows.height

    def without(self, forgotten: Forgotten) -> "DailyRows":
        """Drops forgotten players. A day that loses all of its rows is still one of the days."""
        if not forgotten:
            return self
        kept = DailyRows.of(forgotten.drop(self.rows))
        return replace(kept, days={day: kept.days.get(day, range(0)) for day in self.days})

    def __iter__(self) -> Iterator[tuple[date | None, pl.DataFrame]]:
        return ((day, self.rows.slice(run.start, len(run))) for day, run in self.days.items())


@dataclass(frozen=True)
class PartFiles:
    """Reads a part wherever it lies, and writes new ones to staging. Workers are handed one."""

    workspace: Storage
    staging: Storage

    def read(self, part: Part, columns: Sequence[str] | None = None) -> pl.DataFrame:
        storage = self.staging if _is_staged(part) else self.workspace
        return read_parts(storage, part.table, [part], columns)

    def read_many(self, parts: Sequence[Part]) -> Iterator[tuple[list[Part], pl.DataFrame]]:
        """Parts of one table, a few at a time, with their rows in the same order."""
        for is_staged, alike in groupby(parts, _is_staged):
            storage = self.staging if is_staged else self.workspace
            for batch in in_one_read(list(alike), _BYTES_AT_ONCE):
                yield batch, read_parts(storage, batch[0].table, batch)


class Draft:
    """The parts that some tables will have, by the label of the load that gave them."""

    def __init__(self, files: PartFiles, stored: Sequence[Part]) -> None:
        self.files = files
        self._stored = stored
        self._parts: defaultdict[str, dict[Part, None]] = defaultdict(dict)
        self._stems = (f"{STAGED}draft-{number}" for number in count())
        self.add(stored)

    def parts(self, labels: Iterable[str] | None = None) -> list[Part]:
        """The parts with some labels, or all."""
        chosen = list(self._parts) if labels is None else labels
        return [part for label in chosen for part in self._parts.get(label, ())]

    def add(self, parts: Iterable[Part]) -> None:
        for part in parts:
            self._parts[part.source][part] = None

    def remove(self, parts: Iterable[Part]) -> None:
        for part in parts:
            self._parts[part.source].pop(part, None)

    def write(self, table: str, label: str, rows: pl.DataFrame) -> list[Part]:
        """Stage rows as a part for each day. They are not yet added."""
        daily, stem = DailyRows.of(rows), next(self._stems)
        runs = [Run(day, stem, run) for day, run in daily.days.items()]
        return write_runs(self.files.staging, table, label, daily.rows, runs) if runs else []

    def damaged(self, parts: Iterable[Part]) -> list[Part]:
        return [x for x in parts if not (_is_staged(x) or self.files.workspace.is_whole(x.file))]

    def finish(self, rewrite: bool) -> list[Part]:
        """Returns every part that the catalog is to list.

        Rows that were taken out and came again keep their stored parts, so that no stage goes stale
        over them, unless those are to be rewritten.
        """
        parts = self.parts()
        staged = [part for part in parts if _is_staged(part)]
        kept = [part for part in parts if not _is_staged(part)]
        if not rewrite:
            gone = set(self._stored).difference(kept)
            reused, staged = _reusing([part for part in self._stored if part in gone], staged)
            kept += reused
        return kept + staged


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def by_place(parts: Iterable[Part]) -> dict[TableDay, list[Part]]:
    return grouped(parts, lambda part: (part.table, part.day))


def slices(parts: Iterable[Part]) -> list[list[Part]]:
    """The parts that each load gave for each table and day."""
    return list(grouped(parts, lambda part: (part.table, part.day, part.source)).values())


def signature(parts: Sequence[Part]) -> tuple[TableDay, int]:
    """A key that is equal for parts of one table and day that hold the same rows."""
    return (parts[0].table, parts[0].day), added(part.digest for part in parts)


def rows_in(parts: Iterable[Part]) -> int:
    return sum(part.rows for part in parts)


def part_numbers(parts: Sequence[Part]) -> NDArray[np.int64]:
    """For each row of some parts that are read in order, the place of its part among them."""
    return np.repeat(np.arange(len(parts)), [part.rows for part in parts])


def _is_staged(part: Part) -> bool:
    return f"/{STAGED}" in part.file.name


def _reusing(gone: Sequence[Part], staged: Sequence[Part]) -> tuple[list[Part], list[Part]]:
    """Stored parts in the place of staged ones with the same rows, and the other staged ones."""
    groups = (*by_place(gone).values(), *slices(gone))
    spare = {signature(parts): parts for parts in groups}
    reused: dict[Part, str] = {}
    rest = []
    for parts in slices(staged):
        same = spare.get(signature(parts), [])
        if {x.known for x in same} == {x.known for x in parts} and reused.keys().isdisjoint(same):
            reused |= dict.fromkeys(same, parts[0].source)
        else:
            rest += parts
    return [replace(part, source=label) for part, label in reused.items()], rest


def _date(day: int) -> date | None:
    return None if day == UNDATED[0] // DAY else shift(date(1970, 1, 1), day)


def ids_of(table: str) -> list[str]:
    """Whom a row is about: its player, and the match, guild or friend."""
    return [name for name in TABLES[table].required if name != "time"]


def keys_of(table: str, rows: pl.DataFrame, columns: Iterable[str]) -> list[pl.Series]:
    """What tells a log's rows of one time apart: their ids or, of costs, their attributes."""
    if table != "costs":
        return [rows[name] for name in ids_of(table)]
    return [
        all_values(rows, ["time", *sorted({*columns} - TABLES[table].fields.keys())]).alias("key")
    ]


def filled(parts: Iterable[Part]) -> set[str]:
    return {name for part in parts for name in part.filled}


def has_fractions(parts: Iterable[Part]) -> bool:
    """Whether times are finer than seconds."""
    return any(time % SECOND for part in parts for time in part.period)


def all_values(rows: pl.DataFrame, columns: Iterable[str]) -> pl.Series:
    """A hash of each row's values in these columns. One that the rows lack counts as empty text."""
    values = (name if name in rows else pl.lit(None, pl.String).alias(name) for name in columns)
    return rows.select(values).hash_rows()


def hull(periods: Iterable[Period]) -> Period:
    """The period from the first dated row to the last."""
    times = [time for period in periods if period != UNDATED for time in period] or UNDATED
    return min(times), max(times)


def overlapping(period: Period, others: Sequence[Period]) -> list[Period]:
    return [(first, last) for first, last in others if first <= period[1] and last >= period[0]]
