"""The players whom a backtest judges, each with their scores, the rules' and what happened."""

from collections.abc import Sequence
from datetime import date

import polars as pl

from gamepay_cli.errors import UsageError
from gamepay_cli.periods import require_labels
from gamepay_cli.pipeline import recipes
from gamepay_cli.results import Json
from gamepay_cli.schemas import RULE_PREFIX
from gamepay_cli.settings import Settings
from gamepay_cli.targets import target_of
from gamepay_cli.workspace.workspace import Workspace


def judged_players(
    workspace: Workspace,
    settings: Settings,
    as_of: date,
    features: pl.DataFrame,
    scores: pl.DataFrame,
) -> pl.DataFrame:
    """The frame that `evaluation.standing` describes. Both are sorted by `player_id`."""
    from gamepay_cli.stages.offered import without_offers
    from gamepay_cli.stages.snapshot import load_outcomes

    ids, target = features["player_id"], target_of(settings)
    rules = target.with_rules(features).select(pl.selectors.starts_with(RULE_PREFIX))
    happened = load_outcomes(workspace, settings, as_of, ids)
    outcomes = pl.Series("outcome", happened if target.is_amount else happened > 0)
    players = pl.DataFrame([ids, outcomes, *scores.drop("player_id", "rank", strict=False), *rules])
    return without_offers(workspace, as_of, settings.horizon, players)[0]


def stored_players(workspace: Workspace, settings: Settings, as_of: date) -> pl.DataFrame:
    """`judged_players` for the scores that are stored at a cut-off."""
    from gamepay_cli.graph.numbering import positions
    from gamepay_cli.stages.snapshot import load_features

    require_labels(workspace.tables.span(), as_of, settings.horizon)
    scores = workspace.stages.require(recipes.scores(workspace, settings, as_of)).frame("scores")
    rules = target_of(settings).rules.values()
    columns = {name for rule in rules for name in rule.meta.root_names()}
    features = load_features(workspace, settings, as_of, ["player_id", *columns])
    by_id = scores[positions(features["player_id"], scores["player_id"])]
    return judged_players(workspace, settings, as_of, features, by_id)


def columns_at(workspace: Workspace, settings: Settings, as_of: date) -> dict[str, list[str]]:
    """The names of a cut-off's features, by group."""
    stored = workspace.stages.require(recipes.features(workspace, settings, as_of))
    return dict(stored.summary["columns"])


def attributes(
    workspace: Workspace, settings: Settings, as_of: date, names: Sequence[str], ids: pl.Series
) -> list[pl.Series]:
    """Some attributes or features of these candidates, as they stood at the cut-off."""
    from gamepay_cli.graph.numbering import positions
    from gamepay_cli.stages.snapshot import load_features

    groups = columns_at(workspace, settings, as_of)
    columns = [_column_named(name, groups, as_of) for name in names]
    values = load_features(workspace, settings, as_of, ["player_id", *dict.fromkeys(columns)])
    rows = positions(ids, values["player_id"])
    return [values[column].gather(rows) for column in columns]


def _column_named(name: str, groups: dict[str, list[str]], as_of: date) -> str:
    from gamepay_cli.features.groups import stored_name

    known = {column.lower(): column for group in groups.values() for column in group}
    for spelling in (stored_name(name), name, f"days_since_{name}"):
        if spelling.lower() in known:
            return known[spelling.lower()]
    raise UsageError(
        f"--by {name}: the candidates of {as_of} have no such column. Choose any feature, "
        f"such as {', '.join(groups['attributes'])}."
    )


def with_standing(evaluation: Json) -> Json:
    """A stored evaluation, with the keys that one of the first release lacks."""
    if "measure" in evaluation:
        return evaluation
    return {
        **evaluation,
        "positives": evaluation["new_payers"],
        "expected_positives": evaluation["calibration"]["expected_new_payers"],
        "auc_interval": [None, None],
        "measure": "auc",
        "compared": {x: evaluation["methods"][x]["auc"] for x in ("model", *evaluation["gains"])},
        "coverage": None,
        "audiences": [],
    }
