"""What each node's neighbours are like."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from gamepay_cli.compiled.jit import in_parallel, inlined, kernel, prefetch
from gamepay_cli.compiled.simd import LANES, aligned_floats, load, spread, store, where_known
from gamepay_cli.graph.build import renumbered, subgraph
from gamepay_cli.graph.csr import MAX_WEIGHT, Array, Graph, Rows, offsets_of

_AHEAD, _EDGES_AHEAD = 32, np.uint64(384)
"""How many edges early a neighbour's values are asked for, and the edges themselves."""
_TILE = 4096
"""Rows that are transposed inside the cache."""
_PER_LINE = np.uint64(16)
"""Nodes in a cache line."""
_SIEVE = np.uint32((1 << 14) - 1)
"""The low bits of a node's number, by which a table that fits the fastest cache rules it out."""


def marked_neighbors(
    graph: Graph, marked: NDArray[np.bool_], above_weight: int = 0
) -> NDArray[np.int32]:
    """The count of each node's marked neighbours whose edge weighs more than `above_weight`."""
    marked, counts = graph.per_node(marked, np.bool_), np.empty(graph.node_count, np.int32)
    in_parallel(partial(_count, graph.rows, marked, int(above_weight), counts), graph.node_count)
    return counts


@kernel
def _count(rows: Rows, marked: Array, above: int, counts: Array, start: int, stop: int) -> None:
    offsets, neighbors, weights = rows
    for node in range(start, stop):
        count = 0
        for edge in range(offsets[node], offsets[node + 1]):
            count += marked[neighbors[edge]] & (weights[edge] > above)
        counts[node] = count


def heavier_than(graph: Graph, weight: int) -> Graph:
    """The same nodes, with the edges that weigh more."""
    size, degrees = graph.node_count, np.empty(graph.node_count, np.int64)
    in_parallel(partial(_count_heavy, graph.rows, weight, degrees), size)
    offsets = offsets_of(degrees)
    rows = offsets, np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.uint16)
    in_parallel(partial(_copy_heavy, graph.rows, weight, rows), size)
    return Graph(*rows)


@kernel
def _count_heavy(rows: Rows, above: int, degrees: Array, start: int, stop: int) -> None:
    offsets, _, weights = rows
    for node in range(start, stop):
        count = 0
        for edge in range(offsets[node], offsets[node + 1]):
            count += weights[edge] > above
        degrees[node] = count


@kernel
def _copy_heavy(
    rows: Rows, above: int, copy: tuple[Array, Array, Array], start: int, stop: int
) -> None:
    """Every edge is written, and a light one is written over: that takes no branch."""
    (offsets, neighbors, weights), (new_offsets, new_neighbors, new_weights) = rows, copy
    edge, place, end = offsets[start], np.uint64(new_offsets[start]), new_offsets[stop]
    while place < end:
        new_neighbors[place], new_weights[place] = neighbors[edge], weights[edge]
        place += np.uint64(weights[edge] > above)
        edge += np.uint64(1)


def marked_surroundings(
    graph: Graph, marked: NDArray[np.bool_], values: NDArray[np.float64]
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float64]]:
    """Of each node's marked neighbours: their count, their connected components, and some sums.

    `values` has a row for each marked node, and the sums have a row for each of its columns.

    Marked nodes, which would take the longest, get 0 components. An edge between them is looked for
    only from its end of lower degree, so a marked hub's row is not read for each neighbour.
    """
    marked, size = graph.per_node(marked, np.bool_), graph.node_count
    among = subgraph(graph, marked)
    values = among.per_node(values, np.float64)
    upward = np.zeros(among.node_count + 1, np.uint64), np.empty(among.edge_count + 1, np.uint32)
    _keep_upward(among.rows, among.degrees.astype(np.int32), upward)
    del among
    found = np.empty(size, np.int32), np.zeros(size, np.int32), np.empty((values.shape[1], size))
    in_parallel(partial(_survey, graph.rows, renumbered(marked), upward, values, found), size)
    return found


@kernel
def _keep_upward(rows: Rows, degrees: Array, upward: tuple[Array, Array]) -> None:
    (offsets, neighbors, _), (starts, others) = rows, upward
    count = 0
    for node in range(len(degrees)):
        for edge in range(offsets[node], offsets[node + 1]):
            others[count] = neighbors[edge]
            count += degrees[neighbors[edge]] + (neighbors[edge] > node) > degrees[node]
        starts[node + 1] = count


@kernel
def _survey(
    rows: Rows,
    numbers: Array,
    upward: tuple[Array, Array],
    values: Array,
    found: tuple[Array, Array, Array],
    start: int,
    stop: int,
) -> None:
    """Union-find over marked nodes, where a parent of -1 stands for "not a neighbour"."""
    (offsets, neighbors, _), (starts, others), (sizes, counts, sums) = rows, upward, found
    parents = np.full(len(starts), -1, np.int32)
    present, joined = np.empty(len(starts), np.int32), np.empty(len(starts), np.int32)
    sieve, last = np.zeros(_SIEVE + 1, np.uint8), np.uint64(len(neighbors) - 1)
    for node in range(start, stop):
        size = 0
        for edge in range(offsets[node], offsets[node + 1]):
            prefetch(numbers, neighbors[min(edge + np.uint64(2 * _AHEAD), last)])
            prefetch(neighbors, edge + _EDGES_AHEAD)
            number = numbers[neighbors[edge]]
            present[np.uint64(size)] = number
            prefetch(values, number * len(sums))
            size += number >= 0
        sizes[node] = size
        for column in range(len(sums)):
            total = 0.0
            for place in range(size):
                total += values[np.uint32(present[place]), column]
            sums[column, node] = total
        if numbers[node] >= 0:
            continue
        for place in range(size):
            prefetch(starts, present[place])
            prefetch(parents, present[place])
        for place in range(size):
            parents[present[place]], sieve[present[place] & _SIEVE] = present[place], 1
            for edge in range(starts[present[place]], starts[present[place] + 1], _PER_LINE):
                prefetch(others, edge)
        count = size
        for place in range(size):
            if count > 1:
                count -= _join(upward, present[place], sieve, parents, joined)
        counts[node] = count
        for place in range(size):
            parents[present[place]], sieve[present[place] & _SIEVE] = -1, 0


@inlined
def _join(
    upward: tuple[Array, Array], member: np.int32, sieve: Array, parents: Array, joined: Array
) -> int:
    """Unite a member with those present that it has edges to. Returns the unions made.

    Most edges lead outside. The sieve passes over them with no branch, and no miss of the cache.
    """
    starts, others = upward
    root, found, unions = _root(parents, member), 0, 0
    for edge in range(starts[member], starts[member + 1]):
        joined[np.uint64(found)] = others[edge]
        found += sieve[others[edge] & _SIEVE]
    for place in range(found):
        parent = parents[joined[place]]
        if parent >= 0 and parent != root:
            other = _root(parents, parent)
            parents[other] = root
            unions += other != root
    return unions


@inlined
def _root(parents: Array, member: np.int32) -> np.int32:
    while parents[member] != member:
        parents[member] = parents[parents[member]]
        member = parents[member]
    return member


def tie_means(graph: Graph, values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each column's mean over each node's neighbours, weighted by log(1 + the edge's weight).

    NaN values are skipped, and the mean is NaN where no neighbour has a value. Each of its columns
    is contiguous.
    """
    size, columns = values.shape
    if size != graph.node_count:
        raise ValueError(f"Got {size} values for {graph.node_count} nodes.")
    padded = aligned_floats((size, -(-columns // LANES) * LANES))
    for start in range(0, size, _TILE):
        tile = padded[start : start + _TILE]
        tile[:] = 0
        tile.T[:columns] = values[start : start + _TILE].T
    logs = np.log1p(np.arange(MAX_WEIGHT + 1)).astype(np.float32)
    means = np.empty((columns, size), np.float32)
    in_parallel(partial(_tie_means, graph.rows, logs, padded, means), size)
    return means.T


@kernel
def _tie_means(rows: Rows, logs: Array, values: Array, means: Array, start: int, stop: int) -> None:
    offsets, neighbors, weights = rows
    lines, last = values.shape[1] // LANES, np.uint64(len(neighbors) - 1)
    sums, totals = np.empty(values.shape[1], np.float32), np.empty(values.shape[1], np.float32)
    for node in range(start, stop):
        for line in range(lines):
            weighted = total = spread(np.float32(0))
            for edge in range(offsets[node], offsets[node + 1]):
                ahead = neighbors[min(edge + np.uint64(_AHEAD), last)]
                prefetch(values, (ahead * lines + line) * LANES)
                prefetch(neighbors, edge + _EDGES_AHEAD)
                prefetch(weights, edge + _EDGES_AHEAD)
                theirs = load(values, neighbors[edge] * lines + line)
                weight = spread(logs[weights[edge]])
                weighted = weighted + where_known(theirs, weight * theirs)
                total = total + where_known(theirs, weight)
            store(sums, line, weighted)
            store(totals, line, total)
        for column in range(len(means)):
            means[column, node] = sums[column] / totals[column]
