from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.optimize import approx_fprime

from gamepay_cli.compiled import jit
from gamepay_cli.mobility.forecast import counts, next_server
from gamepay_cli.mobility.forecast.closures import Displacement, ServerPlan
from gamepay_cli.mobility.forecast.counts import interval
from gamepay_cli.mobility.forecast.known_at_cutoff import (
    CONDITION,
    POPULARITY,
    TRAITS,
    ForecastTiming,
    KnownLog,
)
from gamepay_cli.mobility.forecast.next_server import outcome_of
from gamepay_cli.mobility.forecast.replay import Replay, arrival_table, judge, next_server_table
from gamepay_cli.mobility.forecast.signals import SHARES, SIGNALS, SignalSource
from gamepay_cli.mobility.history import DAY, history_of
from gamepay_cli.simulator.config import GameConfig
from gamepay_cli.simulator.game import simulate_tables
from tests.mobility import games

WEEKLY = ForecastTiming(games.at(0), games.at(2), 8 * DAY, 4 * DAY)
USUAL = ForecastTiming(games.at(0), games.at(7), 28 * DAY, 14 * DAY)


def known_on(rows, day):
    known = KnownLog(history_of(games.matches_of(rows), 200), WEEKLY).at(games.at(day))
    return replace(known, is_closed=np.zeros_like(known.is_closed))


def some_model(seed):
    random = np.random.default_rng(seed)
    weights = random.random(len(SIGNALS) + len(POPULARITY)) / 10
    slopes = *random.normal(size=(2, len(TRAITS))) / 4, random.normal(size=len(CONDITION)) / 9
    return next_server.NextServerModel(weights, *slopes)


def dense_rates(known, model):
    """Every active player's rate for every server; NaN where they have been."""
    signals, visits = SignalSource(known, []).of(known.active), known.history.visits
    rates = np.tile(model.attraction(known), (known.history.player_count, 1))
    influence = signals.values @ model.signal_weights * model.appeal(known)[signals.server]
    rates[known.active[signals.place], signals.server] += influence
    rates[visits.player, visits.server] = rates[:, ~known.is_known] = np.nan
    return rates[known.active] * model.restlessness(known.traits)[:, None]


@pytest.mark.parametrize("seed", range(3))
def test_signals_agree_with_their_definitions(seed):
    rows = [(*row[:3], row[3] + n / 1024) for n, row in enumerate(games.random_rows(seed, 20, 8))]
    known, past = known_on(rows, 10), [row for row in rows if row[3] < 10]
    players, servers = known.history.player_ids, known.history.server_ids
    arrived, contacts = games.slow_arrivals(past), games.slow_contacts(past)
    joined = {row[:3]: row[3] for row in sorted(past, key=lambda row: -row[3]) if row[0]}
    seen = {(key[2], key[0]): day for key, day in sorted(joined.items(), key=lambda item: item[1])}
    home = dict(sorted(seen, key=seen.get))
    firsts = {row[:3]: row[3] for row in sorted(past, key=lambda row: -row[3])}
    played = Counter(player for _, _, player in firsts)
    expected = defaultdict(lambda: np.zeros(len(SHARES)))
    for u in players.gather(known.active):
        own = {key[:2]: day for key, day in firsts.items() if key[2] == u}
        faded = {v: sum(2 ** ((day - 10) / 4) for day in contacts[u, v]) for v in players}
        most, squares = max(len(contacts[u, v]) for v in players), sum(x**2 for x in faded.values())
        for (v, server), day in arrived.items():
            if (met := len(contacts[u, v])) and (u, server) not in arrived:
                places = {key[0] for key in own if (*key, v) in firsts}
                ties = (
                    1 / np.count_nonzero(list(faded.values())),
                    faded[v] ** 2 / squares,
                    4 * (met**2 / (played[u] + 2) / (played[v] + 2)) ** 1.5,
                    (len(places) > 1) * (met / (most + 2)) ** 2,
                )
                is_there, newness = home[v] == server, 2 ** ((day - 10) / 4) * (day >= 2)
                lately, news = 2 ** ((seen[v, server] - 10) / 2), day > max(own.values())
                presences = is_there, lately, newness**2, newness * is_there * news
                expected[u, server] += np.outer(ties, presences).ravel()

    signals = SignalSource(known, []).of(known.active)
    keys = zip(
        players.gather(known.active[signals.place]), servers.gather(signals.server), strict=True
    )
    shares = signals.values[:, : len(SHARES)]
    found = {key: row for key, row in zip(keys, shares, strict=True) if row.any()}
    assert found.keys() == expected.keys() != set()
    assert all(np.allclose(found[key], expected[key]) for key in expected)


@pytest.mark.parametrize("seed", range(3))
def test_ranking_equals_scoring_every_server(seed, monkeypatch):
    monkeypatch.setattr(next_server, "_BLOCK", 16)
    known, model = known_on(games.random_rows(seed, 60, 25, 400), 10), some_model(seed)
    ranked, rates = next_server.rank_servers(known, model), dense_rates(known, model)
    best = -np.sort(-rates, axis=1)[:, :3]
    assert np.allclose(np.take_along_axis(rates, ranked.picks["model"], 1), best)
    assert np.allclose(ranked.chances, 1 - np.exp(-best))
    assert ranked.movers == pytest.approx(np.nansum(1 - np.exp(-rates), axis=0), rel=0.03)
    sizes = known.count("players") + 0 * rates
    assert (np.take_along_axis(sizes, ranked.picks["busiest"], 1) == -np.sort(-sizes)[:, :3]).all()


def test_the_loss_is_the_likelihood_of_all_pairs_and_has_the_right_gradient():
    rows, model = games.random_rows(0, 60, 25, 400), some_model(0)
    history, known = history_of(games.matches_of(rows), 200), known_on(rows, 8)
    model.usual_traits[:] = model.appeal_slopes[:] = 0
    outcome, rates = outcome_of(history, known), dense_rates(known, model)
    moved = rates[np.searchsorted(known.active, outcome.player), outcome.server]
    likelihood = np.nansum(np.log(1 - np.exp(-moved)) + moved) - np.nansum(rates)
    prior = 0.1 * (model.weights - np.log(model.weights)).sum() + (model.slopes**2).sum() / 2
    sums = next_server.period_sums(known, outcome, 0)[0]
    point = np.append(np.log(model.weights), model.slopes)
    loss, gradient = next_server._loss(point, sums)
    assert loss == pytest.approx(prior - likelihood)
    slow = approx_fprime(point, lambda x: next_server._loss(x, sums)[0])
    assert gradient == pytest.approx(slow, abs=1e-3)


@pytest.fixture(scope="module")
def game():
    config = GameConfig(players=4000, servers=40, seed=7)
    return games.stored("matches", simulate_tables(config)["matches"])


def tables_of(matches, day):
    replay = Replay(history_of(matches, 200), games.at(day), USUAL, 0)
    latest = replay.latest()
    return next_server_table(latest), arrival_table(latest), replay.backtest


def test_model_beats_the_rules_and_its_probabilities_add_up(game):
    backtest = tables_of(game, 84)[2]
    model, *rules = backtest.hits.values()
    assert model >= 1.2 * max(rules)
    assert backtest.picks_expected == pytest.approx(backtest.picks_right, rel=0.25)
    assert backtest.coverage >= 0.8


def test_later_rows_and_their_order_change_nothing(game):
    early = game.filter(pl.col("time").dt.epoch("us") < games.at(56)).sample(
        fraction=1, shuffle=True, seed=1
    )
    whole, cut = tables_of(game, 56), tables_of(early, 56)
    assert early["server_id"].n_unique() < game["server_id"].n_unique()
    # Servers that open later have a number in one history only, which changes the order of sums.
    assert_frame_equal(whole[0], cut[0])
    assert_frame_equal(whole[1], cut[1])


def test_the_backtest_is_the_forecast_of_a_horizon_ago(game):
    history, backtest = history_of(game, 200), tables_of(game, 56)[2]
    earlier = Replay(history, games.at(42), USUAL, 0).latest()
    outcome = outcome_of(history, earlier.known)
    assert judge(earlier.known, earlier.ranking, earlier.arrivals, outcome) == backtest


@pytest.mark.parametrize("error", [0.05, 0.6])
def test_intervals_learn_their_width_from_past_errors(error):
    random = np.random.default_rng(0)
    means = np.exp(random.uniform(3, 6, 600))
    past, coming = random.poisson(means * random.gamma(error**-2, error**2, (2, 600)))
    low, high = interval(means, means > 0, [(means, past)])
    assert np.mean((low <= coming) & (coming <= high)) == pytest.approx(0.9, abs=0.04)


def test_outsiders_are_put_down_to_the_count_that_explains_them():
    sizes = np.random.default_rng(0).gamma(1, 50, (200, 3))
    weights = counts.count_weights([sizes], [np.round(2 * sizes[:, 1])])
    assert weights == pytest.approx([0, 2, 0], abs=0.02)


def test_failover_shares_out_every_player_by_their_chances():
    rows = games.lobbies(
        ("a", 3, "u v"), ("a", 4, "u"), ("b", 5, "u"), ("c", 6, "v w"), ("d", 6, "w")
    )
    known, model = known_on(rows, 10), some_model(0)
    without = replace(known, is_closed=np.arange(4) == 0)
    chances = np.nan_to_num(1 - np.exp(-dense_rates(without, model)[:2]))
    chances[0, 1] = chances[1, 2] = 1 - np.exp(-1 / 2)
    shares = (chances / chances.sum(axis=1, keepdims=True))[:, 1:]
    table = Displacement(known, model, ServerPlan((0,))).destinations(np.ones(2)).sort("server_id")
    assert table["server_id"].to_list() == ["b", "c", "d"]
    assert (table["players"].sum(), table["matches"].sum()) == pytest.approx((2, 3))
    assert table["players"].to_numpy() == pytest.approx(shares.sum(axis=0), abs=0.03)


def test_any_thread_count_gives_the_same_bits(game, monkeypatch):
    monkeypatch.setattr(next_server, "_BLOCK", 256)
    results = []
    for threads in 1, 3:
        monkeypatch.setattr(jit, "thread_count", lambda count=threads: count)
        results.append([table.rows() for table in tables_of(game, 28)[:2]])
    assert results[0] == results[1]
