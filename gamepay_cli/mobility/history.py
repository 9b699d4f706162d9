"""The matches as arrays: who played where and when, indexed by match, by player and by visit."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.compiled.jit import in_parallel, kernel, thread_count
from gamepay_cli.graph.csr import frozen, offsets_of
from gamepay_cli.graph.numbering import buckets, number_ids, number_keys
from gamepay_cli.schemas import TAKES_PART, TIME

Codes = NDArray[np.int32]
Longs = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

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
    makes_contacts: Mask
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
    sequence: Codes
    """The visit of each row in `Rows.by_player`, or NO_SERVER."""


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
        rows, visits = _indexed(*columns, self.player_count, self.max_group_size)
        return replace(self, rows=rows, visits=visits)


def history_of(matches: pl.DataFrame, max_group_size: int) -> History:
    """Leave out bots and spectators, and count a player once in a match, at their earliest row."""
    matches = matches.filter(TAKES_PART)
    with ThreadPoolExecutor(thread_count()) as pool:
        players = pool.submit(number_ids, matches["player_id"])
        lobbies = pool.submit(_number_matches, matches.select("server_id", "match_id"))
    (player_ids, player), (server_ids, servers, starts, order) = players.result(), lobbies.result()
    time = frozen(microseconds(matches["time"]), np.int64)
    pieces = in_parallel(partial(_members, starts, order, player, time), len(servers))
    match, player, time = (np.concatenate(column) for column in zip(*pieces, strict=True))
    indexed = _indexed(match, player, time, servers, len(player_ids), max_group_size)
    return History(player_ids, server_ids, *indexed, max_group_size)


def _number_matches(keys: pl.DataFrame) -> tuple[pl.Series, Codes, Longs, Codes]:
    """The servers, each match's server, and the rows grouped by match.

    Matches are in order of server and id, so that the order of the rows is forgotten.
    """
    count, codes = number_keys(keys)
    any_row = np.empty(count, np.uint32)
    any_row[codes] = np.arange(len(codes), dtype=np.uint32)
    distinct = keys[any_row]
    server_ids, named = number_ids(distinct["server_id"].drop_nulls())
    server = np.full(count, NO_SERVER, np.int32)
    server[distinct["server_id"].is_not_null().to_numpy()] = named
    order = distinct["match_id"].arg_sort().to_numpy()
    order = order[grouped(server[order] - NO_SERVER, len(server_ids) + 1)[1]]
    numbers = np.empty(count, np.int32)
    numbers[order] = np.arange(count)
    return server_ids, server[order], *grouped(numbers[codes], count)


def _indexed(
    match: Codes, player: Codes, time: Longs, servers: Codes, player_count: int, limit: int
) -> tuple[Rows, Visits]:
    sizes = np.bincount(match, minlength=len(servers))
    offsets, by_player = grouped(player, player_count)
    rows = Rows(match, player, time, offsets_of(sizes), servers, sizes <= limit, offsets, by_player)
    when, where = np.empty_like(time), np.empty_like(match)
    in_parallel(partial(_order_by_time, rows, when, where), player_count)
    return rows, Visits(*_visits(offsets, when, where, int(servers.max(initial=0)) + 1))


def are_moves(visits: Visits) -> Mask:
    """For each visit, whether the player had been on another server before it."""
    return np.asarray(np.diff(visits.player, prepend=-1) == 0)


def homes(history: History) -> Codes:
    """For every player, the server of their latest match."""
    visits = history.visits
    latest = np.full(history.player_count, np.iinfo(np.int64).min)
    np.maximum.at(latest, visits.player, visits.last_seen)
    is_latest = np.flatnonzero(visits.last_seen == latest[visits.player])
    firsts = is_latest[np.diff(visits.player[is_latest], prepend=-1) > 0]
    home = np.full(history.player_count, NO_SERVER, np.int32)
    home[visits.player[firsts]] = visits.server[firsts]
    return home


def first_matches(history: History) -> Longs:
    """For each server; after all time for one that has had none."""
    first = np.full(history.server_count, np.iinfo(np.int64).max)
    np.minimum.at(first, history.visits.server, history.visits.arrival)
    return first


def last_matches(history: History) -> Longs:
    """For each server; 0 for one that has had none."""
    last = np.zeros(history.server_count, np.int64)
    last[history.visits.server] = history.visits.last_seen
    np.maximum.at(last, history.visits.server, history.visits.last_seen)
    return last


def sampled(count: int, limit: int, seed: int) -> Longs:
    """At most `limit` of the positions below `count`, in rising order."""
    return np.sort(np.random.default_rng(seed).choice(count, min(count, limit), replace=False))


def moves(history: History) -> pl.DataFrame:
    """Each time that a player's next match was on another server; servers as numbers."""
    rows, visits = history.rows, history.visits
    has_server = visits.sequence != NO_SERVER
    row, visit = rows.by_player[has_server], visits.sequence[has_server]
    after = np.flatnonzero((np.diff(visits.player[visit]) == 0) & (np.diff(visit) != 0)) + 1
    return pl.DataFrame(
        {
            "player": visits.player[visit[after]],
            "visit": visit[after],
            "match": rows.match[row[after]],
            "time": rows.time[row[after]],
            "origin": visits.server[visit[after - 1]],
            "destination": visits.server[visit[after]],
            "is_arrival": visit[after] > np.maximum.accumulate(visit)[after - 1],
        }
    )


def weighted(matrix: Floats, weights: Floats) -> Floats:
    """`matrix @ weights` without BLAS, whose sums depend on the number of threads."""
    return np.asarray(np.einsum("ij,j->i", matrix, weights))


def microseconds(times: pl.Series) -> Longs:
    return times.dt.epoch("us").to_numpy()


def instant(day: date) -> int:
    """The start of a UTC date."""
    return (day - date(1970, 1, 1)).days * DAY


def as_times(times: Longs) -> pl.Series:
    return pl.Series(times).cast(TIME)


def fading(times: Longs, cutoff: int, half_life: float) -> NDArray[np.float32]:
    """What each time before a cut-off still counts."""
    return np.asarray(np.exp2((times - cutoff).astype(np.float32) / np.float32(half_life)))


def totals(keys: Codes | Longs, amounts: Floats, count: int) -> Floats:
    """The sum of the amounts of each key below `count`, added up in the order given."""
    return np.bincount(keys, amounts, count).astype(np.float64, copy=False)


def grouped(keys: Codes, count: int) -> tuple[Longs, Codes]:
    """Each key's offset, and the positions in a stable order of key. Keys are below `count`."""
    offsets, order = buckets(keys, np.arange(len(keys), dtype=np.int32), count)
    return offsets.view(np.int64), order.view(np.int32)


@kernel
def _members(
    starts: Longs, order: Codes, player: Codes, time: Longs, start: int, stop: int
) -> tuple[Codes, Codes, Longs]:
    """The rows of the matches [start, stop), each player once, in order, at their earliest time."""
    seats, count = order[starts[start] : starts[stop]], 0
    keys, joined = player[seats].astype(np.int64) << 32 | np.arange(len(seats)), time[seats]
    matches, players, times = np.empty_like(seats), np.empty_like(seats), np.empty_like(joined)
    for match in range(start, stop):
        lobby = keys[starts[match] - starts[start] : starts[match + 1] - starts[start]]
        lobby.sort()
        first = count
        for key in lobby:
            member, when = key >> 32, joined[key & 0xFFFFFFFF]
            if count > first and players[count - 1] == member:
                times[count - 1] = min(times[count - 1], when)
            else:
                matches[count], players[count], times[count] = match, member, when
                count += 1
    return matches[:count], players[:count], times[:count]


@kernel
def _order_by_time(rows: Rows, when: Longs, where: Codes, start: int, stop: int) -> None:
    """Sort some players' rows in `by_player`, and note each one's time and server in that order."""
    offsets, by_player = rows.player_offsets, rows.by_player
    for place in range(offsets[start], offsets[stop]):
        when[place] = rows.time[by_player[place]]
    for player in range(start, stop):
        first, last = offsets[player], offsets[player + 1]
        order = np.argsort(when[first:last], kind="mergesort") + first
        when[first:last], by_player[first:last] = when[order], by_player[order]
    for place in range(offsets[start], offsets[stop]):
        where[place] = rows.match_server[rows.match[by_player[place]]]


@kernel
def _visits(
    row_offsets: Longs, when: Longs, where: Codes, server_count: int
) -> tuple[Longs, Codes, Codes, Longs, Longs, Codes]:
    offsets, count = np.zeros_like(row_offsets), 0
    players, servers = np.empty_like(where), np.empty_like(where)
    arrival, last_seen = np.empty_like(when), np.empty_like(when)
    latest_visit, sequence = np.full(server_count, -1), np.full_like(where, NO_SERVER)
    for player in range(len(offsets) - 1):
        for place in range(row_offsets[player], row_offsets[player + 1]):
            server = where[place]
            if server == NO_SERVER:
                continue
            if latest_visit[server] < offsets[player]:
                latest_visit[server] = count
                players[count], servers[count], arrival[count] = player, server, when[place]
                count += 1
            sequence[place] = latest_visit[server]
            last_seen[sequence[place]] = when[place]
        offsets[player + 1] = count
    return offsets, players[:count], servers[:count], arrival[:count], last_seen[:count], sequence
