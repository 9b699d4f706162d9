"""Loads from a real Postgres and from SQLite."""

import random
import re
import shlex
import sqlite3
import sys
import threading
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from gamepay_cli import api
from gamepay_cli.readers.source import Source
from gamepay_cli.readers.sources.databases import database_address
from tests.conftest import invoke, spawn
from tests.execution.servers import HOST, unanswered_port
from tests.loading.postgres import PASSWORD, psql
from tests.readers.loads import WORKSPACE, save, stored, tables, utc

_ORDERS = (
    "CREATE TABLE orders (number bigint, player_id text, time timestamp, amount numeric, "
    "updated_at timestamp)"
)


@dataclass
class Shop:
    """A database with a table of orders."""

    address: str
    rows: int = 0

    def run(self, sql):
        if "://" in self.address:
            return psql(self.address, sql)
        with closing(sqlite3.connect(self.address)) as connection:
            return connection.executescript(sql)

    def add(self, *rows):
        """Each has a player, a day and an hour in March, and an amount."""
        values = []
        for player, day, hour, amount in rows:
            self.rows, time = self.rows + 1, f"'2025-03-{day:02} {hour:02}:00:00'"
            values.append(f"({self.rows}, '{player}', {time}, {amount}, {time})")
        self.run(f"INSERT INTO orders VALUES {', '.join(values)}")

    def load(self, *flags, query="SELECT * FROM orders", code=0):
        arguments = self.address, "--query", query, "--table", "payments", *flags
        return invoke("ingest", *arguments, code=code)

    def check_equals_one_load(self, *flags):
        self.load("-w", "once", "--reload", "replace", *flags)
        assert stored("payments") == stored("payments", workspace="once") != []


@pytest.fixture
def postgres(gamepay, server):
    psql(server, "DROP TABLE IF EXISTS orders", _ORDERS)
    return Shop(server)


@pytest.fixture
def sqlite(gamepay):
    Shop("my game?.db").run(_ORDERS)
    return Shop("my game?.db")


@pytest.fixture(params=[pytest.param("postgres", marks=pytest.mark.slow), "sqlite"])
def shop(request):
    return request.getfixturevalue(request.param)


def on_disk():
    return b"".join(path.read_bytes() for path in Path(WORKSPACE).rglob("*") if path.is_file())


@pytest.mark.parametrize("cursor", ["time --lag 2", "number"])
def test_nights_with_late_rows_and_twins_on_the_boundary_equal_one_load(shop, cursor):
    chance = random.Random(0)
    for night in (3, 4, 5, 5, 8):
        for day in (night, max(night - 1, 6 * (night == 8))):
            shop.add(
                *((f"p{chance.randrange(3)}", day, chance.choice([0, 9]), 5) for _ in "123456")
            )
        assert not shop.load("--cursor", *cursor.split(), "-q").message
    assert shop.load("--cursor", *cursor.split(), "--json").json["added_rows"] == 0
    assert len(stored("payments")) == shop.rows
    shop.check_equals_one_load()


CHANGES = {
    "INSERT INTO orders VALUES (0, 'late', '2025-03-03 20:00:00', 3, '2025-03-03 20:00:00')": 2,
    "UPDATE orders SET amount = 50 WHERE player_id = 'b'": 1,
    "UPDATE orders SET player_id = 'x' WHERE player_id = 'b'": 1,
    "UPDATE orders SET time = '2025-03-05 10:00:00' WHERE player_id = 'x'": 2,
    "UPDATE orders SET time = '2025-03-05 23:00:00' WHERE player_id = 'x'": 2,
    "DELETE FROM orders WHERE player_id = 'd'": 1,
}


@pytest.mark.parametrize(
    "flags",
    [
        "--cursor number",
        "--cursor time --map transaction_id=number",
        "--cursor time --timezone Asia/Tokyo",
    ],
)
def test_only_the_days_that_differ_behind_the_cursor_are_fetched_again(shop, flags):
    shop.add(*((player, 1 + day, 1, 5) for day, player in enumerate("abcedfghijkl")))
    shop.load(*flags.split())
    for change, rows in CHANGES.items():
        shop.run(change)
        outcome = shop.load(*flags.split(), "--json")
        assert not outcome.message
        assert "zone" in flags or outcome.json["files"][0]["rows"] == {"payments": rows + 1}
        shop.check_equals_one_load(*flags.split()[2:])


@pytest.mark.parametrize("name", ["updated_at", "edited_at"])
@pytest.mark.parametrize("ids", [(), ("--map", "transaction_id=number")])
def test_a_changed_order_replaces_itself_whatever_the_cursor_is_called(shop, name, ids):
    shop.add(("a", 1, 9, 5), ("b", 2, 9, 2), ("c", 9, 9, 3))
    query = f"SELECT number, player_id, time, amount, updated_at AS {name} FROM orders"
    for change in ("amount = amount", "amount = amount", "amount = 50, updated_at = '2025-03-10'"):
        shop.run(f"UPDATE orders SET {change} WHERE player_id = 'a'")
        assert not shop.load("--cursor", name, "--lag", 3, "-q", *ids, query=query).message
    assert stored("payments", "amount") == [50, 2, 3]


@pytest.mark.parametrize("cursor", [(), ("--cursor", "time")])
def test_an_edited_query_replaces_the_transactions_of_the_old_one(sqlite, cursor):
    sqlite.add(("a", 1, 9, 5), ("b", 2, 9, 2), ("c", 9, 9, 3))
    query = "SELECT number AS transaction_id, player_id, time, amount * {} AS amount FROM orders"
    for scale in (1, 100, 1):
        sqlite.load(*cursor, query=query.format(scale))
        assert stored("payments", "amount") == [5 * scale, 2 * scale, 3 * scale]
    narrower = query.format(1) + " WHERE player_id != 'b'"
    advice = re.search(
        "--source .* --reload days", sqlite.load(*cursor, query=narrower, code=3).message
    )
    sqlite.load(*cursor, *shlex.split(advice[0]), query=narrower)
    assert stored("payments", "player_id") == ["a", "c"]


@pytest.mark.parametrize("count", [1, 9])
def test_ids_that_start_again_are_refused(sqlite, count):
    sqlite.add(("a", 1, 9, 1), ("b", 2, 9, 2), ("c", 3, 9, 2), ("z", 4, 9, 2))
    sqlite.load("--cursor", "number")
    sqlite.run("DELETE FROM orders WHERE player_id = 'z'")
    sqlite.load("--cursor", "number")
    sqlite.run("DELETE FROM orders")
    sqlite.rows = 0
    sqlite.add(*[("d", 5, 9, 1)] * count)
    assert "--force" in sqlite.load("--cursor", "number", code=3).message
    sqlite.load("--cursor", "number", "--force")
    assert stored("payments", "player_id") == list("abc" + "d" * count)


def test_rows_outlive_a_table_that_is_cleared(sqlite):
    sqlite.add(("a", 1, 9, 1), ("b", 2, 9, 2))
    sqlite.load("--cursor", "time")
    sqlite.run("DELETE FROM orders")
    assert not sqlite.load("--cursor", "time", "-q").message
    for day in (3, 4):
        sqlite.add(*[("c", day, 9, 3)] * 2)
        assert not sqlite.load("--cursor", "time", "-q").message
    assert stored("payments", "player_id") == list("abcccc")
    sqlite.load("--cursor", "time", "--reload", "replace")
    sqlite.check_equals_one_load()


def test_a_purge_keeps_history_and_a_wide_loss_is_refused(sqlite):
    sqlite.add(*((f"p{hour}", day, hour, 5) for day in range(1, 9) for hour in range(20)))
    for before in ("01 00", "01 12", "02 12", "02 15"):
        sqlite.run(f"DELETE FROM orders WHERE time < '2025-03-{before}'")
        assert not sqlite.load("--cursor", "time", "-q").message
    assert len(stored("payments")) == 160
    sqlite.run("DELETE FROM orders WHERE time > '2025-03-06'")
    assert "--force" in sqlite.load("--cursor", "time", code=3).message


def test_the_oldest_row_may_leave_the_query_too(sqlite):
    sqlite.add(("a", 1, 9, 1), ("b", 2, 9, 2), ("c", 3, 9, 2))
    sqlite.load("--cursor", "time")
    sqlite.run("DELETE FROM orders WHERE player_id = 'a'")
    assert "--reload append" in sqlite.load("--cursor", "time").message
    assert stored("payments", "player_id") == ["b", "c"]
    for rule in ("append", "days"):
        sqlite.load("--cursor", "time", "--reload", rule)
        assert stored("payments", "player_id") == ["a", "b", "c"]


def test_a_row_from_a_wrong_clock_or_with_no_cursor_holds_nothing_up(shop):
    shop.add(("a", 1, 9, 1), ("clock", 1, 9, 2), ("none", 1, 9, 3))
    shop.run("UPDATE orders SET updated_at = '2199-01-01 00:00:00' WHERE player_id = 'clock'")
    shop.run("UPDATE orders SET updated_at = NULL WHERE player_id = 'none'")
    for day in (2, 3):
        shop.add(("b", day, 9, 4))
        shop.load("--cursor", "updated_at")
    shop.check_equals_one_load()


def test_the_types_of_postgres_are_read_as_it_shows_them(postgres):
    query = """SELECT 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid AS player_id,
        '2025-03-01 12:00:00.25+02'::timestamptz AS time, {} AS amount -- A comment."""
    for amount in ("4.99::numeric(9, 2)", "4.99::real", "4.99::money"):
        postgres.load("--source", "shop", "--reload", "replace", query=query.format(amount))
        assert stored("payments", "player_id", "time", "amount") == [
            ("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", utc("2025-03-01 10:00:00.25"), 4.99)
        ]


def test_an_infinite_time_is_none_and_an_interval_is_seconds(postgres, gamepay):
    query = """SELECT 'g' AS guild_id, 'a' AS player_id, '-infinity'::date AS time,
        'infinity'::timestamptz AS left_at"""
    gamepay("ingest", postgres.address, "--table", "guilds", "--query", query)
    assert stored("guilds", "time", "left_at") == [(None, None)]
    query = "SELECT 'a' AS player_id, 1740787200 AS time, '1 day 2 seconds'::interval AS duration"
    gamepay("ingest", postgres.address, "--table", "events", "--query", query, "--cursor", "time")
    assert stored("events", "duration") == [86_402]


def test_sqlite_has_blobs_for_ids_and_julian_days_for_times(sqlite):
    sqlite.run(
        "CREATE TABLE t (player_id blob, time real, amount); INSERT INTO t VALUES "
        "(X'a0ee', julianday('2025-03-01 10:00:01'), 2460000), (X'a1', julianday('2025-03-09'), 1)"
    )
    for _ in range(2):
        sqlite.load("--cursor", "time", "--lag", 1, query="SELECT * FROM t")
    assert stored("payments", "player_id", "time", "amount") == [
        ("a0ee", utc("2025-03-01 10:00:01"), 2_460_000),
        ("a1", utc("2025-03-09"), 1),
    ]


def test_a_load_waits_for_a_writer_of_sqlite(sqlite):
    sqlite.add(("a", 1, 9, 1))
    with closing(sqlite3.connect(sqlite.address, check_same_thread=False)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        (release := threading.Timer(4, writer.rollback)).start()
        # Locks of one process do not exclude two copies of the SQLite library.
        spawn("ingest", sqlite.address, "--table", "payments", "--query", "SELECT * FROM orders")
        release.join()
    assert stored("payments", "player_id") == ["a"]


def test_a_column_of_sqlite_may_mix_types(sqlite):
    sqlite.run(
        "CREATE TABLE t (player_id, time, amount); INSERT INTO t VALUES "
        "(76561197960287930, 1740787200, NULL), ('007', '2025-03-02', 0.1), (5, 1740787200.5, 2)"
    )
    sqlite.load(query="SELECT * FROM t;")
    assert stored("payments", "player_id", "amount") == [
        ("007", 0.1),
        ("5", 2),
        ("76561197960287930", None),
    ]


@pytest.mark.parametrize(
    ("query", "flags", "said"),
    [
        ("SELECT * FROM nowhere", (), "nowhere"),
        ("DELETE FROM orders RETURNING *", (), "Nothing was loaded"),
        ("SELECT * FROM orders", ("--cursor", "when"), "Its columns are: number"),
        ("SELECT * FROM orders", ("--cursor", "player_id"), "not that of time"),
        ("SELECT * FROM orders", ("--cursor", "number", "--lag", 1), "Leave out --lag"),
    ],
)
def test_a_wrong_query_is_explained_and_changes_nothing(shop, query, flags, said):
    shop.add(("a", 1, 9, 1))
    message = shop.load(*flags, query=query, code=3).message
    assert said in message
    assert PASSWORD not in message
    assert shop.load("--json").json["added_rows"] == 1


def test_the_connection_is_read_only(postgres):
    postgres.add(("a", 1, 9, 1))
    postgres.run("CREATE SEQUENCE IF NOT EXISTS counter")
    query = "SELECT *, nextval('counter') FROM orders"
    assert "read-only" in postgres.load(query=query, code=3).message


def test_a_connection_lost_midway_stores_nothing(postgres):
    postgres.add(("a", 1, 9, 1))
    postgres.load()
    before = on_disk()
    query = """SELECT repeat('p', 200) AS player_id, now() AS time,
        CASE WHEN n = 100000 THEN pg_terminate_backend(pg_backend_pid()) END AS amount
        FROM generate_series(1, 200000) AS n"""
    assert "Nothing was loaded" in postgres.load(query=query, code=3).message
    assert on_disk() == before


def test_the_password_is_neither_shown_nor_stored(postgres, gamepay, monkeypatch):
    postgres.add(("a", 1, 9, 1))
    plain = postgres.address.replace(f":{PASSWORD}", "")
    for address in (postgres.address, f"{plain}?password={PASSWORD}"):
        for flags in ((), ("--json",), ("--dry-run",)):
            outcome = Shop(address).load("--cursor", "time", *flags)
            assert PASSWORD not in outcome.out + outcome.err
    assert PASSWORD.encode() not in on_disk()
    with unanswered_port() as port:
        for address in (
            postgres.address.replace(PASSWORD, "wr@ng/pa%ss"),
            f"postgresql://studio:wr@ng/pa%ss@{HOST}:{port}/game",
        ):
            message = Shop(address).load(code=3).message
            assert "ng/pa" not in message
            assert HOST in message
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert Shop(plain).load("--cursor", "time", "--json").json["added_rows"] == 0


@pytest.mark.parametrize("password", ["a@b", "a/b?c", "12/34", "a:b#c", "p%40x"])
def test_a_password_may_hold_any_sign(password):
    found = database_address(Source(f"postgres://me:{password}@db:5432/game", query="SELECT 1"))
    assert found.shown == "postgresql://me@db:5432/game"


def test_a_source_in_the_config_and_a_call_of_the_api_share_a_cursor(sqlite, gamepay):
    flags = {"query": "SELECT * FROM orders", "table": "payments", "cursor": "time", "lag": 1}
    lines = (f"{key} = {value!r}\n" for key, value in {"path": sqlite.address, **flags}.items())
    save("gamepay.toml", "[[sources]]\n" + "".join(lines))
    sqlite.add(("a", 1, 9, 1), ("b", 5, 9, 2))
    gamepay("ingest")
    assert gamepay("status", "--json").json["cursors"][0]["next_from"] == "2025-03-04 09:00:00"
    sqlite.add(("c", 6, 9, 3))
    result = api.ingest(sqlite.address, **flags)
    assert (result["added_rows"], result["already_stored_rows"]) == (1, 1)


def test_what_is_missing_is_named(sqlite, gamepay, monkeypatch):
    message = gamepay("ingest", sqlite.address, "--table", "payments", code=3).message
    assert "SQLite" in message
    assert "--query" in message
    assert "postgresql://" in Shop("mysql://me:secret@db/game").load(code=2).message
    monkeypatch.setitem(sys.modules, "adbc_driver_sqlite.dbapi", None)
    assert "[sql]" in sqlite.load(code=2).message
    assert not tables().all_parts
