"""Twenty simulated days in a workspace of few files, which is quick to copy and to run again."""

import shutil
from datetime import date

from gamepay_cli.simulator.config import GameConfig
from gamepay_cli.simulator.game import simulate_tables
from tests.conftest import invoke
from tests.games import written

TONIGHT, EARLIER = "2025-03-31", "2025-03-25"


def copy_short_game(built_once):
    """Put `exports` and the default workspace, after `gamepay run`, in the current folder."""
    shutil.copytree(built_once("short", _build), ".", dirs_exist_ok=True)


def _build(folder):
    tables = simulate_tables(GameConfig(players=4000, days=20, start=date(2025, 3, 11)))
    undated = {name: tables[name].drop("time") for name in ("players", "friends")}
    dated = {name: tables[name] for name in ("events", "matches", "payments")}
    exports = written(undated | dated, folder / "exports")
    settings = ("--window", 8, "--horizon", 6, "--model", "logistic")
    invoke("run", exports, "-w", folder / "gamepay-workspace", *settings)
