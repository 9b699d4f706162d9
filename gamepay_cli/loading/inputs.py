"""Lists the files of a load, and finds what the catalog remembers of each.

A pipe or a query is first written to a file that workers can read.
"""

import os
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from shutil import copyfileobj

from gamepay_cli.databases.address import DatabaseAddress
from gamepay_cli.errors import UsageError
from gamepay_cli.job import Job
from gamepay_cli.loading.draft import LOGS
from gamepay_cli.progress import log
from gamepay_cli.readers.rows import vendor_of
from gamepay_cli.readers.source import RELOAD_RULES, Source
from gamepay_cli.readers.sources.databases import database_address
from gamepay_cli.readers.sources.discovery import InputFile, find_files, single_file
from gamepay_cli.readers.sources.queries import Fetch, write_rows
from gamepay_cli.schemas import TABLES
from gamepay_cli.workspace.loaded_files import LoadedFile, key_of, short_hash
from gamepay_cli.workspace.storage import Storage

DROPPING_RULES = ("days", "replace")
"""The rules that drop rows which the new files do not have."""
FEW_ROWS = 10


@dataclass(frozen=True)
class Input:
    """A file of this load."""

    file: InputFile
    key: str
    """A hash of its address, as in the catalog. Empty for a pipe, which goes by its content."""
    rule: str
    """Its --reload, or `mirror` for a log that a cursor keeps in step with its database."""
    before: LoadedFile | None = None
    fetch: Fetch | None = None
    """What was asked of the database, for a query with a cursor."""

    @cached_property
    def is_unchanged(self) -> bool:
        before, file = self.before, self.file
        return bool(
            before and file.stamp and (before.stamp, before.options) == (file.stamp, self.options)
        )

    @property
    def options(self) -> str:
        return _options_of(self.file.table, self.file.source)

    @property
    def has_new_flags(self) -> bool:
        """Whether it was loaded with other flags, apart from those that say what it replaces."""
        if not self.before:
            return False
        source = replace(self.file.source, source=self.before.source)
        alike = (_options_of(self.file.table, replace(source, reload=x)) for x in RELOAD_RULES)
        return self.before.options not in alike


def _options_of(table: str, source: Source) -> str:
    """A hash of a file's table and flags."""
    return short_hash(f"{table} {source.fingerprint}")


class LoadHistory:
    """The catalog's entries of loaded files, as this load changes them."""

    def __init__(self, files: Iterable[LoadedFile]) -> None:
        self._files = {_identity(file): file for file in files}
        self._by_key = defaultdict(list)
        for file in self._files.values():
            self._by_key[file.key].append(file)

    def __iter__(self) -> Iterator[LoadedFile]:
        """Yields the files, oldest load first."""
        return iter(list(self._files.values()))

    def before(self, key: str, table: str, source: str | None) -> LoadedFile | None:
        """What a file was before this load. It may have gained or lost its --source since."""
        known = [file for file in self._by_key.get(key, ()) if file.table in (table, None)]
        fitting = [file for file in known if file.source == source]
        return next(iter(fitting or [f for f in known if not (f.source and source)]), None)

    def recognise(self, inputs: Sequence[Input]) -> list[Input]:
        """Gives each input its earlier entry. No two are taken for one earlier file."""
        found = [self.before(one.key, one.file.table, one.file.source.source) for one in inputs]
        matched: dict[LoadedFile, int] = {}
        for number, (one, before) in enumerate(zip(inputs, found, strict=True)):
            if before and (before not in matched or before.source == one.file.source.source):
                matched[before] = number
        return [
            replace(one, before=before if before and matched[before] == number else None)
            for number, (one, before) in enumerate(zip(inputs, found, strict=True))
        ]

    def other_readings(self, inputs: Sequence[Input]) -> list[str]:
        """Notes on files that were loaded into another table or source, maybe by mistake."""
        named = {one.before for one in inputs}
        return [
            f"{one.file.name} was loaded into {other.table} before, and those rows stay. If that "
            f"was a mistake, load it with --table {other.table} --where false --reload replace"
            + (f" --source {other.source}." if other.source else ".")
            for one in inputs
            for other in self._by_key.get(one.key, ())
            if not one.before and other not in named
        ]

    def of_source(self, name: str, table: str) -> list[LoadedFile]:
        """A source's files. One that was given no --source is a source by itself, named by path."""
        return [file for file in self if file.table == table and name in (file.source, file.name)]

    def record(self, before: LoadedFile | None, now: LoadedFile, is_latest: bool = True) -> None:
        if before and (is_latest or _identity(before) != _identity(now)):
            self._files.pop(_identity(before), None)
        self._files[_identity(now)] = now

    def is_outdated(self, file: LoadedFile, listed: Collection[str]) -> bool:
        """Whether a snapshot has a later version, or a later file of its table is among these."""
        files = list(self._files)
        later = files[files.index(_identity(file)) + 1 :]
        return file.ties == "" or any(x in listed and table == file.table for x, table, _ in later)

    def forget_cursors(self, keys: Collection[str]) -> None:
        for file in (file for file in self if file.key in keys and file.cursor) if keys else ():
            self.record(None, replace(file, cursor=None, day_sums=()))

    def forget_content(self, labels: Collection[str]) -> None:
        """Marks loads whose rows are gone, so that a file that brings them again is no copy."""
        for identity, file in self._files.items():
            if file.label in labels:
                self._files[identity] = replace(file, content="")


def _identity(file: LoadedFile) -> tuple[str, str | None, str | None]:
    return file.key, file.table, file.source


def gather(
    job: Job, sources: Sequence[Source], history: LoadHistory, spool: Storage
) -> tuple[list[Input], list[str]]:
    """Lists each file once for each table and --source, and the names of those left out.

    The last source that names a file gives its flags. Pipes and queries are written to `spool`.
    """
    inputs: dict[tuple[str, str, str | None], Input] = {}
    unrecognised: list[str] = []
    for source in sources:
        if address := database_address(source):
            found = [_queried(address, source, history, spool, job.force)]
        elif _is_pipe(source.path):
            found = [Input(_piped(source, spool), "", source.reload)]
        else:
            files, unnamed = find_files(source, job.workspace.storage.address)
            found = [Input(file, key_of(file.address), _rule(file)) for file in files]
            unrecognised += unnamed
        _check_field_names(source, {one.file.table for one in found})
        for one in found:
            identity = one.key or one.file.address, one.file.table, one.file.source.source
            _refuse_two_readings(inputs.get(identity), one)
            inputs[identity] = one
    skipped = sorted(set(unrecognised) - {one.file.name for one in inputs.values()})
    recognised = history.recognise(list(inputs.values()))
    if skipped:
        is_first = not any(one.before for one in recognised)
        may_be_data = any(
            x in Path(name).name.lower() for name in skipped for x in {*TABLES} - {"ads"}
        )
        (log.warning if is_first or may_be_data else log.info)(
            "Not loaded, since the name gives no table or no known format: %s. "
            "Load such a file with `gamepay ingest FILE --table NAME`.",
            ", ".join(skipped[:5]) + (f" and {len(skipped) - 5:,} more" if skipped[5:] else ""),
        )
    return recognised, skipped


def _check_field_names(source: Source, tables: Collection[str]) -> None:
    """Refuse a field in --map or --set that none of a source's tables has."""
    known = [name for table in sorted(tables) for name in TABLES[table].fields]
    known += ["left_at"] if "matches" in tables else []
    if source.refund_where and "payments" not in tables and not source.has_vendor:
        raise UsageError("--refund-where is for payments. Add --table payments, or leave it out.")
    if vendor := vendor_of(source):
        exports = vendor.exports
        tables = {rule.table for export in exports for rule in export.rules}
        known = [name for export in exports for name in export.columns]
    if not any(TABLES[table].keeps_attributes for table in tables):
        for name in sorted({*source.map, *source.set} - set(known)):
            raise UsageError(
                f"{name} is not a field of {' or '.join(sorted(tables))}. The field comes first, "
                f"as in --map player_id=COLUMN, and is one of {', '.join(dict.fromkeys(known))}."
            )


def _rule(file: InputFile) -> str:
    """A file's --reload. A Delta table's log says which rows it holds, so it replaces its rows."""
    return "replace" if file.members and file.source.reload == "auto" else file.source.reload


def _refuse_two_readings(first: Input | None, second: Input) -> None:
    if first and first.file.is_alone and second.file.is_alone and first.options != second.options:
        raise UsageError(
            f"Two sources read {first.file.name} into {first.file.table} with other flags. Give "
            "each a --source name, or remove one."
        )


def _spool_file(spool: Storage) -> str:
    """The address of a new, empty file for the rows of a pipe or query."""
    return spool.locate(spool.write_bytes(f"piped-{os.urandom(16).hex()}", b"").name)


def _is_pipe(path: str) -> bool:
    return path == "-" or ("://" not in path and Path(path).is_fifo())


def _piped(source: Source, spool: Storage) -> InputFile:
    """Copies a pipe to a file. That has no stamp, so it is always read."""
    if source.path == "-" and sys.stdin.isatty():
        raise UsageError("`-` reads standard input, but nothing is piped into it.")
    address = _spool_file(spool)
    with ExitStack() as stack:
        is_named = source.path != "-"
        pipe = stack.enter_context(Path(source.path).open("rb")) if is_named else sys.stdin.buffer
        copyfileobj(pipe, stack.enter_context(spool.fs.open(address, "wb")))
    name = source.path if is_named else "standard input"
    return replace(single_file(source, address, name), stamp="")


def _queried(
    address: DatabaseAddress, source: Source, history: LoadHistory, spool: Storage, force: bool
) -> Input:
    """Writes a query's rows to a file: for a log with a cursor, only the days that changed."""
    source = replace(source, path=address.shown if address.file else "query")
    key = key_of(f"{address.place} {' '.join(str(source.query).split())}")
    table = single_file(source, path := _spool_file(spool), address.shown).table
    before, options = history.before(key, table, source.source), _options_of(table, source)
    if force or source.reload == "replace" or (before and before.options != options):
        before = None
    with spool.fs.open(path, "wb") as handle:
        fetch = write_rows(address, source, table, before, handle)
    file = replace(single_file(source, path, address.shown), stamp="")
    if not fetch or table not in LOGS:
        return Input(file, key, source.reload)
    rules = {"auto": "mirror", "days": "mirror", "append": "merge"}
    return Input(file, key, rules.get(source.reload, source.reload), fetch=fetch)
