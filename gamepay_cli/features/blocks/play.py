"""Blocks about the player alone: activity and events in the window, habits, and attributes."""

from functools import partial
from math import log
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from gamepay_cli.features.block import (
    UNNAMED,
    Block,
    PlayerProfile,
    ago,
    columns,
    counted_or_no,
    stated,
    versus,
)
from gamepay_cli.graph.csr import Array
from gamepay_cli.plurals import counted

if TYPE_CHECKING:
    from gamepay_cli.features.game import Game

_ACTIVITY_COLUMNS = [
    *columns("attributes", "level", "level"),
    *columns("attributes", "activity", "play_time", "login_days"),
    *columns("behavior", "recency", "recency"),
    *columns("behavior", "activity", "recent_days"),
    *columns("behavior", "trend", "trend"),
    *columns("behavior", "newness", "first_seen"),
    *columns("behavior", "activity", "events", "recent_events"),
]
EVENT_PREFIXES = ("count_", "sum_", "max_")
_OF_NOTE = log(1.25)
HALF_LIVES = (3, 10, 40)
"""In days, of the faded counts of days played."""
NAME_HALF_LIFE = 7
"""In days, of each event's faded count."""
PRIOR_EVENTS = 2
"""A ratio starts from so many events seen and so many expected, which shrinks it towards 1."""
_PRIOR_DAYS = 4
_columns = partial(columns, "history", is_steady=False)


def _activity(player: PlayerProfile) -> str:
    days, usual = player.features["login_days"], player.typical["login_days"]
    if (tenure := player.features.get("tenure", player.window)) < player.window:
        return f"played on {days} of the {counted_or_no(tenure, 'day')} since first seen"
    return (
        f"played on {days} of the last {counted(player.window, 'day')}, where {usual:.0f} is usual"
    )


def _recency(player: PlayerProfile) -> str:
    if player.features.get("days_played_ever") == 0:
        return "has never played"
    days = player.features["recency"]
    return f"{'is absent: ' * (days > max(player.window / 4, 2))}last played {ago(days)}"


def _newness(player: PlayerProfile) -> str:
    if "tenure" in player.features:
        return f"first seen {ago(player.features['tenure'])}"
    return f"first played in this window {ago(player.features['first_seen'])}"


def _trend(player: PlayerProfile) -> str | None:
    change, half = player.features["trend"] or 0, player.window // 2
    days = counted_or_no(abs(change), "more day" if change > 0 else "fewer day")
    return f"played {days} in the last {half} than in the {half} before" if change else None


ACTIVITY = Block(
    tables={"events": "window", "matches": "window", "players": "ever"},
    columns=_ACTIVITY_COLUMNS,
    compute=lambda game: [game.level, *(game.active[x.name] for x in _ACTIVITY_COLUMNS[1:])],
    wording={
        "level": lambda p: stated("level", p.features["level"], p.typical["level"]),
        "activity": _activity,
        "recency": _recency,
        "newness": _newness,
        "trend": _trend,
    },
)


def _event(player: PlayerProfile) -> str | None:
    """The count in the window or the lifelong rate, whichever is further from the usual."""
    name, days = player.subject, counted(player.window, "day")
    if (count := player.features.get(f"count_{name}")) is None:
        return None
    usual, rate = player.mean[f"count_{name}"], player.features.get(f"per_day_{name}", 1)
    unusual, unusual_rate = abs(log((count + 1) / (usual + 1))), abs(log(rate))
    if max(unusual, unusual_rate) < _OF_NOTE:
        return None
    if unusual_rate > unusual:
        return f"{player.event} at {versus(rate, 1)} rate for each day played"
    if not count:
        return f"no {player.event} in {days}, where {usual:,.{int(usual < 10)}f} is usual"
    if name == UNNAMED:
        return f"{counted(count, player.event[:-1])} in {days}, {versus(count, usual)}"
    times = "once" if count == 1 else f"{count:,} times"
    return f"{player.event} {times} in {days}, {versus(count, usual)}"


def _matches(player: PlayerProfile) -> str:
    count, days = player.features["matches_played"], f"in {counted(player.window, 'day')}"
    if not count:
        return f"played no match {days}"
    usual = versus(count, player.mean["matches_played"])
    return f"played {count:,} match{'es' * (count > 1)} {days}, {usual}"


EVENTS = Block(
    tables={"events": "window", "matches": "window"},
    columns=[
        *columns("behavior", "event:*", *(f"{prefix}*" for prefix in EVENT_PREFIXES)),
        *columns("behavior", "matches", "matches_played"),
    ],
    compute=lambda game: [
        *game.event_columns(*EVENT_PREFIXES),
        game.active["matches_played"],
    ],
    wording={"event:*": _event, "matches": _matches},
)


def usual_rate(counts: Array, days: Array) -> float:
    """Events for each day played, over all players."""
    return float(counts.sum(dtype=np.float64) / max(days.sum(dtype=np.float64), 1))


def times_usual(seen: Array, expected: Array) -> Array:
    return np.asarray((seen + PRIOR_EVENTS) / (expected + PRIOR_EVENTS), np.float32)


def _history_columns(game: "Game") -> list[pl.Series]:
    """A player's habits over all of the logs, and how the last days compare with them."""
    active = game.active
    days, span = active["days_played_ever"].to_numpy(), active["first_played"].to_numpy()
    share = _shrunk(days, span)
    paces = {
        f"pace_{half}": _shrunk(active[f"faded_days_{half}"].to_numpy(), _faded_span(span, half))
        for half in HALF_LIVES
    }
    found: dict[str, Array | pl.Series] = {
        "tenure": game.tenure,
        "days_played_ever": days,
        "play_share": share,
        **paces,
        "pace_change": paces[f"pace_{HALF_LIVES[0]}"] / share,
        "days_missed": _days_missed(days, span, active["recency"].to_numpy()),
        "events_per_day": _per_day(active["events_ever"].to_numpy(), days),
    }
    events = game.event_columns("ever:", "faded:", "days_without_")
    faded_span = _faded_span(span, NAME_HALF_LIFE)
    for name in game.event_names:
        ever, faded = (events[f"{kind}:{name}"].to_numpy() for kind in ("ever", "faded"))
        found[f"per_day_{name}"] = _per_day(ever, days)
        found[f"surge_{name}"] = times_usual(faded, ever / span * faded_span)
        found[f"days_without_{name}"] = events[f"days_without_{name}"]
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


def _habit(player: PlayerProfile) -> str | None:
    days, tenure = player.features["days_played_ever"], player.features["tenure"]
    if tenure < player.window:
        return None  # The window's activity says the same.
    # A player may have signed up long before the logs begin, and nobody knows of those days.
    logged = round((days + 1) / player.features["play_share"]) - _PRIOR_DAYS if days else tenure
    since = "first seen" if logged == tenure else "their first logged play"
    return f"played on {days:,} of the {logged:,} days since {since}"


HISTORY = Block(
    tables=dict.fromkeys(("events", "matches", "payments", "players", "guilds", "friends"), "ever"),
    columns=[
        *_columns("newness", "tenure"),
        *_columns("habit", "days_played_ever", "play_share", f"pace_{HALF_LIVES[2]}"),
        *_columns("activity", *(f"pace_{half}" for half in HALF_LIVES[:2]), "events_per_day"),
        *_columns("trend", "pace_change"),
        *_columns("recency", "days_missed"),
        *_columns("event:*", "per_day_*", "surge_*", "days_without_*"),
    ],
    compute=_history_columns,
    wording={"habit": _habit},
)


# The studio's columns of `players` take every name that no other block declares.
ATTRIBUTES = Block(
    tables={"players": "ever"},
    columns=columns("attributes", "attribute:*", "*"),
    compute=lambda game: game.snapshot.attributes,
    wording={
        "attribute:*": lambda p: stated(
            p.subject, p.features.get(p.subject), p.typical.get(p.subject)
        )
    },
    needs="tables",
)
