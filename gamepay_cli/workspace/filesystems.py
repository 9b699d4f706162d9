"""Local paths and s3:// addresses as file systems, and durable writes to a local disk.

A load has thousands of files, so the local functions take plain strings and few system calls.
"""

import errno
import os
import re
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from gamepay_cli.errors import UsageError

_SCHEME = re.compile(r"([A-Za-z][\w+.-]*)://")
_S3 = re.compile(r"s3://[\w.-]+(/.*)?", re.DOTALL)
# A key may hold a question mark, so only what reads like a setting is taken for a query.
_QUERY = re.compile(
    r"\?(.*&)?[\w-]*(x-amz-|accesskey|access_key|secret|token|signature|pass|endpoint|region)[\w-]*=",
    re.IGNORECASE,
)
_FLUSHES_AT_ONCE = 16


def is_local(address: str) -> bool:
    return not _SCHEME.match(address)


def normalized(address: str) -> str:
    """An address that means the same from any folder. No error repeats a doubtful address."""
    scheme = _SCHEME.match(address)
    if not scheme:
        return str(Path(address).expanduser().absolute())
    if scheme[1] != "s3":
        raise UsageError(f"{scheme[0]} addresses do not work here. Give a path or s3://BUCKET/KEY.")
    if not _S3.fullmatch(address) or _QUERY.search(address):
        raise UsageError(
            "Write an S3 address as s3://BUCKET/KEY, with no credentials, port or query in it. "
            "Those come from AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
        )
    return address.rstrip("/")


def open_file(address: str) -> IO[bytes]:
    if is_local(address):
        return Path(address).expanduser().open("rb")
    handle: IO[bytes] = filesystem_for(address).open(address, "rb")
    return handle


def filesystem_for(address: str) -> Any:
    """The file system of a path or an object that comes from a listing, and may hold anything."""
    return filesystem_of("/".join(address.split("/")[:3]))[0]


def filesystem_of(address: str) -> tuple[Any, str]:
    """An fsspec file system, and the path of the address in it."""
    address = normalized(address)
    if is_local(address):
        from fsspec.implementations.local import LocalFileSystem

        return LocalFileSystem(), Path(address).as_posix()
    try:
        from gamepay_cli.workspace.s3 import connect
    except ImportError:
        raise UsageError(
            "An s3:// address needs the cluster extra. In a clone of gamepay, run `pip install "
            '".[cluster]"`.'
        ) from None
    return connect(), address.removeprefix("s3://")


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


@contextmanager
def written_whole(path: str) -> Iterator[Path]:
    """Yields a file to write, which takes the path's place at the end."""
    folder = os.path.dirname(path)
    partial = Path(f"{folder}/.{os.urandom(16).hex()}.partial")
    _make(folder)
    try:
        yield partial
        os.replace(partial, path)
    except OSError as failure:
        partial.unlink(missing_ok=True)
        raise OSError(failure.errno, failure.strerror, path) from None


def move(source: str, target: str) -> None:
    if (folder := os.path.dirname(target)) != os.path.dirname(source):
        _make(folder)
    os.replace(source, target)


def remove_empty(path: str, above: int) -> None:
    """Remove a folder, the folders in it, and so many above it, where they are empty."""
    inner = [folder for folder, _, _ in os.walk(path, topdown=False)]
    for folder in [*inner, *(path.rsplit("/", level + 1)[0] for level in range(above))]:
        with suppress(OSError):
            os.rmdir(folder)


def flush_file(path: str) -> None:
    _flush(path, os.O_RDWR)


def flush_folder(path: str | Path) -> None:
    """Make the renames in a folder durable. A folder that is gone is its parent's matter."""
    try:
        _flush(path, os.O_RDONLY)
    except OSError as failure:
        # Windows and some network file systems cannot flush a folder.
        if failure.errno not in (errno.ENOENT, errno.EACCES, errno.EINVAL, errno.EBADF):
            raise


def flush_all(flush: Callable[[str], None], paths: Collection[str]) -> None:
    """Flush many paths at once, since a disk serves flushes that wait together as one."""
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
