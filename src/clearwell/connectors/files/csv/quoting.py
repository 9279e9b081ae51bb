"""Rewrites CSV that is quoted in a less usual way as the usual kind, line for line."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from clearwell.common import settings
from clearwell.connectors import SourceError
from clearwell.connectors.files import text
from clearwell.connectors.files.csv import dialect
from clearwell.connectors.files.layout.detection import SAMPLE_ROWS
from clearwell.connectors.files.options import Options

_STYLES: dict[str | None, dict[str, Any]] = {
    "none": {"quoting": csv.QUOTE_NONE},
    "single": {"quotechar": "'"},
    "backslash": {"escapechar": "\\"},
}


def requoted(blocks: Iterator[bytes], origin: str, options: Options) -> Iterator[bytes]:
    """Yield `blocks` with double quotes, and with `""` for each quote inside a cell."""
    lines = _Lines(blocks, origin)
    top = list(islice(lines, SAMPLE_ROWS))
    delimiter = dialect.delimiter_of(origin, top, options)
    source: Iterator[str] = chain(top, lines)
    if options.quoting == "backslash":  # the parser would drop the backslash of \N and C:\data
        other = re.compile(rf'(\\["\\{re.escape(delimiter)}])|(\\)')
        source = (other.sub(r"\1\2\2", line) for line in source)
    reader = csv.reader(source, delimiter=delimiter, strict=True, **_STYLES[options.quoting])
    block, done = io.StringIO(), 0
    try:
        for cells in reader:
            if block.tell() >= settings.BATCH_BYTES:
                yield block.getvalue().encode()
                block = io.StringIO()
            block.write(dialect.joined(cells, delimiter) + "\n")
            done = reader.line_num
    except csv.Error as error:
        raise SourceError(
            f"{origin} line {done + 1} does not fit quoting={options.quoting!r}: {error}. "
            "Fix its quotes."
        ) from None
    yield block.getvalue().encode()[: None if lines.last.endswith(("\n", "\r")) else -1]


class _Lines(Iterator[str]):
    """The physical lines, of which it keeps the last."""

    def __init__(self, blocks: Iterator[bytes], origin: str) -> None:
        self._count, self.last = 0, ""
        texts = (text.decode(block, origin, self._count + 1) for block in blocks)
        self._lines = chain.from_iterable(io.StringIO(lines, newline="") for lines in texts)

    def __next__(self) -> str:
        self.last = next(self._lines)
        self._count += 1
        return self.last
