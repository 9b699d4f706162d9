"""A fitted uplift model: the outcome's score, and how far each offer shifts it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.optimize import isotonic_regression
from scipy.special import expit

from gamepay_cli.graph.csr import Floats
from gamepay_cli.models.encoding import Codes, Encoding
from gamepay_cli.models.model import Blend
from gamepay_cli.results import Json
from gamepay_cli.uplift.experiment import PRIOR, Numbers
from gamepay_cli.uplift.regression import band_edges, chance_of_effect
from gamepay_cli.uplift.worth import Worth

_CLEAR = 2
"""Standard errors by which two effects must differ to be told apart."""
_UNCORRECTED = 0.02
"""The share of a prediction that stays as it was, which keeps players in strict order."""


@dataclass(frozen=True)
class Shift:
    """How far an offer moves the score of each player's outcome."""

    blend: Blend
    promised: list[float]
    delivered: list[float]

    def effects(self, codes: Codes, slope: Numbers) -> Numbers:
        """`slope` says how far each player's outcome moves with that score."""
        raw = slope * self.blend.predict(codes)
        corrected = np.interp(raw, self.promised, self.delivered)
        return np.asarray(_UNCORRECTED * raw + (1 - _UNCORRECTED) * corrected)


def calibration_bands(
    predicted: Numbers, signals: Numbers, weights: Numbers, bands: int
) -> tuple[list[float], list[float]]:
    """Points of a staircase from each band of the predicted effect to the one that was seen.

    Most offers leave some players unmoved, and the noise among those would be taken for money
    where they spend most. So a band's effect is shrunk by the chance that it and the bands like it
    have none.
    """
    band = np.searchsorted(band_edges(predicted, bands), predicted)
    sizes = np.bincount(band, weights)
    seen = np.bincount(band, weights * signals) / sizes
    noise = np.bincount(band, np.square(weights * (signals - seen[band])))
    rising, errors = isotonic_regression(seen, weights=sizes).x, np.sqrt(noise) / sizes
    alike = np.abs(rising - rising[:, None]) <= _CLEAR * np.hypot(errors, errors[:, None])
    largest = np.abs(rising).max() * (alike @ sizes)
    chances = chance_of_effect(alike @ (sizes * rising), alike @ noise, largest)
    levels = isotonic_regression(rising * chances, weights=sizes).x
    ends = [np.quantile(predicted[band == number], [0, 1]) for number in range(len(sizes))]
    return np.concatenate(ends).tolist(), levels.repeat(2).tolist()


@dataclass(frozen=True)
class Link:
    """Chances are modelled as log-odds, and amounts as logarithms."""

    is_amount: bool

    def mean(self, score: Numbers | Floats) -> Numbers:
        score = score.astype(np.float64)
        return np.asarray(
            np.exp(score.clip(-30, 30)) if self.is_amount else expit(score.clip(-12, 12))
        )

    def score(self, mean: float) -> float:
        return float(np.log(mean if self.is_amount else mean / (1 - mean)))

    def slope(self, mean: Numbers) -> Numbers:
        """How far the mean moves with the score. The variance is taken to be in proportion."""
        return mean if self.is_amount else mean * (1 - mean)

    def possible(self, means: Numbers) -> Numbers:
        return means.clip(0, None if self.is_amount else 1)


@dataclass(frozen=True)
class OfferEffect:
    name: str
    share: float
    """Of the members."""
    relative: float
    """The average effect, less what may be luck, over the average outcome with no offer."""
    shift: Shift | None
    """None unless players were shown to differ in their response."""


@dataclass(frozen=True)
class UpliftModel:
    encoding: Encoding
    link: Link
    outcome: Blend
    """The score of a member's outcome, whichever arm they are in."""
    offers: list[OfferEffect]
    least_prior: float | None
    """Where members were chosen by the outcome's score, about the lowest that was tested."""
    worth: Worth | None = None

    def predict(self, features: pl.DataFrame) -> tuple[Numbers, Numbers]:
        """The expected outcome with no offer, and (players, offers): what each would change."""
        return self.from_codes(self.encoding.encode(features), self.prior_in(features))

    def worths(self, features: pl.DataFrame) -> Numbers:
        return (
            self.worth.of(self.encoding.encode(features)) if self.worth else np.ones(len(features))
        )

    def prior_in(self, features: pl.DataFrame) -> Numbers | None:
        return None if self.least_prior is None else features[PRIOR].to_numpy().astype(np.float64)

    def from_codes(self, codes: Codes, prior: Numbers | None) -> tuple[Numbers, Numbers]:
        mixed = self.link.mean(self.outcome.predict(codes))
        slope = self.link.slope(mixed)
        shifts = {x.name: x.shift.effects(codes, slope) for x in self.offers if x.shift}
        if prior is None:
            learnt = sum(x.share * shifts[x.name] for x in self.offers if x.shift)
            growth = 1 + sum(x.share * x.relative for x in self.offers if not x.shift)
            base, reach = (
                self.link.possible((mixed - learnt) / max(growth, 1e-6)),
                np.ones(len(mixed)),
            )
        else:
            # The test says nothing of players below its range, so their effect fades out.
            base, reach = prior, np.minimum(prior / (self.least_prior or 1e-12), 1)
        effects = np.column_stack(
            [reach * shifts[x.name] if x.shift else base * x.relative for x in self.offers]
        )
        return base, self.link.possible(base[:, None] + effects) - base[:, None]

    def to_tables(self) -> tuple[Json, dict[str, pl.DataFrame]]:
        """Plain values for a manifest, and the frames `encoding` and `parameters`."""
        outcome, parameters = self.outcome.to_table()
        first = len(self.outcome.members)

        def stored(part: Shift | Worth | None) -> Json | None:
            nonlocal parameters, first
            if not part:
                return None
            blend, more = part.blend.to_table(first)
            values = {**vars(part), "blend": {**blend, "first": first}}
            parameters, first = parameters.vstack(more), first + len(blend["members"])
            return values

        offers = [{**vars(offer), "shift": stored(offer.shift)} for offer in self.offers]
        values: Json = {"outcome": outcome, "offers": offers, "least_prior": self.least_prior}
        values["worth"] = stored(self.worth)
        tables = {"encoding": self.encoding.to_table(), "parameters": parameters}
        return {**values, **vars(self.link)}, tables

    @classmethod
    def from_tables(
        cls, values: Json, encoding: pl.DataFrame, parameters: pl.DataFrame
    ) -> "UpliftModel":
        def part(kind: type[Shift | Worth], stored: Json | None) -> Any:
            if not stored:
                return None
            blend = Blend.from_table(stored["blend"], parameters, stored["blend"]["first"])
            return kind(**{**stored, "blend": blend})

        return cls(
            Encoding.from_table(encoding),
            Link(values["is_amount"]),
            Blend.from_table(values["outcome"], parameters),
            [OfferEffect(**{**x, "shift": part(Shift, x["shift"])}) for x in values["offers"]],
            values["least_prior"],
            part(Worth, values.get("worth")),
        )


@dataclass(frozen=True)
class BestGain:
    """What some players gain from their best offer, as a score for which reasons can be given."""

    encoding: Encoding
    model: UpliftModel
    prior: Numbers | None
    direction: int

    def base_scores(self, codes: Codes) -> Floats:
        effects = self.model.from_codes(codes, self.prior)[1]
        return np.asarray((self.direction * effects).max(1), np.float32)
