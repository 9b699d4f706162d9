"""Communities, by a choice of methods, and their modularity."""

import random
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gamepay_cli.errors import UsageError
from gamepay_cli.graph.csr import Array, Graph, Rows
from gamepay_cli.graph.louvain import louvain
from gamepay_cli.graph.pagerank import strengths
from gamepay_cli.jit import in_parallel, kernel

MAX_CNM_NODES = 50_000
"""Of nodes with a neighbour. Clauset-Newman-Moore takes quadratic time."""
MAX_IGRAPH_EDGES = 50_000_000
"""igraph takes about 160 bytes an edge."""


def communities(graph: Graph, method: str, seed: int) -> NDArray[np.int32]:
    """A label for each node, from 0 for the largest community. Equal sizes go by first node."""
    if method == "louvain" or not graph.edge_count:
        labels = louvain(graph, seed)
    else:
        _check_size(graph, method)
        labels = _through_igraph(graph, method, seed)
    sizes = np.bincount(labels)
    first_nodes = np.full(len(sizes), graph.node_count)
    np.minimum.at(first_nodes, labels, np.arange(graph.node_count))
    return np.lexsort((first_nodes, -sizes)).argsort().astype(np.int32)[labels]


def _check_size(graph: Graph, method: str) -> None:
    limits = [(graph.edge_count, MAX_IGRAPH_EDGES, "edges")]
    if method == "cnm":
        limits.append((int(np.count_nonzero(graph.degrees)), MAX_CNM_NODES, "connected players"))
    for size, limit, unit in limits:
        if size > limit:
            raise UsageError(
                f"--communities {method} takes up to {limit:,} {unit}, and this graph has "
                f"{size:,}. Use --communities louvain."
            )


def _through_igraph(graph: Graph, method: str, seed: int) -> NDArray[np.int32]:
    import igraph

    first, second, weights = graph.edges()
    network = igraph.Graph(graph.node_count, np.column_stack([first, second]))
    network.es["weight"] = weights.tolist()
    methods = {
        "leiden": lambda: network.community_leiden("modularity", "weight"),
        "cnm": lambda: network.community_fastgreedy("weight").as_clustering(),
    }
    igraph.set_random_number_generator(random.Random(seed))
    try:
        return np.array(methods[method]().membership, np.int32)
    finally:
        igraph.set_random_number_generator(random)


def modularity(graph: Graph, labels: NDArray[np.int32]) -> float:
    """Newman's weighted modularity; 0 for a graph without edges."""
    labels = graph.per_node(labels, np.int32)
    if not graph.edge_count:
        return 0.0
    volumes = np.bincount(labels, strengths(graph))
    inside = sum(in_parallel(partial(_weight_inside, graph.rows, labels), graph.node_count))
    return float(inside / volumes.sum() - np.square(volumes / volumes.sum()).sum())


@kernel
def _weight_inside(rows: Rows, labels: Array, start: int, stop: int) -> int:
    offsets, neighbors, weights = rows
    inside = 0
    for node in range(start, stop):
        for edge in range(offsets[node], offsets[node + 1]):
            inside += np.int64(weights[edge]) * (labels[neighbors[edge]] == labels[node])
    return inside
