"""Drift and the track record, from the snapshots as they are stored, fresh or not."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date

import polars as pl

from gamepay_cli.engine.examples import load_outcomes, without_offers
from gamepay_cli.engine.features import FEATURES, reached
from gamepay_cli.engine.model import MODEL, read_model
from gamepay_cli.engine.question import Question
from gamepay_cli.engine.scores import SCORES
from gamepay_cli.errors import DataError, StageError
from gamepay_cli.evaluation.amounts import gini
from gamepay_cli.evaluation.drift import SHIFTED, FeatureDrift, ScoreDrift
from gamepay_cli.evaluation.metrics import Ranking
from gamepay_cli.features.groups import is_steady
from gamepay_cli.results import FLATTENED
from gamepay_cli.workspace.manifests import Stored

TRACKED_NIGHTS = 10
_SAMPLE = 50_000


@dataclass(frozen=True)
class DriftSince:
    as_of: date
    reference: date
    found: FeatureDrift | ScoreDrift = field(metadata=FLATTENED)


@dataclass(frozen=True)
class Drift:
    threshold: float = SHIFTED
    features: DriftSince | None = None
    scores: DriftSince | None = None


@dataclass(frozen=True)
class PastRevenue:
    gini: float
    expected_revenue: float
    actual_revenue: float


@dataclass(frozen=True)
class PastNight:
    as_of: date
    candidates: int
    counts: dict[str, float] = field(metadata=FLATTENED)
    auc: float
    top_tenth_precision: float
    top_tenth_lift: float
    money: PastRevenue | None = field(metadata=FLATTENED)
    offered: int
    """Candidates who had an offer. Their holdout counts in their place."""
    warnings: tuple[str, ...]


def drift(question: Question) -> Drift:
    """How the newest features differ from those nearest the newest model's cut-off.

    That model scores both sets, since two models' probabilities differ for the same players too.
    """
    trained, model = next(MODEL.newest_first(question), (date.min, None))
    stored = {day: output.stored for day, output in FEATURES.newest_first(question)}
    if len(stored) < 2:
        return Drift()
    newest, *others = stored
    earlier = min(others, key=lambda day: abs(day - trained))
    features = scores = None
    with suppress(StageError):  # `status` names a damaged stage in its own table.
        samples = {day: _sample(question, stored[day]) for day in (earlier, newest)}
        if min(map(len, samples.values())):
            steady = (x[[*filter(is_steady, x.columns)]] for x in samples.values())
            features = DriftSince(newest, earlier, FeatureDrift.between(*steady))
        if model and question.tables.logged_days():
            fitted, target = read_model(model), question.target
            rows = [target.with_rules(reached(question, *sample)) for sample in samples.items()]
            if min(map(len, rows)):
                found = ScoreDrift.between(*(fitted.score(x, None) for x in rows))
                scores = DriftSince(newest, earlier, found)
    return Drift(SHIFTED, features, scores)


def track_record(question: Question) -> list[PastNight]:
    """How the scores of the last nights whose horizon has passed turned out, newest first."""
    record: list[PastNight] = []
    for day, night in SCORES.newest_first(question) if question.tables.logged_days() else ():
        then = question.under(replace(question.settings, horizon=night.settings.horizon))
        if then.horizon_end(day) <= question.tables.span().end:
            with suppress(StageError, DataError):
                record.append(_outcome(then, day, night.stored.frame("scores")))
        if len(record) == TRACKED_NIGHTS:
            break
    return record


def _sample(question: Question, features: Stored) -> pl.DataFrame:
    rows = features.scan("features").filter(question.task.scored)
    count = rows.select(pl.len()).collect().item()
    return rows.drop("player_id").gather_every(1 + count // _SAMPLE).collect(engine="streaming")


def _outcome(question: Question, as_of: date, scored: pl.DataFrame) -> PastNight:
    target, outcomes = question.target, load_outcomes(question, as_of, scored["player_id"])
    scored, clean = without_offers(question, as_of, scored.with_columns(outcome=outcomes))
    happened = scored["outcome"].to_numpy()
    labels, scores = happened > 0, scored["score"].to_numpy()
    ranking = Ranking.of(labels, scores)
    top = ranking.of_top(scored.height / 10)
    expected = scored["probability"].to_numpy().sum(dtype=float)
    counts = target.counted(expected, "expected_") | target.counted(int(labels.sum()))
    money = None
    if target.label.is_amount:
        promised = scored[target.label.column].to_numpy().sum(dtype=float)
        money = PastRevenue(gini(happened, scores), promised, happened.sum())
    measures = ranking.auc, top.precision, top.lift, money
    return PastNight(as_of, scored.height, counts, *measures, clean.offered, clean.warnings)
