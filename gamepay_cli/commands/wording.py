"""What a result was asked of, and its words. Rendering asks these, never a target's name."""

from typing import TYPE_CHECKING

from gamepay_cli.commands.terminal import say, table
from gamepay_cli.plurals import counted, several
from gamepay_cli.results import Json
from gamepay_cli.settings import IDENTITY, as_flags

if TYPE_CHECKING:
    from gamepay_cli.tasks.labels import Label
    from gamepay_cli.tasks.targets import Target
    from gamepay_cli.tasks.task import Task


def task_in(result: Json) -> "Task":
    from gamepay_cli.tasks.task import task_named

    return task_named(result["target"], result.get("newcomers"))


def target_in(result: Json) -> "Target":
    """The outcome that a result is about: for an uplift, the one that the offer should change."""
    from gamepay_cli.tasks.targets import target_named

    return target_named(result.get("outcome") or result["target"])


def task_flags(result: Json) -> str:
    """The flags that name a result's task again, each after a space."""
    return as_flags({name: result[name] for name in IDENTITY})


def total_name(label: "Label") -> str:
    """What all players' amounts add up to, such as "revenue"."""
    return label.total.removeprefix("expected_").replace("_", " ")


def is_uplift(result: Json) -> bool:
    """Whether a result comes from the stages that learn an offer's effect."""
    return task_in(result).pipeline == "effects"


def change(value: float | None, label: "Label") -> str:
    """An effect on one player: as an amount, or in points of chance."""
    if value is None:
        return "-"
    return f"{value:+z,.2f}" if label.is_amount else f"{100 * value:+z.1f} points"


def render_effect_model(result: Json) -> None:
    label, words = target_in(result).label, target_in(result).words
    say(
        f"Campaign {result['campaign']}: {result['positives']:,} of {result['members']:,} players "
        f"{words.did} within {counted(result['horizon'], 'day')}, with {result['held_out']:,} "
        "held out."
    )
    rows = (
        [
            *(x["offer"], x["members"], change(x["effect"], label)),
            " to ".join(change(end, label).split()[0] for end in x["effect_interval"]),
            x["differences_shown"],
        ]
        for x in result["offers"]
    )
    table(["Offer", "Players", "Average effect", "95% interval", "Players differ"], rows)
    say(result["verdict_text"])


def render_effect_scores(result: Json) -> None:
    target, gain = target_in(result), result["expected_uplift"]
    more = "fewer" if gain < 0 else "more"
    what = (
        f"{more} in {target.label.unit}"
        if target.label.is_amount
        else f"{more} {target.words.positives}"
    )
    brings = (
        f"An offer for all who gain from one should bring {several(abs(gain), what)} "
        f"within {counted(result['horizon'], 'day')}."
    )
    scored = f"Scored {several(result['candidates'], target.audience)} at {result['as_of']}."
    say(f"{scored} {brings if gain else 'None is expected to gain from an offer.'}")


def render_effects(result: Json) -> None:
    """The result of `train`, `evaluate` or `propagate`."""
    (render_effect_model if "qini" in result else render_effect_scores)(result)
    is_new = "qini" in result and result["built"]
    say(f"\nNext: gamepay {'propagate' if is_new else 'campaign plan'} --target {result['target']}")


def written_to(result: Json) -> str:
    """The file, or the table and its database, of a result with the keys of `Written`."""
    return f"{result['into']} in {result['output']}" if result.get("into") else result["output"]
