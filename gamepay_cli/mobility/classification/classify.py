"""Fits and tests the classifiers of growth and pace, as in Tables 4 and 5 and Figure 4."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from gamepay_cli.compiled.jit import thread_count
from gamepay_cli.evaluation.metrics import auc
from gamepay_cli.mobility.history import Codes, Floats, Longs, Mask, sampled
from gamepay_cli.progress import track

_JACKKNIFE_GROUPS = 20
FOLDS = 3
TREES = 100
MIN_PER_CLASS = 10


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
    labels: Mask, chances: Mapping[tuple[str, bool], Floats], classes: tuple[str, str]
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
    model: str, labels: Mask, richer: Floats, plainer: Floats, servers: Codes
) -> FeatureGain:
    """How much AUC the richer model gains, with a 95% interval from a jackknife over servers.

    Rows of one server share edges, so they are not independent trials. With few servers the
    interval is wide, and with one there is none.
    """
    from scipy.stats import t

    def gain(kept: Mask) -> float:
        return auc(labels[kept], richer[kept]) - auc(labels[kept], plainer[kept])

    group = np.unique(servers, return_inverse=True)[1] % _JACKKNIFE_GROUPS
    count = int(group.max()) + 1
    estimate = gain(group >= 0)
    error = np.sqrt((count - 1) * np.var([gain(group != left) for left in range(count)]))
    margin = t.ppf(0.975, count - 1) * error
    low, high = estimate - margin, estimate + margin
    return FeatureGain(model, estimate, low, high, bool(low > 0))


def spearman(features: pl.DataFrame, labels: Mask, chances: Floats) -> dict[str, dict[str, float]]:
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


@dataclass(frozen=True)
class LabeledRows:
    """The rows of one task."""

    rows: pl.DataFrame
    """Who each row is, and the label with what it was made from."""
    features: pl.DataFrame
    labels: Mask
    servers: Codes
    units: Longs
    """What the paper splits by: the node or the path. A unit's rows are together and in order."""
    classes: tuple[str, str]
    """The names of False and True."""
    friendship_features: tuple[str, ...]
    paper_test_share: float
    subjects: pl.DataFrame = field(default_factory=pl.DataFrame)
    """Each row's `visit`, the `time` when what is predicted begins, and any `parent` visit."""


@dataclass(frozen=True)
class FitTask:
    """One fit: learn from the rows that are not tested."""

    matrix: Floats
    labels: Mask
    servers: Codes
    units: Longs
    is_test: Mask
    seed: int


@dataclass(frozen=True)
class ClassifierComparison:
    """Tables 4 and 5, Figure 4, and what friendship adds."""

    rows: int
    tested_rows: int
    scores: list[ClassifierScores]
    friendship: list[FeatureGain]
    importances: dict[str, float]
    spearman: dict[str, dict[str, float]]


Classifier = Callable[[FitTask], tuple[Floats, Floats | None]]
"""Gives the tested rows' chances of True, and the columns' importances if it has any."""


def split(examples: LabeledRows, how: str, seed: int) -> list[Mask]:
    """The test sets for a value of `--split`."""
    return (split_as_paper if how == "paper" else split_by_server)(examples, seed)


def split_by_server(examples: LabeledRows, seed: int) -> list[Mask]:
    """Test sets that hold each server once. The largest are dealt first, to even them out."""
    _, server, sizes = np.unique(examples.servers, return_inverse=True, return_counts=True)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    fold, filled = np.empty(len(sizes), np.int64), np.zeros(FOLDS, np.int64)
    for dealt in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        fold[dealt] = filled.argmin()
        filled[fold[dealt]] += sizes[dealt]
    return [fold[server] == number for number in np.flatnonzero(filled)]


def split_as_paper(examples: LabeledRows, seed: int) -> list[Mask]:
    """One test set of random nodes or paths."""
    units = np.unique(examples.units)
    tested = units[sampled(len(units), round(examples.paper_test_share * len(units)), seed)]
    return [np.isin(examples.units, tested)]


def shortfall(examples: LabeledRows, tests: list[Mask]) -> str | None:
    """Why these examples cannot be learned from and tested, if so."""
    counts = np.bincount(examples.labels, minlength=2)
    if counts.min() < MIN_PER_CLASS:
        found = " and ".join(
            f"{n:,} {name}" for n, name in zip(counts, examples.classes, strict=True)
        )
        return f"there are {found} nodes, and {MIN_PER_CLASS} of each are needed"
    if any(test.all() for test in tests):
        return "all examples are on one server, which leaves none to test on (see --split)"
    learned = [examples.labels[~test] for test in tests]
    if any(len(np.unique(side)) < 2 for side in (*learned, examples.labels[np.any(tests, axis=0)])):
        return "the split leaves only one class on one side"
    return None


def forest(trial: FitTask) -> tuple[Floats, Floats]:
    from sklearn.ensemble import RandomForestClassifier

    model = RandomForestClassifier(
        TREES, min_samples_leaf=5, random_state=trial.seed, n_jobs=thread_count()
    )
    model.fit(trial.matrix[~trial.is_test], trial.labels[~trial.is_test])
    model.n_jobs = 1  # Threads would add up the trees' votes in any order.
    return model.predict_proba(trial.matrix[trial.is_test])[:, 1], model.feature_importances_


def lstm(trial: FitTask) -> tuple[Floats, None]:
    """Stops training by the last fifth of the training paths, in order of server."""
    from gamepay_cli.mobility.classification.lstm import late_chances

    order = trial.servers.astype(np.int64) << 32 | trial.units
    last_learned = np.quantile(order[~trial.is_test], 0.8, method="lower")
    is_check = ~trial.is_test & (order > last_learned)
    sides = ~trial.is_test & ~is_check, is_check, trial.is_test
    return late_chances(trial.matrix, trial.labels, trial.units, sides, trial.seed), None


def compare(
    examples: LabeledRows, tests: list[Mask], classifiers: Mapping[str, Classifier], seed: int
) -> ClassifierComparison:
    """Test each classifier with and without friendship. Correlations are with the last one."""
    is_tested = np.any(tests, axis=0)
    labels, social = examples.labels[is_tested], examples.friendship_features
    variants = [(name, True) for name in classifiers if social] + [(n, False) for n in classifiers]
    chances: dict[tuple[str, bool], Floats] = {}
    importances: dict[str, float] = {}
    for name, with_friends in track(variants, "Fitting classifiers", len(variants)):
        features = examples.features
        if not with_friends:
            features = features.with_columns(pl.lit(0).alias(column) for column in social)
        chance, importance = _held_out(classifiers[name], examples, features, tests, seed)
        chances[name, with_friends] = chance[is_tested]
        importances = importances or importance
    servers, tested = examples.servers[is_tested], examples.features.filter(is_tested)
    gains = [
        auc_gain(name, labels, chances[name, True], chances[name, False], servers)
        for name in (classifiers if social else ())
    ]
    scores = score_table(labels, chances, examples.classes)
    rhos = spearman(tested, labels, chances[[*classifiers][-1], bool(social)])
    return ClassifierComparison(len(is_tested), len(labels), scores, gains, importances, rhos)


def gain_from(
    examples: LabeledRows, tests: list[Mask], both: pl.DataFrame, extra: pl.DataFrame, seed: int
) -> FeatureGain:
    """What `extra` features add to the forest, tested as friendship is. Each forest has `both`."""
    is_tested, plain = np.any(tests, axis=0), examples.features.hstack(both)
    blank = dict.fromkeys(extra.columns, 0)
    richer, plainer = (
        _held_out(forest, examples, features, tests, seed)[0][is_tested]
        for features in (plain.hstack(extra), plain.with_columns(**blank))
    )
    labels, servers = examples.labels[is_tested], examples.servers[is_tested]
    return auc_gain("forest", labels, richer, plainer, servers)


def _held_out(
    classifier: Classifier,
    examples: LabeledRows,
    features: pl.DataFrame,
    tests: list[Mask],
    seed: int,
) -> tuple[Floats, dict[str, float]]:
    """Each tested row's chance from the fit that did not see it, and the mean importances."""
    matrix = features.cast(pl.Float64).to_numpy()
    chances, weights = np.full(len(matrix), np.nan), []
    for is_test in tests:
        trial = FitTask(matrix, examples.labels, examples.servers, examples.units, is_test, seed)
        chances[is_test], importances = classifier(trial)
        weights += [] if importances is None else [importances]
    ranked = zip(features.columns, np.mean(weights, axis=0), strict=True) if weights else ()
    return chances, dict(sorted(ranked, key=lambda item: -item[1]))
