from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from gamepay_cli.uplift.experiment import PRIOR, Experiment, observed_chances
from gamepay_cli.uplift.judging import judge, places, qini_terms, uplift_curve
from gamepay_cli.uplift.learning import _Learner, learn

SIZE = 6000
RANDOM = np.random.default_rng(0)
FEATURES = pl.DataFrame({"keen": RANDOM.random(SIZE), "young": RANDOM.random(SIZE) < 0.5})
KEEN, YOUNG = (column.to_numpy() for column in FEATURES)
BASE = 0.2 + 0.2 * KEEN


def experiment(*effects, features=FEATURES):
    random, arms = np.random.default_rng(1), len(effects) + 1
    arm = random.integers(arms, size=SIZE)
    paid = random.random(SIZE) < BASE + np.choose(arm, [np.zeros(SIZE), *effects])
    chances = np.full((SIZE, arms), 1 / arms)
    return Experiment(features, tuple("ab"[: arms - 1]), arm, chances, paid * 1.0, np.arange(SIZE))


def test_differences_are_found_where_the_average_effect_is_zero():
    test = experiment(np.where(YOUNG, 0.15, -0.15))
    model, held = learn(test, 0)
    base, effects = model.predict(FEATURES)
    assert [effects[x].mean() for x in (YOUNG, ~YOUNG)] == pytest.approx([0.15, -0.15], abs=0.03)
    assert np.abs(base - BASE).mean() < 0.03
    found = judge(test, model, held)
    assert found.verdict == "beats_rules"
    assert found.qini_interval[0] < 37.5 < found.qini_interval[1]
    leavers = judge(replace(test, direction=-1), model, held)
    assert (leavers.qini, leavers.offers[0].effect) == pytest.approx(
        (found.qini, found.offers[0].effect)
    )


def test_with_no_differences_the_outcomes_score_is_scaled_by_the_relative_effect():
    test = experiment(0.5 * BASE, features=FEATURES.with_columns(**{PRIOR: BASE}))
    model, held = learn(test, 0)
    base, effects = model.predict(test.features)
    means = [test.outcome[test.arm == arm].mean() for arm in (0, 1)]
    assert base == pytest.approx(BASE)
    assert effects[:, 0] == pytest.approx(BASE * (means[1] / means[0] - 1))
    assert "falls back" in judge(test, model, held).verdict_text


def test_each_of_two_offers_goes_to_those_whom_it_sways():
    effects = learn(experiment(0.3 * YOUNG, 0.3 * ~YOUNG), 0)[0].predict(FEATURES)[1]
    assert (effects.argmax(1) == ~YOUNG).all()


def test_one_whale_does_not_decide_whom_an_offer_makes_spend():
    test = experiment(0.3 * YOUNG)
    spend = test.outcome * np.random.default_rng(2).lognormal(2, 0.5, SIZE)
    spend[np.flatnonzero(~YOUNG & (test.arm == 1))[0]] = 1e5
    effects = learn(replace(test, outcome=spend, is_amount=True), 0)[0].predict(FEATURES)[1]
    assert effects[YOUNG].min() > effects[~YOUNG].max()


def test_qini_is_the_area_over_the_chord_and_ties_enter_together():
    place = places(np.array([3.0, 2, 2, 1]), np.zeros(4, int))
    signals = np.array([4.0, 2, 0, -2])
    assert uplift_curve(place, signals)[::5] == [0, 1000, 1250, 1500, 1000]
    assert qini_terms(place, signals).mean() == 562.5


def test_an_imported_draw_may_change_its_shares_from_day_to_day():
    arm = np.r_[np.arange(100) % 2, np.arange(100) % 4 > 0, 0, 1, 1, 1, 1]
    chances = observed_chances(arm, 2, np.repeat([0, 1, 2, 3], [100, 100, 2, 3]))
    assert chances[[0, 100, 200, 202], 1].tolist() == [0.5, 0.75, 0.5, 1]


def test_the_same_gain_for_everyone_is_no_difference():
    random, arm = np.random.default_rng(3), np.arange(SIZE) % 2
    paid = (random.random(SIZE) < 0.01 + 0.3 * YOUNG + 0.2 * arm) * 1.0
    test = replace(experiment(0 * BASE), arm=arm, outcome=paid)
    model, held = learn(test, 0)
    assert np.ptp(np.quantile(model.predict(FEATURES)[1], [0.1, 0.9])) < 0.06
    found = judge(test, model, held)
    assert (found.differences_shown, found.verdict) == (False, "unclear")


def test_no_members_own_outcome_decides_how_far_their_prediction_is_trusted():
    test = experiment(np.where(YOUNG, 0.1, -0.1))
    learner = _Learner(test, 0, np.zeros(SIZE))
    fold, effects = learner.folds == 0, learner.offer(1)[1]
    learner._outcome = np.where(fold, 1 - test.outcome, test.outcome)
    assert np.ptp(effects[fold]) > 0.05
    assert learner.offer(1)[1][fold] == pytest.approx(effects[fold])


@pytest.mark.parametrize("gain", [0.2, 0.1])
def test_luck_among_those_who_spend_most_is_not_taken_for_money(gain):
    """The offer sways only the young, who spend a tenth as much."""
    value, errors = np.where(YOUNG, 2.0, 20.0), []
    for seed in range(12):
        random = np.random.default_rng(seed)
        test = replace(experiment(0 * BASE), arm=(arm := random.integers(2, size=SIZE)))
        test = replace(test, outcome=(random.random(SIZE) < 0.05 + gain * YOUNG * arm) * 1.0)
        model = learn(test, 0, test.outcome * value)[0]
        errors.append(model.predict(FEATURES)[1][:, 0] @ value / (gain * YOUNG @ value) - 1)
    assert np.sum(np.abs(errors) > 0.25) <= 1


def test_an_average_effect_that_may_be_luck_is_promised_only_in_part():
    """Two standard errors, as one idle offer in forty shows."""
    arm = np.arange(SIZE) % 2
    paid = (np.arange(SIZE) // 2 % 1000 < 100 + 16 * arm) * 1.0
    effects = learn(replace(experiment(0 * BASE), arm=arm, outcome=paid), 0)[0].predict(FEATURES)[1]
    assert 0 < effects.mean() < 0.6 * 0.016
