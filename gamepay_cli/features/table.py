"""Puts the features together: one row per candidate, sorted by id."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.features.attributes import attributes_at, days_since, typed
from gamepay_cli.features.circles import friend_features, guild_features
from gamepay_cli.features.groups import GROUPS, attribute_column, in_groups
from gamepay_cli.features.relations import Memberships, PlayerGraph
from gamepay_cli.features.social import (
    Columns,
    neighbor_features,
    paying_features,
    position_features,
)
from gamepay_cli.graph.csr import Graph
from gamepay_cli.graph.neighborhoods import marked_neighbors
from gamepay_cli.graph.numbering import positions
from gamepay_cli.periods import midnight, shift
from gamepay_cli.settings import Settings

_SHARED_AS_THEY_ARE = ("level", "login_days", "recency", "trend")
_SHARED_AS_LOGS = ("events", "play_time", "matches_played")


@dataclass(frozen=True)
class Game:
    """What is known of a game at a cut-off. Nothing in it is dated at or after that."""

    as_of: date
    active: pl.DataFrame
    """The behaviour of everyone who was there in the window, payers too, sorted by id."""
    payers: pl.DataFrame
    players: pl.DataFrame
    network: PlayerGraph
    ties: Graph
    """The network's edges between co-players, weighted by their shared matches."""
    guilds: Memberships
    friends: PlayerGraph


def feature_table(game: Game, settings: Settings) -> tuple[pl.DataFrame, list[str]]:
    """The candidates' features, and the attributes left out for holding later dates."""
    payers = game.payers["player_id"]
    active = _with_latest_level(game)
    is_free = positions(active["player_id"], payers) < 0
    ids = active["player_id"].filter(is_free)
    # The graph's features need the most memory, so they are made while the least is held.
    of_graph = _gathered(_graph_features(game, active, settings), ids, game.network.players)
    of_guilds = _gathered(guild_features(game.guilds, payers), ids, game.guilds.players)
    of_friends = _gathered(friend_features(game.friends, payers), ids, game.friends.players)
    attributes, left_out = _attribute_columns(game, ids)
    table = active.filter(is_free).hstack([*attributes, *of_guilds, *of_friends, *of_graph])
    order = [name for group in GROUPS for name in in_groups(table.columns, group)]
    return table.select("player_id", *order), left_out


def _with_latest_level(game: Game) -> pl.DataFrame:
    """Take each level from `events` or from `players`, whichever says it later."""
    active = game.active
    if "level" not in game.players.columns:
        return active.drop("level_time")
    rows = game.players.select("player_id", "time", pl.col("level").cast(pl.Float64, strict=False))
    stated = (
        rows.filter(pl.col("level").is_finite())
        .sort("time", "level")
        .unique("player_id", keep="last")
        .select("player_id", stated="level", stated_at=pl.col("time").to_physical())
    )
    is_newer = pl.col("level").is_null() | (pl.col("stated_at") > pl.col("level_time"))
    return (
        active.join(stated, "player_id", "left", maintain_order="left")
        .with_columns(level=pl.when(is_newer).then("stated").otherwise("level"))
        .drop("level_time", "stated", "stated_at")
    )


def _attribute_columns(game: Game, ids: pl.Series) -> tuple[list[pl.Series], list[str]]:
    columns, left_out = {}, []
    for text in attributes_at(game.players, ids):
        name, values = text.name, typed(text, game.as_of)
        if values.dtype == pl.Datetime:
            days = days_since(values, game.as_of)
            if days is None:
                left_out.append(name)
                continue
            name, values = f"days_since_{name}", days
        if name != "level" or values.dtype == pl.String:
            columns[attribute_column(name)] = values
    return [values.alias(name) for name, values in columns.items()], left_out


def _graph_features(game: Game, active: pl.DataFrame, settings: Settings) -> Columns:
    graph, nodes = game.network.graph, game.network.players
    as_payer = positions(nodes, game.payers["player_id"])
    is_payer = as_payer >= 0
    spend = _taken(game.payers["spend"].to_numpy(), as_payer, 0)
    lately = midnight(shift(game.as_of, -max(1, settings.window // 2)))
    is_recent = _taken((game.payers["first_paid_at"] >= lately).to_numpy(), as_payer, False)
    as_active = positions(nodes, active["player_id"])
    own = {name: active[name].cast(pl.Float32).to_numpy() for name in _SHARED_AS_THEY_ARE}
    for name in _SHARED_AS_LOGS:
        own[name] = np.log1p(active[name].cast(pl.Float32).clip(0).to_numpy())
    own = {name: _taken(values, as_active, np.nan) for name, values in own.items()}
    return {
        **position_features(graph, settings.communities, settings.hole_communities),
        **paying_features(graph, game.ties, is_payer, spend, settings.strong_tie),
        "recent_paying_neighbors": marked_neighbors(graph, is_recent),
        "strong_ties": marked_neighbors(game.ties, np.ones_like(is_payer), settings.strong_tie),
        **neighbor_features(graph, {**own, "payer": is_payer, "recent_payer": is_recent}),
    }


def _gathered(columns: Columns, ids: pl.Series, owners: pl.Series) -> list[pl.Series]:
    """Each id's values. A stranger to `owners` has zero of everything, and no share or mean."""
    rows = positions(ids, owners)
    return [
        pl.Series(name, _taken(values, rows, np.nan if _is_ratio(name) else 0), nan_to_null=True)
        for name, values in columns.items()
    ]


def _is_ratio(name: str) -> bool:
    return name.startswith("hop") or name.endswith("_share")


def _taken(values: NDArray[Any], rows: NDArray[np.int32], missing: float) -> NDArray[Any]:
    """`values[rows]`, where row -1 gives `missing`."""
    return np.append(values, np.array(missing, values.dtype))[rows]
