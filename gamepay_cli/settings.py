"""The settings of the prediction chain: one name for each, in flags, variables, files and code."""

import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

from gamepay_cli.errors import UsageError
from gamepay_cli.flags import Flags, flag, flags_in, option

DEFAULT_WORKSPACE = "gamepay-workspace"
FIRST_PURCHASE = "first-purchase"
IDENTITY = ("target", "newcomers")
"""The settings that name a task. They are never inherited, since they say whose to inherit."""
_OF_GRAPH = (
    *("window", "horizon", "seed", "relation", "max_group_size", "strong_tie"),
    *("fixed", "quiet_days"),
)
_OF_FEATURES = ("communities", "hole_communities", "event_names")
MODELS = ("auto", "lcfm", "fm", "logistic", "svm", "forest", "gbdt")


_of_graph = partial(option, heading="Graph and features")
_of_model = partial(option, heading="Model")
_of_tuning = partial(option, None, heading="Tuning, which is otherwise chosen on held-out players")


@dataclass(frozen=True)
class Settings(Flags):
    """All that decides the chain's output, as stages record it. None is chosen on validation."""

    target: str = option(
        FIRST_PURCHASE,
        "What to predict, such as spend, churn, event:NAME or uplift:CAMPAIGN.",
        "NAME",
    )
    newcomers: int | None = option(
        None, "Only players first seen in the last DAYS days.", "DAYS", bounds=(1, 365)
    )
    window: int = option(28, "Days of history to look at.", "DAYS", bounds=(1, 3650))
    horizon: int = option(14, "Days ahead to predict.", "DAYS", bounds=(1, 3650))
    seen: int | None = option(
        None,
        "Score those seen in the last DAYS days. [default: the window; for churn a quarter]",
        "DAYS",
        bounds=(1, 3650),
    )
    seed: int = _of_model(0, "Seed of sampling and of training.", bounds=(0, 2**31 - 1))
    relation: str = _of_graph(
        "coplay", "What makes two players neighbours.", choices=("coplay", "guild", "friends")
    )
    fixed: tuple[str, ...] = _of_graph(
        (), "A `players` column, or friends or guilds, that never changes; repeatable.", "NAME"
    )
    quiet_days: tuple[str, ...] = _of_graph(
        (), "A day, or FROM..TO, that was quiet and is not missing; repeatable.", "FROM..TO"
    )
    strong_tie: int = _of_graph(
        5, "A tie is strong above this many shared matches.", bounds=(0, 65_534)
    )
    max_group_size: int = _of_graph(
        200, "Larger matches or guilds add no edges.", bounds=(2, 100_000)
    )
    communities: str = _of_graph(
        "louvain", "How communities are found.", choices=("louvain", "leiden", "cnm")
    )
    hole_communities: int = 8
    """How many of the largest communities count for structural holes. It is no flag."""
    event_names: int = _of_graph(
        24, "Commonest event names that get their own columns.", bounds=(0, 1000)
    )
    model: str = _of_model("auto", "What to fit; lcfm is the paper's.", choices=MODELS)
    ignore_attribute: tuple[str, ...] = _of_model(
        (), "Keep this column out of the model; repeatable.", "COLUMN"
    )
    loss: str = _of_model("logistic", "The FM's loss.", choices=("logistic", "square"))
    negatives: float = 10.0
    """Under-sampling keeps this many of the commoner label for each of the rarer. It is no flag."""
    factors: int | None = _of_tuning("The FM's latent size, k.", bounds=(1, 255))
    regularization: float | None = _of_tuning(
        "The FM's penalty on factors, lambda.", bounds=(0, 10**6)
    )
    learning_rate: float | None = _of_tuning("The FM's step size, eta.", bounds=(1e-9, 10**9))
    epochs: int | None = _of_tuning("Passes of SGD, T1.", bounds=(1, 100_000))
    consistency: float | None = _of_tuning(
        "Weight of agreeing with neighbours, mu.", bounds=(0, 10**6)
    )
    propagation_rate: float | None = _of_tuning("Rate of propagation, gamma.", bounds=(0, 1))
    rounds: int | None = _of_tuning("Rounds of propagation, T2.", bounds=(0, 1000))

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in vars(self).items():
            if value and isinstance(value, tuple):
                self.settle(name, tuple(sorted(set(value))))
        day_ranges(self.quiet_days)

    def picked(self, names: Collection[str] | None = None) -> dict[str, Any]:
        """Some settings, or all, as they are written to JSON."""
        values = {k: v for k, v in vars(self).items() if names is None or k in names}
        return {k: list(v) if isinstance(v, tuple) else v for k, v in values.items()}

    def stored(self, names: Collection[str]) -> dict[str, Any]:
        """Those that a recipe holds. An optional one at its default makes no stage stale."""
        values = self.picked(names)
        return {k: v for k, v in values.items() if k not in _OPTIONAL or v != DEFAULTS[k]}


_OPTIONAL = (*IDENTITY, "seen", "fixed", "quiet_days")


def day_ranges(texts: Collection[str]) -> list[tuple[date, date]]:
    """The first and last day of each `--quiet-days`."""
    ranges = []
    for text in texts:
        first, _, last = text.partition("..")
        try:
            ranges.append((date.fromisoformat(first), date.fromisoformat(last or first)))
        except ValueError:
            ranges.append((date.max, date.min))
        if ranges[-1][0] > ranges[-1][1]:
            raise UsageError(f"--quiet-days takes days like 2025-03-01..2025-03-05, not {text!r}.")
    return ranges


DEFAULTS: Mapping[str, Any] = Settings().picked()
_FLAGS = flags_in(Settings)


def taken_by(stage: str) -> list[str]:
    """The settings that the chain's commands take, up to that of this stage."""
    last = {"graph": _OF_GRAPH, "features": _OF_GRAPH + _OF_FEATURES}.get(stage)
    return [x for x in DEFAULTS if x not in IDENTITY and (last is None or x in last)]


def taken_before(stage: str) -> list[str]:
    """The settings that a stage's command inherits, unless it is given them."""
    before = {"graph": None, "features": "graph", "model": "features"}.get(stage, "model")
    return taken_by(before) if before else []


def introduced_by(stage: str) -> list[str]:
    return [name for name in taken_by(stage) if name not in taken_before(stage)]


def flags_of(stage: str) -> list[str]:
    """The settings that a stage's command, or `run`, has flags for."""
    names = ["window", "horizon", "seen", "seed", *introduced_by(stage)]
    if stage in ("graph", "features", "observations", "run"):
        names = taken_by("features" if stage == "observations" else stage)
    return [name for name in dict.fromkeys(names) if name in _FLAGS]


def as_flags(values: Mapping[str, Any]) -> str:
    """The flags, each after a space, that give these settings where they are not the defaults."""
    return "".join(
        f" {flag(name)} {shlex.quote(str(item))}"
        for name, value in values.items()
        if name in _FLAGS and value != DEFAULTS[name]
        for item in (value if isinstance(value, list) else [value])
    )
