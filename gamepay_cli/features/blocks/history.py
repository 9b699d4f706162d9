"""A player's habits over all of the logs, and how the last days compare with them."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from gamepay_cli.features.block import Block, Portrait, columns
from gamepay_cli.graph.csr import Array
from gamepay_cli.periods import midnight

if TYPE_CHECKING:
    from gamepay_cli.features.game import Game

HALF_LIVES = (3, 10, 40)
"""In days, of the faded counts of days played."""
NAME_HALF_LIFE = 7
"""In days, of each event's faded count."""
PRIOR_EVENTS = 2
"""A ratio starts from so many events seen and so many expected, which shrinks it towards 1."""
_PRIOR_DAYS = 4
_columns = partial(columns, "history", is_steady=False)


def usual_rate(counts: Array, days: Array) -> float:
    """Events for each day played, over all players."""
    return float(counts.sum(dtype=np.float64) / max(days.sum(dtype=np.float64), 1))


def times_usual(seen: Array, expected: Array) -> Array:
    return np.asarray((seen + PRIOR_EVENTS) / (expected + PRIOR_EVENTS), np.float32)


def _compute(game: "Game") -> list[pl.Series]:
    own = game.active
    days, span = own["days_played_ever"].to_numpy(), own["first_played"].to_numpy()
    share = _shrunk(days, span)
    paces = {
        f"pace_{half}": _shrunk(own[f"faded_days_{half}"].to_numpy(), _faded_span(span, half))
        for half in HALF_LIVES
    }
    found: dict[str, Array | pl.Series] = {
        "tenure": _tenure(game),
        "days_played_ever": days,
        "play_share": share,
        **paces,
        "pace_change": paces[f"pace_{HALF_LIVES[0]}"] / share,
        "days_missed": _days_missed(days, span, own["recency"].to_numpy()),
        "events_per_day": _per_day(own["events_ever"].to_numpy(), days),
    }
    for name in game.event_names:
        ever, faded = (game.per_event[f"{kind}:{name}"].to_numpy() for kind in ("ever", "faded"))
        expected = ever / span * _faded_span(span, NAME_HALF_LIFE)
        found[f"per_day_{name}"] = _per_day(ever, days)
        found[f"surge_{name}"] = times_usual(faded, expected)
        found[f"days_without_{name}"] = game.per_event[f"days_without_{name}"]
    return [pl.Series(name, values, nan_to_null=True) for name, values in found.items()]


def _per_day(counts: Array, days: Array) -> Array:
    return times_usual(counts, days * usual_rate(counts, days))


def _shrunk(days: Array, span: Array) -> Array:
    """The share of days played. A newcomer's starts from one in four."""
    return np.asarray((days + 1) / (span + _PRIOR_DAYS), np.float32)


def _faded_span(span: Array, half_life: int) -> Array:
    """The faded count of someone who played on every day since their first."""
    return np.asarray((1 - 0.5 ** (span / half_life)) / (1 - 0.5 ** (1 / half_life)))


def _days_missed(days: Array, span: Array, recency: Array) -> Array:
    """How many days they would have played since their last, at the pace they had until then."""
    return np.asarray(recency * _shrunk(days - 1, span - recency), np.float32)


def _tenure(game: "Game") -> Array:
    """Days since a player's first dated row in any table."""
    dated = [
        game.payments.select("player_id", "time"),
        game.players.select("player_id", time=pl.min_horizontal("time", "first_paid_at")),
        game.read("guilds", columns=["player_id", "time"]),
        game.friends.select("player_id", "time"),
        game.friends.select(player_id="friend_id", time="time"),
    ]
    earlier = pl.concat(dated).filter(pl.col("time") < midnight(game.as_of))
    days = (game.as_of - earlier["time"].dt.date()).dt.total_days().to_numpy().astype(np.float32)
    # The last item takes the rows of those who are not in the window.
    longest = np.append(game.active["tenure"].to_numpy(), 0).astype(np.float32)
    np.fmax.at(longest, game.rows_of(earlier["player_id"]), days)
    return longest[:-1].astype(np.int32)


def _habit(player: Portrait) -> str | None:
    days, tenure = player.own["days_played_ever"], player.own["tenure"]
    if tenure < player.window:
        return None  # The window's activity says the same.
    # A player may have signed up long before the logs begin, and nobody knows of those days.
    logged = round((days + 1) / player.own["play_share"]) - _PRIOR_DAYS if days else tenure
    since = "first seen" if logged == tenure else "their first logged play"
    return f"played on {days:,} of the {logged:,} days since {since}"


BLOCK = Block(
    tables=dict.fromkeys(("events", "matches", "payments", "players", "guilds", "friends"), "ever"),
    columns=[
        *_columns("newness", "tenure"),
        *_columns("habit", "days_played_ever", "play_share", f"pace_{HALF_LIVES[2]}"),
        *_columns("activity", *(f"pace_{half}" for half in HALF_LIVES[:2]), "events_per_day"),
        *_columns("trend", "pace_change"),
        *_columns("recency", "days_missed"),
        *_columns("event:*", "per_day_*", "surge_*", "days_without_*"),
    ],
    compute=_compute,
    wording={"habit": _habit},
)
