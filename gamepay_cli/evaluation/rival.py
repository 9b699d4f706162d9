"""The model against someone else's scores for the same players."""

from dataclasses import dataclass, field

import polars as pl

from gamepay_cli.errors import DataError
from gamepay_cli.evaluation.standing import (
    by_auc,
    by_gini,
    deciding_measure,
    has_amounts,
    labels_of,
    witnesses_of,
)
from gamepay_cli.evaluation.uncertainty import Gain
from gamepay_cli.evaluation.verdict import Words, judged, too_few
from gamepay_cli.plurals import counted
from gamepay_cli.results import FLATTENED, OPTIONAL

_VERDICTS = {1: "model_wins", -1: "model_loses", 0: "unclear"}


@dataclass(frozen=True)
class RivalTest:
    """Everything is measured on the candidates who have both scores."""

    candidates: int
    positives: int
    missing: int
    """Candidates whom the rival did not score."""
    auc: float
    """The rival's. Gains are the model's lead over it."""
    model_auc: float
    gain: Gain = field(metadata=FLATTENED)
    verdict: str
    verdict_text: str
    gini: float | None = field(default=None, metadata=OPTIONAL)
    model_gini: float | None = field(default=None, metadata=OPTIONAL)
    gini_test: Gain | None = field(default=None, metadata=OPTIONAL)


def against(players: pl.DataFrame, rival: pl.DataFrame, words: Words) -> RivalTest:
    """`rival` has one `score` for each of its `player_id`s."""
    both = players.join(rival.rename({"score": "rival"}), "player_id", maintain_order="left")
    if both.is_empty():
        raise DataError(
            f"None of the {counted(rival.height, 'player')} in --against is among the backtest's "
            f"{counted(players.height, 'candidate')}, whose ids look like "
            f"{players['player_id'][0]!r}."
        )
    labels, witnesses, is_money = labels_of(both), witnesses_of(both), has_amounts(both)
    name, measure = deciding_measure(both)
    ours, theirs = by_auc(both, "score"), by_auc(both, "rival")
    lead = (measure(both, "score") - measure(both, "rival")).estimate(witnesses)
    side, text = judged(lead, name, "your own score")
    scarce = too_few(labels, words)
    return RivalTest(
        candidates=both.height,
        positives=int(labels.sum()),
        missing=players.height - both.height,
        auc=theirs.value,
        model_auc=ours.value,
        gain=Gain.of((ours - theirs).estimate(witnesses)),
        verdict="too_few" if scarce else _VERDICTS[side],
        verdict_text=scarce or text,
        gini=by_gini(both, "rival").value if is_money else None,
        model_gini=by_gini(both, "score").value if is_money else None,
        gini_test=Gain.of(lead, name) if is_money else None,
    )
