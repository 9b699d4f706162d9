"""A campaign as an experiment: which outcome it is about, and its members' arms and features."""

import shlex
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Self

import polars as pl

from gamepay_cli.engine import rounds
from gamepay_cli.engine.features import FEATURES
from gamepay_cli.engine.question import Question, asked
from gamepay_cli.engine.rounds import data_end, member_outcomes, rows_before_start
from gamepay_cli.errors import DataError
from gamepay_cli.features.groups import made_from, stored_name
from gamepay_cli.job import Job
from gamepay_cli.periods import days_in_window, midnight, shift
from gamepay_cli.plurals import counted
from gamepay_cli.progress import track
from gamepay_cli.results import Json
from gamepay_cli.settings import Settings, as_flags
from gamepay_cli.tasks.targets import target_named
from gamepay_cli.tasks.task import EVERYONE, Uplift, campaign_of
from gamepay_cli.uplift.experiment import PRIOR, Experiment
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.campaigns import Round
from gamepay_cli.workspace.manifests import Recipe
from gamepay_cli.workspace.tables import fingerprint
from gamepay_cli.workspace.workspace import Workspace

_DAILY_CUTOFFS = 28
_KEPT_APART = (*FEATURES.all_used, "horizon", "seen", "seed", "ignore_attribute")
"""The settings that an uplift keeps for itself. Any other is its outcome's."""


@dataclass(frozen=True)
class UpliftQuestion(Question):
    """Its job and its settings name the outcome as the target."""

    campaign: str
    rounds: list[Round]
    usual: Settings
    """The outcome's own settings."""
    named: Json
    """Those that the user has named for this uplift, now or before."""

    @classmethod
    def of(cls, job: Job) -> Self:
        """The outcome and settings not named are those of last time, or else the campaign's."""
        campaign = campaign_of(Settings(**job.given))
        found = rounds.require_rounds(job.workspace, campaign)
        past = {
            x["outcome"]: x["named"]
            for x in uplifts_asked(job.workspace)
            if x["campaign"] == campaign
        }
        outcome = job.outcome or [found[-1].terms.outcome, *past][-1]
        outcome = target_named(outcome, "--outcome").name
        named = past.get(outcome, {}) | Settings(**job.given).picked(job.given.keys() & _KEPT_APART)
        given = {name: value for name, value in job.given.items() if name not in _KEPT_APART}
        job = replace(job, given=given | {"target": outcome}, outcome=None)
        usual = asked(job, "evaluation").settings
        # An attribute that the outcome's model may not use stays out here too.
        ignored = [*usual.ignore_attribute, *named.get("ignore_attribute", ())]
        horizon = named.get("horizon", found[-1].terms.horizon) or usual.horizon
        settings = replace(usual, **{**named, "ignore_attribute": ignored, "horizon": horizon})
        return cls(job, settings, campaign, found, usual, named)

    @cached_property
    def task(self) -> Uplift:
        return Uplift(target_named(self.settings.target), self.campaign)

    def remember(self, stage: str) -> None:
        key = {"campaign": self.campaign, "outcome": self.target.name}
        others = [x for x in uplifts_asked(self.workspace) if not key.items() <= x.items()]
        self.workspace.remember_settings({"uplift": [*others, key | {"named": self.named}]})

    @property
    def horizon(self) -> int | None:
        """None for an import with no limit."""
        days: int | None = self.named.get("horizon", self.rounds[-1].terms.horizon)
        return days

    @property
    def for_features(self) -> Question:
        """The outcome's own snapshots if they fit, or else the shared table of everyone."""
        names, outcome = FEATURES.all_used, self.under(self.settings)
        is_alike = self.settings.picked(names) == self.usual.picked(names)
        fits = is_alike and not outcome.task.shares_features
        return outcome if fits else self.under(replace(self.settings, target=EVERYONE))

    @property
    def has_prior(self) -> bool:
        """Whether the members were scored as the outcome's model scores today's players.

        If not, they teach the chance without an offer too.
        """
        alike = (rounds.scored_for(x) == (self.target.name, self.horizon) for x in self.rounds)
        return self.settings == self.usual and all(alike)

    @property
    def flags(self) -> str:
        """Those that name it on the command line, each after a space."""
        return f" --target {self.task.name} --outcome {shlex.quote(self.target.name)}"

    def command_at(self, as_of: date) -> str:
        return f"gamepay run{self.flags}{as_flags(self.named)} --as-of {as_of}"

    def costs(self, offers: list[str]) -> dict[str, float]:
        """What each offer cost in the campaign's last round, or 0 if that was never said."""
        stated = self.rounds[-1].terms.offer_costs
        return {name: stated.get(name, 0.0) for name in offers}

    def folder(self, inner: str) -> str:
        return f"{layout.uplift(self.campaign, self.target.name)}/{inner}"

    def place(self, inner: str, day: date, stage: str) -> str:
        return layout.dated(self.folder(inner), day, stage)

    @cached_property
    def entries(self) -> pl.DataFrame:
        return rounds.entries(self.tables, self.rounds, self.target)

    def finished(self, as_of: date) -> tuple[pl.DataFrame, date]:
        """The members whose outcome is known at a cut-off, and the first cut-off when all were."""
        tables = self.tables
        end = min(tables.span().end, data_end(tables, self.target, as_of))
        over = pl.col("start") + pl.duration(days=self.horizon or 0, microseconds=not self.horizon)
        members = self.entries.filter(over <= midnight(end))
        if members.is_empty():
            raise DataError(self._too_early(end))
        if not self.horizon:
            return members, end
        last = members.select((over - pl.duration(microseconds=1)).max().dt.date()).item()
        return members, shift(last, 1)

    def _too_early(self, end: date) -> str:
        if self.entries.is_empty():
            return f"Campaign {self.campaign} has no players to learn from."
        first, days = self.entries["start"].dt.date().sort()[0], self.horizon or 1
        return (
            f"Campaign {self.campaign} began on {first}, and none of its players has had their "
            f"{counted(days, 'day')} by {end}. Load the logs up to {shift(first, days)}, or name "
            "a shorter --horizon."
        )


def uplifts_asked(workspace: Workspace) -> list[Json]:
    """Each campaign and outcome that was run, with the settings named for it, oldest first."""
    return list(workspace.last_settings().get("uplift", ()))


def finished_players(question: UpliftQuestion, as_of: date) -> pl.DataFrame:
    """`member_outcomes` and `stratum` of those past their horizon who could have the outcome."""
    from gamepay_cli.engine.split import check_sizes, split_of

    (members, end), tables = question.finished(as_of), question.tables
    players = member_outcomes(tables, members, question.target, question.horizon, midnight(end))
    last = question.rounds[-1]
    # Shares of 1 each stand for none given, and then any split may have been the plan.
    is_planned = last.is_imported and set(last.terms.shares.values()) != {1}
    if is_planned and (sizes := check_sizes(question.entries, last)) and not sizes.passed:
        raise DataError(
            f"The groups of campaign {question.campaign} are not the size that --share planned, so "
            "players may be missing from one. Import the whole assignment again with --force."
        )
    players = players.filter(~pl.col("paid_before")) if question.target.excludes_payers else players
    if players.is_empty():
        raise DataError(
            f"All players of campaign {question.campaign} had paid before. Check --outcome."
        )
    ignored = question.named.get("ignore_attribute", ())
    split = split_of(tables, last, players, question.settings.fixed, ignored)
    return players.with_columns(stratum=split.stratum)


def feature_recipes(question: UpliftQuestion, as_of: date) -> dict[date, Recipe]:
    """A stage for each day on which members began, so that `prune` may remove its snapshot."""
    workspace, made = question.workspace, {}
    members = question.finished(as_of)[0].with_columns(_cutoff(question))
    for (day,), starting in members.sort("cutoff", "player_id").group_by(
        "cutoff", maintain_order=True
    ):
        source = FEATURES.recipe(question.for_features, day)
        last = shift(starting["start"].dt.date().sort()[-1], 1)
        inputs = {
            **source.later_inputs,
            "features": source.fingerprint,
            "players": fingerprint(workspace.tables.parts("players", day, last)),
            "members": rounds.digest(starting["player_id", "start"]),
        }
        settings = {"outcome": question.settings.target}
        place, command = question.place(layout.MEMBERS, day, "features"), question.command_at(as_of)
        made[day] = Recipe(place, command, settings, inputs, source.revision)
    return made


def load_experiment(question: UpliftQuestion, as_of: date) -> tuple[Experiment, pl.DataFrame]:
    """The experiment, and `finished_players` in the same order."""
    from gamepay_cli.campaigns.selection import arms_of, numbered

    players, offers, arm, chances = arms_of(
        finished_players(question, as_of), question.rounds[-1].is_imported
    )
    if not (offers and (arm == 0).any()):
        raise DataError(
            f"Campaign {question.campaign} has no {'holdout' if offers else 'offered players'} to "
            "compare with, so whom its offer sways cannot be known. Give a new one --holdout, or "
            "import this one with --holdout-group."
        )
    features = (
        players["player_id"]
        .to_frame()
        .join(_features(question, as_of), "player_id", "left", maintain_order="left")
    )
    ignored = {"player_id"}.union(*map(made_from, question.settings.ignore_attribute))
    # The ids stay, emptied, so that the frame keeps its height if it has no other column.
    kept = [name for name in features.columns if name not in ignored]
    features = features.select(pl.repeat(None, pl.len()).alias("player_id"), *kept)
    if question.has_prior:
        features = features.with_columns(players[question.target.label.column].alias(PRIOR))
    target, drawn = question.target, (arm, chances, players["outcome"].to_numpy())
    kind = target.label.is_amount, target.direction
    return Experiment(features, offers, *drawn, numbered(players["unit"]), *kind), players


def _cutoff(question: UpliftQuestion) -> pl.Expr:
    """A member's first day. An import that goes on for many days has later ones by the week."""
    day, days = pl.col("start").dt.date(), question.entries["start"].dt.date().unique().sort()
    if not question.rounds[-1].is_imported:
        return day.alias("cutoff")
    last = days.head(_DAILY_CUTOFFS)[-1]
    week = last + pl.duration(days=(day - last).dt.total_days() // 7 * 7)
    return pl.when(day <= last).then(day).otherwise(week).alias("cutoff")


def _features(question: UpliftQuestion, as_of: date) -> pl.DataFrame:
    job, frames = question.job, []
    members = question.finished(as_of)[0].with_columns(_cutoff(question)).unique("player_id")
    due = feature_recipes(question, as_of)
    for day, recipe in track(due.items(), "Members' features", len(due)):
        if (state := job.workspace.stages.state(recipe)).status != "fresh" or not state.stored:
            rows = _features_before(question, day, members.filter(cutoff=day).sort("player_id"))
            frames.append(job.workspace.save(recipe, {}, {"features": rows}).frame("features"))
        else:
            frames.append(state.stored.frame("features"))
    return pl.concat(frames, how="diagonal_relaxed")


def _features_before(question: UpliftQuestion, day: date, members: pl.DataFrame) -> pl.DataFrame:
    """A member who was no candidate then, as one who had not yet played, has attributes only."""
    from gamepay_cli.features.attributes import typed_attributes

    job, known = question.job, members["player_id"].clear().to_frame()
    if days_in_window(job.workspace.tables.logged_days(), day, question.settings.window):
        known = FEATURES.at(question.for_features, day).join(members, "player_id", "semi")
    others = members.join(known, "player_id", "anti", maintain_order="left")
    rows = rows_before_start(job.workspace.tables.read("players"), others)
    columns = typed_attributes(rows, others["player_id"], day, question.settings.fixed).columns
    stated = pl.DataFrame([others["player_id"], *(x.alias(stored_name(x.name)) for x in columns)])
    if known.width > 1:
        # A column that may tell the candidates' future may tell that of the others too.
        stated = stated.select(name for name in stated.columns if name in known)
    return pl.concat([known, stated], how="diagonal_relaxed")
