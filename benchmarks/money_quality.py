"""How far do `forecast` and `ltv` miss, beside the simple rules, and does `observe` find a wall?

python -m benchmarks.money_quality [--games N] [--first-seed N] [forecast] [ltv] [leavers] [walls]
"""

import argparse
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import measure
from benchmarks.money_games import START, money_game
from gamepay_cli import api
from gamepay_cli.observations.levels import levels_of
from gamepay_cli.simulator.config import GameConfig
from gamepay_cli.simulator.game import simulate_tables
from gamepay_cli.simulator.market import sale_rows

DAYS, AHEAD, LIFE = 266, 30, 90
DAY = pl.col("time").dt.date()


@dataclass(frozen=True)
class Case:
    kind: str
    tables: dict[str, pl.DataFrame]
    forecasts: list[date]
    values: list[tuple[date, int]]
    """The cut-offs of lifetime values, each with its days. Some ask for more than the logs show."""


def cases(seeds: range) -> Iterator[Case]:
    forecasts = [START + timedelta(day) for day in (84, 131, 178, 225)]
    values = [(START + timedelta(day), LIFE) for day in (56, 126, 175)]
    values.append((START + timedelta(84), 180))
    for seed in seeds:
        yield Case("free-to-play", money_game(seed, DAYS, 400), forecasts, values)
        quick = {"events_per_day": 1, "matches_per_day": 0, "without": ("social",)}
        game = GameConfig(players=30_000, days=DAYS, seed=seed, channels=True, sales=6, **quick)
        tables = {
            x: rows
            for x, rows in simulate_tables(game).items()
            if x in ("events", "payments", "players")
        }
        yield Case("`simulate`", tables | {"sales": sale_rows(game)}, forecasts, values)
    if folder := os.environ.get("GAMEPAY_REAL_DATA"):

        def months(first: date, last: date, step: str = "1mo") -> list[date]:
            return pl.date_range(first, last, step, eager=True).to_list()

        def shop(name: str) -> dict[str, pl.DataFrame]:
            return {"payments": pl.read_parquet(Path(folder, name, "payments.parquet"))}

        values = [(day, LIFE) for day in months(date(2017, 10, 1), date(2018, 3, 1))]
        values += [(date(2017, 8, 1), LIFE), (date(2017, 9, 1), 180), (date(2017, 11, 1), 180)]
        yield Case("afisha", shop("afisha"), months(date(2017, 9, 1), date(2018, 5, 1)), values)
        values = [(day, LIFE) for day in months(date(1997, 4, 21), date(1997, 6, 2), "2w")]
        values += [(day, 180) for day in months(date(1997, 7, 21), date(1997, 9, 1), "2w")]
        values += [(date(1997, 3, 3), LIFE), (date(1997, 4, 7), 180), (date(1997, 5, 5), 365)]
        yield Case("cdnow", shop("cdnow"), months(date(1997, 5, 1), date(1998, 6, 1)), values)


@contextmanager
def loaded(tables: dict[str, pl.DataFrame]) -> Iterator[dict[str, str]]:
    """The keywords that name a workspace with these tables, and its calendar."""
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in tables.items():
            rows.write_parquet(Path(folder, f"{'_' * (name == 'sales')}{name}.parquet"))
        api.ingest(folder, workspace=f"{folder}/.workspace")
        calendar = {"calendar": f"{folder}/_sales.parquet"} if "sales" in tables else {}
        yield {"workspace": f"{folder}/.workspace", **calendar}


def forecast_rows(case: Case, where: dict[str, str]) -> Iterator[dict[str, object]]:
    def measures(first: date) -> dict[str, float]:
        inside = DAY.is_between(first, first + timedelta(AHEAD), "left")
        paid = case.tables["payments"].filter(inside)
        bought = paid.filter(pl.col("amount") > 0)
        played = case.tables.get("events", bought).filter(inside).select("player_id", DAY)
        counts = {
            "payers": bought["player_id"].n_unique(),
            "daily_players": played.n_unique() / AHEAD,
        }
        return {"revenue": paid["amount"].sum(), **counts}

    for day in case.forecasts:
        found, before = api.forecast(as_of=day, **where), measures(day - timedelta(AHEAD))
        actual = measures(day)
        if "calendar" in where:
            blind = api.forecast(as_of=day, workspace=where["workspace"])
            for totals, source in (found, blind), (before, before), (actual, actual):
                totals["revenue, no calendar"] = source["revenue"]
        for name, came in actual.items():
            low, high = found[name]["interval"]
            misses = {"gamepay": found[name]["expected"] - came, "rule": before[name] - came}
            yield {
                "logs": case.kind,
                "of": name,
                "came": came,
                **misses,
                "held": low <= came <= high,
            }


def ltv_rows(case: Case, where: dict[str, str]) -> Iterator[pl.DataFrame]:
    paid, by = case.tables["payments"], ["channel"] * ("players" in case.tables)
    players = case.tables.get("players", paid.group_by("player_id").agg(pl.min("time")))
    start = case.tables.get("events", paid).select(DAY.min()).item()
    players = players.select("player_id", born=DAY, channel=by[0] if by else pl.lit("all"))
    players = players.filter(pl.col("born") >= start)
    paid = paid.join(players, "player_id").with_columns(age=(DAY - pl.col("born")).dt.total_days())
    for day, life in case.values:
        seen = players.filter(pl.col("born") < day).with_columns(
            lived=(day - pl.col("born")).dt.total_days()
        )
        rows = paid.filter(pl.col("age") < life)
        sums = rows.group_by("player_id").agg(
            came=pl.sum("amount"), so_far=pl.col("amount").filter(day > DAY).sum()
        )
        young = seen.filter(pl.col("lived") < life).join(sums, "player_id", "left").fill_null(0)
        is_far = (day - start).days < life
        young = young if is_far else _with_rules(young, seen, rows.filter(day > DAY), life)
        if not by and find_spec("lifetimes"):
            young = _with_bg_nbd(young, seen, paid.filter(day > DAY), life)
        keys = pl.col("born").dt.truncate("1w").cast(pl.String).alias("cohort"), "channel"
        guesses = [x for x in ("ratio", "own curve", "BG/NBD") if x in young.columns]
        coming = [(pl.col(x) + pl.col("so_far") - pl.col("came")).sum().alias(x) for x in guesses]
        cells = young.group_by(*keys).agg(
            *coming, to_come=(pl.col("came") - pl.col("so_far")).sum()
        )
        found = pl.DataFrame(api.ltv(as_of=day, days=life, by=by, **where)["cohorts"])
        came, ends = (pl.col("revenue") + pl.col("to_come")).round(2), pl.col("interval").list
        yield cells.join(found, ["cohort", *by]).select(
            *guesses,
            logs=pl.lit(case.kind + ", extrapolated" * is_far),
            to_come="to_come",
            came=came,
            gamepay=pl.col("expected") - came,
            held=came.is_between(ends.first(), ends.last()),
        )


def _with_rules(
    young: pl.DataFrame, seen: pl.DataFrame, paid: pl.DataFrame, life: int
) -> pl.DataFrame:
    """What each rule adds to each young player's revenue so far."""

    def curve(players: pl.DataFrame) -> np.ndarray:
        rows = paid.join(players, "player_id", "semi")
        reached = np.bincount(players["lived"].clip(0, life), minlength=life + 1)[::-1].cumsum()[
            ::-1
        ]
        return np.r_[
            0, (np.bincount(rows["age"], rows["amount"], life) / reached[1:].clip(1)).cumsum()
        ]

    older, parts = curve(seen.filter(pl.col("lived") >= life)), []
    for (channel,), rows in young.group_by("channel"):
        own, lived = curve(seen.filter(channel=channel)), rows["lived"].to_numpy()
        by_ratio = rows["so_far"] * (older[-1] / older[lived].clip(1e-9) - 1)
        parts.append(rows.with_columns(**{"ratio": by_ratio, "own curve": own[-1] - own[lived]}))
    return pl.concat(parts)


def _with_bg_nbd(
    young: pl.DataFrame, seen: pl.DataFrame, paid: pl.DataFrame, life: int
) -> pl.DataFrame:
    """The BG/NBD and gamma-gamma of `lifetimes`, on days with a purchase."""
    from lifetimes import BetaGeoFitter, GammaGammaFitter

    days = (
        paid.filter(pl.col("age") > 0, pl.col("amount") > 0)
        .group_by("player_id", "age")
        .agg(pl.sum("amount"))
    )
    repeats = days.group_by("player_id").agg(
        x=pl.len().cast(pl.Int64), last=pl.max("age"), mean=pl.mean("amount")
    )
    rows = seen.join(repeats, "player_id", "left").fill_null(0)
    x, last, lived, mean = (rows[name].to_numpy() for name in ("x", "last", "lived", "mean"))
    counts = BetaGeoFitter(0.001).fit(x, last, lived - 0.5)
    amounts = GammaGammaFitter(0.0).fit(x[x > 0], mean[x > 0])
    coming = counts.predict((life - lived).clip(0), x, last, lived - 0.5)
    found = np.nan_to_num(np.asarray(coming * amounts.conditional_expected_average_profit(x, mean)))
    return young.join(rows.select("player_id", **{"BG/NBD": found}), "player_id")


def show(title: str, rows: pl.DataFrame, keys: list[str]) -> None:
    """Each method's absolute errors over what came, how often the interval held, and by how much
    gamepay overstated what was still to come.
    """
    others = *keys, "came", "to_come", "held", "gamepay"
    methods = ["gamepay", *(x for x in rows.columns if x not in others)]
    misses = [
        pl.when(pl.count(x) > 0).then(pl.col(x).abs().sum() / pl.sum("came")).alias(x)
        for x in methods
    ]
    bias = pl.sum("gamepay") / pl.sum("to_come" if "to_come" in rows else "came")
    found = rows.group_by(keys, maintain_order=True).agg(
        pl.len().alias("totals"), *misses, pl.mean("held"), bias=bias
    )
    print(f"{title}\n")
    measure.table(found.columns, found.rows())


def leaver_rows(seed: int) -> Iterator[pl.DataFrame]:
    """In every other game, team-mates leave together."""
    game = GameConfig(players=10_000, days=114, seed=seed, leave_together=0.3 * (seed % 2))
    tables, day = simulate_tables(game), game.start + timedelta(84)
    is_late = DAY.is_between(day - timedelta(28), day, "left")
    played = pl.concat(tables[x].select("player_id", "time") for x in ("events", "matches"))
    stays = pl.col("player_id").is_in(played.filter(day <= DAY)["player_id"].implode())
    here = played.filter(is_late).select("player_id").unique().with_columns(left=~stays)
    seats = tables["matches"].filter(is_late).group_by("player_id", server="server_id").len()
    guilds = tables["guilds"].filter(day > DAY).rename({"guild_id": "guild"})
    guilds = guilds.filter((pl.col("left_at").dt.date() >= day).fill_null(True))
    with loaded(tables) as where:
        for name, rows in ("server", seats.sort("len", "server")), ("guild", guilds.sort("time")):
            members = here.join(rows.unique("player_id", keep="last"), "player_id")
            found = api.forecast(as_of=day, by=[name], **where)["segments"]
            found = pl.DataFrame(found, infer_schema_length=None)
            ends = pl.col("leavers_interval").list
            yield (
                members.group_by(name)
                .agg(came=pl.sum("left"))
                .join(found, name)
                .select(
                    "came",
                    by=pl.lit(name),
                    gamepay=pl.col("expected_leavers") - pl.col("came"),
                    held=pl.col("came").is_between(ends.first(), ends.last()),
                )
            )


def walls(first_seed: int) -> None:
    named = claimed = 0
    for seed in range(first_seed, first_seed + 20):
        for wall in 0, 5 + seed % 20:
            game = GameConfig(players=5000, days=56, seed=seed, wall=wall, without=("social",))
            levels = levels_of([simulate_tables(game)["events"]], game.start + timedelta(42))
            found = {level.level for level in levels if level.is_wall}
            named, claimed = named + (found == {wall}), claimed + bool(found and not wall)
    print(
        f"Walls: {named} of 20 named, and claimed in {claimed} of 20 games with none.\n", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["forecast", "ltv", "leavers", "walls"])
    parser.add_argument("--games", type=int, default=4, help="of each kind")
    parser.add_argument(
        "--first-seed", type=int, default=200, help="those below 200 were seen in tuning"
    )
    given = parser.parse_args()
    logging.getLogger("gamepay").setLevel(logging.ERROR)
    measure.heading("Money ahead")
    forecasts, values = [], []
    seeds = range(given.first_seed, given.first_seed + given.games)
    for case in cases(seeds) if {"forecast", "ltv"} & {*given.parts} else ():
        with loaded(case.tables) as where:
            forecasts += forecast_rows(case, where) if "forecast" in given.parts else ()
            values += ltv_rows(case, where) if "ltv" in given.parts else ()
    if forecasts:
        show("The next 30 days", pl.DataFrame(forecasts), ["logs", "of"])
    if values:
        show("Lifetime value by week and channel", pl.concat(values, how="diagonal"), ["logs"])
    if "leavers" in given.parts:
        show("Leavers in 30 days", pl.concat(x for n in seeds for x in leaver_rows(n)), ["by"])
    if "walls" in given.parts:
        walls(given.first_seed)


if __name__ == "__main__":
    main()
