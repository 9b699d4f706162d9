"""Finds columns of `players` that hold a value from the day of export, and so tell the future.

A row is such a snapshot when it has no time, and just as much when its time is the sign-up.
"""

import re

import numpy as np
import polars as pl

from gamepay_cli.evaluation.metrics import Labels
from gamepay_cli.features.attributes import attribute_names, attributes_at, typed
from gamepay_cli.features.game import Game
from gamepay_cli.graph.csr import Array
from gamepay_cli.graph.numbering import number_keys
from gamepay_cli.schemas import IS_PURCHASE

_CHANGING_WORDS = re.compile(
    r"(?:^|[\W_])(?:last|latest|current|total|lifetime|ltv|level|lvl|xp|exp|rank|score|balance|"
    r"gold|gems|coins|vip|tier|spend|spent|revenue|purchases?|paid|payer|paying|premium|"
    r"subscribed|subscriber|churn|churned|active|status|sessions|wins|playtime|count|updated|"
    r"num|cumulative|played|logins|losses|kills|rating|elo|mmr|trophies|streak|banned|"
    r"idle|inactive|dormant|recency|lapsed|uninstalled)"
    r"(?:$|[\W_])|^(?:last(?!name)|latest|current|total|lifetime|is(?:pay|vip|premium)|haspaid)"
)
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_PLAY = ("login_days", "events", "matches_played")
_SAMPLE = 50_000
_HISTORY_SHARE = 0.05
_LEAST_PLAYERS = 100
_LEAST_CORRELATION = 0.5
_LEAST_PAYERS = 10
_LEAST_PAYER_RATIO = 8


def changing_columns(game: Game) -> dict[str, str]:
    """The attributes that look like a running total or a current state, each with the sign of it.

    The signs come from before the cut-off only, as everything that is stored for it does.
    """
    ids = number_keys(game.players.select("player_id"))[1]
    names = [x for x in attribute_names(game.players) if _is_snapshot(_rows(game.players, ids, x))]
    if not names:
        return {}
    active = game.active.gather_every(1 + game.active.height // _SAMPLE)
    stated = attributes_at(game.players, active["player_id"])
    buyers = game.read("payments", columns=["player_id", "amount"]).filter(IS_PURCHASE)
    has_paid, is_payer = (
        active["player_id"].is_in(x["player_id"].implode()).to_numpy()
        for x in (buyers, game.payers)
    )
    is_clear = has_paid | ~is_payer  # A total may or may not reach back before the logs.
    signs = {}
    for name in names:
        values = typed(stated[name], game.as_of)
        signs[name] = (
            _two_values(_rows(game.players, ids, name))
            or _marks_payers(values.filter(is_clear), has_paid[is_clear])
            or _grows_with_play(values, active)
            or _telling_name(name)
        )
    return {name: sign for name, sign in signs.items() if sign}


def _rows(players: pl.DataFrame, ids: Array, name: str) -> pl.DataFrame:
    """The rows that state an attribute, and how many of them each one's player has."""
    is_stated = players[name].is_not_null().to_numpy()
    rows = {"id": ids, "time": players["time"], "value": players[name]}
    return pl.DataFrame(rows | {"count": np.bincount(ids, is_stated)[ids]}).filter(is_stated)


def _is_snapshot(rows: pl.DataFrame) -> bool:
    """Not if players have a history of dated values, nor if one day of export dates them all."""
    if rows["time"].has_nulls():
        return True
    repeated, players = rows.filter(pl.col("count") > 1), float((1 / rows["count"]).sum())
    changes = repeated.n_unique(["id", "time"]) - repeated["id"].n_unique()
    days = rows["time"].dt.date()
    return bool(changes <= _HISTORY_SHARE * players and days.min() != days.max())


def _two_values(rows: pl.DataFrame) -> str | None:
    repeated = rows.filter(pl.col("count") > 1).unique()
    return "some players have two values" if repeated["id", "time"].is_duplicated().any() else None


def _telling_name(name: str) -> str | None:
    words = _WORD_START.sub("_", name).lower()
    return "going by its name" if _CHANGING_WORDS.search(words) else None


def _marks_payers(values: pl.Series, has_paid: Labels) -> str | None:
    """A group that pays many times more often than a country or a platform does."""
    codes = values.rank("dense").fill_null(0).to_numpy()
    sizes, payers = (np.bincount(codes, weights) for weights in (None, has_paid))
    # Those with one value, those with any, and those from each number up.
    ordered = slice(1, None if values.dtype.is_numeric() else 2)
    sizes, payers = (np.r_[x, np.cumsum(x[::-1])[::-1][ordered]] for x in (sizes, payers))
    rest, other_payers = len(codes) - sizes, has_paid.sum() - payers
    # Three payers more among the rest keep a small rest from deciding by luck.
    is_marked = payers * rest >= _LEAST_PAYER_RATIO * (other_payers + 3) * sizes
    is_marked &= (payers >= max(_LEAST_PAYERS, has_paid.sum() / 2)) & (rest > 0)
    return "it tells who has paid" if is_marked.any() else None


def _grows_with_play(values: pl.Series, active: pl.DataFrame) -> str | None:
    if not values.dtype.is_numeric() or values.count() < _LEAST_PLAYERS:
        return None
    known = active.select(*_PLAY, value=values).drop_nulls("value")
    ties = known.select(pl.corr("value", x, method="spearman").alias(x) for x in _PLAY).row(0)
    is_close = any(abs(tie or 0) >= _LEAST_CORRELATION for tie in ties)
    return "it goes with how much a player played" if is_close else None
