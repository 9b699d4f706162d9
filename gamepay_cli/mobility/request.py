"""What can be asked of the mobility analysis. Imports nothing heavy, because `--help` reads it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date
from functools import partial

from gamepay_cli.flags import Flags, option
from gamepay_cli.results import FLATTENED
from gamepay_cli.settings import Settings

SPLITS = ("server", "paper")
_tuning = partial(option, heading="Tuning")
SHARED_SETTINGS = ("as_of", "max_group_size")
"""What every part depends on."""
_CLASSIFIER = ("split", "sample", "seed")
_FORECAST = ("window", "horizon", "first_days", "seed")
_GROUPS = ("window", "period", "first_days", *_CLASSIFIER)
_WITH_FRIENDS = ("matches", "friends")


@dataclass(frozen=True)
class MobilityRequest(Flags):
    """Everything besides the data that decides a result."""

    as_of: date | None = None
    max_group_size: int = Settings.max_group_size
    window: int = Settings.window
    horizon: int = Settings.horizon
    seed: int = Settings.seed
    first_days: int = _tuning(
        7, "Arrivals this early in the log may be old regulars.", "DAYS", bounds=(0, 3650)
    )
    split: str = _tuning(
        SPLITS[0], "Test growth and pace on other servers, or as the paper does.", choices=SPLITS
    )
    sample: int = _tuning(
        10_000, "The most rows that growth and pace each use.", "ROWS", bounds=(100, 10**8)
    )
    period: int = _tuning(
        7, "The period of flows, and of a group's joint move.", "DAYS", bounds=(1, 3650)
    )
    failover: tuple[str, ...] = option(
        (), "Where its players would go if it closed; repeatable.", "SERVER", has_spaces=True
    )
    merge: tuple[str, ...] = option(
        (), "The same if one server were merged into another.", "FROM=INTO", has_spaces=True
    )
    lstm: bool = False
    """Whether the `lstm` extra is there to be used."""


@dataclass(frozen=True)
class RowsLeftOut:
    bot_and_spectator_rows: int
    rows_without_server: int
    large_matches: int
    large_match_rows: int


@dataclass(frozen=True)
class PartSummary:
    """What a part's manifest holds. It names no player."""

    as_of: date
    skipped: str | None
    cautions: list[str]
    left_out: RowsLeftOut
    figures: object = field(metadata=FLATTENED)


@dataclass(frozen=True)
class MobilityPart:
    task: str
    settings: tuple[str, ...] = ()
    """The fields of `MobilityRequest` that decide it, besides SHARED_SETTINGS."""
    tables: tuple[str, ...] = ("matches",)
    revision: int = 1
    """Raised when the code comes to store something else."""
    is_scenario: bool = False
    """Built only when its own flags ask for it."""
    claims_following: bool = False
    """Such a part is never shown without `evidence`."""


PARTS = {
    part.task: part
    for part in (
        MobilityPart("health", ("window", "horizon", "first_days")),
        MobilityPart("forecast", _FORECAST, revision=2),
        MobilityPart("evidence", ("first_days", "seed")),
        MobilityPart("networks", tables=_WITH_FRIENDS),
        MobilityPart("follows", ("first_days", "seed"), claims_following=True),
        MobilityPart("flows", ("period", "window"), revision=2, claims_following=True),
        MobilityPart("groups", _GROUPS, _WITH_FRIENDS, claims_following=True),
        MobilityPart("growth", _CLASSIFIER, _WITH_FRIENDS),
        MobilityPart("pace", (*_CLASSIFIER, "lstm"), _WITH_FRIENDS),
        MobilityPart("failover", ("failover", "merge", *_FORECAST), revision=3, is_scenario=True),
    )
}
"""In the order of building: what needs most memory comes before JAX is loaded for pace."""
TASKS = tuple(task for task, part in PARTS.items() if not part.is_scenario)


def parts_for(tasks: Collection[str], has_scenario: bool) -> list[str]:
    """The parts to build, in order: those named, or all if nothing is."""
    named = {*tasks, *["failover"] * has_scenario} or {*TASKS}
    named |= {"evidence" for task in named if PARTS[task].claims_following}
    return [task for task in PARTS if task in named]
