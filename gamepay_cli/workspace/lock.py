"""One writer at a time: the operating system's lock on a disk, and a lease in object storage.

In object storage nothing notices that a process has died. So the holder of a lease rewrites one
object every few seconds, each time on condition that nobody else has. A rival watches that object:
if it changes, the holder lives; if it stands still for a whole term, the rival takes over, on
condition that it is still the same. No two clocks need to agree.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gamepay_cli.errors import BusyError, DataError, GamepayError
from gamepay_cli.progress import log
from gamepay_cli.workspace.filesystems import filesystem_of
from gamepay_cli.workspace.layout import LOCK
from gamepay_cli.workspace.storage import Storage

_POLL_SECONDS = 0.2
RENEWAL_SECONDS = 2.0
TERM_SECONDS = 30.0


@contextmanager
def locked(storage: Storage, wait: bool) -> Iterator[None]:
    """Hold the workspace. The lock frees itself when its process dies."""
    lock: _SystemLock | Lease
    if storage.is_local:
        lock = _SystemLock(Path(storage.locate(LOCK)))
    else:
        lock = Lease(storage.locate(LOCK))
        storage.confirm_lock = lock.confirm
    if not lock.take():
        holder = f"Another gamepay run holds {storage.address}."
        if not wait:
            raise BusyError(f"{holder} Try again later, or add --wait.")
        log.info("%s Waiting for it to end.", holder)
        while not lock.take():
            time.sleep(_POLL_SECONDS)
    try:
        yield
    except Exception:
        # Whatever failed, a lost lock is the cause: its new holder has cleared our staging.
        with suppress(DataError):
            storage.confirm_lock()
        raise
    else:
        storage.confirm_lock()
    finally:
        lock.release()


class _SystemLock:
    """The operating system's lock on a file."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(path)

    def take(self) -> bool:
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return False
        return True

    def release(self) -> None:
        self._lock.release()


class Lease:
    """The lock on a workspace in object storage."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._fs, self._path = filesystem_of(address)
        self._holder = os.urandom(16).hex()
        self._tag: str | None = None
        self._renewed = 0.0
        self._mutex = threading.Lock()
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def take(self) -> bool:
        """Whether the lease is now ours. Finding out that a holder is dead takes one term."""
        tag = self._read()[1]
        if tag and not self._is_abandoned(tag):
            if self._read()[1]:
                return False
            tag = None
        if not self._write(tag):
            return False
        self._renewer.start()
        return True

    def confirm(self) -> None:
        """Raise if another run has taken over, as it may have while this one stood still."""
        with self._mutex:
            # The wall clock, because the monotonic one stops while a machine sleeps.
            is_recent = abs(time.time() - self._renewed) < RENEWAL_SECONDS
            if not self._tag or not (is_recent or self._write(self._tag)):
                self._tag = None
                raise BusyError(
                    f"This run lost its lock, {self._address}, to another gamepay run, and has "
                    "stopped. Run the command again when the other has ended."
                )

    def release(self) -> None:
        """If the object cannot be removed, the lease simply runs out."""
        self._released.set()
        self._renewer.join()
        with suppress(GamepayError, OSError):
            if self._tag and self._write(self._tag):
                self._fs.remove_version(self._path, self._tag)

    def _keep_renewing(self) -> None:
        while not self._released.wait(RENEWAL_SECONDS / 2):
            with suppress(GamepayError, OSError):
                self.confirm()

    def _is_abandoned(self, tag: str) -> bool:
        start, has_told = time.monotonic(), False
        while (waited := time.monotonic() - start) < TERM_SECONDS:
            if waited > 2 * RENEWAL_SECONDS and not has_told:
                log.info("The run that holds %s seems dead. Making sure.", self._address)
                has_told = True
            time.sleep(RENEWAL_SECONDS / 4)
            if self._read()[1] != tag:
                return False
        return True

    def _read(self) -> tuple[str | None, str | None]:
        """The object's holder and its version tag, if it is there."""
        try:
            found = self._request("head_object")
        except FileNotFoundError:
            return None, None
        return found["Metadata"].get("holder"), found["ETag"]

    def _write(self, tag: str | None) -> bool:
        """Put our name in the place of the version with this tag, or of no object at all."""
        start = time.time()
        condition = {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
        content = {"Body": os.urandom(16).hex().encode(), "Metadata": {"holder": self._holder}}
        try:
            self._tag = self._request("put_object", **content, **condition)["ETag"]
        except (FileExistsError, FileNotFoundError):
            # If a reply was lost, the write that came first may be our own, of unknown age.
            holder, found = self._read()
            return holder == self._holder and found != tag and self._write(found)
        self._renewed = start
        return True

    def _request(self, method: str, **details: object) -> dict[str, Any]:
        bucket, _, key = self._path.partition("/")
        return dict(self._fs.call_s3(method, Bucket=bucket, Key=key, **details))
