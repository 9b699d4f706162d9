"""Exports in, clean tables out: plan the partitions, run each, then publish them together."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from gamepay_cli.errors import DataError
from gamepay_cli.schemas import FLAG, TABLES, TIME
from gamepay_cli.stages.job import Job
from gamepay_cli.workspace.storage import Storage
from gamepay_cli.workspace.tables import Part, write_part


@dataclass(frozen=True)
class Source:
    path: str
    table: str | None = None
    map: Mapping[str, str] = field(default_factory=dict)


def run(job: Job, sources: Sequence[Source], dry_run: bool = False) -> dict[str, Any]:
    tables = job.workspace.tables
    files = [file for source in sources for file in _files(source)]
    keys = {_key(file) for file in files}
    with job.workspace.transaction() as changes:
        done = job.runner.map(_load, [(changes.staging, file) for file in files], "Reading")
        parts = [part for part in tables.all_parts if part.source not in keys]
        parts += [part for loaded in done for part in loaded]
        if not dry_run:
            tables.replace(changes, parts, {})
    return {"rows": sum(part.rows for part in parts)}


def _files(source: Source) -> Iterator[Source]:
    root = Path(source.path)
    for path in sorted(root.rglob("*")) if root.is_dir() else [root]:
        named = [table for table in TABLES if table in str(path.relative_to(root.parent))]
        if {".csv", ".parquet"} & set(path.suffixes):
            if not (source.table or named):
                raise DataError(f"{path}: name its table with --table.")
            yield Source(str(path.absolute()), source.table or named[-1], source.map)


def _key(file: Source) -> str:
    return hashlib.sha256(file.path.encode()).hexdigest()[:12]


def _load(task: tuple[Storage, Source]) -> list[Part]:
    staging, file = task
    table = str(file.table)
    if file.path.endswith(".parquet"):
        raw = pl.read_parquet(file.path)
    else:
        raw = pl.read_csv(file.path, infer_schema=False, null_values="NA")
    raw = raw.rename({column: name for name, column in file.map.items()})
    fields = TABLES[table].fields
    extra = [name for name in raw.columns if name not in fields and table == "players"]
    typed = [_typed(raw, name, kind).alias(name) for name, kind in fields.items()]
    rows = raw.select(*typed, pl.col(extra).cast(pl.String), _day=pl.lit(None))
    days = rows.with_columns(_day=pl.col("time").dt.date())
    return [
        write_part(staging, table, day, _key(file), _key(file), frame)
        for (day,), frame in days.partition_by("_day", as_dict=True, include_key=False).items()
    ]


def _typed(raw: pl.DataFrame, name: str, kind: pl.DataType) -> pl.Expr:
    if name not in raw.columns or raw[name].null_count() == raw.height:
        return pl.lit(None, kind)
    if raw[name].dtype == pl.String and kind == TIME:
        return pl.lit(raw[name].str.to_datetime(time_unit="us", time_zone="UTC"))
    if raw[name].dtype == pl.String and kind == FLAG:
        return pl.col(name).str.to_lowercase().is_in(["true", "1"])
    return pl.col(name).cast(kind)
