"""`forecast` and `ltv`: what the game will make, and which installs pay back."""

from dataclasses import dataclass
from typing import Any

from gamepay_cli.commands.command import WRITING, Command, job_flags
from gamepay_cli.commands.terminal import chance, percent, say, table
from gamepay_cli.commands.wording import written_to
from gamepay_cli.databases.destination import Destination
from gamepay_cli.flags import Given, embedded, option
from gamepay_cli.money.words import amount, between, measure_rows, verdict_text
from gamepay_cli.plurals import counted
from gamepay_cli.results import Json

_SHOWN = 10
_TITLES = {
    "members": "players",
    "expected": "revenue",
    "expected_leavers": "leavers",
    "revenue_at_risk": "revenue at risk",
}
_CALENDAR = "Past and planned sales: a date, or a start and an end, and a name."
_AS_OF = "Use only the days before this date. [default: the end of the logs]"
_FIXED = "A `players` column that never changes, so that it is learnt from; repeatable."


@dataclass(frozen=True, kw_only=True)
class Forecast(Command):
    """Forecast the whole game's revenue, payers and daily players.

    Example: gamepay forecast --days 30 --calendar sales.csv

    Adds up players who are here, who come back and who have yet to install, with 90% intervals.
    It is tested at past dates beside "the last days again", and leans on that rule as far as the
    rule did better.
    """

    days: int = option(30, "Days to forecast.", "DAYS", bounds=(1, 365))
    by: tuple[str, ...] = option(
        (), "Split by an attribute, guild or server; repeatable.", "COLUMN"
    )
    calendar: str | None = option(None, _CALENDAR, "FILE")
    installs: float | None = option(
        None, "Planned installs a day. [default: as they have been going]", "N", bounds=(0, 10**8)
    )
    job: Given = job_flags("quiet_days", *WRITING, "scheduler", as_of=_AS_OF, fixed=_FIXED)
    destination: Destination = embedded()

    def run(self) -> object:
        from gamepay_cli.engine.money import FORECAST
        from gamepay_cli.engine.money_inputs import MoneyRequest, read_calendar
        from gamepay_cli.engine.money_tables import write_forecast

        sales = read_calendar(self.calendar)
        with self.open() as job:
            found = FORECAST.run(job, MoneyRequest(self.days, self.by, None, self.installs, sales))
            return (
                write_forecast(job, found, self.destination) if self.destination.output else found
            )

    def render(self, result: Json) -> None:
        days, unit, sources = (
            counted(result["horizon"], "day"),
            result["currency"],
            result["sources"],
        )
        say(f"The {days} from {result['as_of']} to {result['last_day']}:\n")
        table(["", "expected", "90% interval", f"the {days} before"], measure_rows(result))
        installs = sum(day["installs"] for day in result["days"])
        say(
            f"\nOf the revenue, {amount(sources['here'], unit)} is from players who are here, "
            f"{amount(sources['returning'], unit)} from those who come back, and "
            f"{amount(sources['new'], unit)} from {amount(installs)} installs to come."
        )
        if rows := result["segments"]:
            _say_segments(result, "members", "expected", "interval")
            if "revenue_at_risk" in rows[0]:
                keys = "expected_leavers", "leavers_interval", "revenue_at_risk", "at_risk_interval"
                _say_segments(result, *keys)
            _more(len(rows), "segment")
        say(f"\n{verdict_text(result['backtest'], 'revenue')}")
        _say_written(result)


@dataclass(frozen=True, kw_only=True)
class Ltv(Command):
    """Predict each cohort's lifetime value, and whether it pays back.

    Example: gamepay ltv --days 90 --by channel

    Says what each cohort of installs will have spent in its first days, ads included, with a 90%
    interval. With a `costs` table it adds the return on ad spend, and the day and chance of
    payback. It is tested at past dates beside two simple rules.
    """

    days: int = option(
        90, "A player's first days; the install day is one.", "DAYS", bounds=(1, 1095)
    )
    by: tuple[str, ...] = option(
        (), "Split by an attribute, such as channel; repeatable.", "COLUMN"
    )
    cohort: str = option(
        "week", "Installs of one day, week or month.", choices=("day", "week", "month")
    )
    calendar: str | None = option(None, _CALENDAR, "FILE")
    job: Given = job_flags("quiet_days", *WRITING, "scheduler", as_of=_AS_OF, fixed=_FIXED)
    destination: Destination = embedded()

    def run(self) -> object:
        from gamepay_cli.engine.money import LTV
        from gamepay_cli.engine.money_inputs import MoneyRequest, read_calendar
        from gamepay_cli.engine.money_tables import write_cohorts

        sales = read_calendar(self.calendar)
        with self.open() as job:
            found = LTV.run(job, MoneyRequest(self.days, self.by, self.cohort, None, sales))
            return write_cohorts(job, found, self.destination) if self.destination.output else found

    def render(self, result: Json) -> None:
        by, unit = result["by"], f", in {result['currency']}" * bool(result["currency"])
        rows = result["cohorts"][-_SHOWN:]
        which = f"each {result['cohort']}'s installs"
        if by and result["segments"]:
            rows = sorted(result["segments"], key=lambda row: -row["installs"])[:_SHOWN]
            which = f"the installs since {rows[0]['cohort']}"
        say(
            f"Revenue in the first {counted(result['days'], 'day')} of {which}, "
            f"as of {result['as_of']}{unit}:\n"
        )

        def names(row: Json) -> list[Any]:
            return _labels(result, row) or [row["cohort"]]

        left = range(len(by) or 1)
        table(
            [*(by or ["cohort"]), "installs", "so far", "expected", "90% interval", "each"],
            (
                [
                    *(*names(x), x["installs"], amount(x["revenue"]), amount(x["expected"])),
                    between(x["interval"]),
                    f"{x['expected'] / x['installs']:,.2f}" if x["installs"] else None,
                ]
                for x in rows
            ),
            left,
        )
        if paid := [row for row in rows if row.get("roas") is not None]:
            say()
            table(
                [*(by or ["cohort"]), "cost", "return on it", "pays back on day", "chance"],
                (
                    [
                        *(*names(x), amount(x["cost"]), percent(x["roas"], 0), x["payback_day"]),
                        chance(x["payback_chance"]),
                    ]
                    for x in paid
                ),
                left,
            )
        if len(result["cohorts"]) > len(rows):
            say(f"--json has all {counted(len(result['cohorts']), 'cohort')}.")
        if costs := result["unmatched_costs"]:
            named = ", ".join(f"{name} ({amount(x)})" for name, x in list(costs.items())[:5])
            say(f"Costs that match no player: {named}.")
        if beyond := result["extrapolated_days"]:
            say(
                f"\nThe logs show a player's first {counted(result['days'] - beyond, 'day')}. The "
                f"other {beyond:,} are extrapolated, untested, and widen the intervals."
            )
        say(f"\n{verdict_text(result['backtest'], 'cohorts')}")
        _say_written(result)


def render_values(result: Json) -> None:
    """The list of `scores --target ltv:DAYS`."""
    rows = result["scores"]
    say(
        f"Revenue in each player's first {counted(result['horizon'], 'day')}, as of "
        f"{result['as_of']}, top {len(rows):,} of {result['candidates']:,}:"
    )
    reasons = ["Reasons"] * bool(rows and "reasons" in rows[0])
    table(
        ["Rank", "Player", "So far", "Expected", *reasons],
        (
            [
                x["rank"],
                x["player_id"],
                f"{x['revenue']:,.2f}",
                f"{x['expected_ltv']:,.2f}",
                *("\n".join(x["reasons"]) for _ in reasons),
            ]
            for x in rows
        ),
        left=(1, 4),
    )


def render_value(result: Json) -> None:
    """`explain --target ltv:DAYS`."""
    say(
        f"{result['player_id']}: {result['expected_ltv']:,.2f} expected in their first "
        f"{counted(result['horizon'], 'day')}, of which {result['revenue']:,.2f} has come by "
        f"{result['as_of']}. Rank {result['rank']:,} of {result['candidates']:,}."
    )
    for title, key in ("Raises it", "raises"), ("Lowers it", "lowers"):
        if result[key]:
            say(f"\n{title}, most first:")
            say("\n".join(f"  {x['words']} ({x['effect']:+,.2f})" for x in result[key]))


def render_trials(result: Json) -> None:
    """`evaluate --target ltv:DAYS`."""
    if trials := result["backtest"]["dates"]:
        say(
            "The young cohorts of past dates, up to the age that the logs then showed. The shares "
            "are of the revenue that was still to come."
        )
        table(
            ["Cut-off", "Days", "Expected", "Came", "Top 10% share", "By revenue so far"],
            (
                [
                    *(x["as_of"], x["days"], amount(x["expected"]), amount(x["actual"])),
                    *(percent(x[key], 0) for key in ("top_tenth_share", "rule_top_tenth_share")),
                ]
                for x in trials
            ),
        )
    say(verdict_text(result["backtest"], "cohorts"))
    say(f"\nNext: gamepay scores --target {result['target']} --top 20 --reasons")


def _say_segments(result: Json, *keys: str) -> None:
    say()
    table(
        [*result["by"], *(_TITLES.get(key, "90% interval") for key in keys)],
        (
            [*_labels(result, row), *((amount if x in _TITLES else between)(row[x]) for x in keys)]
            for row in result["segments"][:_SHOWN]
        ),
        left=range(len(result["by"])),
    )


def _say_written(result: Json) -> None:
    if "output" in result:
        say(f"Wrote {counted(result['rows'], 'row')} to {written_to(result)}.")


def _labels(result: Json, row: Json) -> list[str]:
    return ["(none)" if row[name] is None else row[name] for name in result["by"]]


def _more(count: int, noun: str) -> None:
    if count > _SHOWN:
        say(f"--json has all {counted(count, noun)}.")
