"""Fills the templates. Whatever they are handed is escaped, except the figures."""

from collections.abc import Callable
from datetime import date
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from gamepay_cli import __version__
from gamepay_cli.plurals import counted, several
from gamepay_cli.printable import printable
from gamepay_cli.report import (
    charts,
    game,
    list_figures,
    mobility_figures,
    observation_figures,
)
from gamepay_cli.report.contents import Contents, advice, broken_promise, is_common, top_tenths

_UNKNOWN = "–"
_FORMATS = {
    "count": ",.0f",
    "amount": ",.2f",
    "tenths": ",.1f",
    "score": ".3f",
    "percent": ".1%",
    "share": ".0%",
    "small": ".2g",
}


def render(contents: Contents) -> str:
    """One HTML page that needs no network and no script."""
    suffix = contents.currency or "in revenue"
    templates = Environment(
        loader=PackageLoader("gamepay_cli.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {name: _formatter(style) for name, style in _FORMATS.items()}
    templates.filters |= {
        "money": lambda value: f"{_styled(value, ',.0f')}\N{NO-BREAK SPACE}{suffix}",
        "day": _day,
        "days": lambda count: counted(count, "day"),
        "several": lambda count, many: _UNKNOWN if count is None else several(count, many),
        "styled": _styled,
        "words": _words,
        "upper_first": charts.upper_first,
    }
    templates.globals |= {
        "version": __version__,
        "has_forecast": bool(contents.money.get("forecast")),
        "unit": contents.currency or "the payments' currency",
        "advice": advice,
        "broken_promise": broken_promise,
        "is_common": is_common,
        "top_tenths": top_tenths,
        "charts": charts,
        "game": game,
        "list_figures": list_figures,
        "observation_figures": observation_figures,
        "mobility_figures": mobility_figures,
    }
    return printable(templates.get_template("page.html").render(**vars(contents)))


def _styled(value: Any, style: str) -> str:
    return _UNKNOWN if value is None or value != value else format(value, style)


def _formatter(style: str) -> Callable[[Any], str]:
    return lambda value: _styled(value, style)


def _day(iso: str) -> str:
    """A date such as 3 March 2025, which does not break across lines."""
    day = date.fromisoformat(iso)
    return f"{day.day} {day:%B %Y}".replace(" ", "\N{NO-BREAK SPACE}")


def _words(name: str) -> str:
    """One of gamepay's own names, such as `most_active`, as words."""
    return name.replace("_", " ")
