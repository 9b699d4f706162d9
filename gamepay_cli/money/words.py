"""Forecasts and lifetime values in words, for the terminal and the report alike."""

from collections.abc import Sequence

from gamepay_cli.plurals import counted
from gamepay_cli.results import Json

RULE_NAMES = {
    "last_days_again": "the last days again",
    "last_week_again": "the last week again",
    "segment_curve": "each segment's own curve",
    "ratio": "older cohorts' ratio",
    "bg_nbd": "BG/NBD",
}


def amount(value: float | None, currency: str | None = None) -> str:
    if value is None:
        return "-"
    is_whole = abs(value) >= 10 or not value or isinstance(value, int)
    return f"{value:z,.{0 if is_whole else 1}f}" + f" {currency}" * bool(currency)


def between(interval: Sequence[float]) -> str:
    low, high = map(amount, interval)
    return "-" if interval[0] == interval[1] else f"{low} to {high}"


def measure_rows(forecast: Json) -> list[list[str]]:
    """Each measure's name, expected value, interval, and value in the days before."""
    revenue = "Revenue" + f", {forecast['currency']}" * bool(forecast["currency"])
    names = {"revenue": revenue, "payers": "Payers", "daily_players": "Daily players"}
    return [
        [name, amount(x["expected"]), between(x["interval"]), amount(forecast["before"].get(key))]
        for key, name in names.items()
        for x in [forecast[key]]
    ]


def verdict_text(backtest: Json, what: str) -> str:
    if backtest["miss"] is None:
        return "The logs are too short for a backtest, so this is untested."
    *first, last = (f'"{RULE_NAMES[x]}" by {miss:.1%}' for x, miss in backtest["rules"].items())
    rules = " and ".join(filter(None, (", ".join(first), last)))
    rule, weight = f'"{RULE_NAMES[backtest["rule"]]}"', backtest["weight"]
    use = {
        "model": "",
        "blend": f" The answer is {weight:.0%} the model's, and the rest {rule}.",
        "rule": f" So the answer is {rule}, corrected for the calendar and for outlying payments.",
    }
    return (
        f"At {counted(len(backtest['dates']), 'past date')} the model missed {what} by "
        f"{backtest['miss']:.1%}, {rules}."
        + " It is no better than a rule." * (not backtest["beats_rules"])
        + use[backtest["method"]]
    )
