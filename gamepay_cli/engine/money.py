"""`forecast` and `ltv` as stages: a folder for each cut-off, and in it one for each request."""

import shlex
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TypeVar

import numpy as np
import polars as pl

from gamepay_cli.engine.money_inputs import PLACES, MoneyInputs, MoneyQuestion, MoneyRequest
from gamepay_cli.engine.snapshots import parts_at
from gamepay_cli.engine.stage import Output, Stage, digest, notes_of
from gamepay_cli.errors import DataError, UsageError
from gamepay_cli.flags import flag
from gamepay_cli.job import Job
from gamepay_cli.money import forecast, ltv
from gamepay_cli.money.cohorts import Costs, Groups, cohort_rows, costs_by_day, periods_of
from gamepay_cli.money.curves import on_sale
from gamepay_cli.money.ledger import Ledger, sums
from gamepay_cli.money.misses import Verdict
from gamepay_cli.money.players import player_rows
from gamepay_cli.periods import shift
from gamepay_cli.plurals import counted
from gamepay_cli.progress import log, step
from gamepay_cli.results import FLATTENED, Json, jsonable, parsed
from gamepay_cli.schemas import TABLES
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.manifests import Recipe, State, Stored
from gamepay_cli.workspace.tables import fingerprint

S = TypeVar("S")
_MOST_JUDGED = 40
"""So many of the largest segments are judged apart in a backtest."""
_OWN_KEYS = (
    *("cohort", "installs", "revenue", "expected", "interval", "extrapolated", "cost", "roas"),
    *("payback_day", "payback_chance", "members", "expected_leavers", "revenue_at_risk"),
    *("time", "amount", "day", "name", "as_of", "low", "high", "days", "period"),
    *(f"{x}_{end}" for x in ("leavers", "at_risk") for end in ("interval", "low", "high")),
)


@dataclass(frozen=True)
class ForecastBacktest:
    revenue: Verdict = field(metadata=FLATTENED)
    payers: Verdict
    daily_players: Verdict
    dates: list[forecast.Trial]


@dataclass(frozen=True)
class ForecastSummary:
    as_of: date
    last_day: date
    horizon: int
    currency: str | None
    by: tuple[str, ...]
    revenue: forecast.Estimate
    payers: forecast.Estimate
    daily_players: forecast.Estimate
    sources: dict[str, float]
    """The revenue of players who are here, who are returning, and who are new."""
    before: dict[str, float]
    """The three measures in as many days before the cut-off, if the logs have them all."""
    history: list[Json]
    """The latest days as they were. One that the logs lack has nulls."""
    days: list[Json]
    segments: list[Json]
    backtest: ForecastBacktest
    warnings: list[str]
    cautions: list[str]


@dataclass(frozen=True)
class LtvBacktest:
    verdict: Verdict = field(metadata=FLATTENED)
    dates: list[ltv.Trial]


@dataclass(frozen=True)
class LtvSummary:
    as_of: date
    days: int
    cohort: str
    currency: str | None
    by: tuple[str, ...]
    extrapolated_days: int
    """How many of the last days are past the age that the logs show."""
    cohorts: list[Json]
    segments: list[Json]
    """The cohorts that are still young, taken together."""
    unmatched_costs: dict[str, float]
    backtest: LtvBacktest
    warnings: list[str]
    cautions: list[str]


def asked(job: Job, request: MoneyRequest) -> tuple[MoneyQuestion, date]:
    """The question and its cut-off. What `run` was told of the data holds here too."""
    by = tuple(dict.fromkeys(name.strip().lower() for name in request.by))
    for name in (name for name in by if name in _OWN_KEYS):
        raise UsageError(
            f"--by {name}: the result has a column of that name. Load the attribute under "
            f"another, with --map NAME={name}."
        )
    known = {**job.workspace.last_settings(), **job.given}
    fixed, quiet_days = (tuple(sorted(known.get(x, ()))) for x in ("fixed", "quiet_days"))
    request = replace(request, by=by, fixed=fixed, quiet_days=quiet_days)
    return MoneyQuestion(job, request), job.as_of or job.workspace.tables.span().end


class MoneyStage(Stage[MoneyQuestion, S]):
    root = layout.MONEY
    reads: tuple[str, ...] = tuple(table for table in TABLES if table != "costs")

    def run(self, job: Job, request: MoneyRequest) -> Output[S]:
        """The stage at `--as-of` or at the end of the logs. What it says, it says once."""
        question, as_of = asked(job, request)
        output = self.ensure(question, as_of)
        if output.built:
            earlier = (x for x in reversed(job.workspace.dates(self.root)) if x < as_of)
            found = (
                job.workspace.stages.undamaged(self._place(question.request, x)) for x in earlier
            )
            said = notes_of(before) if (before := next(filter(None, found), None)) else {}
            for text, is_warning in notes_of(output.stored).items():
                if text not in said:
                    (log.warning if is_warning else log.info)("%s", text)
        return output

    @abstractmethod
    def compute(self, question: MoneyQuestion, as_of: date) -> tuple[S, dict[str, pl.DataFrame]]:
        """The summary and the files, as they would be stored."""

    def build(self, question: MoneyQuestion, as_of: date, recipe: Recipe) -> Stored:
        return question.job.workspace.save(recipe, *self.compute(question, as_of))

    def recipe(self, question: MoneyQuestion, as_of: date) -> Recipe:
        request, tables = question.request, question.tables
        inputs = {x: fingerprint(parts_at(tables, x, question.settings, as_of)) for x in self.reads}
        settings = {name: x for name, x in jsonable(request).items() if x not in (None, [])}
        flags = "".join(
            f" {flag(name)} {shlex.quote(str(value))}"
            for name, values in (settings | {"calendar": ["FILE"] * bool(request.calendar)}).items()
            for value in (values if isinstance(values, list) else [values])
        )
        command = f"gamepay {self.name} --as-of {as_of}{flags}"
        return Recipe(self._place(request, as_of), command, settings, inputs, self.revision)

    def newest(self, job: Job) -> list[tuple[Output[S], State]]:
        """The results of `--as-of`, or of the latest cut-off that has any, with their states."""
        workspace = job.workspace
        for day in [job.as_of] if job.as_of else reversed(workspace.dates(self.root)):
            names = workspace.storage.children(layout.dated(self.root, day))
            places = (layout.dated(self.root, day, name, self.name) for name in sorted(names))
            if found := list(filter(None, map(workspace.stages.undamaged, places))):
                return [(Output(x, self.summary), self._state(job, x, day)) for x in found]
        return []

    def standing_state(self, job: Job) -> State | None:
        states = [state for _, state in self.newest(job)]
        return min(states, key=lambda x: (x.status != "damaged", x.status != "fresh"), default=None)

    def standing_retention(self, recent: date) -> dict[str, date]:
        return {self.root: recent}

    def _state(self, job: Job, stored: Stored, as_of: date) -> State:
        state = self.state(MoneyQuestion(job, parsed(MoneyRequest, stored.recipe.settings)), as_of)
        if state.usable and not job.as_of and as_of < (end := job.workspace.tables.span().end):
            return State("stale", f"it is of {as_of}, and the logs now reach {end}", stored)
        return state

    def _place(self, request: MoneyRequest, as_of: date) -> str:
        asked = digest((request.by, request.cohort, request.installs))
        return layout.dated(self.root, as_of, f"{self.name}-{request.days}-{asked}", self.name)


class ForecastStage(MoneyStage[ForecastSummary]):
    name, summary, revision = "forecast", ForecastSummary, 2

    def compute(
        self, question: MoneyQuestion, as_of: date
    ) -> tuple[ForecastSummary, dict[str, pl.DataFrame]]:
        request, inputs = question.request, MoneyInputs(question, as_of)
        with step("Reading the logs"):
            ledger, by = inputs.ledger, request.by
            stated = {name for table, name in question.tables.filled() if table == "players"}
            places = [name for name in by if name in PLACES and name not in stated]
            columns = inputs.attributes([name for name in by if name not in places])
            ledger = _segmented(ledger, inputs.traits(columns))
            columns = pl.DataFrame(
                [inputs.place(x, as_of) if x in places else columns[x] for x in by]
            )
        if request.days > 2 * ledger.days:
            raise DataError(
                f"The logs cover {counted(ledger.days, 'day')}, too few to see {request.days} "
                f"ahead. Use --days {2 * ledger.days} or less, or load older logs."
            )
        is_sale = on_sale(ledger.sales, ledger.days + request.days)
        if is_sale.any() and not (is_sale[: ledger.days] & ledger.revenue_known).any():
            inputs.warnings.append(
                "The calendar has no sale within the logs, so the planned ones are taken to change "
                "nothing. Add past sales to --calendar."
            )
        with step("Forecast and backtests"):
            found = forecast.forecast(ledger, request.days, request.installs)
        dates = [shift(as_of, n) for n in range(request.days)]
        daily = pl.DataFrame({"date": dates, **{k: v.round(2) for k, v in found.daily.items()}})
        history, before = _history(ledger, request.days)
        verdicts = found.verdicts
        summary = ForecastSummary(
            as_of=as_of,
            last_day=dates[-1],
            horizon=request.days,
            currency=inputs.currency,
            by=by,
            **found.totals,
            sources=found.sources,
            before=before,
            history=history.to_dicts(),
            days=daily.to_dicts(),
            segments=_segments(found, inputs, columns, places).to_dicts() if by else [],
            backtest=ForecastBacktest(**verdicts, dates=found.trials),
            warnings=inputs.warnings,
            cautions=inputs.cautions,
        )
        return summary, {"days": daily}


class LtvStage(MoneyStage[LtvSummary]):
    name, summary, reads, revision = "ltv", LtvSummary, tuple(TABLES), 2

    def compute(
        self, question: MoneyQuestion, as_of: date
    ) -> tuple[LtvSummary, dict[str, pl.DataFrame]]:
        request, inputs = question.request, MoneyInputs(question, as_of)
        with step("Reading the logs"):
            columns = inputs.attributes(request.by)
            ledger = _segmented(inputs.ledger, traits := inputs.traits(columns))
        if ledger.installs[1:, : ledger.days - 1].sum() < 30:
            raise DataError(
                f"Fewer than 30 players installed between {ledger.start} and {as_of}, which is too "
                "few to learn from. Load more days, or sign-up times as `time` in `players`."
            )
        size, cohort = len(ledger.ids), request.cohort or "week"
        judged = Groups.of(traits.select(x for x in traits.columns if x in request.by), size)
        periods, firsts = periods_of(ledger, cohort)
        with step("Lifetime values and backtests"):
            values = ltv.lifetime_values(
                ledger, request.days, periods, judged.largest(_MOST_JUDGED)
            )
        groups = Groups.of(columns, size)
        costs = _costs(inputs, groups)
        rows = cohort_rows(values, periods, firsts, groups, costs)
        young = int(periods[max(ledger.days - request.days + 1, 0) :][:1].sum())
        young = max(young, int(periods[ledger.settled - 1]) + 1 if ledger.settled else 0)
        young = min(young if request.days > 1 else periods[-1], periods[-1])
        together = np.where(periods >= young, 0, -1), firsts.slice(young, 1)
        summary = LtvSummary(
            as_of=as_of,
            days=request.days,
            cohort=cohort,
            currency=inputs.currency,
            by=request.by,
            extrapolated_days=max(request.days - values.seen_days, 0),
            cohorts=rows.to_dicts(),
            segments=cohort_rows(values, *together, groups, costs).to_dicts(),
            unmatched_costs=costs.unmatched if costs else {},
            backtest=LtvBacktest(values.verdict, values.trials),
            warnings=inputs.warnings,
            cautions=inputs.cautions,
        )
        return summary, {"cohorts": rows, "players": player_rows(values, _in_words(traits, size))}


FORECAST, LTV = ForecastStage(), LtvStage()


def _segmented(ledger: Ledger, traits: pl.DataFrame) -> Ledger:
    return replace(ledger, segments=Groups.of(traits, 0).numbers) if traits.width else ledger


def _in_words(traits: pl.DataFrame, players: int) -> pl.Series:
    """Each player's segment, such as `channel is video and country is DE`."""
    parts = [
        pl.lit(f"{x} is ") + pl.col(x).cast(pl.String).fill_null("unknown") for x in traits.columns
    ]
    if not parts:
        return pl.repeat("", players, eager=True)
    return traits.select(pl.concat_str(parts, separator=" and ")).to_series()


def _history(ledger: Ledger, horizon: int) -> tuple[pl.DataFrame, dict[str, float]]:
    """The latest days, and the measures of the last horizon of them."""
    revenue, first = sums(*ledger.revenue_rows()[1:], ledger.days), ledger.days - horizon
    columns = {
        "revenue": (revenue.round(2), ledger.revenue_known),
        "players": (ledger.play.counts, ledger.play.known),
        "installs": (ledger.installs[1:].sum(0).astype(int), ledger.installs_known),
    }
    days = pl.DataFrame({"date": [shift(ledger.start, n) for n in range(ledger.days)]})
    days = days.with_columns(
        pl.when(pl.Series(known)).then(pl.Series(values)).alias(name)
        for name, (values, known) in columns.items()
    ).tail(max(2 * horizon, 84))
    if first < 0 or not (ledger.revenue_known & ledger.play.known)[first:].all():
        return days, {}
    return days, {
        "revenue": round(revenue[first:].sum(), 2),
        "payers": len(
            np.unique(ledger.purchases.players[ledger.purchases.rows(first, ledger.days)])
        ),
        "daily_players": round(ledger.play.counts[first:].mean(), 2),
    }


def _segments(
    found: forecast.Forecast, inputs: MoneyInputs, columns: pl.DataFrame, places: list[str]
) -> pl.DataFrame:
    """A row for each group, the largest revenue first. Guilds and servers get no new installs."""
    groups, has_members = Groups.of(columns, 0), bool({*columns.columns} & {*PLACES})
    estimates = found.of_groups(groups.numbers, groups.count, with_new=not has_members)
    members = np.bincount(groups.numbers[found.is_here], minlength=groups.count)
    rows = groups.labels.with_columns(
        members=members,
        expected=pl.Series([x.expected for x in estimates]),
        interval=pl.Series([list(x.interval) for x in estimates]),
    )
    if has_members:
        if found.leaving is None:
            raise DataError(
                "The logs are too short to show who leaves in so many days. Use fewer --days."
            )
        then = (inputs.place(x, shift(inputs.ledger.start, found.leaving.tried_on)) for x in places)
        past = Groups.of(columns.with_columns(x for x in then if x.count()), 0)
        losses = found.losses(groups.numbers, groups.count, past.numbers)
        rows = rows.with_columns(pl.Series(name, x.tolist()) for name, x in losses.items())
    rows = rows.filter((pl.col("members") > 0) | (pl.col("expected") > 0))
    return rows.sort("expected", descending=True, maintain_order=True)


def _costs(inputs: MoneyInputs, groups: Groups) -> Costs | None:
    rows, by = inputs.question.tables.read("costs", end=inputs.as_of), groups.labels.columns
    if rows.is_empty():
        return None
    for name in (name for name in by if name not in rows.columns):
        others = sorted(set(rows.columns) - set(TABLES["costs"].fields))
        inputs.cautions.append(
            f"`costs` has no column {name}, so no cost is shown."
            + f" If it is {' or '.join(others)}, load them with --map {name}=COLUMN." * bool(others)
        )
        return None
    ledger = inputs.ledger
    costs = costs_by_day(ledger, groups, rows.select("time", "amount", *by), inputs.quiet)
    if costs.unmatched:
        inputs.warnings.append(
            f"No player has the {' and '.join(by)} of some costs, which are left out: "
            f"{'; '.join(list(costs.unmatched)[:10])}. Spell them as in `players`."
        )
    for number in np.flatnonzero(costs.lacking[:, -inputs.question.request.days :].any(1))[:3]:
        days = np.flatnonzero(costs.lacking[number])
        run = np.split(days, np.flatnonzero(np.diff(days) > 1) + 1)[-1]
        first, last = (shift(ledger.start, int(day)) for day in (run[0], run[-1]))
        whose = f" of {', '.join(map(str, groups.labels.row(int(number))))}" if by else ""
        (inputs.warnings if len(run) > 2 else inputs.cautions).append(
            f"The costs{whose} have no rows from {first} to {last}, though installs kept coming, "
            "so cohorts with many of those have no cost. Load the rows or, if nothing was spent, "
            f"add --quiet-days {first}..{last}."
        )
    return costs
