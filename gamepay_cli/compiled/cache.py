"""Chooses the folder in which numba keeps a kernel's machine code, and guards it against damage.

numba does not flush its files, so a power cut can leave them short or with holes, and loading such
code may end the process. So each file gets a checksum at its end, where its reader does not look.
"""

import os
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba

from gamepay_cli import __version__
from gamepay_cli.progress import log

_SEALED = 0x2144DF1C
"""The CRC-32 of any bytes that end with their own."""


def cache_folder(function: Callable[..., Any]) -> Path | None:
    """A folder for this release and this source alone, or None if none can be written.

    numba notices a change to a kernel's file, but not one to the code that it takes from others.
    """
    imported = (x for x in function.__globals__.values() if type(x).__module__.startswith("numba"))
    modules = {x.__wrapped__.__module__ for x in imported if hasattr(x, "__wrapped__")}
    sources = b"".join(map(_source, sorted(modules | {function.__module__})))
    root = _writable_root()
    return root and _undamaged(root / f"{__version__}-{zlib.crc32(sources):08x}")


def seal(folder: Path) -> None:
    """Give a checksum to each file that numba has just written."""
    for path in _files(folder):
        with suppress(OSError), path.open("r+b") as file:
            if (checksum := zlib.crc32(file.read())) != _SEALED:
                file.write(checksum.to_bytes(4, "little"))


@cache
def _undamaged(folder: Path) -> Path | None:
    """The folder, emptied if any file is damaged, since an index numbers the other files."""
    with suppress(OSError):
        if all(zlib.crc32(path.read_bytes()) == _SEALED for path in _files(folder)):
            return folder
    try:
        for path in _files(folder):
            path.unlink(missing_ok=True)
    except OSError:
        log.warning("Each run compiles its kernels until %s, which is damaged, is deleted.", folder)
        return None
    return folder


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*/*.nb[ic]"))


def _source(module: str) -> bytes:
    return Path(str(sys.modules[module].__file__)).read_bytes()


@cache
def _writable_root() -> Path | None:
    for parent in _parents():
        with suppress(OSError):
            (root := parent / "gamepay-kernels").mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=root).close()
            return root
    log.info("No folder can keep compiled code, so each run compiles it. Set NUMBA_CACHE_DIR.")
    return None


def _parents() -> Iterator[Path]:
    """The user's choice, the install, the user's cache, and last a private temporary folder."""
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR)
    yield Path(__file__).with_name("__pycache__")
    with suppress(RuntimeError):  # A user may have no home.
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    if sys.platform != "win32":
        with suppress(OSError):
            folder = Path(tempfile.gettempdir(), f"gamepay-kernels-{os.getuid()}")
            folder.mkdir(mode=0o700, exist_ok=True)
            status = folder.lstat()
            # The files are run as code, so nobody else may be able to write them.
            if status.st_uid == os.getuid() and not (folder.is_symlink() or status.st_mode & 0o077):
                yield folder
