"""`run`: the whole chain, for one target or several."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gamepay_cli.commands.command import WRITING, Command, job_flags, targets_option
from gamepay_cli.commands.evaluate import render_backtest
from gamepay_cli.commands.ingest import Loading, render_load
from gamepay_cli.commands.money import Ltv
from gamepay_cli.commands.terminal import cell, say, table
from gamepay_cli.commands.wording import (
    is_uplift,
    render_effect_model,
    render_effect_scores,
    target_in,
    task_flags,
    task_in,
    written_to,
)
from gamepay_cli.databases.address import DatabaseAddress
from gamepay_cli.databases.destination import Destination
from gamepay_cli.errors import DataError
from gamepay_cli.flags import Given, option
from gamepay_cli.named_flags import naming, refuse_unused
from gamepay_cli.plurals import counted, several
from gamepay_cli.progress import log
from gamepay_cli.results import Json, jsonable
from gamepay_cli.settings import DEFAULT_WORKSPACE, FIRST_PURCHASE, as_flags, flags_of

_MEASURES = {"qini": "Qini", "gini": "Gini", "auc": "AUC"}
_VERDICTS = {
    "beats_rules": "beaten",
    "unclear": "unclear",
    "loses_to_rules": "are better",
    "too_few": "too few",
}


@dataclass(frozen=True)
class Output:
    """One of the [[outputs]] in gamepay.toml: a command, and the flags that its entry names."""

    command: Command
    named: Given
    database: DatabaseAddress | None
    takes_past_nights: bool
    """Whether it replaces one night's rows only, and records no campaign's round."""

    def check(self) -> None:
        """Log in to its server, so that a missing driver or a wrong password is said at once."""
        from gamepay_cli.databases.connection import connected, connector

        if self.database and self.database.file:
            connector(self.database)
        elif self.database:
            with connected(self.database, "Nothing was loaded or written.", read_only=True):
                pass

    def write(self) -> Json:
        with naming(self.named):
            self.command.verify(result := self.command.run())
        return dict(jsonable(result))


@dataclass(frozen=True, kw_only=True)
class Run(Loading):
    """Load, backtest and score, skipping what is fresh.

    Example: gamepay run exports/

    Loads the exports, backtests a model, and scores today's players. It also loads gamepay.toml's
    sources if there is no PATH, and writes its outputs. A setting that is not given stays as it
    last was.
    """

    target: tuple[str, ...] = targets_option()
    job: Given = job_flags("outcome", "newcomers", "as_of", *flags_of("run"), *WRITING, "scheduler")
    retrain_days: int = option(1, "Keep a model until it is this old.", "DAYS", bounds=(1, 365))
    outputs: Sequence[Output] = ()
    """No flag: the command line gives gamepay.toml's."""
    standing: Given = field(default_factory=dict)
    """No flag: the flags that this file and the variables give every run."""

    def run(self) -> object:
        from gamepay_cli.engine import run

        if "as_of" in self.job and self.retrain_days != 1:
            refuse_unused(["retrain_days"], "beside --as-of")
        typed = self._ad_hoc_flags()
        for output in () if typed else self.outputs:
            output.check()
        with self.open() as job:
            if not (self.sources or job.workspace.tables.all_parts):
                raise DataError(
                    f"{job.workspace.storage.address} holds nothing yet. Name your exports, as in "
                    "`gamepay run exports/`, or another workspace with -w."
                )
            result = run.run(job, self.sources, self.retrain_days, self.target)
            end = job.workspace.tables.span().end
        why = f"{' and '.join(typed)} asks for other than gamepay.toml does" if typed else ""
        advice = "If every night is to run so, put that under [run]."
        due = [] if typed else self.outputs
        if due and self.job.get("as_of", end) < end:
            due = [output for output in due if output.takes_past_nights]
            why = f"--as-of lies before the end of the logs, {end}"
            advice = "To write a past day, give --as-of and --output to the output's own command."
        if len(due) < len(self.outputs):
            which = "Only databases'" if due else "No"
            log.warning("%s [[outputs]] were written, since %s. %s", which, why, advice)
        return {**jsonable(result), "outputs": [output.write() for output in due]}

    def _ad_hoc_flags(self) -> list[str]:
        """The flags with which it answers another question than the outputs' readers expect."""

        def asked(flags: Given) -> Given:
            return {
                "--target": set(flags.get("target") or [FIRST_PURCHASE]),
                "--newcomers": flags.get("newcomers"),
                "--outcome": flags.get("outcome"),
                "--workspace": os.path.realpath(flags.get("workspace", DEFAULT_WORKSPACE)),
            }

        usual, typed = asked(self.standing), dict(asked({**vars(self), **self.job}))
        if "workspace" not in self.standing and not Path(DEFAULT_WORKSPACE).is_dir():
            del typed["--workspace"]  # There is no other.
        return [name for name, value in typed.items() if value != usual[name]]

    def render(self, result: Json) -> None:
        if result["ingest"]:
            render_load(result["ingest"])
            say()
        if not result["built"]:
            say("Every stage was already fresh.")
        for values in result.get("ltv", {}).values():
            with naming({}):  # The run's --driver is that of its sources.
                Ltv(destination=Destination()).render(values)
            say()
        if len(result["targets"]) == 1:
            _render_one(result)
        elif result["targets"]:
            _render_several(list(result["targets"].values()))
        for written in result["outputs"]:
            say(f"Wrote {written_to(written)}.")
        if result["targets"]:
            say(f"Next: gamepay scores{task_flags(result)} --top 20 --reasons, or gamepay report")
        else:
            say(f"Next: gamepay scores --target {next(iter(result['ltv']))} --top 20 --reasons")


def _render_one(result: Json) -> None:
    if flags := as_flags(result["settings"]):
        say(f"Settings:{flags}")
    if is_uplift(result):
        render_effect_model(result["evaluation"])
        say()
        render_effect_scores(result)
        return
    if result["evaluation"]:
        render_backtest(result["evaluation"], result["shipped"], in_full=False)
    target = target_in(result)
    total = (
        f", {result[target.label.total]:,.0f} in all from these players"
        if target.label.is_amount
        else ""
    )
    say(
        f"\nScored {several(result['candidates'], task_in(result).audience)} "
        f"at {result['as_of']}; about {result[f'expected_{target.words.key}']:,.0f} should "
        f"{target.words.do} within {counted(result['settings']['horizon'], 'day')}{total} "
        f"(90% interval {_interval(result)})."
    )


def _interval(result: Json) -> str | None:
    ends = result.get("expected_interval")
    return f"{math.floor(ends[0]):,} to {math.ceil(ends[1]):,}" if ends else None


def _render_several(results: list[Json]) -> None:
    """A line each, so that they fit one screen."""
    rows = []
    for result in results:
        label = task_in(result).label
        counts = result["settings"]["horizon"], result["candidates"], round(result[label.total])
        backtest = result["evaluation"] or {}
        measure = _MEASURES.get(label.measure, label.measure)
        figure = f"{measure} {cell(backtest[label.measure])}" if backtest else None
        rows.append(
            [
                result["target"],
                *counts,
                _interval(result),
                figure,
                _VERDICTS.get(backtest.get("verdict", "")),
            ]
        )
    headers = [
        f"At {results[0]['as_of']}",
        "Days",
        "Scored",
        "Expected",
        "90% interval",
        "Backtest",
        "Simple rules",
    ]
    table(headers, rows, left=(0, 6))
    say()
