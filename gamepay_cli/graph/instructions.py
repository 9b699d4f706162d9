"""Machine instructions that numba does not emit by itself. They work only inside kernels.

Positions count the items of a contiguous array, whatever its shape. numba's cache does not see
edits to this file: delete `__pycache__` after one.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8

_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)

_instruction: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def _address(context: Any, builder: Any, signature: Any, arguments: Any, first: int) -> Any:
    """The address that arguments `first` (an array) and `first + 1` (a position) stand for."""
    array = context.make_array(signature.args[first])(context, builder, arguments[first])
    position = context.cast(builder, arguments[first + 1], signature.args[first + 1], types.intp)
    return builder.gep(array.data, [position])


def _lanes(context: Any, builder: Any, signature: Any, arguments: Any, first: int) -> Any:
    """That address as a vector's, and the vector there."""
    address = _address(context, builder, signature, arguments, first)
    address = builder.bitcast(address, _VECTOR.as_pointer())
    return address, builder.load(address, align=4)


@_instruction
def prefetch(_typing: Any, array: Any, position: Any) -> Any:
    """Start to bring an item into the cache. A position out of bounds is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, 0)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_close, is_data = _INT(0), _INT(3), _INT(1)
        address = builder.bitcast(address, cgutils.voidptr_t)
        builder.call(function, [address, for_reading, keep_close, is_data])

    return types.void(array, position), emit


@_instruction
def raise_lanes(_typing: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    """Raise LANES float32 targets to at least their sources. Returns whether any rose."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, old = _lanes(context, builder, signature, arguments, 0)
        _, new = _lanes(context, builder, signature, arguments, 2)
        rises = builder.fcmp_ordered(">", new, old)
        builder.store(builder.select(rises, new, old), address, align=4)
        mask = builder.bitcast(rises, ir.IntType(LANES))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(target, at, source, start), emit


@_instruction
def add_known_lanes(_typing: Any, sums: Any, at: Any, values: Any, start: Any, weight: Any) -> Any:
    """Add LANES weighted float32 values to `sums`, and the weight to the LANES after. Skips NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, old = _lanes(context, builder, signature, arguments, 0)
        _, new = _lanes(context, builder, signature, arguments, 2)
        zeros = _VECTOR(None)
        weights = builder.insert_element(zeros, arguments[4], _INT(0))
        weights = builder.shuffle_vector(weights, zeros, ir.VectorType(_INT, LANES)(None))
        is_known = builder.fcmp_ordered("==", new, new)
        terms = builder.select(is_known, builder.fmul(new, weights), zeros)
        builder.store(builder.fadd(old, terms), address, align=4)
        address = builder.gep(address, [_INT(1)])
        terms = builder.select(is_known, weights, zeros)
        builder.store(builder.fadd(builder.load(address, align=4), terms), address, align=4)

    return types.void(sums, at, values, start, types.float32), emit
