"""Decision trees as plain arrays, and a grower that always splits the leaf that gains most.

The grower works on binned codes. A row's residual and curvature are rounded into the two halves of
one integer. A histogram then costs one addition for each row and field, and a leaf's is exactly
its parent's less its sibling's.

Growing and scoring both read the codes by field, so that what a tree needs of them lies together.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gamepay_cli.compiled.jit import in_parallel, inlined, kernel
from gamepay_cli.graph.csr import Array, Floats, frozen
from gamepay_cli.models.encoding import Codes, code_counts, look_up

_BINS = 64
_TOTAL = 2.0**30
"""What all rows' residuals, and all rows' curvatures, are scaled to add up to."""
_LOW = (1 << 32) - 1
_FIELDS_AT_ONCE = 8
"""Histograms filled in one pass. A common bin's additions wait for each other, and these do not."""
_ROWS_AT_ONCE = 2048
_MOST_NODES = 256
"""In a tree whose rows' places fit a byte."""
_FIELD, _BIN, _LEFT, _START, _STOP, _DEPTH, _SUM = range(7)
"""The columns of a tree's table. A node's rows are `order[start:stop]`."""


@dataclass(frozen=True)
class Trees:
    """The sum of all trees' leaves. A leaf is its own child, so every walk is equally long."""

    roots: NDArray[np.uint32]
    depths: NDArray[np.uint32]
    fields: NDArray[np.uint32]
    limits: NDArray[np.uint8]
    children: NDArray[np.uint32]
    """Node n's are at 2n and 2n + 1."""
    values: Floats

    @classmethod
    def of(cls, trees: Iterable[Array], depth: int | None = None) -> "Trees":
        """A tree has a row for each node, parents first: its field, the highest code that goes
        left, its two children or -1, and its value. `depth` may be more than any tree has."""
        tables = list(map(np.asarray, trees))
        sizes = [len(table) for table in tables]
        roots, nodes = np.cumsum([0, *sizes[:-1]]), np.concatenate(tables)
        children = nodes[:, 2:4] + np.repeat(roots, sizes)[:, None]
        children = np.where(nodes[:, 2:4] < 0, np.arange(len(nodes))[:, None], children)
        return cls(
            roots=roots.astype(np.uint32),
            depths=np.array([depth or _depth(table) for table in tables], np.uint32),
            fields=nodes[:, 0].clip(0).astype(np.uint32),
            limits=nodes[:, 1].clip(0).astype(np.uint8),
            children=children.ravel().astype(np.uint32),
            values=nodes[:, 4].astype(np.float32),
        )

    def predict(self, codes: Codes) -> Floats:
        scores, used = np.zeros(len(codes), np.float32), np.unique(self.fields)

        def score(start: int, stop: int) -> None:
            self._add(by_field(codes[start:stop], used), used, scores[start:stop])

        in_parallel(score, len(codes), 1 + len(codes) // (8 * _ROWS_AT_ONCE))
        return scores

    def predict_by_field(self, columns: Codes) -> Floats:
        """The same from all the `by_field` codes, for rows that are scored many times."""
        scores = np.zeros(columns.shape[1], np.float32)
        self._add(columns, np.arange(len(columns)), scores)
        return scores

    def _add(self, columns: Codes, fields: Array, scores: Floats) -> None:
        bounds = np.append(self.roots, len(self.values)).astype(np.uint32)
        splits, sizes = (np.searchsorted(fields, self.fields), self.limits), np.diff(bounds)
        if sizes.max() <= _MOST_NODES:
            in_tree = (self.children - self.roots.repeat(2 * sizes)).astype(np.uint8)
            places = np.empty(_ROWS_AT_ONCE, np.uint8)
            _sift(bounds, (*splits, in_tree, self.values), columns, places, scores)
        else:
            nodes, rows = (*splits, self.children, self.values), np.empty(128, np.uint32)
            _walk(self.roots, self.depths, nodes, columns, rows, scores)


def by_field(codes: Codes, fields: Array | None = None) -> Codes:
    """`codes.T[fields]`, with each field's codes side by side."""
    fields = np.arange(codes.shape[1])[slice(None) if fields is None else fields]
    columns = np.empty((len(fields), len(codes)), np.uint8)
    _transpose(frozen(codes, np.uint8), fields.astype(np.uint64), columns)
    return columns


@kernel
def _transpose(codes: Codes, fields: Array, columns: Codes) -> None:
    for first in range(0, len(codes), 128):
        for place in range(len(fields)):
            field, column = fields[place], columns[place]
            for row in range(np.uint64(first), np.uint64(min(first + 128, len(codes)))):
                column[row] = codes[row, field]


def leaf(value: float) -> Array:
    """A tree that gives every row the same."""
    return np.array([[0, 0, -1, -1, value]])


def _depth(nodes: NDArray[np.float64]) -> int:
    depth, level = -1, np.zeros(1, np.int64)
    while len(level):
        children = nodes[level, 2:4].ravel().astype(np.int64)
        depth, level = depth + 1, children[children >= 0]
    return depth


@kernel
def _sift(
    bounds: Array, nodes: tuple[Array, ...], columns: Codes, places: Array, scores: Floats
) -> None:
    """Each split in turn moves on the rows that stand at it, a whole vector of rows at a time.

    A child comes after its parent, so a maximum does for a store to only some of the lanes.
    """
    fields, limits, children, values = nodes
    for start in range(0, len(scores), len(places)):
        block = scores[start : start + len(places)]
        for tree in range(len(bounds) - 1):
            root = bounds[tree]
            for row in range(len(block)):
                places[row] = 0
            for node in range(root, bounds[tree + 1]):
                here, left, right = (
                    np.uint8(node - root),
                    children[2 * node],
                    children[2 * node + 1],
                )
                if left == here:
                    continue
                column, limit = columns[fields[node], start:], limits[node]
                for row in range(len(block)):
                    child = right if column[row] > limit else left
                    places[row] = max(places[row], child if places[row] == here else np.uint8(0))
            leaves = values[root:]
            for row in range(len(block)):
                block[row] += leaves[places[row]]


@kernel
def _walk(
    roots: Array,
    depths: Array,
    nodes: tuple[Array, ...],
    columns: Codes,
    places: Array,
    scores: Floats,
) -> None:
    """Walks a block of rows down a large tree in step, so that loads overlap and none branches."""
    fields, limits, children, values = nodes
    for tree in range(len(roots)):
        for start in range(0, len(scores), len(places)):
            block = scores[start : start + len(places)]
            for row in range(len(block)):
                places[row] = roots[tree]
            for _ in range(depths[tree]):
                for row in range(len(block)):
                    node = places[row]
                    goes_right = (
                        columns[np.uint64(fields[node]), np.uint64(start + row)] > limits[node]
                    )
                    places[row] = children[node + node + np.uint32(goes_right)]
            for row in range(len(block)):
                block[row] += values[places[row]]


@dataclass(frozen=True)
class Shape:
    leaves: int
    depth: int = 7
    least_rows: int = 20
    """In a leaf, going by its share of the curvature."""
    penalty: float = 10.0
    """On the squares of the leaves' values."""
    least_gain: float = 0.0
    """For a split, in twice the log-likelihood."""


class Grower:
    def __init__(self, codes: Codes, shape: Shape) -> None:
        self._shape, self._bin_of = shape, _bins(code_counts(codes))
        self._bins = by_field(look_up(self._bin_of, codes))
        self._last_bins = self._bin_of[:, -1].astype(np.int64)

    def grow(self, residuals: Array, curvatures: Array, fields: Array) -> tuple[Array, Array]:
        """A tree as `Trees.of` takes it, and each row's value. A value is a Newton step."""
        shape, rows = self._shape, len(residuals)
        units = np.array([np.abs(residuals).sum(), curvatures.sum()], float) / _TOTAL + 1e-100
        packed = np.rint(residuals / units[0]).astype(np.int64) << 32
        packed += np.rint(curvatures / units[1]).astype(np.int64)
        table = np.zeros((2 * shape.leaves - 1, _SUM + 1), np.int64)
        table[0, [_STOP, _SUM]] = rows, packed.sum()
        orders, gains = np.tile(np.arange(rows, dtype=np.uint32), (2, 1)), np.zeros(len(table))
        padded = np.resize(fields, -(-len(fields) // _FIELDS_AT_ONCE) * _FIELDS_AT_ONCE)
        tallies = np.empty((len(table), len(padded), _BINS), np.int64)
        starts = (padded * rows).astype(np.uint64)
        data = self._bins.ravel(), packed, starts, self._last_bins[fields], np.empty_like(packed)
        scaled = shape.penalty / units[1] + 1, shape.least_gain * units[1] / units[0] ** 2
        limits = shape.depth, shape.least_rows, *scaled
        table = table[: _grow(data, limits, table, gains, tallies, orders)]
        sums, is_leaf = table[:, _SUM], table[:, _LEFT] == 0
        values = (sums >> 32) * units[0] / (((sums & _LOW) + 1) * units[1] + shape.penalty)
        steps = np.empty(rows, np.float32)
        for (start, stop), value in zip(
            table[is_leaf, _START:_DEPTH], values[is_leaf], strict=True
        ):
            steps[orders[0, start:stop]] = value
        split_on = fields[table[:, _FIELD]]
        last_codes = (self._bin_of[split_on] <= table[:, _BIN, None]).sum(1) - 1
        children = np.where(is_leaf, -1, [table[:, _LEFT], table[:, _LEFT] + 1])
        return np.column_stack([split_on, last_codes, *children, values * is_leaf]), steps


def _bins(counts: Array) -> Array:
    """Each code's bin. Unknown values and common ones stand alone; the rest share bins evenly."""
    known = counts[:, 1:]
    is_few = (known > 0).sum(1, keepdims=True) < _BINS - 1
    sizes = np.minimum(known, np.where(is_few, 1, known.sum(1, keepdims=True) / _BINS))
    middles = (sizes.cumsum(1) - sizes / 2) / sizes.sum(1, keepdims=True).clip(1e-9)
    places = np.maximum.accumulate((middles * (_BINS - 1)).astype(int) * (known > 0), 1)
    is_new = np.diff(places, axis=1, prepend=-1) > 0
    return np.pad(is_new.cumsum(1), ((0, 0), (1, 0))).astype(np.uint8)


@kernel
def _grow(
    data: tuple[Array, ...],
    limits: tuple[int, int, float, float],
    table: Array,
    gains: Array,
    tallies: Array,
    orders: Array,
) -> int:
    """Fill in the table, and sort `orders[0]` by leaf. Returns the count of nodes."""
    count, parent = 1, 0
    while True:
        first = max(count - 2, 0)
        small = first + (_size(table, first) > _size(table, count - 1))
        _tally(data, orders, table[small, _START], table[small, _STOP], tallies, small)
        if count > 1:
            large = 2 * first + 1 - small
            for field in range(tallies.shape[1]):
                for place in range(_BINS):
                    rest = tallies[parent, field, place] - tallies[small, field, place]
                    tallies[large, field, place] = rest
        for node in range(first, count):
            if table[node, _DEPTH] < limits[0]:
                gains[node] = _best_split(tallies, data[3], limits, table, node)
        for node in range(count):
            parent = node if gains[node] > gains[parent] else parent
        if gains[parent] <= limits[3]:
            return count
        _split(data, orders, tallies, table, parent, count)
        count, gains[parent] = count + 2, 0
        if count == len(table):
            return count


@inlined
def _size(table: Array, node: int) -> int:
    return int(table[node, _STOP] - table[node, _START])


@inlined
def _tally(
    data: tuple[Array, ...], orders: Array, start: int, stop: int, tallies: Array, node: int
) -> None:
    bins, packed, starts, _, values = data
    order = orders[0, start:stop]
    for turn in range(len(order)):
        values[turn] = packed[order[turn]]
    for first in range(0, len(starts), _FIELDS_AT_ONCE):
        histograms, s = tallies[node, first:], starts[first:]
        held = s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7]
        for field in range(_FIELDS_AT_ONCE):
            for place in range(_BINS):
                histograms[field, place] = 0
        for turn in range(len(order)):
            row, value = order[turn], values[turn]
            for field in range(_FIELDS_AT_ONCE):
                histograms[field, bins[held[field] + row]] += value


@inlined
def _best_split(
    tallies: Array, last_bins: Array, limits: tuple[int, int, float, float], table: Array, node: int
) -> float:
    """Note a leaf's best field and bin in the table. Returns the gain."""
    _, least_rows, penalty, _ = limits
    whole, mass = float(table[node, _SUM] >> 32), float(table[node, _SUM] & _LOW)
    least = mass * (least_rows - 0.5) / _size(table, node) + penalty
    best = unsplit = whole * whole / (mass + penalty)
    for field in range(len(last_bins)):
        running = 0
        for place in range(last_bins[field]):
            running += tallies[node, field, place]
            left, below = float(running >> 32), (running & _LOW) + penalty
            right, above = whole - left, mass + 2 * penalty - below
            fit = left * left * above + right * right * below
            if fit > best * below * above and min(below, above) > least:
                best = fit / (below * above)
                table[node, _FIELD], table[node, _BIN] = field, place
    return best - unsplit


@inlined
def _split(
    data: tuple[Array, ...], orders: Array, tallies: Array, table: Array, node: int, left: int
) -> None:
    """Every row is written to both sides, and one side moves on: that takes no branch."""
    field, last = table[node, _FIELD], table[node, _BIN]
    start, stop, column = table[node, _START], table[node, _STOP], data[2][field]
    middle, others, total = start, 0, 0
    for turn in range(start, stop):
        row = orders[0, turn]
        orders[0, np.uint64(middle)] = orders[1, np.uint64(others)] = row
        goes_left = data[0][column + row] <= last
        middle, others = middle + goes_left, others + 1 - goes_left
    for turn in range(others):
        orders[0, middle + turn] = orders[1, turn]
    for place in range(last + 1):
        total += tallies[node, field, place]
    table[node, _LEFT] = left
    table[left, _START], table[left, _STOP], table[left, _SUM] = start, middle, total
    table[left + 1, _START], table[left + 1, _STOP] = middle, stop
    table[left + 1, _SUM] = table[node, _SUM] - total
    table[left, _DEPTH] = table[left + 1, _DEPTH] = table[node, _DEPTH] + 1
