"""What is known of players, servers and routes at a cut-off: all that a forecast may use."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from gamepay_cli.graph.csr import offsets_of
from gamepay_cli.graph.numbering import number_keys
from gamepay_cli.mobility.contacts import companions
from gamepay_cli.mobility.history import (
    DAY,
    Codes,
    Floats,
    History,
    Longs,
    Mask,
    are_moves,
    fading,
    first_matches,
    homes,
    last_matches,
    moves,
    totals,
)
from gamepay_cli.mobility.silence import server_days

FLOWS = ("recent_flow", "lasting_flow", "trending_flow", "mutual_flow", "two_step_flow")
"""A route's share of the moves from its origin: with a short memory; with a long one; with the long
one scaled by how the destination's inflow has changed of late; counting both directions; and
counting both by way of a third server."""
_DESTINATIONS = 30
_EXTRA_MOVES = 5
"""Added to each denominator, so that a lone move is not a share of 100%."""
POPULARITY = (
    "players",
    "latest_players",
    "arrivals",
    "latest_arrivals",
    "lasting_arrivals",
    "newcomers",
    "exists",
)
"""Counts per server. "Latest" is the last quarter of a horizon. Arrivals count by their initiative:
per horizon, or since the start and fading slowly."""
TRAITS = ("matches", "days_away", "recent_arrivals", "servers", "days_known", "lost_home")
"""What sets how often a player moves at all."""
CONDITION = ("silence", "age", "players", "residents")
"""What makes a server more or less appealing to everyone alike."""
_PERIODS = 6


class Routes(NamedTuple):
    """For each server, its commonest next servers, with a column of `shares` for each of FLOWS."""

    offsets: Longs
    destination: Codes
    shares: Floats


class Traffic:
    """Every move, counted by the `initiative` of the visit that it leads to."""

    def __init__(self, history: History, initiative: Floats) -> None:
        traffic, self._server_count = moves(history), history.server_count
        self._time = traffic["time"].to_numpy()
        self._weight = initiative[traffic["visit"].to_numpy()].astype(np.float32)
        count, self._route = number_keys(traffic["origin", "destination"])
        self._ends = np.empty((2, count), np.int32)
        self._ends[:, self._route] = traffic["origin"], traffic["destination"]

    def routes(self, cutoff: int, half_lives: tuple[int, int]) -> Routes:
        """The half-lives are the short and the long."""
        recent, lasting = (self._flow(cutoff, life) for life in half_lives)
        trending = lasting * (recent.sum(axis=0) / (lasting.sum(axis=0) + _EXTRA_MOVES))
        direct = [_shares(flow) for flow in (recent, lasting, trending, lasting + lasting.T)]
        step = _commonest(direct[-1])
        flows = [*direct, step @ step]
        kept = _commonest(sum(flows[1:], flows[0]))
        origin, destination = kept.tocoo().coords
        shares = np.zeros((len(origin), len(FLOWS)))
        for column, flow in enumerate(flows if len(origin) else ()):
            shares[:, column] = flow[origin, destination]
        return Routes(offsets_of(np.diff(kept.indptr)), destination.astype(np.int32), shares)

    def _flow(self, cutoff: int, half_life: int) -> Any:
        from scipy.sparse import csr_array

        is_past = self._time < cutoff
        faded = self._weight[is_past] * fading(self._time[is_past], cutoff, half_life)
        sums = np.bincount(self._route[is_past], faded, self._ends.shape[1])
        ends = tuple(self._ends[:, sums > 0])
        return csr_array((sums[sums > 0], ends), (self._server_count,) * 2, float)


def _shares(flow: Any) -> Any:
    return (flow / (flow.sum(axis=1) + _EXTRA_MOVES)[:, None]).tocsr()


def _commonest(flow: Any) -> Any:
    """The largest _DESTINATIONS entries of each row, off the diagonal."""
    entries = flow.tocoo()
    origin, destination = entries.coords
    entries.data[origin == destination] = 0
    order = np.lexsort((destination, -entries.data, origin))
    entries.data[
        order[np.arange(len(origin)) - np.searchsorted(origin, origin) >= _DESTINATIONS]
    ] = 0
    entries.eliminate_zeros()
    return entries.tocsr()


@dataclass(frozen=True)
class ForecastTiming:
    """All in microseconds."""

    start: int
    settled: int
    """Arrivals before this may be old regulars whom the log sees for the first time."""
    window: int
    horizon: int

    def past_cutoffs(self, cutoff: int) -> list[int]:
        """The starts of the horizons to learn from, oldest first. Half of one precedes each."""
        possible = (cutoff - self.start - self.horizon // 2) // self.horizon
        return [cutoff - back * self.horizon for back in range(min(_PERIODS, possible), 0, -1)]


@dataclass(frozen=True)
class KnownAtCutoff:
    history: History
    """Holds nothing from the cut-off on."""
    cutoff: int
    timing: ForecastTiming
    active: Codes
    """The players with a match in the window."""
    traits: Floats
    """A row for each of them."""
    home: Codes
    """For every player, the server of their latest match."""
    popularity: Floats
    """A row for each server, and zeros for one that has not opened yet."""
    condition: Floats
    is_closed: Mask
    routes: Routes

    @property
    def is_known(self) -> Mask:
        return self.count("exists") > 0

    @property
    def is_open(self) -> Mask:
        return self.is_known & ~self.is_closed

    @cached_property
    def last_arrivals(self) -> Floats:
        """Each server's arrivals in the last horizon, at the pace of those after the first days."""
        everyone = np.ones(len(self.history.visits.player))
        return _pace(self.history, self.cutoff, self.timing, self.timing.horizon, everyone)

    def count(self, name: str) -> Floats:
        return self.popularity[:, POPULARITY.index(name)]


class KnownLog:
    """A history, with what its cut-offs share. Nothing in it depends on what came later."""

    def __init__(self, history: History, timing: ForecastTiming) -> None:
        self._history, self._timing, self._days = history, timing, server_days(history)
        self._initiative = 1 / (1 + companions(history))
        """For each visit. A group that moves makes about one decision."""
        self._traffic = Traffic(history, self._initiative)

    def at(self, cutoff: int) -> KnownAtCutoff:
        past, timing = self._history.before(cutoff), self._timing
        initiative = self._initiative[self._history.visits.arrival < cutoff]
        in_window = past.rows.player[past.rows.time >= cutoff - timing.window]
        matches = np.bincount(in_window, minlength=past.player_count)
        active, home = np.flatnonzero(matches).astype(np.int32), homes(past)
        is_closed = self._days.closed(cutoff, timing.window, timing.horizon)
        lost_home = np.append(is_closed, False)[home[active]]
        return KnownAtCutoff(
            past,
            cutoff,
            timing,
            active,
            _traits(past, cutoff, timing, active, matches[active], lost_home),
            home,
            _popularity(past, cutoff, timing, initiative),
            _condition(past, cutoff, timing, home),
            is_closed,
            self._traffic.routes(cutoff, (timing.horizon // 2, 2 * timing.window)),
        )


def _pace(past: History, cutoff: int, timing: ForecastTiming, span: int, weights: Floats) -> Floats:
    """Each server's weighted arrivals in the last `span`, per horizon."""
    since = max(cutoff - span, timing.settled if timing.settled < cutoff else timing.start)
    arrivals = totals(
        past.visits.server, (past.visits.arrival >= since) * weights, past.server_count
    )
    return np.asarray(arrivals * (timing.horizon / (cutoff - since)))


def _popularity(past: History, cutoff: int, timing: ForecastTiming, initiative: Floats) -> Floats:
    visits, pace = past.visits, partial(_pace, past, cutoff, timing)
    is_first = (~are_moves(visits)).astype(np.float64)
    lasting = initiative * fading(visits.arrival, cutoff, 2 * timing.window)

    def count(chosen: Mask) -> Longs:
        return np.bincount(visits.server[chosen], minlength=past.server_count)

    columns = {
        "players": count(visits.last_seen >= cutoff - timing.window),
        "latest_players": count(visits.last_seen >= cutoff - timing.horizon // 4),
        "arrivals": pace(timing.horizon, initiative),
        "latest_arrivals": pace(timing.horizon // 4, initiative),
        "newcomers": pace(timing.horizon, is_first),
        "lasting_arrivals": totals(visits.server, lasting, past.server_count),
        "exists": first_matches(past) < cutoff,
    }
    return np.column_stack([columns[name] for name in POPULARITY])


def _condition(past: History, cutoff: int, timing: ForecastTiming, home: Codes) -> Floats:
    visits, count = past.visits, past.server_count
    opened = first_matches(past).clip(cutoff - timing.window, cutoff)
    is_recent = visits.last_seen >= cutoff - timing.window
    is_home = home[visits.player] == visits.server
    columns = {
        "silence": (cutoff - last_matches(past)) / (timing.horizon / 4),
        "age": (cutoff - opened) / (timing.horizon / 4),
        "players": np.bincount(visits.server[is_recent], minlength=count),
        "residents": np.bincount(visits.server[is_recent & is_home], minlength=count),
    }
    return np.asarray(np.log1p(np.column_stack([columns[name] for name in CONDITION])))


def _traits(
    past: History,
    cutoff: int,
    timing: ForecastTiming,
    active: Codes,
    matches: Longs,
    lost_home: Mask,
) -> Floats:
    rows, visits = past.rows, past.visits
    first = rows.time[rows.by_player[rows.player_offsets[active]]]
    last = rows.time[rows.by_player[rows.player_offsets[active + 1] - 1]]
    recent = visits.player[are_moves(visits) & (visits.arrival >= cutoff - timing.horizon)]
    seen = min(timing.window, cutoff - timing.start)
    columns = {
        "matches": matches * (timing.window / seen),
        "days_away": (cutoff - last) / DAY,
        "recent_arrivals": np.bincount(recent, minlength=past.player_count)[active],
        "servers": np.diff(visits.offsets)[active],
        "days_known": np.minimum(cutoff - first, timing.horizon) / DAY,
        "lost_home": lost_home,
    }
    return np.asarray(np.log1p(np.column_stack([columns[name] for name in TRAITS])))
