"""Exports in, clean tables out: plan the partitions, run each, then publish them together."""

import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import date
from pathlib import Path
from shutil import copyfileobj
from typing import Any

from gamepay_cli.errors import UsageError
from gamepay_cli.periods import shift
from gamepay_cli.progress import log
from gamepay_cli.readers.discovery import InputFile, find_files, single_file
from gamepay_cli.readers.mapping import check_field_names, listed
from gamepay_cli.readers.source import Source
from gamepay_cli.schemas import TABLES
from gamepay_cli.stages.job import Job
from gamepay_cli.stages.loading.ledger import Ledger, Outcome, address_of
from gamepay_cli.stages.loading.parts import rejects_name, write_rejects
from gamepay_cli.stages.loading.payments import require_one_currency, stored_repeats
from gamepay_cli.stages.loading.reading import ReadFile, read_files
from gamepay_cli.stages.loading.shelf import Shelf
from gamepay_cli.stages.loading.versions import Version
from gamepay_cli.workspace.forgotten import Forgotten
from gamepay_cli.workspace.storage import Storage
from gamepay_cli.workspace.tables import Tables
from gamepay_cli.workspace.transaction import Transaction

__all__ = ["Source", "run"]


def run(job: Job, sources: Sequence[Source], dry_run: bool = False) -> dict[str, Any]:
    """Load the files that are new or have changed: all of them, or on any failure none."""
    with ExitStack() as stack:
        changes = None if dry_run else stack.enter_context(job.workspace.transaction())
        staging = changes.staging if changes else None
        files, skipped = _gather(sources, job.workspace.storage, staging, stack)
        known = {key: Version.from_json(it) for key, it in job.workspace.tables.sources.items()}
        changed = [
            file
            for file in files
            if job.force or file.address not in known or not known[file.address].describes(file)
        ]
        read = read_files(job.runner, changed, staging, Forgotten.load(job.workspace.storage))
        if changes and read:
            outcomes = _store(job, changes, known, files, read)
        else:
            require_one_currency({code: one.file.name for one in read for code in one.currencies})
            outcomes = [Outcome() for _ in read]
    repeats = sum(result.repeats for one in read for result in one.results)
    if not dry_run and any(part.table == "payments" for one in read for part in one.slices):
        repeats += stored_repeats(job)
    return {
        "dry_run": dry_run,
        "files": [_describe(*pair) for pair in zip(read, outcomes, strict=True)],
        "unchanged_files": len(files) - len(changed),
        "skipped_files": skipped,
        "added_rows": sum(outcome.added for outcome in outcomes),
        "replaced_rows": sum(outcome.replaced for outcome in outcomes),
        "rejected_rows": sum(one.bad_rows for one in read),
        "repeated_transactions": repeats,
        "stray_rows": _stray_rows(job.workspace.tables, warn=bool(read)),
        "tables": _contents(job.workspace.tables),
    }


def _gather(
    sources: Sequence[Source], storage: Storage, staging: Storage | None, stack: ExitStack
) -> tuple[list[InputFile], list[str]]:
    """Each file once, as the last source that names it describes it, and those left out."""
    files: dict[str, InputFile] = {}
    strangers: list[str] = []
    for source in sources:
        if _is_pipe(source.path):
            found = [stack.enter_context(_spooled(source, staging, len(files)))]
        else:
            found, unnamed = find_files(source, storage.address)
            strangers += unnamed
        check_field_names(source, {file.table for file in found})
        files.update({file.address: file for file in found})
    skipped = sorted(set(strangers) - {file.name for file in files.values()})
    if skipped:
        log.warning(
            "Not loaded, since the name gives no table or no known format: %s. "
            "Load such a file with `gamepay ingest FILE --table NAME`.",
            ", ".join(skipped[:5]) + (f" and {len(skipped) - 5:,} more" if skipped[5:] else ""),
        )
    return list(files.values()), skipped


def _is_pipe(path: str) -> bool:
    return path == "-" or ("://" not in path and Path(path).is_fifo())


@contextmanager
def _spooled(source: Source, staging: Storage | None, number: int) -> Iterator[InputFile]:
    """A pipe's content as a file that workers can read. It has no stamp: it is always new."""
    if source.path == "-" and sys.stdin.isatty():
        raise UsageError("`-` reads standard input, but nothing is piped into it.")
    with ExitStack() as stack:
        storage = staging or Storage(stack.enter_context(tempfile.TemporaryDirectory()))
        name = storage.write_bytes(f"piped-{number}", b"").name
        pipe = (
            sys.stdin.buffer
            if source.path == "-"
            else stack.enter_context(Path(source.path).open("rb"))
        )
        with storage.fs.open(storage.locate(name), "wb") as spool:
            copyfileobj(pipe, spool)
        shown = "standard input" if source.path == "-" else source.path
        yield replace(single_file(source, storage.locate(name), shown), stamp="")


def _store(
    job: Job,
    changes: Transaction,
    known: Mapping[str, Version],
    files: Sequence[InputFile],
    read: Sequence[ReadFile],
) -> list[Outcome]:
    shelf = Shelf(job.workspace, changes.staging, job.runner)
    ledger = Ledger(known, shelf, [file.address for file in files if file.stamp])
    outcomes = ledger.load(read, job.force)
    require_one_currency(ledger.currencies())
    rejects = {}
    for one, outcome in zip(read, outcomes, strict=True):
        address = address_of(one)
        if address in known and not outcome.kept:
            changes.remove(rejects_name(address, known[address].slices))
        if one.bad_rows:
            rejects[rejects_name(address, ledger.versions[address].slices)] = one
        _warn_of(one.file, outcome)
    write_rejects(job.runner, changes, rejects)
    versions = {address: vars(version) for address, version in ledger.versions.items()}
    job.workspace.tables.replace(changes, shelf.parts(), versions)
    return outcomes


def _warn_of(file: InputFile, outcome: Outcome) -> None:
    """Say so wherever a changed file could have been meant another way."""
    name, is_auto = file.name, file.source.reload == "auto"
    if outcome.kept and is_auto:
        log.warning(
            "%s has moved on, so %s of its earlier rows were kept. If it is a correction "
            "of all that it ever held, load it with --reload replace.",
            name,
            f"{outcome.kept:,}",
        )
    if outcome.replaced > 2 * outcome.added and is_auto:
        log.warning(
            "%s was taken as a correction, with %s rows fewer than before. "
            "If it is meant to add to its earlier rows, use --reload append.",
            name,
            f"{outcome.replaced - outcome.added:,}",
        )


def _describe(read: ReadFile, outcome: Outcome) -> dict[str, Any]:
    rows: Counter[str] = Counter({read.file.table: 0})
    for one in read.slices:
        rows[one.table] += one.rows
    days = [one.day for one in read.slices if one.day]
    return {
        "path": read.file.name,
        "table": read.file.table,
        "rows": dict(rows),
        "first_day": min(days, default=None),
        "last_day": max(days, default=None),
        "mapping": {name: "+".join(used) for name, used in read.mapping.items()},
        "unused_columns": read.unused,
        "added_rows": outcome.added,
        "replaced_rows": outcome.replaced,
        "rejected_rows": read.bad_rows,
    }


def _stray_rows(tables: Tables, warn: bool) -> int:
    """Activity far from the rest of it, and any row dated like a clock that was never set."""
    activity, next_year = tables.rows_per_day("events", "matches"), shift(date.today(), 366)
    rows = {day: activity[day] for day in (tables.span().stray_days if activity else ())}
    for day, count in tables.rows_per_day(*TABLES).items():
        if day.year <= 1970 or day > next_year:
            rows[day] = count
    if rows and warn:
        log.warning(
            "Rows with unlikely dates: %s, on %s. They are stored, but a few such rows do not "
            "move the default cut-offs.",
            f"{sum(rows.values()):,}",
            listed([str(day) for day in sorted(rows)], 4),
        )
    return sum(rows.values())


def _contents(tables: Tables) -> dict[str, dict[str, Any]]:
    contents = {}
    for table in TABLES:
        if parts := tables.parts(table):
            days = [part.day for part in parts if part.day]
            contents[table] = {
                "rows": sum(part.rows for part in parts),
                "first_day": min(days, default=None),
                "last_day": max(days, default=None),
            }
    return contents
