"""`gamepay report`: gathers whatever has been computed, and writes it as one page."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any, cast

import polars as pl

from gamepay_cli.engine import graph, mobility
from gamepay_cli.engine.evaluation import EVALUATION, shipped_model
from gamepay_cli.engine.graph import GRAPH
from gamepay_cli.engine.model import MODEL
from gamepay_cli.engine.pipeline import AnyStage, Pipeline
from gamepay_cli.engine.question import naming, questions_run
from gamepay_cli.engine.report_game import money_sections
from gamepay_cli.engine.scores import SCORES, ScoresSummary
from gamepay_cli.engine.studies import ABLATION, COMPARISON, OBSERVATIONS, ROLLING
from gamepay_cli.engine.uplift import UpliftPipeline
from gamepay_cli.errors import DataError, StageError
from gamepay_cli.evaluation.amounts import revenue_at_risk
from gamepay_cli.job import Job
from gamepay_cli.mobility.request import PARTS, TASKS
from gamepay_cli.progress import step
from gamepay_cli.report import mobility_figures
from gamepay_cli.report.contents import Contents, Section, TargetList, UpliftList
from gamepay_cli.report.page import render
from gamepay_cli.results import jsonable, parsed
from gamepay_cli.schemas import TABLES
from gamepay_cli.tasks.targets import TARGETS, target_named
from gamepay_cli.tasks.task import task_named
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.campaigns import campaign_names
from gamepay_cli.workspace.exports import whole_file
from gamepay_cli.workspace.filesystems import is_local, normalized
from gamepay_cli.workspace.manifests import State, Stored
from gamepay_cli.workspace.workspace import Workspace

_OF_A_LIST = (MODEL, SCORES, EVALUATION, ROLLING, COMPARISON, ABLATION)
_FRAMES = {
    "networks": ("servers", "match_sizes"),
    "follows": ("follow_networks", "in_degrees", "moved_shares"),
    "health": ("health", "load_history"),
    "flows": ("flows",),
    "forecast": ("arrivals",),
    "failover": ("failover",),
}


def run(job: Job, output: str | None = None) -> dict[str, Any]:
    """Write to `output`, or into the workspace, which the job must then hold for writing."""
    path = Path(output) if output and is_local(output) else None
    with step("Drawing the report"):
        contents = gather(job)
        page = render(contents).encode()
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    if output:
        with whole_file(output, "html", job.workspace) as file:
            file.write(page)
    else:
        with job.workspace.transaction() as changes:
            changes.write_bytes(layout.REPORT, page)
    parts = {
        **contents.money,
        "graph": contents.prediction["graph"],
        **{stage + x.flags: part for x in contents.lists for stage, part in x.parts.items()},
        "observations": contents.prediction["observations"],
        **{f"mobility {task}": part for task, part in contents.mobility.items()},
        **{f"campaign {name}": part for name, part in contents.campaigns.items()},
        **{stage + x.flags: part for x in contents.uplifts for stage, part in x.parts.items()},
    }
    return {
        "output": normalized(output) if output else job.workspace.storage.locate(layout.REPORT),
        "parts": {name: {"status": p.status, "command": p.command} for name, p in parts.items()},
        "revenue_at_risk": contents.at_risk.summary if contents.at_risk else None,
    }


def gather(job: Job) -> Contents:
    workspace = job.workspace
    campaigns = {name: _campaign(workspace, name) for name in campaign_names(workspace)}
    if not (workspace.tables.all_parts or campaigns):
        raise StageError(
            f"{workspace.storage.address} holds nothing to report. Start with `gamepay run PATH`, "
            "or name another workspace with -w."
        )
    main, *others = (Pipeline.of(naming(job, x.task)) for x in questions_run(job))
    pipelines = [main, *others] if MODEL.days(main) or not others else others
    prediction = {
        "graph": _graph(next((x for x in pipelines if x.task.uses_graph), main)),
        "observations": _section(main, OBSERVATIONS),
    }
    money = money_sections(job)
    codes = {code for file in workspace.tables.sources for code in file.currencies}
    return Contents(
        money=money,
        outcomes=dict(_outcomes(job)),
        has_levels=("events", "level") in workspace.tables.filled(),
        currency=next((x.summary["currency"] for x in money.values() if x), None)
        or next((x for x in codes if len(x) == 3 and x.isupper()), None),
        tables=[{"name": name, **facts} for name, facts in workspace.tables.contents().items()],
        prediction=prediction,
        lists=list(map(_target_list, pipelines)),
        at_risk=_at_risk(job, {x.task.title: x for x in pipelines}),
        mobility=_mobility(job),
        campaigns=campaigns,
        uplifts=list(_uplift_lists(job)),
    )


def _outcomes(job: Job) -> Iterator[tuple[str, Section]]:
    """`observe` may have been asked of a target that was never run. Churn tells most of levels."""
    names = [
        "churn",
        *(x.task.name for x in questions_run(job)),
        *(x for x in TARGETS if ":" not in x),
    ]
    for name in dict.fromkeys(names):
        pipeline = Pipeline.of(naming(job, task_named(name)))
        if OBSERVATIONS.days(pipeline) and (part := _section(pipeline, OBSERVATIONS)):
            yield pipeline.target.words.did, part


def section_of(state: State, command: str, frames: Sequence[str] = ()) -> Section:
    """A stale stage is still shown; one whose files cannot be read is not."""
    if state.stored is None:
        return Section(command, state.status)
    try:
        read = {name: state.stored.frame(name) for name in frames}
    except StageError:
        return Section(command, "damaged")
    return Section(command, state.status, state.why, state.stored.summary, read)


def _section(pipeline: Pipeline, stage: AnyStage) -> Section:
    """The stage at the cut-off that is due, or else its newest, under that one's own settings."""
    workspace, as_of = pipeline.workspace, pipeline.job.as_of
    adds = None if stage in pipeline.stages.values() else stage.command.replace(" N", " 3")
    flags = pipeline.task.flags + (f" --as-of {as_of}" if as_of else "")
    renews = f"gamepay run{flags}" + (f" && gamepay {adds}{flags}" if adds else "")
    try:
        due = pipeline.cutoffs(stage)[-1:]
    except DataError:
        due = []
    for day in [*due, *([] if as_of else reversed(stage.days(pipeline)))]:
        if not workspace.storage.exists(layout.manifest(stage.recipe(pipeline, day).name)):
            continue
        question = pipeline if day in due else stage.as_stored(pipeline, day)
        state = stage.state(question, day, check_files=False)
        part = section_of(state, renews, ("curves",) if stage is EVALUATION else ())
        if part.status == "fresh" and due and day < due[0]:
            return replace(part, status="older", why=f"the logs now reach far enough for {due[0]}")
        return part
    return Section(f"gamepay {adds or 'run'}{flags}")


def _target_list(pipeline: Pipeline) -> TargetList:
    task, words = pipeline.task, pipeline.target.words
    parts = {stage.name: _section(pipeline, stage) for stage in _OF_A_LIST}
    backtest = parsed(EVALUATION.summary, parts[EVALUATION.name].summary)
    scores = parsed(SCORES.summary, parts[SCORES.name].summary)
    shipped = shipped_model(pipeline, backtest.as_of) if parts[EVALUATION.name] else None
    total = task.label.total if task.label.is_amount else f"expected_{words.key}"
    return TargetList(
        title=task.title,
        flags=task.flags,
        question=f"Which {task.audience} will {words.do}{', and how much' * task.label.is_amount}?",
        audience=task.audience,
        positives=words.positives,
        did=words.did,
        is_amount=task.label.is_amount,
        horizon=pipeline.settings.horizon,
        parts=parts,
        expected=scores.expected.get(total) if parts[SCORES.name] else None,
        likeness=shipped.note if shipped else None,
    )


def _at_risk(job: Job, pipelines: Mapping[str, Pipeline]) -> Section | None:
    """At the newest cut-off with usable scores for both `churn` and `spend`, if both were run."""
    if not {"churn", "spend"} <= pipelines.keys():
        return None
    churn, spend = pipelines["churn"], pipelines["spend"]
    command = "gamepay run --target churn --target spend" + f" --as-of {job.as_of}" * bool(
        job.as_of
    )
    for day in [job.as_of] if job.as_of else reversed(SCORES.days(spend)):
        if (leaving := SCORES.usable(churn, day)) and (spending := SCORES.usable(spend, day)):
            found = revenue_at_risk(leaving.stored.frame("scores"), spending.stored.frame("scores"))
            horizons = {"horizon": spend.settings.horizon, "churn_horizon": churn.settings.horizon}
            interval = _interval_of(found.at_risk, leaving.summary, spending.summary)
            summary = {"as_of": str(day), **horizons, **jsonable(found), "interval": interval}
            return Section(command, "fresh", summary=summary)
    return Section(command)


def _interval_of(product: float, *factors: ScoresSummary) -> list[float] | None:
    """The 90% interval of a product of some lists' totals, whose errors are taken to be apart."""
    ends = [x.expected_interval for x in factors if x.expected_interval]
    if len(ends) < len(factors) or not all(low > 0 for low, _ in ends):
        return None
    reach = math.exp(math.hypot(*(math.log(high / low) / 2 for low, high in ends)))
    return [round(product / reach, 2), round(product * reach, 2)]


def _uplift_lists(job: Job) -> Iterator[UpliftList]:
    """A campaign that is damaged, or had not ended by `--as-of`, has nothing to show."""
    for make in reversed(UpliftPipeline.all_run(job).values()):
        with suppress(DataError, StageError):
            one = cast(UpliftPipeline, make())
            parts = {name: _uplift_section(one, stage) for name, stage in one.stages.items()}
            target = one.target
            yield UpliftList(
                campaign=one.campaign,
                flags=one.flags,
                gained=target.gained,
                unit=target.label.unit or target.words.positives,
                is_amount=target.label.is_amount,
                parts=parts,
            )


def _uplift_section(pipeline: Pipeline, stage: AnyStage) -> Section:
    state = stage.state(pipeline, pipeline.as_of, check_files=False)
    older = state.status == "missing" and not pipeline.job.as_of
    for _, output in stage.newest_first(pipeline) if older else ():
        why = "the logs now reach further"
        return Section(pipeline.command, "older", why, output.stored.summary)
    return section_of(state, pipeline.command)


def _graph(pipeline: Pipeline) -> Section:
    """The rest of Table 1 is counted from today's tables, so it goes with no stale graph."""
    section = _section(pipeline, GRAPH)
    if not section or section.status == "stale":
        return section
    day = parsed(GRAPH.summary, section.summary).as_of
    question = GRAPH.as_stored(pipeline, day)
    question = question.under(replace(question.settings, strong_tie=pipeline.settings.strong_tie))
    try:
        overview = graph.overview(question, GRAPH.require(question, day))
    except StageError:
        return Section(section.command, "damaged")
    return replace(section, summary={**section.summary, **jsonable(overview)})


def _mobility(job: Job) -> dict[str, Section]:
    parts = {task: Section(f"gamepay mobility --task {task}") for task in TASKS}
    for task, state in mobility.states(job).items():
        command = state.stored.recipe.command if state.stored else "gamepay mobility"
        part, kind = section_of(state, command, _FRAMES.get(task, ())), PARTS[task]
        if kind.is_scenario and state.stored and state.stored.recipe.revision < kind.revision:
            # No nightly run renews a scenario, so a superseded answer would stay on the page.
            part = Section(command, "outdated")
        if state.stored and part.summary and task in ("follows", "pace"):
            try:
                part = replace(part, frames={**part.frames, **_excerpts(task, state.stored)})
            except StageError:
                part = Section(command, "damaged")
        parts[task] = part
    return parts


def _excerpts(task: str, stored: Stored) -> dict[str, pl.DataFrame]:
    """The little that is drawn of mobility's two largest tables."""
    if task == "pace":
        paths = stored.frame("paths", ["edges", "median_delay_days", "in_largest_network"])
        return {"paths": paths}
    networks = stored.frame("follow_networks")
    if networks.is_empty():
        return {}
    number = mobility_figures.network_to_draw(networks)["network"]
    edges = stored.scan("follows").filter(network=number).collect()
    return {"drawn": mobility_figures.drawable_edges(edges)}


def _campaign(workspace: Workspace, name: str) -> Section:
    command = f"gamepay campaign readout {name}"
    stored = workspace.stages.undamaged(layout.readout(name))
    if stored is None:
        return Section(command)
    as_of = stored.recipe.settings["as_of"]
    end, inputs = as_of and date.fromisoformat(as_of), stored.recipe.inputs
    now = {table: workspace.tables.fingerprint(table, end=end) for table in inputs.keys() & TABLES}
    state = workspace.stages.state(replace(stored.recipe, inputs={**inputs, **now}))
    is_amount = target_named(stored.summary["outcome"]).label.is_amount
    part = section_of(state, command)
    return replace(part, summary={**part.summary, "is_amount": is_amount}) if part else part
