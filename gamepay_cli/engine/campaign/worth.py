"""What players would spend if an offer swayed them, before any campaign has shown it."""

from datetime import date

import polars as pl

from gamepay_cli.engine.features import FEATURES
from gamepay_cli.engine.model import MODEL
from gamepay_cli.engine.question import Question
from gamepay_cli.features.groups import in_groups
from gamepay_cli.graph.numbering import positions
from gamepay_cli.models.encoding import Encoding
from gamepay_cli.tasks.labels import Periods
from gamepay_cli.uplift.experiment import Numbers
from gamepay_cli.uplift.worth import Worth

_SAMPLE = 50_000
_OF_PLAY = ("recency", "login_days")


def spend_of_wanted(question: Question, as_of: date, ids: pl.Series) -> pl.DataFrame:
    """`player_id` and `spend` of those who did what the studio wants in a cut-off's horizon."""
    target, tables, end = question.target, question.tables, question.horizon_end(as_of)
    ids = ids.filter(
        (target.outcomes(tables, Periods.alike(ids, as_of, end)) > 0) == target.is_wanted
    )
    return ids.to_frame().with_columns(spend=Periods.alike(ids, as_of, end).net_spend(tables))


def spend_if_swayed(question: Question, as_of: date, ids: pl.Series) -> Numbers | None:
    """For some candidates, by those of their model's cut-off. None if they did not differ."""
    tested, trained = MODEL.behind(question, as_of)
    window = tested.calendar(tested.horizon_end(trained)).training_window()
    if not (window and (model := MODEL.usable(tested, trained))):
        return None
    names = set(model.summary.columns)
    for day in (window.as_of, as_of):
        stored = FEATURES.usable(tested, day)
        names &= set[str]().union(*stored.summary.columns.values()) if stored else set()
    telling = {*in_groups(names, "attributes", "payments"), *names.intersection(_OF_PLAY)}
    if not telling:
        return None
    columns = ["player_id", *sorted(telling)]
    like = FEATURES.load_reached(tested, window.as_of, columns)
    wanted = spend_of_wanted(tested, window.as_of, like["player_id"])
    wanted = wanted.gather_every(1 + wanted.height // _SAMPLE)
    like, spent = like[positions(wanted["player_id"], like["player_id"])], wanted["spend"]
    if not spent.sum():
        return None
    encoding = Encoding.learn(like.drop("player_id"))
    if not (worth := Worth.learn(encoding.encode(like), spent.to_numpy())):
        return None
    now = FEATURES.load_for(tested, as_of, ids, columns)
    multiples = worth.of(encoding.encode(now))[positions(ids, now["player_id"])]
    return multiples * float(spent.to_numpy().mean())
