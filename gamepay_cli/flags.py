"""Flags, each declared once as a field of a dataclass.

The field's type says how a value is read, whether it was typed, written in gamepay.toml or passed
to `api`. This module imports nothing heavy, because `--help` reads every declaration.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING, dataclass, field, fields, replace
from datetime import date
from functools import cache, cached_property
from types import NoneType, UnionType
from typing import Any, TypeVar, cast, get_args, get_origin

from gamepay_cli.errors import UsageError

T = TypeVar("T")
Given = Mapping[str, Any]
"""The values of those flags that the user gave, by name."""
_YES_OR_NO = dict.fromkeys(("true", "yes", "on", "1"), True)
_YES_OR_NO |= dict.fromkeys(("false", "no", "off", "0"), False)


def flag(name: str) -> str:
    """A field's name on the command line."""
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Flag:
    """One flag or argument: what `--help` says of it, and which values it takes."""

    default: Any
    help: str
    metavar: str | None = None
    """FILE, DIR and PATH have the shell complete a path."""
    choices: Sequence[str] = ()
    bounds: tuple[Any, Any] | None = None
    """The least and the most, of a number or a date."""
    heading: str = ""
    """Its section of the command's whole help. Those of the first section have none."""
    name: str = ""
    """As it is typed, with underscores. By default it is the field's name."""
    keyword: str = ""
    """A name that `api` prefers to that."""
    short: str = ""
    variable: str | None = None
    """What follows GAMEPAY_ in its variable, if not its name. Empty for no variable."""
    is_argument: bool = False
    is_share: bool = False
    """Whether it may be written as a percentage."""
    has_spaces: bool = False
    """Whether its variable lists several values by the line, and not by the word."""
    any_case: bool = False
    """Whether a choice, or the NAME of a NAME=VALUE, is put in lower case."""
    guards_players: bool = False
    """Whether its values from all places add up, so that none overrides a consent or opt-out."""
    annotation: Any = str
    """The field's type. A sequence repeats, and a mapping repeats as NAME=VALUE."""

    @cached_property
    def repeats(self) -> bool:
        return get_origin(self.annotation) in (tuple, Sequence, Mapping)

    @cached_property
    def kinds(self) -> list[type]:
        """The types that one value may have, in the order in which they are tried."""
        kind, inner = self.annotation, get_args(self.annotation)
        if self.repeats:
            kind = inner[1] if get_origin(kind) is Mapping else inner[0]
        kinds = get_args(kind) if isinstance(kind, UnionType) else [kind]
        return [one for one in kinds if one is not NoneType]

    def converted(self, value: Any) -> Any:
        """A value of the field's type, from text or from Python. None stands for the default."""
        if value is None or value is self.default:
            return self.default
        if not self.repeats:
            return self._one(value)
        if get_origin(self.annotation) is Mapping:
            return {name: self._one(item) for name, item in self._pairs(value).items()}
        items = tuple(map(self._one, _items(value)))
        if "=" in (self.metavar or ""):
            self._pairs([item for item in items if "=" in item])
        return items

    def _pairs(self, value: Any) -> dict[str, Any]:
        pairs: dict[str, Any] = {}
        written = value.items() if isinstance(value, Mapping) else map(self._pair, _items(value))
        for name, item in written:
            key = str(name).lower() if self.any_case else str(name)
            if pairs.setdefault(key, item) != item:
                raise given_twice(self.name, f"{key}={pairs[key]}", f"{key}={item}")
        return pairs

    def _pair(self, text: Any) -> tuple[str, str]:
        name, equals, value = str(text).partition("=")
        if not (name.strip() and equals):
            raise UsageError(f"{flag(self.name)} takes {self.metavar}, not {text!r}.")
        return name.strip(), value.strip()

    def _one(self, value: Any) -> Any:
        if _is_several(value):
            raise UsageError(f"{self.name} takes single values, not {value!r}.")
        for kind in self.kinds:
            with suppress(ValueError, KeyError):
                found = self._parsed(kind, str(value))
                is_inside = not self.bounds or self.bounds[0] <= found <= self.bounds[1]
                if is_inside and (not self.choices or found in self.choices):
                    return found
        raise UsageError(f"{flag(self.name)} must be {self._expected}, not {value!r}.")

    def _parsed(self, kind: type, text: str) -> Any:
        if kind is bool:
            return _YES_OR_NO[text.lower()]
        if kind is date:
            return date.fromisoformat(text)
        if self.is_share and text.strip().endswith("%"):
            return float(text.strip()[:-1]) / 100
        return kind(text.lower() if self.any_case and self.choices else text)

    @property
    def _expected(self) -> str:
        if self.choices:
            return f"one of {', '.join(self.choices)}"
        kind = self.kinds[0]
        if kind is date:
            return "from {} to {}".format(*self.bounds) if self.bounds else "a date like 2025-03-01"
        what = {bool: "true or false", int: "a whole number"}.get(kind, "a number")
        return what + (" from {:,} to {:,}".format(*self.bounds) if self.bounds else "")


def _items(value: Any) -> list[Any]:
    """The values of a flag that repeats. One value stands for a list of it."""
    if isinstance(value, Mapping):
        return [f"{name}={item}" for name, item in value.items()]
    return list(value) if _is_several(value) else [value]


def _is_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def given_twice(name: str, first: str, second: str) -> UsageError:
    values = "" if name == "output" else f", as {first!r} and as {second!r}"  # Maybe a password.
    return UsageError(
        f"{flag(name)} is given twice{values}. Give one, or run the command for each."
    )


def option(default: Any, help: str, metavar: str | None = None, **details: Any) -> Any:
    """A field that is a flag. `details` are further fields of `Flag`."""
    metadata = {"flag": Flag(default, help, metavar, **details)}
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


def argument(default: Any = MISSING, metavar: str | None = None, name: str = "") -> Any:
    """A field that is typed without a flag. With no default it is required."""
    return option(default, "", metavar, name=name, is_argument=True)


def embedded() -> Any:
    """A field whose own dataclass declares further flags of the command."""
    return field(metadata={"embedded": True})


def some_of(flags: Mapping[str, Flag], *names: str, **helps: str) -> Any:
    """A `Given` field for flags that are declared elsewhere: those named, or else all.

    A keyword names a flag too, and says what it means on this command.
    """
    chosen = {name: flags[name] for name in names or ({} if helps else flags)}
    chosen |= {name: replace(flags[name], help=text) for name, text in helps.items()}
    return field(default_factory=dict, metadata={"flags": chosen})


@dataclass(frozen=True)
class Flags:
    """A dataclass whose flags are converted and checked as it is made."""

    def __post_init__(self) -> None:
        kind: type = type(self)
        for name, declared in _declared(kind).items():
            self.settle(name, declared.converted(getattr(self, name)))

    def settle(self, name: str, value: Any) -> None:
        """Give a field its final value. For `__post_init__` alone."""
        object.__setattr__(self, name, value)


@cache
def _declared(kind: Any) -> dict[str, Flag]:
    """The flags that are a dataclass's fields, by the fields' names."""
    found = ((x, x.metadata["flag"]) for x in fields(kind) if "flag" in x.metadata)
    return {x.name: replace(it, name=it.name or x.name, annotation=x.type) for x, it in found}


@cache
def flags_in(kind: Any) -> Mapping[str, Flag]:
    """All flags of a dataclass, and of those that it embeds, by name."""
    found: dict[str, Flag] = {}
    for part in fields(kind):
        if declared := _declared(kind).get(part.name):
            found[declared.name] = declared
        found |= flags_in(cast(type, part.type)) if "embedded" in part.metadata else {}
        found |= part.metadata.get("flags", {})
    return found


def built(kind: type[T], given: Given, **others: Any) -> T:
    """A dataclass from the values of its flags. `others` are its fields that are no flags."""
    for part in fields(kind):  # type: ignore[arg-type]
        declared = _declared(cast(type, kind)).get(part.name)
        if declared and declared.name in given:
            others[part.name] = given[declared.name]
        elif "embedded" in part.metadata:
            others[part.name] = built(part.type, given)  # type: ignore[arg-type]
        elif flags := part.metadata.get("flags"):
            others[part.name] = {x: flags[x].converted(given[x]) for x in flags if x in given}
    return kind(**others)
