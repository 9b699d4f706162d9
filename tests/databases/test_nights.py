"""Whole nights from gamepay.toml: from a warehouse, and back into it."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from jinja2 import Template
from polars.testing import assert_frame_equal

from gamepay_cli import api
from tests.conftest import ROOT
from tests.databases.test_writing import TWO, file_of, on_disk, same
from tests.games import JUDGED, START, TODAY, small_game, written
from tests.loading.postgres import PASSWORD
from tests.readers.loads import stored
from tests.test_docs import blocks


def before(day):
    return pl.col("time") < START + timedelta(day)


def test_three_nights_with_late_and_edited_rows(gamepay, warehouse, monkeypatch):
    monkeypatch.setenv("SECRET", PASSWORD)
    address = warehouse.address.replace(PASSWORD, "${SECRET}")
    driver = "".join(f'driver = "{name}"\n' for name in warehouse.flags[1:])
    source = (
        '[[sources]]\npath = "{0}"\n{1}table = "{2}"\n'
        'query = "SELECT * FROM {2}"\ncursor = "time"\n'
    )
    Path("gamepay.toml").write_text(
        '[run]\ntarget = ["first-purchase", "event:shop"]\nmodel = "logistic"\nretrain-days = 7\n'
        "window = 21\n"
        + "".join(source.format(address, driver, name) for name in ("events", "payments"))
        + f'[[outputs]]\noutput = "{address}"\n{driver}into = "scores"\n'
    )
    game, files = small_game(500), []
    logs = {
        name: game[name].with_columns(pl.col("time").dt.replace_time_zone("UTC"))
        for name in ("events", "payments")
    }
    is_late = pl.col("player_id").str.ends_with("7") & ~before(52)
    for night in (54, 55, 56):
        for name, rows in logs.items():
            arrives = pl.when(is_late).then(
                before(night - 1) & ~before(night - 2 - 9 * (night == 54))
            )
            tonight = before(night) & ~before((night - 1) * (night > 54))
            warehouse.add(name, rows.filter(arrives.otherwise(tonight)))
        if night == 56:
            warehouse.run(
                "UPDATE payments SET amount = 50 WHERE time >= '2025-02-20'",
                "UPDATE events SET event = 'quest' "
                "WHERE time >= '2025-02-22' AND player_id < 'u0020'",
            )
        outcome = gamepay("run", "--json", "-q")
        assert (outcome.message, outcome.json["outputs"][0]["into"]) == ("", "scores")
        assert PASSWORD not in outcome.out
        files.append(file_of(gamepay, *TWO))
        same(warehouse.select("SELECT * FROM scores"), pl.concat(files))
    assert [rows["as_of"][0] for rows in files] == [TODAY - timedelta(n) for n in (2, 1, 0)]
    assert "Wrote scores in" in " ".join(gamepay("run").out.split())
    same(warehouse.select("SELECT * FROM scores"), pl.concat(files))
    gamepay(
        "ingest",
        written({x: warehouse.select(f"SELECT * FROM {x}") for x in logs}, Path("all")),
        "-w",
        "once",
    )
    for name in logs:
        assert stored(name) == stored(name, workspace="once")
    assert 50 in stored("payments", "amount")
    assert not any(PASSWORD.encode() in content for content in on_disk().values())


def test_the_page_of_the_manual_runs(gamepay, postgres):
    game, place = small_game(500), postgres.address.partition("@")[2]
    shift = pl.col("time") + (date.today() - TODAY)  # A list is drawn only from recent logs.
    postgres.add("events", game["events"].with_columns(shift))
    orders = (
        game["payments"]
        .with_columns(shift)
        .select(
            id=pl.int_range(pl.len()),
            buyer_id="player_id",
            paid_at="time",
            updated_at="time",
            cents=pl.lit(499, pl.Int64),
            status=pl.lit("paid"),
        )
    )
    postgres.add("orders", orders)
    model, dashboard = blocks("warehouse.md", "sql")
    model = Template(model).render(config=lambda **_: "", source=lambda _, table: table)
    postgres.run(
        f"CREATE VIEW gamepay_payments AS {model}",
        "DROP ROLE IF EXISTS gamepay",
        "CREATE ROLE gamepay LOGIN PASSWORD 'p@ss w/rd' IN ROLE studio",
    )
    config = "".join(blocks("warehouse.md", "toml")).replace("db.example.com/game", place)
    assert "example" not in config
    Path("gamepay.toml").write_text(f'{config}waive = "backtest"\n[train]\nmodel = "logistic"\n')
    Path("secrets").write_text("export WAREHOUSE_PASSWORD='p@ss w/rd'\n")
    line = blocks("warehouse.md", "crontab")[0].split(maxsplit=5)[5].replace("/srv/game", ".")
    Path("gamepay").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m gamepay_cli "$@"')
    Path("gamepay").chmod(0o755)
    env = os.environ | {"PATH": f"{Path.cwd()}:/bin", "PYTHONPATH": str(ROOT)}
    done = subprocess.run(line, shell=True, env=env, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    same(postgres.select(dashboard), file_of(gamepay, *TWO).drop("as_of"))
    assert 50 < type(postgres)("duckdb", "senders.duckdb").select("FROM offers").height <= 100
    assert set(stored("payments", "amount")) == {4.99}


def test_outputs_lie_beside_the_file_and_obey_standing_conditions(gamepay, scored):
    Path("night").mkdir()
    Path("night/night.toml").write_text(
        '[[outputs]]\noutput = "a.csv"\ntarget = "purchase"\ntop = 3\n'
        '[[outputs]]\ncommand = "campaign select"\nname = "a"\ntop = 500\nwaive = "all"\n'
        'where = "rank <= 50"\noutput = "offers.parquet"\n'
    )
    env = {"GAMEPAY_CONFIG": "night/night.toml", "GAMEPAY_WHERE": "rank > 40"}
    outputs = gamepay("run", "--json", env=env).json["outputs"]
    assert (outputs[0]["target"], pl.read_csv("night/a.csv").height) == ("purchase", 3)
    assert sorted(pl.read_parquet("night/offers.parquet")["rank"]) == list(range(41, 51))


@pytest.mark.parametrize(
    "flags", [("--target", "event:shop"), ("--as-of", JUDGED), ("-w", "trial")]
)
def test_an_ad_hoc_run_leaves_the_nights_outputs_alone(gamepay, scored, flags):
    shutil.copytree(scored, "trial")
    Path("gamepay.toml").write_text('[run]\ntarget = "purchase"\n[[outputs]]\noutput = "a.csv"\n')
    same_night = "--target", "purchase", "--as-of", TODAY, "-w", scored
    assert gamepay("run", *same_night, "--json").json["outputs"]
    Path("a.csv").write_text("tonight's")
    outcome = gamepay("run", *flags, "-q", "--json")
    assert (outcome.json["outputs"], Path("a.csv").read_text()) == ([], "tonight's")
    assert "No [[outputs]] were written" in outcome.message


def test_the_only_workspace_and_a_past_nights_rows_are_written(gamepay, scored):
    shutil.move(scored, "elsewhere")
    Path("gamepay.toml").write_text('[[outputs]]\noutput = "night.db"\ninto = "scores"\n')
    for day in TODAY, JUDGED:
        outcome = gamepay("run", "-w", "elsewhere", "--as-of", day, "-q", "--json")
        assert (len(outcome.json["outputs"]), outcome.err) == (1, "")
    with closing(sqlite3.connect("night.db")) as database:
        assert database.execute("SELECT count(DISTINCT as_of) FROM scores").fetchone() == (2,)


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ('into = "t"', 'output = "..."'),
        ('output = "a.duckdb"', "--into TABLE"),
        ('output = "a.csv"\ninto = "t"', "is no database"),
        ('output = "a.duckdb"\nintoo = "t"', "Did you mean into?"),
        ('output = "a.csv"\ncommand = "forget"', "must be one of"),
        ('output = "a.csv"\ncommand = "campaign select"', 'name = "..."'),
        ('output = "postgresql://me:${UNSET}@127.0.0.1:1/a"\ninto = "t"', "${UNSET}"),
        ('output = "a:b@c"\ninto = "t"\ndriver = "nowhere"', "no such ADBC driver"),
    ],
)
def test_a_wrong_output_is_said_before_anything_is_loaded(gamepay, sample_data, entry, said):
    Path("gamepay.toml").write_text(f"[[outputs]]\n{entry}\n")
    assert said in gamepay("run", sample_data, code=2).message
    assert os.listdir() == ["gamepay.toml"]  # noqa: PTH208


@pytest.mark.slow
def test_hundreds_of_dated_columns_reach_the_model_as_of_each_cutoff(gamepay, duckdb, monkeypatch):
    """`studio_score` foresees the next weeks' first purchases; `week` tells which row was seen."""
    game, random = small_game(500), np.random.default_rng(0)
    players = game["players"].select("player_id").join(game["payments"], "player_id", "left")
    for week in range(9):
        time = START + timedelta(7 * week, hours=-1)
        soon = pl.col("time").is_between(time, time + timedelta(14)).fill_null(False)
        rows = players.select(
            "player_id",
            time=pl.lit(time),
            week=week,
            studio_score=soon + pl.Series(random.random(500)),
        )
        noise = pl.from_numpy(random.integers(0, 9, (500, 200)), [f"f{n}" for n in range(200)])
        duckdb.add(
            "features",
            rows.hstack(noise).filter(
                pl.col("week") == 0 if week == 0 else pl.col("player_id") != "u0000"
            ),
        )
    gamepay("ingest", written({x: game[x] for x in ("events", "payments")}, Path("logs")))
    gamepay("ingest", duckdb.address, "--table", "players", "--query", "FROM features")
    monkeypatch.setattr("gamepay_cli.engine.snapshots.LONG_HISTORY", 0)
    outcome = gamepay("run", "--model", "logistic", "--json", "-q")
    assert outcome.message == ""
    assert outcome.json["evaluation"]["auc"] > 0.8
    best = api.scores(top=1, reasons=True)["scores"][0]
    assert "studio" in best["reasons"][0]
    for day, week in (JUDGED, 6), (TODAY, 8):
        seen = api.load_features(as_of=day).filter(pl.col("player_id") != "u0000")
        wanted = duckdb.select(f"SELECT * EXCLUDE time FROM features WHERE week = {week}")
        wanted = seen.select("player_id").join(wanted, "player_id", maintain_order="left")
        assert_frame_equal(seen.select(wanted.columns), wanted, check_dtypes=False)
    shortened = api.load_features()
    monkeypatch.setattr("gamepay_cli.engine.snapshots.LONG_HISTORY", 10**9)
    gamepay("features", "--as-of", TODAY, "--force")
    assert_frame_equal(api.load_features(), shortened)
    assert len(api.scores(where="f199 = 3 and studio_score < 0.5")["scores"]) > 5
