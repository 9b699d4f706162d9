"""The commands as functions. Each returns what its command prints with `--json`.

Keyword arguments are the command's flags, with underscores. Neither `gamepay.toml` nor the
`GAMEPAY_*` variables are read. Warnings go to the logger `gamepay`.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import date
from os import PathLike
from typing import Any

from gamepay_cli.errors import UsageError
from gamepay_cli.settings import CHAIN, DEFAULT_WORKSPACE, names_up_to
from gamepay_cli.stages import build_graph as graph_stage
from gamepay_cli.stages import evaluate as evaluate_stage
from gamepay_cli.stages import features as features_stage
from gamepay_cli.stages import ingest as ingest_stage
from gamepay_cli.stages import mobility as mobility_stage
from gamepay_cli.stages import propagate as propagate_stage
from gamepay_cli.stages import run as run_stage
from gamepay_cli.stages import train as train_stage
from gamepay_cli.stages.job import Job, open_job
from gamepay_cli.workspace.manifests import jsonable

Location = str | PathLike[str]
Day = date | str
Result = dict[str, Any]


def ingest(
    *paths: Location,
    workspace: Location = DEFAULT_WORKSPACE,
    table: str | None = None,
    map: Mapping[str, str] | None = None,
    force: bool = False,
    **file_options: Any,
) -> Result:
    """Load exports. `file_options` are the other flags of `ingest`, such as `timezone`."""
    sources = [
        ingest_stage.Source(str(path), table, dict(map or {}), **file_options) for path in paths
    ]
    return _result(lambda job: ingest_stage.run(job, sources), workspace, {"force": force})


def run(
    *paths: Location, workspace: Location = DEFAULT_WORKSPACE, retrain_days: int = 1, **flags: Any
) -> Result:
    """Load any paths, then backtest and score, skipping what is fresh."""
    sources = [ingest_stage.Source(str(path)) for path in paths]
    return _result(lambda job: run_stage.run(job, sources, retrain_days), workspace, flags)


def build_graph(workspace: Location = DEFAULT_WORKSPACE, **flags: Any) -> Result:
    """Build the weighted player graph."""
    return _result(graph_stage.run, workspace, flags)


def features(workspace: Location = DEFAULT_WORKSPACE, **flags: Any) -> Result:
    """Compute one row of features per candidate."""
    return _result(features_stage.run, workspace, flags)


def train(workspace: Location = DEFAULT_WORKSPACE, **flags: Any) -> Result:
    """Fit a model of who makes a first purchase."""
    return _result(train_stage.run, workspace, flags)


def propagate(workspace: Location = DEFAULT_WORKSPACE, **flags: Any) -> Result:
    """Score the candidates and spread the scores over the graph."""
    return _result(propagate_stage.run, workspace, flags)


def evaluate(
    workspace: Location = DEFAULT_WORKSPACE,
    *,
    compare: bool = False,
    ablate: bool = False,
    **flags: Any,
) -> Result:
    """Compare the scores with what happened."""
    return _result(lambda job: evaluate_stage.run(job, compare, ablate), workspace, flags)


def mobility(
    workspace: Location = DEFAULT_WORKSPACE,
    *,
    tasks: Sequence[str] = (),
    failover: str | None = None,
    **flags: Any,
) -> Result:
    """Find who follows whom between servers, and where players go next."""
    return _result(lambda job: mobility_stage.run(job, tasks, failover=failover), workspace, flags)


def job_at(
    workspace: Location, flags: Mapping[str, Any], write: bool
) -> AbstractContextManager[Job]:
    known = ["as_of", "force", "wait", "scheduler", *names_up_to(CHAIN[-1])]
    for name in sorted(flags.keys() - set(known)):
        raise UsageError(f"There is no setting {name}. The settings are {', '.join(known)}.")
    as_of = flags.get("as_of") and date.fromisoformat(str(flags["as_of"]))
    return open_job(str(workspace), write=write, **{**flags, "as_of": as_of})


def _result(
    stage: Callable[[Job], Result], workspace: Location, flags: Mapping[str, Any]
) -> Result:
    with job_at(workspace, flags, write=True) as job:
        return dict(jsonable(stage(job)))
