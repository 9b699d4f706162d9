"""Every model passes one planted-signal suite, and choices follow the evidence."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from gamepay_cli.errors import DataError, UsageError
from gamepay_cli.evaluation.metrics import auc
from gamepay_cli.graph.build import from_edges
from gamepay_cli.models.cohort import Cohort
from gamepay_cli.models.model import Model
from gamepay_cli.models.reasons import theme_effects
from gamepay_cli.models.splits import FOLDS, Split
from gamepay_cli.models.training import fit_model
from gamepay_cli.results import jsonable
from gamepay_cli.settings import MODELS, Settings


def cohort(seed, log_odds, size=2500, shared=0.0):
    """Players in circles of ten. `shared` is how much of `x` is really the circle's."""
    random = np.random.default_rng(seed)
    circle = np.arange(size) // 10
    taste = random.normal(size=size)[circle] if shared else random.normal(size=size)
    x, y, recency = taste + shared * random.normal(size=size), *random.normal(size=(2, size))
    labels = random.random(size) < 1 / (1 + np.exp(-log_odds(taste, y, recency)))
    features = pl.DataFrame({"x": np.exp(5 * x), "y": y, "recency": recency})
    first, second = (
        np.repeat(np.arange(size), 10),
        np.repeat(circle * 10, 10) + np.tile(range(10), size),
    )
    ids = pl.Series([f"p{number:05}" for number in range(size)])
    return Cohort(ids, features, labels, from_edges(first, second, size))


def smooth(x, y, recency):
    return 1.5 * x - 2.5


def judged(model, later, column="score"):
    return auc(later.labels, model.score(later.features, later.graph)[column].to_numpy())


@pytest.mark.parametrize("name", MODELS)
def test_finds_a_heavy_tailed_signal_is_calibrated_and_survives_storage(name):
    model, account = fit_model([cohort(0, smooth)], Settings(model=name, negatives=3))
    later = cohort(1, smooth)
    scores = model.score(later.features, later.graph)
    assert judged(model, later) > auc(later.labels, later.features["x"].to_numpy()) - 0.03
    assert scores["probability"].sum() == pytest.approx(later.labels.sum(), rel=0.15)
    assert account.validation.beats_rules
    values, tables = model.to_tables()
    again = Model.from_tables(values, **tables).score(later.features, later.graph)
    assert_frame_equal(again, scores, check_exact=True)
    typical = np.tile(np.uint8([field.typical for field in model.encoding.fields]), (20, 1))
    raised = theme_effects(model, later.features.top_k(20, by="x"), typical, 28, {})
    assert (raised["attribute:x"] > raised["attribute:y"]).all()


@pytest.mark.parametrize("loss", ["logistic", "square"])
def test_the_fm_learns_an_interaction_that_logistic_regression_cannot(loss):
    known, later = (cohort(seed, lambda x, y, _: 3 * np.sign(x * y) - 1) for seed in (0, 1))
    assert judged(fit_model([known], Settings(model="fm", loss=loss))[0], later) > 0.85
    assert judged(fit_model([known], Settings(model="logistic"))[0], later) < 0.56


def test_propagation_is_used_where_neighbours_are_alike_and_not_elsewhere():
    model, _ = fit_model([cohort(0, smooth, shared=2)], Settings(model="lcfm"))
    later = cohort(1, smooth, shared=2)
    assert judged(model, later) > judged(model, later, "base_score") + 0.05
    assert fit_model([cohort(0, smooth)], Settings(model="lcfm"))[0].rounds == 0


def test_each_of_the_papers_parameters_can_be_fixed():
    fixed = {"factors": 3, "regularization": 0.2, "learning_rate": 0.01}
    spread = {"consistency": 2.0, "propagation_rate": 0.25, "rounds": 3}
    model, account = fit_model(
        [cohort(0, smooth)], Settings(model="lcfm", epochs=7, **fixed, **spread)
    )
    assert jsonable(account.members) == [{"family": "fm", "share": 1, **fixed, "steps": 7}]
    assert (jsonable(account.propagation), model.strength, model.rounds) == (spread, 0.5, 3)
    assert model.blend.members[0].factors.shape[1] == 3


def test_a_strength_above_one_is_refused():
    with pytest.raises(UsageError, match="must not be more than 1"):
        fit_model([cohort(0, smooth)], Settings(consistency=3, propagation_rate=0.5))


@pytest.mark.slow
def test_with_few_payers_auto_nearly_always_keeps_to_the_rule_that_explains_them():
    cohorts = (cohort(seed, lambda x, y, recency: -4.5 - recency) for seed in range(5))
    rule = {"rule:most_recent": -pl.col("recency")}
    ruled = (replace(known, features=known.features.with_columns(**rule)) for known in cohorts)
    accounts = [fit_model([known], Settings())[1] for known in ruled]
    simple = [a for a in accounts if [m.family for m in a.members] == ["most_recent"]]
    assert len(simple) >= 4
    assert not any(account.validation.beats_rules for account in simple)


def test_too_few_payers_is_an_error_with_the_counts():
    with pytest.raises(DataError, match="0 of 100 candidates"):
        fit_model([cohort(0, lambda x, y, recency: x - 50, size=100)], Settings())


def test_pooled_cohorts_with_many_payers_are_enough():
    cohorts = [cohort(seed, lambda x, y, recency: x, size=100) for seed in range(4)]
    assert fit_model(cohorts, Settings(model="logistic"))[1].validation.players == 400


def test_a_player_pooled_from_two_cutoffs_is_held_out_of_both_at_once():
    split = Split.of([cohort(0, smooth), cohort(1, smooth)], Settings(negatives=2))
    first, second = np.split(split.folds, 2)
    assert (first == second).all()
    assert set(first) == set(range(FOLDS))
    assert len(split.sample) == pytest.approx(3 * split.labels.sum(), abs=FOLDS)


def test_one_players_many_rows_are_too_few_to_learn_from():
    known = cohort(0, smooth, size=300)
    weeks = [replace(known, labels=np.arange(300) == 0, age=7 * week) for week in range(6)]
    with pytest.raises(DataError, match="1 of 300 candidates"):
        fit_model(weeks, Settings(model="logistic"))


@pytest.mark.parametrize("model", ["auto", "logistic", "svm"])
def test_two_players_many_rows_leave_every_fold_both_labels(model):
    known = cohort(0, smooth, size=300)
    weeks = [replace(known, labels=np.arange(300) < 2, age=7 * week) for week in range(6)]
    fitted, _ = fit_model(weeks, Settings(model=model))
    assert fitted.score(known.features, None)["probability"].is_between(0, 1).all()
