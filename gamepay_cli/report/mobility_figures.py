"""The figures of Alhazmi et al. that are not plain distributions, and the flows."""

from typing import Any

import polars as pl
from matplotlib.axes import Axes

from gamepay_cli.report.charts import as_percent, draw_tail, legend_above
from gamepay_cli.report.svg import BLUE, ORANGE, figure

_SERVERS_ACROSS = 8


@figure
def moved_shares(axes: Axes, shares: pl.DataFrame) -> None:
    draw_tail(axes, shares["mover"], color=BLUE, label="Players who moved")
    draw_tail(axes, shares["non_mover"], color=ORANGE, label="Players who did not")
    axes.set(xlabel="Co-players who had moved first", ylabel="Players with at least that")
    as_percent(axes.xaxis)
    as_percent(axes.yaxis)
    legend_above(axes)


@figure
def moves(axes: Axes, flows: pl.DataFrame) -> None:
    periods = flows.group_by("period_start").agg(pl.sum("moves", "arrivals")).sort("period_start")
    for column, name, color in (("moves", "All moves", BLUE), ("arrivals", "First visits", ORANGE)):
        axes.plot(
            periods["period_start"].to_numpy(), periods[column], "o-", color=color, label=name
        )
    axes.set(xlabel="Start of the period", ylabel="Moves", ylim=(0, None))
    legend_above(axes)


def flow_grid(flows: pl.DataFrame) -> dict[str, Any]:
    """All periods' moves among the servers with the most traffic: a row for each origin."""
    ends = flows.unpivot(["from_server", "to_server"], index="moves", value_name="server")
    traffic = ends.group_by("server").agg(pl.sum("moves")).sort(-pl.col("moves"), "server")
    servers = traffic["server"].head(_SERVERS_ACROSS).to_list()
    among = flows.filter(pl.col("from_server").is_in(servers), pl.col("to_server").is_in(servers))
    pairs = among.group_by("from_server", "to_server").agg(pl.sum("moves"))
    counts = {(origin, destination): count for origin, destination, count in pairs.rows()}
    return {
        "servers": servers,
        "rows": [[counts.get((origin, to), 0) for to in servers] for origin in servers],
        "most": max(counts.values(), default=1),
    }
