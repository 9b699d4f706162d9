"""Each library's way to do each graph job. Run as a module, it times one of them on its own.

A contender loads what it needs and returns two functions: one builds the library's own graph, and
the other does the job on that graph.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import timed

Steps = tuple[Callable[[], Any], Callable[[Any], Any]]
MAX_GROUP_SIZE = 200


def _load(folder: Path, *names: str) -> list[np.ndarray]:
    return [np.load(folder / f"{name}.npy") for name in names]


def with_gamepay(job: str, folder: Path) -> Steps:
    from gamepay_cli.graph.build import from_groups
    from gamepay_cli.graph.communities import communities
    from gamepay_cli.graph.csr import Graph
    from gamepay_cli.graph.pagerank import pagerank

    jobs = {"pagerank": pagerank, "communities": lambda graph: communities(graph, "louvain", 0)}
    toy = from_groups(np.arange(4, dtype=np.int32), np.zeros(4, np.int32), 4, 4).graph
    if job in jobs:
        jobs[job](toy)  # Loads the kernels, as an import does for the other libraries.
        arrays = _load(folder, "offsets", "neighbors", "weights")
        return lambda: Graph(*arrays), jobs[job]
    nodes, groups = _load(folder, "nodes", "groups")
    size = int(nodes.max()) + 1
    return lambda: None, lambda _: from_groups(nodes, groups, size, MAX_GROUP_SIZE).graph


def with_scipy(_job: str, folder: Path) -> Steps:
    """BᵀB. It is spared the sorting of its rows, which gamepay's time includes."""
    from scipy import sparse

    nodes, groups = _load(folder, "nodes", "groups")

    def multiply(_: None) -> sparse.csr_array:
        incidence = sparse.csr_array((np.ones(len(nodes), np.int32), (groups, nodes)))
        incidence.data[:] = 1
        shared = incidence.T.tocsr() @ incidence
        shared.setdiag(0)
        shared.eliminate_zeros()
        return shared

    return lambda: None, multiply


def with_igraph(job: str, folder: Path) -> Steps:
    import igraph

    first, second, weights, offsets = _load(folder, "first", "second", "edge_weights", "offsets")

    def construct() -> igraph.Graph:
        network = igraph.Graph(len(offsets) - 1)
        network.add_edges(np.column_stack([first, second]))
        network.es["weight"] = weights.tolist()
        return network

    if job == "pagerank":
        return construct, lambda network: network.pagerank(weights="weight")
    return construct, lambda network: network.community_multilevel("weight").membership


def with_networkit(job: str, folder: Path) -> Steps:
    import networkit
    from scipy import sparse

    offsets, neighbors, weights = _load(folder, "offsets", "neighbors", "weights")

    def construct() -> networkit.Graph:
        matrix = sparse.csr_matrix(
            (weights.astype(np.float64), neighbors, offsets), (len(offsets) - 1,) * 2
        )
        return networkit.graph.GraphFromCsr(matrix, directed=False, weighted=True)

    def rank(network: networkit.Graph) -> list[float]:
        solver = networkit.centrality.PageRank(network, damp=0.85, tol=1e-7)
        solver.norm = networkit.centrality.Norm.L1_NORM
        return solver.run().scores()

    def divide(network: networkit.Graph) -> list[int]:
        return networkit.community.PLM(network).run().getPartition().getVector()

    return construct, rank if job == "pagerank" else divide


CONTENDERS = {
    "gamepay": with_gamepay,
    "scipy": with_scipy,
    "igraph": with_igraph,
    "NetworKit": with_networkit,
}


def _as_array(answer: Any) -> np.ndarray:
    """A built graph as a digest, which no order within its rows changes; other answers whole."""
    if isinstance(answer, list | np.ndarray):
        return np.asarray(answer)
    names = ("indptr", "indices", "data")
    if not hasattr(answer, names[0]):
        names = ("offsets", "neighbors", "weights")
    offsets, neighbors, weights = (getattr(answer, name) for name in names)
    digest = np.diff(offsets).astype(np.int64)
    for start in range(0, len(digest), 4096):
        bounds = offsets[start : start + 4097]
        edges = slice(bounds[0], bounds[-1])
        sums = np.append(0, np.cumsum((neighbors[edges] + np.int64(1)) ** 2 * weights[edges]))
        digest[start : start + 4096] += np.diff(sums[bounds - bounds[0]])
    return digest


def _main(name: str, job: str, folder: str) -> None:
    construct, work = CONTENDERS[name](job, Path(folder))
    construction, graph = timed(construct)
    times = []
    while len(times) < 3 and sum(times) < 10:
        answer = None
        seconds, answer = timed(lambda: work(graph))
        times.append(seconds)
    np.save(Path(folder, "answer.npy"), _as_array(answer))
    print(construction, min(times))


if __name__ == "__main__":
    _main(*sys.argv[1:])
