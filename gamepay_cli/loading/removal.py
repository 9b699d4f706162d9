"""Carries out claims: takes rows out of the tables, sets some aside, and puts those back."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from gamepay_cli.execution.runner import Runner
from gamepay_cli.loading.draft import Draft, PartFiles, by_place
from gamepay_cli.loading.fates import Fate, Fates, Question, compare_day
from gamepay_cli.loading.pieces import DailyRows
from gamepay_cli.loading.row_keys import all_values, overlapping
from gamepay_cli.loading.rules import Claim, Ruling, judge
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.loaded_files import LoadedFile, short_hash
from gamepay_cli.workspace.storage import StoredFile
from gamepay_cli.workspace.tables import Part


@dataclass(frozen=True)
class Settled:
    claim: Claim
    ruling: Ruling
    replaced: int
    """The rows that went and are not in the new files."""
    set_aside: int
    files: list[StoredFile]
    """Where those that were set aside lie, in staging."""


def settle(
    runner: Runner,
    draft: Draft,
    claims: Sequence[Claim],
    new: Sequence[Part],
    tables: dict[str, str],
) -> tuple[list[Settled], Counter[str]]:
    """Returns what came of each claim, and how many rows of each new label were stored before.

    `tables` gives each new label's own table. What a file derives for others has no say.
    """
    found, repeats = _compare(runner, draft, claims, new)
    rulings, tasks = [], []
    for claim in claims:
        own = [found[part] for part in draft.parts(sorted(claim.labels))]
        ruling = judge(claim, [one for one in own if one.part.table == tables[min(claim.heirs)]])
        touched = [one for one in own if one.rows(ruling.removed)]
        rulings.append((claim, ruling, touched))
        tasks += [(draft.files, one, ruling, min(claim.heirs)) for one in touched]
    results = iter(runner.map(_take_out, tasks, "Replacing rows") if tasks else ())
    settled = []
    for claim, ruling, touched in rulings:
        done = [next(results) for _ in touched]
        draft.remove(one.part for one in touched)
        draft.add(rest for rest, _ in done if rest)
        replaced = sum(one.rows(ruling.removed - {Fate.REPEATED}) for one in touched)
        set_aside = sum(one.rows(ruling.set_aside) for one in touched)
        settled.append(Settled(claim, ruling, replaced, set_aside, [f for _, f in done if f]))
    return settled, repeats


def put_back(draft: Draft, file: LoadedFile, label: str) -> Iterator[Part]:
    """The rows that a file's loads set aside, but for those that a later load has brought again."""
    for number, (name, content) in enumerate(file.set_aside):
        if not draft.files.workspace.exists(name):
            continue
        table = layout.table_set_aside(name)
        rows = pl.read_parquet(draft.files.workspace.read_bytes(name))
        for day, own in DailyRows.of(rows):
            stored = (
                by_place(draft.parts()).get((table, day), []) if content != file.content else []
            )
            for part in stored:
                hashes = all_values(draft.files.read(part), own.columns)
                own = own.filter(~own.hash_rows().is_in(hashes.implode()))
            if own.height:
                yield draft.files.write((table, day), label, f"{label}-back-{number}", own)


def _compare(
    runner: Runner, draft: Draft, claims: Sequence[Claim], new: Sequence[Part]
) -> tuple[dict[Part, Fates], Counter[str]]:
    questions = {
        part: Question(part, claim.heirs, overlapping(part.period, claim.periods))
        for claim in claims
        for part in draft.parts(sorted(claim.labels))
    }
    fresh, tasks, results = by_place(new), [], []
    for place, parts in by_place(questions).items():
        task = draft.files, [questions[part] for part in parts], fresh.get(place, [])
        if task[2] or any(question.periods for question in task[1]):
            tasks.append(task)
        else:
            results.append(compare_day(task))  # It reads nothing, so it is not worth a task.
    results += runner.map(compare_day, tasks, "Comparing days") if tasks else []
    repeats = sum((counts for _, counts in results), Counter[str]())
    return {fates.part: fates for found, _ in results for fates in found}, repeats


def _take_out(task: tuple[PartFiles, Fates, Ruling, str]) -> tuple[Part | None, StoredFile | None]:
    """What is left of a part, and the file of its rows that are set aside."""
    files, fates, ruling, heir = task
    part, rest, aside = fates.part, None, None
    is_all = fates.rows(ruling.removed) == part.rows
    if is_all and not fates.rows(ruling.set_aside):
        return None, None
    rows, stem = files.read(part), short_hash(f"{part.file.name} {part.digest} {heir}")
    if not is_all:
        kept = rows.filter(~fates.mask(ruling.removed))
        rest = files.write((part.table, part.day), part.source, stem, kept)
    if fates.rows(ruling.set_aside):
        name = layout.set_aside(part.table, stem)
        aside = files.staging.write_frame(name, rows.filter(fates.mask(ruling.set_aside)))
    return rest, aside
