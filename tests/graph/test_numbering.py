import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gamepay_cli.graph import numbering
from gamepay_cli.graph.numbering import number_ids, number_keys, positions

IDS = st.sampled_from(["7", "007", "", " ", "é", "Z", "a\0", "a", "x" * 40, "x" * 40 + "y"])


def in_chunks(values):
    parts = [pl.Series("id", part, pl.String) for part in (values[:3], values[3:])]
    return pl.concat(parts, rechunk=False)


@given(st.lists(IDS | st.text()))
def test_ids_are_numbered_in_sorted_order(values):
    distinct, codes = number_ids(in_chunks(values))
    assert distinct.to_list() == sorted(set(values))
    assert [distinct[int(code)] for code in codes] == values
    assert (distinct.name, codes.dtype) == ("id", np.int32)


@given(st.sampled_from(["", "7656119", "é" * 5]), st.sets(IDS | st.text("aé\0", max_size=12)))
def test_many_ids_are_sorted_as_few_are(prefix, ends):
    values = [prefix + end for end in [*ends, *map(str, range(10**8, 10**8 + 1000))]]
    assert number_ids(pl.Series(values))[0].to_list() == sorted(values)


@given(st.lists(IDS | st.none()), st.lists(IDS, unique=True))
def test_positions_agree_with_a_list(values, among):
    expected = [among.index(value) if value in among else -1 for value in values]
    assert positions(in_chunks(values), in_chunks(among)).tolist() == expected


def test_looking_among_repeated_ids_is_refused():
    with pytest.raises(ValueError, match="not distinct"):
        positions(pl.Series(["b"]), pl.Series(["a", "a", "b"]))


@given(st.lists(st.tuples(*[st.sampled_from([None, "", "a", "aa"])] * 2)))
def test_keys_share_a_code_only_when_equal(rows):
    frame = pl.DataFrame(rows, {"server": pl.String, "match": pl.String}, orient="row")
    count, codes = number_keys(frame)
    assert count == len(set(rows)) == len(set(zip(rows, codes, strict=True)))
    assert set(codes) == set(range(count))


def test_colliding_hashes_change_nothing(monkeypatch):
    spelled = numbering._spelled

    def colliding(columns):
        words, starts, hashes = spelled(columns)
        return words, starts, np.zeros_like(hashes)

    monkeypatch.setattr(numbering, "_spelled", colliding)
    ids = ["x" * n + end + "x" * (30 - n) for n in range(31) for end in "ab"] + ["x" * 13, "x" * 14]
    assert positions(pl.Series([*ids, "x"]), pl.Series(ids)).tolist() == [*range(len(ids)), -1]
    assert number_keys(pl.DataFrame({"a": [None, "", None], "b": ["x"] * 3}))[0] == 2


@pytest.mark.parametrize("prefix", ["", "7656119", "6f1c2a9e-0b7d-4c55-9d3a-"])
def test_the_table_grows_with_many_ids(prefix):
    ids = prefix + pl.Series(np.random.default_rng(0).integers(0, 10**6, 250_000)).cast(pl.String)
    distinct, codes = number_ids(ids)
    assert distinct.equals(ids.unique().sort())
    assert distinct.gather(codes).equals(ids)
