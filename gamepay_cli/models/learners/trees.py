"""Trees as plain arrays, whoever grew them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gamepay_cli.compiled.jit import in_parallel, kernel
from gamepay_cli.graph.csr import Array
from gamepay_cli.models.encoding import Codes
from gamepay_cli.models.learners.members import Floats


@dataclass(frozen=True)
class Trees:
    """The sum of all trees' leaves. A leaf is its own child, so every walk is equally long."""

    roots: NDArray[np.uint32]
    depths: NDArray[np.uint32]
    fields: NDArray[np.uint32]
    limits: NDArray[np.uint8]
    children: NDArray[np.uint32]
    """Node n's are at 2n and 2n + 1."""
    values: Floats

    @classmethod
    def of(cls, trees: Iterable[Array], depth: int | None = None) -> "Trees":
        """A tree has a row for each node, parents first: its field, the highest code that goes
        left, its two children or -1, and its value. `depth` may be more than any tree has."""
        tables = list(map(np.asarray, trees))
        sizes = [len(table) for table in tables]
        roots, nodes = np.cumsum([0, *sizes[:-1]]), np.concatenate(tables)
        children = nodes[:, 2:4] + np.repeat(roots, sizes)[:, None]
        children = np.where(nodes[:, 2:4] < 0, np.arange(len(nodes))[:, None], children)
        return cls(
            roots=roots.astype(np.uint32),
            depths=np.array([depth or _depth(table) for table in tables], np.uint32),
            fields=nodes[:, 0].clip(0).astype(np.uint32),
            limits=nodes[:, 1].clip(0).astype(np.uint8),
            children=children.ravel().astype(np.uint32),
            values=nodes[:, 4].astype(np.float32),
        )

    def predict(self, codes: Codes) -> Floats:
        scores = np.zeros(len(codes), np.float32)
        arrays = (self.roots, self.depths, self.fields, self.limits, self.children, self.values)
        in_parallel(lambda a, b: _walk(arrays, codes[a:b], scores[a:b]), len(codes))
        return scores


def leaf(value: float) -> Array:
    """A tree that gives every row the same."""
    return np.array([[0, 0, -1, -1, value]])


def _depth(nodes: NDArray[np.float64]) -> int:
    depth, level = -1, np.zeros(1, np.int64)
    while len(level):
        children = nodes[level, 2:4].ravel().astype(np.int64)
        depth, level = depth + 1, children[children >= 0]
    return depth


@kernel
def _walk(arrays: tuple[NDArray[Any], ...], codes: Codes, scores: Floats) -> None:
    """Walks a block of rows down a tree in step, so that their loads overlap and none branches."""
    roots, depths, fields, limits, children, values = arrays
    places = np.empty(128, np.uint32)
    for start in range(0, len(codes), len(places)):
        block = codes[start : start + len(places)]
        for tree in range(len(roots)):
            places[:] = roots[tree]
            for _ in range(depths[tree]):
                for row in range(len(block)):
                    node = places[row]
                    goes_right = np.uint32(block[row, fields[node]] > limits[node])
                    places[row] = children[node + node + goes_right]
            for row in range(len(block)):
                scores[start + row] += values[places[row]]
