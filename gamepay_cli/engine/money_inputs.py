"""What `forecast` and `ltv` are asked, and what they read: the ledger, attributes and groups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from itertools import groupby

import numpy as np
import polars as pl

from gamepay_cli.engine.id_checks import require_matching_ids
from gamepay_cli.engine.missing_days import Calendar, Gap
from gamepay_cli.engine.play_days import play_days
from gamepay_cli.engine.snapshots import rows_at
from gamepay_cli.errors import DataError, UsageError, did_you_mean
from gamepay_cli.gaps import missing_days, starts_late
from gamepay_cli.job import Job
from gamepay_cli.money.forecast import LEAST_DAYS
from gamepay_cli.money.leaving import ACTIVE_DAYS
from gamepay_cli.money.ledger import Array, Ledger, ledger_of
from gamepay_cli.periods import midnight, shift
from gamepay_cli.plurals import counted
from gamepay_cli.readers.side_files import read_side_file
from gamepay_cli.schemas import TABLES, TAKES_PART, TEXT, TIME, distinct_payments
from gamepay_cli.settings import Settings, day_ranges
from gamepay_cli.tasks.labels import Periods
from gamepay_cli.tasks.targets import Spend
from gamepay_cli.workspace.tables import Tables

PLACES = ("guild", "server")
"""What `forecast --by` takes besides attributes."""
_CHANNELS = ("channel", "media_source", "acquisition_channel", "source", "network", "utm_source")
"""The first of these is learnt from, where no attribute is asked for."""
_MOST_VALUES = 1000
_LONGEST_OPEN_GAP = 14
_ROW = ["player_id", "time"]
_LENGTH = re.compile(r"days|hours|weeks|duration|length")
_DATE = r"^(\d{1,4}[-/.]\d\d?[-/.]\d|\d{8,}$|\d\d?\W+\pL{3,}\W+\d{2,4}$|\pL{3,}\W+\d\d?\W+\d{4}$)"


@dataclass(frozen=True)
class MoneyRequest:
    """All settings of a forecast or of lifetime values, as a recipe holds them."""

    days: int
    by: tuple[str, ...] = ()
    cohort: str | None = None
    installs: float | None = None
    calendar: tuple[str, ...] = ()
    """For each day of a sale, its date and then its name."""
    fixed: tuple[str, ...] = ()
    quiet_days: tuple[str, ...] = ()


def read_calendar(path: str | None) -> tuple[str, ...]:
    """A file with a row for each sale, or for each of its days."""
    if path is None:
        return ()
    optional = {"last_day": TIME, "sale_name": TEXT}
    try:
        rows = read_side_file(path, {"first_day": TIME}, optional, keeps_others=True)
    except DataError as problem:
        cause, has_flag, _ = str(problem).partition(" with --map")
        if not has_flag:
            raise
        advice = "Title the columns `date` and `name`, or `start`, `end` and `name`."
        cause = (
            cause.rpartition(". ")[0]
            .replace("first_day", "the start")
            .replace("last_day", "the end")
        )
        raise DataError(f"{cause}. {advice}") from None
    for other in rows.drop("first_day", *optional) if rows["last_day"].is_null().all() else ():
        if _LENGTH.search(other.name) or (other.str.contains(_DATE).sum() > other.count() / 2):
            raise DataError(
                f"{path}: no column gives the sales' last days, though {other.name!r} may tell "
                "them. Give those as a column `end`, or remove it if each row is one day."
            )
    days: set[str] = set()
    for first, last, name in rows.select("first_day", "last_day", "sale_name").rows():
        length = ((last or first).date() - first.date()).days + 1
        if not 0 < length <= 366:
            raise DataError(f"{path}: the sale of {first.date()} ends on {last.date()}. Mend it.")
        days |= {f"{shift(first.date(), n)} {(name or 'sale').casefold()}" for n in range(length)}
    return tuple(sorted(days))


@dataclass(frozen=True)
class MoneyQuestion:
    job: Job
    request: MoneyRequest

    @property
    def tables(self) -> Tables:
        return self.job.workspace.tables

    @property
    def settings(self) -> Settings:
        return Settings(fixed=self.request.fixed, quiet_days=self.request.quiet_days)


@dataclass
class MoneyInputs:
    """The rows before a cut-off. Reading them adds to `warnings` and `cautions`."""

    question: MoneyQuestion
    as_of: date
    warnings: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)

    @cached_property
    def payments(self) -> pl.DataFrame:
        return distinct_payments(self.question.tables.read("payments", end=self.as_of))

    @cached_property
    def players(self) -> pl.DataFrame:
        return rows_at(self.question.tables, "players", self.question.settings, self.as_of)

    @property
    def currency(self) -> str | None:
        ads = self.question.tables.read("ads", shift(self.as_of, -1), self.as_of, ["currency"])
        codes = pl.concat([self.payments["currency"], ads["currency"]]).drop_nulls().unique()
        return codes[0] if len(codes) == 1 else None

    @property
    def quiet(self) -> Array:
        """For each day of the logs, whether `--quiet-days` names it."""
        start, ranges = self.question.tables.span().start, self.question.request.quiet_days
        days = (shift(start, n) for n in range((self.as_of - start).days))
        return np.array([any(a <= day <= b for a, b in day_ranges(ranges)) for day in days], bool)

    @cached_property
    def ledger(self) -> Ledger:
        tables, as_of, start = self.question.tables, self.as_of, self._start()
        self.question.job.once(require_matching_ids)
        gaps, has_events = self._gaps(), bool(tables.parts("events", end=as_of))
        missing = {
            name: {day for gap in gaps if gap.table == table for day in gap.days}
            for name, table in zip(
                ("play", "payments", "ads"),
                ("events" if has_events else "matches", "payments", "ads"),
                strict=True,
            )
        }
        signs = [
            self.players.select(_ROW),
            self.players.select("player_id", time="first_paid_at"),
            *(tables.read(table, end=as_of, columns=_ROW) for table in ("guilds", "friends")),
        ]
        ledger = ledger_of(
            start,
            as_of,
            play=play_days(self.question.job, start, as_of),
            payments=self.payments.select(*_ROW, "amount"),
            ads=tables.pieces("ads", start, as_of, [*_ROW, "amount"]),
            sign_ups=pl.concat(signs).drop_nulls(),
            missing=missing,
        )
        self._require_enough(ledger, gaps)
        sales: dict[str, list[int]] = {}
        for day, _, name in (text.partition(" ") for text in self.question.request.calendar):
            sales.setdefault(name, []).append((date.fromisoformat(day) - start).days)
        return replace(ledger, sales={name: np.array(sales[name]) for name in sorted(sales)})

    def attributes(self, names: Sequence[str]) -> pl.DataFrame:
        """For each player of the ledger, the latest value of some attributes."""
        from gamepay_cli.features.attributes import attributes_at

        for name in (name for name in names if name not in self._attribute_names):
            known = ", ".join(self._attribute_names) or "none"
            raise UsageError(
                f"--by {name}: `players` has no such column. Its attributes are: {known}."
                + did_you_mean(name, self._attribute_names)
            )
        if not names:
            return pl.DataFrame()
        found = attributes_at(self._earlier_players, self.ledger.ids, names)
        for column in (x for x in found if x.n_unique() > _MOST_VALUES):
            raise UsageError(
                f"--by {column.name}: it has more than {_MOST_VALUES:,} values. Name a column that "
                "many players share, such as a channel."
            )
        return found

    def traits(self, asked: pl.DataFrame) -> pl.DataFrame:
        """The attributes that the model may learn from: those that do not follow from play."""
        channel = [name for name in _CHANNELS if name in self._attribute_names][:1]
        harmless = self._harmless(asked)
        for name in (name for name in asked.columns if name not in harmless.columns):
            self.warnings.append(
                f"The values of {name} may change as players play, so nothing is learnt from "
                "them, and players are grouped by their latest. If they never change, add "
                f"--fixed {name}."
            )
        if harmless.width or not channel or self.players[channel[0]].n_unique() > _MOST_VALUES:
            return harmless
        return self._harmless(self.attributes(channel))

    def place(self, name: str, as_of: date) -> pl.Series:
        """Each player's guild at a cut-off, or the server of most of their latest matches."""
        tables, column = self.question.tables, f"{name}_id"
        table = "guilds" if name == "guild" else "matches"
        if (table, column) not in tables.filled():
            raise DataError(f"--by {name} needs `{table}` with a `{column}`. Load them first.")
        if name == "guild":
            rows = rows_at(tables, table, self.question.settings, as_of)
            rows = rows.filter(pl.col("left_at").is_null()).sort("time", column)
        else:
            seats = ["player_id", column, "is_bot", "is_spectator"]
            pieces = tables.pieces(table, shift(as_of, -ACTIVE_DAYS), as_of, seats)
            counts = (x.filter(TAKES_PART).group_by("player_id", column).len() for x in pieces)
            rows = pl.concat(counts).drop_nulls().group_by("player_id", column).sum()
            rows = rows.sort("len", column)
        latest = rows.unique("player_id", keep="last").select("player_id", column)
        found = self.ledger.ids.to_frame().join(latest, "player_id", "left", maintain_order="left")
        return found[column].alias(name)

    @cached_property
    def _earlier_players(self) -> pl.DataFrame:
        return self.players.filter((pl.col("time") < midnight(self.as_of)).fill_null(True))

    @cached_property
    def _attribute_names(self) -> list[str]:
        rows, fields = self._earlier_players, TABLES["players"].fields
        return sorted(x.name for x in rows if x.name not in fields and x.count())

    def _harmless(self, columns: pl.DataFrame) -> pl.DataFrame:
        """Past cohorts are seen by today's values, so those are screened as a snapshot is."""
        from gamepay_cli.features.snapshot_columns import screen

        if not columns.width:
            return columns
        ledger, play = self.ledger, self.ledger.play
        recent = play.rows(ledger.days - ACTIVE_DAYS, ledger.days)
        active = pl.DataFrame(
            {
                "player_id": ledger.ids,
                "recency": ledger.idle_days,
                "login_days": np.bincount(play.players[recent], minlength=len(ledger.ids)),
                "events_ever": np.bincount(play.players, minlength=len(ledger.ids)),
                "tenure": ledger.days - ledger.first_days,
            }
        ).filter(pl.col("login_days") > 0)
        snapshot = columns.with_columns(
            ledger.ids, time=pl.lit(None, TIME), known_at=pl.lit(midnight(shift(self.as_of, 1)))
        )
        fixed = self.question.request.fixed
        return columns.drop(screen(snapshot, active, self.payments, self.as_of, fixed).left_out)

    def _start(self) -> date:
        """The first day of the logs, which must hold revenue and reach the cut-off."""
        tables, span = self.question.tables, self.question.tables.span()
        if not span.start < shift(self.as_of, 1 - LEAST_DAYS) or self.as_of > span.end:
            raise DataError(
                f"The logs cover {span.start} to {shift(span.end, -1)}, and it takes the "
                f"{LEAST_DAYS} days before {self.as_of}. Choose another --as-of, or load more days."
            )
        parts = (x for table in ("payments", "ads") for x in tables.parts(table, end=self.as_of))
        if not any("amount" in part.filled for part in parts):
            raise DataError(
                f"There are no payments with an `amount`, and no ads, before {self.as_of}. Load "
                "them with `gamepay ingest FILE --table payments`."
            )
        everyone = Periods.alike(pl.Series([""]), span.start, self.as_of)
        self.warnings += Spend().doubts(tables, everyone)
        return span.start

    def _gaps(self) -> list[Gap]:
        tables, start, quiet = self.question.tables, self.question.tables.span().start, self.quiet
        gaps = Calendar(tables, self.question.settings, Spend(), self.as_of).gaps
        if tables.parts("events", end=self.as_of):
            gaps = [gap for gap in gaps if gap.table != "matches"]
        rows = tables.rows_per_day("ads")
        counts = [rows.get(shift(start, n), 0) for n in range(len(quiet))]
        days = [x for x in (*range(starts_late(counts)), *missing_days(counts)) if not quiet[x]]
        for _, run in groupby(enumerate(days), lambda x: x[1] - x[0]):
            dates = [shift(start, day) for _, day in run]
            gaps.append(Gap("ads", dates[0], dates[-1]))
        return gaps

    def _require_enough(self, ledger: Ledger, gaps: list[Gap]) -> None:
        """Refuse logs whose latest weeks are mostly missing, and name the gaps of others."""
        known = ledger.play.known & ledger.revenue_known
        if known.sum() < LEAST_DAYS or not known[-_LONGEST_OPEN_GAP:].any():
            gap = max(gaps, key=lambda gap: (gap.last_day, len(gap.days)))
            raise DataError(f"Too many days are missing before {self.as_of}. {gap} {gap.advice}")
        recent = shift(self.as_of, -ACTIVE_DAYS - self.question.request.days)
        for gap in gaps:
            matters = gap.last_day > gap.first_day and gap.last_day >= recent
            (self.warnings if matters else self.cautions).append(
                f"{gap} They are taken as missing, and not as days on which nobody came. "
                f"{gap.advice}"
            )
        if ledger.settled:
            self.cautions.append(
                f"Those first seen in the logs' first {counted(ledger.settled, 'day')} are mostly "
                "earlier players, so they teach nothing of installs. Sign-up times in `players` "
                "would tell the two apart."
            )
