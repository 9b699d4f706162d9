"""A task: a target, the players whom it is asked of, and the cut-offs that it learns from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from math import ceil
from statistics import median
from typing import Protocol

import polars as pl

from gamepay_cli.errors import DataError, UsageError
from gamepay_cli.features.groups import in_groups
from gamepay_cli.memory import release_memory
from gamepay_cli.models.cohort import FEW_POSITIVES, Cohort, joined
from gamepay_cli.named_flags import named, refuse_unused
from gamepay_cli.periods import Span, require_history, shift
from gamepay_cli.plurals import counted
from gamepay_cli.progress import track
from gamepay_cli.results import Json
from gamepay_cli.settings import Settings, as_flags
from gamepay_cli.tasks.labels import EFFECT, Label, Logs
from gamepay_cli.tasks.targets import FirstPurchase, Target, target_named

EVERYONE = "purchase"
"""The target that scores everyone who played or purchased in the window."""
_UPLIFT = "uplift:"
_WORTH_POOLING_TO = 3000
"""Rows with the rarer label."""
_MOST_CUTOFFS, _FEW_CUTOFFS = 23, 4
_MOST_ROWS = 160_000
"""Of all cohorts together, unless the rarer label is scarce."""
_MANY_PLAYERS = 1_000_000
_WEEK = 7
_SWOLLEN = 1.5


class ExampleSource(Protocol):
    """Labelled candidates at any cut-off up to the latest one that a model may learn from."""

    @property
    def first_day(self) -> date: ...

    @property
    def latest(self) -> date: ...

    def cohort_at(self, as_of: date) -> Cohort:
        """Raises `DataError` where there is nothing to learn from."""

    def is_whole(self, as_of: date) -> bool:
        """Whether no missing day spoils the cut-off's labels or its window."""

    def logged_share(self, as_of: date) -> float:
        """How much of the cut-off's window is logged as the latest one's is."""


@dataclass(frozen=True)
class Examples:
    cohorts: list[Cohort]
    """The latest first."""
    tried: Sequence[date] = ()
    """The earlier cut-offs whose features were read."""
    cutoffs: Sequence[date] = ()
    """Those of the cohorts, unless they are too many to name."""


@dataclass(frozen=True)
class Task:
    """A target asked of all its candidates, and learnt from many past cut-offs."""

    target: Target

    pipeline = "outcomes"
    """Which stages answer it: a key of `engine.table.PIPELINES`."""
    takes_outcome = False
    """Whether `--outcome` names its target."""
    owns_workspace = False
    """Whether its settings are the workspace's, and its stages lie at the root."""
    shares_features = True
    """Whether it reads a table of everyone, which it builds as needed at any cut-off."""
    uses_graph = True
    """Whether it needs a stored graph, the features of the whole graph, and history."""
    rereads_features = False
    """Whether every later model learns from its old features again, so that they are kept."""

    @property
    def name(self) -> str:
        """As `--target` takes it."""
        return self.target.name

    @property
    def identity(self) -> Json:
        """The settings that name it."""
        return {"target": self.name, "newcomers": None}

    @property
    def flags(self) -> str:
        """Those that name it on the command line, each after a space."""
        return as_flags(self.identity)

    @property
    def title(self) -> str:
        """What tells it from the other tasks of a workspace."""
        return self.name

    @property
    def label(self) -> Label:
        return self.target.label

    @property
    def audience(self) -> str:
        """Those who are scored, such as "free players"."""
        return self.target.audience

    def fixed_settings(self) -> Json:
        """The settings that it decides for itself."""
        return {}

    def least_window(self, window: int) -> int:
        """The days of the first window that the logs must cover. Slow outcomes need long ones."""
        return -(-window // 4)

    def require_history(self, span: Span, settings: Settings) -> None:
        require_history(span, self.least_window(settings.window), settings.horizon)

    def usual_seen(self, window: int) -> int:
        """The default of `--seen`."""
        return ceil(window * self.target.seen_share)

    def to_store(self, everyone: pl.DataFrame, logged_days: int) -> pl.DataFrame:
        """What it stores of the features of everyone who played or purchased in the window."""
        return everyone

    def candidates(self, stored: pl.LazyFrame, logs: Logs, start: date, end: date) -> pl.DataFrame:
        """The features of those who are scored, from what `to_store` kept of a window."""
        return self.target.candidates(stored, logs, start, end)

    @property
    def scored(self) -> pl.Expr:
        """Who is scored, of the rows that `to_store` keeps."""
        return self.target.scored

    def first_cutoff(self, latest: date, tried: Sequence[date]) -> date:
        """The earliest cut-off that `examples` may have used."""
        return min([latest, *tried])

    def examples(self, source: ExampleSource, settings: Settings) -> Examples:
        """The latest cohort, and as many earlier ones as the game's size makes worth their time.

        The logs must cover nearly as much of an earlier window as of the latest, or half as much
        while there is very little to learn from.
        """
        from gamepay_cli.models.table import LEARNERS

        latest = source.cohort_at(source.latest)
        cohorts, tried = {source.latest: latest}, list[date]()
        if not LEARNERS[settings.model].pools:
            return Examples([latest], tried, list(cohorts))
        room, share = _MOST_ROWS // max(len(latest.ids), 1), source.logged_share(source.latest)
        days = earlier_cutoffs(source.latest, settings.horizon, room <= _FEW_CUTOFFS)
        days = [day for day in days if day > source.first_day]
        for day in track(days, "Earlier cut-offs", len(days)):
            rarer = _rarer(cohorts.values())
            if len(cohorts) >= max(room, (_FEW_CUTOFFS + 1) * (rarer < _WORTH_POOLING_TO)):
                break
            least = share * (0.5 if rarer < FEW_POSITIVES else 0.9)
            if source.is_whole(day) and source.logged_share(day) >= least > 0:
                tried.append(day)
                if not ((cohort := _if_any(source, day)) and len(cohort.ids)):
                    continue
                if self.target.is_comparable(cohort.features, latest.features):
                    cohorts[day] = replace(cohort.like(latest), age=(source.latest - day).days)
        return Examples(list(cohorts.values()), tried, list(cohorts))


@dataclass(frozen=True)
class DefaultTask(Task):
    """First purchases among all free players, which no flag is needed for."""

    owns_workspace, shares_features = True, False

    def least_window(self, window: int) -> int:
        return window

    def to_store(self, everyone: pl.DataFrame, logged_days: int) -> pl.DataFrame:
        """The free players, less the columns that only payers fill.

        It empties the table a column at a time, so that the two are never held together.
        """
        is_free, dropped = ~everyone["is_payer"].rechunk(), in_groups(everyone.columns, "payments")
        kept = []
        for place, name in enumerate(everyone.columns, 1):
            column = everyone.drop_in_place(name)
            kept += [] if name in dropped else [column.filter(is_free)]
            if place % 24 == 0 and len(is_free) > _MANY_PLAYERS:
                release_memory()  # polars cannot reuse what numpy has freed.
        return pl.DataFrame(kept)

    def candidates(self, stored: pl.LazyFrame, logs: Logs, start: date, end: date) -> pl.DataFrame:
        return stored.collect()

    @property
    def scored(self) -> pl.Expr:
        return pl.lit(True)


@dataclass(frozen=True)
class Newcomers(Task):
    """A target asked only of players first seen in the last few days, and learnt from every day."""

    days: int

    uses_graph, rereads_features = False, True

    @property
    def identity(self) -> Json:
        return {"target": self.name, "newcomers": self.days}

    @property
    def title(self) -> str:
        return f"{self.name} --newcomers {self.days}"

    @property
    def audience(self) -> str:
        return "newcomers"

    def fixed_settings(self) -> Json:
        """Newcomers have no earlier days, and a short window keeps their many cut-offs cheap."""
        if named().get("window") != self.days:
            refuse_unused(["window"], "beside --newcomers, whose days are the window")
        return {"window": self.days}

    def usual_seen(self, window: int) -> int:
        return window

    def least_window(self, window: int) -> int:
        """Nobody is new on the logs' first day."""
        return max(super().least_window(window), 2)

    def require_history(self, span: Span, settings: Settings) -> None:
        """Its window cannot be named, so the advice is a horizon."""
        least = self.least_window(self.days)
        if span.days < (needed := least + 2 * settings.horizon):
            fitting = (span.days - max(least, min(self.days + 1, span.days // 2))) // 2
            raise DataError(
                f"The logs cover {counted(span.days, 'day')}, but newcomers to learn from and two "
                f"{settings.horizon}-day horizons need {needed}. "
                + (f"Use --horizon {fitting}, or load" if fitting > 0 else "Load")
                + " more days."
            )

    def to_store(self, everyone: pl.DataFrame, logged_days: int) -> pl.DataFrame:
        """Whoever shows on the logs' first day, or before it, was already there."""
        tenure = pl.col("tenure").cast(pl.Float64).ceil()
        return everyone.filter(tenure <= min(self.days, logged_days - 1))

    def first_cutoff(self, latest: date, tried: Sequence[date]) -> date:
        return date.min

    def examples(self, source: ExampleSource, settings: Settings) -> Examples:
        """Every daily cohort, joined by weeks."""
        ages = range(self.days + 1, (source.latest - source.first_day).days)
        days = [shift(source.first_day, age) for age in ages]
        days = [day for day in days if source.is_whole(day) and source.logged_share(day)]
        earlier = (_if_any(source, day) for day in track(days, "Daily cohorts", len(days)))
        daily = [*filter(None, earlier), source.cohort_at(source.latest)]
        del daily[: settling_days([len(cohort.ids) for cohort in daily])]
        newest = next((cohort for cohort in reversed(daily) if len(cohort.ids)), daily[-1])
        daily = [cohort.like(newest) for cohort in daily]
        ends = range(len(daily), 0, -_WEEK)
        weeks = (joined(daily[max(end - _WEEK, 0) : end]) for end in ends)
        return Examples([replace(week, age=_WEEK * n) for n, week in enumerate(weeks)])


@dataclass(frozen=True)
class Uplift(Task):
    """What a campaign's offer changes of a target, learnt from the campaign's members."""

    campaign: str

    pipeline, takes_outcome = "effects", True

    @staticmethod
    def name_for(campaign: str) -> str:
        return _UPLIFT + campaign

    @property
    def name(self) -> str:
        return self.name_for(self.campaign)

    @property
    def label(self) -> Label:
        return EFFECT


def lifetime_days(target: str) -> int | None:
    """The DAYS of `ltv:DAYS`, which the `ltv` stage answers. None for any other target."""
    kind, _, days = target.strip().lower().partition(":")
    if kind == "ltv" and not (days.isdecimal() and 1 <= int(days) <= 1095):
        raise UsageError(f"--target ltv:DAYS needs a whole number from 1 to 1,095, not {days!r}.")
    return int(days) if kind == "ltv" else None


def task_named(target: str = FirstPurchase.name, newcomers: int | None = None) -> Task:
    """The task of `--target` and `--newcomers`. An uplift's outcome is for its campaign to say."""
    if days := lifetime_days(target):
        raise UsageError(
            f"--target ltv:{days} is for `run`, `scores`, `explain` and `evaluate`. "
            f"`gamepay ltv --days {days}` has its cohorts."
        )
    if target.strip().lower().startswith(_UPLIFT):
        if newcomers:
            raise UsageError("--newcomers does not go with uplift. Use --where on tenure.")
        return Uplift(FirstPurchase(), target.strip()[len(_UPLIFT) :])
    outcome = target_named(target)
    if newcomers:
        outcome.for_newcomers()
        return Newcomers(outcome, newcomers)
    return DefaultTask(outcome) if isinstance(outcome, FirstPurchase) else Task(outcome)


def task_of(settings: Settings) -> Task:
    return task_named(settings.target, settings.newcomers)


def campaign_of(settings: Settings) -> str:
    """The campaign that an uplift's settings name."""
    return task_of(settings).name.removeprefix(_UPLIFT)


def earlier_cutoffs(latest: date, horizon: int, are_few: bool) -> list[date]:
    """Mondays before a cut-off, the latest first. They stay put, so that later nights reuse them.

    They are closer for a short horizon. Where only a few can be had they are a horizon apart, so
    that no outcome counts twice.
    """
    step = -(-horizon // 2) if horizon < 2 * _WEEK else _WEEK * max(1, horizon // (4 * _WEEK))
    step *= -(-horizon // step) if are_few else 1
    first = latest.toordinal() - step // 2 - 1
    days = range(first - (first - 1) % step, 0, -step)
    return [date.fromordinal(day) for day in days[:_MOST_CUTOFFS]]


def _rarer(cohorts: Iterable[Cohort]) -> int:
    known = (cohort.labels[cohort.row_weights > 0] for cohort in cohorts)
    return sum(min(labels.sum(), (~labels).sum()) for labels in known)


def settling_days(sizes: Sequence[int]) -> int:
    """How many of the first daily cohorts are swollen by old players showing for the first time.

    They would teach that newcomers behave as regulars do. At most the older half is left out.
    Empty cohorts at the end, as after a test's last sign-up, say nothing of the usual size.
    """
    sizes = sizes[: 1 + max((day for day, size in enumerate(sizes) if size), default=0)]
    half = len(sizes) // 2
    usual = median(sizes[half:])
    return next((day for day in range(half) if sizes[day] <= _SWOLLEN * usual), half)


def _if_any(source: ExampleSource, as_of: date) -> Cohort | None:
    """An earlier cut-off may have nothing to teach, as before a target's event was in the game."""
    try:
        return source.cohort_at(as_of)
    except DataError:
        return None
