"""What `evaluate` and `run` print of a backtest."""

from collections.abc import Callable
from typing import Any

from gamepay_cli.cli import options
from gamepay_cli.cli.options import asked
from gamepay_cli.cli.terminal import cell, percent, say, table
from gamepay_cli.evaluation.verdict import Words
from gamepay_cli.plurals import counted, several
from gamepay_cli.results import Json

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


def render(result: Json) -> None:
    words = options.target_in(result).words
    render_backtest(result, result["shipped"], in_full=True)
    for name, render_part in _PARTS.items():
        if name in result:
            say()
            render_part(result[name], words)
    say(f"\nNext: gamepay scores{asked(result)} --top 20, or gamepay report")


def render_backtest(result: Json, shipped: Json | None, in_full: bool) -> None:
    words = options.target_in(result).words
    say(
        f"Backtest at {result['as_of']}: {result['positives']:,} of {result['candidates']:,} "
        f"candidates {words.did} within {counted(result['horizon'], 'day')}."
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
        columns = [_measures(method, in_full) for method in methods.values()]
        if result["flagged"] > _NEARLY_ALL * result["candidates"]:
            columns[0] = {row: x for row, x in columns[0].items() if row not in _OF_THE_FLAGGED}
        table(["", *headers], [[row, *(column[row] for column in columns)] for row in columns[0]])
    say(result["verdict_text"])
    if shipped and shipped["note"]:
        say(shipped["note"])
    if in_full:
        say(_promise(result, words))
    seen = result["coverage"] or {"all_positives": 0}
    if seen["all_positives"] and (in_full or (seen["share"] < 0.8 and not result["newcomers"])):
        say(_coverage(seen, words))


def _measures(method: Json, in_full: bool) -> dict[str, str]:
    if "gini" in method:
        return {
            "Gini": cell(method["gini"]),
            "Top 1% share of spend": percent(method["top_share"]),
            "Top 10% share of spend": percent(method["top_tenth_share"]),
            "AUC of spending at all": cell(method["auc"]),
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


def _promise(result: Json, words: Words) -> str:
    expected, came = result["expected_positives"], result["positives"]
    text = f"Its probabilities promised {several(expected, words.positives)}, and {came:,} came."
    if (money := result.get("revenue")) and money["actual"]:
        low, high = ("-" if end is None else f"{end:,.0f}" for end in money["interval"])
        text += (
            f" It expected revenue of {money['expected']:,.0f}, and {money['actual']:,.0f} came "
            f"(95% interval {low} to {high})."
        )
    return text


def _coverage(seen: Json, words: Words) -> str:
    share = seen["revenue_share"]
    money = "" if share is None else f", and {percent(share, 0)} of their spend"
    if share and seen["game_revenue_share"] < share - 0.005:
        money += f" ({percent(seen['game_revenue_share'], 0)} of all revenue)"
    rest = " The others were not among the candidates, so no list could hold them."
    return (
        f"The backtest covers {seen['positives']:,} of all {seen['all_positives']:,} "
        f"{words.positives} of those days{money}.{rest if seen['share'] < 1 else ''}"
    )


def _standings(title: str, rows: list[tuple[str, Json]], words: Words) -> None:
    cells = {label: _standing(row, words) for label, row in rows}
    table([title, *cells[rows[0][0]]], [[label, *row.values()] for label, row in cells.items()])


def _standing(row: Json, words: Words) -> dict[str, object]:
    rules = [x for name, x in row["compared"].items() if name != "model" and x is not None]
    name = words.positives.capitalize() if len(words.positives) <= _WIDEST_HEADER else "Did"
    counts = {name: row["positives"], "Promised": round(row["expected_positives"])}
    if money := row.get("revenue"):
        counts = {"Revenue": round(money["actual"]), "Promised": round(money["expected"])}
    return {
        "Players": row["candidates"],
        **counts,
        "Capped Gini" if money else "AUC": row["compared"]["model"],
        "Best rule": max(rules, default=None),
        "Model": _VERDICTS.get(row["verdict"], row["verdict"]),
    }


def _rolling(result: Json, words: Words) -> None:
    rows = [(row["as_of"], row) for row in result["backtests"]]
    _standings("Cut-off", [*rows, ("pooled", result["pooled"])], words)
    say(f"Pooled: {result['pooled']['verdict_text']}")


def _segments(segments: list[Json], words: Words) -> None:
    shown = segments[:_SEGMENTS_SHOWN]
    _standings(shown[0]["column"], [(row["value"], row) for row in shown], words)
    if hidden := len(segments) - len(shown):
        say(f"And {counted(hidden, 'more value')}; see --json.")


def _against(test: Json, words: Words) -> None:
    key, name = ("gini", "Gini") if "gini" in test else ("auc", "AUC")
    say(
        f"On the {counted(test['candidates'], 'candidate')} with both scores, yours has {name} "
        f"{cell(test[key])} and the model {cell(test[f'model_{key}'])}. {test['verdict_text']}"
    )
    if test["missing"]:
        say(f"Left out: {counted(test['missing'], 'candidate')} with no score in your file.")
    if test["verdict"] != "too_few" and test["auc"] < 0.5:
        say(f"Yours puts {words.positives} last. If it is a rank, negate it: higher is likelier.")


def _comparison(result: Json, _words: Words) -> None:
    rows = [
        [row["method"], _interval(row), *_shared(row, row["method"] == "lcfm")]
        for row in result["methods"]
    ]
    table(["Method", "AUC (95% interval)", "Recall", "Precision", "F1", "vs lcfm", "p"], rows)


def _ablation(result: Json, _words: Words) -> None:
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


_PARTS: dict[str, Callable[[Any, Words], None]] = {
    "rolling": _rolling,
    "segments": _segments,
    "against": _against,
    "comparison": _comparison,
    "ablation": _ablation,
}
