"""The `gamepay` command: finds the subcommand, and turns failures into exit codes."""

import atexit
import errno
import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

from gamepay_cli import __version__
from gamepay_cli.cli.config import flag_defaults
from gamepay_cli.cli.help import with_headings
from gamepay_cli.cli.terminal import WIDTH, wrapped
from gamepay_cli.errors import GamepayError
from gamepay_cli.memory import share_one_heap

# In the order that help lists them. Each is `command` in the module of the same name.
COMMANDS = (
    *("run", "scores", "explain", "status", "report"),
    *("ingest", "build-graph", "features", "train", "propagate", "evaluate", "observe"),
    *("mobility", "campaign", "forget", "prune", "repair", "simulate"),
)


class _Gamepay(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            ctx.default_map = flag_defaults(self)
            result = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            # The reader, such as `head`, has all that it wants.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return None
        except (GamepayError, OSError) as failure:
            print(wrapped(f"Error: {_explained(failure)}"), file=sys.stderr)
            ctx.exit(getattr(failure, "exit_code", GamepayError.exit_code))
        return result


def _explained(failure: GamepayError | OSError) -> str:
    if isinstance(failure, GamepayError):
        return str(failure)
    place = f"{failure.filename}: " if failure.filename else ""
    is_full = failure.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    advice = "Free some space" if is_full else "Check the path and its permissions"
    return f"{place}{failure.strerror or failure}. {advice}, and run the command again."


@click.group(
    "gamepay",
    cls=_Gamepay,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": WIDTH},
)
@click.version_option(__version__, prog_name="gamepay")
def main() -> None:
    """Example: gamepay run exports/ && gamepay scores --top 20

    Finds who will start paying, spend or leave, whom an offer would sway, and who follows whom
    between servers, from a game's own logs. No logs at hand? Try `gamepay simulate exports/`.
    """
    # By default the collector searches the libraries' objects over and over while they load, and
    # again when the process ends.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    share_one_heap()


for _name in COMMANDS:
    _module = import_module(f"gamepay_cli.cli.{_name.replace('-', '_')}")
    main.add_command(with_headings(_name, _module.command), _name)
