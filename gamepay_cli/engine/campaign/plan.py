"""`campaign plan`: what lists of each size would bring. Nothing is sent or recorded."""

from dataclasses import dataclass, field
from datetime import date

from gamepay_cli.campaigns.planning import Forecasts, ListForecast
from gamepay_cli.campaigns.selection import design_effect
from gamepay_cli.engine.campaign.before_the_draw import counting_friends
from gamepay_cli.engine.campaign.context import CampaignContext
from gamepay_cli.engine.campaign.exclusions import eligible_players
from gamepay_cli.engine.campaign.members import (
    SAMPLED,
    UNKNOWN_CORRELATION,
    circles_among,
    friend_correlation,
)
from gamepay_cli.engine.campaign.requests import PlanRequest
from gamepay_cli.errors import UsageError
from gamepay_cli.job import Job
from gamepay_cli.results import FLATTENED

ASSUMED_LIFT = 0.2


@dataclass(frozen=True)
class PlannedList:
    forecast: ListForecast = field(metadata=FLATTENED)
    nights: int | None
    """For a test of so many new players a night. None if a year would not do."""


@dataclass(frozen=True)
class CampaignPlan:
    target: str
    outcome: str
    as_of: date
    horizon: int
    eligible: int
    excluded: dict[str, int]
    offers: dict[str, float]
    holdout: float
    assumed_lift: float | None
    """None where a campaign has measured the effect."""
    revenue_per_payer: float
    friend_correlation: float | None
    """How much the outcomes of two players in one circle agreed. None if that is not known."""
    sizes: list[PlannedList]
    best: PlannedList
    """The list that leaves most revenue after its cost, within --top and --budget."""
    asked: PlannedList | None
    """The list that `select` would make with --top and --budget."""


def run(job: Job, request: PlanRequest) -> CampaignPlan:
    context = CampaignContext.of(job)
    if context.knows_effects and request.lift is not None:
        raise UsageError("--lift is a guess at the effect, which an uplift target has measured.")
    context.pipeline.sound_scores()
    lift = None if context.knows_effects else request.lift or ASSUMED_LIFT
    offers = context.offers(request.offers)
    eligible, excluded = eligible_players(context, request.name, request.exclusions)
    prospects = context.valued(context.prospects(offers, lift or 0).among(eligible))
    prospects = counting_friends(context, prospects) if request.count_friends else prospects
    forecasts = Forecasts.of_lists(prospects, request.budget, is_matched=lift is None)
    most = min(request.top or forecasts.players, forecasts.affordable(request.budget))
    is_asked = request.top or request.budget is not None

    measured = friend_correlation(context)

    def planned(size: int) -> PlannedList:
        inflation = 1.0
        if size and request.holdout_by == "friends":
            circles = circles_among(
                context, prospects.ids.head(min(size, SAMPLED)).sort(), context.as_of
            )
            correlation = UNKNOWN_CORRELATION if measured is None else measured
            inflation = design_effect(circles["circle"], correlation)
        nights = forecasts.nights(size, request.holdout, context.settings.window, inflation)
        return PlannedList(forecasts.of(size), nights)

    return CampaignPlan(
        target=context.target,
        outcome=context.settings.target,
        as_of=context.as_of,
        horizon=context.horizon,
        eligible=len(eligible),
        excluded=excluded,
        offers=offers,
        holdout=request.holdout,
        assumed_lift=lift,
        revenue_per_payer=float(prospects.values[0]),
        friend_correlation=measured,
        sizes=[planned(size) for size in forecasts.round_sizes()],
        best=planned(forecasts.best(most)),
        asked=planned(most) if is_asked else None,
    )
