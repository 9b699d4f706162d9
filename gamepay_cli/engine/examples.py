"""Candidates with their labels, for models to learn from and for backtests to judge."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.campaigns.holdout_weights import HoldoutWeights
from gamepay_cli.engine import features
from gamepay_cli.engine.features import FEATURES
from gamepay_cli.engine.graph import GRAPH
from gamepay_cli.engine.missing_days import Calendar, Mask, TrainingWindow
from gamepay_cli.engine.offered import before_wide_offers, weights_at, with_enough_labels
from gamepay_cli.engine.question import Question
from gamepay_cli.engine.snapshots import TIE_TABLES, is_withheld
from gamepay_cli.engine.stage import Fingerprints, TaskStage, digest
from gamepay_cli.errors import DataError
from gamepay_cli.features.groups import made_from
from gamepay_cli.models.cohort import Cohort, Counts, enough_rows, no_edges
from gamepay_cli.periods import days_in_window, require_labels, shift
from gamepay_cli.schemas import RULE_PREFIX
from gamepay_cli.settings import Settings
from gamepay_cli.tasks.labels import Periods
from gamepay_cli.tasks.task import Examples
from gamepay_cli.workspace.campaigns import offer_days, rounds_during
from gamepay_cli.workspace.manifests import Recipe
from gamepay_cli.workspace.tables import fingerprint

if TYPE_CHECKING:
    from gamepay_cli.models.model import Model
    from gamepay_cli.models.report import TrainingReport

S = TypeVar("S")
_LIGHT_ROWS = 50_000


class LabeledStage(TaskStage[Question, S]):
    """A stage that sets the one that it reads beside what happened in the horizon."""

    allows_for_offers = True

    def recipe(self, question: Question, as_of: date) -> Recipe:
        return self.labeled(question, as_of)

    def labeled(
        self,
        question: Question,
        as_of: date,
        inputs: Fingerprints | None = None,
        later_inputs: Fingerprints | None = None,
        first: date | None = None,
    ) -> Recipe:
        """A recipe with the labels, and the offers since the `first` cut-off that it uses."""
        workspace, end = question.workspace, question.horizon_end(as_of)
        parts = [
            part
            for table, column in question.target.labeled_by
            for part in workspace.tables.parts(table, as_of, end)
            if column in part.filled
        ]
        cited = {self.reads.name: self.reads.recipe(question, as_of)} if self.reads else {}
        inputs = {**(inputs or {}), "labels": fingerprint(parts)}
        recipe = self.recipe_of(question, as_of, inputs, cited, later_inputs)
        rounds = rounds_during(workspace, first or as_of, end, workspace.stages.undamaged)
        sent = [(x.recipe.name, x.files["members"].crc32, offer_days(x)) for x in rounds]
        if not (sent and self.allows_for_offers):
            return recipe
        return replace(recipe, offers={**recipe.offers, self.name: digest(sent)})


def load_outcomes(question: Question, as_of: date, ids: pl.Series) -> NDArray[np.float64]:
    """What some candidates went on to do. Nothing dated after the horizon is read."""
    tables, end = question.tables, question.horizon_end(as_of)
    require_labels(tables.span(), as_of, question.settings.horizon)
    question.calendar(end).require_labels(as_of)
    return question.target.outcomes(tables, Periods.alike(ids, as_of, end))


def without_offers(
    question: Question, as_of: date, players: pl.DataFrame
) -> tuple[pl.DataFrame, HoldoutWeights]:
    """The rows to judge, of `player_id`, `outcome`, `score` and more, in order of id.

    Those who had an offer are left out, and the holdout's rows are repeated in their place.
    """
    players = players.sort("player_id")
    outcomes, scores = (column.to_numpy() for column in players["outcome", "score"])
    clean = weights_at(question, as_of, players["player_id"])
    clean = clean.unless_too_few(outcomes > 0)
    return players[clean.rows(outcomes, scores)] if clean.offered else players, clean


def looks_ahead(question: Question) -> bool:
    """Whether a model leaves out the features whose meaning has moved by the horizon's end."""
    return question.settings.model == "auto"


def learns_from_play(question: Question) -> bool:
    """Whether a model also learns on how many days of the horizon its candidates played."""
    return question.settings.model == "auto" and question.task.uses_graph


def cohort_at(
    question: Question, as_of: date, blinded: Question | None = None, thinned: bool = False
) -> Cohort:
    """Any cut-off's candidates with their labels, less the ignored attributes.

    `blinded` is the question as it sees the features, where days are hidden from it. A `thinned`
    cohort has no more players than a model can use.
    """
    if not blinded and FEATURES.is_at_hand(question, as_of):
        return stored_cohort(question, as_of, thinned)
    seen_by = blinded or question
    table, summary = features.compute(seen_by, as_of)
    table = features.reached(seen_by, as_of, features.candidates(seen_by, as_of, table.lazy()))
    cohort = _cohort(question, as_of, table["player_id"], lambda _: table, seen_by)
    return replace(cohort, hindsight=summary.facts.hindsight)


def stored_cohort(question: Question, as_of: date, thinned: bool = False) -> Cohort:
    """The same, from features that must be stored."""
    ids = FEATURES.load_reached(question, as_of, ["player_id"])["player_id"]
    load = partial(FEATURES.load_for, question, as_of)
    cohort = _cohort(question, as_of, ids, load, question, thinned)
    return replace(cohort, hindsight=FEATURES.require(question, as_of).summary.facts.hindsight)


def as_model_sees(question: Question, as_of: date, table: pl.DataFrame) -> pl.DataFrame:
    """A cut-off's candidates, with the days hidden that were hidden from its model."""
    window = question.calendar(as_of).training_window()
    if not (window and (blinded := _hiding(question, window.mask, as_of))):
        return table
    hidden = features.candidates(blinded, as_of, features.compute(blinded, as_of)[0].lazy())
    hidden = hidden.join(table, "player_id", "semi")
    # Whoever came on the hidden days only is still a candidate.
    both = pl.concat([hidden, table.join(hidden, "player_id", "anti")], how="diagonal_relaxed")
    return both.sort("player_id")


@dataclass(frozen=True)
class TrainingSet(Examples):
    suspicious: Mapping[str, str] = field(default_factory=dict)
    """Attributes that are left out since they foretell the labels, each with the sign of it."""
    upcoming: pl.DataFrame | None = None
    """A sample of the candidates at the horizon's end, whom the model is the first to score."""

    def fit(self, settings: Settings, with_rivals: bool = True) -> tuple["Model", "TrainingReport"]:
        from gamepay_cli.models.training import fit_model

        return fit_model(self.cohorts, settings, with_rivals, self.upcoming)


def training_set(question: Question, as_of: date) -> TrainingSet:
    """The task's examples for the model of a cut-off, without offers' effects or hindsight."""
    calendar = question.calendar(question.horizon_end(as_of))
    latest, why = before_wide_offers(question, calendar.require_training_window().as_of)
    source = _Source(question, calendar, latest)
    upcoming = source.sample_at(question.horizon_end(as_of)) if looks_ahead(question) else None
    examples = question.task.examples(source, question.settings)
    cohorts = with_enough_labels(examples.cohorts)
    cohorts = [replace(x, warnings=(*why, *x.warnings)) for x in cohorts]
    tried = [latest, *examples.tried] if why else examples.tried
    suspicious = _foretelling(cohorts[0])
    dropped = pl.selectors.by_name(set[str]().union(*map(made_from, suspicious)), require_all=False)
    cohorts = [replace(cohort, features=cohort.features.drop(dropped)) for cohort in cohorts]
    return TrainingSet(cohorts, tried, examples.cutoffs, suspicious, upcoming)


@dataclass(frozen=True)
class _Source:
    """An `ExampleSource` that goes round the missing days."""

    question: Question
    calendar: Calendar
    latest: date

    @cached_property
    def _window(self) -> TrainingWindow:
        return self.calendar.require_training_window()

    @property
    def first_day(self) -> date:
        return self.question.tables.span().start

    @property
    def _quietly(self) -> Question:
        job = replace(self.question.job, force=False, says_notes=False)
        return Question(job, self.question.settings)

    def sample_at(self, as_of: date) -> pl.DataFrame | None:
        """Some candidates' features and rules, with no labels. None where nobody came."""
        from gamepay_cli.models.stability import sampled

        question = self._quietly
        try:
            if FEATURES.is_at_hand(question, as_of):
                ids = FEATURES.load_reached(question, as_of, ["player_id"])["player_id"]
                table = FEATURES.load_for(question, as_of, sampled(ids))
            else:
                FEATURES.ensure(question.for_everyone(), as_of)
                table = sampled(features.reached(question, as_of, FEATURES.at(question, as_of)))
        except DataError:
            return None
        return question.target.with_rules(table)

    def cohort_at(self, as_of: date) -> Cohort:
        """Later nights pool the same cut-offs, so they are stored; for tonight's, remembered."""
        question = self._quietly
        if blinded := _hiding(question, self._window.mask, as_of):
            return cohort_at(question, as_of, blinded)
        key, unstored = (question.settings, as_of), question.job.unstored
        if not (key in unstored or FEATURES.is_at_hand(question, as_of)):
            FEATURES.ensure(question.for_everyone(), as_of)
        cohort: Cohort = unstored.get(key) or cohort_at(
            question, as_of, thinned=question.settings.model == "auto"
        )
        if len(cohort.ids) <= _LIGHT_ROWS:
            unstored[key] = cohort
        return cohort

    def is_whole(self, as_of: date) -> bool:
        is_covered = self.calendar.is_covered_by(self._window.mask, as_of)
        return is_covered and not self.calendar.gaps_in_horizon(as_of)

    def logged_share(self, as_of: date) -> float:
        """None of it, before the first load of ties that the latest cut-off has."""
        tables, settings = self.question.tables, self.question.settings
        for table in TIE_TABLES:
            if len({is_withheld(tables, table, settings, x) for x in (as_of, self.latest)}) > 1:
                return 0
        return days_in_window(tables.logged_days(), as_of, settings.window) / settings.window


def _hiding(question: Question, mask: Mask, as_of: date) -> Question | None:
    """The question without the rows of a cut-off's hidden days, if there are any."""
    tables, days = question.tables, {(table, shift(as_of, -age)) for table, age in mask}
    if not (hidden := {part for part in tables.all_parts if (part.table, part.day) in days}):
        return None
    workspace = question.workspace.seeing(tables.without(hidden))
    return Question(replace(question.job, workspace=workspace), question.settings)


def _foretelling(cohort: Cohort) -> dict[str, str]:
    """Attributes from after the cut-off that tell more of the labels than a fixed one would."""
    from gamepay_cli.features.snapshot_columns import association, groups_of

    rule = next((x for x in cohort.features if x.name.startswith(RULE_PREFIX)), None)
    strata = np.zeros(len(cohort.ids), np.int64) if rule is None else groups_of(rule)
    return {
        name: "it foretells the outcome"
        for name, limit in cohort.hindsight.items()
        for column in made_from(name).intersection(cohort.features.columns)
        if association(cohort.features[column], cohort.labels * 1.0, strata) > limit
    }


def _cohort(
    question: Question,
    as_of: date,
    ids: pl.Series,
    table: Callable[[pl.Series], pl.DataFrame],
    seen_by: Question,
    thinned: bool = False,
) -> Cohort:
    """The features are read last, when the whole graph is no longer held."""
    from gamepay_cli.engine.rollups import days_played

    target, outcomes = question.target, load_outcomes(question, as_of, ids)
    doubts = target.doubts(question.tables, Periods.alike(ids, as_of, question.horizon_end(as_of)))
    clean = weights_at(question, as_of, ids)
    weights, whole = clean.weights, Counts.of(outcomes > 0, clean.weights)
    if thinned and (rows := enough_rows(outcomes > 0, weights, question.settings.seed)) is not None:
        ids, outcomes, weights = ids.gather(rows), outcomes[rows], weights[rows]
    graph, days = no_edges(len(ids)), None
    if learns_from_play(question):
        days = days_played(question.job, ids, as_of, question.horizon_end(as_of))
        days = np.where(weights > 0, days, np.nan).astype(np.float32)
    if question.task.uses_graph:
        holder = seen_by if GRAPH.usable(seen_by, as_of) else seen_by.for_everyone()
        graph = GRAPH.load(holder, as_of, or_compute=True).among(ids)
    ignored = {"player_id"}.union(*map(made_from, question.settings.ignore_attribute))
    return Cohort(
        ids=ids,
        features=target.with_rules(
            table(ids).drop(pl.selectors.by_name(ignored, require_all=False))
        ),
        labels=outcomes > 0,
        graph=graph,
        is_labeled=weights > 0,
        weights=weights,
        drawn_from=whole if len(ids) < whole.candidates else None,
        amounts=outcomes if target.label.is_amount else None,
        days_played=days,
        warnings=(*clean.warnings, *doubts),
    )
