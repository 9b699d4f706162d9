"""One pass over a partition: its batches are unnested, filtered and cleaned."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from gamepay_cli.readers import purchase_checks
from gamepay_cli.readers.batch import FAULTS, Batch, UnreadableError
from gamepay_cli.readers.cleaning import Cleaner
from gamepay_cli.readers.findings import Findings
from gamepay_cli.readers.formats import presence
from gamepay_cli.readers.mapping import Destination
from gamepay_cli.readers.nesting import Unnesting, lies_within
from gamepay_cli.readers.partitions import Partition
from gamepay_cli.readers.selection import RowFilter
from gamepay_cli.readers.values.conventions import Conventions
from gamepay_cli.readers.vendors.declared import Vendor

_Cleaned = Iterator[tuple[str, pl.DataFrame, pl.DataFrame]]
UNFINISHED = "its last line has no line end. Check that the file was not cut off."


class Reading:
    """Iterating gives a table's name, good rows and faults."""

    def __init__(self, partition: Partition) -> None:
        source = partition.target.source
        flags = {"decimal": source.decimal, "date_order": source.date_order}
        given = {name: reading for name, reading in flags.items() if reading}
        self.findings = Findings(Conventions({**partition.settled, **given}))
        self.lines = 0
        self._partition, self._source = partition, source
        self._selection = RowFilter(partition, self.findings)
        self._vendor: Vendor | None = source.vendor

    def __iter__(self) -> _Cleaned:
        with self._partition.naming_the_place():
            if self._partition.target.schema == presence.STAYS:
                yield from self._from_stays()
            else:
                yield from self._cleaned()

    def _cleaned(self) -> _Cleaned:
        for raw in self._partition.format.read(self._partition, self._wanted):
            self.lines = raw.last_line
            batch, target = self.prepared(raw)
            if self._vendor:
                yield from self._vendor.read(batch, self._source, self.findings)
            else:
                yield target.table, *self.cleaner(target).clean(batch)

    def _from_stays(self) -> _Cleaned:
        stays = [presence.STAYS.empty()]
        for table, rows, faults in self._cleaned():
            stays.append(rows)
            yield table, rows.clear(), faults
        if self.findings.columns and "left_at" not in self.findings.mapping:
            raise UnreadableError("no column gives the leave time. Add --map left_at=COLUMN.")
        for matches in presence.matches_of(pl.concat(stays)):
            yield "matches", matches, pl.DataFrame(schema=FAULTS)

    def prepared(self, batch: Batch) -> tuple[Batch, Destination]:
        """With the columns of the file's folders, unnested and filtered."""
        batch.rows.columns = [_literal(name) for name in batch.rows.columns]
        if batch.is_unfinished:
            self.findings.warnings[UNFINISHED] = None
        target, folders = self._target([*batch.rows.columns]), self._partition.stream.file.folders
        batch = batch.with_constants({name: folders[name] for name in target.from_folders})
        return self._selection.apply(self._unnested(batch), target), target

    def cleaner(self, target: Destination) -> Cleaner:
        header = self._partition.header
        is_point_usual = not (header and header.delimiter == ";")
        return Cleaner(target, self.findings, self._partition.format.has_real_nulls, is_point_usual)

    def _target(self, columns: Sequence[str]) -> Destination:
        """A file's own column hides a folder's of the same name."""
        own = {name.lower() for name in columns}
        folders = self._partition.stream.file.folders if columns else {}
        others = tuple(name for name in folders if name.lower() not in own)
        return replace(self._partition.target, from_folders=others)

    def _asked(self, columns: Sequence[str]) -> list[str]:
        """The columns that flags or a vendor name, which may lie inside lists or cells."""
        named = self._vendor.paths(self._source) if self._vendor else self._source.map.values()
        parts = [part.strip() for path in named if path not in columns for part in path.split("+")]
        return [*parts, *self._selection.columns(columns)]

    def _unnested(self, batch: Batch) -> Batch:
        of_players = [self._source.map.get(name, "") for name in ("player_id", "friend_id")]
        are_checked = self._partition.target.table == "payments" and not self._vendor
        beside = purchase_checks.is_telling if are_checked else None
        return Unnesting(of_players, beside).apply(batch, self._asked(batch.rows.columns))

    def _wanted(self, columns: Sequence[str]) -> list[str]:
        target = self._target(columns)
        asked = self._asked(columns)
        alike = {part.strip().lower() for path in asked for part in path.split(",")}
        wanted = [part.strip() for path in asked for part in path.split(",")]
        wanted += [name for name in columns if name.lower() in alike]
        if self._vendor:
            return [*wanted, *self._vendor.paths(self._source)]
        inner = [path for path in {*asked} - {*columns} if lies_within(path, columns)]
        names = [*columns, *target.from_folders]
        mapping = target.mapping([*names, *inner])
        if not self._source.where:
            target.require(names, mapping)
        if target.table == "payments":
            wanted += filter(purchase_checks.is_telling, columns)
        return [*wanted, *(column for used in mapping.values() for column in used)]


def _literal(name: str) -> str:
    """A column's name, in brackets if polars would take it for a pattern."""
    return f"({name})" if re.fullmatch(r"\s*(\*|\^.*\$)\s*", name) else name
