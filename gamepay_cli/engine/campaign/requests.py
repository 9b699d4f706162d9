"""What the campaign commands can be asked. It imports nothing heavy, because `--help` reads it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from gamepay_cli.campaigns import GROUPS, MODEL
from gamepay_cli.databases.destination import Destination
from gamepay_cli.errors import UsageError
from gamepay_cli.flags import Flags, Given, argument, embedded, option
from gamepay_cli.named_flags import named, refuse_unused
from gamepay_cli.results import Json
from gamepay_cli.suffixes import format_of

FIREBASE = "firebase"
SENDERS = {"braze": "csv", "onesignal": "csv", FIREBASE: "jsonl"}
"""The message services, each with the format that it imports."""
_OFFER = re.compile(r"[^\W_][\w.%-]{0,63}")
_CAP = re.compile(r"0*[1-9][0-9]{0,4}/0*[1-9][0-9]{0,4}")
_SIZE, _DAYS, _MONEY = (1, 10**9), (0, 100_000), (0, 10**15)
_share = partial(option, metavar="SHARE", is_share=True)
_of_test = partial(option, heading="Test and offers")
_of_listed = partial(option, heading="Who may be listed")
_of_gates = partial(option, heading="Gates")
_of_writing = partial(option, heading="How the list is written")
_holdout_by = partial(
    _of_test,
    "player",
    "Hold out single players, or whole groups of friends.",
    choices=("player", "friends"),
)


def _costs(help: str, **details: Any) -> Any:
    return option({}, help, "NAME=COST", name="offer", bounds=_MONEY, **details)


@dataclass(frozen=True, kw_only=True)
class SideFiles(Flags):
    """How to read files of player ids."""

    map: Mapping[str, str] = option(
        {}, "Where a field is in the files; repeatable.", "FIELD=COLUMN", heading="Reading files"
    )
    encoding: str = option("utf-8", "The files' encoding.", heading="Reading files")


@dataclass(frozen=True, kw_only=True)
class TimedFiles(SideFiles):
    """How to read files of player ids and times."""

    timezone: str = option(
        "UTC", "The zone of times and dates that state none.", heading="Reading files"
    )


@dataclass(frozen=True, kw_only=True)
class Exclusions(SideFiles):
    """Who may not be on a list."""

    exclude: tuple[str, ...] = _of_listed(
        (), "Never list these ids; repeatable.", "FILE", guards_players=True
    )
    where: tuple[str, ...] = _of_listed(
        (),
        'In SQL, such as "age >= 18"; repeatable.',
        "CONDITION",
        has_spaces=True,
        guards_players=True,
    )
    cooldown: int = _of_listed(
        0, "Skip players whom any campaign selected in so many days.", "DAYS", bounds=_DAYS
    )
    overlap: bool = _of_listed(False, "Also list players who are in another campaign's horizon.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.exclude:
            refuse_unused(["map", "encoding"], "without --exclude FILE")


@dataclass(frozen=True, kw_only=True)
class Offering(Flags):
    """The offers, and what may be spent on them."""

    offers: Mapping[str, float] = _costs(
        "An offer, and what it costs for each player; repeatable.", heading="Test and offers"
    )
    budget: float | None = _of_test(None, "The most that offers may cost.", "AMOUNT", bounds=_MONEY)
    count_friends: bool = _of_test(False, "Add the effect on close ties, if a test showed one.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.settle("offers", dict(sorted(self.offers.items())))
        for name in self.offers:
            if name.lower() == "holdout" or not _OFFER.fullmatch(name):
                raise UsageError(
                    f"--offer: {name[:80]!r} cannot name an offer. Use one like sale-20."
                )


@dataclass(frozen=True, kw_only=True)
class Design(Offering):
    """A campaign's groups, its holdout and its offers."""

    top: int | None = option(None, "Players in each group, holdout included.", "N", bounds=_SIZE)
    group: tuple[str, ...] = _of_test(
        (), "Who chooses: model, no-social or prior; repeatable. [default: model]", "NAME[=N]"
    )
    holdout: float = _share(
        0.0, "The share that gets no offer, such as 0.1 or 10%.", bounds=(0, 0.999999)
    )
    holdout_by: str = _holdout_by()
    explore: float | None = _share(
        None,
        "The share of the list drawn at random. [default: 5% under uplift with a holdout]",
        bounds=(0, 1),
        heading="Test and offers",
    )
    salt: str = _of_test("", "What the holdout is drawn with. [default: NAME]")

    def __post_init__(self) -> None:
        super().__post_init__()
        if MODEL not in self.groups:
            refuse_unused(["explore", "count_friends"], "without the group model")
        if not self.holdout:
            refuse_unused(["holdout_by"], "without --holdout")

    @property
    def groups(self) -> dict[str, int | None]:
        """The size of each group. None leaves it to the budget."""
        sizes, has_budget = {}, self.budget is not None
        texts = ",".join(self.group or [MODEL]).split(",")
        if all("=" in text for text in texts):
            refuse_unused(["top"], "where every --group has its own size")
        for text in texts:
            group, _, size = text.strip().replace("_", "-").partition("=")
            if group not in GROUPS:
                raise UsageError(f"--group must be one of {', '.join(GROUPS)}, not {group!r}.")
            if not (size or self.top or has_budget):
                raise UsageError("Say how many players to choose: add --top N, or --budget AMOUNT.")
            if size and not re.fullmatch(r"0*[1-9][0-9]{0,8}", size.strip()):
                raise UsageError(f"--group {group}=N needs a whole number from 1, not {size!r}.")
            sizes[group] = int(size) if size else self.top
        if has_budget and list(sizes) != [MODEL]:
            raise UsageError("--budget fills the group model alone. For other groups, use --top.")
        return {group: sizes[group] for group in GROUPS if group in sizes}

    @property
    def stated(self) -> Json:
        """As a round's recipe holds it."""
        plain = {key: value for key, value in asdict(self).items() if key not in ("top", "group")}
        return {"groups": self.groups, **plain}


def lasting_flags(stated: Given) -> str:
    """What must stay the same from night to night, of a stated design."""
    draw = " --holdout-by {holdout_by} --salt {salt}".format(**stated) if stated["holdout"] else ""
    return f"--group {','.join(stated['groups'])} --holdout {stated['holdout']}{draw}"


@dataclass(frozen=True, kw_only=True)
class Gates(Flags):
    """What the logs and the model must meet before a list is written."""

    max_age: int = _of_gates(
        2, "Whole days that the logs may lag behind today.", "DAYS", bounds=_DAYS
    )
    min_volume: float = _share(
        0.65,
        "The share of its usual rows that a recent day must have.",
        bounds=(0, 1),
        heading="Gates",
    )
    max_payment_gap: int | None = _of_gates(
        None,
        "Days that may pass with no payment. [default: from the usual rate]",
        "DAYS",
        bounds=_DAYS,
    )
    min_auc_gain: float = _of_gates(
        0.0,
        "The model's least lead over the best simple rule. [default: 0]",
        "AUC",
        bounds=(-1, 1),
        is_share=True,
    )
    waive: tuple[str, ...] = _of_gates(
        (),
        "Go ahead although this gate fails; repeatable.",
        choices=("stale", "volume", "payments", "backtest", "exclude", "all"),
    )


@dataclass(frozen=True, kw_only=True)
class Delivery(Destination):
    """Where a list goes, and in which shape."""

    output: str | None = option(
        None,
        "Write the list to this file, or with --into to this database. [default: standard output]",
        "PATH",
        short="-o",
    )
    format: str | None = _of_writing(
        None,
        "How to write the list. [default: by the file's name, else csv]",
        choices=("csv", "jsonl", "parquet", *SENDERS),
        variable="OUTPUT_FORMAT",
    )
    """Once it is `resolved`, None means that the list goes inside the result."""
    id_column: str | None = _of_writing(
        None, "The attribute with the sender's id of a player.", "COLUMN"
    )
    escape_ids: bool = _of_writing(False, "In CSV, put ' before an id that is a formula.")

    def resolved(self, can_print: bool) -> "Delivery":
        """With its format decided. A list with no file is printed, or goes inside the result."""
        if self.database:
            refuse_unused(["id_column"], "on a table of a database")
            return replace(self, format=None)
        output = self.output if self.output and self.output != "-" else None
        format = format_of(self.format, output, "csv") if output or can_print else None
        if not format:
            refuse_unused(["format"], "on a list inside the JSON result. Add --output FILE")
        if format in SENDERS and self.escape_ids:
            raise UsageError(f"--escape-ids would give {format} ids that it does not know.")
        if format != "csv":
            refuse_unused(["escape_ids"], "on a list that is not CSV")
        if format == FIREBASE and not output:
            raise UsageError("--format firebase writes two files. Add --output FILE.")
        if format == FIREBASE and not self.id_column:
            raise UsageError(
                "Firebase knows players by installation id. Name the attribute that holds it with "
                "--id-column COLUMN, or --id-column player_id if the game's ids are those."
            )
        if self.id_column and format not in SENDERS:
            raise UsageError(f"--id-column is for --format {', '.join(SENDERS)}.")
        return replace(self, output=output, format=format)


@dataclass(frozen=True, kw_only=True)
class SelectRequest(Flags):
    name: str = argument()
    design: Design = embedded()
    exclusions: Exclusions = embedded()
    gates: Gates = embedded()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.settle("design", replace(self.design, salt=self.design.salt or self.name))


@dataclass(frozen=True, kw_only=True)
class PlanRequest(Offering):
    name: str | None = argument(None)
    top: int | None = option(None, "The most players to contact.", "N", bounds=_SIZE)
    holdout: float = _share(0.2, "The share that a test would hold out.", bounds=(0, 0.999999))
    holdout_by: str = _holdout_by()
    lift: float | None = _share(
        None,
        "The offer's relative effect, until a test has measured it. [default: 20%]",
        bounds=(1e-9, 100),
    )
    exclusions: Exclusions = embedded()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.holdout:
            raise UsageError("A test needs a --holdout above 0.")


@dataclass(frozen=True, kw_only=True)
class Assignment(TimedFiles):
    """A file of `player_id`, `group` and optionally `time` and `cluster`, and how to take it."""

    path: str = argument(metavar="FILE", name="file")
    holdout_group: str | None = option(
        None,
        "The group that got no offer, or '' for none. [default: holdout, else control]",
        "GROUP",
    )
    offers: Mapping[str, float] = _costs("What a group's offer cost for each player; repeatable.")
    shares: Mapping[str, float] = option(
        {},
        "A group's planned share; repeatable. [default: equal]",
        "GROUP=WEIGHT",
        name="share",
        bounds=(1e-12, 10**12),
        is_share=True,
    )


@dataclass(frozen=True, kw_only=True)
class ResponseLogs(TimedFiles):
    """Files of `player_id`, and optionally `time` and `campaign`."""

    reads: tuple[str, ...] = option((), "Who read the message; repeatable.", "FILE")
    clicks: tuple[str, ...] = option((), "Who clicked it; repeatable.", "FILE")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.reads or self.clicks):
            refuse_unused(["map", "encoding"], "without --reads or --clicks")
            refuse_unused(
                ["timezone"] * ("as_of" not in named()), "without --reads, --clicks or --as-of"
            )

    @property
    def paths(self) -> dict[str, tuple[str, ...]]:
        return {"read": self.reads, "clicked": self.clicks}


@dataclass(frozen=True, kw_only=True)
class ReadoutRequest(Flags):
    name: str | None = argument(None)
    all: bool = option(False, "What all campaigns together earned, against the policy's holdout.")
    offers: Mapping[str, float] = _costs(
        "What an offer (with --all, a campaign's) cost for each player; repeatable. [default: as "
        "recorded]"
    )
    logs: ResponseLogs = embedded()
    baseline: str | None = option(
        None,
        "What Lift_Ratio is measured against. [default: prior, control, no-social or the first]",
        "GROUP",
    )
    outcome: str | None = option(
        None, "What counts as converting. [default: the campaign's]", "TARGET"
    )
    by: tuple[str, ...] = option((), "The effect for each value of this; repeatable.", "COLUMN")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.all == bool(self.name):
            raise UsageError("Name one campaign, or add --all for all of them together.")
        if self.all:
            flags = ("reads", "clicks", "baseline", "outcome", "by", "horizon")
            refuse_unused([*flags, "fixed", "ignore_attribute"], "beside --all")


@dataclass(frozen=True, kw_only=True)
class PolicyChange(SideFiles):
    """New rules of the contact policy. Those that are not named stay as they are."""

    cap: str | None = option(
        None, "At most N offers for a player in any DAYS days, or none.", "N/DAYS", variable=""
    )
    holdout: float | None = _share(
        None, "The share of players who never get an offer.", bounds=(0, 0.999999), variable=""
    )
    exclude: tuple[str, ...] = option(
        (), "Never list the ids that this file holds; repeatable, or none.", "FILE", variable=""
    )
    where: tuple[str, ...] = option(
        (), "What listed players must meet, in SQL; repeatable, or none.", "CONDITION", variable=""
    )
    min_age: int | None = option(
        None,
        "Younger players get no offer to buy. [at first: 18]",
        "YEARS",
        bounds=(0, 150),
        variable="",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.cap is None or _given([self.cap]) == () or _CAP.fullmatch(self.cap)):
            raise UsageError(f"--cap takes N/DAYS, such as 2/7, or none, not {self.cap!r}.")
        if not self.exclude:
            refuse_unused(["map", "encoding"], "without --exclude FILE")

    @property
    def rules(self) -> Json:
        """The new values, by the names of `Policy`."""
        rules: Json = {
            x: vars(self)[x] for x in ("holdout", "min_age") if vars(self)[x] is not None
        }
        if self.cap is not None:
            numbers = map(int, self.cap.split("/")) if _given([self.cap]) else (None, None)
            rules |= zip(("cap", "cap_days"), numbers, strict=True)
        if self.exclude:
            rules |= {"exclude": _given(self.exclude), "map": self.map, "encoding": self.encoding}
        return rules | ({"where": _given(self.where)} if self.where else {})


def _given(texts: Sequence[str]) -> tuple[str, ...]:
    """The values of a flag, less the word that clears it."""
    return tuple(text for text in texts if text.strip().lower() not in ("", "none"))
