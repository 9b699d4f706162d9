"""What a command is, the flags that commands share, and a command as a Python function."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import MISSING, dataclass
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from gamepay_cli.commands.terminal import Terminal
from gamepay_cli.errors import UsageError, did_you_mean
from gamepay_cli.flags import Flags, Given, built, flags_in, option, some_of
from gamepay_cli.named_flags import naming, refuse_unused
from gamepay_cli.results import Json, jsonable
from gamepay_cli.settings import DEFAULT_WORKSPACE, Settings

if TYPE_CHECKING:
    from gamepay_cli.engine.stage import Stage
    from gamepay_cli.job import Job

ASKING = ("target", "outcome", "newcomers")
"""What is predicted, and for whom. None of them is ever inherited."""
WRITING = ("force", "wait")
_running = partial(option, heading="Running")


@dataclass(frozen=True)
class JobOptions:
    """The flags that `open_job` takes besides the chain's settings."""

    outcome: str | None = option(
        None,
        "What an uplift's offer should change. [default: as last time, or the campaign's]",
        "TARGET",
    )
    as_of: date | None = option(None, "The cut-off: midnight UTC as this date begins.")
    force: bool = _running(False, "Do the work again even if it is fresh.")
    wait: bool = _running(False, "Wait for another run instead of exiting with 75.")
    scheduler: str | None = _running(None, "Run partitions on this Dask scheduler.", "ADDRESS")


job_flags = partial(some_of, {**flags_in(JobOptions), **flags_in(Settings)})
"""Declares a command's `job`: which of `JobOptions` and `Settings` it takes."""
targets_option = partial(
    option,
    (),
    "What to predict: purchase, spend, churn, lapse, ltv:DAYS, event:NAME or uplift:CAMPAIGN; "
    "repeatable. [default: first-purchase]",
    "NAME",
)
"""Declares `--target` for a command that takes several."""


@dataclass(frozen=True, kw_only=True)
class Command(Flags, ABC):
    """A request, whose fields are the command's flags.

    A subclass's docstring is its help: a summary, an example, and a description.
    """

    positional: ClassVar[tuple[str, ...]] = ()
    """The flags that its function also takes by position, after the workspace."""

    shares_defaults: ClassVar[bool] = True
    """If not, its own flags come from its own section of gamepay.toml alone."""

    workspace: str = _running(DEFAULT_WORKSPACE, "Where results are kept.", "DIR", short="-w")
    job: Given = job_flags("wait")

    @abstractmethod
    def run(self) -> Any:
        """Do the work. The result is what `--json` prints, and what its function returns."""

    @abstractmethod
    def render(self, result: Json) -> None:
        """Print the result for a person."""

    def verify(self, result: Any) -> None:
        """Raise if the command has failed, although it has a result to show."""

    def show(self, terminal: Terminal) -> None:
        """Run on the command line."""
        result = self.run()
        terminal.show(result, self.render)
        self.verify(result)

    @classmethod
    def stages(cls) -> Sequence["Stage[Any, Any]"]:
        """What it stores besides the engine's table, for `status`, `prune` and `forget`."""
        return ()

    def open(self, write: bool = True, **options: Any) -> AbstractContextManager["Job"]:
        """The job that its flags ask for."""
        from gamepay_cli.job import open_job

        return open_job(self.workspace, write=write, **self.job, **options)

    def open_unless(self, dry_run: bool) -> AbstractContextManager["Job"]:
        """The job, for writing unless this is a dry run."""
        if dry_run:
            refuse_unused(["wait"], "on a dry run, which waits for nobody")
        return self.open(write=not dry_run)


COMMANDS: dict[str, type[Command]] = {}
"""By the words that name them. `table` fills it, in the order that help lists them."""


def every_stage() -> list["Stage[Any, Any]"]:
    """The engine's stages, and those that commands declare."""
    from gamepay_cli.engine.table import STAGES

    return [*STAGES, *(stage for kind in COMMANDS.values() for stage in kind.stages())]


def converted(kind: type, values: Given) -> dict[str, Any]:
    """The values that are given for a request's flags, as their types."""
    given = ((name, flag) for name, flag in flags_in(kind).items() if values.get(name) is not None)
    return {name: flag.converted(values[name]) for name, flag in given}


def declare(words: str, kind: type[Command]) -> Callable[..., Json]:
    """Add a command to `COMMANDS`, and return its function for `gamepay_cli.api`."""
    COMMANDS[words] = kind
    flags = flags_in(kind)
    signature = inspect.Signature(list(_parameters(kind)), return_annotation=Json)
    names = {flag.keyword: name for name, flag in flags.items() if flag.keyword}

    def function(*arguments: Any, **keywords: Any) -> Json:
        others = {x: keywords.pop(x) for x in [*keywords] if x not in signature.parameters}
        values = {**signature.bind(*arguments, **keywords).arguments, **others}
        values = {names.get(name, name): value for name, value in values.items()}
        given = converted(kind, values)
        with naming(others | given):
            _refuse_unknown([name for name in others if name not in flags], [*flags])
            request = built(kind, given)
            request.verify(result := request.run())
        return dict(jsonable(result))

    summary, _, *description = (inspect.getdoc(kind) or "\n\n").split("\n\n")
    meanings = "\n".join(f"{x.keyword or x.name}: {x.help}" for x in flags.values() if x.help)
    function.__doc__ = "\n\n".join([summary, *description, meanings])
    function.__name__ = function.__qualname__ = words.replace("-", "_").replace(" ", "_")
    function.__module__ = "gamepay_cli.api"
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


def _parameters(kind: type[Command]) -> Iterator[inspect.Parameter]:
    """The arguments, then the workspace, then the flags as keywords."""
    flags, parameter = flags_in(kind), inspect.Parameter
    arguments = [name for name, flag in flags.items() if flag.is_argument]
    is_variadic = any(flags[name].repeats for name in arguments)
    placed = arguments if is_variadic else [*arguments, "workspace", *kind.positional]
    for name in dict.fromkeys([*placed, *flags]):
        flag = flags[name]
        if flag.is_argument and flag.repeats:
            yield parameter(name, parameter.VAR_POSITIONAL, annotation=flag.kinds[0])
            continue
        # A setting that is not given is inherited, so it has no default to show.
        default = None if flag is flags_in(Settings).get(name) else flag.default
        yield parameter(
            flag.keyword or name,
            parameter.POSITIONAL_OR_KEYWORD if name in placed else parameter.KEYWORD_ONLY,
            default=parameter.empty if default is MISSING else default,
            annotation=flag.annotation,
        )


def _refuse_unknown(names: Sequence[str], known: Sequence[str]) -> None:
    refuse_unused((name for name in names if name in flags_in(JobOptions)), "on this command")
    for name in (name for name in names if name not in flags_in(JobOptions)):
        hint = did_you_mean(name, known) or f" The settings are {', '.join(known)}."
        raise UsageError(f"There is no setting {name} here.{hint}")
