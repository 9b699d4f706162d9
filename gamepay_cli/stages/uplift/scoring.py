"""Scores the outcome's candidates by what an offer would change."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from gamepay_cli.campaigns.planning import Forecasts, ListForecast
from gamepay_cli.campaigns.prospects import Prospects, prospects_of, uplift_column
from gamepay_cli.pipeline import recipes
from gamepay_cli.progress import step
from gamepay_cli.stages import chain
from gamepay_cli.stages.snapshot import load_features
from gamepay_cli.stages.uplift.question import UpliftQuestion
from gamepay_cli.stages.uplift.training import model_recipe, read_models
from gamepay_cli.uplift.experiment import PRIOR
from gamepay_cli.uplift.model import UpliftModel
from gamepay_cli.workspace.manifests import Recipe, Stored

_CURVE_POINTS = 40


@dataclass(frozen=True)
class UpliftScores:
    target: str
    campaign: str
    outcome: str
    as_of: date
    horizon: int
    model: str
    model_as_of: str
    candidates: int
    offers: list[str]
    differences_shown: bool
    expected_uplift: float
    """The change in the outcome if everyone who gains from an offer got their best."""
    budget_curve: list[ListForecast]
    """At the campaign's own costs."""


def scores_recipe(question: UpliftQuestion, as_of: date) -> Recipe:
    workspace, model = question.job.workspace, model_recipe(question, as_of)
    cited = {"features": recipes.features(workspace, question.feature_settings, as_of)}
    if question.has_prior:
        cited["scores"] = recipes.scores(workspace, question.settings, as_of)
    recipe = Recipe(question.place("scores", as_of), question.command(as_of), model.settings, {})
    return recipes.citing(workspace, recipe, {**cited, "model": model})


def due_recipes(question: UpliftQuestion) -> dict[str, Recipe]:
    as_of = question.as_of
    return {"model": model_recipe(question, as_of), "scores": scores_recipe(question, as_of)}


def ensure_scores(question: UpliftQuestion) -> chain.Made:
    recipe = scores_recipe(question, question.as_of)
    stored, built = question.job.ensure(recipe, lambda: _build(question, recipe))
    return chain.Made(stored.summary, built)


def candidates(question: UpliftQuestion, as_of: date) -> tuple[pl.DataFrame, pl.DataFrame]:
    """What the model reads, and the outcome's own scores if the members had any. Both by id."""
    workspace, settings = question.job.workspace, question.settings
    features = load_features(workspace, question.feature_settings, as_of)
    if not question.feature_settings.is_main:
        features = features.filter(question.outcome.scored)
    if not question.has_prior:
        return features, features.select("player_id")
    scores = workspace.stages.require(recipes.scores(workspace, settings, as_of)).frame("scores")
    scores = scores.sort("player_id").drop("score", "base_score", "rank")
    return features.with_columns(scores[question.outcome.score_column].alias(PRIOR)), scores


def _build(question: UpliftQuestion, recipe: Recipe) -> Stored:
    workspace, as_of = question.job.workspace, question.as_of
    stored = workspace.stages.require(model_recipe(question, as_of))
    with step(f"Uplift at {as_of}"):
        models = read_models(stored)
        scores = _scored(question, models, *candidates(question, as_of))
    offers = [offer.name for offer in models[0].offers]
    costs = question.costs(offers)
    prospects = prospects_of(scores, question.outcome, costs, np.array(stored.summary["values"]))
    summary = UpliftScores(
        *(
            question.name,
            question.campaign,
            question.settings.target,
            as_of,
            stored.summary["horizon"],
        ),
        *("uplift", stored.summary["as_of"], scores.height, offers),
        stored.summary["differences_shown"],
        float(scores.filter(pl.col("score") > 0)["uplift"].to_numpy().sum()),
        _budget_curve(prospects),
    )
    return workspace.save(recipe, summary, {"scores": scores})


def _scored(
    question: UpliftQuestion, models: list[UpliftModel], features: pl.DataFrame, own: pl.DataFrame
) -> pl.DataFrame:
    """Best first. Ties go to the likelier outcome, and then by id."""
    target, (base, effects) = question.outcome, models[0].predict(features)
    gains, names = target.direction * effects, [x.name for x in models[0].offers]
    best = gains.argmax(1)
    chances = {"probability": models[1].predict(features)[0]} if models[1:] else {}
    scores = own.with_columns(
        **{**chances, target.score_column: base},
        score=gains.max(1),
        uplift=effects[np.arange(len(best)), best],
    )
    if len(names) > 1:
        each = dict(zip(map(uplift_column, names), effects.T, strict=True))
        scores = scores.with_columns(offer=pl.Series(names).gather(best), **each)
    scores = scores.select("player_id", "score", pl.exclude("player_id", "score"))
    return scores[np.lexsort((-base, -gains.max(1)))].with_columns(rank=np.arange(1, len(best) + 1))


def _budget_curve(prospects: Prospects) -> list[ListForecast]:
    forecasts = Forecasts.of_lists(prospects, None, is_matched=True)
    sizes = np.unique(np.linspace(0, forecasts.players, _CURVE_POINTS + 1).astype(int))
    return [forecasts.of(int(size)) for size in sizes]
