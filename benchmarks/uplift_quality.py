"""How well uplift finds whom an offer sways, on made-up players and on a real trial."""

import argparse
import os
from pathlib import Path

import numpy as np
import polars as pl
from lightgbm import LGBMClassifier
from sklift.models import SoloModel, TwoModels

from benchmarks import measure
from benchmarks.made_up_offers import SHAPES, Numbers, crowd, tested
from gamepay_cli.uplift.experiment import Experiment
from gamepay_cli.uplift.judging import judge
from gamepay_cli.uplift.learning import learn

METHODS = ("gamepay", "response model", "scikit-uplift TwoModels", "scikit-uplift SoloModel")
FIRST_IDLE_SEED = 1000
"""Lower seeds served to set the width of the intervals."""


def _trees() -> LGBMClassifier:
    sizes = {"n_estimators": 200, "num_leaves": 8, "learning_rate": 0.03, "min_child_samples": 60}
    shares = {"subsample": 0.8, "subsample_freq": 1, "colsample_bytree": 0.8}
    return LGBMClassifier(**sizes, **shares, n_jobs=1, verbose=-1, random_state=0)


def rankings(test: Experiment, others: pl.DataFrame) -> list[Numbers]:
    """Each method's scores for players who were not in the test."""
    both = pl.concat([test.features, others])
    matrix = both.to_dummies(pl.selectors.string()).to_numpy().astype(float)
    seen, unseen = np.split(matrix, [test.features.height])
    labels, is_offered = test.outcome.astype(int), test.arm == 1
    return [
        learn(test, 0)[0].predict(others)[1][:, 0],
        _trees().fit(seen[is_offered], labels[is_offered]).predict_proba(unseen)[:, 1],
        TwoModels(_trees(), _trees()).fit(seen, labels, test.arm).predict(unseen),
        SoloModel(_trees()).fit(seen, labels, test.arm).predict(unseen),
    ]


def planted(players: int, games: int) -> None:
    """The true effect in each method's top tenth, as a share of the best possible."""
    rows = []
    for shape in SHAPES:
        shares = []
        for seed in range(games):
            random = np.random.default_rng(seed)
            test, others = (
                tested(random, crowd(random, players, shape)),
                crowd(random, players, shape),
            )
            tops = [
                np.argsort(-x)[: players // 10]
                for x in (others.effect, *rankings(test, others.features))
            ]
            shares.append(
                [others.effect[top].mean() / others.effect[tops[0]].mean() for top in tops[1:]]
            )
        rows.append([shape, *(f"{share:.0%}" for share in np.mean(shares, 0))])
        measure.check(np.mean(shares, 0)[0] >= 0.85, f"the top tenth holds 85% for {shape}")
    measure.table(["effects", *METHODS], rows)


def idle(players: int, games: int, shape: str) -> None:
    claims = []
    for seed in range(FIRST_IDLE_SEED, FIRST_IDLE_SEED + games):
        random = np.random.default_rng(seed)
        test = tested(random, crowd(random, players, shape), holdout=0.3)
        found = judge(test, *learn(test, 0))
        claims.append(
            [found.verdict == "beats_rules", found.differences_shown, found.qini_interval[0] > 0]
        )
    headers = [
        f"an offer that adds {shape}",
        "beats_rules",
        "differences shown",
        "Qini above 0",
        "any",
    ]
    shares = [*np.mean(claims, 0), np.any(claims, 1).mean()]
    measure.table(headers, [[f"{games} games of {players:,}", *(f"{x:.1%}" for x in shares)]])
    measure.check(shares[-1] <= 0.06, "at most 6% claim a useful ranking")


def plain_qini(scores: Numbers, offered: Numbers, outcome: Numbers) -> float:
    """From the differences of means in each top share. Equal scores enter together."""
    runs = np.unique(-scores, return_inverse=True)[1]
    sides = [
        [np.bincount(runs, side * x).cumsum() for x in (outcome, 1)]
        for side in (offered, 1 - offered)
    ]
    means = [total / np.maximum(count, 1) for total, count in sides]
    share = np.r_[0, np.bincount(runs).cumsum() / len(runs)]
    above = share * np.r_[0, means[0] - means[1]] - share * (means[0][-1] - means[1][-1])
    return 1000 * float((np.diff(share) * (above[1:] + above[:-1]) / 2).sum())


def hillstrom(path: Path, splits: int) -> None:
    people, rows = pl.read_parquet(path), []
    for mail in ("womens", "mens"):
        trial = people.filter(pl.col("arm").is_in([mail, "holdout"]))
        features = trial.drop("player_id", "arm", "visit", "conversion", "spend")
        arm, visit = (trial["arm"] == mail).to_numpy() * 1, trial["visit"].to_numpy() * 1.0
        qinis = []
        for seed in range(splits):
            half = np.random.default_rng(seed).random(trial.height) < 0.5
            drawn = arm[half], np.full((half.sum(), 2), 0.5), visit[half], np.arange(half.sum())
            scores = rankings(
                Experiment(features.filter(half), (mail,), *drawn), features.filter(~half)
            )
            qinis.append([plain_qini(x, arm[~half], visit[~half]) for x in scores])
        means, spreads = np.mean(qinis, 0), np.std(qinis, 0, ddof=1)
        rows.append([mail, *(f"{x:.1f} ± {y:.1f}" for x, y in zip(means, spreads, strict=True))])
        measure.check(means[0] > means.max() - spreads[0], f"{mail} is within noise of the best")
    measure.table(["Qini of visits", *METHODS], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--players", type=int, default=20_000)
    parser.add_argument("--games", type=int, default=2)
    parser.add_argument("--idle-games", type=int, default=200)
    size = parser.parse_args()
    measure.heading(f"Uplift in tests of {size.players:,} players")
    planted(size.players, size.games)
    idle(size.players // 4, size.idle_games, "nothing")
    idle(size.players // 4, size.idle_games // 2, "the same for all")
    if real := os.environ.get("GAMEPAY_REAL_DATA"):
        hillstrom(Path(real, "hillstrom/people.parquet"), 5)


if __name__ == "__main__":
    main()
