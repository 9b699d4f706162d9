"""gamepay.toml: defaults for flags, the sources to load, and the outputs of `run`."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from gamepay_cli.commands.command import COMMANDS, Command, converted
from gamepay_cli.commands.run import Output
from gamepay_cli.commands.terminal import Terminal
from gamepay_cli.databases.address import DUCKDB, SQLITE
from gamepay_cli.databases.destination import Destination
from gamepay_cli.errors import UsageError, did_you_mean
from gamepay_cli.flags import Flag, Given, built, flags_in
from gamepay_cli.named_flags import naming
from gamepay_cli.readers.source import Source

T = TypeVar("T")
_ALSO_READ = {"run": ("ingest", "build-graph", "features", "train", "propagate", "evaluate")}
"""The sections of other commands that a command reads before its own."""


def options_of(kind: type[Command]) -> dict[str, Flag]:
    """A command's flags on the command line and in the file, without its arguments."""
    flags = {**flags_in(kind), **flags_in(Terminal)}
    return {name: flag for name, flag in flags.items() if not flag.is_argument}


def layered(flags: Mapping[str, Flag], *places: Given) -> dict[str, Any]:
    """Each flag's value from the last place that has one. Those that guard players add up."""
    values = {name: value for place in places for name, value in place.items()}
    for name in (name for name in values if name in flags and flags[name].guards_players):
        each = (flags[name].converted(place.get(name)) for place in places)
        values[name] = tuple(dict.fromkeys(item for items in each for item in items))
    return values


@dataclass(frozen=True)
class Config:
    """The file's content."""

    path: Path
    sections: Mapping[str, Given]
    """By the words of a command or group. The top of the file has none."""
    entries: Mapping[str, Any]
    """The [[sources]] and [[outputs]], as they are written."""

    def defaults(self, words: str) -> dict[str, Any]:
        """A command's flags: from the top of the file, its group's section, and its own."""
        flags, places = options_of(COMMANDS[words]), []
        every_flag = (x for kind in COMMANDS.values() for x in flags_in(kind).values())
        guards = {flag.name for flag in every_flag if flag.guards_players}
        for section in ("", *words.split()[:-1], *_ALSO_READ.get(words, ()), words):
            names = set(flags)
            if section != words and not COMMANDS[words].shares_defaults:
                names &= {*flags_in(Command), *flags_in(Terminal)}
            if not section:  # There `exclude` is opt-outs, and means nothing to other commands.
                names = {name for name in names if flags[name].guards_players or name not in guards}
            places.append({k: v for k, v in self.sections.get(section, {}).items() if k in names})
        return layered(flags, *places)

    def sources(self, defaults: Given, given: Given) -> list[Source]:
        """The [[sources]]. A flag or variable beats an entry, which beats the file's defaults."""
        return self._each("source", partial(self._source, defaults, given=given))

    def outputs(self, run: Given, variables: Callable[[str], Given]) -> list[Output]:
        """The [[outputs]] of a run with these flags. `variables` gives a command's GAMEPAY_*."""
        return self._each("output", partial(self._output, run, variables))

    def _each(self, kind: str, read: Callable[[dict[str, Any]], T]) -> list[T]:
        entries, found = self.entries[f"{kind}s"], []
        if not (isinstance(entries, list) and all(isinstance(x, dict) for x in entries)):
            raise UsageError(f"{self.path}: start each {kind} with a line [[{kind}s]].")
        for number, entry in enumerate(entries, 1):
            try:
                found.append(read(_underscored(entry)))
            except UsageError as problem:
                raise UsageError(f"{self.path}, {kind} {number}: {problem}") from None
        return found

    def _output(
        self, run: Given, variables: Callable[[str], Given], entry: dict[str, Any]
    ) -> Output:
        """An entry beats the run's flags, which beat variables and the file's defaults."""
        writers = [words for words, kind in COMMANDS.items() if "into" in flags_in(kind)]
        if (words := entry.pop("command", "scores")) not in writers:
            raise UsageError(f"command must be one of {', '.join(writers)}.")
        flags = flags_in(kind := COMMANDS[words])
        for key in sorted(entry.keys() - flags.keys()):
            raise UsageError(f"{key} is not a flag of `{words}`.{did_you_mean(key, flags)}")
        required = (name for name, flag in flags.items() if flag.default is MISSING)
        for key in (x for x in ("output", *required) if not isinstance(entry.get(x), str)):
            raise UsageError(f'it needs a line such as {key} = "...".')
        shared = ["workspace", "wait", "as_of"]
        if "target" in flags and flags["target"].repeats and "target" not in entry:
            shared += ["target", "outcome", "newcomers"]
        of_run = {name: run[name] for name in shared if name in run and name in flags}
        values = layered(flags, self.defaults(words), variables(words), of_run, entry)
        if "into" not in values or values.get("driver") in (None, SQLITE, DUCKDB):
            values["output"] = self._located(entry["output"])
        with naming(named := converted(kind, entry)):
            command, database = built(kind, values), built(Destination, values).database
        return Output(command, named, database, bool(database) and "campaign" not in words)

    def _located(self, path: str) -> str:
        """A path is relative to the file. An address, which may hold a password, is left."""
        is_address = path == "-" or re.search(r"^[\w+]{2,}:|^:memory:|^\$\{", path)
        return path if is_address else str(self.path.parent / Path(path).expanduser())

    def _source(self, defaults: Given, entry: Given, given: Given) -> Source:
        path, flags = entry.get("path"), flags_in(Source)
        if not isinstance(path, str):
            raise UsageError('it needs a line such as path = "exports/".')
        for key in sorted(entry.keys() - {"path", *flags}):
            raise UsageError(f"{key} is not a flag for reading files.{did_you_mean(key, flags)}")
        values: dict[str, Any] = {}
        for place in defaults, entry, given:
            for name, value in converted(Source, place).items():
                values[name] = values.get(name, {}) | value if isinstance(value, dict) else value
        if not values.get("query") and "://" not in path and path != "-":
            path = str(self.path.parent / Path(path).expanduser())
        elif values.get("driver") in (None, SQLITE, DUCKDB):
            path = self._located(path)
        return built(Source, values, path=path)


def read_config() -> Config:
    """The file that GAMEPAY_CONFIG names, or else the current folder's, if it has one."""
    path, content = Path(os.environ.get("GAMEPAY_CONFIG", "gamepay.toml")), {}
    if "GAMEPAY_CONFIG" in os.environ or path.exists():
        try:
            content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as problem:
            raise UsageError(f"{path} cannot be read: {problem}") from None
    if "where" in content:
        raise UsageError(
            f"{path}: `where` at the top of the file no longer holds. Take it out. For consent, "
            "run `gamepay campaign policy --where CONDITION`, which every list obeys. For rows "
            "of an export, put it under [ingest]."
        )
    entries = {key: content.pop(key, []) for key in ("sources", "outputs")}
    return Config(path, _sections(path, [], content), entries)


def _sections(path: Path, words: list[str], table: Given) -> dict[str, Given]:
    """A table of the file and those inside it. A key that no command there takes is refused."""
    below = {x: kind for x, kind in COMMANDS.items() if x.split()[: len(words)] == words}
    children = {word for name in below for word in name.split()[len(words) :][:1]}
    inner = {key: x for key, x in table.items() if key in children and isinstance(x, dict)}
    keys = _underscored({key: value for key, value in table.items() if key not in inner})
    known = {name for kind in below.values() for name in options_of(kind)}
    for key in sorted(keys.keys() - known):
        hint = did_you_mean(key, [*known, *children])
        raise UsageError(f"{path}: {key} is not a flag of `{' '.join(words) or 'gamepay'}`.{hint}")
    found: dict[str, Given] = {" ".join(words): keys}
    for word, section in inner.items():
        found |= _sections(path, [*words, word], section)
    return found


def _underscored(table: Given) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}
