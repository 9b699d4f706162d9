"""`gamepay forget`: erase players from the whole workspace in one transaction.

Loaded rows and records lose the player's rows, and nothing of them is ever deleted. A result that
mentions the player is removed, and the next run makes it again.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from gamepay_cli.engine.rounds import count_members
from gamepay_cli.engine.stage import Stage
from gamepay_cli.engine.table import STAGES
from gamepay_cli.engine.typed_ids import spellings
from gamepay_cli.errors import DataError, StageError
from gamepay_cli.job import Job
from gamepay_cli.progress import log
from gamepay_cli.readers.mapping import listed
from gamepay_cli.readers.side_files import read_side_file
from gamepay_cli.schemas import TEXT
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.exports import was_loaded
from gamepay_cli.workspace.forgotten import Forgotten
from gamepay_cli.workspace.manifests import Stored
from gamepay_cli.workspace.mentions import FIELDS, ID_COLUMNS, Mentions, in_frame, texts_of_json
from gamepay_cli.workspace.storage import Storage
from gamepay_cli.workspace.tables import Part, read_parts, write_part
from gamepay_cli.workspace.transaction import Transaction
from gamepay_cli.workspace.workspace import Workspace, damaged_records
from gamepay_cli.workspace.written_tables import WrittenTable, written_tables

OLD_VERSIONS = "the bucket's old versions"
_UUID = r"^([0-9a-f]{8})([0-9a-f]{4})([0-9a-f]{4})([0-9a-f]{4})([0-9a-f]{12})$"
_PARTS_PER_TASK = 32
_LISTS = (".csv", ".jsonl", ".ndjson", ".parquet", ".graphml", ".txt", ".html")
_LISTED_ID = re.compile(r'^"?([^",\r\n]+)|_id": ?"?([^",}]+)|"v_name">([^<]+)', re.MULTILINE)
"""Where a list in CSV, JSON Lines or GraphML has its players."""
_MAY_HOLD_TEXT = ~(pl.selectors.numeric() | pl.selectors.temporal() | pl.selectors.boolean())


@dataclass(frozen=True)
class Erasure:
    players: int
    found: int
    rows: dict[str, int]
    rewritten: list[str]
    removed: list[str]
    stays: list[str]
    """The columns and files that still name one of the players. Any makes the command fail."""
    forgotten_in_all: int
    unreached_tables: list[WrittenTable]
    """Tables of databases that players' rows were written to."""


def listed_ids(path: str, map: dict[str, str], encoding: str) -> list[str]:
    rows = read_side_file(path, {"player_id": TEXT}, map=map, encoding=encoding)
    return rows["player_id"].to_list()


def run(job: Job, players: Sequence[str], stages: Sequence[Stage[Any, Any]] = STAGES) -> Erasure:
    workspace = job.workspace
    workspace.require_existing()
    spelling = workspace.tables.id_spelling
    given, stored = spellings(sorted(set(players)), spelling)
    # Other columns are not respelled, so they may hold a UUID as it is usually written.
    dashed = stored.str.replace(_UUID, "${1}-${2}-${3}-${4}-${5}") if spelling == "plain" else ()
    mentions = Mentions(sorted({*given, *stored, *dashed}))
    for damage in damaged_records(workspace):
        raise StageError(f"{damage.why} Nobody was forgotten.")
    known = Forgotten.load(workspace.storage)
    unreached = [table for table in written_tables(workspace) if table.has_players]
    forgotten = known.adding(mentions.ids.to_list(), ignores_case=bool(spelling))
    with workspace.transaction() as changes:
        tables = erase_tables(job, changes, forgotten, mentions)
        eraser = Eraser(workspace, changes, forgotten, mentions)
        eraser.erase(stages)
        forgotten.save(changes)
        changes.remove(layout.BUNDLES)
    stays, found = [*tables.stays, *eraser.stays], list(tables.found)
    if found and workspace.storage.keeps_versions(layout.FORGOTTEN):
        stays.append(OLD_VERSIONS)
    absent = given.filter(~(known.holds(stored) | given.is_in(found) | stored.is_in(found)))
    if len(absent):
        log.warning(
            "No table of %s holds %s of the ids, such as %r. They are kept out of later loads.",
            *(workspace.storage.address, f"{len(absent):,}", absent[0]),
        )
    if unreached:
        log.warning(
            "forget does not reach %s. Delete the players' rows there, by player_id.",
            "; ".join(f"{one.table} in {one.database}" for one in unreached),
        )
    return Erasure(
        players=stored.n_unique(),
        found=len(found),
        rows=tables.rows,
        rewritten=eraser.rewritten,
        removed=eraser.removed,
        stays=stays,
        forgotten_in_all=len(forgotten),
        unreached_tables=unreached,
    )


def require_gone(erasure: Erasure) -> None:
    """Fail if an id is left where gamepay may not erase it."""
    if erasure.stays:
        remedy = (
            "Take it out of your exports and load them with `ingest --force`, or delete the file. "
            "Then run `forget` again."
        )
        if erasure.stays == [OLD_VERSIONS]:
            remedy = "Delete them, or have a lifecycle rule expire them."
        raise DataError(
            f"The players' rows are erased, but an id stays in {listed(erasure.stays, 6)}. {remedy}"
        )


@dataclass(frozen=True)
class ErasedTables:
    rows: dict[str, int]
    """How many went from each table."""
    found: set[str]
    """The ids that those rows held."""
    stays: list[str]
    """The columns that still mention an id."""


def erase_tables(
    job: Job, changes: Transaction, forgotten: Forgotten, mentions: Mentions
) -> ErasedTables:
    storage, tables = job.workspace.storage, job.workspace.tables
    old = tables.all_parts
    batches = [old[at : at + _PARTS_PER_TASK] for at in range(0, len(old), _PARTS_PER_TASK)]
    erase = partial(erase_partition, storage, changes.staging, forgotten, mentions)
    done = job.runner.map(erase, batches, "Erasing")
    new = [part for parts, _, _ in done for part in parts]
    sources = forgotten.out_of_sources(tables.sources)
    if new != old or sources != tables.sources:
        tables.replace(changes, new, sources)
    erased: Counter[str] = Counter()
    for sign, parts in ((1, old), (-1, new)):
        for part in parts:
            erased[part.table] += sign * part.rows
    found = {player for _, players, _ in done for player in players}
    stays = {name for _, _, columns in done for name in columns}
    if len(mentions.ordinary):
        players = forgotten.drop(tables.read("players"))
        for attribute in (x for x in players if x.dtype == TEXT and x.name not in FIELDS):
            if mentions.are_among_players(attribute, players["player_id"]):
                stays.add(f"players.{attribute.name}")
    columns = sorted({name for part in new for name in part.filled})
    if mentions.are_in(texts_of_json([[file.source for file in sources], columns])):
        stays.add(layout.CATALOG)
    return ErasedTables(dict(+erased), found, sorted(stays))


def erase_partition(
    storage: Storage, staging: Storage, forgotten: Forgotten, mentions: Mentions, old: list[Part]
) -> tuple[list[Part], set[str], list[str]]:
    """The parts as they are to be, the ids that they held, and the columns where one stays."""
    parts: list[Part] = []
    found: set[str] = set()
    other_texts = defaultdict(list)
    ids = pl.lit(mentions.ids).implode()
    holds_id = pl.col(TEXT).str.contains_any(ids, ascii_case_insensitive=True)
    for part in old:
        rows = read_parts(storage, part.table, [part])
        is_named = rows.select(pl.any_horizontal(holds_id).any()).item()
        kept = forgotten.drop(rows) if is_named else rows
        for texts in (x for x in kept if x.dtype == TEXT and x.name not in ID_COLUMNS):
            other_texts[f"{part.table}.{texts.name}"].append(texts.unique())
        if kept is rows or kept.equals(rows):
            parts.append(part)
            continue
        for column in (rows[name] for name in ID_COLUMNS if name in rows.columns):
            found.update(column.filter(forgotten.holds(column)))
        if kept.height:
            stem = layout.stem(part.file.name)
            parts.append(write_part(staging, part.table, part.day, part.source, stem, kept))
    stays = [name for name, texts in other_texts.items() if mentions.are_in(pl.concat(texts))]
    return parts, found, stays


class Eraser:
    """Erases players from all but the tables, by what each of the workspace's folders holds.

    `rewritten` and `removed` name what `erase` changed, and `stays` what it had to leave.
    """

    def __init__(
        self, workspace: Workspace, changes: Transaction, forgotten: Forgotten, mentions: Mentions
    ) -> None:
        self._workspace, self._storage, self._changes = workspace, workspace.storage, changes
        self._forgotten, self._mentions = forgotten, mentions
        self.rewritten: list[str] = []
        self.removed: list[str] = []
        self.stays: list[str] = []
        self._row_per_player: set[str] = set()

    def erase(self, stages: Sequence[Stage[Any, Any]]) -> None:
        if self._mentions.ids.is_empty():
            return
        erasers = {"input": self._rows, "records": self._records, "results": self._results}
        self._row_per_player = {stage.name for stage in stages if stage.row_per_player}
        folders = {stage.root: "results" for stage in stages}
        for folder, holds in {**layout.FOLDERS, **folders}.items():
            erasers[holds](folder)
        # A page may hold an id shortened, escaped or drawn, so it is not searched.
        if self._storage.exists(layout.REPORT):
            self._remove(layout.REPORT)
        others = set(self._storage.children("")) - {layout.REPORT}
        for name in sorted(x for x in others if x.endswith(_LISTS)):
            if not was_loaded(self._storage.locate(name), self._workspace):
                self.stays += [name] * self._holds(name, surely=True)

    def _rows(self, folder: str) -> None:
        """Erase loaded rows that the catalog does not list."""
        listed = {layout.CATALOG, *(part.file.name for part in self._workspace.tables.all_parts)}
        for name in (x for x in self._storage.files(folder) if x not in listed):
            try:
                rows = pl.read_parquet(self._storage.read_bytes(name))
            except pl.exceptions.PolarsError:
                self.stays += [name] * self._holds(name, surely=True)
                continue
            kept = self._forgotten.drop(rows)
            if folder == layout.REJECTS:
                kept = self._mentions.out_of_frame(kept)
            self.stays += [name] * in_frame(self._mentions.are_in, kept)
            if not kept.equals(rows):
                self._changes.write_frame(name, kept)
                self.rewritten.append(name)

    def _records(self, folder: str) -> None:
        for stored, files in self._stages(folder):
            if stored is None:
                self.stays += [name for name in files if self._holds(name, surely=True)]
                continue
            kept = {key: self._mentions.out_of_frame(x) for key, x in self._kept(stored).items()}
            summary = stored.summary | (
                vars(count_members(kept["members"])) if "members" in kept else {}
            )
            words = [stored.recipe.command, stored.recipe.settings, summary]
            command, settings, summary = words = self._mentions.out_of_json(words)
            recipe = replace(stored.recipe, command=command, settings=settings)
            self._rewrite(stored, replace(stored, recipe=recipe, summary=summary), kept)
            frames = [texts_of_json([recipe.name, words]).to_frame(), *kept.values()]
            if any(in_frame(self._mentions.are_in, frame) for frame in frames):
                self.stays.append(recipe.name)

    def _results(self, folder: str) -> None:
        for stored, files in self._stages(folder):
            if not any(map(self._holds, files)):
                continue
            if stored is None:
                self._remove(files[0])
            elif not self._lost_only_rows(stored):
                self._workspace.stages.remove(self._changes, stored.recipe.name)
                self.removed.append(stored.recipe.name)

    def _lost_only_rows(self, stored: Stored) -> bool:
        """Whether it was enough to erase the rows of a stage that the track record draws on."""
        name = stored.recipe.name
        if layout.kind_of(name) not in self._row_per_player or self._holds(layout.manifest(name)):
            return False
        try:
            kept = self._kept(stored)
        except StageError:
            return False
        if any(in_frame(self._mentions.may_be_in, x) or self._in_header(x) for x in kept.values()):
            return False
        self._rewrite(stored, stored, kept)
        return True

    def _stages(self, folder: str) -> Iterator[tuple[Stored | None, list[str]]]:
        """Each stage with its files, and then each file that belongs to none."""
        files = self._storage.files(folder)
        unclaimed = set(files)
        for manifest in (name for name in files if name.endswith(".json")):
            if stored := self._workspace.stages.undamaged(layout.stage_of(manifest)):
                owned = [manifest, *(file.name for file in stored.files.values())]
                unclaimed.difference_update(owned)
                yield stored, owned
        yield from ((None, [name]) for name in sorted(unclaimed))

    def _kept(self, stored: Stored) -> dict[str, pl.DataFrame]:
        return {key: self._forgotten.drop(stored.frame(key)) for key in stored.files}

    def _in_header(self, frame: pl.DataFrame | pl.LazyFrame) -> bool:
        """Whether a column's name holds an id, as that of a feature named after its event may."""
        return self._mentions.are_in(pl.Series("event", frame.collect_schema().names(), TEXT))

    def _rewrite(self, old: Stored, new: Stored, frames: dict[str, pl.DataFrame]) -> None:
        """Store a stage again if it changed. Its inputs stay, so it turns stale with its tables."""
        if new != old or not all(frame.equals(old.frame(key)) for key, frame in frames.items()):
            self._workspace.stages.save(self._changes, new.recipe, new.summary, frames)
            self.rewritten.append(new.recipe.name)

    def _holds(self, name: str, surely: bool = False) -> bool:
        """Whether a file may hold an id, or surely does. One that cannot be parsed may."""
        mentions = self._mentions
        is_found = mentions.are_in if surely else mentions.may_be_in
        try:
            data = self._storage.read_bytes(name)
        except FileNotFoundError:
            return not surely
        try:
            if name.endswith(".parquet"):
                rows = pl.scan_parquet(data)
                return self._in_header(rows) or in_frame(
                    is_found, rows.select(_MAY_HOLD_TEXT).collect()
                )
            if name.endswith(".json"):
                return is_found(texts_of_json(json.loads(data)))
        except (ValueError, pl.exceptions.PolarsError):
            return True
        text = data.decode(errors="replace")
        if not surely:
            return bool(pl.Series([text], dtype=TEXT).str.contains_any(mentions.ids.to_list())[0])
        listed = pl.Series("player_id", list(map("".join, _LISTED_ID.findall(text))), TEXT)
        return is_found(listed) or is_found(pl.Series(text.splitlines(), dtype=TEXT))

    def _remove(self, name: str) -> None:
        self._changes.remove(name)
        self.removed.append(name)
