"""Weighted PageRank.

On an undirected graph with weights A and strengths D, the ranks are in proportion to D·y, where
(D − damping·A)·y = 1. That matrix is symmetric and positive definite, so conjugate gradients solve
it in a fraction of the passes that power iteration takes. Each search direction is rounded to
16 bits, so that twice as much of it stays in the cache. Sums of integers are exact in any order:
nodes in like positions get the very same rank.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from gamepay_cli.compiled.jit import in_parallel, kernel, prefetch
from gamepay_cli.graph.csr import Array, Graph, Rows

DAMPING = 0.85
TOLERANCE = 1e-7
"""The ranks' summed absolute error is at most about this."""

_LARGEST = float(np.iinfo(np.int16).max)
_CHUNK, _LINE = 4096, 16
"""Edges whose running sum is held at once, and those in a cache line."""
# How many edges early a neighbour's value is asked for, and the edges themselves.
_VALUES_AHEAD, _EDGES_AHEAD = 128, 768


def pagerank(graph: Graph) -> NDArray[np.float64]:
    """Ranks that sum to 1. A walker on an isolated node jumps to any node."""
    totals = strengths(graph).astype(np.float64)
    ranks = np.where(totals > 0, totals * _solve(graph, totals), 1.0)
    ranks /= ranks.sum()
    return ranks


def strengths(graph: Graph) -> NDArray[np.int64]:
    """The summed weight of each node's edges."""
    totals = np.empty(graph.node_count, np.int64)
    in_parallel(partial(_sum_weights, graph.rows, totals), graph.node_count)
    return totals


def _solve(graph: Graph, totals: Array) -> Array:
    """Conjugate gradients, preconditioned by the strengths, from the best constant solution."""
    size, is_tied = graph.node_count, totals > 0
    level = is_tied.sum() / max(totals.sum(), 1)
    residual, solution = is_tied - level * totals, np.full(size, level / (1 - DAMPING))
    inverse = is_tied / np.maximum(totals, 1)
    image, direction = np.zeros(size), np.zeros(size, np.int16)

    def multiply(start: int, stop: int) -> tuple[float, float]:
        sums = np.zeros(_CHUNK + 1, np.int64)
        return _multiply(graph.rows, totals, direction, residual, image, sums, start, stop)

    error, top, carry = np.abs(residual).sum(), np.abs(residual * inverse).max(initial=0), 0.0
    while error > TOLERANCE * is_tied.sum():
        _turn(direction, residual, inverse, _LARGEST / top, carry)
        curvature, slope = np.sum(in_parallel(multiply, size), axis=0)
        step = partial(_step, slope / curvature, direction, image, inverse, solution, residual)
        errors, overlaps, tops = np.transpose(in_parallel(step, size))
        error, carry = errors.sum(), -overlaps.sum() / curvature
        top = tops.max() + abs(carry) * np.abs(direction).max()
    return solution


@kernel
def _sum_weights(rows: Rows, totals: Array, start: int, stop: int) -> None:
    offsets, _, weights = rows
    for node in range(start, stop):
        total = 0
        for edge in range(offsets[node], offsets[node + 1]):
            total += weights[edge]
        totals[node] = total


@kernel
def _turn(direction: Array, residual: Array, inverse: Array, scale: float, carry: float) -> None:
    for node in range(len(direction)):
        wanted = residual[node] * inverse[node] + carry * direction[node]
        direction[node] = np.rint(scale * wanted)


@kernel
def _multiply(
    rows: Rows,
    totals: Array,
    direction: Array,
    residual: Array,
    image: Array,
    sums: Array,
    start: int,
    stop: int,
) -> tuple[float, float]:
    """Set image = (D − damping·A)·direction. Returns direction·image and direction·residual.

    One loop runs on over the ends of the rows, at which a branch would stall the fetching. A row's
    sum is then the rise of the running sum between its ends.
    """
    offsets, neighbors, weights = rows
    bounds, node, running, before = offsets.view(np.int64), start, 0, 0
    first = bounds[start]
    curvature = slope = 0.0
    while node < stop:
        end = min(first + _CHUNK, bounds[stop])
        ahead, sums[0] = min(_VALUES_AHEAD, len(neighbors) - end), running
        for line in range(first, end, _LINE):
            prefetch(neighbors, line + _EDGES_AHEAD)
            prefetch(weights, line + _EDGES_AHEAD)
            for edge in range(np.uint64(line), np.uint64(min(line + _LINE, end))):
                prefetch(direction, neighbors[edge + np.uint64(ahead)])
                running += np.int64(weights[edge]) * direction[neighbors[edge]]
                sums[edge - np.uint64(first - 1)] = running
        while node < stop and bounds[node + 1] <= end:
            after = sums[bounds[node + 1] - first]
            image[node] = totals[node] * direction[node] - DAMPING * (after - before)
            curvature += direction[node] * image[node]
            slope += direction[node] * residual[node]
            node, before = node + 1, after
        first = end
    return curvature, slope


@kernel
def _step(
    length: float,
    direction: Array,
    image: Array,
    inverse: Array,
    solution: Array,
    residual: Array,
    start: int,
    stop: int,
) -> tuple[float, float, float]:
    """Move along the direction. Returns |residual|₁, and z·image and max|z| for z = residual/D."""
    error = overlap = top = 0.0
    for node in range(np.uint64(start), np.uint64(stop)):
        solution[node] += length * direction[node]
        residual[node] -= length * image[node]
        error += abs(residual[node])
        overlap += residual[node] * inverse[node] * image[node]
        top = max(top, abs(residual[node] * inverse[node]))
    return error, overlap, top
