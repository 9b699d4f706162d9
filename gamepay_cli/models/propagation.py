"""Local consistency: scores spread over the player graph (Fang et al., Eq. 7 and 9)."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gamepay_cli.graph.csr import MAX_WEIGHT, Graph
from gamepay_cli.jit import in_parallel, kernel, prefetch

Floats = NDArray[np.float32]

_LOG_WEIGHTS = np.log1p(np.arange(MAX_WEIGHT + 1)).astype(np.float32)
_EDGES_AHEAD = 64


def propagate(graph: Graph, scores: ArrayLike, strength: float, rounds: int) -> Floats:
    """The scores after so many rounds of Eq. 9, where `strength` is the paper's γμ."""
    result = np.array(scores, np.float32)
    for result in islice(propagation_rounds(graph, scores, strength), rounds):  # noqa: B007
        pass
    return result


def propagation_rounds(graph: Graph, scores: ArrayLike, strength: float) -> Iterator[Floats]:
    """The scores after round 1, 2 and so on, without end."""
    old = np.array(scores, np.float32)
    if old.shape != (graph.node_count,):
        raise ValueError("There must be one score for each node.")
    if not 0 <= strength <= 1:
        raise ValueError("The strength must be from 0 to 1.")
    while True:
        new = np.empty_like(old)
        arrays = graph.offsets, graph.neighbors, graph.weights, _LOG_WEIGHTS
        in_parallel(partial(_round, *arrays, old, new, float(strength)), graph.node_count)
        yield new
        old = new


@kernel
def _round(
    offsets: NDArray[np.int64],
    neighbors: NDArray[np.int32],
    weights: NDArray[np.uint16],
    log_weights: Floats,
    old: Floats,
    new: Floats,
    strength: float,
    start: int,
    stop: int,
) -> None:
    last = np.uint64(len(neighbors) - 1)
    for v in range(start, stop):
        pull = total = 0.0
        for edge in range(np.uint64(offsets[v]), np.uint64(offsets[v + 1])):
            prefetch(old, neighbors[min(edge + np.uint64(_EDGES_AHEAD), last)])
            c = log_weights[weights[edge]]
            pull += c * old[np.uint32(neighbors[edge])]
            total += c
        new[v] = (1 - strength) * old[v] + strength * pull / total if total else old[v]
