"""Small files that are read whole and never stored, such as an opt-out list."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from gamepay_cli.errors import DataError, UsageError
from gamepay_cli.readers.batch import ADVICE
from gamepay_cli.readers.mapping import Destination
from gamepay_cli.readers.partitions import Partition
from gamepay_cli.readers.rows import PartitionReader, plan
from gamepay_cli.readers.source import Source
from gamepay_cli.readers.sources.discovery import InputFile, absolute
from gamepay_cli.schemas import TableSchema, respelled
from gamepay_cli.workspace.filesystems import filesystem_of


def read_side_file(
    path: str,
    required: Mapping[str, pl.DataType],
    optional: Mapping[str, pl.DataType] | None = None,
    map: Mapping[str, str] | None = None,
    timezone: str = "UTC",
    encoding: str = "utf-8",
    ids: str | None = None,
    keeps_others: bool = False,
) -> pl.DataFrame:
    """Reads the named fields, in any format that `ingest` reads. Any bad row is an error.

    Where one field is required, the file may be a bare list of its values, with no header. `ids` is
    the workspace's `id_spelling`. With `keeps_others` the other columns come too, as text.
    """
    fields = [*required, *(optional or {})]
    mapped = {name.lower(): column for name, column in (map or {}).items()}
    for name in mapped.keys() - fields:
        raise UsageError(f"--map: {name} is not a field of {path}. Use {', '.join(fields)}.")
    source = Source(path, map=mapped, timezone=timezone, encoding=encoding)
    fs, inner = filesystem_of(path)
    if not fs.isfile(inner):
        raise DataError(f"{path}: no such file. Check the path.")
    file = InputFile(absolute(path), path, fs.size(inner), "", "", source)
    target = Destination("", TableSchema(required, optional or {}, keeps_others), source)
    whole = replace(plan(file, target)[0], span=None)
    header = whole.header
    is_bare = header and len(header.names) == len(required) == 1 and target.lacking(header.names)
    if header and is_bare and not source.map:
        whole = replace(whole, header=replace(header, names=list(required), lines=0))
    rows = _rows(whole)
    return rows.with_columns(respelled(rows["player_id"], ids)) if ids else rows


def _rows(partition: Partition) -> pl.DataFrame:
    reader, frames = PartitionReader(partition), [partition.target.schema.empty()]
    for _, rows, faults in reader:
        if faults.height:
            raise DataError(partition.describe(faults))
        frames.append(rows)
    conventions = reader.findings.conventions
    if not conventions.agrees_with(conventions.settled):
        return _rows(replace(partition, settled=conventions.settled))
    for name, (line, column, value) in conventions.unproven.items():
        if name not in conventions.settled:
            cause = ADVICE[name].partition(". ")[0]
            advice = "Write dates like 2025-03-01 and numbers like 1234.5."
            raise DataError(f"{partition.place(line, column)}: {value!r} {cause}. {advice}")
    for name in partition.target.unmatched(list(reader.findings.columns)):
        wanted = partition.source.map[name]
        raise DataError(f"{partition.place(None)}: no column is named {wanted}. Check --map.")
    return pl.concat(frames, how="diagonal")
