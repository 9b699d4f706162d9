"""`status`: the tables, the stages, drift, and how past scores turned out."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gamepay_cli.commands.campaign_lists import policy_rules
from gamepay_cli.commands.command import ASKING, Command, every_stage, job_flags
from gamepay_cli.commands.terminal import percent, say, table
from gamepay_cli.commands.wording import (
    task_flags,
    task_in,
    total_name,
)
from gamepay_cli.flags import Given
from gamepay_cli.plurals import counted
from gamepay_cli.results import Json
from gamepay_cli.settings import as_flags, flags_of

if TYPE_CHECKING:
    from gamepay_cli.tasks.task import Task

_STAGES = ["graph", "features", "model", "scores", "evaluation"]
_OTHER_DATES_SHOWN = 4
_WORST_FIRST = ("damaged", "stale", "missing", "outdated", "fresh")
_DAMAGE_SHOWN = 3
_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class Status(Command):
    """Show what is there, what is stale, and why.

    Example: gamepay status

    Lists the tables and the stages, says why any is stale or damaged, and shows drift and how past
    nights' scores turned out. It changes nothing.
    """

    job: Given = job_flags(*ASKING, *flags_of("evaluation"))

    def run(self) -> object:
        from gamepay_cli.engine import status

        with self.open(write=False) as job:
            return status.run(job, every_stage())

    def render(self, result: Json) -> None:
        say(f"Workspace: {result['workspace']}")
        say(f"Settings:{as_flags(result['settings']) or ' the defaults'}\n")
        rows = [[name, *facts.values()] for name, facts in result["tables"].items()]
        table(["Table", "Rows", "From", "To"], rows)
        _render_loads(result["cursors"], result["set_aside"])
        _render_ids(result["ids"])
        _render_stages(result["stages"])
        for warning in result["warnings"]:
            say(warning)
        for folder in sorted({stage.root for stage in every_stage()} & result.keys()):
            _render_standing(folder, result[folder])
        _render_monitoring(result)
        for damage in result["damaged"][:_DAMAGE_SHOWN]:
            say(f"\n{damage['why']}")
        if hidden := len(result["damaged"][_DAMAGE_SHOWN:]):
            say(f"And {counted(hidden, 'more damaged file')}; see --json.")
        _render_targets(result["targets"])
        if campaigns := result["campaigns"]:
            each = (f"{name} ({counted(x['listed'], 'offer')})" for name, x in campaigns.items())
            say(f"\nCampaigns: {', '.join(each)}.")
        rules = policy_rules(result["policy"]) if result["policy"] else {}
        if stated := [
            f"{x} {rule}" for x, rule in rules.items() if rule and (x, rule) != ("--min-age", "18")
        ]:
            say(f"Contact policy: {'; '.join(stated)}.")
        if written := [f"{x['table']} in {x['database']}" for x in result["written_tables"]]:
            say(f"\nWritten to: {'; '.join(written)}.")
        say(f"\n{_next_step(result)}")


def _render_standing(folder: str, states: Json) -> None:
    """The stages in one folder that belong to no task."""
    for name, state in states.items():
        if state["status"] != "fresh":
            say(f"{folder} {name} is {state['status']}: {state['why']}")
    if fresh := [name for name, state in states.items() if state["status"] == "fresh"]:
        say(f"Fresh {folder} results: {', '.join(fresh)}.")


def _next_step(result: Json) -> str:
    """A workspace that is only used for other targets is not told what first purchases lack."""
    is_unused = not (task_flags(result["settings"]) or result["stages"])
    task = next(iter(result["targets"].values()), result) if is_unused else result
    flags = task_flags(task["settings"])
    command = f"gamepay scores{flags} --top 20" if task["fresh"] else f"gamepay run{flags}"
    return task["problem"] or f"Next: {command}"


def _render_targets(targets: Json) -> None:
    """A line each. `status --target NAME` has the rest."""
    rows = []
    for name, task in targets.items():
        states = {stage["status"] for stage in task["stages"] if stage["due"]}
        worst = next((state for state in _WORST_FIRST if state in states), "cannot run")
        scored = max(
            (
                x["as_of"]
                for x in task["stages"]
                if x["stage"] == "scores" and x["status"] != "missing"
            ),
            default=None,
        )
        rows.append([name, task["settings"]["window"], task["settings"]["horizon"], scored, worst])
    if rows:
        say()
        table(["--target", "Window", "Horizon", "Newest scores", "State"], rows, left=(0, 4))


def _render_loads(cursors: list[Json], set_aside: list[str]) -> None:
    for one in cursors:
        say(f"The next load of {one['table']} asks {one['database']} from {one['next_from']} on.")
    if set_aside:
        more = f" and {counted(len(set_aside) - 1, 'more file')}" if set_aside[1:] else ""
        say(
            f"Loading {set_aside[-1]}{more} set stored rows aside. Load it again with --reload "
            "append to put them back, or with --reload merge to let them go."
        )


def _render_ids(ids: Json) -> None:
    if known := ids["known"]:
        shares = " and ".join(f"{x['share']:.0%} of those in {x['table']}" for x in known)
        say(f"Recent players known from {known[0]['known_from']}: {shares}.")
    for warning in ids["warnings"]:
        say(warning)


def _render_stages(stages: list[Json]) -> None:
    due = {stage["as_of"] for stage in stages if stage["due"]}
    others = sorted({stage["as_of"] for stage in stages} - due)
    shown = sorted(due.union(others[-_OTHER_DATES_SHOWN:]))
    if not shown:
        return
    states = {(stage["as_of"], stage["stage"]): stage["status"] for stage in stages}
    rows = [[day, *(states.get((day, name), "") for name in _STAGES)] for day in shown]
    say()
    table(["Cut-off", *_STAGES], rows, left=range(len(_STAGES) + 1))
    if len(others) > _OTHER_DATES_SHOWN:
        hidden = counted(len(others) - _OTHER_DATES_SHOWN, "older cut-off")
        say(f"And {hidden}; see --json, or gamepay prune.")
    if "outdated" in states.values():
        say("Outdated: from an earlier gamepay or before a campaign. Usable until the next run.")
    for stage in (stage for stage in stages if stage["status"] != "outdated"):
        if stage["why"] and (stage["as_of"] in shown or stage["status"] == "damaged"):
            say(f"{stage['as_of']} {stage['stage']}: {stage['why']}")


def _render_monitoring(result: Json) -> None:
    """Drift, and how past scores turned out."""
    drift, track_record = result["drift"], result["track_record"]
    features, scores = drift["features"], drift["scores"]
    if features or scores:
        say(f"\nDrift, as the population stability index (over {drift['threshold']} is a shift)")
    if features:
        say(f"Features since {features['reference']}: {_features(features)}")
    if scores:
        means = (percent(scores[f"{x}mean_probability"], 2) for x in ("reference_", ""))
        say(
            f"Scores since {scores['reference']}: {'shifted' if scores['shifted'] else 'steady'} "
            f"({scores['psi']:.2f}); mean probability {' to '.join(means)}."
        )
    if track_record:
        say("\nHow past scores turned out")
        nights = [_night(night, task_in(result["settings"])) for night in track_record]
        table(list(nights[0]), [list(night.values()) for night in nights])
    if any(night["offered"] for night in track_record):
        say("Players who had an offer are left out, and any holdout counts in their place.")
    for warning in dict.fromkeys(x for night in track_record for x in night["warnings"]):
        say(warning)


def _features(features: Json) -> str:
    indexes, shifted = features["psi"], features["shifted"]
    largest = ", ".join(f"{x} {indexes[x]:.2f}" for x in (shifted[:_NAMED] or [*indexes][:1]))
    text = f"{len(shifted)} of {len(indexes)} shifted; most of all {largest}."
    for change in ("gone", "new"):
        if names := features[change]:
            text += f" {len(names)} {change}, such as {names[0]}."
    return text


def _night(night: Json, task: "Task") -> dict[str, Any]:
    lift, row = (
        night["top_tenth_lift"],
        {"cut-off": night["as_of"], "candidates": night["candidates"]},
    )
    row |= {"expected": round(night["expected_positives"]), "came": night["positives"]}
    if "gini" in night:
        expected, actual = (round(night[f"{x}_revenue"]) for x in ("expected", "actual"))
        name = total_name(task.target.label)
        return row | {f"expected {name}": expected, name: actual, "Gini": night["gini"]}
    return row | {"AUC": night["auc"], "top 10% lift": None if lift is None else f"{lift:.1f}x"}
