"""How `gamepay mobility` reads on a terminal: each part's finding, and its details if asked for."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from gamepay_cli.cli.mobility_text import following, paper, servers
from gamepay_cli.cli.terminal import say
from gamepay_cli.plurals import counted
from gamepay_cli.results import Json


class _PartText(NamedTuple):
    title: str
    finding: Callable[[Json], None]
    details: Callable[[Json], None]


_PARTS = {
    "failover": _PartText("Scenario", servers.scenario, servers.scenario_details),
    "health": _PartText("Health", servers.health, servers.health_details),
    "forecast": _PartText("Forecast", servers.forecast, servers.forecast_details),
    "evidence": _PartText("Following", following.evidence, following.evidence_details),
    "groups": _PartText("Groups", following.groups, following.group_details),
    "flows": _PartText("Flows", following.flows, following.flow_details),
    "follows": _PartText("Follow networks", paper.follows, paper.follow_details),
    "growth": _PartText("Growth", paper.growth, paper.classifiers),
    "pace": _PartText("Pace", paper.pace, paper.pace_details),
    "networks": _PartText("Networks", paper.networks, paper.network_details),
}


def render(result: Json, asked: Collection[str]) -> None:
    for task, text in _PARTS.items():
        if not (part := result.get(task)):
            continue
        if part["skipped"]:
            say(f"{text.title}: skipped, because {part['skipped']}.")
            continue
        text.finding(part)
        if task in asked or task == "failover":
            text.details(part)
    say()
    if written := result.get("graphml"):
        say(
            f"Wrote network {written['network']} of {written['server_id']} "
            f"({counted(written['nodes'], 'node')}, {counted(written['edges'], 'edge')}) "
            f"to {written['output']}"
        )
    say(f"Tables as of {result['as_of']} are in {result['folder']}")
    more = (
        "" if asked or "failover" in result else ", --task PART for details, or --failover SERVER"
    )
    say(f"Next: `gamepay report`{more}.")
