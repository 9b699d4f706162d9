"""What a report is made from, and the advice that it gives on each list."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import le
from typing import Any

import polars as pl

from gamepay_cli.plurals import several
from gamepay_cli.results import Json

_CLEAR = ("beats_rules", "loses_to_rules")
_FAR_OFF = 0.2
_COMMON = 0.2


@dataclass(frozen=True)
class Section:
    """One stage's results. It is false when there are none to show."""

    command: str
    """What makes it, or makes it fresh."""
    status: str = "missing"
    """`fresh`, `stale`, `damaged`, `missing`, or `older`: right, but newer logs have come since."""
    why: str = ""
    summary: Mapping[str, Any] = field(default_factory=dict)
    frames: Mapping[str, pl.DataFrame] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.summary) and not self.summary.get("skipped")


@dataclass(frozen=True)
class TargetList:
    """One target's stages, and the words for it."""

    title: str
    flags: str
    """Those that name it on the command line, each after a space."""
    question: str
    audience: str
    positives: str
    did: str
    is_amount: bool
    horizon: int
    parts: Mapping[str, Section]
    """By stage: model, scores, evaluation, rolling, comparison and ablation."""
    expected: float | None
    """Positives, or revenue, by the newest scores."""
    likeness: str | None
    """How the newest scores' model differs from the tested one."""


@dataclass(frozen=True)
class UpliftList:
    """What was learnt from one campaign about one outcome."""

    campaign: str
    flags: str
    gained: str
    """What the studio gains, such as "fewer leavers"."""
    unit: str
    """What is counted, such as "leavers"."""
    is_amount: bool
    parts: Mapping[str, Section]
    """By stage: model and scores."""


@dataclass(frozen=True)
class Contents:
    tables: list[dict[str, Any]]
    """The name, rows, and first and last day of each table that was loaded."""
    prediction: Mapping[str, Section]
    """The graph and the observations."""
    lists: list[TargetList]
    """The page opens with the first."""
    at_risk: Section | None
    mobility: Mapping[str, Section]
    campaigns: Mapping[str, Section]
    uplifts: list[UpliftList] = field(default_factory=list)
    money: Mapping[str, Section] = field(default_factory=dict)
    """The forecast and the lifetime values, if there is any revenue."""
    outcomes: Mapping[str, Section] = field(default_factory=dict)
    """What `observe` found of each target, by the words for having its outcome."""
    has_levels: bool = False
    currency: str | None = None


@dataclass(frozen=True)
class Advice:
    action: str
    reason: str
    """Goes on from the action, after a colon."""
    certainty: str
    grounds: str
    """Goes on from the certainty, after a colon."""
    is_usable: bool = False


def advice(listed: TargetList) -> Advice:
    """Where the latest period decides nothing, several pooled ones do."""
    if not listed.parts["evaluation"]:
        untested = "it has not been tested yet"
        return Advice("Do not rely on the list", untested, "Unknown", "nothing was measured")
    latest, pooled = dict(listed.parts["evaluation"].summary), _pooled(listed)
    judged = pooled if pooled and latest["verdict"] not in _CLEAR else latest
    if judged["verdict"] == "too_few":
        return Advice(
            "Do not rely on the list yet",
            "there is too little to judge it by",
            "Not sure",
            f"{judged['positives']:,} of {judged['candidates']:,} players {listed.did}, so any "
            "result could be luck",
        )
    rule = f"“{judged['best_rule'].replace('_', ' ')}”"
    rests = f"the test rests on {several(judged['positives'], listed.positives)}"
    if judged["verdict"] == "unclear":
        grounds = f"{rests}, and luck could explain the difference between the two"
        action = f"Use the list or the simple rule {rule}"
        return Advice(action, "neither is clearly better", "Not sure", grounds, is_usable=True)
    certainty, remark = _certainty(listed, latest, pooled)
    grounds = f"{rests}, and the difference is more than luck would explain{remark}"
    finds = "finds the money" if listed.is_amount else f"finds {listed.positives}"
    has_cards = latest["verdict"] != "too_few" and latest["positives"]
    if judged["verdict"] == "beats_rules" and has_cards and le(*top_tenths(listed)):
        reason = "the list ranks better on the whole, but its top tenth did no better"
        action = f"Use the list or the simple rule “{latest['best_rule'].replace('_', ' ')}”"
        return Advice(action, reason, certainty, grounds, is_usable=True)
    if judged["verdict"] == "beats_rules":
        reason = f"it {finds} better than a simple rule does"
        return Advice("Use the list", reason, certainty, grounds, is_usable=True)
    reason = f"it {finds} better than the list does"
    return Advice(f"Use the simple rule {rule} for now", reason, certainty, grounds)


def broken_promise(backtest: Json) -> tuple[float, float] | None:
    """What was expected and what came, if they are further apart than luck or rounding explains."""
    if money := backtest.get("revenue"):
        expected, came, (low, high) = money["expected"], money["actual"], money["interval"]
        is_luck = low is None or low <= expected <= high
    else:
        expected, came = backtest["expected_positives"], backtest["positives"]
        is_luck = abs(expected - came) <= 2 * math.sqrt(expected)
    return None if is_luck or abs(expected - came) <= _FAR_OFF * came else (expected, came)


def top_tenths(listed: TargetList) -> tuple[float, float]:
    """The cards of the list and of the best rule: a share of the money or of the positives.

    Of a common outcome, it is the share of the top tenth who had it.
    """
    backtest = listed.parts["evaluation"].summary

    def share(method: Json) -> float:
        top = method["top"]["10"]
        found = top["precision"] * (
            1 if is_common(backtest) else top["players"] / backtest["positives"]
        )
        return float(round(method["top_tenth_share"] if listed.is_amount else found, 2))

    return share(backtest["methods"]["model"]), share(backtest["methods"][backtest["best_rule"]])


def is_common(backtest: Mapping[str, Any]) -> bool:
    return bool(backtest["positives"] > _COMMON * backtest["candidates"])


def _pooled(listed: TargetList) -> Json | None:
    rolling = listed.parts["rolling"]
    is_several = rolling and rolling.status != "stale" and len(rolling.summary["backtests"]) > 1
    return dict(rolling.summary["pooled"]) if is_several else None


def _certainty(listed: TargetList, latest: Json, pooled: Json | None) -> tuple[str, str]:
    if listed.likeness:
        return "Not sure", ". Yet today's list comes from another kind of model"
    if len(latest.get("judged_at", ())) > 1 and not pooled:
        return "Sure", ". It holds over several periods"
    if not pooled:
        return "Fairly sure", ""
    if pooled["verdict"] == latest["verdict"]:
        return "Sure", ". It holds over several periods"
    if latest["verdict"] in _CLEAR:
        return "Not sure", ". Yet it does not hold over several periods"
    return "Fairly sure", ", over several periods together"
