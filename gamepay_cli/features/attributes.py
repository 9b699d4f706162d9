"""The columns of `players` as they stood at a cut-off."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from gamepay_cli.graph.numbering import positions
from gamepay_cli.periods import midnight, shift
from gamepay_cli.schemas import TABLES, TIME

_TYPED_SHARE = 0.8


@dataclass(frozen=True)
class Attributes:
    columns: list[pl.Series]
    left_out: list[str]
    """Those that hold dates after the cut-off."""


def typed_attributes(
    players: pl.DataFrame, ids: pl.Series, as_of: date, fixed: Collection[str] = ()
) -> Attributes:
    """A row for each id. A time becomes the days since it, and a numeric level is no attribute."""
    columns, left_out = [], []
    for text in attributes_at(players, ids):
        values = typed(text, as_of)
        if values.dtype != pl.Datetime:
            if text.name != "level" or values.dtype == pl.String:
                columns.append(values)
            continue
        days = (midnight(as_of) - values).dt.total_days()
        # In a column like the last login, even a blank in place of a later date tells the future.
        if (days <= 0).any() and text.name not in fixed:
            left_out.append(text.name)
        else:
            columns.append(days.alias(f"days_since_{text.name}"))
    return Attributes(columns, left_out)


def stated_levels(active: pl.DataFrame, players: pl.DataFrame) -> pl.Series:
    """Each level from `events` or from `players`, whichever says it later."""
    if "level" not in players.columns:
        return active["level"]
    since = pl.coalesce("time", "known_at").alias("time")
    levels = pl.col("level").cast(pl.Float64, strict=False)
    rows = players.select("player_id", since, "known_at", levels)
    stated = (
        rows.filter(pl.col("level").is_finite())
        .sort("time", "known_at", "level")
        .unique("player_id", keep="last")
        .select("player_id", stated="level", stated_at=pl.col("time").to_physical())
    )
    is_newer = pl.col("level").is_null() | (pl.col("stated_at") > pl.col("level_time"))
    both = active["player_id", "level", "level_time"].join(
        stated, "player_id", "left", maintain_order="left"
    )
    return both.select(level=pl.when(is_newer).then("stated").otherwise("level")).to_series()


def attribute_names(players: pl.DataFrame) -> list[str]:
    names = set(players.columns) - set(TABLES["players"].fields)
    return sorted(name for name in names if players[name].null_count() < players.height)


def attributes_at(
    players: pl.DataFrame, ids: pl.Series, names: Sequence[str] | None = None
) -> pl.DataFrame:
    """A row for each id: the latest value of some attributes, or of all, as text.

    Of a player's dated rows the latest counts, of their undated ones the newest load's, and of
    those two the one that was loaded later. An empty text has cleared the value.
    """
    found = positions(players["player_id"], ids)
    has_repeats = np.bincount(found + 1)[1:].max(initial=0) > 1
    columns = {}
    for name in attribute_names(players) if names is None else names:
        rows = np.flatnonzero((found >= 0) & players[name].is_not_null().to_numpy())
        if has_repeats:
            rows = (
                players.select("time", "known_at", value=players[name], owner=found)
                .with_row_index("row")[rows]
                .with_columns(is_dated=pl.col("time").is_not_null())
                .sort("time", "known_at", "value")
                .unique(["owner", "is_dated"], keep="last")
                .sort("known_at", "is_dated")
                .unique("owner", keep="last")["row"]
                .to_numpy()
            )
        rows = rows[(players[name] != "").fill_null(False).to_numpy()[rows]]
        source = np.full(len(ids), players.height, np.uint32)
        source[found[rows]] = rows
        columns[name] = players[name].extend_constant(None, 1).gather(source)
    return pl.DataFrame(columns)


def typed(text: pl.Series, as_of: date) -> pl.Series:
    """Numbers or UTC times if nearly all values are, the others being unknown; else the text."""
    sample = text.drop_nulls()
    sample = sample.gather_every(1 + len(sample) // 5000)
    for read in (_numbers, _times):
        if read(sample).count() >= _TYPED_SHARE * len(sample):
            return _unix_times(read(text), as_of) if read is _numbers else read(text)
    return text


def _numbers(text: pl.Series) -> pl.Series:
    numbers = text.cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite().fill_null(True), None)


def _times(text: pl.Series) -> pl.Series:
    """ISO dates and times, to the day."""
    return text.str.head(10).str.to_date("%Y-%m-%d", strict=False).cast(TIME)


def _unix_times(numbers: pl.Series, as_of: date) -> pl.Series:
    """Times, to the day, if every number but 0 is one from 2000 to a few years ahead."""
    stated = numbers.set((numbers == 0).fill_null(False), None)
    first, last = (midnight(day).timestamp() for day in (date(2000, 1, 1), shift(as_of, 1000)))
    for per_second in (1, 1e3, 1e6):
        if stated.count() and stated.is_between(first * per_second, last * per_second).all():
            return (stated // (86_400 * per_second)).cast(pl.Int32).cast(pl.Date).cast(TIME)
    return numbers
