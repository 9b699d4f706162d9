"""The peer pipeline's features of the players themselves, and of their guilds and close ties."""

import numpy as np
import polars as pl
from scipy import sparse

from benchmarks import peer_graph
from benchmarks.peer_logs import DAY, Columns, Logs, between

WINDOW = 28
ATTRIBUTES = ("gender", "country", "platform", "age")
_OF_NEIGHBORS = ("level", "login_days", "recency", "trend")


@np.errstate(invalid="ignore", divide="ignore")
def features(logs: Logs, cutoff: int) -> pl.DataFrame:
    """A row for each candidate. Until the last step, a column has a value for every player."""
    size, seats = logs.players.height, between(logs.matches, cutoff - WINDOW * DAY, cutoff)
    own, money = _window(logs, cutoff), _money(logs, cutoff)
    nodes, own["matches_played"], ties = peer_graph.coplay(seats["id"], seats["match_id"], size)
    is_active = (own["login_days"] > 0) | money["bought"]
    habits, ever = _history(logs, cutoff, is_active, own["recency"])
    shown = {name: own[name] for name in _OF_NEIGHBORS}
    shown |= {name: np.log1p(own[name]) for name in ("events", "play_time", "matches_played")}
    shown |= {"payer": money["payer"], "recent_payer": money["since_first"] <= WINDOW / 2}
    social = peer_graph.features(
        ties, {k: v[nodes] for k, v in shown.items()}, money["spend"][nodes]
    )
    for name, values in social.items():
        own[name] = np.full(size, np.nan if "hop" in name else 0, np.float32)
        own[name][nodes] = values
    friends = peer_graph.friendships(logs.friends, cutoff, size)
    close = peer_graph.closeness(ties, nodes, own["matches_played"]).maximum(friends)
    own |= _groups(logs, cutoff, friends, money["payer"]) | habits
    own |= _close_ties(close, is_active, habits, ever, money)
    rows = np.flatnonzero((own["login_days"] > 0) & ~money["payer"])
    numbers = {name: values[rows].astype(np.float32) for name, values in own.items()}
    return logs.players["id", "player_id", *ATTRIBUTES][rows].hstack(pl.DataFrame(numbers))


def _per_name(
    logs: Logs, events: Columns, values: np.ndarray | None, greatest: bool = False
) -> Columns:
    """Each player's sum of the values, or their greatest, for each name of an event."""
    shape = len(logs.names), logs.players.height
    if greatest:
        np.fmax.at(found := np.full(np.prod(shape), np.nan), events["cell"], values)
    else:
        found = np.bincount(events["cell"], values, np.prod(shape))
    return dict(zip(logs.names, found.reshape(shape), strict=True))


def _window(logs: Logs, cutoff: int) -> Columns:
    size, start = logs.players.height, cutoff - WINDOW * DAY
    events, ever = between(logs.events, start, cutoff), between(logs.events, 0, cutoff)
    played = logs.played[slice(*np.searchsorted(logs.days, [start, cutoff]))]
    latest, seats = np.zeros(size, np.int64), between(logs.matches, 0, cutoff)
    np.maximum.at(latest, ever["id"], ever["time"] << 16 | ever["level"])
    level, last = np.where(latest > 0, latest & 0xFFFF, np.nan), latest >> 16
    np.maximum.at(last, seats["id"], seats["time"])
    counts = _per_name(logs, events, None)
    sums = _per_name(logs, events, np.nan_to_num(events["value"]))
    peaks = _per_name(logs, events, events["value"], greatest=True)
    return {
        "level": level,
        "play_time": np.bincount(events["id"], np.nan_to_num(events["duration"]), size),
        "login_days": played.sum(0, np.int8),
        "recency": np.where(last > 0, (cutoff - last) / DAY, WINDOW),
        "recent_days": played[-7:].sum(0, np.int8),
        "trend": played[14:].sum(0, np.int8) - played[:14].sum(0, np.int8),
        "first_seen": WINDOW - played.argmax(0),
        "events": sum(counts.values()),
        "recent_events": np.bincount(between(events, cutoff - 7 * DAY, cutoff)["id"], None, size),
        **{f"count_{name}": values for name, values in counts.items()},
        **{f"sum_{name}": values for name, values in sums.items()},
        **{f"max_{name}": values for name, values in peaks.items()},
    }


def _money(logs: Logs, cutoff: int) -> Columns:
    ids, amounts = logs.payments["id"], logs.payments["amount"]
    age, size = (cutoff - logs.payments["time"]) / DAY, logs.players.height
    inside, pays = (age > 0) & (age <= WINDOW), logs.first_paid < cutoff
    return {
        "payer": pays,
        "since_first": np.where(pays, (cutoff - logs.first_paid) / DAY, np.nan),
        "spend": np.bincount(ids, amounts * inside, size),
        "bought": np.bincount(ids, inside & (amounts > 0), size) > 0,
        "pace": np.bincount(ids, ((age > 0) & (amounts > 0)) * 0.5 ** (age / 14), size),
    }


def _times_usual(seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return (seen + 2) / (expected + 2)


def _history(
    logs: Logs, cutoff: int, is_active: np.ndarray, recency: np.ndarray
) -> tuple[Columns, Columns]:
    """Also each event's count over all of the logs."""
    played = logs.played[: np.searchsorted(logs.days, cutoff)]
    days, halves = played.sum(0, np.int32), np.array([3, 10, 40])
    span = np.where(days > 0, len(played) - played.argmax(0), np.nan)
    fading = 0.5 ** (np.arange(len(played))[::-1] / halves[:, None])
    faded_days = fading.astype(np.float32) @ played

    def faded_span(half: int) -> np.ndarray:
        return (1 - 0.5 ** (span / half)) / (1 - 0.5 ** (1 / half))

    def per_day(counts: np.ndarray) -> np.ndarray:
        return _times_usual(counts, days * (counts[is_active].sum() / days[is_active].sum()))

    events = between(logs.events, 0, cutoff)
    ago = (cutoff - 1 - events["time"]) // DAY
    ever, lasts = _per_name(logs, events, None), _per_name(logs, events, -1.0 - ago, greatest=True)
    faded = _per_name(logs, events, (0.5 ** (np.arange(len(played)) / 7))[ago])
    found = {
        "tenure": np.fmax(np.ceil((cutoff - logs.first_dated) / DAY), span),
        "days_played_ever": days,
        "play_share": (days + 1) / (span + 4),
        "days_missed": (recency * days / (span - recency + 4)).astype(np.float32),
        "events_per_day": per_day(sum(ever.values())),
    }
    for half, count in zip(halves, faded_days, strict=True):
        found[f"pace_{half}"] = (count + 1) / (faded_span(half) + 4)
    found["pace_change"], habit = found["pace_3"] / found["play_share"], faded_span(7) / span
    for name, counts in ever.items():
        found[f"per_day_{name}"] = per_day(counts)
        found[f"surge_{name}"] = _times_usual(faded[name], counts * habit)
        found[f"days_without_{name}"] = -lasts[name]
    return found, ever


def _groups(logs: Logs, cutoff: int, friends: sparse.csr_array, pays: np.ndarray) -> Columns:
    stays = (logs.guilds["time"] < cutoff) & ~(logs.guilds["left_at"] < cutoff)
    members, guilds = logs.guilds["id"][stays], logs.guilds["guild_id"][stays]
    mates = np.bincount(members, np.bincount(guilds)[guilds] - 1, len(pays))
    paying_mates = np.bincount(members, np.bincount(guilds, pays[members])[guilds], len(pays))
    degrees, paying = np.diff(friends.indptr), friends @ pays
    return {
        "in_guild": np.bincount(members, None, len(pays)) > 0,
        "guild_mates": mates,
        "guild_paying_share": paying_mates / mates,
        "friends": degrees,
        "paying_friends": paying,
        "friend_paying_share": paying / degrees,
    }


def _close_ties(
    close: sparse.csr_array, is_active: np.ndarray, habits: Columns, ever: Columns, money: Columns
) -> Columns:
    def sums(values: np.ndarray) -> np.ndarray:
        return close @ np.where(is_active & ~np.isnan(values), values, 0).astype(np.float32)

    def lead(values: np.ndarray) -> np.ndarray:
        known = np.nan_to_num(values)
        return sums(known - known[is_active].mean()) / (present + 1)

    def times_usual(counts: np.ndarray, chances: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        usual = counts[is_active].sum() / np.nansum(chances[is_active])
        return _times_usual(sums(counts), theirs * usual)

    pays, days = money["payer"], habits["days_played_ever"]
    weight, present, their_days = close.sum(axis=1), sums(is_active), sums(days)
    unpaid_for = habits["tenure"] - np.nan_to_num(money["since_first"])
    chances, paying = habits["play_share"] * unpaid_for.clip(1), lead(pays)
    return {
        "close_ties": weight,
        "close_payers": sums(pays),
        "close_paying_share": paying,
        "close_paying_share_2": sums(paying) / (present + 1),
        "close_conversion": times_usual(pays, chances, sums(chances)),
        "close_active_payers": sums(pays * habits["pace_10"]),
        "close_new_payers": sums(0.5 ** (money["since_first"] / 7)),
        "close_purchases": lead(np.log1p(money["pace"])),
        "close_spend": lead(np.log1p(money["spend"].clip(0))),
        "close_play_share": lead(habits["play_share"]),
        "close_pace": lead(habits["pace_3"]),
        "close_pace_change": lead(habits["pace_change"]),
        "close_leaving": (sums(habits["days_missed"] > 2) + weight - present) / (weight + 1),
        **{f"close_per_day_{name}": times_usual(x, days, their_days) for name, x in ever.items()},
    }
