"""The interaction and friendship networks (Table 1), and the servers and matches (Figure 1)."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from gamepay_cli.graph.build import from_edges, from_groups
from gamepay_cli.graph.communities import connected_components
from gamepay_cli.graph.csr import Graph
from gamepay_cli.graph.numbering import positions
from gamepay_cli.mobility.history import DAY, NO_SERVER, Codes, History, Longs, Mask, as_times

_ALWAYS = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Friendships:
    """Each pair once, in rising order of `pairs`, with the time from which it holds."""

    pairs: Longs
    since: Longs

    def __len__(self) -> int:
        return len(self.pairs)

    def ends(self) -> tuple[Codes, Codes]:
        return (self.pairs >> 32).astype(np.int32), (self.pairs & 0xFFFFFFFF).astype(np.int32)

    def between(self, first: Codes, second: Codes, times: Longs) -> Mask:
        """Whether each two players had become friends before the time given for them."""
        if not len(self):
            return np.zeros(len(first), np.bool_)
        wanted = _pair(first, second)
        found = np.searchsorted(self.pairs, wanted).clip(max=len(self) - 1)
        return np.asarray((self.pairs[found] == wanted) & (self.since[found] < times))


def friendships_of(friends: pl.DataFrame, player_ids: pl.Series) -> Friendships:
    """Friendship is mutual, counts from its earliest row, and has always held if undated."""
    first, second = (positions(friends[side], player_ids) for side in ("player_id", "friend_id"))
    since = friends["time"].dt.epoch("us").fill_null(_ALWAYS)
    distinct = (
        pl.DataFrame({"pair": _pair(first, second), "since": since})
        .filter((first >= 0) & (second >= 0) & (first != second))
        .group_by("pair")
        .min()
        .sort("pair")
    )
    return Friendships(distinct["pair"].to_numpy(), distinct["since"].to_numpy())


def _pair(first: Codes, second: Codes) -> Longs:
    return np.asarray(np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second))


@dataclass(frozen=True)
class ValueRange:
    """All None if there is no value."""

    min: float | None = None
    mean: float | None = None
    median: float | None = None
    max: float | None = None


@dataclass(frozen=True)
class NetworkShape:
    """A row of Table 1. As there, a player without an edge is no part of the network."""

    players: int
    edges: int
    density: float | None
    components: int


@dataclass(frozen=True)
class ServerOverview:
    """The figures of the paper's section 2."""

    servers: int
    matches: int
    players: int
    interaction: NetworkShape
    friendship: NetworkShape | None
    lifespan_days: ValueRange
    active_days: ValueRange
    matches_per_server: ValueRange
    players_per_server: ValueRange
    players_per_match: ValueRange


def value_range(values: pl.Series) -> ValueRange:
    ordered = values.sort().to_numpy()
    if not len(ordered):
        return ValueRange()
    return ValueRange(ordered[0], ordered.mean(), float(np.median(ordered)), ordered[-1])


def interaction_network(history: History) -> Graph:
    """Players are joined by the number of matches that they shared."""
    rows = history.rows
    return from_groups(rows.player, rows.match, history.player_count, history.max_group_size).graph


def friendship_network(history: History, friendships: Friendships) -> Graph:
    return from_edges(*friendships.ends(), history.player_count)


def graph_statistics(graph: Graph) -> NetworkShape:
    is_linked = graph.degrees > 0
    players = int(is_linked.sum())
    density = graph.edge_count / (players * (players - 1) / 2) if players else None
    components = len(np.unique(connected_components(graph)[is_linked]))
    return NetworkShape(players, graph.edge_count, density, components)


def match_sizes(history: History) -> pl.DataFrame:
    """How many matches had each number of players."""
    players, matches = np.unique(np.diff(history.rows.match_offsets), return_counts=True)
    return pl.DataFrame({"players": players, "matches": matches})


def server_table(history: History) -> pl.DataFrame:
    """`lifespan_days` runs from first match to last; `active_days` leaves the downtime out."""
    rows, count = history.rows, history.server_count
    time = pl.col("time")
    lives = (
        pl.LazyFrame({"server": rows.match_server[rows.match], "time": as_times(rows.time)})
        .filter(pl.col("server") != NO_SERVER)
        .group_by("server")
        .agg(
            first_match=time.min(),
            last_match=time.max(),
            lifespan_days=(time.max() - time.min()).dt.total_microseconds() / DAY,
            active_days=time.dt.date().n_unique().cast(pl.Int64),
        )
        .sort("server")
        .drop("server")
    )
    sizes = {
        "server_id": history.server_ids,
        "players": np.bincount(history.visits.server, minlength=count),
        "matches": np.bincount(rows.match_server[rows.match_server != NO_SERVER], minlength=count),
    }
    return pl.DataFrame(sizes).hstack(lives.collect())


def overview(history: History, friendships: Friendships, servers: pl.DataFrame) -> ServerOverview:
    """`servers` is the history's `server_table`."""
    friends = friendship_network(history, friendships) if friendships else None
    return ServerOverview(
        servers=history.server_count,
        matches=len(history.rows.match_server),
        players=history.player_count,
        interaction=graph_statistics(interaction_network(history)),
        friendship=graph_statistics(friends) if friends else None,
        lifespan_days=value_range(servers["lifespan_days"]),
        active_days=value_range(servers["active_days"]),
        matches_per_server=value_range(servers["matches"]),
        players_per_server=value_range(servers["players"]),
        players_per_match=value_range(pl.Series(np.diff(history.rows.match_offsets))),
    )
