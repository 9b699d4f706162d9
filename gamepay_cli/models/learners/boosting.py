"""Ensembles of trees: gradient boosting, and scikit-learn's random forests to compare it with.

In boosting, each tree is a Newton step on what those before it left over.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from gamepay_cli.graph.csr import Array
from gamepay_cli.models.encoding import Codes
from gamepay_cli.models.learners.members import (
    Examples,
    Fitted,
    Member,
    Trial,
    base_log_odds,
    log_loss_slopes,
    relevelled_log_loss,
)
from gamepay_cli.models.learners.trees import Grower, Shape, Trees, by_field, leaf
from gamepay_cli.settings import Settings

Rows = tuple[Codes, Array]
"""Codes, and what is to be predicted from them."""
Slopes = Callable[[Array], tuple[Array, Array]]
"""From the rows' scores: each one's residual and curvature."""

_ROWS_FOR_A_SHORT_SEARCH = 20_000
_ROWS_THAT_NEED_NO_SEARCH = 60_000
_MOST_TREES = 1500
_MORE_FOR_ALL_ROWS = 1.15
"""A fit to all rows takes so many times the trees at which a fit to the earlier ones stopped."""
_FEWEST_FIELDS = 8
"""For a tree. One that saw a share of very few would find no interaction."""


@dataclass(frozen=True)
class Boosting:
    shape: Shape
    rate: float
    field_share: float = 0.3
    seed: int = 0

    def trees(self, codes: Codes, scores: Array, slopes: Slopes) -> Iterator[Array]:
        """Tree after tree from these scores on, until no split of any field gains enough."""
        grower, random = Grower(codes, self.shape), np.random.default_rng(self.seed)
        count = max(_FEWEST_FIELDS, round(self.field_share * codes.shape[1]))
        while True:
            fields = np.sort(random.permutation(codes.shape[1])[:count])
            tree, steps = grower.grow(*slopes(scores), fields)
            scores = scores + np.float32(self.rate) * steps
            tree[:, -1] *= self.rate
            yield tree
            if len(tree) == 1 and count >= codes.shape[1]:
                return

    def fixed(self, codes: Codes, level: float, slopes: Slopes, count: int) -> Trees:
        grown = self.trees(codes, np.full(len(codes), level, np.float32), slopes)
        return Trees.of([leaf(level), *islice(grown, count)])

    def stopped(
        self, grown: Iterator[Array], held: Codes, scores: Array, loss: Callable[[Array], float]
    ) -> list[Array]:
        """The trees up to the one after which the held-out rows' loss was least."""
        trees, losses, best, columns = [], [], 0, by_field(held)
        for tree in islice(grown, _MOST_TREES):
            trees.append(tree)
            scores = scores + Trees.of([tree], self.shape.depth).predict_by_field(columns)
            losses.append(loss(scores))
            best = len(trees) - 1 if losses[-1] < losses[best] else best
            if len(trees) - best > 1.5 / self.rate:
                break
        return trees[: best + 1]


def boosting_trials(settings: Settings, codes: Codes) -> list[Trial]:
    sizes = (4, 24) if len(codes) <= _ROWS_THAT_NEED_NO_SEARCH else (24,)
    return [_trial("gbdt", leaves, len(codes), settings.seed) for leaves in sizes]


def shallow_trial(settings: Settings, codes: Codes) -> Trial:
    """Small trees, which err in other places than a regression does when a game changes."""
    return _trial("shallow_gbdt", 6, len(codes), settings.seed)


def correcting_trial(settings: Settings, codes: Codes) -> Trial:
    """Trees that only add to a regression, which is better at smooth effects."""
    return _trial("logistic+gbdt", 8, len(codes), settings.seed)


def correcting_trees(start: Member, train: Rows, held: Rows | int, seed: int) -> Trees:
    """Trees for what a regression of numbers leaves over: so many, or as held-out rows allow."""
    boosting, ones = Boosting(Shape(6), 0.08, seed=seed), np.ones(len(train[1]))
    grown = boosting.trees(train[0], start.predict(train[0]), lambda x: (train[1] - x, ones))
    if isinstance(held, int):
        return Trees.of(islice(grown, held))

    def loss(scores: Array) -> float:
        return float((held[1] - scores).var())

    return Trees.of(boosting.stopped(grown, held[0], start.predict(held[0]), loss))


def counting_trees(codes: Codes, counts: Array, fields: list[int], seed: int) -> Trees:
    """Trees on some of the fields that give the logarithm of an expected count."""

    def slopes(scores: Array) -> tuple[Array, Array]:
        """Twice the true curvature, since a whole step overshoots where little is expected."""
        expected = np.exp(scores)
        return counts - expected, 2 * expected

    boosting = Boosting(Shape(16, depth=6, least_rows=100), 0.2, 0.5, seed)
    trees = boosting.fixed(codes.take(fields, 1), float(np.log(counts.mean())), slopes, 60)
    return replace(trees, fields=np.array(fields, np.uint32)[trees.fields])


def _trial(family: str, leaves: int, rows: int, seed: int) -> Trial:
    rate = 0.05 * (1 + (rows > _ROWS_FOR_A_SHORT_SEARCH) + (rows > _ROWS_THAT_NEED_NO_SEARCH))
    shape = Shape(leaves, least_rows=min(200, max(20, rows // 400)))
    choices = {"num_leaves": leaves, "learning_rate": round(rate, 2)}
    return Trial(family, choices, partial(_fit_labels, Boosting(shape, rate, seed=seed)))


def _fit_labels(boosting: Boosting, train: Examples, held: Examples) -> Fitted:
    labels, first = train.labels, train.start
    level = 0.0 if first else base_log_odds(labels)

    def start(codes: Codes) -> Array:
        return first.predict(codes) if first else np.full(len(codes), level, np.float32)

    grown = boosting.trees(train.codes, start(train.codes), partial(log_loss_slopes, labels))
    if train.steps:
        trees = list(islice(grown, round(_MORE_FOR_ALL_ROWS * train.steps)))
    else:
        loss = partial(relevelled_log_loss, held.labels)
        trees = boosting.stopped(grown, held.codes, start(held.codes), loss)
    return Fitted(Trees.of([leaf(level), *trees]), len(trees), first.parts if first else ())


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
