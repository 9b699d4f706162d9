"""Rows put aside by day.

A big piece of a day is written as the part that it will be. Small ones wait in memory for more of
their day. Those that stay small go to a spill file, and the second pass joins them, so that an
unsorted file does not become thousands of tiny parts.
"""

import io
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import accumulate, count, pairwise
from typing import Any

import numpy as np
import polars as pl

from gamepay_cli.periods import shift
from gamepay_cli.schemas import TABLES
from gamepay_cli.workspace.forgotten import Forgotten
from gamepay_cli.workspace.loaded_files import DAY, UNDATED
from gamepay_cli.workspace.storage import Storage
from gamepay_cli.workspace.tables import Part, Run, microseconds, write_runs

OWN_PART_ROWS = 25_000
HELD_BYTES = 160 << 20
STAGED = "spill-"
"""How the name of a part starts until the load names it for good."""


@dataclass(frozen=True)
class Piece:
    """Rows of one table and day, as a span of bytes in a spill file."""

    table: str
    day: date | None
    rows: int
    name: str
    span: range
    part: Part | None = None
    """In place of those bytes, the finished part."""

    def read(self, staging: Storage) -> pl.DataFrame:
        data = staging.read_span(self.name, self.span)
        return pl.read_ipc_stream(data)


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

    def without(self, forgotten: Forgotten) -> "DailyRows":
        """A day that loses all of its rows is still one of the file's days."""
        if not forgotten:
            return self
        kept = DailyRows.of(forgotten.drop(self.rows))
        return replace(kept, days={day: kept.days.get(day, range(0)) for day in self.days})

    def __iter__(self) -> Iterator[tuple[date | None, pl.DataFrame]]:
        return ((day, self.rows.slice(run.start, len(run))) for day, run in self.days.items())


class HeldRows:
    """Takes the batches of one partition and table. `name` is unique in the load."""

    def __init__(self, staging: Storage | None, table: str, name: str) -> None:
        self._staging, self._table = staging, table
        self._names = (f"{name}-{number}" for number in count())
        self._days: dict[date | None, list[pl.DataFrame]] = defaultdict(list)
        self._bytes = 0.0
        self.pieces: list[Piece] = []

    def add(self, batch: DailyRows) -> None:
        for day, rows in batch:
            if rows.height >= OWN_PART_ROWS:
                self._put({day: rows}, 1)
            else:
                self._days[day].append(rows)
        if any(len(run) < OWN_PART_ROWS for run in batch.days.values()):
            self._bytes += batch.rows.estimated_size()  # A slice keeps all of its batch alive.
        if self._bytes > HELD_BYTES:
            self.release(spills=True)

    def release(self, spills: bool) -> None:
        """Unless it `spills`, even the smallest day becomes a part."""
        small = {}
        for day, frames in self._days.items():
            if (rows := joined(self._table, frames)).height >= OWN_PART_ROWS:
                self._put({day: rows}, 1)
            else:
                small[day] = rows
        if small:
            self._put(small, math.inf if spills else 1)
        self._days.clear()
        self._bytes = 0

    def _put(self, days: Mapping[date | None, pl.DataFrame], part_rows: float) -> None:
        cuts = pairwise(accumulate((rows.height for rows in days.values()), initial=0))
        runs = {day: range(*cut) for day, cut in zip(days, cuts, strict=True)}
        batch = {next(self._names): DailyRows(joined(self._table, list(days.values())), runs)}
        self.pieces += put_aside(self._staging, self._table, batch, part_rows)[0]


def joined(table: str, frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Rows of one table, whose attributes may differ."""
    if len(frames) == 1:
        return frames[0]
    if not TABLES[table].keeps_attributes:
        return pl.concat(frames)
    rows, fields = pl.concat(frames, how="diagonal"), TABLES[table].fields
    return rows[[*fields, *sorted(set(rows.columns) - set(fields))]]


def put_aside(
    staging: Storage | None, table: str, batches: Mapping[str, DailyRows], part_rows: float
) -> list[list[Piece]]:
    """The pieces of batches that have the same columns, and names that are unique in the load.

    A piece of `part_rows` or more becomes a part. Without `staging`, nothing is written.
    """
    starts = accumulate((batch.rows.height for batch in batches.values()), initial=0)
    runs = [
        Run(day, STAGED + name, range(start + run.start, start + run.stop))
        for (name, batch), start in zip(batches.items(), starts, strict=False)
        for day, run in batch.days.items()
        if len(run) >= part_rows
    ]
    parts: Sequence[Part] = ()
    if staging and runs:
        rows = pl.concat(batch.rows for batch in batches.values())
        parts = write_runs(staging, table, "", rows, runs)
    written = {(run.day, run.stem): part for run, part in zip(runs, parts, strict=False)}
    return [_pieces(staging, table, name, batch, written) for name, batch in batches.items()]


def _pieces(
    staging: Storage | None,
    table: str,
    name: str,
    batch: DailyRows,
    written: Mapping[tuple[date | None, str], Part],
) -> list[Piece]:
    buffer, file, pieces = io.BytesIO(), f"spill/{name}", []
    for day, run in batch.days.items():
        start, part = buffer.tell(), written.get((day, STAGED + name))
        if staging and not part:
            packing: Any = "uncompressed" if staging.is_local else "lz4"
            batch.rows.slice(run.start, len(run)).write_ipc_stream(buffer, compression=packing)
        pieces.append(Piece(table, day, len(run), file, range(start, buffer.tell()), part))
    if staging and buffer.tell():
        staging.write_bytes(file, buffer.getbuffer())
    return pieces


def _date(day: int) -> date | None:
    return None if day == UNDATED[0] // DAY else shift(date(1970, 1, 1), day)
