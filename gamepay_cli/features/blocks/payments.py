"""A payer's own recency, frequency, money and refunds."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from gamepay_cli.features.block import Block, PlayerProfile, ago, columns, counted_or_no, versus
from gamepay_cli.graph.csr import Array
from gamepay_cli.periods import midnight
from gamepay_cli.plurals import counted
from gamepay_cli.schemas import PAYMENT_KIND

if TYPE_CHECKING:
    from gamepay_cli.features.game import Game

_SPIKE_DAYS = 7
_ROUGH = ("purchase_pace", "spend_pace", "purchases_missed", "spend_spike")
_lifelong = partial(columns, "payments", is_steady=False)


def _payment_columns(game: "Game") -> list[pl.Series]:
    """Sum the payments. numpy adds them in their fixed order, whatever the thread count."""
    paid, window = game.payments, game.settings.window
    rows, size = game.rows_of(game.payment_codes) + 1, len(game.ids) + 1
    age = _days_before(game, paid["time"])
    kind, amounts = paid.select(PAYMENT_KIND).to_series().to_numpy(), paid["amount"].to_numpy()
    net, is_purchase, inside = np.nan_to_num(amounts), kind > 0, age <= window

    def total(values: Array) -> Array:
        return np.bincount(rows, values, size)[1:].astype(np.float64)

    def of_purchases(pick: np.ufunc, values: Array) -> Array:
        found = np.full(size, np.nan)
        pick.at(found, rows[is_purchase], values[is_purchase])
        return found[1:]

    first = game.rows_from(game.payer_codes, _days_before(game, game.payers["first_paid_at"]))
    last, count, priced = of_purchases(np.fmin, age), total(is_purchase), total(amounts > 0)
    span, spend_ever = first + window / 4, total(net)
    lately = total(net * (age <= _SPIKE_DAYS)).clip(0)
    price = net[amounts > 0].mean() if (amounts > 0).any() else 1.0
    usual = (spend_ever - lately).clip(0) * _SPIKE_DAYS / np.fmax(span - _SPIKE_DAYS, _SPIKE_DAYS)
    fading = 0.5 ** (age / (window / 2))
    found = {
        "is_payer": ~np.isnan(first),
        "window_purchases": total(is_purchase & inside).astype(np.int32),
        "window_spend": total(net * inside),
        "purchases_ever": count.astype(np.int32),
        "spend_ever": spend_ever,
        "days_since_purchase": last,
        "days_since_first_purchase": first,
        "purchase_pace": total(is_purchase * fading),
        "spend_pace": total(net * fading),
        "purchases_missed": last * count / (span - last),
        "mean_purchase": total(net * is_purchase) / np.where(priced > 0, priced, np.nan),
        "largest_purchase": of_purchases(np.fmax, amounts),
        "spend_spike": lately / (usual + price),
        "refunds": total(kind < 0).astype(np.int32),
        "refunded": np.abs(total(net * (kind < 0))),
    }
    found |= {name: found[name].astype(np.float32) for name in _ROUGH}
    if not game.renewals.is_empty():
        subscribers, due = game.renewals["player_id", "renewal_in"]
        found["renewal_in"] = game.rows_from(game.codes_of(subscribers), due.to_numpy())
    return [pl.Series(name, values, nan_to_null=True) for name, values in found.items()]


def _days_before(game: "Game", times: pl.Series) -> Array:
    return np.asarray((midnight(game.as_of) - times).dt.total_microseconds().to_numpy() / 86_400e6)


def _purchases(player: PlayerProfile) -> str:
    if not player.features["is_payer"]:
        return "has never paid"
    lately = counted_or_no(player.features["window_purchases"], "purchase")
    days = counted(player.window, "day")
    return f"made {lately} in {days}, {player.features['purchases_ever']:,} in all"


def _last_purchase(player: PlayerProfile) -> str | None:
    days = player.features["days_since_purchase"]
    return None if days is None else f"last purchased {ago(days)}"


def _spend(player: PlayerProfile) -> str | None:
    if not player.features["is_payer"]:
        return None
    times = versus(player.features["window_spend"], player.mean["window_spend"])
    return (
        f"spent {times if player.features['window_spend'] > 0 else 'nothing'} in "
        f"{counted(player.window, 'day')}"
    )


def _renewal(player: PlayerProfile) -> str:
    if (days := player.features.get("renewal_in")) is None:
        return "has no subscription"
    return (
        f"is due to renew within {counted(int(days) + 1, 'day')}" if days >= 0 else "did not renew"
    )


def _price(player: PlayerProfile) -> str | None:
    price = player.features["mean_purchase"]
    return price and f"pays {versus(price, player.mean['mean_purchase'])} for a purchase"


PAYMENTS = Block(
    tables={"payments": "ever", "players": "ever"},
    columns=[
        *columns("payments", "purchases", "is_payer", "window_purchases", "purchase_pace"),
        *columns("payments", "spend", "window_spend", "spend_pace"),
        *columns("payments", "price", "mean_purchase"),
        *columns("payments", "spike", "spend_spike"),
        *columns("payments", "renewal", "renewal_in"),
        *_lifelong("purchases", "purchases_ever"),
        *_lifelong("spend", "spend_ever"),
        *_lifelong("price", "largest_purchase"),
        *_lifelong("last purchase", "days_since_purchase", "purchases_missed"),
        *_lifelong("first purchase", "days_since_first_purchase"),
        *_lifelong("refunds", "refunds", "refunded"),
    ],
    compute=_payment_columns,
    wording={
        "purchases": _purchases,
        "last purchase": _last_purchase,
        "first purchase": lambda p: (
            f"first paid {ago(p.features['days_since_first_purchase'])}"
            if p.features["is_payer"]
            else None
        ),
        "spend": _spend,
        "renewal": _renewal,
        "price": _price,
        "spike": lambda p: (
            f"spent {'far more than before' if p.features['spend_spike'] > 2 else 'money'} "
            f"in the last {_SPIKE_DAYS} days"
            if p.features["spend_spike"]
            else None
        ),
        "refunds": lambda p: f"had {counted_or_no(p.features['refunds'], 'refund')}",
    },
    needs="tables",
)
