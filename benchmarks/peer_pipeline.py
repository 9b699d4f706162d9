"""`gamepay run`, as a good engineer would write it with polars, scipy, NetworKit and LightGBM.

    python -m benchmarks.peer_pipeline EXPORTS OUTPUT

It reads a made-up game's CSV files once, computes gamepay's features at the same three cut-offs,
fits two models, and writes the backtest's scores and today's. It imports nothing from gamepay,
checks no input, and knows the files' columns and order in advance.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from benchmarks import peer_logs
from benchmarks.peer_features import features

HORIZON = 14 * peer_logs.DAY
CATEGORIES = ["gender", "country", "platform"]


def _matrix(table: pl.DataFrame) -> np.ndarray:
    """The categories come first."""
    codes = pl.col(CATEGORIES).hash() % 251
    numbers = table.select(codes, pl.exclude("id", "player_id", *CATEGORIES))
    return numbers.cast(pl.Float32).to_numpy()


def _fit(table: pl.DataFrame, labels: np.ndarray) -> lightgbm.Booster:
    """Under-sampled like gamepay, and stopped early on a fifth of the players."""
    random, categories = np.random.default_rng(0), list(range(len(CATEGORIES)))
    is_kept = labels | (random.random(len(labels)) < 20 * labels.mean())
    is_held = random.random(len(labels)) < 0.2
    train, held = (
        lightgbm.Dataset(_matrix(table.filter(rows)), labels[rows], categorical_feature=categories)
        for rows in (is_kept & ~is_held, is_kept & is_held)
    )
    options = {"objective": "binary", "learning_rate": 0.05, "num_leaves": 15, "verbose": -1}
    options["force_col_wise"] = True  # Spares LightGBM its trial of both layouts.
    stop = lightgbm.early_stopping(30, verbose=False)
    return lightgbm.train(options, train, 1000, [held.set_reference(train)], callbacks=[stop])


def _date(cutoff: int) -> date:
    return datetime.fromtimestamp(cutoff, UTC).date()


def run(exports: Path, output: Path) -> dict[str, object]:
    logs = peer_logs.read(exports)
    end = int(logs.days[-1]) + peer_logs.DAY
    cutoffs = training, backtest, _ = end - 2 * HORIZON, end - HORIZON, end
    # numpy and scipy use one core each, so the cut-offs run side by side.
    with ThreadPoolExecutor(len(cutoffs)) as pool:
        tables = dict(zip(cutoffs, pool.map(partial(features, logs), cutoffs), strict=True))
    tables[backtest].write_parquet(output / "features.parquet", compression="uncompressed")
    labels = {day: logs.first_paid[tables[day]["id"]] < day + HORIZON for day in cutoffs[:2]}
    scores = {}
    for earlier, later in (training, backtest), (backtest, end):
        scores[later] = _fit(tables[earlier], labels[earlier]).predict(_matrix(tables[later]))
        ranked = tables[later].select("player_id", score=scores[later])
        ranked.sort("score", descending=True).write_parquet(output / f"{_date(later)}.parquet")
    auc = roc_auc_score(labels[backtest], scores[backtest])
    return {"as_of": str(_date(backtest)), "new_payers": int(labels[backtest].sum()), "auc": auc}


if __name__ == "__main__":
    print(json.dumps(run(*map(Path, sys.argv[1:]))))
