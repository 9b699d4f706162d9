"""Reads and stores a campaign's rounds, and finds what their members went on to do."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from gamepay_cli.campaigns import gates
from gamepay_cli.errors import DataError, StageError, UsageError, did_you_mean
from gamepay_cli.features.payers import first_purchases
from gamepay_cli.periods import midnight, shift, span_of, whole_days
from gamepay_cli.schemas import IS_PURCHASE, TABLES, TIME, distinct_payments, respelled
from gamepay_cli.tasks.labels import Periods
from gamepay_cli.tasks.targets import Target
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.campaigns import (
    IMPORTED,
    NAME,
    Round,
    add_contacts,
    as_round,
    campaign_names,
)
from gamepay_cli.workspace.manifests import Recipe, Stored
from gamepay_cli.workspace.tables import Tables
from gamepay_cli.workspace.workspace import Workspace

MEMBER_COLUMNS = ["player_id", "group", "held_out", "unit", "start"]
_ZONE_STEP = timedelta(minutes=15)
_OF_THE_LIST = ("rank", "reasons", "as_of", "model")


@dataclass(frozen=True)
class MemberCounts:
    selected: int
    listed: int
    held_out: int
    units: int
    groups: dict[str, int]


def find_rounds(workspace: Workspace, name: str) -> list[Round]:
    """A campaign's rounds, oldest first; none if the name is free."""
    if not NAME.fullmatch(name):
        raise UsageError(
            f"{name[:80]!r} cannot name a campaign. Use up to 64 letters, digits, dots, dashes and "
            "underscores, starting with a letter or digit, such as spring-2025."
        )
    for other in campaign_names(workspace):
        if other != name and other.casefold() == name.casefold():
            raise UsageError(f"There is a campaign {other}. Write it so, or choose another name.")
    rounds = [*workspace.dates(layout.campaign(name)), IMPORTED]
    found = (workspace.stages.find(layout.members(name, round_)) for round_ in rounds)
    return list(filter(None, map(as_round, found)))


def require_rounds(workspace: Workspace, name: str) -> list[Round]:
    rounds = find_rounds(workspace, name)
    if not rounds:
        hint = did_you_mean(name, campaign_names(workspace))
        raise StageError(
            f"{workspace.storage.address} has no campaign {name}.{hint} Start one with "
            f"`gamepay campaign select {name} --top N` or `gamepay campaign import {name} FILE`."
        )
    return rounds


def read_members(rounds: Sequence[Round]) -> pl.DataFrame:
    """`MEMBER_COLUMNS`, and what else a selection recorded of the score and the draw."""
    files = (x.scan("members") for x in rounds)
    frames = (x.drop(_OF_THE_LIST, strict=False).collect() for x in files)
    return pl.concat(frames, how="diagonal_relaxed")


def scored_for(round_: Round) -> tuple[str, int | None] | None:
    """The target and horizon whose own model gave the members' `probability`, if any did."""
    terms = round_.terms
    return (
        (terms.outcome, terms.horizon)
        if terms.by_outcome_model and not round_.is_imported
        else None
    )


def digest(rows: pl.DataFrame) -> str:
    return hashlib.sha256(rows.write_csv().encode()).hexdigest()[:16]


def save_round(
    workspace: Workspace, recipe: Recipe, summary: object, members: pl.DataFrame
) -> Stored:
    """Store a round with its rows of the contact log. A readout of a replaced round goes."""
    campaign, _ = layout.round_of(recipe.name)
    contacts = members.with_columns(campaign=pl.lit(campaign), day=pl.col("start").dt.date())
    with workspace.transaction() as changes:
        add_contacts(workspace, changes, contacts)
        if workspace.storage.exists(layout.manifest(recipe.name)):
            workspace.stages.remove(changes, layout.readout(campaign))
        return workspace.stages.save(changes, recipe, summary, {"members": members})


def count_members(members: pl.DataFrame) -> MemberCounts:
    players = members.unique("player_id")
    held_out = int(players["held_out"].sum())
    return MemberCounts(
        selected=players.height,
        listed=players.height - held_out,
        held_out=held_out,
        units=players["unit"].n_unique(),
        groups=dict(members["group"].value_counts().sort("group").iter_rows()),
    )


def member_outcomes(
    tables: Tables,
    members: pl.DataFrame,
    target: Target,
    horizon: int | None,
    until: datetime | None,
    responses: Mapping[str, pl.DataFrame] | None = None,
) -> pl.DataFrame:
    """As `player_outcomes`, with the target's `outcome`. No row from `until` on is read."""
    end = shift((until - timedelta(microseconds=1)).date(), 1) if until else None
    last = pl.lit(until or midnight(date.max), TIME)
    if not any(tables.parts(table, end=end) for table in _sources(target)):
        table = _sources(target)[0]
        raise DataError(
            f"The workspace holds no {table} to tell the {target.words.positives} by. Load them "
            f"with `gamepay ingest FILE --table {table}`."
        )
    payments = tables.read("payments", end=end).filter(pl.col("time") < last)
    stated = tables.read("players", end=end, columns=["player_id", "first_paid_at"])
    payers = first_purchases(payments, stated, date.max).filter(pl.col("first_paid_at") < last)
    players = player_outcomes(members, payments, payers, responses or {}, horizon)
    if target.excludes_payers:
        return players.with_columns(outcome=pl.col("converted").cast(pl.Float64))
    over = pl.min_horizontal(pl.col("start") + pl.duration(days=horizon), last) if horizon else last
    outcome = target.outcomes(tables, Periods(players.select("player_id", "start", end=over)))
    return players.with_columns(outcome=outcome, converted=outcome > 0)


def data_end(tables: Tables, target: Target, as_of: date | None) -> date:
    """The day after the last whose outcomes are in. A played day with no payment counts."""
    is_played = bool(tables.rows_per_day("events", "matches"))
    payments = tables.rows_per_day("payments")
    parts = [(x.day, x.rows, x.period[1]) for x in tables.parts("payments") if x.day]
    end = tables.span().end if is_played else whole_days(span_of(payments), [parts]).end
    if is_played and payments and _sources(target) == ["payments"]:
        paid = whole_days(span_of(payments), [parts]).end
        end = paid if gates.payments_stopped(payments, end, None) else max(paid, end)
    return min(end, as_of or end)


def has_any_player(tables: Tables, ids: pl.Series, spelling: str | None) -> bool:
    """Whether any of these ids is in the tables, once both are `respelled`."""
    wanted = respelled(ids, spelling).implode()
    known = (
        tables.read(table, columns=["player_id"])["player_id"].unique()
        for table in ("players", "payments", "events", "matches")
    )
    return any(respelled(some, spelling).is_in(wanted).any() for some in known)


def _sources(target: Target) -> list[str]:
    return [table for table, _ in target.labeled_by if table != "players"]


def first_entries(members: pl.DataFrame) -> pl.DataFrame:
    """Each player's rows from the first time that they were selected.

    Being selected again depends on not having paid, which the offer itself affects.
    """
    return members.filter(pl.col("start") == pl.col("start").min().over("player_id"))


def entries(tables: Tables, rounds: Sequence[Round], target: Target) -> pl.DataFrame:
    """The `first_entries` of some rounds.

    Where the logs carry dates alone, what a player did on the day of their offer counts. So a start
    within a day moves back to the time that the day's rows bear.
    """
    members, start = first_entries(read_members(rounds)), pl.col("start")
    clocks = (
        _time_of_dates(tables, table) for table in dict.fromkeys([*_sources(target), "payments"])
    )
    if (clock := next((x for x in clocks if x is not None), None)) is None:
        return members
    moved = (start - clock).dt.truncate("1d") + clock
    return members.with_columns(
        pl.when(start == start.dt.truncate("1d")).then(start).otherwise(moved)
    )


def _time_of_dates(tables: Tables, table: str) -> timedelta | None:
    """The time of day in UTC that rows bear, if a tenth of them came as dates of some zone."""
    parts, rows = [part for part in tables.parts(table) if part.day], Counter[timedelta]()
    clocks = {part: timedelta(microseconds=part.period[0]) % timedelta(1) for part in parts}
    timed = {x.source for x in parts if x.period[0] != x.period[1] or clocks[x] % _ZONE_STEP}
    for part in (part for part in parts if part.source not in timed):
        rows[clocks[part]] += part.rows
    # Daylight saving gives a zone's midnight two times, an hour apart.
    is_one_zone = rows and max(rows) - min(rows) in (
        timedelta(0),
        timedelta(hours=1),
        timedelta(hours=23),
    )
    earliest = min(rows, key=lambda x: (x + timedelta(hours=1)) % timedelta(1), default=None)
    return earliest if is_one_zone and rows.total() > sum(x.rows for x in parts) / 10 else None


def local_midnight(day: date, zone: str) -> datetime:
    """The instant, in UTC, at which a date starts in a time zone."""
    try:
        return datetime.combine(day, time(), ZoneInfo(zone)).astimezone(UTC)
    except (KeyError, ValueError, OSError, OverflowError):
        raise UsageError(
            f"--timezone {zone} is unknown. Use a name such as Europe/Berlin."
        ) from None


def offers_sent(rounds: Sequence[Round], stated: Mapping[str, float]) -> pl.DataFrame:
    """`player_id`, `start` and `cost` for each offer. A `stated` cost beats the round's own.

    A cost that neither gives is null. Where there is one offer and one cost, its name is free.
    """
    frames = []
    for round_ in rounds:
        sent = read_members([round_]).filter(~pl.col("held_out"))
        column = "group" if round_.is_imported else "offer"
        names = sent.get_column(column, default=pl.repeat("", sent.height, eager=True))
        offers, costs = {*names.unique(), *round_.terms.offer_costs}, round_.terms.offer_costs
        costs = costs | named_costs(stated, offers)
        cost = names.replace_strict(costs, default=None, return_dtype=pl.Float64) if costs else None
        rows = sent.select("player_id", "start", cost=pl.lit(cost).cast(pl.Float64))
        frames.append(rows.group_by("player_id", "start").max().sort("player_id"))
    return pl.concat(frames)


def named_costs(stated: Mapping[str, float], offers: Collection[str]) -> dict[str, float]:
    """`--offer`'s costs under the names of a campaign's offers. A lone one may have any name."""
    if len(stated) == 1 >= len(offers):
        return dict.fromkeys(offers, *stated.values())
    for unknown in sorted(stated.keys() - set(offers)):
        names = ", ".join(sorted(offers)) or "one, with no name"
        raise UsageError(f"--offer: there is no offer {unknown!r}. The campaign has {names}.")
    return dict(stated)


def rows_before_start(rows: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
    """The members' rows of `players` from before their own start.

    Of the undated ones that were loaded after it, only each attribute's first value is kept.
    """
    starts = members.select("player_id", pl.col("start").alias(" start"))
    joined = rows.join(starts, "player_id", maintain_order="left").sort(
        "known_at", maintain_order=True
    )
    joined = joined.filter((pl.col("time") < pl.col(" start")).fill_null(True))
    is_late = pl.col("time").is_null() & (pl.col("known_at") > pl.col(" start")).fill_null(False)
    values = pl.exclude(" start", *TABLES["players"].fields)
    is_first = values.is_not_null().cum_sum().over("player_id") == 1
    return joined.with_columns(pl.when(~is_late | is_first).then(values).name.keep()).drop(" start")


def player_outcomes(
    members: pl.DataFrame,
    payments: pl.DataFrame,
    payers: pl.DataFrame,
    logs: Mapping[str, pl.DataFrame],
    horizon: int | None,
) -> pl.DataFrame:
    """A row for each player, by id, with `groups`, `held_out`, `unit` and what they did.

    `members` has a row for each player and group, and `payers` has `first_paid_at`. Each log gives
    a column of its name; its rows without a time all count.
    """
    players = members.group_by("player_id").agg(pl.exclude("group").first(), groups=pl.col("group"))
    starts, counts = players["player_id", "start"], _within("time", horizon)
    counted = distinct_payments(payments.join(starts, "player_id")).filter(counts)
    spending = counted.group_by("player_id").agg(
        paid=IS_PURCHASE.any(),
        # Whole millionths add up to the same total in any order.
        revenue=(pl.col("amount") * 1e6).round().cast(pl.Int128).sum() / 1e6,
    )
    responders = {
        name: log.join(starts, "player_id").filter(counts.fill_null(True))["player_id"]
        for name, log in logs.items()
    }
    return (
        players.join(spending, "player_id", "left")
        .join(payers, "player_id", "left")
        .with_columns(
            pl.col("paid").fill_null(False),
            pl.col("revenue").fill_null(0.0),
            paid_before=(pl.col("first_paid_at") < pl.col("start")).fill_null(False),
            converted=_within("first_paid_at", horizon).fill_null(False),
            **{name: pl.col("player_id").is_in(ids.implode()) for name, ids in responders.items()},
        )
        .sort("player_id")
    )


def _within(column: str, horizon: int | None) -> pl.Expr:
    time, start = pl.col(column), pl.col("start")
    if horizon is None:
        return time >= start
    return time.is_between(start, start + pl.duration(days=horizon), closed="left")
