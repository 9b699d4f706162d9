"""The scores that `mobility --task health` adds up by server."""

from datetime import date

import polars as pl

from gamepay_cli.evaluation.revenue_at_risk import players_at_risk
from gamepay_cli.pipeline import recipes
from gamepay_cli.pipeline.inheritance import targets_run
from gamepay_cli.workspace.manifests import Stored
from gamepay_cli.workspace.workspace import Workspace

_COLUMNS = {
    "churn": ("churn_at_risk", "probability"),
    "spend": ("expected_revenue", "expected_spend"),
}
"""For a target, the column of `health` and the one of the scores that it sums."""


def usable_scores(workspace: Workspace, as_of: date | None) -> dict[str, Stored]:
    """By target, those of the cut-off or else of the end of the logs, unless they are stale."""
    found = {}
    for settings in targets_run(workspace):
        if settings.target in _COLUMNS and not settings.newcomers:
            recipe = recipes.scores(workspace, settings, as_of or workspace.tables.span().end)
            if stored := workspace.stages.state(recipe).usable:
                found[settings.target] = stored
    return found


def at_risk(workspace: Workspace, as_of: date | None) -> dict[str, pl.DataFrame]:
    """For each column of `health`, the `amount` of each `player_id`."""
    scores = {name: x.frame("scores") for name, x in usable_scores(workspace, as_of).items()}
    amounts = {
        name: scores[target].select("player_id", amount=column)
        for target, (name, column) in _COLUMNS.items()
        if target in scores
    }
    if len(scores) == len(_COLUMNS):
        amounts["revenue_at_risk"] = players_at_risk(**scores).select("player_id", amount="at_risk")
    return amounts
