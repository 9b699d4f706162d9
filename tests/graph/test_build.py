from collections import Counter, defaultdict
from itertools import permutations

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from gamepay_cli.graph import build
from gamepay_cli.graph.build import between, from_edges, from_groups, subgraph
from gamepay_cli.graph.csr import MAX_WEIGHT
from tests.graph.generated import graph_of, graphs, ties

NODES = st.integers(0, 11)


def entries(graph):
    """Every (node, neighbour, weight), in the order stored."""
    assert graph.offsets[-1] == len(graph.neighbors) == len(graph.weights)
    nodes = np.repeat(np.arange(graph.node_count), graph.degrees)
    return list(zip(nodes, graph.neighbors, graph.weights, strict=True))


@given(st.lists(st.tuples(NODES, st.integers(0, 8)), min_size=20, max_size=80), st.integers(2, 8))
def test_groups_agree_with_counting_pairs(rows, limit):
    members = defaultdict(set)
    for node, group in rows:
        members[group].add(node)
    large = [len(group) for group in members.values() if len(group) > limit]
    shared = Counter(p for g in members.values() if len(g) <= limit for p in permutations(g, 2))

    built = from_groups(*np.array(rows).T, 13, limit)

    assert entries(built.graph) == sorted((*pair, count) for pair, count in shared.items())
    assert built.graph.node_count == 13
    assert built.group_count == len(members)
    assert (built.large_groups, built.large_group_members) == (len(large), sum(large))
    assert built.large_group_pairs == sum(size * (size - 1) // 2 for size in large)
    joined = Counter(node for node, _ in set(rows))
    assert built.groups_per_node.tolist() == [joined[node] for node in range(13)]


@pytest.mark.parametrize("size", [2, 1024, 3_000_000])
def test_rows_are_sorted_however_high_their_numbers_are(size):
    nodes = np.unique([0, size - 1, *np.random.default_rng(0).integers(0, size, 30)])
    graph = from_groups(nodes[::-1], np.zeros_like(nodes), size, 40).graph
    assert entries(graph) == [(*pair, 1) for pair in permutations(nodes, 2)]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("regulars", [0, 300])
def test_many_waves_with_a_hub_and_isolated_nodes_agree_with_scipy(monkeypatch, threads, regulars):
    """Regulars come first and repeat their pairs, so the first waves foretell too few edges."""
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
    monkeypatch.setattr(build, "_WAVE", 20_000)
    monkeypatch.setattr(build, "_PIECE", 5000)
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(60_000), 4)
    nodes = random.integers(150_000, 250_000, len(groups))
    nodes[::4] = 200_000
    nodes[: 200 * regulars] = np.tile(np.arange(regulars), 200)
    incidence = sparse.csr_array((np.ones(len(nodes)), (groups, nodes)), (60_000, 250_000))
    incidence.data[:] = 1
    expected = (incidence.T @ incidence).tocsr().sorted_indices()
    expected -= sparse.diags_array(expected.diagonal())

    graph = from_groups(nodes, groups, 250_000, 4).graph

    assert np.array_equal(graph.offsets, expected.indptr)
    assert np.array_equal(graph.neighbors, expected.indices)
    assert np.array_equal(graph.weights, expected.data)


@pytest.mark.parametrize("size", [0, 3])
def test_no_rows_give_isolated_nodes(size):
    nothing = np.empty(0, np.int32)
    built = from_groups(nothing, nothing, size, 5)
    assert built.group_count == 0
    assert ties(built.graph) == ties(from_edges(nothing, nothing, size)) == [{}] * size


def test_weights_are_capped():
    count = MAX_WEIGHT + 2
    graph = from_groups(np.tile([0, 1], count), np.repeat(np.arange(count), 2), 2, 2).graph
    assert ties(graph) == ties(graph_of([(0, 1)], 2, [count])) == [{1: 65_535}, {0: 65_535}]


def test_a_huge_group_is_counted_without_being_expanded():
    built = from_groups(np.arange(200_000), np.zeros(200_000, np.int32), 200_000, 200)
    assert (built.graph.edge_count, built.large_group_pairs) == (0, 19_999_900_000)


@pytest.mark.parametrize(("node", "group"), [(-1, 0), (2, 0), (0, -1)])
def test_numbers_out_of_range_are_refused(node, group):
    with pytest.raises(ValueError, match="Expected numbers"):
        from_groups(np.array([0, node]), np.array([0, group]), 2, 5)


@given(st.lists(st.tuples(NODES, NODES, st.integers(1, 9)), max_size=80))
def test_edges_are_symmetric_and_keep_their_top_weight(rows):
    top = defaultdict(int)
    for first, second, weight in rows:
        if first != second:
            top[first, second] = top[second, first] = max(top[first, second], weight)
    pairs, weights = [row[:2] for row in rows], [row[2] for row in rows]

    assert entries(graph_of(pairs, 12, weights)) == sorted((*p, w) for p, w in top.items())
    assert entries(graph_of(pairs, 12)) == sorted((*pair, 1) for pair in top)


@given(graphs(), st.sampled_from([0.5, 0, 1]))
def test_subgraph_keeps_the_edges_among_kept_nodes(graph, share):
    keep = np.random.default_rng(0).random(graph.node_count) < share
    number = {node: place for place, node in enumerate(np.flatnonzero(keep))}
    expected = [(number[v], number[u], w) for v, u, w in entries(graph) if keep[v] and keep[u]]

    kept = subgraph(graph, keep)

    assert (kept.node_count, entries(kept)) == (len(number), expected)


def test_strangers_keep_their_places_in_the_graph_between_some_nodes():
    graph = from_edges(np.array([0, 1, 1]), np.array([1, 2, 3]), 4, np.array([5, 6, 7]))
    inner = between(graph, np.array([-1, 1, -1, -1, 3, -1]))
    assert ties(inner) == [{}, {4: 7}, {}, {}, {1: 7}, {}]
