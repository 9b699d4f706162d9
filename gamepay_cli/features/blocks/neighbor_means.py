"""What a player's neighbours are like, and theirs, and theirs."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from gamepay_cli.features.block import Block, Portrait, columns
from gamepay_cli.features.blocks.paying_neighbors import paying_nodes
from gamepay_cli.graph.csr import Array, Graph
from gamepay_cli.plurals import counted

if TYPE_CHECKING:
    from gamepay_cli.features.game import Game

HOP_PREFIXES = ("hop1_", "hop2_", "hop3_")
_AS_THEY_ARE = ("level", "login_days", "recency", "trend")
_AS_LOGS = ("events", "play_time", "matches_played")
_PAYING = ("payer", "recent_payer")


def hop_means(graph: Graph, own: Mapping[str, Array]) -> dict[str, Array]:
    """Tie-weighted means of the nodes' own values and log degrees, over one, two and three hops.

    NaN is an unknown value, and the mean is NaN where no neighbour's value is known.
    """
    from gamepay_cli.graph.neighborhoods import tie_means

    own = {**own, "degree": np.log1p(graph.degrees)}
    means = np.empty((graph.node_count, len(own)), np.float32)
    for position, values in enumerate(own.values()):
        means[:, position] = values
    found: dict[str, Array] = {}
    for prefix in HOP_PREFIXES:
        means = tie_means(graph, means)
        found |= {prefix + name: means[:, position] for position, name in enumerate(own)}
    return found


def _compute(game: "Game") -> list[pl.Series]:
    own = {name: game.active[name].cast(pl.Float32).to_numpy() for name in _AS_THEY_ARE}
    for name in _AS_LOGS:
        own[name] = np.log1p(game.active[name].cast(pl.Float32).clip(0).to_numpy())
    unplayed = np.where(game.active["login_days"].to_numpy() > 0, 0, np.nan).astype(np.float32)
    own = {name: game.nodes_from_rows(values + unplayed, np.nan) for name, values in own.items()}
    own |= dict(zip(_PAYING, paying_nodes(game), strict=True))
    return game.rows_from_nodes(hop_means(game.network.graph, own), np.nan)


def _neighbors(player: Portrait) -> str | None:
    if (days := player.own["hop1_login_days"]) is None:
        return None
    usual = player.typical["hop1_login_days"]
    if round(days) == round(usual):
        return None
    return (
        f"co-players played on {days:.0f} of {counted(player.window, 'day')}, where {usual:.0f} "
        "is usual"
    )


BLOCK = Block(
    tables={"events": "window", "matches": "window", "payments": "ever", "players": "ever"},
    columns=[
        *columns("neighbors", "neighbors", *(f"{hop}*" for hop in HOP_PREFIXES)),
        *columns("neighbors", "paying neighbors", *(h + n for h in HOP_PREFIXES for n in _PAYING)),
    ],
    compute=_compute,
    wording={"neighbors": _neighbors},
    reads_graph=True,
    is_graph_wide=True,
)
