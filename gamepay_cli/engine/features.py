"""One row of features per candidate at a cut-off."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cache, partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from gamepay_cli.engine import graph
from gamepay_cli.engine.graph import GRAPH
from gamepay_cli.engine.id_checks import require_matching_ids
from gamepay_cli.engine.question import Question
from gamepay_cli.engine.snapshots import TIE_TABLES, is_snapshot, is_withheld, parts_at, rows_at
from gamepay_cli.engine.stage import Fingerprints, SharedStage
from gamepay_cli.errors import DataError, UsageError
from gamepay_cli.features.blocks import tables_read
from gamepay_cli.features.blocks.network import position_features
from gamepay_cli.features.groups import GROUPS, feature_table, in_groups
from gamepay_cli.graph.csr import Array, Graph
from gamepay_cli.memory import release_memory
from gamepay_cli.periods import days_in_window, midnight, shift
from gamepay_cli.plurals import counted
from gamepay_cli.progress import step
from gamepay_cli.results import FLATTENED
from gamepay_cli.schemas import IS_PURCHASE, TABLES, distinct_payments
from gamepay_cli.settings import Settings, as_flags
from gamepay_cli.workspace.manifests import Recipe, Stored
from gamepay_cli.workspace.tables import Tables, fingerprint

if TYPE_CHECKING:
    from gamepay_cli.features.game import Game

_LEAST_FOR_A_TREND = 0.9
"""The share of a window that must be logged, or all players would seem to be playing more."""
_SMALL_GRAPH = 50_000_000
"""Edges. Beside a larger one, as little as can be is held."""
_ALL = pl.lit(True)
_ROW = "*row"
"""A name that no feature has."""
_ROWS_READ = WeakKeyDictionary[Tables, dict[object, tuple[Fingerprints, Fingerprints]]]()


@dataclass(frozen=True)
class GameFacts:
    active_players: int
    payers: int
    changing_columns: dict[str, str]
    """Columns of `players` that are left out, each with the sign that it may tell the future."""
    warnings: list[str]
    hindsight: dict[str, float] = field(default_factory=dict)
    """As in `Screening`."""


@dataclass(frozen=True)
class FeaturesSummary:
    as_of: date
    facts: GameFacts = field(metadata=FLATTENED)
    candidates: int
    columns: dict[str, list[str]]


class FeaturesStage(SharedStage[FeaturesSummary]):
    name, command, summary, revision = "features", "features", FeaturesSummary, 4
    reads, row_per_player = GRAPH, True
    uses = ("newcomers", "strong_tie", "communities", "hole_communities", "event_names")

    def recipe(self, question: Question, as_of: date) -> Recipe:
        inputs, later = _rows_read(question.tables, question.settings, as_of)
        return self.recipe_of(question, as_of, inputs, later_inputs=later)

    def build(self, question: Question, as_of: date, recipe: Recipe) -> Stored:
        task, network = question.task, None
        if not task.shares_features:
            network = GRAPH.require(question, as_of).stored
        _check_tables(question.tables, question.settings, as_of)
        question.job.once(require_matching_ids)
        if task.uses_graph and not network:
            network = GRAPH.ensure(question.unforced(), as_of).stored
        with step(f"Features at {as_of}"):
            table, summary = compute(question, as_of, network)
            release_memory()
            return question.workspace.save(recipe, summary, {"features": table})

    def load(
        self,
        question: Question,
        as_of: date,
        columns: list[str] | None = None,
        where: pl.Expr = _ALL,
    ) -> pl.DataFrame:
        """One row per candidate of the whole window, whatever `--seen` is, sorted by id.

        `where` is asked of the stored columns while they are read.
        """
        task, stored = question.task, self.require(question, as_of).stored
        rows = stored.scan("features")
        if columns:
            read = {"player_id", *columns, "renewal_in", *(task.scored & where).meta.root_names()}
            rows = rows.select(pl.selectors.by_name(read, require_all=False))
        # polars filters by row number as it reads, which it cannot by every condition.
        numbered = rows.with_row_index(_ROW)
        marks = numbered.select(_ROW, kept=task.scored & where).collect()
        if not marks["kept"].all(ignore_nulls=False):
            kept = marks.filter("kept")[_ROW].implode()
            rows = numbered.filter(pl.col(_ROW).is_in(kept)).drop(_ROW)
        table = candidates(question, as_of, rows)
        return table[columns] if columns else table

    def load_reached(
        self, question: Question, as_of: date, columns: list[str] | None = None
    ) -> pl.DataFrame:
        """As `load`, for those who are scored under today's settings."""
        return self.load(question, as_of, columns, _reach(question, as_of))

    def load_for(
        self, question: Question, as_of: date, ids: pl.Series, columns: list[str] | None = None
    ) -> pl.DataFrame:
        """As `load`, for the players of some stored scores."""
        is_all = len(ids) == self.require(question, as_of).summary.candidates
        where = _ALL if is_all else pl.col("player_id").is_in(ids.implode())
        return self.load(question, as_of, columns, where)

    def is_at_hand(self, question: Question, as_of: date) -> bool:
        """Whether a cut-off's are stored. Shared ones are built for it; a task's own are not."""
        if question.task.shares_features:
            self.ensure(question.unforced(), as_of)
            return True
        return self.state(question, as_of).status == "fresh"

    def at(self, question: Question, as_of: date) -> pl.DataFrame:
        """As `load`, at any cut-off."""
        if self.is_at_hand(question, as_of):
            return self.load(question, as_of)
        return candidates(question, as_of, compute(question, as_of)[0].lazy())


FEATURES = FeaturesStage()


def candidates(question: Question, as_of: date, stored: pl.LazyFrame) -> pl.DataFrame:
    """The task's rows of what `compute` gave."""
    start = shift(as_of, -question.settings.window)
    return question.task.candidates(stored, question.tables, start, as_of)


def reached(question: Question, as_of: date, table: pl.DataFrame) -> pl.DataFrame:
    """Those of the window's candidates who are scored."""
    return table.filter(_reach(question, as_of))


def _reach(question: Question, as_of: date) -> pl.Expr:
    days, settings = question.seen, question.settings
    if days < settings.window:
        days = question.calendar(as_of).reach(as_of, days)
    return question.target.in_reach(days if days < settings.window else None, settings.horizon)


def compute(
    question: Question, as_of: date, network: Stored | None = None
) -> tuple[pl.DataFrame, FeaturesSummary]:
    """The table as it would be stored."""
    everyone, facts = _everyone(question, as_of, network)
    table = question.task.to_store(everyone, (as_of - question.tables.span().start).days)
    columns: dict[str, list[str]] = {group: in_groups(table.columns, group) for group in GROUPS}
    return table, FeaturesSummary(as_of, facts, table.height, columns)


def left_out_warnings(columns: Sequence[str], tables: Sequence[str] = ()) -> list[str]:
    """They name no cut-off, so that each is said once."""
    until = "Models leave {} out until nightly loads have built a history. If {} never change"
    warnings = [
        f"Rows of `{table}` have no time, so they show the day of their export. "
        f"{until.format('them', 'these ties')}, add --fixed {table}."
        for table in tables
    ]
    if columns:
        warnings.append(
            f"In `players`, the values of {', '.join(sorted(columns))} may be those of the day of "
            f"export, and tell the future. {until.format('them', 'they')}, "
            f"add{as_flags({'fixed': sorted(columns)})}."
        )
    return warnings


def _everyone(
    question: Question, as_of: date, network: Stored | None
) -> tuple[pl.DataFrame, GameFacts]:
    """The features of all who played or purchased: the shared table, if that is fresh."""
    settings, shared = question.settings, question.for_everyone()
    if not question.job.force and FEATURES.state(shared, as_of).status == "fresh":
        found = FEATURES.require(shared, as_of)
        return found.stored.frame("features"), found.summary.facts
    game = _known_at(question, as_of, network)
    table, left_out = feature_table(game), game.snapshot.left_out
    withheld = [x for x in TIE_TABLES if is_withheld(question.tables, x, settings, as_of)]
    return table, GameFacts(
        active_players=int((game.active["login_days"] > 0).sum()),
        payers=game.payers.height,
        changing_columns=left_out,
        warnings=left_out_warnings(list(left_out), withheld),
        hindsight=game.snapshot.hindsight,
    )


def _known_at(question: Question, as_of: date, stored_graph: Stored | None) -> "Game":
    """Everything that features may be made from. Every read here ends at the cut-off."""
    from gamepay_cli.engine.rollups import active_players
    from gamepay_cli.features.game import Game
    from gamepay_cli.features.renewals import renewals
    from gamepay_cli.graph.numbering import positions

    tables, settings, brief = question.tables, question.settings, not question.task.uses_graph
    if stored_graph:
        network, nodes = graph.read_graph(stored_graph), stored_graph.frame("nodes")
    else:
        built = graph.compute(tables, settings, as_of)
        network, nodes = built.network, built.nodes
    position = dict if brief else _position(network.graph, settings)
    ties, nodes = graph.coplay_ties(question, as_of, network, nodes)
    payments = distinct_payments(tables.read("payments", end=as_of))["player_id", "time", "amount"]
    start, subscribers = shift(as_of, -settings.window), renewals(payments, as_of)
    others = [
        payments.filter(IS_PURCHASE, pl.col("time") >= midnight(start))["player_id"],
        subscribers.filter(pl.col("renewal_in") >= 0)["player_id"],
        *(_named_since(tables, start, as_of) if brief else []),
    ]
    active, events = active_players(question.job, settings, as_of, pl.concat(others), brief)
    if (as_of - tables.span().start).days < _LEAST_FOR_A_TREND * settings.window:
        active = active.with_columns(trend=pl.lit(None, pl.Int32))
    played = np.zeros(active.height + 1, np.int32)
    played[positions(nodes["player_id"], active["player_id"])] = nodes["matches_played"].to_numpy()
    has_matches = bool(tables.parts("matches"))
    is_small = network.graph.edge_count <= _SMALL_GRAPH
    players = rows_at(tables, "players", settings, as_of) if is_small else None
    if not is_small:
        position()
        release_memory()

    def read(table: str, columns: list[str] | None = None) -> pl.DataFrame:
        if table == "players" and players is not None:
            return players.select(columns or pl.all())
        return rows_at(tables, table, settings, as_of, columns)

    return Game(
        as_of=as_of,
        settings=settings,
        read=read,
        active=active.with_columns(matches_played=played[:-1]),
        per_event=events,
        payments=payments,
        renewals=subscribers,
        network=network,
        ties=ties,
        position=position,
        states_levels=("players", "level") in tables.filled(),
        loose_ties=frozenset(
            x for x in TIE_TABLES if has_matches and is_snapshot(tables, x, settings)
        ),
        is_brief=brief,
    )


def _position(network: Graph, settings: Settings) -> Callable[[], dict[str, Array]]:
    """Start the longest step beside the others."""
    from gamepay_cli.compiled.jit import meanwhile
    from gamepay_cli.graph.communities import communities

    labels = meanwhile(partial(communities, network, settings.communities, 0))
    return cache(meanwhile(partial(position_features, network, settings, labels)))


def _named_since(tables: Tables, start: date, end: date) -> list[pl.Series]:
    """Those who signed up or made a tie in the days [start, end), whether or not they played."""
    columns = (*((x, "player_id") for x in ("players", *TIE_TABLES)), ("friends", "friend_id"))
    rows = (tables.read(table, start, end, ["time", column]) for table, column in columns)
    return [x.drop_nulls().to_series(1).alias("player_id") for x in rows]


def _rows_read(
    tables: Tables, settings: Settings, as_of: date
) -> tuple[Fingerprints, Fingerprints]:
    """Fingerprints of the rows. Every later stage cites them, so they are worked out once."""
    known, key = _ROWS_READ.setdefault(tables, {}), (settings.window, settings.fixed, as_of)
    if key in known:
        return known[key]
    start = shift(as_of, -settings.window)
    levels = [part for part in tables.parts("events", end=start) if "level" in part.filled]
    events = [*levels, *tables.parts("events", start, as_of)]
    ever = {table: parts_at(tables, table, settings, as_of) for table in TABLES}
    inputs = {
        "events": fingerprint(events),
        "matches": tables.fingerprint("matches", start, as_of),
        **{x: fingerprint(ever[x]) for x in ("payments", "players", "guilds", "friends")},
    }
    read = [
        part
        for table, reach in tables_read().items()
        for part in (tables.parts(table, start, as_of) if reach == "window" else ever[table])
    ]
    known[key] = inputs, {f"rows before {as_of}": fingerprint(read)}
    return known[key]


def _check_tables(tables: Tables, settings: Settings, as_of: date) -> None:
    span = tables.span()
    if not days_in_window(tables.logged_days(), as_of, settings.window):
        raise DataError(
            f"Nobody played in the {counted(settings.window, 'day')} before {as_of}: the logs "
            f"cover {span.start} to {shift(span.end, -1)}. Choose another --as-of, or a longer "
            f"{'--newcomers' if settings.newcomers else '--window'}."
        )
    stated = {name for table, name in tables.filled() if table == "players"}
    known = [*sorted(stated - set(TABLES["players"].fields)), *TIE_TABLES]
    for name in sorted(set(settings.fixed) - set(known)):
        raise UsageError(f"--fixed {name}: it must be one of {', '.join(known)}.")
