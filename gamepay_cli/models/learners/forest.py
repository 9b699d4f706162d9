"""Random forests, which scikit-learn grows."""

from functools import partial
from typing import Any

import numpy as np

from gamepay_cli.graph.csr import Array
from gamepay_cli.models.encoding import Codes
from gamepay_cli.models.learners.members import Examples, Fitted, Trial
from gamepay_cli.models.learners.trees import Trees
from gamepay_cli.settings import Settings


def forest_trials(settings: Settings, _codes: Codes) -> list[Trial]:
    return [
        Trial("forest", {"min_samples_leaf": size}, partial(_grow_forest, size, settings.seed))
        for size in (5, 25)
    ]


def _grow_forest(leaf_size: int, seed: int, train: Examples, _held: Examples) -> Fitted:
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(
        100,
        criterion="entropy",
        max_depth=16,
        min_samples_leaf=leaf_size,
        max_samples=min(len(train.labels), 100_000),
        random_state=seed,
    )
    return Fitted(from_forest(forest.fit(train.codes, train.labels)))


def from_forest(forest: Any) -> Trees:
    def nodes(tree: Any) -> Array:
        shares = tree.value[:, 0, 1] / forest.n_estimators
        columns = tree.feature, tree.threshold, tree.children_left, tree.children_right, shares
        return np.column_stack(columns)

    return Trees.of(nodes(estimator.tree_) for estimator in forest.estimators_)
