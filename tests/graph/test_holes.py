from itertools import combinations

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gamepay_cli.graph.holes import TOLERANCE, hole_scores
from gamepay_cli.graph.pagerank import pagerank
from tests.graph.generated import clustered, graph_of, graphs, ties

BETAS = {2: 0.17, 3: 0.25, 4: 0.29, 5: 0.30}


def over_all_subsets(graph, ranks, labels, count):
    subsets = [list(s) for size in range(2, count + 1) for s in combinations(range(count), size)]
    importance = (labels[:, None] == np.arange(count)) * ranks[:, None] / ranks.max(initial=1e-9)
    while True:
        offers, scores = np.zeros_like(importance), np.zeros(len(ranks))
        for subset in subsets:
            spanned = BETAS.get(len(subset), 0.35) * importance[:, subset].min(axis=1)
            offered = 0.3 * importance[:, subset] + spanned[:, None]
            offers[:, subset] = np.maximum(offers[:, subset], offered)
            scores = np.maximum(scores, spanned)
        before = importance.copy()
        for node, row in enumerate(ties(graph)):
            for other in row:
                importance[node] = np.maximum(importance[node], offers[other])
        if np.array_equal(before, importance):
            return scores


@given(graphs(), st.integers(2, 7))
@example(clustered(40, 10), 9)
@example(clustered(1500, 30), 5)
@example(graph_of([(node, node + 1) for node in range(99)], 100), 3)
@example(graph_of([], 0), 2)
def test_scores_agree_with_listing_every_subset(graph, count):
    ranks, labels = pagerank(graph), np.arange(graph.node_count) % (count + 1)
    expected = over_all_subsets(graph, ranks, labels, count)
    assert hole_scores(graph, ranks, labels, count) == pytest.approx(expected, abs=TOLERANCE)


def test_the_bridge_between_three_triangles_scores_highest():
    triangles = [pair for first in (1, 4, 7) for pair in combinations(range(first, first + 3), 2)]
    graph = graph_of([*triangles, (0, 1), (0, 4), (0, 7)], 11)
    labels = np.array([0, 0, 0, 0, 1, 1, 1, 2, 2, 2, 3])
    scores = hole_scores(graph, pagerank(graph), labels, 8)
    assert scores[0] > scores[1:].max()
    assert scores[10] == 0


def test_communities_past_the_sixteenth_count_like_any_other():
    graph = clustered(200, 10)
    ranks, labels = pagerank(graph), np.arange(200) % 20
    assert np.array_equal(*(hole_scores(graph, ranks, each, 20) for each in (labels, 19 - labels)))


def test_one_towering_rank_leaves_the_order_of_the_scores_right():
    graph = clustered(400, 20)
    ranks, labels = pagerank(graph), np.arange(400) % 20
    ranks[0] *= 1e6
    expected = over_all_subsets(graph, ranks, labels, 4)
    assert hole_scores(graph, ranks, labels, 4) == pytest.approx(expected, rel=1e-3, abs=1e-11)
