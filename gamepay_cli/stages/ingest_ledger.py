"""Which rows are stored, which files they came from, and what a changed file replaces.

Rows are kept in slices, one for each file, table and day, keyed by their content. So a day that
arrives again, under any name, is stored once. A file that has changed is a correction, and
replaces all of its rows, unless it has moved on to a later time. Then it replaces only the rows
that it restates, as does a new file that overlaps an earlier one.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gamepay_cli.execution.runner import Runner
from gamepay_cli.periods import span_of
from gamepay_cli.readers.discovery import InputFile, plain_name
from gamepay_cli.readers.source import short_hash
from gamepay_cli.stages.ingest_overlap import Comparison, Located, Overlap, compare, trim
from gamepay_cli.stages.ingest_parts import by_slice
from gamepay_cli.stages.ingest_reading import ReadFile, Slice
from gamepay_cli.workspace.storage import Storage
from gamepay_cli.workspace.tables import Part
from gamepay_cli.workspace.workspace import Workspace

_HOUR = 3600 * 10**6


@dataclass(frozen=True)
class Version:
    """A file as it was last loaded."""

    stamp: str
    options: str
    rows: int
    period: tuple[int, int] | None
    """Its first and last time, not counting stray days."""
    slices: Sequence[str]
    kept: Sequence[str] = ()
    """Slices of its earlier versions that it did not replace."""
    currencies: Sequence[str] = ()

    @classmethod
    def of(cls, read: ReadFile, slices: Sequence[Slice]) -> "Version":
        stamp, options = read.file.stamp, _options(read.file)
        rows, keys = sum(one.rows for one in slices), [one.key for one in slices]
        return cls(stamp, options, rows, _period(slices), keys, (), sorted(read.currencies))

    def has_moved_on_from(self, old: "Version") -> bool:
        """Whether it ends later, other than by a shift of all times into another zone."""
        if not (self.period and old.period) or self.period[1] <= old.period[1]:
            return False
        start, end = self.period[0] - old.period[0], self.period[1] - old.period[1]
        is_shifted = self.rows == old.rows and abs(end - start) <= _HOUR and start >= _HOUR // 2
        return not (is_shifted and end <= 14 * _HOUR and self.period[0] < old.period[1])


@dataclass
class Outcome:
    """What loading one file did to the tables."""

    added: int = 0
    replaced: int = 0
    kept: list[str] = field(default_factory=list)
    """Slices that the file had at its last load and has no more, and that stay."""


class Ledger:
    def __init__(self, workspace: Workspace, runner: Runner, present: Collection[str]) -> None:
        """`present` holds the addresses of all files of this load, changed or not."""
        self.stored = by_slice(workspace.tables.all_parts)
        self.versions = {key: _from_json(entry) for key, entry in workspace.tables.sources.items()}
        self._storage, self._runner, self._present = workspace.storage, runner, set(present)
        self._staged: dict[str, Located] = {}
        self._claims: Counter[str] = Counter()

    def is_loaded(self, file: InputFile) -> bool:
        known = self.versions.get(file.address)
        return bool(known and (known.stamp, known.options) == (file.stamp, _options(file)))

    def lacks(self, address: str, new: Version) -> list[str]:
        """The slices to write. A mere copy does not bring back what was corrected since."""
        known = self.versions.get(address)
        if known and (known.slices, known.options) == (new.slices, new.options):
            return []
        return [key for key in new.slices if key not in self.stored]

    def stage(
        self, staging: Storage, written: Mapping[str, list[Part]], new: Mapping[str, Version]
    ) -> None:
        """Take note of the parts just written, and of what the files of this load now hold."""
        self._staging = staging
        self._staged = {key: Located(staging, parts) for key, parts in written.items()}
        self.stored.update({key: written[key] for key in written.keys() & self.stored.keys()})
        self._before = dict(self.stored)
        now = {**self.versions, **new}
        self._claims.update(key for address in self._present for key in now[address].slices)

    def enter(self, address: str, new: Version, policy: str) -> Outcome:
        """Make a version the file's current one."""
        old, outcome = self.versions.get(address), Outcome()
        if old and old.slices == new.slices and (old.options == new.options or policy == "append"):
            self.versions[address] = replace(old, stamp=new.stamp, options=new.options)
            return outcome
        for key in new.slices:
            if key not in self.stored and (found := self._find(key)):
                self.stored[key] = list(found.parts)
                outcome.added += _rows(found.parts)
        earlier = [key for key in (*old.slices, *old.kept) if key not in new.slices] if old else []
        if policy != "append" and old:
            earlier = self._supersede(old, new, earlier, policy, outcome)
            outcome.kept = [key for key in earlier if key in self.stored and key not in old.kept]
        if policy != "append":
            self._drop_restated_by(address, new, outcome)
        is_lasting = any(key in self.stored for key in earlier)
        currencies = sorted({*new.currencies, *(old.currencies if old and is_lasting else ())})
        self.versions[address] = replace(new, kept=earlier, currencies=currencies)
        return outcome

    def currencies(self) -> dict[str, str]:
        """Each currency in the stored payments, with a file that has it."""
        return {
            code: address
            for address, version in self.versions.items()
            for code in version.currencies
            if any(key in self.stored for key in (*version.slices, *version.kept))
        }

    def _supersede(
        self, old: Version, new: Version, earlier: list[str], policy: str, outcome: Outcome
    ) -> list[str]:
        """Drop what a file's new version replaces of its own rows. Returns the slices left."""
        if policy == "replace":
            replaced = [key for key in earlier if not self._claims[key]]
            overlaps = {}
        else:
            overlaps = self._overlaps(earlier, new, is_same_file=True)
            is_correction = old.stamp == new.stamp or self._corrects(old, new, overlaps)
            own = [key for key in old.slices if key in earlier and is_correction]
            replaced = [key for key in own if not self._claims[key] or _is_restated(overlaps, key)]
        for key in replaced:
            outcome.replaced += _rows(self.stored.pop(key, ()))
        left = [key for key in earlier if key not in replaced]
        return left + self._drop_restated(overlaps, new, outcome)

    def _corrects(self, old: Version, new: Version, overlaps: Mapping[str, Overlap]) -> bool:
        if not (old.period and new.period):
            is_repeated = any(overlap.repeated for overlap in overlaps.values())
            return is_repeated or not set(old.slices).isdisjoint(new.slices)
        if not new.has_moved_on_from(old):
            return new.period[1] // (24 * _HOUR) >= old.period[0] // (24 * _HOUR)
        # It has grown if it still begins with what it began with.
        days = {key: self._before[key][0].day for key in old.slices if key in self._before}
        first = min((day for day in days.values() if day), default=None)
        opening = [key for key, day in days.items() if day == first]
        is_intact = all(key in new.slices or _is_restated(overlaps, key) for key in opening)
        return new.period[0] <= old.period[0] and is_intact

    def _drop_restated_by(self, address: str, new: Version, outcome: Outcome) -> None:
        """A file may be a later export of another: one with a day in common, or the same name."""
        name, keys = plain_name(address), set(new.slices)
        for other, version in self.versions.items():
            theirs = (*version.slices, *version.kept)
            has_moved = other not in self._present and plain_name(other) == name
            if other != address and (has_moved or not keys.isdisjoint(theirs)):
                overlaps = self._overlaps([k for k in theirs if k not in keys], new, False)
                if rests := self._drop_restated(overlaps, new, outcome):
                    self.versions[other] = replace(version, kept=[*version.kept, *rests])

    def _overlaps(
        self, keys: Sequence[str], new: Version, is_same_file: bool
    ) -> dict[str, Overlap]:
        """For those of some stored slices whose table and day the new version has too."""
        fresh = {_place(one): one for one in map(self._find, new.slices) if one} if keys else {}
        tasks = {
            key: Comparison(old, fresh[_place(old)], new.period, is_same_file)
            for key in keys
            if key in self.stored and (old := self._find(key)) and _place(old) in fresh
        }
        results = self._runner.map(compare, tasks.values(), "Comparing days") if tasks else []
        return dict(zip(tasks, results, strict=True))

    def _drop_restated(
        self, overlaps: Mapping[str, Overlap], new: Version, outcome: Outcome
    ) -> list[str]:
        """Drop restated rows. Returns the slices made of the rows outside the new period."""
        tasks = []
        for key, overlap in overlaps.items():
            if overlap.is_restated and key in self.stored and (old := self._find(key)):
                rows = _rows(self.stored.pop(key))
                outcome.replaced += rows
                if new.period and old.parts[0].day and overlap.covered < rows:
                    tasks.append((self._staging, old, new.period))
        trimmed = self._runner.map(trim, tasks, "Trimming days") if tasks else []
        rests = by_slice(part for parts in trimmed for part in parts)
        for key, parts in rests.items():
            self.stored[key], self._staged[key] = parts, Located(self._staging, parts)
            outcome.replaced -= _rows(parts)
        return list(rests)

    def _find(self, key: str) -> Located | None:
        if key in self._staged:
            return self._staged[key]
        return Located(self._storage, self._before[key]) if key in self._before else None


def _options(file: InputFile) -> str:
    return short_hash(f"{file.table} {file.source.fingerprint}")


def _period(slices: Sequence[Slice]) -> tuple[int, int] | None:
    rows: Counter[Any] = Counter()
    for one in slices:
        rows[one.day] += one.rows
    del rows[None]
    stray = span_of(rows).stray_days if rows else ()
    periods = [p.period for one in slices if one.day not in stray for p in one.pieces if p.period]
    return (min(periods)[0], max(last for _, last in periods)) if periods else None


def _is_restated(overlaps: Mapping[str, Overlap], key: str) -> bool:
    return key in overlaps and overlaps[key].is_restated


def _place(one: Located) -> tuple[str, object]:
    return one.parts[0].table, one.parts[0].day


def _rows(parts: Sequence[Part]) -> int:
    return sum(part.rows for part in parts)


def _from_json(entry: dict[str, Any]) -> Version:
    return Version(**{**entry, "period": entry["period"] and tuple(entry["period"])})
