"""Who has gone for good, and who is only quiet: each server or player by their own usual rate."""

from dataclasses import dataclass

import numpy as np

from gamepay_cli.mobility.history import DAY, NO_SERVER, Codes, History, Longs, Mask, totals

_GAPS = 20
"""The usual rate is that of the last so many gaps between days with a match."""
_CHANCE = 0.01
_TIMES_USUAL = 2
_LEAST_PLAYER_SILENCE = 7
_LEAST_RETURNS, _RETURNING_SHARE = 3, 0.1


@dataclass(frozen=True)
class DaysPlayed:
    """The days with a match, in order of their owner: a server or a player."""

    owner: Longs
    day: Longs
    """A place in `calendar`, so that days when the whole game was silent do not count."""
    calendar: Longs
    owner_count: int

    def closed(self, cutoff: int, window: int, horizon: int) -> Mask:
        """The servers that have stopped.

        If those that had stopped a horizon or two ago have often come back, this game's servers
        take breaks, and one must also have been silent for a whole window.
        """
        seemed = returned = np.zeros(self.owner_count, np.bool_)
        for earlier in cutoff - horizon, cutoff - 2 * horizon:
            stopped = self.stopped(earlier)
            seemed, returned = seemed | stopped, returned | stopped & self._played(earlier, cutoff)
        takes_breaks = returned.sum() >= max(_LEAST_RETURNS, _RETURNING_SHARE * seemed.sum())
        rests = takes_breaks & self._played(cutoff - window, cutoff)
        return np.asarray(self.stopped(cutoff) & ~rests)

    def _played(self, start: int, end: int) -> Mask:
        day = self.calendar[self.day]
        is_within = (day >= start // DAY) & (day < end // DAY)
        return np.bincount(self.owner[is_within], minlength=self.owner_count) > 0

    def stopped(self, cutoff: int, least_silence: int = 0) -> Mask:
        """Whether each owner's silence is both improbable and far longer than its usual gap.

        The first takes days as independent, at an unknown rate, which leaves room for an owner
        who was seldom seen. The second weighs each gap by its length, which leaves room for one
        who comes in bursts, such as at weekends.
        """
        from scipy.special import betaln

        today, count = np.searchsorted(self.calendar, cutoff // DAY), self.owner_count
        who, when = self.owner[self.day < today], self.day[self.day < today]
        ends = np.cumsum(np.bincount(who, minlength=count))
        silence = np.zeros(count)
        silence[who] = today - 1 - when[ends[who] - 1]
        is_gap = (np.diff(who, prepend=-1) == 0) & (ends[who] - np.arange(len(who)) <= _GAPS)
        gap = np.diff(when, prepend=0)[is_gap]
        gaps, days, squares = (totals(who[is_gap], gap**power, count) for power in (0.0, 1.0, 2.0))
        played, idle = gaps + 1, days - gaps + 1
        is_improbable = betaln(played, idle + silence) - betaln(played, idle) < np.log(_CHANCE)
        is_long = silence > _TIMES_USUAL * squares / np.maximum(days, 1)
        return np.asarray(is_improbable & is_long & (silence >= least_silence))


def server_days(history: History) -> DaysPlayed:
    rows = history.rows
    return _days_played(rows.match_server[rows.match], rows.time, history.server_count)


def departed_players(history: History, cutoff: int, window: int) -> Mask:
    """Those who have stopped playing, or have no match in the window."""
    rows, count = history.rows, history.player_count
    days = _days_played(rows.player[rows.by_player], rows.time[rows.by_player], count)
    is_active = np.bincount(rows.player[rows.time >= cutoff - window], minlength=count) > 0
    return days.stopped(cutoff, _LEAST_PLAYER_SILENCE) | ~is_active


def _days_played(owner: Codes, time: Longs, count: int) -> DaysPlayed:
    day = time // DAY
    is_new = (np.diff(owner, prepend=-2) != 0) | (np.diff(day, prepend=day[:1]) != 0)
    owner, day = owner[is_new], day[is_new]
    calendar = np.unique(day)
    keys = np.sort(owner.astype(np.int64) << 32 | np.searchsorted(calendar, day))
    keys = keys[(np.diff(keys, prepend=-1) != 0) & (keys >> 32 != NO_SERVER)]
    return DaysPlayed(keys >> 32, keys & 0xFFFFFFFF, calendar, count)
