"""How many of some servers' players would stop playing if those closed, with an interval.

A player plays on with the chance

    usual chance of a match in the horizon * (1 - quitting, if they last played on such a server)

The number who do is beta-binomial, since they do not decide alone and the chances are themselves
off. `quitting` and that correlation are learned from the log's closures, on a grid.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gamepay_cli.mobility.forecast.counts import LEVEL
from gamepay_cli.mobility.forecast.known_at_cutoff import ForecastTiming
from gamepay_cli.mobility.history import (
    DAY,
    NO_SERVER,
    Codes,
    Floats,
    History,
    Mask,
    sampled,
)

_QUITTING, _CORRELATION = (
    axis.ravel() for axis in np.meshgrid((np.arange(50) + 0.5) / 50, np.geomspace(1e-3, 0.6, 16))
)
_USUAL_CORRELATION = 0.02
_PRIOR = np.log(1 - _QUITTING) - (np.log(_CORRELATION / _USUAL_CORRELATION) / 1.5) ** 2 / 2
"""Before a first closure any share may quit, and a lower one is likelier: a third on average."""
_PAST_SPANS, _MOST_PLAYERS = 3, 20_000
_DRAWS = 20_000


@dataclass(frozen=True)
class Exposure:
    """Everyone who played on some servers in the window, in rising order."""

    players: Codes
    usually: Floats
    """Each one's chance of a match in the horizon, if nothing closed."""
    is_resident: Mask
    """Whether their latest match was on a closing server, and no merger takes them along."""

    def staying_share(self) -> Floats:
        """The mean chance of playing on, at each point of the grid."""
        total = self.usually.sum() - _QUITTING * self.usually[self.is_resident].sum()
        return np.asarray(total / max(len(self.players), 1)).clip(1e-4, 1 - 1e-4)


@dataclass(frozen=True)
class LossForecast:
    staying: Floats
    """Each player's chance of playing on."""
    interval: tuple[int, int]
    """Of the number who do not."""

    @property
    def lost(self) -> float:
        return float((1 - self.staying).sum())


def exposure_at(
    history: History,
    timing: ForecastTiming,
    cutoff: int,
    span: int,
    closing: Sequence[int],
    merging: Sequence[int] = (),
) -> Exposure:
    """The players of the servers that go, from rows before the cut-off. A merger harms nobody."""
    rows = history.rows
    seen = _rows_between(history, cutoff - timing.window, cutoff)
    seen = seen[rows.match_server[rows.match[seen]] != NO_SERVER]
    player, server = rows.player[seen], rows.match_server[rows.match[seen]]
    players = np.unique(player[np.isin(server, [*closing, *merging])])
    latest = server[np.searchsorted(player, players, "right") - 1]
    is_resident = np.isin(latest, closing) & ~np.isin(players, player[np.isin(server, merging)])
    return Exposure(players, _return_chances(history, timing, cutoff, span, players), is_resident)


def forecast_loss(exposure: Exposure, past: Sequence[tuple[Exposure, int]]) -> LossForecast:
    """The posterior predictive, given `past` closures with the number who played on after each."""
    from scipy.special import softmax
    from scipy.stats import betabinom

    belief = _PRIOR.copy()
    for earlier, stayed in past:
        belief += betabinom.logpmf(stayed, len(earlier.players), *_beta_shape(earlier))
    weights, random, count = softmax(belief), np.random.default_rng(0), len(exposure.players)
    staying = exposure.usually * (1 - (weights * _QUITTING).sum() * exposure.is_resident)
    drawn = random.choice(len(weights), _DRAWS, p=weights)
    alpha, beta = _beta_shape(exposure)
    lost = count - random.binomial(count, random.beta(alpha[drawn], beta[drawn]))
    low, high = np.quantile(lost, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], method="inverted_cdf")
    expected = count - staying.sum()
    return LossForecast(staying, (int(min(low, expected)), int(max(high, round(expected)))))


def _beta_shape(exposure: Exposure) -> tuple[Floats, Floats]:
    share, strength = exposure.staying_share(), 1 / _CORRELATION - 1
    return share * strength, (1 - share) * strength


def _return_chances(
    history: History, timing: ForecastTiming, cutoff: int, span: int, players: Codes
) -> Floats:
    """The players' ordinary chances of a match within a span. Without an earlier span, 1.

    A logistic regression over the last few spans. Unlike rates by band, it reaches absences longer
    than a young log could yet show.
    """
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    habits, returned = [], []
    for start in range(cutoff - span, cutoff - (_PAST_SPANS + 1) * span, -span):
        active, features = _habits(history, timing, start)
        picked = sampled(len(active), _MOST_PLAYERS, 0)
        came = history.rows.player[_rows_between(history, start, start + span)]
        habits.append(features[picked])
        returned.append(np.isin(active[picked], came))
    labels = np.concatenate(returned)
    if not len(players) or len(np.unique(labels)) < 2:
        return np.full(len(players), float(labels.all()))
    active, features = _habits(history, timing, cutoff)
    with threadpool_limits(1):
        model = LogisticRegression(solver="newton-cholesky").fit(np.concatenate(habits), labels)
        return np.asarray(model.predict_proba(features[np.searchsorted(active, players)])[:, 1])


def _habits(history: History, timing: ForecastTiming, cutoff: int) -> tuple[Codes, Floats]:
    """The active players, with the logarithms of their absence, pace, and usual gaps missed."""
    seen = _rows_between(history, cutoff - timing.window, cutoff)
    player, time = history.rows.player[seen], history.rows.time[seen]
    is_first = np.diff(player, prepend=-1) != 0
    is_new_day = is_first | (np.diff(time // DAY, prepend=0) != 0)
    active = player[is_first]
    days = np.bincount(player[is_new_day], minlength=history.player_count)[active]
    last = time[np.searchsorted(player, active, "right") - 1]
    away, gap = (cutoff - last) / DAY, ((last - time[is_first]) / DAY + 7) / days
    return active, np.column_stack([np.log1p(away), np.log(gap), np.log1p(away / gap)])


def _rows_between(history: History, start: int, end: int) -> Codes:
    """Row numbers, in order of player and then of time."""
    rows = history.rows
    return rows.by_player[((rows.time >= start) & (rows.time < end))[rows.by_player]]
