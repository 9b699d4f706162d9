"""Vectors of 16 floats for kernels, with +, − and *.

They are LLVM's own, which it splits to fit any processor. Lanes are summed in a fixed order, so
AVX2 and AVX-512 give the same bits.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import models, overload, register_model
from numpy.typing import NDArray

from gamepay_cli.compiled.jit import instruction

LANES = 16

_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def aligned_floats(shape: tuple[int, ...]) -> NDArray[np.float32]:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    room = np.empty(math.prod(shape) + LANES, np.float32)
    skip = -room.ctypes.data // room.itemsize % LANES
    return room[skip : skip + math.prod(shape)].reshape(shape)


class _LanesType(numba.types.Type):  # type: ignore[misc]
    """The type of a vector inside a kernel."""


_LANES_TYPE = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def address(context: Any, builder: Any, array: Any, arguments: Any, unit: Any = _VECTOR) -> Any:
    """Emit the address of a unit, from the first two arguments: an array, and a count of units."""
    data = context.make_array(array)(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, unit.as_pointer()), [arguments[1]])


def shuffled(builder: Any, vector: Any, lanes: list[int]) -> Any:
    """Emit a vector of these lanes of another."""
    picks = ir.Constant(ir.VectorType(cgutils.int32_t, len(lanes)), lanes)
    return builder.shuffle_vector(vector, vector, picks)


@instruction
def load(_typing: Any, array: Any, line: Any) -> Any:
    """The 16 floats of a contiguous array that start at `16 * line`."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(address(context, builder, array, arguments), align=4)

    return _LANES_TYPE(array, numba.intp), emit


@instruction
def load_half(_typing: Any, array: Any, half_line: Any) -> Any:
    """The 8 floats of a contiguous array that start at `8 * half_line`, twice over."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        half = ir.VectorType(ir.FloatType(), LANES // 2)
        floats = builder.load(address(context, builder, array, arguments, half), align=4)
        return shuffled(builder, floats, list(range(LANES // 2)) * 2)

    return _LANES_TYPE(array, numba.intp), emit


@instruction
def store(_typing: Any, array: Any, line: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], address(context, builder, array, arguments), align=4)

    return numba.void(array, numba.intp, vector), emit


@instruction
def store_half(_typing: Any, array: Any, half_line: Any, vector: Any) -> Any:
    """Store the first 8 lanes where `load_half` reads."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        half = shuffled(builder, arguments[2], list(range(LANES // 2)))
        builder.store(half, address(context, builder, array, arguments, half.type), align=4)

    return numba.void(array, numba.intp, vector), emit


@instruction
def spread(_typing: Any, number: Any) -> Any:
    """One number in every lane."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], cgutils.int32_t(0))
        return shuffled(builder, first, [0] * LANES)

    return _LANES_TYPE(numba.float32), emit


@instruction
def sum_of(_typing: Any, vector: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        rest = arguments[0]
        while (half := rest.type.count // 2) > 0:
            low, high = list(range(half)), list(range(half, 2 * half))
            rest = builder.fadd(shuffled(builder, rest, low), shuffled(builder, rest, high))
        return builder.extract_element(rest, cgutils.int32_t(0))

    return numba.float32(vector), emit


@instruction
def multiply_add(_typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one step where the processor has one."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind, name = ir.FunctionType(_VECTOR, [_VECTOR] * 3), f"llvm.fmuladd.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return _LANES_TYPE(a, b, c), emit


@instruction
def is_any_above(_typing: Any, a: Any, b: Any) -> Any:
    """Whether `a` is greater than `b` in some lane."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        lanes = builder.bitcast(builder.fcmp_ordered(">", *arguments), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", lanes, lanes.type(0))

    return numba.boolean(a, b), emit


@instruction
def where_above(_typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `a` is greater than `b`, and `otherwise` in the others."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return _LANES_TYPE(a, b, then, otherwise), emit


@instruction
def where_known(_typing: Any, test: Any, a: Any) -> Any:
    """`a` in the lanes where `test` is not NaN, and 0 in the others."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        is_known = builder.fcmp_ordered("==", arguments[0], arguments[0])
        return builder.select(is_known, arguments[1], _VECTOR(None))

    return _LANES_TYPE(test, a), emit


@instruction
def unless_zero(_typing: Any, test: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where `test` is not 0, and `b` in the others."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        is_set = builder.fcmp_unordered("!=", arguments[0], _VECTOR(None))
        return builder.select(is_set, arguments[1], arguments[2])

    return _LANES_TYPE(test, a, b), emit


def _define(operation: Callable[[Any, Any], Any], opcode: str) -> None:
    """Give an arithmetic operator its lane-by-lane meaning."""

    @instruction
    def apply(_typing: Any, a: Any, b: Any) -> Any:
        return _LANES_TYPE(a, b), lambda _, builder, __, pair: getattr(builder, opcode)(*pair)

    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _LANES_TYPE else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
