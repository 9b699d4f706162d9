"""Which group each feature belongs to: the paper's three (section 4), and ours."""

from collections.abc import Iterable

from gamepay_cli.features.behavior import EVENT_PREFIXES
from gamepay_cli.features.social import HOP_PREFIXES

SOCIAL_EFFECTS = {
    "social influence": ("paying_neighbors",),
    "strong and weak ties": ("strong_paying_neighbors", "weak_paying_neighbors"),
    "status": ("neighbor_spend",),
    "structural diversity": ("paying_neighbors", "paying_components"),
}
"""The columns behind each row of the paper's Table 3."""

_NAMED = {
    "attributes": (
        *("level", "login_days", "play_time", "degree", "has_relation", "in_guild"),
        *("pagerank", "is_central", "hole_score", "is_hole_spanner"),
    ),
    "social": tuple(dict.fromkeys(name for names in SOCIAL_EFFECTS.values() for name in names)),
    "behavior": (
        *("recency", "trend", "recent_days", "first_seen"),
        *("events", "recent_events", "matches_played"),
    ),
    "neighbors": (
        *("recent_paying_neighbors", "strong_ties", "guild_mates", "guild_paying_share"),
        *("friends", "paying_friends", "friend_paying_share"),
    ),
}
_PREFIXED = {"behavior": EVENT_PREFIXES, "neighbors": HOP_PREFIXES}
GROUPS = tuple(_NAMED)


def built_in_group(name: str) -> str | None:
    """The group of a feature that gamepay computes; None for an attribute from `players`."""
    for group, names in _NAMED.items():
        if name in names or name.startswith(_PREFIXED.get(group, ())):
            return group
    return None


def group_of(name: str) -> str:
    return built_in_group(name) or "attributes"


def in_groups(names: Iterable[str], *groups: str) -> list[str]:
    return [name for name in names if name != "player_id" and group_of(name) in groups]


def attribute_column(name: str) -> str:
    """An attribute's column, renamed if it would clash with one of ours or read as a pattern."""
    clashes = built_in_group(name) or name == "new_payer" or name.startswith(("*", "^"))
    return f"player_{name}" if clashes else name


def made_from(name: str) -> set[str]:
    """Every column that carries an attribute or a feature of this name."""
    derived = (f"{prefix}{name}" for prefix in ("days_since_", *HOP_PREFIXES))
    return {name, attribute_column(name), *derived}
