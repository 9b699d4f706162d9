"""The made-up games that are timed."""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.measure import gamepay

DAYS = 56
"""A window and two horizons."""
MATCHES_PER_DAY = 2
"""With this, a window has about 20 edges for each player, as in the paper."""


def players_asked(description: str | None) -> int:
    """The size on the command line."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--players", type=int, default=500_000)
    return parser.parse_args().players


def simulate(folder: Path, players: int, *flags: object, days: int = DAYS) -> dict[str, Any]:
    size = "--players", players, "--days", days, "--matches-per-day", MATCHES_PER_DAY
    return json.loads(gamepay("simulate", folder, *size, *flags, "--json").output)


def load_kernels() -> None:
    """Run a small game, so that no timed command pays for the one compilation."""
    with tempfile.TemporaryDirectory() as scratch:
        simulate(Path(scratch, "exports"), 10_000)
        gamepay("run", Path(scratch, "exports"), "-w", Path(scratch, "workspace"), "-q")
