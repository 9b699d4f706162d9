"""Exports in, clean tables out: plan the partitions, run each, then publish them together."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import date

from gamepay_cli.engine.id_checks import check_ids
from gamepay_cli.errors import DataError
from gamepay_cli.job import Job
from gamepay_cli.loading.file_checks import check_files
from gamepay_cli.loading.inputs import LoadHistory, gather
from gamepay_cli.loading.load import Load
from gamepay_cli.loading.new_files import RowCounts, new_files
from gamepay_cli.loading.payments import require_one_currency
from gamepay_cli.loading.reading import ReadFile, read_files
from gamepay_cli.periods import shift
from gamepay_cli.progress import log
from gamepay_cli.readers.mapping import listed
from gamepay_cli.readers.source import Source
from gamepay_cli.results import Json
from gamepay_cli.schemas import TABLES
from gamepay_cli.workspace.forgotten import Forgotten
from gamepay_cli.workspace.storage import Storage
from gamepay_cli.workspace.tables import Tables

__all__ = ["LoadSummary", "Source", "loaded", "run"]


@dataclass(frozen=True)
class FileSummary:
    """What one file gave."""

    path: str
    table: str
    rows: dict[str, int]
    """Its number of rows in each table."""
    first_day: date | None
    last_day: date | None
    mapping: dict[str, str]
    unused_columns: list[str]
    rules: list[str]
    """What a vendor's format makes of it."""
    left_out_rows: dict[str, int]
    """How many rows were left out for each reason."""
    added_rows: int
    replaced_rows: int
    rejected_rows: int


@dataclass(frozen=True)
class LoadSummary:
    """What a load did."""

    dry_run: bool
    files: list[FileSummary]
    added_rows: int
    already_stored_rows: int
    replaced_rows: int
    set_aside_rows: int
    rejected_rows: int
    stray_rows: int
    tables: dict[str, Json]
    unchanged_files: int
    skipped_files: list[str]
    repeated_transactions: int


def run(job: Job, sources: Sequence[Source], dry_run: bool = False) -> LoadSummary:
    """Load the files that are new or have changed: all of them, or on any failure none."""
    with loaded(job, sources, dry_run) as summary:
        return summary


@contextmanager
def loaded(job: Job, sources: Sequence[Source], dry_run: bool = False) -> Iterator[LoadSummary]:
    """Load, and after the block warn of ids that do not match, unless it refused for that."""
    summary = _load(job, sources, dry_run)
    warnings = check_ids(job.workspace).warnings if summary.files and not dry_run else []
    try:
        yield summary
    except DataError as refusal:
        warnings = [warning for warning in warnings if warning not in str(refusal)]
        raise
    finally:
        for warning in warnings:
            log.warning("%s", warning)


def _load(job: Job, sources: Sequence[Source], dry_run: bool) -> LoadSummary:
    history = LoadHistory(job.workspace.tables.sources)
    stray_before = _stray_rows(job.workspace.tables)
    with ExitStack() as stack:
        changes = None if dry_run else stack.enter_context(job.workspace.transaction())
        staging = changes.staging if changes else None
        spool = staging or Storage(stack.enter_context(tempfile.TemporaryDirectory()))
        inputs, skipped = gather(job, sources, history, spool)
        changed = [one for one in inputs if job.force or not one.is_unchanged]
        forgotten = Forgotten.load(job.workspace.storage)
        read = read_files(job.runner, [one.file for one in changed], staging, forgotten)
        check_files(read, [one.file.source for one in inputs if one.is_unchanged])
        if changes and read:
            files = list(new_files(job, history, changed, read, changes.staging))
            Load(job, changes, history, {one.key for one in inputs}).store(files)
            row_counts = [one.counts for one in files]
            for note in history.other_readings(inputs)[:1]:
                log.info("%s", note)
        else:
            require_one_currency({c: x.file.name for x in read for c in x.findings.currencies})
            row_counts = [RowCounts() for _ in read]
    stray = _stray_rows(job.workspace.tables)
    if days := [str(day) for day in sorted(stray) if stray[day] > stray_before.get(day, 0)]:
        log.info(
            "Rows with unlikely dates: %s, on %s. They are stored, but a few such rows do not "
            "move the default cut-offs.",
            *(f"{sum(stray.values()):,}", listed(days, 4)),
        )
    return LoadSummary(
        dry_run=dry_run,
        files=list(map(_describe, read, row_counts)),
        added_rows=sum(counts.added for counts in row_counts),
        already_stored_rows=sum(counts.already_stored for counts in row_counts),
        replaced_rows=sum(counts.replaced for counts in row_counts),
        set_aside_rows=sum(counts.set_aside for counts in row_counts),
        rejected_rows=sum(one.bad_rows for one in read),
        stray_rows=sum(stray.values()),
        tables=job.workspace.tables.contents(),
        unchanged_files=len(inputs) - len(changed),
        skipped_files=skipped,
        repeated_transactions=sum(counts.repeats for counts in row_counts),
    )


def _describe(read: ReadFile, counts: RowCounts) -> FileSummary:
    days = read.findings.days.union(day for _, day in read.slices if day)
    return FileSummary(
        path=read.file.name,
        table=read.file.table,
        rows=dict(read.rows),
        first_day=min(days, default=None),
        last_day=max(days, default=None),
        mapping={name: "+".join(used) for name, used in read.findings.mapping.items()},
        unused_columns=read.unused,
        rules=list(read.findings.rules),
        left_out_rows=dict(read.findings.left_out),
        added_rows=counts.added,
        replaced_rows=counts.replaced,
        rejected_rows=read.bad_rows,
    )


def _stray_rows(tables: Tables) -> dict[date, int]:
    """Activity far from the rest of it, and any row dated like a clock that was never set."""
    activity, next_year = tables.rows_per_day("events", "matches"), shift(date.today(), 366)
    rows = {day: activity[day] for day in (tables.span().stray_days if activity else ())}
    for day, count in tables.rows_per_day(*TABLES).items():
        if day.year <= 1970 or day > next_year:
            rows[day] = count
    return rows
