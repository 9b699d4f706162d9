"""Structural holes by the HIS model (Lou and Tang 2013).

I(v, C) is node v's importance in community C, and H(v, S) its least importance in a set S of two
or more communities. For every neighbour u and every S that holds C,

    I(v, C) ≥ α·I(u, C) + β(|S|)·H(u, S).

The greatest right side is u's offer. No set need be listed: among the sets of k communities, a
node's k most important ones are best.

Importances only rise, so offers may be taken in any order. Each node remembers whose offer it took
last, and follows that source's rises without a look at its edges (Howard's policy iteration). The
best sources are found early, so the edges are read about twice in all.
"""

from functools import partial
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gamepay_cli.compiled.jit import in_parallel, inlined, kernel, prefetch
from gamepay_cli.compiled.simd import (
    LANES,
    aligned_floats,
    is_any_above,
    load_half,
    spread,
    store_half,
    where_above,
)
from gamepay_cli.graph.csr import Array, Floats, Graph, Rows

ALPHA = 0.3
BETAS = (0.0, 0.17, 0.25, 0.29, 0.30, 0.35)
"""For sets of 1, 2, … communities; the last also holds for larger sets."""
TOLERANCE = 1e-5
"""The search ends when no node's offers have risen by more since its neighbours saw them.

It is a share of the second highest of the communities' top importances, which bounds all scores.
"""

_FIRST_SHARES = (0.002, 0.02, 0.15)
"""Of the nodes: those with the highest offers, which alone are shown in the first rounds."""
_LEVELS = 3
"""The sources of the sources of the sources are few, and hold the cycles that take many turns."""
_WIDTH = LANES // 2
"""Communities whose offers are compared at once."""
_TILE = 128
# How many edges early a neighbour's importance is asked for, and the edges themselves.
_VALUES_AHEAD, _EDGES_AHEAD = np.uint64(48), np.uint64(384)


class _State(NamedTuple):
    importance: Floats
    offers: Floats
    sources: NDArray[np.uint32]
    """These three have a column for each community, and a row for each node. One more row stands
    for no source, and offers nothing."""
    unseen: Floats
    """How far each node's offers have risen since its neighbours saw them."""
    best_offers: Floats
    scores: Floats


def hole_scores(
    graph: Graph, ranks: NDArray[np.float64], labels: NDArray[np.int32], community_count: int
) -> NDArray[np.float64]:
    """Each node's greatest β(|S|)·H(v, S), over the communities labelled below `community_count`.

    A node starts with its rank, as a share of the top rank, in its own community and 0 elsewhere.
    """
    ranks, labels = graph.per_node(ranks, np.float64), graph.per_node(labels, np.int32)
    size, width = graph.node_count, -(-community_count // _WIDTH) * _WIDTH
    nodes = np.arange(size, dtype=np.uint32)
    importance, offers = aligned_floats((size + 1, width)), aligned_floats((size + 1, width))
    importance[:] = offers[:] = 0
    members = np.flatnonzero((labels >= 0) & (labels < community_count))
    shares, highest = ranks[members] / ranks.max(initial=0), np.zeros(width)
    importance[members, labels[members]] = shares
    np.maximum.at(highest, labels[members], shares)
    if not (tolerance := TOLERANCE * np.sort(highest)[-2]):
        return np.zeros(size)
    sources = np.full((size + 1, width), size, np.uint32)
    state = _State(importance, offers, sources, *np.zeros((3, size), np.float32))
    _follow(state, nodes)
    found = np.empty(graph.degrees.max(initial=0) + 1, np.int64)
    for share in chain(_FIRST_SHARES, repeat(1)):
        is_due = state.unseen > tolerance
        if not is_due.any():
            break
        if share < 1:
            is_due &= state.best_offers >= np.quantile(state.best_offers, 1 - share)
        _show_offers(graph.rows, nodes[is_due], state, found)
        _settle(state, nodes, tolerance / 10)
    return state.scores.astype(np.float64)


def _settle(state: _State, nodes: Array, tolerance: float) -> None:
    """Follow the sources until next to nothing rises."""
    levels = [nodes]
    for _ in range(_LEVELS):
        is_source = np.zeros(len(nodes) + 1, np.bool_)
        _mark_sources(state.sources, levels[-1], is_source)
        levels.append(nodes[is_source[:-1]])
    core = levels.pop()
    while _follow(state, core) > tolerance:
        pass
    for level in reversed(levels):
        _follow(state, level)


def _follow(state: _State, nodes: Array) -> float:
    """Some nodes take their sources' offers, and then make their own. Returns the top rise."""
    in_parallel(partial(_take_offers, state, nodes), len(nodes))
    shape = state.offers.shape[1] + len(BETAS), _TILE

    def make(start: int, stop: int) -> float:
        return _make_offers(state, nodes[start:stop], np.zeros(shape, np.float32))

    return max(in_parallel(make, len(nodes)))


@kernel
def _show_offers(rows: Rows, nodes: Array, state: _State, found: Array) -> None:
    """Each neighbour of these nodes takes whatever they offer above its importance.

    Those who gain are listed first, which takes no branch. Sources pass through vectors as bits.
    """
    (offsets, neighbors, _), (importance, offers, sources, unseen, _, _) = rows, state
    parts, bits = offers.shape[1] // _WIDTH, sources.view(np.float32)
    for node in nodes:
        first, end = offsets[node], offsets[node + 1]
        ahead = min(_VALUES_AHEAD, np.uint64(len(neighbors)) - end)
        for part in range(parts):
            offered, count = load_half(offers, node * parts + part), 0
            for edge in range(first, end):
                prefetch(neighbors, edge + _EDGES_AHEAD)
                prefetch(importance, (neighbors[edge + ahead] * parts + part) * _WIDTH)
                half = found[np.uint64(count)] = neighbors[edge] * parts + part
                count += is_any_above(offered, load_half(importance, half))
            name = spread(np.uint32(node).view(np.float32))
            for place in range(count):
                half = found[place]
                held = load_half(importance, half)
                store_half(importance, half, where_above(offered, held, offered, held))
                store_half(bits, half, where_above(offered, held, name, load_half(bits, half)))
        unseen[node] = 0


@kernel
def _mark_sources(sources: Array, nodes: Array, is_source: Array) -> None:
    for node in nodes:
        for column in range(sources.shape[1]):
            is_source[sources[node, column]] = True


@kernel
def _take_offers(state: _State, nodes: Array, start: int, stop: int) -> None:
    importance, offers, sources, _, _, _ = state
    for turn in range(start, stop):
        node, soon = nodes[turn], nodes[min(turn + 4, stop - 1)]
        for column in range(offers.shape[1]):
            prefetch(offers, sources[soon, column] * offers.shape[1] + column)
            offer = offers[sources[node, column], column]
            importance[node, column] = max(importance[node, column], offer)


@kernel
def _make_offers(state: _State, nodes: Array, tile: Array) -> float:
    """Score some nodes and set their offers. Returns the top rise.

    A tile has a column for each of a run of nodes, so that one vector holds many of them.
    """
    importance, offers, _, unseen, best_offers, scores = state
    width, top_rise = offers.shape[1], np.float32(0)
    values, tops = tile[:width], tile[width:]
    for first in range(0, len(nodes), _TILE):
        run = nodes[first : first + _TILE]
        for slot in range(len(run)):
            for column in range(width):
                values[column, slot] = importance[run[slot], column]
        for place in range(len(BETAS)):
            for slot in range(_TILE):
                tops[place, slot] = 0
        for column in range(width):
            for slot in range(_TILE):
                value = values[column, slot]
                for place in range(len(BETAS)):
                    top = tops[place, slot]
                    tops[place, slot], value = max(top, value), min(top, value)
        for column in range(width):
            for slot in range(_TILE):
                value = values[column, slot]
                values[column, slot] = np.float32(ALPHA) * value + _best_set(tops, slot, value)
        for slot in range(len(run)):
            node, rise, best = run[slot], np.float32(0), np.float32(0)
            for column in range(width):
                offer = values[column, slot]
                rise, best = max(rise, offer - offers[node, column]), max(best, offer)
                offers[node, column] = offer
            unseen[node] += rise
            best_offers[node], scores[node] = best, _best_set(tops, slot, tops[0, slot])
            top_rise = max(top_rise, rise)
    return float(top_rise)


@inlined
def _best_set(tops: Array, slot: int, value: np.float32) -> np.float32:
    """The greatest β·H among a node's sets that hold a community of this importance."""
    best = np.float32(0)
    for place in range(len(BETAS)):
        best = max(best, np.float32(BETAS[place]) * min(value, tops[place, slot]))
    return best
