"""What the report shows of each uplift target."""

from gamepay_cli.errors import DataError, StageError
from gamepay_cli.pipeline.job import Job
from gamepay_cli.report.contents import Section, UpliftList
from gamepay_cli.stages.report_lists import section_of
from gamepay_cli.stages.uplift.question import UpliftQuestion, uplifts_run
from gamepay_cli.stages.uplift.scoring import due_recipes


def uplift_lists(job: Job) -> list[UpliftList]:
    """A campaign that is damaged, or had not ended by `--as-of`, has nothing to show."""
    lists = []
    for one in uplifts_run(job):
        try:
            lists.append(_list(UpliftQuestion.of(one)))
        except (DataError, StageError):
            continue
    return lists


def _list(question: UpliftQuestion) -> UpliftList:
    target, parts = question.outcome, {}
    for stage, recipe in due_recipes(question).items():
        state = question.job.workspace.stages.state(recipe, check_files=False)
        parts[stage] = section_of(state, recipe.command)
        if state.status == "missing" and not question.job.as_of:
            parts[stage] = _older(question, stage, recipe.command)
    return UpliftList(question.campaign, question.flags, target.gained, target.is_amount, parts)


def _older(question: UpliftQuestion, stage: str, command: str) -> Section:
    if not (stored := question.newest(stage)):
        return Section(command)
    return Section(command, "older", "the logs now reach further", stored.summary)
