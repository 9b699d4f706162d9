"""What the chain knows of the candidates at one cut-off, under a plain or an uplift target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl

from gamepay_cli.campaigns import MODEL, NO_SOCIAL
from gamepay_cli.campaigns.planning import Prospects, prospects_of
from gamepay_cli.campaigns.selection import ONLY_OFFER
from gamepay_cli.engine.campaign.gates import Backtest, find_backtest, uplift_backtest
from gamepay_cli.engine.campaign.worth import spend_if_swayed, spend_of_wanted
from gamepay_cli.engine.features import FEATURES
from gamepay_cli.engine.lists import meets
from gamepay_cli.engine.pipeline import Pipeline
from gamepay_cli.engine.scores import ListSummary, scores_without_social
from gamepay_cli.engine.stage import Output
from gamepay_cli.engine.table import pipeline_kind
from gamepay_cli.engine.uplift import UPLIFT_MODEL, UPLIFT_SCORES, UpliftPipeline, UpliftSummary
from gamepay_cli.errors import UsageError
from gamepay_cli.job import Job
from gamepay_cli.periods import shift
from gamepay_cli.settings import Settings
from gamepay_cli.tasks.labels import MONEY
from gamepay_cli.tasks.targets import Target
from gamepay_cli.uplift.experiment import Numbers


@dataclass(frozen=True)
class CampaignContext:
    """A task's list at one cut-off. Each result is an error to ask for unless it is fresh."""

    pipeline: Pipeline

    knows_effects = False
    """Whether a campaign has measured what an offer does to each player."""

    @staticmethod
    def of(job: Job) -> "CampaignContext":
        pipeline = pipeline_kind(job).for_reading(job)
        return _CONTEXTS[type(pipeline)](pipeline)

    @property
    def job(self) -> Job:
        return self.pipeline.job

    @property
    def settings(self) -> Settings:
        return self.pipeline.settings

    @property
    def as_of(self) -> date:
        return self.pipeline.as_of

    @property
    def outcome(self) -> Target:
        return self.pipeline.target

    @property
    def target(self) -> str:
        return self.pipeline.task.title

    @property
    def horizon(self) -> int:
        return self.settings.horizon

    @property
    def is_by_outcome_model(self) -> bool:
        """Whether `probability` is what `run --target OUTCOME` gives."""
        return self.target == self.outcome.name

    @cached_property
    def scored(self) -> Output[ListSummary]:
        """Whether offers have changed its labels is for a gate to say."""
        return self.pipeline.scores()

    def meets(self, scores: pl.DataFrame, where: Sequence[str]) -> pl.Series:
        return meets(self.pipeline, scores, where)

    @cached_property
    def scores(self) -> pl.DataFrame:
        return self.scored.stored.frame("scores")

    @property
    def model_label(self) -> str:
        return f"{self.scored.summary.model} {self.scored.summary.model_as_of}"

    def backtest(self) -> Backtest:
        return find_backtest(self.pipeline, self.as_of)

    def ranking(self, group: str) -> pl.Series:
        if group == MODEL:
            return self.scores["player_id"]
        if group == NO_SOCIAL:
            return scores_without_social(self.pipeline, self.as_of)["player_id"]
        rule = next(iter(self.outcome.rules.values()))
        columns = ["player_id", *set(rule.meta.root_names())]
        features = FEATURES.load_for(self.pipeline, self.as_of, self.scores["player_id"], columns)
        return features.sort(-rule, "player_id", nulls_last=True)["player_id"]

    def offers(self, named: Mapping[str, float]) -> dict[str, float]:
        """The offers that lists name, with their costs."""
        return dict(named)

    def prospects(self, offers: Mapping[str, float], lift: float = 0.0) -> Prospects:
        costs = offers or {ONLY_OFFER: 0.0}
        return prospects_of(self.scores, self.outcome, costs, self._values(list(costs)), lift)

    def valued(self, prospects: Prospects) -> Prospects:
        """The same, each worth what like players spent who had the wanted outcome."""
        if self.outcome.label.is_amount or not (prospects.values.any() and len(prospects.ids)):
            return prospects
        spend = spend_if_swayed(self.pipeline, self.as_of, prospects.ids)
        return prospects if spend is None else replace(prospects, worth=spend / prospects.values[0])

    def _values(self, offers: list[str]) -> Numbers:
        """What a player with the wanted outcome spent in the last horizon, on average."""
        if self.outcome.label.is_amount:
            return np.full(len(offers) + 1, float(self.outcome.label == MONEY))
        tables, start = self.job.workspace.tables, shift(self.as_of, -self.horizon)
        payers = tables.read("payments", start, self.as_of, ["player_id"])["player_id"]
        ids = pl.concat([self.scores["player_id"], payers]).unique()
        spent = spend_of_wanted(self.pipeline, start, ids)["spend"].sort().to_numpy()
        return np.full(len(offers) + 1, spent.mean() if len(spent) else 0.0)


@dataclass(frozen=True)
class UpliftContext(CampaignContext):
    pipeline: UpliftPipeline

    knows_effects = True

    @property
    def is_by_outcome_model(self) -> bool:
        return self.pipeline.has_prior

    @cached_property
    def model(self) -> UpliftSummary:
        return UPLIFT_MODEL.require(self.pipeline, self.as_of).summary

    @cached_property
    def tested(self) -> list[str]:
        return UPLIFT_SCORES.require(self.pipeline, self.as_of).summary.offers

    def backtest(self) -> Backtest:
        return uplift_backtest(self.model, self.outcome.is_wanted)

    def ranking(self, group: str) -> pl.Series:
        """The prior strategy is to rank by the outcome's own score."""
        if group == NO_SOCIAL:
            raise UsageError("An uplift target has no group no-social. Use model and prior.")
        score = pl.col(self.outcome.label.column)
        return self.scores.sort("rank" if group == MODEL else -score, "player_id")["player_id"]

    def offers(self, named: Mapping[str, float]) -> dict[str, float]:
        """Without --offer, those that were tested, at their costs then. A lone one has any name."""
        tested = self.tested
        if not named:
            costs = self.pipeline.costs(tested)
            return costs if len(tested) > 1 or any(costs.values()) else {}
        if not (set(named) <= set(tested) or len(named) == len(tested) == 1):
            raise UsageError(
                f"--offer: campaign {self.pipeline.campaign} tested {', '.join(tested)}, and says "
                "nothing of other offers. Test new ones under a plain --target."
            )
        return dict(named)

    def valued(self, prospects: Prospects) -> Prospects:
        return prospects

    def _values(self, offers: list[str]) -> Numbers:
        tested, values = self.tested, self.model.values
        each = (values[1 + tested.index(x)] if x in tested else values[1] for x in offers)
        return np.array([values[0], *each])


_CONTEXTS: dict[type[Pipeline], type[CampaignContext]] = {
    Pipeline: CampaignContext,
    UpliftPipeline: UpliftContext,
}
