"""The matches as arrays: who played where and when, indexed by match, by player and by visit."""

from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.graph.buckets import buckets
from gamepay_cli.graph.csr import offsets_of
from gamepay_cli.graph.numbering import number_ids, number_keys
from gamepay_cli.jit import kernel
from gamepay_cli.schemas import TAKES_PART, TIME

Codes = NDArray[np.int32]
Longs = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

DAY = 86_400_000_000
"""Times are microseconds since 1970."""
NO_SERVER = -1


class Rows(NamedTuple):
    """One row for each player in each match, in order of match and then of player."""

    match: Codes
    player: Codes
    time: Longs
    match_offsets: Longs
    match_server: Codes
    makes_contacts: Flags
    """False for a match above the size limit. It still counts as being on its server."""
    player_offsets: Longs
    by_player: Codes
    """Row numbers in order of player and then of time; `player_offsets` points into them."""


class Visits(NamedTuple):
    """One entry for each player on each of their servers, in order of player and of arrival.

    These are the nodes of the follow networks.
    """

    offsets: Longs
    player: Codes
    server: Codes
    arrival: Longs
    last_seen: Longs
    of_row: Codes
    """Each row's visit, or NO_SERVER."""


@dataclass(frozen=True)
class History:
    """Players and servers are numbered in the order of their ids."""

    player_ids: pl.Series
    server_ids: pl.Series
    rows: Rows
    visits: Visits
    max_group_size: int

    @property
    def player_count(self) -> int:
        return len(self.player_ids)

    @property
    def server_count(self) -> int:
        return len(self.server_ids)

    def before(self, cutoff: int) -> "History":
        """What was known at a cut-off, under the same numbers."""
        known = self.rows.time < cutoff
        if known.all():
            return self
        match, player, time = self.rows.match, self.rows.player, self.rows.time
        columns = match[known], player[known], time[known], self.rows.match_server
        rows = _indexed(*columns, self.player_count, self.max_group_size)
        return replace(self, rows=rows, visits=Visits(*_visits(rows, self.server_count)))


def history_of(matches: pl.DataFrame, max_group_size: int) -> History:
    """Leave out bots and spectators, and count a player once in a match, at their earliest row."""
    matches = matches.filter(TAKES_PART)
    player_ids, player = number_ids(matches["player_id"])
    server_ids, named = number_ids(matches["server_id"].drop_nulls())
    server = np.full(matches.height, NO_SERVER, np.int32)
    server[matches["server_id"].is_not_null().to_numpy()] = named
    match, match_server = _number_matches(matches.select(pl.Series("server", server), "match_id"))

    order = grouped(player, len(player_ids))[1]
    order = order[grouped(match[order], len(match_server))[1]]
    match, player, time = match[order], player[order], microseconds(matches["time"])[order]
    firsts = np.flatnonzero(np.diff(match, prepend=-1) | np.diff(player, prepend=-1))
    columns = match[firsts], player[firsts], np.minimum.reduceat(time, firsts), match_server
    rows = _indexed(*columns, len(player_ids), max_group_size)
    visits = Visits(*_visits(rows, len(server_ids)))
    return History(player_ids, server_ids, rows, visits, max_group_size)


def _number_matches(keys: pl.DataFrame) -> tuple[Codes, Codes]:
    """Each row's match and each match's server, numbered so that the order of rows is forgotten."""
    count, codes = number_keys(keys)
    any_row = np.empty(count, np.int64)
    any_row[codes] = np.arange(len(codes))
    distinct = keys[any_row].with_row_index("code").sort(keys.columns)
    numbers = np.empty(count, np.int32)
    numbers[distinct["code"]] = np.arange(count)
    return numbers[codes], distinct["server"].to_numpy(writable=True)


def _indexed(
    match: Codes, player: Codes, time: Longs, servers: Codes, player_count: int, limit: int
) -> Rows:
    sizes = np.bincount(match, minlength=len(servers))
    offsets, by_player = grouped(player, player_count)
    _order_by_time(offsets, by_player, time)
    return Rows(match, player, time, offsets_of(sizes), servers, sizes <= limit, offsets, by_player)


def microseconds(times: pl.Series) -> Longs:
    return times.dt.epoch("us").to_numpy()


def instant(day: date) -> int:
    """The start of a UTC date."""
    return (day - date(1970, 1, 1)).days * DAY


def as_times(times: Longs) -> pl.Series:
    return pl.Series(times).cast(TIME)


def grouped(keys: Codes, count: int) -> tuple[Longs, Codes]:
    """Each key's offset, and the positions in a stable order of key. Keys are below `count`."""
    offsets, order = buckets(keys, np.arange(len(keys), dtype=np.int32), count)
    return offsets.view(np.int64), order.view(np.int32)


@kernel
def _order_by_time(offsets: Longs, by_player: Codes, time: Longs) -> None:
    for player in range(len(offsets) - 1):
        own = by_player[offsets[player] : offsets[player + 1]]
        if len(own) > 1:
            own[:] = own[np.argsort(time[own], kind="mergesort")]


@kernel
def _visits(rows: Rows, server_count: int) -> tuple[Longs, Codes, Codes, Longs, Longs, Codes]:
    size, count = len(rows.time), 0
    offsets = np.zeros(len(rows.player_offsets), np.int64)
    players, servers = np.empty(size, np.int32), np.empty(size, np.int32)
    arrival, last_seen = np.empty(size, np.int64), np.empty(size, np.int64)
    latest_visit, of_row = np.full(server_count, -1), np.full(size, NO_SERVER, np.int32)
    for player in range(len(offsets) - 1):
        for row in rows.by_player[rows.player_offsets[player] : rows.player_offsets[player + 1]]:
            server = rows.match_server[rows.match[row]]
            if server == NO_SERVER:
                continue
            if latest_visit[server] < offsets[player]:
                latest_visit[server] = count
                players[count], servers[count], arrival[count] = player, server, rows.time[row]
                count += 1
            of_row[row] = latest_visit[server]
            last_seen[of_row[row]] = rows.time[row]
        offsets[player + 1] = count
    return offsets, players[:count], servers[:count], arrival[:count], last_seen[:count], of_row
