"""Parses ids, names and flags from cells of any type."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from gamepay_cli.readers.batch import Cells

NULLS = ("NA", "N/A", "NULL", "null", "NaN", "\\N", "#N/A", "<NA>")
"""What text files write for a missing value."""
NO_VALUE = (*NULLS, "nan", "NAN", "Null", "None", "none", "NaT", "n/a", "na", "nil", "-")
"""What stands for no value among numbers, times or flags, where it cannot be a name."""
SHEET_ERRORS = {
    "Div0": "#DIV/0!",
    "Name": "#NAME?",
    "Null": "#NULL!",
    "Num": "#NUM!",
    "Ref": "#REF!",
    "Value": "#VALUE!",
}
"""What a spreadsheet shows for a formula that failed, by the xlsx library's name for it."""

TRUE = ("true", "t", "yes", "y", "1", "1.0", "wahr", "vrai")
FALSE = ("false", "f", "no", "n", "0", "0.0", "falsch", "faux")
"""How people, JSON, databases and spreadsheets write true and false."""
_USUAL_FLAGS = ("true", "false"), ("1", "0"), ("True", "False"), ("TRUE", "FALSE")
_FLOAT = r"^-?[0-9]+(?:[.,]0+|(?:[.,][0-9]+)?[eE]\+[0-9]+|[.,][0-9]+[eE][0-9]+)$"
_KEPT_AS_TEXT = r"""^="([^"]*)"$|^'([0-9]+)$"""
"""How exports keep a spreadsheet from dropping an id's leading zeros."""
_UUID = "^(.{8})(.{4})(.{4})(.{4})(.{12})$"
_ROUNDED = (
    "is an id that was saved as a floating-point number and has lost digits. "
    "Export the column again as text"
)


def as_text(values: pl.Series, nulls: Sequence[str] = ()) -> pl.Series:
    """Trimmed text, null where there is none."""
    if isinstance(values.dtype, pl.BaseExtension):
        values = values.ext.storage()
    if values.dtype == pl.Binary:
        values = _from_bytes(values)
    elif values.dtype.is_float():
        values = values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    elif values.dtype == pl.Duration:
        values = values.dt.total_microseconds() / 1e6
    return _without(values.cast(pl.String).str.strip_chars(), nulls)


def concatenated(text: pl.Series) -> bytes:
    """All values end to end. One search of these is quicker than a search of each value."""
    return bytes(text.str.join("").cast(pl.Binary).item())


def _is_plain(text: pl.Series, marks: bytes = b"") -> bool:
    """Whether all values are of printable ASCII, with no space and none of the marks."""
    data = concatenated(text)
    codes = np.frombuffer(data, np.uint8)
    least, most = codes.min(initial=ord("!")), codes.max(initial=ord("~"))
    return (chr(least), chr(most)) == ("!", "~") and not any(mark in data for mark in marks)


def as_name(values: pl.Series, nulls: Sequence[str]) -> pl.Series:
    """Text in which an accented letter is always one character, which macOS would make two."""
    if values.dtype == pl.String and _is_plain(values):
        return _without(values, nulls)
    text = as_text(values, nulls)
    is_ascii = text.str.len_bytes().sum() == text.str.len_chars().sum()
    return text if is_ascii else text.str.normalize("NFC")


def parse_ids(cells: Cells, nulls: Sequence[str]) -> pl.Series:
    """Text as it stands, except that a whole number saved as a float is spelled as digits."""
    # Plain ids without these marks are neither floats nor a spreadsheet's errors or formulas.
    if cells.values.dtype == pl.String and _is_plain(cells.values, b"#.,+\"'"):
        return _without(cells.values, nulls)
    text = as_text(cells.values, nulls)
    if cells.values.dtype.is_integer():
        return text
    if cells.values.dtype.is_decimal():
        return text.str.replace(r"\.0+$", "")
    if text.str.contains("^[=']").any():
        text = _without(text.str.replace(_KEPT_AS_TEXT, "${1}${2}"), nulls)
    if text.str.starts_with("#").any():
        is_error = text.is_in(list(SHEET_ERRORS.values()))
        cells.reject(is_error, "is a spreadsheet's error, not an id. Mend the formula")
    is_float = text.str.contains(_FLOAT).fill_null(False)
    if cells.values.dtype.is_float():
        number = cells.values.fill_nan(None)
        is_rounded = number.abs() >= 2 ** (24 if number.dtype == pl.Float32 else 53)
    elif is_float.any():
        number = text.str.replace(",", ".").cast(pl.Float64, strict=False)
        is_rounded = is_float & ~_is_exact(text, number)
    else:
        return text
    cells.reject(is_rounded, _ROUNDED)
    return number.cast(pl.Int64, strict=False).cast(pl.String).zip_with(is_float, text)


def parse_flags(cells: Cells, nulls: Sequence[str]) -> pl.Series:
    if cells.values.dtype == pl.Boolean and not nulls:
        return cells.values
    for true, false in _USUAL_FLAGS if cells.values.dtype == pl.String and not nulls else ():
        if cells.values.is_in([true, false]).all():
            return cells.values == true
    text = as_text(cells.values, (*NO_VALUE, *nulls)).str.to_lowercase()
    cells.reject(~text.is_in(TRUE + FALSE), "is not true or false. Use those, or 1 and 0")
    return text.is_in(TRUE)


def _without(text: pl.Series, nulls: Sequence[str]) -> pl.Series:
    lengths = text.str.len_bytes()
    if not (lengths <= max((len(word.encode()) for word in nulls), default=0)).any():
        return text
    is_missing = text.is_in(["", *nulls])
    return text.set(is_missing, None) if is_missing.any() else text


def _is_exact(text: pl.Series, number: pl.Series) -> pl.Series:
    """Which floats have all of an id's digits. R's 3e+05 does, but spreadsheets round."""
    digits = number.cast(pl.Int64, strict=False).cast(pl.String).str.len_bytes()
    is_from_r = text.str.contains("e+", literal=True) & (text.str.len_bytes() < digits)
    is_plain = ~text.str.contains("[eE]")
    return (is_plain & (number.abs() < 2**53)) | (is_from_r & (number.abs() < 1e15))


def _from_bytes(values: pl.Series) -> pl.Series:
    """UUIDs in their usual spelling, and other bytes as the text they are, or else in hex."""
    digits = values.bin.encode("hex")
    if digits.str.contains(_UUID).all() and digits.str.contains("^(..)*[0189a-f]").any():
        return digits.str.replace(_UUID, "${1}-${2}-${3}-${4}-${5}")
    try:
        return values.cast(pl.String)
    except pl.exceptions.PolarsError:
        return digits
