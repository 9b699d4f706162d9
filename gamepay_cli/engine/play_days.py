"""Who played on which day, from the logs. On a cluster, no raw row comes to this machine."""

from collections.abc import Iterator, Sequence
from datetime import date

import polars as pl

from gamepay_cli.job import Job
from gamepay_cli.schemas import TAKES_PART
from gamepay_cli.workspace.storage import Storage, StoredFile
from gamepay_cli.workspace.tables import BYTES_PER_READ, Part, in_one_read, read_parts


def play_days(job: Job, start: date, end: date) -> Iterator[pl.DataFrame]:
    """Pieces of `player_id` and `time`, with a row at least for each day of a player's play."""
    workspace = job.workspace
    logs = (workspace.tables.parts(table, start, end) for table in ("events", "matches"))
    batches = [batch for parts in logs for batch in in_one_read(parts, BYTES_PER_READ)]
    if not job.runner.on_every_worker:
        yield from (_played(workspace.storage, batch) for batch in batches)
        return
    with workspace.transaction() as changes:
        places = workspace.storage, changes.staging
        tasks = [(*places, f"played/{n}.parquet", batch) for n, batch in enumerate(batches)]
        for file in job.runner.map(play_days_partition, tasks, "Days of play"):
            yield pl.read_parquet(changes.staging.read_checked(file, "Run the command again."))


def play_days_partition(task: tuple[Storage, Storage, str, Sequence[Part]]) -> StoredFile:
    storage, staging, name, parts = task
    days = _played(storage, parts).with_columns(pl.col("time").dt.truncate("1d"))
    return staging.write_frame(name, days.unique(maintain_order=True))


def _played(storage: Storage, parts: Sequence[Part]) -> pl.DataFrame:
    flags = ["is_bot", "is_spectator"] if parts[0].table == "matches" else []
    rows = read_parts(storage, parts[0].table, parts, ["player_id", "time", *flags])
    return rows.filter(TAKES_PART).drop(flags) if flags else rows
