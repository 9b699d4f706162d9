"""The settings of the prediction chain: one name for each, in flags, variables, files and code."""

import math
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any

from gamepay_cli.errors import UsageError

DEFAULT_WORKSPACE = "gamepay-workspace"
CHAIN = ("build-graph", "features", "train", "propagate", "evaluate")
MODELS = ("auto", "lcfm", "fm", "logistic", "svm", "forest", "gbdt")


def _setting(
    default: Any, stage: str, text: str, allowed: tuple[Any, ...] = (), kind: type | None = None
) -> Any:
    """A setting first used by `stage`. `allowed` holds its choices, or a number's bounds."""
    facts = {"stage": stage, "help": text, "allowed": allowed, "kind": kind or type(default)}
    return field(default=default, metadata=facts)


@dataclass(frozen=True)
class Settings:
    """Everything that decides the chain's output. None means: chosen on validation."""

    window: int = _setting(28, "build-graph", "Days of history behind a cut-off.", (1, 3650))
    horizon: int = _setting(14, "build-graph", "Days in which a first purchase counts.", (1, 3650))
    seed: int = _setting(0, "build-graph", "Seed of sampling and of training.", (0, 2**31 - 1))
    relation: str = _setting(
        "coplay",
        "build-graph",
        "What makes two players neighbours.",
        ("coplay", "guild", "friends"),
    )
    strong_tie: int = _setting(
        5, "build-graph", "A tie is strong above this many shared matches.", (0, 65_534)
    )
    max_group_size: int = _setting(
        200, "build-graph", "Larger matches or guilds add no edges.", (2, 100_000)
    )
    communities: str = _setting(
        "louvain", "features", "How communities are found.", ("louvain", "leiden", "cnm")
    )
    hole_communities: int = _setting(
        8, "features", "Largest communities used for structural holes.", (2, 64)
    )
    event_names: int = _setting(
        24, "features", "Commonest event names that get their own columns.", (0, 1000)
    )
    model: str = _setting("auto", "train", "What to fit; lcfm is the paper's.", MODELS)
    ignore_attribute: tuple[str, ...] = _setting(
        (), "train", "Keep this column out of the model; repeatable."
    )
    loss: str = _setting("logistic", "train", "The FM's loss.", ("logistic", "square"))
    negatives: float = _setting(
        10.0, "train", "Under-sample to this many non-payers per new payer.", (0.1, 1e9)
    )
    factors: int | None = _setting(None, "train", "The FM's latent size, k.", (1, 255), int)
    regularization: float | None = _setting(
        None, "train", "The FM's penalty on factors, lambda.", (0, 1e6), float
    )
    learning_rate: float | None = _setting(
        None, "train", "The FM's step size, eta.", (1e-9, 1e9), float
    )
    epochs: int | None = _setting(None, "train", "Passes of SGD, T1.", (1, 100_000), int)
    consistency: float | None = _setting(
        None, "train", "Weight of agreeing with neighbours, mu.", (0, 1e6), float
    )
    propagation_rate: float | None = _setting(
        None, "train", "Rate of propagation, gamma.", (0, 1), float
    )
    rounds: int | None = _setting(None, "train", "Rounds of propagation, T2.", (0, 1000), int)

    def __post_init__(self) -> None:
        ignored = self.ignore_attribute
        names = {ignored} if isinstance(ignored, str) else set(ignored)
        object.__setattr__(self, "ignore_attribute", tuple(sorted(names)))
        for setting in fields(self):
            _check(setting, value := getattr(self, setting.name))
            if value is not None and setting.metadata["kind"] is float:
                object.__setattr__(self, setting.name, float(value))  # 10 must hash as 10.0 does.

    def up_to(self, stage: str) -> dict[str, Any]:
        """The settings of a stage and of those before it, as they are written to JSON."""
        values = {name: getattr(self, name) for name in names_up_to(stage)}
        return {k: list(v) if isinstance(v, tuple) else v for k, v in values.items()}


def _check(setting: Field[Any], value: Any) -> None:
    kind, allowed = setting.metadata["kind"], setting.metadata["allowed"]
    if kind is tuple or (value is None and setting.default is None):
        return
    if kind is str:
        if value not in allowed:
            raise UsageError(f"{flag(setting.name)} must be one of {', '.join(allowed)}.")
        return
    is_number = isinstance(value, int | kind) and math.isfinite(value)
    if not (is_number and allowed[0] <= value <= allowed[1]):
        raise UsageError(
            f"{flag(setting.name)} must be a {'whole ' if kind is int else ''}number from "
            f"{allowed[0]:,} to {allowed[1]:,}, not {value}."
        )


def names_of(stage: str) -> list[str]:
    """Names of the settings that a stage is the first to use."""
    return [setting.name for setting in fields(Settings) if setting.metadata["stage"] == stage]


def names_up_to(stage: str) -> list[str]:
    """Names of the settings of a stage and of those before it."""
    return [name for earlier in CHAIN[: CHAIN.index(stage) + 1] for name in names_of(earlier)]


def names_taken_by(command: str) -> list[str]:
    """The settings that a command of the chain has flags for. It inherits the rest."""
    if command in CHAIN[:2]:
        return names_up_to(command)
    return ["window", "horizon", "seed", *names_of(command)]


def flag(name: str) -> str:
    """A setting's name on the command line."""
    return "--" + name.replace("_", "-")


def as_flags(values: Mapping[str, Any]) -> str:
    """The flags, each after a space, that give these settings where they are not the defaults."""
    defaults = Settings().up_to(CHAIN[-1])
    return "".join(
        f" {flag(name)} {item}"
        for name, value in values.items()
        if name in defaults and value != defaults[name]
        for item in (value if isinstance(value, list) else [value])
    )
