"""The next-server model: the chance that a player has a first match on a server in the horizon.

A player u reaches a new server s at the rate

    restlessness(u) * appeal(s) * (the weighted sum of u's signals for s, and of s's popularity)

with no weight below zero, restlessness log-linear in u's traits, and appeal log-linear in s's
condition. The chance is 1 - exp(-rate), and none for a server that has closed.

Because the rate is a sum, its total over all servers needs only the listed pairs, so the fit is
exact without a table of players by servers, and without sampling negatives. Appeal is fitted
afterwards, to what the rest leaves unexplained of each server's arrivals.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gamepay_cli.compiled.jit import in_parallel, kernel
from gamepay_cli.mobility.forecast.known_at_cutoff import (
    CONDITION,
    POPULARITY,
    TRAITS,
    KnownAtCutoff,
)
from gamepay_cli.mobility.forecast.signals import INFLUENCE, SIGNALS, TOP, VOTES, SignalSource
from gamepay_cli.mobility.history import (
    NO_SERVER,
    Codes,
    Floats,
    History,
    Longs,
    sampled,
    totals,
    weighted,
)

SAMPLED_PLAYERS = 20_000
"""At most so many active players of each past period are learned from."""
_BLOCK = 2048
_WIDTH = len(SIGNALS) + len(POPULARITY)
_WEIGHT_PRIOR, _TRAIT_PRIOR, _APPEAL_PRIOR = 0.1, 1.0, 20.0
METHODS = ("model", "coplayers", "busiest", "last_period")


@dataclass(frozen=True)
class HorizonArrivals:
    """What happened after a cut-off: for learning and judging, never for predicting."""

    player: Codes
    server: Codes
    """With `player`: each arrival of a player who was active at the cut-off."""
    arrivals: Longs
    """For each server, all arrivals: of those players, of newcomers and of people who came back."""

    @property
    def outsiders(self) -> Longs:
        return self.arrivals - np.bincount(self.server, minlength=len(self.arrivals))


def outcome_of(history: History, known: KnownAtCutoff) -> HorizonArrivals:
    visits, cutoff = history.visits, known.cutoff
    happened = (visits.arrival >= cutoff) & (visits.arrival < cutoff + known.timing.horizon)
    player, server = visits.player[happened], visits.server[happened]
    was_active = np.isin(player, known.active)
    arrivals = np.bincount(server, minlength=history.server_count)
    return HorizonArrivals(player[was_active], server[was_active], arrivals)


@dataclass(frozen=True)
class PlayerSums:
    """The sufficient statistics of one past period, with a row for each sampled player."""

    traits: Floats
    totals: Floats
    """For each player, each signal and share summed over the servers not yet visited."""
    mover: Codes
    chosen: Floats
    """For each arrival of a `mover`, the signals and shares of the server that they went to."""


@dataclass(frozen=True)
class ServerSums:
    """The same period, with a row for each open server."""

    condition: Floats
    totals: Floats
    """Each signal and share, summed over the players who had not been there."""
    arrivals: Longs


PeriodSums = tuple[PlayerSums, ServerSums]


@dataclass(frozen=True)
class NextServerModel:
    weights: Floats
    """For SIGNALS and then POPULARITY."""
    slopes: Floats
    usual_traits: Floats
    appeal_slopes: Floats

    def restlessness(self, traits: Floats) -> Floats:
        return np.exp(weighted(traits - self.usual_traits, self.slopes))

    def appeal(self, known: KnownAtCutoff) -> Floats:
        """Around 1 on the server of a typical player."""
        logs = weighted(known.condition, self.appeal_slopes)
        sizes = known.count("players") * known.is_open
        return np.asarray(np.exp(logs) * (sizes.sum() + 1) / ((sizes * np.exp(logs)).sum() + 1))

    def attraction(self, known: KnownAtCutoff) -> Floats:
        """The part of each server's rate that is the same for all players."""
        return weighted(shares(known), self.weights[len(SIGNALS) :]) * self.appeal(known)

    @property
    def signal_weights(self) -> Floats:
        """Their weighted sum, times appeal, is the rest of a listed pair's rate."""
        return self.weights[: len(SIGNALS)]


UNFITTED = NextServerModel(
    np.ones(_WIDTH), np.zeros(len(TRAITS)), np.zeros(len(TRAITS)), np.zeros(len(CONDITION))
)
"""Ranks by the plain sum of the signals. Its rates mean nothing."""


def shares(known: KnownAtCutoff) -> Floats:
    popularity = known.popularity * known.is_open[:, None]
    return np.asarray(popularity / np.maximum(popularity.sum(axis=0), 1))


def period_sums(known: KnownAtCutoff, outcome: HorizonArrivals, seed: int) -> PeriodSums:
    picked = sampled(len(known.active), SAMPLED_PLAYERS, seed)
    players, visits, popular = known.active[picked], known.history.visits, shares(known)
    counts = np.isin(outcome.player, players) & known.is_open[outcome.server]
    mover, server = np.searchsorted(players, outcome.player[counts]), outcome.server[counts]
    of_player, of_server, of_arrival = _signal_sums(known, players, mover << 32 | server)

    is_theirs = np.isin(visits.player, players)
    owners, familiar = np.searchsorted(players, visits.player[is_theirs]), visits.server[is_theirs]
    unvisited = popular.sum(axis=0) - _summed(owners, popular[familiar], len(players))
    totals = np.hstack([of_player, unvisited.clip(min=0)])
    chosen = np.hstack([of_arrival, popular[server]])

    count, kept = known.history.server_count, known.is_open
    strangers = len(players) - np.bincount(familiar, minlength=count)
    drawn = np.hstack([of_server, popular * strangers[:, None]])
    arrived = np.bincount(server, minlength=count)
    return (
        PlayerSums(known.traits[picked], totals, mover.astype(np.int32), chosen),
        ServerSums(known.condition[kept], drawn[kept], arrived[kept]),
    )


def _signal_sums(
    known: KnownAtCutoff, players: Codes, keys: Longs
) -> tuple[Floats, Floats, Floats]:
    """The signals summed by player and by server, and those of the pairs with these keys."""
    source, chosen = SignalSource(known, []), np.zeros((len(keys), len(SIGNALS)))

    def block(start: int, stop: int) -> tuple[Floats, Floats]:
        signals = source.of(players[start:stop])
        listed = (signals.place.astype(np.int64) + start) << 32 | signals.server
        _, pairs, arrivals = np.intersect1d(listed, keys, assume_unique=True, return_indices=True)
        chosen[arrivals] = signals.values[pairs]
        by_server = _summed(signals.server, signals.values, known.history.server_count)
        return _summed(signals.place, signals.values, stop - start), by_server

    of_player, of_server = zip(
        *in_parallel(block, len(players), len(players) // _BLOCK + 1), strict=True
    )
    return np.concatenate(of_player), np.sum(of_server, axis=0), chosen


def _summed(owners: Codes | Longs, rows: Floats, count: int) -> Floats:
    """For each of `count` owners, the sum of their rows."""
    from scipy.sparse import csr_array

    belongs = csr_array((np.ones(len(rows)), (owners, np.arange(len(rows)))), (count, len(rows)))
    return np.asarray(belongs @ rows)


def fit(periods: Sequence[PeriodSums]) -> NextServerModel:
    """Maximum likelihood over all (player, new server) pairs of some past periods.

    A weak prior credits each signal with a tenth of an arrival, and holds the slopes near zero.
    """
    from scipy.optimize import minimize

    of_players = [sums for sums, _ in periods]
    starts = np.cumsum([0, *(len(sums.traits) for sums in of_players)])
    traits = np.concatenate([sums.traits for sums in of_players])
    usual = traits.mean(axis=0)
    pooled = PlayerSums(
        traits - usual,
        np.concatenate([sums.totals for sums in of_players]),
        np.concatenate([sums.mover + starts[n] for n, sums in enumerate(of_players)]),
        np.concatenate([sums.chosen for sums in of_players]),
    )
    even = (len(pooled.mover) + 1) / _WIDTH / (pooled.totals.sum(axis=0) + 1)
    start = np.concatenate([np.log(even), np.zeros(len(TRAITS))])
    bounds = [(-30, 10)] * _WIDTH + [(-3, 3)] * len(TRAITS)
    best = minimize(_loss, start, (pooled,), "L-BFGS-B", jac=True, bounds=bounds, tol=1e-7).x
    weights = np.exp(best[:_WIDTH])
    servers = [sums for _, sums in periods if sums.arrivals.any()]
    appeal = minimize(_appeal_loss, UNFITTED.appeal_slopes, (servers, weights), jac=True).x
    return NextServerModel(weights, best[_WIDTH:], usual, appeal)


def _appeal_loss(
    slopes: Floats, periods: Sequence[ServerSums], weights: Floats
) -> tuple[float, Floats]:
    """As `_loss`, for how each period's arrivals were shared out among the servers."""
    from scipy.special import log_softmax

    loss, gradient = _APPEAL_PRIOR * (slopes**2).sum() / 2, _APPEAL_PRIOR * slopes
    for period in periods:
        drawn = np.log(np.maximum(weighted(period.totals, weights), 1e-12))
        logs = log_softmax(drawn + weighted(period.condition, slopes))
        loss -= (period.arrivals * logs).sum()
        gradient += weighted(
            period.condition.T, np.exp(logs) * period.arrivals.sum() - period.arrivals
        )
    return loss, gradient


def _loss(parameters: Floats, data: PlayerSums) -> tuple[float, Floats]:
    """The penalised negative log-likelihood, and its gradient.

    Every pair costs its rate; one that happened gets that back and costs -log(1 - exp(-rate)).
    """
    log_weights, slopes = parameters[:_WIDTH], parameters[_WIDTH:]
    weights, restlessness = np.exp(log_weights), np.exp(weighted(data.traits, slopes))
    total = restlessness * weighted(data.totals, weights)
    rate = restlessness[data.mover] * weighted(data.chosen, weights)
    chance = -np.expm1(-rate)
    loss = total.sum() - (rate + np.log(chance)).sum()
    by_weight = weighted(data.totals.T, restlessness)
    by_weight -= weighted(data.chosen.T, restlessness[data.mover] / chance)
    by_slope = weighted(data.traits.T, total) - weighted(data.traits[data.mover].T, rate / chance)
    loss += _WEIGHT_PRIOR * (weights - log_weights).sum() + _TRAIT_PRIOR * (slopes**2).sum() / 2
    by_log_weight = weights * by_weight + _WEIGHT_PRIOR * (weights - 1)
    return loss, np.concatenate([by_log_weight, by_slope + _TRAIT_PRIOR * slopes])


@dataclass(frozen=True)
class ServerRanking:
    picks: dict[str, Codes]
    """For each of METHODS, TOP servers for each active player; NO_SERVER when they run out."""
    chances: Floats
    """Of the model's picks."""
    movers: Floats
    """For each server, the active players whom the model expects to arrive."""
    coplayer_votes: Floats
    """For each server, the shares of their co-players that active players have there."""


def best_first(known: KnownAtCutoff, scores: Floats) -> Codes:
    """The open servers by falling score, then by falling size, then by id."""
    order = np.lexsort((-known.count("players"), -scores))
    return order[known.is_open[order]].astype(np.int32)


def rank_servers(known: KnownAtCutoff, model: NextServerModel) -> ServerRanking:
    attraction, restlessness = model.attraction(known), model.restlessness(known.traits)
    size, arrivals, appeal = known.count("players"), known.last_arrivals, model.appeal(known)
    source = SignalSource(known, [best_first(known, x) for x in (attraction, size, arrivals)])
    by_size = np.argsort(np.argsort(-size, kind="stable")).astype(np.int32)
    # One server's players share co-players, so in this order those stay in the cache.
    order = np.argsort(known.home[known.active], kind="stable")
    back = np.argsort(order)

    def block(start: int, stop: int) -> ServerRanking:
        chosen = order[start:stop]
        signals = source.of(known.active[chosen], model.signal_weights)
        place, server, pace = signals.place, signals.server, restlessness[chosen][signals.place]
        votes, influence = signals.values[:, VOTES].copy(), signals.values[:, INFLUENCE]
        chance = -np.expm1(-pace * (influence * appeal[server] + attraction[server]))
        scores = chance, votes, size[server], arrivals[server]
        best = [_best(place, score, by_size[server], stop - start) for score in scores]
        servers = np.append(server, np.int32(NO_SERVER))
        return ServerRanking(
            {method: servers[pairs] for method, pairs in zip(METHODS, best, strict=True)},
            np.append(chance, np.nan)[best[0]],
            totals(server, chance - pace * attraction[server], len(size)),
            totals(server, votes, len(size)),
        )

    blocks = in_parallel(block, len(known.active), len(known.active) // _BLOCK + 1)
    unlisted = attraction * not_yet_visited(known, known.active, restlessness)
    return ServerRanking(
        {method: np.concatenate([b.picks[method] for b in blocks])[back] for method in METHODS},
        np.concatenate([b.chances for b in blocks])[back],
        sum((b.movers for b in blocks), unlisted).clip(min=0),
        np.sum([b.coplayer_votes for b in blocks], axis=0),
    )


def not_yet_visited(known: KnownAtCutoff, players: Codes, weights: Floats) -> Floats:
    """For each server, the summed weights of those of the players who have never been there."""
    history, visits = known.history, known.history.visits
    of_player = totals(players, weights, history.player_count)
    visited = totals(visits.server, of_player[visits.player], history.server_count)
    return np.asarray(weights.sum() - visited).clip(min=0)


@kernel
def _best(place: Codes, score: Floats, tie_break: Codes, count: int) -> Codes:
    """For each of `count` players, the TOP pairs with the highest scores, or -1."""
    best = np.full((count, TOP), -1, np.int32)
    for pair, player in enumerate(place):
        rising = pair
        for rank in range(TOP):
            held = best[player, rank]
            if held < 0:
                best[player, rank] = rising
                break
            if (score[rising], -tie_break[rising]) > (score[held], -tie_break[held]):
                best[player, rank], rising = rising, held
    return best
