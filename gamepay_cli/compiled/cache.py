"""numba's disk cache, made safe: whatever is wrong with it costs one compilation and no more."""

import os
import pickle
import sys
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import caching
from numba.core.runtime import rtsys

from gamepay_cli import __version__
from gamepay_cli.progress import log


def cache_for(function: Callable[..., Any]) -> Any:
    """A cache in the first of numba's usual folders that can be written, or else a private one."""
    try:
        return _Cache(function)
    except RuntimeError:
        _warn_of_no_folder()
        return caching.NullCache()


@cache
def _warn_of_no_folder() -> None:
    log.info("No folder can keep compiled code, so each run compiles it. Set NUMBA_CACHE_DIR.")


class _CheckedFiles(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Stores machine code with a checksum, and with the source and signature that it is for.

    numba writes its index first, so a run that dies then leaves an entry for other code.
    """

    def save(self, key: Any, data: Any) -> None:
        payload = self._dump((self._source_stamp, key, data))
        super().save(key, (zlib.crc32(payload), payload))

    def load(self, key: Any) -> Any:
        # Unpickling garbage can raise any exception at all.
        with suppress(Exception):
            checksum, payload = super().load(key)
            if checksum == zlib.crc32(payload):
                stamp, stored_key, data = pickle.loads(payload)
                return data if (stamp, stored_key) == (self._source_stamp, key) else None
        return None

    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):
            index = super()._load_index()
            if all(name in map(self._data_name, range(100)) for name in index.values()):
                return dict(index)
        return {}


class _PrivateLocator(caching.UserWideCacheLocator):  # type: ignore[misc]
    """A folder under the temporary directory, for a read-only install with no home."""

    def __init__(self, function: Callable[..., Any], file: str) -> None:
        super().__init__(function, file)
        self._subpath = self.get_suitable_cache_subpath(file)

    def get_cache_path(self) -> str:
        """Raises OSError unless only this user can write there, since the files are run as code."""
        if sys.platform == "win32":
            raise PermissionError("A folder's owner cannot be checked.")
        folder = Path(tempfile.gettempdir(), f"gamepay-kernels-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if folder.is_symlink() or status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise PermissionError(f"{folder} is not private.")
        return str(folder / self._subpath)


class _Implementation(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (*caching.CompileResultCacheImpl._locator_classes, _PrivateLocator)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Implementation

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp(), __version__, _borrowed_code(function)
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import all that it can compile, which machine code does not need."""
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, data)


def _borrowed_code(function: Callable[..., Any]) -> list[int]:
    """Checksums of the other files whose compiled functions a kernel's file has imported."""
    compiled = (x for x in function.__globals__.values() if type(x).__module__.startswith("numba"))
    modules = {x.__wrapped__.__module__ for x in compiled if hasattr(x, "__wrapped__")}
    return [_checksum(module) for module in sorted(modules - {function.__module__})]


@cache
def _checksum(module: str) -> int:
    return zlib.crc32(Path(str(sys.modules[module].__file__)).read_bytes())
