"""The format that the name of a file to be written implies."""

from pathlib import PurePath

from gamepay_cli.errors import UsageError

_FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".parquet": "parquet"}
_READ_ONLY = (".xlsx", ".xls", ".gz", ".zst", ".bz2", ".zip")
"""Plain text under such a name would not open."""


def format_of(chosen: str | None, output: str | None, default: str) -> str:
    """The format that was asked for, or else the one that a file's name implies."""
    if output is None:
        return chosen or default
    if chosen and chosen != "table":
        return chosen
    if (suffix := PurePath(output).suffix.lower()) in _READ_ONLY:
        raise UsageError(
            f"gamepay writes no {suffix} file. Let --output end in .csv, .jsonl or .parquet."
        )
    return _FORMATS.get(suffix, "csv")
