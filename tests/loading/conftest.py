"""Lends the Postgres fixture to this folder."""

from tests.loading.postgres import server  # noqa: F401
