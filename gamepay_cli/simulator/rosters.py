"""The tables `players`, `guilds` and `friends`. Rows dated after the logs end are left out."""

import numpy as np
import polars as pl
from numpy.random import Generator

from gamepay_cli.simulator.logs import DAY, Logbook, numbered
from gamepay_cli.simulator.population import PLATFORMS, Numbers, Population

_COUNTRIES = {"US": 0.26, "BR": 0.18, "DE": 0.14, "JP": 0.12, "FR": 0.1, "KR": 0.1, "TR": 0.1}
_MEAN_GUILD_STAY = 150


def players(people: Population, first_paid: Numbers, book: Logbook, rng: Generator) -> pl.DataFrame:
    """One row from the day of joining, with the first purchases that came before the logs."""
    country = rng.choice(len(_COUNTRIES), people.circle[-1] + 1, p=list(_COUNTRIES.values()))
    columns = {
        "player_id": book.ids,
        "time": book.times(people.joined.astype(np.int64) * DAY),
        "first_paid_at": book.times((first_paid + rng.uniform(0.4, 1, people.size)) * DAY),
        "gender": pl.Series(["female", "male"]).gather(people.is_male.view(np.uint8)),
        "country": pl.Series(list(_COUNTRIES)).gather(country[people.circle]),
        "age": people.age,
        "platform": pl.Series(list(PLATFORMS)).gather(people.platform),
    }
    return pl.DataFrame(columns).sort("time", "player_id")


def guilds(people: Population, days: int, book: Logbook, rng: Generator) -> pl.DataFrame:
    """The more active join their district's guild some time after they start; some leave it."""
    joined = people.joined + 0.5 + rng.exponential(8, people.size)
    left = joined + 1 + rng.exponential(_MEAN_GUILD_STAY, people.size)
    joins = rng.random(people.size) < 0.15 + people.activity
    members = np.flatnonzero(joins & (joined < np.minimum(people.left, days)))
    columns = {
        "guild_id": numbered("guild-", people.district[members] + 1, people.district[-1] + 1),
        "player_id": book.ids.gather(members),
        "time": book.times(joined[members] * DAY),
        "left_at": book.times(np.where(left < days, left, np.nan)[members] * DAY),
    }
    return pl.DataFrame(columns).sort("time", "player_id")


def friends(people: Population, days: int, book: Logbook, rng: Generator) -> pl.DataFrame:
    """Many circle-mates, and a few others of the district, while both are in the game."""
    frames = []
    for gap in (1, 2, 3, 7):
        one = np.flatnonzero(people.district[gap:] == people.district[:-gap])
        chance = np.where(people.circle[one] == people.circle[one + gap], 0.7, 0.12)
        one = one[rng.random(len(one)) < chance]
        other = one + gap
        since = np.maximum(people.joined[one], people.joined[other]) + rng.exponential(5, len(one))
        is_made = since < np.minimum(people.left[one], people.left[other]).clip(max=days)
        columns = {
            "player_id": book.ids.gather(one),
            "friend_id": book.ids.gather(other),
            "time": book.times(since * DAY),
        }
        frames.append(pl.DataFrame(columns).filter(is_made))
    return pl.concat(frames).sort("time", "player_id", "friend_id")
