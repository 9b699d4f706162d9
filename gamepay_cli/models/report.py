"""What was chosen for a model, and how it did on the players who were held out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gamepay_cli.results import FLATTENED


@dataclass(frozen=True)
class MemberShare:
    family: str
    share: float
    """Of the blend, by how much it moves the scores."""
    choices: dict[str, Any] = field(metadata=FLATTENED)
    steps: int | None


@dataclass(frozen=True)
class Propagation:
    """The paper's μ, γ and T2."""

    consistency: float = 0.0
    propagation_rate: float = 0.0
    rounds: int = 0

    @property
    def strength(self) -> float:
        return self.consistency * self.propagation_rate


@dataclass(frozen=True)
class Validation:
    players: int
    positives: int
    auc: float
    auc_before_propagation: float
    rule_auc: dict[str, float]
    beats_rules: bool
    sample_auc: dict[str, float]
    """Of each family that was tried, on the held-out part of the sample."""
    is_forward: bool = False
    """Whether the latest cut-offs were held out, and not folds of players."""
    named: Mapping[str, int] = field(default_factory=dict, metadata=FLATTENED)
    """The positives again, under the target's own key."""


@dataclass(frozen=True)
class TrainingReport:
    members: list[MemberShare]
    propagation: Propagation
    validation: Validation
    moved: list[str] = field(default_factory=list)
    """Features that were left out, since they mean something else at the cut-off to be scored."""
