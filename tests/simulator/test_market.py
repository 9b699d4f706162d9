"""Channels, sales and a wall, and what `observe` makes of them."""

from dataclasses import replace
from datetime import timedelta

import polars as pl
import pytest

from gamepay_cli.observations.levels import levels_of
from gamepay_cli.simulator.config import GameConfig
from gamepay_cli.simulator.game import simulate_tables
from gamepay_cli.simulator.market import sale_rows

GAME = GameConfig(players=4000, days=56, matches_per_day=0.5, without=("social",))


def test_sales_lift_purchases_on_their_days():
    game = replace(GAME, sales=3)
    days = sale_rows(game).select(pl.date_ranges("start", "end")).to_series().explode()
    is_on = simulate_tables(game)["payments"]["time"].dt.date().is_in(days.implode())
    assert is_on.sum() / len(days) > 1.5 * (~is_on).sum() / (game.days - len(days))


def test_no_wall_is_claimed_where_there_is_none():
    levels = levels_of([simulate_tables(GAME)["events"]], GAME.start + timedelta(42))
    assert len(levels) > 20 and not any(level.is_wall for level in levels)


@pytest.mark.parametrize("target", ["churn", "spend", "first-purchase"])
def test_observe_names_the_wall_and_every_attribute(gamepay, built_once, target):
    def build(folder):
        flags = "--players", 10_000, "--days", 56, "--channels", "--sales", 2, "--wall", 12
        gamepay("simulate", folder / "exports", *flags, "--format", "parquet")
        assert gamepay("ingest", folder / "exports", "-q", "-w", folder / "workspace").err == ""

    asked = "observe", "--target", target, "-w", built_once("market", build) / "workspace"
    found = gamepay(*asked, "--json").json
    (wall,) = (level for level in found["levels"] if level["is_wall"])
    assert wall["level"] == 12 and wall["stopped"] == pytest.approx(0.42, abs=0.07)
    assert {"channel", "country", "event:shop_visit"} <= {
        x["attribute"] for x in found["attributes"]
    }
    assert "Level 12 is a wall" in gamepay(*asked).out
    if target == "churn":
        (video,) = (x for x in found["attributes"] if x["label"] == "Channel: video")
        assert video["alike"]["low"] > 1
