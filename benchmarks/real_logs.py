"""The judge: every real log and target at several cut-offs, beside the rules and a pooled LightGBM.

The logs are read from the folder that GAMEPAY_REAL_DATA names. Everyone of the window is scored.
"""

import argparse
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.backtests import Backtest
from benchmarks.measure import heading, table
from benchmarks.peer_models import Numbers, lightgbm_scores
from gamepay_cli import api
from gamepay_cli.engine.examples import cohort_at
from gamepay_cli.engine.features import FEATURES
from gamepay_cli.engine.question import Question
from gamepay_cli.errors import DataError
from gamepay_cli.evaluation.amounts import top_share
from gamepay_cli.job import open_job
from gamepay_cli.models.cohort import Cohort, rule_scores, without_rules
from gamepay_cli.periods import shift
from gamepay_cli.settings import Settings
from gamepay_cli.tasks.task import earlier_cutoffs

_PEER_ROWS = 80_000
_COMBAT = {
    "events": ("virtual", {"event": "product_group", "value": "gold_spend"}),
    "payments": ("in_app", {"amount": "dollar_purchase_value"}),
}


@dataclass(frozen=True)
class Case:
    log: str
    settings: Settings
    tuned_on: str
    """The cut-offs that were looked at while the method was chosen."""
    held_out: str
    """Later ones, which must stay out of all tuning."""


def _asked(target: str, window: int, horizon: int, relation: str = "coplay") -> Settings:
    return Settings(target, window=window, horizon=horizon, relation=relation, seen=window)


_SHOP = "1997-09-01 1997-12-01 1998-02-01", "1998-04-01 1998-06-01"
CASES = [
    Case("avalon", _asked("churn", 28, 28), "2020-06-24 2020-07-22", "2020-08-19 2020-09-15"),
    Case("cdnow", _asked("spend", 90, 30), *_SHOP),
    Case("cdnow", _asked("lapse", 90, 30), *_SHOP),
    Case(
        "afisha",
        _asked("spend", 90, 30),
        "2017-12-01 2018-01-01 2018-02-01 2018-03-01",
        "2018-04-01 2018-05-01",
    ),
    Case("rbtv_chat", _asked("churn", 28, 14), "2017-04-19", "2017-05-03 2017-05-17"),
    Case("travian", _asked("churn", 7, 7, "friends"), "2009-12-17", "2009-12-24"),
    Case("combat_elite", _asked("purchase", 14, 7), "2024-04-11", "2024-04-18 2024-04-25"),
]


def load(folder: Path, workspace: str) -> None:
    if folder.name != "combat_elite":
        is_shop = folder.name == "afisha"
        api.ingest(folder / "payments.parquet" if is_shop else folder, workspace=workspace)
        return
    for name, (file, columns) in _COMBAT.items():
        path, columns = folder / f"data_{file}_purchases.csv", {"time": "activity_date", **columns}
        api.ingest(path, workspace=workspace, table=name, map=columns)


def every_week(workspace: str, settings: Settings, latest: Cohort, as_of: date) -> list[Cohort]:
    """The latest cohort, and those of up to 23 weeks before it that have half of their window."""
    cohorts = [latest]
    with open_job(workspace) as job:
        question = Question(replace(job, says_notes=False), settings)
        first = shift(job.workspace.tables.span().start, min(settings.window // 2, 28))
        for day in (x for x in earlier_cutoffs(as_of, settings.horizon, False) if x >= first):
            with suppress(DataError):
                FEATURES.ensure(question.for_everyone(), day)
                cohort = cohort_at(question, day).like(latest)
                cohorts.append(replace(cohort, age=(as_of - day).days))
    return cohorts


def pooled_lightgbm(cohorts: list[Cohort], later: Cohort, horizon: int) -> Numbers:
    """It has all of gamepay's features, and is searched forward in time where the logs allow."""
    known = pl.concat([without_rules(x.features) for x in cohorts], how="diagonal_relaxed")
    labels = np.concatenate([x.labels for x in cohorts])
    ages = np.repeat([x.age for x in cohorts], [len(x.ids) for x in cohorts])

    def fitted(rows: Numbers, outcomes: Numbers, kind: str) -> Numbers:
        is_held = ages[rows] <= (7 if len(cohorts) > 8 else 0)
        is_earlier = ages[rows] >= ages[rows][is_held].max() + horizon
        sides = [np.flatnonzero(x) for x in (is_earlier, is_held)]
        is_forward = is_earlier.sum() >= is_held.sum() and labels[rows][is_held].sum() >= 50
        return lightgbm_scores(
            known[rows], outcomes, later.features, kind, sides if is_forward else None
        )

    is_rare = labels == (labels.mean() < 0.5)
    chances = np.where(is_rare & (is_rare.sum() < _PEER_ROWS / 2), 1, _PEER_ROWS / len(labels))
    rows = np.flatnonzero(np.random.default_rng(0).random(len(labels)) < chances)
    scores = fitted(rows, labels[rows], "binary")
    if later.amounts is None:
        return scores
    amounts = np.concatenate([x.amounts for x in cohorts])
    odds = scores / (1 - scores) * chances[~labels].mean() / chances[labels].mean()
    rows = np.flatnonzero(labels)
    return odds / (1 + odds) * np.exp(fitted(rows, np.log(amounts[rows]), "regression"))


def judged(workspace: str, settings: Settings, as_of: date) -> dict[str, float]:
    test = Backtest.of(Path(workspace), settings, as_of)
    now, last, horizon = test.judged, test.training[0], settings.horizon
    model = test.model()
    scores = model.score(now.features, now.graph)
    weeks = every_week(workspace, settings, last, shift(as_of, -horizon))
    ours, peer = scores["score"].to_numpy(), pooled_lightgbm(weeks, now, horizon)
    came, before = (x.labels * 1.0 if x.amounts is None else x.amounts for x in (now, last))
    promised = scores["probability"].sum() if now.amounts is None else np.exp(ours).sum()
    (low, high), rules = model.interval(scores), rule_scores(now.features)
    lcfm = model.rival_scores(model.encoding.encode(now.features), now.graph).get("lcfm")
    return {
        "gamepay": test.measure(ours).value,
        "LightGBM": test.measure(peer).value,
        "lcfm": np.nan if lcfm is None else test.measure(lcfm).value,
        "best rule": test.best_rule().value,
        "top: gamepay": top_share(came, ours),
        "top: LightGBM": top_share(came, peer),
        "top: rule": max(top_share(came, rule) for rule in rules.values()),
        "miss": abs(promised / came.sum() - 1),
        "miss: as last time": abs(before.mean() / came.mean() - 1),
        "held": float(low <= came.sum() <= high),
    }


def results(real: Path, logs: list[str]) -> Iterator[dict[str, object]]:
    for log in dict.fromkeys(case.log for case in CASES if case.log in (logs or [case.log])):
        with tempfile.TemporaryDirectory() as workspace:
            load(real / log, workspace)
            for case in (case for case in CASES if case.log == log):
                for day in f"{case.tuned_on} {case.held_out}".split():
                    found = judged(workspace, case.settings, date.fromisoformat(day))
                    named = {"set": log, "target": case.settings.target, "cut-off": day}
                    yield named | {"held out": day in case.held_out} | found


def show(title: str, rows: pl.DataFrame) -> None:
    heading(title)
    table(rows.columns, rows.with_columns(pl.col(pl.Float64).round(4).cast(pl.String)).rows())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", help="only these")
    logs = parser.parse_args().logs
    if not (real := os.environ.get("GAMEPAY_REAL_DATA")):
        return
    rows, figures = pl.DataFrame(list(results(Path(real), logs))), pl.col(pl.Float64).mean()
    show("AUC, or Gini for spend; the share that the top 1% hold; totals' misses", rows)
    for title, chosen in {"All": rows, "Held-out": rows.filter("held out")}.items():
        means = chosen.group_by("set", "target", maintain_order=True).agg(figures)
        show(f"{title} cut-offs: means", means)
        mean = means.select(figures).row(0, named=True)
        print(
            f"Lead over LightGBM {mean['gamepay'] - mean['LightGBM']:+.4f}. Totals miss by "
            f"{mean['miss'] / mean['miss: as last time']:.2f} of the rule's miss, and "
            f"{chosen['held'].sum():.0f} of {chosen.height} intervals hold."
        )


if __name__ == "__main__":
    main()
