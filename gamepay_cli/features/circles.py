"""How many of a player's guild-mates and friends pay, whichever relation the graph is built on."""

import numpy as np
import polars as pl

from gamepay_cli.features.relations import Memberships, PlayerGraph
from gamepay_cli.features.social import Columns
from gamepay_cli.graph.neighborhoods import marked_neighbors
from gamepay_cli.graph.numbering import positions


def guild_features(guilds: Memberships, payers: pl.Series) -> Columns:
    """For each member. Someone in two guilds has the mates of both; no size limit applies."""
    is_payer = positions(guilds.players, payers) >= 0
    keys = np.unique((guilds.nodes.astype(np.int64) << 32) | guilds.groups)
    nodes, groups, count = keys >> 32, keys & 0xFFFFFFFF, len(guilds.players)
    sizes, paying = np.bincount(groups), np.bincount(groups, is_payer[nodes])
    mates = np.bincount(nodes, sizes[groups] - 1, count)
    paying_mates = np.bincount(nodes, paying[groups] - is_payer[nodes], count)
    return {
        "in_guild": np.ones(count, np.bool_),
        "guild_mates": mates.astype(np.int32),
        "guild_paying_share": paying_mates / np.where(mates > 0, mates, np.nan),
    }


def friend_features(friends: PlayerGraph, payers: pl.Series) -> Columns:
    """For each player with a friend."""
    paying = marked_neighbors(friends.graph, positions(friends.players, payers) >= 0)
    degrees = friends.graph.degrees
    return {
        "friends": degrees.astype(np.int32),
        "paying_friends": paying,
        "friend_paying_share": paying / np.where(degrees > 0, degrees, np.nan),
    }
