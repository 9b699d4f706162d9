"""Features in plain words, gathered into themes that each make one reason.

A reason speaks of the player alone. It never names another player, and never says how much or
when any one of them paid.
"""

from collections.abc import Mapping
from typing import Any

from gamepay_cli.features.behavior import EVENT_PREFIXES
from gamepay_cli.features.groups import built_in_group
from gamepay_cli.features.social import HOP_PREFIXES

PROPAGATION = "propagation"

_THEMES = {
    "activity": (
        *("login_days", "play_time", "events", "matches_played", "rule:most_active"),
        *("recent_days", "recent_events"),
    ),
    "recency": ("recency", "rule:most_recent"),
    "trend": ("trend",),
    "newness": ("first_seen",),
    "level": ("level",),
    "ties": ("degree", "has_relation", "strong_ties"),
    "centrality": ("pagerank", "is_central", "hole_score", "is_hole_spanner"),
    "paying company": (
        *("paying_neighbors", "weak_paying_neighbors", "paying_components", "neighbor_spend"),
        "recent_paying_neighbors",
        *(hop + name for hop in HOP_PREFIXES for name in ("payer", "recent_payer")),
    ),
    "close paying company": ("strong_paying_neighbors",),
    "guild": ("in_guild", "guild_mates", "guild_paying_share"),
    "friends": ("friends", "paying_friends", "friend_paying_share"),
}
_THEME_OF = {column: theme for theme, columns in _THEMES.items() for column in columns}

# The column that decides the wording, then the words for above the typical player and for not.
_PHRASES = {
    "ties": ("degree", "plays with many people", "plays with few people"),
    "centrality": ("pagerank", "is well connected", "keeps to a small circle"),
    "paying company": (
        "paying_neighbors",
        "plays with more payers than most",
        "plays in circles where people tend to start paying",
    ),
    "close paying company": (
        "strong_paying_neighbors",
        "has payers among regular team-mates",
        "has few payers among regular team-mates",
    ),
    "friends": ("friends", "has friends like those of new payers", "has few friends"),
}


def theme_of(column: str) -> str:
    if column in _THEME_OF:
        return _THEME_OF[column]
    if column.startswith(HOP_PREFIXES):
        return "company"
    if column.startswith(EVENT_PREFIXES):
        return "count_" + column.partition("_")[2]
    return column if built_in_group(column) else f"attribute:{column}"


def phrase(theme: str, player: Mapping[str, Any], typical: Mapping[str, Any], window: int) -> str:
    """Why a theme speaks for a player, from their features and the median candidate's."""
    if theme in _PHRASES:
        column, above, otherwise = _PHRASES[theme]
        return above if player[column] > typical[column] else otherwise
    if theme.startswith("count_"):
        count = player.get(theme) or 0
        return f'has {count:,} "{theme.removeprefix("count_")}" event{"s" * (count != 1)}'
    if theme.startswith("attribute:") or theme == "level":
        column = theme.removeprefix("attribute:")
        return f"{column.replace('_', ' ')} is {_spoken(player.get(column))}"
    return {
        "activity": f"played on {player['login_days']} of the last {window} days",
        "recency": f"last played {_ago(player['recency'])}",
        "newness": f"first played in this window {_ago(player['first_seen'])}",
        "trend": "is playing more than before"
        if player["trend"] > 0
        else "is not playing more than before",
        "guild": "is in a guild" if player["in_guild"] else "is in no guild",
        "company": "plays in company like that of new payers",
        PROPAGATION: "plays with others who are likely to pay",
    }[theme]


def _spoken(value: Any) -> str:
    if value is None:
        return "not known"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _ago(days: float) -> str:
    return "yesterday" if days <= 1 else f"{-int(-days // 1)} days ago"
