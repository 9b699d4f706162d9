"""The cut-offs at which each stage of the chain is due."""

from collections.abc import Mapping
from datetime import date

from gamepay_cli.periods import require_history, shift
from gamepay_cli.pipeline import recipes
from gamepay_cli.pipeline.job import Job
from gamepay_cli.pipeline.table import CHAIN, STAGES
from gamepay_cli.plurals import counted
from gamepay_cli.progress import log
from gamepay_cli.settings import Settings
from gamepay_cli.workspace.layout import day_of

Plan = Mapping[str, list[date]]
"""By the name of the stage, in the chain's order."""


def cutoffs(job: Job, settings: Settings, stage: str) -> list[date]:
    """`--as-of`, or the stage's share of the backtest and of today's scoring."""
    span = job.workspace.tables.span()
    if span.stray_rows:
        log.warning(
            "%s, such as those of %s, fell far outside the logs' %s to %s. They do not move "
            "the cut-offs.",
            *(counted(span.stray_rows, "row"), span.stray_days[0], span.start, span.end),
        )
    if settings.newcomers and job.given.get("window") not in (None, settings.window):
        log.warning("--window has no effect beside --newcomers, whose days are the window.")
    if job.as_of:
        return [job.as_of]
    require_history(span, least_window(settings), settings.horizon)
    return [shift(span.end, -steps * settings.horizon) for steps in STAGES[stage].horizons_back]


def plan_of(job: Job, settings: Settings, retrain_days: int) -> Plan:
    """What `run` makes. A model and backtest younger than `retrain_days` are kept."""
    plan = _due(job, settings, retrain_days)
    # A newcomer's few ties are summed up in the features, and nothing else needs their graph.
    return {**plan, "graph": []} if settings.newcomers else plan


def _due(job: Job, settings: Settings, retrain_days: int) -> Plan:
    today = cutoffs(job, settings, "scores")[-1]
    if job.as_of:
        return _as_of(job, settings, today)
    backtest = shift(today, -settings.horizon)
    if retrain_days > 1 and not job.force:
        trained = day_of(recipes.newest_model(job.workspace, settings, today).name)
        if 0 < (backtest - trained).days < retrain_days and _is_trained(job, settings, trained):
            return {x.name: [today if 0 in x.horizons_back else trained] for x in CHAIN}
    return {stage.name: cutoffs(job, settings, stage.name) for stage in CHAIN}


def _as_of(job: Job, settings: Settings, as_of: date) -> Plan:
    """What a run on that day would have done, where the logs allow, and how it turned out."""
    span = job.workspace.tables.span()
    days = [shift(as_of, -steps * settings.horizon) for steps in (2, 1, 0)]
    if shift(days[0], -least_window(settings)) < span.start:
        del days[0]
    labeled = [day for day in days[1:] if shift(day, settings.horizon) <= span.end]
    due = {"model": days[:-1], "scores": days[1:], "evaluation": labeled}
    return {stage.name: due.get(stage.name, days) for stage in CHAIN}


def least_window(settings: Settings) -> int:
    """The days of the first window that the logs must cover. Slow outcomes need long windows."""
    return settings.window if settings.is_main else -(-settings.window // 4)


def _is_trained(job: Job, settings: Settings, as_of: date) -> bool:
    """Whether a cut-off has a fresh model and a fresh backtest."""
    needed = (make(job.workspace, settings, as_of) for make in (recipes.model, recipes.evaluation))
    return all(job.workspace.stages.state(recipe).status == "fresh" for recipe in needed)
