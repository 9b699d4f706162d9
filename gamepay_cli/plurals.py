"""Counts in messages."""


def counted(count: int, one: str, many: str = "") -> str:
    """Such as "1 edge" or "1,306 edges". `many` is needed where adding an s will not do."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"
