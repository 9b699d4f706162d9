"""A piece of a file that can be read apart, its file format, and what reading it showed."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import pairwise

import polars as pl

from gamepay_cli.errors import DataError
from gamepay_cli.readers import limits
from gamepay_cli.readers.batch import Batch, Conventions, UnreadableError, Wanted, settle, shortened
from gamepay_cli.readers.column_checks import ValueCounts
from gamepay_cli.readers.mapping import Destination
from gamepay_cli.readers.source import Source
from gamepay_cli.readers.sources.discovery import InputFile
from gamepay_cli.readers.sources.streams import Stream

_FEWEST_SPANS, _MOST_BLOCKS = 16, 8


@dataclass(frozen=True)
class Header:
    """The column names and the delimiter of delimited text."""

    names: Sequence[str]
    delimiter: str
    lines: int
    """How many lines lie above the first row."""


@dataclass(frozen=True)
class Partition:
    """A piece of a file that a worker can read apart from the rest."""

    stream: Stream
    kind: str
    """The name of its format in `FORMATS`."""
    format: "FileFormat"
    target: Destination
    header: Header | None = None
    span: range | None = None
    """Bytes of text or row groups of Parquet; None for a file that is read from end to end."""
    settled: Mapping[str, str] = field(default_factory=dict)
    rows_at: tuple[str, ...] | None = None
    """The keys above the rows of a JSON document; None for JSON Lines."""

    @property
    def file(self) -> InputFile:
        return self.stream.file

    @property
    def source(self) -> Source:
        return self.target.source

    def place(self, line: int | None, column: str | None = None) -> str:
        """Says where a line of this partition is in its file. Slow for text, so kept for errors."""
        if line and self.span:
            line += self.format.lines_before(self.stream, self.span.start)
        row = f", {self.format.unit} {line}" if line else ""
        return self.file.name + row + (f", column {shortened(column)}" if column else "")

    @contextmanager
    def naming_the_place(self) -> Iterator[None]:
        """Turns an `UnreadableError` into a `DataError` that names the file and line."""
        try:
            yield
        except UnreadableError as problem:
            raise DataError(f"{self.place(problem.line)}: {problem.reason}") from None

    def describe(self, faults: pl.DataFrame) -> str:
        """The first of some faults, as a sentence or two."""
        line, column, reason, value, _ = faults.row(0)
        subject = "" if value is None else f"{shortened(value)!r} " if value else "an empty cell "
        ending = "" if reason[-1] == "?" else "."
        return f"{self.place(line, column)}: {subject}{reason}{ending}"


@dataclass(frozen=True)
class FileFormat:
    """How one kind of file, such as CSV or Parquet, is detected, split and read."""

    detect: Callable[[Stream, bytes], bool]
    """Whether a file is of this format, by its flags, its name or its first bytes."""
    read: Callable[[Partition, Wanted], Iterator[Batch]]
    inspect: Callable[[Partition], tuple[Partition, Sequence[str]]] | None = None
    """Finds a file's layout, and those of its columns that are quickly found."""
    spans: Callable[[Partition], Sequence[range | None]] | None = None
    lines_before: Callable[[Stream, int], int] = Stream.lines_before
    unit: str = "line"
    has_real_nulls: bool = True
    """Whether it can tell a missing value from the text NA."""
    has_fixed_columns: bool = True


def spans_of_lines(whole: Partition) -> Sequence[range | None]:
    """Cuts text with a row on each line into equal runs of bytes."""
    stream, size = whole.stream, whole.file.size
    if not (stream.is_splittable and size and whole.rows_at is None):
        return [None]
    above = whole.header.lines if whole.header else 0
    header_bytes = len(b"\n".join(stream.head().split(b"\n", above)[:above]))
    # The more rows of an unsorted file one task has, the fewer must be spilled to make up a day.
    blocks = min(max(size // (_FEWEST_SPANS * limits.BLOCK_BYTES), 1), _MOST_BLOCKS)
    count = -(-(size - header_bytes) // (blocks * limits.BLOCK_BYTES))
    cuts = (header_bytes + (size - header_bytes) * span // count for span in range(1, count))
    return [range(*pair) for pair in pairwise([0, *cuts, size])]


@dataclass
class Findings:
    """What reading a partition showed, besides its rows."""

    conventions: Conventions
    mapping: dict[str, tuple[str, ...]] = field(default_factory=dict)
    columns: dict[str, None] = field(default_factory=dict)
    currencies: set[str] = field(default_factory=set)
    doubts: dict[str, None] = field(default_factory=dict)
    """Reasons to refuse the file, each with the flag that settles it."""
    warnings: dict[str, None] = field(default_factory=dict)
    """Doubtful data that was left out, each with the flag that lets it in."""
    notes: dict[str, None] = field(default_factory=dict)
    """What is merely worth knowing."""
    left_out: Counter[str] = field(default_factory=Counter)
    """Rows that are not loaded and are no fault, by the words that follow "3 rows"."""
    rules: dict[str, None] = field(default_factory=dict)
    """What a vendor's format makes of the file, in words."""
    asked: Counter[tuple[str, str]] = field(default_factory=Counter)
    """For each flag and column that it names, how many batches had that column."""
    event_names: set[str] = field(default_factory=set)
    days: set[date] = field(default_factory=set)
    """Among them the first and the last of a snapshot, whose rows are not staged by day."""
    value_counts: ValueCounts = field(default_factory=ValueCounts)
    """The values of the columns that could tell what the rows are."""


def merged(partitions: Sequence[Findings]) -> Findings:
    """A whole file's findings, from those of its partitions."""
    whole = Findings(Conventions(settle([one.conventions for one in partitions])))
    for one in partitions:
        for name in vars(one).keys() - {"conventions"}:
            getattr(whole, name).update(getattr(one, name))
    return replace(whole, left_out=+whole.left_out)
