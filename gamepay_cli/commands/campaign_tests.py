"""`campaign import` and `campaign readout`: a test's groups, and whether the offer worked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gamepay_cli.commands.command import WRITING, Command, job_flags
from gamepay_cli.commands.terminal import percent, say, table
from gamepay_cli.commands.wording import (
    target_in,
)
from gamepay_cli.engine.campaign.requests import (
    Assignment,
    ReadoutRequest,
)
from gamepay_cli.flags import Given, argument, embedded
from gamepay_cli.plurals import counted
from gamepay_cli.results import Json

Column = list[tuple[str, Any]]
_GROUPS_ACROSS = 3
_HORIZON = "Days from a player's start in which payments count."


@dataclass(frozen=True, kw_only=True)
class CampaignImport(Command):
    """Take test groups that were assigned elsewhere.

    Example: gamepay campaign import prices groups.csv

    FILE has player_id and group, and may have time (when the campaign began for that player) and
    cluster (the same for players who were assigned together).
    """

    name: str = argument()
    job: Given = job_flags(
        *WRITING,
        as_of="The start, for rows that have no time.",
        horizon=f"{_HORIZON} [default: no limit]",
    )
    groups: Assignment = embedded()

    def run(self) -> object:
        from gamepay_cli.engine.campaign import assignment

        with self.open() as job:
            return assignment.run(job, self.name, self.groups)

    def render(self, result: Json) -> None:
        total = result["selected"]
        say(
            f"Campaign {result['campaign']} has {counted(total, 'player')}, {result['held_out']:,} "
            "held out.\n"
        )
        rows = [(group, size, percent(size / total)) for group, size in result["groups"].items()]
        table(["group", "players", "share"], rows)
        say(f"\nNext: gamepay campaign readout {result['campaign']}")
        say("The next `gamepay run` allows for these offers, which earlier models could not.")


@dataclass(frozen=True, kw_only=True)
class CampaignReadout(Command):
    """Say whether a campaign worked.

    Example: gamepay campaign readout spring --clicks clicks.csv

    Compares each arm with the holdout among like players, in profit and in new payers. A read or
    click log has player_id, and may have time and campaign.
    """

    request: ReadoutRequest = embedded()
    job: Given = job_flags(
        "wait",
        fixed="An attribute that never changes, so the split may have depended on it; repeatable.",
        ignore_attribute="An attribute that the split did not depend on; repeatable.",
        horizon=f"{_HORIZON} [default: the campaign's]",
        as_of="Count only what happened before this date.",
    )

    def run(self) -> object:
        from gamepay_cli.engine.campaign import policy, readout

        with self.open() as job:
            if self.request.all:
                return policy.read_out_all(job, self.request.logs.timezone, self.request.offers)
            return readout.run(job, self.request)

    def render(self, result: Json) -> None:
        if "campaigns" in result:
            _render_all(result)
            return
        starts = " to ".join(dict.fromkeys([result["first_start"], result["last_start"]]))
        window = (
            f"for {counted(result['horizon'], 'day')}"
            if result["horizon"]
            else "with no time limit"
        )
        say(f"Campaign {result['campaign']}: {counted(result['players'], 'player')} from {starts}.")
        what = "Payments" if target_in(result).labeled_by[0][0] == "payments" else "The logs"
        say(f"{what} count {window}, and are loaded up to the start of {result['data_end']}.")
        say()
        for sentence in result["findings"]:
            say(sentence)
        if result["verdict"] in ("withheld", "too_early"):
            return
        _across("got the offer", result["groups"], partial(_group_column, result))
        against = partial(_holdout_column, result)
        if not result["arms"]:
            _across("against the holdout", result["holdout"][:1], against)
        _across("each group", result["holdout"][1:], against)
        _across("each offer", result["offers"], against)
        _effects(result)
        say()
        if check := result["ratio_check"]:
            say(f"The sizes fit the planned ratio (p = {check['p_value']:.2g}).")
        if result["enough_time"]:
            say(
                f"Enough time has passed: all players have had "
                f"{counted(result['days_needed'], 'day')}."
            )
        say("Next: gamepay report")


def _render_all(result: Json) -> None:
    say(
        f"{counted(result['offers'], 'offer')} of {', '.join(result['campaigns'])}, from "
        f"{result['first_start']} to the start of {result['data_end']}: "
        f"{counted(result['players'], 'player')} against {result['held_out']:,} held out.\n"
    )
    for sentence in result["findings"]:
        say(sentence)


def _across(title: str, rows: Sequence[Json], column: Callable[[Json], Column]) -> None:
    """Groups side by side, as in the paper, leaving out lines that are empty for all."""
    for start in range(0, len(rows), _GROUPS_ACROSS):
        shown = rows[start : start + _GROUPS_ACROSS]
        cells = zip(*map(column, shown), strict=True)
        lines = ([line[0][0], *(value for _, value in line)] for line in cells)
        say()
        table(
            [title, *(row["group"] for row in shown)],
            (line for line in lines if any(cell not in (None, "-") for cell in line[1:])),
        )


def _effects(result: Json) -> None:
    """The holdout's comparison again: with less noise, and by segment."""
    rows = [("adjusted by score", result["adjusted"])] if result["adjusted"] else []
    rows += [(f"{x['column']} {x['value']}", x) for x in result.get("segments", ())]
    scale, unit = (1, "per player") if target_in(result).label.is_amount else (100, "per 100")

    def shown(value: float | None) -> str:
        return "-" if value is None else f"{scale * value:+,.2f}"

    if rows:
        say()
        table(
            ["the offer's effect", unit, "from", "to"],
            ([name, *map(shown, (x["effect"], *x["interval"]))] for name, x in rows),
        )


def _group_column(result: Json, row: Json) -> Column:
    counts = [
        ("players", row["size"]),
        ("read rate", percent(row["read_rate"], 2)),
        ("click rate", percent(row["click_rate"], 2)),
        (result["counted"], row["new_payers"]),
        (f"{_counting(result)} rate", percent(row["conversion_rate"], 2)),
        *_estimate("Lift_Ratio", row["lift_ratio"], "+.1%"),
    ]
    return counts + _has_revenue(result) * [
        ("revenue", f"{row['revenue']:,.2f}"),
        ("revenue per player", f"{row['revenue_per_player']:,.2f}"),
        *_estimate(f"  against {result['baseline']}", row["revenue_difference"], "+,.2f"),
    ]


def _holdout_column(result: Json, row: Json) -> Column:
    held_out, has_revenue = row["held_out"], _has_revenue(result)
    revenue = f"{held_out['revenue_per_player']:,.2f}" if has_revenue else None
    alike = percent(row["compared_rates"][1], 2)
    return [
        ("held out", held_out["size"]),
        (f"  {_counting(result)} rate", percent(held_out["conversion_rate"], 2)),
        (
            "    among like players",
            alike if alike != percent(held_out["conversion_rate"], 2) else None,
        ),
        ("  revenue per player", revenue),
        *_estimate(f"lift in {_counting(result)}", row["lift"], "+.1%"),
        *_estimate("gain per player", row["revenue_difference"] if has_revenue else None, "+,.2f"),
    ]


def _counting(result: Json) -> str:
    """An outcome that the studio does not want is no conversion."""
    return "conversion" if target_in(result).is_wanted else str(result["outcome"])


def _has_revenue(result: Json) -> bool:
    sides = [*result["groups"], *(row["held_out"] for row in result["holdout"])]
    return any(side["revenue"] for side in sides)


def _estimate(label: str, estimate: Json | None, style: str) -> Column:
    keys = "estimate", "low", "high", "p_value"
    value, low, high, p_value = ((estimate or {}).get(key) for key in keys)
    bounds = ("inf" if bound is None else format(bound, style) for bound in (low, high))
    missing = None if low is None else "undefined"
    return [
        (label, missing if value is None else format(value, style)),
        ("  95% interval", None if low is None else " to ".join(bounds)),
        ("  p-value", None if p_value is None else f"{p_value:.2g}"),
    ]
