"""Generated tables, written in generated dialects, are read back equal."""

import csv
import gzip
import io
import json
import tempfile
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from unittest.mock import patch

import polars as pl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gamepay_cli.readers import limits
from tests.conftest import invoke
from tests.readers.loads import stored

FIELDS = ["player_id", "time", "event", "value"]
WORDS = st.text("ab07é玩 ,;\t|\"'\n\\", max_size=6).map(lambda middle: f"<{middle}>")
IDS = WORDS | st.from_regex(r"[0-9]{1,20}", fullmatch=True)
TIMES = st.integers(0, 3 * 86_400).map(
    lambda s: datetime(2024, 3, 11, tzinfo=UTC) + timedelta(0, s)
)
VALUES = st.none() | st.integers(-(10**9), 10**9).map(lambda cents: cents / 100)
PROOF = ("proof", datetime(2024, 3, 13, tzinfo=UTC), None, 0.25)
TABLES = st.lists(st.tuples(IDS, TIMES, st.none() | WORDS, VALUES), max_size=12).map(
    lambda rows: [*rows, PROOF]
)
CLOCKS = st.sampled_from(
    [
        datetime.isoformat,
        lambda time: time.astimezone(timezone(timedelta(hours=-9.5))).isoformat(" "),
        lambda time: f"{time:%d/%m/%Y %H:%M:%S}",
        lambda time: f"{time:%m/%d/%y %I:%M:%S %p}",
        lambda time: f"{time:%d %B %Y %H:%M:%S}",
        lambda time: int(time.timestamp()),
        lambda time: int(time.timestamp()) * 1000,
    ]
)
NUMBERS = st.sampled_from(
    [
        repr,
        "{:,.2f}".format,
        lambda value: f"{value:,.2f}".translate(str.maketrans(",.", ".,")),
        lambda value: f"{value:,.2f}".translate(str.maketrans(",.", "\u00a0,")),
    ]
)
PACKS = st.sampled_from([bytes, gzip.compress, lambda data: pa.compress(data, "zstd", True)])
BLOCKS = st.sampled_from([40, 150, 2**20])
shared_folder = settings(
    max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def assert_reads_back(content, rows, block):
    with tempfile.TemporaryDirectory() as folder, patch.object(limits, "BLOCK_BYTES", block):
        Path(folder, "events").write_bytes(content)
        invoke("ingest", Path(folder, "events"), "-w", Path(folder, "w"))
        found = stored("events", *FIELDS, workspace=Path(folder, "w"))
    assert _plain(found) == _plain(rows)


def _plain(rows):
    return sorted(repr((player, time.timestamp(), *rest)) for player, time, *rest in rows)


@pytest.mark.parametrize("delimiter", ",;\t|")
@shared_folder
@given(rows=TABLES, clock=CLOCKS, number=NUMBERS, pack=PACKS, block=BLOCKS, data=st.data())
def test_delimited_text(delimiter, rows, clock, number, pack, block, data):
    def either(*choices):
        return data.draw(st.sampled_from(choices))

    end, null, text = either("\n", "\r\n"), either("", "NA", "NULL"), io.StringIO()
    quoting = either(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    writer = csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=quoting)
    text.write(either("", "\ufeff") + either("", f"An export{end}{end}"))
    writer.writerow(map(either(str, str.upper, " {} ".format), FIELDS))
    for player, time, event, value in rows:
        writer.writerow(
            [player, clock(time), event or null, null if value is None else number(value)]
        )
    text.write(either("", end))
    assert_reads_back(pack(text.getvalue().encode()), rows, block)


@shared_folder
@given(rows=TABLES, clock=CLOCKS, pack=PACKS, block=BLOCKS, form=st.sampled_from([None, 0, 2]))
def test_json(rows, clock, pack, block, form):
    cells = [(player, clock(time), *rest) for player, time, *rest in rows]
    records = [{k: v for k, v in zip(FIELDS, row, strict=True) if v is not None} for row in cells]
    text = "\n".join(map(json.dumps, records)) if form is None else json.dumps(records, indent=form)
    assert_reads_back(pack(text.encode()), rows, block)


@pytest.mark.parametrize("form", ["parquet", "excel"])
@shared_folder
@given(rows=TABLES)
def test_typed_formats(form, rows):
    frame, content = pl.DataFrame(rows, FIELDS, orient="row"), io.BytesIO()
    getattr(frame.with_columns(pl.col("time").dt.replace_time_zone(None)), f"write_{form}")(content)
    assert_reads_back(content.getvalue(), rows, 2**20)
