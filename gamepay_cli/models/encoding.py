"""Features as one byte each: the rank of the value among those seen in training.

Every model reads these codes, so heavy tails cannot upset one, and a model that is stored with its
encoding can score features with new columns, missing columns or new categories.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.compiled.jit import in_parallel, kernel
from gamepay_cli.graph.csr import Array, frozen

Codes = NDArray[np.uint8]
"""(rows, fields). 0 is an unknown value, and 1 to 255 rise with the value."""

CODE_COUNT = 256
_MAX_CATEGORIES = 16
_MIN_CATEGORY_ROWS = 10
MAX_ROWS_FOR_EDGES = 50_000
_ROWS_AT_ONCE, _ROWS_IN_CACHE = 70_000, 500
_KEY_BITS = 16
_TABLE = pl.Schema(
    {
        "column": pl.String(),
        "category": pl.String(),
        "edges": pl.List(pl.Float64),
        "typical": pl.Int32(),
        "unknown": pl.Int32(),
    }
)


@dataclass(frozen=True)
class Field:
    """A numeric column, or whether a text column holds one category."""

    column: str
    category: str | None
    edges: list[float]
    """A value's code is one more than the number of edges below it."""
    typical: int
    """The median player's code."""
    unknown: int
    """The code of an unknown value: 0, or the typical one if training never saw such a value."""

    @cached_property
    def search(self) -> tuple[Array, Array]:
        return _search(self.edges)


@dataclass(frozen=True)
class Encoding:
    fields: list[Field]

    @classmethod
    def learn(cls, features: pl.DataFrame) -> "Encoding":
        """Columns that never vary, and rare categories, get no field."""
        rows = features.gather_every(1 + features.height // MAX_ROWS_FOR_EDGES)
        kinds = [
            (column, category)
            for column in rows
            for category in (_categories(column) if column.dtype == pl.String else [None])
        ]
        found = in_parallel(lambda n, _: _field(*kinds[n]), len(kinds), len(kinds)) if kinds else []
        return cls([field for field in found if field])

    def to_table(self) -> pl.DataFrame:
        return pl.DataFrame(
            [{x: getattr(field, x) for x in _TABLE} for field in self.fields], _TABLE
        )

    @classmethod
    def from_table(cls, table: pl.DataFrame) -> "Encoding":
        return cls([Field(**row) for row in table.iter_rows(named=True)])

    def encode(self, features: pl.DataFrame) -> Codes:
        codes = np.empty((features.height, len(self.fields)), np.uint8)
        present = {column.name: column for column in features}
        absent = pl.repeat(None, features.height, dtype=pl.Float64, eager=True)

        def encode_rows(start: int, stop: int) -> None:
            by_field = np.empty((len(self.fields), stop - start), np.uint8)
            for field, field_codes in zip(self.fields, by_field, strict=True):
                values = _numbers(present.get(field.column, absent)[start:stop], field.category)
                _encode(values, *field.search, field.unknown, field_codes)
            for first in range(0, stop - start, _ROWS_IN_CACHE):
                rows = slice(first, first + _ROWS_IN_CACHE)
                codes[start:stop][rows] = by_field[:, rows].T

        in_parallel(encode_rows, features.height, 1 + features.height // _ROWS_AT_ONCE)
        return codes


def code_counts(codes: Codes) -> NDArray[np.int64]:
    """(fields, 256): how many rows have each code."""
    counts = np.zeros((codes.shape[1], CODE_COUNT), np.int64)
    _count(codes, counts)
    return counts


def look_up(table: NDArray[Any], codes: Codes) -> NDArray[Any]:
    """Replace each code by its entry in its field's row of a (fields, 256) table."""
    entries = np.empty(codes.shape, table.dtype)
    _look_up(table, codes, entries)
    return entries


def _categories(text: pl.Series) -> list[str]:
    counts = text.drop_nulls().alias("value").value_counts(name="rows")
    common = counts.filter(pl.col("rows") >= _MIN_CATEGORY_ROWS)
    ordered = common.sort("rows", "value", descending=[True, False])
    return ordered["value"].head(_MAX_CATEGORIES).to_list()


def _numbers(column: pl.Series, category: str | None) -> NDArray[np.float64]:
    """A column that was text in training may be all numbers now, and the other way round."""
    if category is not None:
        wanted = pl.Series([category]).cast(column.dtype, strict=False)
        column = (column == wanted).fill_null(False)
    elif not column.dtype.is_numeric() or column.dtype.is_decimal():
        column = column.cast(pl.Float64, strict=False)
    return frozen(column.to_numpy(), np.float64)


def _field(column: pl.Series, category: str | None) -> Field | None:
    values = _numbers(column, category)
    known = np.sort(values[np.isfinite(values)])
    edges = known[:-1][known[:-1] != known[1:]]
    if len(edges) > CODE_COUNT - 2:
        picks = np.arange(1, CODE_COUNT - 1) * len(known) // (CODE_COUNT - 1)
        edges = np.unique(known[picks])
    gaps = len(values) - len(known)
    if not len(known) or not (len(edges) or gaps):
        return None
    median = 1 + int(np.searchsorted(edges, known[len(known) // 2]))
    typical = 0 if gaps > len(known) else median
    return Field(column.name, category, edges.tolist(), typical, 0 if gaps else typical)


def _search(edges: list[float]) -> tuple[Array, Array]:
    """The edges with an end, and how many lie below each value of a float32's leading bits."""
    with np.errstate(over="ignore"):
        bits = (np.array(edges, np.float32) + 0).view(np.int32) >> (32 - _KEY_BITS)
    places = np.where(bits < 0, -1 - (bits & 0x7FFF), bits) + (1 << _KEY_BITS - 1)
    below = np.arange(len(edges) + 1, dtype=np.uint8)
    rising = below.repeat(np.diff(places + 1, prepend=0, append=1 << _KEY_BITS))
    negative, positive = np.split(rising, 2)
    return np.array([*edges, np.inf]), np.concatenate([positive, negative[::-1]])


@kernel
def _encode(values: Array, edges: Array, starts: Array, unknown: int, codes: Array) -> None:
    """A value's leading bits leave an edge or two to compare it with, which takes no branch."""
    for row in range(len(values)):
        value = values[row]
        bits = np.float32(np.float32(value) + np.float32(0)).view(np.uint32)
        below = np.uint64(starts[bits >> np.uint32(32 - _KEY_BITS)])
        below += np.uint64(edges[below] < value)
        below += np.uint64(edges[below] < value)
        while edges[below] < value:
            below += np.uint64(1)
        codes[row] = unknown if np.isnan(value) else np.int64(below) + 1


@kernel
def _count(codes: Codes, counts: NDArray[np.int64]) -> None:
    for row in range(codes.shape[0]):
        for field in range(codes.shape[1]):
            counts[field, codes[row, field]] += 1


@kernel
def _look_up(table: NDArray[Any], codes: Codes, entries: NDArray[Any]) -> None:
    for row in range(codes.shape[0]):
        for field in range(codes.shape[1]):
            entries[row, field] = table[field, codes[row, field]]
