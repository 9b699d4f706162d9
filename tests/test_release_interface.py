"""A program written against the last release keeps working.

`data/interface_v2.json` is what `interface.py` printed under 2.0.0, and is never regenerated.
Today's code may offer more, but nothing less than what the changelog retires.
"""

import json
import re
from pathlib import Path

import pytest

from tests import interface

RELEASE = json.loads((Path(__file__).parent / "data/interface_v2.json").read_text())
RETIRED = [
    r"train --target spend: .*\.validation\.new_payers",
    r"campaign select .*\.backtest\.prior_auc",
    r"(run|train): (--)?negatives.*",
    r"(run|features|observe): (--)?hole.communities.*",
]
"""Patterns of what has gone. CHANGELOG.md has the upgrade step of each."""


def missing(part, facts):
    today = interface.grouped(facts)
    gone = (
        f"{subject}: {detail}"
        for subject, details in RELEASE[part].items()
        for detail in details
        if detail not in today.get(subject, ())
    )
    return [fact for fact in gone if not re.fullmatch("|".join(RETIRED), fact)]


def test_every_command_flag_choice_and_variable_is_still_there():
    assert missing("flags", interface.facts_of_flags()) == []


def test_every_default_is_the_same():
    assert missing("defaults", interface.facts_of_defaults()) == []


def test_every_function_keeps_its_arguments_places_and_defaults():
    assert missing("api", interface.facts_of_api()) == []


def test_every_function_still_takes_its_keywords():
    keywords = {keyword for taken in RELEASE["keywords"].values() for keyword in taken}
    assert missing("keywords", interface.facts_of_keywords(keywords)) == []


@pytest.mark.parametrize(
    "tour",
    [
        *("chain", "designs"),
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("targets", "uplift", "studies")),
    ],
)
def test_every_json_key_and_stage_column_is_still_there(gamepay, tour):
    assert missing(tour, interface.facts_of_tour(tour)) == []
