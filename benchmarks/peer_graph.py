"""The peer pipeline's graphs: NetworKit where it has the algorithm, else scipy and array code."""

import networkit
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from benchmarks.peer_logs import Columns

_BETAS = np.array([0, 0.17, 0.25, 0.29, 0.30, 0.35], np.float32)
_HOLE_COMMUNITIES = 8
_TOLERANCE = 1e-5
_STRONG_TIE = 5
_BLOCK = 1000


def coplay(
    players: np.ndarray, matches: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
    """Each node's player, each player's matches, and the matches that two nodes share: BᵀB."""
    is_node = np.bincount(players, None, size) > 0
    places = matches - matches.min(), np.cumsum(is_node, dtype=np.int32)[players] - 1
    seats = sparse.csr_array((np.ones(len(players), np.float32), places))
    seats.data[:] = 1
    by_node, played = seats.T.tocsr(), np.zeros(size, np.int32)
    ties, played[is_node] = by_node @ seats, np.diff(by_node.indptr)
    ties.setdiag(0)
    ties.eliminate_zeros()
    return np.flatnonzero(is_node).astype(np.int32), played, ties


def friendships(friends: Columns, cutoff: int, size: int) -> sparse.csr_array:
    pairs = tuple(friends[side][friends["time"] < cutoff] for side in ("id", "friend"))
    listed = sparse.csr_array((np.ones(len(pairs[0]), np.float32), pairs), (size, size))
    return (listed + listed.T).sign()


def closeness(ties: sparse.csr_array, nodes: np.ndarray, matches: np.ndarray) -> sparse.csr_array:
    """Between players who met more than once."""
    edges = np.flatnonzero(ties.data > 1)
    first = np.repeat(nodes, np.diff(np.searchsorted(edges, ties.indptr)))
    second, room = nodes[ties.indices[edges]], (matches.astype(np.float32) + 4) / 3
    shares = (ties.data[edges] - 1) / np.minimum(room[first], room[second])
    return sparse.csr_array((shares.clip(None, 1), (first, second)), (len(matches),) * 2)


def features(ties: sparse.csr_array, own: Columns, spend: np.ndarray) -> Columns:
    """`own` has the nodes' values that neighbours take means of."""
    ranks, labels = _ranks_and_communities(ties)
    degrees, holes = np.diff(ties.indptr), _hole_scores(ties, ranks, labels)
    pays, paying_ties = own["payer"], ties[:, own["payer"]]
    to_payers = _weighted(paying_ties, np.ones_like(paying_ties.data))
    paying, strong = np.diff(paying_ties.indptr), _strong_ties(paying_ties)
    return {
        "degree": degrees,
        "has_relation": degrees > 0,
        "pagerank": ranks,
        "is_central": ranks > np.quantile(ranks, 0.9),
        "hole_score": holes,
        "is_hole_spanner": holes > np.quantile(holes, 0.9),
        "paying_neighbors": paying,
        "strong_paying_neighbors": strong,
        "weak_paying_neighbors": paying - strong,
        "neighbor_spend": to_payers @ spend[pays] / np.maximum(paying, 1),
        "paying_components": _paying_components(to_payers, pays),
        "recent_paying_neighbors": to_payers @ own["recent_payer"][pays],
        "strong_ties": _strong_ties(ties),
        **_hop_means(ties, {**own, "degree": np.log1p(degrees)}),
    }


def _weighted(ties: sparse.csr_array, weights: np.ndarray) -> sparse.csr_array:
    """scipy's own functions of a matrix would sort its rows first."""
    return sparse.csr_array((weights, ties.indices, ties.indptr), ties.shape)


def _strong_ties(ties: sparse.csr_array) -> np.ndarray:
    return np.diff(np.searchsorted(np.flatnonzero(ties.data > _STRONG_TIE), ties.indptr))


def _ranks_and_communities(ties: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Communities are numbered by falling size."""
    network = networkit.graph.GraphFromCsr(ties, directed=False, weighted=True)
    solver = networkit.centrality.PageRank(network, damp=0.85, tol=_TOLERANCE)
    solver.norm = networkit.centrality.Norm.L1_NORM
    ranks = np.array(solver.run().scores())
    labels = np.array(networkit.community.PLM(network).run().getPartition().getVector())
    return ranks / ranks.sum(), np.argsort(-np.bincount(labels)).argsort()[labels]


def _hole_scores(ties: sparse.csr_array, ranks: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """With the nodes by falling degree, one `take` fetches the offers of all n-th neighbours."""
    degrees = np.diff(ties.indptr)
    order = np.argsort(-degrees)
    starts, places = ties.indptr[order], order.argsort()
    counts = len(order) - np.cumsum(np.bincount(degrees))[:-1]
    neighbors = [places.take(ties.indices.take(starts[:k] + n)) for n, k in enumerate(counts)]
    is_member = labels[order, None] == np.arange(_HOLE_COMMUNITIES)
    importance = (is_member * ranks[order, None] / ranks.max()).astype(np.float32)
    offers = np.zeros_like(importance)
    while True:
        tops = np.sort(importance)[:, ::-1][:, : len(_BETAS)]
        earlier, offers = offers, np.zeros_like(importance)
        for place in range(1, len(_BETAS)):
            np.maximum(offers, _BETAS[place] * np.minimum(importance, tops[:, [place]]), out=offers)
        offers += 0.3 * importance
        if (offers - earlier).max() <= _TOLERANCE:
            return (_BETAS * tops).max(axis=1)[places]
        for nth in neighbors:
            own = importance[: len(nth)]
            np.maximum(own, offers.take(nth, axis=0), out=own)


def _paying_components(to_payers: sparse.csr_array, is_payer: np.ndarray) -> np.ndarray:
    """A block of neighbourhoods as one graph, whose nodes are (player, paying neighbour) pairs.

    That is many times faster than asking a graph library for each candidate's neighbourhood.
    """
    among, counts = sparse.triu(to_payers[is_payer], format="csr"), []
    to_payers = to_payers[~is_payer]
    to_payers.sort_indices()
    for start in range(0, to_payers.shape[0], _BLOCK):
        block = to_payers[start : start + _BLOCK]
        players = np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))
        numbers = np.arange(1, block.nnz + 1, dtype=np.int32)
        pairs = sparse.csr_array((numbers, block.indices, block.indptr), block.shape)
        found = pairs[players] * among[block.indices]
        links = np.ones(found.nnz), found.data - 1, found.indptr
        _, labels = connected_components(sparse.csr_array(links, (block.nnz,) * 2), directed=False)
        heads = np.unique(labels, return_index=True)[1]
        counts.append(np.bincount(players[heads], minlength=block.shape[0]))
    components = np.zeros(len(is_payer), np.int32)
    components[~is_payer] = np.concatenate(counts)
    return components


def _hop_means(ties: sparse.csr_array, own: Columns) -> Columns:
    weights, columns = _weighted(ties, np.log1p(ties.data)), {}
    totals = weights @ np.ones((ties.shape[0], 1), np.float32)
    means = np.column_stack([values.astype(np.float32) for values in own.values()])
    for prefix in "hop1_", "hop2_", "hop3_":
        is_known, known = ~np.isnan(means) | (totals == 0), np.repeat(totals, len(own), axis=1)
        gaps = ~is_known.all(axis=0)
        known[:, gaps] = weights @ is_known[:, gaps]
        means = weights @ np.nan_to_num(means) / known
        columns |= {prefix + name: column for name, column in zip(own, means.T, strict=True)}
    return columns
