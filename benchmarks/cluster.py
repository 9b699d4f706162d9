"""The work that grows with the logs, on a real Dask cluster: python -m benchmarks.cluster

A scheduler and two workers of one thread run on this machine. Core-seconds are those of all four
processes, so they include what Dask costs. The projection multiplies them up, and no more.
"""

import argparse
import os
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from benchmarks.games import simulate
from benchmarks.measure import check, heading, table
from gamepay_cli.engine import ingest, rollups
from gamepay_cli.job import open_job
from gamepay_cli.progress import Advance, shown_by
from gamepay_cli.settings import Settings
from tests.execution.servers import Cluster

PAPER_ROWS = 44.7e9
WORKERS = 2
DAYS = 29
"""A day more than the window, so that a history is needed."""
STEPS = {
    "Ingest": "parsing CSV",
    "Roll-ups": "daily roll-ups",
    "History": "history",
    "Behaviour": "behaviour features",
}


class Meter:
    """Adds up the time of the steps that a stage announces."""

    def __init__(self, cluster: Cluster) -> None:
        self._client = cluster.client
        self.wall: Counter[str] = Counter()
        self.all_cores: Counter[str] = Counter()
        self.client_core: Counter[str] = Counter()

    @contextmanager
    def step(self, label: str, _total: int | None = None) -> Iterator[Advance]:
        before = self._clocks()
        yield lambda: None
        totals = self.wall, self.all_cores, self.client_core
        for total, start, end in zip(totals, before, self._clocks(), strict=True):
            total[label] += end - start

    def _clocks(self) -> tuple[float, float, float]:
        workers = sum(self._client.run(time.process_time).values())
        scheduler, own = self._client.run_on_scheduler(time.process_time), time.process_time()
        return time.perf_counter(), workers + scheduler + own, own


def run(exports: Path, place: Path, scheduler: str | None, meter: Meter) -> tuple[int, object]:
    """Load the activity and make its behaviour features. Gives the rows, and all that was made."""
    sources = [ingest.Source(str(exports / f"{name}.csv")) for name in ("events", "matches")]
    with open_job(str(place), scheduler=scheduler) as job:
        with meter.step("Ingest"):
            ingest.run(job, sources)
        tables, buyers = job.workspace.tables, pl.Series("player_id", [], pl.String)
        with shown_by(meter.step):
            made = rollups.active_players(job, Settings(window=DAYS - 1), tables.span().end, buyers)
        players = made[0].hstack(made[1].collect())
        return sum(part.rows for part in tables.all_parts), (tables.all_parts, players.write_csv())


def measure(folder: Path, players: int) -> tuple[int, Meter]:
    simulate(folder / "small", 2_000, days=DAYS)
    simulate(folder / "exports", players, days=DAYS)
    os.environ["POLARS_MAX_THREADS"] = "1"
    with Cluster(folder) as cluster:
        for _ in range(WORKERS):
            cluster.add_worker()
        run(folder / "small", folder / "imports", cluster.address, Meter(cluster))
        meter = Meter(cluster)
        rows, remote = run(folder / "exports", folder / "remote", cluster.address, meter)
        _, local = run(folder / "exports", folder / "local", None, Meter(cluster))
    check(remote == local, "the cluster's tables and features equal this machine's")
    return rows, meter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--players", type=int, default=500_000)
    players = parser.parse_args().players
    heading("Cluster")
    with tempfile.TemporaryDirectory() as folder:
        rows, meter = measure(Path(folder), players)
    lines = []
    for name, labels in [*((name, [label]) for label, name in STEPS.items()), ("all", STEPS)]:
        totals = meter.wall, meter.all_cores, meter.client_core
        wall, cores, own = (sum(total[label] for label in labels) for total in totals)
        hours = PAPER_ROWS / rows * cores / 3600
        lines.append([name, wall, rows / cores / 1e6, f"{own / cores:.1%}", hours, hours * 60 / 64])
    print(f"{rows:,} rows of events and matches, on {WORKERS} workers. The last two columns are a")
    print(f"projection to {PAPER_ROWS / 1e9:g} billion rows, with no allowance for a network:\n")
    measured = ["step", "seconds", "million rows a core-second", "client's share"]
    table([*measured, "core-hours", "minutes on 64 cores"], lines)


if __name__ == "__main__":
    main()
