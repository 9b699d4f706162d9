"""Files on a local disk. A load has thousands, so these take plain strings and few system calls."""

import errno
import os
import uuid
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

_FLUSHES_AT_ONCE = 16


def files_in(path: str) -> Iterator[str]:
    """All files at any depth in a folder, or the path itself if it is a file."""
    try:
        with os.scandir(path) as listing:
            entries = list(listing)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        yield from [path] if os.path.isfile(path) else []
        return
    for entry in entries:
        inner = f"{path}/{entry.name}"
        yield from files_in(inner) if entry.is_dir(follow_symlinks=False) else [inner]


def read(path: str, span: range | None = None) -> bytes:
    with open(path, "rb") as file:
        file.seek(span.start if span else 0)
        return file.read(-1 if span is None else len(span))


def write_whole(path: str, data: bytes | memoryview) -> None:
    folder = os.path.dirname(path)
    partial = Path(f"{folder}/.{uuid.uuid4().hex}.partial")
    _make(folder)
    try:
        partial.write_bytes(data)
        os.replace(partial, path)
    except OSError as failure:
        partial.unlink(missing_ok=True)
        raise OSError(failure.errno, failure.strerror, path) from None


def move(source: str, target: str) -> None:
    _make(os.path.dirname(target))
    os.replace(source, target)


def remove_empty(path: str, above: int) -> None:
    """Those that are empty of a folder, the folders in it, and so many above it."""
    inner = [folder for folder, _, _ in os.walk(path, topdown=False)]
    for folder in [*inner, *(path.rsplit("/", level + 1)[0] for level in range(above))]:
        with suppress(OSError):
            os.rmdir(folder)


def flush_file(path: str) -> None:
    _flush(path, os.O_RDWR)


def flush_folder(path: str | Path) -> None:
    """A rename is only as durable as its folder. One that is gone is its parent's matter."""
    try:
        _flush(path, os.O_RDONLY)
    except OSError as failure:
        # Windows and some network file systems cannot flush a folder.
        if failure.errno not in (errno.ENOENT, errno.EACCES, errno.EINVAL, errno.EBADF):
            raise


def flush_all(flush: Callable[[str], None], paths: Collection[str]) -> None:
    """A disk serves flushes that wait together as one."""
    listed, threads = list(paths), min(_FLUSHES_AT_ONCE, len(paths) // 4)
    if threads < 2:
        list(map(flush, listed))
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda first: list(map(flush, listed[first::threads])), range(threads)))


def _flush(path: str | Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _make(folder: str) -> None:
    if not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)
