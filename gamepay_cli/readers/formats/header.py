"""Finds the header of delimited text or of a sheet, and the delimiter."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from gamepay_cli.readers import limits
from gamepay_cli.readers.batch import check_width
from gamepay_cli.readers.mapping import Destination, column_names

SAMPLE_ROWS = 50
_DELIMITERS = ",;\t|"

csv.field_size_limit(limits.LINE_BYTES)


@dataclass(frozen=True)
class Header:
    names: Sequence[str]
    delimiter: str
    lines: int
    """How many lines lie above the first row."""


def find_header(head: str, target: Destination) -> Header:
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
    fewest = 0 if source.vendor else len(target.schema.required.keys() - {*source.map, *source.set})
    return fewest <= len(row) <= limits.COLUMNS and not target.lacking(column_names(row))


def _sample(head: str, delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    lines = io.StringIO(head.removeprefix("\ufeff"), newline="\n")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, ends = [], []
    with suppress(csv.Error):
        for row in islice(reader, SAMPLE_ROWS):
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
    """R's write.table numbers the rows, and leaves that column out of the header."""
    return bool(rows) and all(
        len(row) == len(names) + 1 and row[0] == str(number) and row[-1].strip()
        for number, row in enumerate(rows, 1)
    )
