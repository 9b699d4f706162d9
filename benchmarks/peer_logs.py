"""The peer pipeline's input: a made-up game's CSV files, read once into arrays by polars.

Of the ways tried with polars and DuckDB, this is the fastest. A player is their row of `players`.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

Columns = dict[str, np.ndarray]
DAY = 86_400
_TIMES = pl.selectors.by_name("time", "first_paid_at", "left_at", require_all=False)


@dataclass(frozen=True)
class Logs:
    """Times are in seconds. Events and matches are in the order of their days, as in the files."""

    players: pl.DataFrame
    names: list[str]
    events: Columns
    """`cell` is an event's place in a table of `names` by players."""
    matches: Columns
    payments: Columns
    guilds: Columns
    friends: Columns
    days: np.ndarray
    """Each logged day's first second."""
    played: np.ndarray
    """Whether a player played, for each of `days` and each player."""
    first_paid: np.ndarray
    first_dated: np.ndarray


def read(exports: Path) -> Logs:
    def scan(name: str, **types: pl.DataType | type[pl.DataType]) -> pl.LazyFrame:
        rows = pl.scan_csv(exports / f"{name}.csv", schema_overrides=types)
        times = _TIMES.str.to_datetime("%Y-%m-%dT%H:%M:%SZ", cache=False)
        return rows.with_columns(times.dt.epoch("s"))

    def numbered(rows: pl.LazyFrame, *columns: str | pl.Expr) -> Columns:
        rows = rows.join(ids, "player_id", maintain_order="left").select("id", "time", *columns)
        return {column.name: column.to_numpy() for column in rows.collect(engine="streaming")}

    players = scan("players").with_row_index("id").cast({"id": pl.Int32}).collect()
    ids, names = players.lazy().select("id", "player_id"), pl.Categories("events")
    holder = pl.Series(dtype=pl.Categorical(names))  # Categories last only while a column has them.
    types = {"value": pl.Float64, "duration": pl.Float32, "level": pl.Int16}
    events = scan("events", event=holder.dtype, **types)
    cell = pl.col("event").to_physical().cast(pl.Int64) * players.height + pl.col("id")
    events = numbered(events, cell.alias("cell"), *types)
    seats = scan("matches", match_id=pl.Int32).filter(is_bot=False, is_spectator=False)
    matches = numbered(seats, "match_id")
    is_first = pl.struct("player_id", "transaction_id", pl.col("amount") > 0).is_first_distinct()
    payments = numbered(scan("payments").sort("time").filter(is_first), "amount")
    guilds = numbered(scan("guilds"), pl.col("guild_id").rank("dense"), "left_at")
    friends = scan("friends").join(ids.select(friend="id", friend_id="player_id"), "friend_id")
    friends = numbered(friends, "friend")

    days = np.arange(events["time"][0] // DAY, events["time"][-1] // DAY + 1) * DAY
    played = np.zeros((len(days), players.height), bool)
    for log in events, matches:
        played[(log["time"] - days[0]) // DAY, log["id"]] = True
    first_paid = players["first_paid_at"].cast(pl.Float64).fill_null(np.inf).to_numpy(writable=True)
    bought = payments["amount"] > 0
    np.minimum.at(first_paid, payments["id"][bought], payments["time"][bought] * 1.0)
    first_dated = np.minimum(first_paid, players["time"].to_numpy())
    for log, who in (payments, "id"), (guilds, "id"), (friends, "id"), (friends, "friend"):
        np.minimum.at(first_dated, log[who], log["time"] * 1.0)
    tables = events, matches, payments, guilds, friends
    return Logs(
        players, names.to_series().to_list(), *tables, days, played, first_paid, first_dated
    )


def between(log: Columns, start: int, end: int) -> Columns:
    """The events or matches from one midnight to another."""
    rows = slice(*np.searchsorted(log["time"], np.array([start, end], np.int64)))
    return {name: values[rows] for name, values in log.items()}
