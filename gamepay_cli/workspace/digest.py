"""A digest of rows that lasts: it depends on their values, and on no library's hash.

Each value becomes a 64-bit word, which is mixed with its column's name. A row is the mix of the sum
of those, and the digest is the sum of the rows. So the order of rows and columns does not matter,
nor does a column of nulls, and the digests of two parts add up to that of their rows together.
"""

import hashlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pyarrow as pa

Words = NDArray[np.uint64]

_ROWS_IN_CACHE = 16_384
_SHORT_TEXT = 64
"""Bytes. A longer text is rare, and is hashed on its own."""
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)


def digest_of(rows: "pa.Table") -> int:
    return int(row_digests(rows).sum())


def row_digests(rows: "pa.Table") -> Words:
    salts = [np.uint64(_word_of(name.encode())) for name in rows.column_names]
    digests, done = np.zeros(rows.num_rows, np.uint64), 0
    for batch in rows.to_batches(_ROWS_IN_CACHE):
        sums, done = digests[done : done + batch.num_rows], done + batch.num_rows
        for salt, column in zip(salts, batch.columns, strict=True):
            if column.null_count < len(column):
                mixed = _mix(_words(column) + salt)
                sums += mixed * _bits(column, 0) if column.null_count else mixed
        _mix(sums)
    return digests


def added(digests: Iterable[int]) -> int:
    return sum(digests) % 2**64


def _mix(words: Words) -> Words:
    """SplitMix64's finaliser, in place. It is one to one, and keeps 0."""
    words ^= words >> 30
    words *= 0xBF58476D1CE4E5B9
    words ^= words >> 27
    words *= 0x94D049BB133111EB
    words ^= words >> 31
    return words


def _words(column: "pa.Array") -> Words:
    """A word for each text, number, flag or time. That of a null is arbitrary."""
    import pyarrow as pa

    if pa.types.is_large_string(column.type):
        return _text_words(column)
    if pa.types.is_boolean(column.type):
        return _bits(column, 1).astype(np.uint64)
    words = np.frombuffer(column.buffers()[1], np.uint64, len(column), 8 * column.offset)
    if pa.types.is_floating(column.type):
        return np.where(words == 2**63, 0, words)  # -0.0 is 0.0.
    return words


def _bits(column: "pa.Array", buffer: int) -> NDArray[np.uint8]:
    """Buffer 0 says which values are not null, and buffer 1 which flags are true."""
    first, skipped = divmod(column.offset, 8)
    packed = np.frombuffer(column.buffers()[buffer], np.uint8, offset=first)
    return np.unpackbits(packed, count=skipped + len(column), bitorder="little")[skipped:]


def _text_words(column: "pa.Array") -> Words:
    """A text's length, plus the mix of each 8 bytes of it times an odd number for their place."""
    _, offsets, data = column.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset)
    text = b"".join((memoryview(data)[bounds[0] : bounds[-1]], bytes(_SHORT_TEXT + 8)))
    word_at = np.ndarray(len(text) - 7, "<u8", text, strides=1)
    starts, lengths = bounds[:-1] - bounds[0], np.diff(bounds)
    words = lengths.astype(np.uint64)
    shortest, longest = int(lengths.min()), int(lengths.max())
    for place in range(0, min(longest, _SHORT_TEXT), 8):
        if shortest == longest:
            held = word_at[place::longest][: len(words)] & _FIRST_BYTES[min(longest - place, 8)]
        else:
            held = word_at[place:][starts]
            held &= _FIRST_BYTES.take(lengths - place, mode="clip")
        words += _mix(held * np.uint64(place + 1) if place else held)
    for row in np.flatnonzero(lengths > _SHORT_TEXT) if longest > _SHORT_TEXT else ():
        words[row] = _word_of(text[starts[row] : starts[row] + lengths[row]])
    return words


def _word_of(text: bytes) -> int:
    return int.from_bytes(hashlib.sha256(text).digest()[:8], "little")
