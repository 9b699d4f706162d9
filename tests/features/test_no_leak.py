"""Nothing at or after a cut-off, and no order of rows, may reach what is computed for it."""

from datetime import UTC, datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from gamepay_cli.engine import features, rollups
from tests.games import JUDGED, QUICK, TODAY, small_game, stored, written

DAY = "2025-02-20"
CUTOFF = datetime(2025, 2, 20, tzinfo=UTC)


@pytest.fixture(scope="module")
def game():
    from gamepay_cli.simulator.config import GameConfig
    from gamepay_cli.simulator.game import simulate_tables

    tables = simulate_tables(GameConfig(players=600, days=60, seed=3))
    # Years of sign-ups would be stored as a thousand daily parts.
    lately = pl.selectors.datetime().clip(datetime(2025, 1, 1, tzinfo=UTC))
    return {name: rows.with_columns(lately) for name, rows in tables.items()}


@pytest.fixture
def snapshot_of(gamepay, tmp_path):
    def build(tables, name, relation="coplay"):
        gamepay("ingest", written(tables, tmp_path / name), "-w", f"w-{name}")
        gamepay("build-graph", "--as-of", DAY, "--relation", relation, "-w", f"w-{name}")
        gamepay("features", "--as-of", DAY, "-w", f"w-{name}")
        return [stored(part, DAY, f"w-{name}") for part in ("nodes", "edges", "features")]

    return build


def assert_same(first, second):
    for one, other in zip(first, second, strict=True):
        assert one.height > 0
        assert_frame_equal(one, other, check_exact=True)


def known_before_cutoff(frame):
    rows = frame.filter(pl.col("time").is_null() | (pl.col("time") < CUTOFF))
    times = pl.selectors.datetime()
    return rows.with_columns(pl.when(times < CUTOFF).then(times))


@pytest.mark.parametrize("relation", ["coplay", "guild", "friends"])
def test_deleting_later_rows_changes_nothing(game, snapshot_of, relation):
    earlier = {
        name: known_before_cutoff(frame) if "time" in frame.columns else frame
        for name, frame in game.items()
    }
    assert earlier["events"].height < game["events"].height
    assert_same(snapshot_of(game, "all", relation), snapshot_of(earlier, "cut", relation))


def test_shuffling_the_input_changes_nothing(game, snapshot_of):
    game = game | {"events": game["events"].with_columns(pl.col("value") / 7)}
    shuffled = {name: rows.sample(fraction=1, shuffle=True, seed=1) for name, rows in game.items()}
    assert_same(snapshot_of(game, "plain"), snapshot_of(shuffled, "shuffled"))


@pytest.mark.slow
def test_the_size_of_partitions_changes_nothing(game, snapshot_of, monkeypatch):
    whole = snapshot_of(game, "whole")
    monkeypatch.setattr(rollups, "RAW_ROWS_PER_TASK", 40)
    monkeypatch.setattr(rollups, "DAYS_PER_STEP", 11)
    monkeypatch.setattr(rollups, "_TASKS_HELD", 0)
    monkeypatch.setattr(features, "_SMALL_GRAPH", 0)
    monkeypatch.setattr(rollups, "ROLLUP_ROWS_PER_TASK", 1500)
    monkeypatch.setattr("gamepay_cli.workspace.ranges.ROW_GROUP_SIZE", 20)
    monkeypatch.setattr("gamepay_cli.workspace.tables.BYTES_PER_READ", 20_000)
    assert_same(whole, snapshot_of(game, "pieces"))


@pytest.mark.slow
def test_auc_is_at_chance_where_paying_is_a_coin_toss_that_changes_later_events(gamepay, tmp_path):
    game = small_game(4000, paying_needs_activity=False)
    backtest = gamepay("run", written(game, tmp_path / "coin"), "--json").json["evaluation"]
    assert backtest["new_payers"] > 200
    assert backtest["auc"] == pytest.approx(0.5, abs=0.05)
    assert backtest["verdict"] != "beats_rules"


@pytest.mark.slow
def test_later_rows_change_neither_the_model_nor_the_backtest_scores(gamepay, tmp_path):
    game, cutoff = small_game(), datetime(2025, 2, 12, tzinfo=UTC)
    earlier = game | {
        name: game[name].filter(pl.col("time") < cutoff)
        for name in ("events", "matches", "payments")
    }
    for name, tables in {"all": game, "cut": earlier}.items():
        gamepay(
            "run", written(tables, tmp_path / name), "--as-of", JUDGED, "-w", f"w-{name}", *QUICK
        )
    assert_same([stored("scores", JUDGED, "w-all")], [stored("scores", JUDGED, "w-cut")])


@pytest.mark.slow
def test_one_thread_and_two_give_identical_scores(gamepay_process, tmp_path):
    exports = written(small_game(), tmp_path / "exports")
    for threads in (1, 2):
        flags = ["--threads", threads, "-w", f"w{threads}", "--rounds", 2, "--consistency", 0.1]
        gamepay_process("run", exports, *flags, "--propagation-rate", 1)
    assert_same([stored("scores", TODAY, "w1")], [stored("scores", TODAY, "w2")])
