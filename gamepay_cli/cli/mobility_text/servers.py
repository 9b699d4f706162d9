"""The text of the parts about servers: health, the forecast, and closing or merging."""

from gamepay_cli.cli.terminal import percent, say, table
from gamepay_cli.plurals import counted
from gamepay_cli.results import Json

_IN_DIGEST, _SHOWN_SERVERS = 4, 10
_RULES = {
    "coplayers": "where co-players are",
    "busiest": "the busiest servers",
    "last_period": "last period's",
    "average": "recent periods' mean",
    "zero": "none at all",
}
_AT_RISK = {
    "churn_at_risk": "will leave",
    "expected_revenue": "revenue",
    "revenue_at_risk": "at risk",
}


def health(part: Json) -> None:
    statuses = ", ".join(f"{count:,} {name}" for name, count in part["statuses"].items() if count)
    say(f"Health of servers: {statuses}; {part['rest_on_few']:,} resting on three players.")
    rows = [
        (
            r["server_id"],
            r["status"] + ", on three" * r["rests_on_few"],
            r["active_players"],
            "-" if r["trend"] is None else f"{r['trend']:+z.0%}",
            "-" if r["expected"] is None else f"{r['low']:,} to {r['high']:,}",
            *(round(r[name]) for name in part["at_risk"]),
        )
        for r in part["top_servers"][:_IN_DIGEST]
    ]
    coming, at_risk = (
        f"next {counted(part['horizon'], 'day')}",
        map(_AT_RISK.__getitem__, part["at_risk"]),
    )
    table(("server", "status", "players", "trend", coming, *at_risk), rows, left=(0, 1))


def health_details(part: Json) -> None:
    for row in (row for row in part["top_servers"] if row["rests_on_few"]):
        say(f"{row['server_id']} rests on {', '.join(row['key_players'])}.")
    if closed := [f"{r['server_id']} ({r['last_match'][:10]})" for r in part["latest_closed"]]:
        say(f"Closed most lately, with the last match: {', '.join(closed)}.")
    if test := part["backtest"]:
        say(
            f"Backtest of the load from {test['as_of']}: {_verdict(test['deviance'])} "
            f"{_coverage(part, test)}"
        )
        if None not in (test["dying_change"], test["others_change"]):
            say(
                f"Players have since changed by {test['dying_change']:+z.0%} on the "
                f"{counted(test['dying'], 'server')} then dying, and by "
                f"{test['others_change']:+z.0%} on the others."
            )
    if not part["at_risk"]:
        say("Fresh scores from `gamepay run --target churn --target spend` add what is at risk.")


def _verdict(deviance: Json) -> str:
    """The model beside the best rule."""
    model, rule = deviance["model"], min(_RULES.keys() & deviance, key=lambda x: (deviance[x], x))
    verdict = "better than" if model < deviance[rule] else "no better than"
    return f"{verdict} the best rule (deviance {model:,.2f} against {deviance[rule]:,.2f})."


def _coverage(part: Json, test: Json) -> str:
    servers = counted(test["servers"], "server")
    return f"The {part['level']:.0%} intervals held on {percent(test['coverage'], 0)} of {servers}."


def forecast(part: Json) -> None:
    text = f"Forecast: next servers for {counted(part['players'], 'player')}."
    if (test := part["backtest"]) and test["movers"]:
        model, *rules = test["top3"].values()
        text += (
            f" In a backtest, three picks were right for {percent(model, 0)} of movers, against "
            f"{percent(max(rules), 0)} for the best rule."
        )
    say(text + (f" Arrivals: {_verdict(test['arrivals_deviance'])}" if test else ""))


def forecast_details(part: Json) -> None:
    if part["top_arrivals"]:
        rows = [
            (
                r["server_id"],
                f"{r['expected']:,.1f}",
                f"{r['low']:,} to {r['high']:,}",
                r["last_period"],
            )
            for r in part["top_arrivals"]
        ]
        coming = f"arrivals in {counted(part['horizon'], 'day')}"
        table(("server", coming, f"{part['level']:.0%} interval", "last period"), rows)
    if test := part["backtest"]:
        movers = counted(test["movers"], "mover")
        say(f"Backtest from {test['as_of']}, with {movers}. {_coverage(part, test)}")
        scores = [
            (_RULES.get(method, "the model"), percent(test["top3"].get(method)), f"{deviance:,.2f}")
            for method, deviance in test["arrivals_deviance"].items()
        ]
        table(("method", "top-3 hits", "deviance of arrivals"), scores)


def scenario(part: Json) -> None:
    steps = [f"{server} closed" for server in part["closed"]]
    steps += [f"{origin} merged into {into}" for origin, into in part["merged"].items()]
    say(
        f"If {' and '.join(steps)}: of {counted(part['players'], 'player')} there in the last "
        f"{counted(part['window'], 'day')}, about {part['lost']:,.0f} would not play in the next "
        f"{part['horizon']}, and {part['lost_anyway']:,.0f} of those would not anyway. "
        f"{part['without_other_server']:,} have no other server. The rest would go to:"
    )


def scenario_details(part: Json) -> None:
    rows = [
        (
            r["server_id"],
            f"{r['players']:,.1f}",
            percent(r["share"]),
            round(r["matches"]),
            r["players_now"],
        )
        for r in part["destinations"][:_SHOWN_SERVERS]
    ]
    table(("server", "players", "share", "their matches", "players now"), rows)
    if others := [r["share"] for r in part["destinations"][_SHOWN_SERVERS:]]:
        say(f"The other {percent(sum(others))} go to servers that failover.parquet lists.")
    say(f"Groups that would be split: {part['groups_split']:,} (see split_groups.parquet).")
    if test := part["backtest"]:
        say(
            f"Backtest on {counted(test['closures'], 'closure')} in the log: of "
            f"{counted(test['players'], 'player')}, {test['lost']:,} were lost and "
            f"{test['lost_expected']:,.0f} were expected to be. The scenario misplaced "
            f"{percent(test['misplaced']['model'], 0)} of the rest, and going by size "
            f"{percent(test['misplaced']['busiest'], 0)}."
            + " A merger is only a scenario: nobody is taken to quit over it."
            * bool(part["merged"])
        )
    else:
        say(
            "This is only a scenario: the log has no closure to test it on, or to show how many "
            "more players quit over one."
        )
