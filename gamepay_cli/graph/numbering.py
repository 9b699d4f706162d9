"""Turns text ids into dense integers, and groups integers by such a key with a counting sort."""

from typing import Any

import numba
import numpy as np
import polars as pl
from llvmlite import ir
from numpy.typing import NDArray

from gamepay_cli.compiled.jit import inlined, instruction, kernel, prefetch
from gamepay_cli.graph.csr import Array, frozen

Codes = NDArray[np.int32]
_AHEAD, _BATCH = np.uint64(24), 128
_ROWS_PER_CALL = 1 << 16
"""Enough to outweigh the cost of calling polars, and few enough to stay in the cache."""
_WORTH_KEYS = 1000
_LEADING_BYTES = np.array([2**64 - 256 ** (8 - count) for count in range(9)], np.uint64)
_BUCKETS_AHEAD = 16
_HALF, _LOW = np.uint64(32), np.uint64(0xFFFFFFFF)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_INLINE = 12
"""Arrow's view of a text is its length and first 4 bytes, then 8 more or else where it all lies."""
_NULL = 1 << 32, 0
"""A view that no text has."""


class Numbering:
    """A hash table that numbers distinct rows in order of first appearance. Null is a value too.

    A slot holds the high half of a row's hash, and the place of its record. That is the row's code
    plus one, and then its text, which is compared, so a collision never gives a wrong answer.
    """

    def __init__(self) -> None:
        self.count = 0
        self._slots, self._records = np.zeros(2, np.uint64), np.zeros(1, np.uint64)
        self._used = 1
        self._distinct: list[pl.DataFrame] = []

    @classmethod
    def of(cls, ids: pl.Series) -> "Numbering":
        """The numbering in which each of some distinct ids has its position."""
        numbering = cls()
        numbering._make_room(len(ids), 3 * len(ids))
        numbering._codes(ids.to_frame(), adds=True)
        if numbering.count < len(ids):
            raise ValueError("The ids to look among are not distinct.")
        return numbering

    def add(self, rows: pl.Series | pl.DataFrame) -> Codes:
        """Each row's code. Rows that are new get the next ones."""
        frame = rows.to_frame("id") if isinstance(rows, pl.Series) else rows
        codes, new_rows = self._codes(frame, adds=True)
        if isinstance(rows, pl.Series):
            self._distinct.append(frame[new_rows])
        return codes

    def find(self, ids: pl.Series) -> Codes:
        """Each id's code, or -1."""
        return self._codes(ids.to_frame(), adds=False)[0]

    def in_order(self) -> tuple[pl.Series, Codes]:
        """The ids that were added, sorted, and each code's position among them."""
        ids = pl.concat(self._distinct, rechunk=True).to_series()
        order = _sorting(ids)
        places = np.empty(len(order), np.int32)
        places[order] = np.arange(len(order), dtype=np.int32)
        return ids.gather(order), places

    def _codes(self, frame: pl.DataFrame, adds: bool) -> tuple[Codes, Array]:
        """The rows' codes, and the rows that were new."""
        codes, new_rows = np.empty(frame.height, np.int32), np.empty(frame.height, np.uint32)
        known, columns = self.count, [column.cast(pl.String) for column in frame]
        for start in range(0, frame.height, _ROWS_PER_CALL):
            spelled = _spelled([column.slice(start, _ROWS_PER_CALL) for column in columns])
            words, _, hashes = spelled
            if adds:
                self._make_room(len(hashes), len(hashes) + len(words))
            table, new = (self._slots, self._records), new_rows[self.count - known :]
            found = codes[start:], new[: len(hashes) * adds]
            added, self._used = _look_up(spelled, table, self.count, self._used, *found)
            new[:added] += start
            self.count += added
        return codes, new_rows[: self.count - known]

    def _make_room(self, rows: int, words: int) -> None:
        if len(self._slots) <= (needed := 3 * (self.count + rows) // 2):
            old, self._slots = self._slots, np.zeros(1 << needed.bit_length(), np.uint64)
            _move_slots(old, self._slots)
        if len(self._records) < (needed := self._used + words):
            old, self._records = self._records, np.empty(2 * needed, np.uint64)
            self._records[: self._used] = old[: self._used]


def number_ids(ids: pl.Series) -> tuple[pl.Series, Codes]:
    """The distinct ids in order, and each row's position among them."""
    numbering = Numbering()
    codes = numbering.add(ids)
    distinct, places = numbering.in_order()
    return distinct.alias(ids.name), places.take(codes)


def positions(ids: pl.Series, among: pl.Series) -> Codes:
    """Each id's position in `among`, which holds no id twice, or -1.

    Ids of the type of `Codes` are taken for codes, and need no hashing.
    """
    if ids.dtype == among.dtype == pl.Int32:
        wanted, held = ids.to_numpy(), among.to_numpy()
        places = np.full(1 + max(wanted.max(initial=0), held.max(initial=0)), -1, np.int32)
        places[held] = np.arange(len(held), dtype=np.int32)
        return places.take(wanted)
    return Numbering.of(among).find(ids)


def number_keys(frame: pl.DataFrame) -> tuple[int, Codes]:
    """The count of distinct rows, null being a value like any other, and a code for each row."""
    numbering = Numbering()
    codes = numbering.add(frame)
    return numbering.count, codes


def _sorting(ids: pl.Series) -> Array:
    """As `arg_sort`, by eight bytes past those that all share. Only ties are compared as text."""
    if len(ids) < _WORTH_KEYS or ids.dtype != pl.String or ids.has_nulls():
        return ids.arg_sort().to_numpy()
    first, last = (str(text).encode() for text in (ids.min(), ids.max()))
    shared = next((n for n in range(len(first)) if first[n] != last[n]), len(first))
    texts = ids.rechunk().to_arrow()
    bounds = np.frombuffer(texts.buffers()[1], np.int64, len(ids) + 1, 8 * texts.offset)
    data = b"".join([memoryview(texts.buffers()[2]), bytes(8)])
    words = np.ndarray(len(data) - 7, ">u8", data, strides=1)[bounds[:-1] + shared]
    keys = words & _LEADING_BYTES.take(np.diff(bounds) - shared, mode="clip")
    order = np.argsort(keys)
    is_equal = np.diff(keys[order]) == 0
    tied = np.flatnonzero(np.append(is_equal, False) | np.append(False, is_equal))
    order[tied] = order[tied][ids.gather(order[tied]).arg_sort().to_numpy()]
    return order


def _spelled(columns: list[pl.Series]) -> tuple[Array, Array, Array]:
    """Rows of text as words of 8 bytes, where each row's words start, and each row's hash."""
    texts = [column.to_arrow(compat_level=pl.CompatLevel.newest()) for column in columns]
    size, buffers = len(columns[0]), [text.buffers() for text in texts]
    views = np.empty((len(texts), size, 2), np.uint64)
    addresses, room = np.zeros((len(texts), max(map(len, buffers))), np.uint64), views.size
    for n, (_, stored, *long_texts) in enumerate(buffers):
        views[n] = np.ndarray((size, 2), np.uint64, stored, 16 * texts[n].offset)
        if texts[n].null_count:
            views[n, columns[n].is_null().to_numpy()] = _NULL
        if long_texts:
            addresses[n, : len(long_texts)] = [x.address if x else 0 for x in long_texts]
            room += int((views[n, :, 0] & _LOW).sum()) // 8
    words, starts, hashes = (np.empty(x, np.uint64) for x in (room, size + 1, size))
    _spell(views, addresses, words, starts, hashes)
    return words[: starts[-1]], starts, hashes


@instruction
def _word_at(_typing: Any, address: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], ir.IntType(64).as_pointer()), align=1)

    return numba.uint64(numba.uint64), emit


@kernel
def _spell(views: Array, addresses: Array, words: Array, starts: Array, hashes: Array) -> None:
    """A long text's last word overlaps the one before it, so nothing past its end is read."""
    end, one, eight = np.uint64(0), np.uint64(1), np.uint64(8)
    for row in range(len(hashes)):
        starts[row] = end
        for column in range(len(views)):
            head, rest = views[column, row, 0], views[column, row, 1]
            words[end] = head
            end += one
            if head & _LOW > _INLINE:
                text = addresses[column, rest & _LOW] + (rest >> _HALF)
                last = text + (head & _LOW) - eight
                for address in range(text + np.uint64(4), last, eight):
                    words[end] = _word_at(address)
                    end += one
                rest = _word_at(last)
            words[end] = rest
            end += one
        mixed = np.uint64(0)
        for word in range(starts[row], end):
            mixed = (mixed ^ words[word]) * _MIXER
            mixed ^= mixed >> _HALF
        hashes[row] = (mixed * _MIXER) & ~_LOW
    starts[-1] = end


@inlined
def _home(hashed: np.uint64, mask: np.uint64) -> np.uint64:
    return (hashed >> _HALF) * (mask + np.uint64(1)) >> _HALF


@kernel
def _look_up(
    spelled: tuple[Array, Array, Array],
    table: tuple[Array, Array],
    count: int,
    used: int,
    codes: Array,
    new_rows: Array,
) -> tuple[int, int]:
    """Linear probing. Rows are added if `new_rows` has room. Returns how many, and `used`.

    A row's slot is fetched, and then its record, well before they are compared.
    """
    (words, starts, hashes), (slots, records) = spelled, table
    one, mask, size, added = np.uint64(1), np.uint64(len(slots) - 1), len(hashes), 0
    for first in range(0, size, _BATCH):
        batch = range(np.uint64(first), np.uint64(min(first + _BATCH, size)))
        for row in batch:
            prefetch(slots, _home(hashes[min(row + _AHEAD, np.uint64(size - 1))], mask))
            slot = _home(hashes[row], mask)
            while (slots[slot] != 0) & (slots[slot] & ~_LOW != hashes[row]):
                slot = (slot + one) & mask
            prefetch(records, slots[slot] & _LOW)
            prefetch(records, (slots[slot] & _LOW) + starts[row + one] - starts[row])
            codes[row] = slot
        for row in batch:
            slot, stop = np.uint64(codes[row]), starts[row + one]
            while slots[slot]:
                word, place = starts[row], (slots[slot] & _LOW) + one
                while word < stop and words[word] == records[place]:
                    word, place = word + one, place + one
                if word == stop:
                    break
                slot = (slot + one) & mask
            if not slots[slot] and len(new_rows):
                slots[slot], records[used] = hashes[row] | np.uint64(used), count + added + 1
                new_rows[added], added, used = row, added + 1, used + 1
                for word in range(starts[row], stop):
                    records[used], used = words[word], used + 1
            codes[row] = np.int64(records[slots[slot] & _LOW]) - 1
    return added, used


@kernel
def _move_slots(old: Array, slots: Array) -> None:
    mask = np.uint64(len(slots) - 1)
    for entry in old:
        if entry:
            slot = _home(entry, mask)
            while slots[slot]:
                slot = (slot + np.uint64(1)) & mask
            slots[slot] = entry


def buckets(keys: Array, values: Array, count: int) -> tuple[NDArray[np.uint64], Array]:
    """Offsets and values, such that key k's values are `values[offsets[k]:offsets[k + 1]]`.

    They keep their order. Keys are from 0 to `count - 1`, and no value is negative.
    """
    if len(keys) != len(values):
        raise ValueError(f"Got {len(keys)} keys for {len(values)} values.")
    check_range(keys, count)
    offsets, ordered = np.zeros(count + 2, np.uint64), np.empty(len(keys), np.uint32)
    _counting_sort(_unsigned(keys), _unsigned(values), offsets, ordered)
    return offsets[:-1], ordered


def check_range(numbers: Array, count: int) -> None:
    """Refuse numbers that would take a kernel outside an array of `count` items."""
    if len(numbers) and not (numbers.min() >= 0 and numbers.max() < count):
        raise ValueError(f"Expected numbers from 0 to {count - 1}.")


def _unsigned(numbers: Array) -> Array:
    return frozen(numbers.view(np.uint32) if numbers.dtype == np.int32 else numbers, np.uint32)


@kernel
def _counting_sort(keys: Array, values: Array, offsets: Array, ordered: Array) -> None:
    """Key k is counted at k + 2, so that filling its bucket leaves its end at k + 1."""
    counts, cursors = offsets[2:], offsets[1:]
    last = len(keys) - 1
    for row in range(len(keys)):
        prefetch(counts, keys[min(row + 2 * _BUCKETS_AHEAD, last)])
        counts[keys[row]] += np.uint64(1)
    for key in range(1, len(counts)):
        counts[key] += counts[key - 1]
    for row in range(len(keys)):
        prefetch(cursors, keys[min(row + 2 * _BUCKETS_AHEAD, last)])
        prefetch(ordered, cursors[keys[min(row + _BUCKETS_AHEAD, last)]])
        ordered[cursors[keys[row]]] = values[row]
        cursors[keys[row]] += np.uint64(1)
