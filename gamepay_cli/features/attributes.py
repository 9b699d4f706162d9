"""The columns of `players` as they stood at a cut-off."""

import re
from datetime import date

import numpy as np
import polars as pl

from gamepay_cli.graph.numbering import positions
from gamepay_cli.periods import midnight
from gamepay_cli.schemas import TABLES, TIME

_CHANGING_WORDS = re.compile(
    r"(?:^|[\W_])(?:last|latest|current|total|lifetime|ltv|level|lvl|xp|exp|rank|score|balance|"
    r"gold|gems|coins|vip|tier|spend|spent|revenue|purchases?|paid|payer|paying|premium|"
    r"subscribed|subscriber|churn|churned|active|status|sessions|wins|playtime|count|updated)"
    r"(?:$|[\W_])"
)
_LATE_SHARE = 0.01


def attribute_names(players: pl.DataFrame) -> list[str]:
    names = set(players.columns) - set(TABLES["players"].fields)
    return sorted(name for name in names if players[name].null_count() < players.height)


def attributes_at(players: pl.DataFrame, ids: pl.Series) -> pl.DataFrame:
    """A row for each id: every attribute's latest known value, as text.

    `players` holds the rows from before the cut-off. An undated row is older than any dated one,
    and of two values that are equally new the one that sorts last is taken.
    """
    found = positions(players["player_id"], ids)
    rows = players.filter(found >= 0)
    found = found[found >= 0]
    has_repeats = np.bincount(found).max(initial=0) > 1
    columns = {}
    for name in attribute_names(players):
        values = pl.DataFrame({"row": found, "time": rows["time"], "value": rows[name]})
        values = values.drop_nulls("value")
        if has_repeats:
            values = values.sort("row", "time", "value")
            values = values.filter(pl.col("row").ne_missing(pl.col("row").shift(-1)))
        source = np.full(len(ids), values.height)
        source[values["row"].to_numpy()] = np.arange(values.height)
        columns[name] = values["value"].extend_constant(None, 1).gather(source)
    return pl.DataFrame(columns)


def typed(text: pl.Series) -> pl.Series:
    """Numbers or UTC times if all of the values are; otherwise the text."""
    first = text.drop_nulls().head(1)
    for read in (_numbers, _times):
        if read(first).null_count() == 0:
            values = read(text)
            if values.null_count() == text.null_count():
                return values
    return text


def _numbers(text: pl.Series) -> pl.Series:
    numbers = text.cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite().fill_null(True), None)


def _times(text: pl.Series) -> pl.Series:
    """ISO dates and times, to the day."""
    return text.str.head(10).str.to_date("%Y-%m-%d", strict=False).cast(TIME)


def days_since(times: pl.Series, as_of: date) -> pl.Series | None:
    """Days from each time to the cut-off, or None for a column that was written after it.

    In a column such as the last login, even a blank in place of a later date tells the future.
    """
    days = (midnight(as_of) - times).dt.total_days()
    is_late = (days <= 0).fill_null(False)
    if is_late.sum() > _LATE_SHARE * days.count():
        return None
    return days.set(is_late, None)


def changing_columns(players: pl.DataFrame) -> dict[str, str]:
    """The undated attributes that look as if they change over time, each with the sign of it."""
    undated = players.filter(pl.col("time").is_null())
    repeated = undated.filter(pl.col("player_id").is_duplicated())
    signs = {}
    for name in attribute_names(undated):
        pairs = pl.DataFrame({"id": repeated["player_id"], "value": repeated[name]})
        if pairs.drop_nulls().unique()["id"].is_duplicated().any():
            signs[name] = "some players have two values"
        elif _CHANGING_WORDS.search(name.lower()):
            signs[name] = "going by its name"
    return signs
