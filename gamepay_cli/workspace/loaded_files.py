"""What the catalog remembers of each file that was loaded."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from gamepay_cli.workspace.digest import added

Period = tuple[int, int]
"""A first and a last time, in microseconds."""

SECOND = 10**6
DAY = 86_400 * SECOND
UNDATED: Period = (-(10**6) * DAY, -(10**6) * DAY)
"""Stands for the time of rows that have none. It lies before the year 1."""


@dataclass(frozen=True)
class LoadedFile:
    """A file as it was at its last load into one table."""

    key: str
    """A hash of its address."""
    table: str | None
    """None where it is not known."""
    name: str
    """For messages only."""
    stamp: str
    options: str
    """A hash of its table and flags."""
    content: str
    """A hash of its rows; empty once they have been dropped."""
    label: str
    """The `source` of the parts that it gave. A copy of a file shares that file's label."""
    earlier: tuple[str, ...] = ()
    """The labels of rows that it gave before, and that stay."""
    periods: tuple[Period, ...] = ()
    """From its first row to its last, not counting stray days; and `UNDATED` if it has such."""
    source: str | None = None
    """Its --source."""
    beginning: tuple[int, int] = (0, 0)
    """The length and CRC-32 of its first bytes."""
    repeats: tuple[str, ...] = ()
    """The keys of other files, some of whose rows it has taken over."""
    currencies: tuple[str, ...] = ()
    rejects: tuple[str, ...] = ()
    set_aside: tuple[tuple[str, str], ...] = ()
    """Files of rows that its loads took out, each with its `content` at that load."""
    ids: str | None = None
    """Its --ids."""
    other_players: bool = False
    """Its --other-players."""
    is_provisional: bool = False
    cursor: str | None = None
    """For a query, the value from which the next load asks."""
    day_sums: tuple[tuple[str, int, str], ...] = ()
    """For such a query, each day with its number of rows and a hash of their sums."""
    ties: str | None = None
    """The file that lists its ties. Empty once a later version has come; None if none was kept."""

    @property
    def labels(self) -> tuple[str, ...]:
        return *self.earlier, self.label

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> "LoadedFile":
        return cls(**{k: _frozen(x) if type(x) is list else x for k, x in entry.items()})


def key_of(address: str) -> str:
    """The `LoadedFile.key` of an address."""
    return short_hash(address)


def is_intraday(address: str) -> bool:
    """Whether a file is named like the table that GA4 streams to until a day's export is final."""
    return "events_intraday_" in address


def content_of(digests: Iterable[tuple[str, int]]) -> str:
    """A hash of parts' tables and digests: the same for the same rows, however they are cut."""
    sums: dict[str, int] = {}
    for table, digest in digests:
        sums[table] = added((sums.get(table, 0), digest))
    return short_hash(" ".join(f"{table} {sums[table]}" for table in sorted(sums)))


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def _frozen(items: list[Any]) -> Any:
    return tuple([_frozen(x) if type(x) is list else x for x in items]) if items else ()
