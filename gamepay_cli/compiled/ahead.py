"""Lets a second process compile the kernels that a command will need later.

numba compiles on one thread at a time, so only another process can use another core. The two share
nothing but the disk cache, and the first never waits: it compiles whatever it does not find there.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_waiting: list[tuple[str, ExitStack]] = []


@contextmanager
def compiling_ahead(module: str) -> Iterator[None]:
    """Run a module beside the block, from the block's first miss of the cache until its end."""
    with ExitStack() as stack:
        _waiting.append((module, stack))
        stack.callback(_waiting.clear)
        yield


def start_ahead() -> None:
    if not _waiting:
        return
    module, stack = _waiting.pop()
    silent = subprocess.DEVNULL
    with suppress(OSError):
        # -P keeps files in the user's folder from being imported.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=silent,
            stdout=silent,
            stderr=silent,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        stack.enter_context(process)
        stack.callback(process.kill)
