"""A day's raw rows summed per player and event name, so that later nights need not read them."""

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from gamepay_cli.graph.csr import offsets_of
from gamepay_cli.graph.numbering import number_ids

UNNAMED = "unnamed"
NEVER = np.iinfo(np.int64).min
PER_NAME = ("name", "count", "sum", "max")


def roll_up(events: pl.DataFrame, matches: pl.DataFrame) -> tuple[pa.Table, dict[str, int]]:
    """One row per player, sorted by id, and how often each event name occurred.

    The PER_NAME columns are lists, with an item for each of the player's event names; `name` is its
    position among the day's names. Times are in microseconds, and NaN is an unknown number.
    """
    seen = pl.concat([events["player_id", "time"], matches["player_id", "time"]])
    ids, present = number_ids(seen["player_id"])
    names, name_codes = number_ids(events["event"].fill_null(UNNAMED))
    count, times = len(ids), seen["time"].to_physical().to_numpy()
    players, slots = present[: events.height], max(1, len(names))
    keys, cells = np.unique(players.astype(np.int64) * slots + name_codes, return_inverse=True)
    values = events["value"].to_numpy()
    per_name = (
        (keys % slots).astype(np.int32),
        np.bincount(cells).astype(np.int32),
        _sums(cells, len(keys), values),
        maxima(cells, len(keys), values, np.nan),
    )
    offsets = pa.array(offsets_of(np.bincount(keys // slots, minlength=count)), pa.int32())
    levels = latest_levels(players, count, times[: events.height], events["level"].to_numpy())
    columns = {
        "player_id": ids.to_arrow(),
        "last_time": maxima(present, count, times, NEVER),
        "duration": _sums(players, count, events["duration"].to_numpy()),
        **dict(zip(("level", "level_time"), levels, strict=True)),
        **{
            name: pa.ListArray.from_arrays(offsets, items)
            for name, items in zip(PER_NAME, per_name, strict=True)
        },
    }
    return pa.table(columns), dict(zip(names, np.bincount(name_codes).tolist(), strict=True))


def latest_levels(
    groups: NDArray[Any], count: int, times: NDArray[np.int64], levels: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Each group's last known level and its time. Of two at one instant, the higher counts."""
    known = np.flatnonzero(~np.isnan(levels))
    groups, times, levels = groups[known], times[known], levels[known]
    latest = maxima(groups, count, times, NEVER)
    last = times == latest[groups]
    return maxima(groups[last], count, levels[last], np.nan), latest


def maxima(groups: NDArray[Any], count: int, values: NDArray[Any], empty: float) -> NDArray[Any]:
    """Each group's greatest value, passing over NaN."""
    result = np.full(count, empty, values.dtype)
    greater = np.fmax if values.dtype.kind == "f" else np.maximum
    greater.at(result, groups, values)
    return result


def _sums(groups: NDArray[Any], count: int, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Adds in rising order of value, so that the order of the rows cannot change the last bit."""
    known = np.flatnonzero(~np.isnan(values))
    if (values[known] != values[known].round()).any():
        known = known[np.argsort(values[known])]
    return np.bincount(groups[known], values[known], count).astype(np.float64)
