"""Writes the archive of a workspace that every later release must open whole.

    python -m tests.stored_workspace tests/data/workspace_NAME.tar.gz [CHECKOUT]

CHECKOUT holds the release's code; the default is this one. The archive holds a made-up game's
`exports`, with its payments in `shop.db`, the workspace, and the lists that it printed. A second
workspace, `undated`, has the same game with no times in `players` and `friends`. A third, `money`,
has another game with its costs, forecast, lifetime values and contact policy. The archive of a
release is never written again.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import polars as pl

FORGOTTEN = "forgotten.txt"
FOLDER = "folder.txt"
"""Says where the archive was written, since a workspace knows its sources by their full paths."""
AUTUMN = "campaign", "select", "autumn", "--top", 40, "--holdout", 0.2, "--waive", "all"
SHOP = "ingest", "shop.db", "--table", "payments", "--query", "SELECT * FROM orders"
SHOP += "--cursor", "time", "--lag", 3
TASKS = {
    "scores.csv": (),
    "churn.csv": ("--target", "churn"),
    "newcomers.csv": ("--target", "churn", "--newcomers", 3),
    "uplift.csv": ("--target", "uplift:spring"),
}
"""The flags of each task, by the file that holds its scores."""
MONEY = {
    "forecast.json": ("forecast", "--days", 14),
    "ltv.json": ("ltv", "--days", 30, "--by", "channel"),
    "values.json": ("scores", "--target", "ltv:30", "--top", 20),
    "policy.json": ("campaign", "policy"),
}
"""The commands of the workspace `money`, by the file that holds their JSON."""
_SPRING = "campaign", "select", "spring", "--top", 200, "--holdout", 0.4, "--waive", "all"


def add_orders(rows):
    with closing(sqlite3.connect("shop.db")) as shop, shop:
        shop.execute("CREATE TABLE IF NOT EXISTS orders (player_id, time, amount)")
        shop.executemany("INSERT INTO orders VALUES (?, ?, ?)", rows)


def _write_main(gamepay):
    gamepay("simulate", "--players", 400, "--days", 56, "--format", "csv.gz")
    add_orders(pl.read_csv("exports/payments.csv.gz")["player_id", "time", "amount"].rows())
    Path("exports/payments.csv.gz").unlink()
    gamepay(*SHOP)
    gamepay("run", "exports")
    listed = gamepay(*_SPRING, "--as-of", "2025-02-17").splitlines()
    Path(FORGOTTEN).write_text(listed[1].partition(",")[0])
    gamepay("forget", Path(FORGOTTEN).read_text())
    for name, flags in TASKS.items():
        gamepay("run", *flags)
        Path(name).write_text(gamepay("scores", *flags, "--format", "csv"))
    for command in ("observe", "mobility", "campaign readout spring"):
        gamepay(*command.split())
    Path("autumn.csv").write_text(gamepay(*AUTUMN))


def _write_undated(gamepay):
    for table, dropped in {"players": ["time", "first_paid_at"], "friends": ["time"]}.items():
        rows = pl.read_csv(f"exports/{table}.csv.gz", infer_schema=False).drop(dropped)
        rows.write_csv(f"{table}.csv")
    gamepay(*SHOP, "-w", "undated")
    files = "exports/events.csv.gz", "players.csv", "friends.csv"
    gamepay("run", *files, "--relation", "friends", "-w", "undated")


def _write_money(gamepay):
    gamepay("simulate", "bought", "--players", 400, "--days", 56, "--channels", "--sales", 1)
    gamepay("ingest", "bought", "-w", "money")
    shutil.rmtree("bought")
    gamepay("campaign", "policy", "--cap", "2/7", "--holdout", 0.1, "-w", "money")
    for name, command in MONEY.items():
        Path(name).write_text(gamepay(*command, "-w", "money", "--json"))


def write(archive, checkout):
    def gamepay(*arguments):
        command = [sys.executable, "-m", "gamepay_cli", *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        return subprocess.check_output(command, env=environment, text=True)

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path(FOLDER).write_text(str(Path.cwd()))
        _write_main(gamepay)
        _write_undated(gamepay)
        _write_money(gamepay)
        with tarfile.open(archive, "w:gz") as packed:
            for path in sorted(Path().iterdir()):
                packed.add(path)


if __name__ == "__main__":
    code = Path(sys.argv[2]) if sys.argv[2:] else Path(__file__).parent.parent
    write(Path(sys.argv[1]).absolute(), code.absolute())
