"""Stripe's charges and payment intents, from its API, its webhooks or its dashboard."""

import polars as pl

from gamepay_cli.readers.values.money import MINOR_DIGITS
from gamepay_cli.readers.vendors.declared import Export, Fields, RowRule, Vendor, is_one_of, number

# Where Stripe departs from ISO 4217.
_DIGITS = {**MINOR_DIGITS, "ISK": 2, "UGX": 2, "MGA": 0}
_OBJECT = {
    "object": "object",
    "player_id": "customer|customer.id",
    "time": "created",
    "amount": "amount_captured|amount_received|amount",
    "refunded": "amount_refunded",
    "currency": "currency",
    "transaction_id": "payment_intent|payment_intent.id|id",
    "status": "status|paid",
    "captured": "captured",
    "mode": "livemode",
}
_REFUNDS = {
    "refund_id": "refunds.data[].id",
    "refund_time": "refunds.data[].created",
    "refund_amount": "refunds.data[].amount",
    "refund_status": "refunds.data[].status",
}
_DASHBOARD = {
    "player_id": "Customer ID",
    "time": "Created date (UTC)|Created (UTC)",
    "amount": "Amount",
    "refunded": "Amount Refunded",
    "refund_time": "Refunded date (UTC)",
    "currency": "Currency",
    "transaction_id": "PaymentIntent ID|id",
    "status": "Status",
    "captured": "Captured",
    "mode": "Mode",
}
_PAID = (
    "succeeded",
    "paid",
    "true",
    "disputed",
    "refunded",
    "partially refunded",
    "partially_refunded",
)
_LEFT_OUT = {
    "from test mode": is_one_of("mode", "false", "test"),
    "that were not paid": ~is_one_of("status", *_PAID) | is_one_of("captured", "false"),
}
_UNDATED = (
    "some refunds have no date, so each is dated at its charge. Backtests then know of it too "
    "early, which can flatter them. Export charges with `refunds` expanded, or from the "
    "dashboard with the refunded date."
)


def _payment(amount: pl.Expr, **others: pl.Expr | str) -> Fields:
    return {"amount": amount, "currency": "currency", "transaction_id": "transaction_id", **others}


def _whole(minor: pl.Expr) -> pl.Expr:
    code = pl.col("currency").str.to_uppercase()
    return minor / 10.0 ** code.replace_strict(_DIGITS, default=2, return_dtype=pl.Int64)


def _in_event(paths: str) -> str:
    return "|".join(f"data.object.{path}" for path in paths.split("|"))


_IS_PAYMENT = is_one_of("object", "charge", "payment_intent") | pl.col("object").is_null()
_IS_REFUNDED = pl.col("refunded").str.contains("[1-9]")
_HAS_UNDATED_REFUND = _IS_REFUNDED & pl.col("refund_time").is_null()
_PURCHASE = _payment(_whole(number("amount")))
_OBJECTS = Export(
    {**_OBJECT, **_REFUNDS},
    ("time", "amount", "currency", "status"),
    (
        RowRule(
            "payments",
            "charges and payment intents that succeeded, from the currency's smallest unit",
            _PURCHASE,
            where=_IS_PAYMENT & (pl.col("item") == 0),
        ),
        RowRule(
            "payments",
            "a charge's refunds",
            _payment(
                _whole(number("refund_amount")), time="refund_time", transaction_id="refund_id"
            ),
            where=pl.col("refund_time").is_not_null()
            & ~is_one_of("refund_status", "failed", "canceled"),
            is_refund=True,
        ),
        RowRule(
            "payments",
            "amount_refunded, where the refunds are not listed",
            _payment(_whole(number("refunded"))),
            where=_HAS_UNDATED_REFUND,
            is_refund=True,
        ),
    ),
    _LEFT_OUT,
    {_UNDATED: _HAS_UNDATED_REFUND},
    scale=0.01,
)
_EVENTS = Export(
    {
        **{name: _in_event(paths) for name, paths in _OBJECT.items()},
        **{"type": "type", "time": "created", "event_id": "id"},
        "refunded_before": "data.previous_attributes.amount_refunded",
    },
    ("type", "time", "object"),
    (
        RowRule(
            "payments",
            "charge.succeeded, charge.captured and payment_intent.succeeded, each payment once",
            _PURCHASE,
            where=is_one_of(
                "type", "charge.succeeded", "charge.captured", "payment_intent.succeeded"
            ),
        ),
        RowRule(
            "payments",
            "charge.refunded",
            _payment(
                _whole(number("refunded") - number("refunded_before").fill_null(0)),
                transaction_id="event_id",
            ),
            where=is_one_of("type", "charge.refunded"),
            is_refund=True,
        ),
    ),
    _LEFT_OUT,
    scale=0.01,
)
_PAYMENTS = Export(
    _DASHBOARD,
    ("time", "amount", "currency", "status"),
    (
        RowRule("payments", "payments that were paid", _payment(pl.col("amount"))),
        RowRule(
            "payments",
            "Amount Refunded, at the refunded date",
            _payment(pl.col("refunded"), time="refund_time"),
            where=_IS_REFUNDED & pl.col("refund_time").is_not_null(),
            is_refund=True,
        ),
        RowRule(
            "payments",
            "Amount Refunded with no date, at the payment's",
            _payment(pl.col("refunded")),
            where=_HAS_UNDATED_REFUND,
            is_refund=True,
        ),
    ),
    _LEFT_OUT,
    {_UNDATED: _HAS_UNDATED_REFUND},
)

FORMAT = Vendor(
    "Stripe",
    marks=[("object", "livemode", "created"), ("Amount Refunded", "Customer ID", "Status")],
    exports=[_OBJECTS, _EVENTS, _PAYMENTS],
)
