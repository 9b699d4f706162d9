"""What is known of players and servers at a cut-off: all that a forecast may use."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from gamepay_cli.graph.csr import offsets_of
from gamepay_cli.mobility.flows import moves
from gamepay_cli.mobility.history import DAY, NO_SERVER, Codes, Flags, Floats, History, Longs

POPULARITY = ("players", "latest_players", "arrivals", "latest_arrivals", "newcomers", "exists")
"""Counts per server. "Latest" is the last quarter of a horizon; arrivals are per horizon."""
TRAITS = ("matches", "days_away", "recent_arrivals", "servers", "days_known")
"""What sets how often a player moves at all."""
_DESTINATIONS = 20


@dataclass(frozen=True)
class Timing:
    """All in microseconds."""

    start: int
    settled: int
    """Arrivals before this may be old regulars whom the log sees for the first time."""
    window: int
    horizon: int


class Routes(NamedTuple):
    """For each server, its commonest next servers, with recent arrivals there per own player."""

    offsets: Longs
    destination: Codes
    rate: Floats


@dataclass(frozen=True)
class Situation:
    history: History
    """Holds nothing from the cut-off on."""
    cutoff: int
    timing: Timing
    active: Codes
    """The players with a match in the window."""
    traits: Floats
    """A row for each of them."""
    home: Codes
    """For every player, the server of their latest match."""
    popularity: Floats
    """A row for each server, and zeros for one that has not opened yet."""
    routes: Routes

    @property
    def is_known(self) -> Flags:
        return self.count("exists") > 0

    def count(self, name: str) -> Floats:
        return self.popularity[:, POPULARITY.index(name)]


def situation_at(history: History, cutoff: int, timing: Timing) -> Situation:
    past = history.before(cutoff)
    rows, visits = past.rows, past.visits
    in_window = rows.player[rows.time >= cutoff - timing.window]
    matches = np.bincount(in_window, minlength=past.player_count)
    active = np.flatnonzero(matches).astype(np.int32)
    latest_visit = np.full(past.player_count, np.iinfo(np.int64).min)
    np.maximum.at(latest_visit, visits.player, visits.last_seen)
    is_latest = np.flatnonzero(visits.last_seen == latest_visit[visits.player])
    owners, firsts = np.unique(visits.player[is_latest], return_index=True)
    home = np.full(past.player_count, NO_SERVER, np.int32)
    home[owners] = visits.server[is_latest[firsts]]
    popularity = _popularity(past, cutoff, timing)
    traits = _traits(past, cutoff, timing, active, matches[active])
    routes = _routes(past, cutoff, timing, popularity[:, POPULARITY.index("players")])
    return Situation(past, cutoff, timing, active, traits, home, popularity, routes)


def _popularity(past: History, cutoff: int, timing: Timing) -> Floats:
    visits = past.visits
    is_first = np.diff(visits.player, prepend=-1) > 0

    def count(chosen: Flags) -> Longs:
        return np.bincount(visits.server[chosen], minlength=past.server_count)

    def pace(span: int, among: Flags | bool = True) -> Floats:
        since = max(cutoff - span, timing.settled if timing.settled < cutoff else timing.start)
        return count((visits.arrival >= since) & among) * (timing.horizon / (cutoff - since))

    columns = {
        "players": count(visits.last_seen >= cutoff - timing.window),
        "latest_players": count(visits.last_seen >= cutoff - timing.horizon // 4),
        "arrivals": pace(timing.horizon),
        "latest_arrivals": pace(timing.horizon // 4),
        "newcomers": pace(timing.horizon, is_first),
        "exists": count(visits.arrival < cutoff) > 0,
    }
    return np.column_stack([columns[name] for name in POPULARITY])


def _traits(past: History, cutoff: int, timing: Timing, active: Codes, matches: Longs) -> Floats:
    rows, visits = past.rows, past.visits
    first = rows.time[rows.by_player[rows.player_offsets[active]]]
    last = rows.time[rows.by_player[rows.player_offsets[active + 1] - 1]]
    is_move = np.diff(visits.player, prepend=-1) == 0
    recent = visits.player[is_move & (visits.arrival >= cutoff - timing.horizon)]
    seen = min(timing.window, cutoff - timing.start)
    columns = {
        "matches": matches * (timing.window / seen),
        "days_away": (cutoff - last) / DAY,
        "recent_arrivals": np.bincount(recent, minlength=past.player_count)[active],
        "servers": np.diff(visits.offsets)[active],
        "days_known": np.minimum(cutoff - first, timing.horizon) / DAY,
    }
    return np.log1p(np.column_stack([columns[name] for name in TRAITS]))


def _routes(past: History, cutoff: int, timing: Timing, players: Floats) -> Routes:
    since = max(cutoff - timing.window, timing.start)
    routes = (
        moves(past)
        .filter("is_arrival", pl.col("time") >= since)
        .group_by("origin", "destination")
        .len()
        .sort("origin", -pl.col("len").cast(pl.Int64), "destination")
        .filter(pl.int_range(pl.len()).over("origin") < _DESTINATIONS)
    )
    origin = routes["origin"].to_numpy()
    rate = routes["len"].to_numpy() / (players[origin] + 1) * (timing.horizon / (cutoff - since))
    offsets = offsets_of(np.bincount(origin, minlength=past.server_count))
    return Routes(offsets, routes["destination"].to_numpy(writable=True), rate)
