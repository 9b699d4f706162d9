"""`build-graph`, `features`, `train` and `propagate`: one stage of the chain each."""

from dataclasses import dataclass

from gamepay_cli.commands.command import ASKING, WRITING, Command, job_flags
from gamepay_cli.commands.terminal import cell, say, table
from gamepay_cli.commands.wording import (
    is_uplift,
    render_effects,
    target_in,
    task_flags,
)
from gamepay_cli.flags import Given
from gamepay_cli.plurals import counted, several
from gamepay_cli.results import Json
from gamepay_cli.settings import flags_of

_GRAPH_ROWS = {
    "Players in the graph": "nodes",
    "  free": "free_players",
    "  paying": "paying_players",
    "Edges": "edges",
    "  strong ties": "strong_edges",
    "Guilds": "guilds",
    "Pairs of guild-mates": "guild_pairs",
    "Events": "events",
    "From": "first_day",
    "To": "last_day",
}


@dataclass(frozen=True, kw_only=True)
class BuildGraph(Command):
    """Build the weighted player graph.

    Example: gamepay build-graph --relation guild

    Builds the graph of who plays with whom at each cut-off, and sums it up. Payers and inactive
    players are nodes too. Later commands go on with the settings given here.
    """

    job: Given = job_flags("as_of", *flags_of("graph"), *WRITING)

    def run(self) -> object:
        from gamepay_cli.engine import run

        with self.open() as job:
            return run.build_graph(job)

    def render(self, result: Json) -> None:
        cutoffs = result["cutoffs"]
        rows = [[label, *(entry[key] for entry in cutoffs)] for label, key in _GRAPH_ROWS.items()]
        rows.append(["State", *("built" if entry["built"] else "fresh" for entry in cutoffs)])
        table([f"Graph of {result['relation']}", *(entry["as_of"] for entry in cutoffs)], rows)
        say("\nNext: gamepay features")


@dataclass(frozen=True, kw_only=True)
class Features(Command):
    """Compute one row of features per candidate.

    Example: gamepay features --as-of 2025-03-01

    Describes every candidate: attributes, paying neighbours,
    behaviour and ties. Nothing at or after the cut-off is used.
    """

    job: Given = job_flags(*ASKING, "as_of", *flags_of("features"), *WRITING, "scheduler")

    def run(self) -> object:
        from gamepay_cli.engine import run

        with self.open() as job:
            return run.features(job)

    def render(self, result: Json) -> None:
        rows = [
            [
                *(entry[key] for key in ("as_of", "active_players", "payers", "candidates")),
                sum(map(len, entry["columns"].values())),
                "built" if entry["built"] else "fresh",
            ]
            for entry in result["cutoffs"]
        ]
        table(["Cut-off", "Active", "Payers so far", "Candidates", "Features", "State"], rows)
        say(f"\nNext: gamepay train{task_flags(result)}")


@dataclass(frozen=True, kw_only=True)
class Train(Command):
    """Fit a model of the target.

    Example: gamepay train --model lcfm --factors 10

    Learns from what the candidates did in the horizon after the cut-off. Whatever no flag fixes
    is chosen on players held out of that same cut-off. The default model, auto, blends
    logistic regression, boosted trees and the simple rules.
    """

    job: Given = job_flags(
        *ASKING, "as_of", *flags_of("model"), "fixed", "quiet_days", *WRITING, "scheduler"
    )

    def run(self) -> object:
        from gamepay_cli.engine import run

        with self.open() as job:
            return run.train(job)

    def render(self, result: Json) -> None:
        if is_uplift(result):
            render_effects(result)
            return
        words = target_in(result).words
        for entry in result["cutoffs"]:
            earlier = counted(len(entry["pooled"]), "earlier cut-off")
            pooled = f", pooled with {earlier}" if entry["pooled"] else ""
            say(
                f"{entry['as_of']}: {entry['model']} model, "
                f"{'built' if entry['built'] else 'fresh'}, "
                f"from {several(entry[words.key], words.positives)} among "
                f"{counted(entry['candidates'], 'candidate')}{pooled}."
            )
            if offered := entry.get("offered"):
                say(f"  {offered:,} of them had an offer, and their labels were left out.")
            for member in entry["members"]:
                say(f"  {member['share']:4.0%} {_described(member)}")
            spread, held = entry["propagation"], entry["validation"]
            strength = spread["consistency"] * spread["propagation_rate"]
            if strength and spread["rounds"]:
                say(f"  Propagation: strength {strength:.3g}, rounds {spread['rounds']}.")
            rule = max(held["rule_auc"].values(), default=None)
            say(f"  Held-out AUC {cell(held['auc'])}; the best simple rule has {cell(rule)}.")
            if not held["beats_rules"]:
                say("  This model does not clearly beat the simple rules.")
        say(f"\nNext: gamepay propagate{task_flags(result)}")


def _described(member: Json) -> str:
    steps = "epochs" if member["family"] == "fm" else "trees"
    choices = [
        f"{steps if name == 'steps' else name.replace('_', ' ')} {value:g}"
        for name, value in member.items()
        if name not in ("family", "share") and value is not None
    ]
    return str(member["family"]).replace("_", " ") + (f": {', '.join(choices)}" if choices else "")


@dataclass(frozen=True, kw_only=True)
class Propagate(Command):
    """Score the candidates and spread the scores.

    Example: gamepay propagate

    Scores each candidate with the newest model whose labels end by the cut-off, spreads the scores
    over the graph as far as training found useful, and turns them into probabilities.
    """

    job: Given = job_flags(*ASKING, "as_of", *flags_of("scores"), *WRITING)

    def run(self) -> object:
        from gamepay_cli.engine import run

        with self.open() as job:
            return run.run_stage(job, "scores")

    def render(self, result: Json) -> None:
        if is_uplift(result):
            render_effects(result)
            return
        words, flags = target_in(result).words, task_flags(result)
        rows = [
            [
                *(entry[key] for key in ("as_of", "model_as_of", "candidates")),
                round(entry[f"expected_{words.key}"]),
                entry["rounds"] if entry["strength"] else 0,
                "built" if entry["built"] else "fresh",
            ]
            for entry in result["cutoffs"]
        ]
        table(
            ["Cut-off", "Model of", "Candidates", f"Expected to {words.do}", "Rounds", "State"],
            rows,
        )
        say(f"\nNext: gamepay evaluate{flags}, or gamepay scores{flags} --top 20")
