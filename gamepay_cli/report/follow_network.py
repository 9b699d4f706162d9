"""A drawing of one follow network. It names no player."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from gamepay_cli.report.svg import BLUE, GREY, ORANGE, figure

MOST_NODES = 40
_LEAST_NODES = 12
_BRANCHES = 3


def network_to_draw(networks: pl.DataFrame) -> dict[str, int]:
    """The largest network that can be drawn whole, unless that is a tiny one; else the largest."""
    ordered = networks.sort(-pl.col("nodes").cast(pl.Int64), "network")
    fitting = ordered.filter(pl.col("nodes").is_between(_LEAST_NODES, MOST_NODES))
    return (fitting if fitting.height else ordered).row(0, named=True)


def drawable_edges(edges: pl.DataFrame) -> pl.DataFrame:
    """A small network whole. Of a large one, its most followed player's closest following."""
    if pl.concat([edges["follower_id"], edges["leader_id"]]).n_unique() <= MOST_NODES:
        return edges
    followed = edges.group_by("leader_id").len().sort("len", "leader_id")
    players, done = [followed["leader_id"][-1]], 0
    while done < len(players) < MOST_NODES:
        new = edges.filter(
            pl.col("leader_id") == players[done], ~pl.col("follower_id").is_in(players)
        )
        closest = new.sort("weight", "follower_id", descending=True)["follower_id"]
        players += closest.head(_BRANCHES if done else MOST_NODES // 4).to_list()
        done += 1
    kept = players[:MOST_NODES]
    return edges.filter(pl.col("leader_id").is_in(kept), pl.col("follower_id").is_in(kept))


@figure
def drawing(axes: Axes, edges: pl.DataFrame) -> None:
    """Arrows run from follower to leader; size shows followers, and colour the arrival."""
    import igraph

    ids = np.concatenate([edges["follower_id"].to_numpy(), edges["leader_id"].to_numpy()])
    _, first, nodes = np.unique(ids, return_index=True, return_inverse=True)
    times = pl.concat([edges["follower_arrival"], edges["leader_arrival"]]).gather(first).to_numpy()
    pairs = nodes.reshape(2, -1).T
    graph = igraph.Graph(len(first), pairs.tolist())
    # A start that is not random, and has no two nodes on one spot.
    start = np.array(graph.layout_mds().coords) + 0.1 * np.array(graph.layout_circle().coords)
    places = np.array(graph.layout_kamada_kawai(seed=start.tolist()).coords)
    for (follower, leader), weight in zip(pairs, edges["weight"], strict=True):
        width = min(0.5 + 0.4 * np.log2(weight), 2.2)
        arrow = {"arrowstyle": "-|>", "color": GREY, "linewidth": width, "mutation_scale": 7}
        axes.annotate("", places[leader], places[follower], arrowprops=arrow | {"shrinkB": 5})
    sizes = 30 + 22 * np.sqrt(np.bincount(pairs[:, 1], minlength=len(first)))
    days = (times - times.min()) / np.timedelta64(1, "D")
    colors = LinearSegmentedColormap.from_list("arrival", [BLUE, "#b9b3c4", ORANGE], 24)
    x, y = places.T
    marks = axes.scatter(x, y, sizes, c=days, cmap=colors, edgecolors="white", zorder=4)
    axes.figure.colorbar(marks, label="Days after the first arrival", shrink=0.8, aspect=30)
    axes.set_axis_off()
