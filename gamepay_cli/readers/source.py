"""Where some exports are, and how to read them. `--help` reads it, so it imports lightly."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from gamepay_cli.errors import UsageError
from gamepay_cli.flags import Flags, option
from gamepay_cli.readers.format_table import FORMATS, VENDORS

RELOAD_RULES = ("auto", "days", "replace", "merge", "append")
NAMED_SCALES = ("minor", "hundredths")
_TABLES = ("events", "payments", "matches", "players", "guilds", "friends", "ads", "costs")
_OF_GAMES = ", ".join(name for name, entry in FORMATS.items() if entry.table)
_SPELLINGS: dict[str, dict[str, Any]] = {
    "delimiter": {"tab": "\t", "\\t": "\t"},
    "decimal": {".": "point", ",": "comma"},
    "amount_scale": {"cents": 0.01, "micros": 1e-6},
}
_of_rows = partial(option, heading="Which rows to load", any_case=True)
_of_text = partial(option, heading="How the files are written", any_case=True)


@dataclass(frozen=True)
class Source(Flags):
    """A file, folder, glob or `-`, with the flags of `gamepay ingest` that say how to read it."""

    path: str
    table: str | None = option(
        None, f"The files' table: {', '.join(_TABLES)}.", "NAME", choices=_TABLES, any_case=True
    )
    map: Mapping[str, str] = option(
        {}, "A field's column; a.b in JSON, a[].b in a list.", "FIELD=COLUMN", any_case=True
    )
    set: Mapping[str, str] = _of_rows({}, "One value for a field in every row.", "FIELD=VALUE")
    format: str | None = option(
        None,
        f"A vendor's or a server's export: {_OF_GAMES}.",
        "NAME",
        choices=tuple(FORMATS),
        any_case=True,
    )
    columns: Sequence[str] = _of_text((), "The columns of a file with no header.", "A,B,...")
    delimiter: str | None = _of_text(None, "If it is none of , ; | and tab.", "CHAR")
    encoding: str = _of_text("utf-8", "The text encoding.", "NAME")
    sheet: str | None = _of_text(None, "The sheet of a workbook.", "NAME")
    null: Sequence[str] = _of_text((), "What means no value, instead of NA, NULL etc.", "TEXT")
    decimal: str | None = _of_text(
        None, "The decimal mark.", "point|comma", choices=("point", "comma", ".", ",")
    )
    timezone: str = _of_text("UTC", "The zone of times with no offset.", "ZONE")
    date_order: str | None = _of_text(None, "How to read 03/04/2024.", choices=("dmy", "mdy"))
    time_format: str | None = _of_text(
        None, "unix, unix-ms, excel, ticks and the like, or a pattern.", "FORMAT"
    )
    dst: str | None = _of_text(
        None,
        "How to read the hour that daylight saving repeats or skips.",
        choices=("earlier", "later"),
    )
    amount_scale: float | str = _of_text(
        1.0, "A factor for amounts, or cents, micros, minor or hundredths.", "FACTOR"
    )
    """A factor, or one of `NAMED_SCALES`."""
    rate: Mapping[str, float] = _of_text({}, "What one unit of a currency is worth.", "CODE=NUMBER")
    server_id: str | None = _of_text(None, "The server of all matches in the files.", "NAME")
    where: Sequence[str] = _of_rows(
        (),
        "Keep only the rows that meet it, in SQL.",
        "CONDITION",
        has_spaces=True,
        variable="SOURCE_WHERE",
    )
    refund_where: str | None = _of_rows(
        None, "These payments are refunds, whatever their sign.", "CONDITION"
    )
    ignore_column: Sequence[str] = option((), "This column does not matter.", "NAME")
    ids: str | None = _of_text(
        None,
        "Lower the case of player ids; plain also drops dashes and braces.",
        choices=("lower", "plain"),
    )
    keep_id: Sequence[str] = option(
        (), "This id is real, though it looks like a placeholder.", "ID"
    )
    other_players: bool = option(
        False, "Ids that match no player of the other tables are other people."
    )
    revision: int = 0
    """The revision of the code that reads a file, set by `find_files`. It is no flag."""
    max_bad_rows: int = _of_rows(0, "Set up to N bad rows a file aside.", "N", bounds=(0, 10**18))
    reload: str = _of_rows(
        "auto",
        "What a file does to its source's earlier rows: auto, days (replace its period), replace "
        "(all), merge (those of the same player and time) or append (none).",
        "HOW",
        choices=RELOAD_RULES,
    )
    source: str | None = _of_rows(
        None, "The files are one source, whatever they are called.", "NAME"
    )
    query: str | None = _of_rows(None, "The rows to load from a database.", "SQL")
    driver: str | None = _of_rows(
        None, "The ADBC driver of any database but Postgres, SQLite and DuckDB.", "NAME"
    )
    cursor: str | None = _of_rows(None, "Later loads fetch only the days that changed.", "COLUMN")
    lag: float = _of_rows(
        0.0, "With --cursor, fetch so many last days again.", "DAYS", bounds=(0, 36_500)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, spellings in _SPELLINGS.items():
            self.settle(name, spellings.get(value := getattr(self, name), value))
        self.settle("columns", tuple(name for text in self.columns for name in text.split(",")))
        if self.lag and not self.cursor:
            raise UsageError("--lag takes a number of days, and goes with --cursor.")
        scale = self.amount_scale
        scale = float(scale in NAMED_SCALES) if isinstance(scale, str) else scale
        if not all(0 < number < math.inf for number in (scale, *self.rate.values())):
            raise UsageError("--amount-scale and --rate take numbers above 0.")
        if self.delimiter and (len(self.delimiter.encode()) > 1 or self.delimiter in '"\r\n'):
            raise UsageError("--delimiter takes one plain character, or `tab`.")
        try:
            "".encode(self.encoding)
        except (LookupError, UnicodeError):
            raise UsageError(f"--encoding {self.encoding} is unknown. Try cp1252.") from None
        if self.timezone != "UTC":
            _require_zone(self.timezone)

    @property
    def has_vendor(self) -> bool:
        """Whether `--format` names a vendor's export."""
        return self.format in VENDORS

    @property
    def fingerprint(self) -> str:
        """A hash that changes with any option that changes what is read from a file."""
        from gamepay_cli.workspace.loaded_files import short_hash

        plain = vars(_plain(self.path, self.max_bad_rows))
        chosen = {name: value for name, value in vars(self).items() if value != plain[name]}
        return short_hash(json.dumps(chosen, sort_keys=True))


@lru_cache(1)
def _plain(path: str, max_bad_rows: int) -> Source:
    """A source with no other flags. Each of a folder's files is compared with it."""
    return Source(path, max_bad_rows=max_bad_rows)


def _require_zone(name: str) -> None:
    import polars as pl

    try:
        pl.Series(dtype=pl.Datetime).dt.replace_time_zone(name or "?")
    except pl.exceptions.PolarsError:
        raise UsageError(
            f"--timezone {name} is unknown. Use a name such as Europe/Berlin."
        ) from None
