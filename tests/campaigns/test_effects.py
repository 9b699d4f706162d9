"""Adjusted, anytime and segment effects, spill-over, and holdout weights for offered players."""

import numpy as np
import polars as pl
import pytest

from gamepay_cli.campaigns.friends import Draw, circle_correlation, spillover
from gamepay_cli.campaigns.holdout_weights import HoldoutWeights, censored_weights, holdout_weights
from gamepay_cli.campaigns.statistics import Trial
from gamepay_cli.errors import DataError
from gamepay_cli.models.calibration import Calibration

SIZE = 4000
EVERYONE = np.arange(SIZE)
HELD_OUT, NO_SCORE = EVERYONE % 2 == 1, np.full(SIZE, np.nan)


def test_a_score_from_before_the_draw_narrows_the_interval():
    random = np.random.default_rng(0)
    score = random.choice([0.05, 0.85], SIZE)
    paid = (random.random(SIZE) < score + 0.05 * ~HELD_OUT) * 1.0
    adjusted = Trial(HELD_OUT, EVERYONE, score).adjusted(paid)
    assert adjusted.variance_removed == pytest.approx(0.64, abs=0.03)
    assert adjusted.interval[0] < 0.05 < adjusted.interval[1] < adjusted.interval[0] + 0.04
    assert Trial(HELD_OUT, EVERYONE, NO_SCORE).adjusted(paid) is None


def test_an_anytime_interval_is_wider_and_starts_as_everything():
    sides, paid = Trial(HELD_OUT, EVERYONE, NO_SCORE), (EVERYONE < 400) * 1.0
    found = sides.anytime(paid, 1)
    assert (found.effect, found.interval[1] / (0.09 / 1000) ** 0.5) == pytest.approx(
        (0, 3.04), abs=0.01
    )
    assert sides.anytime(0 * paid, 1).interval == (-1, 1)


def test_segments_widen_their_intervals_by_their_number():
    paid = ((EVERYONE // 8 % 10 == 0) | ((EVERYONE % 8 == 0) & (EVERYONE < 1000))) * 1.0
    land, sides = pl.Series(EVERYONE % 8 // 2).cast(pl.String), Trial(HELD_OUT, EVERYONE, NO_SCORE)
    four, eight = (sides.segments(paid, dict.fromkeys(x, land)) for x in ("a", "ab"))
    assert [(x.value, x.offered, x.is_shown) for x in four] == [(x, 500, x == "0") for x in "0123"]
    assert eight[1].interval[1] / four[1].interval[1] == pytest.approx(2.734 / 2.498, abs=1e-3)
    assert four[0].differs


@pytest.mark.parametrize("planted", [0, 0.1])
def test_spillover_is_not_taken_in_by_friends_who_are_alike(planted):
    random, paired = np.random.default_rng(0), EVERYONE[: SIZE * 3 // 4]
    offered, has_tie = random.random(SIZE) < 0.5, np.isin(EVERYONE, paired)
    exposure = has_tie * offered[EVERYONE ^ 1]
    paid = (random.random(SIZE) < 0.05 + 0.4 * has_tie + planted * exposure) * 1.0
    found = spillover(Draw(offered, np.full(SIZE, 0.5), EVERYONE), paid, paired, paired ^ 1, [])
    assert found.effect == pytest.approx(np.polyfit(exposure[paired], paid[paired], 1)[0])
    assert found.interval[0] < planted < found.interval[1] < np.polyfit(exposure, paid, 1)[0]


def test_circles_with_no_ties_between_them_say_what_they_assume():
    paired, offered = EVERYONE[: SIZE // 2], EVERYONE // 2 % 2 == 0
    draw, paid = Draw(offered, np.full(SIZE, 0.5), EVERYONE // 2), (EVERYONE % 7 == 0) * 1.0
    assert spillover(draw, paid, paired, paired ^ 1, [offered * 1.0]).within_circles
    assert spillover(draw, paid, paired[:0], paired[:0], []) is None


def cleaned(held_out, size=200):
    """Players 0 to 99 were selected."""
    ids = pl.Series(np.arange(size)).cast(pl.String)
    members = pl.DataFrame({"player_id": ids[:100], "held_out": np.arange(100) < held_out})
    return holdout_weights(ids, {"sale": members}).unless_too_few(np.arange(size) % 2 == 0)


def test_the_holdout_stands_in_for_the_offered():
    found = cleaned(40)
    assert found.weights.tolist() == [2.5] * 40 + [0] * 60 + [1] * 100
    rows = found.rows(np.arange(200) % 2)
    assert (len(rows), (rows % 2).sum(), set(np.bincount(rows)[:40])) == (200, 100, {2, 3})
    assert (found.offered, found.warnings) == (60, ())


def test_with_no_holdout_the_offered_are_left_out_unless_nobody_would_be_left():
    assert cleaned(0).weights.tolist() == [0] * 100 + [1] * 100
    assert cleaned(0, 106).offered == 100
    with pytest.raises(DataError, match="--holdout-group"):
        cleaned(0, 100)


def test_where_few_outcomes_are_left_the_offered_count_at_the_holdouts_rate():
    """A tenth are held out. The offer raises the rate from 3% to 9%."""
    held_out = EVERYONE % 10 == 0
    paid = np.where(held_out, 3, 9) > EVERYONE // 10 % 100
    found = HoldoutWeights(held_out * 10.0).unless_too_few(paid)
    assert (found.offered, found.warnings, found.weights.all()) == (3600, (), True)
    assert np.average(paid, weights=found.weights) == pytest.approx(0.03, rel=0.06)


def test_players_who_got_an_offer_late_count_for_the_days_before_it():
    """All who had not paid by the middle of the horizon got it, and it trebled their pace."""
    random = np.random.default_rng(0)
    before = random.random(SIZE) < 0.05
    ever = before | (random.random(SIZE) < 0.15)
    weights = censored_weights(np.full(SIZE, 0.5), before, ever)
    assert np.average(ever, weights=weights) == pytest.approx(1 - 0.95**2, rel=0.1)


def test_the_correlation_within_circles_is_measured():
    random, circle = np.random.default_rng(0), EVERYONE // 4
    outcome = random.normal(size=SIZE)[circle] + random.normal(size=SIZE)
    assert circle_correlation(outcome, circle) == pytest.approx(0.5, abs=0.05)
    assert circle_correlation(outcome, EVERYONE) is None


@pytest.mark.parametrize(("weight", "rate"), [(1, 0.167), (50, 0.125)])
def test_a_level_that_rests_on_few_stand_ins_leans_on_earlier_cut_offs(weight, rate):
    """The latest 5,000 players pay at 20%, and as many a horizon before them at 10%."""
    latest = np.arange(5000 // weight) % 5 == 0
    labels = np.r_[latest, np.arange(5000) % 10 == 0]
    is_latest, scores = np.arange(len(labels)) < len(latest), np.zeros(len(labels))
    weights = np.where(is_latest, weight, 1.0)
    fitted, _ = Calibration.learn(scores, labels, weights).levelled(
        scores, labels, weights, np.where(is_latest, 0, 14), 14
    )
    assert fitted.probabilities(np.zeros(1))[0] == pytest.approx(rate, abs=0.005)
