"""What a player spends who does what the studio wants, such as to make a purchase or to stay."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression
from threadpoolctl import threadpool_limits

from gamepay_cli.models.encoding import Codes
from gamepay_cli.models.model import Blend
from gamepay_cli.uplift.experiment import Numbers
from gamepay_cli.uplift.regression import Targets, band_edges, fit_steps_and_slopes

_LEAST_BAND, _MOST_BANDS = 25, 100


@dataclass(frozen=True)
class Worth:
    """Each player's spend, as a multiple of the average."""

    blend: Blend
    edges: list[float]
    """The blend's scores at which bands of players end."""
    multiples: list[float]

    @classmethod
    def learn(cls, codes: Codes, spent: Numbers) -> "Worth | None":
        """From players who did it. None if they are not shown to differ.

        Logarithms sort them into bands, which no whale can decide, and a band is worth its mean.
        """
        if not spent.any():
            return None
        logs = np.log1p(spent / np.median(spent[spent > 0]))
        with threadpool_limits(1):
            blend = fit_steps_and_slopes(Targets(codes, logs, np.ones(len(logs))))
        scores = blend.predict(codes).astype(np.float64)
        edges = band_edges(scores, min(len(spent) // _LEAST_BAND, _MOST_BANDS))
        if not len(edges):
            return None
        band = np.searchsorted(edges, scores)
        sizes = np.bincount(band)
        means = isotonic_regression(np.bincount(band, spent) / sizes, weights=sizes).x
        return cls(blend, edges.tolist(), (means / spent.mean()).tolist())

    def of(self, codes: Codes) -> Numbers:
        return np.array(self.multiples)[np.searchsorted(self.edges, self.blend.predict(codes))]
