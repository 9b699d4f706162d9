"""Blocks from the player graph: position, paying neighbours, and the neighbours' means.

Position is relation, centrality and structural holes (Fang et al., section 3.1).
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.features.block import Block, PlayerProfile, columns, counted_or_no, versus
from gamepay_cli.graph.csr import Array, Graph
from gamepay_cli.periods import midnight, shift
from gamepay_cli.plurals import counted
from gamepay_cli.settings import Settings

if TYPE_CHECKING:
    from gamepay_cli.features.game import Game

_TOP_SHARE = 0.1
SOCIAL_EFFECTS = {
    "social influence": ("paying_neighbors",),
    "strong and weak ties": ("strong_paying_neighbors", "weak_paying_neighbors"),
    "status": ("neighbor_spend",),
    "structural diversity": ("paying_neighbors", "paying_components"),
}
"""The columns behind each row of the paper's Table 3."""
HOP_PREFIXES = ("hop1_", "hop2_", "hop3_")
_AS_THEY_ARE = ("level", "login_days", "recency", "trend")
_AS_LOGS = ("events", "play_time", "matches_played")
_PAYING = ("payer", "recent_payer")


def position_features(
    graph: Graph, settings: Settings, communities: Callable[[], Array]
) -> dict[str, Array]:
    """A value for every node. Their communities are asked for as late as can be."""
    from gamepay_cli.graph.holes import hole_scores
    from gamepay_cli.graph.pagerank import pagerank

    degrees, ranks, labels = graph.degrees, pagerank(graph), communities()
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
    """The highest tenth. A tie across the boundary is left out whole, so ids decide nothing.

    Rounding may part equal values by a few bits, and they still count as tied.
    """
    if not len(values):
        return np.zeros(0, np.bool_)
    boundary = len(values) - 1 - int(len(values) * _TOP_SHARE)
    return np.asarray(values > (1 + 1e-6) * np.partition(values, boundary)[boundary])


def _ties(player: PlayerProfile) -> str | None:
    if (count := player.features.get("degree")) is None:
        return None
    usual = f", {versus(count, player.mean['degree'])}" * bool(count)
    return f"plays with {counted_or_no(count, 'other player')}{usual}"


def _centrality(player: PlayerProfile) -> str:
    if player.features["is_central"]:
        return f"is among the {_TOP_SHARE:.0%} best connected players"
    return f"is {'better' if player.is_above('pagerank') else 'no better'} connected than most"


POSITION = Block(
    tables={"matches": "window", "guilds": "ever", "friends": "ever"},
    columns=[
        *columns("attributes", "ties", "degree", "has_relation"),
        *columns("attributes", "centrality", "pagerank", "is_central"),
        *columns("attributes", "centrality", "hole_score", "is_hole_spanner"),
    ],
    compute=lambda game: game.rows_from_nodes(game.position()),
    wording={
        "ties": _ties,
        "centrality": _centrality,
    },
    needs="graph",
    is_graph_wide=True,
)


def paying_nodes(game: "Game") -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which nodes have paid, and which first did so in the window's later half."""
    lately = midnight(shift(game.as_of, -max(1, game.settings.window // 2)))
    is_recent = (game.payers["first_paid_at"] >= lately).to_numpy()
    is_payer = np.ones_like(is_recent)
    return game.nodes_from_payers(is_payer, False), game.nodes_from_payers(is_recent, False)


def _paying_neighbors_columns(game: "Game") -> list[pl.Series]:
    """Social influence, strong and weak ties, status and diversity (Fang et al., section 3.2).

    A payer's components, which would take the longest, are not counted.
    """
    from gamepay_cli.graph.neighborhoods import marked_neighbors, marked_surroundings

    strong_tie, (is_payer, is_recent) = game.settings.strong_tie, paying_nodes(game)
    spend = game.nodes_from_payers(game.payers["spend"].to_numpy(), 0)
    of_payers = np.column_stack([spend[is_payer], is_recent[is_payer]])
    paying, components, sums = marked_surroundings(game.network.graph, is_payer, of_payers)
    ties = game.repeats if strong_tie else game.ties
    strong = marked_neighbors(ties, is_payer, strong_tie)
    found = {
        "paying_neighbors": paying,
        "strong_paying_neighbors": strong,
        "weak_paying_neighbors": paying - strong,
        "neighbor_spend": sums[0] / paying.clip(1),
        "paying_components": components,
        "recent_paying_neighbors": sums[1].astype(np.int32),
        "strong_ties": marked_neighbors(ties, np.ones_like(is_payer), strong_tie),
    }
    return game.rows_from_nodes(found)


def _payers(player: PlayerProfile) -> str:
    count, usual = player.features["paying_neighbors"], player.mean["paying_neighbors"]
    return f"plays with {counted_or_no(count, 'payer')}" + f", {versus(count, usual)}" * bool(count)


def _close_payers(player: PlayerProfile) -> str:
    if count := player.features["strong_paying_neighbors"]:
        return f"has {counted_or_no(count, 'payer')} among regular team-mates"
    column = "close_paying_share" if "close_ties" in player.features else "strong_paying_neighbors"
    return (
        f"has {'more' if player.is_above(column) else 'no more'} payers among close ties than most"
    )


PAYING_NEIGHBORS = Block(
    tables={"matches": "window", "payments": "ever", "players": "ever"},
    columns=[
        *columns("social", "paying neighbors", "paying_neighbors", "weak_paying_neighbors"),
        *columns("social", "paying neighbors", "neighbor_spend", "paying_components"),
        *columns("social", "paying ties", "strong_paying_neighbors"),
        *columns("neighbors", "paying neighbors", "recent_paying_neighbors"),
        *columns("neighbors", "ties", "strong_ties"),
    ],
    compute=_paying_neighbors_columns,
    wording={"paying neighbors": _payers, "paying ties": _close_payers},
    needs="graph",
)


def hop_means(graph: Graph, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Tie-weighted means of the nodes' values and log degrees, over one, two and three hops.

    NaN is an unknown value, and the mean is NaN where no neighbour's value is known.
    """
    from gamepay_cli.graph.neighborhoods import tie_means

    inputs = {**inputs, "degree": np.log1p(graph.degrees)}
    names, means = list(inputs), np.array(list(inputs.values()), np.float32).T
    del inputs
    found: dict[str, Array] = {}
    for prefix in HOP_PREFIXES:
        means = tie_means(graph, means)
        found |= {prefix + name: column for name, column in zip(names, means.T, strict=True)}
    return found


def _neighbor_means_columns(game: "Game") -> list[pl.Series]:
    """What a player's neighbours are like, and theirs, and theirs."""
    active = game.active.with_columns(game.level)
    unplayed = np.where(active["login_days"].to_numpy() > 0, 0, np.nan).astype(np.float32)

    def of_nodes(name: str) -> Array:
        values = active[name].cast(pl.Float32).to_numpy()
        values = np.log1p(values.clip(0)) if name in _AS_LOGS else values
        return game.nodes_from_rows(values + unplayed, np.nan)

    paying = dict(zip(_PAYING, paying_nodes(game), strict=True))
    means = hop_means(
        game.network.graph, {x: of_nodes(x) for x in _AS_THEY_ARE + _AS_LOGS} | paying
    )
    return game.rows_from_nodes(means, np.nan)


def _neighbors(player: PlayerProfile) -> str | None:
    if (days := player.features["hop1_login_days"]) is None:
        return None
    usual = player.typical["hop1_login_days"]
    if round(days) == round(usual):
        return None
    return (
        f"co-players played on {days:.0f} of {counted(player.window, 'day')}, where {usual:.0f} "
        "is usual"
    )


NEIGHBOR_MEANS = Block(
    tables={"events": "window", "matches": "window", "payments": "ever", "players": "ever"},
    columns=[
        *columns("neighbors", "neighbors", *(f"{hop}*" for hop in HOP_PREFIXES)),
        *columns("neighbors", "paying neighbors", *(h + n for h in HOP_PREFIXES for n in _PAYING)),
    ],
    compute=_neighbor_means_columns,
    wording={"neighbors": _neighbors},
    needs="graph",
    is_graph_wide=True,
)
