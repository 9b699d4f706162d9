"""Raw CSV files to scores: `gamepay run` beside polars, scipy, NetworKit and LightGBM."""

import json
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.games import load_kernels, players_asked, shared_game
from benchmarks.measure import check, gamepay, heading, python, table

_BY_COMMUNITIES = ["hole_score", "is_hole_spanner"]
"""No two searches find quite the same communities, so these are compared but not checked."""


def check_features(ours: pl.DataFrame, theirs: pl.DataFrame) -> None:
    check(ours["player_id"].equals(theirs["player_id"]), "the candidates are the same")
    apart = set(ours.columns) ^ set(theirs.columns)
    check(not apart, f"both have the same features, also {sorted(apart)}")
    for column in ours.drop("player_id", *_BY_COMMUNITIES):
        other = theirs[column.name]
        if column.dtype == pl.String:
            agree = column.eq_missing(other).to_numpy()
        else:
            pair = (values.cast(pl.Float64).to_numpy() for values in (column, other))
            slack = (1e-3, 0) if column.name == "pagerank" else (1e-4, 1e-4)
            agree = np.isclose(*pair, *slack, equal_nan=True)
        # The script is allowed to stop its PageRank sooner than gamepay does.
        share = 0.999 if column.name in ("pagerank", "is_central") else 1
        check(agree.mean() >= share, f"{column.name} agrees, and not in {agree.mean():.4%} only")
    holes = np.corrcoef(ours["hole_score"], theirs["hole_score"])[0, 1]
    print(f"{ours.width - 1 - len(_BY_COMMUNITIES)} features agree on {ours.height:,} candidates.")
    print(f"Hole scores rest on each side's own communities, and correlate at {holes:.3f}.")


def compare(players: int, scratch: Path) -> None:
    (exports, game), workspace = shared_game(players), scratch / "workspace"
    ours = gamepay("run", exports, "-w", workspace, "-q")
    theirs = python("-m", "benchmarks.peer_pipeline", exports, scratch)
    our_test = json.loads(gamepay("evaluate", "-w", workspace, "--json").output)
    their_test = json.loads(theirs.output)
    aucs = our_test["auc"], their_test["auc"]
    costs = {
        "seconds": (ours.seconds, theirs.seconds),
        "CPU seconds": (ours.cpu_seconds, theirs.cpu_seconds),
        "peak GiB": (ours.peak_gib, theirs.peak_gib),
    }
    rows = [[name, own, other, other / own] for name, (own, other) in costs.items()]
    rows.append(["AUC", *(f"{auc:.4f}" for auc in aucs), f"{aucs[0] - aucs[1]:+.4f}"])
    print(f"{players:,} players, {sum(game['rows'].values()):,} rows of CSV.\n")
    table(["", "gamepay", "polars, scipy, NetworKit, LightGBM", "gamepay's lead"], rows)
    check(our_test["new_payers"] == their_test["new_payers"], "the new payers are the same")
    features = pl.read_parquet(workspace / "snapshots" / our_test["as_of"] / "features.parquet")
    others = pl.read_parquet(scratch / "features.parquet").drop("id").sort("player_id")
    check_features(features, others)


if __name__ == "__main__":
    players = players_asked(__doc__)
    heading("Raw files to scores")
    load_kernels()
    with tempfile.TemporaryDirectory() as folder:
        compare(players, Path(folder))
