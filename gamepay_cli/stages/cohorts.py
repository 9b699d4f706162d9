"""The candidates that a model learns from, with their labels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from gamepay_cli.campaigns.stand_ins import StandIns
from gamepay_cli.errors import DataError
from gamepay_cli.features.groups import made_from
from gamepay_cli.graph.build import from_edges
from gamepay_cli.graph.csr import Graph
from gamepay_cli.models.selection.blending import FEW_PAYERS
from gamepay_cli.models.selection.validation import FOLDS, Cohort
from gamepay_cli.periods import days_in_window, shift
from gamepay_cli.pipeline import recipes
from gamepay_cli.pipeline.job import Job
from gamepay_cli.pipeline.table import POOLED_CUTOFFS
from gamepay_cli.progress import track
from gamepay_cli.schemas import RULE_PREFIX
from gamepay_cli.settings import Settings
from gamepay_cli.stages import chain, features, rollups
from gamepay_cli.stages.offered import stand_ins_at
from gamepay_cli.stages.snapshot import load_features, load_graph, load_outcomes
from gamepay_cli.targets import target_of
from gamepay_cli.targets.newcomers import settling_days
from gamepay_cli.workspace.tables import Tables

_WORTH_POOLING_TO = 3000
"""Rows with the rarer label."""
_LIGHT_ROWS = 100_000
_LATEST_DAYS = 14
"""So many daily cohorts of newcomers set the level of the probabilities."""


def features_at(job: Job, settings: Settings, as_of: date) -> pl.DataFrame:
    """A target's candidates at any cut-off."""
    if _is_stored(job, settings, as_of):
        return load_features(job.workspace, settings, as_of)
    return features.compute(job, settings, as_of)[0]


def _is_stored(job: Job, settings: Settings, as_of: date) -> bool:
    """The main target stores no features that `run` does not. Any other's are stored here."""
    if not settings.is_main:
        chain.ensure(replace(job, force=False), "features", settings, as_of)
        return True
    recipe = recipes.features(job.workspace, settings, as_of)
    return job.workspace.stages.state(recipe).status == "fresh"


def cohort_at(job: Job, settings: Settings, as_of: date) -> Cohort:
    """`load_cohort` for a cut-off that may not be stored."""
    if _is_stored(job, settings, as_of):
        return load_cohort(job, settings, as_of)
    table = features.compute(job, settings, as_of)[0]
    return _cohort(job, settings, as_of, table["player_id"], lambda: table)


def load_cohort(job: Job, settings: Settings, as_of: date) -> Cohort:
    """A cut-off's stored candidates with their labels, less the ignored attributes."""
    load = partial(load_features, job.workspace, settings, as_of)
    return _cohort(job, settings, as_of, load(["player_id"])["player_id"], load)


def training_cohorts(
    job: Job, settings: Settings, as_of: date, cohorts_at: Callable[[date], Cohort] | None = None
) -> tuple[list[Cohort], int]:
    """The cut-off's cohort and any earlier ones pooled with it, and how many earlier were tried.

    An earlier cut-off is used if the logs cover nearly all of its window, or half of it while
    there is very little to learn from.
    """
    cohorts_at, tables = cohorts_at or partial(_kept, job, settings, as_of), job.workspace.tables
    if settings.newcomers:
        cohorts, tried = _newcomer_cohorts(tables, settings, as_of, cohorts_at), 0
    else:
        cohorts, tried = _pooled_cohorts(tables, settings, as_of, cohorts_at)
    known = StandIns(np.concatenate([stand_ins_of(cohort).weights for cohort in cohorts]))
    labels = np.concatenate([cohort.labels for cohort in cohorts])
    if warnings := known.unless_too_few(labels, 2 * FOLDS).warnings:
        cohorts = [replace(x, is_labeled=None, weights=None, warnings=warnings) for x in cohorts]
    return cohorts, tried


def _kept(job: Job, settings: Settings, trained: date, day: date) -> Cohort:
    """Two models pool the same cut-offs, and the main target does not store those."""
    cohort: Cohort = job.unstored.get((settings, day)) or cohort_at(job, settings, day)
    if settings.is_main and day != trained and len(cohort.ids) <= _LIGHT_ROWS:
        job.unstored[settings, day] = cohort
    return cohort


def stand_ins_of(cohort: Cohort) -> StandIns:
    return StandIns(np.ones(len(cohort.ids)) if cohort.weights is None else cohort.weights)


def _pooled_cohorts(
    tables: Tables, settings: Settings, as_of: date, cohorts_at: Callable[[date], Cohort]
) -> tuple[list[Cohort], int]:
    cohorts, logged = [cohorts_at(as_of)], tables.logged_days()
    for tried in range(POOLED_CUTOFFS):
        known = (x.labels[stand_ins_of(x).weights > 0] for x in cohorts)
        rarer = sum(min(labels.sum(), (~labels).sum()) for labels in known)
        if settings.model != "auto" or rarer >= _WORTH_POOLING_TO:
            return cohorts, tried
        earlier = shift(as_of, -(tried + 1) * settings.horizon)
        covered = days_in_window(logged, earlier, settings.window)
        is_covered = covered >= (0.5 if rarer < FEW_PAYERS else 0.9) * settings.window
        if not (is_covered and (cohort := _if_any(cohorts_at, earlier))):
            return cohorts, tried + 1
        cohorts.append(_like(cohort, cohorts[0]))
    return cohorts, POOLED_CUTOFFS


def with_columns(cohort: Cohort, columns: Sequence[str]) -> Cohort:
    """The cohort with only these of its features, and its rules."""
    kept = [c for c in cohort.features if c.name in columns or c.name.startswith(RULE_PREFIX)]
    return replace(cohort, features=pl.DataFrame(kept))


def _if_any(cohorts_at: Callable[[date], Cohort], day: date) -> Cohort | None:
    """An earlier cut-off may have nothing to teach, as before a target's event was in the game."""
    try:
        return cohorts_at(day)
    except DataError:
        return None


def _like(cohort: Cohort, latest: Cohort) -> Cohort:
    alike = cohort.features.schema.items() & latest.features.schema.items()
    return with_columns(cohort, [name for name, _ in alike])


def _newcomer_cohorts(
    tables: Tables, settings: Settings, as_of: date, cohorts_at: Callable[[date], Cohort]
) -> list[Cohort]:
    """Every daily cohort up to the cut-off, as two: the latest days, and the rest."""
    start, logged = tables.span().start, tables.logged_days()
    days = [shift(start, n) for n in range(settings.window + 1, (as_of - start).days)]
    days = [x for x in days if days_in_window(logged, x, settings.window)]
    earlier = (_if_any(cohorts_at, day) for day in track(days, "Daily cohorts", len(days)))
    daily = [*filter(None, earlier), cohorts_at(as_of)]
    del daily[: settling_days([len(cohort.ids) for cohort in daily])]
    newest = next((cohort for cohort in reversed(daily) if len(cohort.ids)), daily[-1])
    daily = [_like(cohort, newest) for cohort in daily]
    split = max(len(daily) - _LATEST_DAYS, len(daily) // 2)
    return [_joined(part) for part in (daily[split:], daily[:split]) if part]


def _joined(cohorts: Sequence[Cohort]) -> Cohort:
    ids = pl.concat([cohort.ids for cohort in cohorts])
    table = pl.concat([cohort.features for cohort in cohorts], how="diagonal_relaxed")
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(cohort, name) for cohort in cohorts])
        for name, value in vars(cohorts[0]).items()
        if isinstance(value, np.ndarray)
    }
    first = replace(cohorts[0], warnings=tuple(x for cohort in cohorts for x in cohort.warnings))
    return replace(first, ids=ids, features=table, graph=_no_edges(len(ids)), **arrays)


def _cohort(
    job: Job, settings: Settings, as_of: date, ids: pl.Series, table: Callable[[], pl.DataFrame]
) -> Cohort:
    """The features are read last, when the whole graph is no longer held."""
    target = target_of(settings)
    outcomes = load_outcomes(job.workspace, settings, as_of, ids)
    clean = stand_ins_at(job.workspace, as_of, settings.horizon, ids)
    graph, days = _no_edges(len(ids)), None
    if recipes.learns_from_play(settings):
        days = rollups.days_played(job, ids, as_of, shift(as_of, settings.horizon))
        days = np.where(clean.weights > 0, days, np.nan).astype(np.float32)
    if not settings.newcomers:
        graph = load_graph(job.workspace, settings, as_of, or_compute=True).among(ids)
    ignored = {"player_id"}.union(*map(made_from, settings.ignore_attribute))
    used = target.with_rules(table().drop(pl.selectors.by_name(ignored, require_all=False)))
    known = clean.weights > 0, clean.weights, outcomes if target.is_amount else None
    return Cohort(ids, used, outcomes > 0, graph, *known, clean.warnings, days_played=days)


def _no_edges(nodes: int) -> Graph:
    return from_edges(np.zeros(0, np.int32), np.zeros(0, np.int32), nodes)
