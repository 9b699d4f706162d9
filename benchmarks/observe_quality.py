"""Does `observe` find the social effects of a simulated game, and none where there are none?

python -m benchmarks.observe_quality [--players N] [--games N]
"""

import argparse
import json
import math
import tempfile
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from benchmarks import measure
from gamepay_cli.observations.study import FLAGS

# The side of 1 on which the simulator puts each relative risk.
EXPECTED = {
    "paying_neighbors": "higher",
    "weak_ties": "higher",
    "strong_ties": "higher",
    "low_spend": "lower",
    "high_spend": "lower",
    "diversity": "higher",
}
NEAR_ONE = 0.1

Effects = dict[str, dict[str, Any]]


def observed(players: int, seed: int, without: list[str]) -> Effects:
    """The effects that `observe` reports for six weeks of one game, and the groups by ties."""
    with tempfile.TemporaryDirectory() as folder:
        exports, common = Path(folder, "exports"), ["-q", "-w", Path(folder, "workspace")]
        game = ["--players", players, "--days", 42, "--seed", seed, *without]
        measure.gamepay("simulate", exports, *game, "--format", "parquet", "-q")
        measure.gamepay("ingest", exports, *common)
        done = measure.gamepay("observe", "--as-of", "2025-02-03", "--json", *common)
    found = json.loads(done.output)
    groups = {x["attribute"]: x["alike"] for x in found["attributes"] if x["attribute"] in FLAGS}
    return {effect["effect"]: effect for effect in found["effects"]} | groups


def claims(game: Effects) -> list[str]:
    """The social effects that are found, and the groups by ties that stand out."""
    return [
        name
        for name, x in game.items()
        if x.get("stands_out") or x.get("finding") in ("higher", "lower")
    ]


def mean_risk(games: list[Effects], name: str, kind: str) -> float:
    return geometric_mean(game[name][kind]["ratio"] for game in games)


def cells(games: list[Effects], name: str) -> list[str]:
    pooled = [game[name]["pooled"]["ratio"] for game in games]
    found = sum(game[name]["finding"] in ("higher", "lower") for game in games)
    return [
        f"{mean_risk(games, name, 'raw'):.2f}",
        f"{mean_risk(games, name, 'pooled'):.2f} ({min(pooled):.2f} to {max(pooled):.2f})",
        f"{found} of {len(games)}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--players", type=int, default=400_000)
    parser.add_argument("--games", type=int, default=5)
    size = parser.parse_args()
    measure.heading(f"Social effects in {size.games} games of {size.players:,} players")
    on, off = (
        [observed(size.players, seed, without) for seed in range(1, size.games + 1)]
        for without in ([], ["--without", "social"])
    )
    columns = [f"{side}: {what}" for side in ("on", "off") for what in ("raw", "pooled", "found")]
    measure.table(["effect", *columns], [[n, *cells(on, n), *cells(off, n)] for n in EXPECTED])
    print(f"Claimed in the games that have none: {[claims(game) for game in off]}\n")
    for name, side in EXPECTED.items():
        found = sum(game[name]["finding"] == side for game in on)
        measure.check(2 * found > size.games, f"{name} is {side} in most games that have it")
        is_gone = abs(math.log(mean_risk(off, name, "pooled"))) < NEAR_ONE
        measure.check(is_gone, f"{name} is near 1 with the social effects off")


if __name__ == "__main__":
    main()
