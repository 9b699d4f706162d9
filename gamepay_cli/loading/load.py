"""One load: how the files that were read meet the rows that are stored."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from gamepay_cli.job import Job
from gamepay_cli.loading.draft import LOGS, Draft, PartFiles, by_place, rows_in, signature, slices
from gamepay_cli.loading.inputs import LoadHistory
from gamepay_cli.loading.new_files import NewFile, RowCounts, log_parts, set_fetched_periods
from gamepay_cli.loading.payments import Superseded, Transactions, require_one_currency
from gamepay_cli.loading.reading import write_rejects
from gamepay_cli.loading.replacement import put_back, remove_replaced
from gamepay_cli.loading.scopes import Scopes, exports
from gamepay_cli.loading.shared_rows import Overlap, SharedRows, find_shared
from gamepay_cli.loading.snapshots import Snapshots, Ties
from gamepay_cli.periods import shift, today
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.forgotten import Forgotten
from gamepay_cli.workspace.loaded_files import LoadedFile, short_hash
from gamepay_cli.workspace.tables import Part
from gamepay_cli.workspace.transaction import Transaction


class Load:
    """Merges new files into the stored tables, in one transaction.

    `listed` holds the keys of all files of the load, changed or not.
    """

    def __init__(
        self, job: Job, changes: Transaction, history: LoadHistory, listed: Collection[str]
    ) -> None:
        self._job, self._changes, self._history, self._listed = job, changes, history, listed
        self._tables = job.workspace.tables
        files, stored = PartFiles(job.workspace.storage, changes.staging), self._tables.all_parts
        self._logs = Draft(files, [part for part in stored if part.table in LOGS])
        self._snapshots = Draft(files, [part for part in stored if part.table not in LOGS])
        self._transactions = Transactions(self._logs)
        self._labels = {part.source for part in stored}
        self._labels.update(label for file in history for label in file.labels)

    def store(self, incoming: Sequence[NewFile]) -> None:
        new = self._without_copies(self._in_order(incoming))
        self._store_logs([one for one in new if one.now.table in LOGS])
        self._settle_set_aside(incoming)
        self._store_snapshots(new)
        self._commit(incoming)

    def _in_order(self, incoming: Sequence[NewFile]) -> Sequence[NewFile]:
        """Orders the files. `--force` replays them as they came, so no old one undoes a new one."""
        if not self._job.force:
            return incoming
        places: dict[str, int] = {}
        for place, file in enumerate(self._history):
            places |= {file.key: place, file.content: places.get(file.content, place)}

        def place_of(one: NewFile) -> int:
            by_key = places.get(one.now.key, len(places))
            return places.get(one.now.content, by_key) if one.now.table in LOGS else by_key

        return sorted(incoming, key=place_of)

    def _without_copies(self, incoming: Sequence[NewFile]) -> list[NewFile]:
        """The files with new rows. Copies are only recorded, so they undo no later correction."""
        stored = {file.content: file for file in self._history}
        unchanged = set(self._listed) - {one.now.key for one in incoming}
        seen: dict[str, LoadedFile] = {}
        new = []
        for one in incoming:
            before, content, original = one.before, one.now.content, None
            is_same = before is not None and before.content == content
            may_be_copy = bool(one.read.rows.total()) and (is_same or not before)
            if one.flags.query:
                may_be_copy = False  # What a database says now is its latest version.
            elif one.now.table not in LOGS:
                is_old = before and is_same and self._history.is_outdated(before, unchanged)
                original, may_be_copy = (before if is_old else None), False
            elif may_be_copy and content in seen:
                original = seen[content]
            elif before and is_same and not (self._job.force or _asks_anew(one, before)):
                original = before
            elif may_be_copy and not (before or self._job.force or one.replaces_source):
                original = stored.get(content)
            if original:
                one.counts = RowCounts(already_stored=one.read.rows.total())
                one.take_label(original.label)
                self._record(one, is_latest=False)
                continue
            is_known = self._job.force and may_be_copy and content in stored
            one.take_label(stored[content].label if is_known else self._new_label(content))
            new.append(one)
            if may_be_copy:
                seen[content] = one.now
        return new

    def _new_label(self, label: str) -> str:
        while label in self._labels:
            label = short_hash(label)
        self._labels.add(label)
        return label

    def _store_logs(self, new: Sequence[NewFile]) -> None:
        tables = self._tables.with_parts([*self._logs.parts(), *log_parts(new)])
        end = tables.span().end if tables.logged_days() else shift(today(), 1)
        self._transactions.date_refunds(new, end)
        self._drop_earlier_readings(new)
        self._skip_stored_days(new)
        for one in new:
            set_fetched_periods(one, self._logs)
        among = self._find_shared([one.parts for one in new], new)
        for export in exports(new, among):
            self._enter(export, among)

    def _drop_earlier_readings(self, incoming: Sequence[NewFile]) -> None:
        """Drops the parts of files that are read again, unseen, for they may be damaged."""
        dropped = set()
        for one in incoming:
            labels = {one.label}
            if one.before and one.is_read_again:
                labels.add(one.before.label)
            parts = self._logs.parts(labels)
            if one.before and self._job.force:
                days = by_place(one.parts)
                earlier = self._logs.parts(set(one.before.labels) - labels)
                parts += self._logs.damaged([x for x in earlier if (x.table, x.day) in days])
            self._logs.remove(parts)
            had = {signature(group) for group in slices(parts)}
            same = sum(rows_in(group) for group in slices(one.parts) if signature(group) in had)
            one.counts.already_stored += same
            one.counts.replaced += rows_in(parts) - same
            dropped |= labels - {one.label}
        self._history.forget_content(dropped)

    def _skip_stored_days(self, incoming: Sequence[NewFile]) -> None:
        """Leaves out of an `append` the days that are stored with just the same rows."""
        stored = {signature(group) for group in slices(self._logs.parts())}
        for one in incoming:
            if one.rule == "append":
                earlier = self._logs.parts(one.before.labels if one.before else ())
                stored.update(map(signature, by_place(earlier).values()))
                new = [p for day in slices(one.parts) if signature(day) not in stored for p in day]
                one.counts.already_stored += rows_in(one.parts) - rows_in(new)
                one.parts = new
            stored.update(map(signature, slices(one.parts)))

    def _find_shared(
        self, groups: Sequence[Sequence[Part]], incoming: Sequence[NewFile]
    ) -> SharedRows:
        """Compares groups of parts, but no file with its earlier rows unless it appends them."""
        earlier = {x.label: x.before.labels for x in incoming if x.before and x.rule != "append"}
        return find_shared(
            self._job.runner, self._logs.files, groups, lambda a, b: a in earlier.get(b, ())
        )

    def _without_provisional(self, export: Sequence[NewFile]) -> Sequence[NewFile]:
        """Leaves out the provisional files of days whose final export is stored."""
        if not (export and export[0].now.is_provisional):
            return export
        shared = self._find_shared([self._logs.parts(), log_parts(export)], export)
        final = {x for file in self._history if not file.is_provisional for x in file.labels}
        kept = []
        for one in export:
            if shared.match(final, [one.label]).overlap is Overlap.UNRELATED:
                kept.append(one)
            else:
                one.counts.already_stored, one.parts, one.snapshots = one.read.rows.total(), [], []
                self._record(one)
        return kept

    def _enter(self, export: Sequence[NewFile], among: SharedRows) -> None:
        """Adds the files of one export to the logs, and takes out the rows that they replace."""
        export = self._without_provisional(export)
        files = {one.label: one for one in export}
        superseded = self._transactions.keep_latest(export, self._ranks(export))
        if any(one.label in files for one in superseded):
            among = self._find_shared([one.parts for one in export], export)
        shared = self._find_shared([self._logs.parts(), log_parts(export)], export)
        shared = shared.with_siblings(among, files)
        scopes = Scopes(export, self._history, shared, superseded, self._listed)
        scopes.refuse_doubles()
        new = log_parts([one for one in export if one.rule != "append"])
        removals, repeats = remove_replaced(self._job.runner, self._logs, scopes.all, new)
        for removal in removals:
            one = next(files[x] for x in files if x in removal.scope.new_labels)
            one.counts.replaced += removal.replaced
            one.counts.set_aside += removal.set_aside
            aside = [(self._changes.adopt(file).name, one.now.content) for file in removal.files]
            one.now = replace(one.now, set_aside=(*one.now.set_aside, *aside))
            self._take_over(one, [scopes.files.get(label) for label in removal.scope.labels])
        for rows in superseded:
            _count(rows, files)
            if rows.by in files:
                self._take_over(files[rows.by], [scopes.files.get(rows.label)])
        self._history.forget_content(
            {x for scope in scopes.all if scope.rule == "replace" for x in scope.labels}
        )
        for one in export:
            one.counts.already_stored += repeats[one.label]
            self._logs.add(one.parts)
            self._record(one, is_latest=not one.is_read_again)

    def _ranks(self, export: Sequence[NewFile]) -> dict[str, int]:
        """Each label's place among the loads. A file that is only read again keeps its place."""
        ranks: dict[str, int] = {}
        for label in (label for file in self._history for label in file.labels):
            ranks.setdefault(label, len(ranks))
        for one in export:
            place = ranks.get(one.before.label) if one.before and one.is_read_again else None
            ranks.setdefault(one.label, len(ranks) if place is None else place)
        return ranks

    def _take_over(self, one: NewFile, others: Sequence[LoadedFile | None]) -> None:
        """Note that a file now holds rows of others. A query among them must be read whole."""
        keys = {file.key for file in others if file} - {one.now.key}
        one.now = replace(one.now, repeats=tuple(sorted({*one.now.repeats, *keys})))
        self._history.forget_cursors(keys)

    def _store_snapshots(self, new: Sequence[NewFile]) -> None:
        tables, draft = self._tables.with_parts(self._logs.parts()), self._snapshots
        snapshots = Snapshots(draft, tables.span().end if tables.logged_days() else None)
        for one in new:
            if before := one.before:
                if self._job.force:
                    draft.remove(draft.damaged(draft.parts(before.labels)))
                has_new_rows = before.content != one.now.content
                if one.is_read_again and has_new_rows and one.input.has_new_flags:
                    # Other flags say that the file was misread, not that its players changed.
                    labels = before.labels if one.rule == "replace" else [before.label]
                    draft.remove(draft.parts(labels))
        has_play = [bool(x.rows_per_day("events", "matches")) for x in (self._tables, tables)]
        snapshots.restamp(is_first_log=has_play == [False, True])
        snapshots.add_players(new)
        for table in ("guilds", "friends"):
            ties = Ties(table, snapshots, self._history, self._listed)
            ties.add([one for one in new if one.now.table == table], self._job.force)
            ties.save(self._changes)
        for one in (one for one in new if one.now.table not in LOGS):
            self._record(one)

    def _record(self, one: NewFile, is_latest: bool = True) -> None:
        """Enter a file in the history, with what is left of its earlier loads."""
        now, before = one.now, one.before
        if before:
            others = (label for label in before.labels if label != now.label)
            earlier = [x for x in others if self._logs.parts([x]) or self._snapshots.parts([x])]
            currencies = {*now.currencies, *(before.currencies if earlier else ())}
            has_rejects = before.label in earlier and is_latest
            now = replace(
                now,
                earlier=tuple(earlier),
                repeats=tuple(sorted({*before.repeats, *now.repeats})),
                currencies=tuple(sorted(currencies)),
                rejects=before.rejects if has_rejects else before.rejects[:-1],
                set_aside=(*before.set_aside, *now.set_aside),
                ties=now.ties or before.ties,
            )
        name = layout.rejects(short_hash(f"{now.key} {now.table} {now.source} {now.label}"))
        one.now = replace(now, rejects=(*now.rejects, name))
        self._history.record(before, one.now, is_latest)

    def _settle_set_aside(self, incoming: Sequence[NewFile]) -> None:
        """Puts set-aside rows back for a file loaded again with `append`; `merge` drops them."""
        for one in incoming:
            source, before = one.flags, one.before
            rule = source.reload
            if not (before and before.set_aside and (one.is_read_again or source.query)):
                continue
            if rule in ("append", "merge") and (before.options != one.now.options or one.is_forced):
                now = replace(one.now, set_aside=one.now.set_aside[len(before.set_aside) :])
                if rule == "append":
                    label = self._new_label(one.label)
                    parts = list(put_back(self._logs, one.now, label))
                    self._logs.add(parts)
                    one.counts.added += rows_in(parts)
                    now = replace(now, earlier=(*now.earlier, label))
                for name, _ in before.set_aside:
                    self._changes.remove(name)
                self._history.record(one.now, now, is_latest=False)

    def _commit(self, incoming: Sequence[NewFile]) -> None:
        files = list(self._history)
        held = [file for file in files if file.currencies and self._logs.parts(file.labels)]
        require_one_currency({code: file.name for file in held for code in file.currencies})
        for one in incoming:
            known = one.counts.already_stored + one.counts.repeats + one.counts.merged
            one.counts.added += max(one.read.rows.total() - known, 0)
            for name in set(one.before.rejects if one.before else ()) - set(one.now.rejects[:-1]):
                self._changes.remove(name)
        rejects = {one.now.rejects[-1]: one.read for one in incoming if one.read.bad_rows}
        forgotten = Forgotten.load(self._job.workspace.storage)
        write_rejects(self._job.runner, self._changes, rejects, forgotten)
        parts = self._logs.finish(self._job.force) + self._snapshots.finish(self._job.force)
        self._tables.replace(self._changes, parts, files)


def _count(rows: Superseded, files: dict[str, NewFile]) -> None:
    """Adds superseded payments to the counts of the new file that they concern."""
    if rows.by not in files:
        if rows.label in files:
            files[rows.label].counts.already_stored += rows.rows
    elif rows.label in files:
        files[rows.label].counts.repeats += rows.rows
    else:
        one, changed = files[rows.by], rows.rows - rows.equal
        one.counts.already_stored += rows.equal
        one.counts.replaced += changed
        if not (one.before and rows.label in one.before.labels):
            one.counts.repeats += changed


def _asks_anew(one: NewFile, before: LoadedFile) -> bool:
    """Whether a file with the same rows comes with a rule that may now drop others."""
    return one.rule not in ("auto", "append") and one.now.options != before.options
