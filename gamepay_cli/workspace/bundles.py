"""Reads a workspace in object storage in a number of requests that does not grow with its days.

Each folder is listed once. Small files are read from bundles, each of which holds copies of many.
A copy counts only while the listing shows the ETag that it was made from, so a bundle that is old,
damaged or gone costs requests and nothing else.
"""

import io
import threading
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO, NamedTuple

import polars as pl

from gamepay_cli.workspace import layout
from gamepay_cli.workspace.loaded_files import short_hash
from gamepay_cli.workspace.storage import SMALL_BYTES, Object, Storage, StoredFile, is_in

_BUNDLE_BYTES = 32 << 20
_ONE_REQUEST_BYTES = 4 << 20
"""Up to this size, a whole file comes sooner than its footer and then a part of it."""
_BUNDLED = [x for x, holds in layout.FOLDERS.items() if holds != "input" or x == layout.TABLES]
_LIVE = ("", layout.LOCK, layout.STAGING, layout.JOURNAL)
_SCHEMA = pl.Schema({"name": pl.String, "tag": pl.String, "crc32": pl.Int64, "content": pl.Binary})


class Copy(NamedTuple):
    """What is known of one version of an object. Of a large one, that is only its checksum."""

    tag: str
    crc32: int
    content: bytes | None


class BundledStorage(Storage):
    """Object storage as one command sees it: as first listed, and with its own changes."""

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self.is_listed = False
        """Set once no other run's commit is under way. Until then, every call asks the server."""
        self._mutex = threading.RLock()
        self._listings: dict[str, dict[str, Object]] = {}
        self._copies: dict[str, Copy] = {}
        self._groups: dict[str, str] = {}
        """For each file, the group in whose bundle it is looked for."""
        self._opened: set[str] = set()

    def __reduce__(self) -> tuple[type[Storage], tuple[str]]:
        return Storage, (self.address,)

    def objects(self, name: str) -> dict[str, Object]:
        if self._is_live(name):
            return super().objects(name)
        with self._mutex:
            if (found := (listing := self._listing(name)).get(name)) and found.size:
                return {name: found}
            return {inner: found for inner, found in listing.items() if is_in(inner, name)}

    def exists(self, name: str) -> bool:
        return super().exists(name) if self._is_live(name) else bool(self.objects(name))

    def children(self, folder: str) -> list[str]:
        if self._is_live(folder):
            return super().children(folder)
        inner = (name[len(folder) + 1 :] for name in self.objects(folder))
        return sorted({name.partition("/")[0] for name in inner if name})

    def open(self, name: str) -> IO[bytes]:
        found = None if self._is_live(name) else self._listing(name).get(name)
        is_short = found and found.size <= _ONE_REQUEST_BYTES
        return io.BytesIO(self.read_bytes(name)) if is_short else super().open(name)

    def read_bytes(self, name: str) -> bytes:
        if self._is_live(name):
            return super().read_bytes(name)
        if not (found := self._listing(name).get(name)):
            raise FileNotFoundError(2, "No such object", self.locate(name))
        copy = self._copy_of(name) if found.size <= SMALL_BYTES else None
        if copy and copy.content is not None:
            return copy.content
        content = super().read_bytes(name)
        kept = content if len(content) <= SMALL_BYTES else None
        self._copies[name] = Copy(found.tag, zlib.crc32(content), kept)
        return content

    def vouches_for(self, file: StoredFile) -> bool:
        copy = None if self._is_live(file.name) else self._copy_of(file.name)
        return copy is not None and copy.crc32 == file.crc32

    def copy(self, source: str, target: str) -> str:
        tag = super().copy(source, target)
        with self._mutex:
            if not self._is_live(target) and (top := _top(target)) in self._listings:
                self._listings[top][target] = Object(tag, _BUNDLE_BYTES)  # Until `note_commit`.
        return tag

    def remove(self, name: str) -> None:
        super().remove(name)
        with self._mutex:
            listing = self._listings.get(_top(name), {})
            for inner in [name] if name in listing else [x for x in listing if is_in(x, name)]:
                del listing[inner]

    def note_commit(self, files: Mapping[StoredFile, bytes | None]) -> None:
        for file, content in files.items():
            if not self._is_live(file.name) and (found := self.objects(file.name).get(file.name)):
                self._listing(file.name)[file.name] = Object(found.tag, file.size)
                self._copies[file.name] = Copy(found.tag, file.crc32, content)

    def due_bundles(self) -> tuple[dict[str, Callable[[], pl.DataFrame]], list[str]]:
        """The bundles that are lacking, each with the call that makes it, and those left over."""
        stored, wanted = set(self.files(layout.BUNDLES)), {}
        for folder in _BUNDLED:
            for group, files in _grouped(self.objects(folder)).items():
                version = short_hash(repr([(name, found.tag) for name, found in files.items()]))
                wanted[layout.bundle(group, version)] = files
        lacking = {x: self._maker(files) for x, files in wanted.items() if x not in stored}
        return lacking, sorted(stored - wanted.keys())

    def _maker(self, files: Mapping[str, Object]) -> Callable[[], pl.DataFrame]:
        def row(name: str) -> tuple[str, str, int, bytes | None] | None:
            if files[name].size <= SMALL_BYTES:
                with suppress(FileNotFoundError):
                    self.read_bytes(name)
            return (name, *copy) if (copy := self._copy_of(name)) else None

        return lambda: pl.DataFrame(
            list(filter(None, self.for_each(row, files))), _SCHEMA, orient="row"
        )

    def _is_live(self, name: str) -> bool:
        """The catalog is asked for first and by every command, and `tables` is long to list."""
        return not self.is_listed or _top(name) in _LIVE or name == layout.CATALOG

    def _listing(self, name: str) -> dict[str, Object]:
        """All objects in the top folder that a name lies in."""
        with self._mutex:
            if (top := _top(name)) not in self._listings:
                self._listings[top] = super().objects(top)
                for group, files in _grouped(
                    self._listings[top] if top in _BUNDLED else {}
                ).items():
                    self._groups |= dict.fromkeys(files, group)
            return self._listings[top]

    def _copy_of(self, name: str) -> Copy | None:
        """What is known of the listed version of a file, from this command or from its bundle."""
        with self._mutex:
            if not (found := self._listing(name).get(name)):
                return None
            if name not in self._copies and (group := self._groups.get(name)):
                self._open(group)
            copy = self._copies.get(name)
        return copy if copy and copy.tag == found.tag else None

    def _open(self, group: str) -> None:
        if group in self._opened:
            return
        self._opened.add(group)
        for bundle in (x for x in self.files(layout.BUNDLES) if layout.group_of_bundle(x) == group):
            with suppress(
                FileNotFoundError, pl.exceptions.PolarsError, pl.exceptions.PanicException
            ):
                rows = pl.read_parquet(super().read_bytes(bundle), schema=_SCHEMA)
                for name, tag, crc32, content in rows.iter_rows():
                    if content is None or zlib.crc32(content) == crc32:
                        self._copies.setdefault(name, Copy(tag, crc32, content))


def _top(name: str) -> str:
    return name.partition("/")[0]


def _grouped(listing: Mapping[str, Object]) -> dict[str, dict[str, Object]]:
    """A folder's files, a bundle's worth at a time. Names go by date, so old groups stay."""
    groups: defaultdict[str, dict[str, Object]] = defaultdict(dict)
    sizes = Counter[str]()
    for name, found in sorted(listing.items()):
        if name != layout.CATALOG:
            kind = "-".join(name.split("/")[:2]) if _top(name) == layout.TABLES else _top(name)
            groups[f"{kind}-{sizes[kind] // _BUNDLE_BYTES}"][name] = found
            sizes[kind] += found.size if found.size <= SMALL_BYTES else 0
    return groups
