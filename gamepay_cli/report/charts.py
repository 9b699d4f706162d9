"""The kinds of chart that several sections use."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import NDArray

from gamepay_cli.report.svg import BLUE, COLORS, GREY, WIDTH, figure, short

Row = Mapping[str, Any]
Interval = Sequence[float | None]
"""An estimate, and the low and high ends of its interval."""
_MOST_STEPS = 300


def numbers(values: Iterable[Any]) -> NDArray[np.float64]:
    """None becomes NaN, which is not drawn."""
    return np.array(list(values), float)


def as_percent(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.3g}%"))


def as_logarithmic(axis: Axis, unit: str = "") -> None:
    """Plain numbers on a logarithmic axis, where matplotlib would write powers."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 60 * low else (1,), numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}{unit}"))


def legend_above(axes: Axes, columns: int = 4) -> None:
    axes.figure.legend(loc="outside upper center", ncols=columns, columnspacing=1, handlelength=1.4)


def label_rows(axes: Axes, labels: Sequence[str], row_height: float = 0.27) -> None:
    """One row for each label, from the top down, in a figure as tall as they need."""
    canvas = axes.get_figure(root=True)
    assert canvas is not None
    canvas.set_size_inches(WIDTH, 0.9 + row_height * max(len(labels), 3))
    axes.set_yticks(range(len(labels)), map(short, labels))
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)


def draw_intervals(axes: Axes, rows: Iterable[Interval], nudge: float = 0, **style: Any) -> None:
    estimate, low, high = numbers(rows).reshape(-1, 3).T
    places = np.arange(len(estimate)) + nudge
    axes.hlines(places, low, high, style["color"], linewidth=1.6)
    axes.plot(estimate, places, "o", **style)


@figure
def dots(
    axes: Axes, labels: list[str], rows: list[Interval], title: str, reference: float | None = None
) -> None:
    label_rows(axes, labels)
    draw_intervals(axes, rows, color=BLUE)
    if reference is not None:
        axes.axvline(reference, color=GREY, linewidth=1)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.set_xlabel(title)


@figure
def bars(axes: Axes, labels: list[str], series: Mapping[str, list[Any]], title: str) -> None:
    label_rows(axes, labels, 0.2 + 0.05 * len(series))
    thickness = 0.75 / len(series)
    for position, (name, values) in enumerate(series.items()):
        places = np.arange(len(labels)) + (position - (len(series) - 1) / 2) * thickness
        axes.barh(places, numbers(values), thickness, color=COLORS[position], label=name)
    if len(series) > 1:
        legend_above(axes)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.grid(False, axis="y")
    axes.set_xlabel(title)


def draw_tail(axes: Axes, values: pl.Series, counts: pl.Series | None = None, **style: Any) -> None:
    """The share of items with at least each value: the complementary distribution function."""
    distinct, places = np.unique(values.to_numpy(), return_inverse=True)
    sizes = np.bincount(places, None if counts is None else counts.to_numpy())
    shares = np.cumsum(sizes[::-1])[::-1] / max(sizes.sum(), 1)
    shown = np.arange(len(distinct))
    if len(shown) > _MOST_STEPS:
        even = np.linspace(0, len(shown) - 1, _MOST_STEPS // 2).astype(int)
        shown = np.union1d(even, len(shown) - np.geomspace(1, len(shown), len(even)).astype(int))
    marker = "o" if len(shown) < 20 else ""
    axes.step(distinct[shown], shares[shown], marker=marker, **style)


@figure
def tail(
    axes: Axes, values: pl.Series, title: str, items: str, counts: pl.Series | None = None
) -> None:
    """On logarithmic axes if the values span two powers of ten."""
    draw_tail(axes, values, counts, color=BLUE)
    seen = values.to_numpy()
    if len(seen) and 0 < 100 * seen.min() <= seen.max():
        axes.set(xscale="log", yscale="log")
        as_logarithmic(axes.xaxis)
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        axes.set_ylim(0, 1.04)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=values.dtype.is_integer()))
    as_percent(axes.yaxis)
    axes.set(xlabel=title, ylabel=f"{items} with at least that")
