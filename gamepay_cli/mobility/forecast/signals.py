"""What draws a player to each server that they have not visited: co-players and past flows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gamepay_cli.compiled.jit import inlined, kernel, prefetch
from gamepay_cli.graph.csr import Array
from gamepay_cli.mobility.forecast.known_at_cutoff import FLOWS, KnownAtCutoff, Routes
from gamepay_cli.mobility.history import (
    NO_SERVER,
    Codes,
    Floats,
    Longs,
    Mask,
    Rows,
    Visits,
    fading,
)

TOP = 3
TIES = ("all", "close", "mutual", "travelled")
"""How co-players are weighted: alike; by the square of contacts that fade with age; by the part of
both players' matches that they shared; and by their contacts, if those were on several servers. The
last two are no shares, so strangers do not thin them."""
PRESENCES = ("now", "lately", "arrived", "news")
"""How a co-player counts for a server: it is their latest; by when last seen; by when arrived; and
it is their latest, reached since the player's own last match."""
SHARES = tuple(f"{tie}_coplayers_{presence}" for tie in TIES for presence in PRESENCES)
SIGNALS = (*SHARES, *FLOWS, *(f"{name}_squared" for name in SHARES))
"""The squares let one close co-player who left count for more than many strangers."""
VOTES, INFLUENCE = 0, 1
"""The share of all co-players who are on the server now, and the weighted sum of the signals."""
_NO_WEIGHTS = np.empty(0)
_FAINTEST = 1e-30
_ROWS_AHEAD = 8
_EXTRA_CONTACTS = 2
"""So that a stranger met once is nobody's close tie."""
_FADED, _CONTACTS, _LAST_SERVER, _HAS_TRAVELLED = range(4)
"""The columns that are tallied for each co-player."""


@dataclass(frozen=True)
class Signals:
    """(player, new server) pairs, player after player. A pair that is not listed has only zeros."""

    place: Codes
    """The player's place among those asked for."""
    server: Codes
    values: Floats
    """A column for each of SIGNALS."""


class _Lookups(NamedTuple):
    fading: Array
    """For each row, what a contact at its time still counts."""
    presence: Array
    """For each visit, a column for each of PRESENCES."""
    home: Codes
    is_open: Mask
    fallbacks: Codes


class _Tally(NamedTuple):
    """One player's servers in the order that they came up: the visited ones first."""

    slots: Codes
    """For each server, its place in that order, or -1."""
    servers: Codes
    sums: Floats
    size: Longs


class SignalSource:
    """Lists each player's open servers with a signal, and the first TOP of each fallback order."""

    def __init__(self, known: KnownAtCutoff, fallbacks: list[Codes]) -> None:
        self._known = known
        rows, visits = known.history.rows, known.history.visits
        cutoff, timing = known.cutoff, known.timing
        is_home = known.home[visits.player] == visits.server
        newness = fading(visits.arrival, cutoff, timing.horizon) * (
            visits.arrival >= timing.settled
        )
        lately = fading(visits.last_seen, cutoff, timing.horizon / 2)
        presence = np.column_stack([is_home, lately, newness**2, newness * is_home])
        orders = np.array(fallbacks, np.int32).reshape(len(fallbacks), known.is_open.sum())
        contacts = fading(rows.time, cutoff, timing.window / 2)
        self._lookups = _Lookups(contacts, presence, known.home, known.is_open, orders)

    def of(self, players: Codes, weights: Floats = _NO_WEIGHTS) -> Signals:
        """With a weight for each of SIGNALS, the only columns are VOTES and INFLUENCE."""
        rows, visits = self._known.history.rows, self._known.history.visits
        return Signals(*_signals(rows, visits, self._known.routes, self._lookups, players, weights))


@kernel
def _signals(
    rows: Rows, visits: Visits, routes: Routes, lookups: _Lookups, players: Codes, weights: Floats
) -> tuple[Codes, Codes, Floats]:
    """Work grows with a player's contacts and their co-players' visits, not with the servers."""
    server_count, width = len(routes.offsets) - 1, len(SHARES) + len(FLOWS)
    ties, partners = np.zeros((len(lookups.home), 4)), np.empty_like(lookups.home)
    slots, servers = np.full(server_count, -1, np.int32), np.empty(server_count, np.int32)
    tally = _Tally(slots, servers, np.zeros((server_count, width)), np.zeros(1, np.int64))
    columns = 2 if len(weights) else len(SIGNALS)
    pairs, values, count = np.empty((0, 2), np.int32), np.empty((0, columns)), 0
    for place, u in enumerate(players):
        for visit in range(visits.offsets[u], visits.offsets[u + 1]):
            _slot(tally, visits.server[visit])
        visited, partner_count = tally.size[0], _ties(rows, lookups.fading, u, ties, partners)
        _add_shares(rows, visits, lookups.presence, u, partners[:partner_count], ties, tally)
        _add_others(routes, lookups, u, visited, tally)
        size, end = tally.size[0], count + tally.size[0] - visited
        if end > len(pairs):
            pairs = np.concatenate((pairs, np.empty((end, 2), np.int32)))
            values = np.concatenate((values, np.empty((end, columns))))
        for slot in range(visited, size):
            if lookups.is_open[servers[slot]]:
                pairs[count, 0], pairs[count, 1] = place, servers[slot]
                _write(tally.sums, slot, weights, values, count)
                count += 1
        slots[servers[:size]], tally.sums[:size], tally.size[0] = -1, 0, 0
    return pairs[:count, 0].copy(), pairs[:count, 1].copy(), values[:count]


@inlined
def _slot(tally: _Tally, server: int) -> int:
    if tally.slots[server] < 0:
        tally.slots[server], tally.servers[tally.size[0]] = tally.size[0], server
        tally.size[0] += 1
    return int(tally.slots[server])


@inlined
def _ties(rows: Rows, faded: Array, u: int, ties: Floats, partners: Codes) -> int:
    """List and count u's co-players, and tally their contacts in `ties`."""
    count = 0
    for place in range(rows.player_offsets[u], rows.player_offsets[u + 1]):
        ahead = rows.by_player[min(place + _ROWS_AHEAD, len(faded) - 1)]
        prefetch(rows.match, ahead)
        prefetch(rows.player, ahead)
        prefetch(faded, ahead)
        row = rows.by_player[place]
        match = rows.match[row]
        if rows.makes_contacts[match]:
            for other in range(rows.match_offsets[match], rows.match_offsets[match + 1]):
                if other != row:
                    v = partners[count] = rows.player[other]
                    is_new, server = ties[v, _CONTACTS] == 0, rows.match_server[match]
                    count += is_new
                    if not is_new and ties[v, _LAST_SERVER] != server:
                        ties[v, _HAS_TRAVELLED] = 1
                    ties[v, _LAST_SERVER] = server
                    ties[v, _CONTACTS] += 1
                    ties[v, _FADED] += max(faded[row], faded[other], _FAINTEST)
    return count


@inlined
def _add_shares(
    rows: Rows,
    visits: Visits,
    presence: Array,
    u: int,
    partners: Codes,
    ties: Floats,
    tally: _Tally,
) -> None:
    """Add up SHARES, and clear `ties`."""
    offsets, squares, most = rows.player_offsets, 0.0, 0.0
    last_match = rows.time[rows.by_player[offsets[u + 1] - 1]]
    for v in partners:
        squares, most = squares + ties[v, _FADED] ** 2, max(most, ties[v, _CONTACTS])
        prefetch(offsets, v)
        prefetch(visits.server, visits.offsets[v])
        prefetch(visits.arrival, visits.offsets[v])
        prefetch(presence, visits.offsets[v] * len(PRESENCES))
    for v in partners:
        contacts = ties[v, _CONTACTS]
        mine = contacts / (offsets[u + 1] - offsets[u] + _EXTRA_CONTACTS)
        theirs = contacts / (offsets[v + 1] - offsets[v] + _EXTRA_CONTACTS)
        weights = (
            1 / len(partners),
            ties[v, _FADED] ** 2 / squares,
            4 * mine * theirs * np.sqrt(mine * theirs),
            ties[v, _HAS_TRAVELLED] * (contacts / (most + _EXTRA_CONTACTS)) ** 2,
        )
        for visit in range(visits.offsets[v], visits.offsets[v + 1]):
            slot = _slot(tally, visits.server[visit])
            news = presence[visit, 3] * np.float32(visits.arrival[visit] > last_match)
            counts = presence[visit, 0], presence[visit, 1], presence[visit, 2], news
            _add(tally.sums, slot, 0, weights[0], counts)
            _add(tally.sums, slot, 1, weights[1], counts)
            _add(tally.sums, slot, 2, weights[2], counts)
            _add(tally.sums, slot, 3, weights[3], counts)
        ties[v, _FADED] = ties[v, _CONTACTS] = ties[v, _HAS_TRAVELLED] = 0


@inlined
def _add(sums: Floats, slot: int, tie: int, weight: float, counts: tuple[Any, ...]) -> None:
    for kind in range(len(PRESENCES)):
        sums[slot, tie * len(PRESENCES) + kind] += weight * counts[kind]


@inlined
def _add_others(routes: Routes, lookups: _Lookups, u: int, visited: int, tally: _Tally) -> None:
    """Note FLOWS from u's latest server, and list enough of each fallback order."""
    home = lookups.home[u]
    if home != NO_SERVER:
        for route in range(routes.offsets[home], routes.offsets[home + 1]):
            slot = _slot(tally, routes.destination[route])
            for flow in range(len(FLOWS)):
                tally.sums[slot, len(SHARES) + flow] = routes.shares[route, flow]
    for order in lookups.fallbacks:
        for server in order[: TOP + visited]:
            _slot(tally, server)


@inlined
def _write(sums: Floats, slot: int, weights: Floats, values: Floats, pair: int) -> None:
    width, influence = len(SHARES) + len(FLOWS), 0.0
    if len(weights):
        for column in range(width):
            influence += weights[column] * sums[slot, column]
        for column in range(len(SHARES)):
            influence += weights[width + column] * sums[slot, column] ** 2
        values[pair, VOTES], values[pair, INFLUENCE] = sums[slot, VOTES], influence
        return
    for column in range(width):
        values[pair, column] = sums[slot, column]
    for column in range(len(SHARES)):
        values[pair, width + column] = sums[slot, column] ** 2
