"""The examples that a model learns from: a cut-off's candidates, with their labels and rules."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.graph.csr import Graph
from gamepay_cli.schemas import RULE_PREFIX

FEW_POSITIVES = 200
"""With fewer rows of the rarer label, there is very little to learn from."""
_ENOUGH_PLAYERS, _ENOUGH_OF_THE_RARER = 1_000_000, 30_000


@dataclass(frozen=True)
class Counts:
    candidates: int
    positives: int
    offered: int
    """Those whose label is not known."""

    @classmethod
    def of(cls, labels: NDArray[np.bool_], weights: NDArray[np.float64]) -> "Counts":
        return cls(len(labels), int(labels.sum()), int((weights == 0).sum()))


@dataclass(frozen=True)
class Cohort:
    """The candidates of one cut-off. Row i is node i of the graph."""

    ids: pl.Series
    features: pl.DataFrame
    labels: NDArray[np.bool_]
    graph: Graph
    is_labeled: NDArray[np.bool_] | None = None
    """Which labels are known, if not all. The other rows only take part in propagation."""
    weights: NDArray[np.float64] | None = None
    """How many players each labelled row stands for, if not one. Only calibration weighs rows."""
    amounts: NDArray[np.float64] | None = None
    """What each spent, if that is to be predicted too; NaN for a purchase of unknown amount."""
    age: int = field(default=0, kw_only=True)
    """The days from its cut-off to the latest one that the model learns from."""
    days_played: NDArray[np.float32] | None = field(default=None, kw_only=True)
    """On how many days of the horizon each played."""
    hindsight: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    """Attributes that were loaded after the cut-off, each with the most that it may go with the
    labels."""
    warnings: tuple[str, ...] = ()
    """About the labels that are not known."""
    drawn_from: Counts | None = field(default=None, kw_only=True)
    """All of the cut-off's candidates, if these are a sample."""

    @property
    def counts(self) -> Counts:
        return self.drawn_from or Counts.of(self.labels, self.row_weights)

    @property
    def row_weights(self) -> NDArray[np.float64]:
        return np.ones(len(self.ids)) if self.weights is None else self.weights

    def with_columns(self, columns: Collection[str]) -> "Cohort":
        """The cohort with only these of its features, and its rules."""
        kept = [c for c in self.features if c.name in columns or c.name.startswith(RULE_PREFIX)]
        return replace(self, features=pl.DataFrame(kept))

    def like(self, other: "Cohort") -> "Cohort":
        """The cohort with only the features that the other has too, and of the same type."""
        alike = self.features.schema.items() & other.features.schema.items()
        return self.with_columns([name for name, _ in alike])


def enough_rows(
    labels: NDArray[np.bool_], weights: NDArray[np.float64], seed: int
) -> NDArray[np.int64] | None:
    """A random sample of a very large cohort, with more of each label than a learner takes."""
    known = labels[weights > 0]
    rarer = min(int(known.sum()), int((~known).sum()))
    share = max(_ENOUGH_PLAYERS / max(len(labels), 1), _ENOUGH_OF_THE_RARER / max(rarer, 1))
    if share >= 1:
        return None
    return np.flatnonzero(np.random.default_rng(seed).random(len(labels)) < share)


def joined(cohorts: Sequence[Cohort]) -> Cohort:
    """Several cohorts as one, with no graph."""
    ids = pl.concat([cohort.ids for cohort in cohorts])
    table = pl.concat([cohort.features for cohort in cohorts], how="diagonal_relaxed")
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(cohort, name) for cohort in cohorts])
        for name, value in vars(cohorts[0]).items()
        if isinstance(value, np.ndarray)
    }
    first = replace(cohorts[0], warnings=tuple(x for cohort in cohorts for x in cohort.warnings))
    return replace(first, ids=ids, features=table, graph=no_edges(len(ids)), **arrays)


def no_edges(nodes: int) -> Graph:
    return Graph(np.zeros(nodes + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.uint16))


def rule_scores(features: pl.DataFrame) -> dict[str, NDArray[np.float64]]:
    """The scores of each simple rule that a model has to beat, by its name. Higher is better."""
    columns = (column for column in features if column.name.startswith(RULE_PREFIX))
    return {column.name.removeprefix(RULE_PREFIX): column.to_numpy() for column in columns}


def without_rules(features: pl.DataFrame) -> pl.DataFrame:
    return features.drop(RULE_PREFIX + name for name in rule_scores(features))
