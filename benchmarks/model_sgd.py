"""The factorization machine's SGD on one thread, against xLearn or else modern-fm.

Both sides get the same rows, factors, loss and epochs, and the learning rate that suits them best
on validation rows. A peer is timed without reading its input; gamepay's time is that of a whole
fit. Each fit runs in a process of its own.
"""

import importlib.util
import json
import os
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from benchmarks.graph_limits import share_of_limit
from benchmarks.measure import check, python, table, timed
from gamepay_cli.compiled.jit import kernel
from gamepay_cli.compiled.simd import LANES, aligned_floats, load, spread, store
from gamepay_cli.models.learners.fm import FactorizationMachine, FmOptions, FmRows, fit_fm

OPTIONS = FmOptions(factors=10, regularization=1e-4, epochs=5)
RATES = (0.0003, 0.001, 0.003)
CASES = (("dense", 40), ("one-hot", 40), ("one-hot", 100))
BINS = 8
TEST_ROWS = 100_000
"""The first half chooses the learning rate, and the second half is judged."""


def made_up(kind: str, fields: int, count: int, seed: int) -> tuple[FmRows, NDArray[np.bool_]]:
    """Rows whose labels are drawn from one planted machine, whatever the seed."""
    truth, random = np.random.default_rng(0), np.random.default_rng(seed)
    if kind == "dense":
        rows = FmRows.from_dense(random.standard_normal((count, fields), np.float32))
    else:
        columns = random.integers(0, BINS, (count, fields), np.int32)
        columns += BINS * np.arange(fields, dtype=np.int32)
        rows = FmRows(columns, None, BINS * fields)
    weights = truth.standard_normal(rows.width, np.float32) * fields**-0.5
    factors = truth.standard_normal((rows.width, 4), np.float32) * fields**-0.5
    scores = FactorizationMachine(0.0, weights, factors).predict(rows)
    return rows, scores > random.logistic(size=count)


def run_gamepay(
    kind: str, fields: int, count: int, options: FmOptions, folder: Path
) -> dict[str, float]:
    rows, labels = made_up(kind, fields, count, 1)
    job = rows, labels, options
    seconds, fit = timed(lambda: fit_fm(*job), 3)
    with ThreadPoolExecutor(2) as pool:
        both, fits = timed(lambda: list(pool.map(lambda _: fit_fm(*job), range(2))), 3)
    same = all(np.array_equal(other.machine.factors, fit.machine.factors) for other in fits)
    check(same, "fits on two threads have the bits of a fit on one")
    np.savetxt(folder / "scores", fit.machine.predict(made_up(kind, fields, TEST_ROWS, 2)[0]))
    limit = _limit(rows, options.factors)
    return {"epoch": seconds / options.epochs, "two": both / options.epochs / 2, "limit": limit}


def _limit(rows: FmRows, factors: int) -> float:
    """The longer of reading the rows once, and the least work on their entries.

    A one-hot entry needs its feature stored. Dense rows share their stores, but each entry needs a
    multiplication for each parameter to be scored, and another to be learnt from.
    """
    lines = aligned_floats((rows.width, LANES))
    lines[:] = 0
    if rows.values is None:
        entries = rows.columns.astype(np.min_scalar_type(rows.width))
        work = partial(_store, lines, np.arange(64), entries.size // 64)
    else:
        entries = rows.values
        work = partial(_multiply, lines, entries.size * 2 * (factors + 1) // LANES // 8)
    return max(timed(entries.max, 5)[0], timed(work, 5)[0])


@kernel
def _store(lines: NDArray[np.float32], places: NDArray[np.int64], turns: int) -> None:
    """Stores to the fastest cache, at places that the compiler cannot know and so must keep."""
    for turn in range(turns):
        vector = spread(turn)
        for place in places:
            store(lines, place, vector)


@kernel
def _multiply(lines: NDArray[np.float32], turns: int) -> None:
    """Eight multiplications a turn, in registers, none of which waits for another."""
    a, b, c, d = load(lines, 0), load(lines, 1), load(lines, 2), load(lines, 3)
    e, f, g, h = load(lines, 4), load(lines, 5), load(lines, 6), load(lines, 7)
    for _ in range(turns):
        a, b, c, d, e, f, g, h = a * a, b * b, c * c, d * d, e * e, f * f, g * g, h * h
    store(lines, 0, a + b + c + d + e + f + g + h)


def run_xlearn(
    _kind: str, _fields: int, _count: int, options: FmOptions, folder: Path
) -> dict[str, float]:
    """xLearn prints each epoch's time itself."""
    os.environ.setdefault("USER", "benchmark")
    import xlearn

    model = xlearn.create_fm()
    model.setTrain(str(folder / "train"))
    model.disableNorm()
    settings = {"task": "binary", "opt": "sgd", "nthread": 1, "log": str(folder / "log")}
    settings |= {"k": options.factors, "lr": options.learning_rate, "epoch": options.epochs}
    model.fit({**settings, "lambda": 2 * options.regularization, "init": 0.1}, f"{folder}/model")
    model.setTest(str(folder / "test"))
    model.predict(f"{folder}/model", f"{folder}/scores")
    return {}


def run_modern_fm(
    kind: str, fields: int, count: int, options: FmOptions, folder: Path
) -> dict[str, float]:
    from modern_fm import FMClassifier
    from scipy.sparse import csr_matrix

    def matrix(rows: FmRows) -> csr_matrix:
        values = np.ones(rows.columns.size) if rows.values is None else rows.values.ravel()
        return csr_matrix((values, rows.columns.ravel(), fields * np.arange(len(rows) + 1)))

    rows, labels = made_up(kind, fields, count, 1)
    train, penalty = matrix(rows), 2 * options.regularization
    model = FMClassifier(options.factors, optimizer="sgd", max_iter=options.epochs, n_jobs=1)
    model.set_params(learning_rate=options.learning_rate, l2_factors=penalty, random_state=0)
    seconds, _ = timed(lambda: model.fit(train, labels))
    test = matrix(made_up(kind, fields, TEST_ROWS, 2)[0])
    np.savetxt(folder / "scores", model.decision_function(test))
    return {"epoch": seconds / options.epochs}


RUNS = {"gamepay": run_gamepay, "xLearn": run_xlearn, "modern-fm": run_modern_fm}


def _write_libsvm(path: Path, rows: FmRows, labels: NDArray[np.bool_]) -> None:
    with path.open("wb") as file:
        for start in range(0, len(rows), 100_000):
            part = slice(start, start + 100_000)
            columns = rows.columns[part]
            values = np.ones(columns.shape, np.int8) if rows.values is None else rows.values[part]
            cells = [
                pl.Series(f"x{j}", column).cast(pl.String) + ":" + pl.Series(value).cast(pl.String)
                for j, (column, value) in enumerate(zip(columns.T, values.T, strict=True))
            ]
            first = pl.Series("y", labels[part], pl.Int8)
            pl.DataFrame([first, *cells]).write_csv(file, separator=" ", include_header=False)


def _measure(name: str, kind: str, fields: int, count: int) -> dict[str, float]:
    test, labels = made_up(kind, fields, TEST_ROWS, 2)
    with tempfile.TemporaryDirectory() as folder:
        if name == "xLearn":
            _write_libsvm(Path(folder, "train"), *made_up(kind, fields, count, 1))
            _write_libsvm(Path(folder, "test"), test, labels)
        trials = [_trial([name, kind, fields, count, rate], Path(folder), labels) for rate in RATES]
    best = max(trials, key=lambda trial: trial["validation"])
    times = best.keys() & {"epoch", "limit"}
    return best | {name: min(trial[name] for trial in trials) for name in times}


def _trial(arguments: list[object], folder: Path, labels: NDArray[np.bool_]) -> dict[str, float]:
    from sklearn.metrics import roc_auc_score

    cost = python("-m", "benchmarks.model_sgd", *arguments, folder)
    result = json.loads((folder / "result").read_text())
    if "epoch" not in result:
        result["epoch"] = min(map(float, re.findall(r"%.*\s(\d+\.\d+)$", cost.output, re.M)))
    scores = np.loadtxt(folder / "scores")
    validation, auc = map(roc_auc_score, np.split(labels, 2), np.split(scores, 2))
    return result | {"validation": validation, "auc": auc, "peak": cost.peak_gib}


def compare(count: int) -> None:
    peer = "xLearn" if importlib.util.find_spec("xlearn") else "modern-fm"
    speeds, answers = [], []
    for kind, fields in CASES:
        ours, theirs = (_measure(name, kind, fields, count) for name in ("gamepay", peer))
        check(ours["auc"] > theirs["auc"] - 0.001, f"AUC {ours['auc']} equals {theirs['auc']}")
        case, ratio = f"{fields} {kind} fields", theirs["epoch"] / ours["epoch"]
        millions = [count / 1e6 / time for time in (ours["epoch"], theirs["epoch"], ours["two"])]
        speeds.append([case, *millions, ratio, share_of_limit(ours["limit"], ours["epoch"])])
        aucs = f"{ours['auc']:.4f}", f"{theirs['auc']:.4f}"
        answers.append([case, *aucs, ours["peak"], theirs["peak"]])
    print(f"SGD on {count:,} rows with {OPTIONS.factors} factors, in million rows a second:\n")
    table(["rows", "gamepay", peer, "two fits at once", "ratio", "of the limit"], speeds)
    table(["rows", "gamepay AUC", f"{peer} AUC", "gamepay GiB", f"{peer} GiB"], answers)


if __name__ == "__main__":
    name, kind, fields, count, rate, folder = sys.argv[1:]
    options = replace(OPTIONS, learning_rate=float(rate))
    result = RUNS[name](kind, int(fields), int(count), options, Path(folder))
    Path(folder, "result").write_text(json.dumps(result))
