"""Parses numbers as people write them, and converts amounts to one unit of one currency."""

from collections.abc import Sequence

import polars as pl

from gamepay_cli.readers.batch import Cells, Conventions, UnreadableError, shortened
from gamepay_cli.readers.source import Source
from gamepay_cli.readers.values.texts import NO_VALUE, SHEET_ERRORS, as_name, as_text, concatenated

CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|[A-Z]{3})"
_MARKS = {"point": (".", ","), "comma": (",", ".")}
_NUMBER = r"""(?x)^[+-]?
    (?:[0-9]* | [1-9][0-9]{{0,2}} (?:[{1}][0-9]{{2,3}})* [{1}][0-9]{{3}})
    (?:[{0}][0-9]*)?
    (?:[eE][+-]?[0-9]+)?$"""
_FIRST_DAYS = r"(?:1899-12-3[01] |1904-01-01 |1900-01-([0-9]{2}) )?"
_CLOCK = rf"^{_FIRST_DAYS}([0-9]+):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)$"
_PROOF_ROWS = 1000

_CONVERTED = "amounts converted by --rate"
_SIGNS = {"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR", "₩": "KRW"}
_MINOR_DIGITS = {
    **dict.fromkeys(("BIF", "CLP", "DJF", "GNF", "JPY", "KMF", "KRW", "MGA", "PYG", "RWF"), 0),
    **dict.fromkeys(("VND", "VUV", "XAF", "XOF", "XPF"), 0),
    **dict.fromkeys(("BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"), 3),
}
"""The currencies that Stripe does not count in hundredths. ISO 4217 differs in ISK, MGA and UGX."""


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
    values = cells.values
    if len(values) > _PROOF_ROWS and (values.dtype == pl.String or values.dtype.is_integer()):
        firsts = values.arg_unique()
        if len(firsts) < len(values) / 4:  # Each value is parsed once, where it first stands.
            distinct = Cells(values[firsts], cells.lines[firsts])
            parsed = parse_attribute(distinct, conventions, nulls, is_point_usual)
            return values.replace_strict(distinct.values, parsed, return_dtype=pl.String)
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
    """Casts a column, which is quick, if every value reads as it would in a program."""
    if _as_whole(text.head(_PROOF_ROWS)) is not None and (whole := _as_whole(text)) is not None:
        return whole.cast(pl.Float64)
    numbers = text.cast(pl.Float64, strict=False).fill_nan(None)
    if numbers.null_count() > text.null_count():
        unread = text.filter(numbers.is_null())
        if not unread.is_in(["", *NO_VALUE]).all():
            return None
    mark = conventions.settled.get("decimal")
    if mark != "point" and not any(b"." in concatenated(x) for x in (text.head(_PROOF_ROWS), text)):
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
    """Numbers without a currency or spaces between thousands, and with a plain minus sign."""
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
    """Text with ASCII digits for the full-width ones that Japanese keyboards type."""
    return text.str.replace_many([*"０１２３４５６７８９．，－"], [*"0123456789.,-"])


def _ungrouped(text: pl.Series) -> pl.Series:
    return text.str.replace_all(r"[\s'’]([0-9]{3})\b", "${1}")


def _seconds(text: pl.Series) -> pl.Series:
    """A length of time written as h:mm:ss, which a spreadsheet keeps as a time on day zero."""
    if not text.str.contains(":", literal=True).any():
        return text.clear(len(text)).cast(pl.Float64)
    days, hours, minutes, seconds = text.str.extract_groups(_CLOCK).struct.unnest().cast(pl.Float64)
    return days.fill_null(0) * 86_400 + hours * 3600 + minutes * 60 + seconds


def from_minor(amount: pl.Expr, currency: pl.Expr) -> pl.Expr:
    """Amounts in each currency's smallest unit, as whole units."""
    code = currency.str.to_uppercase()
    return amount / 10.0 ** code.replace_strict(_MINOR_DIGITS, default=2, return_dtype=pl.Int64)


def in_one_currency(
    payments: pl.DataFrame, written: Cells | None, source: Source
) -> tuple[pl.DataFrame, pl.Series]:
    """Payments scaled and converted, and each row's currency then, be it known only by a sign."""
    stated = payments["currency"].str.to_uppercase()
    currency, amount = stated, payments["amount"]
    if written and written.values.dtype == pl.String:
        signs = written.values.str.extract(f"({CURRENCY})").replace(_SIGNS)
        currency = stated.fill_null(signs)
    currency = currency.set(amount.fill_null(0) == 0, None)
    if source.amount_scale == 0.01:
        _require_cents(currency)
    scale = 0.01 if source.amount_scale == "hundredths" else source.amount_scale
    if isinstance(scale, str):
        amount, scale = pl.select(from_minor(pl.lit(amount), pl.lit(currency))).to_series(), 1
    if source.rate and written and currency.null_count() < len(currency):
        rates = {code.upper(): rate for code, rate in source.rate.items()}
        _require_rates(currency, rates)
        written.reject(
            currency.is_null() & (amount != 0), "has no currency, so no --rate applies. Fill it in"
        )
        amount = (amount * currency.replace_strict(rates, default=1.0)).round(10)
        base = min((code for code, rate in rates.items() if rate == 1), default=None)
        stated = pl.repeat(base, len(amount), dtype=pl.String, eager=True)
        currency = stated.fill_null(_CONVERTED)
    if scale != 1:
        amount = (amount * scale).round(10)
    if written:
        written.reject(amount.is_infinite(), "is too large. Mend or empty it")
    return payments.with_columns(amount=amount, currency=stated), currency


def _require_cents(currency: pl.Series) -> None:
    """Refuses `cents` for a currency with none: Stripe writes yen as yen, and Steam in 100ths."""
    if odd := sorted(_MINOR_DIGITS.keys() & set(currency.unique())):
        raise UnreadableError(
            f"it has amounts in {odd[0]}, which has no cents. If amounts are in each currency's "
            "smallest unit, use --amount-scale minor; if all are in hundredths, --amount-scale "
            "hundredths."
        )


def _require_rates(currency: pl.Series, rates: dict[str, float]) -> None:
    if lacking := sorted(set(currency.drop_nulls().unique()) - set(rates)):
        code = shortened(lacking[0])
        raise UnreadableError(
            f"it has amounts in {code}, which has no rate. Add --rate {code}=NUMBER; the currency "
            "that the others are converted to has rate 1."
        )
