"""The text of the parts that reproduce Alhazmi et al."""

from typing import Any

from gamepay_cli.cli.terminal import cell, percent, say, table
from gamepay_cli.plurals import counted
from gamepay_cli.results import Json

_SHOWN_FEATURES = 3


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


def say_gain(features: str, model: str, test: Json) -> None:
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
        say_gain("Friendship", test["model"], test)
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
