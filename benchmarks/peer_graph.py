"""The peer pipeline's graph features: igraph where it has the algorithm, else array code."""

import random

import igraph
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

Columns = dict[str, np.ndarray]
_BETAS = np.array([0, 0.17, 0.25, 0.29, 0.30, 0.35], np.float32)
_HOLE_COMMUNITIES = 8
_HOLE_ROUNDS = 10
_STRONG_TIE = 5
_BLOCK = 1000


def features(edges: Columns, own: Columns, spend: np.ndarray) -> Columns:
    """`edges` has each pair once, and `own` the nodes' values that neighbours take means of."""
    size = len(spend)
    ranks, labels = _ranks_and_communities(edges, size)
    ties = sparse.csr_array((edges["weight"], (edges["first"], edges["second"])), (size, size))
    ties += ties.T
    degrees, holes = np.diff(ties.indptr), _hole_scores(ties, ranks, labels)
    paying_ties = ties[:, own["payer"]]
    to_payers = paying_ties > 0
    paying, strong = to_payers.sum(axis=1), (paying_ties > _STRONG_TIE).sum(axis=1)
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
        "neighbor_spend": to_payers @ spend[own["payer"]] / np.maximum(paying, 1),
        "paying_components": _paying_components(to_payers, own["payer"]),
        "recent_paying_neighbors": np.diff(ties[:, own["recent_payer"]].indptr),
        "strong_ties": (ties > _STRONG_TIE).sum(axis=1),
        **_hop_means(ties, {**own, "degree": np.log1p(degrees)}),
    }


def _ranks_and_communities(edges: Columns, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Louvain is the faster of igraph's methods here. Communities are numbered by falling size."""
    random.seed(0)
    network = igraph.Graph(size)
    network.add_edges(np.column_stack([edges["first"], edges["second"]]))
    weights = edges["weight"].tolist()
    labels = np.array(network.community_multilevel(weights).membership)
    by_size = np.argsort(-np.bincount(labels)).argsort()
    return np.array(network.pagerank(weights=weights)), by_size[labels]


def _hole_scores(ties: sparse.csr_array, ranks: np.ndarray, labels: np.ndarray) -> np.ndarray:
    is_member = np.arange(_HOLE_COMMUNITIES)[:, None] == labels
    importance = (is_member * ranks / ranks.max()).astype(np.float32)
    linked, neighbors = np.flatnonzero(np.diff(ties.indptr)), ties.indices.astype(np.intp)
    for _ in range(_HOLE_ROUNDS):
        tops = -np.sort(-importance, axis=0)[: len(_BETAS)]
        for row in importance:
            offers = 0.3 * row + (_BETAS[:, None] * np.minimum(row, tops)).max(axis=0)
            best = np.maximum.reduceat(offers.take(neighbors), ties.indptr[linked])
            row[linked] = np.maximum(row[linked], best)
    return (_BETAS[:, None] * -np.sort(-importance, axis=0)[: len(_BETAS)]).max(axis=0)


def _paying_components(to_payers: sparse.csr_array, is_payer: np.ndarray) -> np.ndarray:
    """A block of neighbourhoods as one graph, whose nodes are (player, paying neighbour) pairs.

    That is many times faster than asking igraph for each player's neighbourhood.
    """
    among, counts = sparse.triu(to_payers[is_payer], format="csr"), []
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
    return np.concatenate(counts)


def _hop_means(ties: sparse.csr_array, own: Columns) -> Columns:
    weights = ties.astype(np.float32).log1p()
    means = np.column_stack([np.ma.filled(v.astype(np.float32), np.nan) for v in own.values()])
    columns = {}
    for prefix in "hop1_", "hop2_", "hop3_":
        with np.errstate(invalid="ignore"):
            means = weights @ np.nan_to_num(means) / (weights @ np.isfinite(means))
        columns |= {prefix + name: column for name, column in zip(own, means.T, strict=True)}
    return columns
