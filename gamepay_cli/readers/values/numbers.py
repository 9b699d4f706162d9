"""Numbers as people write them: decimal commas, thousands separators and currency signs."""

from collections.abc import Sequence

import polars as pl

from gamepay_cli.readers.batch import Cells
from gamepay_cli.readers.values.conventions import Conventions
from gamepay_cli.readers.values.texts import NO_VALUE, SHEET_ERRORS, as_name, as_text, joined

CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|[A-Z]{3})"
_MARKS = {"point": (".", ","), "comma": (",", ".")}
_NUMBER = r"""(?x)^[+-]?
    (?:[0-9]* | [1-9][0-9]{{0,2}} (?:[{1}][0-9]{{2,3}})* [{1}][0-9]{{3}})
    (?:[{0}][0-9]*)?
    (?:[eE][+-]?[0-9]+)?$"""
_FIRST_DAYS = r"(?:1899-12-3[01] |1904-01-01 |1900-01-([0-9]{2}) )?"
_CLOCK = rf"^{_FIRST_DAYS}([0-9]+):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)$"
_PROOF_ROWS = 1000


def parse_numbers(
    cells: Cells, conventions: Conventions, nulls: Sequence[str], is_point_usual: bool
) -> pl.Series:
    """Finite numbers or nulls. Unless a point is usual, `1.234` needs proof that it is one."""
    values = cells.values
    if values.dtype.is_integer() or values.dtype == pl.Float64:
        numbers = values.cast(pl.Float64)
    elif values.dtype.is_numeric() or values.dtype == pl.Duration:
        numbers = as_text(values).cast(pl.Float64)
    else:
        numbers = _from_text(cells, conventions, nulls, is_point_usual)
    if not numbers.is_finite().all():
        cells.reject(numbers.is_infinite(), "is not a finite number. Mend or empty it")
        numbers = numbers.set(~numbers.is_finite().fill_null(True), None)
    return numbers


def parse_attribute(
    cells: Cells, conventions: Conventions, nulls: Sequence[str], is_point_usual: bool
) -> pl.Series:
    """Text, with numbers and flags spelled the same whichever format they came in."""
    text = as_name(cells.values, nulls)
    lower = text.str.to_lowercase()
    text = lower.zip_with(lower.is_in(["true", "false"]), text)
    is_void = text.is_in([*NO_VALUE, *SHEET_ERRORS.values()])
    is_void |= lower.str.contains(r"^[+-]?inf(inity)?$")
    digits = _in_ascii(text)
    bare = _ungrouped(digits)
    is_number = (_fits(bare, "point") | _fits(bare, "comma")) & ~is_void
    if not ((is_number | is_void).all() and (is_number.any() or cells.values.dtype.is_float())):
        return text
    text = digits.set(is_void.fill_null(False), None)
    has_mark = text.str.contains(r"[.,\s]")
    if cells.values.dtype.is_float() or not has_mark.any():
        return text
    trial = Cells(text, cells.lines)
    numbers = as_text(parse_numbers(trial, conventions, (), is_point_usual))
    return text if trial.flaws else numbers.zip_with(has_mark, text)


def _from_text(
    cells: Cells, conventions: Conventions, nulls: Sequence[str], is_point_usual: bool
) -> pl.Series:
    text = cells.values.cast(pl.String)
    if not nulls and (plain := _plain(text, conventions)) is not None:
        return plain
    text = as_text(text, (*NO_VALUE, *nulls))
    bare = _undecorated(text)
    has_mark = bare.str.contains("[.,]")
    fits = {mark: _fits(bare, mark) for mark in _MARKS}
    usual = "point" if is_point_usual and not bare.str.contains(",").any() else None
    marked = {mark: (rows & has_mark).fill_null(False) for mark, rows in fits.items()}
    mark = conventions.choose("decimal", cells, marked, usual)
    decimal, separator = _MARKS[mark]
    digits = bare.str.replace_all(separator, "", literal=True).str.replace(f"[{decimal}]", ".")
    numbers = digits.cast(pl.Float64, strict=False).zip_with(fits[mark], _seconds(text))
    cells.reject(
        (marked["point"] | marked["comma"]) & ~fits[mark],
        f"does not have the decimal {mark} that the file is read with. Check --decimal",
    )
    cells.reject(numbers.is_null() & text.is_not_null(), "is not a number. Mend or empty it")
    return numbers


def _plain(text: pl.Series, conventions: Conventions) -> pl.Series | None:
    """The quick way, for a column in which every value reads as it would in a program."""
    if _as_whole(text.head(_PROOF_ROWS)) is not None and (whole := _as_whole(text)) is not None:
        return whole.cast(pl.Float64)
    numbers = text.cast(pl.Float64, strict=False).fill_nan(None)
    if numbers.null_count() > text.null_count():
        unread = text.filter(numbers.is_null())
        if not unread.is_in(["", *NO_VALUE]).all():
            return None
    mark = conventions.settled.get("decimal")
    if mark != "point" and not any(b"." in joined(x) for x in (text.head(_PROOF_ROWS), text)):
        return numbers
    if mark is None:
        sample = text.drop_nulls().head(_PROOF_ROWS)
        if (_fits(sample, "point") & ~_fits(sample, "comma")).any():
            mark = conventions.settled["decimal"] = "point"
    if mark != "point":
        return None
    conventions.used.add(("decimal", mark))
    return numbers


def _as_whole(text: pl.Series) -> pl.Series | None:
    whole = text.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == text.null_count() else None


def _fits(text: pl.Series, mark: str) -> pl.Series:
    return text.str.contains(_NUMBER.format(*_MARKS[mark]))


def _undecorated(text: pl.Series) -> pl.Series:
    """Without a currency or spaces between thousands, and with a plain minus sign."""
    if not text.str.contains(r"[^0-9.,-]|-$").any():
        return text
    return _ungrouped(
        _in_ascii(text)
        .str.replace("−", "-")
        .str.replace(r"^\((.*)\)$|^(.*[0-9])-$", "-${1}${2}")
        .str.replace(rf"^([+-]?){CURRENCY}\s*([-0-9.,])", "${1}${2}")
        .str.replace(rf"([0-9])\s*{CURRENCY}$", "${1}")
    )


def _in_ascii(text: pl.Series) -> pl.Series:
    """Japanese keyboards type digits at full width."""
    return text.str.replace_many([*"０１２３４５６７８９．，－"], [*"0123456789.,-"])


def _ungrouped(text: pl.Series) -> pl.Series:
    return text.str.replace_all(r"[\s'’]([0-9]{3})\b", "${1}")


def _seconds(text: pl.Series) -> pl.Series:
    """A length of time written as h:mm:ss, which a spreadsheet keeps as a time on day zero."""
    if not text.str.contains(":", literal=True).any():
        return text.clear(len(text)).cast(pl.Float64)
    days, hours, minutes, seconds = text.str.extract_groups(_CLOCK).struct.unnest().cast(pl.Float64)
    return days.fill_null(0) * 86_400 + hours * 3600 + minutes * 60 + seconds
