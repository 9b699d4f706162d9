"""Opens a file: one version of its bytes, unpacked, and its text as blocks of UTF-8 lines."""

import codecs
import gzip
import io
import os
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import IO, Any, cast

import numpy as np

from gamepay_cli.errors import DataError
from gamepay_cli.readers import limits
from gamepay_cli.readers.batch import UnreadableError, shortened
from gamepay_cli.readers.sources.discovery import InputFile
from gamepay_cli.workspace.filesystems import filesystem_for, is_local, open_file

_LIVE_SECONDS = 120
"""A file that was written so recently may be a log that grows."""
_BLOCK_BYTES = 2**20

HEAD_BYTES = 2**16
ZIP_START = b"PK\3\4"
BLANKS = b' \t\r\n,;|"' + codecs.BOM_UTF8
_BYTES_IN_CACHE = 2**18
_CODECS = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    **{b"BZh%d1AY" % n: "bz2" for n in range(10)},
}
_ENCODING_ADVICE = "Name its encoding, as in --encoding cp1252 or --encoding utf-16."


@dataclass(frozen=True)
class Version:
    """A file as it was when its load was planned. Lines may be appended to a live log."""

    size: int
    tag: str
    """An object's ETag, or a local file's times."""
    checksum: int | None = None
    """The CRC-32 of a live log, up to `size`."""
    is_fetched_whole: bool = False

    @classmethod
    def of(cls, file: InputFile) -> "Version":
        if file.stamp and file.size <= limits.BLOCK_BYTES // 4 and not is_local(file.address):
            tag, content = _fetched(file.address, file.stamp)
            return cls(len(content), tag, is_fetched_whole=True)
        with open_file(file.address) as handle:
            size, tag = _measured(file, handle)
            if not is_local(file.address):
                return cls(size, tag)
            age = time.time() - os.fstat(handle.fileno()).st_mtime
            is_live = age < _LIVE_SECONDS and handle.read(4) != b"PAR1"
            return cls(size, tag, _checksum(handle, size) if is_live else None)

    @contextmanager
    def open(self, file: InputFile) -> Iterator[IO[bytes]]:
        """Opens the file, and fails at the end of the block unless it stayed this version."""
        if self.is_fetched_whole:
            tag, content = _fetched(file.address, file.stamp)
            if tag != self.tag:
                raise changed(file)
            yield io.BytesIO(content)
            return
        local = is_local(file.address)
        with (
            io.BufferedReader(_LocalFile(file, self.size)) if local else open_file(file.address)
        ) as handle:
            if not local:
                # Each later request is on condition of this ETag.
                self._confirm(file, handle)
                yield handle
                return
            # A reader may close the handle that it is given.
            with os.fdopen(os.dup(handle.fileno()), "rb") as twin:
                try:
                    yield handle
                except Exception:
                    self._confirm(file, twin)
                    raise
                self._confirm(file, twin)

    def _confirm(self, file: InputFile, handle: IO[bytes]) -> None:
        if _measured(file, handle) == (self.size, self.tag):
            return
        if self.checksum is None or self.checksum != _checksum(handle, self.size):
            raise changed(file)


@lru_cache(16)
def _fetched(address: str, _stamp: str) -> tuple[str, bytes]:
    """A small object's ETag and bytes. Finding its format opens it several times in a row."""
    tag, content = filesystem_for(address).read_tagged(address)
    return tag, content


def changed(file: InputFile) -> DataError:
    return DataError(
        f"{file.name} changed while it was being read, so nothing was stored. Run the command "
        "again when the export is complete."
    )


class _LocalFile(io.FileIO):
    """A file that fails at an early end, which it has while it is written anew."""

    def __init__(self, file: InputFile, size: int) -> None:
        super().__init__(file.address)
        self._file, self._size = file, size

    def readinto(self, buffer: Any, /) -> int | None:
        count = super().readinto(buffer)
        if not count and self.tell() < self._size:
            raise changed(self._file)
        return count


def _measured(file: InputFile, handle: IO[bytes]) -> tuple[int, str]:
    if not is_local(file.address):
        details = cast(Any, handle).raw.details
        return details["size"], details["ETag"]
    status = os.fstat(handle.fileno())
    return status.st_size, f"{status.st_ctime_ns} {status.st_mtime_ns}"


def _checksum(handle: IO[bytes], size: int) -> int:
    """The CRC-32 of a file's first `size` bytes."""
    handle.seek(0)
    checksum = 0
    for start in range(0, size, _BLOCK_BYTES):
        checksum = zlib.crc32(handle.read(min(_BLOCK_BYTES, size - start)), checksum)
    return checksum


@dataclass(frozen=True)
class Stream:
    """Opens a file's content, as bytes or as text."""

    file: InputFile
    codec: str | None = None
    is_recoded: bool = False
    """Whether the text is in another encoding than UTF-8, or ends its lines with CR alone."""
    version: Version | None = None
    """The version that every read must find, however many workers open the file, and when."""
    beginning: tuple[int, int] = (0, 0)
    """The length and CRC-32 of its first bytes, as they are stored."""

    @property
    def is_splittable(self) -> bool:
        return not (self.codec or self.is_recoded)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        file = self.file
        with self.version.open(file) if self.version else open_file(file.address) as packed:
            if not self.codec:
                yield packed
                return
            import pyarrow as pa

            try:
                if self.codec == "zip":
                    yield _unzipped(packed)
                else:
                    yield io.BufferedReader(pa.CompressedInputStream(packed, self.codec))
            except (OSError, EOFError, zipfile.BadZipFile, zlib.error):
                raise UnreadableError(
                    f"its {self.codec} data is cut off or damaged. Copy or export it again."
                ) from None

    @contextmanager
    def open_text(self) -> Iterator[IO[str]]:
        encoding = self.file.source.encoding
        with self.open() as handle:
            try:
                yield io.TextIOWrapper(handle, "utf-8-sig" if _is_utf8(encoding) else encoding)
            except UnicodeError:
                raise UnreadableError(f"it is not {encoding} text. {_ENCODING_ADVICE}") from None

    def blocks(self, span: range | None = None, skip: int = 0) -> Iterator[tuple[int, bytes]]:
        """The lines that begin in a span of bytes, less `skip` at the top of the file.

        Each block comes with the number of lines before it in the span.
        """
        with self.open_text() if self.is_recoded else self.open() as handle:
            before = _go_to_start(handle, span.start if span else 0, skip)
            previous = b""
            for block in _span_of_lines(handle, span) if span else _runs_of_lines(handle):
                before, previous = before + count(previous, b"\n"), block
                _check_line_length(block, before)
                _check_blanks(block)
                if not before and not (span and span.start):
                    block = block.removeprefix(codecs.BOM_UTF8)
                yield before, block

    def head(self) -> bytes:
        """The first lines. The last may be cut short if it is over the limit."""
        with self.open_text() if self.is_recoded else self.open() as handle:
            return _whole_lines(handle, HEAD_BYTES)

    def lines_before(self, offset: int) -> int:
        """How many lines begin before a byte."""
        blocks = self.blocks(range(offset)) if offset else ()
        return sum(count(block, b"\n") for _, block in blocks)


def read_whole(handle: IO[bytes]) -> bytearray:
    content = bytearray()
    while block := handle.read(limits.BLOCK_BYTES):
        content += block
        check_whole_size(len(content))
    return content


def check_whole_size(size: int) -> None:
    if size > limits.WHOLE_FILE_BYTES:
        raise UnreadableError(
            f"it unpacks to over {limits.WHOLE_FILE_BYTES // 2**30} GiB, the limit for a file that "
            "is read whole. Save it as CSV, or as Parquet that is not packed again."
        )


def stream_of(file: InputFile) -> tuple[Stream, bytes]:
    """How to get at a file's content, and the first bytes of that."""
    version = Version.of(file)
    if version.size < file.size:
        raise changed(file)
    stream = Stream(replace(file, size=version.size), version=version)
    with stream.open() as handle:
        start = handle.read(HEAD_BYTES)
    stream = replace(stream, beginning=(len(start), zlib.crc32(start)))
    codec = next((name for magic, name in _CODECS.items() if start.startswith(magic)), None)
    if start.startswith(ZIP_START) and file.source.has_vendor and b"[Content_Types]" not in start:
        codec = "zip"
    if codec:
        with replace(stream, codec=codec).open() as handle:
            start = handle.read(HEAD_BYTES)
    has_bare_returns = b"\r" in start and start.count(b"\r") > 2 * start.count(b"\n")
    is_recoded = has_bare_returns or not _is_utf8(file.source.encoding)
    return replace(stream, codec=codec, is_recoded=is_recoded), start


def decoded(block: bytes, before: int = 0) -> str:
    try:
        return block.decode()
    except UnicodeDecodeError as problem:
        line = before + block.count(b"\n", 0, problem.start) + 1
        raise UnreadableError(f"it is not UTF-8 text. {_ENCODING_ADVICE}", line) from None


def check_text(head: bytes) -> None:
    if 5 * head.count(b"\0") > len(head) or b"\0" in head[:16]:
        raise UnreadableError(
            f"it is not UTF-8 text, nor in a format that gamepay reads. {_ENCODING_ADVICE}", 1
        )


def count(block: bytes, byte: bytes) -> int:
    """Like `bytes.count`, but three times as fast, and other threads run meanwhile."""
    codes, step = np.frombuffer(block, np.uint8), _BYTES_IN_CACHE
    runs = (codes[start : start + step] for start in range(0, len(codes), step))
    return sum(int(np.count_nonzero(run == ord(byte))) for run in runs)


def too_long(line: int) -> UnreadableError:
    size = limits.LINE_BYTES // 2**20
    return UnreadableError(
        f"this row is longer than {size} MiB, which is the limit. Check the export.", line
    )


def too_blank() -> UnreadableError:
    size = limits.BLANK_BYTES // 2**20
    return UnreadableError(
        f"it has over {size} MiB of blank lines or spaces, which is the limit. Check the export."
    )


def _check_blanks(block: bytes) -> None:
    """Refuses a block that, by a sample of its bytes, is all blank lines or bare delimiters."""
    if len(block) > limits.BLANK_BYTES:
        sample = block[::1009]
        is_sparse = 10 * len(sample.translate(None, BLANKS)) < len(sample) < 9 * sample.count(b"\n")
        if is_sparse or all(block[-size:].isspace() for size in (80, limits.BLANK_BYTES)):
            raise too_blank()


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def _go_to_start(handle: IO[Any], offset: int, skip: int) -> int:
    if offset:
        handle.seek(offset - 1)
    for _ in range(1 if offset else skip):
        handle.readline(limits.LINE_BYTES + 1)
    return 0 if offset else skip


def _runs_of_lines(handle: IO[Any]) -> Iterator[bytes]:
    while block := _whole_lines(handle, limits.BLOCK_BYTES):
        yield block


def _span_of_lines(handle: IO[Any], span: range) -> Iterator[bytes]:
    """Blocks of the lines in a span. Each one's end is found first, so no bytes are copied."""
    while (start := handle.tell()) < span.stop:
        handle.seek(min(span.stop, start + limits.BLOCK_BYTES) - 1)
        handle.readline(limits.LINE_BYTES + 1)
        size = handle.tell() - start
        handle.seek(start)
        if not (block := handle.read(size)):
            return
        yield block


def _whole_lines(handle: IO[Any], size: int) -> bytes:
    block = handle.read(size)
    if block[-1:] not in ("\n", b"\n"):
        block += handle.readline(limits.LINE_BYTES + 1)
    return block.encode() if isinstance(block, str) else bytes(block)


def _check_line_length(block: bytes, before: int) -> None:
    start = 0
    while start + limits.LINE_BYTES < len(block):
        end = block.rfind(b"\n", start, start + limits.LINE_BYTES + 1)
        if end < 0:
            raise too_long(before + block.count(b"\n", 0, start) + 1)
        start = end + 1


def _unzipped(packed: IO[bytes]) -> IO[bytes]:
    """Reads a zip of JSON files, as Amplitude's Export API gives, as one text."""
    return io.BufferedReader(_Chained(_blocks_of_zip(packed)))


class _Chained(io.RawIOBase):
    """Blocks of bytes as one readable stream."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks_of_zip, self._left = blocks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._blocks_of_zip, b""))
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        return size


def _blocks_of_zip(packed: IO[bytes]) -> Iterator[bytes]:
    with zipfile.ZipFile(packed) as archive:
        for name in sorted(archive.namelist()):
            if name.endswith("/") or name.rpartition("/")[2].startswith("."):
                continue
            if ".json" not in name and ".ndjson" not in name:
                raise UnreadableError(f"it holds {shortened(name)}, which is not JSON. Unpack it.")
            with archive.open(name) as member:
                text = gzip.GzipFile(fileobj=member) if name.endswith(".gz") else member
                while block := text.read(2**16):
                    yield block
            yield b"\n"
