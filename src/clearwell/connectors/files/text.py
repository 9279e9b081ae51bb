"""A text file as blocks of whole lines in UTF-8."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from pathlib import Path

from clearwell import settings
from clearwell.errors import SourceError
from clearwell.model.source import Reading

LONGEST_RECORD = 64 << 20


def blocks(path: Path, encoding: str, reading: Reading) -> Iterator[bytes]:
    """Blocks that end with a line break. Only the last may lack one."""
    size, rest = path.stat().st_size, b""
    decoder = (
        None
        if codecs.lookup(encoding).name == "utf-8"
        else codecs.getincrementaldecoder(encoding)()
    )
    with path.open("rb") as file:
        if decoder is None and file.read(3) != codecs.BOM_UTF8:
            file.seek(0)
        while chunk := file.read(settings.BATCH_BYTES):
            reading.progress(file.tell(), size)
            chunk = decoder.decode(chunk).encode() if decoder else chunk
            end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
            if end:
                yield b"".join((rest, memoryview(chunk)[:end]))
                rest = b""
            rest += chunk[end:]
            if len(rest) > LONGEST_RECORD:
                raise SourceError(f"{path.name} has a line longer than {LONGEST_RECORD >> 20} MB.")
    if rest:
        yield rest


def decode(block: bytes, origin: str, first_line: int) -> str:
    """`block` as text, or an error that names the line that is not UTF-8."""
    try:
        return block.decode()
    except UnicodeDecodeError as error:
        line = first_line + len((block[: error.start] + b".").splitlines()) - 1
        raise SourceError(
            f"{origin} line {line} is not UTF-8. Say what it is, as in "
            f'File("{origin}", encoding="cp1252").'
        ) from None
