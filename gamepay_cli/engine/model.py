"""The model of a cut-off, which learns from what its candidates did in the horizon."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING

from gamepay_cli.engine.examples import LabeledStage, learns_from_play, looks_ahead, training_set
from gamepay_cli.engine.features import FEATURES, left_out_warnings
from gamepay_cli.engine.graph import GRAPH
from gamepay_cli.engine.question import Question
from gamepay_cli.engine.stage import Output, digest
from gamepay_cli.errors import DataError, UsageError
from gamepay_cli.features.blocks.play import EVENT_PREFIXES
from gamepay_cli.features.groups import made_from
from gamepay_cli.models.report import TrainingReport
from gamepay_cli.periods import require_labels, shift
from gamepay_cli.progress import step
from gamepay_cli.results import FLATTENED, Json
from gamepay_cli.settings import introduced_by
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.manifests import Recipe, Stored

if TYPE_CHECKING:
    from gamepay_cli.models.model import Model


@dataclass(frozen=True)
class ModelSummary:
    as_of: date
    model: str
    candidates: int
    positives: Mapping[str, int] = field(metadata=FLATTENED)
    offered: int
    pooled: list[date]
    """The other cut-offs that it learnt from."""
    tried: list[date]
    """The earlier cut-offs whose features it read."""
    looked_back: int
    """How many those are."""
    report: TrainingReport = field(metadata=FLATTENED)
    suspicious: Mapping[str, str]
    columns: list[str]
    warnings: list[str]
    fitted: Json


class ModelStage(LabeledStage[ModelSummary]):
    name, command, summary, revision = "model", "train", ModelSummary, 5
    root, reads = layout.MODELS, FEATURES
    uses = ("target", "horizon", "seed", "quiet_days", *introduced_by("model"))

    def recipe(
        self, question: Question, as_of: date, tried: Sequence[date] | None = None
    ) -> Recipe:
        """`tried` are the earlier cut-offs whose features are read; by default, as last time."""
        if tried is None:
            tried = found.summary.tried if (found := self.find(question, as_of)) else ()
        end = question.horizon_end(as_of)
        inputs = {f"features at {x}": FEATURES.recipe(question, x).fingerprint for x in tried}
        window = question.calendar(end).training_window()
        latest = window.as_of if window else as_of
        if window and (window.mask or latest != as_of):
            inputs["missing days"] = digest((latest, sorted(window.mask)))
        later = {
            f"{table} from {as_of}": question.tables.fingerprint(table, as_of, end)
            for table in ("events", "matches")
            if learns_from_play(question)
        }
        if looks_ahead(question):
            upcoming = FEATURES.recipe(question, end)
            later |= {f"features at {end}": upcoming.fingerprint, **upcoming.later_inputs}
        first = question.task.first_cutoff(latest, tried)
        return self.labeled(question, as_of, inputs, later, first)

    def build(self, question: Question, as_of: date, recipe: Recipe) -> Stored:
        require_labels(question.tables.span(), as_of, question.settings.horizon)
        calendar, target = question.calendar(question.horizon_end(as_of)), question.target
        latest = calendar.require_training_window().as_of
        for stage in (GRAPH, FEATURES) if latest != as_of else ():
            stage.ensure(question.unforced(), latest)
        _check_ignored(question, FEATURES.require(question, latest).summary.columns)
        with step(f"Model at {as_of}"):
            examples = training_set(question, as_of)
            try:
                model, report = examples.fit(question.settings)
            except DataError as problem:
                raise DataError(f"No model for {as_of}. {problem}") from None
        (values, frames), newest = model.to_tables(), examples.cohorts[0].counts
        validation = replace(report.validation, named=target.counted(report.validation.positives))
        summary = ModelSummary(
            as_of=as_of,
            model=question.settings.model,
            candidates=newest.candidates,
            positives=target.counted(newest.positives),
            offered=newest.offered,
            pooled=[day for day in examples.cutoffs if day != as_of],
            tried=list(examples.tried),
            looked_back=len(examples.tried),
            report=replace(report, validation=validation),
            suspicious=examples.suspicious,
            columns=sorted({field.column for field in model.encoding.fields}),
            warnings=[
                *left_out_warnings(list(examples.suspicious)),
                *calendar.warnings(),
                *dict.fromkeys(text for cohort in examples.cohorts for text in cohort.warnings),
            ],
            fitted=values,
        )
        recipe = self.recipe(question, as_of, examples.tried)
        return question.workspace.save(recipe, summary, frames)

    def behind(self, question: Question, as_of: date) -> tuple[Question, date]:
        """The model that scores a cut-off, by its settings and its own cut-off.

        It is the newest for these features whose labels end by then, or else the one to train.
        """
        latest = shift(as_of, -question.settings.horizon)
        needed = [*FEATURES.all_used, "target", "horizon", "seen"]
        for trained in reversed([day for day in self.days(question) if day <= latest]):
            if trained < latest and not _is_reusable(question, trained, as_of):
                break
            found = self.find(question, trained)
            if found and found.settings.stored(needed) == question.settings.stored(needed):
                return question.under(found.settings), trained
            manifest = layout.manifest(self.place(question, trained))
            if not found and question.workspace.storage.exists(manifest):
                return question, trained
        return question, latest


MODEL = ModelStage()


def read_model(output: Output[ModelSummary]) -> "Model":
    from gamepay_cli.models.model import Model

    tables = output.stored.frame("encoding"), output.stored.frame("parameters")
    return Model.from_tables(output.summary.fitted, *tables)


def _is_reusable(question: Question, trained: date, as_of: date) -> bool:
    """Whether a model can score a later cut-off than its own: not if either window lacks days."""
    window = question.calendar(question.horizon_end(trained)).training_window()
    return not ((window and window.mask) or question.calendar(as_of).mask_at(as_of))


def _check_ignored(question: Question, columns: Mapping[str, list[str]]) -> None:
    """A misspelt name would silently let the column in."""
    stated = {name for part in question.tables.parts("players") for name in part.filled}
    known = stated.union(*columns.values())
    for name in question.settings.ignore_attribute:
        # An event name may be common at one cut-off and unheard of at another.
        if not (made_from(name) & known or name.startswith(EVENT_PREFIXES)):
            raise UsageError(
                f"--ignore-attribute {name}: there is no such column. The attributes are "
                f"{', '.join(columns['attributes'])}."
            )
