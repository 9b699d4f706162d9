"""Local consistency: scores spread over the player graph (Fang et al., Eq. 7 and 9).

A round reads one buffer and writes another, so the order of the nodes and the number of threads
make no difference. It works on the graph as it is stored, with no set-up and no copy.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from gamepay_cli.compiled.jit import in_parallel, inlined, kernel, prefetch
from gamepay_cli.graph.csr import MAX_WEIGHT, Floats, Graph, Rows, frozen

_LOG_WEIGHTS = np.log1p(np.arange(MAX_WEIGHT + 1)).astype(np.float32)
# How many edges early a neighbour's score is asked for, and the edges themselves.
_SCORES_AHEAD = np.uint64(256)
_EDGES_AHEAD = 768


def propagate(graph: Graph, scores: ArrayLike, strength: float, rounds: int) -> Floats:
    """The scores after so many rounds of Eq. 9, where `strength` is the paper's γμ."""
    result = np.array(scores, np.float32)
    following = propagation_rounds(graph, result, strength)
    for _ in range(rounds):
        result = next(following)
    return result


def propagation_rounds(graph: Graph, scores: ArrayLike, strength: float) -> Iterator[Floats]:
    """The scores after round 1, 2 and so on, without end. A node with no edge keeps its score."""
    if not 0 <= strength <= 1:
        raise ValueError(f"The strength must be from 0 to 1, not {strength}.")
    old = graph.per_node(scores, np.float32)
    while True:
        new = np.empty(graph.node_count, np.float32)
        task = partial(_round, graph.rows, _LOG_WEIGHTS, old, new, np.float32(strength))
        in_parallel(task, graph.node_count)
        old = frozen(new.copy(), np.float32)
        yield new


@kernel
def _round(
    rows: Rows, logs: Floats, old: Floats, new: Floats, strength: np.float32, start: int, stop: int
) -> None:
    """Eq. 9 as y_i + γμ Σ c_ij (y_j − y_i), in which equal scores stay exactly equal.

    The time goes on fetching scores from all over memory, so they are asked for well in advance.
    """
    offsets, neighbors, weights = rows
    for node in range(np.uint64(start), np.uint64(stop)):
        first, end = offsets[node], offsets[node + np.uint64(1)]
        for step in range(_EDGES_AHEAD, _EDGES_AHEAD + 48, 16):
            prefetch(neighbors, np.intp(first) + step)
            prefetch(weights, np.intp(first) + step)
        ahead = min(_SCORES_AHEAD, np.uint64(len(neighbors)) - end)
        score, shift, total = old[node], 0.0, 0.0
        while first + np.uint64(4) <= end:
            c0, d0 = _tie(rows, logs, old, score, first, ahead)
            c1, d1 = _tie(rows, logs, old, score, first + np.uint64(1), ahead)
            c2, d2 = _tie(rows, logs, old, score, first + np.uint64(2), ahead)
            c3, d3 = _tie(rows, logs, old, score, first + np.uint64(3), ahead)
            total, shift = total + ((c0 + c1) + (c2 + c3)), shift + ((d0 + d1) + (d2 + d3))
            first += np.uint64(4)
        if first < end:  # A loop over the last one to three would end on a branch not foreseen.
            last = end - np.uint64(1)
            c0, d0 = _tie(rows, logs, old, score, first, ahead)
            c1, d1 = _tie(rows, logs, old, score, min(first + np.uint64(1), last), ahead)
            c2, d2 = _tie(rows, logs, old, score, last, ahead)
            has_two, has_three = first < last, first + np.uint64(1) < last
            total += c0 + has_two * c1 + has_three * c2
            shift += d0 + has_two * d1 + has_three * d2
        new[node] = score + strength * shift / total if total else score


@inlined
def _tie(
    rows: Rows, logs: Floats, old: Floats, score: np.float32, edge: int, ahead: np.uint64
) -> tuple[float, float]:
    """An edge's log(1 + W) of Eq. 7, and its product with the difference in scores."""
    _, neighbors, weights = rows
    prefetch(old, neighbors[edge + ahead])
    closeness = logs[weights[edge]]
    return closeness, closeness * (old[neighbors[edge]] - score)
