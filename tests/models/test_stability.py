"""A feature whose meaning moves between cut-offs is left out, and no other."""

import numpy as np
import polars as pl
import pytest

from gamepay_cli.evaluation.metrics import auc
from gamepay_cli.models.cohort import Cohort, no_edges
from gamepay_cli.models.training import fit_model
from gamepay_cli.settings import Settings


def cohort(seed, stand_in, rows=3000):
    """Three noisy measures of a cause, and a fourth column that `stand_in` makes of it."""
    random = np.random.default_rng(seed)
    cause, noise = random.normal(size=rows), random.normal(size=(4, rows))
    features = {f"count_{name}": cause + noise[n] for n, name in enumerate("abc")}
    features["close_pace"] = stand_in(cause + noise[3] / 4, random)
    labels = 2 * cause - 2 + random.logistic(size=rows) > 0
    ids = pl.Series(range(rows)).cast(pl.String)
    return Cohort(ids, pl.DataFrame(features), labels, no_edges(rows))


@pytest.mark.parametrize(
    ("later", "moved"),
    [
        (lambda x, _: x, []),
        (lambda x, _: 0.5 * x + 0.5, []),
        (lambda x, _: -x, ["close_pace"]),
        (lambda x, random: random.permutation(x), ["close_pace"]),
        (lambda x, _: 0 * x, ["close_pace"]),
        (lambda x, _: x + 100, ["close_pace"]),
    ],
    ids=["same", "rescaled", "reversed", "unrelated", "constant", "past all that was seen"],
)
def test_only_a_feature_that_moved_is_left_out(later, moved):
    trained, scored = cohort(0, lambda x, _: x), cohort(1, later)
    model, report = fit_model([trained], Settings(), upcoming=scored.features)
    assert report.moved == moved
    assert auc(scored.labels, model.score(scored.features, None)["score"].to_numpy()) > 0.8
