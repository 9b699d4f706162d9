"""Keeps the values of a snapshot of `players` out of the cut-offs before its load.

A row is a snapshot when it has no time, and just as much when its time is the sign-up. At an
earlier cut-off its column counts only if it is shown to be harmless, as a country or an age is.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from gamepay_cli.features.attributes import attribute_names, attributes_at, typed
from gamepay_cli.graph.csr import Array
from gamepay_cli.graph.numbering import number_keys, positions
from gamepay_cli.periods import midnight
from gamepay_cli.schemas import IS_PURCHASE

_CHANGING_NAME = re.compile(
    r"(?:^|[\W_])(?:last|latest|current|total|lifetime|ltv|level|lvl|xp|exp|rank|score|balance|"
    r"gold|gems|coins|vip|tier|spend|spent|revenue|purchases?|paid|payer|paying|premium|"
    r"subscribed|subscriber|churn|churned|active|status|sessions|wins|playtime|count|updated|"
    r"num|cumulative|played|logins|losses|kills|rating|elo|mmr|trophies|streak|banned|"
    r"idle|inactive|dormant|recency|lapsed|uninstalled)"
    r"(?:$|[\W_])|^(?:last(?!name)|latest|current|total|lifetime|is(?:pay|vip|premium)|haspaid)"
)
_TRAIT_NAME = re.compile(
    r"(?:^|[\W_])(?:country|nation|nationality|region|geo|continent|city|locale|language|lang|"
    r"timezone|platform|os|operating|device|manufacturer|store|channel|source|medium|campaign|"
    r"network|utm|referrer|acquisition|acq|organic|install|signup|cohort|gender|sex|age|birth)"
    r"(?:$|[\W_])|^(?:country|platform|channel|device|birth|mediasource)"
)
_TRAIT_VALUE = (
    r"^[A-Z]{2}$|(?i)^(?:ios|android|pc|windows|mac|linux|web|steam|xbox|playstation|switch|"
    r"organic|facebook|meta|google|tiktok|unity|applovin|referral|influencer|male|female)(?:\b|_)"
)
_SAMPLE = 50_000
_HISTORY_SHARE = 0.05
_MOST_GROUPS = 16
_MOST_FOR_A_TRAIT, _MOST_FOR_ABSENCE, _MOST_FOR_OTHERS = 0.5, 0.25, 0.13
"""How far a harmless column goes with what players do. See `association`."""


@dataclass(frozen=True)
class Screening:
    """`players` as a cut-off may see it."""

    players: pl.DataFrame
    left_out: dict[str, str]
    """The columns that may tell the future, each with the sign of it."""
    hindsight: dict[str, float]
    """Those that count although they were loaded later, each with its largest harmless
    association with an outcome."""


def screen(
    players: pl.DataFrame,
    active: pl.DataFrame,
    payments: pl.DataFrame,
    as_of: date,
    fixed: Collection[str],
) -> Screening:
    """Blank what was not known at the cut-off. The signs of harm come from before it only."""
    is_late = (players["known_at"] > midnight(as_of)).to_numpy()
    names = [name for name in attribute_names(players) if name not in fixed]
    if not (names and is_late.any()):
        return Screening(players, {}, {})
    behavior, given = _Behavior.of(active, payments), players["player_id"]
    ids = given.to_numpy() if given.dtype == pl.Int32 else number_keys(given.to_frame())[1]
    sampled, count = positions(given, behavior.ids), 1 + ids.max()

    def owners(codes: Array) -> Array:
        marks = np.zeros(count, np.bool_)
        marks[codes] = True
        return marks

    has_row = np.bincount(sampled + 1, minlength=len(behavior.ids) + 1)[1:] > 0
    absence = behavior.association(pl.Series(has_row))
    texts = attributes_at(players.filter(sampled >= 0), behavior.ids, names)
    has_time = players["time"].is_not_null().to_numpy()
    left_out, hindsight = dict[str, str](), dict[str, float]()
    for name in names:
        is_stated = players[name].is_not_null().to_numpy()
        is_dated, is_trusted = is_stated & has_time, is_stated & ~is_late
        if not _is_one_per_player(ids[is_dated], players["time"].filter(is_dated)):
            is_trusted |= is_dated
        is_wanted = is_stated & ~owners(ids[is_trusted])[ids]
        sign, limit = None, 0.0
        if is_wanted.any():
            sign, limit = _sign_of_change(typed(texts[name], as_of), behavior, absence)
        if 2 * owners(ids[is_wanted]).sum() > owners(ids[is_stated]).sum():
            is_trusted &= not sign
            left_out |= {name: sign} if sign else {}
            hindsight |= {} if sign else {name: limit}
        if (is_stated & ~(is_kept := is_trusted if sign else is_trusted | is_wanted)).any():
            players = players.with_columns(pl.when(pl.Series(is_kept)).then(name))
    return Screening(players, left_out, hindsight)


def association(values: pl.Series, outcome: Array, strata: Array) -> float:
    """The correlation ratio of an outcome with a column within strata, less what chance gives.

    It is 0 where the column's groups have one mean, and 1 where they tell the outcome exactly.
    """
    return _correlation_ratio(groups_of(values), _within(outcome, strata))


def _within(outcome: Array, strata: Array) -> Array:
    """How far each outcome lies above its stratum's mean."""
    means = np.bincount(strata, outcome) / np.bincount(strata).clip(1)
    return np.asarray(outcome - means[strata])


def _correlation_ratio(groups: Array, rest: Array) -> float:
    if (total := float((rest**2).sum())) < 1e-9:
        return 0.0
    sizes = np.bincount(groups)
    explained = (np.bincount(groups, rest) ** 2 / sizes.clip(1)).sum() / total
    freedom = np.count_nonzero(sizes) - 1
    by_chance = (freedom + 4 * np.sqrt(2 * freedom) + 6) / len(rest)
    return float(np.sqrt(max(explained - by_chance, 0)))


def groups_of(values: pl.Series) -> Array:
    """A small number for each value: 0 for a blank, quantiles of a number, or common texts."""
    if values.n_unique() <= _MOST_GROUPS:
        groups = values.rank("dense")
    elif values.dtype == pl.String:
        counts = values.drop_nulls().alias("value").value_counts().sort("count", "value")
        common = counts["value"].tail(_MOST_GROUPS)
        return np.where(values.is_null(), 0, positions(values.fill_null(""), common) + 2)
    else:
        groups = 1 + (values.rank("min").cast(pl.Int64) - 1) * _MOST_GROUPS // 2 // values.count()
    return groups.fill_null(0).to_numpy().astype(np.int64)


@dataclass(frozen=True)
class _Behavior:
    """How much and how lately a sample of the window's players have played and paid, as ranks."""

    ids: pl.Series
    measures: dict[str, Array]
    """Each is set against players who are about as old, since a campaign goes with that."""

    @classmethod
    def of(cls, active: pl.DataFrame, payments: pl.DataFrame) -> "_Behavior":
        sample = active.gather_every(1 + active.height // _SAMPLE)
        bought = (
            payments.filter(IS_PURCHASE, positions(payments["player_id"], sample["player_id"]) >= 0)
            .group_by("player_id")
            .agg(purchases=pl.len(), first=pl.col("time").min(), last=pl.col("time").max())
        )
        sample = sample.join(bought, "player_id", "left", maintain_order="left")
        signs = {
            "recency": "it goes with when a player last played",
            "login_days": "it goes with how much a player played",
            "events_ever": "it goes with how much a player has ever played",
            "purchases": "it tells who has paid",
            "last": "it tells who has paid lately",
        }
        ranks = {x: sample[name].rank().fill_null(0).to_numpy() for name, x in signs.items()}
        tenures = groups_of(sample["tenure"] if sample["tenure"].count() else sample["first"])
        return cls(sample["player_id"], {x: _within(ranks[x], tenures) for x in ranks})

    def association(self, values: pl.Series) -> tuple[float, str]:
        """The largest, and what it says of the column."""
        groups = groups_of(values)
        return max((_correlation_ratio(groups, x), say) for say, x in self.measures.items())


def _is_one_per_player(ids: Array, times: pl.Series) -> bool:
    """Not if players have a history of dated values, nor if one day of export dates them all."""
    rows = np.bincount(ids)
    repeated = pl.DataFrame({"id": ids, "time": times}).filter((rows > 1)[ids])
    changes = repeated.n_unique() - np.count_nonzero(rows > 1)
    days = pl.Series([times.min(), times.max()], dtype=times.dtype).dt.date()
    return bool(changes <= _HISTORY_SHARE * np.count_nonzero(rows) and days[0] != days[1])


def _sign_of_change(
    values: pl.Series, behavior: _Behavior, absence: tuple[float, str]
) -> tuple[str | None, float]:
    """Why a column may be a running total or a current state, and its limit if it is not."""
    if absence[0] > _MOST_FOR_ABSENCE:
        return "who has a row at all goes with what players did", 0
    is_changing, is_trait = (bool(x.search(values.name)) for x in (_CHANGING_NAME, _TRAIT_NAME))
    if values.dtype == pl.Datetime:  # A later date in it gives it away, and leaves it out.
        return None, _MOST_FOR_A_TRAIT
    if values.dtype == pl.String and not is_trait:
        is_trait = 2 * values.str.contains(_TRAIT_VALUE).sum() > values.count()
    limit = _MOST_FOR_A_TRAIT if is_trait and not is_changing else _MOST_FOR_OTHERS
    strength, sign = behavior.association(values)
    if strength > limit:
        return sign, 0
    return "going by its name" if is_changing and not is_trait else None, limit
