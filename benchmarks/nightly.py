"""What `gamepay run` costs the first time, after one new day, and with nothing new."""

import json
import shutil
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.games import DAYS, load_kernels, players_asked, simulate
from benchmarks.measure import Cost, check, gamepay, heading, table


def _run(exports: Path, workspace: Path, *flags: object) -> Cost:
    return gamepay("run", exports, "-w", workspace, "--json", *flags)


def _scores(workspace: Path, cost: Cost) -> pl.DataFrame:
    as_of = json.loads(cost.output)["as_of"]
    return pl.read_parquet(workspace / "snapshots" / as_of / "scores.parquet")


def compare(players: int, scratch: Path) -> None:
    exports, nightly, weekly, fresh = (scratch / n for n in ("in", "nightly", "weekly", "fresh"))
    last_day = simulate(exports, players, "--daily", days=DAYS + 1)["last_day"]
    held = {file: scratch / file.parent.name for file in exports.glob(f"*/{last_day}.csv")}
    for file, aside in held.items():
        file.rename(aside)
    first = _run(exports, nightly)
    shutil.copytree(nightly, weekly)
    for file, aside in held.items():
        aside.rename(file)
    retrained, kept = _run(exports, nightly), _run(exports, weekly, "--retrain-days", 7)
    idle = _run(exports, nightly)

    expected = _scores(fresh, _run(exports, fresh))
    check(_scores(nightly, retrained).equals(expected), "a night's scores equal a first run's")
    same_players = set(_scores(weekly, kept)["player_id"]) == set(expected["player_id"])
    check(same_players, "the kept model scores the same candidates")
    check(not json.loads(idle.output)["built"], "nothing is built when nothing is new")
    runs = [
        ("first", first, ""),
        ("one new day", retrained, "25%"),
        ("one new day, --retrain-days 7", kept, "25%"),
        ("nothing new", idle, ""),
    ]
    rows = (
        [name, cost.seconds, f"{cost.seconds / first.seconds:.0%}", target, cost.peak_gib]
        for name, cost, target in runs
    )
    print(f"{players:,} players, {DAYS} days of daily CSV files and then one more:\n")
    table(["run", "seconds", "of the first", "at most", "peak GiB"], rows)


if __name__ == "__main__":
    players = players_asked(__doc__)
    heading("Nightly runs")
    load_kernels()
    with tempfile.TemporaryDirectory() as folder:
        compare(players, Path(folder))
