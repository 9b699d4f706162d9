"""Groups of friends that are held out as wholes, because an offer spreads between them."""

import numpy as np
from numpy.typing import NDArray

from gamepay_cli.graph.build import from_edges, subgraph
from gamepay_cli.graph.components import connected_components
from gamepay_cli.graph.csr import Graph
from gamepay_cli.graph.louvain import louvain

_SMALL_CIRCLE = 30
_WANTED_CIRCLES = 50


def close_ties(graph: Graph, friends: Graph, strong_tie: int) -> Graph:
    """Declared friends and ties above `strong_tie`, and weaker ties between those who have neither.

    Chance meetings join nearly everyone, so real circles would be cut to make room for them.
    """
    first, second, weights = graph.edges()
    askers, accepters, _ = friends.edges()
    is_strong = weights > strong_tie
    is_alone = friends.degrees == 0
    is_alone[first[is_strong]] = is_alone[second[is_strong]] = False
    kept = is_strong | (is_alone[first] & is_alone[second])
    return from_edges(
        np.concatenate([first[kept], askers]),
        np.concatenate([second[kept], accepters]),
        graph.node_count,
        np.concatenate([weights[kept], np.full(len(askers), strong_tie + 1)]),
    )


def friend_circles(graph: Graph, seed: int) -> NDArray[np.int32]:
    """A label for each node: its connected component, or a community of it where that is large.

    Most players of a real game are in one component, and a test needs many units. So a circle of
    more than 30 players and a fiftieth of all is split for as long as Louvain finds a seam in it.
    """
    largest = max(_SMALL_CIRCLE, graph.node_count // _WANTED_CIRCLES)

    def refined(part: Graph, labels: NDArray[np.int32]) -> NDArray[np.int32]:
        for label in np.flatnonzero(np.bincount(labels) > largest):
            inside = labels == label
            circle = subgraph(part, inside)
            pieces = louvain(circle, seed)
            if pieces.any():
                labels[inside] = labels.max() + 1 + refined(circle, pieces)
        return labels

    return refined(graph, connected_components(graph))
