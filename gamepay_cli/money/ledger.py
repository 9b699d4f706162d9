"""Who played and paid on which day, as arrays. Days count from the first day of the logs."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.schemas import IS_PURCHASE

Array = NDArray[Any]
Sales = Mapping[str, Array]
"""By name, the days of the sales that were held and that are planned."""

MOST_SEGMENTS = 12
"""So many of the largest get a curve each, and the others share one."""
_PARTS_OF_ONE = 10**7
"""Amounts are added as whole numbers, so the order of the rows cannot change a sum."""
_NEVER = np.iinfo(np.int32).max
_OUTLYING = 3
_SWOLLEN = 1.5
_ROWS_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class Stream:
    """A row for each player and day on which something happened, in order of day and player."""

    players: Array
    offsets: Array
    """Day d has the rows from `offsets[d]` to `offsets[d + 1]`."""
    amounts: Array
    known: Array
    """False for the days that the logs lack."""

    def rows(self, first: int, end: int) -> slice:
        return slice(self.offsets[max(first, 0)], self.offsets[end])

    @property
    def counts(self) -> Array:
        return np.diff(self.offsets)

    @property
    def days(self) -> Array:
        return np.repeat(np.arange(len(self.known), dtype=np.int32), self.counts)

    def daily(self, amounts: Array) -> Array:
        return sums(self.days, amounts, len(self.known))

    @cached_property
    def capped(self) -> tuple[Array, Array]:
        """The amounts as they speak for players at large, and as they speak for their own player.

        Each is cut off at thrice what the tenth largest spender has so far paid in a day. For
        their own player, they may be as large as two of their earlier days were.
        """
        shared, personal = self.amounts.copy(), self.amounts.copy()
        largest, second = np.zeros((2, self.players.max(initial=0) + 1))
        for day in range(len(self.known)):
            rows = self.rows(day, day + 1)
            players, amounts = self.players[rows], self.amounts[rows]
            before = second[players]
            second[players] = np.maximum(before, np.minimum(largest[players], amounts))
            largest[players] = np.maximum(largest[players], amounts)
            if len(paid := largest[largest > 0]) >= 10:
                rank = min(len(paid) // 5, 10)
                cap = _OUTLYING * np.partition(paid, -rank)[-rank]
                shared[rows] = np.minimum(amounts, cap)
                personal[rows] = np.minimum(amounts, np.maximum(before, cap))
        return shared, personal


@dataclass(frozen=True)
class Ledger:
    """All that was logged before a cut-off."""

    start: date
    ids: pl.Series
    """In order. Other arrays name a player by their position here."""
    first_days: Array
    """Below 0 for those who are known from before the logs."""
    play: Stream
    purchases: Stream
    refunds: Stream
    """Their amounts are positive."""
    ads: Stream
    installs_known: Array
    """False for the days whose installs the logs lack, or mix with earlier players."""
    settled: int = 0
    """The days before this one also have earlier players, showing for the first time."""
    sales: Sales = field(default_factory=dict)
    segments: Array | None = None
    """Each player's, numbered from 0."""

    @property
    def days(self) -> int:
        return len(self.play.known)

    @property
    def revenues(self) -> list[Stream]:
        """The purchases, and the ads if there are any."""
        return [self.purchases, *([self.ads] if len(self.ads.players) else [])]

    @property
    def is_shop(self) -> bool:
        """Whether purchases are all that is known, and the first one makes a player."""
        bought = self.purchases
        first = (bought.days == self.born[bought.players]) & ~self.is_veteran[bought.players]
        is_all = len(self.play.players) == len(bought.players) and len(self.revenues) == 1
        return bool(is_all and first.sum() > 0.9 * (~self.is_veteran).sum())

    @cached_property
    def revenue_known(self) -> Array:
        return np.asarray(np.all([stream.known for stream in self.revenues], 0))

    @cached_property
    def born(self) -> Array:
        """The first days, and day 0 for those who came before it."""
        return self.first_days.clip(0)

    @cached_property
    def is_veteran(self) -> Array:
        return self.first_days < self.settled

    @cached_property
    def curves(self) -> Array:
        """Which curve each player follows. Veterans have number 0, as their age is unknown."""
        if self.segments is None:
            return np.where(self.is_veteran, 0, 1)
        sizes = np.bincount(self.segments, ~self.is_veteran)
        ranks = np.argsort(np.argsort(-sizes, kind="stable")).clip(max=MOST_SEGMENTS)
        return np.where(self.is_veteran, 0, 1 + ranks[self.segments])

    @cached_property
    def installs(self) -> Array:
        """For each curve and day, the players who begin then."""
        count = max(int(self.curves.max(initial=0)) + 1, 2)
        return sums(self.curves * self.days + self.born, None, count * self.days).reshape(count, -1)

    @property
    def idle_days(self) -> Array:
        """The whole days since each player last played, or else installed."""
        last = self.born.copy()
        for day in range(self.days):
            last[self.play.players[self.play.rows(day, day + 1)]] = day
        return self.days - 1 - last

    def kept_share(self, end: int) -> float:
        """The share of purchases' amounts that was not refunded, in the half year before a day."""
        paid = self.purchases.capped[0][self.purchases.rows(end - 182, end)]
        refunded = self.refunds.amounts[self.refunds.rows(end - 182, end)]
        return max(1 - refunded.clip(max=paid.max()).sum() / paid.sum(), 0.0) if paid.any() else 1.0

    def revenue_rows(self, capped: bool = False) -> tuple[Array, Array, Array]:
        """The player, day and amount of all revenue, net of refunds."""
        streams = [*self.revenues, self.refunds]
        amounts = [x.capped[1] if capped else x.amounts for x in self.revenues]
        most = amounts[0].max(initial=0) if capped else np.inf
        return (
            np.concatenate([stream.players for stream in streams]),
            np.concatenate([stream.days for stream in streams]),
            np.concatenate([*amounts, -self.refunds.amounts.clip(max=most)]),
        )


def sums(groups: Array, values: Array | None, count: int) -> Array:
    """Each group's sum of values, or its number of rows."""
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


def ratio(above: Any, below: Any, otherwise: float = 0.0) -> Array:
    """A quotient, with a stated value where the divisor is not positive."""
    is_defined = np.asarray(below) > 0
    return np.where(is_defined, above / np.where(is_defined, below, 1), otherwise)


def ledger_of(
    start: date,
    end: date,
    *,
    play: Iterable[pl.DataFrame],
    payments: pl.DataFrame,
    ads: Iterable[pl.DataFrame] = (),
    sign_ups: pl.DataFrame | None = None,
    missing: Mapping[str, Collection[date]] | None = None,
) -> Ledger:
    """The ledger of the days [start, end), from frames of `player_id`, `time` and `amount`.

    `sign_ups` has any other dated sign of a player. `missing` has the days that `play`, `payments`
    and `ads` lack.
    """
    book, days = _Numbering(start, end), (end - start).days
    played, shown = [book.rows(x) for x in play], [book.rows(x) for x in ads]
    bought = book.rows(payments.filter(IS_PURCHASE))
    others = book.rows(payments.filter(~IS_PURCHASE).with_columns(-pl.col("amount")))
    signed = book.rows(payments.clear() if sign_ups is None else sign_ups)
    order = book.ids.arg_sort().to_numpy()
    ranks = np.argsort(order).astype(np.int32)
    first = np.full(len(order), _NEVER, np.int32)
    for rows in (*played, *shown, bought, others):
        np.minimum.at(first, ranks[rows["player"].to_numpy()], rows["day"].to_numpy())
    _add_sign_ups(first, ranks[signed["player"].to_numpy()], signed["day"].to_numpy())
    is_seen = first < _NEVER
    numbers = (np.cumsum(is_seen, dtype=np.int32) - 1)[ranks]

    def stream(pieces: list[pl.DataFrame], table: str, priced: bool = True) -> Stream:
        known = np.ones(days, np.bool_)
        lacking = (missing or {}).get(table, ())
        known[[(day - start).days for day in lacking if start <= day < end]] = False
        return _stream([bought.clear(), *pieces], numbers, known, priced)

    plays = stream([*played, *shown, bought], "play" if played else "payments", priced=False)
    first = first[is_seen]
    ledger = Ledger(
        start=start,
        ids=book.ids.gather(order[is_seen]),
        first_days=first,
        play=plays,
        purchases=stream([bought], "payments"),
        refunds=stream([others], "payments"),
        ads=stream(shown, "ads"),
        installs_known=_installs_known(first, plays.known),
    )
    settled = _settling_days(ledger)
    known = ledger.installs_known & (np.arange(days) >= settled)
    return replace(ledger, settled=settled, installs_known=known)


class _Numbering:
    """Numbers players as they come, so that no more than a piece of a log is held as text."""

    def __init__(self, start: date, end: date) -> None:
        self._start, self._end = start, end
        self.ids = pl.Series("player_id", [], pl.String)

    def rows(self, piece: pl.DataFrame) -> pl.DataFrame:
        """`player`, `day` and any `amount` before the end. A player's rows of a day become few."""
        day = (pl.col("time").dt.date() - self._start).dt.total_days().cast(pl.Int32)
        parts = (pl.col("amount").fill_null(0) * _PARTS_OF_ONE).round().cast(pl.Int128)
        amounts = [parts.sum().cast(pl.Float64)] if "amount" in piece.columns else []
        rows = piece.with_columns(day=day).drop("time")
        # Grouping by one column of text is far faster than by that and the day.
        days = (x for some in rows.iter_slices(_ROWS_AT_ONCE) for x in some.partition_by("day"))
        each = (
            x.group_by("player_id").agg(pl.first("day"), *amounts) for x in chain(days, [rows[:0]])
        )
        rows = pl.concat(each).filter(pl.col("day") < (self._end - self._start).days)
        known = self.ids.to_frame().with_row_index("player")
        rows = rows.join(known, "player_id", "left")
        new = rows.filter(pl.col("player").is_null()).drop("player")
        unseen = pl.Series("player_id", new["player_id"].unique().to_arrow())  # Pins no piece.
        new = new.join(unseen.to_frame().with_row_index("player", len(self.ids)), "player_id")
        self.ids = pl.concat([self.ids, unseen], rechunk=True)
        return pl.concat([rows.drop_nulls("player"), new]).drop("player_id")


def _stream(pieces: list[pl.DataFrame], numbers: Array, known: Array, priced: bool) -> Stream:
    pieces = [x.filter(pl.col("day") >= 0) for x in pieces]
    size = max(len(numbers), 1)
    keys = np.concatenate(
        [x["day"].to_numpy() * np.int64(size) + numbers[x["player"].to_numpy()] for x in pieces]
    )
    if priced:
        keys, places = np.unique(keys, return_inverse=True)
        parts = np.concatenate([x["amount"].to_numpy() for x in pieces])
        amounts = (sums(places, parts, len(keys)) / _PARTS_OF_ONE).clip(0)
    else:
        keys.sort()
        keys = keys[np.diff(keys, prepend=-1) > 0]
        amounts = np.broadcast_to(1.0, len(keys))
    offsets = np.searchsorted(keys, np.arange(len(known) + 1) * size)
    return Stream((keys % size).astype(np.int32), offsets, amounts, known)


def _add_sign_ups(first: Array, players: Array, days: Array) -> None:
    """Lower the first days, but not by a snapshot: a day with many rows, of known players too."""
    inside = days.clip(-1) + 1
    rows, old = np.bincount(inside), np.bincount(inside, first[players] < days)
    usual = np.median(np.bincount(first[(first >= 0) & (first < _NEVER)], minlength=1))
    is_snapshot = (old > rows / 4) & (rows - old > 3 * usual + 10)
    is_snapshot[:1] = False
    counts = ~is_snapshot[inside]
    np.minimum.at(first, players[counts], days[counts])


def _installs_known(first: Array, known: Array) -> Array:
    """Sign-ups may tell of the days that play is missing on. If not, the next days are swollen."""
    sizes = np.bincount(first[first >= 0], minlength=len(known))
    if known.all() or not known.any() or sizes[~known].mean() >= 0.7 * np.median(sizes[known]):
        return np.ones_like(known)
    return np.asarray(np.convolve(~known, np.ones(3))[: len(known)] == 0)


def _settling_days(ledger: Ledger) -> int:
    """On how many first days the newcomers are too many, and unlike later ones, to be installs.

    A launch is swollen too, but its players come back about as often as later ones do.
    """
    first, play, days = ledger.first_days, ledger.play, ledger.days
    sizes = np.bincount(first[first >= 0], minlength=days)

    def is_swollen(day: int) -> bool:
        usual = np.median(sizes[day + 7 : day + 21])
        return bool(sizes[day] > _SWOLLEN * usual + 2 * np.sqrt(usual))

    if (
        days < 16
        or not is_swollen(0)
        or 2 * (first[play.players[play.rows(0, 1)]] < 0).sum() > (play.counts[0])
    ):
        return 0
    last = min(days - 8, 35)
    returns = np.zeros(days)
    for day in range(1, last + 8):
        born = first[play.players[play.rows(day, day + 1)]]
        returns += np.bincount(born[(born >= max(day - 7, 0)) & (born < day)], minlength=days)
    expected = sizes[0] * ratio(returns[7 : last + 1].sum(), sizes[7 : last + 1].sum())
    if 0.6 * expected - 3 * np.sqrt(expected) <= returns[0] <= 1.25 * expected + 3 * expected**0.5:
        return 0
    return next((day for day in range(1, days // 3) if not is_swollen(day)), days // 3)
