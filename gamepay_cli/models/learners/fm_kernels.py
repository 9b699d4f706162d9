"""The factorization machine's inner loops (Fang et al., Eq. 3, 5 and 6), on 16 floats at a time.

A feature's linear weight and factors lie side by side in `table[block, feature]`, one cache line
for each block of 16 lanes, so up to 15 factors cost one load and one store.

Four rows are scored before any is learnt from, so that they wait for their sums together. A row's
fields go four at a time, which few enough vectors hold for the 16 registers of AVX2. Columns of
None stand for every feature in turn, and values of None for all ones.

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
    """The count of the fields that come in whole fours, and that of all."""
    count = 0
    if columns is not None:
        count = columns.shape[1]
    if values is not None:
        count = values.shape[1]
    return np.uint64(count & ~3), np.uint64(count)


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
def _entries(columns: Columns | None, values: Floats | None, i: int, j: Any) -> Any:
    """Four of a row's entries, from field j on."""
    return (
        _entry(columns, values, i, j),
        _entry(columns, values, i, j + np.uint64(1)),
        _entry(columns, values, i, j + np.uint64(2)),
        _entry(columns, values, i, j + np.uint64(3)),
    )


@inlined
def _score(
    model: Parameters, columns: Columns | None, values: Floats | None, i: int, sums: Floats
) -> Any:
    """Eq. 3 for row i. Leaves Σ x_j p_j, which Eq. 5 needs, in `sums[block, i % 4]`."""
    (whole, fields), score = _fields(columns, values), model.bias[0]
    for block in range(len(sums)):
        lines, total, squares = model.table[block], spread(0), spread(0)
        for j in range(np.uint64(0), whole, np.uint64(4)):
            e0, e1, e2, e3 = _entries(columns, values, i, j)
            a, b = load(lines, e0[0]) * e0[1], load(lines, e1[0]) * e1[1]
            c, d = load(lines, e2[0]) * e2[1], load(lines, e3[0]) * e3[1]
            total = total + ((a + b) + (c + d))
            squares = squares + multiply_add(a, a, multiply_add(b, b, multiply_add(c, c, d * d)))
        for j in range(whole, fields):
            feature, x = _entry(columns, values, i, j)
            a = load(lines, feature) * x
            total, squares = total + a, multiply_add(a, a, squares)
        store(sums, BATCH * block + i % BATCH, total)
        pairs = load(model.is_factor, block) * spread(0.5) * (total * total - squares)
        score += sum_of(multiply_add(load(model.is_weight, block), total, pairs))
    return score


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
    whole, fields = _fields(columns, values)
    for j in range(np.uint64(0), whole, np.uint64(4)):
        e0, e1, e2, e3 = _entries(columns, values, i, j)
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
def _learn_dense(model: Parameters, values: Floats, first: int, keep: Any, room: _Room) -> None:
    """Eq. 6 for four rows in one step, since they have the same features.

    The last row stands in for any that are missing, with a step of 0.
    """
    (sums, steps, growths), last, one = room, len(values) - 1, np.float32(1)
    x0, x1 = values[first], values[min(first + 1, last)]
    x2, x3 = values[min(first + 2, last)], values[min(first + 3, last)]
    k1, k2 = keep if first + 1 <= last else one, keep if first + 2 <= last else one
    k3, t0, t1, t2, t3 = keep if first + 3 <= last else one, steps[0], steps[1], steps[2], steps[3]
    for j in range(len(x0)):
        a, b, c, d = x0[j], x1[j], x2[j], x3[j]
        kept = (keep if a else one) * (k1 if b else one) * (k2 if c else one) * (k3 if d else one)
        growths[j] = kept - one + ((t0 * a * a + t1 * b * b) + (t2 * c * c + t3 * d * d))
    for block in range(len(sums)):
        lines, is_factor = model.table[block], load(model.is_factor, block)
        s0, s1 = _shift(model, sums, block, 0, t0), _shift(model, sums, block, 1, t1)
        s2, s3 = _shift(model, sums, block, 2, t2), _shift(model, sums, block, 3, t3)
        for j in range(len(x0)):
            p = load(lines, j)
            p = multiply_add(is_factor * p, spread(growths[j]), p)
            p = multiply_add(s1, spread(x1[j]), multiply_add(s0, spread(x0[j]), p))
            store(lines, j, multiply_add(s3, spread(x3[j]), multiply_add(s2, spread(x2[j]), p)))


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
    sums = aligned_floats((blocks, BATCH, LANES))
    sums[:] = 0
    return sums, np.empty(BATCH, np.float32), np.empty(width, np.float32)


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
    for i in range(start, stop):
        out[i] = _score(model, columns, values, i, room[0])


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
        size = min(BATCH, len(labels) - first)
        for row in range(BATCH):
            steps[row] = _score(model, columns, values, first + row, sums) if row < size else 0
        for row in range(size):
            slope, loss = _slope(steps[row], labels[first + row], rule.is_logistic)
            steps[row], total = rule.rate * slope, total + loss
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
            _learn_dense(model, values, first, rule.keep, room)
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
