"""How each server is doing: its players by period, its load ahead, and whom it rests on."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntFlag

import numpy as np
import polars as pl

from gamepay_cli.compiled.jit import in_parallel, kernel
from gamepay_cli.graph.numbering import positions
from gamepay_cli.mobility.forecast import counts
from gamepay_cli.mobility.forecast.counts import CountForecast
from gamepay_cli.mobility.forecast.known_at_cutoff import ForecastTiming
from gamepay_cli.mobility.history import (
    NO_SERVER,
    Codes,
    Floats,
    History,
    Longs,
    Mask,
    Rows,
    Visits,
    as_times,
    first_matches,
    homes,
    last_matches,
    totals,
    weighted,
)
from gamepay_cli.mobility.networks.paths import NO_PARENT
from gamepay_cli.mobility.silence import server_days

_PERIODS = 10
_DYING_SHARE, _DYING_ERRORS, _PEAK_PERIODS = 0.7, 3, 3
FEW = 3
_LEAST_PLAYERS, _BROUGHT, _HOSTED = 10, 0.5, 0.8
STATUSES = ("dying", "open", "quiet", "closed")
"""In the order that the table lists them."""
_SHOWN_PERIODS = 8


class Stay(IntFlag):
    """What may be true of a player on a server in a period."""

    ANY = 0
    HOME = 1
    """Their last match of the period was there."""
    RECENT = 2
    """They played there in its last third."""
    REGULAR = 4
    """They had three matches or more there."""
    NEW = 8
    CAME_BACK = 16
    """They played there in the next period too."""


_KINDS = 2 * max(Stay)
_HOME, _RECENT, _REGULAR, _NEW, _CAME_BACK = map(int, Stay)


class ServerPeriods:
    """Period 0 is the horizon that ends at the cut-off, and period 1 the one before it.

    The history holds nothing from the cut-off on.
    """

    def __init__(self, history: History, cutoff: int, timing: ForecastTiming) -> None:
        self.history, self.cutoff, self.timing = history, cutoff, timing
        self._days, times = server_days(history), (cutoff, timing.horizon, timing.settled)

        def piece(start: int, stop: int) -> Longs:
            counts = np.zeros((_PERIODS, history.server_count, _KINDS), np.int64)
            _count_stays(history.rows, history.visits, times, counts, start, stop)
            return counts

        self._counts = np.sum(in_parallel(piece, history.player_count, 4), axis=0)

    def players(self, back: int, kind: Stay = Stay.ANY) -> Longs:
        """Those of whom all of `kind` is true."""
        return np.asarray(self._counts[back][:, np.arange(_KINDS) & kind == kind].sum(axis=1))

    def share(self, back: int, kind: Stay, among: Stay = Stay.ANY) -> Floats:
        """NaN where there is nobody."""
        everyone = self.players(back, among)
        return self.players(back, kind | among) / np.where(everyone > 0, everyone, np.nan)

    def closed(self, back: int) -> Mask:
        """As it seemed at the end of a period."""
        return self._days.closed(self.end(back), self.timing.window, self.timing.horizon)

    def end(self, back: int) -> int:
        return self.cutoff - back * self.timing.horizon

    def is_whole(self, back: int) -> bool:
        """Whether the log covers all of a period."""
        return self.end(back + 1) >= self.timing.start


@kernel
def _count_stays(
    rows: Rows, visits: Visits, times: tuple[int, int, int], counts: Longs, start: int, stop: int
) -> None:
    """Reads each player's rows from the latest back, so a stay's kind grows as it is read."""
    cutoff, horizon, settled = times
    period = np.full(counts.shape[1], -1)
    kinds, matches = np.empty_like(period), np.empty_like(period)
    for u in range(start, stop):
        latest_period = -1
        for place in range(rows.player_offsets[u + 1] - 1, rows.player_offsets[u] - 1, -1):
            visit, age = visits.sequence[place], cutoff - 1 - rows.time[rows.by_player[place]]
            back = age // horizon
            if back >= _PERIODS:
                break
            if visit == NO_SERVER:
                continue
            server, arrival = visits.server[visit], visits.arrival[visit]
            stay = u * (_PERIODS + 1) + back + 1
            if period[server] != stay:
                is_new = arrival >= settled and (cutoff - 1 - arrival) // horizon == back
                kinds[server] = (
                    _HOME * (back != latest_period)
                    + _RECENT * (age % horizon < horizon // 3)
                    + _NEW * is_new
                    + _CAME_BACK * (period[server] == stay - 1)
                )
                period[server], matches[server], latest_period = stay, 0, back
                counts[back, server, kinds[server]] += 1
            matches[server] += 1
            if matches[server] == 3:
                counts[back, server, kinds[server]] -= 1
                counts[back, server, kinds[server] + _REGULAR] += 1


@dataclass(frozen=True)
class LoadScores:
    """How the forecast for the last horizon fared."""

    servers: int
    deviance: dict[str, float]
    """Of the model and of each rule."""
    coverage: float
    dying: int
    """The servers that were called dying then."""
    dying_change: float | None
    others_change: float | None
    """How the players of those, and of the other open servers, have changed since."""


def dying_servers(periods: ServerPeriods, back: int = 0) -> Mask:
    """Still falling, and well under a recent peak, by more than chance in such counts allows."""
    now = periods.players(back)
    earlier = [periods.players(back + 1 + step) for step in range(_PEAK_PERIODS)]
    peak = np.max(earlier, axis=0)
    is_beyond_chance = peak - now > _DYING_ERRORS * np.sqrt(peak + now)
    return np.asarray((now < earlier[0]) & (now < _DYING_SHARE * peak) & is_beyond_chance)


def forecast_load(periods: ServerPeriods) -> tuple[CountForecast | None, LoadScores | None]:
    """Replays the past as the forecast of arrivals does. None where the log is too short."""
    predictors: list[Floats] = []
    outcomes: list[Longs] = []
    forecaster = counts.CountForecaster()
    forecast, scores, opened = None, None, first_matches(periods.history)
    for back in range(len(periods.timing.past_cutoffs(periods.cutoff)), -1, -1):
        is_known = opened < periods.end(back)
        is_open = is_known & ~periods.closed(back)
        known = np.column_stack(
            [_predictors(periods, back) * is_open[:, None], is_known & ~is_open]
        )
        happened = periods.players(max(back - 1, 0))  # The last round's is not used.
        if outcomes:
            guesses = weighted(known, counts.count_weights(predictors, outcomes)), known[:, 0]
            if back <= 1:
                forecast = forecaster.forecast(*guesses, is_open)
            if back == 1 and forecast:
                scores = _judge(periods, forecast, is_known, is_open)
            forecaster.learn(guesses[0][is_open], guesses[1][is_open], happened[is_open])
        predictors.append(known[is_known])
        outcomes.append(happened[is_known])
    return forecast, scores


def _predictors(periods: ServerPeriods, back: int) -> Floats:
    """The first is the simple rule: as many players as in the last period."""
    players, lately = periods.players(back), periods.players(back, Stay.HOME | Stay.RECENT)
    change = np.ones(len(players))
    if periods.is_whole(back + 1):
        change = ((players + 5) / (periods.players(back + 1) + 5)).clip(max=1.25)
    columns = (
        players,
        players * change,
        periods.players(back, Stay.HOME),
        lately,
        lately * change,
        periods.players(back, Stay.HOME | Stay.REGULAR),
        periods.players(back + 1),
        np.ones(len(players)),
    )
    return np.column_stack(columns)


def _judge(
    periods: ServerPeriods, forecast: CountForecast, is_known: Mask, is_open: Mask
) -> LoadScores:
    happened, last = periods.players(0), periods.players(1)
    earlier = [periods.players(back) for back in (2, 3) if periods.is_whole(back)]
    guesses = {
        "model": forecast.expected,
        "last_period": last * is_open,
        "average": np.mean([last, *earlier], axis=0) * is_open,
    }
    is_dying = dying_servers(periods, 1) & is_open
    changes = (
        happened[chosen].sum() / last[chosen].sum() - 1 if last[chosen].any() else None
        for chosen in (is_dying, is_open & ~is_dying)
    )
    return LoadScores(
        int(is_known.sum()),
        {name: counts.deviance(x[is_known], happened[is_known]) for name, x in guesses.items()},
        counts.coverage(forecast.low[is_known], forecast.high[is_known], happened[is_known]),
        int(is_dying.sum()),
        *changes,
    )


def reliance(periods: ServerPeriods, parent: Codes) -> pl.DataFrame:
    """For each server, in the last period: whether it `rests_on_few`, and who they are.

    `leader_share` is the share of its players whom its three top leaders brought, and `host_share`
    the share of its matches that had one of its three busiest players. In a small server any
    three are in most matches, so they must also be in twice as many as three at random.
    """
    history, count = periods.history, periods.history.server_count
    rows, visits, players = history.rows, history.visits, periods.players(0)
    is_recent = (rows.time >= periods.end(1))[rows.by_player] & (visits.sequence != NO_SERVER)
    visit, match = visits.sequence[is_recent], rows.match[rows.by_player[is_recent]]
    present, played = np.unique(visit, return_counts=True)
    brought = np.bincount(parent[present] - NO_PARENT, minlength=len(parent) + 1)[1:]
    stays = pl.DataFrame({"visit": present, "matches": played}).with_columns(
        player=visits.player[present], server=visits.server[present], brought=brought[present]
    )
    leaders, hosts = _top(stays, "brought"), _top(stays, "matches")
    led = totals(leaders["server"].to_numpy(), leaders["brought"].to_numpy(), count)
    matches, hosted = (
        np.bincount(rows.match_server[np.unique(chosen)], minlength=count)
        for chosen in (match, match[np.isin(visit, hosts["visit"].to_numpy())])
    )
    seats = totals(stays["server"].to_numpy(), stays["matches"].to_numpy(), count)
    with np.errstate(invalid="ignore"):
        leader_share, host_share = led / players, hosted / matches
        by_chance = 1 - (1 - seats / matches / players) ** FEW
    is_led = leader_share >= _BROUGHT
    is_hosted = (host_share >= _HOSTED) & (host_share >= 2 * by_chance)
    few = pl.concat(
        [leaders.filter(is_led[leaders["server"]]), hosts.filter(~is_led[hosts["server"]])]
    )
    few = few.with_columns(key_players=history.player_ids.gather(few["player"]))
    columns = {
        "server": np.arange(count, dtype=np.int32),
        "matches": matches,
        "leader_share": leader_share,
        "host_share": host_share,
        "rests_on_few": (is_led | is_hosted) & (players >= _LEAST_PLAYERS),
    }
    named = few.group_by("server").agg("key_players")
    return pl.DataFrame(columns).join(named, "server", "left", maintain_order="left").drop("server")


def _top(stays: pl.DataFrame, column: str) -> pl.DataFrame:
    ordered = stays.filter(pl.col(column) > 0).sort(column, "player", descending=[True, False])
    return ordered.filter(pl.int_range(pl.len()).over("server") < FEW)


def health_table(periods: ServerPeriods, parent: Codes, load: CountForecast | None) -> pl.DataFrame:
    """In order of server. What cannot be known is null."""
    history = periods.history
    players, before = periods.players(0), periods.players(1)
    is_closed = periods.closed(0)
    status = np.select(
        [is_closed, dying_servers(periods), players == 0], ["closed", "dying", "quiet"], "open"
    )
    columns = {
        "server_id": history.server_ids,
        "status": status,
        "closed": is_closed,
        "last_match": as_times(last_matches(history)),
        "active_players": players,
        "trend": players / np.where((before > 0) & periods.is_whole(1), before, np.nan) - 1,
        "newcomers": periods.players(0, Stay.NEW),
        "newcomers_kept": periods.share(1, Stay.CAME_BACK, among=Stay.NEW),
        "outflow": 1 - periods.share(0, Stay.HOME),
    }
    unknown = {"expected": pl.Float64, "low": pl.Int64, "high": pl.Int64}
    coming = pl.DataFrame(vars(load)) if load else pl.DataFrame(schema=unknown).clear(len(players))
    return pl.DataFrame(columns).hstack(reliance(periods, parent)).hstack(coming).fill_nan(None)


def load_history(periods: ServerPeriods) -> pl.DataFrame:
    """Each server's players in the last periods, leaving out one that the log begins in."""
    backs = [back for back in range(_SHOWN_PERIODS) if not back or periods.is_whole(back)]
    return pl.concat(
        pl.DataFrame(
            {"server_id": periods.history.server_ids, "players": periods.players(back)}
        ).with_columns(period_end=pl.lit(as_times(np.array([periods.end(back)])).dt.date()[0]))
        for back in reversed(backs)
    )


def by_home_server(history: History, amounts: Mapping[str, pl.DataFrame]) -> list[pl.Series]:
    """Each frame's `amount`, summed by the server where its `player_id` last played."""
    home, sums = np.append(homes(history), NO_SERVER), []
    for name, frame in amounts.items():
        server = home[positions(frame["player_id"], history.player_ids)]
        has_one, amount = server != NO_SERVER, frame["amount"].to_numpy()
        sums.append(pl.Series(name, totals(server[has_one], amount[has_one], history.server_count)))
    return sums
