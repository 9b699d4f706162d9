"""The factorization machine against the paper's equations, written out slowly."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numba
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from gamepay_cli.models.learners.fm import (
    DivergenceError,
    FactorizationMachine,
    FmOptions,
    FmRows,
    descend,
    fit_fm,
)

KINDS = ["dense", "one-hot", "valued"]
LOSSES = {
    "square": lambda score, label: (score - label) ** 2,
    "logistic": lambda score, label: math.log1p(math.exp(score)) - label * score,
}


def random_rows(kind, count, fields, seed=0):
    random = np.random.default_rng(seed)
    values = random.normal(size=(count, fields)) * (random.random((count, fields)) < 0.8)
    if kind == "dense":
        return FmRows.from_dense(values)
    columns = (random.integers(0, 3, (count, fields)) + 3 * np.arange(fields)).astype(np.int32)
    return FmRows(columns, values.astype(np.float32) if kind == "valued" else None, 3 * fields)


def random_machine(width, factors):
    random = np.random.default_rng(1)
    table = random.normal(0, 0.3 * factors**-0.25, (width, factors + 1)).astype(np.float32)
    return FactorizationMachine(0.25, table[:, 0], table[:, 1:])


def densely(rows):
    matrix = np.zeros((len(rows), rows.width))
    np.put_along_axis(matrix, rows.columns, 1 if rows.values is None else rows.values, axis=1)
    return matrix


def flat(machine):
    return np.concatenate([[machine.bias], machine.weights, machine.factors.ravel()])


def split(parameters, width):
    return parameters[:1], parameters[1 : width + 1], parameters[width + 1 :].reshape(width, -1)


def slow_score(parameters, x):
    """Eq. 1."""
    bias, w, p = split(parameters, len(x))
    pairs = itertools.combinations(np.flatnonzero(x), 2)
    return bias[0] + w @ x + sum(x[a] * x[b] * (p[a] @ p[b]) for a, b in pairs)


def slow_epoch(parameters, matrix, labels, options, is_dense):
    """Algorithm 1, where four rows at a time are scored before any is learnt from.

    Four dense rows also take all of their derivatives first, and their penalties.
    """
    bias, w, p = split(parameters, matrix.shape[1])
    rate = options.learning_rate
    for first in range(0, len(matrix), 4):
        rows = np.arange(first, min(first + 4, len(matrix)))
        scored = [(matrix[i], labels[i], slow_score(parameters, matrix[i])) for i in rows]
        all_sums, at = matrix[rows] @ p, p.copy() if is_dense else p
        if is_dense:
            p *= (1 - 2 * rate * options.regularization) ** (matrix[rows] != 0).sum(0)[:, None]
        for (x, y, score), sums in zip(scored, all_sums, strict=True):
            slope = 2 * (score - y) if options.loss == "square" else 1 / (1 + math.exp(-score)) - y
            bias -= rate * slope
            for j in np.flatnonzero(x):
                w[j] -= rate * slope * x[j]
                derivative = x[j] * sums - at[j] * x[j] ** 2
                penalty = 0 if is_dense else 2 * options.regularization * p[j]
                p[j] -= rate * (slope * derivative + penalty)


def xor(count, seed):
    bits = np.random.default_rng(seed).integers(0, 2, (count, 6))
    return FmRows((bits + 2 * np.arange(6)).astype(np.int32), None, 12), bits[:, 1] ^ bits[:, 4]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("fields", "factors"), [(1, 1), (4, 15), (7, 16), (18, 10), (9, 255)])
def test_scores_are_equation_1(kind, fields, factors):
    rows = random_rows(kind, 13, fields)
    machine = random_machine(rows.width, factors)
    expected = [slow_score(flat(machine), x) for x in densely(rows)]
    assert machine.predict(rows) == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("fields", "factors"), [(1, 1), (8, 15), (7, 16), (5, 40)])
def test_epochs_are_algorithm_1(kind, loss, fields, factors):
    rows, random = random_rows(kind, 21, fields), np.random.default_rng(2)
    labels, order = random.integers(0, 2, 21).astype(np.float32), random.permutation(21)
    options = FmOptions(factors, 0.1, 0.01, epochs=2, loss=loss)
    start = random_machine(rows.width, factors)
    expected = flat(start)
    for machine in descend(start, rows, labels, order, options):
        slow_epoch(expected, densely(rows)[order], labels[order], options, kind == "dense")
        assert flat(machine) == pytest.approx(expected, abs=1e-5)
    assert np.abs(expected - flat(start)).max() > 0.01


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", LOSSES)
def test_a_step_follows_the_finite_difference_gradient(kind, loss):
    rows = random_rows(kind, 1, 5)
    (x,), start = densely(rows), random_machine(rows.width, 3)

    def objective(parameters):
        penalty = 0.2 * (split(parameters, len(x))[2][x != 0] ** 2).sum()
        return LOSSES[loss](slow_score(parameters, x), 1) + penalty

    at = flat(start)
    gradient = [(objective(at + h) - objective(at - h)) / 2e-5 for h in 1e-5 * np.eye(len(at))]
    options = FmOptions(3, regularization=0.2, learning_rate=0.1, epochs=1, loss=loss)
    (after,) = descend(start, rows, np.ones(1, np.float32), np.arange(1), options)
    assert (at - flat(after)) / 0.1 == pytest.approx(gradient, abs=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
def test_learns_an_xor_that_a_linear_model_cannot(loss):
    (rows, labels), (test, truth) = xor(2000, 0), xor(2000, 1)
    machine = fit_fm(rows, labels, FmOptions(loss=loss)).machine
    linear = LogisticRegression().fit(densely(rows), labels)
    assert roc_auc_score(truth, machine.predict(test)) > 0.999
    assert roc_auc_score(truth, linear.decision_function(densely(test))) < 0.6


@pytest.mark.parametrize(("loss", "expected"), [("logistic", math.log(1 / 9)), ("square", 0.1)])
def test_starts_from_the_base_rate(loss, expected):
    options = FmOptions(learning_rate=1e-9, epochs=1, loss=loss)
    machine = fit_fm(xor(5000, 0)[0], np.arange(5000) < 500, options).machine
    assert machine.bias == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("patience", "kept", "judged"), [(1, 2, 3), (2, 2, 4), (3, 5, 7), (None, 7, 1)]
)
def test_keeps_the_best_epoch_and_stops_without_gain(patience, kept, judged):
    qualities, seen = [0.5, 0.7, 0.7, 0.6, 0.8, 0.1, 0.2], []

    def judge(machine):
        seen.append(machine)
        return qualities[len(seen) - 1]

    fit = fit_fm(*xor(200, 0), FmOptions(epochs=7, patience=patience), judge)
    assert (fit.epochs, len(seen), fit.quality) == (kept, judged, max(qualities[:judged]))
    unjudged = fit_fm(*xor(200, 0), FmOptions(epochs=kept))
    assert np.array_equal(flat(fit.machine), flat(unjudged.machine))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("rate", [1.0, 1e3, 1e30])
def test_divergence_is_an_error(kind, loss, rate):
    rows = random_rows(kind, 500, 20)
    with pytest.raises(DivergenceError, match="Lower --learning-rate"):
        fit_fm(rows, np.arange(500) % 2, FmOptions(learning_rate=rate, loss=loss))


@pytest.mark.parametrize("is_dense", [False, True])
def test_wiped_out_factors_stay_clear_of_subnormal_numbers(is_dense):
    (rows, labels), options = xor(2000, 0), FmOptions(regularization=5.0, learning_rate=0.01)
    rows = FmRows.from_dense(densely(rows)) if is_dense else rows
    factors = fit_fm(rows, labels, options).machine.factors
    assert np.abs(factors).max() < 1e-9
    assert (factors**2).min() > np.finfo(np.float32).tiny


def test_the_seed_alone_decides_the_bits(monkeypatch):
    rows, labels = xor(40_000, 0)

    def scores(seed):
        return fit_fm(rows, labels, FmOptions(epochs=2, seed=seed)).machine.predict(rows)

    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    alone = scores(0)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)
    with ThreadPoolExecutor(3) as pool:
        first, other, again = pool.map(scores, [0, 1, 0])
    assert alone.tobytes() == first.tobytes() == again.tobytes() != other.tobytes()


def test_rows_with_no_features_get_the_base_rate():
    rows = FmRows(np.empty((4, 0), np.int32), None, 0)
    scores = fit_fm(rows, [0, 1, 0, 1], FmOptions()).machine.predict(rows)
    assert scores == pytest.approx([0] * 4, abs=0.01)


def test_refuses_what_would_make_a_kernel_read_out_of_bounds():
    rows, labels = xor(10, 0)
    for column in (-1, 12, 2**32):
        with pytest.raises(ValueError, match="from 0 to 11"):
            FmRows(np.array([[column]]), None, 12)
    with pytest.raises(ValueError, match="shape"):
        replace(rows, values=np.ones((10, 5), np.float32))
    with pytest.raises(ValueError, match="one label for each"):
        fit_fm(rows, labels[:-1], FmOptions())
    with pytest.raises(ValueError, match="12 features, not 11"):
        random_machine(11, 2).predict(rows)


@pytest.mark.parametrize(
    "wrong",
    [{"factors": 0}, {"factors": 256}, {"loss": "hinge"}, {"epochs": 0}, {"regularization": -1}],
)
def test_refuses_wrong_options(wrong):
    with pytest.raises(ValueError, match=r"must|cannot"):
        FmOptions(**wrong)
