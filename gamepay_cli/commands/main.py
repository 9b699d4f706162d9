"""The `gamepay` command: click's commands from the table, and failures as exit codes."""

import atexit
import difflib
import errno
import gc
import inspect
import os
import sys
from copy import copy
from dataclasses import MISSING
from datetime import date
from typing import Any

import click
from click.core import ParameterSource
from click.shell_completion import CompletionItem

from gamepay_cli import __version__
from gamepay_cli.commands.command import COMMANDS, converted
from gamepay_cli.commands.config import layered, options_of, read_config
from gamepay_cli.commands.ingest import Loading
from gamepay_cli.commands.run import Run
from gamepay_cli.commands.table import GROUPS, USUAL_FLAGS
from gamepay_cli.commands.terminal import WIDTH, Terminal, tell
from gamepay_cli.errors import GamepayError, UsageError
from gamepay_cli.flags import Flag, built, flag, flags_in, given_twice
from gamepay_cli.memory import share_one_heap
from gamepay_cli.named_flags import naming

_METAVARS: dict[type, str] = {int: "INTEGER", float: "FLOAT", date: "DATE"}


class _Text(click.types.StringParamType):
    """A value as it was typed. Its `Flag` converts it, as it does for the file and for `api`."""

    def __init__(self, declared: Flag) -> None:
        self.choices, self._is_path = declared.choices, declared.metavar in ("FILE", "DIR", "PATH")
        if declared.has_spaces:
            self.envvar_list_splitter = "\n"  # type: ignore[misc]

    def shell_complete(self, ctx: Any, param: Any, incomplete: str) -> list[CompletionItem]:
        if self._is_path:
            return [CompletionItem(incomplete, type="file")]
        return [CompletionItem(word) for word in self.choices if word.startswith(incomplete)]


def _argument(declared: Flag) -> click.Argument:
    count, is_required = -1 if declared.repeats else 1, declared.default is MISSING
    return click.Argument([declared.name], is_required, nargs=count, type=_Text(declared))


def _option(declared: Flag) -> click.Option:
    """click is told no default, so that what the user did not give can be inherited."""
    variable = declared.name.upper() if declared.variable is None else declared.variable
    text, details = declared.help, dict[str, Any](is_flag=True)
    if declared.kinds != [bool]:
        choices = declared.choices and f"[{'|'.join(declared.choices)}]"
        metavar = declared.metavar or choices or _METAVARS.get(declared.kinds[0])
        details = {"type": _Text(declared), "multiple": declared.repeats, "metavar": metavar}
        if declared.default not in (None, "", (), {}) and "[default:" not in text:
            text += f" [default: {declared.default}]"
    names = [flag(declared.name), *filter(None, [declared.short])]
    return click.Option(names, envvar=variable and f"GAMEPAY_{variable}", help=text, **details)


def _help(text: str | None) -> dict[str, Any]:
    summary, _, rest = inspect.cleandoc(text or "").partition("\n\n")
    return {"short_help": summary, "help": rest}


def _show_all_flags(ctx: click.Context, param: click.Parameter, is_given: bool) -> None:
    if is_given and not ctx.resilient_parsing:
        ctx.meta[str(param.name)] = True
        click.echo(ctx.get_help())
        ctx.exit()


_HELP_ALL = click.Option(
    ["--help-all"], is_flag=True, is_eager=True, expose_value=False, callback=_show_all_flags
)


class _Command(click.Command):
    """One of `COMMANDS` on the command line."""

    def __init__(self, words: str) -> None:
        self.words, self.kind = words, COMMANDS[words]
        self.options = options_of(self.kind)
        arguments = (_argument(x) for x in flags_in(self.kind).values() if x.is_argument)
        params: list[click.Parameter] = [*arguments, *map(_option, self.options.values())]
        super().__init__(words.split()[-1], params=params, **_help(self.kind.__doc__))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuses two values where click would keep the last."""
        try:
            typed, rest = list(args), super().parse_args(ctx, args)
        except click.NoSuchOption as unknown:
            raise self._no_such_flag(unknown.option_name) from None
        single = [name for name, x in self.options.items() if not (x.repeats or x.kinds == [bool])]
        collecting = click.Command(None, params=[copy(param) for param in self.params])
        for twin in collecting.params:
            twin.multiple |= twin.name in single
        found = {} if ctx.resilient_parsing else collecting.make_parser(ctx).parse_args(typed)[0]
        for name in single:
            if len(values := [*dict.fromkeys(found.get(name, ()))]) > 1:
                raise given_twice(name, *values[:2])
        return rest

    def _no_such_flag(self, typed: str) -> UsageError:
        """click counts the dashes as a likeness, and so would suggest flags that are not alike."""
        close = difflib.get_close_matches(typed.lstrip("-"), self.options, 1)
        hint = f" Did you mean {flag(close[0])}?" if close else ""
        return UsageError(
            f"`gamepay {self.words}` has no flag {typed}.{hint} --help-all lists its flags, and "
            "the changelog those that have gone."
        )

    def invoke(self, ctx: click.Context) -> None:
        """A flag beats its variable, which beats gamepay.toml. Those that guard players add up."""
        config, source = read_config(), ctx.get_parameter_source
        given = {
            x: value for x, value in ctx.params.items() if source(x) != ParameterSource.DEFAULT
        }
        defaults = config.defaults(self.words)
        values = layered(self.options, defaults, _variables(self.words), given)
        terminal = built(Terminal, values)
        terminal.limit_threads()
        typed = {x: value for x, value in given.items() if source(x) == ParameterSource.COMMANDLINE}
        with terminal.listening(), naming(converted(self.kind, typed)):
            reads_file = issubclass(self.kind, Loading) and not given.get("paths")
            others: dict[str, Any] = {}
            if reads_file:
                others["sources"] = config.sources(defaults, given)
            if issubclass(self.kind, Run):
                others["outputs"] = config.outputs(values, _variables)
                others["standing"] = converted(Run, defaults | _variables(self.words))
            built(self.kind, values, **others).show(terminal)

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*super().get_params(ctx), _HELP_ALL]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """The usual flags, or else all of them under their headings."""
        options = (param for param in self.params if isinstance(param, click.Option))
        records = {str(x.name): record for x in options if (record := x.get_help_record(ctx))}
        sections: dict[str, list[str]] = {"": []}
        if is_short := self.words in USUAL_FLAGS and _HELP_ALL.name not in ctx.meta:
            sections[""] = [*USUAL_FLAGS[self.words].split(), "workspace", "json", "quiet"]
        else:
            for name in sorted(records, key=lambda name: self.options[name].heading == "Running"):
                sections.setdefault(self.options[name].heading, []).append(name)
        for heading in filter(sections.get, sections):
            with formatter.section(heading or "Options"):
                formatter.write_dl([records[name] for name in sections[heading]])
        if is_short:
            formatter.write_paragraph()
            formatter.write_text(f"For all {len(records)} flags: gamepay {self.words} --help-all")


def _variables(words: str) -> dict[str, Any]:
    """What the GAMEPAY_* variables give a command's flags."""
    context = click.Context(command := _Command(words))
    found = {str(param.name): param.value_from_envvar(context) for param in command.params}
    return {name: value for name, value in found.items() if value is not None}


class _Gamepay(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            # The reader, such as `head`, has all that it wants.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return None
        except (GamepayError, OSError) as failure:
            tell(f"Error: {_explained(failure)}")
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

    Reads a game's logs, and says who will pay or leave, what next month will bring, whom an offer
    would sway, and which servers are dying. With no logs at hand, try `gamepay simulate exports/`.
    """
    # By default the collector searches the libraries' objects over and over while they load, and
    # again when the process ends.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    share_one_heap()


def _add_commands() -> None:
    groups = {word: click.Group(word, **_help(text)) for word, text in GROUPS.items()}
    for words in COMMANDS:
        if group := groups.get(words.split()[0]):
            main.add_command(group)
        (group or main).add_command(_Command(words))


_add_commands()
