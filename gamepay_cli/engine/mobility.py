"""`gamepay mobility`: decides which parts to build, and gathers their results."""

import shlex
import shutil
import tempfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import polars as pl

from gamepay_cli.engine.question import questions_run
from gamepay_cli.engine.scores import SCORES
from gamepay_cli.engine.stage import Output, Stage
from gamepay_cli.errors import DataError, UsageError
from gamepay_cli.evaluation.amounts import players_at_risk
from gamepay_cli.flags import flag
from gamepay_cli.gaps import missing_days
from gamepay_cli.job import Job
from gamepay_cli.mobility.request import (
    PARTS,
    SHARED_SETTINGS,
    TASKS,
    MobilityPart,
    MobilityRequest,
    PartSummary,
    parts_for,
)
from gamepay_cli.named_flags import refuse_unused
from gamepay_cli.periods import Span, shift, span_of, whole_days
from gamepay_cli.plurals import counted
from gamepay_cli.progress import log, step
from gamepay_cli.results import FLATTENED, Json, jsonable
from gamepay_cli.settings import Settings, day_ranges
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.exports import whole_file
from gamepay_cli.workspace.manifests import Recipe, State, Stored
from gamepay_cli.workspace.workspace import Workspace

if TYPE_CHECKING:
    from gamepay_cli.mobility.study import MobilityStudy

SHOWN = 5
_HARMLESS_SHARE = 0.1
_FROM_SETTINGS = ("window", "horizon", "seed", "max_group_size")
_MATCH_COLUMNS = ("match_id", "player_id", "time", "server_id", "is_bot", "is_spectator")
_IS_LATEST = pl.col("period_start") == pl.max("period_start")
_TOPS: dict[str, list[tuple[str, str, Callable[[pl.DataFrame], pl.DataFrame]]]] = {
    "health": [
        ("top_servers", "health", lambda x: x[:SHOWN]),
        ("latest_closed", "health", lambda x: _most(x.filter("closed"), "last_match")),
    ],
    "flows": [
        ("top_flows", "flows", lambda x: _most(x.filter(_IS_LATEST), "moves")),
        ("top_leaders", "leaders", lambda x: x[:SHOWN]),
    ],
    "groups": [("top_groups", "groups", lambda x: _most(x, "moves"))],
    "forecast": [("top_arrivals", "arrivals", lambda x: x.filter(~pl.col("closed"))[:SHOWN])],
    "failover": [("destinations", "failover", lambda x: x)],
}
"""For a part: a key of its JSON, the table that it is from, and the rows that it takes."""
_SUMS = {
    "churn": ("churn_at_risk", "probability"),
    "spend": ("expected_revenue", "expected_spend"),
}
"""For a target, the column of `health` and the one of the scores that it sums."""


@dataclass(frozen=True)
class MobilityResult:
    as_of: date
    folder: str
    parts: dict[str, Output[PartSummary]] = field(metadata=FLATTENED)


@dataclass(frozen=True)
class ExportedNetwork:
    output: str
    network: int
    server_id: str
    nodes: int
    edges: int


def run(job: Job, tasks: Collection[str] = (), **choices: Any) -> MobilityResult:
    """Build the parts that are not fresh. `choices` are fields of `MobilityRequest`.

    With no task named it runs them all, or only the scenario if that names a server.
    """
    settings = Settings(**job.given)
    chain = {name: getattr(settings, name) for name in _FROM_SETTINGS}
    choices |= {name: tuple(dict.fromkeys(choices.get(name, ()))) for name in ("failover", "merge")}
    request = MobilityRequest(job.as_of, **chain, **choices, lstm=has_lstm())
    names = parts_for(tasks, has_scenario=bool(request.failover or request.merge))
    used = {name for task in names for name in (*SHARED_SETTINGS, *PARTS[task].settings)}
    refuse_unused((x for x in vars(request) if x not in used), f"on {' and '.join(names)}")
    _require_servers(job.workspace, request.as_of)
    if {"health", "forecast", "failover"} & {*names}:
        _require_last_horizon(job.workspace, request, settings.quiet_days)
    else:
        refuse_unused(["quiet_days"], f"on {' and '.join(names)}")
    question, before, outputs = MobilityQuestion(job, request), states(job), {}
    for task in names:
        output = PART_STAGES[task].ensure(question, date.max)
        outputs[task] = replace(output, labels=_first_rows(task, output.stored))
    if removed := sorted({*before} - {*states(job)}):
        log.info(
            "Removed results made from other matches, another --as-of or another "
            f"--max-group-size: {', '.join(removed)}. `gamepay mobility` makes them again."
        )
    summaries = {task: output.summary for task, output in outputs.items()}
    _say_cautions(summaries, request)
    return MobilityResult(
        summaries[names[0]].as_of, job.workspace.storage.locate(layout.MOBILITY), outputs
    )


@dataclass(frozen=True)
class MobilityQuestion:
    """A request, asked of one workspace."""

    job: Job
    request: MobilityRequest

    @cached_property
    def study(self) -> "MobilityStudy":
        """The matches, which are loaded, and numba with them, only when a part has to be built."""
        from gamepay_cli.mobility.study import MobilityStudy

        workspace, as_of = self.job.workspace, self.request.as_of
        span = _span(workspace, as_of)
        read = partial(workspace.tables.read, end=as_of or span.end)
        with step("Reading matches"):
            matches = read("matches", span.start, columns=_MATCH_COLUMNS)
            scores = partial(at_risk, self.job, as_of)
            return MobilityStudy(matches, partial(read, "friends"), span, self.request, scores)


class PartStage(Stage[MobilityQuestion, PartSummary]):
    """One part of the analysis. It has one place, whatever the request's cut-off."""

    summary, root = PartSummary, layout.MOBILITY

    def __init__(self, part: MobilityPart) -> None:
        self.name, self.revision, self._part = part.task, part.revision, part

    def recipe(self, question: MobilityQuestion, as_of: date) -> Recipe:
        names = (*SHARED_SETTINGS, *self._part.settings)
        return self._recipe(
            question.job, jsonable({x: getattr(question.request, x) for x in names})
        )

    def build(self, question: MobilityQuestion, as_of: date, recipe: Recipe) -> Stored:
        """Parts that describe other matches go, since they would pass for this one's companions."""
        from gamepay_cli.mobility.parts import BUILDERS

        workspace, study = question.job.workspace, question.study
        with step(f"Mobility: {self.name}"):
            result = BUILDERS[self.name](study)
        with workspace.transaction() as changes:
            for other in filter(None, (stage.find(workspace) for stage in PART_STAGES.values())):
                if _basis(other.stored.recipe) != _basis(recipe):
                    workspace.stages.remove(changes, other.stored.recipe.name)
            return workspace.stages.save(changes, recipe, study.summary(result), result.frames)

    def standing_state(self, job: Job) -> State:
        if not job.workspace.storage.exists(layout.manifest(layout.mobility(self.name))):
            return State("missing")
        found = self.find(job.workspace)
        settings = dict(found.stored.recipe.settings) if found else {"as_of": None}
        settings |= {"lstm": has_lstm()} if "lstm" in settings else {}
        return job.workspace.stages.state(self._recipe(job, settings))

    def find(self, workspace: Workspace) -> Output[PartSummary] | None:
        stored = workspace.stages.undamaged(layout.mobility(self.name))
        return Output(stored, self.summary) if stored else None

    def _recipe(self, job: Job, settings: Json) -> Recipe:
        tables, defaults = job.workspace.tables, jsonable(MobilityRequest(lstm=has_lstm()))
        words = ["gamepay", "mobility"] + ["--task", self.name] * (self.name in TASKS)
        for name, value in settings.items():
            for item in value if isinstance(value, list) else [value] * (value != defaults[name]):
                words += [flag(name), str(item)]
        as_of = date.fromisoformat(settings["as_of"]) if settings["as_of"] else None
        inputs = {table: tables.fingerprint(table, end=as_of) for table in self._part.tables}
        for target, scores in usable_scores(job, as_of).items() if self.name == "health" else ():
            inputs[f"{target} scores"] = str(scores.files["scores"].crc32)
        return Recipe(
            layout.mobility(self.name), shlex.join(words), settings, inputs, self.revision
        )


PART_STAGES = {task: PartStage(part) for task, part in PARTS.items()}


def _span(workspace: Workspace, as_of: date | None) -> Span:
    """The whole days of matches before the cut-off."""
    days = workspace.tables.rows_per_day("matches")
    span = span_of({day: rows for day, rows in days.items() if not as_of or day < as_of})
    parts = [(x.day, x.rows, x.period[1]) for x in workspace.tables.parts("matches") if x.day]
    return span if as_of else whole_days(span, [parts])


def states(job: Job) -> dict[str, State]:
    """Each stored part's freshness, under the settings that it was built with."""
    found = {task: stage.standing_state(job) for task, stage in PART_STAGES.items()}
    return {task: state for task, state in found.items() if state.status != "missing"}


def has_lstm() -> bool:
    return all(find_spec(package) for package in ("jax", "equinox", "optax"))


def usable_scores(job: Job, as_of: date | None) -> dict[str, Stored]:
    """By target, those that `health` adds up, at the cut-off or else the end of the logs."""
    questions = {x.task.title: x for x in questions_run(job) if x.task.title in _SUMS}
    found = {k: SCORES.usable(x, as_of or x.tables.span().end) for k, x in questions.items()}
    return {target: scores.stored for target, scores in found.items() if scores}


def at_risk(job: Job, as_of: date | None) -> dict[str, pl.DataFrame]:
    """For each column of `health`, the `amount` of each `player_id`."""
    scores = {name: x.frame("scores") for name, x in usable_scores(job, as_of).items()}
    amounts = {
        name: scores[target].select("player_id", amount=column)
        for target, (name, column) in _SUMS.items()
        if target in scores
    }
    if len(scores) == len(_SUMS):
        amounts["revenue_at_risk"] = players_at_risk(**scores).select("player_id", amount="at_risk")
    return amounts


def export_network(
    part: Output[PartSummary],
    path: str,
    server: str | None,
    network: int | None,
    workspace: Workspace,
) -> ExportedNetwork:
    """Write the network with that number, or else the largest: of one server, or of all."""
    from gamepay_cli.mobility.networks.follows import network_graph

    if part.summary.skipped:
        raise DataError(f"There is no network to export: {part.summary.skipped}.")
    follows = part.stored
    listed = follows.frame("follow_networks")
    if server is not None:
        listed = listed.filter(server_id=server)
    if network is not None:
        listed = listed.filter(network=network)
    if listed.is_empty():
        table = follows.storage.locate(follows.files["follow_networks"].name)
        raise UsageError(f"No network has that --server or --network. {table} lists them.")
    chosen = listed.select("network", "server_id", "nodes", "edges").row(0, named=True)
    edges = follows.scan("follows").filter(network=chosen["network"])
    # Through a draft, so that a full disk or a closed pipe raises Python's own error.
    with tempfile.TemporaryFile() as draft, whole_file(path, "graphml", workspace) as stream:
        network_graph(edges.collect()).write_graphml(draft)
        draft.seek(0)
        shutil.copyfileobj(draft, stream)
    return ExportedNetwork(path, **chosen)


def _basis(recipe: Recipe) -> list[str]:
    return [*(str(recipe.settings[name]) for name in SHARED_SETTINGS), recipe.inputs["matches"]]


def _require_servers(workspace: Workspace, as_of: date | None) -> None:
    parts = workspace.tables.parts("matches", end=as_of)
    if not workspace.tables.parts("matches"):
        raise DataError(
            f"{workspace.storage.address} holds no matches. Load some with `gamepay ingest FILE "
            "--table matches`, or name another workspace with -w."
        )
    if not parts:
        first = min(workspace.tables.rows_per_day("matches"))
        raise DataError(
            f"No match is before {as_of}: the first is on {first}. Use a later --as-of."
        )
    if not any("server_id" in part.filled for part in parts):
        raise DataError(
            "The matches have no server_id, so nobody can be seen to move. Load them again and "
            "name the column that holds the server: `gamepay ingest FILE --table matches "
            "--map server_id=COLUMN`."
        )


def _require_last_horizon(
    workspace: Workspace, request: MobilityRequest, quiet_days: Collection[str]
) -> None:
    """Days that the export lacks would make every server look deserted."""
    span, rows = _span(workspace, request.as_of), workspace.tables.rows_per_day("matches")
    end = request.as_of or span.end
    logged = min(end, max(span.end, workspace.tables.span().end))
    counts = [rows.get(shift(span.start, n), 0) for n in range((logged - span.start).days)]
    lacking = {shift(span.start, n) for n in missing_days(counts)}
    quiet, horizon = day_ranges(quiet_days), [shift(end, -n) for n in range(request.horizon, 0, -1)]
    days = [
        day
        for day in horizon
        if (day in lacking or day >= logged) and not any(a <= day <= b for a, b in quiet)
    ]
    if len(days) > _HARMLESS_SHARE * request.horizon or horizon[-1] in days:
        raise DataError(
            f"`matches` has far fewer rows than usual on {counted(len(days), 'day')} from "
            f"{days[0]} to {days[-1]}, so servers would look deserted. Load the missing rows, use "
            f"--as-of {min(days[0], logged)} or, if those days were quiet, add --quiet-days "
            f"{days[0]}..{days[-1]}."
        )


def _first_rows(task: str, stored: Stored) -> Json:
    """The top of a part's tables. They are read back, since manifests hold no player's id."""
    tops = _TOPS.get(task, ())
    return {key: jsonable(top(stored.frame(name)).to_dicts()) for key, name, top in tops}


def _most(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    return rows.sort(column, descending=True, maintain_order=True)[:SHOWN]


def _say_cautions(parts: Mapping[str, PartSummary], request: MobilityRequest) -> None:
    left_out = next(iter(parts.values())).left_out
    if left_out.large_matches:
        log.info(
            f"Matches of more than {request.max_group_size:,} players count as arrivals, but make "
            f"no contacts: {left_out.large_matches:,} of them, with "
            f"{left_out.large_match_rows:,} rows. Raise --max-group-size to include them."
        )
    if left_out.rows_without_server:
        log.info(
            f"{counted(left_out.rows_without_server, 'row has', 'rows have')} no server_id. "
            "Such rows make contacts, but no arrivals."
        )
    if request.split == "paper" and parts.keys() & {"growth", "pace"}:
        log.info(
            "--split paper tests on servers that were trained on, and on paths that share edges "
            "with trained ones. Its scores can be high even for random features."
        )
    for part in parts.values():
        for caution in part.cautions:
            log.info("%s", caution)
