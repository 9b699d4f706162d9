"""Who has an event of some name."""

import difflib
from collections.abc import Iterator
from datetime import date

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.errors import DataError, UsageError
from gamepay_cli.evaluation.verdict import Words
from gamepay_cli.periods import midnight
from gamepay_cli.targets.outcomes import Logs, Periods
from gamepay_cli.targets.target import PLAYED, Target


class Event(Target):
    needs = ((("events", "event"),),)
    labeled_by = (("events", "event"),)
    scored = PLAYED
    audience = "active players"

    def __init__(self, event: str) -> None:
        if not event:
            raise UsageError("--target event:NAME needs the name of an event.")
        self._event, self.name, self.chance_of = event, f"event:{event}", f'"{event}"'
        self._count, self._idle = f"count_{event}", f"days_without_{event}"
        self.rules = {"most_often": pl.col(self._count), "most_recent": -pl.col(self._idle)}
        self.words = Words(f'players with "{event}"', f'had "{event}"', f'have "{event}"')

    def outcomes(self, logs: Logs, periods: Periods) -> NDArray[np.float64]:
        return periods.happened(self._rows(logs, *periods.days)).astype(np.float64)

    def candidates(
        self, everyone: pl.LazyFrame, logs: Logs, start: date, end: date
    ) -> pl.DataFrame:
        """The event gets its columns even if it is not among the commonest."""
        idle = (midnight(end) - pl.col("time").max()).dt.total_microseconds() / 86_400e6
        own = pl.concat(self._rows(logs, start, end)).group_by("player_id")
        found = own.agg(pl.len().cast(pl.Int64).alias(self._count), idle.alias(self._idle))
        if found.is_empty():
            raise DataError(self._unheard_of(logs, start, end))
        shared = everyone.filter(self.scored).drop(self._count, self._idle, strict=False).collect()
        # A join would copy every feature.
        added = shared.select("player_id").join(found, "player_id", "left", maintain_order="left")
        return shared.with_columns(added[self._count].fill_null(0), added[self._idle])

    def _rows(self, logs: Logs, start: date, end: date) -> Iterator[pl.DataFrame]:
        for piece in logs.pieces("events", start, end, ["player_id", "time", "event"]):
            yield piece.filter(pl.col("event") == self._event)

    def _unheard_of(self, logs: Logs, start: date, end: date) -> str:
        pieces = logs.pieces("events", start, end, ["event"])
        names = pl.concat(piece["event"].unique() for piece in pieces).drop_nulls().unique().sort()
        close = difflib.get_close_matches(self._event, names.to_list(), 5, cutoff=0)
        return (
            f"No event is named {self._event!r} in the window before {end}. The nearest names "
            f"are: {', '.join(close) or 'none'}."
        )
