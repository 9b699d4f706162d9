"""How a model performs beside the simple rules, at one cut-off or several, and the verdict on it.

The players come as a frame with `player_id`, `outcome`, `score`, `probability` and a column for
each rule. An outcome is true or false, or an amount; amounts come with `EXPECTED_AMOUNT`. A player
may have several rows, which then count as one cluster in every interval. So do the players of one
`circle`, where that column is there: friends often share an outcome.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import polars as pl

from gamepay_cli.evaluation import amounts
from gamepay_cli.evaluation.metrics import Labels, Ranking, Scores, ratio
from gamepay_cli.evaluation.uncertainty import Estimate, Gain, Interval, Statistic, auc_statistic
from gamepay_cli.results import FLATTENED
from gamepay_cli.schemas import EXPECTED_AMOUNT, RULE_PREFIX

ENOUGH_TO_JUDGE = 20
_TOP_PERCENT = 1
CIRCLE = "circle"
_UNITS = {"auc": "AUC", "gini": "Gini with whales capped"}
Measure = Callable[[pl.DataFrame, str], Statistic]
"""Of the ranking by one column."""


@dataclass(frozen=True)
class Words:
    """How a target speaks of the players whose label is true."""

    positives: str
    """A plural noun, such as "leavers"."""
    did: str
    """What they did, such as "left"."""
    do: str
    """The same in the present, such as "leave"."""
    key: str = "positives"
    """Their name in JSON."""


@dataclass(frozen=True)
class Verdict:
    verdict: Literal["beats_rules", "loses_to_rules", "unclear", "too_few"]
    verdict_text: str
    best_rule: str | None


def verdict(
    labels: Labels,
    leads: Mapping[str, Estimate],
    words: Words,
    measure: str,
    top_leads: Mapping[str, Estimate] | None = None,
) -> Verdict:
    """Judge a model by its `leads` over each rule, in the whole ranking and at its top."""
    if text := too_few(labels, words):
        return Verdict("too_few", f"{text} `evaluate --rolling N` pools more periods.", None)
    best = min(leads, key=lambda name: leads[name].value)
    side, text = judged(leads[best], measure, f'the best simple rule, "{best.replace("_", " ")}"')
    if side < 0:
        return Verdict("loses_to_rules", f"{text} Use the rule.", best)
    for name, lead in (top_leads or {}).items():
        if lead.interval[1] < 0:
            text += (
                f' But the top {_TOP_PERCENT}% of "{name.replace("_", " ")}" holds clearly more '
                f"{words.positives}: use that rule for a short list."
            )
            return Verdict("unclear", text, name)
    return Verdict("beats_rules" if side else "unclear", text, best)


def too_few(labels: Labels, words: Words) -> str | None:
    positives = int(labels.sum())
    if min(positives, len(labels) - positives) >= ENOUGH_TO_JUDGE:
        return None
    return (
        f"Too few to judge: {positives:,} of {len(labels):,} candidates {words.did}, and at least "
        f"{ENOUGH_TO_JUDGE} who did and {ENOUGH_TO_JUDGE} who did not are needed."
    )


def judged(lead: Estimate, measure: str, rival: str) -> tuple[int, str]:
    """1 for a clear win, -1 for a clear loss and otherwise 0, with the sentence that says so."""
    low, high = lead.interval
    size = f"{lead.value:+.3f} {_UNITS[measure]}, 95% interval {low:+.3f} to {high:+.3f}"
    if low > 0:
        return 1, f"The model clearly beats {rival} ({size})."
    if high < 0:
        return -1, f"The model loses to {rival} ({size})."
    if low == high == 0:
        return 0, f"The model ranks just like {rival}."
    return 0, f"The model does not clearly beat {rival} ({size})."


@dataclass(frozen=True)
class Money:
    gini: float
    gini_interval: Interval
    top_share: float
    revenue: amounts.Revenue


@dataclass(frozen=True)
class Performance:
    """A model's measures, its gains over the rules, and the verdict on them."""

    candidates: int
    positives: int
    expected_positives: float
    auc: float
    auc_interval: Interval
    top_tenth_lift: float
    measure: str
    """What the verdict goes by: `auc`, or `gini` with whales capped."""
    compared: Mapping[str, float]
    """That measure, for the model and for each rule."""
    gains: Mapping[str, Gain]
    money: Money | None = field(metadata=FLATTENED)
    verdict: Verdict = field(metadata=FLATTENED)


def labels_of(players: pl.DataFrame) -> Labels:
    return players["outcome"].to_numpy() > 0


def has_amounts(players: pl.DataFrame) -> bool:
    return players["outcome"].dtype != pl.Boolean


def rules_of(players: pl.DataFrame) -> dict[str, str]:
    """Each rule's name and column."""
    columns = (name for name in players.columns if name.startswith(RULE_PREFIX))
    return {column.removeprefix(RULE_PREFIX): column for column in columns}


def by_auc(players: pl.DataFrame, column: str) -> Statistic:
    return auc_statistic(labels_of(players), players[column].to_numpy())


def by_gini(players: pl.DataFrame, column: str) -> Statistic:
    return amounts.gini_statistic(players["outcome"].to_numpy(), players[column].to_numpy())


def by_capped_gini(players: pl.DataFrame, column: str) -> Statistic:
    spent = amounts.capped(players["outcome"].to_numpy())
    return amounts.gini_statistic(spent, players[column].to_numpy())


def by_top(players: pl.DataFrame, column: str) -> Statistic:
    """The share of the positives that the top of the list holds. A tie counts in part."""
    labels, scores = labels_of(players), players[column].to_numpy()
    if not labels.any():
        return Statistic(math.nan, np.zeros(len(labels)))
    count = math.ceil(len(scores) * _TOP_PERCENT / 100)
    last = np.partition(scores, -count)[-count]
    is_above, is_tied = scores > last, scores == last
    held = labels * (is_above + is_tied * (count - is_above.sum()) / is_tied.sum())
    share = float(held.sum() / labels.sum())
    return Statistic(share, (held - share * labels) / labels.sum())


def deciding_measure(players: pl.DataFrame) -> tuple[str, Measure]:
    return ("gini", by_capped_gini) if has_amounts(players) else ("auc", by_auc)


def performance(cutoffs: Sequence[pl.DataFrame], words: Words) -> Performance:
    """Measure a model. Players rank within their cut-off, which weighs as its positives do."""
    everyone = pl.concat(cutoffs)
    labels, cluster_ids = labels_of(everyone), cluster_ids_of(everyone)
    name, measure = deciding_measure(everyone)
    model = _pooled(cutoffs, measure, "score")
    rules = {rule: _pooled(cutoffs, measure, c) for rule, c in rules_of(everyone).items()}
    leads = {rule: (model - rival).estimate(cluster_ids) for rule, rival in rules.items()}
    top = _pooled(cutoffs, by_top, "score")
    top_leads = {
        rule: (top - _pooled(cutoffs, by_top, column)).estimate(cluster_ids)
        for rule, column in rules_of(everyone).items()
        if measure is by_auc
    }
    auc = (model if measure is by_auc else _pooled(cutoffs, by_auc, "score")).estimate(cluster_ids)
    return Performance(
        candidates=everyone.height,
        positives=int(labels.sum()),
        expected_positives=float(everyone["probability"].to_numpy().sum(dtype=float)),
        auc=auc.value,
        auc_interval=_within(auc, 0, 1),
        top_tenth_lift=10 * _held_by_top(cutoffs, labels_of, 10),
        measure=name,
        compared={"model": model.value, **{rule: rules[rule].value for rule in rules}},
        gains={rule: Gain.of(lead, name) for rule, lead in leads.items()},
        money=_money(cutoffs, everyone, cluster_ids) if has_amounts(everyone) else None,
        verdict=verdict(labels, leads, words, name, top_leads),
    )


def cluster_ids_of(players: pl.DataFrame) -> Scores | None:
    """A number for each row's circle or player, where some have several rows."""
    ids = players["player_id"].hash()
    if CIRCLE in players:  # Circles change between cut-offs, and a player stays in their first.
        ids = players.select(pl.col(CIRCLE).first().over(ids)).to_series()
    return None if ids.n_unique() == len(ids) else ids.rank("dense").to_numpy()


def _pooled(cutoffs: Sequence[pl.DataFrame], measure: Measure, column: str) -> Statistic:
    parts = [measure(players, column) for players in cutoffs]
    return Statistic.mean_of(parts, [int(labels_of(players).sum()) for players in cutoffs])


def _money(
    cutoffs: Sequence[pl.DataFrame], everyone: pl.DataFrame, cluster_ids: Scores | None
) -> Money:
    gini = _pooled(cutoffs, by_gini, "score").estimate(cluster_ids)
    share = _held_by_top(cutoffs, lambda players: players["outcome"].to_numpy(), 1, whole=True)
    rows = np.arange(everyone.height) if cluster_ids is None else cluster_ids
    columns = (everyone[name].to_numpy() for name in ("outcome", EXPECTED_AMOUNT))
    spent, expected = (np.bincount(rows, values).astype(float) for values in columns)
    return Money(gini.value, _within(gini, -1, 1), share, amounts.revenue(spent, expected))


def _held_by_top(
    cutoffs: Sequence[pl.DataFrame],
    values: Callable[[pl.DataFrame], Scores],
    percent: int,
    whole: bool = False,
) -> float:
    """The share of some values that each cut-off's best players hold; `whole` splits no player."""
    held = total = 0.0
    for players in cutoffs:
        ranking = Ranking.of(values(players), players["score"].to_numpy())
        count = players.height * percent / 100
        held += np.interp(math.ceil(count) if whole else count, ranking.taken, ranking.found)
        total += ranking.found[-1]
    return ratio(held, total)


def _within(estimate: Estimate, least: float, most: float) -> Interval:
    low, high = np.clip(estimate.interval, least, most)
    return float(low), float(high)
