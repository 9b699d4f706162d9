"""Follow edges (Alhazmi et al., section 3).

u follows v to a server if they had contact before v's arrival there, and u arrived strictly after
v. The weight is their number of contacts before v's arrival.
"""

from dataclasses import dataclass

import numpy as np

from gamepay_cli.jit import in_parallel, kernel
from gamepay_cli.mobility.history import Codes, History, Longs, Rows, Visits

_NEVER = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Follows:
    """Edges between visits to one server, in order of follower and then of leader."""

    follower: Codes
    leader: Codes
    weight: Codes
    arrived_together: int
    """Pairs who had contact and then arrived on a server at the same instant: no edge."""

    def __len__(self) -> int:
        return len(self.weight)


def find_follows(history: History) -> Follows:
    """The follow edges of all servers."""
    rows, visits = history.rows, history.visits
    last_arrival = np.full(history.player_count, _NEVER)
    np.maximum.at(last_arrival, visits.player, visits.arrival)
    deadline = last_arrival[rows.player]
    pieces = in_parallel(
        lambda start, stop: _follows(rows, visits, deadline, history.server_count, start, stop),
        history.player_count,
    )
    follower, leader, weight = np.concatenate([edges for edges, _ in pieces]).reshape(-1, 3).T
    together = sum(count for _, count in pieces)
    del pieces
    order = np.argsort(follower.astype(np.int64) << 32 | leader)
    return Follows(follower[order], leader[order], weight[order], together)


@kernel
def _follows(
    rows: Rows, visits: Visits, deadline: Longs, server_count: int, start: int, stop: int
) -> tuple[Codes, int]:
    """Flat (follower, leader, weight) triples between [start, stop) and all lower players.

    A join would pair every contact with every server that two players share. Here one player's
    contacts are chained by partner, so a partner's servers are read once, and a dense table says
    which of them are shared. Memory is one player's contacts, never the list of all pairs.
    """
    edges, together = [np.int32(0)] * 0, 0
    newest_contact = np.full(stop, -1, np.int32)
    own_visit = np.full(server_count, -1, np.int32)
    for u in range(start, stop):
        partners, chain = _contacts(rows, deadline, u, newest_contact)
        for visit in range(visits.offsets[u], visits.offsets[u + 1]):
            own_visit[visits.server[visit]] = visit
        for v in partners:
            for theirs in range(visits.offsets[v], visits.offsets[v + 1]):
                mine = own_visit[visits.server[theirs]]
                if mine < visits.offsets[u]:
                    continue
                t_u, t_v = visits.arrival[mine], visits.arrival[theirs]
                weight, link = 0, newest_contact[v]
                while link >= 0:
                    time, link = chain[link]
                    weight += time < min(t_u, t_v)
                if weight and t_u == t_v:
                    together += 1
                elif weight:
                    follower, leader = (mine, theirs) if t_u > t_v else (theirs, mine)
                    edges.extend((np.int32(follower), np.int32(leader), np.int32(weight)))
            newest_contact[v] = -1
    return np.array(edges), together


@kernel
def _contacts(
    rows: Rows, deadline: Longs, u: int, newest_contact: Codes
) -> tuple[list[np.int32], list[tuple[np.int64, np.int32]]]:
    """u's lower partners, and each contact's time with a link to that partner's previous one.

    A contact at or after either player's last arrival, their rows' `deadline`, gives no edge.
    """
    partners, chain = [np.int32(0)] * 0, [(np.int64(0), np.int32(0))] * 0
    for own in rows.by_player[rows.player_offsets[u] : rows.player_offsets[u + 1]]:
        if rows.time[own] >= deadline[own]:
            break
        if not rows.makes_contacts[rows.match[own]]:
            continue
        for other in range(rows.match_offsets[rows.match[own]], own):
            v, time = rows.player[other], max(rows.time[own], rows.time[other])
            if time < min(deadline[own], deadline[other]):
                if newest_contact[v] < 0:
                    partners.append(v)
                chain.append((time, newest_contact[v]))
                newest_contact[v] = len(chain) - 1
    return partners, chain
