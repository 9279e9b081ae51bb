"""A text file as blocks of whole lines in UTF-8."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

import polars as pl
from polars.exceptions import PolarsError

from clearwell.common import settings
from clearwell.connectors import Advice, SourceError
from clearwell.connectors.files import limits
from clearwell.connectors.files.unpacking import Part

Parsed = TypeVar("Parsed")


def chunks(part: Part, encoding: str) -> Iterator[bytes]:
    """The text in UTF-8, without a byte-order mark. What claims to be UTF-8 is not checked here."""
    pieces = part.chunks(settings.BATCH_BYTES)
    if not is_utf8(encoding):
        pieces = _recoded(pieces, part.origin, encoding)
    elif b"\0" in part.head[:4]:
        raise _not_text(part.origin, 1, "UTF-8", "utf-16")
    yield next(pieces, b"").removeprefix(codecs.BOM_UTF8).removeprefix(codecs.BOM_UTF8)  # or two
    yield from pieces


def blocks(part: Part, encoding: str) -> Iterator[bytes]:
    """Blocks that end with a line break. Only the last may lack one."""
    return part.read_ahead(in_lines(chunks(part, encoding), part.origin))


def in_lines(pieces: Iterator[bytes], origin: str) -> Iterator[bytes]:
    """As `blocks`, from text that is UTF-8 already."""
    rest = b""
    for chunk in pieces:
        end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if end:
            yield b"".join((rest, memoryview(chunk)[:end]))
            rest = b""
        rest += chunk[end:]
        if len(rest) > limits.RECORD_BYTES:
            raise SourceError(
                f"{origin} has a line of more than {limits.RECORD_BYTES >> 20} MB, "
                "which is the limit. Check that it is the right file."
            )
    if rest not in (b"", b"\x1a"):  # with which DOS programs end a file
        yield rest


def parse_if(block: bytes, pattern: str, parse: Callable[[], Parsed]) -> Parsed | None:
    """What `parse` gives, if `block` is UTF-8 that matches `pattern`. The two run side by side."""
    with ThreadPoolExecutor(1) as thread, suppress(PolarsError):
        parsing = thread.submit(parse)
        if pl.Series([block]).cast(pl.String).str.contains(pattern).item():
            return parsing.result()
    return None


def is_utf8(encoding: str) -> bool:
    """Whether text in `encoding` can be parsed as it is."""
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def decode(block: bytes, origin: str, first_line: int) -> str:
    """`block` as text, or an error that names the line that is not UTF-8."""
    try:
        return block.decode()
    except UnicodeDecodeError as error:
        line = first_line + line_breaks(block[: error.start])
        raise _not_text(origin, line, "UTF-8", "cp1252") from None


def line_breaks(block: bytes) -> int:
    """How many lines end in `block`."""
    return block.count(b"\n") + (b"\r" in block and block.count(b"\r") - block.count(b"\r\n"))


def _recoded(pieces: Iterator[bytes], origin: str, encoding: str) -> Iterator[bytes]:
    line = 1
    try:
        for text in codecs.iterdecode(pieces, encoding):
            yield (piece := text.encode())
            line += line_breaks(piece)
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += line_breaks(error.object[: error.start].decode(encoding, "replace").encode())
        raise _not_text(origin, line, encoding, "utf-8") from None


def _not_text(origin: str, line: int, encoding: str, example: str) -> SourceError:
    return SourceError(
        f"{origin} line {line} is not {encoding}.",
        code="wrong_encoding",
        advice=[Advice(f"Say what it is. If it is {example}", {"encoding": example})],
    )
