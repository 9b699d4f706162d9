"""The stages that answer a task: when each is due, how they are run, and how the list is read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

import polars as pl

from gamepay_cli.engine import monitor
from gamepay_cli.engine.evaluation import EVALUATION, ShippedModel, shipped_model
from gamepay_cli.engine.features import FEATURES
from gamepay_cli.engine.graph import GRAPH
from gamepay_cli.engine.model import MODEL, read_model
from gamepay_cli.engine.question import Question, naming, questions_run
from gamepay_cli.engine.scores import SCORES, ListSummary
from gamepay_cli.engine.stage import Output, TaskStage
from gamepay_cli.errors import DataError, StageError
from gamepay_cli.job import Job
from gamepay_cli.periods import shift
from gamepay_cli.progress import step, track
from gamepay_cli.results import FLATTENED, Json
from gamepay_cli.settings import taken_by
from gamepay_cli.tasks.targets import require_support
from gamepay_cli.workspace.manifests import OFFERS_CHANGED

T = TypeVar("T")
AnyStage = TaskStage[Any, Any]
Plan = Mapping[AnyStage, list[date]]
"""Each stage's cut-offs, in the order of building."""


@dataclass(frozen=True)
class StageResult:
    """What one stage's command made."""

    newest: Output[Any] = field(metadata=FLATTENED)
    cutoffs: list[Output[Any]]


@dataclass(frozen=True)
class StageRun:
    stage: str
    as_of: date
    built: bool


@dataclass(frozen=True)
class TaskRun:
    """What `run` made for one task."""

    scores: Output[Any] = field(metadata=FLATTENED)
    built: bool
    settings: Json
    stages: list[StageRun]
    evaluation: Output[Any] | None
    shipped: ShippedModel | None


@dataclass(frozen=True)
class Pipeline(Question):
    """A question of what players will do: graph, features, model, scores and backtest."""

    day: date | None = field(default=None, kw_only=True)
    """The cut-off of the list, if it is not the job's or the end of the logs."""

    stages: ClassVar[Mapping[str, AnyStage]] = {
        stage.name: stage for stage in (GRAPH, FEATURES, MODEL, SCORES, EVALUATION)
    }

    @classmethod
    def of(cls, job: Job) -> Self:
        """The job's task, with every setting that is not named as it last was."""
        return cls(job, EVALUATION.question(job).settings)

    @classmethod
    def for_reading(cls, job: Job) -> Self:
        """As `of`, but a target that was only ever run for one audience need not name it again."""
        named = cls.of(job)
        if named.settings.newcomers or MODEL.days(named):
            return named
        others = [x.task for x in questions_run(job) if x.task.name == named.task.name]
        others = [task for task in others if task.title != named.task.title]
        return cls.of(naming(job, others[0])) if len(others) == 1 else named

    @classmethod
    def all_run(cls, job: Job) -> dict[str, Callable[[], "Pipeline"]]:
        """By title, the tasks that the workspace has run. Making one may fail."""
        return {x.task.title: partial(cls, job, x.settings) for x in questions_run(job)}

    @classmethod
    def run_stage(cls, job: Job, name: str) -> StageResult:
        """Make one stage fresh at each of its cut-offs."""
        stage = cls.stages[name]
        pipeline = cls(job, stage.question(job).settings)
        if stage is not GRAPH:
            require_support(pipeline.target, pipeline.tables.filled())
        days = pipeline.cutoffs(stage)
        each = [stage.ensure(pipeline, day) for day in track(days, stage.command, len(days))]
        pipeline.remember(name)
        return StageResult(each[-1], each)

    @classmethod
    def run_all(cls, jobs: Sequence[Job], retrain_days: int) -> dict[str, TaskRun]:
        """Backtest and score some tasks, by name."""
        asked = {cls.of(replace(job, as_of=None)).settings: job for job in jobs}
        return run_together([cls(job, settings) for settings, job in asked.items()], retrain_days)

    @property
    def as_of(self) -> date:
        return self.day or self.job.as_of or self.tables.span().end

    @property
    def for_features(self) -> Question:
        """The question whose graph and features describe the candidates."""
        return self

    @property
    def described(self) -> Json:
        """What its list is of."""
        return self.task.identity | {"horizon": self.settings.horizon}

    @property
    def shown_settings(self) -> Json:
        return self.settings.picked()

    @property
    def command(self) -> str:
        """What makes the scores, or renews them."""
        return f"gamepay run{f' --as-of {self.job.as_of}' * bool(self.job.as_of)}{self.task.flags}"

    def cutoffs(self, stage: AnyStage) -> list[date]:
        """`--as-of`, or the stage's share of the backtest and of today's scoring."""
        if self.job.as_of:
            return [self.job.as_of]
        plan = self._tonight()
        return plan.get(stage, plan[EVALUATION])

    def plan(self, retrain_days: int) -> Plan:
        """What `run` makes. A model and backtest younger than `retrain_days` are kept."""
        require_support(self.target, self.tables.filled())
        plan = self._on_the_day(self.job.as_of) if self.job.as_of else self._tonight()
        today, due = plan[SCORES][-1], plan[MODEL][-1]
        if retrain_days > 1 and not (self.job.force or self.job.as_of):
            kept, trained = (MODEL, EVALUATION), MODEL.behind(self, today)[1]
            is_young = 0 < (due - trained).days < retrain_days
            if is_young and all(stage.state(self, trained).status == "fresh" for stage in kept):
                plan = {stage: [trained if stage in kept else today] for stage in plan}
        return plan if self.task.uses_graph else {**plan, GRAPH: []}

    def _tonight(self) -> Plan:
        span, settings = self.tables.span(), self.settings
        self.task.require_history(span, settings)
        backtest = self.calendar(span.end).backtest_cutoff()
        return self._plan([backtest, span.end], [backtest])

    def _on_the_day(self, as_of: date) -> Plan:
        """What a run on that day would have done, where the logs allow, and how it turned out."""
        span, settings = self.tables.span(), self.settings
        needed = 2 * settings.horizon + self.task.least_window(settings.window)
        has_room = shift(as_of, -needed) >= span.start
        scored = [self.calendar(as_of).backtest_cutoff(), as_of] if has_room else [as_of]
        ends = {day: end for day in scored if (end := self.horizon_end(day)) <= span.end}
        return self._plan(
            scored, [x for x in ends if not self.calendar(ends[x]).gaps_in_horizon(x)]
        )

    def _plan(self, scored: list[date], judged: list[date]) -> Plan:
        """All that it takes to score some cut-offs, and to judge some of those."""
        learnt = [self.calendar(day).require_training_window().as_of for day in reversed(scored)]
        days, models = (
            sorted({*learnt, *scored}),
            [shift(x, -self.settings.horizon) for x in scored],
        )
        return {GRAPH: days, FEATURES: days, MODEL: models, SCORES: scored, EVALUATION: judged}

    def past_days(self) -> list[date]:
        """The cut-offs at which `status` shows what is stored, besides those that are due."""
        return sorted({*MODEL.days(self), *SCORES.days(self)})

    def needed_from(self) -> date:
        """The first cut-off that the newest scores and their backtest rest on."""
        newest = (next(stage.newest_first(self), None) for stage in (SCORES, EVALUATION))
        models = (found[1].summary.model_as_of for found in newest if found)
        return min([shift(self.tables.span().end, -2 * self.settings.horizon), *models])

    def pooled_days(self) -> list[date]:
        """The earlier cut-offs that the newest model learnt from, as the next one will."""
        newest = next(MODEL.newest_first(self), None) if MODEL in self.stages.values() else None
        return newest[1].summary.tried if newest else []

    def drift(self) -> monitor.Drift:
        return monitor.drift(self)

    def track_record(self) -> list[monitor.PastNight]:
        return monitor.track_record(self)

    def scores(self) -> Output[ListSummary]:
        """The list, which must be usable."""
        return self.stages["scores"].require(self, self.as_of)

    def sound_scores(self) -> Output[ListSummary]:
        """The same, from a model that knows of every campaign."""
        scores = self.scores()
        if fault := self.offers_fault():
            raise StageError(fault)
        return scores

    def newest(self) -> tuple[Self, Output[ListSummary]]:
        """The scores of `--as-of`, or the newest, whether or not they are fresh."""
        stage, named = self.stages["scores"], self.job.as_of
        # A cut-off past the end of the logs has a part-empty window, so it is the last resort.
        days = sorted(stage.days(self), key=lambda day: (day <= self.as_of, day), reverse=True)
        for day in [named] if named else days:
            if stored := self.workspace.stages.find(stage.place(self, day)):
                return replace(stage.as_stored(self, day), day=day), Output(stored, stage.summary)
        if self.tables.all_parts:
            require_support(self.target, self.tables.filled())
        address, which = self.workspace.storage.address, f" for {named}" if named else ""
        raise StageError(f"{address} has no scores{which}. Run `{self.command}`.")

    def offers_fault(self) -> str | None:
        """Why the model cannot be trusted, if a campaign was recorded after it was made."""
        question, trained = MODEL.behind(self.under(self.settings), self.as_of)
        if MODEL.state(question, trained, check_files=False).why != OFFERS_CHANGED:
            return None
        return (
            "The model was made before a campaign whose offers may have changed its labels, so "
            f"`probability` may include their effect. `{self.command}` allows for them."
        )

    def reasons(self, ids: pl.Series) -> pl.Series:
        """For each of these candidates, a list of up to three things that most raise the score."""
        from gamepay_cli.models.reasons import reasons

        # polars reads text twenty times as fast as lists, and no printable text holds a zero.
        joined = ["\0".join(each) for each in self.worded(reasons, ids)]
        return pl.Series("reasons", joined, pl.String).str.split("\0")

    def worded(self, word: Callable[..., T], ids: pl.Series) -> T:
        """What a function of `models.reasons` makes of some candidates' stored scores."""
        from gamepay_cli.graph.numbering import positions
        from gamepay_cli.models.reasons import peers_among

        question, target = self.under(self.settings), self.target
        scores = SCORES.require(question, self.as_of).stored.frame("scores")
        scored, scores = scores.sort("player_id"), scores[positions(ids, scores["player_id"])]
        model = read_model(MODEL.require(*MODEL.behind(question, self.as_of)))
        with step("Reasons"):
            everyone = FEATURES.load_for(question, self.as_of, scored["player_id"])
            chosen = target.with_rules(everyone[positions(ids, everyone["player_id"])])
            propagated = (scores["score"] - scores["base_score"]).to_numpy()
            staying = None if target.is_wanted else 1 - scored["probability"].to_numpy()
            window = self.settings.window
            peers = target.with_rules(peers_among(everyone, target.idle, window, staying))
            del everyone
            return word(model, chosen, peers, propagated, window, target.rules)


def run_together(pipelines: Sequence[Pipeline], retrain_days: int) -> dict[str, TaskRun]:
    """Make every due stage of some tasks fresh, and what they share only once."""
    done: dict[str, Output[Any]] = {}

    def ensure(pipeline: Pipeline, stage: AnyStage, day: date) -> Output[Any]:
        if (name := stage.recipe(pipeline, day).name) not in done:
            with _naming(pipeline):
                done[name] = stage.ensure(pipeline, day)
        return done[name]

    plans = []
    for pipeline in pipelines:
        require_support(pipeline.target, pipeline.tables.filled())
        with _naming(pipeline):
            plans.append((pipeline, pipeline.plan(retrain_days)))
    # Others use the root's graph, and the root's features are a part of theirs.
    stage: AnyStage
    for stage, root_first in (GRAPH, True), (FEATURES, False):
        for pipeline, plan in sorted(plans, key=lambda x: x[0].task.shares_features == root_first):
            for day in plan[stage]:
                ensure(pipeline, stage, day)
    runs = {}
    for pipeline, plan in plans:
        newest, steps = dict[AnyStage, Output[Any]](), []
        for stage, days in plan.items():
            for day in days:
                newest[stage] = ensure(pipeline, stage, day)
                steps.append(StageRun(stage.command, day, newest[stage].built))
            if stage is MODEL:
                pipeline.keep(taken_by(stage.name))
                pipeline.workspace.remember_settings({"retrain_days": retrain_days})
        backtest, judged = newest.get(EVALUATION), plan[EVALUATION]
        runs[pipeline.task.name] = TaskRun(
            scores=newest[SCORES],
            built=any(one.built for one in steps),
            settings=pipeline.shown_settings,
            stages=steps,
            evaluation=backtest,
            shipped=shipped_model(pipeline, judged[-1]) if judged else None,
        )
    return runs


@contextmanager
def _naming(pipeline: Pipeline) -> Iterator[None]:
    """Say which task a failure is about, if a flag named it."""
    try:
        yield
    except DataError as problem:
        if not pipeline.task.flags:
            raise
        raise DataError(f"--target {pipeline.task.title}: {problem}") from None
