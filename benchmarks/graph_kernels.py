"""Graph building, PageRank and communities beside scipy, igraph and NetworKit."""

import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.games import players_asked
from benchmarks.graph_contenders import MAX_GROUP_SIZE
from benchmarks.measure import check, heading, python, table, timed
from gamepay_cli.compiled.jit import in_parallel, kernel, prefetch, thread_count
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


@kernel
def _gather(places: np.ndarray, values: np.ndarray, ahead: int, start: int, stop: int) -> int:
    total = 0
    if ahead:
        for edge in range(start, stop):
            prefetch(values, places[min(edge + ahead, stop - 1)])
            total += values[places[np.uint64(edge)]]
    else:
        for edge in range(np.uint64(start), np.uint64(stop)):
            total += values[places[edge]]
    return total


def _bare_pass(graph: Graph) -> float:
    """The least time in which all threads read one number at the far end of every edge."""
    places, values = graph.rows[1], np.ones(graph.node_count, np.int32)
    passes = (partial(_gather, places, values, ahead) for ahead in (0, 64))
    return min(
        timed(partial(in_parallel, task, len(places), thread_count()), 20)[0] for task in passes
    )


def _passes(graph: Graph, folder: Path) -> dict[str, float]:
    """How many times over each job reads the far ends of the edges."""
    pairs = np.square(np.bincount(np.load(folder / "groups.npy"))).sum()
    with patch.object(pagerank, "_turn", wraps=pagerank._turn) as turn:
        pagerank.pagerank(graph)
    sweep, read = louvain._sweep, [len(graph.neighbors)]

    def counted(rows: Rows, totals: Array, order: Array, is_due: Array, *rest: Array) -> float:
        """A lower bound, since more nodes fall due during a sweep."""
        read.append(np.diff(rows[0])[is_due].sum())
        return sweep(rows, totals, order, is_due, *rest)

    with patch.object(louvain, "_sweep", counted):
        louvain.louvain(graph, 0)
    entries = len(graph.neighbors)
    return {
        "build": pairs / entries,
        "pagerank": turn.call_count,
        "communities": sum(read) / entries,
    }


def compare(players: int) -> None:
    speeds, answers, limits = [], [], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        graph = _prepare(players, folder)
        passes, bare = _passes(graph, folder), _bare_pass(graph)
        for job, peers in PEERS.items():
            ours = _run("gamepay", job, folder)
            least = passes[job] * bare
            limits.append([job, passes[job], least, ours.seconds, f"{least / ours.seconds:.0%}"])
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
    print(f"The machine's limit: a bare pass over the edges takes {bare * 1000:.3g} ms.\n")
    table(["job", "passes", "limit s", "gamepay s", "of the limit"], limits)


if __name__ == "__main__":
    players = players_asked(__doc__)
    heading("Graph kernels")
    compare(players)
