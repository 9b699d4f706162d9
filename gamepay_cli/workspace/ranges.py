"""Reads a range of players from a Parquet file that is sorted by `player_id`."""

from dataclasses import dataclass

import polars as pl
import pyarrow.parquet as pq

from gamepay_cli.workspace.storage import Storage

ROW_GROUP_SIZE = 16_384
"""Small, so that a narrow range reads little more than its own rows."""


@dataclass(frozen=True)
class IdRange:
    """The ids from `low` up to, but not including, `high`. None is no bound."""

    low: str = ""
    high: str | None = None

    def read(self, storage: Storage, name: str, columns: list[str] | None = None) -> pl.DataFrame:
        with storage.open(name) as handle:
            file = pq.ParquetFile(handle)
            groups = [
                group
                for group, (least, most) in enumerate(_bounds(file))
                if most >= self.low and (self.high is None or least < self.high)
            ]
            rows = pl.DataFrame(file.read_row_groups(groups, columns, use_threads=False))
        ids = pl.col("player_id")
        return rows.filter(ids >= self.low, True if self.high is None else ids < self.high)


def split(storage: Storage, name: str, count: int) -> list[IdRange]:
    """At most `count` ranges that cover all ids, with about equal shares of this file's rows."""
    with storage.open(name) as handle:
        starts = [least for least, _ in _bounds(pq.ParquetFile(handle))]
    chosen = {len(starts) * piece // count for piece in range(count)} - {0}
    cuts = sorted({starts[group] for group in chosen})
    return [IdRange(low, high) for low, high in zip(["", *cuts], [*cuts, None], strict=True)]


def _bounds(file: pq.ParquetFile) -> list[tuple[str, str]]:
    groups = (file.metadata.row_group(group) for group in range(file.num_row_groups))
    found = (group.column(0).statistics for group in groups if group.num_rows)
    return [(statistics.min, statistics.max) for statistics in found]
