"""Who is chosen, who is held out, and which offer each member gets.

Every draw is a salted hash of a unit, which is a player or a circle of friends. A unit is named by
its draw, a number that says nothing of who is in it. Each chance is recorded, so every night is a
test.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gamepay_cli.campaigns import GROUPS
from gamepay_cli.campaigns.statistics import detectable_rate
from gamepay_cli.uplift.experiment import Integers, Numbers, observed_chances

_DRAW_BITS = 63


def draws(ids: Iterable[str], salt: str) -> pl.Series:
    """A uniform number for each id, the same on any night and any machine."""
    key = hashlib.blake2b(salt.encode(errors="replace")).digest()
    digests = (hashlib.blake2b(x.encode(), key=key, digest_size=8).digest() for x in ids)
    numbers = np.fromiter(digests, "S8").view(">u8")
    return pl.Series("unit", (numbers >> np.uint64(1)).astype(np.int64))


def uniform(drawn: pl.Series) -> NDArray[np.float64]:
    """Draws as numbers from 0 to 1."""
    return np.asarray(drawn.to_numpy() / 2.0**_DRAW_BITS)


def numbered(values: pl.Series) -> NDArray[np.int64]:
    """Equal values get one number, from 0."""
    return values.rank("dense").to_numpy().astype(np.int64) - 1


def is_held_out(share: float) -> pl.Expr:
    return pl.col("unit") < int(share * 2**_DRAW_BITS)


def in_lasting_holdout(ids: pl.Series, share: float) -> NDArray[np.bool_]:
    """Whether each player never gets an offer. A larger share holds all those of a smaller one."""
    return uniform(draws(ids, "the lasting holdout")) < share if share else np.zeros(len(ids), bool)


def friend_units(circles: pl.DataFrame, earlier: pl.DataFrame, salt: str) -> pl.DataFrame:
    """`player_id` and `unit` for the players of `circles`, who are friends if `circle` is equal.

    `earlier` has the units of past nights. A player keeps theirs, and a newcomer takes the
    commonest one in their circle, so that nobody changes sides as the graph changes.
    """
    players = circles.join(earlier, on="player_id", how="left")
    units = players.group_by("circle").agg(
        founder=pl.col("player_id").min(), inherited=pl.col("unit").drop_nulls().mode().min()
    )
    units = units.with_columns(drawn=draws(units["founder"], salt))
    return players.join(units, on="circle").select(
        "player_id", unit=pl.coalesce("unit", "inherited", "drawn")
    )


@dataclass(frozen=True)
class Detectable:
    """The smallest change from `rate` that a comparison of two sets of players can show."""

    first: str
    second: str
    rate: float
    difference: float
    lift: float


def apply_exclusions(
    candidates: pl.Series, exclusions: Mapping[str, pl.Series]
) -> tuple[pl.Series, dict[str, int]]:
    """The ids that remain, and how many each reason removed of those that earlier ones had left."""
    counts = {}
    for reason, ids in exclusions.items():
        left = candidates.filter(~candidates.is_in(ids.implode())) if len(ids) else candidates
        counts[reason], candidates = len(candidates) - len(left), left
    return candidates, counts


def top_groups(
    eligible: pl.Series, rankings: Mapping[str, pl.Series], sizes: Mapping[str, int]
) -> pl.DataFrame:
    """A row for each player and group. A ranking holds ids, best first."""
    tops = {
        group: ranking.filter(ranking.is_in(eligible.implode())).head(sizes[group])
        for group, ranking in rankings.items()
    }
    return pl.concat(
        ids.to_frame("player_id").with_columns(group=pl.lit(group)) for group, ids in tops.items()
    )


def offer_list(members: pl.DataFrame, label: str) -> pl.DataFrame:
    """One row for each player who gets the offer, best first, naming all of their groups.

    `label` is the column of the expected outcome.
    """
    more = [x for x in (label, "uplift", "offer") if x in members and x != "probability"]
    return (
        members.filter(~pl.col("held_out"))
        .sort("rank", "group")
        .group_by("player_id", maintain_order=True)
        .agg(
            pl.col("rank", "probability", "reasons", "as_of", "model").first(),
            pl.col("group").str.join("+"),
            pl.col(more).first(),
        )
    )


def detectable_effects(
    members: pl.DataFrame, is_wanted: bool = True, correlation: float = 0.0
) -> list[Detectable]:
    """The smallest changes for the better that these sizes can show, at the model's own rates.

    `correlation` is that of the outcomes of two players in one unit.
    """
    players, offered = members.unique("player_id"), members.filter(~pl.col("held_out"))
    pairs = {("offer", "holdout"): (offered.unique("player_id"), players.filter("held_out"))}
    groups = [group for group in GROUPS if group in members["group"]]
    for group in groups[:-1]:
        first, second = (offered.filter(group=name) for name in (group, groups[-1]))
        pairs[group, groups[-1]] = first, second
    return [
        Detectable(*names, *_detectable(*sides, is_wanted, correlation))
        for names, sides in pairs.items()
        if sides[1].height
    ]


def design_effect(units: pl.Series, correlation: float) -> float:
    """How many players drawn in these units tell as much as one who was drawn alone."""
    companions = np.square(units.unique_counts().to_numpy() * 1.0).sum() / max(len(units), 1) - 1
    return 1 + max(float(companions), 0) * correlation


def _detectable(
    first: pl.DataFrame, second: pl.DataFrame, is_wanted: bool, correlation: float
) -> tuple[float, float, float]:
    rate = float(np.sort(second["probability"].to_numpy().astype(float)).mean())
    both = pl.concat([first, second]).unique("player_id")
    inflation = design_effect(both["unit"], correlation)
    sizes = first.height, second.height, first.height + second.height - both.height
    raised = detectable_rate(rate if is_wanted else 1 - rate, *(x / inflation for x in sizes))
    raised = raised if is_wanted else 1 - raised
    return rate, raised - rate, raised / rate - 1 if rate else raised


HOLDOUT, ONLY_OFFER = "holdout", "offer"


def chance_column(arm: str) -> str:
    return f"chance_{arm}"


def with_explorers(
    ranked: pl.DataFrame, eligible: pl.Series, size: int, share: float, salt: str
) -> pl.DataFrame:
    """The first `size` of `player_id` and `best`, a share of whom give way to random players.

    Those have no `best`, and are spread evenly, so that any head of the list has its share.
    """
    size = min(size, ranked.height)
    chosen = ranked.head(size - round(size * share))
    if chosen.height == size:
        return chosen
    rest = eligible.filter(~eligible.is_in(chosen["player_id"].implode()))
    explorers = rest.gather(draws(rest, salt).arg_sort()).head(size - chosen.height)
    parts = chosen, explorers.to_frame("player_id")
    places = (pl.int_range(pl.len()) + 0.5) / pl.len()
    merged = pl.concat([part.with_columns(place=places) for part in parts], how="diagonal")
    return merged.sort("place", maintain_order=True).drop("place")


def with_offers(
    players: pl.DataFrame, offers: Sequence[str], holdout: float, explore: float, salt: str
) -> pl.DataFrame:
    """Adds `offer` and each arm's chance to `unit` and `best`, the number of an offer or null.

    A unit draws one random offer, for all nights. Players get it if they have no best one, and
    otherwise with the chance `explore`. A held-out player's `offer` is the one that was withheld.
    """
    units, count = players["unit"].cast(pl.String), len(offers)
    random, luck = (
        uniform(draws(units, f"{salt} {purpose}")) if count > 1 else np.zeros(len(units))
        for purpose in ("offer", "explore")
    )
    best = players["best"].fill_null(-1).to_numpy()
    by_lot = np.where(best < 0, 1.0, explore)
    numbers = np.where(luck < by_lot, (random * count).astype(int).clip(max=count - 1), best)
    chances = {
        chance_column(name): (1 - holdout) * (by_lot / count + (1 - by_lot) * (best == number))
        for number, name in enumerate(offers)
    }
    return players.with_columns(
        pl.lit(holdout, pl.Float64).alias(chance_column(HOLDOUT)),
        offer=pl.Series(list(offers), dtype=pl.String).gather(numbers),
        **chances,
    )


def affordable(
    players: pl.DataFrame, offers: Sequence[str], costs: Numbers, budget: float
) -> pl.DataFrame:
    """The head of the list whose offers the budget pays for. The holdout costs nothing."""
    cost = pl.col("offer").replace_strict(list(offers), list(costs), return_dtype=pl.Float64)
    return players.filter((cost * ~pl.col("held_out")).cum_sum() <= budget * (1 + 1e-9))


def arms_of(
    players: pl.DataFrame, by_group: bool
) -> tuple[pl.DataFrame, tuple[str, ...], Integers, Numbers]:
    """The players who can be compared, the offers, and each one's arm and chance of every arm.

    With `by_group` each group is an offer, and a player in several of them is left out, as is a
    stratum that has only one side.
    """
    offer = pl.col("offer") if "offer" in players else pl.lit(ONLY_OFFER)
    if by_group:
        players = players.filter(pl.col("groups").list.len() == 1)
        offer = pl.col("groups").list.first()
        is_mixed = pl.col("held_out").n_unique().over("stratum") > 1
        players = players.filter(is_mixed | ~pl.col("held_out").any())
    players = players.with_columns(arm=pl.when(~pl.col("held_out")).then(offer))
    offers = tuple(players["arm"].drop_nulls().unique().sort())
    numbers = {name: number for number, name in enumerate(offers, 1)}
    arm = np.array([numbers.get(name, 0) for name in players["arm"]], np.int64)
    # An import records no chances.
    if chance_column(HOLDOUT) in players and not players[chance_column(HOLDOUT)].has_nulls():
        chances = players.select(map(chance_column, (HOLDOUT, *offers))).to_numpy()
        return players, offers, arm, chances / chances.sum(1, keepdims=True)
    return (
        players,
        offers,
        arm,
        observed_chances(arm, len(offers) + 1, players["stratum"].to_numpy()),
    )
