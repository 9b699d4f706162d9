import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gamepay_cli.graph.neighborhoods import (
    heavier_than,
    marked_neighbors,
    marked_surroundings,
    tie_means,
)
from tests.graph.generated import as_igraph, graph_of, graphs, ties

SHARES = st.sampled_from([0.6, 0, 1])


def marks(graph, share):
    return np.random.default_rng(1).random(graph.node_count) < share


@given(graphs(), SHARES, st.sampled_from([0, 5]))
def test_marked_neighbors_are_counted_above_a_weight(graph, share, above):
    marked = marks(graph, share)
    expected = [sum(bool(marked[u]) and w > above for u, w in row.items()) for row in ties(graph)]
    assert marked_neighbors(graph, marked, above).tolist() == expected


@given(graphs(), st.sampled_from([0, 1, 5]))
def test_light_edges_are_dropped(graph, above):
    expected = [{u: w for u, w in row.items() if w > above} for row in ties(graph)]
    assert ties(heavier_than(graph, above)) == expected


@given(graphs(), SHARES)
def test_marked_surroundings_agree_with_igraph(graph, share):
    marked, network = marks(graph, share), as_igraph(graph)
    values = np.flatnonzero(marked)[:, None] * [1.0, -0.5]
    counts, components, sums = marked_surroundings(graph, marked, values)
    around = [[u for u in row if marked[u]] for row in ties(graph)]
    expected = [len(network.induced_subgraph(nodes).connected_components()) for nodes in around]
    assert counts.tolist() == list(map(len, around))
    assert components.tolist() == np.where(marked, 0, expected).tolist()
    assert sums.T.tolist() == [[sum(nodes), -sum(nodes) / 2] for nodes in around]


def test_nodes_whose_numbers_share_their_low_bits_are_not_taken_for_each_other():
    twin = 2 + 2**14
    graph = graph_of([(0, 1), (0, 2), (1, twin), *((twin, leaf) for leaf in (5, 6, 7))], twin + 1)
    assert marked_surroundings(graph, np.arange(twin + 1) > 0, np.zeros((twin, 0)))[1][0] == 2


@given(graphs(), st.sampled_from([1, 0, 8, 11, 17]))
def test_tie_means_skip_missing_values(graph, columns):
    random = np.random.default_rng(2)
    values = random.random((graph.node_count, columns), np.float32)
    values[random.random(values.shape) < 0.4] = np.nan
    expected = np.full(values.shape, np.nan)
    for (node, column), _ in np.ndenumerate(values):
        known = {u: w for u, w in ties(graph)[node].items() if not np.isnan(values[u, column])}
        if known:
            weights = np.log1p(list(known.values()))
            expected[node, column] = np.average(values[list(known), column], weights=weights)
    np.testing.assert_allclose(tie_means(graph, values), expected, rtol=1e-5)


def test_values_for_another_graph_are_refused():
    with pytest.raises(ValueError, match="2 values for 3 nodes"):
        marked_neighbors(graph_of([(0, 2)], 3), np.ones(2, bool))
