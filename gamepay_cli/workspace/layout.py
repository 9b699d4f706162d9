"""Every path in a workspace, relative to its root. No other module spells one.

A stage goes by the name of its manifest without `.json`; its files lie in the same folder.
"""

import re
import zlib
from collections.abc import Mapping
from datetime import date
from typing import Literal
from urllib.parse import quote

LOCK = ".lock"
STAGING = ".staging"
JOURNAL = "journal.json"
SETTINGS = "settings.json"
FORGOTTEN = "forgotten.json"
REPORT = "report.html"
WRITTEN_TABLES = "written_tables"
BUNDLES = "bundles"

TABLES = "tables"
CATALOG = f"{TABLES}/catalog.json"
REJECTS = "rejects"
SET_ASIDE = "set_aside"
TIES = "ties"
ROLLUPS = "rollups"
SNAPSHOTS = "snapshots"
MODELS = "models"
MOBILITY = "mobility"
MONEY = "money"
TARGETS = "targets"
SHARED = f"{TARGETS}/_shared"
MEMBERS = "members"
CAMPAIGNS = "campaigns"
CONTACTS = f"{CAMPAIGNS}/_contacts"
POLICY = f"{CAMPAIGNS}/_policy/policy"
_LONGEST_NAME = 100


FOLDERS: dict[str, Literal["input", "records", "results"]] = {
    **dict.fromkeys((TABLES, REJECTS, SET_ASIDE, TIES), "input"),
    CAMPAIGNS: "records",
    **dict.fromkeys((SNAPSHOTS, MODELS, TARGETS, ROLLUPS, MOBILITY, MONEY), "results"),
}
"""What each holds: loaded rows, stages that nothing can rebuild, or stages that a command can."""


def kind_of(stage: str) -> str:
    """The last step of a stage's name, such as `graph`."""
    return stage.rpartition("/")[2]


def is_record(stage: str) -> bool:
    """Whether nothing can rebuild a stage. Its rows are in a Parquet file of its own name."""
    return stage.startswith(f"{CAMPAIGNS}/") and kind_of(stage) in (MEMBERS, "contacts", "policy")


def manifest(stage: str) -> str:
    return f"{stage}.json"


def stage_of(file: str) -> str:
    """The stage that a file is named after, as its manifest and the rows of a record are."""
    return file.rpartition(".")[0]


def record_rows(stage: str) -> str:
    """The file of a stage for which `is_record` holds."""
    return f"{stage}.parquet"


def beside(stage: str, file: str) -> str:
    """One of a stage's files."""
    return f"{stage.rpartition('/')[0]}/{file}"


def dated(folder: str, day: date, *names: object) -> str:
    """A day's folder, or a stage in it."""
    return "/".join(map(str, (folder, day, *names)))


def history(end: date) -> str:
    """The stage that sums up all play before a date."""
    return dated(ROLLUPS, end, "history")


def day_of(stage: str) -> date:
    """The date of a stage that was named by `dated`."""
    return date.fromisoformat(stage.split("/")[-2])


def task(target: str, newcomers: int | None = None) -> str:
    """The folder of a task. The main one has none: its stages lie at the root."""
    return f"{TARGETS}/{_spelled(target)}" + (f"+newcomers-{newcomers}" if newcomers else "")


def uplift(campaign: str, outcome: str) -> str:
    return f"{task(f'uplift:{campaign}')}/{_spelled(outcome)}"


def _spelled(name: str) -> str:
    spelled = quote(name.replace(":", "-", 1), safe="")
    if len(spelled) > _LONGEST_NAME:
        return f"{spelled[:_LONGEST_NAME]}-{zlib.crc32(spelled.encode()):08x}"
    return spelled


def shared(settings: Mapping[str, object]) -> str:
    """The folder of the graphs and features that targets with these settings share."""
    return f"{SHARED}/{'+'.join(f'{name}-{value}' for name, value in sorted(settings.items()))}"


def part(table: str, day: date | None, stem: str) -> str:
    return f"{TABLES}/{table}/day={day or 'undated'}/{stem}.parquet"


def stem(file: str) -> str:
    """The stem that a file was given by `part`."""
    return kind_of(stage_of(file))


def stem_of_part(digest: int, commit: int, number: int) -> str:
    return f"{digest:016x}-{commit}-{number}"


def commit_of_part(name: str) -> int:
    """The commit that a part's name was given by `stem_of_part`, or 0."""
    found = re.search(r"/\w{16}-(\d+)-\d+\.parquet$", name)
    return int(found[1]) if found else 0


def place_of_part(name: str) -> tuple[str, date | None] | None:
    """The table and day of a file that was named by `part`; None for any other file."""
    found = re.fullmatch(rf"{TABLES}/(\w+)/day=(undated|[\d-]{{10}})/[^/]+\.parquet", name)
    return found and (found[1], None if found[2] == "undated" else date.fromisoformat(found[2]))


def rejects(stem: str) -> str:
    return f"{REJECTS}/{stem}.parquet"


def set_aside(table: str, stem: str) -> str:
    return f"{SET_ASIDE}/{table}/{stem}.parquet"


def table_set_aside(name: str) -> str:
    """The table of a file that was named by `set_aside`."""
    return name.split("/")[1]


def ties(table: str, stem: str) -> str:
    return f"{TIES}/{table}/{stem}.parquet"


def bundle(group: str, version: str) -> str:
    return f"{BUNDLES}/{group}-{version}.parquet"


def group_of_bundle(name: str) -> str:
    return stem(name).rpartition("-")[0]


def written_table(stem: str) -> str:
    return f"{WRITTEN_TABLES}/{stem}.json"


def mobility(task: str) -> str:
    return f"{MOBILITY}/{task}"


def campaign(name: str) -> str:
    return f"{CAMPAIGNS}/{name}"


def members(name: str, round_: object) -> str:
    """A campaign's round: a date, or `imported`."""
    return f"{campaign(name)}/{round_}/{MEMBERS}"


def round_of(stage: str) -> tuple[str, str]:
    """The campaign and the round of a stage that was named by `members`."""
    _, name, round_, _ = stage.split("/")
    return name, round_


def readout(name: str) -> str:
    return f"{campaign(name)}/readout"
