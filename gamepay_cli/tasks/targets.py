"""What can be predicted: for each target its players, its label, its rules and its words."""

import difflib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import date
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.errors import DataError, UsageError
from gamepay_cli.evaluation.performance import Words
from gamepay_cli.features.payers import first_purchases
from gamepay_cli.periods import midnight
from gamepay_cli.schemas import RULE_PREFIX, TAKES_PART
from gamepay_cli.tasks.labels import MONEY, YES_OR_NO, Logs, Periods

PLAYED = pl.col("login_days") > 0
PURCHASED = pl.col("window_purchases") > 0
_AS_MANY_SUBSCRIBERS = 0.85
_SINCE_EITHER = pl.min_horizontal("recency", "days_since_purchase")
_RENEWAL_IN = pl.coalesce(pl.col("^renewal_in$"), pl.repeat(None, pl.len(), dtype=pl.Float64))
"""Null but for subscribers. A game with none lacks the column, and polars would give a bare
literal one row for each chunk."""
_SUBSCRIBES = _RENEWAL_IN >= 0
PLAY = (("events", "time"), ("matches", "time"))
PAYMENTS = (("payments", "time"),)
Source = tuple[str, str]
"""A table, and a column that must hold values."""


class Target(ABC):
    """An outcome that players may have in the horizon."""

    name: str
    """As `--target` takes it."""
    needs: tuple[tuple[Source, ...], ...]
    """One of each tuple must be loaded."""
    labeled_by: tuple[Source, ...]
    scored: pl.Expr
    """Who may be scored, from the features of everyone who played or purchased in the window."""
    idle = pl.col("recency")
    """The days since a player was last seen."""
    seen_share = 1.0
    """The last part of the window in which a player must have been seen, without `--seen`."""
    rules: Mapping[str, pl.Expr]
    """Simple rankings over the features, the customary one first. Higher is more of the label."""
    audience: str
    """Those who are scored, such as "free players"."""
    chance_of: str
    """What `probability` is the chance of, such as "a first purchase"."""
    words: Words
    is_wanted = True
    """Whether a studio wants more of the outcome."""
    label = YES_OR_NO
    label_name = "label"
    """The labels' column beside the features."""
    excludes_payers = False
    """Whether only those who have never paid can have the outcome."""

    @property
    def direction(self) -> int:
        """The sign of a change in the outcome that the studio would welcome."""
        return 1 if self.is_wanted else -1

    @property
    def gained(self) -> str:
        """What an offer that works brings, such as "fewer leavers"."""
        return f"{'more' if self.is_wanted else 'fewer'} {self.label.unit or self.words.positives}"

    @abstractmethod
    def outcomes(self, logs: Logs, periods: Periods) -> NDArray[np.float64]:
        """What each player did in their period: 0 or 1, or an amount. Nothing later is read."""

    def doubts(self, logs: Logs, periods: Periods) -> list[str]:
        """What the outcomes leave out. It refuses logs from which they would come out wrong."""
        return []

    def labels(self, logs: Logs, ids: pl.Series, start: date, end: date) -> NDArray[np.bool_]:
        return self.outcomes(logs, Periods.alike(ids, start, end)) > 0

    def candidates(
        self, everyone: pl.LazyFrame, logs: Logs, start: date, end: date
    ) -> pl.DataFrame:
        """The features of those who are scored, for the window [start, end)."""
        return everyone.filter(self.scored).collect()

    def for_newcomers(self) -> None:
        """Score those too who have signed up and done nothing yet."""
        self.scored = pl.lit(True)

    def in_reach(self, seen: int | None, horizon: int) -> pl.Expr:
        """Which candidates are scored: those of the last `seen` days, or of the whole window."""
        return self.idle <= seen if seen else pl.lit(True)

    def is_comparable(self, earlier: pl.DataFrame, latest: pl.DataFrame) -> bool:
        """Whether an earlier cut-off's players were chosen as the latest one's were."""
        return True

    def with_rules(self, features: pl.DataFrame) -> pl.DataFrame:
        """The features, and a column for each rule whose columns are there."""
        rules = features.lazy().select(
            _unknown_last(rule.cast(pl.Float64)).alias(RULE_PREFIX + name)
            for name, rule in self.rules.items()
            if set(rule.meta.root_names()) <= set(features.columns)
        )
        # `with_columns` would copy every feature if one's chunks differ from the others'.
        return pl.DataFrame({x.name: x for x in (*features, *rules.collect())})

    def counted(self, value: Any, prefix: str = "") -> dict[str, Any]:
        """A number of positives, under the name that all targets share and under its own."""
        return {f"{prefix}positives": value, prefix + self.words.key: value}


def then(first: pl.Expr, second: pl.Expr) -> pl.Expr:
    """Ranks by a whole number, and its ties by a number that is not negative."""
    rest = second.cast(pl.Float64)
    return first + rest / (rest + 1)


def _is_due(horizon: int) -> pl.Expr:
    return _RENEWAL_IN.is_between(0, horizon, "left")


def _unknown_last(rule: pl.Expr) -> pl.Expr:
    """A fixed value, so that a stored model reads it the same at every cut-off."""
    return rule.fill_null(-1e9)


class FirstPurchase(Target):
    """Which free players make a first purchase (Fang et al., section 2)."""

    name = "first-purchase"
    needs: tuple[tuple[Source, ...], ...] = (PLAY, PAYMENTS)
    labeled_by = (*PAYMENTS, ("players", "first_paid_at"))
    scored = PLAYED & ~pl.col("is_payer")
    rules: Mapping[str, pl.Expr] = {
        # The paper's prior strategy.
        "most_active": then(pl.col("login_days"), pl.col("events") + pl.col("matches_played")),
        "most_recent": -pl.col("recency"),
    }
    audience, chance_of = "free players", "a first purchase"
    words = Words("new payers", "became new payers", "pay", "new_payers")
    label_name, excludes_payers = "new_payer", True

    def for_newcomers(self) -> None:
        self.scored, self.needs = ~pl.col("is_payer"), ((*PLAY, ("players", "time")), PAYMENTS)
        self.rules = {**self.rules, "newest": -pl.col("tenure")}

    def outcomes(self, logs: Logs, periods: Periods) -> NDArray[np.float64]:
        end = periods.days[1]
        payments = logs.read("payments", None, end, ["player_id", "time", "amount"])
        players = logs.read("players", None, None, ["player_id", "first_paid_at"])
        firsts = first_purchases(payments, players, end).rename({"first_paid_at": "time"})
        return periods.happened([firsts]).astype(np.float64)


class Purchase(Target):
    """Who makes a purchase, whether their first or not."""

    name = "purchase"
    needs: tuple[tuple[Source, ...], ...] = (PAYMENTS,)
    labeled_by = PAYMENTS
    scored, idle = PLAYED | PURCHASED | _SUBSCRIBES, _SINCE_EITHER
    rules: Mapping[str, pl.Expr] = {
        "latest_purchase": -pl.col("days_since_purchase"),
        "most_purchases": then(pl.col("window_purchases"), pl.col("purchases_ever")),
    }
    audience, chance_of = "players", "a purchase"
    words = Words("buyers", "made a purchase", "buy")

    def outcomes(self, logs: Logs, periods: Periods) -> NDArray[np.float64]:
        return periods.purchased(logs).astype(np.float64)

    def in_reach(self, seen: int | None, horizon: int) -> pl.Expr:
        """A subscriber whose renewal is due is scored, however long ago they were seen."""
        return super().in_reach(seen, horizon) | _is_due(horizon).fill_null(False)


class Spend(Purchase):
    """How much each player spends."""

    name = "spend"
    needs = ((("payments", "amount"),),)
    rules = {"recent_spend": pl.col("window_spend"), "spend_ever": pl.col("spend_ever")}
    chance_of = "spending"
    words = Words("spenders", "spent something", "spend")
    label = MONEY

    def outcomes(self, logs: Logs, periods: Periods) -> NDArray[np.float64]:
        return periods.net_spend(logs)

    def doubts(self, logs: Logs, periods: Periods) -> list[str]:
        """A payment with no amount counts as 0. A few may."""
        amounts = logs.read("payments", *periods.days, ["amount"])["amount"]
        share = amounts.null_count() / max(len(amounts), 20)
        if share > 0.5:
            raise DataError(
                "Most payments have no amount, so spend is not known. Load their amounts, or use "
                "--target purchase."
            )
        unpriced = (
            "Over a tenth of the payments have no amount, and are left out of spend. Load their "
            "amounts with --map amount=COLUMN or --set amount=NUMBER."
        )
        return [unpriced] if share > 0.1 else []


class SpendAtLeast(Spend):
    """Who spends at least some amount."""

    label = YES_OR_NO

    def __init__(self, amount: str) -> None:
        try:
            self._amount = float(amount)
        except ValueError:
            self._amount = math.nan
        if not 0 < self._amount < math.inf:
            raise UsageError(f"--target spend:AMOUNT needs a number above 0, not {amount!r}.")
        least = f"{self._amount:.12g}"
        self.name, self.chance_of = f"spend:{least}", f"spending {least} or more"
        self.words = Words("big spenders", f"spent {least} or more", f"spend {least} or more")

    def outcomes(self, logs: Logs, periods: Periods) -> NDArray[np.float64]:
        return (periods.net_spend(logs) >= self._amount).astype(np.float64)


class Churn(Target):
    """Which players stop playing."""

    name = "churn"
    needs = (PLAY,)
    labeled_by = (*PLAY, *PAYMENTS)
    scored, seen_share = PLAYED, 0.25
    rules = {
        "least_recent": pl.col("recency"),
        "fewest_days": -pl.col("login_days"),
        "fewest_days_ever": -pl.col("days_played_ever"),
    }
    audience, chance_of = "active players", "leaving"
    words = Words("leavers", "left", "leave")
    is_wanted = False

    def outcomes(self, logs: Logs, periods: Periods) -> NDArray[np.float64]:
        events = logs.pieces("events", *periods.days, ["player_id", "time"])
        matches = logs.pieces(
            "matches", *periods.days, ["player_id", "time", "is_bot", "is_spectator"]
        )
        played = periods.happened(events) | periods.happened(x.filter(TAKES_PART) for x in matches)
        return (~(played | periods.purchased(logs))).astype(np.float64)


class Lapse(Target):
    """Which payers stop paying."""

    name = "lapse"
    needs = (PAYMENTS,)
    labeled_by = PAYMENTS
    scored, idle = PURCHASED | _SUBSCRIBES, pl.col("days_since_purchase")
    rules = {
        "oldest_purchase": pl.col("days_since_purchase"),
        "fewest_purchases": -then(pl.col("window_purchases"), pl.col("purchases_ever")),
    }
    audience, chance_of = "recent payers", "buying nothing"
    words = Words("lapsed payers", "bought nothing", "lapse")
    is_wanted = False

    def outcomes(self, logs: Logs, periods: Periods) -> NDArray[np.float64]:
        return (~periods.purchased(logs)).astype(np.float64)

    def for_newcomers(self) -> None:
        """Only a payer can lapse."""

    def in_reach(self, seen: int | None, horizon: int) -> pl.Expr:
        """A subscriber is scored when their renewal is due, however long ago they last paid."""
        return _is_due(horizon).fill_null(super().in_reach(seen, horizon))

    def is_comparable(self, earlier: pl.DataFrame, latest: pl.DataFrame) -> bool:
        """Not before the logs had shown a plan's cycle: its subscribers would all seem to lapse."""
        shares = (
            x.with_columns(due=_RENEWAL_IN)["due"].count() / len(x) for x in (earlier, latest)
        )
        return latest.is_empty() or next(shares) >= _AS_MANY_SUBSCRIBERS * next(shares)


class Event(Target):
    """Who has an event of some name."""

    needs = ((("events", "event"),),)
    labeled_by = (("events", "event"),)
    scored = PLAYED
    audience = "active players"

    def __init__(self, event: str) -> None:
        if not event:
            raise UsageError("--target event:NAME needs the name of an event.")
        self._event, self.name, self.chance_of = event, f"event:{event}", f'"{event}"'
        self._count, self._idle = f"count_{event}", f"days_without_{event}"
        self.rules = {"most_often": pl.col(self._count), "most_recent": -pl.col(self._idle)}
        self.words = Words(f'players with "{event}"', f'had "{event}"', f'have "{event}"')

    def outcomes(self, logs: Logs, periods: Periods) -> NDArray[np.float64]:
        return periods.happened(self._rows(logs, *periods.days)).astype(np.float64)

    def candidates(
        self, everyone: pl.LazyFrame, logs: Logs, start: date, end: date
    ) -> pl.DataFrame:
        """The event gets its columns even if it is not among the commonest."""
        idle = (midnight(end) - pl.col("time").max()).dt.total_microseconds() / 86_400e6
        own = pl.concat(self._rows(logs, start, end)).group_by("player_id")
        found = own.agg(pl.len().cast(pl.Int64).alias(self._count), idle.alias(self._idle))
        if found.is_empty():
            raise DataError(self._unheard_of(logs, start, end))
        shared = everyone.filter(self.scored).drop(self._count, self._idle, strict=False).collect()
        # A join would copy every feature.
        added = shared.select("player_id").join(found, "player_id", "left", maintain_order="left")
        return shared.with_columns(added[self._count].fill_null(0), added[self._idle])

    def _rows(self, logs: Logs, start: date, end: date) -> Iterator[pl.DataFrame]:
        for piece in logs.pieces("events", start, end, ["player_id", "time", "event"]):
            yield piece.filter(pl.col("event") == self._event)

    def _unheard_of(self, logs: Logs, start: date, end: date) -> str:
        pieces = logs.pieces("events", start, end, ["event"])
        names = pl.concat(piece["event"].unique() for piece in pieces).drop_nulls().unique().sort()
        close = difflib.get_close_matches(self._event, names.to_list(), 5, cutoff=0)
        return (
            f"No event is named {self._event!r} in the window before {end}. The nearest names "
            f"are: {', '.join(close) or 'none'}."
        )


TARGETS: dict[str, type[Target]] = {
    "first-purchase": FirstPurchase,
    "purchase": Purchase,
    "spend": Spend,
    "spend:AMOUNT": SpendAtLeast,
    "churn": Churn,
    "lapse": Lapse,
    "event:NAME": Event,
}


def target_named(text: str, flag: str = "--target") -> Target:
    """The target of a name in `TARGETS`. What follows a colon is handed to it."""
    kind, colon, argument = text.partition(":")
    wanted = kind.strip().lower().replace("_", "-"), colon
    for pattern, target in TARGETS.items():
        if pattern.partition(":")[:2] == wanted:
            make: Callable[..., Target] = target
            return make(argument) if colon else make()
    names = [*TARGETS, *["ltv:DAYS", "uplift:CAMPAIGN"] * (flag == "--target")]
    raise UsageError(f"{flag} must be one of {', '.join(names)}, not {text!r}.")


def require_support(target: Target, loaded: Collection[Source]) -> None:
    """Refuse a target that the tables cannot support, and name those that they can."""
    if lacking := _lacking(target, loaded):
        able = [name for name, kind in TARGETS.items() if not _lacking(kind, loaded)]
        what = " or ".join(
            x if column == "time" else f"{x} with an `{column}`" for x, column in lacking
        )
        raise DataError(
            f"The workspace has no {what}, which {target.name} needs. Load them with `gamepay "
            f"ingest FILE --table {lacking[0][0]}`."
            + f" As it is, --target can be {', '.join(able)}." * bool(able)
            + " `gamepay mobility` needs only matches." * (("matches", "server_id") in loaded)
        )


def _lacking(kind: Target | type[Target], loaded: Collection[Source]) -> tuple[Source, ...]:
    return next((any_of for any_of in kind.needs if not set(any_of) & set(loaded)), ())
