"""Louvain's communities (Blondel et al. 2008), in one repeatable sequence of moves.

After the first sweep, a node is looked at again only if a neighbour has moved.
"""

import numpy as np
from numpy.typing import NDArray

from gamepay_cli.compiled.jit import in_parallel, inlined, kernel, prefetch
from gamepay_cli.graph.csr import MAX_WEIGHT, Array, Graph, Rows, frozen, offsets_of
from gamepay_cli.graph.numbering import buckets
from gamepay_cli.graph.pagerank import strengths

_MIN_GAIN = 1e-3
"""A level ends with the sweep that adds less than this to the modularity."""
_RUN = 64
"""Nodes are shuffled in runs of this many, so that their rows are still read in sequence."""
# How many edges early a neighbour's label is asked for, and the edges themselves.
_LABELS_AHEAD, _EDGES_AHEAD = np.uint64(96), np.uint64(384)
_LINE = np.uint64(16)

_Links = tuple[Array, Array]


def louvain(graph: Graph, seed: int) -> NDArray[np.int32]:
    """A label from 0 for each node."""
    random = np.random.default_rng(seed)
    labels = np.arange(graph.node_count, dtype=np.uint32)
    rows, totals = graph.rows, strengths(graph)
    while len(rows[1]):
        level, count = _settle(rows, totals, random)
        if count == len(totals):
            break
        labels = level[labels]
        totals = np.bincount(level, totals, count).astype(np.int64)
        rows = _merged(rows, level, totals)
    return labels.view(np.int32)


def _settle(rows: Rows, totals: Array, random: np.random.Generator) -> tuple[Array, int]:
    """Move nodes between communities while that pays. Returns dense labels, and their count."""
    size = len(totals)
    runs = random.permutation(-(-size // _RUN)).astype(np.uint32)
    order = (runs[:, None] * _RUN + np.arange(_RUN, dtype=np.uint32)).ravel()
    order = order[order < size]
    labels, is_due = np.arange(size, dtype=np.uint32), np.ones(size, np.bool_)
    tallies, room = _tallies(totals), _room(rows)
    while _sweep(rows, totals, totals.sum(), order, is_due, labels, tallies, room) > _MIN_GAIN:
        pass
    numbers = np.cumsum(np.bincount(labels, minlength=size) > 0, dtype=np.uint32)
    return numbers[labels] - 1, int(numbers[-1])


def _tallies(totals: Array) -> Array:
    """Each community's weight towards the node in hand, and its summed strength.

    The first sweeps fetch these from all over memory, so they are side by side, and small.
    """
    kind = np.int32 if totals.sum() < 2**30 else np.int64
    tallies = np.zeros(len(totals), [("links", kind), ("volume", kind)])
    tallies["volume"] = totals
    return tallies


def _room(rows: Rows) -> _Links:
    """Enough for the links of any node."""
    size = int(np.diff(rows[0]).max()) + 1
    return np.empty(size, np.uint32), np.empty(size, np.int64)


@inlined
def _list_links(
    rows: Rows, node: int, labels: Array, tallies: Array, links: _Links, is_in_run: bool
) -> tuple[int, int, int]:
    """List the label and weight of each edge that leaves a node's community.

    Returns their count and their weight, and the weight of the edges that stay inside. In a run of
    nodes, it asks for what the next ones will need.
    """
    (offsets, neighbors, weights), (far_labels, far_weights) = rows, links
    ahead = min(_LABELS_AHEAD, np.uint64(len(neighbors)) - offsets[node + 1])
    home, count, outside, whole = labels[node], 0, 0, 0
    for edge in range(offsets[node], offsets[node + 1]):
        if is_in_run:
            prefetch(neighbors, edge + _EDGES_AHEAD)
            prefetch(weights, edge + _EDGES_AHEAD)
            prefetch(labels, neighbors[edge + ahead])
            prefetch(tallies, labels[neighbors[edge + (ahead >> np.uint64(1))]])
        label, weight = labels[neighbors[edge]], int(weights[edge])
        far_labels[np.uint64(count)], far_weights[np.uint64(count)] = label, weight
        count, outside = count + (label != home), outside + weight * (label != home)
        whole += weight
    return count, outside, whole - outside


@inlined
def _tally(links: _Links, size: int, tallies: Array, met: Array, count: int) -> int:
    """Add listed weights to `links` by label, and list new labels in `met` after `count`."""
    for place in range(size):
        label = links[0][place]
        met[np.uint64(count)] = label
        count += tallies[label]["links"] == 0
        tallies[label]["links"] += links[1][place]
    return count


@kernel
def _sweep(
    rows: Rows,
    totals: Array,
    whole: int,
    order: Array,
    is_due: Array,
    labels: Array,
    tallies: Array,
    links: _Links,
) -> float:
    """Move each due node to its best community. Returns the gain in modularity."""
    (offsets, neighbors, _), met, gained = rows, links[0], 0.0
    for node in order:
        if not is_due[node]:
            continue
        size, outside, inside = _list_links(rows, node, labels, tallies, links, True)
        old, share, is_due[node] = labels[node], totals[node] / whole, False
        stay = inside - share * (tallies[old]["volume"] - totals[node])
        if stay >= outside:
            continue
        best, most = old, stay
        for place in range(_tally(links, size, tallies, met, 0)):
            label = met[place]
            gain = tallies[label]["links"] - share * tallies[label]["volume"]
            tallies[label]["links"] = 0
            if gain > most:
                best, most = label, gain
        if best != old:
            tallies[old]["volume"] -= totals[node]
            tallies[best]["volume"] += totals[node]
            labels[node], gained = best, gained + (most - stay)
            for edge in range(offsets[node], offsets[node + 1]):
                is_due[neighbors[edge]] = True
    return 2 * gained / whole


def _merged(rows: Rows, labels: Array, totals: Array) -> Rows:
    """The graph of the communities, with unordered rows. Their inner edges play no further part.

    A weight over the limit is spread over several edges, so that one kernel serves every level.
    """
    count = len(totals)
    starts, members = buckets(labels, np.arange(len(labels), dtype=np.uint32), count)
    ends = np.bincount(labels, np.diff(rows[0]), count).astype(np.int64)
    most = np.minimum(ends, count + totals // MAX_WEIGHT)
    degrees = np.empty(count, np.int64)

    def merge(start: int, stop: int) -> _Links:
        size, groups = most[start:stop].sum() + 1, (starts[start : stop + 1], members)
        edges = np.empty(size, np.uint32), np.empty(size, np.uint16)
        room = _tallies(totals), _room(rows)
        size = _merge_rows(rows, labels, groups, *room, edges, degrees[start:stop])
        return edges[0][:size], edges[1][:size]

    parts = in_parallel(merge, count, min(16, len(rows[1]) // 2**20 + 1))
    neighbors, weights = (np.concatenate(column) for column in zip(*parts, strict=True))
    offsets = frozen(offsets_of(degrees), np.uint64)
    return offsets, frozen(neighbors, np.uint32), frozen(weights, np.uint16)


@kernel
def _merge_rows(
    rows: Rows,
    labels: Array,
    groups: tuple[Array, Array],
    tallies: Array,
    links: _Links,
    edges: _Links,
    degrees: Array,
) -> int:
    """Write the edges and the degree of each of some communities. Returns the count of edges."""
    (starts, members), (neighbors, weights), count = groups, edges, 0
    offsets, last = rows[0], len(members) - 1
    for community in range(len(degrees)):
        first = count
        for place in range(np.int64(starts[community]), np.int64(starts[community + 1])):
            soon, later = members[min(place + 1, last)], members[min(place + 4, last)]
            prefetch(offsets, members[min(place + 8, last)])
            for edge in range(offsets[later], offsets[later + 1] + _LINE, _LINE):
                prefetch(rows[1], edge)
                prefetch(rows[2], edge)
            for edge in range(offsets[soon], offsets[soon + 1]):
                prefetch(labels, rows[1][edge])
            size = _list_links(rows, members[place], labels, tallies, links, False)[0]
            count = _tally(links, size, tallies, neighbors, count)
        for edge in range(first, count):
            label = neighbors[edge]
            rest, tallies[label]["links"] = int(tallies[label]["links"]), 0
            while rest > MAX_WEIGHT:
                neighbors[count], weights[count] = label, MAX_WEIGHT
                count, rest = count + 1, rest - MAX_WEIGHT
            weights[edge] = rest
        degrees[community] = count - first
    return count
