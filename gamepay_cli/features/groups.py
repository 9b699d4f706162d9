"""The feature table: the blocks' columns put together, and their declarations by name."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, get_args

import polars as pl

from gamepay_cli.features.block import Block, Column, Group, PlayerProfile
from gamepay_cli.features.blocks import BLOCKS
from gamepay_cli.features.blocks.network import HOP_PREFIXES, POSITION, SOCIAL_EFFECTS
from gamepay_cli.features.blocks.play import ATTRIBUTES, EVENTS
from gamepay_cli.features.blocks.ties import FRIENDS, GUILDS

if TYPE_CHECKING:
    from gamepay_cli.features.game import Game

GROUPS: tuple[Group, ...] = get_args(Group)
PAPERS_GROUPS = GROUPS[:3]
_DECLARED = {column.name: (block, column) for block in BLOCKS for column in block.columns}
_WORDING = {theme: words for block in BLOCKS for theme, words in block.wording.items()}


@cache
def declared(name: str) -> tuple[Block, Column]:
    """A column's block and declaration. Its own name comes first, and then its longest prefix."""
    if name in _DECLARED:
        return _DECLARED[name]
    prefix = next(name[:end] for end in range(len(name), -1, -1) if f"{name[:end]}*" in _DECLARED)
    block, column = _DECLARED[f"{prefix}*"]
    return block, replace(column, name=name, theme=column.theme.replace("*", name[len(prefix) :]))


def in_groups(names: Iterable[str], *groups: str) -> list[str]:
    return [name for name in names if name != "player_id" and declared(name)[1].group in groups]


def theme_of(name: str) -> str:
    return declared(name)[1].theme


def is_steady(name: str) -> bool:
    return declared(name)[1].is_steady


def is_social(name: str) -> bool:
    """Whether a column tells of other players, or of the ties to them."""
    return declared(name)[1].group in ("social", "neighbors")


def needs_graph(name: str) -> bool:
    """The same, or of the player's own place in the graph, which the paper calls an attribute."""
    return is_social(name) or declared(name)[0] in (POSITION, FRIENDS, GUILDS)


def phrase(theme: str, player: PlayerProfile) -> str | None:
    """What a theme says of a player, if anything."""
    kind, has_subject, subject = theme.partition(":")
    return _WORDING[f"{kind}:*" if has_subject else kind](replace(player, subject=subject))


def stored_name(name: str, block: Block = ATTRIBUTES) -> str:
    """A column's name, prefixed if it would clash with another block's or read as a pattern."""
    clashes = declared(name)[0] is not block or name == "new_payer" or name.startswith(("*", "^"))
    return f"player_{name}" if clashes else name


def made_from(name: str) -> set[str]:
    """Every column that carries an attribute or a feature of this name."""
    derived = (f"{prefix}{name}" for prefix in ("days_since_", *HOP_PREFIXES))
    return {name, stored_name(name), *derived}


def ablations(names: Iterable[str]) -> dict[str, dict[str, frozenset[str]]]:
    """The feature sets of Figure 5 (`groups`) and of Table 3 (`added` and `removed`)."""
    everything = frozenset(names)
    group = {name: frozenset(in_groups(everything, name)) for name in GROUPS}
    paper = everything.difference(*(group[name] for name in GROUPS if name not in PAPERS_GROUPS))
    individual = paper - group["social"]
    # Structural diversity shares the count of paying neighbours with social influence.
    only = {
        effect: frozenset(columns[-1:] if effect == "structural diversity" else columns)
        for effect, columns in SOCIAL_EFFECTS.items()
    }
    return {
        "groups": {
            "the paper's features": paper,
            **{f"without {name}": paper - group[name] for name in PAPERS_GROUPS},
            "with neighbor features": paper | group["neighbors"],
            "with every feature": everything,
        },
        "added": {
            "attributes and behavior": individual,
            **{
                f"with {effect}": individual.union(columns)
                for effect, columns in SOCIAL_EFFECTS.items()
            },
        },
        "removed": {
            "the paper's features": paper,
            **{f"without {effect}": paper - columns for effect, columns in only.items()},
        },
    }


def feature_table(game: "Game") -> pl.DataFrame:
    """The features of everyone who played or purchased in the window. It uses the game up."""
    blocks = [block for block in BLOCKS if not (game.is_brief and block.is_graph_wide)]
    # The position may still be in the making on another thread, and the events may be compressed.
    in_turn = sorted(blocks, key=lambda block: block in (POSITION, EVENTS))

    def compute(needs: str | None) -> None:
        for block in in_turn:
            if block.needs == needs:
                if block is EVENTS:
                    game.release_habits()
                game.columns_of(block.compute)

    compute("graph")
    game.release_graph()
    compute("tables")
    game.release_tables()
    compute(None)
    columns = {
        stored_name(name, block): column
        for block in blocks
        for name, column in game.columns_of(block.compute).items()
    }
    order = [name for group in GROUPS for name in in_groups(columns, group)]
    return pl.DataFrame({"player_id": game.ids, **{name: columns[name] for name in order}})
