"""Co-playing groups: who belongs to them, how they move together, and their features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from gamepay_cli.graph.build import from_edges, from_groups, subgraph
from gamepay_cli.graph.communities import communities, connected_components
from gamepay_cli.mobility.contacts import CLOSE_CONTACTS
from gamepay_cli.mobility.history import Codes, History, Longs, Mask, are_moves, as_times, homes
from gamepay_cli.mobility.networks.follows import Follows

NO_GROUP = -1
LEAST_MEMBERS = 3
_LEAST_CLOSENESS, _USUAL_CLOSENESS = 0.4, 0.5
"""Of a tie that counts at all, and of a group's pairs in the quadratic mean."""
_SCALE = 1000
"""A graph's weights are whole numbers."""
_SHUFFLES = 5


@dataclass(frozen=True)
class PlayerGroups:
    cutoff: int
    of_player: Codes
    """Groups are numbered from 0, largest first."""

    def members(self) -> pl.DataFrame:
        players = np.flatnonzero(self.of_player != NO_GROUP).astype(np.int32)
        return pl.DataFrame({"player": players, "group": self.of_player[players]})


def groups_at(history: History, cutoff: int, window: int, seed: int) -> PlayerGroups:
    """Dense communities of the window's co-players.

    A tie is as close as its contacts come to each player's strongest. Modularity would chain such
    ties into a community for each server, by way of strangers who shared some lobbies.
    """
    rows = history.rows
    is_seen = (rows.time >= cutoff - window) & (rows.time < cutoff)
    players, nodes = np.unique(rows.player[is_seen], return_inverse=True)
    graph = from_groups(nodes, rows.match[is_seen], len(players), history.max_group_size).graph
    first, second, contacts = graph.edges()
    strongest = np.zeros(len(players), contacts.dtype)
    for side in first, second:
        np.maximum.at(strongest, side, contacts)
    kept = contacts >= CLOSE_CONTACTS
    first, second, root = first[kept], second[kept], np.sqrt(strongest, dtype=np.float64)
    closeness = contacts[kept] / (root[first] * root[second] + 1)
    weights, kept = np.round(_SCALE * closeness**2).astype(np.int64), closeness >= _LEAST_CLOSENESS
    close = from_edges(first[kept], second[kept], len(players), weights[kept])
    component = connected_components(close)
    may_belong = np.bincount(component)[component] >= LEAST_MEMBERS
    labels = communities(subgraph(close, may_belong), "dense", seed, _SCALE * _USUAL_CLOSENESS**2)
    labels[np.bincount(labels)[labels] < LEAST_MEMBERS] = NO_GROUP
    of_player = np.full(history.player_count, NO_GROUP, np.int32)
    of_player[players[may_belong]] = labels
    return PlayerGroups(cutoff, of_player)


@dataclass(frozen=True)
class MovingTogether:
    """Of members' `moves` to a new server, the share that a group-mate made too, close in time."""

    moves: int
    share: float | None
    by_chance: float | None
    """With the same players dealt at random into groups of the same sizes."""


def moving_together(
    history: History, snapshots: Sequence[PlayerGroups], end: int, period: int, seed: int
) -> MovingTogether:
    """Groups are judged only on later moves, since moving together also makes people a group."""
    visits, random = history.visits, np.random.default_rng(seed)
    is_move = are_moves(visits)
    moves, together, by_chance = 0, 0, 0.0
    for groups, until in zip(snapshots, [*(s.cutoff for s in snapshots[1:]), end], strict=True):
        label, members = groups.of_player.copy(), groups.of_player != NO_GROUP
        is_due = (visits.arrival >= groups.cutoff) & (visits.arrival < until)
        chosen = np.flatnonzero(is_move & is_due & members[visits.player])
        chosen = chosen[np.argsort(visits.arrival[chosen], kind="stable")]
        player, server, time = visits.player[chosen], visits.server[chosen], visits.arrival[chosen]
        moves += len(chosen)
        together += _accompanied(label[player], server, time, period)
        for _ in range(_SHUFFLES):
            label[members] = random.permutation(label[members])
            by_chance += _accompanied(label[player], server, time, period) / _SHUFFLES
    return MovingTogether(moves, *(n / moves if moves else None for n in (together, by_chance)))


def _accompanied(group: Codes, server: Codes, time: Longs, period: int) -> int:
    """The arrivals, given in order of time, that are within a period of one of the same group."""
    key = group.astype(np.int64) << 32 | server
    order = np.argsort(key, kind="stable")
    is_near = (np.diff(key[order]) == 0) & (np.diff(time[order]) <= period)
    return int((np.append(is_near, False) | np.append(False, is_near)).sum())


def joint_moves(history: History, groups: PlayerGroups, settled: int, period: int) -> pl.DataFrame:
    """Each time that half of a group or more changed to one new server within a period."""
    visits = history.visits
    is_move = are_moves(visits) & (visits.arrival >= settled)
    arrivals = pl.DataFrame(
        {"player": visits.player, "server": visits.server, "time": visits.arrival}
    ).filter(is_move)
    members = groups.members().with_columns(size=pl.len().over("group"))
    arrivals = arrivals.join(members, "player").sort("group", "server", "time", "player")
    time = pl.col("time")
    within = time.search_sorted(time + period, "right").cast(pl.Int64) - pl.int_range(pl.len())
    found = (
        arrivals.filter(2 * pl.len().over("group", "server") >= pl.col("size"))
        .with_columns(players=within.over("group", "server"))
        .filter(2 * pl.col("players") >= pl.col("size"))
        .sort("players", descending=True, maintain_order=True)
        .unique(["group", "server"], keep="first", maintain_order=True)
        .sort("time", "group", "server")
    )
    return found.select(
        "group",
        server_id=history.server_ids.gather(found["server"]),
        time=as_times(found["time"].to_numpy()),
        players="players",
        share=pl.col("players") / pl.col("size"),
        first_id=history.player_ids.gather(found["player"]),
    )


def group_table(
    history: History, groups: PlayerGroups, follows: Follows, has_left: Mask, moves: pl.DataFrame
) -> pl.DataFrame:
    """A group's leader is the remaining member whom most others followed.

    `moves` are the groups' `joint_moves`.
    """
    members, home = groups.members(), homes(history)
    names = history.server_ids.extend_constant(None, 1)  # For NO_SERVER, which is -1.
    members = members.with_columns(server_id=names.gather(home[members["player"]]))
    places = (
        members.group_by("group", "server_id").len().sort(-pl.col("len").cast(int), "server_id")
    )
    table = places.group_by("group").agg(
        players=pl.sum("len").cast(pl.Int64),
        server_id=pl.first("server_id"),
        share_there=pl.first("len") / pl.sum("len"),
    )
    latest = moves.group_by("group").agg(
        moves=pl.len().cast(pl.Int64), last_move=pl.last("time"), moved_to=pl.last("server_id")
    )
    return (
        table.join(_leaders(history, groups, follows, has_left), "group", "left")
        .join(latest, "group", "left")
        .with_columns(pl.col("followers", "moves").fill_null(0))
        .sort("group")
    )


def _leaders(
    history: History, groups: PlayerGroups, follows: Follows, has_left: Mask
) -> pl.DataFrame:
    leader, follower = (
        history.visits.player[follows.leader],
        history.visits.player[follows.follower],
    )
    group = groups.of_player[leader]
    is_inside = (group != NO_GROUP) & (group == groups.of_player[follower]) & ~has_left[leader]
    columns = {"group": group, "leader": leader, "follower": follower, "weight": follows.weight}
    best = (
        pl.DataFrame(columns)
        .filter(is_inside)
        .group_by("group", "leader")
        .agg(pl.sum("weight"), followers=pl.n_unique("follower").cast(pl.Int64), follows=pl.len())
        .sort("followers", "follows", "weight", "leader", descending=[True, True, True, False])
        .unique("group", keep="first")
    )
    return best.select(
        "group", leader_id=history.player_ids.gather(best["leader"]), followers="followers"
    )


def community_features(
    history: History, snapshots: Sequence[PlayerGroups], subjects: pl.DataFrame
) -> pl.DataFrame:
    """For each `visit`, by the latest groups before its `time`. All 0 without a group.

    If the subjects have a `parent`, that adds whether the two are of one group.
    """
    visits = history.visits
    visit, time = subjects["visit"].to_numpy(), subjects["time"].to_numpy()
    latest = np.searchsorted([groups.cutoff for groups in snapshots], time, "right") - 1
    size, arrived, is_shared = np.zeros((3, len(visit)))
    for number, groups in enumerate(snapshots):
        group, of_visit = groups.of_player[visits.player[visit]], groups.of_player[visits.player]
        rows = np.flatnonzero((latest == number) & (group != NO_GROUP))
        size[rows] = np.bincount(groups.members()["group"].to_numpy())[group[rows]]
        asked = {"row": rows, "group": group[rows], "server": visits.server[visit[rows]]}
        there = {"group": of_visit, "server": visits.server, "arrival": visits.arrival}
        pairs = pl.DataFrame({**asked, "time": time[rows]}).join(
            pl.DataFrame(there), ["group", "server"]
        )
        earlier = pairs.filter(pl.col("arrival") < pl.col("time"))["row"].to_numpy()
        arrived += np.bincount(earlier, minlength=len(visit))
        if "parent" in subjects.columns:
            is_shared[rows] = of_visit[subjects["parent"].to_numpy()[rows]] == group[rows]
    columns = {
        "group_size": size,
        "group_arrived": arrived,
        "group_yet_to_come": size - arrived,
        "group_share_arrived": arrived / np.maximum(size, 1),
    }
    return pl.DataFrame(
        columns | ({"same_group": is_shared} if "parent" in subjects.columns else {})
    )
