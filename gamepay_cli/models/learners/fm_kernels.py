"""The factorization machine's inner loops (Fang et al., Eq. 3, 5 and 6), on 16 floats at a time.

A feature's linear weight and factors lie side by side in `table[block, feature]`, one cache line
for each block of 16 lanes, so up to 15 factors cost one load and one store.

Rows go four at a time, which share the cost of a loop and wait for their sums together. Columns
of None stand for every feature in turn, and values of None for all ones.

Nothing here checks an index. `FmRows` does that.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gamepay_cli.compiled.jit import inlined, kernel, prefetch
from gamepay_cli.compiled.simd import (
    LANES,
    aligned_floats,
    load,
    multiply_add,
    spread,
    store,
    sum_of,
    unless_zero,
)
from gamepay_cli.graph.csr import Floats

Columns = NDArray[np.integer[Any]]
_Batch = tuple[int, int, int, int]
_Room = tuple[Floats, ...]

BATCH = 4
_ROWS_AHEAD = 12
# Factors that the penalty wipes out come to rest near this value rather than among the subnormal
# numbers, on which many processors are a hundred times slower.
_REST = np.float32(1e-15)


class Parameters(NamedTuple):
    bias: Floats
    """One number, in an array so that an epoch can change it."""
    table: Floats
    """(blocks, features, LANES)"""
    is_weight: Floats
    """(blocks, LANES): 1 in the lane of the linear weight."""
    is_factor: Floats
    """(blocks, LANES): 1 in the lanes of the factors. Spare lanes are 0 in both."""


class Rule(NamedTuple):
    """The constants of Eq. 6."""

    rate: np.float32
    keep: np.float32
    """1 − 2ηλ, the share of a factor that its penalty leaves at each step."""
    is_logistic: bool


@inlined
def _fields(columns: Columns | None, values: Floats | None) -> Any:
    count = 0
    if columns is not None:
        count = columns.shape[1]
    if values is not None:
        count = values.shape[1]
    return np.uint64(count)


@inlined
def _entry(columns: Columns | None, values: Floats | None, i: int, j: Any) -> Any:
    """The feature in field j of row i, and its x. Products with a constant 1 are compiled away."""
    feature, x = np.int64(j), np.float32(1)
    if columns is not None:
        feature = np.int64(columns[np.uint64(i), j])
    if values is not None:
        x = values[np.uint64(i), j]
    return feature, spread(x)


@inlined
def _entries(columns: Columns | None, values: Floats | None, rows: _Batch, j: Any) -> Any:
    return (
        _entry(columns, values, rows[0], j),
        _entry(columns, values, rows[1], j),
        _entry(columns, values, rows[2], j),
        _entry(columns, values, rows[3], j),
    )


@inlined
def _batch(first: int, stop: int) -> _Batch:
    """Four rows from the first. The last one before `stop` stands in for any that are missing."""
    return first, min(first + 1, stop - 1), min(first + 2, stop - 1), min(first + 3, stop - 1)


@inlined
def _add(lines: Floats, entry: Any, sums: Any) -> Any:
    """Σ x_j p_j and Σ (x_j p_j)², with one more term."""
    term = load(lines, entry[0]) * entry[1]
    return sums[0] + term, multiply_add(term, term, sums[1])


@inlined
def _part(model: Parameters, block: int, sums: Any) -> Any:
    """A block's share of Eq. 3."""
    pairs = load(model.is_factor, block) * spread(0.5) * (sums[0] * sums[0] - sums[1])
    return sum_of(multiply_add(load(model.is_weight, block), sums[0], pairs))


@inlined
def _scores(
    model: Parameters, columns: Columns | None, values: Floats | None, rows: _Batch, sums: Floats
) -> Any:
    """Eq. 3 for four rows. Leaves Σ x_j p_j, which Eq. 5 needs, in `sums[block, row]`."""
    y0 = y1 = y2 = y3 = model.bias[0]
    for block in range(len(sums)):
        lines = model.table[block]
        s0 = s1 = s2 = s3 = spread(0), spread(0)
        for j in range(_fields(columns, values)):
            e0, e1, e2, e3 = _entries(columns, values, rows, j)
            s0, s1 = _add(lines, e0, s0), _add(lines, e1, s1)
            s2, s3 = _add(lines, e2, s2), _add(lines, e3, s3)
        store(sums, BATCH * block, s0[0])
        store(sums, BATCH * block + 1, s1[0])
        store(sums, BATCH * block + 2, s2[0])
        store(sums, BATCH * block + 3, s3[0])
        y0, y1 = y0 + _part(model, block, s0), y1 + _part(model, block, s1)
        y2, y3 = y2 + _part(model, block, s2), y3 + _part(model, block, s3)
    return y0, y1, y2, y3


@inlined
def _shift(model: Parameters, sums: Floats, block: int, row: int, step: np.float32) -> Any:
    """What a row adds to the parameters of a feature with an x of 1, whatever they are."""
    is_factor = load(model.is_factor, block)
    shared = multiply_add(is_factor, load(sums, BATCH * block + row), load(model.is_weight, block))
    return is_factor * spread(_REST) - spread(step) * shared


@inlined
def _updated(lines: Floats, values: Floats | None, entry: Any, move: Any) -> Any:
    """Eq. 6, gathered as p_j ← (keep + square x_j²) p_j + shift x_j, unless x_j is 0."""
    (feature, x), (keep, square, shift) = entry, move
    p = load(lines, feature)
    if values is None:
        return multiply_add(keep + square, p, shift)
    return multiply_add(multiply_add(square, x * p, shift), x, unless_zero(x, keep * p, p))


@inlined
def _learn_sparse(
    lines: Floats, columns: Columns | None, values: Floats | None, i: int, move: Any
) -> None:
    """Eq. 6 for row i. Its features differ, so four are read before any has to be stored.

    A load that follows a store to a line that may be its own is guessed at, and often in vain.
    """
    fields, one = _fields(columns, values), np.uint64(1)
    whole = fields & ~np.uint64(3)
    for j in range(np.uint64(0), whole, np.uint64(4)):
        e0, e1 = _entry(columns, values, i, j), _entry(columns, values, i, j + one)
        e2 = _entry(columns, values, i, j + np.uint64(2))
        e3 = _entry(columns, values, i, j + np.uint64(3))
        p0, p1 = _updated(lines, values, e0, move), _updated(lines, values, e1, move)
        p2, p3 = _updated(lines, values, e2, move), _updated(lines, values, e3, move)
        store(lines, e0[0], p0)
        store(lines, e1[0], p1)
        store(lines, e2[0], p2)
        store(lines, e3[0], p3)
    for j in range(whole, fields):
        entry = _entry(columns, values, i, j)
        store(lines, entry[0], _updated(lines, values, entry, move))


@inlined
def _learn_dense(model: Parameters, values: Floats, rows: _Batch, keep: Any, room: _Room) -> None:
    """Eq. 6 for four rows in one step, since they have the same features."""
    sums, steps, growths = room
    for j in range(values.shape[1]):
        kept, squares = np.float32(1), np.float32(0)
        for row in range(BATCH):
            x = values[np.uint64(rows[row]), j]
            is_seen = (x != 0) & (rows[row] == rows[0] + row)
            kept, squares = (
                kept * (keep if is_seen else np.float32(1)),
                squares + steps[row] * x * x,
            )
        growths[j] = kept - np.float32(1) + squares
    for block in range(len(sums)):
        lines, is_factor = model.table[block], load(model.is_factor, block)
        s0, s1 = _shift(model, sums, block, 0, steps[0]), _shift(model, sums, block, 1, steps[1])
        s2, s3 = _shift(model, sums, block, 2, steps[2]), _shift(model, sums, block, 3, steps[3])
        for j in range(np.uint64(values.shape[1])):
            e0, e1, e2, e3 = _entries(None, values, rows, j)
            p = load(lines, j)
            p = multiply_add(is_factor * p, spread(growths[j]), p)
            p = multiply_add(s1, e1[1], multiply_add(s0, e0[1], p))
            store(lines, j, multiply_add(s3, e3[1], multiply_add(s2, e2[1], p)))


@inlined
def _slope(score: np.float32, label: np.float32, is_logistic: bool) -> Any:
    """The loss's derivative, and the loss itself (for logistic loss, to within log 2)."""
    one, two = np.float32(1), np.float32(2)
    if is_logistic:
        return one / (one + np.exp(-score)) - label, max(score * (one - two * label), np.float32(0))
    return two * (score - label), (score - label) * (score - label)


def room_for(model: Parameters) -> _Room:
    """Where a kernel keeps a batch's Σ x_j p_j, its steps, and the growth of each feature."""
    blocks, width, _ = model.table.shape
    return aligned_floats((blocks, BATCH, LANES)), *np.split(np.empty(BATCH + width, "f"), [BATCH])


@kernel
def score_rows(
    model: Parameters,
    columns: Columns | None,
    values: Floats | None,
    room: _Room,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    """Write Eq. 3 for some rows."""
    for first in range(start, stop, BATCH):
        a, b, c, d = rows = _batch(first, stop)
        out[a], out[b], out[c], out[d] = _scores(model, columns, values, rows, room[0])


@kernel
def run_epoch(
    model: Parameters,
    columns: Columns | None,
    values: Floats | None,
    labels: Floats,
    rule: Rule,
    room: _Room,
) -> float:
    """Score each batch of rows, then apply Eq. 6 for each of them. Returns the mean loss."""
    (sums, steps, _), total = room, 0.0
    for first in range(0, len(labels), BATCH):
        rows, size = _batch(first, len(labels)), min(BATCH, len(labels) - first)
        scores = _scores(model, columns, values, rows, sums)
        for row in range(BATCH):
            slope, loss = _slope(scores[row], labels[np.uint64(rows[row])], rule.is_logistic)
            steps[row] = rule.rate * slope if row < size else np.float32(0)
            total += loss if row < size else 0.0
            model.bias[0] -= steps[row]
        if columns is not None:
            for block in range(len(sums)):
                lines, is_factor = model.table[block], load(model.is_factor, block)
                keep = multiply_add(is_factor, spread(rule.keep - np.float32(1)), spread(1))
                for row in range(size):
                    shift = _shift(model, sums, block, row, steps[row])
                    move = keep, is_factor * spread(steps[row]), shift
                    _learn_sparse(lines, columns, values, first + row, move)
        elif values is not None:
            _learn_dense(model, values, rows, rule.keep, room)
    return total / len(labels)


@kernel
def copy_rows(matrix: NDArray[Any], order: NDArray[np.int64], copy: NDArray[Any]) -> None:
    """`copy[:] = matrix[order]`, with each row fetched a few turns early."""
    fields = matrix.shape[1]
    for turn in range(len(order)):
        coming = order[min(turn + _ROWS_AHEAD, len(order) - 1)]
        for j in range(0, fields + LANES - 1, LANES):
            prefetch(matrix, coming * fields + min(j, fields - 1))
        row = np.uint64(order[turn])
        for j in range(fields):
            copy[turn, j] = matrix[row, j]
