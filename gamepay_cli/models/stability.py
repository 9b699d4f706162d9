"""Finds features whose meaning has moved between the cut-off learnt from and the one to score.

No label of the later cut-off is known, so a feature is judged by how it goes with the others. One
that stood in for another and no longer does, as at a launch, or that has stopped varying, as when
an event is renamed, would carry its old weight to players of whom it says something else.
"""

from typing import TypeVar

import numpy as np
import polars as pl

from gamepay_cli.graph.csr import Array
from gamepay_cli.models.encoding import Codes, Encoding, code_counts, look_up
from gamepay_cli.models.learners.linear import normal_scores
from gamepay_cli.schemas import RULE_PREFIX

Rows = TypeVar("Rows", pl.DataFrame, pl.Series)
_SAMPLE_ROWS = 4000
_FEWEST_ROWS = 100
_MOVED = 0.5
"""A change of a rank correlation. Between the cut-offs of real games the largest is below this."""
_STANDARD_ERRORS = 3


def sampled(rows: Rows) -> Rows:
    """As many as `steady` looks at. A sample of such a sample is the same."""
    return rows.gather_every(max(1, -(-len(rows) // _SAMPLE_ROWS)))


def steady(
    encoding: Encoding, latest: pl.DataFrame, upcoming: pl.DataFrame
) -> tuple[Encoding, list[str]]:
    """The encoding less the fields that have moved, and their columns. A rule always stays.

    Of two fields that have come apart, the one goes that has left more of the others.
    """
    sides = [encoding.encode(sampled(side)) for side in (latest, upcoming)]
    if min(map(len, sides)) < _FEWEST_ROWS:
        return encoding, []
    changes = np.abs(_correlations(sides[0]) - _correlations(sides[1]))
    limit = _MOVED + _STANDARD_ERRORS * np.sqrt(sum(1 / len(codes) for codes in sides))
    may_go = np.array([not field.column.startswith(RULE_PREFIX) for field in encoding.fields])
    moved = set[int]()
    while (is_suspect := may_go & (changes.max(1) > limit)).any():
        moved.add(worst := int(np.argmax(is_suspect * np.square(changes).sum(1))))
        changes[worst] = changes[:, worst] = 0
    kept = [field for place, field in enumerate(encoding.fields) if place not in moved]
    return Encoding(kept), sorted({encoding.fields[place].column for place in moved})


def _correlations(codes: Codes) -> Array:
    """Of the fields' normal scores. A field that never varies has none, even with itself."""
    counts = code_counts(codes)
    scores = look_up(normal_scores(counts), codes).astype(np.float64)
    scores -= scores.mean(0)
    scores /= np.sqrt(np.square(scores).sum(0)) + 1e-6
    # The last bits of a product depend on the count of threads.
    correlations = (scores.T @ scores).round(4)
    np.fill_diagonal(correlations, (counts > 0).sum(1) > 1)
    return np.asarray(correlations)
