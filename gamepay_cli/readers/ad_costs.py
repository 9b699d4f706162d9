"""What ad networks put in an export besides daily costs: totals, rows with no cost, and periods."""

import polars as pl

from gamepay_cli.readers.batch import Cells
from gamepay_cli.readers.mapping import named
from gamepay_cli.readers.values.texts import as_text

_TOTAL = r"^Total(: | of \d+ )"
"""As Google Ads and TikTok write them."""
_ENDS = {"reporting_starts": "reporting_ends", "date_start": "date_stop"}
"""Meta's, in its Ads Manager and its API."""
_LONGEST_PERIOD = 31


def are_totals(written: pl.DataFrame, rows: pl.DataFrame, attributes: list[str]) -> pl.Series:
    """Rows that say so, and Meta's first: it alone names nothing, and holds all that follows."""
    says_so = (as_text(column).str.contains(_TOTAL) for column in written)
    found = pl.any_horizontal(says_so).fill_null(False)
    if attributes:
        is_nameless, amount = pl.all_horizontal(pl.col(attributes).is_null()), pl.col("amount")
        is_first = is_nameless & (pl.row_index() == 0) & (is_nameless.sum() == 1) & (pl.len() > 1)
        found |= (is_first & (amount / amount.sum()).is_between(0.499, 0.501)).fill_null(False)
    return rows.select(found).to_series()


def have_no_cost(amounts: Cells) -> pl.Series:
    """AppsFlyer's rows of organic installs, and of networks that tell it no cost."""
    return (as_text(amounts.values) == "N/A").fill_null(False)


def end_column(columns: list[str], time_column: str) -> str | None:
    """The column with each row's last day, if its time is the first of a period."""
    ends = (named(end, columns) for start, end in _ENDS.items() if named(start, [time_column]))
    return next((name for found in ends for name in found), None)


def period_days(starts: pl.Series, ends: pl.Series, cells: Cells) -> pl.Series:
    days = ((ends.dt.date() - starts.dt.date()).dt.total_days() + 1).fill_null(1)
    cells.reject(
        ~days.is_between(1, _LONGEST_PERIOD),
        "is not within a month of the row's start. Export the costs by day",
    )
    return days


def spread(rows: pl.DataFrame, days: pl.Series) -> pl.DataFrame:
    """A row for each day of each row's period, with an equal part of its amount."""
    rows = rows.with_columns(pl.col("amount") / days, pl.int_ranges(days).alias(" day"))
    later = pl.col("time") + pl.duration(days=" day")
    return (
        rows.explode(" day").with_columns(later).drop(" day") if rows.height else rows.drop(" day")
    )
