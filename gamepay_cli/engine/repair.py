"""`gamepay repair`: make the catalog list the parts that are there."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import polars as pl

from gamepay_cli.errors import StageError
from gamepay_cli.loading.draft import rows_in
from gamepay_cli.progress import track
from gamepay_cli.results import Json
from gamepay_cli.schemas import TABLES
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.forgotten import Forgotten
from gamepay_cli.workspace.loaded_files import LoadedFile, key_of
from gamepay_cli.workspace.migrations import with_known_dates
from gamepay_cli.workspace.storage import NewerFormatError, Storage, StoredFile
from gamepay_cli.workspace.tables import Part, Tables, part_of, write_part
from gamepay_cli.workspace.transaction import Transaction
from gamepay_cli.workspace.workspace import Workspace, writing

SOURCE = "repaired"
"""The source of rows whose own is no longer known."""


@dataclass(frozen=True)
class Repair:
    """What a repair changed, and what the tables then hold."""

    found_rows: int
    """Rows in parts that the catalog did not list."""
    lost_rows: int
    """Rows in parts that it listed, and that are gone."""
    tables: Json


def run(address: str, wait: bool = False) -> Repair:
    """Rebuilds the catalog. A damaged part stops it, so that the user decides what to do."""
    with writing(address, wait) as workspace:
        workspace.require_existing()
        storage = workspace.storage
        tables = _readable_tables(workspace)
        listed, sources = tables.all_parts, tables.sources
        there = set(filter(layout.place_of_part, storage.files(layout.TABLES)))
        kept = [part for part in listed if part.file.name in there]
        lost = [part for part in listed if part.file.name not in there]
        for part in track(kept, "Checking parts", len(kept)):
            if not storage.is_whole(part.file):
                raise _unusable(storage, part.file.name)
        names = sorted(there.difference(part.file.name for part in kept))
        with workspace.transaction() as changes:
            found = _adopted(storage, changes, names, kept)
            found = with_known_dates(tables.with_parts([*kept, *found]), found)
            if found or lost:
                tables.commits = max([tables.commits, *map(layout.commit_of_part, there)])
                tables.replace(changes, [*kept, *found], _sources(sources, lost, found))
        return Repair(rows_in(found), rows_in(lost), workspace.tables.contents())


def _readable_tables(workspace: Workspace) -> Tables:
    try:
        return workspace.tables
    except NewerFormatError:
        raise
    except StageError:
        return Tables(workspace.storage, {"parts": []})


def _adopted(
    storage: Storage, changes: Transaction, names: Sequence[str], listed: Sequence[Part]
) -> list[Part]:
    """Describes unlisted parts. One from a backup loses the players who were forgotten since."""
    forgotten, whole, erased = Forgotten.load(storage), [], []
    for name in track(names, "Reading parts", len(names)):
        data, (table, day) = storage.read_bytes(name), layout.place_of_part(name) or ("", None)
        try:
            rows = pl.read_parquet(data)
        except pl.exceptions.PolarsError:
            raise _unusable(storage, name) from None
        if table not in TABLES or not TABLES[table].required.items() <= rows.schema.items():
            raise _unusable(storage, name)
        label = f"{SOURCE}-{table}"
        if (kept := forgotten.drop(rows)).equals(rows):
            file = StoredFile(name, len(data), zlib.crc32(data))
            whole.append(part_of(file, table, day, label, rows))
            continue
        changes.remove(name)
        if kept.height:
            stem = PurePosixPath(name).stem
            erased.append(write_part(changes.staging, table, day, label, stem, kept))
    # What `forget` left of such a part may be there too, under another name.
    there = {(part.table, part.day, part.digest) for part in (*listed, *whole)}
    return whole + [part for part in erased if (part.table, part.day, part.digest) not in there]


def _sources(
    known: Sequence[LoadedFile], lost: Sequence[Part], found: Sequence[Part]
) -> Iterator[LoadedFile]:
    """The catalog's files. One that has lost rows counts as changed, so it is read again."""
    new = {part.source: part.table for part in found}
    for label in sorted(new.keys() - {file.label for file in known}):
        yield LoadedFile(key_of(SOURCE), new[label], SOURCE, "", "", "", label)
    labels = {part.source for part in lost}
    for file in known:
        yield (
            file
            if labels.isdisjoint(file.labels)
            else replace(file, stamp="", content="", day_sums=())
        )


def _unusable(storage: Storage, name: str) -> StageError:
    return StageError(
        f"{storage.locate(name)} is damaged, so nothing was changed. Restore it or, to go on "
        "without its rows, delete it. Then run `gamepay repair` again."
    )
