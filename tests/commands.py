"""The tree of commands, for tests that must hold for each of them."""

import click

from gamepay_cli.cli.main import main


def every_command(group=main, prefix=""):
    """Each runnable command by the words that name it, such as `campaign select`."""
    found = {}
    for name, command in group.commands.items():
        is_group = isinstance(command, click.Group)
        found |= every_command(command, f"{name} ") if is_group else {prefix + name: command}
    return found
