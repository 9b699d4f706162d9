"""Further tests, which only their own flags and commands make. Their models are never stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.engine.evaluation import circle_names, judged_players, stored_players
from gamepay_cli.engine.examples import (
    LabeledStage,
    cohort_at,
    load_outcomes,
    stored_cohort,
    training_set,
)
from gamepay_cli.engine.features import FEATURES, reached
from gamepay_cli.engine.graph import GRAPH, coplay_ties, load_payers
from gamepay_cli.engine.id_checks import require_matching_ids
from gamepay_cli.engine.model import MODEL
from gamepay_cli.engine.question import Question
from gamepay_cli.engine.scores import SCORES
from gamepay_cli.errors import DataError, UsageError
from gamepay_cli.evaluation.performance import ENOUGH_TO_JUDGE, Performance, performance
from gamepay_cli.features.groups import ablations
from gamepay_cli.models.cohort import Cohort
from gamepay_cli.periods import days_in_window, shift
from gamepay_cli.plurals import counted
from gamepay_cli.progress import step, track
from gamepay_cli.results import FLATTENED, jsonable
from gamepay_cli.schemas import FEATURE_TABLES, TABLES
from gamepay_cli.settings import Settings
from gamepay_cli.workspace.manifests import Recipe, Stored

if TYPE_CHECKING:
    from gamepay_cli.evaluation.uncertainty import Method

TABLE_2 = ("fm", "logistic", "svm", "forest", "gbdt", "lcfm")
_ENOUGH_NEW_PAYERS = 4000
_MOST_EARLIER = 5


@dataclass(frozen=True)
class DatedPerformance:
    as_of: date
    model_as_of: date
    performance: Performance = field(metadata=FLATTENED)


@dataclass(frozen=True)
class Rolling:
    as_of: date
    count: int
    """How many were asked for. One with nothing to learn from is left out, with a warning."""
    backtests: list[DatedPerformance]
    """Oldest first."""
    pooled: Performance
    warnings: list[str]


@dataclass(frozen=True)
class StudySummary:
    as_of: date
    model_as_of: date
    results: object = field(metadata=FLATTENED)


@dataclass(frozen=True)
class ObservationsSummary:
    as_of: date
    last_day: date
    strong_tie: int
    found: object = field(metadata=FLATTENED)
    warnings: list[str]
    positives: int = 0
    levels: Sequence[object] = ()


@dataclass(frozen=True)
class RollingStage(LabeledStage[Rolling]):
    """Several backtests, a horizon apart."""

    count: int | None = None
    """By default, as last time."""

    name, command, summary, reads = "rolling", "evaluate --rolling N", Rolling, SCORES

    def recipe(self, question: Question, as_of: date) -> Recipe:
        """Earlier backtests may read any earlier row."""
        count = self._count(question, as_of)
        inputs = {table: question.tables.fingerprint(table, end=as_of) for table in FEATURE_TABLES}
        recipe = self.labeled(question, as_of, inputs | {"count": str(count)}, first=date.min)
        return replace(recipe, command=recipe.command.replace("--rolling N", f"--rolling {count}"))

    def build(self, question: Question, as_of: date, recipe: Recipe) -> Stored:
        count, words = self._count(question, as_of), question.target.words
        _require_room(question, as_of, count)
        (tested, trained), warnings = MODEL.behind(question, as_of), []
        found = {(as_of, trained): stored_players(question, as_of)[0]}
        for steps in track(range(1, count), "Earlier backtests", count - 1):
            day, trained = (shift(as_of, -n * tested.settings.horizon) for n in (steps, steps + 1))
            try:
                found[day, trained] = _backtest(tested, day, trained)
            except DataError as problem:
                warnings.append(f"The backtest at {day} is left out. {problem}")
        each = [
            DatedPerformance(*days, performance([found[days]], words)) for days in sorted(found)
        ]
        summary = Rolling(as_of, count, each, performance(list(found.values()), words), warnings)
        return question.workspace.save(recipe, summary, {})

    def _count(self, question: Question, as_of: date) -> int:
        if self.count is not None:
            return self.count
        return found.summary.count if (found := self.find(question, as_of)) else 3


class ComparisonStage(LabeledStage[StudySummary]):
    """The paper's Table 2."""

    name, command, summary, reads = "comparison", "evaluate --compare", StudySummary, SCORES

    def build(self, question: Question, as_of: date, recipe: Recipe) -> Stored:
        from gamepay_cli.graph.numbering import positions

        tested, trained = MODEL.behind(question, as_of)
        judged = stored_cohort(tested, as_of)
        rows = positions(stored_players(question, as_of)[0]["player_id"], judged.ids)
        study = _Study(tested.settings, training_set(tested, trained).cohorts, judged, rows)
        return question.workspace.save(
            recipe, StudySummary(as_of, trained, self.measure(study)), {}
        )

    def measure(self, study: "_Study") -> object:
        from gamepay_cli.evaluation.uncertainty import compared

        columns, names = study.training[0].features.columns, track(TABLE_2, "Methods", len(TABLE_2))
        methods = {name: study.method(name, columns) for name in names}
        rows = compared(study.labels, methods, "lcfm", study.settings.seed)
        return {"reference": "lcfm", "methods": rows}


class AblationStage(ComparisonStage):
    """The paper's Figure 5 and Table 3."""

    name, command = "ablation", "evaluate --ablate"

    def measure(self, study: "_Study") -> object:
        """Each part's first row is the reference of the others."""
        from gamepay_cli.evaluation.uncertainty import comparison

        parts = ablations(study.training[0].features.columns)
        distinct = list(dict.fromkeys(x for part in parts.values() for x in part.values()))
        methods = {
            columns: study.method("lcfm", list(columns))
            for columns in track(distinct, "Feature sets", len(distinct))
        }
        return {
            name: [
                {
                    "features": label,
                    **jsonable(comparison(study.labels, methods[columns], reference)),
                }
                for reference in [methods[next(iter(part.values()))]]
                for label, columns in part.items()
            ]
            for name, part in parts.items()
        }


class ObservationsStage(LabeledStage[ObservationsSummary]):
    """Who had the outcome after a cut-off, among whom, and at which levels players stopped."""

    name, command, summary, revision = "observations", "observe", ObservationsSummary, 5
    reads, uses, allows_for_offers = FEATURES, ("horizon", "seen"), False

    def recipe(self, question: Question, as_of: date) -> Recipe:
        """Its effects may pool earlier cut-offs, which read any earlier row."""
        earlier = {
            f"earlier {x}": question.tables.fingerprint(x, end=as_of) for x in FEATURE_TABLES
        }
        played = question.tables.fingerprint("events", as_of, question.horizon_end(as_of))
        return self.labeled(question, as_of, later_inputs=earlier | {"later events": played})

    def build(self, question: Question, as_of: date, recipe: Recipe) -> Stored:
        """Features that are not stored are worked out, so that no stored stage is replaced."""
        from gamepay_cli.observations.levels import levels_of
        from gamepay_cli.observations.study import by_attributes, study

        tables, strong_tie, words = (
            question.tables,
            question.settings.strong_tie,
            question.target.words,
        )
        end, filled = question.horizon_end(as_of), tables.filled()
        stated = sorted(
            {x for table, x in filled if table == "players"} - {*TABLES["players"].fields}
        )
        question.job.once(require_matching_ids)
        with step(f"Observations at {as_of}"):
            features = FEATURES.at(question, as_of)
            if not question.target.excludes_payers:  # The paper counts all free players.
                features = reached(question, as_of, features)
            pays = load_outcomes(question, as_of, features["player_id"]) > 0
            if question.target.excludes_payers and question.task.uses_graph:
                network = GRAPH.load(question, as_of, or_compute=True)
                ties, _ = coplay_ties(question, as_of, network, pl.DataFrame())
                earlier = _earlier_periods(question, as_of, int(pays.sum()))
                payers = load_payers(tables, as_of)
                found = study(features, pays, network, ties, payers, strong_tie, earlier, stated)
            else:
                found = by_attributes(features, pays, stated)
            events = tables.pieces(
                "events", tables.span().start, end, ["player_id", "time", "level"]
            )
            levels = levels_of(events, as_of) if ("events", "level") in filled else []
        too_few = (
            f"{found.new_payers:,} of {found.candidates:,} candidates {words.did}: too few "
            "to tell groups apart. Try a longer --horizon."
        )
        warnings = [too_few] if found.new_payers < ENOUGH_TO_JUDGE else []
        summary = ObservationsSummary(
            as_of, shift(end, -1), strong_tie, found, warnings, found.new_payers, levels
        )
        return question.workspace.save(recipe, summary, {})


ROLLING, COMPARISON, ABLATION = RollingStage(), ComparisonStage(), AblationStage()
OBSERVATIONS = ObservationsStage()


@dataclass(frozen=True)
class _Study:
    """Fits on the backtest model's own cut-offs and settings, and scores the evaluated one.

    The paper's methods say yes or no, so of money they predict whether any is spent.
    """

    settings: Settings
    training: list[Cohort]
    judged: Cohort
    rows: NDArray[np.int32]
    """Of `judged`: those that the backtest counts, as often as it does."""

    @property
    def labels(self) -> NDArray[np.bool_]:
        return self.judged.labels[self.rows]

    def method(self, model_name: str, columns: list[str]) -> "Method":
        from gamepay_cli.models.training import fit_model

        cohorts = [replace(x.with_columns(columns), amounts=None) for x in self.training]
        model, _ = fit_model(cohorts, replace(self.settings, model=model_name))
        scores = model.score(self.judged.features, self.judged.graph)["score"].to_numpy()
        return scores[self.rows], model.thresholds["score"]


def _require_room(question: Question, as_of: date, count: int) -> None:
    """The oldest model needs half of its window."""
    span, settings = question.tables.span(), question.settings
    if not isinstance(count, int) or count < 1:
        raise UsageError(f"--rolling must be a whole number from 1, not {count}.")
    most = max(((as_of - span.start).days - settings.window // 2) // settings.horizon, 1)
    if count > most:
        raise DataError(
            f"The logs start on {span.start}, which leaves no room for {count} backtests "
            f"{counted(settings.horizon, 'day')} apart, each with an earlier model. Use --rolling "
            f"{most}, or load older logs."
        )


def _backtest(question: Question, as_of: date, trained: date) -> pl.DataFrame:
    """The judged players, as `train` and `propagate` would have scored the cut-off."""
    if question.calendar(as_of).require_training_window().mask:
        raise DataError("Days are missing from its window.")
    cohort = question.job.unstored.pop((question.settings, as_of), None) or cohort_at(
        question, as_of
    )
    model, _ = training_set(question, trained).fit(question.settings, with_rivals=False)
    features = cohort.features.with_columns(cohort.ids)
    if question.settings.ignore_attribute:  # A rule may use a column that the model may not.
        features = reached(question, as_of, FEATURES.at(question, as_of))
    scores = model.score(cohort.features, cohort.graph)
    if question.task.uses_graph:
        scores = scores.with_columns(circle_names(cohort.ids, cohort.graph))
    return judged_players(question, as_of, features, scores)[0]


def _earlier_periods(question: Question, as_of: date, new_payers: int) -> Iterator[pl.DataFrame]:
    """While new payers are too few to show an effect, the earlier cut-offs with a full window."""
    from gamepay_cli.observations.effects import period_of

    logged, settings = question.tables.logged_days(), question.settings
    for steps in range(1, 1 + _MOST_EARLIER):
        day = shift(as_of, -steps * settings.horizon)
        covered = days_in_window(logged, day, settings.window) / settings.window
        if new_payers >= _ENOUGH_NEW_PAYERS or covered < 0.9:
            return
        if not question.calendar(question.horizon_end(day)).gaps_in_horizon(day):
            features = FEATURES.at(question, day)
            pays = load_outcomes(question, day, features["player_id"]) > 0
            new_payers += int(pays.sum())
            yield period_of(features, pays, str(day))
