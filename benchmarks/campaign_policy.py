"""Three overlapping campaigns for 60 nights under one policy, with kills, retries and a forget."""

import argparse
import logging
import subprocess
import sys
from collections import Counter
from copy import deepcopy
from logging.handlers import BufferingHandler
from typing import Any

import numpy as np
import polars as pl

from benchmarks import measure
from benchmarks.campaign_nights import HORIZON, Studio, studio
from benchmarks.games import DAYS
from gamepay_cli import api
from gamepay_cli.campaigns.selection import in_lasting_holdout
from gamepay_cli.periods import midnight, shift
from gamepay_cli.simulator.config import GameConfig
from gamepay_cli.simulator.world import FIRST_DAY, World
from gamepay_cli.tasks.labels import Periods
from gamepay_cli.tasks.targets import FirstPurchase, target_named
from gamepay_cli.workspace.tables import Tables
from gamepay_cli.workspace.workspace import Workspace

CAP, CAP_DAYS, LASTING = 2, 21, 0.2
CAMPAIGNS: dict[str, dict[str, Any]] = {
    "starter": {"target": "first-purchase", "cooldown": HORIZON, "offer": {"pack": 0.05}},
    "bundle": {"target": "purchase", "cooldown": 7, "offer": {"bundle": 0.1}, "overlap": True},
    "comeback": {"target": "churn", "cooldown": HORIZON, "offer": {"gift": 0.02}},
}
TARGETS = [design["target"] for design in CAMPAIGNS.values()]
_FUTURES = 20
# Dies at one of the renames by which files take their places.
_KILLED = """
import ast, itertools, os, sys
from gamepay_cli import api
renames, rename = itertools.count(), os.replace
def dying(*paths):
    os.kill(os.getpid(), 9) if next(renames) == int(sys.argv[1]) else rename(*paths)
os.replace = os.rename = dying
api.campaign_select(**ast.literal_eval(sys.argv[2]))
"""


def nights(game: Studio, count: int, top: int) -> tuple[pl.DataFrame, pl.DataFrame, int]:
    """Each offer that was sent, each night's scores, and how many commands were killed."""
    opt_outs, sent, scores, kills = game.folder / "opt-outs.csv", [], [], 0
    opt_outs.write_text("player_id\n")
    rules = {"cap": f"{CAP}/{CAP_DAYS}", "holdout": LASTING, "where": "country != 'DE'"}
    api.campaign_policy(game.workspace, exclude=opt_outs, **rules)
    for night in range(count):
        api.run(workspace=game.workspace, target=TARGETS, model="logistic", retrain_days=7)
        for target in TARGETS:
            scored = api.load_scores(game.workspace, target=target)["player_id", "probability"]
            scores.append(scored.with_columns(day=game.today, target=pl.lit(target)))
        for name, design in CAMPAIGNS.items():
            flags = {"name": name, "workspace": str(game.workspace), "top": top, "holdout": 0.3}
            flags |= {"max_age": 100_000, "waive": "backtest", **design}
            if night % 12 == 5 and name == "bundle":
                command = [sys.executable, "-c", _KILLED, str(kills * 2), repr(flags)]
                kills += subprocess.run(command, check=False).returncode < 0
            offers = api.campaign_select(**flags)["offers"]
            if night % 5 == 0:
                measure.check(api.campaign_select(**flags)["offers"] == offers, "a retry is alike")
            ids = pl.Series("player_id", [x["player_id"] for x in offers], pl.String).to_frame()
            game.lists.append(ids.with_columns(time=midnight(game.today)))
            gone = pl.col("player_id").is_in(opt_outs.read_text().split())
            sent.append(ids.with_columns(campaign=pl.lit(name), day=game.today, opted_out=gone))
        leaving = pl.concat(sent[-3:])["player_id"].head(2)
        opt_outs.write_text(opt_outs.read_text() + "".join(f"{x}\n" for x in leaving))
        if night == count // 2:
            api.forget(sent[0]["player_id"][0], workspace=game.workspace)
        game.play(1)
    return pl.concat(sent), pl.concat(scores), kills


def broken_rules(game: Studio, sent: pl.DataFrame) -> dict[str, int]:
    people = api.load_table("players", game.workspace).unique("player_id", keep="last")
    known = sent.join(people, "player_id")
    days = (pl.col("day") - pl.col("day_right")).dt.total_days()
    recent = sent.join(sent, "player_id").filter(days.is_between(0, CAP_DAYS, "left"))
    members = pl.concat(
        pl.read_parquet(file).select("player_id", day="as_of", campaign=pl.lit(name))
        for name in CAMPAIGNS
        for file in (game.workspace / "campaigns" / name).glob("*/members.parquet")
    )
    overlaps = sent.filter(pl.col("campaign") != "bundle").join(members, "player_id")
    is_other = pl.col("campaign") != pl.col("campaign_right")
    is_to_buy = pl.col("campaign") != "comeback"
    return {
        "cap": int((recent.group_by("player_id", "day", "campaign").len()["len"] > CAP).sum()),
        "holdout": int(in_lasting_holdout(sent["player_id"], LASTING).sum()),
        "opt-outs": int(sent["opted_out"].sum()),
        "consent": known.filter(country="DE").height,
        "minors": known.filter(pl.col("age").cast(float) < 18, is_to_buy).height,
        "overlap": overlaps.filter(is_other, days.is_between(1, HORIZON, "left")).height,
        "unrecorded": sent.join(members, members.columns, "anti").join(people, "player_id").height,
    }


def true_gains(config: GameConfig, tables: Tables) -> tuple[float, float]:
    """New payers since the first night and their spend, less the mean of futures with no offers.

    A made-up offer changes only first purchases, so earlier payers gain exactly nothing. One twin
    game would not do: its luck parts from the real one's with the first offer.
    """
    random = np.random.default_rng(config.seed).spawn(1)[0]
    world, futures = World(config, random), []
    for day in range(FIRST_DAY, DAYS):
        world.play(day)
    was_free = np.isnan(world.first_paid)
    for seed in range(_FUTURES):
        twin, luck = deepcopy((world, random))
        luck.bit_generator.state = np.random.default_rng(seed).bit_generator.state
        sold = (twin.play(day).payments for day in range(DAYS, config.days))
        spent = sum(x.amounts[was_free[x.players]].sum() for x in sold)
        futures.append([np.isfinite(twin.first_paid[was_free]).sum(), spent])
    ids = tables.read("payments")["player_id"].unique()
    since = Periods.alike(ids, shift(config.start, DAYS), shift(config.start, config.days))
    is_new, (payers, revenue) = FirstPurchase().outcomes(tables, since), np.mean(futures, 0)
    return is_new.sum() - payers, is_new @ since.net_spend(tables) - revenue


def promised_and_came(scores: pl.DataFrame, target: str, tables: Tables) -> tuple[float, float]:
    """Over all nights, among the lasting holdout, whose outcomes no offer has changed."""
    scores = scores.filter(in_lasting_holdout(scores["player_id"], LASTING), target=target)
    periods = (
        Periods.alike(night["player_id"], day, shift(day, HORIZON))
        for (day,), night in scores.group_by("day")
    )
    came = sum(target_named(target).outcomes(tables, x).sum() for x in periods)
    return float(scores["probability"].sum()), came


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--players", type=int, default=6000)
    parser.add_argument("--nights", type=int, default=60)
    size, said = parser.parse_args(), BufferingHandler(10**6)
    said.setLevel(logging.WARNING)
    logging.getLogger("gamepay").addHandler(said)
    measure.heading(f"Three campaigns for {size.nights} nights, among {size.players:,} players")
    knobs: dict[str, Any] = {"players": size.players, "days": DAYS + size.nights + HORIZON}
    knobs |= {"offer_effect": 0.15, "spillover": 0, "matches_per_day": 0}
    with studio(model="logistic", **knobs) as game:
        sent, scores, kills = nights(game, size.nights, size.players // 200)
        game.play(HORIZON)
        broken, tables = broken_rules(game, sent), Workspace(str(game.workspace)).tables
        total = api.campaign_readout(None, game.workspace, all=True)
        new_payers, revenue = true_gains(GameConfig(**knobs), tables)
        kept = {target: promised_and_came(scores, target, tables) for target in TARGETS}
    measure.table(["offers", "kills", *broken], [[sent.height, kills, *broken.values()]])
    for text, times in Counter(x.getMessage()[:50] for x in said.buffer).most_common(5):
        print(f"Warned {times} times: {text}")
    payers, profit = total["new_payers"], total["profit"]
    rows = [
        ["new payers", new_payers, payers["effect"], *payers["interval"]],
        ["profit", revenue - profit["cost"], profit["estimate"], *profit["interval"]],
    ]
    measure.table(
        ["in all", "true", "read out", "from", "to"], [[x[0], *map(round, x[1:])] for x in rows]
    )
    errors = {target: told / came - 1 for target, (told, came) in kept.items()}
    shown = [[x, *map(round, kept[x]), f"{errors[x]:+.0%}"] for x in kept]
    measure.table(["in the lasting holdout", "promised", "came", "error"], shown)
    measure.check(not any(broken.values()), "no rule is ever broken")
    measure.check(all(x[3] <= x[1] <= x[4] for x in rows), "readout --all holds the true totals")
    measure.check(max(map(abs, errors.values())) <= 0.15, "promises stay within 15%")


if __name__ == "__main__":
    main()
