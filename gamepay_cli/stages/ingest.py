"""Exports in, clean tables out: plan the partitions, run each, then publish them together."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from gamepay_cli.loading.arrivals import Outcome, arrivals_of
from gamepay_cli.loading.history import Input, LoadHistory
from gamepay_cli.loading.inputs import Spool, gather
from gamepay_cli.loading.load import Load
from gamepay_cli.loading.parts import write_parts
from gamepay_cli.loading.payments import require_one_currency, stored_repeats
from gamepay_cli.loading.reading import ReadFile, read_files
from gamepay_cli.loading.summary import LoadSummary, describe, stray_rows
from gamepay_cli.pipeline.id_checks import check_ids
from gamepay_cli.pipeline.job import Job
from gamepay_cli.plurals import counted
from gamepay_cli.progress import alert, log
from gamepay_cli.readers.sources.source import Source
from gamepay_cli.workspace.forgotten import Forgotten
from gamepay_cli.workspace.transaction import Transaction

__all__ = ["LoadSummary", "Source", "run"]

_MOST_MESSAGES = 4


def run(job: Job, sources: Sequence[Source], dry_run: bool = False) -> LoadSummary:
    """Load the files that are new or have changed: all of them, or on any failure none."""
    history = LoadHistory(job.workspace.tables.sources)
    with ExitStack() as stack:
        changes = None if dry_run else stack.enter_context(job.workspace.transaction())
        staging = changes.staging if changes else None
        inputs, skipped = gather(job, sources, history, Spool(staging, stack))
        changed = [one for one in inputs if job.force or not one.is_unchanged]
        forgotten = Forgotten.load(job.workspace.storage)
        read = read_files(job.runner, [one.file for one in changed], staging, forgotten)
        if changes and read:
            outcomes = _store(job, changes, history, inputs, changed, read)
        else:
            require_one_currency({code: one.file.name for one in read for code in one.currencies})
            outcomes = [Outcome() for _ in read]
    repeats = sum(result.repeats for one in read for result in one.results)
    if not dry_run and any(one.rows["payments"] for one in read):
        repeats += stored_repeats(job)
    for warning in check_ids(job.workspace).warnings if read and not dry_run else ():
        log.warning("%s", warning)
    return LoadSummary(
        dry_run=dry_run,
        files=describe(changed, read, outcomes),
        added_rows=sum(outcome.added for outcome in outcomes),
        already_stored_rows=sum(outcome.already_stored for outcome in outcomes),
        replaced_rows=sum(outcome.replaced for outcome in outcomes),
        set_aside_rows=sum(outcome.set_aside for outcome in outcomes),
        rejected_rows=sum(one.bad_rows for one in read),
        stray_rows=stray_rows(job.workspace.tables, warn=bool(read)),
        tables=job.workspace.tables.contents(),
        unchanged_files=len(inputs) - len(changed),
        skipped_files=skipped,
        repeated_transactions=repeats,
    )


def _store(
    job: Job,
    changes: Transaction,
    history: LoadHistory,
    inputs: Sequence[Input],
    changed: Sequence[Input],
    read: Sequence[ReadFile],
) -> list[Outcome]:
    parts = write_parts(job.runner, changes.staging, read)
    arrivals = arrivals_of(job.runner, history, changed, read, parts)
    load = Load(job, changes, history, {one.key for one in inputs})
    load.store(arrivals)
    _say(log.warning, load.warnings + history.other_readings(inputs))
    _say(alert, load.alerts)
    return [one.outcome for one in arrivals]


def _say(show: Callable[[str], None], messages: Sequence[str]) -> None:
    for message in messages[:_MOST_MESSAGES]:
        show(message)
    if more := len(messages[_MOST_MESSAGES:]):
        show(f"And {counted(more, 'more such warning')}.")
