"""The files of a load once they are read, each with the catalog entry that it will get."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from gamepay_cli.job import Job
from gamepay_cli.loading.draft import LOGS, Draft, hull, rows_in
from gamepay_cli.loading.inputs import DROPPING_RULES, FEW_ROWS, Input, LoadHistory
from gamepay_cli.loading.reading import ReadFile, write_parts
from gamepay_cli.periods import midnight, shift, span_of
from gamepay_cli.plurals import counted
from gamepay_cli.progress import log
from gamepay_cli.readers.source import Source
from gamepay_cli.readers.sources.streams import Stream
from gamepay_cli.workspace.loaded_files import (
    DAY,
    SECOND,
    UNDATED,
    LoadedFile,
    Period,
    content_of,
    is_intraday,
)
from gamepay_cli.workspace.storage import Storage
from gamepay_cli.workspace.tables import Part, microseconds

_NEVER = 2**62


@dataclass
class RowCounts:
    """What loading one file did to the tables, in rows."""

    added: int = 0
    already_stored: int = 0
    replaced: int = 0
    set_aside: int = 0
    repeats: int = 0
    """Rows that repeat a transaction of the same export, or restate another file's."""
    merged: int = 0
    """Rows of a snapshot that share their key with another of the same load."""


@dataclass(eq=False)
class NewFile:
    """A file of this load, once it is read."""

    input: Input
    read: ReadFile
    parts: list[Part]
    """Its staged parts of events, payments and matches."""
    snapshots: list[Part]
    now: LoadedFile
    """The catalog entry that it will have."""
    is_read_again: bool
    """Whether it is the file that was loaded before, so that any other rows are due to flags."""
    is_forced: bool
    drops_oldest: bool = False
    """Whether its query has lost its first few rows."""
    counts: RowCounts = field(default_factory=RowCounts)

    @property
    def before(self) -> LoadedFile | None:
        """Its catalog entry from an earlier load."""
        return self.input.before

    @property
    def rule(self) -> str:
        return self.input.rule

    @property
    def flags(self) -> Source:
        return self.input.file.source

    @property
    def label(self) -> str:
        return self.now.label

    @property
    def is_complete(self) -> bool:
        """Whether it cannot have been cut off: it was loaded before, or a Delta log lists it."""
        return self.is_read_again or bool(self.input.file.members)

    @property
    def replaces_source(self) -> bool:
        return self.rule in DROPPING_RULES and self.now.source is not None

    def snapshot_parts(self, table: str) -> list[Part]:
        return [part for part in self.snapshots if part.table == table]

    def count_snapshot(self, rows: int, keys: int, differing: int, replacing: int) -> None:
        self.counts.merged += rows - keys
        self.counts.already_stored += max(keys - differing, 0)
        self.counts.replaced += replacing

    def take_label(self, label: str) -> None:
        self.now = replace(self.now, label=label)
        self.parts = [replace(part, source=label) for part in self.parts]
        self.snapshots = [replace(part, source=label) for part in self.snapshots]


def new_files(
    job: Job,
    history: LoadHistory,
    inputs: Sequence[Input],
    read: Sequence[ReadFile],
    staging: Storage,
) -> Iterator[NewFile]:
    """Writes the parts of files that were read, and describes each file for the catalog."""
    parts = write_parts(job.runner, staging, read)
    for one, file, rows in zip(inputs, read, parts, strict=True):
        counts = RowCounts()
        if one.fetch and one.fetch.days is not None:
            # Days next to those are fetched too where a zone may move rows across midnight.
            counts.already_stored = sum(x.rows for x in rows if x.day not in one.fetch.days)
            rows = [part for part in rows if part.day in one.fetch.days]
        now = _described(one, file, rows)
        is_same = one.has_new_flags and _begins_alike(one)
        if not one.key:
            one = replace(one, before=history.before(now.key, one.file.table, now.source))
        is_read_again = _is_same_file(one, now, is_same)
        logs, snapshots = ([x for x in rows if (x.table in LOGS) == y] for y in (True, False))
        yield NewFile(one, file, logs, snapshots, now, is_read_again, job.force, counts=counts)


def log_parts(files: Iterable[NewFile]) -> list[Part]:
    return [part for one in files for part in one.parts]


def _is_same_file(one: Input, now: LoadedFile, begins_alike: bool) -> bool:
    if not one.before or one.fetch:
        return False
    has_same_rows = now.content == one.before.content and not one.file.source.query
    has_same_stamp = bool(now.stamp) and now.stamp == one.before.stamp
    return has_same_rows or has_same_stamp or begins_alike


def _begins_alike(one: Input) -> bool:
    """Whether a file begins with the bytes that it began with at its last load."""
    length, checksum = one.before.beginning if one.before else (0, 0)
    with Stream(next(iter(one.file.members), one.file)).open() as handle:
        return length > 0 and zlib.crc32(handle.read(length)) == checksum


def _described(one: Input, read: ReadFile, parts: Sequence[Part]) -> LoadedFile:
    content = content_of((part.table, part.digest) for part in parts)
    return LoadedFile(
        key=one.key or content,
        table=one.file.table,
        name=one.file.name,
        stamp=one.file.stamp,
        options=one.options,
        content=content,
        label=content,
        periods=_periods(parts),
        source=one.file.source.source,
        beginning=read.whole.stream.beginning,
        ids=one.file.source.ids,
        other_players=one.file.source.other_players,
        currencies=tuple(sorted(read.findings.currencies)),
        is_provisional=one.file.source.format == "ga4" and is_intraday(one.file.address),
        cursor=one.fetch.cursor if one.fetch else None,
        day_sums=one.fetch.day_sums if one.fetch else (),
    )


def _periods(parts: Sequence[Part]) -> tuple[Period, ...]:
    """The periods that a file covers. A few rows from a wrong clock do not stretch them."""
    rows: Counter[date] = Counter()
    for part in parts:
        rows.update({part.day: part.rows} if part.day else {})
    stray = span_of(rows).stray_days if rows else ()
    dated = [hull(part.period for part in parts if part.day not in stray)] if rows else []
    return *dated, *([UNDATED] if any(part.day is None for part in parts) else [])


def set_fetched_periods(one: NewFile, logs: Draft) -> None:
    """Sets the periods of a query with a cursor, in which rows that it lacks were deleted.

    They start at its first row, because a database that purges old rows takes no history away.
    """
    fetch, before = one.input.fetch, one.before
    if not fetch or one.rule == "replace":
        return
    if fetch.days is None or not fetch.first_day:
        start = hull(one.now.periods)[0] if one.parts else _NEVER
    elif fetch.first_day in fetch.days:
        days = {shift(fetch.first_day, offset) for offset in (-1, 0, 1)}
        starts = (part.period[0] for part in one.parts if part.day in days)
        start = min(starts, default=_start_of(fetch.first_day))
    else:
        start = _start_of(fetch.first_day)
    if before and one.input.has_new_flags:
        first = hull(part.period for part in logs.parts(before.labels))[0]
        start = first if 0 < start - first < DAY else start  # It may be another --timezone.
    is_mirror = one.rule == "mirror" and one.flags.reload == "auto"
    if is_mirror and (oldest := _few_older_rows(one, logs, start)):
        start, one.drops_oldest = UNDATED[0], True
        log.warning(
            "%s no longer has its %s, now set aside. If it purges old rows, load it once with "
            "--reload append to put them back, and from then on with --reload days.",
            *(one.now.name, counted(oldest, "oldest row")),
        )
    periods = [(_start_of(day), _start_of(day) + DAY - 1) for day in sorted(fetch.days or ())]
    periods = [(start, _NEVER)] if fetch.days is None else periods
    kept = tuple((max(first, start), last) for first, last in periods if last >= start)
    one.now = replace(one.now, periods=kept)


def _few_older_rows(one: NewFile, logs: Draft, start: int) -> int:
    """The stored rows from before the query's first, if they are too few to be a purge."""
    if not (one.before and one.input.fetch):
        return 0
    stored, days = logs.parts(one.before.labels), one.input.fetch.days
    older = [part for part in stored if part.period[0] < start]
    if len(older) >= FEW_ROWS or any(days is not None and x.day not in days for x in older):
        return 0
    times = (microseconds(logs.files.read(part, ["time"])) for part in older)
    count = sum(int((values < start).sum()) for values in times)
    return count if count < FEW_ROWS and 2 * count <= rows_in(stored) else 0


def _start_of(day: date) -> int:
    return int(midnight(day).timestamp()) * SECOND
