"""The three relations between players as graphs over player ids, and the close ties in them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from gamepay_cli.compiled.jit import meanwhile
from gamepay_cli.graph.build import between, from_edges
from gamepay_cli.graph.csr import Array, Graph
from gamepay_cli.graph.neighborhoods import heavier_than
from gamepay_cli.graph.numbering import Numbering, number_ids, positions
from gamepay_cli.periods import midnight
from gamepay_cli.schemas import TAKES_PART

_MATCH = "server_id", "match_id"
Rows = NDArray[np.int32]
Ties = tuple[Rows, Rows, Array]
"""Each tie both ways round: two players' rows, or -1 for one who is not there, and a closeness."""


@dataclass(frozen=True)
class PlayerGraph:
    """Node i is `players[i]`. The ids are sorted, and include payers and inactive players."""

    players: pl.Series
    graph: Graph

    def among(self, ids: pl.Series) -> Graph:
        """The graph between some sorted ids, node i being `ids[i]`; strangers have no edges."""
        return between(self.graph, positions(ids, self.players))

    def weighed_by(self, other: "PlayerGraph") -> Graph:
        """Those of this graph's edges that the other has too, with the other's weights."""
        edges, (first, second, weights) = self.graph.edges(), other.among(self.players).edges()
        keys = [(a.astype(np.int64) << 32) | b for a, b in (edges[:2], (first, second))]
        shared = np.isin(keys[1], keys[0], assume_unique=True)
        return from_edges(first[shared], second[shared], len(self.players), weights[shared])


@dataclass(frozen=True)
class Memberships:
    """Rows of players in groups, such as matches or guilds. A row may repeat."""

    players: pl.Series
    nodes: NDArray[np.int32]
    groups: NDArray[np.int32]


def match_memberships(pieces: Iterable[pl.DataFrame]) -> Memberships:
    """From the rows of `matches`, in one piece or more."""
    players, matches, nodes, groups = Numbering(), Numbering(), [], []
    for piece in pieces:
        played = piece.lazy().filter(TAKES_PART).select("player_id", *_MATCH).collect()
        numbered = meanwhile(partial(matches.add, played.select(_MATCH)))
        nodes.append(players.add(played["player_id"]))
        groups.append(numbered())
    ids, places = players.in_order()
    return Memberships(ids, places.take(np.concatenate(nodes)), np.concatenate(groups))


def guild_members(guilds: pl.DataFrame, as_of: date) -> pl.DataFrame:
    """Who is in which guild at a cut-off, from the rows dated before it.

    A later export may repeat a membership with its `left_at` filled in, and that ends it.
    """
    rows, key = _newest(guilds, "guild_id").lazy(), ["guild_id", "player_id"]
    ended = rows.filter(pl.col("left_at") < midnight(as_of))
    members = rows.join(ended, [*key, "time"], "anti", nulls_equal=True, maintain_order="left")
    return members.select(key).unique(maintain_order=True).collect()


def guild_memberships(guilds: pl.DataFrame, as_of: date) -> Memberships:
    members = guild_members(guilds, as_of)
    return Memberships(*number_ids(members["player_id"]), number_ids(members["guild_id"])[1])


def friendships(friends: pl.DataFrame) -> pl.DataFrame:
    """The rows of those that have not ended."""
    return _newest(friends, "friend_id").filter(pl.col("left_at").is_null())


def friend_graph(friends: pl.DataFrame) -> PlayerGraph:
    """Friendships hold both ways, with weight 1, whichever side listed them."""
    friends = friendships(friends)
    players, nodes = number_ids(pl.concat([friends["player_id"], friends["friend_id"]]))
    first, second = np.split(nodes, 2)
    return PlayerGraph(players, from_edges(first, second, len(players)))


def _newest(ties: pl.DataFrame, other: str) -> pl.DataFrame:
    """The dated rows, and of each undated tie its newest, unless that says that it has ended."""
    is_undated, key = pl.col("time").is_null(), ["player_id", other]
    if not (ties["time"].is_null() & ties["left_at"].is_not_null()).any():
        return ties
    undated = ties.filter(is_undated).sort("known_at", pl.col("left_at").is_null())
    newest = undated.unique(key, keep="last").filter(pl.col("left_at").is_null())
    return pl.concat([ties.filter(~is_undated), newest.sort(key)])


def fixed_ties(graph: Graph, rows: Rows, closeness: float) -> Ties:
    """Every edge as a tie of one closeness. `rows` has each node's row."""
    first, second = np.repeat(rows, graph.degrees), rows[graph.neighbors]
    return first, second, np.full(len(first), closeness, np.float32)


def repeated_ties(graph: Graph, rows: Rows, matches: Array) -> Ties:
    """Ties of co-players who met again, fully close from about a third of either's `matches`."""
    graph = heavier_than(graph, 1)
    (first, second, _), repeats = fixed_ties(graph, rows, 1), graph.weights - 1
    room = (matches.astype(np.float32) + 4) / 3
    shares = repeats / np.minimum(room[first], room[second])
    return first, second, shares.clip(None, 1)


@dataclass(frozen=True)
class CloseTies:
    """How close players are: friends fully, co-players by the share of matches that they share."""

    matrix: sparse.csr_array
    """Closeness from 0 to 1 between the players who are there."""
    present: Array
    """Each row's sum."""
    absent: Array
    """The same for each one's ties with players who are not there."""

    @classmethod
    def of(cls, relations: Sequence[Ties], size: int) -> "CloseTies":
        """Join relations. Of two ties between the same players, the closer counts."""
        matrix, absent = sparse.csr_array((size, size), dtype=np.float32), np.zeros(size, "f")
        for first, second, close in relations:
            inside, gone = (first >= 0) & (second >= 0), (first >= 0) & (second < 0)
            relation = sparse.csr_array(
                (close[inside], (first[inside], second[inside])), (size, size)
            )
            matrix = matrix.maximum(relation)
            absent += np.bincount(first[gone], close[gone], size)
        return cls(matrix, matrix @ np.ones(size, np.float32), absent)

    def sums(self, values: object) -> Array:
        """Each player's sum of their ties' values, by closeness. An unknown value adds nothing."""
        return np.asarray(self.matrix @ np.nan_to_num(np.asarray(values, np.float32)))

    def leads(self, values: object, among: NDArray[np.bool_] | None = None) -> Array:
        """How far the ties' mean is above everyone's, shrunk as if by one more tie who is usual.

        With no ties it is exactly 0 at every cut-off. Only the players of `among` are compared.
        """
        known = np.nan_to_num(np.asarray(values, np.float64))
        counts = np.ones(len(known), np.bool_) if among is None else among
        apart = (known - known[counts].sum() / max(counts.sum(), 1)) * counts
        present = self.present if counts.all() else self.sums(counts)
        return np.asarray(self.sums(apart) / (present + 1))
