"""The least time that the machine needs for a kernel's memory accesses."""

from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from benchmarks.measure import check, timed
from gamepay_cli.compiled.jit import in_parallel, kernel, prefetch, thread_count
from gamepay_cli.graph.csr import Graph

_LINE = 16
_LEADS = (0, 64, 128, 256)


def share_of_limit(limit: float, seconds: float) -> str:
    check(limit < seconds, f"no kernel beats its limit, as {seconds:.3g} s does {limit:.3g} s")
    return f"{limit / seconds:.0%}"


def bare_pass(graph: Graph, dtype: DTypeLike, repeats: int) -> float:
    """The least time in which all threads read one such number at the far end of every edge.

    It reads no weights and knows no rows. It asks for the numbers early, by whichever lead is best.
    """
    places, values = graph.rows[1], np.ones(graph.node_count, dtype)
    lines = max(len(places) - max(_LEADS), 0) // _LINE
    passes = (partial(_gather, places, values, lead) for lead in _LEADS)
    pieces = 4 * thread_count()
    return min(timed(partial(in_parallel, task, lines, pieces), repeats)[0] for task in passes)


@kernel
def _gather(places: np.ndarray, values: np.ndarray, lead: int, start: int, stop: int) -> int:
    """The edges are asked for too: amid such reads, the processor does not foresee even them."""
    total = 0
    for first in range(start * _LINE, stop * _LINE, _LINE):
        prefetch(places, first + 1024)
        for edge in range(_LINE):
            if lead:
                prefetch(values, places[np.uint64(first + edge + lead)])
            total += values[places[np.uint64(first + edge)]]
    return total


def bare_write(graph: Graph, repeats: int) -> float:
    """The least time in which all threads fill new memory of the graph's size."""

    def write() -> None:
        room = np.empty(graph.neighbors.nbytes + graph.weights.nbytes, np.uint8)
        in_parallel(lambda start, stop: room[start:stop].fill(1), len(room), thread_count())

    return timed(write, repeats)[0]
