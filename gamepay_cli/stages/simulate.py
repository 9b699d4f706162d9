"""`simulate`: a made-up game into a folder of its own."""

import json
import shlex
import shutil
import zlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from gamepay_cli.errors import DataError
from gamepay_cli.periods import shift
from gamepay_cli.progress import track
from gamepay_cli.simulator.config import GameConfig
from gamepay_cli.simulator.game import GameDay, simulate_days
from gamepay_cli.stages.simulate_files import Append, export_file

_RECEIPT = ".simulated"
"""Lists the files that were made here, with their checksums."""
_UNFINISHED = ".simulating"
_README = """\
# Made-up data

No real player is in these files. They are the output of:

    {command}
"""


def run(config: GameConfig, folder: Path, file_format: str, daily: bool) -> dict[str, Any]:
    """Write the game, in place of an earlier one. Until it is whole, the folder is unchanged."""
    earlier = _own_files(folder)
    layout = f" --format {file_format}" + " --daily" * daily
    command = f"gamepay simulate {shlex.quote(folder.resolve().name)}{config.as_flags()}{layout}"
    staging = folder / _UNFINISHED
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        rows = _write_tables(config, staging, file_format, daily)
        (staging / "README.md").write_bytes(_README.format(command=command).encode())
        size = sum((staging / name).stat().st_size for name in _names(staging))
        _publish(staging, folder, earlier)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    days = {"first_day": config.start, "last_day": shift(config.start, config.days - 1)}
    return {"folder": str(folder), "command": command, **days, "rows": rows, "bytes": size}


def _write_tables(config: GameConfig, folder: Path, suffix: str, daily: bool) -> dict[str, int]:
    counts: Counter[str] = Counter()
    with ExitStack() as files:
        appends: dict[str, Append] = {}
        for day in track(_one_ahead(simulate_days(config)), "Writing days", config.days):
            for table, rows in day.tables.items():
                counts[table] += rows.height
                name = f"{table}/{day.day}.{suffix}" if daily else f"{table}.{suffix}"
                if not rows.height:
                    continue
                if name in appends:
                    appends[name](rows)
                else:
                    appends[name] = files.enter_context(export_file(folder / name, rows))
            if daily:
                files.close()
    return dict(counts)


def _one_ahead(days: Iterator[GameDay]) -> Iterator[GameDay]:
    """Play tomorrow on another thread while today is being written."""
    day: GameDay | None = next(days)
    with ThreadPoolExecutor(1) as pool:
        while day:
            tomorrow = pool.submit(next, days, None)
            yield day
            day = tomorrow.result()


def _own_files(folder: Path) -> list[str]:
    """The files of an earlier game. Any other is refused: made-up rows must not mix with real."""
    if folder.exists() and not folder.is_dir():
        raise DataError(f"{folder} is a file. Name a new or empty folder.")
    receipt: list[Any] = []
    with suppress(FileNotFoundError, ValueError):
        receipt = json.loads((folder / _RECEIPT).read_bytes())
    own, known = [], {name for name, _ in receipt}
    for name in _names(folder):
        if name not in known or [name, _checksum(folder / name)] not in receipt:
            raise DataError(
                f"{folder} holds {name}, which `gamepay simulate` did not make, or which has "
                "been changed since. Nothing was written. Name a new or empty folder."
            )
        own.append(name)
    return own


def _publish(staging: Path, folder: Path, earlier: list[str]) -> None:
    made = [[name, _checksum(staging / name)] for name in sorted(_names(staging))]
    for name in earlier:
        (folder / name).unlink()
        if "/" in name:
            with suppress(OSError):
                (folder / name).parent.rmdir()
    (folder / _RECEIPT).write_text(json.dumps(made))
    for name in list(_names(staging)):
        (folder / name).parent.mkdir(exist_ok=True)
        (staging / name).replace(folder / name)


def _names(folder: Path) -> Iterator[str]:
    """Relative names of the files at any depth that are not hidden."""
    for path in sorted(folder.glob("[!.]*")):
        if path.is_dir() and not path.is_symlink():
            yield from (f"{path.name}/{name}" for name in _names(path))
        else:
            yield path.name


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum
