"""Builds graphs from groups, from edges and from other graphs.

From groups, a node's row is the members of its groups, sorted, with each run of one member counted.
That costs one fetch from memory for each membership and none for a pair, and no list of all pairs
is held.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gamepay_cli.compiled.jit import in_parallel, kernel, prefetch, thread_count
from gamepay_cli.compiled.simd import LANES, aligned_floats
from gamepay_cli.compiled.sorting import HALF_LINE, copy_half_line, sort_first
from gamepay_cli.graph.csr import MAX_WEIGHT, Array, Graph, Rows, offsets_of
from gamepay_cli.graph.numbering import buckets, check_range

# How early the memory for a membership is asked for, that for an edge, and the edges themselves.
_AHEAD, _VALUES_AHEAD, _EDGES_AHEAD = 24, np.uint64(48), np.uint64(384)
_MOST_PARTS = 4
"""Of the groups, worked on at once. Each part has tallies of its own for all nodes."""
_WAVE, _PIECE = 1 << 22, 1 << 18
"""Pairs counted between two moves of their rows into place, and those counted by one call."""
_LAST_GROUP, _COUNT, _PAIRS = range(3)
"""The columns of a node's tallies."""

_Lists = tuple[Array, Array]


@dataclass(frozen=True)
class Membership:
    """The graph of who shares groups with whom, and what its size limit left out."""

    graph: Graph
    groups_per_node: NDArray[np.int32]
    """Distinct groups, whatever their size."""
    group_count: int
    large_groups: int
    large_group_members: int
    large_group_pairs: int


@dataclass(frozen=True)
class _Index:
    """Each node's groups, and each group's members, with no repeats."""

    records: NDArray[np.uint32]
    """For each group its size, or 0 if it is too large, and then its members."""
    offsets: NDArray[np.int64]
    places: NDArray[np.uint32]
    """Node v's records start at `places[offsets[v]:offsets[v + 1]]`."""
    pairs: NDArray[np.int64]
    """The sum of the sizes in each node's records."""
    sizes: NDArray[np.int32]


def from_groups(nodes: Array, groups: Array, node_count: int, max_group_size: int) -> Membership:
    """Tie nodes by their count of shared groups, given a (node, group) row for each membership.

    A repeated row counts once, and groups of more than `max_group_size` nodes add no edges.
    """
    index = _index(nodes, groups, node_count, max_group_size)
    large = index.sizes[index.sizes > max_group_size].astype(np.int64)
    return Membership(
        graph=_graph(index),
        groups_per_node=np.diff(index.offsets).astype(np.int32),
        group_count=int(np.count_nonzero(index.sizes)),
        large_groups=len(large),
        large_group_members=int(large.sum()),
        large_group_pairs=int((large * (large - 1) // 2).sum()),
    )


def _index(nodes: Array, groups: Array, node_count: int, limit: int) -> _Index:
    """The order of a node's groups goes by the thread count, and makes no difference to its row."""
    check_range(nodes, node_count)
    count = int(groups.max(initial=-1)) + 1
    bounds, members = buckets(groups, nodes, count)
    starts = bounds.view(np.int64)
    records = np.zeros(len(members) + count + 2 * _AHEAD, np.uint32)
    parts = min(thread_count(), _MOST_PARTS, 1 + len(members) // _PIECE)
    cuts = [count * part // parts for part in range(parts + 1)]
    sizes, tallies = np.empty(count, np.int32), np.zeros((parts, node_count, 3), np.uint32)

    def record(members: Array, part: int, end: int) -> None:
        _record(starts, members, int(limit), records, sizes, tallies[part], cuts[part], cuts[end])

    in_parallel(partial(record, members), parts, parts)
    del members
    counts, pairs = (tallies[:, :, column].sum(0, np.int64) for column in (_COUNT, _PAIRS))
    offsets, places = offsets_of(counts), np.empty(counts.sum(), np.uint32)

    def place(part: int, end: int) -> None:
        cursors = np.zeros(node_count + 1, np.uint32)  # A size is taken for a node, to no harm.
        cursors[:-1] = offsets[:-1] + tallies[:part, :, _COUNT].sum(0, np.int64)
        _place(starts, records, sizes, cursors, places, cuts[part], cuts[end])

    in_parallel(place, parts, parts)
    return _Index(records, offsets, places, pairs, sizes)


@kernel
def _record(
    starts: Array,
    members: Array,
    limit: int,
    records: Array,
    sizes: Array,
    tallies: Array,
    start: int,
    stop: int,
) -> None:
    """Write some groups' records and sizes, and add them to their members' tallies."""
    last = len(members) - 1
    for group in range(start, stop):
        head, size = starts[group] + group, 0
        for place in range(starts[group], starts[group + 1]):
            prefetch(tallies, 3 * members[np.uint64(min(place + _AHEAD, last))])
            node = members[np.uint64(place)]
            if tallies[node, _LAST_GROUP] != group + 1:
                size += 1
                tallies[node, _LAST_GROUP], records[np.uint64(head + size)] = group + 1, node
        sizes[group], records[head] = size, size if size <= limit else 0
        for place in range(np.uint64(head + 1), np.uint64(head + 1 + size)):
            tallies[records[place], _COUNT] += 1
            tallies[records[place], _PAIRS] += records[head]


@kernel
def _place(
    starts: Array,
    records: Array,
    sizes: Array,
    cursors: Array,
    places: Array,
    start: int,
    stop: int,
) -> None:
    """List where some groups' records start under each of their members."""
    for group in range(start, stop):
        head = starts[group] + group
        for place in range(np.uint64(head + 1), np.uint64(head + 1 + sizes[group])):
            prefetch(cursors, records[place + np.uint64(2 * _AHEAD)])
            prefetch(places, cursors[records[place + np.uint64(_AHEAD)]])
            node = records[place]
            places[cursors[node]] = head
            cursors[node] += 1


def _graph(index: _Index) -> Graph:
    """Each piece of a wave is counted where it would lie if no pair repeated, and then moved down.

    So the graph is written in place, although its size is not known until the end.
    """
    node_count = len(index.pairs)
    most = offsets_of(np.minimum(index.pairs, node_count))
    cuts = np.unique([0, *np.searchsorted(most, np.arange(0, most[-1], _PIECE)), node_count])
    degrees, size = np.empty(node_count, np.int64), 0
    edges: _Lists = np.empty(0, np.int32), np.empty(0, np.uint16)

    def count(wave: Array, shift: int, piece: int, end: int) -> slice:
        start, stop, first = wave[piece], wave[end], most[wave[piece]] + shift
        row = aligned_floats((int(index.pairs[start:stop].max()) + LANES,)).view(np.uint32)
        lists = index.offsets, index.places, index.records
        return slice(first, _count_rows(lists, row, edges, degrees, first, start, stop))

    step = max(_WAVE // _PIECE, 2 * thread_count())
    for first in range(0, len(cuts) - 1, step):
        wave = cuts[first : first + step + 1]
        done, needed = int(most[wave[0]]), size + int(most[wave[-1]] - most[wave[0]])
        if needed > len(edges[0]):
            # Room for twice what the rows so far foretell. Memory never written costs nothing.
            share = min(1, 2 * size / done if done else 0)
            edges = _grown(edges, size, needed + int(share * (most[-1] - most[wave[-1]])))
        for piece in in_parallel(partial(count, wave, size - done), len(wave) - 1, len(wave) - 1):
            for column in edges:
                column[size : size + piece.stop - piece.start] = column[piece]
            size += int(piece.stop - piece.start)
    return Graph(offsets_of(degrees), edges[0][:size], edges[1][:size])


def _grown(edges: _Lists, size: int, capacity: int) -> _Lists:
    neighbors, weights = (np.empty(capacity, column.dtype) for column in edges)
    neighbors[:size], weights[:size] = edges[0][:size], edges[1][:size]
    return neighbors, weights


@kernel
def _count_rows(
    lists: tuple[Array, Array, Array],
    row: Array,
    edges: _Lists,
    degrees: Array,
    end: int,
    start: int,
    stop: int,
) -> int:
    """Write some nodes' edges from `end` on, and return their new end.

    Every member is written, and one that is no new neighbour is written over: that takes no branch.
    """
    (offsets, places, records), (neighbors, weights) = lists, edges
    last = len(places) - 1
    for node in range(start, stop):
        size, first, run = 0, end, 0
        for turn in range(offsets[node], offsets[node + 1]):
            soon = places[np.uint64(min(turn + _AHEAD, last))]
            prefetch(records, soon)
            prefetch(records, soon + HALF_LINE)
            head = places[np.uint64(turn)]
            for member in range(0, records[head], HALF_LINE):
                copy_half_line(records, head + 1 + member, row, size + member)
            size += records[head]
        sort_first(row, size)
        for place in range(np.uint64(size)):
            other, run = row[place], run + 1
            neighbors[np.uint64(end)], weights[np.uint64(end)] = other, min(run, MAX_WEIGHT)
            is_last = row[place + np.uint64(1)] != other
            end, run = end + (is_last & (other != node)), run * (not is_last)
        degrees[node] = end - first
    return end


def from_edges(first: Array, second: Array, node_count: int, weights: Array | None = None) -> Graph:
    """The undirected graph of these pairs, without loops. A repeated pair keeps its top weight."""
    check_range(first, node_count)
    check_range(second, node_count)
    is_edge = first != second
    first, second = first[is_edge].astype(np.int64), second[is_edge].astype(np.int64)
    pairs = np.concatenate([first << 32 | second, second << 32 | first])
    del first, second
    if weights is None:
        pairs.sort()
        weights = np.ones(len(pairs), np.uint16)
    else:
        weights = np.tile(np.clip(weights[is_edge], 1, np.int64(MAX_WEIGHT)).astype(np.uint16), 2)
        order = np.lexsort((weights, pairs))
        pairs, weights = pairs[order], weights[order]
    is_last = np.ones(len(pairs), np.bool_)
    is_last[:-1] = pairs[:-1] != pairs[1:]
    pairs = pairs[is_last]
    offsets = np.searchsorted(pairs, np.arange(node_count + 1, dtype=np.int64) << 32)
    return Graph(offsets, pairs.astype(np.int32), weights[is_last])


def subgraph(graph: Graph, keep: NDArray[np.bool_]) -> Graph:
    """The kept nodes, renumbered in order, and the edges among them."""
    return between(graph, np.flatnonzero(graph.per_node(keep, np.bool_)))


def between(graph: Graph, nodes: Array) -> Graph:
    """The edges between some nodes, in rising order. Node i is `nodes[i]`, and -1 has none."""
    places = np.flatnonzero(nodes >= 0)
    kept, numbers = nodes[places].astype(np.int64), np.full(graph.node_count, -1, np.int32)
    numbers[kept] = places
    sizes, degrees = np.empty(len(kept), np.int64), np.zeros(len(nodes), np.int64)
    in_parallel(partial(_count_kept, graph.rows, kept, numbers >= 0, sizes), len(kept))
    degrees[places] = sizes
    offsets = offsets_of(sizes)
    rows = offsets, np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.uint16)
    in_parallel(partial(_copy_kept, graph.rows, kept, numbers, rows), len(kept))
    return Graph(offsets_of(degrees), *rows[1:])


def renumbered(keep: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Each node's number in `subgraph(graph, keep)`, or -1."""
    return np.where(keep, np.cumsum(keep, dtype=np.int32) - 1, np.int32(-1))


@kernel
def _count_kept(rows: Rows, kept: Array, keep: Array, sizes: Array, start: int, stop: int) -> None:
    offsets, neighbors, _ = rows
    for row in range(start, stop):
        size = 0
        for edge in range(offsets[kept[row]], offsets[kept[row] + 1]):
            prefetch(neighbors, edge + _EDGES_AHEAD)
            size += keep[neighbors[edge]]
        sizes[row] = size


@kernel
def _copy_kept(
    rows: Rows, kept: Array, numbers: Array, copy: tuple[Array, Array, Array], start: int, stop: int
) -> None:
    """Every edge is written, and a dropped one is written over: that takes no branch."""
    (offsets, neighbors, weights), (new_offsets, new_neighbors, new_weights) = rows, copy
    last = np.uint64(len(neighbors) - 1)
    for row in range(start, stop):
        edge, place, end = offsets[kept[row]], new_offsets[row], new_offsets[row + 1]
        while place < end:
            prefetch(neighbors, edge + _EDGES_AHEAD)
            prefetch(weights, edge + _EDGES_AHEAD)
            prefetch(numbers, neighbors[min(edge + _VALUES_AHEAD, last)])
            number = numbers[neighbors[edge]]
            new_neighbors[place], new_weights[place] = number, weights[edge]
            place += number >= 0
            edge += np.uint64(1)
