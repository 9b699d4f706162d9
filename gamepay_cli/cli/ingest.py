"""gamepay ingest"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from gamepay_cli.cli import options
from gamepay_cli.cli.terminal import Terminal, say

if TYPE_CHECKING:
    from gamepay_cli.stages.ingest import Source

source_options = options.stacked(
    options.option("--table", help="The table that the files hold."),
    options.option("--map", multiple=True, metavar="FIELD=COLUMN", help="Where a field is."),
)


def sources_from(paths: Sequence[str], arguments: dict[str, Any]) -> list["Source"]:
    from gamepay_cli.stages.ingest import Source

    table, pairs = arguments.pop("table"), arguments.pop("map")
    return [Source(path, table, dict(pair.split("=") for pair in pairs)) for path in paths]


def render(result: dict[str, Any]) -> None:
    say(f"The tables hold {result['rows']:,} rows.")


@click.command(short_help="Load exports into clean tables.")
@click.argument("paths", nargs=-1)
@source_options
@options.writer
@options.scheduler
@options.common
def command(terminal: Terminal, paths: Sequence[str], **arguments: Any) -> None:
    """Example: gamepay ingest exports/"""
    from gamepay_cli.stages import ingest
    from gamepay_cli.stages.job import open_job

    sources = sources_from(paths, arguments)
    with open_job(**arguments) as job:
        result = ingest.run(job, sources)
    terminal.show(result, render)
