"""Keeps the memory that one step has freed from adding to the next step's peak."""

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_SMALL_PEAK_KIB = 1_300_000
_HAS_GLIBC = platform.libc_ver()[0] == "glibc"


def share_one_heap() -> None:
    """Have all threads reuse each other's freed arrays.

    glibc would give each a heap of its own, and return a block's memory before the next needs it.
    """
    if _HAS_GLIBC:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)


def release_memory() -> None:
    """Return what was freed. A small process keeps its pages, since fetching them again is slow."""
    import pyarrow as pa

    gc.collect(1)  # Large arrays may hang on young cycles.
    if _HAS_GLIBC:
        import resource

        if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < _SMALL_PEAK_KIB:
            return
    pa.default_memory_pool().release_unused()
    if _HAS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
