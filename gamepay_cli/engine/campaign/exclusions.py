"""Who may not be on a list, by reason, and the signs that an opt-out file is broken."""

from collections.abc import Iterator, Mapping
from datetime import date

import polars as pl

from gamepay_cli.campaigns.selection import apply_exclusions, in_lasting_holdout
from gamepay_cli.engine.campaign.context import CampaignContext
from gamepay_cli.engine.campaign.requests import Exclusions
from gamepay_cli.engine.graph import load_payers
from gamepay_cli.engine.rounds import has_any_player
from gamepay_cli.errors import GateError
from gamepay_cli.features.attributes import attributes_at
from gamepay_cli.job import Job
from gamepay_cli.periods import shift, today
from gamepay_cli.plurals import counted
from gamepay_cli.progress import log
from gamepay_cli.readers.side_files import read_side_file
from gamepay_cli.schemas import TEXT, respelled
from gamepay_cli.workspace.campaigns import (
    Policy,
    offer_days,
    read_contacts,
    read_policy,
    rounds_during,
)
from gamepay_cli.workspace.filesystems import filesystem_of
from gamepay_cli.workspace.forgotten import Forgotten
from gamepay_cli.workspace.tables import Tables
from gamepay_cli.workspace.workspace import Workspace

# A named cut-off this close to today is a live list, whatever rows have come in since.
_LIVE_DAYS = 2
_FEW = 10
"""So many ids may all be of players who left before the logs begin, or may all opt in again."""


def opt_outs(job: Job, exclusions: Exclusions) -> dict[str, pl.Series]:
    """The ids in each `--exclude` file and in those of the policy, which a command reads once."""
    sources: list[Policy | Exclusions] = [read_policy(job.workspace), exclusions]
    files = {path: source for source in sources for path in source.exclude}
    for path, source in files.items():
        if (key := ("opt-outs", path)) not in job.unstored:
            job.unstored[key] = read_opt_outs(path, source.map, source.encoding)
    return {path: job.unstored["opt-outs", path] for path in files}


def standing(
    exclusions: Exclusions, context: CampaignContext, scores: pl.DataFrame
) -> dict[str, pl.Series]:
    """By reason, those of some scored players who also leave a list that is already made."""
    job, target, ids = context.job, context.outcome, scores["player_id"]
    policy, nobody = read_policy(job.workspace), ids.clear()
    where, is_to_buy = (*policy.where, *exclusions.where), target.labeled_by[0][0] == "payments"
    listed = pl.concat([nobody, *opt_outs(job, exclusions).values()])
    return {
        "payers": _payers(job, context.as_of) if target.excludes_payers else nobody,
        "exclude": opted_out(listed, ids) if len(listed) else nobody,
        "where": ids.filter(~context.meets(scores, where)) if where else nobody,
        "minors": _minors(job.workspace.tables, policy.min_age) if is_to_buy else nobody,
        "lasting_holdout": ids.filter(in_lasting_holdout(ids, policy.holdout)),
    }


def _minors(tables: Tables, min_age: int) -> pl.Series:
    """Those whose latest `age` is a lower number, or a band such as 13-17 that ends lower."""
    names = {x for part in tables.parts("players") for x in part.filled if x.lower() == "age"}
    minors = [pl.Series("player_id", [], TEXT)]
    for name in names if min_age else ():
        rows = tables.read("players", columns=["player_id", "time", "known_at", name])
        ages = rows[name].unique()
        top = ages.str.extract(r"^(?:\D*\d+\D+|[^\d>-]*)(\d+(?:\.\d+)?)[^\d+]*$").cast(float)
        top = pl.select(pl.coalesce(ages.cast(float, strict=False), top)).to_series()
        top -= ages.str.contains(r"(?i)^\s*(<[^=]|under|below)").cast(float)
        # 0 and less stand for an unknown age.
        young = ages.filter((top > 0) & (top < min_age)).implode()
        ever = rows.filter(pl.col(name).is_in(young))["player_id"].unique()
        minors.append(ever.filter(attributes_at(rows, ever, [name])[name].is_in(young)))
    return pl.concat(minors)


def resting(
    exclusions: Exclusions, context: CampaignContext, name: str | None
) -> dict[str, pl.Series]:
    """By reason, those whom earlier lists rule out. A replay heeds later lists too.

    A holdout rests as long as those who got its offer, and counts towards the cap. Otherwise it
    alone would get other campaigns' offers, and night after night it would fill the top of its own.
    """
    workspace, as_of, cooldown = context.job.workspace, context.as_of, exclusions.cooldown
    policy, end = read_policy(workspace), shift(as_of, context.horizon)
    acting = (
        () if exclusions.overlap else rounds_during(workspace, as_of, end, workspace.stages.find)
    )
    horizons = {
        x.campaign: offer_days(x) for x in sorted(acting, key=offer_days) if x.campaign != name
    }
    reach = max(
        cooldown, policy.cap_days or 0, *horizons.values(), context.horizon * bool(horizons)
    )
    age = (as_of - pl.col("day")).dt.total_days()
    contacts = read_contacts(
        workspace, shift(as_of, -reach), shift(as_of, reach) if reach else date.min
    )
    contacts = contacts.filter(pl.col("campaign").ne_missing(name) | (age != 0))
    recent = contacts.filter(cooldown > 0, age.abs() <= cooldown)
    capped = contacts.filter(age.abs() < (policy.cap_days or 0))
    horizon = pl.col("campaign").replace_strict(horizons, default=None, return_dtype=pl.Int64)
    return {
        "cooldown": recent.filter(~pl.col("held_out"))["player_id"],
        "in_holdout": recent.filter("held_out")["player_id"],
        "cap": capped.filter(pl.len().over("player_id") >= (policy.cap or 0))["player_id"],
        "other_campaigns": contacts.filter(age < horizon, -age < context.horizon)["player_id"],
    }


def _payers(job: Job, as_of: date) -> pl.Series:
    """Everyone known to have paid, even after the cut-off, unless history is being replayed."""
    tables = job.workspace.tables
    is_replay = as_of < min(tables.span().end, shift(today(), -_LIVE_DAYS))
    if is_replay:
        log.info("This replays %s, so it may list players who have paid since.", as_of)
    return load_payers(tables, as_of if is_replay else date.max)


def read_opt_outs(path: str, map: Mapping[str, str], encoding: str) -> pl.Series:
    """A file's ids. What a failed export or download leaves is refused."""
    fs, inner = filesystem_of(path)
    if fs.isfile(inner):
        with fs.open(inner, "rb", compression="infer" if path.endswith(".gz") else None) as file:
            start = file.read(4096).lstrip(b"\xef\xbb\xbf\xff\xfe\x00 \t\r\n").lower()
        if not start or start.startswith((b"<!doctype", b"<html", b"<head", b"<?xml", b"<error")):
            raise GateError(
                f"No list was written. --exclude {path} is {'a web page' if start else 'empty'}, "
                "as if its export had failed. A list of nobody has the header player_id."
            )
    return read_side_file(path, {"player_id": TEXT}, map=map, encoding=encoding)["player_id"]


def opted_out(listed: pl.Series, ids: pl.Series) -> pl.Series:
    """Those of `ids` that are listed. One that fits nobody as it stands may differ in spelling."""
    is_listed = ids.is_in(listed.implode())
    others = respelled(listed.filter(~listed.is_in(ids.implode())), "plain")
    return ids.filter(is_listed | respelled(ids, "plain").is_in(others.implode()))


def opt_out_faults(
    workspace: Workspace, files: Mapping[str, pl.Series], before: Mapping[str, int], ids: pl.Series
) -> Iterator[str]:
    """`before` has each file's length in the campaign's last round, and `ids` the candidates."""
    for path, listed in files.items():
        had = before.get(path, 0)
        if len(listed) < had / 2 and had - len(listed) >= _FEW:
            yield f"--exclude {path} has {counted(len(listed), 'id')}, and last time had {had:,}."
        if len(opted_out(listed, ids)):
            continue
        listed = Forgotten.load(workspace.storage).drop(listed.to_frame("player_id"))["player_id"]
        is_plausible = len(listed) < _FEW and _shapes(listed).is_in(_shapes(ids).implode()).all()
        if not (is_plausible or has_any_player(workspace.tables, listed, "plain")):
            yield f"No id in --exclude {path} is a player's, such as {listed[0][:60]!r}."


def _shapes(ids: pl.Series) -> pl.Series:
    """What ids of one kind share: their signs, any digits and letters, and roughly a length."""
    plain = respelled(ids, "plain")
    digits, letters = (plain.str.contains(kind).cast(TEXT) for kind in (r"\d", r"\pL"))
    length = (plain.str.len_chars() // 8).cast(TEXT)
    return plain.str.replace_all(r"\w", "") + digits + letters + length


def eligible_players(
    context: CampaignContext, name: str | None, exclusions: Exclusions
) -> tuple[pl.Series, dict[str, int]]:
    """The players who may be listed, and how many each reason ruled out."""
    candidates = context.scores["player_id"]
    reasons = standing(exclusions, context, context.scores) | resting(exclusions, context, name)
    return apply_exclusions(candidates, reasons)
