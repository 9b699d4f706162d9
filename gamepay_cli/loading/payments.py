"""Checks on the payments of all files together."""

from collections.abc import Mapping, Sequence

import polars as pl

from gamepay_cli.errors import DataError
from gamepay_cli.pipeline.job import Job
from gamepay_cli.readers.mapping import listed
from gamepay_cli.schemas import PAYMENT_KIND
from gamepay_cli.workspace.storage import Storage
from gamepay_cli.workspace.tables import Part, read_pieces

_BUCKET_ROWS = 5_000_000


def require_one_currency(files: Mapping[str, str]) -> None:
    """`files` gives a file for each currency."""
    if len(files) > 1:
        codes, names = sorted(files), sorted(set(files.values()))
        raise DataError(
            f"The payments mix currencies ({listed(codes)}) in {' and '.join(names[:2])}, so their "
            f"amounts cannot be added up. Give each a rate, as in --rate {codes[0][:3]}=1 "
            f"--rate {codes[1][:3]}=NUMBER. If the amounts are converted already, add "
            "--map currency= instead."
        )


def stored_repeats(job: Job) -> int:
    """How many stored payments repeat another's transaction. Every stage counts those once."""
    parts = [
        part for part in job.workspace.tables.parts("payments") if "transaction_id" in part.filled
    ]
    buckets = -(-sum(part.rows for part in parts) // _BUCKET_ROWS)
    tasks = [(job.workspace.storage, parts, bucket, buckets) for bucket in range(buckets)]
    return sum(job.runner.map(_repeats, tasks, "Checking transactions"))


def _repeats(task: tuple[Storage, Sequence[Part], int, int]) -> int:
    storage, parts, bucket, buckets = task
    found = []
    for rows in read_pieces(storage, "payments", parts, ["player_id", "transaction_id", "amount"]):
        hashes = rows.with_columns(PAYMENT_KIND).drop_nulls().hash_rows()
        found.append(hashes.filter(hashes % buckets == bucket))
    transactions = pl.concat(found)
    return len(transactions) - transactions.n_unique()
