"""The weighted player graph at a cut-off."""

import io
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from gamepay_cli.engine.question import Question
from gamepay_cli.engine.snapshots import is_withheld, parts_at, rows_at
from gamepay_cli.engine.stage import Output, SharedStage
from gamepay_cli.features.payers import first_purchases
from gamepay_cli.graph.csr import Graph
from gamepay_cli.periods import shift
from gamepay_cli.progress import step
from gamepay_cli.settings import Settings
from gamepay_cli.workspace.manifests import Recipe, Stored
from gamepay_cli.workspace.tables import Tables, fingerprint

if TYPE_CHECKING:
    from gamepay_cli.features.relations import PlayerGraph

_TABLES = {"coplay": "matches", "guild": "guilds", "friends": "friends"}
_MATCH_COLUMNS = ["player_id", "server_id", "match_id", "is_bot", "is_spectator"]
_ADVICE = {
    "coplay": "Load a `matches` table, or try --relation guild or --relation friends.",
    "guild": "Load a `guilds` table, or try another --relation.",
    "friends": "Load a `friends` table, or try another --relation.",
}
_EDGES = pa.schema(
    pa.field(name, kind, nullable=False)
    for name, kind in [("node", pa.int32()), ("neighbor", pa.int32()), ("weight", pa.uint16())]
)
_PACKING = {
    "compression": "none",
    "use_dictionary": False,
    "column_encoding": dict.fromkeys(["node", "weight"], "DELTA_BINARY_PACKED"),
    "write_statistics": ["node"],
}
_ROWS_PER_GROUP = 1 << 20


@dataclass(frozen=True)
class LargeGroups:
    """Matches or guilds that are too large to add edges."""

    groups: int = 0
    members: int = 0
    pairs: int = 0


@dataclass(frozen=True)
class BuiltGraph:
    network: "PlayerGraph"
    nodes: pl.DataFrame
    groups: int = 0
    left_out: LargeGroups = field(default_factory=LargeGroups)


@dataclass(frozen=True)
class GraphSummary:
    as_of: date
    relation: str
    nodes: int
    edges: int
    edges_by_weight: dict[str, int]
    groups: int
    left_out: LargeGroups
    warnings: list[str]
    cautions: list[str]


@dataclass(frozen=True)
class GraphOverview:
    """The rest of the paper's Table 1. It is not stored, since the graph does not depend on it."""

    paying_players: int
    free_players: int
    strong_tie: int
    strong_edges: int | None
    guilds: int
    guild_pairs: int
    events: int
    first_day: date
    last_day: date


class GraphStage(SharedStage[GraphSummary]):
    name, command, summary, revision = "graph", "build-graph", GraphSummary, 2
    uses = ("window", "relation", "max_group_size", "fixed")

    def recipe(self, question: Question, as_of: date) -> Recipe:
        """Any task uses the graph at the workspace's root, if that has the same settings."""
        settings, table = question.settings, _TABLES[question.settings.relation]
        if table == "matches":
            parts = question.tables.parts(table, shift(as_of, -settings.window), as_of)
        else:
            parts = parts_at(question.tables, table, settings, as_of)
        recipe = self.recipe_of(question, as_of, {table: fingerprint(parts)})
        root = question.task.shares_features and self.find(question.under(Settings()), as_of)
        is_alike = root and root.stored.recipe.settings == recipe.settings
        return replace(recipe, name=root.stored.recipe.name) if root and is_alike else recipe

    def build(self, question: Question, as_of: date, recipe: Recipe) -> Stored:
        from gamepay_cli.graph.neighborhoods import heavier_than

        with step(f"Graph at {as_of}"):
            built = compute(question.tables, question.settings, as_of)
            graph = built.network.graph
            by_weight = np.bincount(heavier_than(graph, 1).weights, minlength=2)
            by_weight[1] = len(graph.weights) - by_weight.sum()
            summary = GraphSummary(
                as_of=as_of,
                relation=question.settings.relation,
                nodes=graph.node_count,
                edges=graph.edge_count,
                edges_by_weight={str(w): int(by_weight[w]) // 2 for w in np.flatnonzero(by_weight)},
                groups=built.groups,
                left_out=built.left_out,
                warnings=[],
                cautions=_cautions(question.tables, question.settings, as_of, built),
            )
            edges = _edges_file(graph)
            return question.workspace.save(
                recipe, summary, {"nodes": built.nodes, "edges.parquet": edges}
            )

    def load(self, question: Question, as_of: date, or_compute: bool = False) -> "PlayerGraph":
        """The graph. A task that borrowed the root's may find it replaced, and then computes it."""
        if (or_compute or question.task.shares_features) and not self.usable(question, as_of):
            return compute(question.tables, question.settings, as_of).network
        return read_graph(self.require(question, as_of).stored)


GRAPH = GraphStage()


def compute(tables: Tables, settings: Settings, as_of: date) -> BuiltGraph:
    """The graph, which is not stored."""
    from gamepay_cli.features.relations import (
        PlayerGraph,
        friend_graph,
        guild_memberships,
        match_memberships,
    )
    from gamepay_cli.graph.build import from_groups

    per_node, groups, left_out = {}, 0, LargeGroups()
    if settings.relation == "friends":
        network = friend_graph(rows_at(tables, "friends", settings, as_of))
    else:
        if settings.relation == "guild":
            memberships = guild_memberships(rows_at(tables, "guilds", settings, as_of), as_of)
        else:
            start = shift(as_of, -settings.window)
            memberships = match_memberships(tables.pieces("matches", start, as_of, _MATCH_COLUMNS))
        ids = memberships.players
        built = from_groups(
            memberships.nodes, memberships.groups, len(ids), settings.max_group_size
        )
        network, groups = PlayerGraph(ids, built.graph), built.group_count
        left_out = LargeGroups(
            built.large_groups, built.large_group_members, built.large_group_pairs
        )
        if settings.relation == "coplay":
            per_node["matches_played"] = built.groups_per_node
    columns = {
        "node": np.arange(len(network.players), dtype=np.int32),
        "player_id": network.players,
        "degree": network.graph.degrees.astype(np.int32),
    }
    return BuiltGraph(network, pl.DataFrame(columns | per_node), groups, left_out)


def coplay_ties(
    question: Question, as_of: date, network: "PlayerGraph", nodes: pl.DataFrame
) -> tuple[Graph, pl.DataFrame]:
    """A graph's edges between co-players, weighted by shared matches, and the co-players' nodes."""
    if question.settings.relation == "coplay":
        return network.graph, nodes
    coplay = compute(question.tables, replace(question.settings, relation="coplay"), as_of)
    return network.weighed_by(coplay.network), coplay.nodes


def overview(question: Question, graph: Output[GraphSummary]) -> GraphOverview:
    from gamepay_cli.features.relations import guild_memberships

    tables, settings, summary = question.tables, question.settings, graph.summary
    as_of, start = summary.as_of, shift(summary.as_of, -settings.window)
    players = graph.stored.frame("nodes", ["player_id"])["player_id"]
    paying = int(players.is_in(load_payers(tables, as_of).implode()).sum())
    guilds = guild_memberships(rows_at(tables, "guilds", settings, as_of), as_of)
    guild_sizes, weights = np.bincount(guilds.groups), summary.edges_by_weight
    strong = sum(count for weight, count in weights.items() if int(weight) > settings.strong_tie)
    return GraphOverview(
        paying_players=paying,
        free_players=summary.nodes - paying,
        strong_tie=settings.strong_tie,
        strong_edges=strong if settings.relation == "coplay" else None,
        guilds=len(guild_sizes),
        guild_pairs=int((guild_sizes * (guild_sizes - 1) // 2).sum()),
        events=sum(part.rows for part in tables.parts("events", start, as_of)),
        first_day=start,
        last_day=shift(as_of, -1),
    )


def load_payers(tables: Tables, as_of: date) -> pl.Series:
    """The ids of those who had paid before a cut-off."""
    payments = tables.read("payments", None, as_of, ["player_id", "time", "amount"])
    players = tables.read("players", columns=["player_id", "first_paid_at"])
    return first_purchases(payments, players, as_of)["player_id"]


def read_graph(stored: Stored) -> "PlayerGraph":
    from gamepay_cli.features.relations import PlayerGraph

    nodes = stored.frame("nodes", ["player_id", "degree"])
    offsets = np.concatenate([[0], np.cumsum(nodes["degree"].to_numpy(), dtype=np.int64)])
    neighbors, weights = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.uint16)
    with stored.open("edges.parquet") as handle:
        file, start = pq.ParquetFile(handle), 0
        for group in range(file.num_row_groups):
            rows = file.read_row_group(group, ["neighbor", "weight"], use_threads=False)
            piece = slice(start, start := start + rows.num_rows)
            neighbors[piece], weights[piece] = (np.from_dlpack(x.chunk(0)) for x in rows)
    return PlayerGraph(nodes["player_id"], Graph(offsets, neighbors, weights))


def _edges_file(graph: Graph) -> bytes:
    """The CSR as Parquet rows of node, neighbour and weight, written a piece at a time."""
    buffer, total = io.BytesIO(), len(graph.neighbors)
    with pq.ParquetWriter(buffer, _EDGES, **_PACKING) as writer:
        for start in range(0, total, _ROWS_PER_GROUP):
            piece = slice(start, min(start + _ROWS_PER_GROUP, total))
            first, last = np.searchsorted(graph.offsets, [start, piece.stop - 1], "right") - 1
            lengths = np.diff(graph.offsets[first : last + 2].clip(start, piece.stop))
            nodes = np.repeat(np.arange(first, last + 1, dtype=np.int32), lengths)
            columns = nodes, graph.neighbors[piece], graph.weights[piece]
            # pyarrow's own conversions from and to numpy would import pandas.
            arrays = [
                pa.Array.from_buffers(kind, len(nodes), [None, pa.py_buffer(values)])
                for kind, values in zip(_EDGES.types, columns, strict=True)
            ]
            writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=_EDGES))
    return buffer.getvalue()


def _cautions(tables: Tables, settings: Settings, as_of: date, built: BuiltGraph) -> list[str]:
    if built.left_out.groups:
        groups = "Matches" if settings.relation == "coplay" else "Guilds"
        return [
            f"{groups} of more than {settings.max_group_size:,} players add no edges. "
            "--max-group-size sets the limit."
        ]
    is_explained = is_withheld(tables, _TABLES[settings.relation], settings, as_of)
    # Nobody expects a graph of payments alone.
    if (
        built.network.graph.edge_count
        or is_explained
        or not tables.rows_per_day("events", "matches")
    ):
        return []
    return [
        f"There is no social data for --relation {settings.relation}, so the graph is empty and "
        f"its features are all zero. {_ADVICE[settings.relation]}"
    ]
