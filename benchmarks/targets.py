"""What `gamepay run` costs with four targets, beside one."""

import json
import tempfile
from pathlib import Path

from benchmarks.games import load_kernels, players_asked, shared_game
from benchmarks.measure import check, gamepay, heading, table

TARGETS = ("first-purchase", "purchase", "spend", "churn")


def compare(players: int, scratch: Path) -> None:
    (exports, _), rows, aucs = shared_game(players), [], set()
    for count in (1, len(TARGETS)):
        flags = [flag for name in TARGETS[:count] for flag in ("--target", name)]
        cost = gamepay("run", exports, "-w", scratch / str(count), *flags, "--json", "-q")
        aucs.add(json.loads(cost.output)["evaluation"]["auc"])
        rows.append([count, cost.seconds, cost.cpu_seconds, cost.peak_gib])
    check(len(aucs) == 1, "other targets change nothing for the first")
    ratios = ["ratio", *(many / one for one, many in zip(rows[0][1:], rows[1][1:], strict=True))]
    print(f"{players:,} players, from CSV: {', '.join(TARGETS)}.\n")
    table(["targets", "seconds", "CPU seconds", "peak GiB"], [*rows, ratios])


if __name__ == "__main__":
    players = players_asked(__doc__)
    heading("Several targets")
    load_kernels()
    with tempfile.TemporaryDirectory() as folder:
        compare(players, Path(folder))
