"""CSV and its dialects. Every cell is read as text, so no type is inferred from the first rows."""

import csv
import io
from collections.abc import Iterator

import polars as pl

from gamepay_cli.readers import limits
from gamepay_cli.readers.batch import Batch, UnreadableError, numbered
from gamepay_cli.readers.header import Header
from gamepay_cli.readers.streams import Stream, count, decoded

_OPEN_QUOTE = "a quote opens here and is not closed. Mend the line, or export the file again."


class SplitInQuotesError(Exception):
    """A span of bytes ends inside a quoted cell, so the file must be read from end to end."""


def read_delimited(stream: Stream, header: Header, span: range | None) -> Iterator[Batch]:
    held, before = b"", 0
    for start, block in stream.blocks(span, header.lines):
        block, before = held + block, before if held else start
        batch, held = _read_regular(block, before, header), b""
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
    empty = pl.DataFrame(schema=dict.fromkeys(header.names, pl.String))
    cut = [(before + 1, "the file is cut off inside a quoted cell. Export it again")]
    yield Batch(empty, numbered(0, 0), before or header.lines, cut if held else [])


def _read_regular(block: bytes, before: int, header: Header) -> Batch | None:
    """The quick way, if each line proves to be exactly one whole row."""
    try:
        rows = pl.read_csv(
            block,
            has_header=False,
            separator=header.delimiter,
            schema={f"column_{index}": pl.String for index in range(len(header.names))},
            truncate_ragged_lines=False,
        )
    except pl.exceptions.PolarsError:
        return None
    is_unfinished = not block.endswith(b"\n")
    delimiters = count(block, header.delimiter.encode())
    if b'"' in block:
        if any(column.str.contains_any(['"', "\n"]).any() for column in rows):
            return None
        if count(block, b'"') % 2:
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


def _read_irregular(block: bytes, before: int, header: Header) -> tuple[Batch, bytes]:
    """The careful way. Also returns the last lines, if they lie in a quote that is still open."""
    text = io.StringIO(decoded(block, before), newline="\n")
    reader = csv.reader(text, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    width, held = len(header.names), b""
    rows, lines, unreadable = [], [], []
    while not held:
        done = reader.line_num
        try:
            row = next(reader)
        except StopIteration:
            break
        except csv.Error as problem:
            if "end of data" in str(problem):
                held = block.split(b"\n", done)[-1]
            elif reader.line_num > done + 1:
                raise UnreadableError(_OPEN_QUOTE, before + done + 1) from None
            else:
                unreadable.append((before + done + 1, "a stray quote or line end. Mend the line"))
            continue
        if _is_filler(row, header):
            continue
        if len(row) < width or "".join(row[width:]).strip():
            unreadable.append((before + done + 1, _wrong_width(len(row), width)))
        else:
            rows.append(tuple(row[:width]))
            lines.append(before + done + 1)
    frame = pl.DataFrame(rows, dict.fromkeys(header.names, pl.String), orient="row")
    numbers = pl.Series(lines, dtype=pl.Int64)
    return Batch(frame, numbers, before + done, unreadable, not block.endswith(b"\n")), held


def _is_filler(row: list[str], header: Header) -> bool:
    """A blank line, or the header again where two exports were joined."""
    if not row or (row[-1].strip() and row[-1].strip() != header.names[-1]):
        return not row
    cells = [cell.strip(' \t\ufeff\x1a"') for cell in row]
    return not any(cells) or cells == header.names


def _wrong_width(found: int, width: int) -> str:
    cause = "Is the file cut off?" if found < width else "Quote any cell that holds the delimiter"
    return f"{found} {'cell' if found == 1 else 'cells'} where the header has {width}. {cause}"
