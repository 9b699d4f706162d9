"""`gamepay train`: fit a model at a cut-off."""

from datetime import date
from typing import TYPE_CHECKING, Any

from gamepay_cli.errors import DataError, UsageError
from gamepay_cli.periods import require_labels, shift
from gamepay_cli.pipeline import recipes
from gamepay_cli.pipeline.job import Job
from gamepay_cli.pipeline.label_checks import label_warnings, leak_warnings, undated_relations
from gamepay_cli.progress import step
from gamepay_cli.results import jsonable
from gamepay_cli.settings import Settings, flag
from gamepay_cli.targets import target_of
from gamepay_cli.workspace.manifests import Recipe, Stored

if TYPE_CHECKING:
    from gamepay_cli.models.account import Account
    from gamepay_cli.models.model import Model
    from gamepay_cli.models.selection.validation import Cohort


def read_model(stored: Stored) -> "Model":
    from gamepay_cli.models.model import Model

    tables = stored.frame("encoding"), stored.frame("parameters")
    return Model.from_tables(stored.summary["fitted"], *tables)


def build(job: Job, settings: Settings, as_of: date, _recipe: Recipe) -> Stored:
    from gamepay_cli.models.training import fit_model
    from gamepay_cli.stages.cohorts import stand_ins_of, training_cohorts

    require_labels(job.workspace.tables.span(), as_of, settings.horizon)
    snapshot = job.workspace.stages.require(recipes.features(job.workspace, settings, as_of))
    _check_ignored(job, settings, snapshot.summary)
    with step(f"Model at {as_of}"):
        cohorts, looked_back = training_cohorts(job, settings, as_of)
        try:
            model, account = fit_model(cohorts, settings)
        except DataError as problem:
            raise DataError(f"No model for {as_of}. {problem}") from None
    values, tables = model.to_tables()
    used = sorted({field.column for field in model.encoding.fields})
    summary = {
        "as_of": as_of,
        "model": settings.model,
        "candidates": len(cohorts[0].labels),
        **target_of(settings).counted(int(cohorts[0].labels.sum())),
        "offered": stand_ins_of(cohorts[0]).offered,
        "pooled": [
            shift(as_of, -n * settings.horizon) for n in range(1, len(cohorts)) if looked_back
        ],
        "looked_back": looked_back,
        **jsonable(account),
        "columns": used,
        "warnings": [
            *_warnings(settings, account, snapshot.summary["changing_columns"], used),
            *_of_tables(job, settings, as_of, cohorts[0], used),
            *dict.fromkeys(warning for cohort in cohorts for warning in cohort.warnings),
        ],
        "fitted": values,
    }
    recipe = recipes.model(job.workspace, settings, as_of, looked_back)
    return job.workspace.save(recipe, summary, tables)


def _of_tables(
    job: Job, settings: Settings, as_of: date, cohort: "Cohort", used: list[str]
) -> list[str]:
    tables, signs = job.workspace.tables, {"friends": "friend", "guilds": "guild"}
    names = [*used, settings.relation]
    relations = [table for table, word in signs.items() if any(word in name for name in names)]
    free = cohort.ids.filter(~cohort.labels)
    return [
        *label_warnings(tables, settings, as_of, free),
        *undated_relations(tables, relations),
    ]


def _check_ignored(job: Job, settings: Settings, snapshot: dict[str, Any]) -> None:
    """A misspelt name would silently let the column in."""
    from gamepay_cli.features.blocks.events import EVENT_PREFIXES
    from gamepay_cli.features.groups import made_from

    stated = {name for part in job.workspace.tables.parts("players") for name in part.filled}
    known = stated.union(*snapshot["columns"].values())
    for name in settings.ignore_attribute:
        # An event name may be common at one cut-off and unheard of at another.
        if not (made_from(name) & known or name.startswith(EVENT_PREFIXES)):
            raise UsageError(
                f"--ignore-attribute {name}: there is no such column. The attributes are "
                f"{', '.join(snapshot['columns']['attributes'])}."
            )


def _warnings(
    settings: Settings, account: "Account", changing: dict[str, str], used: list[str]
) -> list[str]:
    from gamepay_cli.features.groups import made_from
    from gamepay_cli.models.learners.table import unused_settings

    in_use = {name: sign for name, sign in changing.items() if made_from(name).intersection(used)}
    warnings = leak_warnings(account.suspicious, in_use, settings.ignore_attribute)
    return warnings + [
        f"{flag(name)} has no effect on --model {settings.model}."
        for name in unused_settings(settings)
    ]
