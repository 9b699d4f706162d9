"""`gamepay prune`: remove old snapshots and models."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any

from gamepay_cli.engine.pipeline import Pipeline
from gamepay_cli.engine.stage import Stage
from gamepay_cli.engine.table import STAGES, pipelines_run
from gamepay_cli.errors import DataError, StageError
from gamepay_cli.job import Job
from gamepay_cli.periods import shift
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.workspace import Workspace


@dataclass(frozen=True)
class Pruned:
    kept_from: date
    removed: list[str]
    dry_run: bool


def run(
    job: Job, keep_days: int, dry_run: bool, stages: Sequence[Stage[Any, Any]] = STAGES
) -> Pruned:
    """What each task's newest scores and their backtest rest on stays, as do all tables."""
    workspace = job.workspace
    recent, needed = shift(workspace.tables.span().end, -keep_days), []
    for make in pipelines_run(job).values():
        with suppress(DataError, StageError):  # What cannot be read now stays whole.
            pipeline = make()
            needed.append((pipeline, min(recent, pipeline.needed_from())))
    kept = [stage.retention(x, day) for x, day in needed for stage in x.stages.values()]
    kept += [stage.standing_retention(recent) for stage in stages]
    limits: dict[str, date] = {}
    for place, day in (pair for one in kept for pair in one.items()):
        limits[place] = min(day, limits.get(place, day))
    for name in workspace.storage.children(layout.SHARED):
        limits.setdefault(f"{layout.SHARED}/{name}", recent)
    for task in (f"{layout.TARGETS}/{x}" for x in workspace.storage.children(layout.TARGETS)):
        if not workspace.dates(f"{task}/{layout.MODELS}"):  # It was observed, and never run.
            limits.setdefault(f"{task}/{layout.SNAPSHOTS}", recent)
    pooled = {day for pipeline, _ in needed for day in pipeline.pooled_days()}
    folders = [
        layout.dated(place, day)
        for place, limit in limits.items()
        for day in workspace.dates(place)
        if day < limit and not (place.startswith(layout.SHARED) and day in pooled)
    ]
    caches = _unused_rollups(workspace, needed)
    if not dry_run:
        with workspace.transaction() as changes:
            for place in folders + caches:
                changes.remove(place)
    return Pruned(min(day for _, day in needed), folders, dry_run)


def _unused_rollups(workspace: Workspace, needed: Sequence[tuple[Pipeline, date]]) -> list[str]:
    """One history stays from before every cut-off that is kept, to roll forward from."""
    start = min(shift(day, -x.settings.window) for x, day in needed)
    first = min(day for _, day in needed)
    days = workspace.dates(layout.ROLLUPS)
    histories = [d for d in days if d <= first and workspace.stages.undamaged(layout.history(d))]
    return [layout.dated(layout.ROLLUPS, d) for d in days if d < start and d not in histories[-1:]]
