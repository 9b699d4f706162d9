"""The requests that a long-lived workspace in S3 takes, as a server on this machine counts them."""

import argparse
import json
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import polars as pl
import pytest

from benchmarks import games, measure
from gamepay_cli.workspace.storage import Storage
from tests.execution.servers import HOST, free_port, is_listening, point_s3_at, started, wait_until

_DAILY = ("events", "matches", "payments")
_LOGGED = re.compile(r"(GET|HEAD|PUT|POST|DELETE) /\S* HTTP")


@contextmanager
def counting_server(folder: Path) -> Iterator[Callable[[], Counter[str]]]:
    """Starts moto. Yields a call that gives the requests in its log so far, by method."""
    with pytest.MonkeyPatch.context() as patch:
        point_s3_at(port := free_port(), patch)
        with started("moto_server", "-H", HOST, "-p", port, folder=folder):
            wait_until(lambda: is_listening(port))
            (log,) = folder.glob("moto_server-*.log")
            yield lambda: Counter(_LOGGED.findall(log.read_text()))


def daily_files(exports: Path) -> dict[str, bytes]:
    """The logs as a file for each table and day, oldest first."""
    files = {}
    for table in _DAILY:
        rows = pl.read_csv(exports / f"{table}.csv", infer_schema=False)
        for (day,), of_day in rows.group_by(pl.col("time").str.head(10).alias("day")):
            files[f"{date.fromisoformat(day)}/{table}.csv"] = of_day.write_csv().encode()
    return dict(sorted(files.items()))


def rows(folder: Path, players: int, days: int) -> Iterator[list[object]]:
    games.simulate(folder / "game", players, days=days + 1)
    files = daily_files(folder / "game")
    last = max(files).partition("/")[0]
    old = [name for name in files if not name.startswith(last)]
    with counting_server(folder) as requests:
        exports, place = Storage("s3://game/exports"), ("-w", "s3://game/workspace", "--json")
        exports.fs.call_s3("create_bucket", Bucket="game")

        def counted(work: str, *command: str, each: int = 1) -> list[object]:
            before = requests()
            result = json.loads(measure.gamepay(*command, *place).output)
            measure.check(result.get("fresh", True), "every stage is fresh")
            made = requests() - before
            return [work, made.total() / each, ", ".join(f"{n:,} {x}" for x, n in made.items())]

        exports.for_each(lambda name: exports.write_bytes(name, files[name]), old)
        yield counted(f"each of {len(old):,} small files", "ingest", exports.address, each=len(old))
        for name in ("players.csv", "friends.csv", "guilds.csv"):
            exports.write_bytes(name, (folder / "game" / name).read_bytes())
        yield counted("the snapshots, and a first run", "run", exports.address)
        for name in files.keys() - old:
            exports.write_bytes(name, files[name])
        yield counted(f"`run` of one new day after {days}", "run", exports.address)
        yield counted("`run` with nothing new", "run", exports.address)
        yield counted("`status`", "status")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--players", type=int, default=3_000)
    parser.add_argument("--days", type=int, default=640)
    given = parser.parse_args()
    measure.heading("Requests to S3")
    with tempfile.TemporaryDirectory() as folder:
        measure.table(
            ("work", "requests", "of which"), rows(Path(folder), given.players, given.days)
        )


if __name__ == "__main__":
    main()
