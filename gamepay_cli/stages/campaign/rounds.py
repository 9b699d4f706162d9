"""A campaign as it is stored: a round for each night's selection, or one for an import.

`campaigns/NAME/ROUND/members.parquet` has a row for each player and group.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from gamepay_cli.errors import StageError, UsageError, did_you_mean
from gamepay_cli.settings import FIRST_PURCHASE
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.campaigns import IMPORTED, NAME, campaign_names
from gamepay_cli.workspace.contacts import add_contacts
from gamepay_cli.workspace.manifests import Recipe, Stored
from gamepay_cli.workspace.workspace import Workspace

MEMBER_COLUMNS = ["player_id", "group", "held_out", "unit", "start"]
_OF_THE_LIST = ("rank", "reasons", "as_of", "model")


def find_rounds(workspace: Workspace, name: str) -> list[Stored]:
    """A campaign's rounds, oldest first; none if the name is free."""
    if not NAME.fullmatch(name):
        raise UsageError(
            f"{name[:80]!r} cannot name a campaign. Use up to 64 letters, digits, dots, dashes and "
            "underscores, starting with a letter or digit, such as spring-2025."
        )
    for other in campaign_names(workspace):
        if other != name and other.casefold() == name.casefold():
            raise UsageError(f"There is a campaign {other}. Write it so, or choose another name.")
    rounds = [*workspace.dates(layout.campaign(name)), IMPORTED]
    return [x for round_ in rounds if (x := workspace.stages.find(layout.members(name, round_)))]


def require_rounds(workspace: Workspace, name: str) -> list[Stored]:
    rounds = find_rounds(workspace, name)
    if not rounds:
        hint = did_you_mean(name, campaign_names(workspace))
        raise StageError(
            f"{workspace.storage.address} has no campaign {name}.{hint} Start one with "
            f"`gamepay campaign select {name} --top N` or `gamepay campaign import {name} FILE`."
        )
    return rounds


def is_imported(round_: Stored) -> bool:
    return layout.round_of(round_.recipe.name)[1] == IMPORTED


def read_members(rounds: Sequence[Stored]) -> pl.DataFrame:
    """`MEMBER_COLUMNS`, and what else a selection recorded of the score and the draw."""
    frames = (x.frame("members").drop(_OF_THE_LIST, strict=False) for x in rounds)
    return pl.concat(frames, how="diagonal_relaxed")


def outcome_of(rounds: Sequence[Stored]) -> str:
    """The target that the campaign was meant to change."""
    return str(rounds[-1].recipe.settings.get("outcome", FIRST_PURCHASE))


def scored_for(round_: Stored) -> tuple[str, int] | None:
    """The target and horizon whose own model gave the members' `probability`, if any did."""
    settings = round_.recipe.settings
    if is_imported(round_) or not settings.get("by_outcome_model", True):
        return None
    return outcome_of([round_]), settings["horizon"]


def digest(rows: pl.DataFrame) -> str:
    return hashlib.sha256(rows.write_csv().encode()).hexdigest()[:16]


def save_round(
    workspace: Workspace, recipe: Recipe, summary: Mapping[str, Any], members: pl.DataFrame
) -> Stored:
    """Store a round with its rows of the contact log. A readout of a replaced round goes."""
    campaign, _ = layout.round_of(recipe.name)
    contacts = members.with_columns(campaign=pl.lit(campaign), day=pl.col("start").dt.date())
    with workspace.transaction() as changes:
        add_contacts(workspace, changes, contacts)
        if workspace.storage.exists(layout.manifest(recipe.name)):
            workspace.stages.remove(changes, layout.readout(campaign))
        return workspace.stages.save(changes, recipe, summary, {"members": members})


def count_members(members: pl.DataFrame) -> dict[str, Any]:
    players = members.unique("player_id")
    held_out = int(players["held_out"].sum())
    return {
        "selected": players.height,
        "listed": players.height - held_out,
        "held_out": held_out,
        "units": players["unit"].n_unique(),
        "groups": dict(members["group"].value_counts().sort("group").iter_rows()),
    }
