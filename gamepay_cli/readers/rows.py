"""Reads a file: `plan` cuts it into partitions, and a `PartitionReader` turns each into rows.

This is the only module that imports the formats, which it finds by their entries in `FORMATS`.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import polars as pl

from gamepay_cli.readers.batch import FAULTS, Batch, Conventions, UnreadableError
from gamepay_cli.readers.cleaning import Cleaner
from gamepay_cli.readers.column_checks import role_of
from gamepay_cli.readers.format_table import FORMATS, VENDORS
from gamepay_cli.readers.formats import delimited
from gamepay_cli.readers.formats.server_logs import STAYS, is_presence_log, matches_of
from gamepay_cli.readers.mapping import Destination, is_retry_key
from gamepay_cli.readers.nesting import Unnesting, lies_within
from gamepay_cli.readers.partitions import FileFormat, Findings, Partition
from gamepay_cli.readers.row_checks import CUT_SHORT, Placeholders, ends_in_sums, is_cut_short
from gamepay_cli.readers.selection import RowFilter
from gamepay_cli.readers.source import Source
from gamepay_cli.readers.sources.discovery import InputFile
from gamepay_cli.readers.sources.streams import Stream, count, stream_of
from gamepay_cli.readers.vendors import Vendor
from gamepay_cli.schemas import MONEY_TABLES, NUMBER, TABLES, TIME

_SmallFile = tuple[pl.DataFrame, Findings]
_Cleaned = Iterator[tuple[str, pl.DataFrame, pl.DataFrame]]

SMALL_BYTES = 2**18
_PLAIN_TIME = r"^(\d{4}-\d\d-\d\d|[1-9]\d{8}|$)"
"""An ISO time, or a Unix time too large to be a spreadsheet's day number."""
_OTHER_MARKS = r",|\..*\."
"""What could prove a decimal comma, or need the proof of a point."""


def plan(file: InputFile, target: Destination | None = None) -> list[Partition]:
    """Detects a file's format and header, and cuts it into the same partitions on any machine."""
    if file.members:
        return [partition for member in file.members for partition in plan(member)]
    source, vendor = file.source, vendor_of(file.source)
    if source.server_id and file.table == "matches":
        source = replace(source, set={**source.set, "server_id": source.server_id})
    if source.format == "source-log":
        source = replace(source, map={}, time_format=None)
    target = target or Destination.of(file.table, source)
    if vendor:
        target = replace(target, vendor_columns=vendor.required_columns(source))
    whole = Partition(Stream(file), "csv", delimited.FORMAT, target)
    if file.is_in_delta and not file.address.endswith(".parquet"):
        return [whole]
    with whole.naming_the_place():
        stream, start = stream_of(file)
        kind = next(x for x in FORMATS if x not in VENDORS and reader_of(x).detect(stream, start))
        reader: FileFormat = reader_of(kind)
        whole = Partition(stream, kind, reader, target)
        whole, columns = reader.inspect(whole) if reader.inspect else (whole, ())
        has_other_columns = not target.schema.fields.keys() >= {*columns}
        if file.table in ("events", "payments") and has_other_columns and not source.format:
            _refuse_unnamed_export(kind, columns)
        if source.format == "presence" or is_presence_log(target, columns):
            return [replace(whole, target=replace(target, schema=STAYS))]
        return [replace(whole, span=x) for x in reader.spans(whole)] if reader.spans else [whole]


def reader_of(name: str) -> Any:
    """The `FileFormat` or `Vendor` that an entry of `FORMATS` names."""
    return import_module(f"gamepay_cli.readers.{FORMATS[name].module}").FORMAT


def vendor_of(source: Source) -> Vendor | None:
    return reader_of(source.format) if source.format and source.has_vendor else None


def _refuse_unnamed_export(kind: str, columns: Sequence[str]) -> None:
    """Refuses a vendor's export that has no `--format`: no `--map` reads its units and refunds."""
    # Where no rows were found, the columns are those of the page around them, as in `data[].id`.
    names = [*columns, *(name.partition("[].")[2] for name in columns)]
    for name in VENDORS:
        if (vendor := reader_of(name)).is_marked(names):
            raise UnreadableError(
                f"it is an export of {vendor.name}. Add --format {name}, with no --table, and "
                f"--map for the player alone. To read it as a plain table, add --format {kind}."
            )


class PartitionReader:
    """Unnests, filters and cleans a partition. Yields a table's name, good rows and faults."""

    def __init__(self, partition: Partition) -> None:
        source = partition.source
        flags = {"decimal": source.decimal, "date_order": source.date_order}
        given = {name: reading for name, reading in flags.items() if reading}
        self.findings = Findings(Conventions({**partition.settled, **given}))
        self.lines = 0
        self._partition, self._source = partition, source
        self._selection = RowFilter(partition, self.findings)
        self._vendor = vendor_of(source)

    def __iter__(self) -> _Cleaned:
        with self._partition.naming_the_place():
            is_presence = self._partition.target.schema == STAYS
            yield from self._from_stays() if is_presence else self._cleaned()

    def _cleaned(self) -> _Cleaned:
        placeholders = Placeholders(self._source.keep_id, self.findings)
        for raw in self._partition.format.read(self._partition, self._wanted):
            self.lines = raw.last_line
            if raw.is_unfinished and is_cut_short(raw.rows):
                raise UnreadableError(CUT_SHORT, raw.last_line)
            batch, target = self.prepared(raw)
            if self._vendor:
                results = [*self._vendor.read(batch, self.cleaner(target))]
            else:
                results = [(target.table, *self.cleaner(target).clean(self._once(batch)))]
            for table, rows, faults in results:
                yield table, placeholders.without(rows) if table else rows, faults

    def _once(self, batch: Batch) -> Batch:
        """Drops the events that a tracker sent again. Payments have their `transaction_id`."""
        keys = [name for name in batch.rows.columns if is_retry_key(name)]
        if not keys or self._partition.target.table != "events" or batch.items is not None:
            return batch
        read = self._target(batch.rows.columns).mapping(batch.rows.columns).values()
        row = pl.struct(*{*keys, *(name for used in read for name in used)})
        is_new = row.is_first_distinct() | (pl.col(keys[0]).cast(pl.String).fill_null("") == "")
        kept = batch.taking(batch.rows.select(is_new).to_series())
        self.findings.left_out["that were sent again"] += len(batch.lines) - len(kept.lines)
        return kept

    def _from_stays(self) -> _Cleaned:
        stays = [STAYS.empty()]
        for table, rows, faults in self._cleaned():
            stays.append(rows)
            yield table, rows.clear(), faults
        if self.findings.columns and "left_at" not in self.findings.mapping:
            raise UnreadableError("no column gives the leave time. Add --map left_at=COLUMN.")
        for matches in matches_of(pl.concat(stays)):
            yield "matches", matches, pl.DataFrame(schema=FAULTS)

    def prepared(self, batch: Batch) -> tuple[Batch, Destination]:
        """The batch with the columns of the file's folders, unnested and filtered."""
        batch.rows.columns = [_literal(name) for name in batch.rows.columns]
        target, folders = self._target([*batch.rows.columns]), self._partition.file.folders
        batch = batch.with_constants({name: folders[name] for name in target.from_folders})
        return self._selection.apply(self._unnested(batch), target), target

    def cleaner(self, target: Destination) -> Cleaner:
        header = self._partition.header
        is_point_usual = not (header and header.delimiter == ";")
        has_real_nulls = self._partition.format.has_real_nulls
        return Cleaner(target, self.findings, has_real_nulls, is_point_usual, is_plain=True)

    def _target(self, columns: Sequence[str]) -> Destination:
        """The destination with the folders' columns, but for those that the file has too."""
        in_file = {name.lower() for name in columns}
        folders = self._partition.file.folders if columns else {}
        others = tuple(name for name in folders if name.lower() not in in_file)
        return replace(self._partition.target, from_folders=others)

    def _asked(self, columns: Sequence[str]) -> list[str]:
        """The columns that flags or a vendor name, which may lie inside lists or cells."""
        named = self._vendor.paths(self._source) if self._vendor else self._source.map.values()
        parts = [part.strip() for path in named if path not in columns for part in path.split("+")]
        return [*parts, *self._selection.columns(columns)]

    def _unnested(self, batch: Batch) -> Batch:
        of_players = [self._source.map.get(name, "") for name in ("player_id", "friend_id")]
        beside = None if self._vendor else self._is_checked
        return Unnesting(of_players, beside).apply(batch, self._asked(batch.rows.columns))

    def _wanted(self, columns: Sequence[str]) -> list[str]:
        """The columns that a format needs to read, of those that the file has."""
        target = self._target(columns)
        asked = self._asked(columns)
        wanted = [part.strip() for path in asked for part in path.split(",")]
        alike = {name.lower() for name in wanted}
        wanted += [name for name in columns if name.lower() in alike]
        if self._vendor:
            return [*wanted, *self._vendor.paths(self._source)]
        inner = [path for path in {*asked} - {*columns} if lies_within(path, columns)]
        names = [*columns, *target.from_folders]
        mapping = target.mapping([*names, *inner])
        if not self._source.where:
            target.require(names, mapping)
        wanted += filter(self._is_checked, columns)
        return [*wanted, *(column for used in mapping.values() for column in used)]

    def _is_checked(self, column: str) -> bool:
        """Whether a column is read for the checks, even if it gives no field."""
        table = self._partition.target.table
        return is_retry_key(column) or role_of(table, column) is not None


def _literal(name: str) -> str:
    """A column's name, in brackets if polars would take it for a pattern."""
    return f"({name})" if re.fullmatch(r"\s*(\*|\^.*\$)\s*", name) else name


def may_join(whole: Partition) -> bool:
    """Whether a file is small and plain enough for `read_together`."""
    file, target, source = whole.file, whole.target, whole.source
    return (
        file.size <= SMALL_BYTES
        and whole.kind == "csv"
        and whole.span == range(file.size)
        and bool(whole.header and whole.header.names[1:])
        and target.schema == TABLES.get(target.table)
        and not (source.has_vendor or source.where or source.refund_where or source.rate)
        and not any(mark in "".join(source.map.values()) for mark in ".,[")
    )


def read_together(files: Sequence[Partition]) -> dict[int, _SmallFile]:
    """Parses small CSV files of one header as one: a call to polars costs more than their rows.

    Returns those that could be read so, by their place. Each must come out just as it would alone,
    so files are left out if any has a fault, or a column in which some values decide how others are
    read.
    """
    kinds: dict[Hashable, dict[int, Partition]] = defaultdict(dict)
    for place, whole in enumerate(files):
        file = whole.file
        kinds[file.table, repr(whole.header), *file.folders, repr(file.source)][place] = whole
    read: dict[int, _SmallFile] = {}
    for alike in kinds.values():
        with suppress(UnreadableError, OSError):
            read |= dict(_read_alike(alike) if len(alike) > 1 else ())
    return read


def _read_alike(files: dict[int, Partition]) -> Iterator[tuple[int, _SmallFile]]:
    texts = {place: text for place, whole in files.items() if (text := _below_header(whole))}
    first = next(iter(files.values()))
    lines = [text if text.endswith(b"\n") else text + b"\n" for text in texts.values()]
    if not (first.header and lines):
        return
    if not (batch := delimited.read_regular(b"".join(lines), 0, first.header)):
        return
    heights = [count(text, b"\n") for text in lines]
    reader = PartitionReader(first)
    if any(map(is_retry_key, batch.rows.columns)):
        return
    batch, target = reader.prepared(batch)
    row_files = np.repeat(np.arange(len(heights)), heights)
    for name in target.from_folders:
        values = [files[place].stream.file.folders[name] for place in texts]
        column = pl.Series(name, values, pl.String).gather(row_files)
        batch = replace(batch, rows=batch.rows.with_columns(column))
    cleaner = reader.cleaner(target)
    mapping = cleaner.mapping(batch)
    rows, currencies, cells = cleaner.parse(batch, mapping)
    if reader.findings.doubts or any(
        one.flaws or not _is_read_value_by_value(cleaner, name, one.values)
        for name, one in cells.items()
    ):
        return
    for place, (start, stop) in zip(texts, pairwise([0, *accumulate(heights)]), strict=True):
        written, parsed = batch.rows.slice(start, stop - start), rows.slice(start, stop - start)
        is_cut = not texts[place].endswith(b"\n") and is_cut_short(written)
        if not (is_cut or ends_in_sums(written)):
            findings = Findings(Conventions({}), dict(mapping), dict(reader.findings.columns))
            replace(cleaner, findings=findings).check(written, parsed, mapping)
            if target.table in MONEY_TABLES:
                findings.currencies.update(filter(None, currencies[start:stop].to_list()))
            yield place, (Placeholders(target.source.keep_id, findings).without(parsed), findings)


def _below_header(whole: Partition) -> bytes:
    above = whole.header.lines if whole.header else 0
    return b"".join(block for _, block in whole.stream.blocks(whole.span, above))


def _is_read_value_by_value(cleaner: Cleaner, name: str, text: pl.Series) -> bool:
    kind, source = cleaner.target.schema.fields.get(name), cleaner.target.source
    if kind == TIME:
        return bool(source.time_format) or text.str.contains(_PLAIN_TIME).all()
    if kind == NUMBER and not source.decimal:
        return not text.str.contains(_OTHER_MARKS if cleaner.is_point_usual else "[.,]").any()
    return kind is not None
