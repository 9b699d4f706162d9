"""A task with its settings: which ones a command goes on with, and which it leaves for the next.

What the user named comes first, then what the stages before were built with, then the defaults.
One task's settings are the workspace's. Any other starts from those, and keeps its own window, its
own horizon and `seen`, and whatever was named together with it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any

from gamepay_cli.engine.missing_days import Calendar
from gamepay_cli.errors import UsageError
from gamepay_cli.job import Job
from gamepay_cli.named_flags import named, refuse_unused
from gamepay_cli.periods import shift
from gamepay_cli.plurals import counted
from gamepay_cli.results import Json
from gamepay_cli.settings import DEFAULTS, IDENTITY, Settings, introduced_by, taken_before, taken_by
from gamepay_cli.tasks.targets import Target
from gamepay_cli.tasks.task import EVERYONE, Task, task_of
from gamepay_cli.workspace.tables import Tables
from gamepay_cli.workspace.workspace import Workspace

_OF_EACH_TASK = ("window", "horizon", "seen")
_TUNING = (
    *("loss", "factors", "regularization", "learning_rate", "epochs"),
    *("consistency", "propagation_rate", "rounds"),
)


@dataclass(frozen=True)
class Question:
    """A task and its settings, asked of one workspace."""

    job: Job
    settings: Settings

    @cached_property
    def task(self) -> Task:
        return task_of(self.settings)

    @property
    def target(self) -> Target:
        return self.task.target

    @property
    def workspace(self) -> Workspace:
        return self.job.workspace

    @property
    def tables(self) -> Tables:
        return self.job.workspace.tables

    def under(self, settings: Settings) -> "Question":
        return Question(self.job, settings)

    def unforced(self) -> "Question":
        return Question(self.job.unforced(), self.settings)

    def for_everyone(self) -> "Question":
        """The question whose graph and features all tasks with these settings share."""
        return self.under(replace(self.settings, target=EVERYONE))

    def horizon_end(self, as_of: date) -> date:
        return shift(as_of, self.settings.horizon)

    @property
    def seen(self) -> int:
        """In how many of the window's last days a player must have been seen, to be scored."""
        window = self.settings.window
        return min(self.settings.seen or self.task.usual_seen(window), window)

    def calendar(self, end: date) -> Calendar:
        """The missing days that show before a date."""
        return Calendar(self.tables, self.settings, self.target, end)

    def remember(self, stage: str) -> None:
        """Keep a stage's own settings and those that were named, never inherited ones."""
        introduced = set(introduced_by(stage))
        if self.job.as_of:
            introduced -= {"horizon", "seed"}  # One graph depends on neither, and resets neither.
        if introduced:
            self.keep([x for x in taken_by(stage) if x in introduced or x in self.job.given])

    def keep(self, names: list[str]) -> None:
        """Remember some settings for the task's later commands."""
        workspace, values = self.workspace, self.settings.picked(names)
        if self.task.owns_workspace:
            workspace.remember_settings(values)
            return
        tasks, shared = _by_task(workspace), {**DEFAULTS, **workspace.last_settings()}
        # What merely equals the workspace's goes on following it.
        merged = tasks.get(self.task.title, {}) | values
        differing = {name: value for name, value in merged.items() if value != shared[name]}
        tasks[self.task.title] = differing | self.settings.picked((*IDENTITY, *_OF_EACH_TASK))
        workspace.remember_settings({"targets": [tasks[title] for title in sorted(tasks)]})


def asked(job: Job, stage: str, stored: Mapping[str, Any] | None = None) -> Question:
    """The question for a stage's command. `stored` has the settings of the stage that it reads."""
    if job.outcome:
        raise UsageError("--outcome goes with --target uplift:CAMPAIGN. Otherwise use --target.")
    task = task_of(Settings(**job.given))
    names = taken_before(stage) or (() if task.owns_workspace else _OF_EACH_TASK)
    last = _last(job.workspace, task) if names else {}
    inherited = {name: last[name] for name in (*names, "seen") if name in last} | dict(stored or {})
    settings = Settings(**{**inherited, **job.given, **task.identity, **task.fixed_settings()})
    if named().get("seen") and (settings.seen or 0) > settings.window:
        raise UsageError(
            f"--seen {settings.seen} reaches back further than the window, which is "
            f"{counted(settings.window, 'day')}. Lower it, or raise "
            f"{'--newcomers' if settings.newcomers else '--window'}."
        )
    if named().keys() & _TUNING:
        from gamepay_cli.models.table import LEARNERS

        takes = LEARNERS[settings.model].takes
        unused = (x for x in _TUNING if ("factors" if x == "loss" else x) not in takes)
        refuse_unused(unused, f"on --model {settings.model}")
    return Question(job, settings)


def questions_run(job: Job) -> list[Question]:
    """The workspace's own task, and then every other that it has run, as they were last asked."""
    tasks = [task_of(Settings(**x)) for x in ({}, *_by_task(job.workspace).values())]
    names = (*IDENTITY, *taken_by("model"))
    lasts = (_last(job.workspace, task) for task in tasks)
    return [Question(job, Settings(**{x: last[x] for x in names if x in last})) for last in lasts]


def naming(job: Job, task: Task) -> Job:
    """The same job, as if the user had named that task."""
    return replace(job, given={**job.given, **task.identity})


def _by_task(workspace: Workspace) -> dict[str, Json]:
    return {task_of(Settings(**x)).title: x for x in workspace.last_settings().get("targets", ())}


def _last(workspace: Workspace, task: Task) -> Json:
    """Each target has its own default for `seen`, so none starts from the workspace's."""
    shared = workspace.last_settings() | ({} if task.owns_workspace else {"seen": None})
    return shared | _by_task(workspace).get(task.title, {})
