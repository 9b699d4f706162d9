"""The backtest: a cut-off's scores set against what happened, beside the simple rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from gamepay_cli.campaigns.holdout_weights import HoldoutWeights
from gamepay_cli.engine.examples import (
    LabeledStage,
    as_model_sees,
    load_outcomes,
    training_set,
    without_offers,
)
from gamepay_cli.engine.features import FEATURES
from gamepay_cli.engine.graph import GRAPH
from gamepay_cli.engine.model import MODEL, ModelSummary, read_model
from gamepay_cli.engine.offered import before_wide_offers
from gamepay_cli.engine.question import Question
from gamepay_cli.engine.scores import SCORES
from gamepay_cli.engine.stage import Output
from gamepay_cli.errors import DataError, UsageError
from gamepay_cli.evaluation.backtest import Backtest, Coverage, PapersMethod, backtest, coverage
from gamepay_cli.evaluation.performance import CIRCLE, Words, performance
from gamepay_cli.evaluation.segments import Segment, audience_columns, segments
from gamepay_cli.features.groups import stored_name
from gamepay_cli.flags import flag
from gamepay_cli.memory import release_memory
from gamepay_cli.models.cohort import Cohort
from gamepay_cli.periods import require_labels, shift
from gamepay_cli.progress import step
from gamepay_cli.results import FLATTENED
from gamepay_cli.schemas import EXPECTED_AMOUNT, RULE_PREFIX, TEXT
from gamepay_cli.tasks.labels import Periods
from gamepay_cli.workspace.manifests import Recipe, Stored

if TYPE_CHECKING:
    from gamepay_cli.graph.csr import Floats, Graph
    from gamepay_cli.models.model import Model

_AUDIENCES_KEPT = 6
_MOST_EARLIER = 2
_LEAST_OLDER = 4
"""The cut-offs that the model of the earlier backtests needs to learn from."""


@dataclass(frozen=True)
class Evaluation:
    target: str
    as_of: date
    horizon: int
    model: str
    model_as_of: date
    strength: float
    rounds: int
    backtest: Backtest = field(metadata=FLATTENED)
    offered: int
    """Candidates who had an offer. Their holdout counts in their place."""
    coverage: Coverage | None
    audiences: list[Segment]
    """By platform, country and age, where the players have them."""
    warnings: list[str]
    judged_at: list[date] = field(default_factory=list)
    """The cut-offs that the verdict, `compared` and `gains` rest on. All else is of the first."""
    lcfm: PapersMethod | None = None


@dataclass(frozen=True)
class ShippedModel:
    """Whether the model behind a later list is of the same kind as the one that was judged."""

    as_of: date
    """Of the list."""
    kind: str
    tested_kind: str
    other_settings: list[str]
    """The flags in which the two models differ."""
    same_kind: bool
    note: str | None


class EvaluationStage(LabeledStage[Evaluation]):
    name, command, summary, revision, reads = "evaluation", "evaluate", Evaluation, 3, SCORES

    def build(self, question: Question, as_of: date, recipe: Recipe) -> Stored:
        require_labels(question.tables.span(), as_of, question.settings.horizon)
        SCORES.require(question, as_of)
        as_of, why = before_wide_offers(question, as_of, room=question.settings.horizon)
        if why:
            _ensure_scores(question.unforced(), as_of)
        with step(f"Backtest at {as_of}"):
            scores, stored = SCORES.require(question, as_of).summary, _Scored.at(question, as_of)
            rivals = (
                stored.rival_scores()
            )  # First, so that the graph is not held with the features.
            players, clean = stored.players()
            measured, curves = backtest(players, scores.thresholds, question.target.words)
            earlier = _earlier_backtests(question, as_of, players)
            if earlier:
                measured = _with_verdict_on(
                    [players, *earlier.values()], measured, question.target.words
                )
        summary = Evaluation(
            target=question.target.name,
            as_of=as_of,
            horizon=question.settings.horizon,
            model=scores.model,
            model_as_of=scores.model_as_of,
            strength=scores.strength,
            rounds=scores.rounds,
            backtest=measured,
            offered=clean.offered,
            coverage=_coverage(question, as_of, stored.ids),
            audiences=_audiences(question, as_of, players),
            warnings=list(dict.fromkeys([*why, *clean.warnings])),
            judged_at=[as_of, *earlier],
            lcfm=_papers_method(players, stored.ids, rivals),
        )
        return question.workspace.save(recipe, summary, {"curves": curves})


EVALUATION = EvaluationStage()


def _ensure_scores(question: Question, as_of: date) -> None:
    """Those of a cut-off that no run had planned to judge."""
    trained = shift(as_of, -question.settings.horizon)
    for day, last in (trained, MODEL), (as_of, SCORES):
        for stage in (GRAPH, FEATURES, last)[not question.task.uses_graph :]:
            stage.ensure(question, day)


def judged_players(
    question: Question, as_of: date, features: pl.DataFrame, scores: pl.DataFrame
) -> tuple[pl.DataFrame, HoldoutWeights]:
    """The frame that `evaluation.performance` describes. Both are sorted by `player_id`."""
    ids, target = features["player_id"], question.target
    rules = target.with_rules(features).select(pl.selectors.starts_with(RULE_PREFIX))
    outcomes = pl.Series("outcome", target.label.values(load_outcomes(question, as_of, ids)))
    if target.label.is_amount:
        scores = scores.rename({target.label.column: EXPECTED_AMOUNT}, strict=False)
    players = pl.DataFrame([ids, outcomes, *scores.drop("player_id", "rank", strict=False), *rules])
    return without_offers(question, as_of, players)


@dataclass(frozen=True)
class _Scored:
    """The players of a cut-off's stored scores, in order of id."""

    question: Question
    as_of: date
    features: pl.DataFrame
    """Only those that the rules read."""
    scores: pl.DataFrame

    @classmethod
    def at(cls, question: Question, as_of: date) -> "_Scored":
        from gamepay_cli.graph.numbering import positions

        require_labels(question.tables.span(), as_of, question.settings.horizon)
        scores, rules = (
            SCORES.require(question, as_of).stored.frame("scores"),
            question.target.rules,
        )
        columns = ["player_id", *{x for rule in rules.values() for x in rule.meta.root_names()}]
        features = FEATURES.load_for(question, as_of, scores["player_id"], columns)
        rows = positions(features["player_id"], scores["player_id"])
        return cls(question, as_of, features, scores[rows])

    @property
    def ids(self) -> pl.Series:
        return self.features["player_id"]

    @cached_property
    def _graph(self) -> "Graph":
        return GRAPH.load(self.question, self.as_of).among(self.ids)

    def players(self) -> tuple[pl.DataFrame, HoldoutWeights]:
        circles = [circle_names(self.ids, self._graph)] if self.question.task.uses_graph else []
        return judged_players(self.question, self.as_of, self.features, self.scores.hstack(circles))

    def rival_scores(self) -> dict[str, "Floats"]:
        question, as_of = self.question, self.as_of
        model = read_model(MODEL.require(*MODEL.behind(question, as_of)))
        if not model.rivals:
            return {}
        features = as_model_sees(question, as_of, FEATURES.load_for(question, as_of, self.ids))
        codes = model.encoding.encode(question.target.with_rules(features))
        del features
        release_memory()
        return model.rival_scores(codes, self._graph)


def _papers_method(
    players: pl.DataFrame, ids: pl.Series, rivals: Mapping[str, "Floats"]
) -> PapersMethod | None:
    from gamepay_cli.graph.numbering import positions
    from gamepay_cli.models.table import FM_WITHOUT_GRAPH

    if not rivals:
        return None
    rows = positions(players["player_id"], ids)
    return PapersMethod.of(players, rivals["lcfm"][rows], rivals[FM_WITHOUT_GRAPH][rows])


def stored_players(question: Question, as_of: date) -> tuple[pl.DataFrame, HoldoutWeights]:
    """`judged_players` for the scores that are stored at a cut-off."""
    return _Scored.at(question, as_of).players()


def circle_names(ids: pl.Series, graph: "Graph") -> pl.Series:
    """Each player's circle, by a hash of its first member's id."""
    from gamepay_cli.graph.circles import circles

    _, firsts, numbers = np.unique(circles(graph), return_index=True, return_inverse=True)
    return ids.hash().gather(firsts[numbers]).alias(CIRCLE)


def _earlier_backtests(
    question: Question, as_of: date, players: pl.DataFrame
) -> dict[date, pl.DataFrame]:
    """The judged players of up to two earlier cut-offs, a horizon apart, where the logs allow.

    One more model is fitted, to the cut-offs whose horizon had ended before both.
    """
    tested, trained = MODEL.behind(question, as_of)
    pooled = MODEL.require(tested, trained).summary.pooled
    if len(pooled) <= _LEAST_OLDER and not question.task.rereads_features:
        return {}
    examples, horizon = training_set(tested, trained), tested.settings.horizon
    judged, older = list[Cohort](), examples.cohorts
    while len(judged) < _MOST_EARLIER:
        ended = [cohort for cohort in older if cohort.age >= older[0].age + horizon]
        if len(ended) < max(_LEAST_OLDER, len(examples.cohorts) / 2):
            break
        judged, older = [*judged, older[0]], ended
    if not judged:
        return {}
    try:
        cohorts = [replace(cohort, age=cohort.age - older[0].age) for cohort in older]
        earlier = replace(examples, cohorts=cohorts, upcoming=judged[-1].features)
        model, _ = earlier.fit(tested.settings, with_rivals=False)
    except DataError:
        return {}
    latest = next(iter(examples.cutoffs), trained)
    found = {shift(latest, -x.age): _judged_like(players, x, model) for x in judged}
    return {day: rows for day, rows in found.items() if rows.columns == players.columns}


def _judged_like(players: pl.DataFrame, cohort: Cohort, model: "Model") -> pl.DataFrame:
    """A cohort in the columns of the latest `players`. A stand-in's row is repeated."""
    outcomes = pl.Series("outcome", cohort.labels if cohort.amounts is None else cohort.amounts)
    rules = cohort.features.select(pl.selectors.starts_with(RULE_PREFIX))
    rows = pl.DataFrame([cohort.ids, outcomes, *model.score(cohort.features, cohort.graph), *rules])
    if CIRCLE in players:
        rows = rows.with_columns(circle_names(cohort.ids, cohort.graph))
    rows = rows[np.repeat(np.arange(rows.height), cohort.row_weights.round().astype(int))]
    return rows.select(
        pl.col(name).cast(players[name].dtype) for name in players.columns if name in rows
    )


def _with_verdict_on(cutoffs: list[pl.DataFrame], measured: Backtest, words: Words) -> Backtest:
    pooled = performance(cutoffs, words)
    text = pooled.verdict.verdict_text
    text = f"Over {len(cutoffs)} periods: {text[0].lower()}{text[1:]}"
    verdict = replace(pooled.verdict, verdict_text=text)
    judged = replace(
        measured.performance, compared=pooled.compared, gains=pooled.gains, verdict=verdict
    )
    return replace(measured, performance=judged)


def attributes(
    question: Question, as_of: date, names: Sequence[str], ids: pl.Series
) -> list[pl.Series]:
    """Some attributes or features of these candidates, as they stood at the cut-off."""
    from gamepay_cli.graph.numbering import positions

    groups = FEATURES.require(question, as_of).summary.columns
    columns = [_column_named(name, groups, as_of) for name in names]
    values = FEATURES.load(question, as_of, ["player_id", *dict.fromkeys(columns)])
    rows = positions(ids, values["player_id"])
    return [values[column].gather(rows) for column in columns]


def shipped_model(
    question: Question, tested_at: date, as_of: date | None = None
) -> ShippedModel | None:
    """For the scores of `as_of`, or the newest after the backtest. None if either model is gone."""
    later = (day for day, _ in SCORES.newest_first(question) if day > tested_at)
    if not (as_of := as_of or next(later, None)):
        return None
    tested, shipped = (_model_of_scores(question, day) for day in (tested_at, as_of))
    if not (tested and shipped):
        return None
    before, now = tested.settings.picked(), shipped.settings.picked()
    other = [flag(name) for name in now if now[name] != before[name]]
    kind, tested_kind = _kind(shipped.summary), _kind(tested.summary)
    note = None
    if other:
        note = (
            f"The scores of {as_of} come from a model with another {', '.join(other)} than the "
            "backtest's, so its verdict says nothing of them."
        )
    elif kind != tested_kind:
        note = (
            f"The models differ: the backtest judged {tested_kind}, but the scores of {as_of} "
            f"come from {kind}, which the same procedure chose on newer data."
        )
    return ShippedModel(as_of, kind, tested_kind, other, note is None, note)


def _model_of_scores(question: Question, as_of: date) -> Output[ModelSummary] | None:
    scores = SCORES.find(question, as_of)
    return MODEL.find(question, scores.summary.model_as_of) if scores else None


def _kind(model: ModelSummary) -> str:
    """`auto` is one kind whatever it blends, and another where it fell back on a rule."""
    families = sorted({member.family for member in model.report.members})
    if model.model != "auto":
        return " and ".join(families)
    if set(families) <= set(model.report.validation.rule_auc):
        return "the rule " + " and ".join(f'"{name.replace("_", " ")}"' for name in families)
    return "a learned model"


def _column_named(name: str, groups: dict[str, list[str]], as_of: date) -> str:
    known = {column.lower(): column for group in groups.values() for column in group}
    for spelling in (stored_name(name), name, f"days_since_{name}"):
        if spelling.lower() in known:
            return known[spelling.lower()]
    raise UsageError(
        f"--by {name}: the candidates of {as_of} have no such column. Choose any feature, "
        f"such as {', '.join(groups['attributes'])}."
    )


def _coverage(question: Question, as_of: date, candidates: pl.Series) -> Coverage | None:
    """None where the outcome is a lack of rows, which only a candidate can have."""
    target, tables, end = question.target, question.tables, question.horizon_end(as_of)
    if not target.is_wanted:
        return None
    sources = dict(target.labeled_by)
    seen = [
        piece["player_id"].unique()
        for table in sources.keys() - {"players"}
        for piece in tables.pieces(table, as_of, end, ["player_id"])
    ]
    if column := sources.get("players"):
        stated = tables.read("players", None, end, ["player_id", column])
        seen.append(stated.drop_nulls()["player_id"])
    ids = pl.concat([pl.Series("player_id", dtype=TEXT), *seen]).unique()
    periods = Periods.alike(ids, as_of, end)
    spend = periods.net_spend(tables) if "payments" in sources else np.zeros(len(ids))
    everyone = ids.to_frame().with_columns(label=target.outcomes(tables, periods) > 0, spend=spend)
    return coverage(candidates, everyone)


def _audiences(question: Question, as_of: date, players: pl.DataFrame) -> list[Segment]:
    names = audience_columns(FEATURES.require(question, as_of).summary.columns["attributes"])
    columns, words = attributes(question, as_of, names, players["player_id"]), question.target.words
    return [row for values in columns for row in segments(players, values, words, _AUDIENCES_KEPT)]
