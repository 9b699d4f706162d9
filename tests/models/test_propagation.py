"""Propagation against Eq. 7 and 9, written out slowly."""

import math
from itertools import islice

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gamepay_cli.graph.build import from_edges
from gamepay_cli.graph.csr import MAX_WEIGHT
from gamepay_cli.models.propagation import propagate, propagation_rounds


def random_case(nodes, edges, seed=0):
    random = np.random.default_rng(seed)
    first, second = random.integers(0, nodes, (2, edges))
    weights = random.choice([1, 2, 7, 300, MAX_WEIGHT], edges)
    return from_edges(first, second, nodes, weights), random.normal(size=nodes).astype(np.float32)


def slow_round(graph, scores, strength):
    result = list(scores)
    for node in range(graph.node_count):
        edges = range(graph.offsets[node], graph.offsets[node + 1])
        logs = {graph.neighbors[edge]: math.log(1 + int(graph.weights[edge])) for edge in edges}
        if logs:
            mean = sum(log * scores[other] for other, log in logs.items()) / sum(logs.values())
            result[node] = (1 - strength) * scores[node] + strength * mean
    return result


def test_a_path_by_hand():
    graph = from_edges(np.array([0, 1]), np.array([1, 2]), 4, np.array([1, 3]))
    # The middle node weighs its neighbours log 2 to log 4, or a third to two thirds.
    assert propagate(graph, [3, 0, 6, 9], 0.5, 1) == pytest.approx([1.5, 2.5, 3, 9])


@given(st.integers(1, 60), st.integers(0, 600), st.floats(0, 1), st.integers(0, 4), st.integers(0))
def test_agrees_with_the_slow_twin(nodes, edges, strength, rounds, seed):
    graph, scores = random_case(nodes, edges, seed)
    expected = scores.tolist()
    for _ in range(rounds):
        expected = slow_round(graph, expected, strength)
    assert propagate(graph, scores, strength, rounds) == pytest.approx(expected, abs=1e-5)


def test_a_huge_hub_loses_no_accuracy():
    leaves = np.arange(1, 200_001)
    graph = from_edges(np.zeros_like(leaves), leaves, len(leaves) + 1)
    scores = np.random.default_rng(0).random(graph.node_count, np.float32)
    assert propagate(graph, scores, 1, 1)[0] == pytest.approx(scores[1:].mean(), abs=1e-5)


def test_equal_scores_stay_tied():
    graph, _ = random_case(300, 2000)
    assert set(propagate(graph, np.full(300, 0.1), 0.3, 5)) == {np.float32(0.1)}


def test_each_round_has_the_bits_of_propagate_whatever_the_caller_does_with_it():
    graph, scores = random_case(50, 200)
    untouched = scores.copy()
    for count, result in enumerate(islice(propagation_rounds(graph, scores, 0.2), 3), 1):
        assert result.tobytes() == propagate(graph, scores, 0.2, count).tobytes()
        result[:] = 0
    assert np.array_equal(scores, untouched)


def test_thread_count_changes_no_bit(monkeypatch):
    graph, scores = random_case(50_000, 200_000)
    results = set()
    for threads in (1, 2, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        results.add(propagate(graph, scores, 0.1, 3).tobytes())
    assert len(results) == 1


def test_refuses_wrong_arguments():
    graph, scores = random_case(5, 5)
    with pytest.raises(ValueError, match="4 values for 5 nodes"):
        propagate(graph, scores[:4], 0.1, 1)
    with pytest.raises(ValueError, match="from 0 to 1"):
        propagate(graph, scores, 1.1, 1)
