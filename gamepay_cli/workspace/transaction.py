"""Changes that appear whole or not at all.

New files are written to a staging folder. One rename then publishes a journal of the moves and
removals to make. A run that dies before that rename has changed nothing; after it, readers look
through the journal, and the next writer finishes it. Each of these steps reaches the disk before
the next begins, so a power cut does no more harm than a kill.

In object storage a request may arrive long after its sender has lost the lock, so none can do harm
then. Nothing is put outside staging, only copied from there, and the next writer first deletes the
sources. A delete names the version that it means, and that is one which no later run can write.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import IO, Any, TypeVar

import polars as pl

from gamepay_cli.errors import BusyError, DataError, StageError
from gamepay_cli.progress import log
from gamepay_cli.workspace.bundles import BundledStorage
from gamepay_cli.workspace.layout import JOURNAL, STAGING
from gamepay_cli.workspace.storage import SMALL_BYTES, Storage, StoredFile, folders_above, is_in

_MARKER = ".open"
"""Lies in a staging folder while files may be written to it. No two have the same content."""
_HELD_BYTES = 192 << 20
T = TypeVar("T")


@dataclass(frozen=True)
class Journal:
    """A commit: the files to move from a staging folder to the root, and those to remove."""

    folder: str
    moves: list[str]
    removals: list[str]
    staged_as: dict[str, str] = field(default_factory=dict)
    """Of the moves, those that have another name in the folder. Object storage cannot rename."""

    def source(self, name: str) -> str:
        return self.staged_as.get(name, name)

    @classmethod
    def read(cls, storage: Storage) -> "Journal | None":
        content = storage.read_json(JOURNAL, "Restore the workspace from a backup.")
        return None if content is None else cls(**content)


class Staging(Storage):
    """A transaction's folder. A writer that comes after the end takes back what it wrote."""

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self.is_open = False
        """True for the transaction's own copy while it lasts. Any other looks for the marker."""
        self.held: dict[str, bytes] = {}
        """Small objects that were written through this copy."""
        self._room = _HELD_BYTES

    def reserve(self, size: int) -> bool:
        """Whether so many more bytes may stay in memory until the transaction ends."""
        if fits := self.is_open and size <= self._room:
            self._room -= size
        return fits

    def read_bytes(self, name: str) -> bytes:
        return self.held[name] if name in self.held else super().read_bytes(name)

    def write_bytes(self, name: str, data: bytes | memoryview) -> StoredFile:
        self.held.pop(name, None)
        with self._unless_late():
            file = super().write_bytes(name, data)
        if not self.is_local and 0 < file.size <= SMALL_BYTES and self.reserve(file.size):
            self.held[name] = bytes(data)
        return file

    def write_streamed(self, name: str, write: Callable[[Any], object]) -> StoredFile:
        with self._unless_late():
            return super().write_streamed(name, write)

    @contextmanager
    def _unless_late(self) -> Iterator[None]:
        try:
            yield
        finally:
            if is_late := not (self.is_open or self.exists(_MARKER)):
                self.remove("")
        if is_late:
            raise _vanished(self.address)


class Transaction:
    """One commit's changes. Files written or adopted through it keep their names at the root."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._folder = f"{STAGING}/{os.urandom(16).hex()}"
        self.staging = Staging(storage.locate(self._folder))
        """Where workers write. What is not adopted is thrown away."""
        self._moves: dict[str, StoredFile] = {}
        self._staged_as: dict[str, str] = {}
        self._removals: list[str] = []
        self._may_be_published = False

    def begin(self) -> None:
        self._storage.write_bytes(f"{self._folder}/{_MARKER}", self._folder.encode())
        self.staging.is_open = True

    def adopt(self, file: StoredFile, name: str | None = None) -> StoredFile:
        """Keep a staged file, under another `name` if one is given."""
        if name and self.staging.is_local:
            self.staging.move(file.name, name)
        elif name:
            self._staged_as[name] = file.name
        kept = self._moves[name or file.name] = StoredFile(name or file.name, file.size, file.crc32)
        return kept

    def writes(self, name: str) -> bool:
        return name in self._moves

    def write_bytes(self, name: str, data: bytes) -> StoredFile:
        return self.adopt(self.staging.write_bytes(name, data))

    def write_frame(self, name: str, frame: pl.DataFrame, **options: Any) -> StoredFile:
        return self.adopt(self.staging.write_frame(name, frame, **options))

    def write_json(self, name: str, content: dict[str, Any]) -> StoredFile:
        return self.adopt(self.staging.write_json(name, content))

    def remove(self, name: str) -> None:
        """Remove a file, or what is now in a folder. Files written in this transaction stay."""
        self._removals += self._storage.files(name)

    def commit(self) -> None:
        removals = [name for name in self._removals if name not in self._moves]
        if not removals and not self._moves:
            return
        _finish(self._storage)
        journal = Journal(self._folder, list(self._moves), removals, self._staged_as)
        staged = set(self.staging.files(""))
        if lost := {_MARKER, *map(journal.source, self._moves)} - staged:
            raise _vanished(self.staging.locate(max(lost)))
        self.staging.write_json(JOURNAL, vars(journal))
        written = [f"{self._folder}/{name}" for name in (*self._moves, JOURNAL)]
        self._storage.flush(written)
        self._storage.flush_folders(written)
        self._may_be_published = True
        self._storage.move(written[-1], JOURNAL)
        _carry_out(self._storage, journal, staged)
        self._may_be_published = False
        contents = (self.staging.held.get(journal.source(name)) for name in self._moves)
        self._storage.note_commit(dict(zip(self._moves.values(), contents, strict=True)))

    def discard(self) -> None:
        """Clear the staging folder, unless a journal needs it. That takes no lock."""
        self.staging.is_open = False
        self.staging.held.clear()
        storage = Storage(self._storage.address)
        if self._may_be_published:
            storage.remove(f"{self._folder}/{JOURNAL}")
            if (journal := Journal.read(storage)) and journal.folder == self._folder:
                return
        if storage.is_local:
            storage.remove(f"{self._folder}/{_MARKER}")
            storage.remove(self._folder)
        else:
            # No other run writes these names, so their versions need not be asked for.
            storage.fs.rm_file(self.staging.locate(_MARKER))
            storage.fs.remove_all(list(map(self.staging.locate, self.staging.files(""))))


@contextmanager
def transaction(storage: Storage) -> Iterator[Transaction]:
    """Commit when the block ends well. The caller holds the workspace's lock."""
    changes = Transaction(storage)
    try:
        changes.begin()
        yield changes
        changes.commit()
    finally:
        changes.discard()


def recover(storage: Storage) -> None:
    """Finish what a dead run had committed, and clear away what it had not."""
    folders = [f"{STAGING}/{name}" for name in storage.children(STAGING)]
    storage.for_each(storage.remove, [f"{folder}/{JOURNAL}" for folder in folders])
    _finish(storage)
    storage.for_each(storage.remove, [f"{folder}/{_MARKER}" for folder in folders])
    try:
        storage.abort_uploads(STAGING)
    except DataError:
        if folders:
            log.warning(
                "A run that died may have left an unfinished upload in %s, and S3 refuses to abort "
                "it. Abort it yourself, and allow s3:ListBucketMultipartUploads and "
                "s3:AbortMultipartUpload.",
                storage.locate(STAGING),
            )
    storage.remove(STAGING)


def _vanished(address: str) -> StageError:
    return StageError(
        f"{address} vanished before it could be kept, so nothing was changed. Run the command "
        "again."
    )


def _finish(storage: Storage) -> None:
    """Carry out the journal, if there is one. Doing so twice does no harm."""
    if journal := Journal.read(storage):
        staged = {name[len(journal.folder) + 1 :] for name in storage.files(journal.folder)}
        _carry_out(storage, journal, staged)


def _carry_out(storage: Storage, journal: Journal, staged: set[str]) -> None:
    """Make a published journal's changes. `staged` are the files that its folder still holds."""
    storage.flush_folders([JOURNAL])
    moves = journal.moves
    if storage.is_local:
        moves = _by_new_folders(storage, moves, staged.difference(moves))
        staged = staged.union(*map(folders_above, staged))
    waiting = [name for name in moves if journal.source(name) in staged]
    storage.for_each(partial(_move_in, storage, journal), waiting)
    if not storage.is_local and _MARKER in staged and journal.removals:
        # A later run may write the same bytes under the same name, but never the marker's.
        marker = f"{journal.folder}/{_MARKER}"
        with suppress(FileNotFoundError):
            storage.for_each(partial(storage.copy, marker), journal.removals)
        storage.remove(marker)
    storage.for_each(storage.remove, journal.removals)
    storage.flush_folders([*moves, *journal.removals])
    storage.remove(JOURNAL)
    # A journal that came back would remove files that later commits wrote under the same names.
    storage.flush_folders([JOURNAL])


def _move_in(storage: Storage, journal: Journal, name: str) -> None:
    """Objects are only copied. Their sources go together, before any later commit."""
    move = storage.move if storage.is_local else storage.copy
    try:
        move(f"{journal.folder}/{journal.source(name)}", name)
    except FileNotFoundError:
        # The run that we took over from had copied it, and its delete has only just arrived.
        if storage.is_local or not storage.exists(name):
            raise


def _by_new_folders(storage: Storage, files: Iterable[str], unwanted: Iterable[str]) -> list[str]:
    """The same files, with a folder in place of all its files if the root lacks that folder."""
    mixed = {folder for name in unwanted for folder in folders_above(name)}
    is_new = cache(lambda folder: folder not in mixed and not storage.exists(folder))
    return list(dict.fromkeys(next(filter(is_new, folders_above(x)[1:]), x) for x in files))


class View(Storage):
    """A reader's storage, which needs no lock and no right to write.

    It shows a commit that is under way, or that a dead run left half done, as if it were whole.
    """

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self._manifests: dict[str, dict[str, Any] | None] = {}
        self._stored = Storage(address)
        if not (self._follow_journal() or self.is_local):
            self._stored = BundledStorage(address)
            self._stored.is_listed = True

    def __reduce__(self) -> tuple[type[Storage], tuple[str]]:
        return Storage, (self.address,)

    def exists(self, name: str) -> bool:
        return bool(self.files(name)) if self._is_changing(name) else self._stored.exists(name)

    def children(self, folder: str) -> list[str]:
        if not self._is_changing(folder):
            return self._stored.children(folder)
        return sorted({name[len(folder) + 1 :].partition("/")[0] for name in self.files(folder)})

    def files(self, folder: str) -> list[str]:
        coming = (name for name in self._staged if is_in(name, folder))
        return sorted({*self._stored.files(folder), *coming} - self._removed)

    def sizes(self, folder: str) -> dict[str, int]:
        sizes = self._stored.sizes(folder)
        if self._is_changing(folder):
            sizes |= {x: len(self.read_bytes(x)) for x in self._staged if is_in(x, folder)}
        return {name: size for name, size in sizes.items() if name not in self._removed}

    def open(self, name: str) -> IO[bytes]:
        return self._fetch(self._stored.open, name)

    def read_bytes(self, name: str) -> bytes:
        return self._fetch(self._stored.read_bytes, name)

    def vouches_for(self, file: StoredFile) -> bool:
        return self._stored.vouches_for(file)

    def read_json(self, name: str, remedy: str) -> dict[str, Any] | None:
        content = super().read_json(name, remedy)
        self._manifests.setdefault(name, content)
        return content

    def read_checked(self, file: StoredFile, remedy: str) -> bytes:
        """A file that differs from its manifest is not damaged if a writer has replaced both."""
        with suppress(StageError):
            return super().read_checked(file, remedy)
        self._stored = Storage(self.address)
        self._follow_journal()
        if any(self.read_json(name, remedy) != seen for name, seen in self._manifests.items()):
            raise BusyError(
                f"Another gamepay run changed {self.address} while it was being read. "
                "Run the command again."
            )
        return super().read_checked(file, remedy)

    def _follow_journal(self) -> bool:
        """Returns whether a commit is under way."""
        journal = Journal.read(self._stored) or Journal("", [], [])
        self._staged = {x: f"{journal.folder}/{journal.source(x)}" for x in journal.moves}
        self._removed = set(journal.removals)
        return bool(journal.folder)

    def _is_changing(self, folder: str) -> bool:
        return any(is_in(name, folder) for name in (*self._staged, *self._removed))

    def _fetch(self, read: Callable[[str], T], name: str) -> T:
        if name in self._removed:
            raise FileNotFoundError(self.locate(name))
        if name in self._staged:
            with suppress(FileNotFoundError):
                return read(self._staged[name])
        return read(name)
