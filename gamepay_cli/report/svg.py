"""Draws a figure as inline SVG whose words stay text, set in the reader's own fonts."""

import io
import re
import unicodedata
import warnings
from collections.abc import Callable
from functools import wraps
from itertools import accumulate
from typing import Concatenate, ParamSpec

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

P = ParamSpec("P")

BLUE, ORANGE, GREEN, PURPLE, GREY = "#1f62b8", "#d9730d", "#12866b", "#8b4fb0", "#8a919c"
COLORS = (BLUE, ORANGE, GREEN, PURPLE, GREY)
WIDTH, HEIGHT = 4.6, 3.1
"""Inches. One figure fills a phone's width, and two fill a desktop's."""
_LABEL_COLUMNS = 28
_INK = "#3b4350"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "gamepay",
    "text.parse_math": False,
    "date.converter": "concise",
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c5cad3",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceef2",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.markersize": 4.5,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def figure(draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, Markup]:
    """Turn a function that draws on axes into one that returns the picture."""

    @wraps(draw)
    def picture(*arguments: P.args, **options: P.kwargs) -> Markup:
        with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            # matplotlib only measures the letters; the browser has the fonts that draw them.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            canvas, text = Figure((WIDTH, HEIGHT), layout="constrained"), io.StringIO()
            draw(canvas.subplots(), *arguments, **options)
            canvas.savefig(text, format="svg", transparent=True, metadata=_NO_METADATA)
        return _inline(text.getvalue(), *(72 * canvas.get_size_inches()))

    return picture


def _inline(document: str, width: float, height: float) -> Markup:
    """Without the XML header, a fixed size, or the group ids that every figure would repeat."""
    body = document.partition("<svg ")[2].partition(">")[2]
    body = re.sub(r'<g id="[^"]*"', "<g", re.sub(r"\n\s*", " ", body))
    return Markup(f'<svg role="img" viewBox="0 0 {width:.1f} {height:.1f}">{body}')


def short(name: str) -> str:
    """A name on one line that is short enough to label an axis."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    ends = list(accumulate(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in name))
    if not ends or ends[-1] <= _LABEL_COLUMNS:
        return name
    return name[: sum(end < _LABEL_COLUMNS for end in ends)] + "…"
