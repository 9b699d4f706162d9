"""The parent forest with its temporal paths (Figure 3), its leaders, and flows between servers."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from gamepay_cli.compiled.jit import kernel
from gamepay_cli.mobility.history import (
    DAY,
    Codes,
    Floats,
    History,
    Longs,
    Mask,
    Visits,
    moves,
)
from gamepay_cli.mobility.networks.follows import Follows, Networks

NO_PARENT = -1
_A_MONDAY = 4
"""Periods count from 5 January 1970, so that weeks start on Mondays and never shift."""


@dataclass(frozen=True)
class Paths:
    """One path for each leaf of the forest, from its root."""

    parent: Codes
    """For each visit."""
    parent_weight: Codes
    leaf: Codes
    root: Codes
    edges: Codes
    median_delay: Floats


def find_parents(follows: Follows, visits: Visits) -> tuple[Codes, Codes]:
    """Each visit's parent, and the weight of the edge to it.

    That is the leader with the greatest weight, then the latest arrival, then the smallest id.
    """
    return _parents(follows.follower, follows.leader, follows.weight, visits.arrival)


def find_paths(follows: Follows, visits: Visits) -> Paths:
    parent, weight = find_parents(follows, visits)
    is_leaf = parent != NO_PARENT
    is_leaf[parent[is_leaf]] = False
    leaf = np.flatnonzero(is_leaf).astype(np.int32)
    return Paths(parent, weight, leaf, *_measure(parent, visits.arrival, leaf))


def path_steps(paths: Paths, chosen: Longs) -> Codes:
    """The visits on some paths, path after path, each from below its root down to its leaf."""
    ends = np.cumsum(paths.edges[chosen])
    steps = np.empty(int(paths.edges[chosen].sum()), np.int32)
    visit, slot = paths.leaf[chosen], ends - 1
    while len(visit):
        steps[slot] = visit
        goes_on = paths.parent[paths.parent[visit]] != NO_PARENT
        visit, slot = paths.parent[visit][goes_on], slot[goes_on] - 1
    return steps


def path_table(paths: Paths, networks: Networks) -> pl.DataFrame:
    """Every path. The paper draws the delays of those in each server's largest network."""
    history, network = networks.history, networks.of_visit[paths.leaf]
    return pl.DataFrame(
        {
            "path": np.arange(len(network)),
            "server_id": networks.table["server_id"].gather(network),
            "network": network,
            "root_id": history.player_ids.gather(history.visits.player[paths.root]),
            "leaf_id": history.player_ids.gather(history.visits.player[paths.leaf]),
            "edges": paths.edges,
            "median_delay_days": paths.median_delay / DAY,
            "in_largest_network": networks.table["server_id"].is_first_distinct().gather(network),
        }
    )


@kernel
def _parents(follower: Codes, leader: Codes, weight: Codes, arrival: Longs) -> tuple[Codes, Codes]:
    parent, best = np.full(len(arrival), NO_PARENT, np.int32), np.zeros(len(arrival), np.int32)
    for edge, u in enumerate(follower):
        v, held = leader[edge], parent[u]
        if (weight[edge], arrival[v], -v) > (best[u], arrival[held], -held):
            parent[u], best[u] = v, weight[edge]
    return parent, best


@kernel
def _measure(parent: Codes, arrival: Longs, leaves: Codes) -> tuple[Codes, Codes, Floats]:
    roots, edges, medians = np.empty_like(leaves), np.empty_like(leaves), np.empty(len(leaves))
    delays = np.empty(len(parent))
    for path, visit in enumerate(leaves):
        count = 0
        while parent[visit] != NO_PARENT:
            delays[count] = arrival[visit] - arrival[parent[visit]]
            visit, count = parent[visit], count + 1
        roots[path], edges[path], medians[path] = visit, count, np.median(delays[:count])
    return roots, edges, medians


def flow_table(history: History, period: int) -> pl.DataFrame:
    """Moves per period and pair of servers, the players who made them, and the first visits."""
    start = (pl.col("time") // DAY - _A_MONDAY) // period * period + _A_MONDAY
    flows = (
        moves(history)
        .group_by(start.cast(pl.Date).alias("period_start"), "origin", "destination")
        .agg(moves=pl.len(), players=pl.n_unique("player"), arrivals=pl.sum("is_arrival"))
        .sort("period_start", "origin", "destination")
    )
    return flows.select(
        "period_start",
        history.server_ids.gather(flows["origin"]).alias("from_server"),
        history.server_ids.gather(flows["destination"]).alias("to_server"),
        pl.col("moves", "players", "arrivals").cast(pl.Int64),
    )


def leader_tables(history: History, follows: Follows, has_left: Mask) -> list[pl.DataFrame]:
    """The followed who still play, and those who have left, by their distinct followers.

    `brought` counts the arrivals whose parent they were, so each arrival is credited once.
    """
    player, count = history.visits.player, history.player_count
    parent = find_parents(follows, history.visits)[0]
    pairs = np.sort(player[follows.leader].astype(np.int64) << 32 | player[follows.follower])
    was_followed = np.bincount(follows.leader, minlength=len(player)) > 0
    leaders = pl.DataFrame(
        {
            "player_id": history.player_ids,
            "followers": np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] >> 32, minlength=count),
            "brought": np.bincount(player[parent[parent != NO_PARENT]], minlength=count),
            "servers": np.bincount(player[was_followed], minlength=count),
            "weight": np.bincount(player[follows.leader], follows.weight, count).astype(np.int64),
        }
    )
    return [
        leaders.filter(chosen, pl.col("followers") > 0)
        .sort(-pl.col("followers"), -pl.col("brought"), -pl.col("weight"), "player_id")
        .with_row_index("rank", 1)
        .cast({"rank": pl.Int64})
        for chosen in (~has_left, has_left)
    ]
