"""What a campaign's split depended on, from what the workspace knows of its members."""

from collections.abc import Collection
from datetime import date

import numpy as np
import polars as pl

from gamepay_cli.campaigns import GROUPS
from gamepay_cli.campaigns.readout import RatioCheck, ratio_check
from gamepay_cli.campaigns.selection import numbered
from gamepay_cli.campaigns.statistics import Integers
from gamepay_cli.campaigns.strata import Balance, Split, by_entry
from gamepay_cli.engine.rounds import rows_before_start
from gamepay_cli.errors import DataError
from gamepay_cli.evaluation.segments import audience_columns
from gamepay_cli.features.attributes import attributes_at, typed
from gamepay_cli.periods import shift
from gamepay_cli.tasks.labels import Periods
from gamepay_cli.workspace.campaigns import Round
from gamepay_cli.workspace.tables import Tables

_RECENT_DAYS = 28


def split_of(
    tables: Tables,
    round_: Round,
    players: pl.DataFrame,
    fixed: Collection[str],
    ignored: Collection[str],
) -> Split:
    """The strata of the rows of `member_outcomes`. Only an import's draw can have been unfair."""
    days = players["start"].dt.convert_time_zone(round_.terms.timezone).dt.date()
    groups = players["groups"].list.sort().list.join("+")
    split = by_entry(numbered(days), numbered(2 * groups.rank("dense") + players["held_out"]))
    arm = _arms(players)
    if not (round_.is_imported and arm.any()):
        return split
    first, balance = days.sort()[0], Balance(arm, players["unit"].is_first_distinct().to_numpy())
    rows = rows_before_start(tables.read("players"), players)
    starts = rows.select("player_id").join(players, "player_id", maintain_order="left")["start"]
    is_late = (rows["known_at"] > starts).fill_null(False)
    before, later = _behaviour(tables, players, first), dict[str, pl.Series]()
    for text in attributes_at(rows, players["player_id"]):
        is_fixed = text.name in fixed or audience_columns([text.name])
        is_early = is_fixed or not (is_late & rows[text.name].is_not_null()).any()
        if text.ne_missing(players["groups"].list.first()).any():
            (before if is_early else later)[text.name] = typed(text, first)
    before, later = ({x: each[x] for x in each if x not in ignored} for each in (before, later))
    split = balance.refined(split, before)
    did = np.where(players["paid"], 0, 1 + players["converted"].to_numpy())
    for name in balance.doubtful(split, later, did):
        raise DataError(
            f"The groups of campaign {round_.campaign} differ in {name}, which was loaded after it "
            f"began. If the split depended on it, add --fixed {name} to compare like with like. If "
            f"the offer changed it, add --ignore-attribute {name}."
        )
    return split


def check_sizes(members: pl.DataFrame, round_: Round) -> RatioCheck | None:
    """Of a row for each player and group. None for one side, or for groups that overlap."""
    side = pl.when("held_out").then(pl.lit("held_out")).otherwise(pl.lit("offered"))
    planned = {"offered": 1 - round_.terms.holdout, "held_out": round_.terms.holdout}
    if round_.is_imported:
        side, planned = pl.col("group"), round_.terms.shares
    overlap = round_.is_imported and members["player_id"].is_duplicated().any()
    if overlap or sum(map(bool, planned.values())) < 2:
        return None
    return ratio_check(dict(members.group_by(side).agg(pl.n_unique("unit")).rows()), planned)


def _arms(players: pl.DataFrame) -> Integers:
    """0 for the holdout, or else the first group. Ways of choosing players differ by design."""
    group, held_out = players["groups"].list.first(), players["held_out"]
    if (players["groups"].list.len() > 1).any() or group.is_in(GROUPS).any():
        return numbered(~held_out)
    return numbered(group.set(held_out, ""))


def _behaviour(tables: Tables, players: pl.DataFrame, first: date) -> dict[str, pl.Series]:
    """What each member had paid before their start, and played before the campaign's."""
    start = pl.col("start")
    recent = players.select("player_id", start - pl.duration(days=_RECENT_DAYS), end=start)
    pieces = (
        piece["player_id"].value_counts()
        for table in ("events", "matches")
        for piece in tables.pieces(table, shift(first, -_RECENT_DAYS), first, ["player_id"])
    )
    counts = pl.concat([players["player_id"].value_counts(), *pieces]).group_by("player_id").sum()
    played = players.select("player_id").join(counts, "player_id", maintain_order="left")
    return {
        "paid_before": players["paid_before"],
        "spend_before": pl.Series(Periods(recent).net_spend(tables)),
        "play_before": played["count"],
    }
