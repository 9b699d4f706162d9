"""Learning from many cut-offs: forward validation, circles, levels and intervals."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from gamepay_cli.evaluation.metrics import auc
from gamepay_cli.graph.build import from_edges
from gamepay_cli.graph.circles import circles
from gamepay_cli.models.calibration import Calibration
from gamepay_cli.models.cohort import Cohort, no_edges
from gamepay_cli.models.model import Model
from gamepay_cli.models.splits import Split
from gamepay_cli.models.training import fit_model
from gamepay_cli.results import jsonable
from gamepay_cli.settings import Settings
from gamepay_cli.tasks.task import earlier_cutoffs
from tests.models.test_training import cohort, smooth


def weeks(count, log_odds=smooth, size=2500):
    return [replace(cohort(week, log_odds, size), age=7 * week) for week in range(count)]


def test_the_latest_cutoff_is_held_out_of_a_fit_to_those_whose_horizon_had_ended():
    split = Split.of(weeks(6), Settings(horizon=14))
    rows = np.arange(len(split.ages))
    assert set(split.ages[split.is_held_out]) == {0}
    assert set(split.ages[split.is_learnt_from(rows, 0)]) == {14, 21, 28, 35}


@pytest.mark.parametrize(("count", "size"), [(2, 2500), (6, 200)])
def test_short_or_thin_logs_are_split_by_player(count, size):
    assert not Split.of(weeks(count, size=size), Settings(horizon=14)).is_forward


def test_a_circle_stays_in_one_fold():
    known = cohort(0, smooth)
    folds = pl.DataFrame(
        {"circle": circles(known.graph), "fold": Split.of([known], Settings()).folds}
    )
    assert folds.unique().height == folds["circle"].n_unique() < 1000


def test_circles_follow_heavy_ties_and_stay_small_among_strangers():
    random = np.random.default_rng(0)
    first, second = random.integers(0, 3000, (2, 60_000))
    pairs = np.arange(0, 1000, 2)
    weights = np.r_[np.ones(60_000), np.full(500, 9)]
    found = circles(from_edges(np.r_[first, pairs], np.r_[second, pairs + 1], 3000, weights))
    assert (found[pairs] == found[pairs + 1]).all()
    assert np.bincount(found).max() < 40


def test_what_held_for_one_week_alone_does_not_lead_the_model():
    odd = cohort(0, lambda x, y, recency: 1.5 * x + 2 * y - 2.5)
    later = cohort(99, smooth)

    def measured(cohorts):
        model, _ = fit_model(cohorts, Settings())
        return auc(later.labels, model.score(later.features, later.graph)["score"].to_numpy())

    assert measured([odd, *weeks(8)[1:]]) > max(0.8, measured([odd]) + 0.08)


def test_amounts_and_rivals_survive_a_forward_split_and_storage():
    random, cohorts = np.random.default_rng(0), []
    for one in weeks(6):
        features = one.features.rename({"recency": "degree"})
        amounts = one.labels * np.exp(features["y"].to_numpy() + random.normal(0, 0.5, 2500))
        cohorts.append(replace(one, features=features, amounts=amounts))
    later, *known = cohorts
    model, report = fit_model([replace(x, age=x.age - 7) for x in known], Settings())
    values, frames = model.to_tables()
    stored = Model.from_tables(jsonable(values), **frames)
    scores = stored.score(later.features, later.graph)
    low, high = stored.interval(scores)
    truth = np.exp((1 + 0.5**2) / 2) * np.mean([x.labels.sum() for x in cohorts])
    assert report.validation.is_forward
    assert scores["expected_amount"].sum() == pytest.approx(truth, rel=0.15)
    assert low < truth < high < 3 * low
    codes = stored.encoding.encode(later.features)
    for name, ranked in stored.rival_scores(codes, later.graph).items():
        assert (ranked == model.rival_scores(codes, later.graph)[name]).all()
        assert auc(later.labels, ranked) > 0.75
    assert list(stored.rivals) == ["lcfm", "fm_without_graph"]


def test_the_graph_gains_only_where_friends_are_alike():
    def gain(shared):
        known, later = (cohort(seed, smooth, shared=shared) for seed in (0, 1))
        known, later = (
            replace(x, features=x.features.rename({"recency": "degree"})) for x in (known, later)
        )
        model, _ = fit_model([known], Settings())
        scores = model.rival_scores(model.encoding.encode(later.features), later.graph)
        return auc(later.labels, scores["lcfm"]) - auc(later.labels, scores["fm_without_graph"])

    assert gain(2) > 0.05 > 0.01 > gain(0)


def test_no_graph_has_no_rivals():
    known = cohort(0, smooth, size=600)
    features = known.features.rename({"recency": "degree"})
    assert not fit_model([Cohort(known.ids, features, known.labels, no_edges(600))], Settings())[
        0
    ].rivals


def test_intervals_learn_their_width_from_a_games_own_misses():
    random, ages = np.random.default_rng(0), np.repeat(np.arange(20) * 14, 1000)
    scores, weights, flat = np.zeros(len(ages)), np.ones(len(ages)), Calibration([], [1.0], 0.0)

    def outcome(swing):
        rates = 1 / (1 + np.exp(1 + random.normal(0, swing, 21)))
        labels = random.random(len(ages)) < rates[ages // 14]
        fitted, spread = flat.levelled(scores, labels, weights, ages, 14)
        low, high = spread.of_count(fitted.probabilities(scores[:1000]))
        return low <= random.binomial(1000, rates[-1]) <= high, high - low

    calm, wild = (np.mean([outcome(swing) for _ in range(40)], 0) for swing in (0.02, 0.5))
    assert min(calm[0], wild[0]) >= 0.85
    assert wild[1] > 3 * calm[1]


@pytest.mark.parametrize("horizon", [1, 7, 14, 30, 181])
def test_pooled_cutoffs_stay_put_from_night_to_night(horizon):
    today = date(2025, 6, 4)
    first, second = (earlier_cutoffs(today + timedelta(n), horizon, False) for n in (0, 1))
    assert max(first) < today
    assert len(set(second) - set(first)) <= 1
    assert horizon < 14 or {day.weekday() for day in first} == {0}
    few = earlier_cutoffs(today, horizon, True)
    assert (few[0] - few[1]).days >= horizon
