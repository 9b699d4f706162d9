"""`gamepay ingest` from Postgres against its own COPY to a file, at two sizes."""

import argparse
import shutil
import tempfile
from pathlib import Path

import polars as pl

from benchmarks import measure
from tests.loading.postgres import MISSING, programs, psql, running_postgres

_QUERY = "SELECT * FROM events"
_TABLE = """
    CREATE UNLOGGED TABLE events AS SELECT
        'p' || (random() * 500000)::int AS player_id,
        timestamptz '2025-01-01Z' + (n * 56 * 86400 / {rows}) * interval '1 second' AS time,
        (ARRAY['login', 'quest', 'battle', 'chat', 'trade', 'shop'])[1 + n % 6] AS event,
        (random() * 10000)::int / 100::float8 AS value,
        (random() * 3000)::int AS duration,
        1 + (random() * 59)::int AS level
    FROM generate_series(0::bigint, {rows} - 1) AS n
"""


def compare(address: str, folder: Path, rows: int, repeats: int) -> list[list[object]]:
    psql(address, _TABLE.format(rows=rows))
    psql(address, "CREATE INDEX ON events (time)", "VACUUM ANALYZE events")
    copy = f"COPY ({_QUERY}) TO '{folder / 'copy.csv'}' CSV"
    peer, _ = measure.timed(lambda: psql(address, copy), repeats)
    expected = psql(address, "SELECT count(*), sum(duration * level) FROM events")
    results, workspace = [], folder / "workspace"
    command = "ingest", address, "--query", _QUERY, "--table", "events", "-q", "-w", workspace
    for flags in ("", "--cursor time --lag 2"):
        runs = []
        for _ in range(repeats):
            shutil.rmtree(workspace, ignore_errors=True)
            runs.append(measure.gamepay(*command, *flags.split()))
        again = measure.gamepay(*command, *flags.split())
        stored = pl.scan_parquet(workspace / "tables/events/*/*.parquet")
        sums = stored.select(pl.len(), (pl.col("duration") * pl.col("level")).sum()).collect()
        measure.check(expected == "{}|{:.0f}".format(*sums.row(0)), "both hold the same rows")
        seconds, peak = min(run.seconds for run in runs), max(run.peak_gib for run in runs)
        results.append([rows, flags, seconds, peer, peer / seconds, peak, again.seconds])
    psql(address, "DROP TABLE events")
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="the larger size")
    parser.add_argument("--repeats", type=int, default=1)
    given = parser.parse_args()
    measure.heading("Loading from Postgres")
    if not programs():
        print(f"Skipped. {MISSING}")
        return
    with running_postgres() as address, tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)  # The server writes there, maybe as another user.
        sizes = given.rows // 5, given.rows
        results = [x for n in sizes for x in compare(address, Path(folder), n, given.repeats)]
    times = "ingest s", "COPY s", "× COPY's speed", "ingest GiB", "next load s"
    measure.table(("rows", "flags", *times), results)


if __name__ == "__main__":
    main()
