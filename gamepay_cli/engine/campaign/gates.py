"""The gates that `campaign select` must pass before it writes anything."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date

from gamepay_cli.campaigns import gates
from gamepay_cli.engine.campaign.requests import Gates
from gamepay_cli.engine.evaluation import EVALUATION, shipped_model
from gamepay_cli.engine.model import MODEL
from gamepay_cli.engine.question import Question
from gamepay_cli.engine.studies import ROLLING
from gamepay_cli.engine.uplift import UpliftSummary
from gamepay_cli.errors import GateError
from gamepay_cli.evaluation.performance import Verdict
from gamepay_cli.evaluation.uncertainty import Interval
from gamepay_cli.named_flags import refuse_unused
from gamepay_cli.periods import today
from gamepay_cli.progress import log
from gamepay_cli.results import FLATTENED
from gamepay_cli.tasks.targets import Target
from gamepay_cli.workspace.tables import Tables


@dataclass(frozen=True)
class RankingBacktest:
    """How a model of an outcome did beside the simple rules."""

    measure: str
    auc: float | None
    compared: dict[str, float]
    """The measure of the model and of each rule."""
    verdict: Verdict = field(metadata=FLATTENED)


@dataclass(frozen=True)
class UpliftBacktest:
    qini: float
    qini_interval: Interval
    differences_shown: bool
    verdict: str
    verdict_text: str
    does_harm: bool


@dataclass(frozen=True)
class Backtest:
    """What a list's model was judged by. With neither kind, it has no fresh backtest."""

    as_of: date
    note: str | None = None
    ranking: RankingBacktest | None = field(default=None, metadata=FLATTENED)
    uplift: UpliftBacktest | None = field(default=None, metadata=FLATTENED)


def check_data(
    limits: Gates, tables: Tables, outcome: Target, as_of: date, is_named: bool
) -> dict[str, str | None]:
    """A cut-off that the user named stands in for today's date."""
    end = tables.span().end
    logged = min(as_of, end)
    volumes = (
        gates.low_volume(table, tables.rows_per_day(table), logged, limits.min_volume)
        for table in ("events", "matches")
    )
    payments = tables.rows_per_day("payments")
    counts_payments = any(table == "payments" for table, _ in outcome.labeled_by)
    if not counts_payments:
        refuse_unused(["max_payment_gap"], f"on {outcome.name}, which counts no payments")
    stopped = gates.payments_stopped(payments, logged, limits.max_payment_gap)
    return {
        "stale": gates.stale(end, as_of if is_named else today(), limits.max_age),
        "volume": next(filter(None, volumes), None),
        "payments": stopped if counts_payments and (payments or outcome.is_wanted) else None,
    }


def check_model(limits: Gates, backtest: Backtest) -> dict[str, str | None]:
    return {"backtest": _backtest_fault(limits, backtest)}


def _backtest_fault(limits: Gates, backtest: Backtest) -> str | None:
    if backtest.uplift:
        refuse_unused(["min_auc_gain"], "on an uplift, which has no AUC")
        return _uplift_fault(backtest.uplift)
    if not (judged := backtest.ranking):
        why = f" {backtest.note}" if backtest.note else ""
        return f"The model has no fresh backtest.{why} Run `gamepay run --as-of {backtest.as_of}`."
    if not (rule := judged.verdict.best_rule):
        return (
            "The backtest has too little to know whether the model beats a simple rule. "
            f"{judged.verdict.verdict_text}"
        )
    if backtest.note:
        log.info("%s", backtest.note)
    values, measure = judged.compared, "Gini" if judged.measure == "gini" else "AUC"
    return gates.lost_backtest(values["model"], values[rule], rule, limits.min_auc_gain, measure)


def enforce(limits: Gates, faults: Mapping[str, str | None]) -> dict[str, str]:
    """Each gate's outcome, or an error that gives every reason at once.

    The gate of the opt-outs is waived by its name alone.
    """
    found = {gate: fault for gate, fault in faults.items() if fault}
    waived = {*limits.waive, *(found.keys() - {"exclude"} if "all" in limits.waive else ())}
    failed = [gate for gate in found if gate not in waived]
    if failed:
        reasons = "".join(f"\n- {found[gate]}" for gate in failed)
        flags = " ".join(f"--waive {gate}" for gate in failed)
        raise GateError(f"No list was written.{reasons}\nTo go ahead anyway, add {flags}.")
    for fault in found.values():
        log.warning("Waived. %s", fault.partition(". ")[0].rstrip(".") + ".")
    return {gate: "waived" if gate in found else "passed" for gate in faults}


def uplift_backtest(model: UpliftSummary, is_wanted: bool) -> Backtest:
    judged = model.judgement
    harms = (
        x.effect_interval[1] < 0 if is_wanted else x.effect_interval[0] > 0 for x in judged.offers
    )
    found = UpliftBacktest(
        qini=judged.qini,
        qini_interval=judged.qini_interval,
        differences_shown=judged.differences_shown,
        verdict=judged.verdict,
        verdict_text=judged.verdict_text,
        does_harm=all(harms),
    )
    return Backtest(model.as_of, uplift=found)


def _uplift_fault(backtest: UpliftBacktest) -> str | None:
    """A ranking that falls back to the outcome's score is still the best that is known."""
    if backtest.verdict == "too_few":
        return backtest.verdict_text
    if backtest.does_harm and not backtest.differences_shown:
        return "The offer did harm in its test, and no players were found whom it helps."
    if backtest.verdict != "beats_rules":
        log.info("%s", backtest.verdict_text)
    return None


def find_backtest(question: Question, as_of: date) -> Backtest:
    """The evaluation on the labels that the cut-off's model then learnt from, if it is fresh.

    One that judged a model with other settings says nothing of this one. Where it has too few
    positives, fresh rolling backtests stand in for it.
    """
    scored = question.horizon_end(MODEL.behind(question, as_of)[1])
    day = question.calendar(scored).backtest_cutoff()
    shipped = shipped_model(question, day, as_of)
    found = Backtest(day, (shipped.note or None) if shipped else None)
    single = EVALUATION.usable(question, day)
    if not single or (shipped and shipped.other_settings):
        return found
    judged, day = single.summary.backtest.performance, single.summary.as_of
    if judged.verdict.verdict == "too_few" and (rolling := ROLLING.usable(question, day)):
        judged = rolling.summary.pooled
    ranking = RankingBacktest(judged.measure, judged.auc, dict(judged.compared), judged.verdict)
    return replace(found, as_of=day, ranking=ranking)
