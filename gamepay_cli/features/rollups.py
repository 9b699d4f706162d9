"""A day's raw rows summed per player and event name, so that later nights need not read them."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.graph.numbering import number_ids

UNNAMED = "unnamed"
NEVER = np.iinfo(np.int64).min


def roll_up(events: pl.DataFrame, matches: pl.DataFrame) -> pl.DataFrame:
    """One row per player and event name, sorted by both. Times are in microseconds.

    A player's matches give one more row with no event name, which only says that they were there.
    """
    rows = pl.concat(
        [events.with_columns(pl.col("event").fill_null(UNNAMED)), matches["player_id", "time"]],
        how="diagonal",
    )
    ids, players = number_ids(rows["player_id"])
    names, name_codes = number_ids(rows["event"].head(events.height))
    slots = len(names) + 1
    keys = players.astype(np.int64) * slots
    keys[: events.height] += name_codes + 1
    keys, groups = np.unique(keys, return_inverse=True)
    count, times = len(keys), rows["time"].to_physical().to_numpy()
    values = rows["value"].to_numpy()
    level, level_time = latest_levels(groups, count, times, rows["level"].to_numpy())
    columns = {
        "player_id": ids.gather(keys // slots),
        "event": pl.concat([pl.Series([None], dtype=pl.String), names]).gather(keys % slots),
        "count": np.bincount(groups[: events.height], minlength=count),
        "sum": _sums(groups, count, values),
        "max": maxima(groups, count, values, np.nan),
        "duration": _sums(groups, count, rows["duration"].to_numpy()),
        "last_time": maxima(groups, count, times, NEVER),
        "level": level,
        "level_time": level_time,
    }
    return pl.DataFrame(columns, nan_to_null=True)


def name_counts(rollup: pl.DataFrame) -> dict[str, int]:
    """How often each event name occurred."""
    totals = rollup["event", "count"].drop_nulls().group_by("event").sum()
    return dict(sorted(totals.iter_rows()))


def maxima(groups: NDArray[Any], count: int, values: NDArray[Any], empty: float) -> NDArray[Any]:
    """Each group's greatest value, passing over NaN."""
    result = np.full(count, empty, values.dtype)
    greater = np.fmax if values.dtype.kind == "f" else np.maximum
    greater.at(result, groups, values)
    return result


def latest_levels(
    groups: NDArray[Any], count: int, times: NDArray[np.int64], levels: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Each group's last known level and its time. Of two at one instant, the higher counts."""
    known = np.flatnonzero(~np.isnan(levels))
    groups, times, levels = groups[known], times[known], levels[known]
    latest = maxima(groups, count, times, NEVER)
    last = times == latest[groups]
    return maxima(groups[last], count, levels[last], np.nan), latest


def _sums(groups: NDArray[Any], count: int, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Adds in rising order of value, so that the order of the rows cannot change the last bit."""
    known = np.flatnonzero(~np.isnan(values))
    if (values[known] % 1).any():
        known = known[np.argsort(values[known])]
    return np.bincount(groups[known], values[known], count).astype(np.float64)
