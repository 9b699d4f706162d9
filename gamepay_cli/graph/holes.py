"""Structural holes by the HIS model (Lou and Tang 2013).

I(v, C) is node v's importance in community C, and H(v, S) its least importance in a set S of two
or more communities. For every neighbour u and every S that holds C,

    I(v, C) ≥ α·I(u, C) + β(|S|)·H(u, S).

Importances only rise until that holds, so they end the same in whatever order nodes are visited.
No set need be listed: among the sets of k communities, a node's k most important ones are best.
"""

import numpy as np
from numpy.typing import NDArray

from gamepay_cli.graph.csr import Array, Graph, Rows
from gamepay_cli.graph.lanes import LANES, raise_lanes
from gamepay_cli.jit import inlined, kernel, prefetch

ALPHA = 0.3
BETAS = (0.0, 0.17, 0.25, 0.29, 0.30, 0.35)
"""For sets of 1, 2, … communities; the last also holds for larger sets."""

_AHEAD = 24


def hole_scores(
    graph: Graph, ranks: NDArray[np.float64], labels: NDArray[np.int32], community_count: int
) -> NDArray[np.float64]:
    """Each node's greatest β(|S|)·H(v, S), over the communities labelled below `community_count`.

    A node starts with its rank, as a share of the top rank, in its own community and 0 elsewhere.
    """
    ranks, labels = graph.per_node(ranks, np.float64), graph.per_node(labels, np.int32)
    importance = np.zeros((graph.node_count, -(-community_count // LANES) * LANES), np.float32)
    is_due = (labels >= 0) & (labels < community_count)
    importance[is_due, labels[is_due]] = ranks[is_due] / ranks.max(initial=0)
    scores = np.zeros(graph.node_count)
    while is_due.any():
        _sweep(graph.rows, importance, is_due, scores)
    return scores


@kernel
def _sweep(rows: Rows, importance: Array, is_due: Array, scores: Array) -> None:
    """Score each node whose importance has risen, and pass the rise on to its neighbours."""
    offsets, neighbors, _ = rows
    width, last = importance.shape[1], np.uint64(len(neighbors) - 1)
    tops, offer = np.empty(len(BETAS), np.float32), np.empty(width, np.float32)
    for node in range(len(scores)):
        if not is_due[node]:
            continue
        is_due[node] = False
        scores[node] = _make_offer(importance[node], tops, offer)
        for edge in range(offsets[node], offsets[node + 1]):
            prefetch(importance, neighbors[min(edge + np.uint64(_AHEAD), last)] * width)
            other = neighbors[edge]
            for lane in range(0, width, LANES):
                is_due[other] |= raise_lanes(importance, other * width + lane, offer, lane)


@inlined
def _make_offer(own: Array, tops: Array, offer: Array) -> float:
    """Fill in the least importances that a node's neighbours must have. Returns its score."""
    tops[:] = 0
    for value in own:
        for place in range(len(BETAS)):
            tops[place], value = max(tops[place], value), min(tops[place], value)
    for community in range(len(own)):
        best = np.float32(0)
        for place in range(len(BETAS)):
            best = max(best, np.float32(BETAS[place]) * min(own[community], tops[place]))
        offer[community] = np.float32(ALPHA) * own[community] + best
    score = 0.0
    for place in range(len(BETAS)):
        score = max(score, BETAS[place] * tops[place])
    return score
