"""A fitted model, the blend of members at its heart, and their form as plain tables."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

import numpy as np
import polars as pl

from gamepay_cli.evaluation.uncertainty import Interval
from gamepay_cli.graph.csr import Array, Floats, Graph
from gamepay_cli.models.calibration import Calibration
from gamepay_cli.models.encoding import Codes, Encoding
from gamepay_cli.models.learners.fm import BinnedFm
from gamepay_cli.models.learners.linear import Additive
from gamepay_cli.models.learners.members import Member
from gamepay_cli.models.learners.trees import Trees
from gamepay_cli.models.propagation import propagate
from gamepay_cli.models.totals import Spread
from gamepay_cli.results import Json
from gamepay_cli.schemas import EXPECTED_AMOUNT

_KINDS: dict[str, type[Member]] = {"fm": BinnedFm, "additive": Additive, "trees": Trees}
_PARAMETERS = pl.Schema(
    {
        "member": pl.Int32(),
        "name": pl.String(),
        "type": pl.String(),
        "shape": pl.List(pl.Int64),
        "values": pl.List(pl.Float64),
    }
)


@dataclass(frozen=True)
class Blend:
    """A weighted sum of members' scores."""

    members: Sequence[Member]
    weights: Sequence[float]
    bias: float = 0.0

    @classmethod
    def of(cls, parts: Sequence[tuple[Member, float]], bias: float = 0.0) -> "Blend":
        """Blend weighted members. The additive ones become one, which takes fewer passes."""
        sums = [(member, weight) for member, weight in parts if isinstance(member, Additive)]
        members: dict[int, Member] = {}
        weights: dict[int, float] = {}
        for member, weight in parts:
            if not isinstance(member, Additive):
                members[id(member)] = member
                weights[id(member)] = weights.get(id(member), 0) + weight
        if sums:
            terms = np.sum([np.float32(weight) * member.terms for member, weight in sums], 0)
            offset = np.array(sum(weight * member.bias for member, weight in sums))
            members[0], weights[0] = Additive(terms, offset), 1.0
        return cls(list(members.values()), list(weights.values()), bias)

    def predict(self, codes: Codes) -> Floats:
        scores = np.full(len(codes), self.bias, np.float32)
        for member, weight in zip(self.members, self.weights, strict=True):
            scores += np.float32(weight) * member.predict(codes)
        return scores

    def to_table(self, first: int = 0) -> tuple[Json, pl.DataFrame]:
        """Plain values, and the members' arrays. With `first`, blends can share a table."""
        kinds = {kind: name for name, kind in _KINDS.items()}
        named = [
            (number, name, array)
            for number, member in enumerate(self.members, first)
            for name, array in vars(member).items()
        ]
        values = {
            "members": [kinds[type(member)] for member in self.members],
            "weights": list(self.weights),
            "bias": self.bias,
        }
        rows = [(number, name, str(x.dtype), list(x.shape), None) for number, name, x in named]
        table = pl.DataFrame(rows, _PARAMETERS, orient="row")
        flat = [pl.Series(array.ravel().astype(float)).implode() for *_, array in named]
        return values, table.with_columns(values=pl.concat(flat)) if flat else table

    @classmethod
    def from_table(cls, values: Json, parameters: pl.DataFrame, first: int = 0) -> "Blend":
        members = []
        for number, kind in enumerate(values["members"], first):
            rows = parameters.filter(member=number)
            described = zip(rows["name", "type", "shape"].iter_rows(), rows["values"], strict=True)
            arrays = {
                name: flat.to_numpy().astype(dtype).reshape(shape)
                for (name, dtype, shape), flat in described
            }
            members.append(_KINDS[kind](**arrays))
        return cls(members, values["weights"], values["bias"])


@dataclass(frozen=True)
class Rival:
    """One of the paper's methods, fitted beside a model for its backtest to show."""

    blend: Blend
    strength: float = 0.0
    rounds: int = 0


@dataclass(frozen=True)
class Model:
    """All that is needed to score a cut-off."""

    encoding: Encoding
    blend: Blend
    strength: float
    """The paper's γμ."""
    rounds: int
    calibration: Calibration
    thresholds: dict[str, float]
    """The `base_score` and the `score` from which a player is predicted to have the label."""
    amount: Blend | None = None
    """Gives the logarithm of what a spender spends. Scores are then those of expected spend."""
    spread: Spread = field(default_factory=Spread)
    rivals: Mapping[str, Rival] = field(default_factory=dict)

    def base_scores(self, codes: Codes) -> Floats:
        amounts = self.amount.predict(codes) if self.amount else None
        return with_amounts(self.blend.predict(codes), self.calibration, amounts)

    def score(self, features: pl.DataFrame, graph: Graph | None) -> pl.DataFrame:
        """Scores in the order of the rows, which are the nodes of `graph` if it propagates."""
        return self.score_codes(self.encoding.encode(features), graph)

    def score_codes(self, codes: Codes, graph: Graph | None) -> pl.DataFrame:
        base = self.blend.predict(codes)
        amounts = self.amount.predict(codes) if self.amount else None
        propagated = propagate(graph, base, self.strength, self.rounds) if graph else base
        columns: dict[str, Array] = {
            "base_score": with_amounts(base, self.calibration, amounts),
            "score": with_amounts(propagated, self.calibration, amounts),
            "probability": self.calibration.probabilities(propagated),
        }
        if self.amount:
            columns[EXPECTED_AMOUNT] = np.exp(columns["score"], dtype=np.float64)
        return pl.DataFrame(columns)

    def rival_scores(self, codes: Codes, graph: Graph) -> dict[str, Floats]:
        return {
            name: propagate(graph, rival.blend.predict(codes), rival.strength, rival.rounds)
            for name, rival in self.rivals.items()
        }

    def interval(self, scores: pl.DataFrame) -> Interval:
        """The 90% interval of the total that some of its scores promise."""
        if self.amount:
            return self.spread.of_amount(
                float(np.exp(scores["score"].to_numpy(), dtype=float).sum())
            )
        return self.spread.of_count(scores["probability"].to_numpy())

    def to_tables(self) -> tuple[Json, dict[str, pl.DataFrame]]:
        """Plain values for a manifest, and the frames `encoding` and `parameters`."""
        values, parameters = self.blend.to_table()
        values |= {
            "strength": self.strength,
            "rounds": self.rounds,
            "calibration": asdict(self.calibration),
            "thresholds": self.thresholds,
            "spread": asdict(self.spread),
            "rivals": {},
        }
        first = len(self.blend.members)
        if self.amount:
            values["amount"], more = self.amount.to_table(first)
            parameters, first = parameters.vstack(more), first + len(self.amount.members)
        for name, rival in self.rivals.items():
            blend, more = rival.blend.to_table(first)
            values["rivals"][name] = vars(rival) | {"blend": blend, "first": first}
            parameters, first = parameters.vstack(more), first + len(rival.blend.members)
        return values, {"encoding": self.encoding.to_table(), "parameters": parameters}

    @classmethod
    def from_tables(cls, values: Json, encoding: pl.DataFrame, parameters: pl.DataFrame) -> "Model":
        blend, amount = Blend.from_table(values, parameters), values.get("amount")
        return cls(
            Encoding.from_table(encoding),
            blend,
            values["strength"],
            values["rounds"],
            Calibration(**values["calibration"]),
            values["thresholds"],
            amount and Blend.from_table(amount, parameters, len(blend.members)),
            Spread(**values["spread"]),
            {
                name: Rival(
                    Blend.from_table(x["blend"], parameters, x["first"]), x["strength"], x["rounds"]
                )
                for name, x in values["rivals"].items()
            },
        )


def with_amounts(scores: Floats, calibration: Calibration, log_amounts: Array | None) -> Floats:
    """The logarithm of the chance times the amount, or with no amounts the scores as they are."""
    if log_amounts is None:
        return scores
    return np.asarray(np.log(calibration.probabilities(scores)) + log_amounts, np.float32)
