"""`campaign policy`, and `campaign readout --all`: what every list obeys, and what all earned."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from itertools import takewhile

import numpy as np
import polars as pl

from gamepay_cli.campaigns.findings import profit_sentence
from gamepay_cli.campaigns.readout import Profit
from gamepay_cli.campaigns.selection import in_lasting_holdout
from gamepay_cli.campaigns.statistics import ALPHA, Effect, Trial
from gamepay_cli.conditions import Condition
from gamepay_cli.engine.campaign.exclusions import read_opt_outs
from gamepay_cli.engine.campaign.requests import PolicyChange
from gamepay_cli.engine.rounds import data_end, local_midnight, member_outcomes, offers_sent
from gamepay_cli.errors import DataError, StageError, UsageError
from gamepay_cli.job import Job
from gamepay_cli.periods import midnight, shift
from gamepay_cli.schemas import TEXT, TIME
from gamepay_cli.settings import Settings
from gamepay_cli.tasks.labels import Periods
from gamepay_cli.tasks.targets import FirstPurchase
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.campaigns import Policy, Round, read_policy, rounds_during
from gamepay_cli.workspace.filesystems import normalized
from gamepay_cli.workspace.manifests import Recipe
from gamepay_cli.workspace.tables import Tables
from gamepay_cli.workspace.workspace import Workspace


def changed(workspace: Workspace, change: PolicyChange) -> Policy:
    """The workspace's policy with some new rules, whose files are known from any folder."""
    policy = replace(read_policy(workspace), **change.rules)
    return replace(policy, exclude=tuple(map(normalized, policy.exclude)))


def set_policy(workspace: Workspace, change: PolicyChange) -> Policy:
    """Check and store the new rules, if there are any."""
    policy = changed(workspace, change)
    if not (change.rules or workspace.tables.all_parts or workspace.stages.find(layout.POLICY)):
        raise StageError(
            f"{workspace.storage.address} holds nothing yet. Name another workspace with -w."
        )
    for text in policy.where if change.where else ():
        Condition(text, [])
    for path in policy.exclude if change.exclude else ():
        read_opt_outs(path, policy.map, policy.encoding)
    if change.rules:
        workspace.save(Recipe(layout.POLICY, "gamepay campaign policy", {}, {}), policy, {})
    return policy


@dataclass(frozen=True)
class AllCampaigns:
    """Everyone else against the lasting holdout. Effects are totals, and not per player."""

    campaigns: list[str]
    first_start: date
    data_end: date
    players: int
    """Those who could get offers."""
    held_out: int
    offers: int
    new_payers: Effect
    profit: Profit
    verdict: str
    findings: list[str]


def read_out_all(job: Job, zone: str, costs: Mapping[str, float]) -> AllCampaigns:
    """From the first list since which there has always been a lasting holdout.

    If its share has changed, those who were in it for only a part of that time are on neither side.
    `costs` are those of one offer, by its campaign.
    """
    tables, target = job.workspace.tables, FirstPurchase()
    if not tables.parts("payments"):
        raise DataError("The workspace holds no payments. Load them with `gamepay ingest FILE`.")
    end = midnight(logged := data_end(tables, target, None))
    end = min(end, local_midnight(job.as_of, zone)) if job.as_of else end
    rounds = _rounds_since_holdout(job.workspace, end.date())
    names = sorted({x.campaign for x in rounds})
    for unknown in sorted(costs.keys() - set(names)):
        raise UsageError(f"--offer {unknown}: beside --all, name a campaign: {', '.join(names)}.")
    first, shares = layout.day_of(rounds[-1].recipe.name), [x.terms.lasting_holdout for x in rounds]
    ids = _everyone(tables, shift(end.date(), 1))
    held_out = in_lasting_holdout(ids, min(shares))
    is_compared = held_out | ~in_lasting_holdout(ids, max(shares))
    ids, held_out = ids.filter(is_compared), held_out[is_compared]
    members = ids.to_frame().with_columns(group=pl.lit(""), start=pl.lit(midnight(first), TIME))
    players = member_outcomes(tables, members, target, None, end)
    sent = pl.concat(offers_sent([x], _costs_of(x, costs)) for x in rounds)
    sent = sent.join(members, "player_id", "semi")
    cost = None if sent["cost"].has_nulls() else round(float(sent["cost"].to_numpy().sum()), 6)
    # If no earlier payer got an offer, all that they add is noise. Likewise those who were free.
    paid_before = players["paid_before"].to_numpy().astype(np.int64)
    is_reached = np.isin(
        paid_before, paid_before[ids.is_in(sent["player_id"].implode()).to_numpy()]
    )
    spent_before = Periods.alike(ids, shift(first, -Settings.window), first).net_spend(tables)
    trial = Trial(held_out, np.arange(len(ids)), spent_before * is_reached, paid_before)
    revenue = players["revenue"].to_numpy() * is_reached
    profit = Profit.of(trial, revenue, ~held_out, cost, ALPHA, is_final=False)
    rate = trial.compared(players["outcome"].to_numpy()).rate_difference()
    payers = Effect(
        rate.estimate * profit.players, (rate.low * profit.players, rate.high * profit.players)
    )
    if math.isnan(payers.effect):
        raise DataError(
            "Nobody who played is in the lasting holdout. Raise `campaign policy --holdout`."
        )
    effect, low, high = (f"{x:+z,.0f}" for x in (payers.effect, *payers.interval))
    findings = [profit_sentence("Sending offers", profit, is_final=False)]
    findings.append(f"New payers: {effect} ({low} to {high}, for one look).")
    if unpriced := sorted({x.campaign for x in rounds if not x.terms.offer_costs} - costs.keys()):
        flags = " ".join(f"--offer {name}=COST" for name in unpriced)
        findings.append(f"To see the profit, add what an offer costs for each player: {flags}.")
    return AllCampaigns(
        campaigns=names,
        first_start=first,
        data_end=min(logged, job.as_of or logged),
        players=profit.players,
        held_out=int(held_out.sum()),
        offers=sent.height,
        new_payers=payers,
        profit=profit,
        verdict=profit.verdict,
        findings=findings,
    )


def _costs_of(round_: Round, costs: Mapping[str, float]) -> dict[str, float]:
    """A campaign's stated cost, for each of a round's offers."""
    offers = round_.terms.offer_costs or [""]
    return {name: costs[round_.campaign] for name in offers if round_.campaign in costs}


def _rounds_since_holdout(workspace: Workspace, end: date) -> list[Round]:
    """The selected rounds before a date, newest first, as far as they kept a lasting holdout."""
    every = (
        x
        for x in rounds_during(workspace, date.min, end, workspace.stages.find)
        if not x.is_imported
    )
    newest = sorted(every, key=lambda x: (layout.day_of(x.recipe.name), x.terms.lasting_holdout))[
        ::-1
    ]
    if rounds := list(takewhile(lambda x: x.terms.lasting_holdout, newest)):
        return rounds
    raise StageError(
        f"No list before {end} kept a lasting holdout, so there is nobody to compare with. Set one "
        "with `gamepay campaign policy --holdout 0.1`, and read out once later lists have had time."
    )


def _everyone(tables: Tables, end: date) -> pl.Series:
    """Sorted, all who showed in the logs before `end`. No offer is what first made them show."""
    seen, distinct = pl.Series("player_id", [], TEXT), 0
    for table in ("events", "matches", "payments"):
        for piece in tables.pieces(table, date.min, end, ["player_id"]):
            if len(seen.append(piece["player_id"].unique())) > 2 * distinct:
                distinct = len(seen := seen.unique())
    return seen.unique().sort()
