"""One writer at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from gamepay_cli.errors import BusyError
from gamepay_cli.workspace.storage import Storage


@contextmanager
def locked(storage: Storage, wait: bool) -> Iterator[None]:
    """Hold the workspace. The operating system lets go when the process dies."""
    Path(storage.address).mkdir(parents=True, exist_ok=True)
    lock = FileLock(storage.locate(".lock"))
    try:
        lock.acquire(blocking=wait)
    except Timeout:
        raise BusyError(
            f"Another gamepay run holds {storage.address}. Try again later, or add --wait."
        ) from None
    try:
        yield
    finally:
        lock.release()
