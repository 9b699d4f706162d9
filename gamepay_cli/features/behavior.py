"""What each player did, from the window's roll-ups and the history."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from gamepay_cli.features.blocks.play import EVENT_PREFIXES
from gamepay_cli.features.history import TALLY, History
from gamepay_cli.features.rollups import ITEM, VALUE, Rollup
from gamepay_cli.graph.csr import Array
from gamepay_cli.graph.numbering import Codes, Numbering

PER_EVENT = pl.selectors.starts_with(*EVENT_PREFIXES, "ever:", "faded:", "days_without_")


def commonest_names(daily_counts: Iterable[Mapping[str, int]], limit: int) -> list[str]:
    totals: Counter[str] = Counter()
    for counts in daily_counts:
        totals.update(counts)
    return sorted(totals, key=lambda name: (-totals[name], name))[:limit]


def behavior(
    days: Sequence[Rollup],
    earlier: Sequence[Rollup],
    buyers: pl.Series,
    names: Sequence[str],
    as_of: date,
    window: int,
) -> pl.DataFrame:
    """A row for each buyer and each player of the window's days, sorted by id.

    `earlier` holds the pieces of a history. It is rolled on through the days from its end.
    """
    numbering = Numbering()
    codes = [numbering.add(day.ids) for day in days]
    numbering.add(buyers)
    ids, places = numbering.in_order()
    count, places = len(ids), np.append(places, np.int32(-1))
    history, totals = History(count, count * (len(names) + 1)), _Window(count, names, window)
    for piece in earlier:
        players = places[numbering.find(piece.ids)]
        history.resume(piece, players, piece.grid_cells(piece.items(TALLY), players, count, names))
    for day, players in zip(days, map(places.take, codes), strict=True):
        cells = totals.add(day, players, (as_of - day.day).days - 1)
        if not any(day.day < piece.day for piece in earlier):
            history.add(day, players, cells)
    columns = {"player_id": ids, **totals.columns(), **history.at(as_of, names)}
    columns["recency"] = np.nan_to_num(columns["recency"], nan=window)
    first_seen = pl.when(pl.col("login_days") > 0).then("first_seen")
    return pl.DataFrame(columns, nan_to_null=True).with_columns(first_seen)


class _Window:
    """Some players' totals over the window. Names without columns share a grid's last row."""

    def __init__(self, count: int, names: Sequence[str], window: int) -> None:
        self._names, self._recent_days = names, max(1, window // 4)
        self._present, self._play_time = np.zeros((window, count), np.bool_), np.zeros(count)
        self._recent_events, shape = np.zeros(count, np.int64), (len(names) + 1, count)
        self._grids = np.zeros(shape, np.int64), np.zeros(shape), np.full(shape, np.nan)

    def add(self, day: Rollup, players: Codes, days_ago: int) -> Array:
        """Add a roll-up, of the window's last day if `days_ago` is 0. Returns its items' cells."""
        counts, sums, peaks = (grid.reshape(-1) for grid in self._grids)
        self._present[days_ago, players] = True
        np.add.at(self._play_time, players, day.column("duration"))
        items, values = day.items(ITEM), day.items(VALUE, "values")
        cells, valued = (
            day.grid_cells(x, players, len(self._play_time), self._names) for x in (items, values)
        )
        events = items[1]["count"].astype(np.int64)
        np.add.at(counts, cells, events)
        np.add.at(sums, valued, values[1]["sum"].copy())
        np.fmax.at(peaks, valued, values[1]["max"].copy())
        if days_ago < self._recent_days:
            np.add.at(self._recent_events, players.repeat(items[0]), events)
        return cells

    def columns(self) -> dict[str, Any]:
        present, window = self._present, len(self._present)
        later, earlier = present[: window // 2], present[window - window // 2 :]
        return {
            "play_time": self._play_time,
            "login_days": present.sum(0, np.int32),
            "recent_days": present[: self._recent_days].sum(0, np.int32),
            "trend": later.sum(0, np.int32) - earlier.sum(0, np.int32),
            "first_seen": (window - present[::-1].argmax(0)).astype(np.int32),
            "events": self._grids[0].sum(0),
            "recent_events": self._recent_events,
            **{
                prefix + name: grid[slot]
                for slot, name in enumerate(self._names)
                for prefix, grid in zip(EVENT_PREFIXES, self._grids, strict=True)
            },
        }
