"""How each part of `mobility` reads on a terminal: its finding, and its details."""

from typing import Any

from gamepay_cli.commands.terminal import cell, percent, say, table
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
_SHOWN_FEATURES = 3

# Servers: health, the forecast, and closing or merging.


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
    low, high = part["lost_interval"]
    say(
        f"If {' and '.join(steps)}: of {counted(part['players'], 'player')} there in the last "
        f"{counted(part['window'], 'day')}, about {part['lost']:,.0f} (90% interval {low:,} to "
        f"{high:,}) would not play in the next "
        f"{part['horizon']}, and {part['lost_anyway']:,.0f} of those would not anyway. "
        f"{part['without_other_server']:,} have no other server. The rest would go to:"
    )


def scenario_details(part: Json) -> None:
    rows = [
        (
            r["server_id"],
            f"{r['players']:,.1f}",
            f"{r['low']:,} to {r['high']:,}",
            percent(r["share"]),
            round(r["matches"]),
            r["players_now"],
        )
        for r in part["destinations"][:_SHOWN_SERVERS]
    ]
    table(("server", "players", "90% interval", "share", "their matches", "players now"), rows)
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
            "more players quit over one. A third of the regulars are assumed to."
        )


# Who moves with whom: evidence, groups and flows.


def evidence(part: Json) -> None:
    verdict = "more than chance" if part["beyond_chance"] else "no more than chance could give"
    say(
        f"Following: {verdict}. Of {counted(part['moves'], 'move')} to a new server, "
        f"{part['observed']:,} went where co-players last played, {_by_chance(part)}."
    )


def evidence_details(part: Json) -> None:
    test = part["same_origin"]
    doubt = part["beyond_chance"] and not test["beyond_chance"]
    say(
        f"Compared only with others who left the same server, {test['observed']:,} did, "
        f"{_by_chance(test)}." + " So servers' usual routes may explain it." * doubt
    )


def _by_chance(test: Json) -> str:
    return f"against {test['expected']:,.0f} by chance (p = {test['p_value']:.3f})"


def groups(part: Json) -> None:
    text = (
        f"Groups: {part['groups']:,}, of which {part['groups_that_moved']:,} have moved together."
    )
    if (together := part["together"])["moves"]:
        text += (
            f" A group-mate made the same move for {percent(together['share'], 0)} of members' "
            f"moves, against {percent(together['by_chance'], 0)} by chance."
        )
    say(text)


def group_details(part: Json) -> None:
    keys = ("group", "players", "server_id", "moves", "leader_id", "followers")
    headers = ("group", "players", "mostly on", "joint moves", "leader", "followers")
    table(headers, _picked(part["top_groups"], keys), left=(2, 4))
    for task in "growth", "pace":
        if part[task]:
            _say_gain("Community", f"model of {task}", part[task])
        else:
            say(f"Community was not tested on {task}: `--task {task}` says what is lacking.")


def flows(part: Json) -> None:
    top = part["top_flows"][0]
    say(
        f"Flows: {counted(part['moves'], 'move')}; lately most from {top['from_server']} to "
        f"{top['to_server']} ({top['moves']:,})."
    )


def flow_details(part: Json) -> None:
    largest = part["top_flows"]
    say(f"The largest of the {part['period']}-day period from {largest[0]['period_start']}:")
    keys = ("from_server", "to_server", "moves", "players", "arrivals")
    table(("from", "to", "moves", "players", "first visits"), _picked(largest, keys), left=(0, 1))
    if part["top_leaders"]:
        say("The most followed who still play; `brought` credits each arrival to one leader:")
        counts = ("followers", "brought", "servers")
        table(("leader", *counts), _picked(part["top_leaders"], ("player_id", *counts)))


def _picked(rows: list[Json], keys: tuple[str, ...]) -> list[list[Any]]:
    return [[row[key] for key in keys] for row in rows]


# The parts that reproduce Alhazmi et al.


def _range(spread: Json, unit: str) -> str:
    low, mean, high = (f"{spread[key]:,.1f}".removesuffix(".0") for key in ("min", "mean", "max"))
    return f"{mean} {unit} ({low} to {high})"


def _density(share: float | None) -> str:
    return cell(None if share is None else f"{share:.2e}")


def networks(part: Json) -> None:
    sizes = counted(part["players"], "player"), counted(part["matches"], "match", "matches")
    say(f"Networks: {' and '.join(sizes)} on {counted(part['servers'], 'server')}.")


def network_details(part: Json) -> None:
    rows = [
        (name, row["players"], row["edges"], _density(row["density"]), row["components"])
        for name in ("interaction", "friendship")
        if (row := part[name])
    ]
    table(("network", "players", "edges", "density", "components"), rows)
    say(
        "On average a server lives for "
        f"{_range(part['lifespan_days'], 'days')} and sees "
        f"{_range(part['players_per_server'], 'players')}. A match has "
        f"{_range(part['players_per_match'], 'players')}. Rows of bots and spectators left out: "
        f"{part['left_out']['bot_and_spectator_rows']:,}."
    )


def follows(part: Json) -> None:
    say(f"Follow networks: {part['networks']:,}, with {counted(part['edges'], 'edge')}.")


def follow_details(part: Json) -> None:
    early, share = part["first_days"], part["moved_share"]
    say(
        f"Servers with one: {part['servers']:,}. On average a network has "
        f"{_range(part['nodes_per_network'], 'nodes')}, and such a server has "
        f"{_range(part['networks_per_server'], 'of them')}. Pairs of co-players who arrived "
        f"together, and so have no edge: {part['arrived_together']:,}."
    )
    say(
        f"{early['arrivals']:,} of {part['arrivals']:,} arrivals are in the log's first "
        f"{counted(early['days'], 'day')} and may be old regulars. "
        f"Edges that lead to them: {early['edges']:,}."
    )
    if share["pairs"]:
        say(
            f"Weighted share of co-players who had moved first: {percent(share['movers'])} for "
            f"movers, {percent(share['non_movers'])} for non-movers ({share['pairs']:,} of each). "
            "Popular servers open such a gap even where nobody follows."
        )


def growth(part: Json) -> None:
    say(f"Growth, or who gains followers: {_outcome(part)}.")


def pace(part: Json) -> None:
    say(f"Pace, or who followed early: {_outcome(part)}.")


def _outcome(part: Json) -> str:
    """Of the forest with all features."""
    auc = next(score["auc"] for score in part["scores"] if score["model"] == "forest")
    gains = [test["adds"] for test in part["friendship"] if test["model"] == "forest"]
    said = "".join(f"; friendship {'helps' if adds else 'adds nothing certain'}" for adds in gains)
    return f"AUC {cell(auc)}{said}"


def _say_gain(features: str, model: str, test: Json) -> None:
    verdict = "helps" if test["adds"] else "adds nothing certain to"
    bounds = "too few servers for an interval"
    if test["low"] is not None:
        bounds = f"95%: {test['low']:+.3f} to {test['high']:+.3f}"
    say(f"{features} {verdict} the {model}: AUC {test['auc_gain']:+.3f} ({bounds}).")


def classifiers(part: Json) -> None:
    split = "by server" if part["split"] == "server" else "as in the paper"
    say(f"{counted(part['rows'], 'row')}, split {split}.")
    rows = []
    for score in part["scores"]:
        model = score["model"] + " + friendship" * score["friendship"]
        lead: tuple[Any, ...] = (model, score["accuracy"], score["auc"])
        for name, figures in score["classes"].items():
            rows.append((*lead, name, figures["precision"], figures["recall"], figures["f1"]))
            lead = ("", "", "")
    table(("model", "accuracy", "AUC", "class", "precision", "recall", "F1"), rows, left=(0, 3))
    leading = [*part["importances"].items()][:_SHOWN_FEATURES]
    say(f"Most important: {', '.join(f'{name} {cell(value)}' for name, value in leading)}.")
    for test in part["friendship"]:
        _say_gain("Friendship", test["model"], test)
    if not part["friendship"]:
        say("Friendship was not tested: no `friends` rows join two of these players.")


def pace_details(part: Json) -> None:
    say(
        f"This explains moves after the fact. {counted(part['paths'], 'path')}, on average of "
        f"{_range(part['path_edges'], 'edges')}. In each "
        "server's largest network, a path's median delay is on average "
        f"{_range(part['median_delay_days'], 'days')}."
    )
    classifiers(part)
    known = [(name, rho["truth"]) for name, rho in part["spearman"].items() if rho["truth"]]
    strongest = sorted(known, key=lambda item: -abs(item[1]))[:_SHOWN_FEATURES]
    if strongest:
        say(f"Spearman with lateness: {', '.join(f'{n} {rho:+.2f}' for n, rho in strongest)}.")
