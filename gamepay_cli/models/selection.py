"""Model selection on held-out rows: the search, the stack and the propagation."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice, product
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from gamepay_cli.compiled.jit import thread_count
from gamepay_cli.errors import UsageError
from gamepay_cli.evaluation.metrics import Labels, auc
from gamepay_cli.evaluation.uncertainty import auc_gain
from gamepay_cli.graph.csr import Floats, Graph
from gamepay_cli.models.calibration import rising_logistic
from gamepay_cli.models.cohort import FEW_POSITIVES
from gamepay_cli.models.encoding import Codes
from gamepay_cli.models.learners.fm import DivergenceError
from gamepay_cli.models.learners.members import Examples, Fitted, Trial
from gamepay_cli.models.model import Blend
from gamepay_cli.models.propagation import propagation_rounds
from gamepay_cli.models.report import Propagation
from gamepay_cli.models.splits import Split
from gamepay_cli.progress import track
from gamepay_cli.settings import Settings

T = TypeVar("T")
_STRENGTHS = (0.03, 0.1, 0.3)
_RATES = (0.1, 0.3, 1.0)
_MAX_ROUNDS = 4
_STEADY = ("logistic+gbdt", "shallow_gbdt")


@dataclass(frozen=True)
class TrialResult:
    """A trial's fit for each held-out fold, and their scores for the sample's held-out rows."""

    trial: Trial
    fits: list[Fitted]
    scores: Floats
    auc: float
    refit: Fitted | None = None
    """To all rows, after a forward split."""


@dataclass(frozen=True)
class Search:
    """Fits trials on every fold, and keeps the best."""

    codes: Codes
    """Of all rows."""
    split: Split
    days_played: Floats
    """Each row's days of play in the horizon, or NaN."""
    individual_fields: list[int]
    """The fields that tell of a player's own play."""
    graph_fields: list[int]
    """Those that need the graph."""

    @cached_property
    def sample(self) -> Examples:
        return Examples(self.codes, self.split.labels).take(self.split.sample)

    @property
    def held_labels(self) -> Labels:
        return self.sample.labels[self._is_held_out]

    @property
    def _is_held_out(self) -> NDArray[np.bool_]:
        return self.split.is_held_out[self.split.sample]

    def best(self, trials: Sequence[Trial], start: TrialResult | None = None) -> list[TrialResult]:
        """The best trial of each family. They are handed the fits of `start` to correct.

        A trial that diverges drops out, and it is an error only when its whole family does.
        """
        folds, rounds = self.split.folds[self.split.sample], range(self.split.rounds)

        def fit(task: tuple[Trial, int]) -> tuple[Fitted, Floats] | DivergenceError:
            trial, fold = task
            train = self.sample.take(self.split.is_learnt_from(self.split.sample, fold))
            held = self.sample.take(folds == fold)
            try:
                fitted = trial.fit(replace(train, start=start.fits[fold] if start else None), held)
            except DivergenceError as failure:
                return failure
            return fitted, fitted.predict(held.codes)

        done = iter(on_all_threads(fit, list(product(trials, rounds))))
        best: dict[str, TrialResult] = {}
        failures: dict[str, DivergenceError] = {}
        for trial in trials:
            fits, scores = [], np.zeros(len(folds), np.float32)
            for fold, outcome in zip(rounds, done, strict=False):
                if isinstance(outcome, DivergenceError):
                    failures |= {} if trial.is_optional else {trial.family: outcome}
                else:
                    fits.append(outcome[0])
                    scores[folds == fold] = outcome[1]
            if len(fits) == len(rounds):
                held = scores[self._is_held_out]
                result = TrialResult(trial, fits, held, auc(self.held_labels, held))
                if result.auc >= best.setdefault(trial.family, result).auc:
                    best[trial.family] = result
        for family in failures.keys() - best.keys():
            raise failures[family]
        if not self.split.is_forward:
            return list(best.values())

        def refit(result: TrialResult) -> TrialResult:
            (fitted,) = result.fits
            rows = replace(self.sample, start=start.refit if start else None, steps=fitted.steps)
            with suppress(DivergenceError):
                fitted = result.trial.fit(rows, rows.take(np.arange(0)))
            return replace(result, refit=fitted)

        return on_all_threads(refit, list(best.values()))


def on_all_threads(fit: Callable[[Any], T], tasks: Sequence[Any]) -> list[T]:
    """Run fits side by side. Each keeps to one thread, so any thread count gives the same."""
    with threadpool_limits(1), ThreadPoolExecutor(thread_count()) as pool:
        return list(track(pool.map(fit, tasks), "Fits", len(tasks)))


@dataclass(frozen=True)
class Stack:
    """Stacked generalisation: weights for some trials' results, fitted on their held-out scores."""

    parts: Sequence[tuple[TrialResult, float]]
    bias: float = 0.0

    @property
    def scores(self) -> Floats:
        return np.asarray(sum(weight * result.scores for result, weight in self.parts), np.float32)

    def of_folds(self, folds: Sequence[int]) -> Blend:
        """The mean of the models that were fitted with each of these folds held out."""
        weighted = [
            (member, share * weight / len(folds))
            for result, weight in self.parts
            for fold in folds
            for member, share in result.fits[fold].parts
        ]
        return Blend.of(weighted, self.bias)

    def final(self, split: Split) -> Blend:
        """The model that has learnt from every row."""
        if not split.is_forward:
            return self.of_folds(range(split.rounds))
        refits = ((result.refit or result.fits[0], weight) for result, weight in self.parts)
        parts = [(member, share * weight) for fit, weight in refits for member, share in fit.parts]
        return Blend.of(parts, self.bias)


def choose_stack(results: Sequence[TrialResult], labels: Labels, is_forward: bool) -> Stack:
    """Choose what goes into a blend, preferring the simple while the evidence is thin.

    The steps are the best rule, the rules with logistic regression, and a blend of everything.
    Where positives are few, a step up must gain more than twice its standard error: stopping,
    searching and weighting all look at these same players, which flatters the larger model.

    A forward split judges one stretch of days, with luck of its own. So there a step is taken
    unless it clearly loses, and half of the blend is an even mean that no luck can move.
    """
    rules = [result for result in results if result.trial.is_rule]
    linear = [result for result in results if result.trial.family == "logistic"]
    ladder = [_stacked(members, labels) for members in ([*rules, *linear], results)]
    if is_forward:
        ladder[-1] = _evened(ladder[-1], [x for x in results if x.trial.family in _STEADY])
    if rules:
        ladder.insert(0, Stack([(max(rules, key=lambda result: result.auc), 1.0)]))
    margin = -2 if is_forward else 2 * float(labels.sum() < FEW_POSITIVES)
    chosen = ladder[0]
    for stack in ladder[1:]:
        gain = auc_gain(labels, stack.scores, chosen.scores)
        if gain.value > margin * gain.error:
            chosen = stack
    return chosen


def _evened(stack: Stack, steady: Sequence[TrialResult]) -> Stack:
    weights = {result.trial.family: weight / 2 for result, weight in stack.parts}
    for result in steady:
        weights[result.trial.family] = weights.get(result.trial.family, 0) + 0.5 / len(steady)
    results = {x.trial.family: x for x in (*(result for result, _ in stack.parts), *steady)}
    return Stack([(results[name], weight) for name, weight in weights.items()], stack.bias / 2)


def _stacked(results: Sequence[TrialResult], labels: NDArray[np.bool_]) -> Stack:
    """Members that rank alike could trade weights at random, so a penalty evens them out."""
    scores = np.array([result.scores for result in results])
    weights, bias = rising_logistic(scores, labels, penalty=min(10, labels.sum() / 50))
    parts = [(r, float(weight)) for r, weight in zip(results, weights, strict=True) if weight > 0]
    return Stack(parts or [(results[0], 1.0)], bias)


def choose_propagation(
    settings: Settings, graphs: Sequence[Graph], by_fold: Sequence[Floats], split: Split
) -> tuple[Propagation, Floats]:
    """Choose how far to propagate, if at all. Returns that, and the held-out scores after it.

    `by_fold[f]` holds every row's score from the model that never saw fold f, so a held-out
    player's label cannot come back to them through a neighbour's score.
    """
    labels = split.labels[split.is_held_out]
    unpropagated = held_out_scores(by_fold, split)
    plain, tried = auc(labels, unpropagated), dict[Propagation, tuple[float, Floats]]()
    for mu, gamma in strengths_to_try(settings):
        reached = plain
        for rounds, scores in _rounds_to_try(settings, mu * gamma, graphs, by_fold, split):
            tried[Propagation(mu, gamma, rounds)] = (found := auc(labels, scores)), scores
            if found <= reached:
                break
            reached = found
        if reached == plain:  # Where a weak pull does harm, a stronger one does more.
            break
    best = max(tried, key=lambda propagation: tried[propagation][0])
    is_fixed = settings.rounds is not None and None not in (
        settings.consistency,
        settings.propagation_rate,
    )
    found, scores = tried[best]
    if is_fixed or (found > plain and found - plain > auc_gain(labels, scores, unpropagated).error):
        return best, scores
    # Of the ways to do nothing, take one that keeps what the user fixed.
    fixed = settings.consistency or 0.0, settings.propagation_rate or 0.0, settings.rounds or 0
    return Propagation(*fixed), unpropagated


def strengths_to_try(settings: Settings) -> list[tuple[float, float]]:
    """Pairs of μ and γ. Eq. 9 depends only on their product, which may not pass 1."""
    mu, gamma = settings.consistency, settings.propagation_rate
    if mu is not None and gamma is not None:
        if mu * gamma > 1:
            raise UsageError("--consistency times --propagation-rate must not be more than 1.")
        return [(mu, gamma)]
    if mu is not None:
        return [(mu, rate / max(mu, 1)) for rate in _RATES]
    gamma = 1.0 if gamma is None else gamma
    return [(strength / gamma if gamma else 0.0, gamma) for strength in _STRENGTHS]


def held_out_scores(by_fold: Sequence[Floats], split: Split) -> Floats:
    """Each held-out row's score from the model that did not see it."""
    rows: NDArray[np.int64] = np.flatnonzero(split.is_held_out)
    return np.choose(split.folds[rows], [scores[rows] for scores in by_fold])


def _rounds_to_try(
    settings: Settings,
    strength: float,
    graphs: Sequence[Graph],
    by_fold: Sequence[Floats],
    split: Split,
) -> Iterator[tuple[int, Floats]]:
    first, last = (1, _MAX_ROUNDS) if settings.rounds is None else (settings.rounds,) * 2
    later = zip(*(_rounds(graphs, scores, strength) for scores in by_fold), strict=True)
    for rounds, scores in islice(enumerate(chain([by_fold], later)), first, last + 1):
        yield rounds, held_out_scores(scores, split)


def _rounds(graphs: Sequence[Graph], scores: Floats, strength: float) -> Iterator[Floats]:
    """Round after round over each cohort's own graph."""
    pieces = np.split(scores, np.cumsum([graph.node_count for graph in graphs])[:-1])
    each = (propagation_rounds(g, piece, strength) for g, piece in zip(graphs, pieces, strict=True))
    return map(np.concatenate, zip(*each, strict=True))
