"""Signs in the tables that a cut-off's payers, labels or features are not what they seem."""

import shlex
from collections.abc import Collection, Mapping
from datetime import date
from statistics import median

import polars as pl

from gamepay_cli.periods import midnight, shift
from gamepay_cli.plurals import counted
from gamepay_cli.schemas import TABLES
from gamepay_cli.settings import Settings
from gamepay_cli.targets import target_of
from gamepay_cli.workspace.tables import Tables

_OWN_FILE = "Load `first_paid_at` in a file of its own, with no time column."
_LEAK_ADVICE = "To remove the leak, run again with"
_MISSED_ROWS = 10
_ROWS = {"payments": "payment", "events": "event", "matches": "match"}


def hidden_payers(tables: Tables, as_of: date, candidates: pl.Series) -> list[str]:
    """A row dated after the cut-off may not be used, even to say that a player paid before it."""
    if count := _stated_late(tables, date.min, as_of, candidates):
        return [
            f"{counted(count, 'candidate')} at {as_of} had already paid, but only `players` rows "
            f"dated later say so. {_OWN_FILE}"
        ]
    return []


def unused_rows(tables: Tables, as_of: date, candidates: pl.Series) -> list[str]:
    """Rows from the cut-off on that a user would expect to count, unlike a backtest's future."""
    notes = _late_attributes(tables, as_of, candidates)
    is_newest = as_of >= tables.span().end
    for table in ("payments", "friends", "guilds"):
        days = tables.rows_per_day(table)
        late = sum(rows for day, rows in days.items() if day >= as_of)
        if late and (is_newest or (table != "payments" and not tables.parts(table, end=as_of))):
            notes.append(
                f"{counted(late, 'row')} of `{table}` dated at or after the cut-off, {as_of}, "
                "went unused there."
            )
    return notes


def _late_attributes(tables: Tables, as_of: date, candidates: pl.Series) -> list[str]:
    """Later sign-ups and later changes are no loss; a candidate with no earlier row is."""
    fields = set(TABLES["players"].fields)
    if not any(x.day and set(x.filled) - fields for x in tables.parts("players", as_of)):
        return []
    early, late = (
        tables.read("players", start, end, ["player_id"])["player_id"]
        for start, end in ((None, as_of), (as_of, None))
    )
    stated_late = candidates.filter(candidates.is_in(late.implode()))
    if not (
        count := len(stated_late) - early.filter(early.is_in(stated_late.implode())).n_unique()
    ):
        return []
    return [
        f"The `players` rows of {counted(count, 'candidate')} are dated at or after the cut-off, "
        f"{as_of}, and went unused there, so their attributes are blank. If that time is a last "
        "login or update, the blanks tell the future: load the columns that never change with no "
        "time, and leave out the others."
    ]


def label_warnings(
    tables: Tables, settings: Settings, as_of: date, negatives: pl.Series
) -> list[str]:
    """Why the labels of a cut-off may be wrong. `negatives` are those labelled with a no."""
    target, end = target_of(settings), shift(as_of, settings.horizon)
    logs = [table for table, _ in target.labeled_by if table in _ROWS and tables.parts(table)]
    warnings = [warning for table in logs for warning in _silence(tables, table, as_of, end)]
    if ("payments", "amount") in (source for any_of in target.needs for source in any_of):
        warnings += _missing_amounts(tables, as_of, end)
    is_stated = ("players", "first_paid_at") in target.labeled_by
    if count := is_stated and _stated_late(tables, as_of, end, negatives):
        warnings.append(
            f"{counted(count, 'candidate')} at {as_of} counted as free, though `players` rows "
            f"dated after the horizon say that they paid within it. {_OWN_FILE}"
        )
    return warnings


def undated_relations(tables: Tables, used: Collection[str]) -> list[str]:
    """For each of the tables `used` that has rows with no time."""
    return [
        f"Rows of `{table}` have no time, so ties made after a cut-off count before it, and may "
        "flatter the backtest. Export when each began."
        for table in used
        if any(part.day is None for part in tables.parts(table))
    ]


def leak_warnings(
    suspicious: Mapping[str, str], changing: Mapping[str, str], ignored: Collection[str]
) -> list[str]:
    """Columns of a model that may tell the future, by their signs, and the flags that drop them.

    The flags repeat what is ignored already, because giving any replaces them all.
    """
    warnings = [
        f"{name} predicts suspiciously well: {sign}. If it is only known after the fact, the "
        "backtest flatters the model."
        for name, sign in suspicious.items()
    ]
    warnings += [
        f"The `players` column {name} looks as if it changes over time ({sign})."
        for name, sign in changing.items()
    ]
    if changing:
        warnings.append(
            "A table with one row for each player holds the values of the day of export, even if "
            "it is dated by sign-up. Such a column tells the future and flatters the backtest."
        )
    if warnings:
        names = sorted({*ignored, *suspicious, *changing})
        flags = " ".join(f"--ignore-attribute {shlex.quote(name)}" for name in names)
        warnings.append(f"{_LEAK_ADVICE} {flags}")
    return warnings


def warns_of_leak(warnings: Collection[str]) -> bool:
    return any(text.startswith(_LEAK_ADVICE) for text in warnings)


def _stated_late(tables: Tables, start: date, end: date, ids: pl.Series) -> int:
    """How many of these first paid in [start, end), going by `players` rows dated from `end`."""
    later = tables.read("players", end, None, ["player_id", "time", "first_paid_at"])
    is_inside = pl.col("first_paid_at").is_between(midnight(start), midnight(end), "left")
    paid = later.filter(pl.col("time").is_not_null(), is_inside)["player_id"]
    return int(ids.is_in(paid.implode()).sum())


def _silence(tables: Tables, table: str, start: date, end: date) -> list[str]:
    """One table may lag behind the others, which set the end of the logs."""
    days = {day: n for day, n in tables.rows_per_day(table).items() if start <= day < end}
    if not days:
        return [
            f"No {_ROWS[table]} is dated from {start} to {shift(end, -1)}. Are they all loaded?"
        ]
    last = max(days)
    missed = sum(days.values()) / ((last - start).days + 1) * ((end - last).days - 1)
    if missed > _MISSED_ROWS:
        return [
            f"The {table} stop on {last}, before the horizon ends on {shift(end, -1)}, so some "
            "players are probably labelled wrongly. Load the missing days."
        ]
    if holes := _holes(tables.rows_per_day(table), start, last):
        return [
            f"There are next to no {table} on {counted(len(holes), 'day')} of the horizon, first "
            f"on {holes[0]}, so some players are probably labelled wrongly. Load the missing days."
        ]
    return []


def _holes(rows: Mapping[date, int], start: date, last: date) -> list[date]:
    """Days with under a twentieth of their weekday's usual rows, as a lost export leaves them."""
    holes, first = [], min(rows)
    for day in (shift(start, n) for n in range((last - start).days)):
        earlier = (shift(day, -7 * weeks) for weeks in range(1, 9))
        usual = median([rows.get(x, 0) for x in earlier if x >= first] or [0])
        if usual >= 2 * _MISSED_ROWS and rows.get(day, 0) < usual / 20:
            holes.append(day)
    return holes


def _missing_amounts(tables: Tables, start: date, end: date) -> list[str]:
    amounts = tables.read("payments", start, end, ["amount"])["amount"]
    if not amounts.has_nulls():
        return []
    return [
        f"{amounts.null_count():,} of {counted(len(amounts), 'payment')} from {start} to "
        f"{shift(end, -1)} have no amount. They count as 0, so spend is understated."
    ]
