"""Bytes under one root, on a local disk or in object storage."""

import io
import json
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple, TypeVar

import polars as pl

from gamepay_cli.errors import StageError
from gamepay_cli.workspace import filesystems
from gamepay_cli.workspace.filesystems import filesystem_of, is_local, normalized

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")

FORMAT_VERSION = 3
SMALL_BYTES = 256 << 10
"""In object storage, the request for a file up to this size costs more than its bytes do."""
_BLOCK_BYTES = 1 << 20
_LARGE_CELLS = 100_000_000
_REQUESTS_AT_ONCE = 16
_LONG_LIST = 50


@dataclass(frozen=True)
class StoredFile:
    """A file's name under the root, with what is needed to notice damage to it."""

    name: str
    size: int
    crc32: int


class Object(NamedTuple):
    """A file as object storage lists it."""

    tag: str
    size: int


@dataclass
class _Summed:
    """Sums what passes into a file. It keeps a failure, since polars would raise its own."""

    file: IO[bytes]
    size: int = 0
    crc32: int = 0
    failure: OSError | None = None

    def write(self, data: bytes) -> int:
        self.size, self.crc32 = self.size + len(data), zlib.crc32(data, self.crc32)
        try:
            return self.file.write(data)
        except OSError as failure:
            self.failure = failure
            raise

    def flush(self) -> None:
        """Closing the file does it."""


class Storage:
    """Files by their names under one root. It pickles as its address, to be handed to workers."""

    def __init__(self, address: str) -> None:
        self.address = normalized(address)
        self.is_local = is_local(self.address)
        self.confirm_lock: Callable[[], None] = lambda: None
        """Called before a change. A lock that can be lost puts its check here."""

    @cached_property
    def fs(self) -> Any:
        return filesystem_of(self.address)[0]

    def __reduce__(self) -> tuple[type["Storage"], tuple[str]]:
        return type(self), (self.address,)

    def locate(self, name: str) -> str:
        """The full address of a name, as a user would type it."""
        return f"{self.address}/{name}"

    def exists(self, name: str) -> bool:
        return bool((os.path.exists if self.is_local else self.fs.exists)(self._path(name)))

    def children(self, folder: str) -> list[str]:
        """Sorted names of what lies directly in a folder; none if there is no such folder."""
        list_names = os.listdir if self.is_local else self.fs.ls
        try:
            paths = list_names(self._path(folder))
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(path.rstrip("/").rpartition("/")[2] for path in paths)

    def files(self, folder: str) -> list[str]:
        """Sorted names, relative to the root, of all files at any depth in a folder."""
        if not self.is_local:
            return sorted(self.objects(folder))
        start = len(self._root) + 1
        return sorted(path[start:] for path in filesystems.files_in(self._path(folder)))

    def sizes(self, folder: str) -> dict[str, int]:
        """The size of each of `files`, from one listing."""
        if not self.is_local:
            return {name: found.size for name, found in self.objects(folder).items()}
        sizes = {}
        for name in self.files(folder):
            with suppress(FileNotFoundError):
                sizes[name] = Path(self._path(name)).stat().st_size
        return sizes

    def objects(self, name: str) -> dict[str, Object]:
        """In object storage, the file of a name, or all files at any depth in that folder."""
        found = self.fs.objects(f"{self._root}/{name}")
        listed = {x[len(self._root) + 1 :]: Object(y["ETag"], y["Size"]) for x, y in found.items()}
        return {inner: one for inner, one in listed.items() if not name or is_in(inner, name)}

    def open(self, name: str) -> IO[bytes]:
        handle: IO[bytes] = (open if self.is_local else self.fs.open)(self._path(name), "rb")
        return handle

    def read_bytes(self, name: str) -> bytes:
        return bytes((filesystems.read if self.is_local else self.fs.cat_file)(self._path(name)))

    def read_span(self, name: str, span: range) -> bytes:
        if self.is_local:
            return filesystems.read(self._path(name), span)
        return bytes(self.fs.cat_file(self._path(name), start=span.start, end=span.stop))

    def read_checked(self, file: StoredFile, remedy: str) -> bytes:
        """A file's bytes, unless they are no longer the ones that were written."""
        with suppress(FileNotFoundError):
            data = self.read_bytes(file.name)
            if (len(data), zlib.crc32(data)) == (file.size, file.crc32):
                return data
        raise StageError(f"{self.locate(file.name)} is damaged or missing. {remedy}")

    @contextmanager
    def open_checked(self, file: StoredFile, remedy: str) -> Iterator[IO[bytes]]:
        """As `read_checked`, but a large local file is not held in memory."""
        with ExitStack() as opened:
            handle, crc32 = None, 0
            if self.is_local and file.size > _BLOCK_BYTES:
                with suppress(FileNotFoundError):
                    handle = opened.enter_context(self.open(file.name))
            while handle and (block := handle.read(_BLOCK_BYTES)):
                crc32 = zlib.crc32(block, crc32)
            if not handle or (handle.tell(), crc32) != (file.size, file.crc32):
                handle = io.BytesIO(self.read_checked(file, remedy))
            handle.seek(0)
            yield handle

    def vouches_for(self, file: StoredFile) -> bool:
        """Whether a file is known to be whole without being read."""
        return False

    def note_commit(self, files: Mapping[StoredFile, bytes | None]) -> None:
        """Called with the files that a commit has put in place, and the bytes of some."""

    def is_whole(self, file: StoredFile) -> bool:
        if self.vouches_for(file):
            return True
        try:
            self.read_checked(file, "")
        except StageError:
            return False
        return True

    def read_json(self, name: str, remedy: str) -> dict[str, Any] | None:
        """A manifest, or None if there is none. One that cannot be trusted is an error."""
        try:
            content = json.loads(self.read_bytes(name))
            version, checksum = content.pop("format_version"), content.pop("checksum", None)
            is_newer, is_whole = version > FORMAT_VERSION, checksum == _checksum(content)
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise StageError(f"{self.locate(name)} is damaged. {remedy}") from None
        if is_newer:
            raise NewerFormatError(
                f"{self.locate(name)} has the newer format {version}, and this gamepay reads "
                f"format {FORMAT_VERSION}. Upgrade gamepay."
            )
        if not is_whole:
            raise StageError(f"{self.locate(name)} is damaged. {remedy}")
        return dict(content)

    def write_bytes(self, name: str, data: bytes | memoryview) -> StoredFile:
        """Write a file whole, so that a task that is cut off or runs twice cannot spoil it."""
        if self.is_local:
            with filesystems.written_whole(self._path(name)) as path:
                path.write_bytes(data)
        else:
            self.fs.pipe_file(self._path(name), bytes(data))
        return StoredFile(name, len(data), zlib.crc32(data))

    def write_frame(self, name: str, frame: pl.DataFrame, **options: Any) -> StoredFile:
        """Write Parquet; `options` go to polars' writer."""

        def write(file: Any) -> None:
            frame.write_parquet(file, **{"compression": "lz4", **options})

        if self.is_local and frame.height * frame.width > _LARGE_CELLS:
            return self.write_streamed(name, write)
        write(buffer := io.BytesIO())
        return self.write_bytes(name, buffer.getbuffer())

    def write_streamed(self, name: str, write: Callable[[Any], object]) -> StoredFile:
        """As `write_bytes`, for a local file that is not worth holding in memory."""
        with filesystems.written_whole(self._path(name)) as path, path.open("wb") as file:
            summed = _Summed(file)
            try:
                write(summed)
            finally:
                if summed.failure:
                    raise summed.failure
        return StoredFile(name, summed.size, summed.crc32)

    def write_table(self, name: str, table: "pa.Table", **options: Any) -> StoredFile:
        """Write Parquet by pyarrow, which is quicker where it is told each column's encoding."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        # Each write to a Python buffer would wait for the interpreter's lock.
        buffer = pa.BufferOutputStream()
        pq.write_table(table, buffer, **{"compression": "snappy", "store_schema": False, **options})
        return self.write_bytes(name, memoryview(buffer.getvalue()))

    def write_json(self, name: str, content: dict[str, Any]) -> StoredFile:
        """Write a manifest, with the format version and a checksum."""
        stamped = {"format_version": FORMAT_VERSION, "checksum": _checksum(content), **content}
        return self.write_bytes(name, _as_lines(stamped).encode())

    def flush(self, names: Iterable[str]) -> None:
        """Wait until the content of files would outlast a power cut."""
        if self.is_local:
            filesystems.flush_all(filesystems.flush_file, list(map(self._path, names)))

    def flush_folders(self, names: Iterable[str]) -> None:
        """Wait until it would outlast a power cut that these files came, moved or went."""
        if self.is_local:
            folders = {folder for name in names for folder in folders_above(name)}
            filesystems.flush_all(filesystems.flush_folder, list(map(self._path, folders)))

    def move(self, source: str, target: str) -> None:
        """Put a file in another's place. A reader of the target sees the old or the new one.

        On a local disk it also moves a whole folder to where there is none.
        """
        if self.is_local:
            filesystems.move(self._path(source), self._path(target))
        else:
            self.copy(source, target)
            self.fs.rm_file(self._path(source))

    def copy(self, source: str, target: str) -> str:
        """Copy an object, and return the copy's tag."""
        self.confirm_lock()
        return str(self.fs.copy_object(self._path(source), self._path(target)))

    def remove(self, name: str) -> None:
        """Remove a file or a whole folder, if it is there, and the folders that it leaves empty.

        An object goes only if it is still the version that was seen under the lock.
        """
        path = self._path(name)
        if not self.is_local:
            self.for_each(self._remove_object, Storage.objects(self, name).items())
            return
        for file in list(filesystems.files_in(path)):
            Path(file).unlink(missing_ok=True)
        filesystems.remove_empty(path, name.count("/"))

    def abort_uploads(self, folder: str) -> None:
        """Drop the unfinished multipart uploads in a folder, whose bytes no listing shows."""
        for upload in () if self.is_local else self.fs.uploads(f"{self._path(folder)}/"):
            self.confirm_lock()
            with suppress(FileNotFoundError):
                self.fs.call_s3("abort_multipart_upload", **upload)

    def keeps_versions(self, name: str) -> bool:
        """Whether an object lies in a bucket that keeps what is overwritten or deleted."""
        version = None if self.is_local else self.fs.info(self._path(name)).get("VersionId")
        return version not in (None, "null")

    def for_each(self, request: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Make independent requests. In object storage, where each is slow, they overlap."""
        if self.is_local:
            return list(map(request, items))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return list(pool.map(request, items))

    def _remove_object(self, listed: tuple[str, Object]) -> None:
        self.confirm_lock()
        self.fs.remove_version(self._path(listed[0]), listed[1].tag)

    @cached_property
    def _root(self) -> str:
        if self.is_local:
            return Path(self.address).as_posix().rstrip("/")
        return self.address.removeprefix("s3://")

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")


class NewerFormatError(StageError):
    """A manifest from a later gamepay, which must be neither used nor overwritten."""


def is_in(name: str, folder: str) -> bool:
    return name == folder or name.startswith(f"{folder}/")


def folders_above(name: str) -> list[str]:
    """The folders that a file lies in, from the root, which is named by empty text."""
    steps = name.split("/")
    return ["/".join(steps[:depth]) for depth in range(len(steps))]


def _as_lines(content: dict[str, Any]) -> str:
    """Indented JSON, but a long list has an item on each line, which is ten times quicker."""
    entries = []
    for key, value in content.items():
        if isinstance(value, list) and len(value) > _LONG_LIST:
            text = "[\n " + ",\n ".join(map(json.dumps, value)) + "\n]"
        else:
            text = json.dumps(value, indent=1)
        entries.append(f"\n{json.dumps(key)}: {text}".replace("\n", "\n "))
    return "{" + ",".join(entries) + "\n}"


def _checksum(content: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(content, allow_nan=False).encode())
