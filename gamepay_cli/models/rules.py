"""The simple rules that a model has to beat. A higher score is a better prospect."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

RULE_PREFIX = "rule:"
RULE_COLUMNS = {
    "most_active": ("login_days", "events", "matches_played"),
    "most_recent": ("recency",),
}


def rule_scores(features: pl.DataFrame) -> dict[str, NDArray[np.float64]]:
    """The scores of each rule whose columns are there.

    "Most active", the paper's prior strategy, ranks by days played and then by events and matches.
    """
    volume = (pl.col("events") + pl.col("matches_played")).cast(pl.Float64)
    rules = {
        "most_active": pl.col("login_days") + volume / (volume + 1),
        "most_recent": -pl.col("recency").cast(pl.Float64),
    }
    return {
        name: features.select(rule).to_series().to_numpy()
        for name, rule in rules.items()
        if set(RULE_COLUMNS[name]) <= set(features.columns)
    }


def with_rules(features: pl.DataFrame) -> pl.DataFrame:
    """The features and a column for each rule, so that a blend can use the rules."""
    scores = rule_scores(features)
    return features.with_columns(pl.Series(RULE_PREFIX + name, scores[name]) for name in scores)
