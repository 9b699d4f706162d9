"""Stores the history of `players`, `guilds` and `friends`: each load adds what it changes.

A row's key is its ids and its time, if it has one. A stored row is known from the end of the logs
at its load, and loads that share that date leave one version.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date

import polars as pl

from gamepay_cli.errors import DataError
from gamepay_cli.loading.draft import Draft, grouped, ids_of, part_numbers, rows_in
from gamepay_cli.loading.inputs import DROPPING_RULES, FEW_ROWS, LoadHistory
from gamepay_cli.loading.new_files import NewFile
from gamepay_cli.periods import midnight
from gamepay_cli.plurals import counted
from gamepay_cli.progress import log
from gamepay_cli.schemas import TABLES, TEXT, TIME
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.loaded_files import LoadedFile, short_hash
from gamepay_cli.workspace.tables import Part
from gamepay_cli.workspace.transaction import Transaction

# Attributes are in lower case, so none has one of these names.
LABEL, ENDS, _PART, _STORED = "LABEL", "ENDS", "PART", "STORED"
_ROWS_AT_ONCE = 2_000_000

_SHRUNKEN = 0.2
"""A list that has lost this share of its length may have been cut off."""
_SAME_LIST = 0.8
"""A file under a new name that has this share of another's ties is its next version."""


class Snapshots:
    """Writes to the draft of these tables. `known` is the end of the logs, if there are any."""

    def __init__(self, draft: Draft, known: date | None) -> None:
        self.draft, self._known = draft, known
        self.known_at = pl.lit(known and midnight(known), TIME)

    def restamp(self, is_first_log: bool) -> None:
        """Date the rows that came before any logs, or whose date the logs no longer reach."""
        known = self._known
        stale = [
            part
            for part in self.draft.parts()
            if known and part.known != known and (is_first_log or (part.known or date.max) > known)
        ]
        self.draft.remove(stale)
        stale.sort(key=lambda part: part.known or date.min)
        for (table, _, _), parts in grouped(stale, lambda x: (x.table, x.known, x.source)).items():
            rows = self.read(table, parts).drop(_PART)
            if table != "players":
                ends = (pl.col("left_at") == pl.col("known_at")).fill_null(False)
                left_at = pl.when(ends).then(self.known_at).otherwise("left_at")
                rows = rows.with_columns(left_at=left_at, ENDS=ends)
            self.update(table, latest(table, rows.drop("known_at")))

    def add_players(self, incoming: Sequence[NewFile]) -> None:
        """Stores the files' players. A blank clears a value, except in a vendor's events."""
        for batch in _batches(incoming):
            parts = [part for one in batch for part in one.snapshot_parts("players")]
            rows = self.read("players", parts).drop(_PART, "known_at")
            rows = latest("players", rows, [LABEL]).with_columns(
                pl.col(name).fill_null("") if name in rows else pl.lit("").alias(name)
                for name in _attributes(batch[0])
            )
            added, replaced = self.update("players", rows := latest("players", rows))
            batch[-1].count_snapshot(rows_in(parts), rows.height, added, replaced)

    def read(self, table: str, parts: Sequence[Part]) -> pl.DataFrame:
        """The rows of some parts in their order, with each one's label and part."""
        frames = [TABLES[table].empty(), *(rows for _, rows in self.draft.files.read_many(parts))]
        places = part_numbers(parts)
        labels = pl.Series(LABEL, [part.source for part in parts], TEXT).gather(places)
        return pl.concat(frames, how="diagonal").with_columns(labels, pl.Series(_PART, places))

    def stored(self, table: str, days: Collection[date | None]) -> list[Part]:
        """A table's parts for some days, earliest known first."""
        parts = (x for x in self.draft.parts() if x.table == table and x.day in days)
        return sorted(parts, key=lambda part: part.known or date.min)

    def update(self, table: str, rows: pl.DataFrame) -> tuple[int, int]:
        """Store what differs in rows with a label each and distinct keys.

        Returns how many rows differ, and how many of those had a stored key.
        """
        keys, parts = _keys_of(table), self.stored(table, _days_of(rows))
        stored = self.read(table, parts)
        changed = _differences(table, rows, stored)
        counts = changed.height, int(changed[_STORED].sum())
        # A dated tie has one row, which is brought up to date. Other history stays as it is.
        is_open = pl.col("known_at").eq_missing(self.known_at)
        if table != "players":
            is_open |= pl.col("time").is_not_null()
        hit = stored.filter(is_open).join(changed, keys, "semi", nulls_equal=True)[_PART].unique()
        if len(hit):
            is_hit = pl.col(_PART).is_in(hit.implode())
            rest = _overwritten(table, stored.filter(is_hit), changed)
            self.draft.remove(parts[number] for number in hit)
            self._write(table, rest)
            stored = pl.concat([stored.filter(~is_hit), rest]).sort(_PART, maintain_order=True)
            changed = _differences(table, changed.drop(_STORED), stored)
        self._write(table, changed.with_columns(known_at=self.known_at))
        return counts

    def _write(self, table: str, rows: pl.DataFrame) -> None:
        fields = TABLES[table].fields
        names = sorted(set(rows.columns) - {*fields, LABEL, ENDS, _PART, _STORED})
        for group in rows.partition_by(LABEL, "known_at"):
            columns = [*fields, *(name for name in names if group[name].count())]
            self.draft.add(self.draft.write(table, group[LABEL][0], group[columns]))


def _keys_of(table: str) -> list[str]:
    return [*ids_of(table), "time"]


def _days_of(rows: pl.DataFrame) -> set[date | None]:
    return set(rows["time"].dt.date().unique())


def latest(table: str, rows: pl.DataFrame, apart: Sequence[str] = ()) -> pl.DataFrame:
    """A row for each key: a tie's last, or the last value of each of a player's columns."""
    keys = [*_keys_of(table), *apart]
    if table != "players":
        return rows.unique(keys, keep="last", maintain_order=True)
    if rows.select(keys).hash_rows().n_unique() == rows.height:
        return rows
    return rows.group_by(keys, maintain_order=True).agg(pl.all().drop_nulls().last())


def _differences(table: str, rows: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """The rows that say something new, and of a player's row only those cells."""
    keys = _keys_of(table)
    names = [name for name in rows.columns if name not in (*keys, LABEL, ENDS)]
    old = (pl.col(x) if x in stored else pl.lit(None, TEXT).alias(x) for x in names)
    current = latest(table, stored.select(*keys, *old)).with_columns(STORED=True)
    both = rows.join(current, keys, "left", suffix=" OLD", nulls_equal=True, maintain_order="left")
    both = both.with_columns(pl.col(_STORED).is_not_null())
    if table == "players":
        both = both.with_columns(pl.when(_is_new(rows[name])).then(name) for name in names)
        differs = ~pl.col(_STORED) | pl.any_horizontal(pl.col(names).is_not_null())
    else:
        # A tie that both starts and ends since the last date was never known.
        stands = pl.col(_STORED) & pl.col("left_at OLD").is_null()
        differs = ~pl.col(_STORED) | pl.col("left_at").ne_missing(pl.col("left_at OLD"))
        differs = pl.when(ENDS).then(stands).otherwise(differs)
    return both.filter(differs).select(*rows.columns, _STORED)


def _is_new(values: pl.Series) -> pl.Expr:
    old = pl.col(f"{values.name} OLD")
    return pl.col(values.name).ne_missing(old.fill_null("") if values.dtype == TEXT else old)


def _overwritten(table: str, stored: pl.DataFrame, changed: pl.DataFrame) -> pl.DataFrame:
    """What is left of stored rows when changes of the same date take their place."""
    keys = _keys_of(table)
    if table != "players":
        return stored.join(changed, keys, "anti", nulls_equal=True, maintain_order="left")
    names = [name for name in stored.columns if name not in (*keys, "known_at", LABEL, _PART)]
    both = stored.join(
        changed, keys, "left", suffix=" NEW", nulls_equal=True, maintain_order="left"
    )
    both = both.with_columns(
        pl.when(pl.col(f"{name} NEW").is_null()).then(name) for name in names if name in changed
    )
    has_values = pl.any_horizontal(pl.col(names).is_not_null())
    return both.filter(pl.col(_STORED).is_null() | has_values)[stored.columns]


def _attributes(one: NewFile) -> list[str]:
    """The attributes of which a file says that a blank is no value."""
    if one.flags.has_vendor:
        return []
    return sorted(one.read.findings.mapping.keys() - TABLES["players"].fields.keys())


def _batches(incoming: Sequence[NewFile]) -> Iterator[list[NewFile]]:
    """Files in a row with the same columns, so that many small ones cost what one large does."""
    batch: list[NewFile] = []
    rows = 0
    for one in incoming:
        if parts := one.snapshot_parts("players"):
            if batch and (rows > _ROWS_AT_ONCE or _attributes(one) != _attributes(batch[0])):
                yield batch
                batch, rows = [], 0
            batch.append(one)
            rows += rows_in(parts)
    if batch:
        yield batch


class Ties:
    """Loads friendships or memberships. A tie ends when no source lists it any longer.

    The tables hold a tie once, so the keys of each file's latest ties are kept beside them.
    `listed` holds the keys of the files that this command names.
    """

    def __init__(
        self, table: str, snapshots: Snapshots, history: LoadHistory, listed: Collection[str]
    ) -> None:
        self._table, self._keys = table, _keys_of(table)
        self._snapshots, self._history, self._listed = snapshots, history, listed
        self._lists: dict[str, pl.DataFrame] = {}
        self._names = {file.ties for file in history if file.table == table}

    def add(self, incoming: Sequence[NewFile], force: bool) -> None:
        for version in self._versions(incoming):
            self._enter(version, force)

    def save(self, changes: Transaction) -> None:
        names = {file.ties for file in self._history if file.table == self._table}
        for name in sorted(filter(None, self._names - names)):
            changes.remove(name)
        for name in sorted(filter(None, names - self._names)):
            changes.write_frame(name, self._lists[name].rechunk())

    def _versions(self, incoming: Sequence[NewFile]) -> Iterator[dict[NewFile, pl.DataFrame]]:
        """Groups files in a row as shards of one version, until one repeats half of its ties."""
        version: dict[NewFile, pl.DataFrame] = {}
        seen: list[pl.Series] = []
        for one in incoming:
            rows = self._snapshots.read(self._table, one.snapshot_parts(self._table))
            rows = rows[[*self._keys, "left_at", LABEL]]
            if incoming[1:]:
                hashes = self._hashes(rows)
                if version and 2 * _are_among(hashes, pl.concat(seen)).sum() >= rows.height > 0:
                    yield version
                    version, seen = {}, []
                seen.append(hashes)
            version[one] = rows
        if version:
            yield version

    def _enter(self, version: dict[NewFile, pl.DataFrame], force: bool) -> None:
        new = pl.concat(version.values())
        earlier = self._earlier_files(list(version), new)
        ending, lists = [], {}
        for one, rows in version.items():
            old = pl.concat([rows[self._keys].clear(), *map(self._list, earlier[one])])
            lacking = old.filter(~self._among(old, [new]))
            ends = _ends(one, new, is_complete=2 * lacking.height <= old.height)
            ending.append(lacking.filter(ends))
            lists[one] = pl.concat([rows[self._keys], lacking.filter(~ends)])
        replaced = [file for files in earlier.values() for file in files]
        others = [x for x in self._history if x.table == self._table and x not in replaced]
        gone = pl.concat(ending)
        if gone.height:
            gone = gone.filter(~self._among(gone, list(map(self._list, others))))
        if gone.height and not force:
            self._refuse_if_shrunken(next(iter(version)), replaced, gone.height, new.height)
        # Of a player who left and joined again, the standing row counts.
        rows = new.sort("left_at", nulls_last=True, maintain_order=True).with_columns(ENDS=False)
        rows = pl.concat([self._endings(gone, new, next(iter(version)).label), rows])
        added, changed = self._snapshots.update(self._table, rows := latest(self._table, rows))
        next(iter(version)).count_snapshot(new.height, int((~rows[ENDS]).sum()), added, changed)
        for file in replaced:
            self._history.record(file, replace(file, ties=""), is_latest=False)
        for one, keys in lists.items():
            name = layout.ties(self._table, short_hash(f"{one.now.key} {one.label}"))
            self._lists[name] = keys
            one.now = replace(one.now, ties=name)
            self._history.record(one.before, one.now)

    def _earlier_files(
        self, version: Sequence[NewFile], new: pl.DataFrame
    ) -> dict[NewFile, list[LoadedFile]]:
        """The files whose ties each new one lists anew. No file is given to two."""
        live = [x for x in self._history if x.table == self._table and x.ties != ""]
        found = {one: [file for file in live if file == one.before] for one in version}
        live = [file for file in live if all(file != one.before for one in version)]
        for one in version:
            files = self._history.of_source(one.now.source, self._table) if one.now.source else []
            # A shard that has not changed is still part of the list.
            files = [x for x in files if not one.before or x.key not in self._listed]
            if one is version[0] and not (files or one.before or one.rule in ("append", "merge")):
                files = self._renamed([file for file in live if not file.source], new, one)
            found[one] += [file for file in live if file in files]
            live = [file for file in live if file not in files]
        return found

    def _renamed(
        self, files: Sequence[LoadedFile], new: pl.DataFrame, one: NewFile
    ) -> list[LoadedFile]:
        shared = {file: self._among(self._list(file), [new]) for file in files}
        files = [x for x in files if shared[x].sum() >= _SAME_LIST * len(shared[x]) > 0]
        if sum(shared[file].sum() for file in files) < max(new.height / 2, 2 * FEW_ROWS):
            return []
        log.info("%s is taken as a later version of %s.", one.now.name, files[0].name)
        return list(files)

    def _list(self, file: LoadedFile) -> pl.DataFrame:
        """The keys of the ties that a file lists. Where they were not kept, those that it gave."""
        if file.ties in self._lists:
            return self._lists[file.ties]
        draft = self._snapshots.draft
        if file.ties:
            with suppress(FileNotFoundError, pl.exceptions.PolarsError):
                content = draft.files.workspace.read_bytes(file.ties)
                return self._lists.setdefault(file.ties, pl.read_parquet(content))
        parts = [] if file.ties == "" else draft.parts(file.labels)
        return self._snapshots.read(self._table, parts)[self._keys]

    def _endings(self, gone: pl.DataFrame, new: pl.DataFrame, label: str) -> pl.DataFrame:
        """Rows that end the stored ties among those that are gone."""
        snapshots = self._snapshots
        rows = snapshots.read(self._table, snapshots.stored(self._table, _days_of(gone)))
        rows = latest(self._table, rows).filter(pl.col("left_at").is_null())
        rows = rows.filter(self._among(rows, [gone])).with_columns(left_at=snapshots.known_at)
        # A dated tie's row is replaced by this one, so it is stored whatever came before.
        ends = pl.col("time").is_null() | pl.col("left_at").is_null()
        return rows.with_columns(pl.lit(label).alias(LABEL), ends.alias(ENDS))[[*new.columns, ENDS]]

    def _among(self, rows: pl.DataFrame, others: Sequence[pl.DataFrame]) -> pl.Series:
        """Whether each tie is one of some others."""
        known = map(self._hashes, (rows.clear(), *(others if rows.height else ())))
        return _are_among(self._hashes(rows), pl.concat(known))

    def _hashes(self, rows: pl.DataFrame) -> pl.Series:
        """One for each tie. A friendship is the same from either side."""
        key = [pl.col(name) for name in self._keys]
        if self._table == "friends":
            key[:2] = pl.min_horizontal(key[:2]), pl.max_horizontal(key[:2]).alias("other")
        return rows.select(key).hash_rows()

    def _refuse_if_shrunken(
        self, one: NewFile, replaced: Sequence[LoadedFile], gone: int, listed: int
    ) -> None:
        held = sum(self._list(file).height for file in replaced)
        is_asked = one.rule in DROPPING_RULES and all(
            x.options != one.now.options for x in replaced
        )
        is_short = gone >= FEW_ROWS and (held - listed > _SHRUNKEN * held or 2 * gone > held)
        if not one.is_complete and (not listed or (is_short and not is_asked)):
            flag = "--reload replace" if listed and one.rule not in DROPPING_RULES else "--force"
            raise DataError(
                f"{one.now.name} lacks {gone:,} of the {counted(held, 'tie')} that its source had, "
                f"so it may be cut off. Nothing was loaded. If they have ended, add {flag}. If it "
                "lists only new ties, use --reload append."
            )


def _are_among(hashes: pl.Series, known: pl.Series) -> pl.Series:
    """`is_in` makes a set of its argument, so that is first cut down where it is the longer."""
    if len(known) > 2 * len(hashes):
        known = known.filter(known.is_in(hashes.implode()))
    return hashes.is_in(known.implode())


def _ends(one: NewFile, new: pl.DataFrame, is_complete: bool) -> pl.Expr:
    """Which of the ties that a file lacks have ended. It may list only the latest dated ones."""
    time = pl.col("time")
    if one.rule in ("append", "merge"):
        return pl.lit(False)
    if one.rule == "replace":
        return pl.lit(True)
    is_covered = (time >= pl.lit(new["time"].min(), new["time"].dtype)).fill_null(False)
    return time.is_null() | (is_covered & (is_complete or one.rule == "days"))
