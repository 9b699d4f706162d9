import numpy as np
import pytest
from hypothesis import example, given

from gamepay_cli.graph.build import from_edges
from gamepay_cli.graph.pagerank import TOLERANCE, pagerank
from tests.graph.generated import as_igraph, clustered, graph_of, graphs, ties

HEAVY_STAR = [(0, leaf) for leaf in range(1, 150_000)]


@given(graphs())
@example(graph_of([], 0))
@example(graph_of([(0, 1)], 2))
def test_ranks_agree_with_a_walk(graph):
    size = graph.node_count
    moves = np.ones((size, size))
    for node, row in enumerate(ties(graph)):
        if row:
            moves[node] = [row.get(other, 0) for other in range(size)]
    moves /= moves.sum(axis=1, keepdims=True)
    expected = np.ones(size) / size
    for _ in range(200):
        expected = (0.15 * np.ones(size)) / size + 0.85 * expected @ moves

    assert np.abs(pagerank(graph) - expected).sum() < 2 * TOLERANCE


@pytest.mark.parametrize(
    "make",
    [
        lambda: clustered(5000),
        lambda: graph_of([(node, node + 1) for node in range(999)], 1010),
        lambda: graph_of([*HEAVY_STAR, (1, 150_000)], 150_001, [65_535] * 149_999 + [1]),
    ],
    ids=["clusters", "path", "heavy star"],
)
def test_ranks_agree_with_igraph(make):
    graph = make()
    expected = as_igraph(graph).pagerank(weights="weight")
    assert np.abs(pagerank(graph) - expected).sum() < 2 * TOLERANCE


def test_nodes_in_like_positions_tie_exactly():
    first, second, weights = clustered(500).edges()
    twin = 500 + np.random.default_rng(0).permutation(500)
    both = from_edges(
        np.append(first, twin[first]), np.append(second, twin[second]), 1000, np.tile(weights, 2)
    )
    ranks = pagerank(both)
    assert np.array_equal(ranks[:500], ranks[twin])
