"""`gamepay ingest` of CSV against DuckDB's plain copy to Parquet, at two sizes."""

import argparse
import shutil
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

from benchmarks import measure

_DAYS, _START, _BATCH = 56, 1735689600, 1_000_000
_EVENTS = pl.Series(["login", "quest", "battle", "chat", "trade", "level_up", "shop", "logout"])
_COPY = "import duckdb, sys; duckdb.read_csv(sys.argv[1]).write_parquet(sys.argv[2])"
_SUMMARY = """
    select count(*), sum(hash(player_id, epoch_us(time), event, value::double, level::double))
    from read_parquet(?)
"""


def write_events(path: Path, rows: int, is_sorted: bool) -> None:
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for first in range(0, rows, _BATCH):
            size = min(_BATCH, rows - first)
            share = np.arange(first, first + size) / rows if is_sorted else random.random(size)
            seconds = pl.Series(_START + (share * _DAYS * 86_400).astype(np.int64))
            events = pl.select(
                player_id="p" + pl.Series(random.integers(0, 500_000, size)).cast(pl.String),
                time=(seconds * 10**6).cast(pl.Datetime("us")),
                event=_EVENTS.gather(random.integers(0, len(_EVENTS), size)),
                value=random.integers(0, 10_000, size) / 100,
                duration=random.integers(0, 3_000, size),
                level=random.integers(1, 60, size),
            )
            events.write_csv(file, include_header=not first, datetime_format="%Y-%m-%dT%H:%M:%SZ")


def compare(folder: Path, rows: int, is_sorted: bool, repeats: int) -> list[object]:
    source, copy, workspace = folder / "events.csv", folder / "copy.parquet", folder / "workspace"
    write_events(source, rows, is_sorted)
    ours, theirs = [], []
    for _ in range(repeats):
        shutil.rmtree(workspace, ignore_errors=True)
        ours.append(measure.gamepay("ingest", source, "-q", "-w", workspace))
        theirs.append(measure.python("-c", _COPY, source, copy))
    stored, copied = (
        duckdb.execute(_SUMMARY, [str(path)]).fetchone()
        for path in (workspace / "tables/events/*/*.parquet", copy)
    )
    measure.check(stored == copied and stored[0] == rows, "both hold the same rows")
    gamepay, peer = (min(runs, key=lambda cost: cost.seconds) for runs in (ours, theirs))
    return [
        *(rows, "by time" if is_sorted else "random"),
        *(gamepay.seconds, peer.seconds, peer.seconds / gamepay.seconds),
        *(gamepay.cpu_seconds, peer.cpu_seconds),
        *(max(cost.peak_gib for cost in runs) for runs in (ours, theirs)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000, help="the larger is 25 times it")
    parser.add_argument("--repeats", type=int, default=3, help="at the smaller size")
    given = parser.parse_args()
    measure.heading("Loading CSV")
    sizes = {given.rows: given.repeats, 25 * given.rows: 1}
    times = "ingest s", "DuckDB s", "× DuckDB's speed", "ingest CPU s", "DuckDB CPU s"
    with tempfile.TemporaryDirectory() as folder:
        results = (compare(Path(folder), n, x, sizes[n]) for n in sizes for x in (True, False))
        measure.table(("rows", "order", *times, "ingest GiB", "DuckDB GiB"), results)


if __name__ == "__main__":
    main()
