from pathlib import Path

import polars as pl
import pytest

from gamepay_cli.engine.monitor import drift, track_record
from gamepay_cli.engine.question import Question
from gamepay_cli.job import open_job
from gamepay_cli.settings import Settings
from tests.stages.short_game import copy_short_game


def asked_of(folder):
    with open_job(str(folder), write=False) as job:
        return Question(job, Settings())


@pytest.fixture
def workspace(gamepay, built_once):
    copy_short_game(built_once)
    return Path("gamepay-workspace")


def test_the_track_record_is_the_backtest_once_the_labels_are_in(gamepay, workspace):
    backtest = gamepay("evaluate", "--json").json
    (night,) = gamepay("status", "--json").json["track_record"]
    for name in ("as_of", "candidates", "new_payers", "auc"):
        assert night[name] == pytest.approx(backtest[name])
    assert "How past scores turned out" in gamepay("status").out


def test_a_column_that_changed_its_unit_is_named(gamepay, workspace):
    assert "age" not in drift(asked_of(workspace)).features.found.shifted
    ages = pl.read_parquet(workspace / "snapshots/2025-03-31/features.parquet")
    ages.select("player_id", pl.col("age") * 12, time=pl.lit("2025-03-30")).write_csv("months.csv")
    gamepay("ingest", "months.csv", "--table", "players")
    gamepay("features")
    features = gamepay("status", "--json").json["drift"]["features"]
    assert (features["reference"], features["shifted"][0]) == ("2025-03-25", "age")
    assert "most of all age" in gamepay("status").out


def test_a_refitted_model_is_no_shift_of_the_players(gamepay, workspace):
    gamepay("train", "--model", "logistic", "--as-of", "2025-03-25")
    gamepay("propagate", "--as-of", "2025-03-31")
    scores = drift(asked_of(workspace)).scores
    assert (str(scores.reference), scores.found.shifted) == ("2025-03-25", False)


def test_missing_and_damaged_snapshots_are_left_out(workspace, tmp_path):
    for name in ("features", "scores"):
        Path(workspace, f"snapshots/2025-03-25/{name}.parquet").write_bytes(b"")
    for folder in (workspace, tmp_path / "empty"):
        assert drift(asked_of(folder)).scores is None
        assert track_record(asked_of(folder)) == []
