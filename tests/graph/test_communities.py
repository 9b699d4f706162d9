import random
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given

from gamepay_cli.errors import UsageError
from gamepay_cli.graph.communities import _QUICK_EDGES, MAX_CNM_NODES, communities
from gamepay_cli.graph.csr import Graph
from tests.graph.generated import as_igraph, clustered, graph_of, graphs, modularity

METHODS = pytest.mark.parametrize("method", ["louvain", "leiden", "cnm"])


@METHODS
def test_joined_cliques_are_found_and_numbered_by_size(method):
    cliques = [range(1, 5), range(5, 11), range(11, 15)]
    pairs = [pair for clique in cliques for pair in combinations(clique, 2)]
    labels = communities(graph_of([*pairs, (4, 5), (10, 11)], 15), method, 0)
    assert labels.tolist() == [3] + [1] * 4 + [0] * 6 + [2] * 4


@METHODS
def test_weights_decide(method):
    ring = graph_of([(0, 1), (1, 2), (2, 3), (3, 0)], 4, [1, 9, 1, 9])
    assert communities(ring, method, 0).tolist() == [0, 1, 1, 0]


@METHODS
@pytest.mark.parametrize("size", [0, 3])
def test_without_edges_every_node_is_alone(method, size):
    graph = graph_of([], size)
    labels = communities(graph, method, 0)
    assert (labels.tolist(), modularity(graph, labels)) == (list(range(size)), 0)


@pytest.mark.parametrize("method", ["louvain", "leiden"])
def test_the_seed_decides(method):
    graph = clustered(600, cluster_size=600)
    first, again, other = (communities(graph, method, seed).tolist() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("cluster_size", [20, 200])
def test_louvain_is_as_good_as_igraphs(cluster_size):
    graph = clustered(4000, cluster_size)
    random.seed(0)  # igraph draws from it, and its modularity varies from run to run.
    expected = np.mean(
        [as_igraph(graph).community_multilevel("weight").modularity for _ in range(9)]
    )
    assert modularity(graph, communities(graph, "louvain", 0)) > expected - 0.01


def test_louvain_finds_the_same_where_the_weights_add_up_to_over_32_bits():
    light = clustered(20_000)
    light = Graph(light.offsets, light.neighbors, np.ones_like(light.weights))
    heavy = Graph(light.offsets, light.neighbors, light.weights * 2**15)
    assert heavy.weights.sum() > 2**32
    assert np.array_equal(*(communities(graph, "louvain", 0) for graph in (light, heavy)))


@given(graphs())
def test_no_merger_of_louvains_communities_pays(graph):
    labels = communities(graph, "louvain", 0)
    reached = modularity(graph, labels)
    for one, another in combinations(set(labels), 2):
        assert modularity(graph, np.where(labels == one, another, labels)) < reached + 1e-6


@given(graphs().filter(lambda graph: graph.edge_count))
def test_modularity_agrees_with_igraph(graph):
    labels = np.arange(graph.node_count) % 3
    expected = as_igraph(graph).modularity(labels.tolist(), "weight")
    assert modularity(graph, labels) == pytest.approx(expected)


def test_cnm_refuses_a_large_graph():
    path = graph_of([(node, node + 1) for node in range(MAX_CNM_NODES)], MAX_CNM_NODES + 1)
    with pytest.raises(UsageError, match=r"up to 50,000 .* has 50,001\. Use --communities louvain"):
        communities(path, "cnm", 0)


@pytest.mark.parametrize("method", ["leiden", "cnm"])
def test_long_work_gives_the_same_outside_this_interpreter(method, monkeypatch):
    """Inside it, igraph would keep the thread that renews an S3 lease from running."""
    draw = random.Random(0)
    graph = graph_of(draw.sample(list(combinations(range(60), 2)), 200), 60)
    inside = communities(graph, method, 1)
    monkeypatch.setitem(_QUICK_EDGES, method, 0)
    monkeypatch.delattr("gamepay_cli.graph.igraph_methods.membership")
    assert communities(graph, method, 1).tolist() == inside.tolist()
