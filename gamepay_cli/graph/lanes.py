"""Operations on eight numbers at once, which numba does not find by itself.

Positions count the items of a contiguous array, whatever its shape. numba's cache does not see
edits to this file: delete `__pycache__` after one.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from gamepay_cli.jit import instruction

LANES = 8

_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def aligned_zeros(height: int, columns: int) -> NDArray[np.float32]:
    """Zeros in rows padded to whole vectors, of which none straddles a 64-byte cache line."""
    width = -(-columns // LANES) * LANES
    cells = np.zeros(height * width + 16, np.float32)
    skip = -cells.ctypes.data % 64 // cells.itemsize
    return cells[skip : skip + height * width].reshape(height, width)


def _lanes(context: Any, builder: Any, signature: Any, arguments: Any, first: int) -> Any:
    """The address and the vector at arguments `first` (an array) and `first + 1` (a position)."""
    array = context.make_array(signature.args[first])(context, builder, arguments[first])
    address = builder.gep(array.data, [arguments[first + 1]])
    address = builder.bitcast(address, _VECTOR.as_pointer())
    return address, builder.load(address, align=4)


@instruction
def raise_lanes(_typing: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    """Raise LANES float32 targets to at least their sources."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, old = _lanes(context, builder, signature, arguments, 0)
        _, new = _lanes(context, builder, signature, arguments, 2)
        rises = builder.fcmp_ordered(">", new, old)
        builder.store(builder.select(rises, new, old), address, align=4)

    return types.void(target, types.intp, source, types.intp), emit


@instruction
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

    return types.void(sums, types.intp, values, types.intp, types.float32), emit
