"""The made-up games that are timed."""

import argparse
import json
import os
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.measure import Program, gamepay

DAYS = 56
"""A window and two horizons."""
MATCHES_PER_DAY = 2
"""With this, a window has about 20 edges for each player, as in the paper."""
SHARED = "BENCH_GAMES"
"""The variable that names a folder in which several benchmarks share their games."""
_OWN = tempfile.TemporaryDirectory()


def players_asked(description: str | None) -> int:
    """The size on the command line."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--players", type=int, default=500_000)
    return parser.parse_args().players


def simulate(folder: Path, players: int, *flags: object, days: int = DAYS) -> dict[str, Any]:
    size = "--players", players, "--days", days, "--matches-per-day", MATCHES_PER_DAY
    return json.loads(gamepay("simulate", folder, *size, *flags, "--json").output)


def shared_game(players: int) -> tuple[Path, dict[str, Any]]:
    """A folder of CSV files that must not be changed, and what `simulate` said of it."""
    exports = Path(os.environ.get(SHARED, _OWN.name), str(players))
    if not (summary := exports.with_suffix(".json")).exists():
        summary.write_text(json.dumps(simulate(exports, players)))
    return exports, json.loads(summary.read_text())


def load_kernels(program: Program = gamepay) -> None:
    """Run a small game, so that no timed command pays for the one compilation."""
    with tempfile.TemporaryDirectory() as workspace:
        program("run", shared_game(5_000)[0], "-w", workspace, "-q")
