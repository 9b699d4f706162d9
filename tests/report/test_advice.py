from types import SimpleNamespace

import pytest

from gamepay_cli.report.contents import Section, advice, broken_promise


def said(latest, pooled=None, periods=3, rule_precision=0.1, **facts):
    def judged(verdict):
        shares = {"model": 0.2, "most_active": rule_precision}
        methods = {k: {"top": {"10": {"precision": x, "players": 90}}} for k, x in shares.items()}
        counts = {"positives": 30, "candidates": 900}
        return {"verdict": verdict, "best_rule": "most_active", "methods": methods, **counts}

    rolling = {"backtests": [{}] * periods, "pooled": judged(pooled)} if pooled else {}
    parts = {
        "evaluation": Section("", "fresh", summary=judged(latest)),
        "rolling": Section("", "fresh", summary=rolling),
    }
    words = {"positives": "leavers", "did": "left", "is_amount": False}
    found = advice(SimpleNamespace(parts=parts, **words, **{"likeness": None} | facts))
    return f"{found.certainty}: {found.action}"


def test_the_advice_follows_the_verdicts():
    rule = "Use the simple rule “most active” for now"
    assert (
        said("beats_rules") == said("beats_rules", "beats_rules", 1) == "Fairly sure: Use the list"
    )
    assert said("beats_rules", "beats_rules") == "Sure: Use the list"
    assert said("beats_rules", "unclear") == "Not sure: Use the list"
    assert said("beats_rules", likeness="It differs.") == "Not sure: Use the list"
    assert said("too_few", "beats_rules") == "Fairly sure: Use the list"
    assert said("too_few", "too_few") == "Not sure: Do not rely on the list yet"
    assert said("unclear", "loses_to_rules") == said("loses_to_rules") == f"Fairly sure: {rule}"


def test_a_list_whose_top_is_level_with_the_rules_is_not_preferred():
    either = "Fairly sure: Use the list or the simple rule “most active”"
    assert said("beats_rules", rule_precision=0.1995) == either


@pytest.mark.parametrize(
    ("expected", "came", "is_broken"), [(674, 1139, True), (20, 28, False), (9000, 10_000, False)]
)
def test_a_promise_is_broken_if_far_off_and_not_by_luck(expected, came, is_broken):
    assert bool(broken_promise({"expected_positives": expected, "positives": came})) == is_broken
