"""Features mean the same at a launch as later, or are unknown."""

import numpy as np
import polars as pl
import pytest

from gamepay_cli import api
from tests.games import JUDGED, START, TRAINED, at, written

OF_TIES = ["close_pace", "close_pace_change", "close_play_share", "close_per_day_login"]


def test_ties_who_all_play_alike_say_nothing_of_how_many_they_are(gamepay, tmp_path):
    """Half play only in one window and half only in the next, in which some of the first pay."""
    random, ids = np.random.default_rng(0), np.arange(900)
    days = np.concatenate([np.where(ids % 2, 28, 14) + day for day in (0, 0.5, 4, 13)])
    pairs = (900 * random.random((2, 6000)) ** 2).astype(int)
    tables = {
        "events": pl.DataFrame({"player_id": np.tile(ids, 4), "time": at(days), "event": "login"}),
        "friends": pl.DataFrame({"player_id": pairs[0], "friend_id": pairs[1], "time": START}),
        "payments": pl.DataFrame({"player_id": ids[:200:2], "time": at([30] * 100)}),
    }
    gamepay("ingest", written(tables, tmp_path / "exports"))
    for day in (TRAINED, JUDGED):
        gamepay("build-graph", "--as-of", day, "--window", 14, "--relation", "friends")
        gamepay("features", "--as-of", day)
        features = api.load_features(as_of=day)
        assert features["close_ties"].n_unique() > 20
        assert features[OF_TIES].unique().rows() == [(0, 0, 0, 1)]


@pytest.mark.parametrize(("window", "trend"), [(28, 0), (56, None)])
def test_a_trend_is_unknown_until_the_logs_cover_its_window(gamepay, tmp_path, window, trend):
    events = pl.DataFrame({"player_id": "ann", "time": at(range(28))})
    gamepay("ingest", written({"events": events}, tmp_path / "exports"))
    gamepay("features", "--target", "churn", "--as-of", TRAINED, "--window", window)
    assert api.load_features(as_of=TRAINED, target="churn")["trend"].to_list() == [trend]


def shop_game(renamed):
    """Only visits to the shop tell who will pay. From day 28 on, a new version may rename them."""
    random, ids = np.random.default_rng(0), np.arange(4000)
    keen = random.random(len(ids)) < 0.3
    logins, visits = np.repeat(ids, 12), np.repeat(ids, random.poisson(np.where(keen, 24, 2)))
    days = random.uniform(0, 56, len(logins) + len(visits))
    names = np.array(["login"] * len(logins) + ["shop"] * len(visits), "U8")
    names[(names == "shop") & (days >= 28) & renamed] = "store"
    events = {"player_id": np.concatenate([logins, visits]), "time": at(days), "event": names}
    paid_on = random.exponential(np.where(keen, 80, 2000))
    payments = {"player_id": ids[paid_on < 56], "time": at(paid_on[paid_on < 56])}
    return {"events": pl.DataFrame(events), "payments": pl.DataFrame(payments)}


@pytest.mark.parametrize("renamed", [False, True])
def test_a_renamed_event_loses_its_weight(gamepay, tmp_path, renamed):
    """Or nobody would seem to visit the shop any more, and hardly anybody to be about to pay."""
    gamepay("ingest", written(shop_game(renamed), tmp_path / "exports"))
    backtest = api.run(window=14, as_of=JUDGED)["evaluation"]
    moved = api.train(as_of=TRAINED)["moved"]
    assert ("count_shop" in moved) if renamed else moved == []
    assert backtest["expected_positives"] == pytest.approx(backtest["positives"], rel=0.3)
    assert backtest["auc"] > 0.75


def test_payments_that_start_late_are_named_as_the_cause(gamepay, tmp_path):
    game = shop_game(renamed=False)
    game["payments"] = game["payments"].filter(pl.col("time") >= at([14])[0])
    exports = written(game, tmp_path / "exports")
    refusal = gamepay("run", exports, "--window", 14, "--as-of", JUDGED, code=3).message
    assert "`payments`" in refusal and "--quiet-days 2025-01-01..2025-01-14" in refusal
