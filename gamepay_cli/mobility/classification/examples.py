"""The rows, labels and features of the paper's two tasks (section 4.1 and Table 3).

Growth asks which of a young network's nodes will gain the most followers. Pace asks who moved early
along a temporal path. Its features describe the finished network, so it explains moves and does not
forecast them.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from gamepay_cli.compiled.jit import kernel
from gamepay_cli.graph.csr import Array
from gamepay_cli.mobility.classification.classify import LabeledRows
from gamepay_cli.mobility.history import (
    DAY,
    Codes,
    Floats,
    Longs,
    Mask,
    grouped,
    microseconds,
    sampled,
)
from gamepay_cli.mobility.networks.follows import Networks
from gamepay_cli.mobility.networks.overview import Friendships
from gamepay_cli.mobility.networks.paths import Paths, path_steps

GROWTH_CLASSES = ("other", "popular")
FRIENDSHIP_FEATURES = tuple(
    f"{name}_{side}"
    for name in ("in_degree", "out_degree", "clustering_in")
    for side in ("friends", "non_friends")
)
LONG_LIVED = 0.5
"""A network is long-lived if its arrivals span this share of the log."""
_NEVER = np.iinfo(np.int64).min
PACE_CLASSES = ("early", "late")


def growth_examples(
    networks: Networks, friendships: Friendships, span: tuple[int, int], sample: int, seed: int
) -> LabeledRows:
    """At most `sample` nodes of the long-lived networks, as they stood at the first quarter.

    A node is present once it has an edge. One that has merely arrived belongs to the network only
    because somebody follows it later, so its degrees of zero would give its label away.
    """
    follows, visits = networks.follows, networks.history.visits
    quarter = _quarters(networks, span)
    is_early = visits.arrival[follows.follower] <= quarter[networks.of_visit[follows.follower]]
    present = np.union1d(follows.follower[is_early], follows.leader[is_early])
    gained = np.bincount(follows.leader[~is_early], minlength=len(visits.player))
    rows = pl.DataFrame(
        {
            "server_id": networks.history.server_ids.gather(visits.server[present]),
            "network": networks.of_visit[present],
            "player_id": networks.history.player_ids.gather(visits.player[present]),
            "gained": gained[present],
        }
    ).with_columns(is_popular=pl.col("gained") > pl.median("gained").over("network"))
    chosen = sampled(len(present), sample, seed)
    rows, nodes = rows[chosen], present[chosen]
    features = _growth_features(networks, friendships, is_early, nodes, quarter)
    return LabeledRows(
        rows,
        features if friendships else features.drop(FRIENDSHIP_FEATURES),
        rows["is_popular"].to_numpy(),
        servers=visits.server[nodes],
        units=np.arange(len(nodes)),
        classes=GROWTH_CLASSES,
        friendship_features=FRIENDSHIP_FEATURES if friendships else (),
        paper_test_share=0.25,
        subjects=pl.DataFrame({"visit": nodes, "time": quarter[networks.of_visit[nodes]]}),
    )


def long_lived_count(networks: Networks, span: tuple[int, int]) -> int:
    return int((_quarters(networks, span) != _NEVER).sum())


def _quarters(networks: Networks, span: tuple[int, int]) -> Longs:
    """When each network's first quarter ends; before all time if it is not long-lived."""
    first, last = (
        microseconds(networks.table[name]).clip(*span) for name in ("first_arrival", "last_arrival")
    )
    is_long_lived = last - first >= LONG_LIVED * (span[1] - span[0])
    return np.where(is_long_lived, first + (last - first) // 4, _NEVER)


def _growth_features(
    networks: Networks, friendships: Friendships, is_early: Mask, nodes: Codes, quarter: Longs
) -> pl.DataFrame:
    """Table 3's growth features, from the early edges and the friendships made by then."""
    follows, visits = networks.follows, networks.history.visits
    follower, leader, count = (
        follows.follower[is_early],
        follows.leader[is_early],
        len(visits.player),
    )
    ends = visits.player[follower], visits.player[leader]
    is_friend = friendships.between(*ends, quarter[networks.of_visit[leader]])
    leaders = adjacency(follower, leader, count)
    columns: dict[str, Array] = {}
    for suffix, kept in ("", slice(None)), ("_friends", is_friend), ("_non_friends", ~is_friend):
        followers = adjacency(leader[kept], follower[kept], count)
        columns[f"in_degree{suffix}"] = followers.degrees(nodes)
        columns[f"out_degree{suffix}"] = np.bincount(follower[kept], minlength=count)[nodes]
        columns[f"clustering_in{suffix}"] = clustering(nodes, followers, leaders)

    first, last = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(first, leader, visits.arrival[follower] / DAY)
    np.maximum.at(last, leader, visits.arrival[follower] / DAY)
    days_present = np.maximum(quarter[networks.of_visit[nodes]] - visits.arrival[nodes], 1) / DAY
    return pl.DataFrame(columns).with_columns(
        weighted_in_degree=np.bincount(leader, follows.weight[is_early], count)[nodes],
        adoption_rate=columns["in_degree"] / days_present,
        adoption_duration=(last - first)[nodes].clip(min=0),
    )


def pace_examples(
    networks: Networks, paths: Paths, friendships: Friendships, sample: int, seed: int
) -> LabeledRows:
    """A row for each move on whole paths of two edges or more, about `sample` rows at most."""
    history, visits = networks.history, networks.history.visits
    chosen = _sampled_paths(paths, sample, seed)
    nodes, path = path_steps(paths, chosen), np.repeat(chosen, paths.edges[chosen])
    parents = paths.parent[nodes]
    delay = visits.arrival[nodes] - visits.arrival[parents]
    is_late = delay >= paths.median_delay[path]
    rows = pl.DataFrame(
        {
            "server_id": history.server_ids.gather(visits.server[nodes]),
            "path": path,
            "player_id": history.player_ids.gather(visits.player[nodes]),
            "parent_id": history.player_ids.gather(visits.player[parents]),
            "delay_days": delay / DAY,
            "is_late": is_late,
        }
    )
    features = _pace_features(networks, paths, nodes)
    if friendships:
        ends = visits.player[nodes], visits.player[parents]
        features = features.with_columns(
            is_friend=friendships.between(*ends, visits.arrival[nodes])
        )
    social = ("is_friend",) if friendships else ()
    servers = visits.server[nodes]
    subjects = pl.DataFrame({"visit": nodes, "time": visits.arrival[parents], "parent": parents})
    return LabeledRows(rows, features, is_late, servers, path, PACE_CLASSES, social, 0.4, subjects)


def _sampled_paths(paths: Paths, sample: int, seed: int) -> Longs:
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(paths.edges >= 2))
    edges = paths.edges[shuffled]
    return np.sort(shuffled[np.cumsum(edges) - edges < sample])


def _pace_features(networks: Networks, paths: Paths, nodes: Codes) -> pl.DataFrame:
    """Table 3's pace features, apart from friendship."""
    follows, count = networks.follows, len(networks.of_visit)
    leaders = adjacency(follows.follower, follows.leader, count)
    followers = adjacency(follows.leader, follows.follower, count)
    columns = [pl.Series("weight", paths.parent_weight[nodes])]
    for prefix, subjects in ("", nodes), ("parent_", paths.parent[nodes]):
        columns += [
            pl.Series(f"{prefix}in_degree", followers.degrees(subjects)),
            pl.Series(f"{prefix}out_degree", leaders.degrees(subjects)),
            pl.Series(f"{prefix}clustering_in", clustering(subjects, followers, leaders)),
            pl.Series(f"{prefix}clustering_out", clustering(subjects, leaders, leaders)),
        ]
    return pl.DataFrame(columns)


@dataclass(frozen=True)
class Adjacency:
    """For each visit, the visits at the other end of some edges."""

    offsets: Longs
    others: Codes

    def degrees(self, nodes: Codes) -> Longs:
        return self.offsets[nodes + 1] - self.offsets[nodes]


def adjacency(sources: Codes, targets: Codes, node_count: int) -> Adjacency:
    offsets, order = grouped(sources, node_count)
    return Adjacency(offsets, targets[order])


def clustering(nodes: Codes, neighbors: Adjacency, leaders: Adjacency) -> Floats:
    """For each node, the share of pairs among its neighbours in which one follows the other.

    It is 0 with fewer than two neighbours. Follow edges point back in time, so a pair has at most
    one of them.
    """
    distinct, places = np.unique(nodes, return_inverse=True)
    links = _links(distinct, neighbors.offsets, neighbors.others, leaders.offsets, leaders.others)
    degrees = neighbors.degrees(distinct)
    return np.asarray(links / np.maximum(degrees * (degrees - 1) / 2, 1))[places]


@kernel
def _links(
    nodes: Codes, offsets: Longs, neighbors: Codes, leader_offsets: Longs, leaders: Codes
) -> Longs:
    links = np.zeros(len(nodes), np.int64)
    neighbor_of = np.full(len(offsets) - 1, -1, np.int32)
    for place, node in enumerate(nodes):
        around = neighbors[offsets[node] : offsets[node + 1]]
        for u in around:
            neighbor_of[u] = node
        for u in around:
            for v in leaders[leader_offsets[u] : leader_offsets[u + 1]]:
                links[place] += neighbor_of[v] == node
    return links
