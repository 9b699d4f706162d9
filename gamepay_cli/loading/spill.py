"""The first pass of a load, in a worker: parses partitions, and stages their rows by day.

A big piece of a day is written as the part that it will be. Small ones wait in memory for more of
their day. Those that stay small go to a spill file, and the second pass joins them, so that an
unsorted file does not become thousands of tiny parts.
"""

import io
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import accumulate, count, pairwise
from typing import Any

import polars as pl

from gamepay_cli.errors import DataError
from gamepay_cli.loading.draft import STAGED, DailyRows
from gamepay_cli.plurals import counted
from gamepay_cli.readers import limits
from gamepay_cli.readers.partitions import Findings, Partition
from gamepay_cli.readers.rows import PartitionReader, read_together
from gamepay_cli.schemas import SNAPSHOT_TABLES, TABLES, TIME, respelled
from gamepay_cli.workspace.forgotten import Forgotten
from gamepay_cli.workspace.layout import REJECTS
from gamepay_cli.workspace.mentions import ID_COLUMNS
from gamepay_cli.workspace.storage import Storage
from gamepay_cli.workspace.tables import Part, Run, write_runs
from gamepay_cli.workspace.transaction import Staging

MIN_PART_ROWS = 25_000
HELD_BYTES = 160 << 20

_FEW_ROWS = 2_000


@dataclass(frozen=True)
class Piece:
    """Rows of one table and day, as a span of bytes in a spill file."""

    table: str
    day: date | None
    rows: int
    name: str
    span: range
    part: Part | None = None
    """The finished part, for a piece that was big enough to need no spill file."""
    frame: pl.DataFrame | None = None
    """The rows themselves, while a load on one machine has room for them."""

    def read(self, staging: Storage) -> pl.DataFrame:
        if self.frame is not None:
            return self.frame
        return pl.read_ipc_stream(staging.read_span(self.name, self.span))


class HeldRows:
    """Gathers one partition's rows of one table by day. `name` is unique in the load."""

    def __init__(self, staging: Storage | None, table: str, name: str) -> None:
        self._staging, self._table = staging, table
        self._names = (f"{name}-{number}" for number in count())
        self._days: dict[date | None, list[pl.DataFrame]] = defaultdict(list)
        self._bytes = 0.0
        self.pieces: list[Piece] = []

    def add(self, batch: DailyRows) -> None:
        for day, rows in batch:
            if rows.height >= MIN_PART_ROWS:
                self._put({day: rows}, 1)
            else:
                self._days[day].append(rows)
        if any(len(run) < MIN_PART_ROWS for run in batch.days.values()):
            self._bytes += batch.rows.estimated_size()  # A slice keeps all of its batch alive.
        if self._bytes > HELD_BYTES:
            self.release(spills=True)

    def release(self, spills: bool) -> None:
        """Writes all that is held. Unless it `spills`, even the smallest day becomes a part."""
        small = {}
        for day, frames in self._days.items():
            if (rows := concat_rows(self._table, frames)).height >= MIN_PART_ROWS:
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
        batch = {next(self._names): DailyRows(concat_rows(self._table, list(days.values())), runs)}
        self.pieces += put_aside(self._staging, self._table, batch, part_rows)[0]


def concat_rows(table: str, frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Joins rows of one table, whose attributes may differ."""
    if len(frames) == 1:
        return frames[0]
    if not TABLES[table].keeps_attributes:
        return pl.concat(frames)
    rows, fields = pl.concat(frames, how="diagonal"), TABLES[table].fields
    return rows[[*fields, *sorted(set(rows.columns) - set(fields))]]


def put_aside(
    staging: Storage | None, table: str, batches: Mapping[str, DailyRows], part_rows: float
) -> list[list[Piece]]:
    """Writes batches of the same columns as pieces, under names that are unique in the load.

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
    stays = not written and isinstance(staging, Staging) and staging.reserve(batch.size)
    for day, run in batch.days.items():
        start, part = buffer.tell(), written.get((day, STAGED + name))
        frame = batch.rows.slice(run.start, len(run)) if staging and not part else None
        if staging and frame is not None and not stays:
            packing: Any = "uncompressed" if staging.is_local else "lz4"
            frame.write_ipc_stream(buffer, compression=packing)
        span = range(start, buffer.tell())
        pieces.append(Piece(table, day, len(run), file, span, part, frame if stays else None))
    if staging and buffer.tell():
        staging.write_bytes(file, buffer.getbuffer())
    return pieces


@dataclass(frozen=True)
class SpillTask:
    """One partition for a worker to read."""

    partition: Partition
    name: str
    staging: Storage | None
    """Where to write. None in a dry run."""
    forgotten: Forgotten
    partitions: int
    """How many its file has. If they are many, the second pass joins their small pieces."""


@dataclass
class Spilled:
    """What a worker made of one partition."""

    findings: Findings
    pieces: list[Piece] = field(default_factory=list)
    rejects: list[Piece] = field(default_factory=list)
    lines: int = 0
    """The partition's number of lines, to place the bad rows of later ones."""
    bad_rows: int = 0


def spill(tasks: Sequence[SpillTask]) -> dict[str, Spilled]:
    """Reads one partition, or several that pass `may_join`. Returns the results by task name."""
    small = read_together([task.partition for task in tasks]) if tasks[1:] else {}
    results: dict[str, Spilled] = {}
    waiting: dict[str, dict[str, DailyRows]] = defaultdict(dict)
    for place, task in enumerate(tasks):
        if place in small:
            table, (rows, findings) = task.partition.target.table, small[place]
            results[task.name] = Spilled(findings)
            waiting[table][task.name] = _as_stored(task, table, rows, findings)
        else:
            results[task.name] = _spill_alone(task)
    for table, group in waiting.items():
        named = {f"{name}-{table}-0": rows for name, rows in group.items()}
        for name, pieces in zip(group, put_aside(tasks[0].staging, table, named, 1), strict=True):
            results[name].pieces = pieces
    return results


def _spill_alone(task: SpillTask) -> Spilled:
    partition, reader = task.partition, PartitionReader(task.partition)
    result, held = Spilled(reader.findings), dict[str, HeldRows]()
    for number, (table, rows, faults) in enumerate(reader):
        if faults.height:
            result.bad_rows += faults.height
            if result.bad_rows > partition.source.max_bad_rows:
                raise DataError(_too_many(partition, faults, result.bad_rows))
            rejects = DailyRows.of(_respelled(task, faults.drop("value"))).without(task.forgotten)
            named = {f"{task.name}-bad-{number}": rejects}
            result.rejects += put_aside(task.staging, REJECTS, named, math.inf)[0]
        if (daily := _as_stored(task, table, rows, result.findings)).days:
            if table not in held:
                held[table] = HeldRows(task.staging, table, f"{task.name}-{table}")
            held[table].add(daily)
    for group in held.values():
        group.release(spills=task.partitions > 2)
        result.pieces += group.pieces
    result.lines = reader.lines
    return result


def _as_stored(task: SpillTask, table: str, rows: pl.DataFrame, findings: Findings) -> DailyRows:
    """The rows as they are to be stored."""
    rows, source = _respelled(task, rows), task.partition.source
    if table == "events":
        names = rows["event"] if rows.height < _FEW_ROWS else rows["event"].unique()
        findings.event_names.update(filter(None, names.to_list()))
        check_event_names(task.partition.file.name, len(findings.event_names))
    if table == "payments" and not (source.has_vendor or source.map.get("updated_at")):
        # A shop's own `updated_at` would let a refund's row delete its purchase.
        rows = rows.with_columns(pl.lit(None, TIME).alias("updated_at"))
    if task.partition.file.table in SNAPSHOT_TABLES and rows.height:
        # Only what differs from the stored rows is written by day, and years of sign-ups are many.
        times = rows["time"].dt.date()
        findings.days.update(day for day in (times.min(), times.max()) if isinstance(day, date))
        rows = task.forgotten.drop(rows)
        return DailyRows(rows, {None: range(rows.height)})
    return DailyRows.of(rows).without(task.forgotten)


def _respelled(task: SpillTask, rows: pl.DataFrame) -> pl.DataFrame:
    """Applies `--ids`, after dropping players who were forgotten under the file's spelling."""
    if not (spelling := task.partition.source.ids):
        return rows
    rows = task.forgotten.drop(rows)
    return rows.with_columns(respelled(ids, spelling) for ids in rows if ids.name in ID_COLUMNS)


def check_event_names(file: str, count: int) -> None:
    if count > limits.EVENT_NAMES:
        raise DataError(
            f"{file} has more than {limits.EVENT_NAMES:,} distinct event names, which is the "
            "limit. Is that column an id? Name another with --map event=COLUMN, or none with "
            "--map event=."
        )


def _too_many(partition: Partition, faults: pl.DataFrame, count: int) -> str:
    advice = "To set bad rows aside instead, add --max-bad-rows N."
    if allowed := partition.source.max_bad_rows:
        rows = counted(count, "bad row")
        advice = f"The file has at least {rows}, and --max-bad-rows is {allowed:,}."
    return f"{partition.describe(faults)} {advice}"
