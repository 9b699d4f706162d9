"""Reads a task's list: who meets a condition, why each ranks as they do, and one player in full."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import partial, reduce
from operator import and_
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from gamepay_cli.conditions import Condition, Values
from gamepay_cli.engine.features import FEATURES
from gamepay_cli.engine.graph import GRAPH, load_payers
from gamepay_cli.engine.pipeline import Pipeline
from gamepay_cli.engine.question import Question, questions_run
from gamepay_cli.engine.scores import SCORES
from gamepay_cli.engine.table import PIPELINES, pipeline_kind
from gamepay_cli.engine.typed_ids import spellings
from gamepay_cli.errors import DataError, StageError, UsageError, did_you_mean
from gamepay_cli.job import Job
from gamepay_cli.periods import shift
from gamepay_cli.plurals import counted
from gamepay_cli.results import FLATTENED, Json
from gamepay_cli.schemas import TABLES
from gamepay_cli.settings import Settings
from gamepay_cli.tasks.targets import TARGETS
from gamepay_cli.workspace.manifests import Stored

if TYPE_CHECKING:
    from gamepay_cli.models.reasons import Influence

Column = Callable[[], pl.DataFrame]
"""Gives `player_id` and one column."""
_NIGHTS = 10
_SHOWN = 5


@dataclass(frozen=True)
class ListHeader:
    """What a list is of."""

    as_of: date
    model: str
    model_as_of: date
    candidates: int
    question: Json = field(metadata=FLATTENED)


@dataclass(frozen=True)
class ScoreList:
    """A task's stored scores, best first."""

    pipeline: Pipeline
    header: ListHeader
    stored: Stored

    @property
    def name(self) -> str:
        return self.pipeline.task.name

    @property
    def title(self) -> str:
        return self.pipeline.task.title

    @property
    def column(self) -> str:
        """The one that stands for the target beside others."""
        return self.pipeline.task.label.column

    def chosen(self, top: int | None, reasons: bool, where: Sequence[str]) -> pl.DataFrame:
        rows = self.stored.frame("scores")
        rows = (rows.filter(self.meets(rows, where)) if where else rows)[:top]
        return rows.with_columns(self.reasons(rows["player_id"])) if reasons else rows

    def values(self) -> pl.DataFrame:
        return self.stored.frame("scores", ["player_id", self.column])

    def meets(self, rows: pl.DataFrame, where: Sequence[str]) -> pl.Series:
        return meets(self.pipeline, rows, where)

    def reasons(self, ids: pl.Series) -> pl.Series:
        return self.pipeline.reasons(ids)


@dataclass(frozen=True)
class PastScore:
    as_of: date
    candidates: int
    scores: Json = field(metadata=FLATTENED)


@dataclass(frozen=True)
class Tie:
    player_id: str
    weight: int
    is_payer: bool
    probability: float | None
    """Null if the target does not score them."""


@dataclass(frozen=True)
class Ties:
    relation: str
    neighbors: int
    paying: int
    closest: list[Tie]


@dataclass(frozen=True)
class Explanation:
    player_id: str
    question: Json = field(metadata=FLATTENED)
    latest: PastScore = field(metadata=FLATTENED)
    history: list[PastScore]
    """Oldest first."""
    raises: list["Influence"]
    lowers: list["Influence"]
    ties: Ties


def read_list(job: Job) -> ScoreList:
    """The scores at `--as-of`, or else the newest. Stale or old ones are refused."""
    due = pipeline_kind(job).for_reading(job)
    pipeline, output = due.newest()
    state = pipeline.stages["scores"].state(pipeline, pipeline.as_of, check_files=False)
    if not state.usable:
        raise StageError(f"These scores are stale ({state.why}). `{due.command}` renews them.")
    if pipeline.as_of < due.as_of:
        raise StageError(
            f"The newest scores are for {pipeline.as_of}, but the logs run to "
            f"{shift(due.as_of, -1)}. `{due.command}` scores the latest day, and --as-of "
            f"{pipeline.as_of} gives those."
        )
    stored, made = pipeline.sound_scores().stored, output.summary
    header = ListHeader(
        made.as_of, made.model, made.model_as_of, made.candidates, pipeline.described
    )
    return ScoreList(pipeline, header, stored)


def column_name(target: str) -> str:
    """What a target is called in a condition, and as a column beside other targets."""
    return target.replace("-", "_") if target in TARGETS else target


def explain(job: Job, player: str) -> Explanation:
    """One player's score, its history, what raises and lowers it, and their ties."""
    from gamepay_cli.models.reasons import influences

    pipeline, _ = pipeline_kind(job).for_reading(job).newest()
    everyone = pipeline.scores().stored.frame("scores")
    (given,), (player,) = spellings([player], pipeline.tables.id_spelling)
    if given in everyone["player_id"]:
        player = given
    if player not in everyone["player_id"]:
        raise DataError(_why_unscored(pipeline, player))
    history = _history(pipeline, player)
    (found,) = map(list, pipeline.worded(influences, pl.Series([player])))
    return Explanation(
        player_id=player,
        question=pipeline.described,
        latest=history[-1],
        history=history,
        raises=[one for one in found if one.effect > 0][:_SHOWN],
        lowers=[one for one in reversed(found) if one.effect < 0][:_SHOWN],
        ties=_ties(pipeline.for_features, pipeline.as_of, player, everyone),
    )


def meets(
    pipeline: Pipeline,
    scores: pl.DataFrame,
    where: Sequence[str],
) -> pl.Series:
    """Whether each row of a target's scores is known to meet every condition at their cut-off.

    At the newest cut-off the latest attributes count too, such as a consent withdrawn since.
    Where two things have one name, an attribute comes first, then a score, then a feature.
    """
    from gamepay_cli.features.attributes import attributes_at

    ids, workspace, as_of = scores["player_id"], pipeline.workspace, pipeline.as_of
    ends = (as_of, None) if as_of >= workspace.tables.span().end else (as_of,)
    parts = [workspace.tables.parts("players", end=end) for end in ends]
    filled = [{name for part in some for name in part.filled} for some in parts]
    stated = sorted(filled[-1] - set(TABLES["players"].fields))
    others = _features(pipeline.for_features, as_of) | _scores(pipeline.for_features, as_of)
    others |= {x: partial(scores.select, "player_id", x) for x in scores.columns[1:]}
    conditions = [_condition(text, stated, [*stated, *others]) for text in where]
    used = sorted({name for condition in conditions for name in condition.columns})
    rows = ids.to_frame("player_id")
    for name in (name for name in used if name not in (*stated, "player_id")):
        column = others[name]()
        column.columns = ["player_id", name]
        rows = rows.join(column, "player_id", "left", maintain_order="left")
    results = []
    for end, names in zip(ends, filled, strict=True):
        read = ["player_id", "time", "known_at", *names.intersection(used, stated)]
        players = workspace.tables.read("players", end=end, columns=read)
        known = rows.with_columns(attributes_at(players, ids))
        results.append(reduce(and_, (one.holds(known, Values()) for one in conditions)))
    return results[0].fill_null(True) & results[-1].fill_null(False)


def _condition(text: str, attributes: Sequence[str], names: Sequence[str]) -> Condition:
    condition = Condition(text, names)
    for name in sorted(condition.columns - set(names)):
        known = ", ".join(attributes) or "none; load a `players` table"
        hint = condition.advice or did_you_mean(name, names) or f" Attributes: {known}."
        raise UsageError(f"--where: players have no attribute, feature or score {name!r}.{hint}")
    return condition


def _scores(question: Question, as_of: date) -> dict[str, Column]:
    """A target goes by its name, which stands for its chance or its expected amount."""

    def read(other: Question) -> pl.DataFrame:
        columns = ["player_id", other.target.label.column]
        return SCORES.require(other, as_of).stored.frame("scores", columns)

    def read_effect(make: Callable[[], Pipeline]) -> pl.DataFrame:
        columns = ["player_id", (other := make()).task.label.column]
        return other.stages["scores"].require(other, as_of).stored.frame("scores", columns)

    unrun = [question.under(Settings(target=name)) for name in TARGETS if ":" not in name]
    audiences = None, question.settings.newcomers
    alike = (x for x in questions_run(question.job) if x.settings.newcomers in audiences)
    found: dict[str, Column] = {}
    for other in [*unrun, *sorted(alike, key=lambda x: x.settings.newcomers or 0), question]:
        names = other.target.name, other.target.label.column
        found |= dict.fromkeys(names, partial(read, other))
    for name, make in PIPELINES["effects"].all_run(question.job).items():
        found[name] = partial(read_effect, make)
    return found | {column_name(name): column for name, column in found.items()}


def _features(question: Question, as_of: date) -> dict[str, Column]:
    found = FEATURES.find(question, as_of)
    names = [name for group in found.summary.columns.values() for name in group] if found else []
    names += [x for rule in question.target.rules.values() for x in rule.meta.root_names()]
    read = partial(FEATURES.load, question, as_of)
    return {"player_id": pl.DataFrame} | {x: partial(read, ["player_id", x]) for x in names}


def _history(pipeline: Pipeline, player: str) -> list[PastScore]:
    """The stored nights with the same horizon, as they were scored then."""
    found: list[PastScore] = []
    horizon = pipeline.scores().stored.recipe.settings["horizon"]
    for day, night in pipeline.stages["scores"].newest_first(pipeline):
        if day <= pipeline.as_of and night.stored.recipe.settings["horizon"] == horizon:
            with suppress(StageError):
                rows = night.stored.scan("scores").filter(player_id=player)
                each = rows.drop("player_id").collect().to_dicts()
                found += [PastScore(day, night.summary.candidates, row) for row in each]
        if len(found) == _NIGHTS:
            break
    return found[::-1]


def _ties(question: Question, as_of: date, player: str, scored: pl.DataFrame) -> Ties:
    from gamepay_cli.graph.numbering import positions

    network = GRAPH.load(question, as_of)
    graph, (node,) = network.graph, positions(pl.Series([player]), network.players)
    edges = slice(*graph.offsets[node : node + 2]) if node >= 0 else slice(0)
    ids = network.players.gather(graph.neighbors[edges])
    pays = ids.is_in(load_payers(question.tables, as_of).implode())
    ties = pl.DataFrame(
        {"player_id": ids, "weight": graph.weights[edges].astype(np.int64), "is_payer": pays}
    ).join(scored["player_id", "probability"], "player_id", "left")
    closest = ties.sort(-pl.col("weight"), "player_id").head(_SHOWN)
    return Ties(
        question.settings.relation, len(ids), int(pays.sum()), [Tie(*x) for x in closest.rows()]
    )


def _why_unscored(pipeline: Pipeline, player: str) -> str:
    task, as_of = pipeline.task, pipeline.as_of
    start = f"{player!r} has no {task.title} score at {as_of}"
    if task.target.excludes_payers and player in load_payers(pipeline.tables, as_of):
        return f"{start}, having paid already. Try --target purchase, spend or churn."
    subscribers = _features(pipeline.for_features, as_of).get("renewal_in")
    if (
        task.target.name == "lapse"
        and subscribers
        and player in subscribers().drop_nulls()["player_id"]
    ):
        return f"{start}, being a subscriber whose renewal is not due within the horizon."
    days = counted(pipeline.seen, "day")
    return (
        f"{start}: only {task.audience} of the {days} before it are scored. Check the id, name "
        "another cut-off with --as-of, or run with a longer --seen."
    )
