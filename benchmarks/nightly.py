"""What `gamepay run` costs after a month of nights, beside a first run on the same files.

A night reuses what was made one night, one horizon and two horizons before it, and nothing else.
So only those nights are run, unless --every-night is given.
"""

import argparse
import json
import shutil
import tempfile
from datetime import date
from pathlib import Path

import polars as pl

from benchmarks.games import DAYS, simulate
from benchmarks.measure import Cost, check, gamepay, heading, table
from gamepay_cli.periods import shift
from gamepay_cli.settings import Settings

NIGHTS = 30
_REUSED = (2 * Settings.horizon, Settings.horizon, 1)


def _run(exports: Path, workspace: Path, *flags: object) -> Cost:
    return gamepay("run", exports, "-w", workspace, "--json", "-q", *flags)


def _scores(workspace: Path, cost: Cost) -> pl.DataFrame:
    as_of = json.loads(cost.output)["as_of"]
    return pl.read_parquet(workspace / "snapshots" / as_of / "scores.parquet")


def _deliver(game: Path, exports: Path, last_day: date) -> None:
    """Move the daily files up to a day into the exports."""
    for file in list(game.glob("*/*.csv")):
        if date.fromisoformat(file.stem) <= last_day:
            (exports / file.parent.name).mkdir(parents=True, exist_ok=True)
            file.rename(exports / file.relative_to(game))


def _row(name: str, cost: Cost, first: Cost) -> list[object]:
    built = sum(stage["built"] for stage in json.loads(cost.output)["stages"])
    return [name, built, cost.seconds, f"{cost.seconds / first.seconds:.0%}", cost.peak_gib]


def compare(players: int, every_night: bool, scratch: Path) -> None:
    game, exports, nightly, weekly, fresh = (
        scratch / name for name in ("game", "exports", "nightly", "weekly", "fresh")
    )
    end = date.fromisoformat(simulate(game, players, "--daily", days=DAYS + NIGHTS)["last_day"])
    for nights_ago in range(NIGHTS, 0, -1) if every_night else _REUSED:
        _deliver(game, exports, shift(end, -nights_ago))
        _run(exports, nightly)
    shutil.copytree(nightly, weekly)
    _deliver(game, exports, end)
    first = _run(exports, fresh)
    retrained, kept = _run(exports, nightly), _run(exports, weekly, "--retrain-days", 7)
    idle = _run(exports, nightly)
    runs = {
        "first": first,
        "one new day": retrained,
        "one new day, --retrain-days 7": kept,
        "nothing new": idle,
    }
    print(f"{players:,} players, with {DAYS} days of daily CSV files and then {NIGHTS} nights:\n")
    rows = (_row(name, cost, first) for name, cost in runs.items())
    table(["run", "stages built", "seconds", "of the first", "peak GiB"], rows)
    expected = _scores(fresh, first)
    check(_scores(nightly, retrained).equals(expected), "a night's scores equal a first run's")
    same_players = set(_scores(weekly, kept)["player_id"]) == set(expected["player_id"])
    check(same_players, "the kept model scores the same candidates")
    check(not json.loads(idle.output)["built"], "nothing is built when nothing is new")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--players", type=int, default=200_000)
    parser.add_argument("--every-night", action="store_true")
    given = parser.parse_args()
    heading("Nightly runs")
    with tempfile.TemporaryDirectory() as folder:
        compare(given.players, given.every_night, Path(folder))
