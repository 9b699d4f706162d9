"""The factorization machine's inner loops (Fang et al., Eq. 3, 5 and 6), on 16 floats at a time.

A feature's linear weight and factors lie side by side in `table[block, feature]`, one cache line
for each block of 16 lanes, so up to 15 factors cost one load and one store. The vectors are
LLVM's own, which it splits to fit any processor, and sums are taken in a fixed order.

Nothing here checks an index. `FmRows` does that.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import models, overload, register_model
from numpy.typing import NDArray

from gamepay_cli.jit import inlined, instruction, kernel, prefetch

LANES = 16
Floats = NDArray[np.float32]
Columns = NDArray[np.int32]

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ROWS_AHEAD = 8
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
    keep: Floats
    """(blocks, LANES): 1 − 2ηλ, the share of a parameter that its penalty leaves at each step."""
    is_logistic: bool


def aligned_floats(shape: tuple[int, ...]) -> Floats:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    room = np.empty(math.prod(shape) + LANES, np.float32)
    skip = -room.ctypes.data // room.itemsize % LANES
    return room[skip : skip + math.prod(shape)].reshape(shape)


class _LanesType(numba.types.Type):  # type: ignore[misc]
    """The type of a vector inside a kernel."""


_LANES_TYPE = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, array: Any, arguments: Any) -> Any:
    data = context.make_array(array)(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [arguments[1]])


def _shuffled(builder: Any, vector: Any, lanes: list[int]) -> Any:
    picks = ir.Constant(ir.VectorType(cgutils.int32_t, len(lanes)), lanes)
    return builder.shuffle_vector(vector, vector, picks)


@instruction
def _load(_typing: Any, array: Any, line: Any) -> Any:
    """The 16 floats of a contiguous array that start at `16 * line`."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments), align=4)

    return _LANES_TYPE(array, numba.intp), emit


@instruction
def _store(_typing: Any, array: Any, line: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, arguments), align=4)

    return numba.void(array, numba.intp, vector), emit


@instruction
def _spread(_typing: Any, number: Any) -> Any:
    """One number in every lane."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], cgutils.int32_t(0))
        return _shuffled(builder, first, [0] * LANES)

    return _LANES_TYPE(numba.float32), emit


@instruction
def _sum(_typing: Any, vector: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        rest = arguments[0]
        while (half := rest.type.count // 2) > 0:
            low, high = list(range(half)), list(range(half, 2 * half))
            rest = builder.fadd(_shuffled(builder, rest, low), _shuffled(builder, rest, high))
        return builder.extract_element(rest, cgutils.int32_t(0))

    return numba.float32(vector), emit


@instruction
def _multiply_add(_typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one step where the processor has one."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind, name = ir.FunctionType(_VECTOR, [_VECTOR] * 3), f"llvm.fmuladd.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return _LANES_TYPE(a, b, c), emit


def _define(operation: Callable[[Any, Any], Any], opcode: str) -> None:
    """Give an arithmetic operator its lane-by-lane meaning."""

    @instruction
    def apply(_typing: Any, a: Any, b: Any) -> Any:
        return _LANES_TYPE(a, b), lambda _, builder, __, pair: getattr(builder, opcode)(*pair)

    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _LANES_TYPE else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


@inlined
def _term(lines: Floats, row: Columns, values: Floats | None, i: int, j: int) -> Any:
    """x_j p_j. Without values, the product is compiled away."""
    if values is None:
        return _load(lines, row[np.uint64(j)])
    return _load(lines, row[np.uint64(j)]) * _spread(values[np.uint64(i), np.uint64(j)])


@inlined
def _sums(lines: Floats, row: Columns, values: Floats | None, i: int) -> Any:
    """Σ x_j p_j and Σ (x_j p_j)² over row i, in four chains that the processor runs at once."""
    s0 = s1 = s2 = s3 = q0 = q1 = q2 = q3 = _spread(0)
    whole = len(row) - len(row) % 4
    for j in range(0, whole, 4):
        t0, t1 = _term(lines, row, values, i, j), _term(lines, row, values, i, j + 1)
        t2, t3 = _term(lines, row, values, i, j + 2), _term(lines, row, values, i, j + 3)
        s0, q0 = s0 + t0, _multiply_add(t0, t0, q0)
        s1, q1 = s1 + t1, _multiply_add(t1, t1, q1)
        s2, q2 = s2 + t2, _multiply_add(t2, t2, q2)
        s3, q3 = s3 + t3, _multiply_add(t3, t3, q3)
    for j in range(whole, len(row)):
        t0 = _term(lines, row, values, i, j)
        s0, q0 = s0 + t0, _multiply_add(t0, t0, q0)
    return (s0 + s1) + (s2 + s3), (q0 + q1) + (q2 + q3)


@inlined
def _score(model: Parameters, row: Columns, values: Floats | None, i: int, sums: Floats) -> Any:
    """Eq. 3 without the bias. Leaves Σ x_j p_j, which Eq. 5 needs, in `sums`."""
    total = _spread(0)
    for block in range(len(sums)):
        s, q = _sums(model.table[block], row, values, i)
        _store(sums, block, s)
        total = _multiply_add(_load(model.is_weight, block), s, total)
        total = _multiply_add(_load(model.is_factor, block) * _spread(0.5), s * s - q, total)
    return _sum(total)


@inlined
def _update(
    lines: Floats, row: Columns, values: Floats | None, i: int, keep: Any, own: Any, pull: Any
) -> None:
    """Eq. 6, gathered as p_j ← (keep + own x_j²) p_j + pull x_j, for each x_j that is not 0."""
    if values is None:
        scale = keep + own
        for j in range(len(row)):
            _store(lines, row[j], _multiply_add(scale, _load(lines, row[j]), pull))
    else:
        for j in range(len(row)):
            if values[np.uint64(i), j] != 0:
                x, p = _spread(values[np.uint64(i), j]), _load(lines, row[j])
                _store(lines, row[j], _multiply_add(_multiply_add(own * x, p, pull), x, keep * p))


@inlined
def _prefetch_row(matrix: NDArray[Any] | None, i: int) -> None:
    if matrix is not None:
        fields = matrix.shape[1]
        for j in range(0, fields + LANES - 1, LANES):
            prefetch(matrix, i * fields + min(j, fields - 1))


@inlined
def _slope(score: np.float32, label: np.float32, is_logistic: bool) -> Any:
    """The loss's derivative, and the loss itself (for logistic loss, to within log 2)."""
    one, two = np.float32(1), np.float32(2)
    if is_logistic:
        return one / (one + np.exp(-score)) - label, max(score * (one - two * label), np.float32(0))
    return two * (score - label), (score - label) * (score - label)


@kernel
def score_rows(
    model: Parameters, columns: Columns, values: Floats | None, out: Floats, start: int, stop: int
) -> None:
    """Write Eq. 3 for some rows. Here and below, a single row of `columns` stands for all."""
    sums = np.empty_like(model.is_weight)
    for i in range(start, stop):
        out[i] = model.bias[0] + _score(model, columns[min(i, len(columns) - 1)], values, i, sums)


@kernel
def run_epoch(
    model: Parameters,
    columns: Columns,
    values: Floats | None,
    order: NDArray[np.int64],
    labels: Floats,
    rule: Rule,
) -> float:
    """Apply Eq. 6 to each row in `order`, which `labels` follow. Returns the mean loss.

    Rows are fetched a few turns early, so they need not be copied into their shuffled order.
    """
    bias, total, sums = model.bias[0], 0.0, np.empty_like(model.is_weight)
    for turn, i in enumerate(order):
        coming = order[min(turn + _ROWS_AHEAD, len(order) - 1)]
        _prefetch_row(columns, min(coming, len(columns) - 1))
        _prefetch_row(values, coming)
        row = columns[min(i, len(columns) - 1)]
        score = bias + _score(model, row, values, i, sums)
        slope, loss = _slope(score, labels[turn], rule.is_logistic)
        step = rule.rate * slope
        bias, total = bias - step, total + loss
        for block in range(len(sums)):
            is_factor = _load(model.is_factor, block)
            shared = _multiply_add(is_factor, _load(sums, block), _load(model.is_weight, block))
            pull = _multiply_add(_spread(-step), shared, is_factor * _spread(_REST))
            own = is_factor * _spread(step)
            _update(model.table[block], row, values, i, _load(rule.keep, block), own, pull)
    model.bias[0] = bias
    return total / len(order)
