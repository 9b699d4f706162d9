"""Each player's behaviour at a cut-off, worked out a range of ids at a time."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from gamepay_cli.features.behavior import PER_EVENT, behavior, commonest_names
from gamepay_cli.features.history import rolled
from gamepay_cli.memory import release_memory
from gamepay_cli.periods import shift
from gamepay_cli.pipeline.job import Job
from gamepay_cli.settings import Settings
from gamepay_cli.stages import rollups
from gamepay_cli.workspace.ranges import IdRange
from gamepay_cli.workspace.storage import Storage, StoredFile


@dataclass(frozen=True)
class BehaviorTask:
    storage: Storage
    staging: Storage
    output: str
    players: IdRange
    buyers: pl.Series
    days: list[rollups.SortedFile]
    history: list[rollups.SortedFile] | None
    """None where history is to begin with the window."""
    names: list[str]
    as_of: date
    window: int


def active_players(
    job: Job,
    settings: Settings,
    as_of: date,
    buyers: pl.Series,
    brief: bool = False,
) -> tuple[pl.DataFrame, pl.LazyFrame]:
    """The behaviour of the buyers and of everyone who played in the window, sorted by id.

    The columns for each event's name come apart, and stay compressed until they are collected.
    With `brief` their history begins with the window, but for `tenure`.
    """
    storage = job.workspace.storage
    inside = rollups.ensure_rollups(job, shift(as_of, -settings.window), as_of)
    days, history = rollups.files_of(inside), None if brief else rollups.ensure_history(job, as_of)
    names = commonest_names((rollup.summary["names"] for rollup in inside), settings.event_names)
    shared = days, history, names, as_of, settings.window
    with job.workspace.transaction() as changes:
        tasks = [
            BehaviorTask(
                storage,
                changes.staging,
                f"behavior/{n}.parquet",
                ids,
                _within(buyers, ids),
                *shared,
            )
            for n, ids in enumerate(rollups.ranges_for(storage, days, history or []))
        ]
        files = job.runner.map(behavior_partition, tasks, "Behaviour")
        release_memory()
        contents = [changes.staging.read_checked(file, "Run the command again.") for file in files]
    active = pl.scan_parquet(contents).drop(PER_EVENT).collect()
    if brief:
        active = active.join(_tenures(job, as_of), "player_id", "left", maintain_order="left")
    else:
        active = active.with_columns(tenure="first_played")
    return active, pl.scan_parquet(contents).select(PER_EVENT)


def behavior_partition(task: BehaviorTask) -> StoredFile:
    days = rollups.read_range(task.storage, task.days, task.players)
    if task.history is None:
        history = [rolled([], days)]
    else:
        history = rollups.read_range(task.storage, task.history, task.players)
    players = behavior(days, history, task.buyers, task.names, task.as_of, task.window)
    return task.staging.write_frame(task.output, players, statistics=False)


def _within(ids: pl.Series, players: IdRange) -> pl.Series:
    from_low = ids.filter(ids >= players.low)
    return from_low if players.high is None else from_low.filter(from_low < players.high)


def _tenures(job: Job, as_of: date) -> pl.DataFrame:
    """Days since each player's first play. One history serves every cut-off: the newest."""
    storage, schema = (
        job.workspace.storage,
        pl.Schema({"player_id": pl.String, "first_day": pl.Date}),
    )
    pieces = (
        pl.DataFrame(IdRange().read(storage, file.name, list(schema))).cast(schema)
        for file in rollups.ensure_history(job, date.max)
    )
    earlier = pl.concat([schema.to_frame(), *pieces]).filter(pl.col("first_day") < as_of)
    return earlier.select("player_id", tenure=(as_of - pl.col("first_day")).dt.total_days())
