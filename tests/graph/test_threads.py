import numpy as np

from gamepay_cli.compiled import jit
from gamepay_cli.graph import neighborhoods
from gamepay_cli.graph.build import subgraph
from gamepay_cli.graph.communities import communities
from gamepay_cli.graph.holes import hole_scores
from gamepay_cli.graph.pagerank import pagerank
from tests.graph.generated import clustered


def everything():
    graph = clustered(70_000)
    ranks, labels = pagerank(graph), communities(graph, "louvain", 0)
    marked = np.arange(graph.node_count) % 3 > 0
    return [
        *graph.rows,
        *subgraph(graph, marked).rows,
        ranks,
        labels,
        hole_scores(graph, ranks, labels, 8),
        neighborhoods.marked_neighbors(graph, marked),
        *neighborhoods.marked_surroundings(graph, marked, ranks[marked, None]),
        *neighborhoods.heavier_than(graph, 1).rows,
        neighborhoods.tie_means(graph, ranks[:, None]),
    ]


def test_one_thread_and_two_give_the_same_bits(monkeypatch):
    results = []
    for count in (1, 2):
        monkeypatch.setattr(jit, "thread_count", lambda count=count: count)
        results.append([array.tobytes() for array in everything()])
    assert results[0] == results[1]
