"""Compiles kernels once, and runs them on several threads with repeatable results."""

import pickle
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

from gamepay_cli.progress import log

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """numba's disk cache, except that a cut-off file or a full disk only costs a compilation."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except (EOFError, pickle.UnpicklingError):
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(sig, data)


def kernel(function: F) -> F:
    """Compile a function with numba: cached on disk, and free of the interpreter's lock.

    Division by zero gives inf or nan as in numpy, which lets loops vectorise.
    """
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    try:
        compiled._cache = _ForgivingCache(function)
    except RuntimeError:
        log.debug("No folder can hold compiled kernels; set NUMBA_CACHE_DIR.")
    return cast(F, compiled)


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
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(task, *zip(*ranges, strict=True)))
