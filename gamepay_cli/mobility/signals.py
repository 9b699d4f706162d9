"""What draws a player to each server that they have not visited: co-players and past flows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gamepay_cli.jit import kernel
from gamepay_cli.mobility.history import NO_SERVER, Codes, Floats, Rows, Visits
from gamepay_cli.mobility.situation import FLOWS, Routes, Situation

TOP = 3
TIES = ("all", "recent", "close")
"""How co-players are weighted: alike, by contacts that fade with age, or by the square of that."""
PRESENCES = ("now", "lately", "arrived")
"""How a co-player counts for a server: it is their latest; by when last seen; by when arrived."""
SHARES = tuple(f"{tie}_coplayers_{presence}" for tie in TIES for presence in PRESENCES)
SIGNALS = (*SHARES, *FLOWS, *(f"{name}_squared" for name in SHARES))


@dataclass(frozen=True)
class Signals:
    """(player, new server) pairs, player after player. A pair that is not listed has only zeros."""

    place: Codes
    """The player's place among those asked for."""
    server: Codes
    values: Floats
    """A column for each of SIGNALS."""


class _Lookups(NamedTuple):
    fading: Floats
    """For each row, what a contact at its time still counts."""
    presence: Floats
    """For each visit, a column for each of PRESENCES."""
    home: Codes
    fallbacks: Codes


class SignalSource:
    """Lists each player's servers that have a signal, and the first TOP of each fallback order."""

    def __init__(self, situation: Situation, fallbacks: list[Codes]) -> None:
        self._situation = situation
        rows, visits = situation.history.rows, situation.history.visits
        cutoff, timing = situation.cutoff, situation.timing
        presence = (
            situation.home[visits.player] == visits.server,
            np.exp2((visits.last_seen - cutoff) / (timing.horizon / 2)),
            np.exp2((visits.arrival - cutoff) / (timing.horizon / 2))
            * (visits.arrival >= timing.settled),
        )
        orders = np.array(fallbacks, np.int32).reshape(len(fallbacks), situation.is_known.sum())
        fading = np.exp2((rows.time - cutoff) / (timing.window / 2))
        self._lookups = _Lookups(fading, np.column_stack(presence), situation.home, orders)

    def of(self, players: Codes) -> Signals:
        history = self._situation.history
        place, server, values = _signals(
            history.rows, history.visits, self._situation.routes, self._lookups, players
        )
        return Signals(place, server, np.hstack([values, values[:, : len(SHARES)] ** 2]))


@kernel
def _signals(
    rows: Rows, visits: Visits, routes: Routes, lookups: _Lookups, players: Codes
) -> tuple[Codes, Codes, Floats]:
    """Work grows with a player's contacts and their co-players' visits, not with the servers."""
    server_count, flow = len(routes.offsets) - 1, len(SHARES)
    ties, sums = np.zeros(len(lookups.home)), np.zeros((server_count, flow + len(FLOWS)))
    visited_by, listed_for = np.full(server_count, -1), np.full(server_count, -1)
    places, servers, values = [np.int32(0)] * 0, [np.int32(0)] * 0, [0.0] * 0
    for place, u in enumerate(players):
        visited_by[visits.server[visits.offsets[u] : visits.offsets[u + 1]]] = u
        found = _add_shares(
            visits, lookups.presence, _ties(rows, lookups.fading, u, ties), ties, sums
        )
        if lookups.home[u] != NO_SERVER:
            for route in range(
                routes.offsets[lookups.home[u]], routes.offsets[lookups.home[u] + 1]
            ):
                sums[routes.destination[route], flow:] = routes.shares[route]
                found.append(routes.destination[route])
        for order in lookups.fallbacks:
            found.extend(order[: TOP + visits.offsets[u + 1] - visits.offsets[u]])
        for server in found:
            if listed_for[server] != u and visited_by[server] != u:
                places.append(np.int32(place))
                servers.append(server)
                values.extend(sums[server])
            listed_for[server], sums[server] = u, 0
    return np.array(places), np.array(servers), np.array(values).reshape(-1, flow + len(FLOWS))


@kernel
def _ties(rows: Rows, fading: Floats, u: int, ties: Floats) -> list[np.int32]:
    """u's co-players. Their faded contacts are added up in `ties`, which held only zeros."""
    partners = [np.int32(0)] * 0
    for own in rows.by_player[rows.player_offsets[u] : rows.player_offsets[u + 1]]:
        match = rows.match[own]
        if rows.makes_contacts[match]:
            for other in range(rows.match_offsets[match], rows.match_offsets[match + 1]):
                if other != own:
                    if ties[rows.player[other]] == 0:
                        partners.append(rows.player[other])
                    ties[rows.player[other]] += max(fading[own], fading[other], 1e-30)
    return partners


@kernel
def _add_shares(
    visits: Visits, presence: Floats, partners: list[np.int32], ties: Floats, sums: Floats
) -> list[np.int32]:
    """Add each of SHARES to `sums`, clear `ties`, and list the servers that were touched."""
    total, total_square = 0.0, 0.0
    for v in partners:
        total, total_square = total + ties[v], total_square + ties[v] ** 2
    touched = [np.int32(0)] * 0
    for v in partners:
        weights = (1 / len(partners), ties[v] / total, ties[v] ** 2 / total_square)
        for visit in range(visits.offsets[v], visits.offsets[v + 1]):
            server = visits.server[visit]
            touched.append(server)
            for tie in range(len(TIES)):
                for kind in range(len(PRESENCES)):
                    sums[server, tie * len(PRESENCES) + kind] += (
                        weights[tie] * presence[visit, kind]
                    )
        ties[v] = 0
    return touched
