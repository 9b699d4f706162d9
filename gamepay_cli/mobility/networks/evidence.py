"""Whether players follow their co-players: a test against chance, and Figures 2C and 2D.

Parties that reached a new server at about the same time swap destinations, wherever each server
would have been new to its taker. That keeps who played with whom, when each party moved and how
many chose each server then, and leaves only who chose which to chance. If everyone chooses by the
same popularity, whatever it is, all such deals are equally likely.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from gamepay_cli.compiled.jit import kernel
from gamepay_cli.mobility.contacts import coplayer_servers
from gamepay_cli.mobility.history import (
    Codes,
    History,
    Longs,
    Mask,
    Rows,
    Visits,
    first_matches,
    moves,
    sampled,
)

SIGNIFICANCE = 0.05
_BLOCK = 50
"""So many parties in a row may swap."""
_MOST_BLOCKS, _DEALS, _SWAPS_PER_PARTY = 200, 999, 3
PAIRS = 1000
"""The paper's sample."""
_DRAWS = 20


@dataclass(frozen=True)
class FollowingTest:
    """Of `moves` to a new server, how many went where the player's co-players last played."""

    moves: int
    observed: int
    expected: float
    ratio: float | None
    p_value: float
    """One-sided."""
    beyond_chance: bool


def party_arrivals(history: History, settled: int, seed: int) -> pl.DataFrame:
    """Each move to a new server from `settled` on, as of the start of its match, in order of time.

    Those who arrive in one match are a party.
    """
    rows = history.rows
    starts = np.full(len(rows.match_server), np.iinfo(np.int64).max)
    np.minimum.at(starts, rows.match, rows.time)
    opened = first_matches(history)
    arrivals = moves(history).filter("is_arrival")
    # Ties in time would otherwise stay in order of server.
    party = np.random.default_rng(seed).permutation(len(starts))[arrivals["match"]]
    arrivals = arrivals.with_columns(
        party=party, time=starts[arrivals["match"]], opened=opened[arrivals["destination"]]
    )
    return arrivals.filter(pl.col("time") >= settled).sort("time", "party", "player")


def following_test(
    history: History, arrivals: pl.DataFrame, seed: int, same_origin: bool = False
) -> FollowingTest:
    """With `same_origin`, only parties that left one server swap, which keeps its usual routes."""
    choices = _choices(history, _in_blocks(arrivals, same_origin, seed))
    player, time, server, drawn_to, size, number = (
        choices[name].to_numpy()
        for name in ("player", "time", "destination", "drawn_to", "size", "block")
    )
    starts = np.flatnonzero(np.diff(number, prepend=-1, append=-1))
    counts, random = np.zeros(_DEALS, np.int64), np.random.default_rng(seed)
    for block in map(slice, starts[:-1], starts[1:]):
        hits = (drawn_to[block, None] == server[block]) * size[block, None]
        if hits.any():
            _deal(_is_new(history, player[block], time[block], server[block]), hits, random, counts)
    observed, expected = int(size[drawn_to == server].sum()), float(counts.mean())
    p_value = float((1 + (counts >= observed).sum()) / (1 + _DEALS))
    ratio = observed / expected if expected else None
    return FollowingTest(size.sum(), observed, expected, ratio, p_value, p_value <= SIGNIFICANCE)


def _in_blocks(arrivals: pl.DataFrame, same_origin: bool, seed: int) -> pl.DataFrame:
    """A server that opened within a block was no choice for all of it, so its parties drop out."""
    arrivals = arrivals.with_columns(kind=pl.col("origin") * int(same_origin))
    turn = pl.col("party").rle_id().over("kind") // _BLOCK
    block = pl.struct("kind", turn=turn).rank("dense").cast(pl.Int64)
    arrivals = arrivals.with_columns(block=block)
    kept = sampled(arrivals["block"].n_unique(), _MOST_BLOCKS, seed) + 1
    return arrivals.filter(
        pl.col("block").is_in(kept.tolist()), pl.col("opened") < pl.min("time").over("block")
    ).sort("block", maintain_order=True)


def _choices(history: History, arrivals: pl.DataFrame) -> pl.DataFrame:
    """Members of a party who are drawn to one server are right or wrong together, so swap as one.

    All of them count. To whom a server is new depends on the choice, so a single member standing
    for a party would more often be one who went where the others had been.
    """
    drawn_to = coplayer_servers(history, arrivals["player"].to_numpy(), arrivals["time"].to_numpy())
    return (
        arrivals.with_columns(drawn_to=drawn_to)
        .group_by("block", "party", "drawn_to", maintain_order=True)
        .agg(pl.first("player", "time", "destination"), size=pl.len().cast(pl.Int64))
    )


def _is_new(history: History, players: Codes, times: Longs, servers: Codes) -> Mask:
    """For each party, whether each party's destination would have been new to them."""
    visits, is_new = history.visits, np.empty((len(players), len(players)), np.bool_)
    for party, player in enumerate(players):
        their_visits = slice(visits.offsets[player], visits.offsets[player + 1])
        known = visits.server[their_visits][visits.arrival[their_visits] < times[party]]
        is_new[party] = (servers[:, None] != known).all(axis=1)
    return is_new


@kernel
def _deal(is_new: Mask, hits: Longs, random: np.random.Generator, counts: Longs) -> None:
    """Add a block's hits under each of many deals, which random swaps lead from one to the next."""
    size = len(is_new)
    taken = np.arange(size)
    for deal in range(len(counts)):
        for _ in range(_SWAPS_PER_PARTY * size):
            one, other = divmod(int(random.random() * size * size), size)
            if is_new[one, taken[other]] and is_new[other, taken[one]]:
                taken[one], taken[other] = taken[other], taken[one]
        for party in range(size):
            counts[deal] += hits[party, taken[party]]


def moved_shares(history: History, seed: int) -> pl.DataFrame:
    """Sampled arrivals, each beside a player who never went to that server.

    Both are measured at the moment of the arrival, and both have had a contact by then. The
    non-mover is drawn from the rows before that moment, so that both lean to busy players.
    """
    rows, visits, random = history.rows, history.visits, np.random.default_rng(seed)
    by_time = np.argsort(rows.time, kind="stable")
    times = rows.time[by_time]
    first_row = rows.by_player[rows.player_offsets[visits.player]]
    moves = np.flatnonzero(visits.arrival > rows.time[first_row])
    pairs = []
    for visit in random.choice(moves, min(len(moves), 2 * PAIRS), replace=False):
        server, time = int(visits.server[visit]), int(visits.arrival[visit])
        share = moved_share(history, int(visits.player[visit]), server, time)
        others = rows.player[by_time[random.integers(np.searchsorted(times, time), size=_DRAWS)]]
        control = _non_mover_share(history, others.astype(np.int64), server, time)
        if not np.isnan(share + control):
            pairs.append((history.server_ids[server], share, control))
        if len(pairs) == PAIRS:
            break
    schema = {"server_id": pl.String, "mover": pl.Float64, "non_mover": pl.Float64}
    return pl.DataFrame(pairs, schema, orient="row")


def moved_share(history: History, player: int, server: int, time: int) -> float:
    """The share of a player's contacts before a time whose partner had reached a server by then.

    This is the paper's P_v. It is NaN for a player without a contact.
    """
    return _moved_share(history.rows, history.visits, player, server, time)


def _non_mover_share(history: History, players: Longs, server: int, time: int) -> float:
    visits = history.visits
    for player in players:
        if server not in visits.server[visits.offsets[player] : visits.offsets[player + 1]]:
            share = moved_share(history, int(player), server, time)
            if not np.isnan(share):
                return share
    return np.nan


@kernel
def _moved_share(rows: Rows, visits: Visits, u: int, server: int, time: int) -> float:
    contacts, moved = 0.0, 0.0
    for row in rows.by_player[rows.player_offsets[u] : rows.player_offsets[u + 1]]:
        match = rows.match[row]
        if rows.time[row] >= time or not rows.makes_contacts[match]:
            continue
        for other in range(rows.match_offsets[match], rows.match_offsets[match + 1]):
            if other != row and rows.time[other] < time:
                v = rows.player[other]
                contacts += 1
                for visit in range(visits.offsets[v], visits.offsets[v + 1]):
                    moved += visits.server[visit] == server and visits.arrival[visit] < time
    return moved / contacts
