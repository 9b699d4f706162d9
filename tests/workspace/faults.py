"""Makes the Nth change to the disk go wrong.

`python -m tests.workspace.faults N ARGUMENT...` is gamepay, killed at its Nth change.
"""

import ctypes
import errno
import itertools
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

_CHANGES = ("mkdir", "replace", "unlink", "fsync")


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def fill_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@contextmanager
def at_change(number, fault):
    """Call `fault` before that change or, for a write, halfway through it. Yields the counter."""
    counter = itertools.count(1)

    def faulty(function):
        def call(*arguments, **named):
            if "__pycache__" not in str(arguments[0]) and next(counter) == number:
                fault()
            return function(*arguments, **named)

        return call

    def write_bytes(path, data):
        with path.open("wb", buffering=0) as file:
            file.write(data[: len(data) // 2])
            if next(counter) == number:
                fault()
            file.write(data[len(data) // 2 :])

    with ExitStack() as patches:
        for name in _CHANGES:
            patches.enter_context(mock.patch.object(os, name, faulty(getattr(os, name))))
        patches.enter_context(mock.patch.object(Path, "write_bytes", write_bytes))
        yield counter


def changes_made_by(call):
    with at_change(0, None) as counter:
        call()
    return next(counter) - 1


@contextmanager
def read_only(folder):
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["chmod", "-R", "u+w", folder], check=True)


def obey_permissions():
    """For `preexec_fn`: a child of root gives up its right to write anywhere, as on Linux."""
    drop_capability, override_permissions = 24, 1
    if os.getuid() == 0 and ctypes.CDLL(None).prctl(drop_capability, override_permissions, 0, 0, 0):
        raise PermissionError("Root cannot be bound by permissions here.")


if __name__ == "__main__":
    from gamepay_cli.commands.main import main

    with at_change(int(sys.argv[1]), kill):
        main(sys.argv[2:])
