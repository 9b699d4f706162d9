"""The history that rolls forward, against going through every row."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gamepay_cli.features.behavior import behavior
from gamepay_cli.features.history import rolled
from gamepay_cli.features.rollups import Rollup, roll_up
from gamepay_cli.schemas import TABLES
from tests.games import small_game, written

CUTOFF = datetime(2025, 3, 1, tzinfo=UTC)
EVENTS = st.tuples(st.sampled_from("abc"), st.integers(1, 40), st.sampled_from(["raid", "shop"]))
"""A player, so many days before the cut-off, and a name."""


def daily_rollups(events):
    schema = TABLES["events"].fields
    for ago in sorted({ago for _, ago, _ in events}, reverse=True):
        time = CUTOFF - timedelta(ago, hours=-6)
        rows = [{"player_id": p, "time": time, "event": e} for p, own, e in events if own == ago]
        ((rollup, names),) = roll_up(
            pl.DataFrame(rows, schema), pl.DataFrame([], schema), [time.date()]
        )
        yield Rollup(rollup, list(names), time.date())


@settings(max_examples=25)
@given(st.lists(EVENTS, min_size=1, max_size=15), st.integers(1, 8))
def test_any_path_gives_the_same_history_and_it_is_that_of_the_rows(events, first_step):
    days = list(daily_rollups(events))
    history = rolled([], days[:first_step])
    if days[first_step:]:
        in_steps = rolled([history], days[first_step:])
        assert pl.DataFrame(in_steps.table).equals(pl.DataFrame(rolled([], days).table))
    asked = pl.Series(list("abd")), ["shop"], date(2025, 3, 1), 40
    found = behavior(days, [history], *asked)
    assert found.equals(behavior(days, [], *asked))
    found = found.filter(pl.col("player_id") != "c").fill_null(np.nan)
    for row, player in enumerate("abd"):
        played = {ago for who, ago, _ in events if who == player}
        shopped = [ago for who, ago, name in events if (who, name) == (player, "shop")]
        expected = {
            "days_played_ever": len(played),
            "first_played": max(played, default=np.nan),
            "recency": min(played, default=40.25) - 0.25,
            "faded_days_10": sum(0.5 ** ((ago - 1) / 10) for ago in played),
            "events_ever": sum(who == player for who, _, _ in events),
            "ever:shop": len(shopped),
            "faded:shop": sum(0.5 ** ((ago - 1) / 7) for ago in shopped),
            "days_without_shop": min(shopped, default=np.nan),
        }
        own = {name: found[name][row] for name in expected}
        assert own == pytest.approx(expected, abs=1e-3, nan_ok=True)


def test_a_history_is_stored_only_when_the_last_one_ends_before_the_window(gamepay):
    gamepay("ingest", written(small_game(), Path("game")))

    def histories_after(day):
        for command in "build-graph", "features":
            gamepay(command, "--as-of", day, "--window", 7)
        return sorted(path.parent.name for path in Path().glob("*/rollups/*/history.json"))

    assert histories_after("2025-01-08") == []
    assert histories_after("2025-01-20") == histories_after("2025-01-27") == ["2025-01-20"]
    assert histories_after("2025-01-28") == ["2025-01-20", "2025-01-28"]
