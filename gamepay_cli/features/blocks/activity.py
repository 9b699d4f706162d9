"""How much, how lately and how far a player has played in the window."""

from gamepay_cli.features.block import Block, Portrait, columns
from gamepay_cli.features.wording import ago, counted, stated

_COLUMNS = [
    *columns("attributes", "level", "level"),
    *columns("attributes", "activity", "play_time", "login_days"),
    *columns("behavior", "recency", "recency"),
    *columns("behavior", "activity", "recent_days"),
    *columns("behavior", "trend", "trend"),
    *columns("behavior", "newness", "first_seen"),
    *columns("behavior", "activity", "events", "recent_events"),
]


def _activity(player: Portrait) -> str:
    days, usual = player.own["login_days"], player.typical["login_days"]
    if (tenure := player.own.get("tenure", player.window)) < player.window:
        return f"played on {days} of the {counted(tenure, 'day')} since first seen"
    return (
        f"played on {days} of the last {counted(player.window, 'day')}, where {usual:.0f} is usual"
    )


def _recency(player: Portrait) -> str:
    if player.own.get("days_played_ever") == 0:
        return "has never played"
    return f"last played {ago(player.own['recency'])}"


def _newness(player: Portrait) -> str:
    if "tenure" in player.own:
        return f"first seen {ago(player.own['tenure'])}"
    return f"first played in this window {ago(player.own['first_seen'])}"


def _trend(player: Portrait) -> str | None:
    change, half = player.own["trend"], player.window // 2
    days = counted(abs(change), "more day" if change > 0 else "fewer day")
    return f"played {days} in the last {half} than in the {half} before" if change else None


BLOCK = Block(
    tables={"events": "window", "matches": "window", "players": "ever"},
    columns=_COLUMNS,
    compute=lambda game: game.active.select(column.name for column in _COLUMNS),
    wording={
        "level": lambda p: stated("level", p.own["level"], p.typical["level"]),
        "activity": _activity,
        "recency": _recency,
        "newness": _newness,
        "trend": _trend,
    },
)
