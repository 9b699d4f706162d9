"""The tree of commands. `make docs` runs this module to write them into docs/reference.md."""

import re
from pathlib import Path

import click

from gamepay_cli.commands.main import main

PAGE = Path(__file__).parent.parent / "docs/reference.md"
_GENERATED = re.compile("(?<=<!-- make docs writes from here -->\n).*(?=<!-- to here -->)", re.S)
_EVERYWHERE = {"workspace", "json", "quiet", "threads"}
_STEPS_OF_RUN = ("ingest", "features", "train")


def every_command(group=main, prefix=""):
    """Each runnable command by the words that name it, such as `campaign select`."""
    found = {}
    for name, command in group.commands.items():
        is_group = isinstance(command, click.Group)
        found |= every_command(command, f"{name} ") if is_group else {prefix + name: command}
    return found


def reference():
    """The page, with today's commands. A flag that an earlier one has explained is only named."""
    commands, lines, explained = every_command(), [], set()
    flags = {path: _flags(command) for path, command in commands.items()}
    of_steps = {name for step in _STEPS_OF_RUN for name in flags[step]}
    assert of_steps - flags["run"].keys() == {"--dry-run"}
    flags["run"] = {name: row for name, row in flags["run"].items() if name not in of_steps}
    for path, command in commands.items():
        example = command.help.partition("\n\n")[0].removeprefix("Example: ")
        lines += [f"### {path}\n", f"{command.short_help}\n", f"    {example}\n"]
        if new := [row for row in flags[path].values() if row not in explained]:
            lines += [*new, ""]
        if known := [f"`{name}`" for name, row in flags[path].items() if row in explained]:
            lines.append(f"As above: {', '.join(known)}.\n")
        if path == "run":
            steps = ", ".join(f"[`{step}`](#{step})" for step in _STEPS_OF_RUN)
            lines.append(f"It also takes its steps' flags, but for `--dry-run`: {steps}.\n")
        explained.update(new)
    return _GENERATED.sub(lambda _: "\n".join(lines), PAGE.read_text())


def _flags(command):
    """Each flag's line of the page, by its long name."""
    context, found = click.Context(command), {}
    for flag in command.params:
        if isinstance(flag, click.Option) and flag.name not in _EVERYWHERE:
            spelling, text = flag.get_help_record(context)
            found[max(flag.opts, key=len)] = f"- `{spelling}`: {' '.join(text.split())}"
    return found


if __name__ == "__main__":
    PAGE.write_text(reference())
