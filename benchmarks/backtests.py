"""One backtest's candidates, so that gamepay's model and its peers learn from the same rows."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.peer_models import Numbers, lightgbm_scores, lightgbm_spend
from gamepay_cli import api
from gamepay_cli.engine.examples import cohort_at, training_set
from gamepay_cli.engine.question import Question
from gamepay_cli.evaluation.amounts import gini_statistic
from gamepay_cli.evaluation.uncertainty import Statistic, auc_statistic
from gamepay_cli.features.groups import needs_graph
from gamepay_cli.job import open_job
from gamepay_cli.models.cohort import Cohort, rule_scores, without_rules
from gamepay_cli.models.model import Model
from gamepay_cli.models.training import fit_model
from gamepay_cli.periods import shift
from gamepay_cli.settings import Settings


@dataclass(frozen=True)
class Backtest:
    settings: Settings
    training: list[Cohort]
    """From a horizon before the judged cut-off, and any earlier ones that `auto` pools."""
    judged: Cohort

    @classmethod
    def of(cls, workspace: Path, settings: Settings, as_of: date | None = None) -> "Backtest":
        with open_job(str(workspace)) as job:
            as_of = as_of or shift(job.workspace.tables.span().end, -settings.horizon)
            training = training_set(
                Question(job, settings), shift(as_of, -settings.horizon)
            ).cohorts
            return cls(settings, training, cohort_at(Question(job, settings), as_of))

    def only(self, keeps: Callable[[str], bool]) -> "Backtest":
        names = list(filter(keeps, self.training[0].features.columns))
        return replace(self, training=[cohort.with_columns(names) for cohort in self.training])

    def without_graph(self) -> "Backtest":
        own = self.only(lambda name: not needs_graph(name))
        return replace(own, settings=replace(self.settings, rounds=0))

    def model(self) -> Model:
        return fit_model(self.training, self.settings, upcoming=self.judged.features)[0]

    def auto(self) -> pl.DataFrame:
        return self.model().score(self.judged.features, self.judged.graph)

    def lightgbm(self) -> Numbers:
        """It gets every row, with no under-sampling."""
        tables = (without_rules(cohort.features) for cohort in self.training)
        known, later = pl.concat(tables, how="diagonal_relaxed"), self.judged.features
        if self.judged.amounts is None:
            return lightgbm_scores(known, np.concatenate([x.labels for x in self.training]), later)
        return lightgbm_spend(known, np.concatenate([x.amounts for x in self.training]), later)

    def best_rule(self) -> Statistic:
        """Chosen with hindsight."""
        rules = rule_scores(self.judged.features).values()
        return max(map(self.measure, rules), key=lambda found: found.value)

    def measure(self, scores: Numbers | pl.Series) -> Statistic:
        """AUC, or for an amount the normalised Gini."""
        if self.judged.amounts is None:
            return auc_statistic(self.judged.labels, np.asarray(scores))
        return gini_statistic(self.judged.amounts, np.asarray(scores))


@contextmanager
def loaded(source: Path | Mapping[str, pl.DataFrame]) -> Iterator[Path]:
    """A temporary workspace with a folder's files, or some tables, in it."""
    with tempfile.TemporaryDirectory() as scratch:
        if not isinstance(source, Path):
            for name, rows in source.items():
                rows.write_parquet(Path(scratch, f"{name}.parquet"))
        paths = [source] if isinstance(source, Path) else sorted(Path(scratch).iterdir())
        api.ingest(*paths, workspace=Path(scratch, "workspace"))
        yield Path(scratch, "workspace")


def shown(found: Statistic, sign: str = "") -> str:
    """With its standard error."""
    return f"{found.value:{sign}.4f} ± {found.estimate().error:.4f}"


def mean_of(games: list[Statistic]) -> Statistic:
    return Statistic.mean_of(games, [1] * len(games))
