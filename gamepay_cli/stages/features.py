"""`gamepay features`: one row per candidate at a cut-off."""

from dataclasses import dataclass, field, fields, replace
from datetime import date
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from gamepay_cli.errors import DataError
from gamepay_cli.periods import days_in_window, midnight, shift
from gamepay_cli.pipeline import recipes
from gamepay_cli.pipeline.inheritance import settings_for
from gamepay_cli.pipeline.job import Job
from gamepay_cli.pipeline.label_checks import hidden_payers, unused_rows
from gamepay_cli.pipeline.plan import least_window
from gamepay_cli.plurals import counted
from gamepay_cli.progress import log, step
from gamepay_cli.results import FLATTENED
from gamepay_cli.schemas import IS_PURCHASE, distinct_payments
from gamepay_cli.settings import Settings
from gamepay_cli.stages import build_graph, chain
from gamepay_cli.targets.newcomers import is_newcomer
from gamepay_cli.workspace.manifests import Recipe, Stored
from gamepay_cli.workspace.tables import Tables

if TYPE_CHECKING:
    from gamepay_cli.features.game import Game


@dataclass(frozen=True)
class GameFacts:
    active_players: int
    payers: int
    changing_columns: dict[str, str]
    warnings: list[str]


@dataclass(frozen=True)
class FeaturesSummary:
    as_of: date
    facts: GameFacts = field(metadata=FLATTENED)
    candidates: int
    columns: dict[str, list[str]]


def run(job: Job) -> chain.StageResult:
    """The shared table holds everyone, so a target's own candidates are counted afresh."""
    from gamepay_cli.stages.snapshot import load_features

    result = chain.run_stage(job, "features")
    if job.uplift is not None or (settings := settings_for(job, "features")).is_main:
        return result
    for made in result.cutoffs:
        day = date.fromisoformat(made.summary["as_of"])
        made.summary["candidates"] = len(load_features(job.workspace, settings, day, ["player_id"]))
    return result


def known_at(
    job: Job, settings: Settings, as_of: date, stored_graph: Stored | None = None
) -> "Game":
    """Everything that features may be made from. Every read here ends at the cut-off."""
    from gamepay_cli.features.behavior import with_stated_levels
    from gamepay_cli.features.game import Game
    from gamepay_cli.graph.numbering import positions
    from gamepay_cli.stages.activity import active_players
    from gamepay_cli.stages.snapshot import read_graph

    tables, start = job.workspace.tables, midnight(shift(as_of, -settings.window))
    brief = bool(settings.newcomers)
    payments = distinct_payments(tables.read("payments", end=as_of))
    buyers = payments.filter(IS_PURCHASE, pl.col("time") >= start)["player_id"]
    # Behaviour comes first, so that the graph is not held while that is worked out.
    active, events = active_players(job, settings, as_of, buyers, brief)
    if stored_graph:
        network, nodes = read_graph(stored_graph), stored_graph.frame("nodes")
    else:
        built = build_graph.compute(tables, settings, as_of)
        network, nodes = built.network, built.nodes
    ties = network.graph
    if settings.relation != "coplay":
        coplay = build_graph.compute(tables, replace(settings, relation="coplay"), as_of)
        nodes, ties = coplay.nodes, network.weighed_by(coplay.network)
    rows = positions(nodes["player_id"], active["player_id"])
    played = np.zeros(active.height + 1, np.int32)
    played[rows] = nodes["matches_played"].to_numpy()
    active = active.with_columns(matches_played=played[:-1])
    players = tables.read("players", end=as_of)

    def read(
        table: str, start: date | None = None, columns: list[str] | None = None
    ) -> pl.DataFrame:
        return tables.read(table, start, as_of, columns)

    active = with_stated_levels(active, players)
    return Game(as_of, settings, read, active, events, players, payments, network, ties, brief)


def build(job: Job, settings: Settings, as_of: date, recipe: Recipe) -> Stored:
    """The main target stores its candidates. The others share a table of everyone."""
    workspace, graph = job.workspace, None
    if settings.is_main:
        graph = workspace.stages.require(recipes.graph(workspace, settings, as_of))
    _check_coverage(workspace.tables, settings, as_of)
    if not (settings.is_main or settings.newcomers):
        chain.ensure(replace(job, force=False), "graph", settings, as_of)
        graph = workspace.stages.require(recipes.graph(workspace, settings, as_of))
    with step(f"Features at {as_of}"):
        table, summary = compute(job, settings, as_of, graph)
        if settings.is_main:
            for warning in hidden_payers(workspace.tables, as_of, table["player_id"]):
                log.warning("%s", warning)
        for warning in unused_rows(workspace.tables, as_of, table["player_id"]):
            log.warning("%s", warning)
        return workspace.save(recipe, summary, {"features": table})


def compute(
    job: Job, settings: Settings, as_of: date, graph: Stored | None = None
) -> tuple[pl.DataFrame, FeaturesSummary]:
    from gamepay_cli.features.groups import GROUPS, in_groups
    from gamepay_cli.features.table import never_paid

    table, facts = _everyone(job, settings, as_of, graph)
    if settings.is_main:
        table = never_paid(table)
    if settings.newcomers:
        logged = (as_of - job.workspace.tables.span().start).days
        table = table.filter(is_newcomer(settings.newcomers, logged))
    columns: dict[str, list[str]] = {group: in_groups(table.columns, group) for group in GROUPS}
    return table, FeaturesSummary(as_of, facts, table.height, columns)


def _everyone(
    job: Job, settings: Settings, as_of: date, graph: Stored | None
) -> tuple[pl.DataFrame, GameFacts]:
    """The main target takes the table that the others share, if that is there."""
    from gamepay_cli.features.snapshot_columns import changing_columns
    from gamepay_cli.features.table import feature_table

    if settings.is_main and not job.force:
        shared = recipes.features(job.workspace, replace(settings, target="purchase"), as_of)
        state = job.workspace.stages.state(shared)
        if state.status == "fresh" and state.stored:
            stated = (state.stored.summary[fact.name] for fact in fields(GameFacts))
            return state.stored.frame("features"), GameFacts(*stated)
    game = known_at(job, settings, as_of, graph)
    if not game.is_brief:
        _ = game.communities  # This starts the longest step.
    warnings = [
        f"The `players` column {name} holds dates after a cut-off, so it changes over time "
        "and would tell the future. It is left out there."
        for name in game.attributes.left_out
    ]
    counts = int((game.active["login_days"] > 0).sum()), game.payers.height
    facts = GameFacts(*counts, changing_columns(game), warnings)
    return feature_table(game), facts


def _check_coverage(tables: Tables, settings: Settings, as_of: date) -> None:
    span, start = tables.span(), shift(as_of, -settings.window)
    logs = f"the logs cover {span.start} to {shift(span.end, -1)}"
    if not days_in_window(tables.logged_days(), as_of, settings.window):
        raise DataError(
            f"Nobody played in the {counted(settings.window, 'day')} before {as_of}: {logs}. "
            "Choose another --as-of, or a longer --window."
        )
    # Other targets also store the earlier cut-offs that they pool, which nobody asked for.
    least = shift(as_of, -least_window(settings))
    if least < span.start or as_of > span.end:
        log.warning("The window from %s to %s is not full: %s.", start, shift(as_of, -1), logs)
