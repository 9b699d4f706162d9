"""Lists and reports as they leave the workspace.

An `--output` appears whole, and replaces only an earlier output of the same format.
"""

import io
import json
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import polars as pl

from gamepay_cli.errors import BusyError, DataError, UsageError
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.filesystems import (
    filesystem_of,
    flush_folder,
    is_local,
    normalized,
    open_file,
)
from gamepay_cli.workspace.loaded_files import key_of
from gamepay_cli.workspace.workspace import Workspace

_BATCH_ROWS = 200_000
# Where a spreadsheet could start a cell: some locales split a CSV file's lines at semicolons.
_FORMULA = r"(^|[;\t\r\n])(\s*[=+\-@])"
_NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?$"
_HEAD_BYTES = 2**16
_LIST_COLUMNS = (
    {"player_id", "rank", "probability"},
    {"external_id", "gamepay_campaign"},
    {"instance_id", "segment_labels", "update_time"},
    {"segment_label", "display_name"},
    {"as_of", "expected"},
)
"""Every list that gamepay writes has one of these sets of columns, or is of several targets."""
_OF_TARGETS = re.compile(
    r"player_id|as_of|(first_purchase|purchase|spend|churn|lapse|\w+:.*)(_reasons)?"
)
_DOCUMENT_MARKS = {
    "html": (b"<!doctype html>", b"<title>gamepay report</title>"),
    "graphml": (b"<graphml", b'attr.name="delay_seconds"'),
}
_RESERVED_NAMES = {
    *(layout.LOCK, layout.STAGING, layout.JOURNAL, layout.SETTINGS, layout.FORGOTTEN),
    *(*layout.FOLDERS, layout.WRITTEN_TABLES, layout.BUNDLES),
}


def export(frame: pl.DataFrame, format: str, stream: IO[bytes], escape_ids: bool = False) -> None:
    """Write "csv", "jsonl" or "parquet".

    In CSV, text that a spreadsheet would run gets an apostrophe in front. That would make an id
    another id, so such an id is an error, before anything is written, unless `escape_ids` is set.
    """
    if format == "csv":
        frame = _for_spreadsheets(frame, escape_ids)
    size = max(frame.height, 1) if format == "parquet" else _BATCH_ROWS
    for start in range(0, max(frame.height, 1), size):
        # Through a buffer, so that a full disk or a closed pipe raises Python's own error.
        batch, buffer = frame.slice(start, size), io.BytesIO()
        if format == "csv":
            batch.write_csv(buffer, include_header=start == 0)
        elif format == "jsonl":
            batch.write_ndjson(buffer)
        else:
            batch.write_parquet(buffer)
        stream.write(buffer.getbuffer())


@contextmanager
def whole_file(address: str, format: str, workspace: Workspace) -> Iterator[IO[bytes]]:
    """A file, here or under s3://, that appears under its name only when the block ends well.

    It replaces only an earlier output of its format: csv, jsonl, parquet, html or graphml.
    """
    with (_on_disk if is_local(address) else _in_bucket)(address) as stream:
        require_replaceable(address, format, workspace)
        yield stream
        workspace.storage.confirm_lock()


@contextmanager
def _in_bucket(address: str) -> Iterator[IO[bytes]]:
    """An object, put conditionally so that a run which stood still cannot undo a later list."""
    fs, path = filesystem_of(address)
    # This also finds a missing bucket or missing credentials before the block records anything.
    if "/" not in path or address.endswith("/") or fs.isdir(path):
        raise UsageError(f"{address} is a folder. Name a file in it.")
    stream, condition = io.BytesIO(), {"IfNoneMatch": "*"}
    with suppress(FileNotFoundError):
        condition = {"IfMatch": fs.info(path)["ETag"]}
    yield stream
    bucket, key, _ = fs.split_path(path)
    try:
        fs.call_s3("put_object", Bucket=bucket, Key=key, Body=stream.getvalue(), **condition)
    except (FileExistsError, FileNotFoundError):
        # If a reply was lost, the write that came first is our own.
        if not fs.exists(path) or fs.cat_file(path) != stream.getvalue():
            raise BusyError(
                f"Another program changed {address} meanwhile, so it was left as it is. Run the "
                "command again."
            ) from None


@contextmanager
def _on_disk(address: str) -> Iterator[IO[bytes]]:
    path = Path(address).expanduser()
    if path.exists() and not path.is_file():
        with path.open("wb") as pipe:
            yield pipe
        return
    target = path.resolve()
    partial = target.with_name(f".{target.name}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
        flush_folder(target.parent)
    except OSError as failure:
        if failure.filename == str(partial):
            failure.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def _for_spreadsheets(frame: pl.DataFrame, escape_ids: bool) -> pl.DataFrame:
    frame = frame.with_columns(
        pl.selectors.list().cast(pl.List(pl.String)).list.join("; "),
        (pl.selectors.categorical() | pl.selectors.enum()).cast(pl.String),
    )
    safe = frame.with_columns(_as_text(pl.col(pl.String)))
    for name in () if escape_ids else frame.select(pl.selectors.ends_with("_id")).columns:
        altered = frame[name].filter(frame[name] != safe[name])
        if len(altered):
            raise DataError(
                f"A spreadsheet would run {len(altered):,} of the values of {name} as a formula, "
                f"such as {altered[0][:40]!r}, and CSV cannot prevent that without changing them. "
                "Use --format jsonl or --format parquet, which keep every id as it is, or add "
                "--escape-ids to put an apostrophe before those ids."
            )
    safe.columns = pl.select(_as_text(pl.lit(pl.Series(frame.columns)))).to_series().to_list()
    return safe


def _as_text(text: pl.Expr) -> pl.Expr:
    escaped = text.str.replace_all(_FORMULA, "${1}'${2}")
    return pl.when(text.str.contains(_NUMBER)).then(text).otherwise(escaped)


def require_replaceable(address: str, format: str, workspace: Workspace) -> None:
    """Refuse an output that would destroy something. An empty file holds nothing to lose."""
    require_unreserved(address, workspace)
    place = _resolved(address)
    fs, path = filesystem_of(place)
    if not fs.isfile(path):
        return
    if was_loaded(address, workspace):
        raise _refusal(address, "is an export that was loaded into the workspace")
    with open_file(place) as file:
        if file.read(1) and not _is_output(file, format):
            raise _refusal(address, f"exists, and gamepay did not write it as {format}")


def require_unreserved(address: str, workspace: Workspace | None = None) -> None:
    """Refuse the place of the settings or of any workspace's own files, even if it is free."""
    place = _resolved(address)
    config = _resolved(os.environ.get("GAMEPAY_CONFIG", "gamepay.toml"))
    if place == config or posixpath.basename(place).lower() == "gamepay.toml":
        raise _refusal(address, "is where gamepay reads its settings")
    steps = place.split("/")
    for depth in range(1 if is_local(place) else 3, len(steps)):
        root = "/".join(steps[:depth])
        if steps[depth].lower() in _RESERVED_NAMES and _is_workspace(root, workspace):
            raise _refusal(address, f"belongs to the workspace {root}")


def was_loaded(address: str, workspace: Workspace) -> bool:
    """Whether a file is one of the workspace's inputs, under this or another path."""
    keys = {key_of(_absolute(address)), key_of(place := _resolved(address))}
    name = posixpath.basename(place)
    return any(
        file.key in keys or (file.name.endswith(name) and _leads_to(file.name, file.key, place))
        for file in workspace.tables.sources
    )


def _leads_to(name: str, key: str, place: str) -> bool:
    """Whether a file was loaded through a link to a place."""
    return is_local(name) and key == key_of(_absolute(name)) and _resolved(name) == place


def _is_workspace(root: str, known: Workspace | None) -> bool:
    if known and root == _resolved(known.storage.address):
        return True
    fs, path = filesystem_of(f"{root}/{layout.CATALOG}")
    return bool(fs.exists(path))


def _is_output(file: IO[bytes], format: str) -> bool:
    file.seek(0)
    head = file.read(_HEAD_BYTES)
    if format in _DOCUMENT_MARKS:
        return all(mark in head for mark in _DOCUMENT_MARKS[format])
    columns: set[str] = set()
    with suppress(ValueError, TypeError, OSError):
        first_line = head.partition(b"\n")[0]
        if format == "parquet":
            import pyarrow.parquet as pq

            columns = set(pq.read_schema(file).names)
        elif format == "jsonl":
            columns = set(map(str, json.loads(first_line)))
        else:
            columns = set(first_line.decode("utf-8-sig").strip().replace('"', "").split(","))
    columns = {re.sub("^gamepay_list_.*", "gamepay_campaign", name) for name in columns}
    is_of_targets = columns > {"player_id", "as_of"} and all(map(_OF_TARGETS.fullmatch, columns))
    return is_of_targets or any(map(columns.issuperset, _LIST_COLUMNS))


def _absolute(address: str) -> str:
    return os.path.normpath(normalized(address)) if is_local(address) else normalized(address)


def _resolved(address: str) -> str:
    address = normalized(address)
    return os.path.realpath(address).replace(os.sep, "/") if is_local(address) else address


def _refusal(address: str, why: str) -> UsageError:
    return UsageError(
        f"{address} {why}, so nothing was written. Name another place for the output."
    )
