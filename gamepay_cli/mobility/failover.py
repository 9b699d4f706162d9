"""A scenario, not a forecast: where a server's players would go if it closed.

Each of them chooses among the other servers in proportion to how likely they were to play there
in the next horizon anyway: by the model for a new server, and by their own matches in the window
for one that they know. Nobody is assumed to quit, and no server to be full.
"""

import numpy as np
import polars as pl

from gamepay_cli.mobility.history import NO_SERVER, Floats, Longs, totals
from gamepay_cli.mobility.next_server import NextServerModel
from gamepay_cli.mobility.ranking import not_yet_visited
from gamepay_cli.mobility.signals import SignalSource
from gamepay_cli.mobility.situation import Situation


def failover_table(situation: Situation, model: NextServerModel, closed: int) -> pl.DataFrame:
    """For each other server, its part of the players and matches of the closed one's window."""
    history, visits = situation.history, situation.history.visits
    matches = _window_matches(situation)
    is_displaced = (visits.server == closed) & (matches > 0)
    players, load = visits.player[is_displaced], matches[is_displaced]
    restlessness = model.restlessness(situation.traits[np.searchsorted(situation.active, players)])
    attraction, signals = model.attraction(situation), SignalSource(situation, []).of(players)

    theirs = np.flatnonzero(np.isin(visits.player, players))
    owner, familiar = np.searchsorted(players, visits.player[theirs]), visits.server[theirs]
    habit = -np.expm1(-matches[theirs] * (situation.timing.horizon / situation.timing.window))
    own, common = restlessness[signals.place], attraction[signals.server]
    lure = -np.expm1(-own * (model.pull(signals) + common)) - own * common
    place, server = (
        np.concatenate([owner, signals.place]),
        np.concatenate([familiar, signals.server]),
    )
    listed = np.append(habit * (familiar != closed), lure)
    unvisited = attraction.sum() - totals(owner, attraction[familiar], len(players))
    total = totals(place, listed, len(players)) + restlessness * unvisited
    is_open = situation.is_known & (np.arange(history.server_count) != closed)
    by_size = (situation.count("players") + 1) * is_open
    by_size /= max(by_size.sum(), 1)

    def spread(amounts: Floats) -> Floats:
        """A player with no other server in sight goes by size."""
        has_choice = total > 1e-12
        each = amounts / np.where(has_choice, total, np.inf)
        chosen = totals(server, listed * each[place], history.server_count)
        chosen += attraction * not_yet_visited(situation, players, restlessness * each)
        return np.asarray(chosen.clip(min=0) + by_size * amounts[~has_choice].sum())

    moved = spread(np.ones(len(players)))
    columns = {
        "server_id": history.server_ids,
        "players": moved,
        "share": moved / max(len(players), 1),
        "matches": spread(load.astype(np.float64)),
        "players_now": situation.count("players").astype(np.int64),
    }
    table = pl.DataFrame(columns).filter(is_open & (moved > 0))
    return table.sort(-pl.col("players"), "server_id")


def _window_matches(situation: Situation) -> Longs:
    """For each visit, the player's matches on that server in the window."""
    rows, visits = situation.history.rows, situation.history.visits
    recent = visits.sequence[
        rows.time[rows.by_player] >= situation.cutoff - situation.timing.window
    ]
    return np.bincount(recent[recent != NO_SERVER], minlength=len(visits.player))
