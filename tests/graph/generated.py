"""Generated graphs, and plain views of them for the slow twins."""

import igraph
import numpy as np
from hypothesis import strategies as st

from gamepay_cli.graph.build import from_edges, from_groups


def graph_of(pairs, node_count, weights=None):
    first, second = np.array(pairs, np.int32).reshape(-1, 2).T
    return from_edges(first, second, node_count, None if weights is None else np.array(weights))


@st.composite
def graphs(draw, max_nodes=24):
    """From no nodes at all to dense, with light and very heavy edges."""
    size = draw(st.integers(0, max_nodes))
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    count = int(size * draw(st.sampled_from([2, 0, 0.5, 1, 6])))
    first, second = random.integers(0, max(size, 1), (2, count))
    return from_edges(first, second, size, random.choice([1, 1, 1, 2, 5, 6, 65_535], count))


def clustered(size, cluster_size=50, seed=0):
    """Groups of four, mostly from one cluster. Node v's cluster is v modulo their count."""
    random = np.random.default_rng(seed)
    clusters = size // cluster_size
    groups = np.repeat(np.arange(size), 4)
    nodes = groups % clusters + clusters * random.integers(0, cluster_size, len(groups))
    nodes = np.where(random.random(len(nodes)) < 0.1, random.integers(0, size, len(nodes)), nodes)
    return from_groups(nodes, groups, size, 10).graph


def ties(graph):
    """A {neighbour: weight} for each node."""
    neighbors, weights = graph.neighbors.tolist(), graph.weights.tolist()
    bounds = zip(graph.offsets[:-1], graph.offsets[1:], strict=True)
    return [dict(zip(neighbors[a:b], weights[a:b], strict=True)) for a, b in bounds]


def as_igraph(graph):
    edges = {(v, u): w for v, row in enumerate(ties(graph)) for u, w in row.items() if v < u}
    network = igraph.Graph(graph.node_count, list(edges))
    network.es["weight"] = list(edges.values())
    return network


def modularity(graph, labels):
    """Newman's weighted modularity; 0 for a graph without edges."""
    first, second, weights = graph.edges()
    ends, total = (labels[first], labels[second]), weights.sum(dtype=float)
    if not total:
        return 0.0
    shares = np.bincount(np.concatenate(ends), np.tile(weights, 2)) / (2 * total)
    return weights[ends[0] == ends[1]].sum(dtype=float) / total - np.square(shares).sum()
