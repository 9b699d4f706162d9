"""Which parts of `players`, `friends` and `guilds` a cut-off may read.

A row with no time is known from the end of the logs at its load. An earlier cut-off reads no later
load than the first, so a night's new snapshot leaves it fresh.
"""

from datetime import date

import numpy as np
import polars as pl

from gamepay_cli.periods import midnight
from gamepay_cli.schemas import TABLES
from gamepay_cli.settings import Settings
from gamepay_cli.workspace.tables import Part, Tables, microseconds

TIE_TABLES = ("friends", "guilds")
LONG_HISTORY = 5_000_000
"""Cells of dated `players` rows."""
_FEW_UNDATED = 0.1


def parts_at(tables: Tables, table: str, settings: Settings, as_of: date) -> list[Part]:
    """The parts of any table that the features of a cut-off are made from."""
    if table == "players":
        return _player_parts(tables, settings, as_of)
    parts = tables.parts(table, end=as_of)
    if table not in TIE_TABLES or table in settings.fixed:
        return parts
    if is_withheld(tables, table, settings, as_of):
        return []
    return [part for part in parts if part.day or _known(tables, part) <= as_of]


def rows_at(
    tables: Tables, table: str, settings: Settings, as_of: date, columns: list[str] | None = None
) -> pl.DataFrame:
    """The rows of `parts_at`. A tie that ends after the cut-off has not ended."""
    parts = parts_at(tables, table, settings, as_of)
    if table == "players" and not columns:
        rows = _players(tables, parts, as_of)
    else:
        rows = tables.with_parts(parts).read(table, columns=columns)
    if "known_at" in rows.columns:
        rows = rows.with_columns(pl.col("known_at").fill_null(midnight(tables.span().end)))
    if table in TIE_TABLES and "left_at" in rows.columns:
        rows = rows.with_columns(pl.when(pl.col("left_at") <= midnight(as_of)).then("left_at"))
    return rows


def _players(tables: Tables, parts: list[Part], as_of: date) -> pl.DataFrame:
    """Some parts of `players`, less most of a long history, which may have hundreds of columns.

    A value's last two dated rows stay: one holds it, and the other shows that it has a history.
    So does a player's first row, which may be their first day.
    """
    from gamepay_cli.graph.numbering import Numbering

    dated = [part for part in parts if part.day and part.day < as_of]
    if sum(part.rows * len(part.filled) for part in dated) < LONG_HISTORY:
        return tables.with_parts(parts).read("players")
    times = tables.with_parts(dated).read("players", columns=["player_id", "time"])
    numbering = Numbering()
    codes = numbering.add(times.select("player_id"))
    if np.bincount(codes).max() <= 2:
        return tables.with_parts(parts).read("players")
    first_times = np.full(numbering.count, np.iinfo(np.int64).max)
    np.minimum.at(first_times, codes, microseconds(times))
    del times, codes
    names = {name for part in dated for name in part.filled} - set(TABLES["players"].fields)
    later_days = {name: np.zeros(numbering.count, np.uint8) for name in names}
    kept = [tables.with_parts(x for x in parts if not x.day or x.day >= as_of).read("players")]
    for day in sorted({part.day for part in dated if part.day}, reverse=True):
        rows = tables.with_parts(part for part in dated if part.day == day).read("players")
        places = numbering.find(rows["player_id"])
        is_first = microseconds(rows) == first_times[places]
        is_kept = is_first | rows["first_paid_at"].is_not_null().to_numpy()
        for name in names.intersection(rows.columns):
            is_needed = rows[name].is_not_null().to_numpy() & (later_days[name][places] < 2)
            later_days[name][places[is_needed]] += 1
            is_kept = is_kept | is_needed
        kept.append(rows.filter(is_kept))
    return pl.concat(reversed(kept), how="diagonal", rechunk=True)


def is_snapshot(tables: Tables, table: str, settings: Settings) -> bool:
    """Whether a table of ties has more than a few with no time, and is not declared fixed."""
    parts = tables.parts(table)
    undated = sum(part.rows for part in parts if part.day is None)
    return table not in settings.fixed and undated > _FEW_UNDATED * sum(x.rows for x in parts)


def is_withheld(tables: Tables, table: str, settings: Settings, as_of: date) -> bool:
    """Whether a cut-off lies before a snapshot's first load. Its few dated ties would mislead."""
    undated = (part for part in tables.parts(table) if part.day is None)
    return is_snapshot(tables, table, settings) and all(_known(tables, x) > as_of for x in undated)


def _player_parts(tables: Tables, settings: Settings, as_of: date) -> list[Part]:
    """A first purchase carries its own date, so it is read from rows that are dated later too."""
    parts, first = tables.parts("players"), dict[str, date]()
    for known, filled in sorted({(_known(tables, part), part.filled) for part in parts}):
        first = dict.fromkeys(filled, known) | first

    def is_read(part: Part) -> bool:
        if part.day and part.day < as_of:
            return True
        columns = {"first_paid_at"} & set(part.filled) if part.day else part.filled
        known = _known(tables, part)
        return any(known <= max(as_of, first[x]) or x in settings.fixed for x in columns)

    return list(filter(is_read, parts))


def _known(tables: Tables, part: Part) -> date:
    return part.known or (tables.span().end if tables.logged_days() else date.max)
