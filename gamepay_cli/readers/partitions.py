"""Cuts a file into partitions that can be read apart, and reads one into clean rows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise

import polars as pl

from gamepay_cli.errors import DataError
from gamepay_cli.readers import ga4, json_rows, limits, parquet, presence
from gamepay_cli.readers.batch import FAULTS, Batch, UnreadableError, place, shortened
from gamepay_cli.readers.cleaning import Cleaner, Findings
from gamepay_cli.readers.conventions import Conventions
from gamepay_cli.readers.delimited import read_delimited
from gamepay_cli.readers.discovery import InputFile, plain_name
from gamepay_cli.readers.header import Header, find_header
from gamepay_cli.readers.mapping import Target
from gamepay_cli.readers.source_log import read_source_log
from gamepay_cli.readers.streams import Stream, check_text, decoded, stream_of, too_long
from gamepay_cli.readers.workbook import read_workbook


@dataclass(frozen=True)
class Partition:
    stream: Stream
    kind: str
    target: Target
    header: Header | None = None
    span: range | None = None
    """Bytes of text or row groups of Parquet; None for a file that is read from end to end."""
    settled: Mapping[str, str] = field(default_factory=dict)

    def place(self, line: int | None, column: str | None = None) -> str:
        """Where a line of this partition is in its file. Slow, so it is kept for errors."""
        if line and self.span and self.kind == "parquet":
            line += parquet.rows_before(self.stream, self.span.start)
        elif line and self.span:
            line += self.stream.lines_before(self.span.start)
        unit = "row" if self.kind in ("parquet", "xlsx") else "line"
        return place(self.stream.file.name, line, column, unit)

    def describe(self, faults: pl.DataFrame) -> str:
        """The first of some faults, as a sentence or two."""
        line, column, reason, value, _ = faults.row(0)
        subject = "" if value is None else f"{shortened(value)!r} " if value else "an empty cell "
        return f"{self.place(line, column)}: {subject}{reason}{'' if reason[-1] == '?' else '.'}"


class Reading:
    """One pass over a partition. Iterating gives a table's name, good rows and faults."""

    def __init__(self, partition: Partition) -> None:
        source = partition.target.source
        flags = {"decimal": source.decimal, "date_order": source.date_order}
        given = {name: reading for name, reading in flags.items() if reading}
        self.findings = Findings(Conventions({**partition.settled, **given}))
        self.lines = 0
        self._partition = partition

    def __iter__(self) -> Iterator[tuple[str, pl.DataFrame, pl.DataFrame]]:
        with _naming_the_place(self._partition):
            if self._partition.target.source.format == "ga4":
                for batch in self._batches():
                    yield from ga4.read_ga4(batch, self._partition.target.source, self.findings)
            elif self._partition.target.schema == presence.STAYS:
                yield from self._from_stays()
            else:
                yield from self._cleaned()

    def _cleaned(self) -> Iterator[tuple[str, pl.DataFrame, pl.DataFrame]]:
        kind, target, header = self._partition.kind, self._partition.target, self._partition.header
        is_point_usual = not (header and header.delimiter == ";")
        cleaner = Cleaner(target, self.findings, kind not in ("csv", "xlsx"), is_point_usual)
        for batch in self._batches():
            yield target.table, *cleaner.clean(batch)

    def _from_stays(self) -> Iterator[tuple[str, pl.DataFrame, pl.DataFrame]]:
        stays = [presence.STAYS.empty()]
        for table, rows, faults in self._cleaned():
            stays.append(rows)
            yield table, rows.clear(), faults
        if self.findings.columns and "left_at" not in self.findings.mapping:
            raise UnreadableError("no column gives the leave time. Add --map left_at=COLUMN.")
        for matches in presence.matches_of(pl.concat(stays)):
            yield "matches", matches, pl.DataFrame(schema=FAULTS)

    def _batches(self) -> Iterator[Batch]:
        for batch in _read(self._partition):
            self.lines = batch.last_line
            if batch.is_unfinished:
                warning = "its last line has no line end. Check that the file was not cut off."
                self.findings.warnings[warning] = None
            yield batch


def plan(file: InputFile, target: Target | None = None) -> list[Partition]:
    """The same partitions on any machine."""
    source = file.source
    if source.server_id and file.table == "matches":
        source = replace(source, set={**source.set, "server_id": source.server_id})
    whole = Partition(Stream(file), "csv", target or Target.of(file.table, source))
    with _naming_the_place(whole):
        stream, start = stream_of(file)
        whole = _with_layout(replace(whole, stream=stream), start)
        if whole.kind == "parquet":
            spans = parquet.row_group_spans(stream)
            spans = [range(spans[-1].stop)] if whole.target.schema == presence.STAYS else spans
            return [replace(whole, span=span) for span in spans]
    is_text = whole.kind in ("csv", "jsonl") and whole.target.schema != presence.STAYS
    if not (is_text and stream.is_splittable and file.size):
        return [whole]
    above = whole.header.lines if whole.header else 0
    first = len(b"\n".join(stream.head().split(b"\n", above)[:above])) + limits.BLOCK_BYTES
    edges = [0, *range(first, file.size, limits.BLOCK_BYTES), file.size]
    return [replace(whole, span=range(*pair)) for pair in pairwise(edges)]


def _with_layout(whole: Partition, start: bytes) -> Partition:
    """Tell the format by the first bytes, and find the header."""
    source, name = whole.target.source, plain_name(whole.stream.file.address)
    stays = replace(whole.target, schema=presence.STAYS)
    if source.format == "presence":
        whole = replace(whole, target=stays)
    if source.format == "source-log":
        plain = replace(source, map={}, time_format=None)
        return replace(whole, kind="source-log", target=replace(whole.target, source=plain))
    if start.startswith(b"PAR1") or source.format == "parquet" or name.endswith(".parquet"):
        return replace(whole, kind="parquet")
    if start.startswith(b"PK\3\4") or source.format == "xlsx":
        return replace(whole, kind="xlsx")
    head = whole.stream.head()
    check_text(head)
    text = head.decode(errors="replace").removeprefix("\ufeff")
    is_json = text.lstrip().startswith(("{", "[")) and not name.endswith((".csv", ".tsv"))
    is_json = is_json or name.endswith((".json", ".jsonl", ".ndjson"))
    if source.format in ("json", "jsonl") or (is_json and source.format not in ("csv", "tsv")):
        is_lines = json_rows.is_json_lines(text)
        return replace(whole, kind="jsonl" if is_lines else "json")
    if len(head.rpartition(b"\n")[2]) > limits.LINE_BYTES:
        raise too_long(head.count(b"\n") + 1)
    header = find_header(decoded(head), whole.target)
    if whole.target.lacking(header.names) == ["match_id"] and "left_at" in stays.mapping(
        header.names
    ):
        whole = replace(whole, target=stays)
    return replace(whole, header=header)


def _read(partition: Partition) -> Iterator[Batch]:
    stream, target, span = partition.stream, partition.target, partition.span

    def wanted(columns: Sequence[str]) -> list[str]:
        if target.source.format == "ga4":
            return ga4.wanted_columns(target.source)
        mapping = target.mapping(columns)
        target.require(columns, mapping)
        return [column for used in mapping.values() for column in used]

    if partition.header:
        return (
            read_delimited(stream, partition.header, span) if partition.header.names else iter(())
        )
    match partition.kind:
        case "parquet":
            return parquet.read_parquet(stream, span or range(0), wanted)
        case "xlsx":
            return read_workbook(stream, target)
        case "jsonl":
            return json_rows.read_json_lines(stream, span)
        case "json":
            return json_rows.read_json_document(stream)
        case _:
            return read_source_log(stream)


@contextmanager
def _naming_the_place(partition: Partition) -> Iterator[None]:
    try:
        yield
    except UnreadableError as problem:
        raise DataError(f"{partition.place(problem.line)}: {problem.reason}") from None
