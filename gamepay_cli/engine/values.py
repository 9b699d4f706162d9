"""`--target ltv:DAYS`: the young players of the `ltv` stage as a list, explained and judged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from gamepay_cli.engine.lists import ListHeader, meets
from gamepay_cli.engine.money import LTV, LtvSummary, asked
from gamepay_cli.engine.money_inputs import MoneyRequest
from gamepay_cli.engine.pipeline import Pipeline
from gamepay_cli.engine.question import naming
from gamepay_cli.engine.stage import Output
from gamepay_cli.engine.typed_ids import spellings
from gamepay_cli.errors import DataError
from gamepay_cli.job import Job
from gamepay_cli.money import players
from gamepay_cli.named_flags import refuse_unused
from gamepay_cli.plurals import counted
from gamepay_cli.progress import log
from gamepay_cli.results import Json, jsonable
from gamepay_cli.tasks.task import task_named

_TAKEN = ("target", "fixed", "quiet_days")
"""The settings that bear on lifetime values."""


@dataclass(frozen=True)
class ValueList:
    """Young players' values, best first. It is read as a `ScoreList` is."""

    job: Job
    header: ListHeader
    days: int
    rows: pl.DataFrame

    column, stored, pipeline = "expected_ltv", None, None

    @property
    def name(self) -> str:
        return f"ltv:{self.days}"

    title = name

    def chosen(self, top: int | None, reasons: bool, where: Sequence[str]) -> pl.DataFrame:
        rows = self.rows.select(players.COLUMNS)
        rows = (rows.filter(self.meets(rows, where)) if where else rows)[:top]
        return rows.with_columns(self.reasons(rows["player_id"])) if reasons else rows

    def values(self) -> pl.DataFrame:
        return self.rows["player_id", self.column]

    def meets(self, rows: pl.DataFrame, where: Sequence[str]) -> pl.Series:
        """The features and other targets' scores are those of the same cut-off."""
        job = naming(replace(self.job, as_of=self.header.as_of), task_named("purchase"))
        return meets(Pipeline.of(job), rows.select("player_id", pl.exclude("player_id")), where)

    def reasons(self, ids: pl.Series) -> pl.Series:
        rows = ids.to_frame().join(self.rows, "player_id", maintain_order="left")
        return players.reasons(rows, self.days)


def run(job: Job, days: int, by: tuple[str, ...] = ()) -> Output[LtvSummary]:
    return LTV.run(job, MoneyRequest(days, by, "week"))


def evaluate(job: Job, days: int, by: str | None) -> Json:
    """The result of `ltv`, which holds its backtests."""
    _refuse_others(job, "rolling", "against", "compare", "ablate")
    return {"target": f"ltv:{days}", **jsonable(run(job, days, (by,) if by else ()))}


def explain(job: Job, days: int, player: str) -> Json:
    """One player's value, and what raises and lowers it."""
    _refuse_others(job)
    listed = value_list(job, days)
    for (spelled,) in spellings([player], job.workspace.tables.id_spelling):
        for row in listed.rows.filter(player_id=spelled).to_dicts():
            found = jsonable(players.influences(row, days))
            return {
                **jsonable(listed.header),
                **{name: row[name] for name in players.COLUMNS},
                "raises": [x for x in found if x["effect"] > 0],
                "lowers": [x for x in reversed(found) if x["effect"] < 0],
            }
    raise DataError(
        f"{player!r} has no {listed.name} value at {listed.header.as_of}: only players who are in "
        f"their first {counted(days, 'day')} have one. Check the id, or ask for more days."
    )


def value_list(job: Job, days: int) -> ValueList:
    """From any fresh result of `ltv` for so many days. With none, it is worked out and not kept."""
    question, as_of = asked(job, MoneyRequest(days, cohort="week"))
    fresh = [x for x, state in LTV.newest(job) if state.usable and x.summary.days == days]
    if fresh:
        rows = min(fresh, key=lambda x: len(x.summary.by)).stored.frame("players")
    else:
        summary, frames = LTV.compute(question, as_of)
        rows = frames["players"]
        for warning in summary.warnings:
            log.warning("%s", warning)
    question_asked = {"target": f"ltv:{days}", "newcomers": None, "horizon": days}
    return ValueList(job, ListHeader(as_of, "ltv", as_of, rows.height, question_asked), days, rows)


def _refuse_others(job: Job, *flags: str) -> None:
    refuse_unused(sorted({*job.given, "outcome", *flags} - {*_TAKEN}), "on ltv:DAYS")
