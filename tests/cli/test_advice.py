"""What the commands tell a new user to do next, and what that user can copy from them."""

from pathlib import Path

import polars as pl
import pytest

from gamepay_cli.commands.terminal import table
from tests.games import QUICK, small_game, written

UUID = "01875535-87e7-a0f1-48a6-83c2c4a49319"


def test_a_first_run_with_no_exports_asks_for_them(gamepay):
    assert "`gamepay run exports/`" in gamepay("run", code=3).message
    assert not Path("gamepay-workspace").exists()


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("payments", "FILE --table events, or gamepay run --target purchase"),
        ("events", "FILE --table payments, or gamepay run --target churn"),
        ("matches", "gamepay run --target churn, or gamepay mobility"),
    ],
)
def test_a_load_says_what_its_one_table_can_answer(gamepay, tiny_game, name, advice):
    assert " ".join(gamepay("ingest", tiny_game / f"input/{name}.csv").out.split()).endswith(advice)


def test_a_long_id_stays_whole_beside_long_reasons(capsys):
    reason = "played on 7 of the 11 days since first seen, where 3 is usual"
    table(["Rank", "Player", "Chance", "Reasons"], [[1, UUID, "6.2%", reason]], (1, 3), ids=1)
    printed = capsys.readouterr().out
    assert UUID in printed
    assert " ".join(printed.split()).endswith(reason)


def test_an_id_that_is_too_long_is_folded_and_not_cut(capsys):
    table(["Player", "Chance"], [["x" * 120, "6.2%"]], ids=0)
    assert capsys.readouterr().out.count("x") == 120


def test_a_condition_that_nobody_meets_is_said(gamepay, small_workspace):
    assert "No scored player" in gamepay("scores", "--where", "rank < 0").out
    assert "No scored player" not in gamepay("scores", "--where", "rank < 3").out


def test_newcomers_are_advised_where_the_list_misses_most_first_purchases(gamepay):
    tables = small_game()
    assert "--newcomers" not in gamepay("run", written(tables, Path("a")), *QUICK, "-w", "w").out
    for name in ("events", "payments"):
        strangers = [
            tables["payments"].select("time", player_id=pl.format("{}-{}", "player_id", pl.lit(n)))
            for n in range(2)
        ]
        tables[name] = pl.concat([tables[name], *strangers], how="diagonal")
    shown = gamepay("run", written(tables, Path("b")), *QUICK).out
    assert "try --newcomers 3 --horizon 7" in shown


@pytest.mark.parametrize("command", ["scores", "campaign select a --top 5 --waive all"])
@pytest.mark.parametrize("name", ["list.xlsx", "list.csv.gz"])
def test_csv_is_not_written_under_another_formats_name(gamepay, small_workspace, command, name):
    assert "end in .csv" in gamepay(*command.split(), "--output", name, code=2).message
    assert not Path(name).exists()
    assert not (small_workspace / "campaigns").exists()
