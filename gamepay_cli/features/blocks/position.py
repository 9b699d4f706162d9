"""Relation, centrality and structural holes (Fang et al., section 3.1)."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gamepay_cli.features.block import Block, Portrait, columns
from gamepay_cli.features.wording import counted, versus
from gamepay_cli.graph.csr import Array, Graph
from gamepay_cli.memory import release_memory
from gamepay_cli.settings import Settings

_TOP_SHARE = 0.1


def position_features(
    graph: Graph, settings: Settings, communities: Callable[[], Array]
) -> dict[str, Array]:
    """A value for every node. Their communities are asked for as late as can be."""
    from gamepay_cli.graph.holes import hole_scores
    from gamepay_cli.graph.pagerank import pagerank

    degrees, ranks, labels = graph.degrees, pagerank(graph), communities()
    release_memory()
    holes = hole_scores(graph, ranks, labels, settings.hole_communities)
    return {
        "degree": degrees.astype(np.int32),
        "has_relation": degrees > 0,
        "pagerank": ranks,
        "is_central": _is_top(ranks),
        "hole_score": holes,
        "is_hole_spanner": _is_top(holes),
    }


def _is_top(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """The highest tenth. A tie across the boundary is left out whole, so ids decide nothing."""
    if not len(values):
        return np.zeros(0, np.bool_)
    boundary = len(values) - 1 - int(len(values) * _TOP_SHARE)
    return np.asarray(values > np.partition(values, boundary)[boundary])


def _ties(player: Portrait) -> str | None:
    if (count := player.own.get("degree")) is None:
        return None
    usual = f", {versus(count, player.mean['degree'])}" * bool(count)
    return f"plays with {counted(count, 'other player')}{usual}"


def _centrality(player: Portrait) -> str:
    if player.own["is_central"]:
        return f"is among the {_TOP_SHARE:.0%} best connected players"
    return f"is {'better' if player.is_above('pagerank') else 'no better'} connected than most"


BLOCK = Block(
    tables={"matches": "window", "guilds": "ever", "friends": "ever"},
    columns=[
        *columns("attributes", "ties", "degree", "has_relation"),
        *columns("attributes", "centrality", "pagerank", "is_central"),
        *columns("attributes", "centrality", "hole_score", "is_hole_spanner"),
    ],
    compute=lambda game: game.rows_from_nodes(
        position_features(game.network.graph, game.settings, game.communities)
    ),
    wording={
        "ties": _ties,
        "centrality": _centrality,
    },
    reads_graph=True,
    is_graph_wide=True,
)
