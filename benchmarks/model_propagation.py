"""One round of Eq. 9, and one hop of neighbour means, on all threads against scipy's product.

scipy gets its normalised float32 matrix ready-made and untimed, and no unknown values to skip.
gamepay has no set-up. Both read the same graph, whose nodes are numbered at random, as players' ids
would leave them: neither side renumbers. For the means, scipy takes all columns at once or one by
one, whichever is faster.
"""

import json
import sys
from collections.abc import Callable, Mapping

import numpy as np
from scipy.sparse import csr_matrix

from benchmarks.graph_limits import bare_pass, share_of_limit
from benchmarks.measure import check, python, table, timed
from gamepay_cli.compiled.jit import thread_count
from gamepay_cli.graph.build import from_groups
from gamepay_cli.graph.csr import Graph
from gamepay_cli.graph.neighborhoods import tie_means
from gamepay_cli.models.propagation import propagation_rounds

STRENGTH = 0.1
MATCH_SIZE = 5
CIRCLE = 500
COLUMNS = 10
"""As many as the features take means of."""


def made_up(players: int, edges: int) -> Graph:
    """Matches of five among players of very unequal activity, mostly inside circles."""
    random = np.random.default_rng(0)
    activity = random.lognormal(0, 0.8, players)
    seats = np.round(activity * 0.535 * edges / activity.sum()).astype(np.int64)
    nodes = np.repeat(np.arange(players, dtype=np.int32), seats)
    circles = random.integers(0, players // CIRCLE + 1, players, np.int32)
    places = circles[nodes] + random.random(len(nodes), np.float32).astype(np.float64)
    is_away = random.random(len(nodes), np.float32) < 0.2
    places[is_away] = random.random(is_away.sum()) * circles.max()
    nodes = nodes[np.argsort(places)]
    del places
    matches = np.arange(len(nodes), dtype=np.int32) // MATCH_SIZE
    return from_groups(nodes, matches, players, MATCH_SIZE).graph


def _matrix(graph: Graph) -> csr_matrix:
    """Eq. 7 times the strength."""
    logs = np.log1p(graph.weights, dtype=np.float32)
    shape = graph.node_count, graph.node_count
    matrix = csr_matrix((logs, graph.neighbors, graph.offsets.astype(np.int32)), shape)
    totals = matrix @ np.ones(graph.node_count, np.float32)
    matrix.data *= np.repeat(STRENGTH / np.maximum(totals, 1e-9), graph.degrees)
    return matrix


def measure(players: int, edges: int) -> dict[str, float]:
    graph = made_up(players, edges)
    scores = np.random.default_rng(1).random(players, np.float32)
    matrix = _matrix(graph)
    keep = np.where(graph.degrees > 0, 1 - STRENGTH, 1).astype(np.float32)
    rounds = propagation_rounds(graph, scores, STRENGTH)
    error = np.abs(next(rounds) - (keep * scores + matrix @ scores)).max()
    check(error < 1e-5, "a round gives scipy's scores")
    calls = {
        "gamepay": lambda: next(rounds),
        "scipy": lambda: keep * scores + matrix @ scores,
    }
    values = np.random.default_rng(2).random((players, COLUMNS), np.float32)
    error = np.abs(STRENGTH * np.nan_to_num(tie_means(graph, values)) - matrix @ values).max()
    check(error < 1e-5, "the means are scipy's")
    columns = values.T.copy()
    means = {
        "means": lambda: tie_means(graph, values),
        "at once": lambda: matrix @ values,
        "by column": lambda: [matrix @ column for column in columns],
    }
    limit = bare_pass(graph, np.int32, 3)
    return (
        {"edges": graph.edge_count, "limit": limit} | _best_times(calls, 7) | _best_times(means, 3)
    )


def _best_times(calls: Mapping[str, Callable[[], object]], count: int) -> dict[str, float]:
    turns = [{name: timed(call)[0] for name, call in calls.items()} for _ in range(count)]
    return {name: min(turn[name] for turn in turns) for name in calls}


def compare(sizes: list[tuple[int, int]]) -> None:
    rounds, means = [], []
    for players, edges in sizes:
        cost = python("-m", "benchmarks.model_propagation", players, edges)
        result = json.loads(cost.output)
        size, share = (players, result["edges"]), share_of_limit(result["limit"], result["gamepay"])
        ours, theirs = 1e3 * result["gamepay"], 1e3 * result["scipy"]
        rounds.append([*size, ours, theirs, theirs / ours, share, cost.peak_gib])
        ours, theirs = 1e3 * result["means"], 1e3 * min(result["at once"], result["by column"])
        means.append([*size, ours, theirs, theirs / ours])
    headers = ["players", "edges", "gamepay ms", "scipy ms", "ratio"]
    print(f"A round of propagation on {thread_count()} threads:\n")
    table([*headers, "of the limit", "GiB, with set-up and scipy"], rounds)
    print(f"Neighbour means of {COLUMNS} columns:\n")
    table(headers, means)


if __name__ == "__main__":
    print(json.dumps(measure(*map(int, sys.argv[1:]))))
