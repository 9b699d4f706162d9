"""`evaluate`, and what it and `run` print of a backtest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gamepay_cli.commands.command import ASKING, WRITING, Command, job_flags
from gamepay_cli.commands.money import render_trials
from gamepay_cli.commands.terminal import cell, percent, say, table
from gamepay_cli.commands.wording import (
    is_uplift,
    render_effects,
    target_in,
    task_flags,
    total_name,
)
from gamepay_cli.flags import Given, option
from gamepay_cli.plurals import counted, several
from gamepay_cli.results import Json
from gamepay_cli.settings import FIRST_PURCHASE, flags_of

if TYPE_CHECKING:
    from gamepay_cli.tasks.targets import Target

_ABLATIONS = {
    "groups": "Feature groups",
    "added": "One social effect added",
    "removed": "One social effect removed",
}
_VERDICTS = {"beats_rules": "wins", "loses_to_rules": "loses", "too_few": "too few"}
_OF_THE_FLAGGED = ("Precision", "Recall", "F1")
_NEARLY_ALL = 0.95
"""Flagging more than this share says nothing about a ranking."""
_SEGMENTS_SHOWN = 12
_WIDEST_HEADER = 14


@dataclass(frozen=True, kw_only=True)
class Evaluate(Command):
    """Compare the scores with what happened.

    Example: gamepay evaluate --rolling 3 --by platform

    Backtests the model on a cut-off that it never saw, beside the target's simple rules, and says
    how much of what happened the candidates covered.
    """

    job: Given = job_flags(*ASKING, "as_of", *flags_of("evaluation"), *WRITING)
    rolling: int | None = option(
        None,
        "Make N backtests, a horizon apart, each with its own earlier model.",
        "N",
        bounds=(1, 100),
    )
    by: str | None = option(None, "Also judge each value of this attribute.", "COLUMN")
    against: str | None = option(
        None, "Test against your own player_id and score, as of the backtest's cut-off.", "FILE"
    )
    compare: bool = option(False, "Also fit and test the paper's six methods.")
    ablate: bool = option(False, "Also measure what each kind of feature adds.")

    def run(self) -> object:
        from gamepay_cli.engine import run, values
        from gamepay_cli.tasks.task import lifetime_days

        extras = run.Extras(self.compare, self.ablate, self.rolling, self.by, self.against)
        with self.open() as job:
            if days := lifetime_days(job.given.get("target", "")):
                return values.evaluate(job, days, self.by)
            return run.evaluate(job, extras)

    def render(self, result: Json) -> None:
        if "cohorts" in result or is_uplift(result):
            (render_trials if "cohorts" in result else render_effects)(result)
            return
        render_backtest(result, result["shipped"], in_full=True)
        for name, render_part in _PARTS.items():
            if name in result:
                say()
                render_part(result[name], target_in(result))
        say(f"\nNext: gamepay scores{task_flags(result)} --top 20, or gamepay report")


def render_backtest(result: Json, shipped: Json | None, in_full: bool) -> None:
    target = target_in(result)
    say(
        f"Backtest at {result['as_of']}: {result['positives']:,} of {result['candidates']:,} "
        f"candidates {target.words.did} within {counted(result['horizon'], 'day')}."
    )
    if offered := result.get("offered"):
        say(
            f"The {offered:,} who had an offer are left out, and any holdout counts in their place."
        )
    methods = dict(result["methods"])
    if not in_full or methods["before_propagation"] == methods["model"]:
        del methods["before_propagation"]
    if result["positives"]:
        headers = [name.replace("_", " ") for name in methods]
        columns = [_measures(method, target, in_full) for method in methods.values()]
        if result["flagged"] > _NEARLY_ALL * result["candidates"]:
            columns[0] = {row: x for row, x in columns[0].items() if row not in _OF_THE_FLAGGED}
        table(["", *headers], [[row, *(column[row] for column in columns)] for row in columns[0]])
    say(result["verdict_text"])
    if (lcfm := result.get("lcfm")) and result["verdict"] != "too_few":
        say(_papers_method(lcfm))
    if shipped and shipped["note"]:
        say(shipped["note"])
    if in_full:
        say(_promise(result, target))
    seen = result["coverage"] or {"all_positives": 0}
    if seen["all_positives"] and (in_full or (seen["share"] < 0.8 and not result["newcomers"])):
        say(_coverage(seen, target))
        if result["target"] == FIRST_PURCHASE and seen["share"] < 0.5 and not result["newcomers"]:
            say("To reach those who pay in their first days, try --newcomers 3 --horizon 7.")


def _measures(method: Json, target: "Target", in_full: bool) -> dict[str, str]:
    if unit := target.label.unit:
        return {
            "Gini": cell(method["gini"]),
            f"Top 1% share of {unit}": percent(method["top_share"]),
            f"Top 10% share of {unit}": percent(method["top_tenth_share"]),
            f"AUC of {target.chance_of} at all": cell(method["auc"]),
        }
    rows = {"AUC": cell(method["auc"])}
    if in_full:
        rows["Average precision"] = cell(method["average_precision"])
        rows |= {name.capitalize(): percent(method[name]) for name in ("precision", "recall", "f1")}
    for share, top in method["top"].items():
        if in_full:
            rows[f"Top {share}% precision"] = percent(top["precision"])
        rows[f"Top {share}% lift"] = f"{top['lift']:.1f}x"
    return rows


def _papers_method(lcfm: Json) -> str:
    gain = lcfm["graph_gain"]
    low, high = gain["interval"]
    effect = "adds" if low > 0 else "costs it" if high < 0 else "makes no clear difference:"
    return (
        f"The paper's lcfm has AUC {cell(lcfm['auc'])}. The graph {effect} "
        f"{gain['auc_gain']:+.3f} (95% interval {low:+.3f} to {high:+.3f})."
    )


def _promise(result: Json, target: "Target") -> str:
    expected, came = result["expected_positives"], result["positives"]
    promised = several(expected, target.words.positives)
    text = f"Its probabilities promised {promised}, and {came:,} came."
    if (money := result.get("revenue")) and money["actual"]:
        low, high = ("-" if end is None else f"{end:,.0f}" for end in money["interval"])
        text += (
            f" It expected {total_name(target.label)} of {money['expected']:,.0f}, and "
            f"{money['actual']:,.0f} came (95% interval {low} to {high})."
        )
    return text


def _coverage(seen: Json, target: "Target") -> str:
    share = seen["revenue_share"]
    money = "" if share is None else f", and {percent(share, 0)} of their spend"
    if share and seen["game_revenue_share"] < share - 0.005:
        money += f" ({percent(seen['game_revenue_share'], 0)} of all revenue)"
    rest = " The others were not among the candidates, so no list could hold them."
    return (
        f"The backtest covers {seen['positives']:,} of all {seen['all_positives']:,} "
        f"{target.words.positives} of those days{money}.{rest if seen['share'] < 1 else ''}"
    )


def _standings(title: str, rows: list[tuple[str, Json]], target: "Target") -> None:
    cells = {label: _standing(row, target) for label, row in rows}
    table([title, *cells[rows[0][0]]], [[label, *row.values()] for label, row in cells.items()])


def _standing(row: Json, target: "Target") -> dict[str, object]:
    rules = [x for name, x in row["compared"].items() if name != "model" and x is not None]
    name = (
        target.words.positives.capitalize()
        if len(target.words.positives) <= _WIDEST_HEADER
        else "Did"
    )
    counts = {name: row["positives"], "Promised": round(row["expected_positives"])}
    if money := row.get("revenue"):
        counts = {
            total_name(target.label).capitalize(): round(money["actual"]),
            "Promised": round(money["expected"]),
        }
    return {
        "Players": row["candidates"],
        **counts,
        "Capped Gini" if money else "AUC": row["compared"]["model"],
        "Best rule": max(rules, default=None),
        "Model": _VERDICTS.get(row["verdict"], row["verdict"]),
    }


def _rolling(result: Json, target: "Target") -> None:
    rows = [(row["as_of"], row) for row in result["backtests"]]
    _standings("Cut-off", [*rows, ("pooled", result["pooled"])], target)
    say(f"Pooled: {result['pooled']['verdict_text']}")


def _segments(segments: list[Json], target: "Target") -> None:
    shown = segments[:_SEGMENTS_SHOWN]
    _standings(shown[0]["column"], [(row["value"], row) for row in shown], target)
    if hidden := len(segments) - len(shown):
        say(f"And {counted(hidden, 'more value')}; see --json.")


def _against(test: Json, target: "Target") -> None:
    key, name = ("gini", "Gini") if "gini" in test else ("auc", "AUC")
    say(
        f"On the {counted(test['candidates'], 'candidate')} with both scores, yours has {name} "
        f"{cell(test[key])} and the model {cell(test[f'model_{key}'])}. {test['verdict_text']}"
    )
    if test["missing"]:
        say(f"Left out: {counted(test['missing'], 'candidate')} with no score in your file.")
    if test["verdict"] != "too_few" and test["auc"] < 0.5:
        say(
            f"Yours puts {target.words.positives} last. If it is a rank, negate it: higher is "
            "likelier."
        )


def _comparison(result: Json, _target: "Target") -> None:
    rows = [
        [row["method"], _interval(row), *_shared(row, row["method"] == "lcfm")]
        for row in result["methods"]
    ]
    table(["Method", "AUC (95% interval)", "Recall", "Precision", "F1", "vs lcfm", "p"], rows)


def _ablation(result: Json, _target: "Target") -> None:
    for number, (part, title) in enumerate(_ABLATIONS.items()):
        rows = [
            [row["features"], row["auc"], *_shared(row, position == 0)]
            for position, row in enumerate(result[part])
        ]
        if number:
            say()
        table([title, "AUC", "Rec.", "Prec.", "F1", "Change", "p"], rows)


def _interval(row: Json) -> str:
    low, high = map(cell, row["intervals"]["auc"])
    return f"{cell(row['auc'])} ({low}-{high})"


def _shared(row: Json, is_reference: bool) -> list[str]:
    rates = [percent(row[name]) for name in ("recall", "precision", "f1")]
    if is_reference or row["p_value"] is None:
        return [*rates, "", ""]
    return [*rates, f"{row['auc_gain']:+.3f}", cell(row["p_value"])]


_PARTS: dict[str, Callable[[Any, "Target"], None]] = {
    "rolling": _rolling,
    "segments": _segments,
    "against": _against,
    "comparison": _comparison,
    "ablation": _ablation,
}
