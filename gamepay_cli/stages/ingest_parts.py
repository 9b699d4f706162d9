"""The second pass of a load: each day's pieces become parts, and bad rows a table of rejects."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from gamepay_cli.execution.runner import Runner
from gamepay_cli.readers.source import short_hash
from gamepay_cli.schemas import TABLES
from gamepay_cli.stages.ingest_reading import ReadFile, Slice
from gamepay_cli.stages.ingest_spill import REJECTS, Piece
from gamepay_cli.workspace.storage import Storage, StoredFile
from gamepay_cli.workspace.tables import Part, write_part
from gamepay_cli.workspace.transaction import Transaction

PART_ROWS = 500_000


@dataclass(frozen=True)
class _PartTask:
    staging: Storage
    key: str
    number: int
    pieces: Sequence[Piece]
    skip: int
    """How many rows of the first piece belong to earlier parts."""


def write_slices(
    runner: Runner, staging: Storage, slices: Iterable[Slice]
) -> dict[str, list[Part]]:
    """The parts of each slice, by its key."""
    tasks = [task for one in slices for task in _part_tasks(staging, one)]
    return by_slice(runner.map(_write_part, tasks, "Writing days"))


def by_slice(parts: Iterable[Part]) -> dict[str, list[Part]]:
    grouped = defaultdict(list)
    for part in parts:
        grouped[part.source].append(part)
    return dict(grouped)


def write_rejects(runner: Runner, changes: Transaction, files: Sequence[ReadFile]) -> None:
    """Put each file's bad rows in the place of those of its earlier version."""
    tasks = []
    for read in files:
        name = f"{REJECTS}/{short_hash(read.file.address if read.file.stamp else '-')}.parquet"
        changes.remove(name)
        if read.bad_rows:
            tasks.append((changes.staging, name, read.file.name, read.rejects()))
    for file in runner.map(_write_rejects, tasks, "Writing rejects"):
        changes.adopt(file)


def _part_tasks(staging: Storage, whole: Slice) -> Iterator[_PartTask]:
    pieces: list[Piece] = []
    number = skip = held = 0
    for piece in whole.pieces:
        pieces.append(piece)
        held += piece.rows
        while held >= PART_ROWS:
            yield _PartTask(staging, whole.key, number, pieces, skip)
            number, held = number + 1, held - PART_ROWS
            pieces, skip = [piece], piece.rows - held
    if held:
        yield _PartTask(staging, whole.key, number, pieces, skip)


def _write_part(task: _PartTask) -> Part:
    table, day = task.pieces[0].table, task.pieces[0].day
    rows = pl.concat([piece.read(task.staging) for piece in task.pieces], how="diagonal")
    fields = TABLES[table].fields
    rows = rows[[*fields, *sorted(set(rows.columns) - set(fields))]].slice(task.skip, PART_ROWS)
    return write_part(task.staging, table, day, task.key, f"{task.key}-{task.number}", rows)


def _write_rejects(task: tuple[Storage, str, str, Sequence[tuple[int, Piece]]]) -> StoredFile:
    staging, name, file, pieces = task
    rows = pl.concat(
        piece.read(staging).with_columns(pl.col("line") + before) for before, piece in pieces
    )
    return staging.write_frame(name, rows.select(pl.lit(file).alias("file"), pl.all()).sort("line"))
