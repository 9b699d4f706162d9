"""Which column holds which field: by --map, by the field's name, or by a common alias."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

from gamepay_cli.readers.batch import UnreadableError, shortened
from gamepay_cli.readers.source import Source
from gamepay_cli.schemas import TABLES, TableSchema

_JOINED = "joined_at joined join_time join_date connect_time connected_at"
_MOMENT = "timestamp ts datetime date event_time event_timestamp time_utc timestamp_utc"
_ALIASES = {
    "player_id": "user_id uid player user account_id customer_id member_id steam_id distinct_id",
    "time": f"{_MOMENT} event_date activity_date created_at occurred_at day",
    "event": "event_name event_type action",
    "value": "event_value",
    "duration": "duration_s duration_sec duration_seconds seconds session_length play_time",
    "level": "player_level user_level lvl",
    "amount": "price revenue value amount_usd price_usd revenue_usd usd purchase_amount",
    "transaction_id": "order_id txn_id tx_id payment_id purchase_id receipt_id transaction",
    "currency": "currency_code",
    "match_id": "match lobby_id round_id battle_id",
    "server_id": "server server_name",
    "team": "team_id team_name side",
    "is_bot": "bot",
    "is_spectator": "spectator",
    "first_paid_at": "first_purchase_at first_purchase_date first_payment_at first_payment_date",
    "guild_id": "guild clan_id clan alliance_id",
    "left_at": "left leave_time left_time leave_date disconnect_time disconnected_at",
    "friend_id": "friend friend_user_id friend_player_id",
    "first_day": "date day time start starts start_date start_time starts_at from date_from begin",
    "last_day": "end ends end_date end_day end_time ends_at last_date to date_to until finish",
    "sale_name": "name sale event title",
}
_AMOUNT_ALIASES = {
    "ads": f"{_ALIASES['amount']} ad_revenue publisher_revenue earnings estimated_earnings",
    "costs": "cost costs spend amount_spent total_cost total_spend cost_usd spend_usd cost_micros "
    "metrics_cost_micros local_spend local_spend_amount",
}
_COSTS_LAST_RESORTS = {
    "time": ("reportingstarts", "datestart"),
    "amount": ("networkcost",),
    "currency": ("accountcurrency", "customercurrencycode", "localspendcurrency"),
}
"""A better column may stand beside these, as Meta's `Day` and Adjust's `cost` do."""
TITLED_CURRENCY = re.compile(r"\(([A-Z]{3})\)$")
"""Ends a column's title, as in Meta's `Amount spent (EUR)`."""
_AD_MEASURE = re.compile(
    r"(?i)impr|click|taps|installs|conv(ersion|\.)|reach|frequency|views|results|purchases|sessions"
    r"|revenue|cost|spen[dt]|budget|bid|rate|users|sales|downloads|counter|payment|delivery|status"
    r"|result.indicator|(ends|starts|date_start|date_stop)$"
    r"|(?<![a-z])(e?cp[a-z]|c[tv]?r|ttr|roas|roi|ipm|ltv|arpu)(?![a-z])"
)
"""A column of `costs` that networks restate from day to day, and that tells no row from another."""
_TIME_ALIASES = {
    "payments": f"{_ALIASES['time']} paid_at purchased_at purchase_time purchase_date",
    "matches": f"{_ALIASES['time']} {_JOINED} started_at start_time match_time match_date",
    "players": f"{_MOMENT} updated_at valid_from as_of snapshot_date",
    "guilds": f"{_MOMENT} {_JOINED} created_at since",
    "friends": f"{_MOMENT} created_at since",
    "costs": f"{_ALIASES['time']} segments_date stat_time_day by_day",
}
_ROW_NUMBER = re.compile(r"|unnamed: \d+|__index_level_\d+__|\.\.\.\d+|__unnamed__\d+")
_BARE_IDS = {("players", "player_id", "id"), ("", "player_id", "id")}
_CALENDAR = re.compile(r"dt|ds|year|month|day|hour|week|.*(date|time|timestamp)|ts|asof")
_REPEAT = re.compile(r" \(column \d+\)$")


@dataclass(frozen=True)
class Destination:
    """The table that a file's columns are read into."""

    table: str
    schema: TableSchema
    source: Source
    from_folders: Sequence[str] = ()
    """The columns that `key=value` folders give."""
    vendor_columns: Sequence[Mapping[str, Sequence[str]]] = ()
    """For each of a vendor's exports, the spellings of each column that it requires."""

    @classmethod
    def of(cls, table: str, source: Source) -> "Destination":
        return cls(table, TABLES[table], source)

    def mapping(self, columns: Sequence[str]) -> dict[str, tuple[str, ...]]:
        """The column of each field and attribute that has one; several are to be joined."""
        found = self._asked_for(columns)
        in_file = [name for name in columns if name not in self.from_folders and "[]" not in name]
        ignored = self.ignored(columns)
        # A folder's date says when the file was written, which need not be when its rows began.
        dated = "time" in self.schema.required
        folders = [n for n in self.from_folders if dated or not _CALENDAR.fullmatch(_key(n))]
        folders = [name for name in folders if _key(name) != "day"]
        for group, fits in product((in_file, folders), self._tests):
            for name in self._open_fields(found):
                taken = {column for used in found.values() for column in used}
                # To ignore what a row's id or event says against it is not to go without them.
                taken |= set() if name in (*self.schema.required, "event") else ignored
                fitting = [column for column in group if fits(name, column)]
                if fitting := [column for column in fitting if column not in taken]:
                    found[name] = (_only(name, fitting),)
        if self.schema.keeps_attributes:
            for column in self.unused([*in_file, *folders], found):
                name = column.strip().lower()
                is_field = name in (*self.schema.fields, *self.source.map, *self.source.set)
                is_measure = self.table == "costs" and _AD_MEASURE.search(name)
                if not (is_field or is_measure) and column not in ignored:
                    found[name] = (_only(name, [column, *found.get(name, ())]),)
        return found

    def ignored(self, columns: Sequence[str]) -> set[str]:
        """The columns that --ignore-column names."""
        return {column for name in self.source.ignore_column for column in named(name, columns)}

    def unused(self, columns: Sequence[str], mapping: dict[str, tuple[str, ...]]) -> list[str]:
        taken = {column for used in mapping.values() for column in used}
        titled = [name for name in columns if not _ROW_NUMBER.fullmatch(_plain(name).lower())]
        parts = [
            part.strip() for path in taken & {*self.source.map.values()} for part in path.split(",")
        ]
        held = {re.split(r"\.|\[\]", part)[0] for part in parts}
        return [name for name in titled if name not in taken and name not in held]

    def lacking(self, columns: Sequence[str]) -> list[str]:
        """The required fields that no column could give."""
        if self.vendor_columns:
            return min(self.lacking_by_export(columns), key=len)
        given = {*self._asked_for(columns), *self.source.set}
        columns = [name for name in columns if "[]" not in name]
        return [
            name
            for name in self.schema.required
            if name not in given
            and not any(fits(name, column) for fits, column in product(self._tests, columns))
        ]

    def lacking_by_export(self, columns: Sequence[str]) -> Iterator[list[str]]:
        """The required columns that are not there, for each of a vendor's exports."""
        for required in self.vendor_columns:
            yield [name for name, spelled in required.items() if {*spelled}.isdisjoint(columns)]

    def require(self, columns: Sequence[str], mapping: dict[str, tuple[str, ...]]) -> None:
        if not (
            names := [x for x in self.schema.required if x not in {*mapping, *self.source.set}]
        ):
            return
        asked = self.source.map
        needs = " or ".join(f"is named {asked[x]}" if asked.get(x) else f"gives {x}" for x in names)
        flags = " ".join(f"--map {name}=COLUMN" for name in names)
        other = "If it has join and leave times instead, add --format presence."
        raise UnreadableError(
            f"no column {needs}. The columns are: {listed(columns)}. "
            f"Name {'them' if names[1:] else 'it'} with {flags}. "
            + (other if names[0] == "match_id" else "If there is no header, add --columns.")
        )

    def accepts(self, name: str) -> bool:
        """Whether a name in --map or --set concerns this table, and not another in its folder."""
        is_foreign = name in _ALIASES and name != "level" and not self.source.table
        return name in self.schema.fields or (self.schema.keeps_attributes and not is_foreign)

    def unmatched(self, columns: Sequence[str]) -> list[str]:
        """The fields whose column in --map is not among these."""
        found = self._asked_for(columns)
        asked = [name for name, wanted in self.source.map.items() if wanted and self.accepts(name)]
        return [name for name in asked if columns and name not in found]

    def _asked_for(self, columns: Sequence[str]) -> dict[str, tuple[str, ...]]:
        found: dict[str, tuple[str, ...]] = {}
        for name, wanted in self.source.map.items():
            if wanted and self.accepts(name):
                joined = [named(part, columns) for part in wanted.split("+")]
                if whole := named(wanted, columns):
                    found[name] = (_only(name, whole),)
                elif all(joined):
                    found[name] = tuple(_only(name, fitting) for fitting in joined)
        return found

    def _open_fields(self, found: dict[str, tuple[str, ...]]) -> list[str]:
        closed = {*found, *self.source.set, *(k for k, v in self.source.map.items() if not v)}
        return [name for name in self.schema.fields if name not in {*closed, *self.schema.added}]

    @property
    def _tests(self) -> tuple[Callable[[str, str], bool], ...]:
        """Of whether a column gives a field, the surest first."""
        return self._is_exact_name, self._is_alias, self._is_last_resort

    def _is_exact_name(self, name: str, column: str) -> bool:
        return _key(column) == _key(name)

    def _is_alias(self, name: str, column: str) -> bool:
        aliases = {"time": _TIME_ALIASES, "amount": _AMOUNT_ALIASES}.get(name, {}).get(self.table)
        column = TITLED_CURRENCY.sub("", column) if self.table == "costs" else column
        known = (aliases or _ALIASES.get(name, "")).replace("_", "").split()
        return _key(column) in known or (self.table, name, _key(column)) in _BARE_IDS

    def _is_last_resort(self, name: str, column: str) -> bool:
        if self.table == "costs":
            return _key(column) in _COSTS_LAST_RESORTS.get(name, ())
        return name == "transaction_id" and is_retry_key(column)


def is_retry_key(column: str) -> bool:
    """Whether a column holds the id under which a tracker such as Mixpanel sends a row again."""
    return _key(column) in ("insertid", "propertiesinsertid", "mpinsertid")


def names_a_field(table: str, column: str) -> bool:
    """Whether a folder's key gives a field or an attribute that a file may lack."""
    mapping = Destination(table, TABLES[table], Source(""), [column]).mapping([column])
    return bool(mapping.keys() - TABLES[table].required.keys())


def column_names(header: Sequence[str]) -> list[str]:
    """A header's names, trimmed, and made distinct so that a repeated one stays ambiguous."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = cell.replace("\ufeff", "").strip()
        names[f"{name} (column {position})" if name in names else name] = None
    return list(names)


def listed(names: Sequence[str], most: int = 12) -> str:
    """The first few of some names, for a message."""
    shown = ", ".join(shortened(name) for name in names[:most] if name) or "none"
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _plain(column: str) -> str:
    return _REPEAT.sub("", column)


@lru_cache(4096)
def _key(column: str) -> str:
    return re.sub(r"[\W_]+", "", _plain(column).casefold())


def named(wanted: str, columns: Sequence[str]) -> list[str]:
    """The columns that a name in a flag stands for."""
    exact = [column for column in columns if wanted.strip() in (column, _plain(column))]
    alike = (column for column in columns if column.count("[]") == wanted.count("[]"))
    return exact or [column for column in alike if _key(column) == _key(wanted) != ""]


def _only(name: str, fitting: Sequence[str]) -> str:
    if len(fitting) > 1:
        raise UnreadableError(
            f"{name} could be any of the columns {listed(fitting)}. Choose with "
            f"--map {name}=COLUMN, or rename a column that is there twice."
        )
    return fitting[0]
