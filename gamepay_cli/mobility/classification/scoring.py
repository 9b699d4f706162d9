"""How well a classifier did, in the terms of the paper's Tables 4 and 5 and its Figure 4."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from gamepay_cli.evaluation.metrics import auc
from gamepay_cli.mobility.history import Codes, Flags, Floats

_JACKKNIFE_GROUPS = 20


@dataclass(frozen=True)
class ClassScores:
    precision: float
    recall: float
    f1: float
    rows: int


@dataclass(frozen=True)
class ClassifierScores:
    model: str
    friendship: bool
    accuracy: float
    auc: float
    classes: dict[str, ClassScores]


@dataclass(frozen=True)
class FeatureGain:
    """What some features add to a model's AUC, with a 95% interval."""

    model: str
    auc_gain: float
    low: float
    high: float
    adds: bool


def score_table(
    labels: Flags, chances: Mapping[tuple[str, bool], Floats], classes: tuple[str, str]
) -> list[ClassifierScores]:
    """A row for always naming the commoner class, then one per model and use of friendship."""
    from sklearn.metrics import precision_recall_fscore_support

    majority, table = np.full(len(labels), float(labels.mean() > 0.5)), []
    for variant, chance in {("majority", False): majority, **chances}.items():
        named = chance > 0.5
        figures = precision_recall_fscore_support(labels, named, zero_division=np.nan)
        per_class = {name: ClassScores(*row) for name, *row in zip(classes, *figures, strict=True)}
        accuracy = float(np.mean(named == labels))
        table.append(ClassifierScores(*variant, accuracy, auc(labels, chance), per_class))
    return table


def auc_gain(
    model: str, labels: Flags, richer: Floats, plainer: Floats, servers: Codes
) -> FeatureGain:
    """How much AUC the richer model gains, with a 95% interval from a jackknife over servers.

    Rows of one server share edges, so they are not independent trials. With few servers the
    interval is wide, and with one there is none.
    """
    from scipy.stats import t

    def gain(kept: Flags) -> float:
        return auc(labels[kept], richer[kept]) - auc(labels[kept], plainer[kept])

    group = np.unique(servers, return_inverse=True)[1] % _JACKKNIFE_GROUPS
    count = int(group.max()) + 1
    estimate = gain(group >= 0)
    error = np.sqrt((count - 1) * np.var([gain(group != left) for left in range(count)]))
    margin = t.ppf(0.975, count - 1) * error
    low, high = estimate - margin, estimate + margin
    return FeatureGain(model, estimate, low, high, bool(low > 0))


def spearman(features: pl.DataFrame, labels: Flags, chances: Floats) -> dict[str, dict[str, float]]:
    """Each feature's rank correlation with the true class and with the predicted chance."""
    from scipy.stats import spearmanr

    def correlation(first: Floats, second: Floats) -> float:
        varies = np.ptp(first) > 0 and np.ptp(second) > 0
        return float(spearmanr(first, second).statistic) if varies else np.nan

    targets = {"truth": labels.astype(np.float64), "predicted": chances}
    return {
        column.name: {name: correlation(column.to_numpy(), y) for name, y in targets.items()}
        for column in features.cast(pl.Float64)
    }
