"""What `plan` promises in money after a test, beside what the offer truly brings."""

import argparse
import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import measure
from gamepay_cli import api
from gamepay_cli.periods import midnight, shift

CASES = ("the swayed are cheap", "the swayed are dear", "a win-back of payers")
FIRST, HORIZON = date(2025, 1, 1), 7


def promised_and_true(case: str, players: int, seed: int, folder: Path) -> tuple[float, float]:
    """The extra revenue from offering it to everyone. A third of them spend ten times as much."""
    random, is_win_back = np.random.default_rng(seed), case == CASES[2]
    ids = pl.Series("player_id", [f"p{n}" for n in range(players)])
    is_dear, offered = (random.random(players) < share for share in (1 / 3, 0.5))
    value = np.where(is_dear, 20, 2.0)
    base, gain = (
        (0.5, 0.3 * is_dear) if is_win_back else (0.08, 0.2 * (is_dear == (case == CASES[1])))
    )
    does = random.random(players) < base + gain * offered
    amounts = value * random.lognormal(-0.32, 0.8, players)

    def rows(who: np.ndarray, day: int) -> pl.DataFrame:
        frame = ids.to_frame().with_columns(time=midnight(FIRST) + timedelta(day), amount=amounts)
        return frame.filter(who)

    everyone, days = np.ones(players, bool), range(2 * HORIZON)
    plays = (rows(does if is_win_back and x >= HORIZON else everyone, x) for x in days)
    pays_on = HORIZON + random.integers(HORIZON, size=players)
    country = np.where(is_dear, "US", random.choice(["BR", "IN"], players))
    tables = {
        "events": pl.concat(plays).drop("amount"),
        "payments": pl.concat(rows(does & (pays_on == x), x) for x in days),
        "players": ids.to_frame().with_columns(country=country),
    }
    workspace, groups = folder / "workspace", folder / "groups.parquet"
    for name, table in tables.items():
        table.write_parquet(folder / f"{name}.parquet")
    api.ingest(*(folder / f"{name}.parquet" for name in tables), workspace=workspace)
    ids.to_frame().with_columns(group=np.where(offered, "sale", "holdout")).write_parquet(groups)
    api.campaign_import("sale", groups, workspace, as_of=shift(FIRST, HORIZON), horizon=HORIZON)
    asked = {"target": "uplift:sale", "outcome": "churn" if is_win_back else "first-purchase"}
    api.run(workspace=workspace, window=HORIZON, quiet_days=f"{FIRST}..{shift(FIRST, 14)}", **asked)
    eligible = ids.is_in(api.load_scores(workspace, **asked)["player_id"].implode()).to_numpy()
    plan = api.campaign_plan(workspace=workspace, **asked)
    return plan["sizes"][-1]["extra_revenue"], float((gain * value)[eligible].sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--players", type=int, default=8000)
    parser.add_argument("--games", type=int, default=10)
    size, table = parser.parse_args(), []
    measure.heading(f"Money promised after a test of {size.players:,} players")
    for case in CASES:
        errors = []
        for seed in range(1, size.games + 1):
            with tempfile.TemporaryDirectory() as folder:
                promised, true = promised_and_true(case, size.players, seed, Path(folder))
            errors.append(promised / true - 1)
        table.append([case, ", ".join(f"{x:+.0%}" for x in errors)])
        measure.check(max(map(abs, errors)) <= 0.25, f"within 25% where {case}")
    measure.table(["case", "error in each game"], table)


if __name__ == "__main__":
    main()
