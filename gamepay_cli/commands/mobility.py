"""`mobility`: each part's finding, and its details if they are asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from gamepay_cli.commands import mobility_text as texts
from gamepay_cli.commands.command import WRITING, Command, job_flags
from gamepay_cli.commands.terminal import say
from gamepay_cli.errors import UsageError
from gamepay_cli.flags import Given, flags_in, option, some_of
from gamepay_cli.mobility.request import TASKS, MobilityRequest
from gamepay_cli.plurals import counted
from gamepay_cli.results import Json, jsonable

_exporting = partial(option, heading="Exporting a network")


class _PartText(NamedTuple):
    title: str
    finding: Callable[[Json], None]
    details: Callable[[Json], None]


_PARTS = {
    "failover": _PartText("Scenario", texts.scenario, texts.scenario_details),
    "health": _PartText("Health", texts.health, texts.health_details),
    "forecast": _PartText("Forecast", texts.forecast, texts.forecast_details),
    "evidence": _PartText("Following", texts.evidence, texts.evidence_details),
    "groups": _PartText("Groups", texts.groups, texts.group_details),
    "flows": _PartText("Flows", texts.flows, texts.flow_details),
    "follows": _PartText("Follow networks", texts.follows, texts.follow_details),
    "growth": _PartText("Growth", texts.growth, texts.classifiers),
    "pace": _PartText("Pace", texts.pace, texts.pace_details),
    "networks": _PartText("Networks", texts.networks, texts.network_details),
}


@dataclass(frozen=True, kw_only=True)
class Mobility(Command):
    """How servers are doing, and who follows whom between them.

    Example: gamepay mobility --task health --horizon 7

    Says which servers are dying, whether players follow each other between them, which groups move
    together, and where players go next. It needs matches with a server_id; friends add the
    friendship features. With no --task, --failover, --merge or --graphml it prints the findings of
    every part that the data supports.
    """

    task: tuple[str, ...] = option(
        (),
        f"Run only this part; repeatable. One of {', '.join(TASKS)}.",
        "PART",
        choices=TASKS,
        keyword="tasks",
    )
    choices: Given = some_of(flags_in(MobilityRequest))
    graphml: str | None = _exporting(
        None, "Write a follow network to this file. [default: the largest]", "FILE"
    )
    server: str | None = _exporting(None, "With --graphml: this server's largest.", "SERVER")
    network: int | None = _exporting(None, "With --graphml: this one.", "N", bounds=(0, 2**31 - 1))
    job: Given = job_flags(
        *("as_of", "seed", "quiet_days", *WRITING),
        window="A player with a match in these last days is active.",
        horizon="How far forecasts reach, and the period of health.",
        max_group_size="Larger matches make no contacts.",
    )

    def run(self) -> object:
        from gamepay_cli.engine import mobility

        if not self.graphml and (self.server, self.network) != (None, None):
            raise UsageError("--server and --network choose what --graphml FILE writes. Add it.")
        tasks = (*self.task, "follows") if self.graphml else self.task
        with self.open() as job:
            made = mobility.run(job, tasks, **self.choices)
            if not self.graphml:
                return made
            written = mobility.export_network(
                made.parts["follows"], self.graphml, self.server, self.network, job.workspace
            )
        return {**jsonable(made), "graphml": written}

    def render(self, result: Json) -> None:
        skipped: dict[str, list[str]] = {}
        for task, text in _PARTS.items():
            if not (part := result.get(task)):
                continue
            if part["skipped"]:
                skipped.setdefault(part["skipped"], []).append(text.title)
                continue
            text.finding(part)
            if task in self.task or task == "failover":
                text.details(part)
        for reason, titles in skipped.items():
            say(f"{', '.join(titles)}: skipped, because {reason}.")
        say()
        if written := result.get("graphml"):
            say(
                f"Wrote network {written['network']} of {written['server_id']} "
                f"({counted(written['nodes'], 'node')}, {counted(written['edges'], 'edge')}) "
                f"to {written['output']}"
            )
        say(f"Tables as of {result['as_of']} are in {result['folder']}")
        more = (
            ""
            if self.task or "failover" in result
            else ", --task PART for details, or --failover SERVER"
        )
        say(f"Next: `gamepay report`{more}.")
