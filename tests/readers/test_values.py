"""Ids, numbers, money, flags and attributes."""

import json
from decimal import Decimal
from uuid import UUID

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gamepay_cli.readers.batch import Cells, Conventions, numbered
from gamepay_cli.readers.values.numbers import parse_attribute
from gamepay_cli.readers.values.texts import NULLS
from tests.readers.loads import column_of, load, refusal, stored, utc

LONG = 76561198000000001


def test_ids_are_text():
    load("players.csv", "player_id\n007\n7\n8.0\n3e+05\n12e45\n1.5\n")
    assert stored("players", "player_id") == ["007", "1.5", "12e45", "300000", "7", "8"]


def test_typed_ids_are_spelled_as_in_text(gamepay):
    player = UUID("00000000-0000-4000-8000-00000000002a")
    ids = {"player_id": pa.array([player.bytes], pa.uuid()), "friend_id": [Decimal(f"{LONG}.00")]}
    pq.write_table(pa.table(ids), "friends.parquet")
    gamepay("ingest", "friends.parquet")
    assert stored("friends", "player_id", "friend_id") == [(str(player), str(LONG))]


def test_a_json_number_never_has_thousands():
    rows = [{"uid": "a", "ts": 1740787200, "amount": amount} for amount in (1.234, "4,99")]
    load("payments.json", json.dumps(rows), "--max-bad-rows", 1)
    assert stored("payments", "amount") == [1.234]


def test_column_names_are_never_patterns():
    load("players.csv", "player_id,*,^p.*$\na,1,2\n")
    assert stored("players", "(*)", "(^p.*$)") == [("1", "2")]


def test_a_missing_id_does_not_round_the_others(gamepay):
    ids = [LONG, None, LONG + 1]
    pl.DataFrame({"player_id": ids}).write_parquet("players.parquet")
    gamepay("ingest", "players.parquet", "--max-bad-rows", 1)
    rows = [{"player_id": "a", "friend_id": one} for one in ids]
    load("friends.json", json.dumps(rows), "--max-bad-rows", 1)
    expected = [str(LONG), str(LONG + 1)]
    assert stored("players", "player_id") == stored("friends", "friend_id") == expected


@pytest.mark.parametrize("text", ["7.65612E+16", "7.6561198e+16", f"{LONG}.0", "1.23457e+06"])
def test_ids_that_have_lost_digits_are_refused(text):
    assert "lost digits" in refusal("players.csv", f"player_id\n{text}\n")


@pytest.mark.parametrize(("kind", "rounded"), [(pl.Float64, LONG), (pl.Float32, 2**24 + 1)])
def test_a_float_column_of_ids_is_read_only_while_exact(gamepay, kind, rounded):
    pl.DataFrame({"player_id": [rounded]}).cast(kind).write_parquet("players.parquet")
    assert "lost digits" in gamepay("ingest", "players.parquet", code=3).message
    pl.DataFrame({"player_id": [7, 1234567]}).cast(kind).write_parquet("players.parquet")
    gamepay("ingest", "players.parquet")
    assert stored("players", "player_id") == ["1234567", "7"]


@pytest.mark.parametrize(
    "written",
    [
        {"1,234": 1234, "4.99": 4.99, "1,234,567.5": 1234567.5, "1e3": 1000},
        {"1.234": 1234, "4,99": 4.99, "1 234,5": 1234.5, "-0,5": -0.5},
        {"1.234": 1.234, "5": 5},
        {"$4.99": 4.99, "-$1": -1, "($2.50)": -2.5, "3 USD": 3, "−7": -7, "8-": -8, "1'000": 1000},
        {"NaN": None, "NA": None, "": None, "null": None, " 2 ": 2},
    ],
)
def test_numbers(written):
    load("payments.csv", column_of("amount", written))
    assert stored("payments", "amount") == list(written.values())


@pytest.mark.parametrize("text", ["inf", "-nan", "1e999", "free", "1,2,3", "12%", "."])
def test_what_is_not_a_finite_number_is_a_bad_row(text):
    assert "line 2, column amount" in refusal("payments.csv", column_of("amount", [text]))


@pytest.mark.parametrize(("text", "delimiter", "mark"), [("1,234", ",", "."), ("1.234", ";", ",")])
def test_an_unsettled_separator_is_refused(text, delimiter, mark):
    content = column_of("amount", [text], delimiter)
    assert "--decimal" in refusal("payments.csv", content)
    load("payments.csv", content, "--decimal", mark)
    assert stored("payments", "amount") == [1234]


@pytest.mark.parametrize("delimiter", ",;")
def test_the_decimal_mark_is_settled_across_partitions(small_blocks, delimiter):
    load("payments.csv", column_of("amount", ["1.234"] * 40 + ["0,5"], delimiter))
    assert stored("payments", "amount") == [1234] * 40 + [0.5]


def test_two_decimal_marks_in_one_file_are_refused(small_blocks):
    content = column_of("amount", ["4.99"] * 40 + ["5"] * 40 + ["4,99"])
    assert "line 82, column amount: '4,99'" in refusal("payments.csv", content)


def test_a_duration_may_be_a_clock():
    load("events.csv", column_of("duration", ["1:02:03", "90"]))
    assert stored("events", "duration") == [3723, 90]


@pytest.mark.parametrize(("scale", "text"), [("cents", 499), ("micros", 4990000), ("0.1", 49.9)])
def test_amounts_are_scaled(scale, text):
    load("payments.csv", column_of("amount", [text]), "--amount-scale", scale)
    assert stored("payments", "amount") == [4.99]


def test_mixed_currencies_need_rates():
    content = "player_id,time,amount,currency\na,2025-03-01,10,usd\nb,2025-03-01,10,EUR\n"
    assert "mix currencies (EUR, USD)" in refusal("payments.csv", content)
    assert "--rate USD=" in refusal("payments.csv", content, "--rate", "EUR=1.1")
    load("payments.csv", content, "--rate", "EUR=1.1", "--rate", "USD=1")
    assert stored("payments", "amount", "currency") == [(10, "USD"), (11, "USD")]


def test_currencies_are_compared_across_loads_and_by_their_signs():
    load("payments_1.csv", column_of("amount", ["$5"]))
    assert "mix currencies" in refusal("payments_2.csv", column_of("amount", ["6 €"]))
    load("payments_2.csv", column_of("amount", ["6 €"]), "--rate", "EUR=2", "--rate", "USD=1")
    assert stored("payments", "amount") == [5, 12]


def test_a_repeated_transaction_counts_once_and_its_refund_stays():
    header = "player_id,time,amount,transaction_id\n"
    rows = "a,2025-03-02,5,t1\na,2025-03-01,5,t1\na,2025-03-03,-5,t1\na,2025-03-04,1,\n"
    result = load("payments_1.csv", header + rows + "a,2025-03-04,1,\n", "--json").json
    assert result["repeated_transactions"] == 1
    assert stored("payments", "amount") == [5, -5, 1, 1]
    assert stored("payments", "time")[0] == utc("2025-03-01")
    later = load("payments_2.csv", header + "a,2025-03-09,5,t1\n", "--json").json
    assert later["repeated_transactions"] == 1


def test_bots_and_spectators_stay_with_their_flags():
    rows = "m,a,2025-03-01,Red,no\nm,b,2025-03-01,Red,TRUE\nm,c,2025-03-01,Spectator,0\n"
    load("matches.csv", "match_id,player_id,time,team,is_bot\n" + rows)
    flags = stored("matches", "is_bot", "is_spectator")
    assert flags == [(False, None), (True, None), (False, True)]


def test_a_server_called_na_needs_a_word():
    content = "match_id,player_id,time,server\nm,a,2025-03-01,EU\nm,b,2025-03-01,NA\n"
    assert "--null" in refusal("matches.csv", content)
    load("matches.csv", content, "--null", "NULL")
    assert stored("matches", "server_id") == ["EU", "NA"]


@pytest.mark.parametrize("form", ["csv", "json", "parquet"])
def test_attributes_read_the_same_from_every_format(gamepay, form):
    frame = pl.DataFrame(
        {
            "player_id": ["a", "b"],
            "Age": [31.0, None],
            "town": ["Malmö", "Oslo"],
            "vip": [True, False],
            "weight": [1234.5, 2.0],
            "zip": ["01234", "99999"],
        }
    )
    if form == "csv":
        header = '"";player_id; Age;town;vip;weight;zip\n'
        rows = "1;a;31;Malmo\u0308;TRUE;1.234,50;01234\n2;b;NA;Oslo;False;2,0;99999\n"
        load("players.csv", header + rows)
    else:
        getattr(frame, f"write_{form}")(f"players.{form}")
        gamepay("ingest", f"players.{form}")
    assert stored("players", "player_id", "age", "town", "vip", "weight", "zip") == [
        ("a", "31", "Malmö", "true", "1234.5", "01234"),
        ("b", None, "Oslo", "false", "2", "99999"),
    ]


@pytest.mark.parametrize("word", ["None", "nan", "-"])
def test_purchases_with_a_word_for_no_transaction_id_all_count(word):
    rows = "".join(f"a,2025-03-0{day},{day},{word}\n" for day in (1, 2))
    load("payments.csv", f"player_id,time,amount,transaction_id\n{rows}")
    assert stored("payments", "amount", "transaction_id") == [(1, None), (2, None)]


def test_amounts_that_are_converted_already_need_no_rates():
    content = "player_id,time,price_usd,currency\na,2025-03-01,1,EUR\nb,2025-03-01,2,JPY\n"
    assert "--map currency=" in refusal("payments.csv", content)
    load("payments.csv", content, "--map", "currency=")
    assert stored("payments", "amount") == [1, 2]


def test_an_id_that_starts_like_packed_data_is_read():
    load("events.csv", "player_id,time\nx^1Bob,2025-03-01\n")
    assert stored("events", "player_id") == ["x^1Bob"]


@pytest.mark.parametrize(
    "cells",
    [["1,5", "2", "NA", None], ["TRUE", " de ", "", "é"], [7, None, 7, 8], ["1.5", "-"] * 2],
)
def test_a_long_attribute_reads_as_a_short_one(cells):
    def parsed(values):
        column = Cells(pl.Series("a", values), numbered(1, len(values)))
        return parse_attribute(column, Conventions({}), NULLS, True).to_list()

    assert parsed(cells * 300) == parsed(cells) * 300
