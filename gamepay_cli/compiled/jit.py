"""Compiles kernels once, and runs them on several threads with repeatable results."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from itertools import pairwise
from pathlib import Path
from threading import Lock, local
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic

from gamepay_cli.compiled.cache import cache_folder, seal
from gamepay_cli.progress import step

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_KERNELS: dict[object, Path | None] = {}
"""Each one's folder."""
_CONFIG_LOCK = Lock()


class _CompileProgress(event.Listener):  # type: ignore[misc]
    """Shows a kernel's compilation as a step. numba compiles on one thread at a time."""

    def __init__(self) -> None:
        self._steps = ExitStack()

    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"] in _KERNELS:
            self._steps.enter_context(step("Compiling, on first use only"))

    def on_end(self, compilation: Any) -> None:
        if (compiled := compilation.data["dispatcher"]) in _KERNELS:
            self._steps.close()
            _SEALING.folders.add(_KERNELS[compiled])


class _Sealing(event.Listener, local):  # type: ignore[misc]
    """Seals a thread's new files once it has let go of numba's lock, under which they are saved."""

    def __init__(self) -> None:
        self._depth, self.folders = 0, set[Path | None]()

    def on_start(self, _acquired: Any) -> None:
        self._depth += 1

    def on_end(self, _released: Any) -> None:
        self._depth -= 1
        while self.folders and not self._depth:
            if folder := self.folders.pop():
                seal(folder)


_SEALING = _Sealing()
event.register("numba:compile", _CompileProgress())
event.register("numba:compiler_lock", _SEALING)


def kernel(function: F) -> F:
    """Compile a function with numba: cached on disk, and free of the interpreter's lock.

    Division by zero gives inf or nan as in numpy, which lets loops vectorise.
    """
    # numba reads its folder from a global, which the rest of the user's program shares.
    with _CONFIG_LOCK:
        folder, usual = cache_folder(function), numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(folder or usual)
        try:
            compiled = numba.njit(nogil=True, cache=bool(folder), **_OPTIONS)(function)
        finally:
            numba.config.CACHE_DIR = usual
    _KERNELS[compiled] = folder
    return cast(F, compiled)


def inlined(function: F) -> F:
    """Compile a part of a kernel's inner loop into its caller. It may not allocate arrays.

    That spares it numba's reference counting, which costs two atomic operations for each view.
    Only kernels and other parts can call it.
    """
    options = _OPTIONS | {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True}
    return cast(F, numba.njit(**options)(function))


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
