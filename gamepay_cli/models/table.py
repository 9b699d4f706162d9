"""The table of learners, by their name in `--model`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from gamepay_cli.compiled.jit import meanwhile
from gamepay_cli.evaluation.uncertainty import auc_gain
from gamepay_cli.models.encoding import Codes
from gamepay_cli.models.learners.boosting import (
    boosting_trials,
    correcting_trial,
    counting_trees,
    forest_trials,
    shallow_trial,
)
from gamepay_cli.models.learners.fm import fm_trials
from gamepay_cli.models.learners.linear import linear_trials, regression_trial
from gamepay_cli.models.learners.members import Trial
from gamepay_cli.models.learners.trees import Trees
from gamepay_cli.models.selection import Search, TrialResult
from gamepay_cli.settings import Settings

_FM = ("factors", "regularization", "learning_rate", "epochs")
_PROPAGATION = ("consistency", "propagation_rate", "rounds")
FM_WITHOUT_GRAPH = "fm_without_graph"
"""The family that shows what the graph adds. It is never blended."""
_FEWEST_ROWS = 1000
_MOST_ROWS = 40_000


@dataclass(frozen=True)
class Learner:
    """A choice of `--model`."""

    results: Callable[[Settings, Search], list[TrialResult]]
    """The best of each family that it tries."""
    takes: tuple[str, ...] = ()
    """The settings that only some learners use."""
    blends: bool = False
    """Whether its results are blended with the rules, or the one result is taken."""
    pools: bool = False
    """Whether it also learns from earlier cut-offs."""

    @property
    def propagates(self) -> bool:
        return "rounds" in self.takes


def _auto(settings: Settings, search: Search) -> list[TrialResult]:
    """A regression, trees on what it leaves over, small trees, and the paper's FM.

    Large trees are only worth their time where those on the regression found something. The FM's
    settings are searched only if a flag names one.
    """
    is_asked = settings.loss != Settings.loss or any(getattr(settings, x) is not None for x in _FM)
    codes = search.sample.codes
    machines = fm_trials(settings, codes)
    if search.graph_fields:
        blind = fm_trials(settings, codes, search.graph_fields)
        machines += [replace(trial, family=FM_WITHOUT_GRAPH) for trial in blind]
    if not is_asked:
        machines = [
            replace(x, is_optional=True) for x in machines if x.choices == machines[0].choices
        ]
    shallow = [shallow_trial(settings, codes)] if search.split.is_forward else []
    # Each of the next fits needs the one before it, so the others run beside them.
    with threadpool_limits(1):
        others = meanwhile(partial(search.best, [*shallow, *machines]))
        (regression,) = search.best([regression_trial(_expected_play(search, settings.seed))])
        (corrected,) = search.best([correcting_trial(settings, codes)], regression)
        gain = auc_gain(search.held_labels, corrected.scores, regression.scores)
        plain = boosting_trials(settings, codes)[-1:] if gain.value > 2 * gain.error else []
        return [*search.best(plain), corrected, *others(), regression]


def _expected_play(search: Search, seed: int) -> Trees | None:
    """Fit trees for the logarithm of a player's days of play in the horizon, if rows allow it.

    Each day of play is a chance to buy. Few players buy, but all play or stay away, so trees can
    learn the shape of that from tens of thousands of rows, and the rare label need only weigh it.

    They learn from rows that under-sampling left out, so they have seen no label of the sample.
    """
    is_spare = ~np.isnan(search.days_played)
    is_spare[search.split.sample] = False
    rows = np.flatnonzero(is_spare)
    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    days = search.days_played[rows]
    if len(rows) < _FEWEST_ROWS or not search.individual_fields or days.min() == days.max():
        return None
    return counting_trees(search.codes[rows], days, search.individual_fields, seed)


def _trying(
    trials: Callable[[Settings, Codes], list[Trial]], settings: Settings, search: Search
) -> list[TrialResult]:
    return search.best(trials(settings, search.sample.codes))


_fm = partial(_trying, fm_trials)

LEARNERS = {
    "auto": Learner(_auto, (*_PROPAGATION, *_FM), blends=True, pools=True),
    "lcfm": Learner(_fm, (*_PROPAGATION, *_FM)),
    "fm": Learner(_fm, _FM),
    "logistic": Learner(partial(_trying, partial(linear_trials, "logistic"))),
    "svm": Learner(partial(_trying, partial(linear_trials, "svm"))),
    "forest": Learner(partial(_trying, forest_trials)),
    "gbdt": Learner(partial(_trying, boosting_trials)),
}
