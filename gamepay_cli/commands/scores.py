"""`scores` and `explain`: the ranked players, and one player's score."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gamepay_cli.commands.command import ASKING, Command, job_flags, targets_option
from gamepay_cli.commands.money import render_value, render_values
from gamepay_cli.commands.terminal import Terminal, chance, say, table
from gamepay_cli.commands.wording import (
    change,
    is_uplift,
    target_in,
    task_in,
    written_to,
)
from gamepay_cli.databases.destination import Destination
from gamepay_cli.flags import Given, argument, embedded, option
from gamepay_cli.named_flags import refuse_unused
from gamepay_cli.plurals import counted
from gamepay_cli.results import Json, jsonable
from gamepay_cli.suffixes import format_of

if TYPE_CHECKING:
    from gamepay_cli.engine.score_tables import ScoreTable
    from gamepay_cli.job import Job
    from gamepay_cli.tasks.labels import Label


_TABLE_ROWS = 20
_WEIGHTS = {"coplay": "Shared matches", "guild": "Shared guilds", "friends": "Weight"}


@dataclass(frozen=True, kw_only=True)
class Scores(Command):
    """Print the players, likeliest first.

    Example: gamepay scores --top 1000 --format csv > scores.csv

    Prints the newest scores, or those of --as-of. The probability is that of the target's outcome
    within the horizon. Several targets give one dated row for each player. It records no contact:
    for a list to send, use `gamepay campaign select`.
    """

    top: int | None = option(
        None, "How many. [default: 20 in a table, else all]", "N", bounds=(0, 10**18)
    )
    target: tuple[str, ...] = targets_option()
    job: Given = job_flags("outcome", "newcomers", "as_of")
    where: tuple[str, ...] = option(
        (),
        'On attributes, features and scores, such as "age >= 18 and spend > 50"; repeatable.',
        "CONDITION",
        has_spaces=True,
        variable="SCORES_WHERE",
    )
    reasons: bool = option(False, "Add the top three reasons for each player.")
    format: str | None = option(
        None,
        "How to write the list. [default: by the --output file's name, else table]",
        choices=("table", "csv", "jsonl", "parquet"),
        variable="OUTPUT_FORMAT",
    )
    destination: Destination = embedded()
    escape_ids: bool = option(False, "In CSV, put ' before ids that look like formulas.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._format != "csv":
            refuse_unused(["escape_ids"], "on a list that is not CSV")
        if self.destination.output and self.format == "table":
            refuse_unused(["format"], "on a file when it is table. Use csv, jsonl or parquet")

    @property
    def _format(self) -> str:
        return format_of(self.format, self.destination.output, "table")

    def _table(self, job: "Job", top: int | None) -> "ScoreTable":
        from gamepay_cli.engine.score_tables import ScoreTable, read_lists

        return ScoreTable(read_lists(job, self.target), top, self.reasons, self.where)

    def run(self) -> Json:
        from gamepay_cli.workspace.exports import export, whole_file

        if not (output := self.destination.output):
            why = "on a list inside the JSON result. Add --output FILE"
            refuse_unused(["format", "escape_ids"], why)
        with self.open(write=False) as job:
            scores = self._table(job, self.top)
            if self.destination.database:
                with self.destination.replacing(job.workspace, scores.pieces(), scores.key) as done:
                    return {**scores.header, **jsonable(done)}
            rows = scores.frame()
        if not output:
            return {**scores.header, "scores": rows.to_dicts()}
        with whole_file(output, self._format, job.workspace) as stream:
            export(rows, self._format, stream, self.escape_ids)
        return {**scores.header, "output": output, "rows": rows.height}

    def show(self, terminal: Terminal) -> None:
        """With no output and no `--json`, the list itself is printed."""
        from gamepay_cli.workspace.exports import export

        if self.destination.output or terminal.as_json:
            super().show(terminal)
            return
        is_table = self._format == "table"
        with self.open(write=False) as job:
            scores = self._table(job, _TABLE_ROWS if self.top is None and is_table else self.top)
            rows = scores.frame()
        if is_table:
            terminal.show({**scores.header, "scores": rows.to_dicts()}, self.render)
        else:
            export(rows, self._format, sys.stdout.buffer, self.escape_ids)

    def render(self, result: Json) -> None:
        if self.destination.output:
            say(f"Wrote {counted(result['rows'], 'player')} to {written_to(result)}.")
            return
        if self.where and self.top != 0 and not result["scores"]:
            say("No scored player is known to meet --where.")
            return
        if "targets" in result:
            _render_several(result)
            return
        if result["model"] == "ltv":
            render_values(result)
            return
        players, who = result["scores"], " newcomers" if result["newcomers"] else ""
        target = target_in(result)
        what = f"Chance of {target.chance_of}" + " with no offer" * is_uplift(result)
        say(
            f"{what} within {counted(result['horizon'], 'day')} of "
            f"{result['as_of']}, top {len(players):,} of {result['candidates']:,}{who}:"
        )
        shown = {
            key: x for key, x in _columns(target.label).items() if players and key in players[0]
        }
        rows = ([spoken(row[key]) for key, (_, spoken) in shown.items()] for row in players)
        headers = [header for header, _ in shown.values()]
        left = [n for n, x in enumerate(headers) if x in ("Player", "Reasons")]
        table(headers, rows, left, ids=1)


def _render_several(result: Json) -> None:
    headers, players = result["targets"].values(), result["scores"]
    days = ", ".join(f"{x['target']} within {counted(x['horizon'], 'day')}" for x in headers)
    say(f"At {result['as_of']}: {days}.")
    spoken = [
        "{:,.2f}".format
        if x["model"] == "ltv"
        else _columns(target_in(x).label)[task_in(x).label.column][1]
        for x in headers
    ]
    names = [name for name in (players[0] if players else ()) if name != "as_of"]
    writers = [str, *spoken, *["\n".join] * len(spoken)]
    rows = (
        [
            None if row[x] is None else write(row[x])
            for x, write in zip(names, writers, strict=False)
        ]
        for row in players
    )
    table(["Player", *names[1:]], rows, left=(0, *range(1 + len(spoken), len(names))), ids=0)


def _columns(label: "Label") -> dict[str, tuple[str, Callable[[Any], Any]]]:
    """The columns that a list may have, each with its header and how a value is written."""
    amount = label.column.replace("_", " ").capitalize(), "{:,.2f}".format
    return {
        "rank": ("Rank", int),
        "player_id": ("Player", str),
        "probability": ("Chance", chance),
        **({label.column: amount} if label.is_amount else {}),
        "uplift": ("Uplift", lambda value: change(value, label)),
        "offer": ("Offer", str),
        "reasons": ("Reasons", "\n".join),
    }


@dataclass(frozen=True, kw_only=True)
class Explain(Command):
    """Show one player's score, and what is behind it.

    Example: gamepay explain p01627 --target churn

    Shows the newest score or that of --as-of, the earlier ones, what raises and lowers it, and the
    player's closest ties. These describe the model, not causes.
    """

    positional = ("as_of",)

    player: str = argument()
    job: Given = job_flags(*ASKING, "as_of")

    def run(self) -> object:
        from gamepay_cli.engine import lists
        from gamepay_cli.tasks.task import lifetime_days

        with self.open(write=False) as job:
            if days := lifetime_days(job.given.get("target", "")):
                from gamepay_cli.engine import values

                return values.explain(job, days, self.player)
            return lists.explain(job, self.player)

    def render(self, result: Json) -> None:
        if result.get("model") == "ltv":
            render_value(result)
            return
        label, worth = target_in(result).label, ""
        if label.is_amount and label.column in result:
            worth = f"; {label.column.replace('_', ' ')} {result[label.column]:,.2f}"
        if "uplift" in result:
            uplift = change(result["uplift"], label)
            worth += f"; {uplift} with {result.get('offer', 'the offer')}"
        say(
            f"{result['player_id']}: {chance(result['probability'])} chance of "
            f"{target_in(result).chance_of} within {counted(result['horizon'], 'day')} of "
            f"{result['as_of']}{worth}. Rank {result['rank']:,} of {result['candidates']:,}."
        )
        for title, key in (("Raises it", "raises"), ("Lowers it", "lowers")):
            if result[key]:
                say(f"\n{title}, most first:")
                say("\n".join(f"  {influence['words']}" for influence in result[key]))
        if len(result["history"]) > 1:
            say()
            nights = ([x["as_of"], chance(x["probability"]), x["rank"]] for x in result["history"])
            table(["Cut-off", "Chance", "Rank"], nights)
        ties = result["ties"]
        if ties["closest"]:
            say(
                f"\n{counted(ties['neighbors'], 'neighbour')}, of whom {ties['paying']:,} have "
                "paid."
            )
            rows = (
                [tie["player_id"], tie["weight"], tie["is_payer"], chance(tie["probability"])]
                for tie in ties["closest"]
            )
            table(["Closest", _WEIGHTS[ties["relation"]], "Has paid", "Chance"], rows)
