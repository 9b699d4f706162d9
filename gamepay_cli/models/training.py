"""Fits a model: under-sample, search, blend, propagate and calibrate (Algorithm 1 and beyond)."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from gamepay_cli.errors import DataError
from gamepay_cli.evaluation.metrics import auc
from gamepay_cli.evaluation.uncertainty import auc_gain
from gamepay_cli.features.groups import is_social, needs_graph
from gamepay_cli.graph.csr import Floats, Graph
from gamepay_cli.models.amounts import Outcomes, fit_amounts
from gamepay_cli.models.calibration import Calibration, best_list_size
from gamepay_cli.models.cohort import Cohort, rule_scores, without_rules
from gamepay_cli.models.encoding import MAX_ROWS_FOR_EDGES, Codes, Encoding
from gamepay_cli.models.learners.linear import rule_trial
from gamepay_cli.models.model import Model, Rival, with_amounts
from gamepay_cli.models.propagation import propagate
from gamepay_cli.models.report import MemberShare, Propagation, TrainingReport, Validation
from gamepay_cli.models.selection import (
    Search,
    Stack,
    TrialResult,
    choose_propagation,
    choose_stack,
    held_out_scores,
    strengths_to_try,
)
from gamepay_cli.models.splits import FOLDS, Split
from gamepay_cli.models.stability import steady
from gamepay_cli.models.table import FM_WITHOUT_GRAPH, LEARNERS
from gamepay_cli.schemas import RULE_PREFIX
from gamepay_cli.settings import Settings

_SURELY_ENOUGH = 10_000
"""Rows. No player has so many."""


def fit_model(
    cohorts: Sequence[Cohort],
    settings: Settings,
    with_rivals: bool = True,
    upcoming: pl.DataFrame | None = None,
) -> tuple[Model, TrainingReport]:
    """A model, and what was chosen for it and why. The first cohort is the latest.

    `upcoming` has the features and rules of some of the players whom it is going to score.
    """
    strengths_to_try(settings)
    _require_both_classes(cohorts)
    learner, split = LEARNERS[settings.model], Split.of(cohorts, settings)
    features = pl.concat([cohort.features for cohort in cohorts], how="diagonal_relaxed")
    inputs = features if learner.blends else without_rules(features)
    encoding, moved = _encoding(inputs, split, len(cohorts[0].ids), upcoming)
    codes = encoding.encode(inputs)
    search = _search(cohorts, encoding, codes, split, with_rivals)
    results = {
        x.trial.family: x for x in (*learner.results(settings, search), *_rules(encoding, search))
    }
    members = [result for name, result in results.items() if name != FM_WITHOUT_GRAPH]
    stack = Stack([(members[0], 1.0)])
    if learner.blends:
        stack = choose_stack(members, search.held_labels, split.is_forward)
    graphs = [cohort.graph for cohort in cohorts]
    held_graphs, by_fold, _ = _held_cohorts(stack, search, graphs)
    held, base = split.is_held_out, held_out_scores(by_fold, split)
    propagation, scores = Propagation(), base
    if learner.propagates:
        propagation, scores = choose_propagation(settings, held_graphs, by_fold, split)
    blend, labels = stack.final(split), split.labels[held]
    calibration = Calibration.learn(scores, labels, split.weights[held])

    # The level needs every cut-off. A forward split has scores for all only from the last fit.
    rows, columns = np.flatnonzero(held), {"base_score": base, "score": scores}
    if split.is_forward:
        rows, final = np.flatnonzero(split.folds >= 0), blend.predict(codes)
        columns = {
            "base_score": final[rows],
            "score": _propagated(graphs, final, propagation)[rows],
        }
    weights = split.weights[rows]
    calibration, spread = calibration.levelled(
        columns["score"], split.labels[rows], weights, split.ages[rows], settings.horizon
    )
    chances, amount, log_amounts = calibration.probabilities(columns["score"]), None, None
    if given := [cohort.amounts for cohort in cohorts if cohort.amounts is not None]:
        amounts = np.where(split.labels, np.concatenate(given), 0)
        judged = Outcomes(rows, amounts[rows], chances)
        amount, log_amounts, spread = fit_amounts(codes, amounts, split, judged, settings)
    listed = best_list_size(chances, weights)
    thresholds = {
        name: float(np.sort(with_amounts(values, calibration, log_amounts))[-listed])
        for name, values in columns.items()
    }
    model = Model(
        encoding,
        blend,
        propagation.strength,
        propagation.rounds,
        calibration,
        thresholds,
        amount,
        spread,
        _rivals(results, search, graphs, settings),
    )
    rules = {name: values[held] for name, values in rule_scores(features).items()}
    validation = Validation(
        players=len(labels),
        positives=int(labels.sum()),
        auc=auc(labels, scores),
        auc_before_propagation=auc(labels, base),
        rule_auc={name: auc(labels, rule) for name, rule in rules.items()},
        beats_rules=all(auc_gain(labels, scores, rule).interval[0] > 0 for rule in rules.values()),
        sample_auc={result.trial.family: result.auc for result in members},
        is_forward=split.is_forward,
    )
    return model, TrainingReport(_member_shares(stack), propagation, validation, moved)


def _member_shares(stack: Stack) -> list[MemberShare]:
    influences = [weight * float(result.scores.std()) or 1e-12 for result, weight in stack.parts]
    return [
        MemberShare(
            result.trial.family,
            influence / sum(influences),
            result.trial.choices,
            round(float(np.median([fit.steps for fit in result.fits]))) or None,
        )
        for (result, _), influence in zip(stack.parts, influences, strict=True)
    ]


def _require_both_classes(cohorts: Sequence[Cohort]) -> None:
    """All rows of a player stay in one fold, so each label needs two players too."""
    rows = pl.concat(
        pl.DataFrame({"id": x.ids, "label": x.labels}).filter(x.is_labeled is None or x.is_labeled)
        for x in cohorts
    )
    sides = (rows.filter(label=x)["id"].head(_SURELY_ENOUGH) for x in (True, False))
    if any(len(ids) < FOLDS or ids.n_unique() < 2 for ids in sides):
        did, everyone = rows.filter("label")["id"].n_unique(), rows["id"].n_unique()
        raise DataError(
            f"Too few to learn from: {did:,} of {everyone:,} candidates did what is to be "
            f"predicted, and at least {FOLDS} who did and {FOLDS} who did not are needed. Try "
            "another --horizon, and check that all rows are loaded."
        )


def _encoding(
    features: pl.DataFrame, split: Split, latest_rows: int, upcoming: pl.DataFrame | None
) -> tuple[Encoding, list[str]]:
    """The encoding, and the columns that it leaves out because their meaning has moved."""
    rows = split.sample[:: 1 + len(split.sample) // MAX_ROWS_FOR_EDGES]
    encoding, moved = Encoding.learn(features[rows] if features.width else features), list[str]()
    if encoding.fields and upcoming is not None:
        encoding, moved = steady(encoding, features.head(latest_rows), upcoming)
    if not encoding.fields:
        raise DataError("No feature differs between the candidates, so there is nothing to learn.")
    return encoding, moved


def _search(
    cohorts: Sequence[Cohort], encoding: Encoding, codes: Codes, split: Split, with_rivals: bool
) -> Search:
    days = [
        np.full(len(c.ids), np.nan) if c.days_played is None else c.days_played for c in cohorts
    ]
    individual = [
        place for place, field in enumerate(encoding.fields) if not is_social(field.column)
    ]
    has_graph = with_rivals and cohorts[0].graph.degrees.any()
    graph = [
        n for n, field in enumerate(encoding.fields) if has_graph and needs_graph(field.column)
    ]
    return Search(codes, split, np.concatenate(days, dtype=np.float32), individual, graph)


def _rules(encoding: Encoding, search: Search) -> list[TrialResult]:
    return search.best(
        [
            rule_trial(field.column.removeprefix(RULE_PREFIX), position, search.sample.codes)
            for position, field in enumerate(encoding.fields)
            if field.column.startswith(RULE_PREFIX)
        ]
    )


def _rivals(
    results: Mapping[str, TrialResult], search: Search, graphs: Sequence[Graph], settings: Settings
) -> dict[str, Rival]:
    """The paper's method, and the same machine with no graph at all."""
    if not {"fm", FM_WITHOUT_GRAPH} <= results.keys():
        return {}
    machine, blind = (Stack([(results[name], 1.0)]) for name in ("fm", FM_WITHOUT_GRAPH))
    chosen, _ = choose_propagation(settings, *_held_cohorts(machine, search, graphs))
    return {
        "lcfm": Rival(machine.final(search.split), chosen.strength, chosen.rounds),
        FM_WITHOUT_GRAPH: Rival(blind.final(search.split)),
    }


def _held_cohorts(
    stack: Stack, search: Search, graphs: Sequence[Graph]
) -> tuple[Sequence[Graph], list[Floats], Split]:
    """The graphs of the cohorts that have held-out rows, and each fold's scores of those."""
    split, ends = search.split, np.cumsum([graph.node_count for graph in graphs])
    last = int(np.searchsorted(ends, np.flatnonzero(split.is_held_out)[-1], "right"))
    codes = search.codes[: ends[last]]
    by_fold = [stack.of_folds([fold]).predict(codes) for fold in range(split.rounds)]
    return graphs[: last + 1], by_fold, split


def _propagated(graphs: Sequence[Graph], scores: Floats, chosen: Propagation) -> Floats:
    pieces = np.split(scores, np.cumsum([graph.node_count for graph in graphs])[:-1])
    pairs = zip(graphs, pieces, strict=True)
    return np.concatenate([propagate(*pair, chosen.strength, chosen.rounds) for pair in pairs])
