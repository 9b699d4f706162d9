"""A workspace: its tables and stages, the right to change them, and the search for damage."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass
from datetime import date
from itertools import accumulate
from pathlib import Path
from typing import Any

import polars as pl

from gamepay_cli.errors import DataError, GamepayError, StageError
from gamepay_cli.forks import require_unforked
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.bundles import BundledStorage
from gamepay_cli.workspace.filesystems import is_local
from gamepay_cli.workspace.lock import locked
from gamepay_cli.workspace.manifests import Manifests, Recipe, Stored
from gamepay_cli.workspace.migrations import current_catalog, migrate
from gamepay_cli.workspace.storage import NewerFormatError, Storage
from gamepay_cli.workspace.tables import Tables, read_catalog
from gamepay_cli.workspace.transaction import Transaction, View, recover, transaction

CHECKED_BYTES = 256 << 20
"""How much of the newest parts is read. Of the others only the size is compared."""
_PART_REMEDY = (
    "Restore it, or load its export again with `ingest --force`. To go on without its rows, delete "
    "it and run `gamepay repair`."
)


class Workspace:
    """The tables, stages and settings under one root. Get one from `reading` or `writing`."""

    def __init__(self, address: str, storage_kind: type[Storage] = Storage) -> None:
        require_unforked()
        self.storage = storage_kind(address)
        self.stages = Manifests(self.storage)
        self._tables: Tables | None = None

    @property
    def tables(self) -> Tables:
        if self._tables is None:
            self._tables = Tables(self.storage, current_catalog(read_catalog(self.storage)))
        return self._tables

    def seeing(self, tables: Tables) -> "Workspace":
        """The same workspace, with another view of its tables."""
        view = copy(self)
        view._tables = tables
        return view

    def require_existing(self) -> None:
        """Refuse a place where nothing was ever stored, which is most likely the wrong one."""
        if not _holds_data(self.storage):
            raise StageError(
                f"There is no workspace at {self.storage.address}. Name yours with -w, or make "
                "one with `gamepay ingest PATH`."
            )

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Changes that appear together when the block ends well."""
        with transaction(self.storage) as changes:
            yield changes
        if changes.writes(layout.CATALOG):
            self._tables = None

    def save(
        self,
        recipe: Recipe,
        summary: object,
        contents: Mapping[str, pl.DataFrame | bytes],
    ) -> Stored:
        """Store one stage in a transaction of its own."""
        with transaction(self.storage) as changes:
            return self.stages.save(changes, recipe, summary, contents)

    def dates(self, folder: str) -> list[date]:
        """The dates that name the entries of a folder, such as `snapshots`, oldest first."""
        found = []
        for name in self.storage.children(folder):
            with suppress(ValueError):
                found.append(date.fromisoformat(name))
        return found

    def last_settings(self) -> dict[str, Any]:
        """The settings with which the chain's commands were last run."""
        return self.storage.read_json(layout.SETTINGS, "Delete it, and give the flags again.") or {}

    def remember_settings(self, settings: Mapping[str, Any]) -> None:
        known = self.last_settings()
        if {**known, **settings} != known:
            with transaction(self.storage) as changes:
                changes.write_json(layout.SETTINGS, {**known, **settings})


@contextmanager
def writing(address: str, wait: bool = False, migrates: bool = True) -> Iterator[Workspace]:
    """Hold a workspace for changing it. A command that writes no manifest need not migrate."""
    workspace = Workspace(address, Storage if is_local(address) else BundledStorage)
    storage = workspace.storage
    root = Path(storage.address)
    made = [x for x in (root, *root.parents) if not x.exists()] if storage.is_local else []
    present = storage.children("")
    new = [
        x
        for x in ([layout.SETTINGS, layout.LOCK] if storage.is_local else [layout.SETTINGS])
        if x not in present
    ]
    try:
        with locked(storage, wait):
            try:
                recover(storage)
                if isinstance(storage, BundledStorage):
                    storage.is_listed = True
                if migrates:
                    workspace._tables = migrate(storage)
                yield workspace
                if migrates and isinstance(storage, BundledStorage):
                    _renew_bundles(storage)
            finally:
                # A command that stored nothing leaves nothing that looks like a workspace.
                with suppress(GamepayError, OSError):
                    if new and not _holds_data(storage):
                        storage.for_each(storage.remove, new)
    finally:
        for folder in made:
            with suppress(OSError):
                folder.rmdir()


def _renew_bundles(storage: BundledStorage) -> None:
    """The command's work is done, so a failure here only costs the next one some requests."""
    with suppress(DataError, StageError):
        lacking, left_over = storage.due_bundles()
        if lacking or left_over:
            with transaction(storage) as changes:
                for name, make in lacking.items():
                    changes.write_frame(name, make(), statistics=False)
                for name in left_over:
                    changes.remove(name)


def _holds_data(storage: Storage) -> bool:
    return any(map(storage.exists, (layout.TABLES, layout.CAMPAIGNS, layout.JOURNAL)))


@contextmanager
def reading(address: str) -> Iterator[Workspace]:
    """Open a workspace as its last commit left it. That takes no lock and writes nothing."""
    yield Workspace(address, View)


@dataclass(frozen=True)
class Damage:
    """A spoilt file that no command can rebuild: a table's part, or a campaign's record."""

    name: str
    why: str
    """What is wrong, and what to do."""


def damage_in(workspace: Workspace) -> list[Damage]:
    return [*damaged_parts(workspace), *damaged_records(workspace)]


def damaged_parts(workspace: Workspace) -> Iterator[Damage]:
    storage = workspace.storage
    parts = sorted(workspace.tables.all_parts, key=lambda x: x.day or date.max, reverse=True)
    sizes, totals = storage.sizes(layout.TABLES), accumulate(part.file.size for part in parts)
    doubtful = [
        part.file
        for part, total in zip(parts, totals, strict=True)
        if total <= CHECKED_BYTES or sizes.get(part.file.name) != part.file.size
    ]
    for file, is_whole in zip(doubtful, storage.for_each(storage.is_whole, doubtful), strict=True):
        if not is_whole:
            why = f"{storage.locate(file.name)} is damaged or missing. {_PART_REMEDY}"
            yield Damage(file.name, why)
    for name in sorted(sizes.keys() - {part.file.name for part in parts}):
        if layout.place_of_part(name):
            advice = "Delete it, or take it in with `gamepay repair`."
            yield Damage(name, f"{storage.locate(name)} is not in the catalog. {advice}")


def damaged_records(workspace: Workspace) -> Iterator[Damage]:
    stages = set(map(layout.stage_of, workspace.storage.files(layout.CAMPAIGNS)))
    for name in sorted(filter(layout.is_record, stages)):
        try:
            if stored := workspace.stages.find(name):
                for key in stored.files:
                    stored.check(key)
        except NewerFormatError:
            raise
        except StageError as damage:
            yield Damage(name, str(damage))
