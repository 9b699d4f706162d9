"""Dask distributed as a standard executor, with its failures put into words."""

import logging
import pickle
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import Any
from uuid import uuid4

from distributed import Client, KilledWorker
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError

from gamepay_cli.errors import DataError, UsageError

CONNECT_SECONDS = 5.0
FIRST_WORKER_SECONDS = 10.0
"""How long to wait for a cluster that is still starting."""
LAST_WORKER_SECONDS = 60.0
"""How long to wait for a new worker when all have died."""

# What decides the bytes that a partition function writes.
_PACKAGES = ("gamepay_cli", "polars", "pyarrow")
_POLL_SECONDS = 2.0
_ADDRESS = re.compile(r"((tcp|tls)://)?([\w.-]+|\[[0-9a-fA-F:]+\]):\d{1,5}")


class Cluster(ThreadPoolExecutor):
    """Each thread hands one task to Dask and waits for it. Dask reruns those of a dead worker."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._is_deserted = False
        self._call_pickled = _caller({name: import_module(name).__version__ for name in _PACKAGES})
        try:
            client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
        except TimeoutError:
            raise UsageError(
                f"The scheduler at {address} has no workers. Start some with "
                f"`dask worker {address}`."
            ) from None
        self.on_every_worker(int)  # Any call checks the versions.
        self.slots: int = sum(threads + 1 for threads in client.nthreads().values())
        """One task for each worker's thread, and one more in waiting on each worker."""
        super().__init__(self.slots)

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        call = pickle.dumps(partial(function, *arguments, **named))
        return super().submit(self._run, call, getattr(function, "__name__", "task"))

    def on_every_worker(self, function: Callable[[], Any]) -> dict[str, Any]:
        replies = self._client.run(self._call_pickled, pickle.dumps(function))
        return {at: _unpacked(reply, f"The worker at {at}") for at, reply in replies.items()}

    def _run(self, call: bytes, name: str) -> Any:
        try:
            return _unpacked(self._reply(call, name), "A worker")
        except KilledWorker:
            raise DataError(
                "Every worker that tried one partition died, most likely for lack of memory. Give "
                "them a higher --memory-limit or fewer --nthreads, and run the command again."
            ) from None
        except FileNotFoundError as failure:
            raise DataError(
                f"A worker cannot find {failure.filename or failure}. Put the inputs under s3://, "
                "or in a folder that every machine mounts at the same path."
            ) from None
        except (CancelledError, ClosedClientError, CommClosedError):
            raise self._lost("its scheduler") from None

    def _reply(self, call: bytes, name: str) -> Any:
        """Dask itself would wait for ever on a cluster that has lost all its workers."""
        if self._is_deserted:
            raise self._lost("all its workers")
        future = self._client.submit(self._call_pickled, call, key=f"{name}-{uuid4().hex}")
        staffed = time.monotonic()
        while not self._is_deserted:
            if _is_done_soon(future):
                return future.result()
            if self._client.status != "running":
                raise self._lost("its scheduler")
            if self._has_workers():
                staffed = time.monotonic()
            elif time.monotonic() - staffed > LAST_WORKER_SECONDS:
                self._is_deserted = True
        raise self._lost("all its workers")

    def _has_workers(self) -> bool:
        try:
            return bool(self._client.nthreads())
        except OSError:
            raise self._lost("its scheduler") from None

    def _lost(self, what: str) -> DataError:
        return DataError(
            f"The cluster at {self._address} lost {what}. Start it anew and run the command again: "
            "finished stages are kept."
        )


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    """The cluster behind a scheduler, once it has a worker and all have our versions."""
    if not _ADDRESS.fullmatch(address):
        raise UsageError("Write --scheduler as tcp://HOST:PORT or tls://HOST:PORT.")
    with _dask_silenced():
        try:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, TypeError, ValueError):
            raise UsageError(
                f"No Dask scheduler answers at {address}. Check the address that `dask scheduler` "
                "printed, or leave out --scheduler to run on this machine."
            ) from None
        with closing(client), Cluster(client, address) as cluster:
            yield cluster


@contextmanager
def _dask_silenced() -> Iterator[None]:
    """Dask logs a traceback for each failure that it also raises."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        logger.setLevel(level)


def _is_done_soon(future: Any) -> bool:
    with suppress(TimeoutError):
        future.exception(timeout=_POLL_SECONDS)
    return bool(future.done())


def _unpacked(reply: tuple[str, bytes], worker: str) -> Any:
    mismatch, result = reply
    if mismatch:
        raise UsageError(
            f"{worker} has another version: {mismatch}. Install the same versions on every "
            "machine, and restart the workers."
        )
    return pickle.loads(result)


def _caller(versions: dict[str, str]) -> Callable[[bytes], tuple[str, bytes]]:
    """Pickle sends a nested function whole, so this one runs even where gamepay is missing."""

    def call_pickled(call: bytes) -> tuple[str, bytes]:
        for package, ours in versions.items():
            try:
                theirs = import_module(package).__version__
            except ImportError:
                theirs = "missing"
            if theirs != ours:
                return f"{package.removesuffix('_cli')} is {theirs} there and {ours} here", b""
        return "", pickle.dumps(pickle.loads(call)())

    return call_pickled
