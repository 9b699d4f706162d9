"""Blocks about those whom a player knows: friends, guild-mates and close ties."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from gamepay_cli.features.block import (
    Block,
    PlayerProfile,
    columns,
    counted_or_no,
    of_whom_pay,
    versus,
)
from gamepay_cli.features.blocks.payments import PAYMENTS
from gamepay_cli.features.blocks.play import HISTORY, times_usual, usual_rate
from gamepay_cli.graph.csr import Array

if TYPE_CHECKING:
    from gamepay_cli.features.game import Game

_MISSED_DAYS_OF_A_LEAVER = 2


def _friend_columns(game: "Game") -> list[pl.Series]:
    """How many of a player's friends pay, whichever relation the graph is built on."""
    from gamepay_cli.graph.neighborhoods import marked_neighbors

    friends, size = game.friends, len(game.ids)
    paying = marked_neighbors(friends, game.pays()[: friends.node_count])[:size]
    degrees = friends.degrees[:size].astype(np.int32)
    share = _share("friend_paying_share", paying, degrees)
    return [pl.Series("friends", degrees), pl.Series("paying_friends", paying), share]


def _share(name: str, part: Array, whole: Array) -> pl.Series:
    return pl.Series(name, part / np.where(whole > 0, whole, np.nan), nan_to_null=True)


def _friends(player: PlayerProfile) -> str:
    friends, paying = player.features["friends"], player.features["paying_friends"]
    return f"has {counted_or_no(friends, 'friend')}{of_whom_pay(paying, friends)}"


FRIENDS = Block(
    tables={"friends": "ever", "payments": "ever", "players": "ever"},
    columns=columns("neighbors", "friends", "friends", "paying_friends", "friend_paying_share"),
    compute=_friend_columns,
    wording={"friends": _friends},
    needs="tables",
)


def _guild_columns(game: "Game") -> list[pl.Series]:
    """How many guild-mates pay. Someone in two guilds has those of both; no size limit applies."""
    (players, guilds), size = game.guilds, len(game.ids)
    is_payer = game.pays()[players]
    sizes, paying = np.bincount(guilds), np.bincount(guilds, is_payer)
    joined, mates, paying_mates = (
        np.bincount(players, values, size)[:size]
        for values in (None, sizes[guilds] - 1, paying[guilds] - is_payer)
    )
    return [
        pl.Series("in_guild", joined > 0),
        pl.Series("guild_mates", mates.astype(np.int32)),
        _share("guild_paying_share", paying_mates, mates),
    ]


def _guild(player: PlayerProfile) -> str:
    if not player.features["in_guild"]:
        return "is in no guild"
    mates = player.features["guild_mates"]
    paying = round((player.features["guild_paying_share"] or 0) * mates)
    return f"has {counted_or_no(mates, 'guild-mate')}{of_whom_pay(paying, mates)}"


GUILDS = Block(
    tables={"guilds": "ever", "payments": "ever", "players": "ever"},
    columns=[
        *columns("attributes", "guild", "in_guild"),
        *columns("neighbors", "guild", "guild_mates", "guild_paying_share"),
    ],
    compute=_guild_columns,
    wording={"guild": _guild},
    needs="tables",
)


def _close_ties_columns(game: "Game") -> list[pl.Series]:
    """What a player's close ties do: friends, and those met in more than one match.

    Friends share tastes, so their behaviour is further evidence about the player. Most co-players
    are met once and by chance, and would drown it.
    """
    ties = game.close_ties
    weight, of_ties, lead = ties.present + ties.absent, ties.sums, ties.leads
    if not weight.any():
        return []
    habits, money = game.columns_of(HISTORY.compute), game.columns_of(PAYMENTS.compute)
    days = habits["days_played_ever"].to_numpy()
    leaving = habits["days_missed"].to_numpy() > _MISSED_DAYS_OF_A_LEAVER
    # Each day of play before a first purchase was a chance to make it.
    unpaid_for = habits["tenure"] - money["days_since_first_purchase"].fill_null(0)
    chances = np.nan_to_num((habits["play_share"] * unpaid_for.clip(1)).to_numpy())
    due = chances * usual_rate(money["is_payer"].to_numpy(), chances)
    played = game.active["login_days"].to_numpy() > 0
    paying = lead(money["is_payer"])
    found = {
        "close_ties": weight,
        "close_payers": of_ties(money["is_payer"]),
        "close_paying_share": paying,
        "close_paying_share_2": of_ties(paying) / (ties.present + 1),
        "close_conversion": times_usual(of_ties(money["is_payer"]), of_ties(due)),
        "close_active_payers": of_ties(money["is_payer"] * habits["pace_10"]),
        "close_new_payers": of_ties(0.5 ** (money["days_since_first_purchase"].to_numpy() / 7)),
        "close_purchases": lead(np.log1p(money["purchase_pace"].to_numpy())),
        "close_spend": lead(np.log1p(money["window_spend"].to_numpy().clip(0))),
        "close_play_share": lead(habits["play_share"], played),
        "close_pace": lead(habits["pace_3"], played),
        "close_pace_change": lead(habits["pace_change"], played),
        "close_leaving": (of_ties(leaving) + ties.absent) / (weight + 1),
    }
    their_days = of_ties(days)
    for column in game.event_columns("ever:"):
        name, ever = column.name.removeprefix("ever:"), column.to_numpy()
        expected = their_days * usual_rate(ever, days)
        found[f"close_per_day_{name}"] = times_usual(of_ties(ever), expected)
    return [pl.Series(name, values) for name, values in found.items()]


def _taste(player: PlayerProfile) -> str | None:
    ratio = player.features[f"close_per_day_{player.subject}"]
    if not player.features["close_ties"] or 0.8 < ratio < 1.25:
        return None
    return f"close ties have {player.event} at {versus(ratio, 1)} rate"


def _play(player: PlayerProfile) -> str | None:
    if not player.features["close_ties"]:
        return None
    if player.features["close_leaving"] > max(0.2, player.mean["close_leaving"]):
        return "close ties have stopped playing"
    return f"close ties play {'more' if player.is_above('close_pace') else 'less'} than most"


CLOSE_TIES = Block(
    tables=HISTORY.tables,
    columns=[
        *columns("neighbors", "ties", "close_ties"),
        *columns("neighbors", "paying ties", "close_payers", "close_active_payers"),
        *columns("neighbors", "paying ties", "close_paying_share", "close_paying_share_2"),
        *columns("neighbors", "paying ties", "close_new_payers", "close_purchases", "close_spend"),
        *columns("neighbors", "paying ties", "close_conversion"),
        *columns("neighbors", "playing ties", "close_play_share", "close_leaving"),
        *columns("neighbors", "playing ties", "close_pace", "close_pace_change"),
        *columns("neighbors", "ties' event:*", "close_per_day_*"),
    ],
    compute=_close_ties_columns,
    wording={"playing ties": _play, "ties' event:*": _taste},
)
