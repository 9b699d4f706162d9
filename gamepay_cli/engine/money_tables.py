"""A forecast and cohorts as the flat rows that `--output` takes."""

from typing import Any

import polars as pl

from gamepay_cli.databases.destination import Destination
from gamepay_cli.engine.money import ForecastSummary, LtvSummary
from gamepay_cli.engine.stage import Output
from gamepay_cli.job import Job
from gamepay_cli.results import Json, jsonable

_INTERVALS = ("interval", "leavers_interval", "at_risk_interval")
_MEASURES = {"revenue": "revenue", "payers": "payers", "daily_players": "players"}
"""Each total, with its column among the days."""


def write_forecast(job: Job, found: Output[ForecastSummary], destination: Destination) -> Json:
    """The segments of `--by`; or else each measure's total, which has no `date`, and its days."""
    summary = found.summary
    if summary.by:
        rows = _flat(pl.DataFrame(summary.segments, infer_schema_length=None))
    else:
        totals = [{"measure": name, **jsonable(getattr(summary, name))} for name in _MEASURES]
        each = (
            found.stored.frame("days").select("date", measure=pl.lit(name), expected=column)
            for name, column in _MEASURES.items()
        )
        rows = pl.concat([_flat(pl.DataFrame(totals)), *each], how="diagonal_relaxed")
        rows = rows["measure", "date", "expected", "low", "high"]
    return _written(job, found, destination, rows, days=summary.horizon)


def write_cohorts(job: Job, found: Output[LtvSummary], destination: Destination) -> Json:
    rows, summary = _flat(found.stored.frame("cohorts")), found.summary
    return _written(job, found, destination, rows, days=summary.days, period=summary.cohort)


def _flat(rows: pl.DataFrame) -> pl.DataFrame:
    if "interval" not in rows:  # There is no segment.
        return pl.DataFrame(schema={"expected": pl.Float64})
    for name in (x for x in _INTERVALS if x in rows):
        ends, prefix = pl.col(name).cast(pl.List(pl.Float64)).list, name.removesuffix("interval")
        rows = rows.with_columns(
            ends.first().alias(f"{prefix}low"), ends.last().alias(f"{prefix}high")
        ).drop(name)
    return rows


def _written(
    job: Job, found: Output[Any], destination: Destination, rows: pl.DataFrame, **key: int | str
) -> Json:
    written = destination.write(job.workspace, rows, {"as_of": found.summary.as_of, **key})
    return {**jsonable(found), **jsonable(written)}
