"""The ingested tables: Parquet parts by UTC day, and the catalog that lists them."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import date
from itertools import accumulate, groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.errors import DataError, StageError
from gamepay_cli.periods import Span, midnight, span_of, whole_days
from gamepay_cli.plurals import counted
from gamepay_cli.schemas import TABLES, TEXT, TIME
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.digest import digest_of, row_digests
from gamepay_cli.workspace.forgotten import Forgotten
from gamepay_cli.workspace.loaded_files import UNDATED, LoadedFile, Period
from gamepay_cli.workspace.storage import Storage, StoredFile
from gamepay_cli.workspace.transaction import Transaction

BYTES_PER_READ = 32 << 20
_SMALL_PART = 16 << 10
"""Parts of fewer bytes on average, such as years of daily sign-ups, are kept once they are read."""
_VARIED = ("player_id", "friend_id", "match_id", "transaction_id", "time", "value", "duration")
"""Columns for which a dictionary would cost more time than it saves space."""
_REMEDY = "Load its source again with `ingest --force`."


@dataclass(frozen=True)
class Part:
    """One file: rows of one table and one day (None for rows with no time) from one load."""

    file: StoredFile
    table: str
    day: date | None
    source: str
    """The label of the load, by which a `LoadedFile` knows its rows."""
    rows: int
    filled: tuple[str, ...]
    """The columns that hold at least one value."""
    digest: int = 0
    period: Period = UNDATED
    known: date | None = None
    """The `known_at` of all its rows. None in other tables, and while there are no logs."""


class Run(NamedTuple):
    """The rows of a frame that make one part."""

    day: date | None
    stem: str
    rows: range


def write_part(
    staging: Storage, table: str, day: date | None, source: str, stem: str, rows: pl.DataFrame
) -> Part:
    """Write rows that already have the table's schema. `stem` must be unique within the day."""
    return write_runs(staging, table, source, rows, [Run(day, stem, range(rows.height))])[0]


def write_runs(
    staging: Storage, table: str, source: str, rows: pl.DataFrame, runs: Iterable[Run]
) -> list[Part]:
    """Write a part for each run of a frame's rows."""
    columns, gapped = rows.columns, {x.name for x in rows if x.has_nulls() or not rows.height}
    # From one chunk, the bytes are the same however many threads made the rows.
    whole = rows.rechunk().to_arrow()
    options = {
        "use_dictionary": [column for column in columns if column not in _VARIED],
        "column_encoding": {"time": "DELTA_BINARY_PACKED"},
        "compression": {column: "none" if column == "time" else "snappy" for column in columns},
        "write_statistics": False,
    }
    compared = [column for column in columns if column != "known_at"]
    known_at = rows.get_column("known_at", default=None)
    digests, times, parts = row_digests(whole.select(compared)), microseconds(rows), []
    for day, stem, run in runs:
        piece, name = whole.slice(run.start, len(run)), layout.part(table, day, stem)
        file = staging.write_table(name, piece, **options)
        filled = tuple(x for x in compared if x not in gapped or piece[x].null_count < len(run))
        digest, period = digests[run.start : run.stop].sum(), _period(times[run.start : run.stop])
        known = _known(known_at, run.start)
        parts.append(Part(file, table, day, source, len(run), filled, int(digest), period, known))
    return parts


def part_of(
    file: StoredFile, table: str, day: date | None, source: str, rows: pl.DataFrame
) -> Part:
    """Describe the rows that a file holds."""
    known = _known(rows.get_column("known_at", default=None), 0)
    rows = rows.drop("known_at", strict=False)
    filled = tuple(column.name for column in rows if column.null_count() < rows.height)
    digest, period = digest_of(rows.to_arrow()), _period(microseconds(rows))
    return Part(file, table, day, source, rows.height, filled, digest, period, known)


def _known(known_at: pl.Series | None, row: int) -> date | None:
    moment = known_at[row] if known_at is not None and len(known_at) else None
    return moment.date() if moment else None


def _period(times: NDArray[np.int64]) -> Period:
    return (int(times.min()), int(times.max())) if len(times) else UNDATED


def microseconds(rows: pl.DataFrame) -> NDArray[np.int64]:
    """Each row's time, or that of `UNDATED`."""
    if "time" not in rows.columns:
        return np.full(rows.height, UNDATED[0])
    times: NDArray[np.int64] = rows["time"].to_numpy().view(np.int64)
    return np.maximum(times, UNDATED[0])  # To numpy, a null is the least integer.


def read_parts(
    storage: Storage, table: str, parts: Sequence[Part], columns: Sequence[str] | None = None
) -> pl.DataFrame:
    """The rows of some parts, in no stated order. `columns` are fields, or their attributes."""
    return pl.concat(read_pieces(storage, table, parts, columns), rechunk=False)


def read_pieces(
    storage: Storage, table: str, parts: Sequence[Part], columns: Sequence[str] | None = None
) -> Iterator[pl.DataFrame]:
    """The rows of some parts, a few parts at a time. There is always at least one piece."""
    schema = _schema(table, parts, columns)
    if not parts:
        yield pl.DataFrame(schema=schema)
    for batch in in_one_read(parts, BYTES_PER_READ):
        files = [part.file for part in batch]
        contents = storage.for_each(lambda file: storage.read_checked(file, _REMEDY), files)
        scan = pl.scan_parquet(
            contents, schema=schema, missing_columns="insert", extra_columns="ignore"
        )
        if "known_at" in schema:
            # The catalog's date stands, so a part can be dated without being written again.
            known = pl.Series([part.known and midnight(part.known) for part in batch], dtype=TIME)
            places = np.repeat(np.arange(len(batch)), [part.rows for part in batch])
            yield scan.collect().with_columns(known_at=known.gather(places))
        else:
            yield scan.collect()


def in_one_read(parts: Sequence[Part], size: int) -> Iterator[list[Part]]:
    """Batches of parts of about `size` bytes. A read costs more than a few hundred rows do."""
    batches = (total // size for total in accumulate(part.file.size for part in parts))
    for _, batch in groupby(zip(batches, parts, strict=True), itemgetter(0)):
        yield [part for _, part in batch]


def _schema(
    table: str, parts: Sequence[Part], columns: Sequence[str] | None
) -> dict[str, pl.DataType]:
    fields = TABLES[table].fields
    attributes = sorted({name for part in parts for name in part.filled} - fields.keys())
    every = fields | dict.fromkeys(attributes, TEXT)
    return {name: every[name] for name in columns} if columns else every


def fingerprint(parts: Iterable[Part]) -> str:
    """A hash that changes when the content of the parts does."""
    contents = sorted((str(part.day), part.file.size, part.file.crc32) for part in parts)
    return hashlib.sha256(repr(contents).encode()).hexdigest()[:16]


class Tables:
    """The tables, as the catalog listed them when this object was made."""

    def __init__(self, storage: Storage, catalog: Mapping[str, Any]) -> None:
        self._storage = storage
        self._held: dict[str, pl.DataFrame] = {}
        catalog = {"files": [], "commits": 0, **catalog}
        self._list([_from_json(entry) for entry in catalog["parts"]])
        self._span: Span | None = None
        self.sources = [LoadedFile.from_json(entry) for entry in catalog["files"]]
        """The files that were loaded, oldest load first."""
        self.commits: int = catalog["commits"]
        """How often the catalog was written. It keeps the names of new parts from old ones."""

    def _list(self, parts: Iterable[Part]) -> None:
        self.all_parts = list(parts)
        self._by_table: dict[str, list[Part]] = defaultdict(list)
        for part in self.all_parts:
            self._by_table[part.table].append(part)
        self._fingerprints: dict[tuple[str, date | None, date | None], str] = {}
        self._rows_per_day: dict[tuple[str, ...], dict[date, int]] = {}

    def with_parts(self, parts: Iterable[Part]) -> "Tables":
        """The tables that other parts would make. They must lie in the workspace to be read."""
        other = copy(self)
        other._list(parts)
        other._span = None
        return other

    def without(self, hidden: Collection[Part]) -> "Tables":
        """The same catalog as if these parts had not been loaded, but with the same span."""
        names = {part.file.name for part in hidden}
        other = self.with_parts(part for part in self.all_parts if part.file.name not in names)
        other._span = self.span() if self.logged_days() else None
        return other

    @property
    def id_spelling(self) -> str | None:
        """The `--ids` that files were loaded with, and so that a user's lists must be read with."""
        return max((file.ids for file in self.sources if file.ids), default=None)

    def parts(self, table: str, start: date | None = None, end: date | None = None) -> list[Part]:
        """A table's parts for the days [start, end), and its undated ones."""
        start, end = start or date.min, end or date.max
        return [x for x in self._by_table.get(table, ()) if x.day is None or start <= x.day < end]

    def read(
        self,
        table: str,
        start: date | None = None,
        end: date | None = None,
        columns: Sequence[str] | None = None,
    ) -> pl.DataFrame:
        """A table's rows for the days [start, end), and its undated ones."""
        parts = self.parts(table, start, end)
        if sum(part.file.size for part in parts) >= _SMALL_PART * len(parts):
            return read_parts(self._storage, table, parts, columns)
        if new := [part for part in parts if part.file.name not in self._held]:
            rows = read_parts(self._storage, table, new)
            for part, end_row in zip(new, accumulate(part.rows for part in new), strict=True):
                self._held[part.file.name] = rows.slice(end_row - part.rows, part.rows)
        held = pl.concat((self._held[part.file.name] for part in parts), how="diagonal")
        return held[list(_schema(table, parts, columns))].rechunk()

    def pieces(
        self, table: str, start: date, end: date, columns: Sequence[str]
    ) -> Iterator[pl.DataFrame]:
        """A table's rows for the days [start, end), a few parts at a time."""
        return read_pieces(self._storage, table, self.parts(table, start, end), columns)

    def fingerprint(self, table: str, start: date | None = None, end: date | None = None) -> str:
        if (key := (table, start, end)) not in self._fingerprints:
            self._fingerprints[key] = fingerprint(self.parts(*key))
        return self._fingerprints[key]

    def rows_per_day(self, *tables: str) -> dict[date, int]:
        if tables not in self._rows_per_day:
            counts: defaultdict[date, int] = defaultdict(int)
            for part in (part for table in set(tables) for part in self.parts(table)):
                if part.day:
                    counts[part.day] += part.rows
            self._rows_per_day[tables] = dict(sorted(counts.items()))
        return self._rows_per_day[tables].copy()

    def contents(self) -> dict[str, dict[str, Any]]:
        """The rows and the first and last day of each table that has any."""
        found = {}
        for table in TABLES:
            if parts := self.parts(table):
                days = self.rows_per_day(table)
                found[table] = {
                    "rows": sum(part.rows for part in parts),
                    "first_day": min(days, default=None),
                    "last_day": max(days, default=None),
                }
        return found

    def filled(self) -> set[tuple[str, str]]:
        """Each table and column that holds a value."""
        kinds = {(part.table, part.filled) for part in self.all_parts}
        return {(table, column) for table, columns in kinds for column in columns}

    def logged_days(self) -> dict[date, int]:
        """Each day's rows of events and matches or, where there are none at all, of payments."""
        return self.rows_per_day("events", "matches") or self.rows_per_day("payments")

    def span(self) -> Span:
        """The whole days that the logs cover."""
        if self._span:
            return self._span
        counts = self.logged_days()
        if not counts:
            raise DataError(
                f"{self._storage.address} holds no events or matches. Load some with "
                "`gamepay ingest PATH`, or name another workspace with -w."
            )
        logs = ("events", "matches") if self.rows_per_day("events", "matches") else ("payments",)
        days = ([(x.day, x.rows, x.period[1]) for x in self.parts(t) if x.day] for t in logs)
        self._span = whole_days(span_of(counts), days)
        return self._span

    def replace(
        self, changes: Transaction, parts: Iterable[Part], sources: Iterable[LoadedFile]
    ) -> None:
        """Make these the whole catalog. New parts must have been written to `changes.staging`.

        Each of those gets a name that no part has had, so a late request to delete an earlier
        part cannot hit it.
        """
        staged = set(changes.staging.files(layout.TABLES))
        kept, twins = [], Counter[tuple[str, date | None, int]]()
        for part in sorted(parts, key=lambda part: part.file.name):
            if part.file.name in staged:
                twins[key := (part.table, part.day, part.digest)] += 1
                stem = layout.stem_of_part(part.digest, self.commits + 1, twins[key])
                staged.remove(part.file.name)
                name = layout.part(part.table, part.day, stem)
                part = replace(part, file=changes.adopt(part.file, name))
            kept.append(part)
        if changes.staging.is_local:  # A new folder with nothing else in it is moved in one step.
            changes.staging.for_each(changes.staging.remove, staged)
        names = {part.file.name for part in kept}
        for name in sorted({part.file.name for part in self.all_parts} - names):
            changes.remove(name)
        entries = [_to_json(part) for part in sorted(kept, key=lambda part: part.file.name)]
        files = Forgotten.load(self._storage).out_of_sources(sources)
        catalog = {"commits": self.commits + 1, "files": list(map(vars, files)), "parts": entries}
        changes.write_json(layout.CATALOG, catalog)


def read_catalog(storage: Storage) -> dict[str, Any]:
    """The catalog as it is stored. It may be missing only while there are no parts."""
    remedy = "Restore it from a backup, or rebuild it from the parts with `gamepay repair`."
    if catalog := storage.read_json(layout.CATALOG, remedy):
        return catalog
    parts = sum(map(bool, map(layout.place_of_part, storage.files(layout.TABLES))))
    # A first load that commits meanwhile shows its parts before its catalog.
    if parts and not (storage.exists(layout.JOURNAL) or storage.exists(layout.CATALOG)):
        raise StageError(
            f"{storage.locate(layout.CATALOG)} is missing, beside {counted(parts, 'part')} of "
            f"tables. {remedy}"
        )
    return {"parts": []}


def _to_json(part: Part) -> dict[str, Any]:
    entry = {
        **vars(part),
        "day": part.day and part.day.isoformat(),
        "digest": f"{part.digest:016x}",
        "known": part.known and part.known.isoformat(),
    }
    return {**vars(entry.pop("file")), **entry}


def _from_json(entry: dict[str, Any]) -> Part:
    file = StoredFile(entry["name"], entry["size"], entry["crc32"])
    day = entry["day"] and date.fromisoformat(entry["day"])
    return Part(
        file=file,
        table=entry["table"],
        day=day,
        source=entry["source"],
        rows=entry["rows"],
        filled=tuple(entry["filled"]),
        digest=int(entry["digest"], 16),
        period=tuple(entry["period"]),
        known=entry["known"] and date.fromisoformat(entry["known"]),
    )
