"""Each stage's time and memory at two sizes; with --paper, every command's at the paper's size.

The parts share one game. `stages` also runs a smaller game, for the growth; `release` runs the
earlier release's stages on the same files; the others start from the workspace that `stages` made.
"""

import argparse
import json
import math
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

from benchmarks import measure, scale_commands
from benchmarks.games import load_kernels, simulate
from benchmarks.measure import Cost, Program, check, gamepay, heading, table
from gamepay_cli.engine.pipeline import Pipeline
from gamepay_cli.periods import shift

MAX_GIB = 7
PAPER_PLAYERS, PAPER_EDGES, PAPER_EVENTS = 7_600_000, 134_000_000, 200_000_000
STAGES = ("ingest FOLDER/exports", *(stage.command for stage in Pipeline.stages.values()))
PARTS = ("stages", "release", *scale_commands.PARTS)
Costs = dict[str, Cost]


@dataclass
class SizedGame:
    """A made-up game in daily Parquet files. Whatever its folder already holds is used again."""

    players: int
    folder: Path

    @cached_property
    def summary(self) -> dict[str, Any]:
        if not (note := self.folder / "game.json").exists():
            flags = "--daily", "--format", "parquet"
            note.write_text(json.dumps(simulate(self.folder / "exports", self.players, *flags)))
        return json.loads(note.read_text())

    def timed(self, title: str, program: Program, commands: Iterable[str], workspace: str) -> Costs:
        """Run each command in a process of its own, and print its cost at once."""
        costs: Costs = {}

        def rows() -> Iterator[list[object]]:
            for command in commands:
                words = (word.replace("FOLDER", str(self.folder)) for word in command.split())
                cost = costs[command] = program(
                    *words, "-w", self.folder / workspace, "--json", "-q"
                )
                yield [
                    command.replace("FOLDER/", ""),
                    cost.seconds,
                    cost.cpu_seconds,
                    cost.peak_gib,
                ]
            yield ["all", _seconds(costs), sum(x.cpu_seconds for x in costs.values()), _peak(costs)]

        counts = self.summary["rows"]
        size = f"{self.players:,} players, {counts['events']:,} events"
        print(f"{title}: {size} and {counts['matches']:,} match rows.\n")
        table(["command", "seconds", "CPU seconds", "peak GiB"], rows())
        return costs

    def stages(self, again: bool = False) -> Costs:
        note = self.folder / "stages.json"
        if again or not note.exists():
            note.unlink(missing_ok=True)
            shutil.rmtree(self.folder / "workspace", ignore_errors=True)
            costs = self.timed("gamepay", gamepay, STAGES, "workspace")
            note.write_text(json.dumps({name: asdict(cost) for name, cost in costs.items()}))
        return {name: Cost(**cost) for name, cost in json.loads(note.read_text()).items()}


def _seconds(costs: Costs) -> float:
    return sum(cost.seconds for cost in costs.values())


def _peak(costs: Costs) -> float:
    return max(cost.peak_gib for cost in costs.values())


def _auc(costs: Costs) -> float:
    return json.loads(costs["evaluate"].output)["auc"]


def stages(smaller: SizedGame, game: SizedGame) -> Costs:
    small, large = (one.stages(again=True) for one in (smaller, game))
    ratios = {name.split()[0]: large[name].seconds / small[name].seconds for name in STAGES}
    tenfolds = math.log10(game.players / smaller.players)
    rows = ([name, ratio, ratio ** (1 / tenfolds)] for name, ratio in ratios.items())
    table(["stage", "times as long", "for each tenfold"], rows)
    graph = json.loads(large["build-graph"].output)
    size = f"{graph['nodes']:,} nodes and {graph['edges']:,} edges"
    print(f"The last window has {size}. AUC {_auc(large):.4f}.\n", flush=True)
    check(_auc(large) > 0.65, "the game's payers are found")
    if game.players == PAPER_PLAYERS:
        check(graph["edges"] >= PAPER_EDGES, "the edges are as many as the paper's")
        check(game.summary["rows"]["events"] >= PAPER_EVENTS, f"events number {PAPER_EVENTS:,}")
    return large


def release(game: SizedGame, program: Program) -> Costs:
    ours = game.stages()
    load_kernels(program)
    theirs = game.timed("The earlier release", program, STAGES, "trial")
    rows = [
        [name, of(ours), of(theirs), of(ours) / of(theirs)]
        for name, of in (("seconds", _seconds), ("peak GiB", _peak))
    ]
    rows.append(["AUC", f"{_auc(ours):.4f}", f"{_auc(theirs):.4f}", ""])
    table(["all stages", "gamepay", "the earlier release", "ratio"], rows)
    return ours


def further(game: SizedGame, part: str) -> Costs:
    """gamepay never writes into a file that is there, so hard links make a copy that is safe."""
    game.stages()
    shutil.copytree(game.folder / "workspace", game.folder / "trial", copy_function=os.link)
    end = shift(date.fromisoformat(game.summary["last_day"]), 1)
    commands = scale_commands.PARTS[part](end, game.players, game.folder)
    return game.timed(part, gamepay, commands, "trial")


def run(given: argparse.Namespace, folder: Path) -> Iterator[str]:
    """Goes on after a part that fails, and gives the failures."""
    players = given.players or (PAPER_PLAYERS if given.paper else 500_000)
    sizes = min(players // 10, 500_000) if given.smaller is None else given.smaller, players
    smaller, game = (SizedGame(size, folder / str(size)) for size in sizes)
    load_kernels()
    for part in given.part or (PARTS if given.paper else PARTS[:1]):
        shutil.rmtree(game.folder / "trial", ignore_errors=True)
        try:
            if part == "stages":
                costs = stages(smaller, game)
            elif part == "release":
                costs = release(game, measure.installed_under(given.release))
            else:
                costs = further(game, part)
            check(_peak(costs) <= MAX_GIB, f"no command takes over {MAX_GIB} GiB")
        except (CalledProcessError, SystemExit) as failure:
            print(f"\n{part} failed. {failure}\n", flush=True)
            yield part
    shutil.rmtree(game.folder / "trial", ignore_errors=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paper", action="store_true", help="every part, at the paper's size")
    parser.add_argument("--part", nargs="+", choices=PARTS, help="only these")
    parser.add_argument("--players", type=int, help="default: 500,000, or the paper's 7,600,000")
    parser.add_argument("--smaller", type=int, help="default: a tenth, and at most 500,000")
    parser.add_argument("--folder", type=Path, help="keep the games and workspaces, and use them")
    measure.release_flag(parser)
    given = parser.parse_args()
    heading("The paper's size" if given.paper else "Ten times the players")
    with tempfile.TemporaryDirectory() as scratch:
        if failed := list(run(given, given.folder or Path(scratch))):
            raise SystemExit(f"Failed: {', '.join(failed)}.")
