"""Structural holes by the HIS model (Lou and Tang 2013).

I(v, C) is node v's importance in community C, and H(v, S) its least importance in a set S of two
or more communities. For every neighbour u and every S that holds C,

    I(v, C) ≥ α·I(u, C) + β(|S|)·H(u, S).

Each round raises all importances at once to what the neighbours offered in the round before.
No set need be listed: among the sets of k communities, a node's k most important ones are best.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from gamepay_cli.compiled.jit import in_parallel, inlined, kernel, prefetch
from gamepay_cli.compiled.simd import LANES, aligned_floats, load_half, maximum, spread, store
from gamepay_cli.graph.csr import Array, Graph, Rows, offsets_of

ALPHA = 0.3
BETAS = (0.0, 0.17, 0.25, 0.29, 0.30, 0.35)
"""For sets of 1, 2, … communities; the last also holds for larger sets."""
TOLERANCE = 1e-5
"""The rounds end when no offer rises by more. Rises shrink by a factor of α + β or faster."""

_AHEAD = 32
_WIDTH = LANES // 2
"""Communities whose offers are fetched at once."""


def hole_scores(
    graph: Graph, ranks: NDArray[np.float64], labels: NDArray[np.int32], community_count: int
) -> NDArray[np.float64]:
    """Each node's greatest β(|S|)·H(v, S), over the communities labelled below `community_count`.

    A node starts with its rank, as a share of the top rank, in its own community and 0 elsewhere.
    """
    ranks, labels = graph.per_node(ranks, np.float64), graph.per_node(labels, np.int32)
    # The rounds fetch each neighbour's offers. In this order most are in the cache.
    order = np.argsort((labels.astype(np.int64) << 32) - graph.degrees)
    size, links, ranks, labels = len(order), _in_order(graph, order), ranks[order], labels[order]
    importance = np.zeros((size, community_count), np.float32)
    offers = aligned_floats((size, -(-community_count // _WIDTH) * _WIDTH))
    offers.fill(0)
    is_member = (labels >= 0) & (labels < community_count)
    importance[is_member, labels[is_member]] = ranks[is_member] / ranks.max(initial=0)
    scores = np.zeros(size)
    while max(in_parallel(partial(_make_offers, importance, offers, scores), size)) > TOLERANCE:
        in_parallel(partial(_take_offers, links, offers, importance), size)
    scores[order] = scores.copy()
    return scores


def _in_order(graph: Graph, order: Array) -> tuple[Array, Array]:
    """Offsets and unsorted neighbours, when node `order[i]` is numbered i."""
    numbers = np.empty(len(order), np.uint32)
    numbers[order] = np.arange(len(order))
    offsets = offsets_of(graph.degrees[order]).view(np.uint64)
    links = offsets, np.empty(len(graph.neighbors), np.uint32)
    in_parallel(partial(_renumber, graph.rows, numbers, links), len(order))
    return links


@kernel
def _renumber(
    rows: Rows, numbers: Array, links: tuple[Array, Array], start: int, stop: int
) -> None:
    (offsets, neighbors, _), (new_offsets, new_neighbors) = rows, links
    last = np.uint64(len(neighbors) - 1)
    for node in range(start, stop):
        place = new_offsets[numbers[node]]
        for edge in range(offsets[node], offsets[node + 1]):
            prefetch(numbers, neighbors[min(edge + np.uint64(2 * _AHEAD), last)])
            new_neighbors[place] = numbers[neighbors[edge]]
            place += np.uint64(1)


@kernel
def _take_offers(
    links: tuple[Array, Array], offers: Array, importance: Array, start: int, stop: int
) -> None:
    offsets, neighbors = links
    parts, last = offers.shape[1] // _WIDTH, np.uint64(len(neighbors) - 1)
    offered = np.empty(LANES, np.float32)
    for node in range(start, stop):
        for part in range(parts):
            best, first = spread(np.float32(0)), part * _WIDTH
            for edge in range(offsets[node], offsets[node + 1]):
                ahead = neighbors[min(edge + np.uint64(_AHEAD), last)]
                prefetch(offers, (ahead * parts + part) * _WIDTH)
                best = maximum(best, load_half(offers, neighbors[edge] * parts + part))
            store(offered, 0, best)
            for lane in range(min(_WIDTH, importance.shape[1] - first)):
                importance[node, first + lane] = max(importance[node, first + lane], offered[lane])


@kernel
def _make_offers(importance: Array, offers: Array, scores: Array, start: int, stop: int) -> float:
    """Score each node, and set the least that its neighbours must have. Returns the top rise."""
    tops, rise = np.empty(len(BETAS), np.float32), 0.0
    for node in range(start, stop):
        tops[:] = 0
        for community in range(importance.shape[1]):
            value = importance[node, community]
            for place in range(len(BETAS)):
                tops[place], value = max(tops[place], value), min(tops[place], value)
        scores[node] = _best_set(tops, tops[0])
        for community in range(importance.shape[1]):
            value = importance[node, community]
            offer = np.float32(ALPHA) * value + _best_set(tops, value)
            rise = max(rise, offer - offers[node, community])
            offers[node, community] = offer
    return rise


@inlined
def _best_set(tops: Array, value: np.float32) -> np.float32:
    """The greatest β·H among the sets that hold a community of this importance."""
    best = np.float32(0)
    for place in range(len(BETAS)):
        best = max(best, np.float32(BETAS[place]) * min(value, tops[place]))
    return best
