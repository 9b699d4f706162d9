"""Which new files belong together, and over which stored rows they have a say."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from shlex import quote

from gamepay_cli.loading.arrivals import Arrival
from gamepay_cli.loading.history import LoadHistory
from gamepay_cli.loading.row_keys import hull
from gamepay_cli.loading.rules import FEW_ROWS, WHOLE_TRUTH, Claim
from gamepay_cli.loading.shared_rows import Overlap, SharedRows
from gamepay_cli.plurals import counted
from gamepay_cli.workspace.loaded_files import LoadedFile


def exports(arrivals: Sequence[Arrival], shared: SharedRows) -> Iterator[list[Arrival]]:
    """Files in a row are shards of one export, until one of them repeats those before it."""
    export: dict[str, Arrival] = {}
    is_provisional = False
    for one in arrivals:
        overlap = shared.match(export, [one.label]).overlap
        is_same_source = any(
            one.now.source and export[label].now.source == one.now.source
            for label in shared.earlier(one.label) & export.keys()
        )
        is_repeat = overlap is Overlap.REPEAT or (
            overlap is Overlap.OTHER_VALUES and is_same_source
        )
        if is_repeat or is_provisional != one.now.is_provisional:
            yield list(export.values())
            export = {}
        export[one.label], is_provisional = one, one.now.is_provisional
    yield list(export.values())


class Claims:
    """The claims of one export. `listed` holds the keys of the files that this load names."""

    def __init__(
        self,
        export: Sequence[Arrival],
        history: LoadHistory,
        shared: SharedRows,
        listed: Collection[str],
    ) -> None:
        self._export, self._history, self._shared = export, history, shared
        self._replacing = [one for one in export if one.rule != "append"]
        coming = {one.now.key for one in export}
        self._bystanders = [f for f in history if f.key in listed and f.key not in coming]
        self._still_listed = {file.label: file for file in self._bystanders}
        self.files = {label: file for file in history for label in file.labels}
        """The file that gave each label."""
        self.all = self._make()

    def unsettled(self) -> Iterator[str]:
        """Alerts for rows that files have in common, and that no claim makes count once."""
        claimed = {label for claim in self.all for label in claim.labels}
        files = self.files | {one.label: one.now for one in self._export}
        for one in self._export:
            others = sorted((self._shared.earlier(one.label) & files.keys()) - claimed)
            if one.rule in WHOLE_TRUTH and one.now.source:
                others = [label for label in others if files[label].source != one.now.source]
            match = self._shared.match(others, [one.label])
            if one.rule == "append":
                if match.overlap is Overlap.REPEAT and match.rows >= FEW_ROWS:
                    yield (
                        f"{one.now.name} repeats about {counted(match.rows, 'stored row')}, and "
                        "--reload append counts them again. For exports that overlap, use "
                        "--reload days."
                    )
            elif match.overlap is not Overlap.UNRELATED:
                other = files[others[0]]
                what = "players and times" if match.overlap is Overlap.OTHER_VALUES else "values"
                yield (
                    f"{one.now.name} has {counted(match.rows, 'row')} with the same {what} as "
                    f"{other.name}, and both are counted. If it replaces that file's rows, load it "
                    f"again with --source {quote(other.source or other.name)} --reload days. "
                    "If they are separate events, say so with --reload append."
                )

    def _make(self) -> list[Claim]:
        """No label is claimed twice, and a file's own source comes first."""
        sources = defaultdict(list)
        for number, one in enumerate(self._replacing):
            name = None if one.input.family else one.now.source
            sources[(name, one.now.table, one.rule) if name else number].append(one)
        claims = [claim for files in sources.values() for claim in self._own(files)]
        claims += self._repeated({label for claim in claims for label in claim.labels})
        taken: set[str] = set()
        for number, claim in enumerate(claims):
            claims[number] = replace(claim, labels=claim.labels - taken)
            taken |= claim.labels
        return [claim for claim in claims if claim.labels]

    def _own(self, files: Sequence[Arrival]) -> Iterator[Claim]:
        first = files[0]
        if first.rule == "add":
            return
        known = [one.before for one in files if one.before]
        own = {label for file in known for label in file.labels}
        if first.now.source and not first.input.family:
            known += self._history.of_source(first.now.source, first.input.file.table)
        labels = {label for file in known for label in file.labels}
        claim = _claim(files, first.rule, labels - self._still_listed.keys())
        if first.input.family:
            # A row that a query gave before may now be in either of its files.
            both = [one for one in self._export if one.input.is_sibling(first.input)]
            claim = replace(_claim(both, claim.rule, claim.labels), name=first.now.name)
        if first.before and len(files) == 1 and not first.is_read_again:
            claim = replace(claim, last_load=(first.before.label, hull(first.before.periods)))
        if first.rule == "replace":
            claim = replace(claim, periods=self._held_by_others(known))
        yield claim
        yield _claim(files, "merge", own & self._still_listed.keys())
        if first.rule == "days" and not all(one.before for one in files):
            for label in sorted(labels & self._still_listed.keys()):
                yield _claim(files, "days", {label}, self._still_listed[label].name)

    def _held_by_others(self, known: Sequence[LoadedFile]) -> list[tuple[int, int]]:
        """The periods of files that are still listed, and whose rows these have taken over."""
        keys = {key for file in known for key in file.repeats}
        keys -= {file.key for file in known}
        return [period for file in self._bystanders if file.key in keys for period in file.periods]

    def _repeated(self, claimed: set[str]) -> Iterator[Claim]:
        """Claims on other files that the export repeats: one by one, or all of them together."""
        heirs, taken = defaultdict(list), claimed | {one.label for one in self._export}
        for one in self._replacing:
            for label in self._shared.earlier(one.label) - taken:
                heirs[label].append(one)
        labels = [one.label for one in self._replacing]
        repeated = {label for label in heirs if self._is_repeated(label, heirs[label])}
        if self._shared.match(heirs.keys() - repeated, labels).overlap is Overlap.REPEAT:
            repeated = set(heirs)
        for label in sorted(repeated):
            yield self._claim_on(label, heirs[label])

    def _is_repeated(self, label: str, heirs: Sequence[Arrival]) -> bool:
        overlap = self._shared.match([label], [one.label for one in heirs]).overlap
        file = self.files.get(label)
        if file and (file.is_provisional or file.source == heirs[0].now.source is not None):
            return overlap in (Overlap.REPEAT, Overlap.OTHER_VALUES) or (
                file.is_provisional and overlap is Overlap.SOME_EQUAL
            )
        return overlap is Overlap.REPEAT

    def _claim_on(self, label: str, heirs: Sequence[Arrival]) -> Claim:
        file, first = self.files.get(label), heirs[0]
        if file and file.is_provisional and not first.now.is_provisional:
            return replace(_claim(heirs, "replace", {label}), periods=())
        if file and file.source and file.source == first.now.source and not first.input.family:
            claim = _claim(heirs, first.rule, {label}, file.name)
            return replace(claim, periods=()) if first.rule == "replace" else claim
        rule = "merge" if first.rule == "merge" else "auto"
        return _claim(heirs, rule, {label}, (file.source or file.name) if file else "another file")


def _claim(
    heirs: Sequence[Arrival], rule: str, labels: Collection[str], other: str | None = None
) -> Claim:
    name = heirs[0].now.name + (f" (with {len(heirs) - 1:,} more)" if heirs[1:] else "")
    periods = sorted({period for one in heirs for period in one.now.periods})
    return Claim(
        rule, frozenset(labels), frozenset(one.label for one in heirs), periods, name, other
    )
