"""Signs that the tables do not mean the same players by their ids.

Only a sample is read, so the checks cost about the same however long the logs are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import accumulate
from weakref import WeakKeyDictionary

import polars as pl

from gamepay_cli.errors import DataError, StageError
from gamepay_cli.periods import span_of
from gamepay_cli.schemas import TABLES, TAKES_PART
from gamepay_cli.workspace.storage import Storage
from gamepay_cli.workspace.tables import Part, Tables, read_pieces
from gamepay_cli.workspace.workspace import Workspace

SAMPLE_ROWS = 500_000
_SAMPLE_DAYS = 28
_SAMPLE_PARTS = 64
_WHO = {"payments": "payers", "matches": "players in matches"}

_DONE = WeakKeyDictionary[Tables, "IdChecks"]()

_ID = pl.col("player_id")
_LOWER = _ID.str.to_lowercase()
_SHAPE = _ID.str.replace_all(r"[^@:$_-]+", "x") + (
    _ID.str.contains(r"^\d+$").cast(pl.String) + (_ID.str.len_bytes() >= 32).cast(pl.String)
)
"""What sets a number, a GUID, an address and `cus_1a` apart."""
_OTHER_PEOPLE = "If they are other people, load `{}` with --other-players."
_RELOAD = "Load both again with"
_SPELLINGS = (
    ("if letter case is ignored", _LOWER, f"{_RELOAD} --ids lower."),
    ("without dashes and braces", _LOWER.str.replace_all("[-{}]", ""), f"{_RELOAD} --ids plain."),
    ("without leading zeros", _ID.str.strip_chars_start("0"), "Export the ids as text."),
)


@dataclass(frozen=True)
class KnownShare:
    """Of a table's players in the last days that both tables cover, those in the other."""

    table: str
    known_from: str
    players: int
    share: float


@dataclass(frozen=True)
class IdChecks:
    known: list[KnownShare]
    warnings: list[str]


def check_ids(workspace: Workspace) -> IdChecks:
    """Compares each table with `events`, or with `matches` if there are none."""
    try:
        return _checks_of(workspace)
    except StageError as damage:
        return IdChecks([], [f"The ids were not checked. {damage}"])


def require_matching_ids(workspace: Workspace) -> None:
    """Refuses tables in which one player would count as two, such as a payer as a free player."""
    for problem in _checks_of(workspace).warnings:
        raise DataError(problem)


def _checks_of(workspace: Workspace) -> IdChecks:
    if (tables := workspace.tables) not in _DONE:
        _DONE[tables] = _checked(tables, _Sample(workspace.storage))
    return _DONE[tables]


def _checked(tables: Tables, sample: "_Sample") -> IdChecks:
    held = [table for table in TABLES if tables.parts(table) and table != "costs"]
    main = next((table for table in ("events", "matches") if table in held), None)
    settled = {file.table for file in tables.sources if file.other_players}
    known, warnings = [], []
    for table in held:
        if main is None or table == main:
            continue
        ours, recent = sample.of(table, _spread(tables.parts(table))), []
        parts = _newest(tables, main, table) if table in _WHO else []
        theirs = sample.of(main, parts or _newest(tables, main))
        if parts:
            days = {part.day for part in parts}
            own = sample.of(table, [part for part in tables.parts(table) if part.day in days])
            if own.height:
                recent.append(_Strangers(table, main, own, theirs, are_recent=True))
                found = own.join(theirs, "player_id", "semi").height
                known.append(KnownShare(table, main, own.height, found / own.height))
        if table in settled or theirs.is_empty():
            continue
        problem = _misspelt(table, ours, main, theirs)
        for strangers in [*recent, _Strangers(table, main, ours, theirs, are_recent=False)]:
            problem = problem or strangers.problem(sample, tables.parts(main))
        warnings += [f"{problem} {_OTHER_PEOPLE.format(table)}"] if problem else []
    return IdChecks(known, warnings)


class _Sample:
    """Counts each id's rows in some parts of one table, and remembers the answer."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._counted: dict[frozenset[Part], pl.DataFrame] = {}

    def of(self, table: str, parts: Sequence[Part]) -> pl.DataFrame:
        if (key := frozenset(parts)) not in self._counted:
            flags = ["is_bot", "is_spectator"] if table == "matches" else []
            pieces = read_pieces(self._storage, table, parts, ["player_id", *flags])
            counts = [_rows_by_id(x.filter(TAKES_PART if flags else True)) for x in pieces]
            self._counted[key] = pl.concat(counts).group_by(_ID).sum() if counts[1:] else counts[0]
        return self._counted[key]

    def without(self, players: pl.DataFrame, table: str, parts: Sequence[Part]) -> pl.DataFrame:
        """Those who have no row in the parts."""
        for rows in read_pieces(self._storage, table, parts, ["player_id"]):
            players = players.join(rows, "player_id", "anti")
        return players


def _rows_by_id(rows: pl.DataFrame) -> pl.DataFrame:
    """Hashes are grouped in half of the time that texts take."""
    return rows.group_by(key=_ID.hash()).agg(_ID.first(), pl.len()).drop("key")


def _newest(tables: Tables, table: str, other: str | None = None) -> list[Part]:
    """The parts of a table's last days within another's. Two at least, as one may be partial."""
    rows, theirs = tables.rows_per_day(table), tables.rows_per_day(other or table)
    end = min(span_of(rows).end, span_of(theirs).end)
    newest = [day for day in reversed(rows) if min(theirs) <= day < end][:_SAMPLE_DAYS]
    fitting = sum(total <= SAMPLE_ROWS for total in accumulate(rows[day] for day in newest))
    days = set(newest[: max(fitting, 2)])
    return [part for part in tables.parts(table) if part.day in days]


def _spread(parts: Sequence[Part]) -> list[Part]:
    """Parts from all of a table's history, since an old export may spell its ids otherwise."""
    ordered = sorted(parts, key=lambda part: part.day or date.max, reverse=True)
    step = max(len(parts) // _SAMPLE_PARTS, sum(part.rows for part in parts) // SAMPLE_ROWS)
    return ordered[:: 1 + step]


def _misspelt(table: str, ours: pl.DataFrame, main: str, theirs: pl.DataFrame) -> str | None:
    unknown = ours.join(theirs, "player_id", "anti")
    for how, spelling, advice in _SPELLINGS if unknown.height else ():
        others = theirs.select(other=_ID, key=spelling)
        near = unknown.with_columns(key=spelling).join(others, "key")
        # Where one table has both `aB` and `Ab`, they are two players.
        if near.is_empty() or others["key"].n_unique() < 0.99 * others.height:
            continue
        # No two long ids are so alike by chance, and even one payer must not get a first offer.
        is_sure = table == "payments" and (near["player_id"].str.len_bytes() >= 16).any()
        if is_sure or near.height > 0.05 * (ours.height - unknown.height):
            one, other = near.sort(_ID).select(_ID, "other").row(0)
            return (
                f"Ids of `{table}` match those of `{main}` only {how}, such as {one!r} and "
                f"{other!r}, so one player counts as two. {advice}"
            )
    return None


@dataclass(frozen=True)
class _Strangers:
    """Whether too many of a table's players, `ours`, are unknown to the main table."""

    table: str
    main: str
    ours: pl.DataFrame
    theirs: pl.DataFrame
    are_recent: bool
    """Whether both samples are of the same days."""

    def problem(self, sample: _Sample, parts: Sequence[Part]) -> str | None:
        """Who buys on a web shop may not have played lately, so older days are searched too."""
        unknown = self.ours.join(self.theirs, "player_id", "anti")
        older = sorted(parts, key=lambda part: part.day or date.min, reverse=True)
        while self._are_too_many(unknown) and older:
            unknown = sample.without(unknown, self.main, older[:_SAMPLE_PARTS])
            del older[:_SAMPLE_PARTS]
        if not self._are_too_many(unknown):
            return None
        who = f"{'recent ' * self.are_recent}{_WHO.get(self.table, 'players')}"
        return (
            f"{unknown.height:,} of {self.ours.height:,} {who} of `{self.table}` match no player "
            f"of `{self.main}`. They have ids such as {unknown['player_id'].min()!r}, and "
            f"`{self.main}` such as {self.theirs['player_id'].min()!r}. Name the right column with "
            "--map player_id=COLUMN."
        )

    def _are_too_many(self, unknown: pl.DataFrame) -> bool:
        players, share = self.ours.height, unknown.height / max(self.ours.height, 1)
        if self.table == "payments" and unknown.height >= 5 and share >= 0.25:
            shapes = self.theirs.select(shape=_SHAPE).unique()
            odd = unknown.select(shape=_SHAPE).join(shapes, "shape", "anti").height
            if odd >= max(5, 0.25 * players):
                return True
        if not self.are_recent:
            return share == 1 and min(players, self.theirs.height) >= 50
        # Most payers have events. Matches may be a mode that few play, or be logged apart.
        most = 0.9 if "matches" in (self.table, self.main) else 0.5
        return share > most and players >= (5 if share == 1 else 20)
