"""Reads CSV and its dialects. Every cell is text, so no type is inferred from the first rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import polars as pl

from gamepay_cli.readers import limits
from gamepay_cli.readers.batch import Batch, UnreadableError, Wanted, check_width, numbered
from gamepay_cli.readers.mapping import Destination, column_names
from gamepay_cli.readers.partitions import FileFormat, Header, Partition, spans_of_lines
from gamepay_cli.readers.sources.streams import BLANKS, HEAD_BYTES, Stream, count, decoded, too_long

_CELLS_AT_ONCE = 100_000
_FROM_A_SQL_CLIENT = re.compile(
    r"^\s*(\(\d+ (rows?|row\(s\))( affected)?\)|\d+ rows? in set .*|Completion time: .*"
    r"|\+-[-+]*\+)\s*$",
    re.MULTILINE,
)
_OPEN_QUOTE = "a quote opens here and is not closed. Mend the line, or export the file again."

TOP_ROWS = 50
_DELIMITERS = ",;\t|"

csv.field_size_limit(limits.LINE_BYTES)


class SplitInQuotesError(Exception):
    """A span of bytes ends inside a quoted cell, so the file must be read from end to end."""


def _detect(stream: Stream, start: bytes) -> bool:
    return True


def _inspect(whole: Partition) -> tuple[Partition, Sequence[str]]:
    head = whole.stream.head()
    if len(head.rpartition(b"\n")[2]) > limits.LINE_BYTES:
        raise too_long(head.count(b"\n") + 1)
    header = _find_header(decoded(head), whole.target)
    if not header.names and (head.translate(None, BLANKS) or len(head) >= HEAD_BYTES):
        raise UnreadableError(f"its first {TOP_ROWS} lines are blank. Take them out.")
    return replace(whole, header=header), header.names


def _read(partition: Partition, _: Wanted) -> Iterator[Batch]:
    stream, header, span = partition.stream, partition.header, partition.span
    if not (header and header.names):
        return
    held, before, batch = b"", 0, None
    for start, block in stream.blocks(span, header.lines):
        block, before = held + block, before if held else start
        batch, held = read_regular(block, before, header), b""
        if batch is None:
            batch, held = _read_irregular(block, before, header)
        before = batch.last_line
        if len(held) > limits.LINE_BYTES:
            raise UnreadableError(_OPEN_QUOTE, before + 1)
        yield batch
    if held and span and span.stop < stream.file.size:
        raise SplitInQuotesError
    if b"\n" in held.strip():
        raise UnreadableError(_OPEN_QUOTE, before + 1)
    if batch and not held:
        return
    empty = pl.DataFrame(schema=dict.fromkeys(header.names, pl.String))
    cut = [(before + 1, "the file is cut off inside a quoted cell. Export it again")]
    yield Batch(empty, numbered(0, 0), before or header.lines, cut if held else [])


def read_regular(block: bytes, before: int, header: Header) -> Batch | None:
    """Parses a block with polars, which is quick. None unless each line is exactly one row."""
    if _FROM_A_SQL_CLIENT.search(block[-80:].decode(errors="replace")):
        return None
    has_quotes = b'"' in block
    try:
        rows = pl.read_csv(
            block,
            has_header=False,
            separator=header.delimiter,
            quote_char='"' if has_quotes else None,
            schema={f"column_{index}": pl.String for index in range(len(header.names))},
            truncate_ragged_lines=False,
        )
    except (pl.exceptions.PolarsError, OSError):  # It takes text that starts `x^` for zlib.
        return None
    is_unfinished = not block.endswith(b"\n")
    delimiters = count(block, header.delimiter.encode())
    if has_quotes:
        if not _is_well_quoted(block, header.delimiter):
            return None
        inside = pl.all().str.count_matches(header.delimiter, literal=True).sum()
        delimiters -= sum(rows.select(inside).row(0))
    if delimiters != rows.height * (rows.width - 1):
        return None
    if rows.height != count(block, b"\n") + is_unfinished:
        return None
    if rows.to_series(-1).eq(header.names[-1]).any():
        return None
    rows.columns = list(header.names)
    return Batch(rows, numbered(before + 1, rows.height), before + rows.height, (), is_unfinished)


def _is_well_quoted(block: bytes, delimiter: str) -> bool:
    """Whether quotes only ever enclose a whole cell on one line, or are doubled inside one."""
    mark = f"\\x{ord(delimiter):02x}"
    cell = f'(?:"(?:[^"\n]|"")*"|[^"\n{mark}]*)'
    text = pl.Series([block]).cast(pl.String)
    return bool(text.str.contains(f"^{cell}(?:(?:{mark}|\r?\n){cell})*$").item())


def _read_irregular(block: bytes, before: int, header: Header) -> tuple[Batch, bytes]:
    """Parses a block line by line. Also returns the last lines, if a quote is still open there."""
    decoded(block, before)
    parser = _Parser(block, before, header)
    rows, schema = parser.rows(), dict.fromkeys(header.names, pl.String)
    frames = [pl.DataFrame(schema=schema)]
    while some := list(islice(rows, _CELLS_AT_ONCE // len(schema))):
        frames.append(pl.DataFrame(some, schema, orient="row"))
    lines, is_unfinished = pl.Series(parser.lines, dtype=pl.Int64), not block.endswith(b"\n")
    batch = Batch(pl.concat(frames), lines, before + parser.done, parser.unreadable, is_unfinished)
    return batch, block.split(b"\n", parser.done)[-1] if parser.is_in_quote else b""


class _Parser:
    """Python's CSV reader, noting the line of each row and of each fault."""

    def __init__(self, block: bytes, before: int, header: Header) -> None:
        self._text = ""
        self._reader = csv.reader(
            self._texts(block), delimiter=header.delimiter, skipinitialspace=True, strict=True
        )
        self._before, self._header = before, header
        self.done, self.is_in_quote = 0, False
        self.lines: list[int] = []
        self.unreadable: list[tuple[int, str]] = []

    def rows(self) -> Iterator[tuple[str, ...]]:
        width = len(self._header.names)
        while (row := self._next()) is not None:
            if _is_filler(row, self._header):
                continue
            line = self._before + self.done + 1
            row = row if len(row) == width else self._unescaped() or row
            if len(row) < width or "".join(row[width:]).strip():
                self.unreadable.append((line, _wrong_width(len(row), width)))
            else:
                self.lines.append(line)
                yield tuple(row[:width])

    def _next(self) -> list[str] | None:
        self.done = self._reader.line_num
        try:
            return next(self._reader, None)
        except csv.Error as problem:
            line, self.is_in_quote = self._before + self.done + 1, "end of data" in str(problem)
        if self.is_in_quote:
            return None
        if self._reader.line_num > self.done + 1:
            raise UnreadableError(_OPEN_QUOTE, line)
        if row := self._unescaped():
            return row
        self.unreadable.append((line, "a stray quote or line end. Mend the line"))
        return []

    def _unescaped(self) -> list[str] | None:
        """The last line as Spark and MySQL mean it, which put a backslash before a quote."""
        if '\\"' in self._text and self._reader.line_num == self.done + 1:
            with suppress(csv.Error):
                mark = self._header.delimiter
                return next(csv.reader([self._text], delimiter=mark, escapechar="\\", strict=True))
        return None

    def _texts(self, block: bytes) -> Iterator[str]:
        for line in io.BytesIO(block):
            self._text = line.decode()
            yield self._text


def _is_filler(row: list[str], header: Header) -> bool:
    """Whether a row is blank, a SQL client's frame or count, or the header again."""
    if len(row) == 1 and _FROM_A_SQL_CLIENT.match(row[0]):
        return True
    if not row or (row[-1].strip() and row[-1].strip() != header.names[-1]):
        return not row
    cells = [cell.strip(' \t\ufeff\x1a"') for cell in row]
    return not any(cells) or cells == header.names


def _wrong_width(found: int, width: int) -> str:
    cause = "Is the file cut off?" if found < width else "Quote any cell that holds the delimiter"
    return f"{found} {'cell' if found == 1 else 'cells'} where the header has {width}. {cause}"


def _find_header(head: str, target: Destination) -> Header:
    """The delimiter and row that name the required fields, or else the most table-like ones."""
    # The marks that the text lacks all read it alike, so one of them is tried.
    marks = target.source.delimiter or _DELIMITERS
    lacking = [mark for mark in marks if mark not in head]
    samples = {mark: _sample(head, mark) for mark in marks if mark not in lacking[1:]}
    delimiter = max(samples, key=lambda mark: _fit(samples[mark][0], target))
    rows, ends = samples[delimiter]
    index = header_row(rows, target)
    if index is None:
        return Header(column_names(target.source.columns), delimiter, 0)
    names = rows[index]
    check_width(len(names), ends[index])
    if target.source.columns:
        names = list(target.source.columns)
    elif _has_row_names(names, rows[index + 1 :]):
        names = ["", *names]
    while len(names) > 1 and not names[-1].strip() and _usual_width(rows) < len(names):
        names = names[:-1]
    # SQL clients underline the header.
    is_underlined = any(re.fullmatch(r"--[-+ ]*", "".join(r)) for r in rows[index + 1 : index + 2])
    return Header(column_names(names), delimiter, ends[index + is_underlined])


def header_row(rows: Sequence[Sequence[str]], target: Destination) -> int | None:
    """Which of the first rows is the header; None if there is none."""
    filled = [index for index, row in enumerate(rows) if "".join(row).strip()]
    # In a bare list, or under --columns, a later row that reads "player" is data.
    may_have_title = not target.source.columns and any(len(row) > 1 for row in rows)
    tried = filled if may_have_title else filled[:1]
    named = next((index for index in tried if _names_fields(rows[index], target)), None)
    if target.source.columns or named is not None:
        return named
    widths = [sum(bool(cell.strip()) for cell in rows[index]) for index in filled]
    wide = (index for index, width in zip(filled, widths, strict=True) if 2 * width > max(widths))
    return next(wide, None)


def _names_fields(row: Sequence[str], target: Destination) -> bool:
    source = target.source
    fewest = (
        0 if source.has_vendor else len(target.schema.required.keys() - {*source.map, *source.set})
    )
    return fewest <= len(row) <= limits.COLUMNS and not target.lacking(column_names(row))


def _sample(head: str, delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    lines = io.StringIO(head.removeprefix("\ufeff"), newline="\n")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, ends = [], []
    with suppress(csv.Error):
        for row in islice(reader, TOP_ROWS):
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


def _fit(rows: Sequence[Sequence[str]], target: Destination) -> tuple[int, int]:
    if target.source.columns:
        return sum(len(row) == len(target.source.columns) for row in rows), 0
    named = next((row for row in rows if _names_fields(row, target)), ())
    return len(named), 0 if named else _usual_width(rows)


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    widths = Counter(len(row) for row in rows if row)
    return max(widths, key=lambda width: (widths[width], -width), default=0)


def _has_row_names(names: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether rows start with a number that the header lacks, as from R's write.table."""
    return bool(rows) and all(
        len(row) == len(names) + 1 and row[0] == str(number) and row[-1].strip()
        for number, row in enumerate(rows, 1)
    )


FORMAT = FileFormat(_detect, _read, _inspect, spans_of_lines, has_real_nulls=False)
