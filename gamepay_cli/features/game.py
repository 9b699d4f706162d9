"""All that features may be made from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.features.attributes import stated_levels, typed_attributes
from gamepay_cli.features.payers import payers_at
from gamepay_cli.features.relations import (
    CloseTies,
    PlayerGraph,
    fixed_ties,
    friendships,
    guild_members,
    repeated_ties,
)
from gamepay_cli.features.snapshot_columns import screen
from gamepay_cli.graph.build import from_edges
from gamepay_cli.graph.csr import Array, Graph
from gamepay_cli.graph.neighborhoods import heavier_than
from gamepay_cli.graph.numbering import Codes, Numbering, number_keys, positions
from gamepay_cli.memory import release_memory
from gamepay_cli.periods import midnight
from gamepay_cli.settings import Settings


@dataclass(frozen=True)
class Snapshot:
    """What `players` says of a game's `ids`."""

    attributes: list[pl.Series]
    level: pl.Series
    """From `events` or from `players`, whichever says it later."""
    left_out: dict[str, str]
    hindsight: dict[str, float]
    """These two are as in `Screening`."""


@dataclass
class Game:
    """What is known of a game at a cut-off. Nothing in it is dated at or after that.

    A table is read when it is first needed, and only its integers are kept. So the large ones are
    not held beside the graph.
    """

    as_of: date
    settings: Settings
    read: Callable[..., pl.DataFrame]
    """`read(table, columns=None)` gives a table's rows from before the cut-off."""
    active: pl.DataFrame
    """The behaviour of everyone who played or purchased in the window, sorted by id."""
    per_event: pl.LazyFrame
    """Their columns for each event's name, which may stay compressed until they are needed."""
    payments: pl.DataFrame
    """Each transaction once, in a fixed order."""
    renewals: pl.DataFrame
    """Each subscriber's `renewal_in`."""
    network: PlayerGraph
    ties: Graph
    """The network's edges between co-players, weighted by their shared matches."""
    position: Callable[[], dict[str, Array]]
    """Waits for the nodes' `position_features`."""
    states_levels: bool = False
    """Whether `players` has levels."""
    loose_ties: frozenset[str] = frozenset()
    """Tables of ties that earlier cut-offs may lack. They stay out of the close ties, which would
    otherwise mean one thing where a model learns and another where it scores."""
    is_brief: bool = False
    """Whether history begins with the window, and the graph-wide blocks are left out."""
    _computed: dict["Compute", dict[str, pl.Series]] = field(default_factory=dict, init=False)

    @property
    def ids(self) -> pl.Series:
        return self.active["player_id"]

    @property
    def event_names(self) -> list[str]:
        """The events that get columns of their own."""
        counts = (name for name in self.per_event.collect_schema() if name.startswith("count_"))
        return [name.removeprefix("count_") for name in counts]

    def event_columns(self, *prefixes: str) -> pl.DataFrame:
        return self.per_event.select(pl.selectors.starts_with(*prefixes)).collect()

    @property
    def level(self) -> pl.Series:
        return self.snapshot.level if self.states_levels else self.active["level"]

    @cached_property
    def snapshot(self) -> Snapshot:
        rows, fixed = self.read("players"), self.settings.fixed
        codes = self.codes_of(rows["player_id"])
        self._note_times(codes, rows.select(pl.min_horizontal("time", "first_paid_at")).to_series())
        is_earlier = (rows["time"] < midnight(self.as_of)).fill_null(True).to_numpy()
        # From here on the tables' ids are their codes.
        rows = rows.with_columns(player_id=codes).filter(is_earlier)
        active = self.active.with_columns(player_id=np.arange(len(self.ids), dtype=np.int32))
        payments = self.payments.with_columns(player_id=self.payment_codes)
        screening = screen(rows, active, payments, self.as_of, fixed)
        found = typed_attributes(screening.players, active["player_id"], self.as_of, fixed)
        left_out = screening.left_out | dict.fromkeys(found.left_out, "it holds later dates")
        level = stated_levels(active, screening.players)
        return Snapshot(found.columns, level, left_out, screening.hindsight)

    @cached_property
    def payment_codes(self) -> Codes:
        codes = self.codes_of(self.payments["player_id"])
        self._note_times(codes, self.payments["time"])
        return codes

    @cached_property
    def friends(self) -> Graph:
        """The friendships between codes."""
        rows = friendships(self._coded("friends", "player_id", "friend_id"))
        first, second = (column.to_numpy() for column in rows["player_id", "friend_id"])
        return from_edges(first, second, self._numbering.count)

    @cached_property
    def guilds(self) -> tuple[Codes, Codes]:
        """Each membership's player's code, and a number for its guild."""
        rows = self._coded("guilds", "player_id")
        rows = rows.with_columns(guild_id=number_keys(rows.select("guild_id"))[1])
        members = guild_members(rows, self.as_of)
        return members["player_id"].to_numpy(), members["guild_id"].to_numpy()

    @cached_property
    def tenure(self) -> NDArray[np.int32]:
        """Days since a player's first dated row in any table."""
        _ = self.snapshot, self.payment_codes, self.friends, self.guilds
        played = self.active["tenure"].fill_null(0).cast(pl.Int32).to_numpy()
        return np.asarray(np.maximum(played, self._oldest_rows[:-1]))

    @cached_property
    def repeats(self) -> Graph:
        """The few `ties` of more than one match."""
        return heavier_than(self.ties, 1)

    @cached_property
    def close_ties(self) -> CloseTies:
        """The close ties between `ids`. Guild-mates count only as the chosen relation."""
        rows, played = self._row_of_node, self.active["matches_played"].to_numpy()
        relations = [repeated_ties(self.repeats, rows, played)]
        if "friends" not in self.loose_ties:
            codes = np.arange(self.friends.node_count, dtype=np.int32)
            relations.append(fixed_ties(self.friends, self.rows_of(codes), 1))
        if self._guild_graph:
            relations.append(fixed_ties(self._guild_graph, rows, 0.25))
        return CloseTies.of(relations, len(self.ids))

    @cached_property
    def payers(self) -> pl.DataFrame:
        """Everyone who ever paid, with `first_paid_at` and their net `spend` in the window."""
        players = self.read("players", ["player_id", "first_paid_at"])
        return payers_at(self.payments, players, self.as_of, self.settings.window)

    @cached_property
    def payer_codes(self) -> Codes:
        return self.codes_of(self.payers["player_id"])

    def columns_of(self, compute: "Compute") -> dict[str, pl.Series]:
        """The columns of a block's function, which is called once."""
        if compute not in self._computed:
            self._computed[compute] = {column.name: column for column in compute(self)}
        return self._computed[compute]

    def release_graph(self) -> None:
        """Free the edges, which outweigh all else. `network` and `ties` are gone after this."""
        _ = self.repeats, self._guild_graph, self._row_of_node
        del self.network, self.ties, self.position
        release_memory()

    def release_tables(self) -> None:
        """Free the codes and the ties between them. Only what is known of `ids` stays."""
        _ = self.tenure, self.close_ties
        del self.payments, self.payment_codes, self.friends, self.guilds, self._numbering
        del self.repeats, self._guild_graph
        release_memory()

    def release_habits(self) -> None:
        """Free the close ties, and the columns that only other features were made from."""
        del self.close_ties
        self.active = self.active["player_id", "login_days", "matches_played"]
        release_memory()

    def codes_of(self, ids: pl.Series) -> Codes:
        """A number for each id: its row if it is one of `ids`, and else a higher one."""
        return self._numbering.add(ids.to_frame())

    def rows_of(self, codes: Codes) -> Codes:
        """Each code's row, or -1."""
        return np.where(codes < len(self.ids), codes, np.int32(-1))

    def pays(self) -> NDArray[np.bool_]:
        """For each code so far."""
        payers = self.payer_codes
        return np.bincount(payers, minlength=self._numbering.count) > 0

    def rows_from(self, codes: Codes, values: Array) -> Array:
        """For each of `ids`, from the values of some codes. The others get NaN."""
        column = np.full(len(self.ids) + 1, np.nan)
        column[self.rows_of(codes)] = values
        return column[:-1]

    def nodes_from_payers(self, values: Array, missing: float) -> Array:
        """For each node of the network, from a value for each payer."""
        return _taken(values, self._payer_of_node, missing)

    def nodes_from_rows(self, values: Array, missing: float) -> Array:
        """For each node of the network, from a value for each of `ids`."""
        return _taken(values, self._row_of_node, missing)

    def rows_from_nodes(self, columns: dict[str, Array], missing: float = 0) -> list[pl.Series]:
        """For each of `ids`, from the nodes' columns, which it uses up. NaN becomes null."""
        return [
            pl.Series(x, _taken(columns.pop(x), self._node_of_row, missing), nan_to_null=True)
            for x in list(columns)
        ]

    def _coded(self, table: str, *columns: str) -> pl.DataFrame:
        """A table of ties, with codes for the ids of some columns."""
        rows = self.read(table)
        codes = {column: self.codes_of(rows[column]) for column in columns}
        for players in codes.values():
            self._note_times(players, rows["time"])
        return rows.with_columns(**codes)

    def _note_times(self, codes: Codes, times: pl.Series) -> None:
        """Count some rows towards `tenure`."""
        days = times.dt.date().to_physical()
        ages = (pl.Series([self.as_of]).to_physical() - days).fill_null(0)
        np.maximum.at(self._oldest_rows, self.rows_of(codes), ages.to_numpy())

    @cached_property
    def _oldest_rows(self) -> NDArray[np.int32]:
        """In days. The last item takes the rows of those who are not in the window."""
        return np.zeros(len(self.ids) + 1, np.int32)

    @cached_property
    def _numbering(self) -> Numbering:
        return Numbering.of(self.ids)

    @cached_property
    def _guild_graph(self) -> Graph | None:
        counts = self.settings.relation == "guild" and "guilds" not in self.loose_ties
        return self.network.graph if counts else None

    @cached_property
    def _payer_of_node(self) -> Codes:
        return positions(self.network.players, self.payers["player_id"])

    @cached_property
    def _node_of_row(self) -> Codes:
        return positions(self.ids, self.network.players)

    @cached_property
    def _row_of_node(self) -> Codes:
        rows, nodes = np.full(len(self.network.players) + 1, -1, np.int32), self._node_of_row
        rows[nodes] = np.arange(len(nodes))
        return rows[:-1]


Compute = Callable[[Game], Iterable[pl.Series]]


def _taken(values: Array, rows: Codes, missing: float) -> Array:
    """`values[rows]`, where row -1 gives `missing`."""
    return np.append(values, np.array(missing, values.dtype)).take(rows)
