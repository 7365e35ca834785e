"""A text table on disk: its dialect, its first rows, and the rest in chunks."""

import codecs
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from eelm_bio._runtime.messages import option

from . import limits
from .cells import looks_numeric
from .files import compression
from .rows import HEAD_BYTES, HEAD_ROWS, MOST_LINES_IN_A_ROW, Chunk, Dialect, Piece, Row, Source

CHUNK_BYTES = 4_000_000

# Lines that begin so describe a table, and can fill the head by themselves.
_REMARKS = ("#", "!", '"!', "^")


@contextmanager
def open_text(path: Path, sep: str | None, encoding: str) -> Iterator["TextSource"]:
    limits.check(path, path.stat().st_size, limits.TEXT_BYTES, "bytes of text")
    module = compression(path)
    with path.open("rb") as stored, module.open(stored) if module else stored as stream:
        yield TextSource(path, stored, stream, sep, encoding)


class TextSource(Source):
    """The rest stays bytes, which Arrow parses on several threads, while one thread reads."""

    def __init__(
        self, path: Path, stored: BinaryIO, stream: Any, sep: str | None, encoding: str
    ) -> None:
        self.path, self._stored, self._encoding = path, stored, encoding
        recode = codecs.lookup(encoding).name != "utf-8"
        self._stream = codecs.EncodedFile(stream, "utf-8", encoding) if recode else stream
        self._line, self._size, self._unused, self._line_end = 1, 0, b"", b"\n"
        data = self._next(HEAD_BYTES).data
        newline = "\r\n" if b"\r\n" in data else self._line_end.decode()
        text = self._decode(data)
        while sum(not line.startswith(_REMARKS) for line in text.split("\n")) <= HEAD_ROWS:
            if not (more := self._next(len(text) + 1).data):
                break
            text += self._decode(more)
        bom, text = text.startswith("\ufeff"), text.removeprefix("\ufeff")
        if not text.strip():
            raise ValueError(f"{path.name} is empty. Export or download it again.")
        self.dialect = replace(_find_dialect(text, sep), newline=newline, bom=bom)
        self.head = list(self.dialect.split(text))

    def extend_head(self, rows: int) -> None:
        while len(self.head) < rows and (chunk := self._next(HEAD_BYTES)).data:
            self.head += self.split(chunk)

    def rows(self) -> Iterator[Row]:
        yield from self.head
        while (chunk := self._next(HEAD_BYTES)).data:
            yield from self.split(chunk)

    def pieces(self, start: int, columns: Sequence[int]) -> Iterator[Piece]:
        yield self.head[start:]
        while (chunk := self._next(CHUNK_BYTES)).data:
            yield chunk

    def split(self, chunk: Chunk) -> Iterator[Row]:
        return self.dialect.split(self._decode(chunk.data), chunk.line)

    def share_read(self) -> float:
        size = self.path.stat().st_size
        return self._stored.tell() / size if size and self._stored.seekable() else 1.0

    def _decode(self, data: bytes) -> str:
        with self._naming_damage():
            return data.decode().replace("\r\n", "\n").replace("\r", "\n")

    def _next(self, size: int) -> Chunk:
        with self._naming_damage():
            chunk = Chunk(self._line, data := self._whole_rows(size))
        if b"\0" in data:
            self._decode(data)  # UTF-16 has such bytes too.
            line = chunk.line + data.count(self._line_end, 0, data.index(b"\0"))
            raise ValueError(
                f"{self.path.name}, line {line} holds a NUL byte, so it is damaged or no text "
                "table. Export it again as CSV in UTF-8."
            )
        self._line += _count(data, self._line_end)
        self._size += len(data)
        self.ends_abruptly |= bool(data) and not data.endswith(self._line_end)
        limits.check(self.path, self._line - 1, limits.LINES, "lines")
        limits.check(self.path, self._size, limits.TEXT_BYTES, "bytes of text")
        if compression(self.path):
            limits.check_expansion(self.path, self._stored.tell(), self._size)
        return chunk

    def _whole_rows(self, size: int) -> bytes:
        """About this many bytes, ending where a row ends."""
        data = self._unused
        while more := self._stream.read(max(size, len(data))):
            data += more
            if not self._size:
                old_mac = b"\n" not in data and b"\r" in data[:-1]
                self._line_end = b"\r" if old_mac else b"\n"
            end = data.rfind(self._line_end) + 1
            limits.check(self.path, len(data) - end, limits.LINE_BYTES, "bytes in a line")
            if end and (end := self._outside_quotes(data, end)):
                self._unused = data[end:]
                return data[:end]
        self._unused = b""
        return data

    def _outside_quotes(self, data: bytes, last_end: int) -> int:
        """The last line end that is in no quoted cell; 0 if more must be read to find one."""
        if b'"' not in data:
            return last_end
        end, quotes = last_end, _count(memoryview(data)[:last_end], b'"')
        for _ in range(MOST_LINES_IN_A_ROW):
            if quotes % 2 == 0:
                return end
            start = data.rfind(self._line_end, 0, end - 1) + 1
            end, quotes = start, quotes - data.count(b'"', start, end)
        return last_end  # A stray quote, which opens no cell.

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise ValueError(
                f"{self.path.name} is not text in {self._encoding}. Save it as UTF-8, or name its "
                f"encoding: {option('encoding', 'cp1252')} for Excel's CSV, "
                f"{option('encoding', 'utf-16')} for its Unicode Text."
            ) from None
        except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
            raise ValueError(
                f"{self.path.name} is truncated or damaged at or after line {self._line} "
                f"({error}). Download or copy it again."
            ) from None


def _count(data: bytes | memoryview, byte: bytes) -> int:
    """Several times faster than `bytes.count`, and lets other threads run."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte)))


def _find_dialect(text: str, sep: str | None) -> Dialect:
    lines = [line for line in text.split("\n") if line.strip()]
    if sep is None and (hint := re.match(r'"?sep=(.)', lines[0])):
        sep = hint[1]
    table = [line for line in lines if not line.startswith(_REMARKS)] or lines
    table = [line[:20_000] for line in table[:60]]
    if sep is None:
        tabs = 2 * sum("\t" in line for line in table) > len(table)
        sep = "\t" if tabs else max(",;| \t", key=lambda sep: _fit(table, sep))
    last = table[-1]
    padded = sep != " " and last.count(f"{sep} ") >= max(1, 0.9 * last.count(sep))
    return Dialect(sep, padded=padded, quoted=all(line[0] == '"' for line in table[-5:]))


def _fit(lines: list[str], sep: str) -> float:
    """High if the separator gives rows of one length, and numbers."""
    rows = [row.cells for row in Dialect(sep).split("\n".join(lines))]
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    if not widths:
        return 0.0
    cells = [cell for row in rows[-20:] for cell in row[:50] if cell]
    numeric = sum(map(looks_numeric, cells)) / max(len(cells), 1)
    regular = max(widths.values()) / len(rows)
    # Decimal commas cut the rows into numbers too, but not the header.
    return (regular + 0.5 * (regular == 1) + numeric) * (0.6 if sep == " " else 1)
