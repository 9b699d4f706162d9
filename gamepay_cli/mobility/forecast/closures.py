"""What closing or merging servers would do, and how that fared on the log's past closures.

Players of a closed server choose among the others in proportion to their chance of playing there
in the next horizon anyway: by the model for a new server, and by their own matches in the window
for one that they know. Those of a merged server are taken along. No server is full.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from statistics import fmean

import numpy as np
import polars as pl

from gamepay_cli.mobility.forecast.counts import interval
from gamepay_cli.mobility.forecast.known_at_cutoff import KnownAtCutoff
from gamepay_cli.mobility.forecast.losses import Exposure, LossForecast, exposure_at, forecast_loss
from gamepay_cli.mobility.forecast.next_server import NextServerModel, best_first, not_yet_visited
from gamepay_cli.mobility.forecast.replay import Replay
from gamepay_cli.mobility.forecast.signals import INFLUENCE, SignalSource
from gamepay_cli.mobility.groups import PlayerGroups
from gamepay_cli.mobility.history import (
    DAY,
    NO_SERVER,
    Codes,
    Floats,
    History,
    Longs,
    Mask,
    last_matches,
    totals,
)

_TESTED_CLOSURES, _LEARNED_CLOSURES = 8, 24
_LEAST_PLAYERS, _LEAST_GAIN = 5, 1


@dataclass(frozen=True)
class ServerPlan:
    closing: tuple[int, ...]
    merging: Mapping[int, int] = field(default_factory=dict)
    """From a server to the one where it ends up."""


class Displacement:
    """Everyone who played on one of a plan's servers in the window."""

    def __init__(self, known: KnownAtCutoff, model: NextServerModel, plan: ServerPlan) -> None:
        visits, matches = known.history.visits, _window_matches(known)
        self._into = np.arange(known.history.server_count, dtype=np.int32)
        self._into[list(plan.merging)] = list(plan.merging.values())
        self._going = [*plan.closing, *plan.merging]
        is_displaced = np.isin(visits.server, self._going) & (matches > 0)
        self.players, place = np.unique(visits.player[is_displaced], return_inverse=True)
        self.matches = totals(place, matches[is_displaced].astype(np.float64), len(self.players))
        self.is_resident = np.isin(known.home[self.players], self._going)
        """Whether their latest match was on one of those servers."""

        merged = np.flatnonzero(is_displaced & np.isin(visits.server, list(plan.merging)))
        merged = merged[np.argsort(-visits.last_seen[merged], kind="stable")]
        taken, latest = np.unique(visits.player[merged], return_index=True)
        self._taken_to = np.full(len(self.players), NO_SERVER, np.int32)
        self._taken_to[np.searchsorted(self.players, taken)] = visits.server[merged[latest]]

        is_closed = known.is_closed.copy()
        is_closed[list(plan.closing)] = True
        self._known = known = replace(known, is_closed=is_closed)
        self._sizes = (known.count("players") + 1) * known.is_open
        self._choices = _Choices(known, model, self.players, matches * known.is_open[visits.server])

    @property
    def is_merged(self) -> Mask:
        return np.not_equal(self._taken_to, NO_SERVER)

    @property
    def has_nowhere(self) -> Mask:
        """Whether they have played on no server in the window that stays open."""
        return ~self._choices.has_habit & ~self.is_merged

    def spread(self, amounts: Floats) -> Floats:
        """Share out an amount for each player among the servers."""
        count, merged = len(self._into), self.is_merged
        chosen = self._choices.spread(amounts * ~merged, self._sizes)
        return totals(
            self._into, chosen + totals(self._taken_to[merged], amounts[merged], count), count
        )

    def destinations(self, staying: Floats) -> pl.DataFrame:
        """For each other server, what it gains, given each player's chance of `staying`."""
        moved = self.spread(staying)
        columns = {
            "server_id": self._known.history.server_ids,
            "players": moved,
            "share": moved / (moved.sum() or 1),
            "matches": self.spread(staying * self.matches),
            "players_now": self._known.count("players").astype(np.int64),
        }
        return pl.DataFrame(columns).filter(moved > 0).sort(-pl.col("players"), "server_id")

    def split_groups(self, groups: PlayerGroups) -> pl.DataFrame:
        """The groups whose members on one of the servers have different likeliest destinations."""
        likeliest = np.where(self.is_merged, self._taken_to, self._choices.likeliest)
        goes, names = self.is_resident & (likeliest != NO_SERVER), self._known.history.server_ids
        columns = {
            "player": self.players[goes],
            "server_id": names.gather(self._known.home[self.players[goes]]),
            "to": names.gather(self._into[likeliest[goes]]),
        }
        return (
            pl.DataFrame(columns)
            .join(groups.members(), "player")
            .group_by("group", "server_id")
            .agg(players=pl.len().cast(pl.Int64), destinations=pl.col("to").unique().sort())
            .filter(pl.col("destinations").list.len() > 1)
            .sort(-pl.col("players"), "group", "server_id")
        )


class _Choices:
    """Some players' chances of playing on each server, without a table of players by servers.

    On a new server, a chance is restlessness times attraction, plus what a listed pair adds.
    """

    def __init__(
        self, known: KnownAtCutoff, model: NextServerModel, players: Codes, matches: Longs
    ) -> None:
        visits, timing = known.history.visits, known.timing
        traits = known.traits[np.searchsorted(known.active, players)]
        restlessness, attraction = model.restlessness(traits), model.attraction(known)
        signals = SignalSource(known, [best_first(known, attraction)]).of(
            players, model.signal_weights
        )
        pace, common = restlessness[signals.place], attraction[signals.server]
        influence = signals.values[:, INFLUENCE] * model.appeal(known)[signals.server]
        arriving = -np.expm1(-pace * (influence + common))
        theirs = np.flatnonzero(np.isin(visits.player, players))
        owner, familiar = np.searchsorted(players, visits.player[theirs]), visits.server[theirs]
        habit = -np.expm1(-matches[theirs] * (timing.horizon / timing.window))
        unvisited = attraction.sum() - totals(owner, attraction[familiar], len(players))

        self._known, self._players = known, players
        self._restlessness, self._attraction = restlessness, attraction
        self._place = np.concatenate([owner, signals.place])
        self._server = np.concatenate([familiar, signals.server])
        self._listed = np.concatenate([habit, arriving - pace * common])
        self._total = totals(self._place, self._listed, len(players)) + restlessness * unvisited
        self.has_habit = totals(owner, habit, len(players)) > 0

        chances = np.concatenate([habit, arriving])
        order = np.argsort(-chances, kind="stable")[: np.count_nonzero(chances)]
        places, best = np.unique(self._place[order], return_index=True)
        self.likeliest = np.full(len(players), NO_SERVER, np.int32)
        self.likeliest[places] = self._server[order[best]]

    def spread(self, amounts: Floats, sizes: Floats) -> Floats:
        """Share out each player's amount. One with no server in sight goes by `sizes`."""
        has_choice = self._total > 1e-12
        each = amounts / np.where(has_choice, self._total, np.inf)
        drawn = not_yet_visited(self._known, self._players, self._restlessness * each)
        chosen = totals(self._server, self._listed * each[self._place], len(sizes))
        by_size = sizes / max(sizes.sum(), 1) * amounts[~has_choice].sum()
        return np.asarray((chosen + self._attraction * drawn).clip(min=0) + by_size)


def _window_matches(known: KnownAtCutoff) -> Longs:
    """For each visit, the player's matches on that server in the window."""
    rows, visits = known.history.rows, known.history.visits
    recent = visits.sequence[rows.time[rows.by_player] >= known.cutoff - known.timing.window]
    return np.bincount(recent[recent != NO_SERVER], minlength=len(visits.player))


@dataclass(frozen=True)
class ClosureBacktest:
    """The scenario, as it would have been given on the eve of each closure."""

    closures: int
    players: int
    lost: int
    lost_expected: float
    lost_anyway: float
    misplaced: dict[str, float]
    """Of those who played on, the share put on a wrong server: by the model, and by size."""
    lost_error: float
    """The sum of each closure's miss."""
    coverage: float
    """The share of closures whose interval held the number lost."""
    destinations_coverage: float | None
    """The same for the gains of the servers that expected a player or more."""


@dataclass(frozen=True)
class _Closure:
    """One of the log's closures, and the span after it that the log covers."""

    server: int
    time: int
    end: int


@dataclass(frozen=True)
class _Replayed:
    """The scenario on the eve of a closure, beside what happened."""

    exposure: Exposure
    loss: LossForecast
    expected: Floats
    sizes: Floats
    gained: Longs
    """These three have a value for each server."""

    @property
    def lost(self) -> int:
        return len(self.exposure.players) - int(self.gained.sum())


class PastClosures:
    """The log's closures. Each teaches only the forecasts made after its aftermath was known."""

    def __init__(self, replay: Replay, known: KnownAtCutoff) -> None:
        self._replay, self._aftermath = replay, cache(self._observe)
        visits, timing = known.history.visits, known.timing
        closed_at = (last_matches(known.history) // DAY + 1) * DAY
        is_recent = visits.last_seen >= closed_at[visits.server] - timing.window
        is_fit = known.is_closed & (np.bincount(visits.server, is_recent) >= _LEAST_PLAYERS)
        is_fit &= closed_at > timing.start + timing.horizon
        servers = np.flatnonzero(is_fit & (closed_at + timing.horizon // 2 <= known.cutoff))
        ends = np.minimum(closed_at + timing.horizon, known.cutoff)
        self._closures = [
            _Closure(int(server), int(closed_at[server]), int(ends[server]))
            for server in servers[np.argsort(closed_at[servers], kind="stable")]
        ]
        self._replayed = {x: self._replay_eve(x) for x in self._closures[-_TESTED_CLOSURES:]}

    def loss(self, exposure: Exposure, cutoff: int, span: int) -> LossForecast:
        """The players lost for a span, going by as long a span after the latest closures.

        Players trickle back, so closures seen for less time count only while the others are few.
        """
        seen = [x for x in self._closures if x.time + span // 2 <= cutoff]
        whole = [x for x in seen if x.time + span <= cutoff]
        earlier = (whole if len(whole) >= _TESTED_CLOSURES else seen)[-_LEARNED_CLOSURES:]
        past = (self._aftermath(replace(x, end=min(x.time + span, cutoff))) for x in earlier)
        return forecast_loss(exposure, [(exposed, int(gained.sum())) for exposed, gained in past])

    def gain_interval(self, expected: Floats, cutoff: int) -> tuple[Longs, Longs]:
        """Bounds for the players whom servers expect to gain, going by the earlier misses."""
        earlier = (x for closure, x in self._replayed.items() if closure.end <= cutoff)
        past = [(x.expected[x.sizes > 0], x.gained[x.sizes > 0]) for x in earlier]
        return interval(expected, np.ones(len(expected), np.bool_), past)

    def backtest(self) -> ClosureBacktest | None:
        if not (tests := list(self._replayed.values())):
            return None
        players, lost = sum(len(x.exposure.players) for x in tests), sum(x.lost for x in tests)
        misplaced = {
            "model": sum(_misplaced(x.expected, x.gained) for x in tests),
            "busiest": sum(_misplaced(x.sizes, x.gained) for x in tests),
        }
        held = []
        for closure, test in self._replayed.items():
            if (counts := test.expected >= _LEAST_GAIN).any():
                low, high = self.gain_interval(test.expected[counts], closure.time)
                held += list((low <= test.gained[counts]) & (test.gained[counts] <= high))
        return ClosureBacktest(
            closures=len(tests),
            players=players,
            lost=lost,
            lost_expected=sum(x.loss.lost for x in tests),
            lost_anyway=players - sum(x.exposure.usually.sum() for x in tests),
            misplaced={name: count / max(players - lost, 1) for name, count in misplaced.items()},
            lost_error=sum(abs(x.loss.lost - x.lost) for x in tests),
            coverage=fmean(x.loss.interval[0] <= x.lost <= x.loss.interval[1] for x in tests),
            destinations_coverage=fmean(held) if held else None,
        )

    def _observe(self, closure: _Closure) -> tuple[Exposure, Longs]:
        """A closure's players, and how many of them each server then got."""
        history, timing, time = self._replay.history, self._replay.timing, closure.time
        exposure = exposure_at(history, timing, time, closure.end - time, [closure.server])
        went = _first_servers(history, time, closure.end)[exposure.players]
        return exposure, np.bincount(went[went != NO_SERVER], minlength=history.server_count)

    def _replay_eve(self, closure: _Closure) -> _Replayed:
        known, model = self._replay.known_at(closure.time), self._replay.model_at(closure.time)
        exposure, gained = self._aftermath(closure)
        loss = self.loss(exposure, closure.time, closure.end - closure.time)
        sizes = known.count("players") * known.is_open
        sizes[closure.server] = 0
        expected = Displacement(known, model, ServerPlan((closure.server,))).spread(loss.staying)
        return _Replayed(exposure, loss, expected, sizes, gained)


def _misplaced(guess: Floats, gained: Longs) -> float:
    """The players put on a wrong server, if the guess is scaled to the right total."""
    return float(np.abs(guess * (gained.sum() / (guess.sum() or 1)) - gained).sum() / 2)


def _first_servers(history: History, start: int, end: int) -> Codes:
    """For each player, the server of their first match in a span, or NO_SERVER."""
    rows = history.rows
    played = rows.by_player[history.visits.sequence != NO_SERVER]
    played = played[(rows.time[played] >= start) & (rows.time[played] < end)]
    players, firsts = np.unique(rows.player[played], return_index=True)
    servers = np.full(history.player_count, NO_SERVER, np.int32)
    servers[players] = rows.match_server[rows.match[played[firsts]]]
    return servers
