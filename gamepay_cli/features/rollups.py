"""A day's raw rows summed per player and event name, so that later nights need not read them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from gamepay_cli.compiled.jit import inlined, kernel
from gamepay_cli.features.block import UNNAMED
from gamepay_cli.graph.csr import Array, frozen, offsets_of
from gamepay_cli.graph.numbering import Codes, buckets, number_ids

NEVER = np.iinfo(np.int64).min
ITEM = np.dtype([("name", "<i4"), ("count", "<i4")])
VALUE = np.dtype([("name", "<i4"), ("sum", "<f8"), ("max", "<f8")])
DAY = 86_400_000_000
EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Rollup:
    """Some rows of a day's roll-up or of a history, sorted by id."""

    table: pa.Table
    names: Sequence[str]
    """All of its event names. An item's `name` is a position among them."""
    day: date
    """The day of a roll-up, or the first day that a history lacks."""

    @property
    def ids(self) -> pl.Series:
        return pl.Series("player_id", self.table["player_id"], pl.String)

    def column(self, name: str) -> Array:
        values = pl.Series(self.table[name]).to_numpy()
        return frozen(values, values.dtype)

    def items(self, kind: np.dtype[Any], column: str = "items") -> tuple[Array, Array]:
        """Each row's count of items, and the items."""
        if not len(self.table):
            return np.zeros(0, np.int64), frozen(np.zeros(0, kind), kind)
        chunks = self.table[column].cast(pa.large_binary())
        rows = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        _, offsets, data = rows.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(rows) + 1, 8 * rows.offset)
        items = frozen(np.frombuffer(memoryview(data)[bounds[0] : bounds[-1]], kind), kind)
        return np.diff(bounds) // kind.itemsize, items

    def slots(self, names: Sequence[str]) -> Codes:
        """Each of its names' position among others. One that they lack comes after them."""
        slot_of = {name: slot for slot, name in enumerate(names)}
        return np.array([slot_of.get(name, len(names)) for name in self.names], np.int32)

    def grid_cells(
        self, items: tuple[Array, Array], players: Codes, count: int, names: Sequence[str]
    ) -> Array:
        """Each item's place in a flat grid of `slots` by `count` players, or -1 for player -1."""
        lengths, cells = items[0], np.empty(len(items[1]), np.int64)
        owners = players.repeat(lengths)
        _place(owners, frozen(items[1]["name"], np.int32), self.slots(names), count, cells)
        return cells


@kernel
def _place(owners: Array, names: Array, slots: Array, count: int, cells: Array) -> None:
    for item, owner in enumerate(owners):
        cells[item] = slots[names[item]] * count + owner if owner >= 0 else -1


def roll_up(
    events: pl.DataFrame, matches: pl.DataFrame, days: Sequence[date]
) -> Iterator[tuple[pa.Table, dict[str, int]]]:
    """For each day, one row per player, sorted by id, and how often each event name occurred.

    `items` holds an ITEM for each of the player's event names, and `values` a VALUE for each that
    had any. Times are in microseconds, and NaN is an unknown number.
    """
    seen = pl.concat([events["player_id", "time"], matches["player_id", "time"]])
    ids, players = number_ids(seen["player_id"])
    names, name_codes = number_ids(events["event"].fill_null(UNNAMED))
    times = seen["time"].to_numpy().view(np.int64)
    numbers = [events[column].to_numpy() for column in ("value", "duration", "level")]
    for day in days:
        start = (day - EPOCH).days * DAY
        rows = np.flatnonzero((times >= start) & (times < start + DAY))
        of_events = rows[: np.searchsorted(rows, events.height)]
        day_ids, present = _dense(players.take(rows), len(ids))
        day_names, named = _dense(name_codes.take(of_events), len(names))
        columns = _totals(present, times.take(rows), named, *(x.take(of_events) for x in numbers))
        counts = dict(zip(names.gather(day_names), np.bincount(named).tolist(), strict=True))
        yield as_table(ids.gather(day_ids), columns), counts


def _dense(codes: Array, count: int) -> tuple[Array, Codes]:
    """The codes that occur, in order, and each row's position among them."""
    occurs = np.zeros(count, np.bool_)
    occurs[codes] = True
    return np.flatnonzero(occurs), (occurs.cumsum(dtype=np.int32) - 1).take(codes)


def _totals(
    present: Array, times: Array, names: Array, values: Array, durations: Array, levels: Array
) -> dict[str, Any]:
    """`present` and `times` go on past the events, with the rows of matches."""
    count, slots = int(present.max(initial=-1)) + 1, int(names.max(initial=0)) + 1
    players = present[: len(names)]
    last_time, level, level_time = (np.full(count, empty) for empty in (NEVER, np.nan, NEVER))
    _keep_latest(present, times, levels, (last_time, level, level_time))
    keys, cells = cells_of(players, count, names, slots)
    owners, items = keys // slots, np.empty(len(keys), ITEM)
    items["name"], items["count"] = keys - owners * slots, np.bincount(cells)
    known, peaks = _in_rising_order(values), np.full(len(keys), -np.inf)
    np.maximum.at(peaks, cells[known], values[known])
    valued = np.flatnonzero(peaks > -np.inf)
    totals, timed = np.empty(len(valued), VALUE), _in_rising_order(durations)
    totals["name"], totals["max"] = items["name"][valued], peaks[valued]
    totals["sum"] = np.bincount(cells[known], values[known], len(keys))[valued]
    return {
        "last_time": last_time,
        "duration": np.bincount(players[timed], durations[timed], count).astype(np.float64),
        "level": level,
        "level_time": level_time,
        "items": packed(items, owners, count),
        "values": packed(totals, owners[valued], count),
    }


def _in_rising_order(values: NDArray[np.float64]) -> Array:
    """The rows that have a value, such that their order cannot change a sum's last bit."""
    known = np.flatnonzero(~np.isnan(values))
    stated = values[known]
    return known[np.argsort(stated)] if (stated != stated.round()).any() else known


@inlined
def is_later(time: int, level: float, kept_time: int, kept_level: float) -> bool:
    """Whether a level replaces the one that is kept. Of two at one instant, the higher counts."""
    return (level == level) & ((time > kept_time) | ((time == kept_time) & (level > kept_level)))


@kernel
def _keep_latest(
    players: Array, times: Array, levels: Array, latest: tuple[Array, Array, Array]
) -> None:
    last, kept, kept_at = latest
    for row, player in enumerate(players):
        last[player] = max(last[player], times[row])
        if row < len(levels) and is_later(times[row], levels[row], kept_at[player], kept[player]):
            kept[player], kept_at[player] = levels[row], times[row]


def as_table(ids: pl.Series, columns: dict[str, Any]) -> pa.Table:
    """Arrays go through polars, since pyarrow's own conversion would import pandas."""
    arrays = (x if isinstance(x, pa.Array) else pl.Series(x).to_arrow() for x in columns.values())
    return pa.Table.from_arrays([ids.to_arrow(), *arrays], ["player_id", *columns])


def packed(items: Array, owners: Array, count: int) -> pa.Array:
    """The bytes of some items for each of `count` rows. Parquet's lists take thrice as long.

    The items are in the order of the rows that own them.
    """
    offsets = offsets_of(np.bincount(owners, minlength=count)) * items.itemsize
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(items.view(np.uint8))]
    return pa.Array.from_buffers(pa.large_binary(), count, buffers)


def cells_of(
    players: Codes, count: int, names: Codes, slots: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The distinct values of `player * slots + name` in order, and each row's position in them."""
    by_name = buckets(names, np.arange(len(names), dtype=np.uint32), slots)[1]
    order = buckets(players.take(by_name), by_name, count)[1]
    keys, cells = np.empty(len(order) + 1, np.int64), np.empty(len(order), np.int64)
    return keys[: _number_runs(players.astype(np.int64) * slots + names, order, keys, cells)], cells


@kernel
def _number_runs(values: Array, order: Array, distinct: Array, codes: Array) -> int:
    count, previous = 0, -1
    for row in order:
        distinct[count] = values[row]
        count += values[row] != previous
        codes[row], previous = count - 1, values[row]
    return count
