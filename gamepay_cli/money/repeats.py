"""Repeat purchases by BG/NBD (Fader, Hardie and Lee, 2005), with gamma-gamma amounts.

A buyer buys at their own Poisson rate, and after each purchase has their own chance of stopping
for good. A purchase is a day with any, after the first. Time stands still on missing days.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import betaincinv, betaln, expit, gammaln

from gamepay_cli.money.ledger import Array, Ledger, ratio, sums

_QUANTILES = (np.arange(24) + 0.5) / 24
_PRIOR_SPREAD = 3.0
"""Of each parameter's log. It only keeps a fit to a few buyers finite."""


def repeat_revenue(ledger: Ledger, origin: int, counted: Array, age_limit: int) -> Array:
    """Each buyer's purchases, net of refunds, on the counted days from `origin` before an age."""
    stream, size = ledger.purchases, len(ledger.ids)
    rows, clock = stream.rows(0, origin), np.r_[0, stream.known[:origin].cumsum()]
    who, days, amounts = stream.players[rows], stream.days[rows], stream.capped[1][rows]
    is_repeat = (days > ledger.born[who]) & stream.known[days] & (amounts > 0)
    is_repeat &= ~ledger.is_veteran[who]
    if not is_repeat.any():
        return np.zeros(size)
    who, days, amounts = who[is_repeat], days[is_repeat], amounts[is_repeat]
    buyers = np.flatnonzero((ledger.born < origin) & ~ledger.is_veteran)
    born, counts, lasts = ledger.born[buyers], np.bincount(who, minlength=size), np.zeros(size, int)
    np.maximum.at(lasts, who, clock[days] - clock[ledger.born[who]])
    shape = (origin + 1,) * 3
    keys = np.ravel_multi_index((counts[buyers], lasts[buyers], born), shape)
    keys, kinds, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    count, last, first = np.unravel_index(keys, shape)
    ahead = np.r_[0, counted.cumsum()][(first + age_limit - origin).clip(0, len(counted))]
    coming = _purchases(count, last, (clock[origin] - clock[first] - 0.5).clip(0), sizes, ahead)
    tickets = _tickets(counts[buyers], sums(who, amounts, size)[buyers] / amounts.mean())
    return sums(buyers, coming[kinds] * tickets * amounts.mean() * ledger.kept_share(origin), size)


def _purchases(count: Array, last: Array, lived: Array, sizes: Array, ahead: Array) -> Array:
    """How many each kind of buyer makes in `ahead` days: equations 6 and 10 of the paper."""
    counts = np.arange(count.max() + 1)

    def odds_of_gone(r: float, alpha: float, a: float, b: float) -> Array:
        """As a log."""
        silence = (r + count) * np.log((alpha + lived) / (alpha + np.minimum(last, lived)))
        return np.where(count > 0, np.log(a / (b + (count - 1).clip(0))) + silence, -np.inf)

    def likelihood(r: float, alpha: float, a: float, b: float) -> float:
        by_count = gammaln(r + counts) - gammaln(r) + betaln(a, b + counts) - betaln(a, b)
        staying = by_count[count] + r * np.log(alpha) - (r + count) * np.log(alpha + lived)
        return float((sizes * (staying + np.logaddexp(0, odds_of_gone(r, alpha, a, b)))).sum())

    r, alpha, a, b = _fitted(likelihood, (0.3, 30, 1, 3), sizes.sum())
    # The paper's hypergeometric function overflows for frequent buyers, so it is integrated.
    stops = betaincinv(a, b + counts[:, None], _QUANTILES).clip(1e-9)[count]
    logs = -(r + count)[:, None] * np.log1p(stops * (ahead / (alpha + lived))[:, None])
    return np.asarray(expit(-odds_of_gone(r, alpha, a, b)) * (-np.expm1(logs) / stops).mean(1))


def _tickets(counts: Array, paid: Array) -> Array:
    """Each buyer's mean amount (Fader and Hardie, 2013), in units of everyone's mean."""
    times, totals = counts[counts > 0], paid[counts > 0]
    each = np.arange(1, times.max() + 1)

    def likelihood(p: float, spare: float, mean: float) -> float:
        q, scale = 1 + spare, mean * spare / p
        shares = p * times * np.log(totals / (totals + scale)) - q * np.log1p(totals / scale)
        return float((shares - betaln(p * each, q)[times - 1]).sum())

    p, spare, mean = _fitted(likelihood, (3, 2, 1), len(times))
    return ratio(p * paid + spare * mean, p * counts + spare)


def _fitted(likelihood: Callable[..., float], usual: tuple[float, ...], rows: int) -> Array:
    """The likeliest positive parameters, under a wide prior around the usual ones."""

    def loss(logs: Array) -> float:
        strangeness = ((logs / _PRIOR_SPREAD) ** 2).sum() / 2
        return float((strangeness - likelihood(*(usual * np.exp(logs)))) / rows)

    found = minimize(loss, np.zeros(len(usual)), method="L-BFGS-B", bounds=[(-9, 9)] * len(usual))
    return np.asarray(usual * np.exp(found.x))
