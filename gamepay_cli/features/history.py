"""Each player's whole history in one row, which rolls forward a day at a time.

Everything in it is a whole number, a first or a last, so it has the same bits however many steps
it was reached in.
"""

from collections.abc import Sequence
from datetime import date

import numpy as np
from numpy.typing import NDArray

from gamepay_cli.compiled.jit import kernel
from gamepay_cli.features.blocks.play import HALF_LIVES, NAME_HALF_LIFE
from gamepay_cli.features.rollups import (
    DAY,
    EPOCH,
    ITEM,
    NEVER,
    Rollup,
    as_table,
    cells_of,
    is_later,
    packed,
)
from gamepay_cli.graph.csr import Array, frozen
from gamepay_cli.graph.numbering import Codes, Numbering
from gamepay_cli.periods import midnight, shift

_ONE = 1 << 16
"""A faded count is kept in these parts of one."""
_LONGEST_GAP = 2000
_DAY_DECAY, _NAME_DECAY = (
    0.5 ** (np.arange(_LONGEST_GAP + 1) / np.array(half_lives)[..., None])
    for half_lives in (HALF_LIVES, NAME_HALF_LIFE)
)
"""For each half-life, what is left of one after each number of days."""
_FADED_DAYS = [f"faded_days_{days}" for days in HALF_LIVES]
_COUNTERS = ("first_day", "last_time", "level_time", "days", *_FADED_DAYS)
TALLY = np.dtype([("name", "<i4"), ("last_day", "<i4"), ("count", "<i8"), ("faded", "<i8")])
"""What a history's `items` hold for each of a player's event names."""


class History:
    """Some players' running totals, and a tally for each cell, which is a player and a name.

    A faded count is as it stood on the last day that added to it. Callers give each row's player
    and each item's cell, or -1 to pass it over.
    """

    def __init__(self, players: int, cells: int) -> None:
        self._counters = np.zeros((len(_COUNTERS), players), np.int64)
        self.columns: dict[str, Array] = dict(zip(_COUNTERS, self._counters, strict=True))
        self.columns["level"] = np.full(players, np.nan)
        self.columns["last_time"][:] = self.columns["level_time"][:] = NEVER
        self.tallies = np.zeros(cells, TALLY)

    def resume(self, stored: Rollup, players: Codes, cells: Array) -> None:
        """Start from a piece of a stored history."""
        rows = np.flatnonzero(players >= 0)
        for name, values in self.columns.items():
            values[players[rows]] = stored.column(name)[rows]
        _resume_tallies(cells, stored.items(TALLY)[1], self.tallies)

    def add(self, day: Rollup, players: Codes, cells: Array) -> None:
        """Add a roll-up that is no older than those before it."""
        times, level_times, levels = map(day.column, ("last_time", "level_time", "level"))
        totals = self._counters, self.columns["level"]
        _add_day(frozen(players, np.int32), (times, level_times, levels), _DAY_DECAY, totals)
        _add_items(cells, day.items(ITEM)[1], (day.day - EPOCH).days, _NAME_DECAY, self.tallies)

    def at(self, as_of: date, names: Sequence[str]) -> dict[str, Array]:
        """Each player's columns at a cut-off, where the cells are `Rollup.grid_cells`.

        NaN stands for never.
        """
        cutoff, columns = int(midnight(as_of).timestamp()) * 1_000_000, self.columns
        today, has_played = cutoff // DAY, columns["days"] > 0
        idle = (today - 1 - columns["last_time"] // DAY).clip(0, _LONGEST_GAP)
        grid = self.tallies.reshape(len(names) + 1, len(idle))
        found = {
            "level": columns["level"],
            "level_time": columns["level_time"],
            "recency": np.where(has_played, (cutoff - columns["last_time"]) / DAY, np.nan),
            "first_played": np.where(has_played, today - columns["first_day"], np.nan).astype("f"),
            "days_played_ever": columns["days"].astype(np.int32),
            "events_ever": grid["count"].sum(0, np.float64),
        }
        for name, decay in zip(_FADED_DAYS, _DAY_DECAY, strict=True):
            found[name] = (columns[name] * decay[idle] / _ONE).astype(np.float32)
        for name, tallies in zip(names, grid, strict=False):
            since, ever = today - tallies["last_day"], tallies["count"].astype(np.float32)
            faded = tallies["faded"] * _NAME_DECAY.take(since - 1, mode="clip") / _ONE
            found[f"ever:{name}"], found[f"faded:{name}"] = ever, faded.astype(np.float32)
            found[f"days_without_{name}"] = np.where(ever > 0, since.astype("f"), np.nan)
        return found


def rolled(earlier: Sequence[Rollup], days: Sequence[Rollup]) -> Rollup:
    """The history to store after some later days' roll-ups, in rising order.

    `earlier` holds pieces of the history before them, with no player in two.
    """
    both, numbering = [*earlier, *days], Numbering()
    codes = [numbering.add(rollup.ids) for rollup in both]
    ids, places = numbering.in_order()
    players, names = list(map(places.take, codes)), sorted({x for one in both for x in one.names})
    kinds, owners, slots = [TALLY] * len(earlier) + [ITEM] * len(days), [], []
    for rollup, rows, kind in zip(both, players, kinds, strict=True):
        lengths, items = rollup.items(kind)
        owners.append(rows.repeat(lengths))
        slots.append(rollup.slots(names).take(items["name"]))
    width = max(1, len(names))
    keys, cells = cells_of(np.concatenate(owners), len(ids), np.concatenate(slots), width)
    history, pieces = History(len(ids), len(keys)), np.split(cells, np.cumsum([*map(len, slots)]))
    for rollup, rows, kind, of_items in zip(both, players, kinds, pieces, strict=False):
        (history.resume if kind is TALLY else history.add)(rollup, rows, of_items)
    history.tallies["name"] = keys % width
    tallies = packed(history.tallies, keys // width, len(ids))
    return Rollup(
        as_table(ids, {**history.columns, "items": tallies}), names, shift(days[-1].day, 1)
    )


@kernel
def _add_day(
    players: Array,
    rows: tuple[Array, Array, Array],
    decay: NDArray[np.float64],
    totals: tuple[Array, Array],
) -> None:
    (times, level_times, levels), (counters, kept_levels) = rows, totals
    first, last, level_time, days = counters[0], counters[1], counters[2], counters[3]
    for row, player in enumerate(players):
        if player < 0:
            continue
        gap = min(times[row] // DAY - last[player] // DAY, _LONGEST_GAP)
        if gap:  # A large day comes in several roll-ups.
            first[player] = first[player] if days[player] else times[row] // DAY
            days[player] += 1
            for kind in range(len(decay)):
                faded = np.int64(counters[4 + kind, player] * decay[kind, gap])
                counters[4 + kind, player] = faded + _ONE
        last[player] = max(last[player], times[row])
        if is_later(level_times[row], levels[row], level_time[player], kept_levels[player]):
            level_time[player], kept_levels[player] = level_times[row], levels[row]


@kernel
def _resume_tallies(cells: Array, stored: Array, tallies: Array) -> None:
    """The names that share a cell add up their counts."""
    for item, cell in enumerate(cells):
        if cell >= 0:
            tally = tallies[cell]
            tally["last_day"], tally["faded"] = stored[item]["last_day"], stored[item]["faded"]
            tally["count"] += stored[item]["count"]


@kernel
def _add_items(cells: Array, items: Array, day: int, decay: Array, tallies: Array) -> None:
    for item, cell in enumerate(cells):
        if cell >= 0:
            tally, count = tallies[cell], items[item]["count"]
            left = decay[min(max(day - tally["last_day"], 0), _LONGEST_GAP)]
            tally["last_day"], tally["faded"] = day, np.int64(tally["faded"] * left) + count * _ONE
            tally["count"] += count
