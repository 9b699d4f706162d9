"""All that is known of earlier stored formats. No other module tells them from today's.

`migrate` rewrites the catalog, in one transaction, before a command changes anything. Manifests are
never rewritten, and readers may not write, so the `current_` functions upgrade what is being read.

Format 1 keyed each file's rows for a day by polars' row hash, which also counted forgotten players.
Format 2 describes each part by our own digest of what it holds. Format 3 says when the rows of
snapshots were known. Parts stay as they are, so that no stage goes stale, unless they give one
player two values at a time.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

import polars as pl

from gamepay_cli.errors import StageError
from gamepay_cli.periods import midnight, shift
from gamepay_cli.progress import track
from gamepay_cli.schemas import SNAPSHOT_TABLES, TABLES, TIME
from gamepay_cli.settings import FIRST_PURCHASE
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.loaded_files import (
    UNDATED,
    LoadedFile,
    content_of,
    is_intraday,
    key_of,
    short_hash,
)
from gamepay_cli.workspace.storage import Storage
from gamepay_cli.workspace.tables import Part, Tables, part_of, read_parts, write_part
from gamepay_cli.workspace.transaction import transaction

Entry = Mapping[str, Any]

_FIRST_QUESTION = {"target": FIRST_PURCHASE, "outcome": FIRST_PURCHASE}
_ROUND_SETTINGS: Entry = {
    **_FIRST_QUESTION,
    "offers": {},
    "budget": None,
    "overlap": False,
    "explore": None,
    "count_friends": False,
    "by_outcome_model": True,
}
"""What a campaign's round means by a setting that it does not hold."""
_ANY_TIME = {"first_start": "0001-01-01", "last_start": "9000-01-01"}
"""An import of format 1 does not say when it ran."""


def migrate(storage: Storage) -> Tables | None:
    """Returns the tables if they are up to date already. The caller holds the lock.

    A damaged catalog is left for the command to report.
    """
    try:
        catalog = storage.read_json(layout.CATALOG, "")
    except StageError:
        return None
    if catalog is None:
        return None
    tables = Tables(storage, current_catalog(catalog))
    if "commits" in catalog:
        return tables
    parts, files = tables.all_parts, tables.sources
    if "files" not in catalog:
        parts, files = _from_format_1(storage, parts, catalog["sources"])
    files = _without_latest(files)
    parts = with_known_dates(tables, parts)
    with transaction(storage) as changes:
        tables.replace(changes, _with_one_value(storage, changes.staging, parts, files), files)
    return None


def with_known_dates(tables: Tables, parts: Sequence[Part]) -> list[Part]:
    """The parts, with a date on each snapshot from before format 3: older than any that has one."""
    days = [part.known for part in tables.all_parts if part.known]
    end = tables.span().end if tables.logged_days() else None
    known = shift(min(days), -1) if days else end
    return [replace(x, known=x.known or known) if x.table in SNAPSHOT_TABLES else x for x in parts]


def _with_one_value(
    storage: Storage, staging: Storage, parts: Sequence[Part], files: Sequence[LoadedFile]
) -> list[Part]:
    """Earlier formats kept the values that two files gave a player. The later file's stands."""
    places = {label: place for place, file in enumerate(files) for label in file.labels}
    days: defaultdict[date | None, list[Part]] = defaultdict(list)
    for part in sorted(parts, key=lambda part: places.get(part.source, -1)):
        if part.table == "players":
            days[part.day].append(part)
    kept = set(parts)
    for day, group in days.items():
        if group[0].source == group[-1].source or not all(storage.is_whole(x.file) for x in group):
            continue
        rows = read_parts(storage, "players", group)
        values = rows.group_by("player_id", "time", maintain_order=True)
        if max(values.agg(pl.all().drop_nulls().n_unique())[:, 2:].max().row(0)) > 1:
            rows = values.agg(pl.all().drop_nulls().last())
            rows = rows.with_columns(
                known_at=pl.lit(midnight(known) if (known := group[0].known) else None, TIME)
            )
            kept -= set(group)
            kept.add(write_part(staging, "players", day, group[-1].source, "one", rows))
    return list(kept)


def _without_latest(files: Sequence[LoadedFile]) -> list[LoadedFile]:
    """Format 2 listed the rows that a cursor would ask for again as a second file."""
    found = {(file.key, file.table, file.source): file for file in files}
    for file in files:
        if latest := found.pop((key_of(f"{file.key} latest"), file.table, file.source), None):
            found[file.key, file.table, file.source] = replace(
                file, earlier=(*file.earlier, *latest.labels)
            )
    return list(found.values())


def _from_format_1(
    storage: Storage, parts: Sequence[Part], entries: Mapping[str, Entry]
) -> tuple[list[Part], list[LoadedFile]]:
    slices = defaultdict(list)
    for part in track(parts, "Upgrading the workspace", len(parts)):
        slices[part.source].append(_described(storage, part))
    files, labels = _loaded_files(entries, slices)
    return [replace(x, source=labels.get(key, key)) for key in slices for x in slices[key]], files


def _described(storage: Storage, part: Part) -> Part:
    try:
        rows = read_parts(storage, part.table, [part])
    except StageError:
        # An upgrade must not refuse, and `ingest --force` can still mend the part.
        start = int(midnight(part.day).timestamp()) * 10**6 if part.day else None
        return replace(part, period=UNDATED if start is None else (start, start))
    return part_of(part.file, part.table, part.day, part.source, rows)


def _loaded_files(
    entries: Mapping[str, Entry], slices: Mapping[str, Sequence[Part]]
) -> tuple[list[LoadedFile], dict[str, str]]:
    """The files in the order of their last rows, and each slice's label: its latest file's."""
    files = []
    labels: dict[str, str] = {}
    holders: defaultdict[str, list[str]] = defaultdict(list)
    for address in sorted(entries, key=lambda name: (entries[name]["period"] or [0])[-1]):
        entry = entries[address]
        file = _loaded_file(address, entry, slices)
        held = [*entry["kept"], *entry["slices"]]
        repeats = sorted({other for key in held for other in holders[key]})
        files.append(replace(file, repeats=tuple(repeats)))
        labels |= dict.fromkeys(entry["kept"], file.labels[0])
        labels |= dict.fromkeys(entry["slices"], file.label)
        for key in held:
            holders[key] = [file.key]
    return files, labels


def _loaded_file(address: str, entry: Entry, slices: Mapping[str, Sequence[Part]]) -> LoadedFile:
    parts = [part for key in entry["slices"] for part in slices.get(key, ())]
    tables = {part.table for key in entry["kept"] for part in slices.get(key, ())}
    tables |= {part.table for part in parts}
    label = short_hash(" ".join(entry["slices"]))
    periods = [tuple(entry["period"])] if entry["period"] else []
    return LoadedFile(
        key=key_of(address),
        table=next((table for table in TABLES if table in tables), None),
        name=address,
        stamp=entry["stamp"],
        options=entry["options"],
        content=content_of((part.table, part.digest) for part in parts),
        label=label,
        earlier=(short_hash(f"{address} kept"),) if entry["kept"] else (),
        periods=(*periods, *([UNDATED] if any(part.day is None for part in parts) else [])),
        currencies=tuple(entry["currencies"]),
        rejects=(layout.rejects(short_hash(f"{address} {tuple(entry['slices'])}")),),
        is_provisional=is_intraday(address),
    )


def was_misread(
    address: str, format: str | None, time_format: str | None, has_folder_fields: bool
) -> bool:
    """Whether the release of format 1 read such a file to other rows, so that it is read again."""
    is_in_linuxgsm = format == "source-log" and "/serverfiles/" in address
    has_odd_times = "%Z" in (time_format or "") or time_format == "excel"
    return has_folder_fields or is_in_linuxgsm or has_odd_times


def current_catalog(catalog: Entry) -> Entry:
    """A catalog with today's keys. Only commands that write need the new ones' true values."""
    if "commits" in catalog:
        return catalog
    unknown = {"digest": "0", "period": UNDATED, "known": None}
    return {**catalog, "parts": [unknown | entry for entry in catalog["parts"]]}


def current_settings(stage: str, settings: Entry) -> Entry:
    """A stage's settings with today's keys."""
    return {**_ROUND_SETTINGS, **settings} if layout.kind_of(stage) == layout.MEMBERS else settings


def current_summary(stage: str, summary: dict[str, Any], settings: Entry) -> dict[str, Any]:
    """A stage's summary with today's keys. What it holds itself stands."""
    folder, added = stage.partition("/")[0], dict[str, Any]()
    if "looked_back" in summary and "tried" not in summary:
        summary = _current_model(summary, settings["horizon"])
    match folder, layout.kind_of(stage):
        case layout.SNAPSHOTS, "graph":
            added = {"cautions": []}
        case layout.MODELS, "model" if "positives" not in summary:
            added = {"positives": summary["new_payers"], "offered": 0}
        case layout.SNAPSHOTS, "scores" if "expected_positives" not in summary:
            added = {"expected_positives": summary["expected_new_payers"]}
        case layout.SNAPSHOTS, "evaluation" if "measure" not in summary:
            added = _missing_from_evaluation(summary)
        case layout.SNAPSHOTS, "observations" if "effects_periods" not in summary:
            effects = [{"raw_finding": None} | effect for effect in summary["effects"]]
            added = {"effects_periods": 1, "effects_new_payers": summary["new_payers"]}
            summary = summary | {"effects": effects}
        case layout.MOBILITY, "forecast" if summary.get("backtest"):
            summary = summary | {"backtest": {"arrivals_deviance": {}} | summary["backtest"]}
        case layout.MOBILITY, "failover" if "server" in summary:
            added = {"closed": [summary["server"]], "merged": {}}
            added |= dict.fromkeys(("lost", "lost_interval", "backtest"))
        case layout.CAMPAIGNS, "readout":
            added = {"outcome": FIRST_PURCHASE, "counted": "new payers", "offers": []}
            added |= {"verdict": None}
        case layout.CAMPAIGNS, layout.MEMBERS if "backtest" in summary:
            added = {**_FIRST_QUESTION, "offer_costs": {}, "exclude_ids": {}}
            summary = summary | {"backtest": _current_backtest(summary["backtest"])}
        case layout.CAMPAIGNS, layout.MEMBERS:
            added = _ANY_TIME
    return summary | {key: value for key, value in added.items() if key not in summary}


def _current_model(summary: Entry, horizon: int) -> dict[str, Any]:
    """Formats 1 and 2 pooled cut-offs a horizon apart, and learnt no intervals."""
    as_of, steps = date.fromisoformat(summary["as_of"]), range(1, summary["looked_back"] + 1)
    tried = [str(shift(as_of, -step * horizon)) for step in steps]
    return {**summary, "tried": tried, "fitted": {"spread": {}, "rivals": {}} | summary["fitted"]}


def _missing_from_evaluation(summary: Entry) -> dict[str, Any]:
    return {
        "target": FIRST_PURCHASE,
        "positives": summary["new_payers"],
        "expected_positives": summary["calibration"]["expected_new_payers"],
        "auc_interval": [None, None],
        "measure": "auc",
        "compared": {x: summary["methods"][x]["auc"] for x in ("model", *summary["gains"])},
        "coverage": None,
        "audiences": [],
    }


def _current_backtest(backtest: Entry) -> Entry:
    """A round's backtest. Format 1 set the model beside one rule, and gave no verdict."""
    if "auc" not in backtest or "compared" in backtest:
        return backtest
    compared = {"model": backtest["auc"], "most_active": backtest["prior_auc"]}
    verdict = {"best_rule": "most_active", "verdict": None, "verdict_text": ""}
    return {"measure": "auc", "compared": compared, **verdict, **backtest}
