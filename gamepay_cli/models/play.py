"""How many days a player will play in the horizon, as an input to a model of a rare outcome.

Each day of play is a chance to buy. Few players buy, but all of them play or stay away, so trees
can learn the shape of that from tens of thousands of rows, and the rare label need only weigh it.
"""

import numpy as np

from gamepay_cli.models.learners.boosting import counting_trees
from gamepay_cli.models.learners.trees import Trees
from gamepay_cli.models.selection.search import Search

_FEWEST_ROWS = 1000
_MOST_ROWS = 40_000


def expected_play(search: Search, seed: int) -> Trees | None:
    """What gives the logarithm of the days, if there are rows to learn it from.

    It learns from rows that under-sampling left out, so it has seen no label of the sample.
    """
    is_spare = ~np.isnan(search.days_played)
    is_spare[search.split.sample] = False
    rows = np.flatnonzero(is_spare)
    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    days = search.days_played[rows]
    if len(rows) < _FEWEST_ROWS or not search.own_fields or days.min() == days.max():
        return None
    return counting_trees(search.codes[rows], days, search.own_fields, seed)
