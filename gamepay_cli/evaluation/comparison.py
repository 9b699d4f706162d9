"""Several methods on the same players, as in the paper's Tables 2 and 3."""

from collections.abc import Mapping
from typing import Any

from gamepay_cli.evaluation.backtest import described
from gamepay_cli.evaluation.metrics import Labels, Ranking, Scores
from gamepay_cli.evaluation.uncertainty import auc_gain, bootstrap_intervals

Method = tuple[Scores, float]
"""Scores, and the threshold from which a player is called a new payer."""


def against(labels: Labels, method: Method, reference: Method) -> dict[str, Any]:
    """A method's four measures, and the paired test of its AUC against a reference's."""
    ranking = Ranking.of(labels, method[0])
    called = ranking.of_top(ranking.count_from(method[1]))
    return {
        "auc": ranking.auc,
        **{name: called[name] for name in ("recall", "precision", "f1")},
        **described(auc_gain(labels, method[0], reference[0])),
    }


def compared(
    labels: Labels, methods: Mapping[str, Method], reference: str, seed: int
) -> list[dict[str, Any]]:
    """A row for each method, with bootstrap intervals."""
    intervals = bootstrap_intervals(labels, methods, seed)
    return [
        {
            "method": name,
            **against(labels, method, methods[reference]),
            "intervals": intervals[name],
        }
        for name, method in methods.items()
    ]
