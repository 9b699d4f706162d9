"""Keeps the memory that one step has freed from adding to the next step's peak."""

import ctypes
import gc
import platform

_M_ARENA_MAX = -8
_HAS_GLIBC = platform.libc_ver()[0] == "glibc"


def share_one_heap() -> None:
    """Have all threads reuse each other's freed arrays. glibc would give each a heap of its own."""
    if _HAS_GLIBC:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def release_memory() -> None:
    import pyarrow as pa

    gc.collect(1)  # Large arrays may hang on young cycles.
    pa.default_memory_pool().release_unused()
    if _HAS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
