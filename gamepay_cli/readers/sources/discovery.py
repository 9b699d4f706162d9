"""Finds the files of a source, and the table that each one's name gives.

A folder may be one table: by Hive's `key=value` subfolders, or by a Delta table's log.
"""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import polars as pl

from gamepay_cli.errors import DataError, GamepayError, UsageError
from gamepay_cli.readers.format_table import FORMATS
from gamepay_cli.readers.mapping import names_a_field
from gamepay_cli.readers.source import Source
from gamepay_cli.schemas import TABLES
from gamepay_cli.workspace.filesystems import filesystem_for, filesystem_of, is_local, normalized
from gamepay_cli.workspace.loaded_files import short_hash
from gamepay_cli.workspace.migrations import was_misread

_PACKED = r"(\.(gz|gzip|zst|zstd|bz2))?$"
_DATA = re.compile(r"(\.(csv|tsv|tab|txt|jsonl?|ndjson|parquet|pq|xlsx|log)|^[^.]+)" + _PACKED)
_NEVER_DATA = re.compile(
    r"^(readme|licen[cs]e|makefile|thumbs\.db|desktop\.ini|deletion_vector_)"
    r"|\.(md|toml|ya?ml|html|png|jpe?g|pdf|docx|py|ipynb|sh|sql|crc|md5|sha256)$"
)
_FORMATS_WITH_TABLE = ", ".join(name for name, entry in FORMATS.items() if entry.table)
_HIDDEN = re.compile(r"\.|~\$|_[^=]*$")
"""Starts a name to skip. As in Spark, a partition such as `_day=1` is not hidden."""
_SINGULAR = {re.sub(r"(?<=ch)es$|s$", "", table): table for table in TABLES}
_SINGULAR |= {"adrevenue": "ads", "adspend": "costs", "adcost": "costs"}

_PARTITIONS = re.compile(r"(?:/[^/=]+=[^/]*)*$")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_OF_THE_LOG = re.compile(r"/(_delta_log/(_sidecars/)?|deletion_vector_)[^/]+$")
_LOGS = {
    "Iceberg": re.compile(r"(.*)/metadata/[^/]*\.metadata\.json(\.gz)?"),
    "Hudi": re.compile(r"(.*?)/\.hoodie(/.*)?"),
    "Delta": re.compile(r"(.*?)/_delta_log(/.*)?"),
}

_GAME_FOLDERS = ("logs", "tf", "csgo", "cstrike", "game", "serverfiles")
_LINUXGSM_LINK = re.compile(r"/log/server(?=/[^/]*$)")
_DATE = re.compile(r"(?<!\d)20\d\d(\D?[01]\d(\D?[0-3]\d)?)?(?!\d)")
_REPEATS_THE_LOGS = re.compile(r"(^|/)log/(console|script)/")
"""LinuxGSM's own logs, one of which has each of the game's lines again."""


@dataclass(frozen=True)
class InputFile:
    """A file to load, with its table and flags."""

    address: str
    """Its absolute path or URL, which a worker can open."""
    name: str
    """Its path as the user would type it."""
    size: int
    stamp: str
    """A hash that changes whenever the file is written."""
    table: str
    source: Source
    is_alone: bool = True
    """Whether the source names just this file, so that its mapping must fit."""
    members: tuple["InputFile", ...] = ()
    """The files of a Delta table. They change together, so they load as one."""
    deleted_rows: tuple[int, ...] = ()
    """The rows that a Delta table's log marks as deleted, counted from 0."""
    is_in_delta: bool = False
    """Whether it is one of those members. An emptied table has its log for one."""

    @property
    def folders(self) -> Mapping[str, str | None]:
        """The columns that its `key=value` folders give."""
        return _folder_columns(self.address)


@dataclass(frozen=True)
class DeltaTable:
    """The latest version of a Delta table, as its log gives it."""

    address: str
    log: str
    """The newest file of its log."""
    live: Mapping[str, tuple[int, ...]]
    """The files of its latest version, each with the numbers of its deleted rows."""


def find_files(source: Source, outside: str) -> tuple[list[InputFile], list[str]]:
    """A source's files, and the names of those that fit no table. Skips the folder `outside`."""
    root = absolute(source.path)
    if (details := _details(root)) is not None:
        return [single_file(source, root, source.path, details)], []
    files, unrecognised, listing = [], [], _listing(root)
    for address, folder, details in listing:
        inner = [name for name in address[len(folder) :].split("/") if name]
        is_hidden = any(map(_HIDDEN.match, inner))
        is_hidden |= source.format == "source-log" and bool(
            _REPEATS_THE_LOGS.search("/".join([*_naming_folders(folder), *inner]))
        )
        if is_hidden or _NEVER_DATA.search(inner[-1].lower()) or address.startswith(f"{outside}/"):
            continue
        name = _as_typed(address, source)
        table = _table_of(source, [*_naming_folders(folder), *inner])
        if table and (
            _DATA.search(inner[-1].lower()) or (source.has_vendor and name.endswith(".zip"))
        ):
            file = InputFile(address, name, *_measure(address, details), table, source, False)
            files.append(_revised(file))
        else:
            unrecognised.append(name)
    for delta in _delta_tables(root, [x[0] for x in listing], [x.address for x in files]):
        files = _with_delta(files, delta, source)
    if source.format == "source-log" and not source.server_id:
        _refuse_namesakes(file.address for file in files)
    if not files:
        raise DataError(_nothing_found(source, unrecognised))
    return files, unrecognised


def _details(address: str) -> dict[str, Any] | None:
    """What `_measure` needs of a file. None for anything else, whose listing says what is wrong."""
    if is_local(address):
        return {} if Path(address).is_file() else None
    fs, _ = filesystem_of(address)
    with suppress(OSError, GamepayError):
        return details if (details := fs.info(address))["type"] == "file" else None
    return None


def single_file(
    source: Source, address: str, name: str, details: dict[str, Any] | None = None
) -> InputFile:
    folder, _, last = absolute(source.path).rpartition("/")
    table = _table_of(source, [*_naming_folders(folder), last])
    if not table:
        raise UsageError(
            f"{name}: its name does not say which table it holds. Add --table with one of "
            f"{', '.join(TABLES)}, or its --format: {_FORMATS_WITH_TABLE}."
        )
    details = filesystem_of(address)[0].info(address) if details is None else details
    return _revised(InputFile(address, name, *_measure(address, details), table, source))


def plain_name(address: str) -> str:
    """A file's name without its folder and compression suffix."""
    return re.sub(_PACKED, "", address.rpartition("/")[2].lower())


def absolute(path: str) -> str:
    return os.path.normpath(normalized(path)) if is_local(path) else normalized(path)


def _revised(file: InputFile) -> InputFile:
    """Adds the revision of the code that reads a file, so that a stored one is read again."""
    source = file.source
    has_fields = any(names_a_field(file.table, name) for name in file.folders)
    is_misread = was_misread(file.address, source.format, source.time_format, has_fields)
    revision = is_misread + (FORMATS[source.format].revision if source.format else 0)
    return replace(file, source=replace(source, revision=revision)) if revision else file


def _with_delta(files: Sequence[InputFile], delta: DeltaTable, source: Source) -> list[InputFile]:
    """The files with those of a Delta table's latest version as one, and its others left out."""
    others, members = [], defaultdict(list)
    for file in files:
        if not file.address.startswith(f"{delta.address}/"):
            others.append(file)
        elif file.address in delta.live:
            deleted = delta.live[file.address]
            members[file.table].append(replace(file, deleted_rows=deleted, is_in_delta=True))
    root = absolute(source.path)
    address = root if root.startswith(f"{delta.address}/") else delta.address
    if not members and (address == root or not delta.live):
        above = _naming_folders(root)
        inner = PurePosixPath(delta.address.removeprefix(root)).parts if address != root else ()
        if table := _table_of(source, [*above, *inner, *_naming_folders(delta.address)]):
            log = _measure(delta.log, filesystem_of(delta.log)[0].info(delta.log))
            name = _as_typed(address, source)
            members[table] = [InputFile(delta.log, name, *log, table, source, is_in_delta=True)]
    for table, live in members.items():
        stamp = short_hash(str([(file.address, file.stamp, file.deleted_rows) for file in live]))
        name, size = _as_typed(address, live[0].source), sum(file.size for file in live)
        others.append(
            InputFile(address, name, size, stamp, table, live[0].source, members=(*live,))
        )
    return others


@lru_cache(16)
def _naming_folders(folder: str) -> tuple[str, ...]:
    """The innermost folder, and the one above it if it is a `key=value` partition."""
    names = PurePosixPath(folder).parts
    return *[name for name in names if "=" not in name][-1:], *names[-1:]


def _as_typed(address: str, source: Source) -> str:
    is_relative = is_local(address) and not source.path.startswith(("/", "~"))
    return os.path.relpath(address) if is_relative else address


def _listing(root: str) -> list[tuple[str, str, dict[str, Any]]]:
    """Each file under a folder or glob: its address, the folder searched, and its details."""
    if Path(root).is_dir() if is_local(root) else filesystem_for(root).isdir(root):
        folder, matches = root, [root]
    else:
        folder = re.split(r"[*?\[]", root)[0].rpartition("/")[0]
        matches = filesystem_for(root).glob(root)
    if is_local(root):
        links = {path: is_link for match in matches for path, is_link in _walk(match)}
        return [(path, folder, {}) for path in sorted(_without_linked_copies(links, folder))]
    found = (filesystem_for(root).find(match, detail=True).items() for match in matches)
    objects = {path: x for one in found for path, x in one if x["type"] != "directory"}
    return [(f"s3://{x}", folder, objects[x]) for x in sorted(objects) if not x.endswith("/")]


def _walk(path: str, entry: os.DirEntry[str] | None = None) -> Iterator[tuple[str, bool]]:
    """The files at a path, each with whether it is a link. No link is followed in a circle."""
    kind = entry or Path(path)
    # A folder that is closed to us counts as a file, so that it is not passed over in silence.
    if not (kind.is_dir() and os.access(path, os.R_OK | os.X_OK)):
        yield path, kind.is_symlink()
        return
    if kind.is_symlink():
        target = Path(path).resolve()
        if any(above.resolve().is_relative_to(target) for above in Path(path).parents):
            return
    with os.scandir(path) as listing:
        entries = list(listing)
    for inner in entries:
        yield from _walk(inner.path, inner)


def _without_linked_copies(links: Mapping[str, bool], folder: str) -> Iterable[str]:
    """Each file once, by its own path if that is among them, however many links lead to it."""
    resolved, top = cache(os.path.realpath), os.path.realpath(folder or "/")
    chosen: dict[str, str] = {}
    for path in sorted(links):
        above, _, name = path.rpartition("/")
        real = resolved(path) if links[path] else f"{resolved(above)}/{name}"
        if real not in chosen or real == top + path.removeprefix(folder):
            chosen[real] = path
    return chosen.values()


def _measure(address: str, details: dict[str, Any]) -> tuple[int, str]:
    """A file's size and stamp. Unlike its modification time, no copy can set its change time."""
    if is_local(address):
        status = Path(address).stat()
        return status.st_size, short_hash(
            f"{status.st_size} {status.st_ctime_ns} {status.st_mtime_ns}"
        )
    return details["size"], short_hash(details["ETag"])


def _table_of(source: Source, names: list[str]) -> str | None:
    """The table named by the flags, the file, or the nearest folder, in that order."""
    if chosen := (source.format and FORMATS[source.format].table) or source.table:
        return chosen
    partitions_first = sorted(names, key=lambda name: "=" not in name)
    for name in reversed(partitions_first):
        stem = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
        words = re.findall(r"[a-z]+", stem)
        if tables := TABLES.keys() & words:
            # `ads_costs` are costs, and `ads_events` are events.
            tables = tables - {"ads", "costs"} or tables - {"ads"} or tables
            return tables.pop() if len(tables) == 1 else None
        if table := _SINGULAR.get("".join(re.findall(r"[a-z]+", stem.partition(".")[0]))):
            return table
    return None


def _nothing_found(source: Source, unrecognised: list[str]) -> str:
    if not unrecognised:
        return f"{source.path}: no such file, and no exports there. Check the path."
    return (
        f"{source.path}: no file there is named after a table ({', '.join(TABLES)}) and in a "
        f"known format. Load them one by one, as in `gamepay ingest {unrecognised[0]} --table NAME`"
        f", or add its --format: {_FORMATS_WITH_TABLE}."
    )


def _folder_columns(address: str) -> dict[str, str | None]:
    """The values of the `key=value` folders just above a file."""
    folder = address.rpartition("/")[0]
    pairs = (part.split("=", 1) for part in folder[len(_table_folder(address)) :].split("/")[1:])
    return {unquote(key): None if text == _NO_VALUE else unquote(text) for key, text in pairs}


def _delta_tables(searched: str, listed: Sequence[str], files: Sequence[str]) -> list[DeltaTable]:
    """The Delta tables among some files. A table of another such format is refused.

    Their folders keep the files of old versions, so only the log says which rows are real. It is
    among those `listed` in the folder `searched` or, for a glob or a partition, above them.
    """
    folders = {_table_folder(address) for address in files if address.endswith(".parquet")}
    above = {above for folder in folders for above in _upwards(folder)}
    unlisted = (it for it in sorted(above) if not f"{it}/".startswith(f"{searched}/"))
    names = [*listed, *(log for it in unlisted for log in _logs_in(it, f"{it}/data" in above))]
    roots = {
        name: sorted({log[1] for log in map(pattern.fullmatch, names) if log})
        for name, pattern in _LOGS.items()
    }
    for name in ("Iceberg", "Hudi"):
        for root in above.intersection(roots[name]):
            raise DataError(
                f"{root} is an Apache {name} table, which gamepay does not read: its folder also "
                "holds rows that were changed or deleted. Export it to plain Parquet."
            )
    # A table that was emptied and vacuumed has a log and no other file.
    filled = (
        {it for address in listed if "/_delta_log/" not in address for it in _upwards(address)}
        if roots["Delta"]
        else set()
    )
    tables = [_delta_table(root) for root in roots["Delta"] if root in above or root not in filled]
    for address in sorted({address for table in tables for address in table.live} - {*listed}):
        if not filesystem_for(address).exists(address):
            raise DataError(f"{address} is in its Delta table's log, but not there. Copy it again.")
    return tables


def _upwards(address: str) -> Iterator[str]:
    """An address and the folders above it."""
    while address not in ("", "s3:/"):
        yield address
        address = address.rpartition("/")[0]


def _logs_in(folder: str, has_data: bool) -> Iterator[str]:
    """The logs of table formats in a folder above the exports, which may be closed to us."""
    fs = filesystem_for(folder)
    with suppress(PermissionError):
        yield from (f"{folder}/{x}" for x in ("_delta_log", ".hoodie") if fs.isdir(f"{folder}/{x}"))
        if has_data and fs.isdir(f"{folder}/metadata"):
            names = (name.rpartition("/")[2] for name in fs.ls(f"{folder}/metadata", False))
            yield from (f"{folder}/metadata/{name}" for name in names)


def _table_folder(address: str) -> str:
    return _PARTITIONS.sub("", address.rpartition("/")[0], count=1)


def _delta_table(root: str) -> DeltaTable:
    fs = filesystem_for(root)
    try:
        import deltalake
    except ImportError:
        raise DataError(
            f"{root} is a Delta table, which needs the delta extra. In a clone of gamepay, run "
            '`pip install ".[delta]"`.'
        ) from None
    try:
        with _local_log(fs, root) as folder:
            table = deltalake.DeltaTable(folder)
            paths = pl.DataFrame(table.get_add_actions())["path"]
            deleted, stated = _deleted_rows(table), table.metadata()
    except (deltalake.exceptions.DeltaError, OSError) as problem:
        cause = str(problem).partition("\n")[0][:200]
        raise DataError(f"{root}: its Delta log cannot be read ({cause}). Copy it again.") from None
    live = {f"{root}/{unquote(path)}": deleted.get(_name_in_table(path), ()) for path in paths}
    is_mapped = stated.configuration.get("delta.columnMapping.mode", "none") != "none"
    if is_mapped or any({*stated.partition_columns} - {*_folder_columns(file)} for file in live):
        raise DataError(
            f"{root} is a Delta table with column mapping or random file prefixes, which gamepay "
            "does not read. Export it to plain Parquet."
        )
    names = (name.rpartition("/")[2] for name in fs.ls(f"{root}/_delta_log", False))
    return DeltaTable(root, f"{root}/_delta_log/{max(x for x in names if x[0].isdigit())}", live)


@contextmanager
def _local_log(fs: Any, root: str) -> Iterator[str]:
    """A local folder with a table's log. One in S3 is copied, as deltalake has other settings."""
    if is_local(root):
        yield root
        return
    with tempfile.TemporaryDirectory() as folder:
        paths = [path for path in fs.find(root) if _OF_THE_LOG.search(path) and "/../" not in path]
        above = len(root.removeprefix("s3://"))
        fs.get(paths, [folder + path[above:] for path in paths])
        yield folder


def _deleted_rows(table: Any) -> dict[str, tuple[int, ...]]:
    if "deletionVectors" not in (table.protocol().reader_features or ()):
        return {}
    deleted = pl.col("selection_vector").list.eval((~pl.element()).arg_true())
    files = pl.DataFrame(table.deletion_vectors()).select("filepath", deleted)
    return {_name_in_table(uri): tuple(rows) for uri, rows in files.iter_rows()}


def _name_in_table(uri: str) -> str:
    """A file's name and partition, however its table was reached."""
    return "/".join([*map(str, _folder_columns(unquote(f"/{uri}")).values()), uri.split("/")[-1]])


def server_folder(address: str) -> PurePosixPath:
    """The folder that names a log's server: the nearest that is not the game's or LinuxGSM's."""
    folders = PurePosixPath(_LINUXGSM_LINK.sub("", address)).parents
    return next(it for it in folders if it.name not in _GAME_FOLDERS)


def _refuse_namesakes(addresses: Iterable[str]) -> None:
    """Refuses two servers' folders of one name, unless only dates set their paths apart."""
    first: dict[str, PurePosixPath] = {}
    for folder in sorted(set(map(server_folder, addresses))):
        other = first.setdefault(folder.name, folder)
        if _DATE.sub("", str(other)) != _DATE.sub("", str(folder)):
            raise DataError(
                f"The logs in {other} and {folder} may be of one server, {folder.name}, or of two. "
                "Load each folder with a --server-id."
            )
