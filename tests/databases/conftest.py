import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest
from adbc_driver_manager import dbapi

from gamepay_cli.databases import connection
from tests.conftest import invoke
from tests.games import small_game, written
from tests.loading.postgres import psql, server  # noqa: F401


@dataclass
class Warehouse:
    """A real database, reached without gamepay's code."""

    kind: str
    address: str
    flags: tuple = ()

    def connect(self):
        import adbc_driver_duckdb.dbapi
        import adbc_driver_postgresql.dbapi
        import adbc_driver_sqlite.dbapi

        packages = {"duckdb": adbc_driver_duckdb, "sqlite": adbc_driver_sqlite}
        package = packages.get(self.kind, adbc_driver_postgresql)
        return package.dbapi.connect(self.address, autocommit=True)

    def run(self, *statements):
        with self.connect() as database:
            for statement in statements:
                with database.cursor() as cursor:
                    cursor.executescript(statement)

    def add(self, table, rows):
        if self.kind == "sqlite":
            rows = rows.with_columns(pl.selectors.datetime().dt.strftime("%Y-%m-%d %H:%M:%S"))
        with self.connect() as database, database.cursor() as cursor:
            arrow = rows.to_arrow(compat_level=pl.CompatLevel.oldest())
            cursor.adbc_ingest(table, arrow, "create_append")

    def select(self, query):
        """Dates are given as text."""
        if self.kind == "sqlite":  # Its ADBC driver takes a column's type from the first rows.
            with closing(sqlite3.connect(self.address)) as database:
                return pl.read_database(query, database, infer_schema_length=None)
        with self.connect() as database, database.cursor() as cursor:
            cursor.execute(query)
            rows = pl.from_arrow(cursor.fetch_arrow_table())
        return rows.with_columns(pl.col(pl.Date).cast(pl.String))

    def tables(self):
        listing = "information_schema.tables WHERE table_schema IN ('public', 'main')"
        query = "name FROM sqlite_master" if self.kind == "sqlite" else f"table_name FROM {listing}"
        return sorted(self.select(f"SELECT {query}").to_series())

    def into(self, table):
        return "--output", self.address, "--into", table, *self.flags


@pytest.fixture
def postgres(gamepay, server):  # noqa: F811
    psql(server, "SET client_min_messages = warning", "DROP SCHEMA public CASCADE")
    psql(server, "CREATE SCHEMA public")
    return Warehouse("postgres", server)


@pytest.fixture
def duckdb(gamepay):
    return Warehouse("duckdb", "ware house.duckdb")


@pytest.fixture
def sqlite(gamepay):
    return Warehouse("sqlite", "ware house.sqlite")


@pytest.fixture
def stranger(gamepay, monkeypatch):
    """A driver that gamepay knows nothing of: DuckDB's, installed as a manifest by another name."""
    from adbc_driver_duckdb import driver_path

    Path("drivers").mkdir()
    Path("drivers/lakehouse.toml").write_text(
        "manifest_version = 1\n[Driver]\nentrypoint = 'duckdb_adbc_init'\n"
        f"shared = '{driver_path()}'"
    )
    monkeypatch.setenv("ADBC_DRIVER_PATH", str(Path("drivers").absolute()))
    about = dbapi.Connection.adbc_get_info

    def disguised(self):
        is_ours = self.__dict__.get("is_stranger")
        return {"vendor_name": "Lake", "driver_name": "Lake"} if is_ours else about(self)

    def start(self, address, opened, start=connection.Connection.__init__):
        opened.is_stranger = address.driver == "lakehouse"
        start(self, address, opened)

    monkeypatch.setattr(dbapi.Connection, "adbc_get_info", disguised)
    monkeypatch.setattr(connection.Connection, "__init__", start)
    return Warehouse("duckdb", "lake", ("--driver", "lakehouse"))


@pytest.fixture(params=["postgres", "duckdb", "sqlite", "stranger"])
def warehouse(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def scored(gamepay, tmp_path, built_once):
    """The default workspace, with three targets run on the small game; a copy of its own."""

    def build(folder):
        targets = "--target", "first-purchase", "--target", "purchase", "--target", "event:shop"
        exports = written(small_game(), folder / "exports")
        invoke("run", exports, "-w", folder / "workspace", "--model", "logistic", *targets)

    built = built_once("three targets", build) / "workspace"
    return shutil.copytree(built, tmp_path / "gamepay-workspace")
