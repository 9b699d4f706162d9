"""Sorts a few hundred integers inside a kernel, with Batcher's bitonic network.

The network is the same for any numbers, so it takes no branch on them, and compares a line of 16
at once. Arrays are of uint32, and need a line to spare after the last number that is used.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from gamepay_cli.compiled.jit import inlined, instruction
from gamepay_cli.compiled.simd import LANES, address, shuffled

HALF_LINE = LANES // 2
_LINE = ir.VectorType(ir.IntType(32), LANES)
_HALF = ir.VectorType(_LINE.element, HALF_LINE)


def _address_of_item(context: Any, builder: Any, array: Any, arguments: Any, kind: Any) -> Any:
    item = address(context, builder, array, arguments, kind.element)
    return builder.bitcast(item, kind.as_pointer())


@instruction
def copy_half_line(_typing: Any, source: Any, _start: Any, target: Any, _place: Any) -> Any:
    """`target[place : place + 8] = source[start : start + 8]`."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        items = builder.load(_address_of_item(context, builder, source, arguments, _HALF), align=4)
        builder.store(items, _address_of_item(context, builder, target, arguments[2:], _HALF), 4)

    return numba.void(source, numba.intp, target, numba.intp), emit


@instruction
def _pad(_typing: Any, array: Any, _start: Any) -> Any:
    """Set 16 numbers from `start` on to the highest that there is."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(_LINE(-1), _address_of_item(context, builder, array, arguments, _LINE), 4)

    return numba.void(array, numba.intp), emit


def _in_order(builder: Any, a: Any, b: Any) -> tuple[Any, Any]:
    is_less = builder.icmp_unsigned("<", a, b)
    return builder.select(is_less, a, b), builder.select(is_less, b, a)


def _within_line(*masks: int) -> Callable[..., Any]:
    """An instruction that puts each lane in order with `lane ^ mask`, for each mask in turn."""

    def definition(_typing: Any, array: Any, _line: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
            place = address(context, builder, array, arguments, _LINE)
            line = builder.load(place, align=4)
            for mask in masks:
                partners = shuffled(builder, line, [lane ^ mask for lane in range(LANES)])
                picks = _LINE([lane + LANES * (lane > lane ^ mask) for lane in range(LANES)])
                line = builder.shuffle_vector(*_in_order(builder, line, partners), picks)
            builder.store(line, place, align=4)

        return numba.void(array, numba.intp), emit

    return instruction(definition)


def _between_lines(mask: int) -> Callable[..., Any]:
    """An instruction that puts each lane of one line in order with `lane ^ mask` of another."""
    lanes = [lane ^ mask for lane in range(LANES)]

    def definition(_typing: Any, array: Any, _first: Any, _second: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
            first, second = (
                address(context, builder, array, (arguments[0], x), _LINE) for x in arguments[1:]
            )
            partners = shuffled(builder, builder.load(second, align=4), lanes)
            low, high = _in_order(builder, builder.load(first, align=4), partners)
            builder.store(low, first, align=4)
            builder.store(shuffled(builder, high, lanes), second, align=4)

        return numba.void(array, numba.intp, numba.intp), emit

    return instruction(definition)


_sort_line = _within_line(1, 3, 1, 7, 2, 1, 15, 4, 2, 1)
_merge_line = _within_line(8, 4, 2, 1)
_exchange, _exchange_mirrored = _between_lines(0), _between_lines(LANES - 1)


@inlined
def sort_first(numbers: NDArray[np.uint32], count: int) -> None:
    """Sort `numbers[:count]`. The 16 after them become 2³² − 1.

    Lines past the end would hold only that number, and so are left out of the network.
    """
    _pad(numbers, count)
    lines, run = (count + LANES - 1) // LANES, 1
    for line in range(lines):
        _sort_line(numbers, line)
    while run < lines:
        for line in range(run, lines):
            if line & run:
                _exchange_mirrored(numbers, line ^ (2 * run - 1), line)
        gap = run >> 1
        while gap:
            for line in range(gap, lines):
                if line & gap:
                    _exchange(numbers, line - gap, line)
            gap >>= 1
        for line in range(lines):
            _merge_line(numbers, line)
        run *= 2
