"""A model's scores beside the simple rules, with a verdict in plain words."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from gamepay_cli.evaluation.curves import calibration, curves
from gamepay_cli.evaluation.metrics import Labels, Ranking, Scores, measures
from gamepay_cli.evaluation.uncertainty import Estimate, auc_estimate, auc_gain

ENOUGH_TO_JUDGE = 20


def backtest(
    labels: Labels,
    scored: pl.DataFrame,
    thresholds: Mapping[str, float],
    rules: Mapping[str, Scores],
) -> tuple[dict[str, Any], pl.DataFrame]:
    """The summary and the curves. A rule flags as many players as the model does."""
    columns = {"model": "score", "before_propagation": "base_score"}
    scores = {name: scored[column].to_numpy() for name, column in columns.items()}
    rankings = {name: Ranking.of(labels, values) for name, values in {**scores, **rules}.items()}
    flagged = {name: rankings[name].count_from(thresholds[c]) for name, c in columns.items()}
    methods = {
        name: measures(ranking, flagged.get(name, flagged["model"]))
        for name, ranking in rankings.items()
    }
    gains = {name: auc_gain(labels, scores["model"], values) for name, values in rules.items()}
    low, high = auc_estimate(labels, scores["model"]).interval
    summary = {
        "candidates": len(labels),
        "new_payers": int(labels.sum()),
        **methods["model"],
        "auc_interval": (max(low, 0.0), min(high, 1.0)),
        "methods": methods,
        "gains": {name: described(gain) for name, gain in gains.items()},
        "calibration": calibration(labels, scored["probability"].to_numpy()),
        **_verdict(labels, gains),
    }
    return summary, curves(rankings)


def described(gain: Estimate) -> dict[str, Any]:
    return {"auc_gain": gain.value, "interval": gain.interval, "p_value": gain.p_value}


def _verdict(labels: Labels, gains: Mapping[str, Estimate]) -> dict[str, Any]:
    payers, others = int(labels.sum()), int((~labels).sum())
    if min(payers, others) < ENOUGH_TO_JUDGE:
        text = (
            f"Too few to judge: {payers:,} of {len(labels):,} candidates became new payers, and "
            f"at least {ENOUGH_TO_JUDGE} who pay and {ENOUGH_TO_JUDGE} who do not are needed. "
            "Try a longer --horizon."
        )
        return {"verdict": "too_few", "verdict_text": text, "best_rule": None}
    best = min(gains, key=lambda name: gains[name].value)
    gain, rule = gains[best], f'the best simple rule, "{best.replace("_", " ")}"'
    size = f"{gain.value:+.3f} AUC, 95% interval {gain.interval[0]:+.3f} to {gain.interval[1]:+.3f}"
    if gain.interval[0] > 0:
        verdict, text = "beats_rules", f"The model clearly beats {rule} ({size})."
    elif gain.interval[1] < 0:
        verdict, text = "loses_to_rules", f"The model loses to {rule} ({size}). Use the rule."
    elif not any(gain.interval):
        verdict, text = "unclear", f"The model ranks the new payers just as {rule}, does."
    else:
        verdict, text = "unclear", f"The model does not clearly beat {rule} ({size})."
    return {"verdict": verdict, "verdict_text": text, "best_rule": best}
