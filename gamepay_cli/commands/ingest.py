"""`ingest`, and the flags for loading that it shares with `run`."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any

from gamepay_cli.commands.command import WRITING, Command, job_flags
from gamepay_cli.commands.terminal import Terminal, say, table
from gamepay_cli.errors import UsageError
from gamepay_cli.flags import Given, argument, built, flags_in, option, some_of
from gamepay_cli.named_flags import refuse_unused
from gamepay_cli.plurals import counted
from gamepay_cli.readers.source import Source
from gamepay_cli.results import Json

_MOST_LINES = 12
_COUNTS = {
    "added_rows": "added",
    "already_stored_rows": "stored already",
    "replaced_rows": "replaced",
    "set_aside_rows": "kept in set_aside/",
    "rejected_rows": "set aside in rejects/",
    "repeated_transactions": "repeating a transaction, which counts once",
}


@dataclass(frozen=True, kw_only=True)
class Loading(Command):
    """A command that loads exports."""

    paths: tuple[str, ...] = argument((), "PATH")
    reading: Given = some_of(flags_in(Source))
    sources: Sequence[Source] = ()
    """No flag: the paths with those flags. With no path, the command line gives gamepay.toml's."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.paths:
            self.settle("sources", [built(Source, self.reading, path=x) for x in self.paths])
        if not self.sources:
            refuse_unused(self.reading, "with nothing to load. Name a PATH")


@dataclass(frozen=True, kw_only=True)
class Ingest(Loading):
    """Load exports into clean tables.

    Example: gamepay ingest exports/

    Loads files, folders, globs, s3:// addresses, databases or `-` for standard input; with no
    path, the sources in gamepay.toml. In a folder, a file's name or subfolder gives its table. A
    file that has not changed is not read again, and rows that come again are stored once.
    """

    job: Given = job_flags(*WRITING, "scheduler")
    dry_run: bool = option(False, "Read and check the files, but store nothing.")

    def run(self) -> object:
        from gamepay_cli.engine import ingest

        with self.open_unless(self.dry_run) as job:
            return ingest.run(job, self.sources, self.dry_run)

    def show(self, terminal: Terminal) -> None:
        if not self.sources:
            raise UsageError(
                "Name what to load, as in `gamepay ingest exports/`, or list [[sources]] in "
                "gamepay.toml."
            )
        super().show(terminal)

    def render(self, result: Json) -> None:
        render_load(result)
        say()
        if result["dry_run"]:
            say("Nothing was stored. Next: the same command without --dry-run")
        else:
            say(f"Next: {_next_step(result['tables'].keys())}")


def _next_step(tables: Set[str]) -> str:
    """What first purchases still need, and what these tables can answer without it."""
    if not tables & {"events", "matches"}:
        other = ", or gamepay run --target purchase" * ("payments" in tables)
        return f"gamepay ingest FILE --table events{other}"
    if "payments" in tables:
        return "gamepay run"
    others = "gamepay run --target churn" + ", or gamepay mobility" * ("matches" in tables)
    return f"gamepay ingest FILE --table payments, or {others}"


def render_load(result: Json) -> None:
    """What was read, how its columns were understood, and what the tables now hold."""
    files, unchanged = result["files"], result["unchanged_files"]
    if not files:
        say(f"Nothing new: {counted(unchanged, 'file')} already loaded.")
        return
    verb = "Would read" if result["dry_run"] else "Read"
    ending = f"; {unchanged:,} unchanged." if unchanged else "."
    say(f"{verb} {counted(len(files), 'file')}{ending}")
    _render_mappings(files)
    if counts := [f"{result[key]:,} {words}" for key, words in _COUNTS.items() if result[key]]:
        say(f"Rows: {'; '.join(counts)}.")
    elif not result["dry_run"]:
        say("There were no rows.")
    left_out = sum((Counter(file["left_out_rows"]) for file in files), Counter[str]())
    if reasons := [f"{counted(count, 'row')} {words}" for words, count in left_out.items()]:
        say(f"Left out: {'; '.join(reasons)}.")
    if result["dry_run"]:
        for rule in {rule: None for file in files for rule in file["rules"]}:
            say(rule)
        rows = [
            (file["path"], name, count, file["first_day"], file["last_day"])
            for file in files
            for name, count in file["rows"].items()
        ]
        say()
        table(("file", "table", "rows", "from", "to"), rows, left=(0, 1))
    elif result["tables"]:
        say()
        rows = [(name, *held.values()) for name, held in result["tables"].items()]
        table(("table", "rows", "from", "to"), rows)


def _render_mappings(files: Sequence[dict[str, Any]]) -> None:
    """One line for all the files whose columns were understood the same way."""
    texts = [_mapping(file) for file in files]
    first = dict(zip(reversed(texts), reversed(files), strict=True))
    alike = Counter(filter(None, texts))
    for text, count in list(alike.items())[:_MOST_LINES]:
        say(first[text]["path"] + (f" and {count - 1:,} more" if count > 1 else "") + text)
    if len(alike) > _MOST_LINES:
        say(f"And {counted(len(alike) - _MOST_LINES, 'more mapping')}; see --json.")


def _mapping(file: Json) -> str:
    pairs = [f"{name}={it}" for name, it in file["mapping"].items() if name != it.lower()]
    unused = file["unused_columns"]
    parts = [", ".join(pairs)] if pairs else []
    if unused:
        parts.append(f"not read: {', '.join(unused[:8])}{', ...' if unused[8:] else ''}")
    return f" as {file['table']}: {'; '.join(parts)}" if parts else ""
