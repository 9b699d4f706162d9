"""Counts in messages."""

import re


def counted(count: int, one: str, many: str = "") -> str:
    """Such as "1 edge" or "1,306 edges". `many` is needed where adding an s will not do."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def several(count: float, many: str) -> str:
    """`counted` for a plural phrase, such as "new payers", and a number that is to be rounded."""
    return counted(round(count), re.sub(r"s\b", "", many, count=1), many)
