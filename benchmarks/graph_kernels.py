"""Graph building, PageRank and communities beside scipy, igraph and NetworKit."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.games import players_asked
from benchmarks.graph_contenders import MAX_GROUP_SIZE
from benchmarks.graph_limits import bare_pass, bare_write, share_of_limit
from benchmarks.measure import check, heading, python, table
from gamepay_cli.features.relations import match_memberships
from gamepay_cli.graph import louvain, pagerank
from gamepay_cli.graph.build import from_groups
from gamepay_cli.graph.csr import Array, Graph, Rows
from gamepay_cli.simulator.config import GameConfig
from gamepay_cli.simulator.game import simulate_days
from tests.graph.generated import modularity

PEERS = {
    "build": ["scipy"],
    "pagerank": ["igraph", "NetworKit"],
    "communities": ["igraph", "NetworKit"],
}


@dataclass(frozen=True)
class Result:
    construction: float
    seconds: float
    peak_gib: float
    answer: np.ndarray


def _prepare(players: int, folder: Path) -> Graph:
    """Save four weeks of a made-up game's matches, and their graph as each library takes it."""
    config = GameConfig(players=players, days=28, events_per_day=1, matches_per_day=1.6)
    played = match_memberships(day.tables["matches"] for day in simulate_days(config))
    graph = from_groups(played.nodes, played.groups, len(played.players), MAX_GROUP_SIZE).graph
    edges = dict(zip(("first", "second", "edge_weights"), graph.edges(), strict=True))
    for name, array in {
        "nodes": played.nodes,
        "groups": played.groups,
        **vars(graph),
        **edges,
    }.items():
        np.save(folder / name, array)
    return graph


def _run(name: str, job: str, folder: Path) -> Result:
    cost = python("-m", "benchmarks.graph_contenders", name, job, folder)
    construction, seconds = map(float, cost.output.split()[-2:])
    return Result(construction, seconds, cost.peak_gib, np.load(folder / "answer.npy"))


def _agreement(job: str, graph: Graph, ours: np.ndarray, theirs: np.ndarray) -> str:
    if job == "build":
        check(np.array_equal(ours, theirs), "the graphs are equal")
        return "equal rows"
    if job == "pagerank":
        distance = np.abs(ours - theirs / theirs.sum()).sum()
        check(distance < 1e-5, f"the ranks agree, and not differ by {distance}")
        return f"ranks differ by {distance:.0e} in all"
    reached, wanted = (modularity(graph, labels) for labels in (ours, theirs))
    check(reached > wanted - 0.01, f"modularity {reached} is within 0.01 of {wanted}")
    return f"modularity {reached:.4f} against {wanted:.4f}"


def _limits(graph: Graph) -> dict[str, float]:
    """The build must write the graph. The others must read the far ends of the edges many times."""
    with patch.object(pagerank, "_turn", wraps=pagerank._turn) as turn:
        pagerank.pagerank(graph)
    sweep, read = louvain._sweep, [len(graph.neighbors)]

    def counted(rows: Rows, totals: Array, whole: int, order: Array, *rest: Array) -> float:
        """A lower bound, since more nodes fall due during a sweep."""
        read.append(np.diff(rows[0])[rest[0]].sum())
        return sweep(rows, totals, whole, order, *rest)

    with patch.object(louvain, "_sweep", counted):
        louvain.louvain(graph, 0)
    return {
        "build": bare_write(graph, 5),
        "pagerank": turn.call_count * bare_pass(graph, np.int16, 5),
        "communities": sum(read) / len(graph.neighbors) * bare_pass(graph, np.int32, 5),
    }


def compare(players: int) -> None:
    speeds, answers, limits = [], [], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        graph = _prepare(players, folder)
        least = _limits(graph)
        for job, peers in PEERS.items():
            ours = _run("gamepay", job, folder)
            limits.append([job, least[job], ours.seconds, share_of_limit(least[job], ours.seconds)])
            for peer in peers:
                theirs = _run(peer, job, folder)
                whole = theirs.seconds + theirs.construction
                ratios = theirs.seconds / ours.seconds, whole / ours.seconds
                speeds.append([job, peer, ours.seconds, theirs.seconds, whole, *ratios])
                agreement = _agreement(job, graph, ours.answer, theirs.answer)
                answers.append([job, peer, ours.peak_gib, theirs.peak_gib, agreement])
    print(f"{players:,} players: {graph.node_count:,} nodes and {graph.edge_count:,} edges.")
    print('"Whole" counts the peer\'s construction of its own graph from arrays.\n')
    table(["job", "peer", "gamepay s", "peer s", "whole s", "ratio", "whole ratio"], speeds)
    table(["job", "peer", "gamepay GiB", "peer GiB", "answer"], answers)
    table(["job", "limit s", "gamepay s", "of the limit"], limits)


if __name__ == "__main__":
    players = players_asked(__doc__)
    heading("Graph kernels")
    compare(players)
