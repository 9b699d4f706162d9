"""Results on standard output; progress and warnings on standard error.

rich is imported where it draws, which `--help` and a quiet night never do.
"""

import io
import json
import logging
import os
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from gamepay_cli.flags import Flags, option
from gamepay_cli.printable import printable
from gamepay_cli.progress import Advance, log, shown_by
from gamepay_cli.results import jsonable

WIDTH = 80
_THREAD_VARIABLES = ("POLARS_MAX_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS")


def wrapped(text: str) -> str:
    """Text that fits the width and cannot drive the terminal. Paths are never split."""
    lines = printable(text).split("\n")
    return "\n".join(
        textwrap.fill(line, WIDTH, break_long_words=False, break_on_hyphens=False) for line in lines
    )


def say(text: str = "") -> None:
    """Print a paragraph of a result."""
    print(wrapped(text))


def tell(text: str) -> None:
    """Print a warning or an error. In a log it stays on one line, with any flag that it advises."""
    print(wrapped(text) if sys.stderr.isatty() else printable(text), file=sys.stderr)


def table(
    headers: Sequence[str],
    rows: Iterable[Sequence[Any]],
    left: Sequence[int] = (0,),
    ids: int | None = None,
) -> None:
    """Print rows under headers, with the columns numbered in `left` aligned left.

    The column numbered `ids` is not folded while it fits half the width, so that it can be copied.
    """
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[Text(printable(cell(value))) for value in row] for row in rows]
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for position, header in enumerate(headers):
        justify: Any = "left" if position in left else "right"
        no_wrap = position == ids and all(row[position].cell_len <= WIDTH // 2 for row in cells)
        grid.add_column(Text(printable(header)), justify=justify, overflow="fold", no_wrap=no_wrap)
    for row in cells:
        grid.add_row(*row)
    # Given the real stream, rich would flush it, and exit 1 if the reader has left.
    drawn = io.StringIO()
    Console(file=drawn, width=WIDTH, force_terminal=_is_live(sys.stdout)).print(grid)
    print("\n".join(line.rstrip() for line in drawn.getvalue().splitlines()))


def cell(value: Any) -> str:
    """A value as a table shows it."""
    if value is None or value != value:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.3f}" if isinstance(value, float) else str(value)


def percent(fraction: float | None, digits: int = 1) -> str:
    return "-" if fraction is None else f"{fraction:.{digits}%}"


def chance(probability: float | None) -> str:
    """A prediction is never rounded to a certainty."""
    text = percent(probability)
    return {"100.0%": ">99.9%", "0.0%": "<0.1%"}.get(text, text)


@dataclass(frozen=True)
class Terminal(Flags):
    """The flags of the command line alone: how a result is shown, and the process's threads."""

    as_json: bool = option(
        False, "Print the result as one JSON object.", name="json", heading="Running"
    )
    quiet: bool = option(False, "Print only warnings and errors.", short="-q", heading="Running")
    threads: int | None = option(
        None, "Threads to use. [default: all cores]", "N", bounds=(1, 1024), heading="Running"
    )

    def limit_threads(self) -> None:
        """Call it before the engine is imported, which is when the libraries read these."""
        if self.threads:
            os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(self.threads)))

    def show(self, result: object, render: Callable[[Any], None]) -> None:
        """Print one JSON object, nothing, or what `render` makes of the same plain values."""
        if self.as_json:
            print(json.dumps(jsonable(result), allow_nan=False))
        elif not self.quiet:
            render(jsonable(result))

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Show the warnings and progress of the steps inside the block."""
        handler = _Messages()
        log.setLevel(logging.WARNING if self.quiet else logging.INFO)
        log.addHandler(handler)
        try:
            with ExitStack() as stack:
                if not self.quiet and _is_live(sys.stderr):
                    stack.enter_context(shown_by(_Bars().step))
                yield
        finally:
            log.removeHandler(handler)
            log.setLevel(logging.NOTSET)


def _is_live(stream: Any) -> bool:
    return bool(stream.isatty()) and not os.environ.get("NO_COLOR")


class _Messages(logging.Handler):
    """Says each thing once, however many cut-offs it is true of."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()
        if text not in self._said:
            self._said.add(text)
            tell(text)


class _Bars:
    """One line for each step under way, gone when the outermost step ends."""

    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        self._progress = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(20),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )

    @contextmanager
    def step(self, label: str, total: int | None) -> Iterator[Advance]:
        self._progress.start()
        task = self._progress.add_task(printable(label), total=total)
        try:
            yield lambda: self._progress.advance(task)
        finally:
            self._progress.remove_task(task)
            if not self._progress.tasks:
                self._progress.stop()
