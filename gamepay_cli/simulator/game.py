"""A made-up game as frames in the input format."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from gamepay_cli.periods import midnight, shift
from gamepay_cli.progress import track
from gamepay_cli.simulator import rosters
from gamepay_cli.simulator.config import GameConfig
from gamepay_cli.simulator.logs import Logbook
from gamepay_cli.simulator.world import FIRST_DAY, World


@dataclass(frozen=True)
class GameDay:
    """The rows dated on one day, for all six tables. The first day has the older rosters too."""

    day: date
    tables: dict[str, pl.DataFrame]


def simulate_days(config: GameConfig) -> Iterator[GameDay]:
    """The game day by day. Memory grows with the players, and not with the days."""
    playing, writing = np.random.default_rng(config.seed).spawn(2)
    world = World(config, playing)
    for number in track(range(FIRST_DAY, 0), "Playing the weeks before the logs", -FIRST_DAY):
        world.play(number)
    book = Logbook(config, world.people, writing)
    dated = {
        "players": rosters.players(world.people, world.first_paid, book, writing),
        "guilds": rosters.guilds(world.people, config.days, book, writing),
        "friends": rosters.friends(world.people, config.days, book, writing),
    }
    for number in range(config.days):
        day, play = shift(config.start, number), world.play(number)
        tables = {
            "events": book.events(play),
            "payments": book.payments(play),
            "matches": book.matches(play),
        }
        for name, rows in dated.items():
            due = int((rows["time"] < midnight(shift(day, 1))).sum())
            tables[name], dated[name] = rows[:due], rows[due:]
        yield GameDay(day, tables)


def simulate_tables(config: GameConfig) -> dict[str, pl.DataFrame]:
    """The six whole tables of a game that fits in memory."""
    days = [day.tables for day in simulate_days(config)]
    return {name: pl.concat(day[name] for day in days) for name in days[0]}
