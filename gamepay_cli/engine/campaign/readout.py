"""`campaign readout`: a campaign's groups against the payments, reads and clicks that followed."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date, datetime

import polars as pl

from gamepay_cli.campaigns import CONTROL, NO_SOCIAL, PRIOR
from gamepay_cli.campaigns.findings import findings, split_faults
from gamepay_cli.campaigns.gates import payments_stopped
from gamepay_cli.campaigns.readout import CampaignResult, Maturity, Readout
from gamepay_cli.campaigns.statistics import Anytime
from gamepay_cli.engine.campaign.before_the_draw import (
    scores_before,
    segment_columns,
    spillover_among,
)
from gamepay_cli.engine.campaign.requests import ReadoutRequest, ResponseLogs
from gamepay_cli.engine.question import questions_run
from gamepay_cli.engine.rounds import (
    data_end,
    entries,
    has_any_player,
    local_midnight,
    member_outcomes,
    offers_sent,
    require_rounds,
)
from gamepay_cli.engine.split import check_sizes, split_of
from gamepay_cli.errors import DataError, UsageError
from gamepay_cli.job import Job
from gamepay_cli.named_flags import refuse_unused
from gamepay_cli.periods import midnight, shift
from gamepay_cli.progress import log
from gamepay_cli.readers.side_files import read_side_file
from gamepay_cli.results import Json, jsonable
from gamepay_cli.schemas import TEXT, TIME
from gamepay_cli.settings import Settings
from gamepay_cli.tasks.targets import Target, target_named
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.campaigns import Round, read_contacts
from gamepay_cli.workspace.manifests import Recipe
from gamepay_cli.workspace.tables import Tables

_BASELINES = (PRIOR, CONTROL, NO_SOCIAL)


def run(job: Job, request: ReadoutRequest) -> CampaignResult:
    name, tables = str(request.name), job.workspace.tables
    rounds = require_rounds(job.workspace, name)
    horizon = job.given.get("horizon", rounds[-1].terms.horizon)
    target = target_named(request.outcome or rounds[-1].terms.outcome, "--outcome")
    until = local_midnight(job.as_of, request.logs.timezone) if job.as_of else None
    members = entries(tables, rounds, target).filter(pl.col("start") < until if until else True)
    if members.is_empty():
        when = f" who started before {job.as_of}" if job.as_of else ""
        raise DataError(f"Campaign {name} has no players{when}, so there is nothing to read out.")
    responses = {
        kind: _read_logs(job, paths, name, request.logs, members)
        for kind, paths in request.logs.paths.items()
        if paths
    }
    players = member_outcomes(tables, members, target, horizon, until, responses)
    if rounds[-1].is_imported and not (players["paid"] | players["paid_before"]).any():
        _require_known(tables, name, members["player_id"])
    result = _result(job, request, rounds, _messaged_control(players, responses), target, until)
    sources = {"payments", *(table for table, _ in target.labeled_by)} - {"players"}
    inputs = {table: tables.fingerprint(table, end=job.as_of) for table in sorted(sources)}
    inputs |= {round_.recipe.name: round_.recipe.fingerprint for round_ in rounds}
    settings = {"horizon": horizon, "baseline": result.baseline, "as_of": job.as_of}
    recipe = Recipe(layout.readout(name), f"gamepay campaign readout {name}", settings, inputs)
    job.workspace.save(recipe, jsonable(result), {})
    return result


def _messaged_control(players: pl.DataFrame, logs: Collection[str]) -> pl.DataFrame:
    """A group `control` that reads and clicks as the others do got a message, and is no holdout."""
    is_control = pl.col("held_out") & (pl.col("groups").list.first().str.to_lowercase() == CONTROL)
    for kind in logs:
        control, rest = (players.filter(x)[kind].to_numpy() for x in (is_control, ~is_control))
        if control.sum() * len(rest) > rest.sum() * len(control) / 4:
            return players.with_columns(held_out=False)
    return players


def _require_known(tables: Tables, name: str, ids: pl.Series) -> None:
    """With payments alone, a campaign whose players have not paid has nobody to find there."""
    if has_any_player(tables, ids, spelling=None):
        return
    if tables.rows_per_day("events", "matches") or has_any_player(tables, ids, "plain"):
        raise DataError(
            f"No player of campaign {name}, such as {ids[0]!r}, is in the logs. Import it again "
            "with the game's own ids, by --map player_id=COLUMN and --force."
        )
    log.info("No player of %s has paid. Do both files use the same ids?", name)


def _result(
    job: Job,
    request: ReadoutRequest,
    rounds: Sequence[Round],
    players: pl.DataFrame,
    target: Target,
    until: datetime | None,
) -> CampaignResult:
    tables, last = job.workspace.tables, rounds[-1]
    horizon = job.given.get("horizon", last.terms.horizon)
    days, given = horizon or Settings.horizon, Settings(**job.given)
    logged = data_end(tables, target, None)
    end, last_day = (
        min(midnight(logged), until or midnight(logged)),
        min(logged, job.as_of or logged),
    )
    maturity = Maturity.of(players["start"], end, last_day, days, last.terms.timezone)
    fixed = (*given.fixed, *questions_run(job)[0].settings.fixed)
    split = split_of(tables, last, players, fixed, given.ignore_attribute)
    players = players.with_columns(
        stratum=split.stratum,
        score=scores_before(job, players, target, last.terms.outcome),
        cost=_costs(offers_sent(rounds, request.offers), players, horizon),
        is_finished=pl.col("start") + pl.duration(days=days) <= end,
    )
    has_revenue = not payments_stopped(tables.rows_per_day("payments"), end.date(), None)
    readout = Readout(
        players,
        most=math.inf if target.label.is_amount else 1,
        is_final=maturity.enough_time and bool(horizon),
        has_revenue=has_revenue or target.labeled_by[0][0] == "payments",
    )
    baseline = _baseline(list(readout.offered), request.baseline)
    holdout, offers, finished = readout.holdout(), readout.offers(), readout.players
    if not holdout:
        refuse_unused(["by"], "on a campaign with no holdout, whose effect cannot be measured")
    trial, outcome = readout.trial() if holdout else None, finished["outcome"].to_numpy()
    by, whole = segment_columns(job, finished, request.by, target), next(iter(holdout), None)
    revenue = trial.anytime(finished["revenue"].to_numpy()) if trial else None
    profit = whole.profit if whole else None
    result = CampaignResult(
        **vars(maturity),
        **_other_contacts(job, last.campaign, players, days),
        campaign=last.campaign,
        outcome=target.name,
        counted=target.words.positives,
        unit=target.label.unit,
        rounds=len(rounds),
        players=players.height,
        units=players["unit"].n_unique(),
        already_paying=int(players["paid_before"].sum()),
        horizon=horizon,
        baseline=baseline,
        groups=readout.groups(baseline),
        holdout=holdout,
        ratio_check=check_sizes(players.explode("groups").rename({"groups": "group"}), last),
        offers=offers,
        adjusted=trial.adjusted(outcome) if trial else None,
        anytime=Anytime(**vars(whole.anytime), revenue=revenue) if whole and revenue else None,
        spillover=spillover_among(job, finished, trial) if trial and not readout.is_early else None,
        arms=[row.group for row in offers or holdout[1:] * last.is_imported],
        compared_within=list(split.columns),
        profit=profit,
        verdict=profit.verdict if profit else "no_revenue" if whole else "no_holdout",
        segments=(trial.segments(outcome, by) if trial else []) if by else None,
    )
    verdict = "too_early" if readout.is_early else result.verdict
    verdict = "withheld" if split_faults(result) else verdict
    return replace(result, verdict=verdict, findings=findings(result))


def _costs(sent: pl.DataFrame, players: pl.DataFrame, horizon: int | None) -> pl.Series:
    """What each member's offers cost within their horizon. Null if any cost is not known."""
    over = pl.col("start").min().over("player_id") + pl.duration(days=horizon or 0)
    sent = sent.filter(pl.col("start") < over if horizon else True)
    costs = sent.group_by("player_id").agg(
        pl.when(~pl.col("cost").has_nulls()).then(pl.sum("cost"))
    )
    return players.select("player_id").join(costs, "player_id", "left", maintain_order="left")[
        "cost"
    ]


def _read_logs(
    job: Job, paths: Sequence[str], name: str, logs: ResponseLogs, members: pl.DataFrame
) -> pl.DataFrame:
    optional, as_of = {"time": TIME, "campaign": TEXT}, job.as_of
    reading = logs.map, logs.timezone, logs.encoding, job.workspace.tables.id_spelling
    rows = pl.concat(read_side_file(x, {"player_id": TEXT}, optional, *reading) for x in paths)
    kept = rows.filter(pl.col("campaign").fill_null(name) == name)
    kept = kept.join(members, on="player_id", how="semi").select("player_id", "time")
    if rows.height and kept.is_empty():
        raise DataError(
            f"No row of {', '.join(paths)} is of campaign {name} and one of its players. Check "
            "the ids and the campaign's name, or leave the file out."
        )
    until = local_midnight(as_of, logs.timezone) if as_of else midnight(date.max)
    return kept.filter((pl.col("time") < until).fill_null(True))


def _baseline(groups: Sequence[str], wanted: str | None) -> str | None:
    if wanted is not None and wanted not in groups:
        raise UsageError(
            f"--baseline: no group {wanted!r} got the offer. Choose from {', '.join(groups)}."
        )
    usual = [group for name in _BASELINES for group in groups if group.lower() == name]
    return wanted or ([*usual, *groups][0] if len(groups) > 1 else None)


def _other_contacts(job: Job, name: str, players: pl.DataFrame, days: int) -> Json:
    """How many had another campaign's offer before, and how many of the holdout had any since."""
    last = shift(job.as_of, -1) if job.as_of else date.max
    offers = read_contacts(job.workspace, last=last).filter(~pl.col("held_out")).drop("held_out")
    since = (pl.col("day") - pl.col("start").dt.date()).dt.total_days()
    contacts = offers.join(players, on="player_id").filter(pl.col("campaign") != name)
    before = contacts.filter(since < 0)
    during = contacts.filter("held_out", since.is_between(0, days, closed="left"))
    counts = {"contacted_before": before, "holdout_contacted": during}
    return {key: rows["player_id"].n_unique() for key, rows in counts.items()}
