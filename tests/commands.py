"""The tree of commands. `make docs` runs this module to write them into docs/reference.md."""

import re
from pathlib import Path

import click

from gamepay_cli.commands.main import main

PAGE = Path(__file__).parent.parent / "docs/reference.md"
_GENERATED = re.compile("(?<=<!-- make docs writes from here -->\n).*(?=<!-- to here -->)", re.S)
_EVERYWHERE = {"workspace", "json", "quiet", "threads"}


def every_command(group=main, prefix=""):
    """Each runnable command by the words that name it, such as `campaign select`."""
    found = {}
    for name, command in group.commands.items():
        is_group = isinstance(command, click.Group)
        found |= every_command(command, f"{name} ") if is_group else {prefix + name: command}
    return found


def reference():
    """The page of commands. A flag that an earlier command has explained is only named."""
    lines, explained = [], set()
    commands = every_command()
    for path in sorted(commands, key=lambda path: path == "run"):
        context = click.Context(commands[path])
        example, *paragraphs = (
            " ".join(part.split()) for part in commands[path].help.split("\n\n")
        )
        lines += [f"### {path}\n", f"    {example.removeprefix('Example: ')}\n"]
        lines += [f"{paragraph}\n" for paragraph in paragraphs]
        records = [
            flag.get_help_record(context)
            for flag in commands[path].params
            if isinstance(flag, click.Option) and flag.name not in _EVERYWHERE
        ]
        if new := [record for record in records if record not in explained]:
            rows = (f"| `{flag}` | {' '.join(text.split())} |" for flag, text in _escaped(new))
            lines += ["| flag | meaning |", "|---|---|", *rows, ""]
        if known := [record for record in records if record in explained]:
            names = (next(w for w in flag.split() if w.startswith("--")) for flag, _ in known)
            lines.append(f"As above: {', '.join(f'`{name}`' for name in names)}.\n")
        explained.update(records)
    return _GENERATED.sub(lambda _: "\n".join(lines), PAGE.read_text())


def _escaped(records):
    return ([cell.replace("|", "\\|") for cell in record] for record in records)


if __name__ == "__main__":
    PAGE.write_text(reference())
