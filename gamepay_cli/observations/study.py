"""Section 3 of Fang et al.: each attribute's relative risk (Figure 2), and the social figures."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import reduce
from statistics import NormalDist

import numpy as np
import polars as pl

from gamepay_cli.evaluation.segments import OTHERS, UNKNOWN, audience_columns, segment_names
from gamepay_cli.evaluation.uncertainty import Z95
from gamepay_cli.features.relations import PlayerGraph
from gamepay_cli.graph.csr import Graph
from gamepay_cli.observations.bands import (
    Values,
    band_of,
    even_bands,
    level_starts,
    quantile_starts,
    span_text,
)
from gamepay_cli.observations.curves import (
    Curves,
    PayingNeighbors,
    curves,
    paying_neighbors_of,
    spend_starts,
)
from gamepay_cli.observations.effects import SocialEffect, period_of, social_effects
from gamepay_cli.observations.risk import (
    Mask,
    RelativeRisk,
    adjusted_risk,
    relative_risk,
    stratified_risk,
)
from gamepay_cli.results import FLATTENED

ATTRIBUTES = ("gender", "level", "login", "relation", "guild", "centrality", "structural_hole")
FLAGS = {
    "relation": ("has_relation", "Has neighbours"),
    "guild": ("in_guild", "In a guild"),
    "centrality": ("is_central", "Central in the graph"),
    "structural_hole": ("is_hole_spanner", "Bridges communities"),
}
_VALUES_SHOWN = 8
_ALIKE = {"login_days": 4, "recency": 3, "tenure": 3, "events": 3, "is_payer": 2}
"""What like players have in common, each in so many bands."""
_BRINGING_TIES = ("matches_played", "level")
"""Ties come with play so closely that they are held against these too, and by curves, not bands."""
_EVENT = "count_"

_Group = tuple[str, str, Mask, Mask]
"""The attribute, a label, who has it, and for whom that is known."""


@dataclass(frozen=True)
class AttributeRisk:
    attribute: str
    label: str
    risk: RelativeRisk = field(metadata=FLATTENED)
    alike: "AlikeRisk"


@dataclass(frozen=True)
class AlikeRisk:
    """The ratio among players who are about as active, as recent and as old."""

    ratio: float
    low: float
    high: float
    stands_out: bool
    """Whether luck cannot explain it, even among so many groups."""


def attribute_risks(
    features: pl.DataFrame, pays: Mask, stated: Sequence[str] = ()
) -> list[AttributeRisk]:
    """Each group against everyone else of whom the attribute is known, where there are both."""
    groups = [
        *_stated(features, stated),
        *_levels(features),
        *_logins(features),
        *_flags(features),
        *_events(features),
    ]
    groups = [group for group in groups if group[2].any() and (group[3] & ~group[2]).any()]
    bands = {x: _bands(features[x], count) for x, count in _ALIKE.items() if x in features.columns}
    widening, found = NormalDist().inv_cdf(1 - 0.025 / max(len(groups), 1)) / Z95, []
    for attribute, label, has, known in groups:
        if attribute in FLAGS:
            held = features.select(x for x in (*_ALIKE, *_BRINGING_TIES) if x in features.columns)
            ratio, low, high = astuple(adjusted_risk(pays, has, known & ~has, held))[:3]
        else:
            same = (x for x in bands if attribute != "login" or x not in ("login_days", "events"))
            strata = reduce(
                lambda key, x: key * _ALIKE[x] + bands[x], same, np.zeros(len(pays), int)
            )
            ratio, low, high = stratified_risk(pays, has, known & ~has, strata)
        stands_out = bool(abs(np.log(ratio)) > widening * np.log(high / ratio))
        raw = relative_risk(pays, has, known & ~has)
        found.append(AttributeRisk(attribute, label, raw, AlikeRisk(ratio, low, high, stands_out)))
    return found


def _bands(column: pl.Series, count: int) -> Values:
    ranks = column.cast(pl.Float64).rank("min").fill_null(1).to_numpy().astype(np.intp)
    return ranks > 1 if column.dtype == pl.Boolean else (ranks - 1) * count // len(column)


def _events(features: pl.DataFrame) -> Iterator[_Group]:
    """Those who had each event in the window or, if nearly all did, more often than most."""
    for column in (x for x in features if x.name.startswith(_EVENT) and x.name != "count_unnamed"):
        counts, name = column.fill_null(0).to_numpy(), column.name.removeprefix(_EVENT)
        least = int(np.median(counts)) + 1 if (counts > 0).mean() > 0.9 else 1
        label = f'Had "{name}"' + f" {least} times or more" * (least > 1)
        yield f"event:{name}", label, counts >= least, np.ones(len(counts), bool)


def _stated(features: pl.DataFrame, stated: Sequence[str]) -> Iterator[_Group]:
    """The commonest values of each column of `players`, or the quarters of a number."""
    genders = [name for name in features.columns if name == "gender"]
    others = [name for name in stated if name in features.columns and name != "level"]
    for column in dict.fromkeys((*genders, *audience_columns(features.columns), *others)):
        names = segment_names(features[column], _VALUES_SHOWN)
        known = (names != UNKNOWN).to_numpy()
        for name in names.unique().sort():
            if name not in (OTHERS, UNKNOWN):
                label = f"{column.replace('_', ' ').capitalize()}: {name}"
                yield column, label, (names == name).to_numpy(), known


def _levels(features: pl.DataFrame) -> Iterator[_Group]:
    levels = features["level"].cast(pl.Float64).to_numpy()
    known = np.isfinite(levels)
    starts = level_starts(levels[known])
    bands = band_of(levels, starts)
    for band, name in enumerate(((), ("Low", "High"), ("Low", "Middle", "High"))[len(starts)]):
        has = known & (bands == band)
        yield "level", f"{name} level ({span_text(levels[has])})", has, known


def _logins(features: pl.DataFrame) -> Iterator[_Group]:
    days = features["login_days"].to_numpy()
    is_top = even_bands(days, 2) == 1
    if is_top.any():
        yield "login", f"Played on {days[is_top].min()} days or more", is_top, np.ones_like(is_top)


def _flags(features: pl.DataFrame) -> Iterator[_Group]:
    for attribute, (column, label) in FLAGS.items():
        if column in features.columns:
            has = features[column].fill_null(False).to_numpy()
            yield attribute, label, has, np.ones_like(has)


@dataclass(frozen=True)
class ActivityBand:
    band: str
    players: int
    curves: Curves = field(metadata=FLATTENED)


@dataclass(frozen=True)
class Observations:
    candidates: int
    new_payers: int
    attributes: list[AttributeRisk]
    not_measured: list[str]
    curves: Curves | None = None
    activity_bands: list[ActivityBand] = field(default_factory=list)
    effects: list[SocialEffect] = field(default_factory=list)
    effects_periods: int = 1
    effects_new_payers: int = 0


def by_attributes(features: pl.DataFrame, pays: Mask, stated: Sequence[str]) -> Observations:
    """Who has any outcome. `stated` names the columns of `players`."""
    attributes = attribute_risks(features, pays, stated)
    measured = {row.attribute for row in attributes}
    missing = [name for name in ATTRIBUTES if name not in measured]
    return Observations(len(pays), int(pays.sum()), attributes, missing)


def study(
    features: pl.DataFrame,
    pays: Mask,
    network: PlayerGraph,
    ties: Graph,
    payers: pl.Series,
    strong_tie: int,
    earlier: Iterable[pl.DataFrame] = (),
    stated: Sequence[str] = (),
) -> Observations:
    """`pays` marks the new payers among the rows of `features`; `payers` had paid before.

    `ties` holds the network's edges, weighted by shared matches. `earlier` has the `period_of` each
    earlier cut-off that the effects are to rest on too.
    """
    found = by_attributes(features, pays, stated)
    if not features["paying_neighbors"].sum():
        return found
    neighbors = paying_neighbors_of(features, pays, network, ties, payers, strong_tie)
    periods = [period_of(features, pays, "latest"), *earlier]
    return _with_social(found, features["login_days"].to_numpy(), neighbors, periods)


def _with_social(
    found: Observations, days: Values, neighbors: PayingNeighbors, periods: list[pl.DataFrame]
) -> Observations:
    everyone, amounts = pl.concat(periods), spend_starts(neighbors)
    starts = quantile_starts(days, (1 / 3, 2 / 3))
    latest, pooled = (band_of(x, starts) for x in (days, everyone["login_days"].to_numpy()))
    names = [f"{span_text(days[latest == band])} days" for band in range(len(starts) + 1)]
    return replace(
        found,
        curves=curves(neighbors, amounts),
        activity_bands=[
            ActivityBand(
                name, int((latest == n).sum()), curves(neighbors.only(latest == n), amounts)
            )
            for n, name in enumerate(names)
        ],
        effects=social_effects(everyone, {name: pooled == n for n, name in enumerate(names)}),
        effects_periods=len(periods),
        effects_new_payers=int(everyone["pays"].sum()),
    )
