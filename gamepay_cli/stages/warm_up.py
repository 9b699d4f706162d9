"""Calls, on a tiny game, the kernels that `run` needs last, which leaves them in the disk cache.

The features' kernels come in the reverse of the order in which `run` compiles them itself.
"""

import gc

import numpy as np
import polars as pl

from gamepay_cli.graph.csr import Graph
from gamepay_cli.graph.holes import hole_scores
from gamepay_cli.graph.neighborhoods import (
    marked_components,
    marked_means,
    marked_neighbors,
    tie_means,
)
from gamepay_cli.graph.pagerank import pagerank
from gamepay_cli.models.encoding import Encoding, code_counts
from gamepay_cli.models.propagation import propagate


def warm_up() -> None:
    pair = Graph(np.array([0, 1, 2]), np.array([1, 0], np.int32), np.ones(2, np.uint16))
    values, marked = np.array([0.25, 0.75]), np.array([True, False])
    tie_means(pair, np.ones((2, 1), np.float32))
    marked_components(pair, marked)
    marked_means(pair, marked, values)
    marked_neighbors(pair, marked)
    hole_scores(pair, values, np.arange(2, dtype=np.int32), 2)
    pagerank(pair)
    propagate(pair, values, 0.5, 1)
    features = pl.DataFrame({"value": values})
    code_counts(Encoding.learn(features).encode(features))


if __name__ == "__main__":
    gc.disable()
    warm_up()
