"""`campaign plan`, `select` and `policy`: what a list would bring, the list, and its rules."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass

from gamepay_cli.commands.command import ASKING, WRITING, Command, job_flags
from gamepay_cli.commands.config import read_config
from gamepay_cli.commands.terminal import Terminal, percent, say, table
from gamepay_cli.commands.wording import (
    target_in,
    task_in,
    written_to,
)
from gamepay_cli.engine.campaign.requests import (
    Delivery,
    PlanRequest,
    PolicyChange,
    SelectRequest,
)
from gamepay_cli.errors import UsageError
from gamepay_cli.flags import Given, built, embedded, option
from gamepay_cli.named_flags import refuse_unused
from gamepay_cli.plurals import counted, several
from gamepay_cli.results import Json
from gamepay_cli.settings import FIRST_PURCHASE

_MONEY = {"extra_revenue": "revenue", "cost": "cost", "net_revenue": "net"}
_REASONS = {
    "payers": "paid after the cut-off",
    "exclude": "in an --exclude file",
    "where": "fail --where, or unknown",
    "minors": "under the policy's --min-age",
    "lasting_holdout": "in the policy's holdout",
    "cap": "at the policy's --cap",
    "other_campaigns": "in another campaign (--overlap)",
    "cooldown": "contacted within --cooldown",
    "in_holdout": "held out within --cooldown",
}


@dataclass(frozen=True, kw_only=True)
class CampaignPlan(Command):
    """Say what lists of each size would bring.

    Example: gamepay campaign plan --target uplift:spring --offer sale=0.5

    Shows the extra payers, revenue and cost for each size of list, and how many nights a test of
    that size needs. It sends and records nothing.
    """

    job: Given = job_flags(*ASKING, "as_of")
    request: PlanRequest = embedded()

    def run(self) -> object:
        from gamepay_cli.engine.campaign import plan

        with self.open(write=False) as job:
            return plan.run(job, self.request)

    def render(self, result: Json) -> None:
        target, value = target_in(result), result["revenue_per_payer"]
        money = _MONEY if value else {"cost": "cost"}
        eligible = counted(result["eligible"], "player is", "players are")
        say(f"{eligible} eligible at {result['as_of']}. In {counted(result['horizon'], 'day')}:\n")
        rows = (
            [
                x["size"],
                f"{x['extra_payers']:z,.1f}",
                *(round(x[key]) for key in money),
                x["nights"],
            ]
            for x in result["sizes"]
        )
        table(["contacted", target.gained, *money.values(), "nights to test"], rows, left=())
        say()
        for name, title in (("asked", "As asked"), ("best", "Best")):
            if planned := result[name]:
                size = counted(planned["size"], "player")
                brings = f"{size}, for {_gained(planned, result)}"
                say(f"{title}: {brings if planned['size'] else 'contact nobody'}.")
        say(
            f"A test holds out {result['holdout']:.0%}, takes new players each night, and has 80% "
            f"power. Read it out {counted(result['horizon'], 'day')} after its last night."
        )
        if lift := result["assumed_lift"]:
            say(
                f"All this assumes a --lift of {lift:.0%}. After a test, use --target "
                "uplift:CAMPAIGN."
            )
        if value and not target.label.is_amount:
            say(f"Each counts for what like players spent: {value:,.2f} on average.")
        if agreement := result["friend_correlation"]:
            say(f"Friends' outcomes correlate at {agreement:.2f}, which makes circles costlier.")
        if not any(result["offers"].values()):
            say("Offers are taken to be free. Give their cost with --offer NAME=COST.")


@dataclass(frozen=True, kw_only=True)
class CampaignSelect(Command):
    """Write tonight's offer list.

    Example: gamepay campaign select spring --top 1000 -o offers.csv

    Lists the target's best players who may be contacted, and adds them to the contact log. The
    same command for the same cut-off gives the same list. Exits with 4 if a gate fails.
    """

    job: Given = job_flags(*ASKING, "as_of", "ignore_attribute", "fixed", "quiet_days", *WRITING)
    request: SelectRequest = embedded()
    delivery: Delivery = embedded()
    dry_run: bool = option(False, "Only count: write no list, and record nothing.")

    def run(self) -> Json:
        return self._delivered(self.delivery.resolved(can_print=False))[0]

    def show(self, terminal: Terminal) -> None:
        """A list with no file takes standard output, and the result goes to standard error."""
        CampaignPolicy.require_stored(self.workspace)
        delivery = self.delivery.resolved(can_print=not terminal.as_json)
        is_printed = delivery.format and not (delivery.output or self.dry_run)
        if is_printed and delivery.format == "parquet" and sys.stdout.isatty():
            raise UsageError("Parquet is not for a terminal. Add --output FILE.")
        result, content = self._delivered(delivery)
        sys.stdout.buffer.write(content)
        with redirect_stdout(sys.stderr if is_printed else sys.stdout):
            terminal.show(result, self.render)

    def _delivered(self, delivery: Delivery) -> tuple[Json, bytes]:
        from gamepay_cli.engine.campaign.delivery import deliver

        design, task = self.request.design, task_in({"target": FIRST_PURCHASE, **self.job})
        if not (design.holdout or design.explore or len(design.offers) > 1 or task.takes_outcome):
            refuse_unused(["salt"], "without --holdout")
        if self.dry_run:
            refuse_unused(["output", "format", "into"], "on a dry run, which writes no list")
        with self.open_unless(self.dry_run) as job:
            return deliver(job, self.request, delivery, self.dry_run)

    def render(self, result: Json) -> None:
        rows = [("candidates", result["candidates"])]
        rows += [
            (f"  {_REASONS[why]}", -count) for why, count in result["excluded"].items() if count
        ]
        rows += [("eligible", result["eligible"]), ("selected", result["selected"])]
        if len(result["groups"]) > 1:
            rows += [(f"  in group {group}", size) for group, size in result["groups"].items()]
        if result["held_out"]:
            rows.append(("  held out", -result["held_out"]))
        rows += [(f"  {_REASONS[why]}", -n) for why, n in result["withdrawn"].items() if n]
        title = f"{result['campaign']} at {result['as_of']}"
        table([title, "players"], [*rows, ("on the list", result["listed"])])
        say()
        words = target_in(result).words
        if result["expected"]:
            _say_expected(result, words.positives)
        for effect in result["detectable"]:
            _say_detectable(effect, words.positives, result["nights"] or 1)
        if not result["held_out"]:
            say("With no --holdout, the offer's own effect cannot be measured.")
        if result["dry_run"]:
            say("Nothing was written. Leave out --dry-run to get the list.")
        else:
            place = f"Wrote {written_to(result)}. " if result["output"] else ""
            say(
                f"{place}In {counted(result['horizon'], 'day')}: gamepay campaign readout "
                f"{result['campaign']}"
            )


@dataclass(frozen=True, kw_only=True)
class CampaignPolicy(Command):
    """Show or set the rules that every list obeys.

    Example: gamepay campaign policy --cap 2/7 --holdout 0.05 --exclude opt-outs.csv

    The rules are kept in the workspace. A flag replaces its own rule, and leaves the others.
    """

    shares_defaults = False

    change: PolicyChange = embedded()

    def run(self) -> object:
        from gamepay_cli.engine.campaign.policy import set_policy

        with self.open(write=bool(self.change.rules)) as job:
            return set_policy(job.workspace, self.change)

    def render(self, result: Json) -> None:
        for name, rule in policy_rules(result).items():
            say(f"{name:<11}{rule or 'none'}")

    @staticmethod
    def require_stored(workspace: str) -> None:
        """Refuse a policy in gamepay.toml that the workspace does not hold, and would not obey."""
        if not (section := read_config().sections.get("campaign policy")):
            return
        from gamepay_cli.engine.campaign.policy import changed
        from gamepay_cli.workspace.workspace import reading

        with reading(workspace) as opened:
            if changed(opened, built(PolicyChange, section)) != changed(opened, PolicyChange()):
                raise UsageError(
                    "[campaign.policy] in gamepay.toml is not the workspace's policy. Run `gamepay "
                    "campaign policy` to store it."
                )


def policy_rules(policy: Json) -> dict[str, str]:
    """Each rule in words, by its flag. One that rules nobody out is empty."""
    return {
        "--cap": f"{policy['cap']}/{policy['cap_days']}" if policy["cap"] else "",
        "--holdout": f"{100 * policy['holdout']:g}%" if policy["holdout"] else "",
        "--exclude": ", ".join(policy["exclude"]),
        "--where": " and ".join(policy["where"]),
        "--min-age": str(policy["min_age"] or ""),
    }


def _gained(forecast: Json, result: Json) -> str:
    """What a list adds, in words."""
    target, net = target_in(result), f"{forecast['net_revenue']:+z,.0f} in net revenue"
    extra = target.direction * forecast["extra_payers"]
    if target.label.is_amount:
        return net if forecast["extra_revenue"] else f"{extra:+z,.0f} in {target.label.unit}"
    players = several(abs(extra), f"{'more' if extra > 0 else 'fewer'} {target.words.positives}")
    return f"{players} and {net}" if forecast["extra_revenue"] else players


def _say_expected(result: Json, positives: str) -> None:
    expected = result["expected"]
    revenue = f" and {expected['revenue']:,.0f} in revenue" if expected["revenue"] else ""
    say(f"With no offer, expect about {several(expected['positives'], positives)}{revenue}.")
    if expected["cost"]:
        say(f"The offers cost {expected['cost']:,.2f}.")
    if expected["gain"]:
        say(f"Sending it should bring {_gained(expected['gain'], result)}.")


def _say_detectable(effect: Json, positives: str, nights: int) -> None:
    pair = f"{effect['first'].capitalize()} against {effect['second']}"
    pair += f", over {nights} nights so far" if nights > 1 else ""
    if effect["lift"] is None:
        say(f"{pair}: these sizes cannot show any effect.")
    else:
        rates = percent(effect["rate"]), percent(effect["rate"] + effect["difference"])
        say(
            f"{pair}: the smallest lift that these sizes can show is {effect['lift']:.0%} "
            f"({' to '.join(rates)} {positives}; 80% power, 5% level)."
        )
