"""What each active player did in the window, from the daily roll-ups."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.features.rollups import NEVER, latest_levels, maxima
from gamepay_cli.graph.numbering import number_ids, positions
from gamepay_cli.periods import midnight

EVENT_PREFIXES = ("count_", "sum_", "max_")
_DAY = 86_400_000_000


def commonest_names(daily_counts: Iterable[Mapping[str, int]], limit: int) -> list[str]:
    totals: Counter[str] = Counter()
    for counts in daily_counts:
        totals.update(counts)
    return sorted(totals, key=lambda name: (-totals[name], name))[:limit]


def behavior(rollups: pl.DataFrame, names: Sequence[str], as_of: date, window: int) -> pl.DataFrame:
    """One row per player, sorted by id. `rollups` holds the window's days in rising order."""
    ids, players = number_ids(rollups["player_id"])
    count, cutoff = len(ids), int(midnight(as_of).timestamp()) * 1_000_000
    last_times = rollups["last_time"].to_numpy()
    days_ago = (cutoff - 1 - last_times) // _DAY
    counts = rollups["count"].to_numpy()
    level, level_time = latest_levels(
        players, count, rollups["level_time"].to_numpy(), rollups["level"].to_numpy()
    )
    columns = {
        "player_id": ids,
        "level": level,
        "level_time": level_time,
        "play_time": _totals(players, count, rollups["duration"].to_numpy()),
        "recency": (cutoff - maxima(players, count, last_times, NEVER)) / _DAY,
        **_calendar(players, count, days_ago, window),
        "events": _totals(players, count, counts).astype(np.int64),
        "recent_events": _totals(players, count, counts * _recent(days_ago, window)).astype(int),
        **_per_name(rollups, players, count, names),
    }
    return pl.DataFrame(columns, nan_to_null=True)


def with_earlier_levels(players: pl.DataFrame, rollups: pl.DataFrame) -> pl.DataFrame:
    """Take the levels in roll-ups from before the window into account too."""
    found = positions(rollups["player_id"], players["player_id"])
    rows = pl.concat(
        [players["level", "level_time"], rollups["level", "level_time"].filter(found >= 0)]
    )
    groups = np.concatenate([np.arange(players.height), found[found >= 0]])
    level, level_time = latest_levels(
        groups, players.height, rows["level_time"].to_numpy(), rows["level"].to_numpy()
    )
    return players.with_columns(level=pl.Series(level, nan_to_null=True), level_time=level_time)


def _calendar(
    players: NDArray[np.int32], count: int, days_ago: NDArray[np.int64], window: int
) -> dict[str, NDArray[np.int32]]:
    """Counts of the UTC dates on which a player was there; `days_ago` 0 is the window's last."""
    present = np.zeros((window, count), np.bool_)
    present[days_ago, players] = True
    half = window // 2
    later, earlier = present[:half], present[window - half :]
    return {
        "login_days": present.sum(0, np.int32),
        "recent_days": present[_recent(np.arange(window), window)].sum(0, np.int32),
        "trend": later.sum(0, np.int32) - earlier.sum(0, np.int32),
        "first_seen": (maxima(players, count, days_ago, 0) + 1).astype(np.int32),
    }


def _recent(days_ago: NDArray[np.int64], window: int) -> NDArray[np.bool_]:
    """The last quarter of the window."""
    return days_ago < max(1, window // 4)


def _per_name(
    rollups: pl.DataFrame, players: NDArray[np.int32], count: int, names: Sequence[str]
) -> dict[str, NDArray[Any]]:
    # No event has an empty name, so rows that stand for matches fall outside the vocabulary.
    codes = positions(rollups["event"].fill_null(""), pl.Series(names, dtype=pl.String))
    kept = np.flatnonzero(codes >= 0)
    cells, shape = codes[kept].astype(np.int64) * count + players[kept], (len(names), count)
    size = len(names) * count
    counts, sums, peaks = (rollups[name].to_numpy()[kept] for name in ("count", "sum", "max"))
    grids = (
        _totals(cells, size, counts).astype(np.int64).reshape(shape),
        _totals(cells, size, sums).reshape(shape),
        maxima(cells, size, peaks, np.nan).reshape(shape),
    )
    return {
        prefix + name: grid[position]
        for position, name in enumerate(names)
        for prefix, grid in zip(EVENT_PREFIXES, grids, strict=True)
    }


def _totals(groups: NDArray[Any], count: int, values: NDArray[Any]) -> NDArray[np.float64]:
    return np.bincount(groups, values, count).astype(np.float64, copy=False)
