"""Expected failures. Each message says what is wrong, where, and what to do next."""

import difflib
from collections.abc import Iterable


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence for the end of a message, if a known word is close."""
    close = difflib.get_close_matches(word, list(known), 1)
    return f" Did you mean {close[0]}?" if close else ""


class GamepayError(Exception):
    """A failure that the user can mend, as opposed to a bug."""

    exit_code = 3


class UsageError(GamepayError):
    """A wrong flag, setting or argument."""

    exit_code = 2


class DataError(GamepayError):
    """Bad input, or too little of it."""


class StageError(GamepayError):
    """A stage that is needed is missing, stale, damaged or from a newer gamepay."""


class GateError(GamepayError):
    """A quality gate failed."""

    exit_code = 4


class BusyError(GamepayError):
    """Another run holds the workspace."""

    exit_code = 75
