"""`gamepay status`: what a workspace holds, what is stale, and why."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import Any

from gamepay_cli.engine import monitor
from gamepay_cli.engine.id_checks import IdChecks, check_ids
from gamepay_cli.engine.pipeline import Pipeline, Plan
from gamepay_cli.engine.stage import Stage, notes_of
from gamepay_cli.engine.table import STAGES, pipeline_kind, pipelines_run
from gamepay_cli.errors import DataError, StageError
from gamepay_cli.job import Job
from gamepay_cli.results import FLATTENED, Json
from gamepay_cli.settings import DEFAULTS, Settings
from gamepay_cli.workspace.campaigns import Policy, read_policy, rounds_during
from gamepay_cli.workspace.layout import POLICY, day_of, round_of
from gamepay_cli.workspace.manifests import State
from gamepay_cli.workspace.workspace import Damage, Workspace, damage_in
from gamepay_cli.workspace.written_tables import WrittenTable, written_tables


@dataclass(frozen=True)
class StageStatus:
    stage: str
    as_of: date
    status: str
    why: str
    due: bool


@dataclass(frozen=True)
class TargetStatus:
    settings: Json
    problem: str | None
    fresh: bool
    stages: list[StageStatus]
    drift: monitor.Drift
    track_record: list[monitor.PastNight]
    warnings: list[str]
    """What the stages that are due have left out or gone round. `run` says each once."""


@dataclass(frozen=True)
class CursorStatus:
    database: str
    table: str | None
    next_from: str


@dataclass(frozen=True)
class Status:
    workspace: str
    tables: Json
    asked: TargetStatus = field(metadata=FLATTENED)
    targets: dict[str, TargetStatus]
    """Every target but the workspace's own that has been run."""
    standing: Json = field(metadata=FLATTENED)
    """By folder and name, the stages that belong to no task."""
    damaged: list[Damage]
    ids: IdChecks
    cursors: list[CursorStatus]
    set_aside: list[str]
    """The files whose loads have set stored rows aside."""
    campaigns: Json
    policy: Policy | None
    """None while it is damaged."""
    written_tables: list[WrittenTable]


def run(job: Job, stages: Sequence[Stage[Any, Any]] = STAGES) -> Status:
    workspace = job.workspace
    if not workspace.tables.all_parts:
        raise StageError(
            f"{workspace.storage.address} holds nothing yet. Load exports with "
            "`gamepay ingest PATH`, or name another workspace with -w."
        )
    damaged, sources = damage_in(workspace), workspace.tables.sources
    _, *others = pipelines_run(job).items()
    standing: defaultdict[str, Json] = defaultdict(dict)
    for stage in stages:
        if state := stage.standing_state(job):
            entry = {stage.name: {"status": state.status, "why": state.why}}
            standing[stage.root] |= entry if state.status != "missing" else {}
    asked = partial(pipeline_kind(job).of, job)
    return Status(
        workspace=workspace.storage.address,
        tables=workspace.tables.contents(),
        asked=_task(Settings(**job.given).target, asked, damaged),
        targets={title: _task(title.split()[0], make, damaged) for title, make in others},
        standing=standing,
        damaged=damaged,
        ids=check_ids(workspace),
        cursors=[CursorStatus(x.name, x.table, x.cursor) for x in sources if x.cursor],
        set_aside=[file.name for file in sources if file.set_aside],
        campaigns=_campaigns(workspace),
        policy=None if any(x.name == POLICY for x in damaged) else read_policy(workspace),
        written_tables=written_tables(workspace),
    )


def _task(name: str, make: Callable[[], Pipeline], damaged: list[Damage]) -> TargetStatus:
    try:
        pipeline = make()
    except (DataError, StageError) as cannot:
        settings = {**DEFAULTS, "target": name}
        return TargetStatus(settings, str(cannot), False, [], monitor.Drift(), [], [])
    try:
        plan = pipeline.plan(pipeline.workspace.last_settings().get("retrain_days", 1))
        states, problem = list(_states(pipeline, plan)), None
    except (DataError, StageError) as too_little:
        states, problem = list(_states(pipeline, {})), str(too_little)
    if damaged:
        problem = "What is damaged cannot be rebuilt by `gamepay run`. Mend it first."
    due = [state for stage, state in states if stage.due]
    return TargetStatus(
        settings=pipeline.shown_settings,
        problem=problem,
        fresh=not problem and all(state.status == "fresh" for state in due),
        stages=[stage for stage, _ in states],
        drift=pipeline.drift(),
        track_record=[] if damaged else pipeline.track_record(),
        warnings=list({text: None for x in due if x.stored for text in notes_of(x.stored)}),
    )


def _states(pipeline: Pipeline, plan: Plan) -> Iterator[tuple[StageStatus, State]]:
    """Stages that `run` would make, under today's settings; other stored ones, under their own."""
    for day in sorted(set(pipeline.past_days()).union(*plan.values())):
        for stage in pipeline.stages.values():
            is_due = day in plan.get(stage, ())
            recipe = stage.recipe(pipeline if is_due else stage.as_stored(pipeline, day), day)
            state = pipeline.workspace.stages.state(recipe)
            if is_due or state.status != "missing":
                as_of = day_of(recipe.name)
                yield StageStatus(stage.name, as_of, state.status, state.why, is_due), state


def _campaigns(workspace: Workspace) -> Json:
    """Damage is named apart, so a damaged round is passed over."""
    found: Json = {}
    for round_ in rounds_during(workspace, date.min, date.max, workspace.stages.undamaged):
        facts = found.setdefault(round_of(round_.recipe.name)[0], {"rounds": 0, "listed": 0})
        facts["rounds"] += 1
        facts["listed"] += round_.summary["listed"]
    return found
