"""The stages of an uplift: a campaign's model, judged as it is learnt, and today's scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np
import polars as pl

from gamepay_cli.engine import monitor
from gamepay_cli.engine.features import FEATURES, reached
from gamepay_cli.engine.graph import GRAPH
from gamepay_cli.engine.pipeline import (
    AnyStage,
    Pipeline,
    Plan,
    StageResult,
    StageRun,
    TaskRun,
    run_together,
)
from gamepay_cli.engine.rounds import digest
from gamepay_cli.engine.scores import SCORES, ListSummary
from gamepay_cli.engine.stage import Output, TaskStage, citing
from gamepay_cli.engine.uplift_members import (
    UpliftQuestion,
    feature_recipes,
    load_experiment,
    uplifts_asked,
)
from gamepay_cli.errors import DataError
from gamepay_cli.features.groups import made_from
from gamepay_cli.job import Job
from gamepay_cli.named_flags import named, refuse_unused
from gamepay_cli.progress import step
from gamepay_cli.results import FLATTENED, Json
from gamepay_cli.settings import introduced_by
from gamepay_cli.tasks.labels import MONEY
from gamepay_cli.tasks.targets import require_support
from gamepay_cli.tasks.task import Uplift
from gamepay_cli.uplift.experiment import PRIOR, Experiment, Judgement, Numbers
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.manifests import Recipe, Stored
from gamepay_cli.workspace.tables import fingerprint

if TYPE_CHECKING:
    from gamepay_cli.uplift.model import UpliftModel

S = TypeVar("S")
T = TypeVar("T")
_CURVE_POINTS = 40
_LEAST_UNITS = 10
_OF_THE_OUTCOME = [x for x in introduced_by("model") if x not in ("ignore_attribute", "seen")]
_CHANCE = "chance-"
"""Marks a second model, of spending at all, for a campaign whose members had no score."""
_HINDSIGHT = (
    "{0} all but tells who got the offer or had the outcome, so it cannot be from before the "
    "campaign. It is left out. If it never changes, add --fixed {0}."
)


@dataclass(frozen=True)
class UpliftSummary:
    target: str
    campaign: str
    outcome: str
    as_of: date
    horizon: int
    """With no limit, the days that the first members have had."""
    judgement: Judgement = field(metadata=FLATTENED)
    values: list[float]
    """The revenue from one wanted outcome: in the holdout, then with each offer."""
    warnings: list[str]
    fitted: Json


@dataclass(frozen=True)
class UpliftScores(ListSummary):
    target: str
    campaign: str
    outcome: str
    horizon: int
    offers: list[str]
    differences_shown: bool
    expected_uplift: float
    """The change in the outcome if everyone who gains from an offer got their best."""
    budget_curve: Sequence[object]
    """A `ListForecast` for each size, at the campaign's own costs."""


class _UpliftStage(TaskStage[UpliftQuestion, S]):
    def folder(self, question: UpliftQuestion) -> str:
        return question.folder(self.root)

    def as_stored(self, question: UpliftQuestion, as_of: date) -> UpliftQuestion:
        return question


class UpliftModelStage(_UpliftStage[UpliftSummary]):
    name, command, summary, root = "model", "train", UpliftSummary, layout.MODELS
    revision = 2

    def recipe(self, question: UpliftQuestion, as_of: date) -> Recipe:
        """It is dated by the end of its members' horizons, and is fresh until more have ended."""
        (members, end), tables = question.finished(as_of), question.tables
        features = feature_recipes(question, as_of)
        sources = dict.fromkeys(["payments", *(table for table, _ in question.target.labeled_by)])
        inputs = {
            "members": digest(members.sort("player_id", "group")),
            "labels": fingerprint(x for table in sources for x in tables.parts(table, end=end)),
            "the outcome's score": str(question.has_prior),
            **{f"features at {day}": recipe.fingerprint for day, recipe in features.items()},
        }
        settings = question.settings.picked(["seed", "ignore_attribute"])
        settings |= {"outcome": question.settings.target, "horizon": question.horizon}
        revision = self.revision + max(recipe.revision for recipe in features.values()) - 1
        return Recipe(
            self.place(question, end), question.command_at(as_of), settings, inputs, revision
        )

    def build(self, question: UpliftQuestion, as_of: date, recipe: Recipe) -> Stored:
        from gamepay_cli.uplift.judging import judge
        from gamepay_cli.uplift.learning import known_afterwards, learn

        with step(f"Uplift of {question.campaign}"):
            experiment, players = load_experiment(question, as_of)
            _require_enough(question, experiment)
            fixed = set[str]().union(*map(made_from, question.settings.fixed))
            hindsight = [name for name in known_afterwards(experiment) if name not in fixed]
            experiment = replace(experiment, features=experiment.features.drop(hindsight))
            revenue = players["revenue"].to_numpy()
            spent = None if experiment.is_amount else revenue
            model, held = learn(experiment, question.settings.seed, spent)
            models = {"": model}
            if experiment.is_amount and not question.has_prior:
                at_all = replace(experiment, outcome=np.sign(experiment.outcome), is_amount=False)
                models[_CHANCE] = learn(at_all, question.settings.seed)[0]
        end = layout.day_of(recipe.name)
        stored = {prefix: model.to_tables() for prefix, model in models.items()}
        summary = UpliftSummary(
            target=question.task.name,
            campaign=question.campaign,
            outcome=question.target.name,
            as_of=end,
            horizon=question.horizon or (end - players["start"].dt.date().sort()[0]).days,
            judgement=judge(experiment, model, held),
            values=_values(question, experiment, model, revenue),
            warnings=[_HINDSIGHT.format(name) for name in hindsight],
            fitted={prefix: values for prefix, (values, _) in stored.items()},
        )
        tables = {x + name: rows for x, (_, each) in stored.items() for name, rows in each.items()}
        return question.workspace.save(recipe, summary, tables)

    def retention(self, question: UpliftQuestion, needed_from: date) -> dict[str, date]:
        """The model behind the oldest scores stays, as do the members' few features."""
        earlier = (day for day in self.days(question) if day <= needed_from)
        return {self.folder(question): max(earlier, default=date.min)}


class UpliftScoresStage(_UpliftStage[UpliftScores]):
    name, command, summary, row_per_player = "scores", "propagate", UpliftScores, True

    def recipe(self, question: UpliftQuestion, as_of: date) -> Recipe:
        model = UPLIFT_MODEL.recipe(question, as_of)
        cited = {"features": FEATURES.recipe(question.for_features, as_of)}
        if question.has_prior:
            cited["scores"] = SCORES.recipe(question.under(question.settings), as_of)
        settings = {**model.settings, **question.settings.stored(["seen"])}
        recipe = Recipe(self.place(question, as_of), model.command, settings, {})
        return citing(question.workspace, recipe, {**cited, "model": model})

    def build(self, question: UpliftQuestion, as_of: date, recipe: Recipe) -> Stored:
        from gamepay_cli.campaigns.planning import Forecasts, prospects_of

        trained = UPLIFT_MODEL.require(question, as_of)
        with step(f"Uplift at {as_of}"):
            models = _read_models(trained)
            features, prior = _candidates(question, as_of)
            if not question.has_prior:
                features = reached(question, as_of, features)
                prior = features.select("player_id")
            scores = _scored(question, models, features, prior)
        offers, values = (
            [offer.name for offer in models[0].offers],
            np.array(trained.summary.values),
        )
        prospects = prospects_of(scores, question.target, question.costs(offers), values)
        forecasts = Forecasts.of_lists(prospects, None, is_matched=True)
        sizes = np.unique(np.linspace(0, forecasts.players, _CURVE_POINTS + 1).astype(int))
        summary = UpliftScores(
            as_of=as_of,
            model="uplift",
            model_as_of=trained.summary.as_of,
            candidates=scores.height,
            target=question.task.name,
            campaign=question.campaign,
            outcome=question.target.name,
            horizon=trained.summary.horizon,
            offers=offers,
            differences_shown=trained.summary.judgement.differences_shown,
            expected_uplift=float(scores.filter(pl.col("score") > 0)["uplift"].to_numpy().sum()),
            budget_curve=[forecasts.of(int(size)) for size in sizes],
        )
        return question.workspace.save(recipe, summary, {"scores": scores})


UPLIFT_MODEL, UPLIFT_SCORES = UpliftModelStage(), UpliftScoresStage()


@dataclass(frozen=True)
class UpliftPipeline(UpliftQuestion, Pipeline):
    """A question of what an offer changes. It has its outcome's graph and features."""

    stages: ClassVar[Mapping[str, AnyStage]] = {"model": UPLIFT_MODEL, "scores": UPLIFT_SCORES}

    @classmethod
    def for_reading(cls, job: Job) -> Self:
        return cls.of(job)

    @classmethod
    def all_run(cls, job: Job) -> dict[str, Callable[[], Pipeline]]:
        """A campaign's latest outcome goes by the uplift's name alone."""
        found: dict[str, Callable[[], Pipeline]] = {}
        for one in reversed(uplifts_asked(job.workspace)):
            name, outcome = Uplift.name_for(one["campaign"]), one["outcome"]
            if job.workspace.storage.children(layout.campaign(one["campaign"])):
                asking = replace(job, given={"target": name}, outcome=outcome)
                found[name + f" --outcome {outcome}" * (name in found)] = partial(cls.of, asking)
        return found

    @classmethod
    def run_stage(cls, job: Job, name: str) -> StageResult:
        """The model is judged as it is learnt, so `train` and `evaluate` give the same."""
        refuse_unused(_OF_THE_OUTCOME, "on an uplift, which has a model of its own")
        output = cls.of(job).ensure("model" if name == "evaluation" else name)
        return StageResult(output, [output])

    @classmethod
    def run_all(cls, jobs: Sequence[Job], retrain_days: int) -> dict[str, TaskRun]:
        runs = {}
        for pipeline in map(cls.of, jobs):
            pipeline.finished(pipeline.as_of)  # Too early is said before any work is done.
            if pipeline.has_prior:
                run_together([Pipeline(pipeline.job.unforced(), pipeline.usual)], retrain_days)
            elif isinstance(targets := named().get("target", ()), str) or len(targets) < 2:
                why = "on this uplift, which does not use its outcome's model"
                refuse_unused(_OF_THE_OUTCOME, why)
            made = {x: pipeline.ensure(x.name) for x in (FEATURES, UPLIFT_MODEL, UPLIFT_SCORES)}
            runs[pipeline.task.name] = TaskRun(
                scores=made[UPLIFT_SCORES],
                built=any(output.built for output in made.values()),
                settings=pipeline.settings.picked() | pipeline.task.identity,
                stages=[StageRun(x.command, made[x].summary.as_of, made[x].built) for x in made],
                evaluation=made[UPLIFT_MODEL],
                shipped=None,
            )
        return runs

    def ensure(self, name: str) -> Output[Any]:
        """Today's model, scores or features. Those are the outcome's, so --force leaves them."""
        require_support(self.target, self.tables.filled())
        output: Output[Any]
        if name in self.stages:
            output = self.stages[name].ensure(self, self.as_of)
        else:
            GRAPH.ensure(self.for_features.unforced(), self.as_of)
            output = FEATURES.ensure(self.for_features.unforced(), self.as_of)
        self.remember(name)
        return replace(output, labels=self.task.identity)

    @property
    def described(self) -> Json:
        horizon = UPLIFT_SCORES.require(self, self.as_of).summary.horizon
        return self.task.identity | {"outcome": self.target.name, "horizon": horizon}

    @property
    def shown_settings(self) -> Json:
        return self.settings.picked() | self.task.identity | {"outcome": self.target.name}

    @property
    def command(self) -> str:
        return self.command_at(self.job.as_of or self.tables.span().end)

    def plan(self, retrain_days: int) -> Plan:
        return {stage: [self.as_of] for stage in self.stages.values()}

    def past_days(self) -> list[date]:
        return []

    def needed_from(self) -> date:
        return max(UPLIFT_SCORES.days(self), default=date.max)

    def drift(self) -> monitor.Drift:
        return monitor.Drift()

    def track_record(self) -> list[monitor.PastNight]:
        return []

    def offers_fault(self) -> str | None:
        return super().offers_fault() if self.has_prior else None

    def worded(self, word: Callable[..., T], ids: pl.Series) -> T:
        """Of the gains, unless they only follow the outcome's score."""
        from gamepay_cli.graph.numbering import positions
        from gamepay_cli.models.reasons import peers_among
        from gamepay_cli.uplift.model import BestGain

        self.scores()
        model, direction = (
            _read_models(UPLIFT_MODEL.require(self, self.as_of))[0],
            self.target.direction,
        )
        follows_score = all(not x.shift and direction * x.relative >= 0 for x in model.offers)
        if self.has_prior and follows_score:
            return super().worded(word, ids)
        everyone = _candidates(self, self.as_of)[0]
        chosen = everyone[positions(ids, everyone["player_id"])]
        gain = BestGain(model.encoding, model, model.prior_in(chosen), direction)
        peers = peers_among(everyone, pl.col("recency"), window := self.settings.window)
        del everyone
        return word(gain, chosen, peers, np.zeros(len(ids), np.float32), window, {})


def _read_models(output: Output[UpliftSummary]) -> list["UpliftModel"]:
    """The model, and the one of spending at all if there is one."""
    from gamepay_cli.uplift.model import UpliftModel

    frame = output.stored.frame
    return [
        UpliftModel.from_tables(values, frame(f"{prefix}encoding"), frame(f"{prefix}parameters"))
        for prefix, values in output.summary.fitted.items()
    ]


def _candidates(question: UpliftQuestion, as_of: date) -> tuple[pl.DataFrame, pl.DataFrame]:
    """What the model reads, and the outcome's own scores if the members had any. Both by id."""
    stored = FEATURES.require(question.for_features, as_of).stored
    rows = stored.scan("features")
    if question.for_features.task.shares_features:
        rows = rows.filter(question.target.scored)
    if not question.has_prior:
        return (features := rows.collect()), features.select("player_id")
    scores = SCORES.require(question.under(question.settings), as_of).stored.frame("scores")
    scores = scores.sort("player_id").drop("score", "base_score", "rank")
    features = rows.filter(pl.col("player_id").is_in(scores["player_id"].implode())).collect()
    return features.with_columns(scores[question.target.label.column].alias(PRIOR)), scores


def _scored(
    question: UpliftQuestion,
    models: list["UpliftModel"],
    features: pl.DataFrame,
    prior: pl.DataFrame,
) -> pl.DataFrame:
    """Best first. Ties go to the likelier outcome, and then by id."""
    from gamepay_cli.campaigns.planning import uplift_column

    target, (base, effects) = question.target, models[0].predict(features)
    gains, names = target.direction * effects, [x.name for x in models[0].offers]
    best = gains.argmax(1)
    chances = {"probability": models[1].predict(features)[0]} if models[1:] else {}
    scores = prior.with_columns(
        **{**chances, target.label.column: base},
        score=gains.max(1),
        uplift=effects[np.arange(len(best)), best],
        worth=models[0].worths(features),
    )
    if len(names) > 1:
        each = dict(zip(map(uplift_column, names), effects.T, strict=True))
        scores = scores.with_columns(offer=pl.Series(names).gather(best), **each)
    scores = scores.select("player_id", "score", pl.exclude("player_id", "score"))
    return scores[np.lexsort((-base, -gains.max(1)))].with_columns(rank=np.arange(1, len(best) + 1))


def _require_enough(question: UpliftQuestion, experiment: Experiment) -> None:
    units, outcome = int(experiment.unit.max()) + 1, experiment.outcome
    if units < _LEAST_UNITS or outcome.min() == outcome.max():
        raise DataError(
            f"Too little to learn from: of campaign {question.campaign}'s {len(outcome):,} "
            f"players, drawn in {units:,} units, {(outcome > 0).sum():,} "
            f"{question.target.words.did}. Check --outcome, and that the campaign and the logs "
            "use the same ids."
        )


def _values(
    question: UpliftQuestion, experiment: Experiment, model: "UpliftModel", revenue: Numbers
) -> list[float]:
    from gamepay_cli.campaigns.planning import arm_values

    arms = len(experiment.offers) + 1
    if experiment.is_amount:
        return [float(question.target.label == MONEY)] * arms
    is_wanted = experiment.is_wanted
    worth = model.worths(experiment.features.filter(is_wanted))
    return list(arm_values(revenue[is_wanted], worth, experiment.arm[is_wanted], arms))
