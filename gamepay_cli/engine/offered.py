"""Which of a cut-off's labels an offer may have changed, and whose stand in for them."""

from collections import defaultdict
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.campaigns.holdout_weights import (
    LEAST_SHARE,
    NONE_WITHOUT,
    HoldoutWeights,
    censored_weights,
    has_holdout,
    holdout_weights,
)
from gamepay_cli.engine.features import FEATURES, reached
from gamepay_cli.engine.question import Question
from gamepay_cli.errors import DataError
from gamepay_cli.models.cohort import Cohort
from gamepay_cli.periods import midnight, shift
from gamepay_cli.tasks.labels import Periods
from gamepay_cli.workspace.campaigns import Round, offer_days, rounds_during

_FEW_TO_LEARN_FROM = 10
_ENOUGH_KNOWN, _LEAST_KNOWN = 0.5, 0.1
"""Shares of a cut-off's labels. Those whom a wide offer missed are unlike the rest."""
_NO_HOLDOUT = (
    "Campaign {} has no holdout, or too small a one, so what its players would have done without "
    "the offer cannot be known. What they did after it is left out. Give every campaign a "
    "--holdout, or name an import's with --holdout-group."
)


def weights_at(question: Question, as_of: date, ids: pl.Series) -> HoldoutWeights:
    """For a cut-off's candidates, by the offers that acted on any day of its horizon."""
    workspace, end = question.workspace, question.horizon_end(as_of)
    rounds: defaultdict[str, list[Round]] = defaultdict(list)
    for round_ in rounds_during(workspace, as_of, end, workspace.stages.find):
        rounds[round_.campaign].append(round_)
    members = {
        name: pl.concat(_acting(x, as_of, end, ids) for x in rounds[name]) for name in rounds
    }
    names = sorted(
        (x for x in members if len(members[x])), key=lambda x: members[x]["start"].sort()[0]
    )
    blind = [
        x
        for x in names
        if not (has_holdout(members[x], rounds[x][0].terms.holdout) or members[x]["held_out"].all())
    ]
    weights = holdout_weights(ids, {x: members[x] for x in names if x not in blind}).weights
    if not blind:
        return HoldoutWeights(weights)
    offered = pl.concat(members[x] for x in blind).filter(~pl.col("held_out"))
    offered = offered.group_by("player_id").agg(pl.min("start"))
    if share := min(x.terms.lasting_holdout for name in names for x in rounds[name]):
        from gamepay_cli.campaigns.selection import in_lasting_holdout

        # It stands in for everyone, which is worth it unless the offered are fewer.
        if 0 < (lasting := in_lasting_holdout(ids, share)).sum() < offered.height:
            return HoldoutWeights(lasting / lasting.mean())
    starts = ids.to_frame("player_id").join(offered, "player_id", "left", maintain_order="left")
    is_offered = starts["start"].is_not_null().to_numpy()
    weights[is_offered] *= _until_the_offer(question, as_of, starts.filter(is_offered))
    first = min(offered["start"].dt.date().unique(), default=None)
    return HoldoutWeights(weights, tuple(map(_NO_HOLDOUT.format, blind)), unknown_from=first)


def before_wide_offers(question: Question, as_of: date, room: int = 0) -> tuple[date, list[str]]:
    """A cut-off, or an earlier one if most of its players had an offer with no holdout, and why.

    An earlier one needs `room` days of the logs before it, besides a quarter of a window.
    """
    workspace, settings = question.workspace, question.settings
    calendar, day, passed = question.calendar(as_of), as_of, list[HoldoutWeights]()
    first = shift(question.tables.span().start, room - (-settings.window // 4))
    while day == as_of or day >= first:
        rounds = rounds_during(workspace, day, question.horizon_end(day), workspace.stages.find)
        clean = None if all(x.terms.holdout >= LEAST_SHARE for x in rounds) else _at(question, day)
        if not (clean and clean.unknown_from) or clean.weights.mean() >= _ENOUGH_KNOWN:
            return day, list(dict.fromkeys(text for x in passed for text in x.warnings))
        passed.append(clean)
        day = next(calendar.whole_cutoffs(shift(clean.unknown_from, -settings.horizon)), date.min)
    if passed[0].weights.mean() < _LEAST_KNOWN:
        raise DataError(NONE_WITHOUT)
    return as_of, []


def _at(question: Question, as_of: date) -> HoldoutWeights:
    if FEATURES.is_at_hand(question, as_of):
        table = FEATURES.load_reached(question, as_of, ["player_id"])
    else:
        table = reached(question, as_of, FEATURES.at(question, as_of))
    return weights_at(question, as_of, table["player_id"])


def with_enough_labels(cohorts: list[Cohort]) -> list[Cohort]:
    """Weighted cohorts to learn from. The offered count again if too few others are left."""
    weights = np.concatenate([cohort.row_weights for cohort in cohorts])
    labels = np.concatenate([cohort.labels for cohort in cohorts])
    clean = HoldoutWeights(weights).unless_too_few(labels, _FEW_TO_LEARN_FROM)
    if not clean.rescaled:
        return cohorts
    parts = np.split(clean.weights, np.cumsum([len(x.ids) for x in cohorts])[:-1])
    return [
        replace(x, is_labeled=None, weights=part) for x, part in zip(cohorts, parts, strict=True)
    ]


def _acting(round_: Round, as_of: date, end: date, ids: pl.Series) -> pl.DataFrame:
    """Those of the ids for whom a round's offer, sent or withheld, acted in [as_of, end)."""
    members = round_.frame("members", ["player_id", "held_out", "start"])
    over = pl.col("start") + pl.duration(days=offer_days(round_))
    acting = members.filter(pl.col("start") < midnight(end), over > midnight(as_of))
    return acting.filter(pl.col("player_id").is_in(ids.implode()))


def _until_the_offer(question: Question, as_of: date, offered: pl.DataFrame) -> NDArray[np.float64]:
    """Players who were chosen late, perhaps for not having paid yet, count for the days before."""
    target, end = question.target, question.horizon_end(as_of)
    whole = Periods.alike(offered["player_id"], as_of, end)
    early = whole.rows.with_columns(end=offered["start"].clip(midnight(as_of)))
    share = ((early["end"] - early["start"]) / (end - as_of)).to_numpy()
    if not share.any():
        return np.zeros(offered.height)
    before, ever = (
        (target.outcomes(question.tables, periods) > 0) == target.is_wanted
        for periods in (Periods(early), whole)
    )
    return censored_weights(share, before, ever)
