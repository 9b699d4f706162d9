"""The first pass of a load: one partition is parsed, and its rows are put aside by day.

A big piece of a day is written as the part that it will be. Small ones go to a spill file, and the
second pass joins them, so that an unsorted file does not become thousands of tiny parts.
"""

import io
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date

import polars as pl

from gamepay_cli.errors import DataError
from gamepay_cli.readers import limits
from gamepay_cli.readers.cleaning import Findings
from gamepay_cli.readers.partitions import Partition, Reading
from gamepay_cli.schemas import distinct_payments
from gamepay_cli.workspace.forgotten import Forgotten
from gamepay_cli.workspace.storage import Storage
from gamepay_cli.workspace.tables import Part, write_part

REJECTS = "rejects"
OWN_PART_ROWS = 50_000
_DAY = 86_400 * 10**6


@dataclass(frozen=True)
class Piece:
    """Rows of one table and day, as a span of bytes in a spill file."""

    table: str
    day: date | None
    rows: int
    digest: int
    """The sum of the rows' hashes, so that neither their order nor the cuts matter."""
    period: tuple[int, int] | None
    """The first and last time, in microseconds."""
    name: str
    span: range
    part: Part | None = None
    """In place of those bytes, the finished part."""

    def read(self, staging: Storage) -> pl.DataFrame:
        data = staging.fs.cat_file(staging.locate(self.name), self.span.start, self.span.stop)
        return pl.read_ipc(data)


@dataclass(frozen=True)
class SpillTask:
    partition: Partition
    name: str
    staging: Storage | None
    """None in a dry run."""
    forgotten: Forgotten


@dataclass
class Spilled:
    findings: Findings
    pieces: list[Piece] = field(default_factory=list)
    rejects: list[Piece] = field(default_factory=list)
    event_names: set[str] = field(default_factory=set)
    lines: int = 0
    bad_rows: int = 0
    repeats: int = 0


def spill(task: SpillTask) -> Spilled:
    partition, reading = task.partition, Reading(task.partition)
    source, result = partition.target.source, Spilled(reading.findings)
    for number, (table, rows, faults) in enumerate(reading):
        name = f"spill/{task.name}-{number}"
        if faults.height:
            result.bad_rows += faults.height
            if result.bad_rows > source.max_bad_rows:
                raise DataError(_too_many(partition, faults, result.bad_rows))
            result.rejects += _put_aside(task, f"{name}-bad", REJECTS, faults.drop("value"))
        if table == "events":
            result.event_names.update(rows["event"].unique().drop_nulls())
            check_event_names(partition.stream.file.name, len(result.event_names))
        if table == "payments" and source.format != "ga4" and rows["transaction_id"].count():
            distinct = distinct_payments(rows)
            rows, result.repeats = distinct, result.repeats + rows.height - distinct.height
        if rows.height:
            result.pieces += _put_aside(task, name, table, rows)
    result.lines = reading.lines
    return result


def check_event_names(file: str, count: int) -> None:
    if count > limits.EVENT_NAMES:
        raise DataError(
            f"{file} has more than {limits.EVENT_NAMES:,} distinct event names, which is the "
            "limit. Is that column an id? Name another with --map event=COLUMN, or none with "
            "--map event=."
        )


def _too_many(partition: Partition, faults: pl.DataFrame, count: int) -> str:
    allowed = partition.target.source.max_bad_rows
    if allowed:
        advice = f"The file has at least {count:,} bad rows, and --max-bad-rows is {allowed:,}."
    else:
        advice = "To set bad rows aside instead, add --max-bad-rows N."
    return f"{partition.describe(faults)} {advice}"


def _put_aside(task: SpillTask, name: str, table: str, rows: pl.DataFrame) -> list[Piece]:
    buffer, pieces = io.BytesIO(), []
    for day, all_rows, period in _by_day(rows.rechunk()):
        # Before anyone is left out, so that a day is still recognised after `forget`.
        digest = _digest(all_rows)
        kept, start, part = task.forgotten.drop(all_rows), buffer.tell(), None
        if task.staging and table != REJECTS and kept.height >= OWN_PART_ROWS:
            part = write_part(task.staging, table, day, "", name.replace("/", "-"), kept)
        elif task.staging:
            kept.write_ipc(buffer, compression="lz4")
        span = range(start, buffer.tell())
        pieces.append(Piece(table, day, kept.height, digest, period, name, span, part))
    if task.staging and buffer.tell():
        task.staging.write_bytes(name, buffer.getbuffer())
    return pieces


def _by_day(
    rows: pl.DataFrame,
) -> Iterator[tuple[date | None, pl.DataFrame, tuple[int, int] | None]]:
    """Each day's rows in their order, with their first and last time."""
    if "time" not in rows:
        yield None, rows, None
        return
    days = rows["time"].to_physical() // _DAY
    if days.is_sorted() and not days.has_nulls():
        lengths = days.rle().struct["len"]
        groups = list(map(rows.slice, lengths.cum_sum() - lengths, lengths))
    else:
        keyed = rows.with_columns(days.alias("DAY"))
        groups = keyed.partition_by("DAY", include_key=False)
    for group in groups:
        times = group["time"].to_physical().to_numpy()
        if group["time"].has_nulls():
            yield None, group, None
        else:
            yield group["time"][0].date(), group, (int(times.min()), int(times.max()))


def _digest(rows: pl.DataFrame) -> int:
    seed = zlib.crc32(repr(rows.columns).encode())
    return int(rows.hash_rows(seed).to_numpy().sum())
