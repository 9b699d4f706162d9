"""Compiles kernels once, and runs them on several threads with repeatable results."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import pairwise
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from gamepay_cli.compiled.cache import cache_for
from gamepay_cli.compiled.compilers import KernelCompiler, PartCompiler

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile a function with numba: cached on disk, and free of the interpreter's lock.

    Division by zero gives inf or nan as in numpy, which lets loops vectorise.
    """
    compiled = numba.njit(nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)(function)
    compiled._cache = cache_for(function)
    return cast(F, compiled)


def inlined(function: F) -> F:
    """Compile a part of a kernel's inner loop into its caller. It may not allocate arrays.

    That spares it numba's reference counting, which costs two atomic operations for each view.
    Only kernels and other parts can call it.
    """
    options = _OPTIONS | {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True}
    return cast(F, numba.njit(pipeline_class=PartCompiler, **options)(function))


def instruction(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define a function for kernels from its numba signature and the LLVM code that it emits."""
    return cast(Callable[..., Any], intrinsic(definition))


@instruction
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Start loading `array.flat[index]` into the cache. An index out of bounds does no harm."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, into_all_levels, as_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [address, for_reading, into_all_levels, as_data])

    return numba.void(array, numba.intp), emit


def thread_count() -> int:
    """All cores that the process may use, or what `--threads` set."""
    return int(numba.config.NUMBA_NUM_THREADS)


def in_parallel(task: Callable[[int, int], T], size: int, pieces: int | None = None) -> list[T]:
    """Call `task(start, stop)` on consecutive ranges that cover [0, size), on all threads.

    The ranges depend on `size` and `pieces` alone, and the results come back in order, so a sum
    over them has the same bits at any thread count.
    """
    pieces = pieces or min(64, max(1, size // 16_384))
    ranges = list(pairwise(size * piece // pieces for piece in range(pieces + 1)))
    if pieces == 1 or thread_count() == 1:
        return [task(*bounds) for bounds in ranges]
    context = copy_context()  # It holds the display of progress.
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(lambda bounds: context.copy().run(task, *bounds), ranges))


def meanwhile(task: Callable[[], T]) -> Callable[[], T]:
    """Start a task beside the caller, and return a call that waits for its result.

    With one thread, that call does the work.
    """
    if thread_count() == 1:
        return task
    pool = ThreadPoolExecutor(1)
    future = pool.submit(copy_context().run, task)
    pool.shutdown(wait=False)
    return future.result
