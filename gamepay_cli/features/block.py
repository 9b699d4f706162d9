"""What a block of features declares about itself, and the phrases that word its reasons."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING, Any, Literal

from gamepay_cli.plurals import counted

if TYPE_CHECKING:
    from gamepay_cli.features.game import Compute

Group = Literal["attributes", "social", "behavior", "neighbors", "history", "payments"]
"""The paper's three groups of features (section 4), and ours."""
UNNAMED = "unnamed"
"""In columns' names, that of events with none."""
_FEWEST_TO_HIDE_IN = 3


@dataclass(frozen=True)
class Column:
    """The declaration of a feature."""

    name: str
    """A name that ends in `*` stands for all that start so."""
    group: Group
    theme: str
    """Columns of one theme make one reason together. A `*` takes what the name's stood for."""
    is_steady: bool = True
    """False if it moves as the logs grow longer, so that its drift says nothing."""


def columns(group: Group, theme: str, *names: str, is_steady: bool = True) -> list[Column]:
    return [Column(name, group, theme, is_steady) for name in names]


@dataclass(frozen=True)
class PlayerProfile:
    """A player's features beside those of like players, from which a reason is worded."""

    features: Mapping[str, Any]
    typical: Mapping[str, Any]
    """The median of their peers."""
    mean: Mapping[str, Any]
    window: int
    subject: str = ""
    """What the theme's `*` stands for, such as an event's name."""

    def is_above(self, column: str) -> bool:
        return bool(self.features[column] > self.typical[column])

    @property
    def event(self) -> str:
        """The subject as an event's name, or a word for events that have none."""
        if self.subject != UNNAMED:
            return f'"{self.subject}"'
        return "other events" if sum(x.startswith("count_") for x in self.mean) > 1 else "events"


@dataclass(frozen=True, eq=False)
class Block:
    """Features that are computed together, with all that is declared about them."""

    tables: Mapping[str, Literal["window", "ever"]]
    """What it reads, and how far back. Features go stale when those rows change."""
    columns: list[Column]
    compute: "Compute"
    """Columns with a row for each of `Game.ids`."""
    wording: Mapping[str, Callable[[PlayerProfile], str | None]]
    """By theme: a fact about the player, true whatever is predicted, or None if none is of note.
    It never names another player, or says what anyone paid."""
    needs: Literal["graph", "tables"] | None = None
    """Which of the game's large parts it uses. They are freed in this order."""
    is_graph_wide: bool = False
    """Whether it works through every edge several times, which a brief game skips."""


def ago(days: float) -> str:
    return "yesterday" if days <= 1 else f"{ceil(days):,} days ago"


def counted_or_no(count: int, thing: str) -> str:
    return counted(count, thing) if count else f"no {thing}s"


def versus(value: float, usual: float) -> str:
    """A ratio in words, such as "5 times the usual" or "30% of the usual"."""
    ratio = value / usual if usual > 0 else 1
    if ratio >= 1.15:
        return f"{round(ratio, 1 if ratio < 3 else None):,g} times the usual"
    return "about the usual" if ratio > 0.85 else f"{max(ratio, 0.01):.0%} of the usual"


def stated(column: str, value: object, typical: float | None) -> str:
    name = column.replace("_", " ")
    if value is None:
        return f"{name} is not known"
    if isinstance(value, str) or typical is None:
        return f"{name} is {value}"
    return f"{name} is {value:.10g}, where {typical:.10g} is usual"


def of_whom_pay(paying: float, among: int) -> str:
    """Such as ", of whom 2 have paid", unless that gives away one person's purchases."""
    if paying and (among < _FEWEST_TO_HIDE_IN or paying == among):
        return ""
    return f", of whom {round(paying) or 'none'} {'has' if paying < 1.5 else 'have'} paid" * (
        among > 0
    )
