"""The gain, ROC, precision-recall and calibration curves."""

import polars as pl
from matplotlib.axes import Axes

from gamepay_cli.report.charts import Row, as_percent, legend_above, numbers
from gamepay_cli.report.svg import BLUE, GREEN, GREY, ORANGE, figure

METHODS = {
    "model": "The model",
    "before_propagation": "Before propagation",
    "most_active": "Most active first",
    "most_recent": "Most recent first",
}
_DRAWN = {"model": BLUE, "most_active": ORANGE, "most_recent": GREEN}


@figure
def gain(axes: Axes, curves: pl.DataFrame) -> None:
    _compare(axes, curves, "share", "recall", (0, 1))
    axes.set(xlabel="Share of free players contacted", ylabel="New payers reached")


@figure
def roc(axes: Axes, curves: pl.DataFrame) -> None:
    _compare(axes, curves, "false_positive_rate", "recall", (0, 1))
    axes.set(xlabel="Non-payers contacted", ylabel="New payers reached")


@figure
def precision_recall(axes: Axes, curves: pl.DataFrame, base_rate: float) -> None:
    _compare(axes, curves, "recall", "precision", (base_rate, base_rate))
    axes.set(xlabel="New payers reached (recall)", ylabel="Contacted who pay (precision)")


@figure
def calibration(axes: Axes, bands: list[Row]) -> None:
    predicted, observed = (numbers(b[key] for b in bands) for key in ("predicted", "observed"))
    most = 1.05 * max(predicted.max(), observed.max(), 1e-4)
    axes.plot(predicted, observed, "o-", color=BLUE, label="A band of players", clip_on=False)
    axes.plot((0, most), (0, most), "--", color=GREY, linewidth=1, label="Exactly as promised")
    axes.set(xlim=(0, most), ylim=(0, most), xlabel="Promised chance", ylabel="Share who paid")
    _finish(axes)


def _compare(axes: Axes, curves: pl.DataFrame, x: str, y: str, chance: tuple[float, float]) -> None:
    origin = [0] if chance[0] == 0 else []
    for method, color in _DRAWN.items():
        points, is_model = curves.filter(method=method), method == "model"
        style: Row = {"linewidth": 2.2 if is_model else 1.3, "zorder": 3 + is_model, "color": color}
        line = (numbers([*origin, *points[name]]) for name in (x, y))
        axes.plot(*line, label=METHODS[method], **style)
    axes.plot((0, 1), chance, "--", color=GREY, linewidth=1, label="At random")
    axes.set(xlim=(0, 1), ylim=(0, None))
    _finish(axes)


def _finish(axes: Axes) -> None:
    as_percent(axes.xaxis)
    as_percent(axes.yaxis)
    legend_above(axes, columns=2)
