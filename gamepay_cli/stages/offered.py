"""Whose labels an offer may have changed, and who stands in for them."""

from collections import defaultdict
from datetime import date

import polars as pl

from gamepay_cli.campaigns.stand_ins import StandIns, stand_ins
from gamepay_cli.periods import midnight, shift
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.campaigns import offer_days, rounds_during
from gamepay_cli.workspace.workspace import Workspace


def stand_ins_at(workspace: Workspace, as_of: date, horizon: int, ids: pl.Series) -> StandIns:
    """For a cut-off's candidates, by the offers that acted on any day of its horizon."""
    end, found = shift(as_of, horizon), defaultdict(list)
    for round_ in rounds_during(workspace, as_of, end, workspace.stages.find):
        members = round_.frame("members", ["player_id", "held_out", "start"])
        over = pl.col("start") + pl.duration(days=offer_days(round_))
        acting = members.filter(pl.col("start") < midnight(end), over > midnight(as_of))
        is_late = pl.col("start") >= midnight(shift(as_of, 1))
        found[layout.round_of(round_.recipe.name)[0]].append(acting.with_columns(is_late=is_late))
    campaigns = [(name, rows) for name in found if len(rows := pl.concat(found[name]))]
    return stand_ins(ids, dict(sorted(campaigns, key=lambda x: x[1]["start"].sort()[0])))


def without_offers(
    workspace: Workspace, as_of: date, horizon: int, players: pl.DataFrame
) -> tuple[pl.DataFrame, StandIns]:
    """The rows to judge, of `player_id`, `outcome`, `score` and more, in order of id.

    Those who had an offer are left out, and the holdout's rows are repeated in their place.
    """
    players = players.sort("player_id")
    outcomes, scores = (column.to_numpy() for column in players["outcome", "score"])
    clean = stand_ins_at(workspace, as_of, horizon, players["player_id"])
    clean = clean.unless_too_few(outcomes > 0)
    return players[clean.rows(outcomes, scores)] if clean.offered else players, clean
