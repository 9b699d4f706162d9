"""Exports in, clean tables out: plan the partitions, run each, then publish them together."""

import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from shutil import copyfileobj
from typing import Any

from gamepay_cli.errors import UsageError
from gamepay_cli.progress import log
from gamepay_cli.readers.discovery import InputFile, find_files, single_file
from gamepay_cli.readers.mapping import check_field_names, listed
from gamepay_cli.readers.source import Source, short_hash
from gamepay_cli.schemas import TABLES
from gamepay_cli.stages.ingest_ledger import Ledger, Outcome, Version
from gamepay_cli.stages.ingest_money import require_one_currency, stored_repeats
from gamepay_cli.stages.ingest_parts import write_rejects, write_slices
from gamepay_cli.stages.ingest_reading import ReadFile, read_files
from gamepay_cli.stages.job import Job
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
        ledger = Ledger(job.workspace, job.runner, [file.address for file in files if file.stamp])
        changed = [file for file in files if job.force or not ledger.is_loaded(file)]
        read = read_files(job.runner, changed, staging, Forgotten.load(job.workspace.storage))
        if changes and read:
            outcomes = _store(job, changes, ledger, read)
        else:
            require_one_currency({code: one.file.name for one in read for code in one.currencies})
            outcomes = [Outcome() for _ in read]
    repeats = sum(result.repeats for one in read for result in one.results)
    if not dry_run and any(part.table == "payments" for one in read for part in one.slices()):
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
    job: Job, changes: Transaction, ledger: Ledger, read: Sequence[ReadFile]
) -> list[Outcome]:
    entries, slices = [], {}
    for one in read:
        own = one.slices()
        version = Version.of(one, own)
        address = one.file.address if one.file.stamp else f"{short_hash(repr(version.slices))}/-"
        wanted = set(ledger.lacks(address, version))
        wanted |= ledger.stored.keys() & version.slices if job.force else set()
        slices.update({it.key: it for it in own if it.key in wanted and it.key not in slices})
        entries.append((address, version, one.file.source.reload))
    written = write_slices(job.runner, changes.staging, slices.values())
    ledger.stage(changes.staging, written, {address: version for address, version, _ in entries})
    outcomes = [ledger.enter(*entry) for entry in entries]
    require_one_currency(ledger.currencies())
    write_rejects(job.runner, changes, read)
    parts = [part for stored in ledger.stored.values() for part in stored]
    versions = {address: vars(version) for address, version in ledger.versions.items()}
    job.workspace.tables.replace(changes, parts, versions)
    for one, outcome in zip(read, outcomes, strict=True):
        _warn_of(one, outcome, ledger)
    return outcomes


def _warn_of(read: ReadFile, outcome: Outcome, ledger: Ledger) -> None:
    """Say so wherever a changed file could have been meant another way."""
    name, is_auto = read.file.name, read.file.source.reload == "auto"
    kept = sum(part.rows for key in outcome.kept for part in ledger.stored.get(key, ()))
    if kept and is_auto:
        log.warning(
            "%s has moved on, so %s of its earlier rows were kept. If it is a correction "
            "of all that it ever held, load it with --reload replace.",
            name,
            f"{kept:,}",
        )
    if outcome.replaced > 2 * outcome.added and is_auto:
        log.warning(
            "%s was taken as a correction, with %s rows fewer than before. "
            "If it is meant to add to its earlier rows, use --reload append.",
            name,
            f"{outcome.replaced - outcome.added:,}",
        )
    if read.file.table == "payments" and read.columns and "amount" not in read.mapping:
        unused = read.partitions[0].target.unused(read.columns, read.mapping)
        if unused and "amount" not in {*read.file.source.map, *read.file.source.set}:
            log.warning(
                "%s has no amounts, so every row is a purchase. If one of %s holds them, "
                "add --map amount=COLUMN.",
                name,
                listed(unused),
            )


def _describe(read: ReadFile, outcome: Outcome) -> dict[str, Any]:
    rows: Counter[str] = Counter({read.file.table: 0})
    slices = read.slices()
    for one in slices:
        rows[one.table] += one.rows
    days = [one.day for one in slices if one.day]
    return {
        "path": read.file.name,
        "table": read.file.table,
        "rows": dict(rows),
        "first_day": min(days, default=None),
        "last_day": max(days, default=None),
        "mapping": {name: "+".join(used) for name, used in read.mapping.items()},
        "unused_columns": read.partitions[0].target.unused(read.columns, read.mapping),
        "added_rows": outcome.added,
        "replaced_rows": outcome.replaced,
        "rejected_rows": read.bad_rows,
    }


def _stray_rows(tables: Tables, warn: bool) -> int:
    if not tables.rows_per_day("events", "matches"):
        return 0
    span = tables.span()
    if span.stray_rows and warn:
        log.warning(
            "Rows dated far from the rest: %s, on %s. They are stored, but do not move the "
            "default cut-offs.",
            f"{span.stray_rows:,}",
            listed([str(day) for day in span.stray_days], 4),
        )
    return span.stray_rows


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
