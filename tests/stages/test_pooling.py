"""Long logs: earlier cut-offs are stored and reused, and the verdict rests on several."""

from pathlib import Path

import pytest

from gamepay_cli import api
from gamepay_cli.engine import features
from gamepay_cli.simulator.config import GameConfig
from gamepay_cli.simulator.game import simulate_tables
from tests.games import TRAINED, small_game, written


@pytest.mark.slow
def test_long_logs_are_pooled_judged_thrice_and_reused(gamepay, monkeypatch):
    logs = written(simulate_tables(GameConfig(1500, days=84, seed=3)), Path("logs"))
    flags = "--window", 7, "--horizon", 7
    result = gamepay("run", logs, *flags, "--json").json
    backtest, (low, high) = result["evaluation"], result["expected_interval"]
    assert low < result["expected_positives"] < high
    assert len(backtest["judged_at"]) == 3
    assert backtest["verdict_text"].startswith("Over 3 periods")
    assert len(backtest["lcfm"]["graph_gain"]["interval"]) == 2
    assert len(gamepay("train", "--json").json["pooled"]) > 12

    newcomers = gamepay("run", "--newcomers", 3, "--horizon", 7, "--target", "churn", "--json").json
    assert len(newcomers["evaluation"]["judged_at"]) > 1

    gamepay("prune", "--keep-days", 1)
    monkeypatch.setattr(features, "_known_at", None)  # Building any features would now fail.
    assert gamepay("train", "--seed", 0, "--ignore-attribute", "gender", "--json").json["built"]


def test_a_very_large_game_learns_from_a_sample_and_scores_everyone(gamepay, tmp_path, monkeypatch):
    gamepay("ingest", written(small_game(7000), tmp_path / "exports"))
    whole, everyone = gamepay("run", "--json").json["evaluation"], api.train(as_of=TRAINED)
    monkeypatch.setattr("gamepay_cli.models.cohort._ENOUGH_PLAYERS", 3000)
    monkeypatch.setattr("gamepay_cli.models.cohort._ENOUGH_OF_THE_RARER", 100)
    thinned = gamepay("run", "--force", "--json").json["evaluation"]
    sample = api.train(as_of=TRAINED)
    assert sample["validation"]["players"] == pytest.approx(3000, rel=0.1)
    assert sample["candidates"] == everyone["candidates"] > 5000
    assert sample["positives"] == everyone["positives"]
    assert thinned["candidates"] == whole["candidates"]
    assert thinned["expected_positives"] == pytest.approx(whole["expected_positives"], rel=0.2)
