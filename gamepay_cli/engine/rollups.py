"""Each day's roll-up and the players' history, kept from night to night, and their behaviour."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.features.behavior import PER_EVENT, behavior, commonest_names
from gamepay_cli.features.history import rolled
from gamepay_cli.features.rollups import Rollup, roll_up
from gamepay_cli.graph.numbering import Numbering
from gamepay_cli.job import Job
from gamepay_cli.memory import release_memory
from gamepay_cli.periods import shift
from gamepay_cli.schemas import TAKES_PART
from gamepay_cli.settings import Settings
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.manifests import Manifests, Recipe, Stored
from gamepay_cli.workspace.ranges import IdRange, split, write_sorted
from gamepay_cli.workspace.storage import Storage, StoredFile
from gamepay_cli.workspace.tables import Part, Tables, fingerprint, read_parts

# These bound a task's memory, and the files that it opens.
RAW_ROWS_PER_TASK = 6_000_000
ROLLUP_ROWS_PER_TASK = 1_000_000
DAYS_PER_STEP = 35

_TASKS_HELD = 8
"""The behaviour of more tasks than this is compressed, as that of a cluster is."""
_DAYS_PER_TASK = 7
_ENOUGH_PLAYERS = 100_000
_REVISION = 3
"""Of roll-ups and histories. Raise it when either stores something else for the same rows."""
_COMMAND = "gamepay features --force"
Batch = tuple[Recipe, list[Part]]
"""Some parts of one day, and the recipe of their roll-up."""
_MATCH_COLUMNS = ["player_id", "time", "is_bot", "is_spectator"]


@dataclass(frozen=True)
class SortedFile:
    """A roll-up, or a piece of a history."""

    name: str
    event_names: list[str]
    day: date
    rows: float


@dataclass(frozen=True)
class RollupSummary:
    rows: int
    names: dict[str, int]
    """How often each event occurred."""


@dataclass(frozen=True)
class RollupTask:
    storage: Storage
    staging: Storage
    batches: list[Batch]
    """Each of another day."""


@dataclass(frozen=True)
class HistoryTask:
    storage: Storage
    staging: Storage
    output: str
    players: IdRange
    earlier: list[SortedFile]
    days: list[SortedFile]


@dataclass(frozen=True)
class BehaviorTask:
    storage: Storage
    players: IdRange
    buyers: pl.Series
    days: list[SortedFile]
    history: list[SortedFile]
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

    The columns for each event's name come apart, and may stay compressed until collected.
    With `brief` their history begins with the window, but for `tenure`.
    """
    storage, start = job.workspace.storage, shift(as_of, -settings.window)
    inside = ensure_rollups(job, start, as_of)
    days, history = files_of(inside), [] if brief else ensure_history(job, start, as_of)
    names = commonest_names((rollup.summary["names"] for rollup in inside), settings.event_names)
    shared = days, history, names, as_of, settings.window
    tasks = [
        BehaviorTask(storage, ids, _within(buyers, ids), *shared)
        for ids in ranges_for(storage, days, history)
    ]
    if len(tasks) <= _TASKS_HELD and not job.runner.on_every_worker:
        rows = pl.concat(job.runner.map(_behavior, tasks, "Behaviour"), rechunk=False).lazy()
    else:
        with job.workspace.transaction() as changes:
            staged = [(x, changes.staging, f"behavior/{n}.parquet") for n, x in enumerate(tasks)]
            files = job.runner.map(behavior_partition, staged, "Behaviour")
            release_memory()
            remedy = "Run the command again."
            rows = pl.scan_parquet([changes.staging.read_checked(x, remedy) for x in files])
    active = rows.drop(PER_EVENT).collect()
    if brief:
        active = active.join(_tenures(job, as_of), "player_id", "left", maintain_order="left")
    else:
        active = active.with_columns(tenure="first_played")
    return active, rows.select(PER_EVENT)


def behavior_partition(staged: tuple[BehaviorTask, Storage, str]) -> StoredFile:
    task, staging, name = staged
    return staging.write_frame(name, _behavior(task), statistics=False)


def _behavior(task: BehaviorTask) -> pl.DataFrame:
    days, history = (read_range(task.storage, x, task.players) for x in (task.days, task.history))
    return behavior(days, history, task.buyers, task.names, task.as_of, task.window)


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
        for file in ensure_history(job, date.max, date.max)
    )
    earlier = pl.concat([schema.to_frame(), *pieces]).filter(pl.col("first_day") < as_of)
    return earlier.select("player_id", tenure=(as_of - pl.col("first_day")).dt.total_days())


def ensure_rollups(job: Job, start: date | None, end: date) -> list[Stored]:
    """The roll-ups of the days [start, end), oldest first."""
    workspace = job.workspace
    batches = list(_batches(_played(workspace.tables, start, end)))
    with workspace.transaction() as changes:
        tasks = [RollupTask(workspace.storage, changes.staging, own) for own in _together(batches)]
        for made in job.runner.map(rollup_partition, tasks, "Roll-ups"):
            for recipe, summary, file in made:
                workspace.stages.save(changes, recipe, summary, {"rollup": file})
    return [workspace.stages.require(recipe) for recipe, _ in batches]


def ensure_history(job: Job, needed: date, as_of: date) -> list[SortedFile]:
    """A history with all the days before `needed`, and none from the cut-off on.

    It is the newest one that is still true. If that falls short it is rolled forward in steps as
    long as they can be, so that later nights need store none.
    """
    workspace = job.workspace
    start, history = None, []
    for day in reversed([day for day in workspace.dates(layout.ROLLUPS) if day <= as_of]):
        if workspace.storage.exists(layout.manifest(layout.history(day))):
            state = workspace.stages.state(_history_recipe(workspace.tables, day))
            if state.status == "fresh" and state.stored:
                start, history = day, files_of([state.stored])
                break
    days = sorted({part.day for part in _played(workspace.tables, start, as_of) if part.day})
    for first in range(0, len(days), DAYS_PER_STEP):
        step = days[first : first + DAYS_PER_STEP]
        if step[0] >= needed:
            break
        end = shift(step[-1], 1)
        history = _roll_forward(job, history, files_of(ensure_rollups(job, step[0], end)), end)
    return history


def days_played(job: Job, ids: pl.Series, start: date, end: date) -> NDArray[np.float32]:
    """On how many of the days [start, end) each player played. Of very many, most get NaN."""
    storage, step = job.workspace.storage, 1 + len(ids) // _ENOUGH_PLAYERS
    sample, days = ids.gather_every(step), np.full(len(ids), np.nan, np.float32)
    numbering, present = Numbering.of(sample), np.zeros(((end - start).days, len(sample) + 1), bool)
    for file in files_of(ensure_rollups(job, start, end)):
        played = pl.Series(IdRange().read(storage, file.name, ["player_id"])["player_id"])
        present[(file.day - start).days, numbering.find(played)] = True
    days[::step] = present[:, :-1].sum(0)
    return days


def files_of(stages: Sequence[Stored]) -> list[SortedFile]:
    return [
        SortedFile(file.name, list(stage.summary["names"]), layout.day_of(stage.recipe.name), rows)
        for stage in stages
        for rows in [stage.summary["rows"] / len(stage.files)]
        for _, file in sorted(stage.files.items())
    ]


def read_range(storage: Storage, files: Sequence[SortedFile], players: IdRange) -> list[Rollup]:
    return [Rollup(players.read(storage, x.name), x.event_names, x.day) for x in files]


def ranges_for(
    storage: Storage, days: list[SortedFile], history: list[SortedFile]
) -> list[IdRange]:
    """Ranges of ids that each fit a task. A day's players are a fair sample of all ids."""
    if not days:
        return [IdRange()]
    pieces = 1 + int(sum(file.rows for file in (*days, *history))) // ROLLUP_ROWS_PER_TASK
    return split(storage, max(days, key=lambda file: file.rows).name, pieces)


def rollup_partition(task: RollupTask) -> list[tuple[Recipe, RollupSummary, StoredFile]]:
    """Roll up the batches that are not already stored and whole."""
    stages = Manifests(task.storage)
    due = {
        recipe.name: own for recipe, own in task.batches if stages.state(recipe).status != "fresh"
    }
    if not due:
        return []
    parts = [part for own in due.values() for part in own]
    events, matches = ([p for p in parts if p.table == name] for name in ("events", "matches"))
    played = read_parts(task.storage, "matches", matches, _MATCH_COLUMNS).filter(TAKES_PART)
    days = list(map(layout.day_of, due))
    rollups = roll_up(read_parts(task.storage, "events", events), played, days)
    recipes = (recipe for recipe, _ in task.batches if recipe.name in due)
    return [
        (
            recipe,
            RollupSummary(len(rows), names),
            write_sorted(task.staging, f"{recipe.name}.parquet", rows),
        )
        for recipe, (rows, names) in zip(recipes, rollups, strict=True)
    ]


def history_partition(task: HistoryTask) -> tuple[StoredFile, int, Sequence[str]]:
    """Roll one range of ids forward. Every range gets the same event names."""
    earlier, days = (read_range(task.storage, f, task.players) for f in (task.earlier, task.days))
    history = rolled(earlier, days)
    return write_sorted(task.staging, task.output, history.table), len(history.table), history.names


def _roll_forward(
    job: Job, earlier: list[SortedFile], days: list[SortedFile], end: date
) -> list[SortedFile]:
    workspace, storage = job.workspace, job.workspace.storage
    recipe = _history_recipe(workspace.tables, end)
    with workspace.transaction() as changes:
        tasks = [
            HistoryTask(
                storage, changes.staging, f"{recipe.name}-{n:05}.parquet", own, earlier, days
            )
            for n, own in enumerate(ranges_for(storage, days, earlier))
        ]
        files, rows, names = zip(*job.runner.map(history_partition, tasks, "History"), strict=True)
        pieces = {f"{n:05}": file for n, file in enumerate(files)}
        stored = workspace.stages.save(
            changes, recipe, {"rows": sum(rows), "names": names[0]}, pieces
        )
    return files_of([stored])


def _history_recipe(tables: Tables, end: date) -> Recipe:
    inputs = {"rows": fingerprint(_played(tables, None, end))}
    return Recipe(layout.history(end), _COMMAND, {}, inputs, _REVISION)


def _played(tables: Tables, start: date | None, end: date) -> list[Part]:
    return [part for table in ("events", "matches") for part in tables.parts(table, start, end)]


def _together(batches: list[Batch]) -> Iterator[list[Batch]]:
    """Small days share a task, which numbers their players once."""
    task, rows = [], 0
    for batch in batches:
        task.append(batch)
        rows += sum(part.rows for part in batch[1])
        if rows >= RAW_ROWS_PER_TASK // 6 or len(task) == _DAYS_PER_TASK or batch is batches[-1]:
            yield task
            task, rows = [], 0


def _batches(parts: list[Part]) -> Iterator[Batch]:
    """Each day's parts, in as many batches as the day's size needs."""
    ordered = sorted(parts, key=lambda part: (part.day, part.table, part.file.crc32))
    for day, of_day in groupby(ordered, lambda part: part.day or date.min):
        batches: list[list[Part]] = [[]]
        for part in of_day:
            if sum(earlier.rows for earlier in batches[-1]) >= RAW_ROWS_PER_TASK:
                batches.append([])
            batches[-1].append(part)
        for number, batch in enumerate(batches):
            name = layout.dated(layout.ROLLUPS, day, number)
            yield Recipe(name, _COMMAND, {}, {"rows": fingerprint(batch)}, _REVISION), batch
