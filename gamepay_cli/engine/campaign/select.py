"""`campaign select`: tonight's offer list, and the record that makes a fair test of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date

import polars as pl

from gamepay_cli.campaigns.planning import Expectation, expectation
from gamepay_cli.campaigns.selection import (
    Detectable,
    apply_exclusions,
    detectable_effects,
    offer_list,
)
from gamepay_cli.engine import rounds, run
from gamepay_cli.engine.campaign.before_the_draw import counting_friends
from gamepay_cli.engine.campaign.context import CampaignContext
from gamepay_cli.engine.campaign.exclusions import (
    eligible_players,
    opt_out_faults,
    opt_outs,
    standing,
)
from gamepay_cli.engine.campaign.gates import Backtest, check_data, check_model, enforce
from gamepay_cli.engine.campaign.members import (
    UNKNOWN_CORRELATION,
    draw_members,
    friend_correlation,
)
from gamepay_cli.engine.campaign.requests import Design, SelectRequest, lasting_flags
from gamepay_cli.engine.features import FEATURES
from gamepay_cli.engine.rounds import first_entries
from gamepay_cli.engine.table import pipeline_kind
from gamepay_cli.errors import GateError, StageError, UsageError
from gamepay_cli.job import Job
from gamepay_cli.periods import today
from gamepay_cli.plurals import counted
from gamepay_cli.progress import log
from gamepay_cli.results import FLATTENED, Json, jsonable, parsed
from gamepay_cli.settings import Settings, as_flags
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.campaigns import Round, read_policy, rounds_during
from gamepay_cli.workspace.manifests import Recipe


@dataclass(frozen=True)
class RoundSummary:
    campaign: str
    target: str
    outcome: str
    as_of: date
    model: str
    horizon: int
    candidates: int
    excluded: dict[str, int]
    eligible: int
    counts: rounds.MemberCounts = field(metadata=FLATTENED)
    withdrawn: dict[str, int]
    offer_costs: dict[str, float]
    expected: Expectation | None
    nights: int
    detectable: list[Detectable]
    """With the players of all nights so far."""
    gates: dict[str, str]
    backtest: Backtest
    drawn_on: date | None
    exclude_ids: dict[str, int]
    """The length of each `--exclude` file."""


@dataclass(frozen=True)
class Selection:
    """A round, and its list. `recipe` is None if the round is already stored."""

    recipe: Recipe | None
    summary: RoundSummary
    members: pl.DataFrame
    offers: pl.DataFrame


def select(job: Job, request: SelectRequest, dry_run: bool = False) -> Selection:
    """Pass the gates and choose, or find the choice already made. No contact is recorded yet."""
    can_refit, gates = FEATURES.name in pipeline_kind(job).stages, request.gates
    context = CampaignContext.of(run.as_stored(job) if can_refit else job)
    same, others = _existing(context, request)
    faults = check_data(
        gates, job.workspace.tables, context.outcome, context.as_of, bool(job.as_of)
    )
    asked = _asked(job, context, request)
    if same and not job.force:
        if asked.items() <= same.settings.items():
            return _again(context, request, same, faults)
        if not dry_run:
            raise GateError(
                f"Campaign {request.name} already has a list for {context.as_of}, made with other "
                "flags. If it was not sent, add --force to replace it. Otherwise use a new name."
            )
    try:
        context = _refitted(job, context, dry_run) if can_refit else context
        recipe = _recipe(context, request.name, asked)
    except StageError:
        # Bad data is worth mending before the chain is run on it.
        enforce(gates, faults)
        raise
    backtest, last = context.backtest(), [same] if same else others
    faults |= check_model(gates, backtest) | _opt_out_fault(context, request, last, context.scores)
    faults["backtest"] = faults["backtest"] or context.pipeline.offers_fault()
    members, summary = _choose(context, request, others, enforce(gates, faults), backtest)
    return Selection(recipe, summary, members, offer_list(members, context.outcome.label.column))


def _refitted(job: Job, context: CampaignContext, dry_run: bool) -> CampaignContext:
    """The context, with a model that obeys `--ignore-attribute`, `--fixed` and `--quiet-days`."""
    if not (added := run.additions(job, context.pipeline, context.as_of)):
        return context
    if dry_run:
        raise StageError(
            f"The model was not trained with{as_flags(added)}, and a dry run fits none. Leave out "
            "--dry-run, or first give the same flag to `gamepay run`."
        )
    run.refit(job, context.pipeline)
    return CampaignContext.of(context.job)


def _opt_out_fault(
    context: CampaignContext,
    request: SelectRequest,
    earlier: Sequence[Round],
    players: pl.DataFrame,
) -> dict[str, str | None]:
    """A file is set against its length in the campaign's last round, or the policy's in any."""
    workspace, before = context.job.workspace, earlier[-1].terms.exclude_ids if earlier else {}
    if paths := read_policy(workspace).exclude:
        every = rounds_during(workspace, date.min, date.max, workspace.stages.find)
        dated = sorted(every, key=lambda x: layout.round_of(x.recipe.name)[1])
        before = before | {
            x: n for one in dated for x, n in one.terms.exclude_ids.items() if x in paths
        }
    files, ids = opt_outs(context.job, request.exclusions), players["player_id"]
    fault = " ".join(opt_out_faults(workspace, files, before, ids))
    return {"exclude": f"{fault} Check its export."} if fault else {}


def _existing(context: CampaignContext, request: SelectRequest) -> tuple[Round | None, list[Round]]:
    """The campaign's round for this cut-off, and its others, whose design must still hold."""
    name = request.name
    found = {x.recipe.name: x for x in rounds.find_rounds(context.job.workspace, name)}
    if any(x.is_imported for x in found.values()):
        raise UsageError(f"Campaign {name} was imported. Choose another name.")
    same = found.pop(layout.members(name, context.as_of), None)
    for other in found.values():
        before = lasting_flags(other.settings)
        if before != lasting_flags(request.design.stated):
            raise _changed(name, before)
        if other.terms.outcome != context.settings.target:
            raise _changed(name, f"--target {other.terms.target}")
    return same, list(found.values())


def _changed(name: str, flags: str) -> UsageError:
    return UsageError(
        f"Campaign {name} began with {flags}, and a test cannot change its design midway. Give "
        "those flags, or choose another name."
    )


def _asked(job: Job, context: CampaignContext, request: SelectRequest) -> Json:
    """The flags that decide who is on the list."""
    rules = {
        name: getattr(request.exclusions, name)
        for name in ("exclude", "where", "cooldown", "overlap")
    }
    question = {"target": context.target, "outcome": context.settings.target}
    lists = Settings(**job.given).picked({"ignore_attribute", *(job.given.keys() & run.DECLARED)})
    return dict(jsonable(request.design.stated | rules | question | lists))


def _recipe(context: CampaignContext, name: str, asked: Json) -> Recipe:
    terms = {"horizon": context.horizon, "by_outcome_model": context.is_by_outcome_model}
    return Recipe(
        layout.members(name, context.as_of),
        f"gamepay campaign select {name} --as-of {context.as_of} --force ...",
        asked | terms | {"lasting_holdout": read_policy(context.job.workspace).holdout},
        {"scores": context.scored.stored.recipe.fingerprint},
    )


def _again(
    context: CampaignContext, request: SelectRequest, stored: Round, faults: dict[str, str | None]
) -> Selection:
    """The stored list, less those whom a standing rule now excludes. Nobody takes their places."""
    members, summary = stored.frame("members"), parsed(RoundSummary, stored.summary)
    drawn, faults = (
        summary.drawn_on or today(),
        faults | check_model(request.gates, summary.backtest),
    )
    gates = enforce(request.gates, faults | _opt_out_fault(context, request, [stored], members))
    if drawn != today() and not context.job.as_of:
        raise GateError(
            f"No list was written. The logs have not grown since this one was drawn on {drawn}, "
            f"so it would be sent twice. Load new logs, or add --as-of {context.as_of} to get it."
        )
    log.info("This list was already made for %s. Do not send it twice.", summary.as_of)
    offers = offer_list(members, context.outcome.label.column)
    scores = context.pipeline.newest()[1].stored.frame("scores")
    scores = offers.select("player_id").join(scores, "player_id", "left", maintain_order="left")
    reasons = standing(request.exclusions, context, scores)
    kept, withdrawn = apply_exclusions(offers["player_id"], reasons)
    counts = replace(summary.counts, listed=len(kept))
    summary = replace(summary, counts=counts, withdrawn=withdrawn, gates=gates)
    offers = offers.filter(pl.col("player_id").is_in(kept.implode()))
    return Selection(None, summary, members, offers)


def _choose(
    context: CampaignContext,
    request: SelectRequest,
    others: Sequence[Round],
    gates: dict[str, str],
    backtest: Backtest,
) -> tuple[pl.DataFrame, RoundSummary]:
    design, offers = request.design, context.offers(request.design.offers)
    for before in (list(other.terms.offer_costs) for other in others):
        if before != list(offers):
            raise _changed(
                request.name, " ".join(f"--offer {x}=COST" for x in before) or "no --offer"
            )
    eligible, excluded = eligible_players(context, request.name, request.exclusions)
    prospects = context.prospects(offers).among(eligible)
    prospects = counting_friends(context, prospects) if design.count_friends else prospects
    members = draw_members(context, design, prospects, others)
    counts = rounds.count_members(members)
    listed = members.filter(~pl.col("held_out")).unique("player_id", maintain_order=True)
    prospects = context.valued(prospects.among(listed["player_id"]))
    expected = expectation(prospects, listed, list(offers), context.knows_effects)
    if expected.gain and expected.gain.extra_payers <= 0 < counts.listed:
        fault = "The offer is not expected to help with this list. See `gamepay campaign plan`."
        gates = gates | enforce(request.gates, {"backtest": fault})
    _note(design, len(eligible), counts)
    so_far = pl.concat(
        [*([rounds.read_members(others)] if others else []), members], how="diagonal_relaxed"
    )
    measured = friend_correlation(context) if design.holdout_by == "friends" else 0.0
    correlation = UNKNOWN_CORRELATION if measured is None else measured
    files = opt_outs(context.job, request.exclusions)
    return members, RoundSummary(
        campaign=request.name,
        target=context.target,
        outcome=context.settings.target,
        as_of=context.as_of,
        model=context.model_label,
        horizon=context.horizon,
        candidates=context.scores.height,
        excluded=excluded,
        eligible=len(eligible),
        counts=counts,
        withdrawn={"payers": 0, "exclude": 0},
        offer_costs=offers,
        expected=expected,
        nights=len(others) + 1,
        detectable=detectable_effects(
            first_entries(so_far), context.outcome.is_wanted, correlation
        ),
        gates=gates,
        backtest=backtest,
        drawn_on=today(),
        exclude_ids={path: len(ids) for path, ids in files.items()},
    )


def _note(design: Design, eligible: int, counts: rounds.MemberCounts) -> None:
    if design.budget is None and eligible < max(size or 0 for size in design.groups.values()):
        log.info(
            "Only %s eligible, fewer than asked for.", counted(eligible, "player is", "players are")
        )
    if design.holdout and counts.selected and not (counts.held_out and counts.listed):
        log.info("All %s units fell on one side of the holdout's draw.", counts.units)
