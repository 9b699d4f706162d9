"""How many of a player's guild-mates pay, whichever relation the graph is built on."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from gamepay_cli.features.block import Block, Portrait, columns
from gamepay_cli.features.wording import counted, of_whom_pay

if TYPE_CHECKING:
    from gamepay_cli.features.game import Game


def _compute(game: "Game") -> list[pl.Series]:
    """Someone in two guilds has the mates of both; no size limit applies."""
    from gamepay_cli.features.relations import guild_memberships

    guilds = guild_memberships(game.read("guilds"), game.as_of)
    is_payer = game.pays(guilds.players)
    nodes, groups, count = guilds.nodes, guilds.groups, len(guilds.players)
    sizes, paying = np.bincount(groups), np.bincount(groups, is_payer[nodes])
    mates = np.bincount(nodes, sizes[groups] - 1, count)
    paying_mates = np.bincount(nodes, paying[groups] - is_payer[nodes], count)
    counts = {"in_guild": np.ones(count, np.bool_), "guild_mates": mates.astype(np.int32)}
    shares = {"guild_paying_share": paying_mates / np.where(mates > 0, mates, np.nan)}
    return game.rows_from(guilds.players, counts) + game.rows_from(guilds.players, shares, np.nan)


def _guild(player: Portrait) -> str:
    if not player.own["in_guild"]:
        return "is in no guild"
    mates = player.own["guild_mates"]
    paying = round((player.own["guild_paying_share"] or 0) * mates)
    return f"has {counted(mates, 'guild-mate')}{of_whom_pay(paying, mates)}"


BLOCK = Block(
    tables={"guilds": "ever", "payments": "ever", "players": "ever"},
    columns=[
        *columns("attributes", "guild", "in_guild"),
        *columns("neighbors", "guild", "guild_mates", "guild_paying_share"),
    ],
    compute=_compute,
    wording={"guild": _guild},
)
