"""What a player did in the window: each of the commonest events, and matches."""

from math import log

from gamepay_cli.features.block import Block, Portrait, columns
from gamepay_cli.features.wording import versus
from gamepay_cli.plurals import counted

EVENT_PREFIXES = ("count_", "sum_", "max_")
_OF_NOTE = log(1.25)


def _event(player: Portrait) -> str | None:
    """The count in the window or the lifelong rate, whichever is further from the usual."""
    name, window = player.subject, player.window
    if (count := player.own.get(f"count_{name}")) is None:
        return None
    usual, rate = player.mean[f"count_{name}"], player.own.get(f"per_day_{name}", 1)
    unusual, unusual_rate = abs(log((count + 1) / (usual + 1))), abs(log(rate))
    if max(unusual, unusual_rate) < _OF_NOTE:
        return None
    if unusual_rate > unusual:
        return f'"{name}" at {versus(rate, 1)} rate for each day played'
    if not count:
        return (
            f'no "{name}" in {counted(window, "day")}, where {usual:,.{int(usual < 10)}f} is usual'
        )
    times = "once" if count == 1 else f"{count:,} times"
    return f'"{name}" {times} in {counted(window, "day")}, {versus(count, usual)}'


def _matches(player: Portrait) -> str:
    count, days = player.own["matches_played"], f"in {counted(player.window, 'day')}"
    if not count:
        return f"played no match {days}"
    usual = versus(count, player.mean["matches_played"])
    return f"played {count:,} match{'es' * (count > 1)} {days}, {usual}"


BLOCK = Block(
    tables={"events": "window", "matches": "window"},
    columns=[
        *columns("behavior", "event:*", *(f"{prefix}*" for prefix in EVENT_PREFIXES)),
        *columns("behavior", "matches", "matches_played"),
    ],
    compute=lambda game: [
        *(column for column in game.per_event if column.name.startswith(EVENT_PREFIXES)),
        game.active["matches_played"],
    ],
    wording={"event:*": _event, "matches": _matches},
)
