"""What a player's close ties do: friends, and those met in more than one match.

Friends share tastes, so their behaviour is further evidence about the player. Most co-players are
met once and by chance, and would drown it.
"""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from gamepay_cli.features.block import Block, Portrait, columns
from gamepay_cli.features.blocks import history, payments
from gamepay_cli.features.wording import versus

if TYPE_CHECKING:
    from gamepay_cli.features.game import Game

_MISSED_DAYS_OF_A_LEAVER = 2


def _compute(game: "Game") -> list[pl.Series]:
    ties = game.close_ties
    weight, of_ties, lead = ties.present + ties.absent, ties.sums, ties.leads
    if not weight.any():
        return []
    habits, money = game.columns_of(history.BLOCK), game.columns_of(payments.BLOCK)
    days = habits["days_played_ever"].to_numpy()
    leaving = habits["days_missed"].to_numpy() > _MISSED_DAYS_OF_A_LEAVER
    # Each day of play before a first purchase was a chance to make it.
    unpaid_for = habits["tenure"] - money["days_since_first_purchase"].fill_null(0)
    chances = np.nan_to_num((habits["play_share"] * unpaid_for.clip(1)).to_numpy())
    due = chances * history.usual_rate(money["is_payer"].to_numpy(), chances)
    paying = lead(money["is_payer"])
    found = {
        "close_ties": weight,
        "close_payers": of_ties(money["is_payer"]),
        "close_paying_share": paying,
        "close_paying_share_2": of_ties(paying) / (ties.present + 1),
        "close_conversion": history.times_usual(of_ties(money["is_payer"]), of_ties(due)),
        "close_active_payers": of_ties(money["is_payer"] * habits["pace_10"]),
        "close_new_payers": of_ties(0.5 ** (money["days_since_first_purchase"].to_numpy() / 7)),
        "close_purchases": lead(np.log1p(money["purchase_pace"].to_numpy())),
        "close_spend": lead(np.log1p(money["window_spend"].to_numpy().clip(0))),
        "close_play_share": lead(habits["play_share"]),
        "close_pace": lead(habits["pace_3"]),
        "close_pace_change": lead(habits["pace_change"]),
        "close_leaving": (of_ties(leaving) + ties.absent) / (weight + 1),
    }
    their_days = of_ties(days)
    for name in game.event_names:
        ever = game.per_event[f"ever:{name}"].to_numpy()
        expected = their_days * history.usual_rate(ever, days)
        found[f"close_per_day_{name}"] = history.times_usual(of_ties(ever), expected)
    return [pl.Series(name, values) for name, values in found.items()]


def _taste(player: Portrait) -> str | None:
    ratio = player.own[f"close_per_day_{player.subject}"]
    if not player.own["close_ties"] or 0.8 < ratio < 1.25:
        return None
    return f'close ties have "{player.subject}" at {versus(ratio, 1)} rate'


def _play(player: Portrait) -> str | None:
    if not player.own["close_ties"]:
        return None
    if player.own["close_leaving"] > max(0.2, player.mean["close_leaving"]):
        return "close ties have stopped playing"
    return f"close ties play {'more' if player.is_above('close_pace') else 'less'} than most"


BLOCK = Block(
    tables=history.BLOCK.tables,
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
    compute=_compute,
    wording={"playing ties": _play, "ties' event:*": _taste},
)
