"""The commands that `scale` times after the stages, each part on a workspace that has had those."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

import polars as pl

from gamepay_cli.periods import shift
from gamepay_cli.settings import Settings

TARGETS = ("purchase", "spend", "churn", "lapse", "event:shop_visit")
HORIZON = Settings.horizon
Commands = Iterator[str]
"""Each is run before the next is asked for. FOLDER in one stands for the folder of the lists."""


def lcfm(_end: date, _players: int, _folder: Path) -> Commands:
    yield "train --model lcfm"
    yield "propagate"


def targets(end: date, _players: int, _folder: Path) -> Commands:
    """The backtest of each. Today's scores would repeat the same steps a horizon later."""
    trained, judged = shift(end, -2 * HORIZON), shift(end, -HORIZON)
    for day in trained, judged:
        yield f"features --target {TARGETS[0]} --as-of {day}"
    for target in TARGETS:
        yield f"train --target {target} --as-of {trained}"
        yield f"propagate --target {target} --as-of {judged}"
        yield f"evaluate --target {target} --as-of {judged}"


def newcomers(end: date, _players: int, _folder: Path) -> Commands:
    """Each earlier day is a cohort with features of its own, so the cut-off is an early one."""
    yield f"run --newcomers 3 --horizon 7 --as-of {shift(end, -2 * HORIZON)}"


def campaigns(end: date, players: int, folder: Path) -> Commands:
    """A tenth of all players are selected a horizon ago, so that their campaign has ended."""
    then, offer = f"--as-of {shift(end, -HORIZON)}", "--offer sale=0.1"
    listed = f"--top {players // 10} --holdout 0.3 --waive all"
    yield f"campaign plan {offer} {then}"
    yield f"campaign select circles {listed} --holdout-by friends {then} --dry-run"
    yield f"campaign select sale {listed} {offer} {then} -o FOLDER/sale.csv"
    yield "campaign readout sale --by country"
    yield "run --target uplift:sale"
    yield "campaign plan --target uplift:sale"
    yield f"campaign select second --target uplift:sale {listed} -o FOLDER/second.csv"
    groups = pl.Series(["holdout", "sale"]).sample(players // 20, with_replacement=True, seed=0)
    ids = pl.read_csv(folder / "sale.csv", columns=["player_id"]).head(len(groups))
    ids.with_columns(group=groups).write_csv(folder / "groups.csv")
    yield f"campaign import elsewhere FOLDER/groups.csv {then} --horizon {HORIZON}"
    yield "campaign readout elsewhere"


PARTS = {part.__name__: part for part in (lcfm, targets, campaigns, newcomers)}
