"""The one graph type."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MAX_WEIGHT = int(np.iinfo(np.uint16).max)


@dataclass(frozen=True)
class Graph:
    """An undirected weighted graph without loops, in compressed sparse rows.

    Node v's neighbours are `neighbors[offsets[v]:offsets[v + 1]]`, in rising order. Every edge
    stands in both of its rows, with a weight from 1 to MAX_WEIGHT.
    """

    offsets: NDArray[np.int64]
    neighbors: NDArray[np.int32]
    weights: NDArray[np.uint16]

    @property
    def node_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def edge_count(self) -> int:
        return len(self.neighbors) // 2

    @property
    def degrees(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)
