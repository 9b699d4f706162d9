"""The uplift curve and the budget curve."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from gamepay_cli.report.charts import Row, as_percent, legend_above, numbers
from gamepay_cli.report.svg import BLUE, GREY, ORANGE, figure, short


@figure
def uplift(axes: Axes, curves: Row, gained: str) -> None:
    shares, model = numbers(curves["share"]), numbers(curves["model"])
    axes.plot(shares, model, color=BLUE, label="By uplift")
    axes.plot(shares, numbers(curves["outcome_score"]), color=ORANGE, label="By chance of outcome")
    axes.plot([0, 1], [0, model[-1]], "--", color=GREY, linewidth=1, label="At random")
    as_percent(axes.xaxis)
    axes.set(xlabel="Share of the test's players contacted", ylabel=f"{_title(gained)} per 1,000")
    legend_above(axes)


@figure
def budget(axes: Axes, lists: Sequence[Row], gained: str) -> None:
    """In money, unless the outcome has no known revenue."""
    sizes = numbers(x["size"] for x in lists)
    lines = {"extra_payers": gained}
    if has_revenue := any(x["extra_revenue"] for x in lists):
        lines = {"net_revenue": "Net", "extra_revenue": "Extra revenue", "cost": "Cost"}
    for (key, label), color in zip(lines.items(), (BLUE, ORANGE, GREY), strict=False):
        axes.plot(sizes, numbers(x[key] for x in lists), color=color, label=label)
    axes.set(
        xlabel="Players contacted", ylabel="Expected amount" if has_revenue else _title(gained)
    )
    if has_revenue:
        legend_above(axes)


def _title(gained: str) -> str:
    return short(gained[0].upper() + gained[1:])
