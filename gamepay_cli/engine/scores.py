"""The ranked candidates of a cut-off: the model's scores, spread over the graph."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from gamepay_cli.engine.examples import as_model_sees, training_set
from gamepay_cli.engine.features import FEATURES
from gamepay_cli.engine.graph import GRAPH
from gamepay_cli.engine.model import MODEL, read_model
from gamepay_cli.engine.question import Question
from gamepay_cli.engine.stage import TaskStage
from gamepay_cli.evaluation.uncertainty import Interval
from gamepay_cli.features.groups import is_social
from gamepay_cli.memory import release_memory
from gamepay_cli.progress import step
from gamepay_cli.results import FLATTENED
from gamepay_cli.schemas import EXPECTED_AMOUNT
from gamepay_cli.workspace.manifests import Recipe, Stored

if TYPE_CHECKING:
    from gamepay_cli.models.model import Model


@dataclass(frozen=True)
class ListSummary:
    """What the scores of any task say of themselves."""

    as_of: date
    model: str
    model_as_of: date
    candidates: int


@dataclass(frozen=True)
class ScoresSummary(ListSummary):
    expected: Mapping[str, float] = field(metadata=FLATTENED)
    expected_interval: Interval | None
    """Nine times in ten, the total comes within it."""
    strength: float
    rounds: int
    thresholds: dict[str, float]


class ScoresStage(TaskStage[Question, ScoresSummary]):
    name, command, summary = "scores", "propagate", ScoresSummary
    reads, uses, row_per_player = FEATURES, ("target", "horizon", "seen"), True

    def recipe(self, question: Question, as_of: date) -> Recipe:
        cited = {
            "features": FEATURES.recipe(question, as_of),
            "model": MODEL.recipe(*MODEL.behind(question, as_of)),
        }
        return self.recipe_of(question, as_of, {}, cited)

    def build(self, question: Question, as_of: date, recipe: Recipe) -> Stored:
        FEATURES.require(question, as_of)
        trained, label = MODEL.require(*MODEL.behind(question, as_of)), question.task.label
        with step(f"Scores at {as_of}"):
            model = read_model(trained)
            scores = _ranked(question.under(trained.settings), as_of, model)
        chances, totals = (float(scores[x].to_numpy().sum()) for x in ("probability", label.column))
        summary = ScoresSummary(
            as_of=as_of,
            model=trained.summary.model,
            model_as_of=trained.summary.as_of,
            candidates=scores.height,
            expected=question.target.counted(chances, "expected_") | {label.total: totals},
            expected_interval=model.interval(scores),
            strength=model.strength,
            rounds=model.rounds,
            thresholds=model.thresholds,
        )
        return question.workspace.save(recipe, summary, {"scores": scores})


SCORES = ScoresStage()


def scores_without_social(question: Question, as_of: date) -> pl.DataFrame:
    """As `scores.parquet`, from the same kind of model fitted without the social features.

    This is the control group of the paper's second online test. Nothing is stored.
    """
    question, trained = MODEL.behind(question, as_of)
    question = question.under(replace(question.settings, rounds=0))
    with step("Model without social features"):
        examples = training_set(question, trained)
        kept = [name for name in examples.cohorts[0].features.columns if not is_social(name)]
        cohorts = [cohort.with_columns(kept) for cohort in examples.cohorts]
        model, _ = replace(examples, cohorts=cohorts).fit(question.settings)
        return _ranked(question, as_of, model)


def _ranked(question: Question, as_of: date, model: "Model") -> pl.DataFrame:
    """Best first. The features are sorted by id, so a stable sort breaks ties by it."""
    features = as_model_sees(question, as_of, FEATURES.load_reached(question, as_of))
    ids, codes = features["player_id"], model.encoding.encode(question.target.with_rules(features))
    del features  # Before the graph is read.
    release_memory()
    propagates = model.rounds and model.strength and question.task.uses_graph
    graph = GRAPH.load(question, as_of).among(ids) if propagates else None
    scores = model.score_codes(codes, graph).insert_column(0, ids)
    scores = scores.rename({EXPECTED_AMOUNT: question.task.label.column}, strict=False)
    order = np.argsort(-scores["score"].to_numpy(), kind="stable")
    return scores[order].with_columns(rank=np.arange(1, len(order) + 1))
