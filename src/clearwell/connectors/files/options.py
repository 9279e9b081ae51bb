"""What a user can say about how a file is written."""

from __future__ import annotations

import codecs
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import groupby
from typing import Any, Literal

from clearwell.common.options import listed, one_of
from clearwell.connectors import DefinitionError

QUOTINGS = ("none", "single", "backslash")
SKIP_OR_KEEP = ("skip", "keep")
_MOST_SKIPPED = 1_000_000
_INTERNAL = {"internal": True}
_LINE_SPAN = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")
_COLUMN_RANGE = re.compile(r"([A-Z]{1,3}):([A-Z]{1,3})")


@dataclass(frozen=True)
class Options:
    """The options of `File` for reading, which it describes. None means that the file decides.

    Attributes:
        skip_from: The first line of an open span in `skip_lines`, such as "40-".
        skips_non_data: Whether `skip_lines` has "auto".
        one_of_many: Whether these options are for several files, so that advice must suit them all.
        is_rehearsal: Whether the file is only being read to find out what advice to give.
        has_header: Whether the user has said that there is a header, though not on which line.
        knows_a_column: As in `ReadContext`.
    """

    format: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    quoting: str | None = None
    header: tuple[int, ...] | bool | None = None
    names: tuple[str, ...] = ()
    skip_lines: frozenset[int] | None = None
    skip_footer: int | Literal["auto"] | None = None
    totals: Literal["skip", "keep"] | None = None
    pad_rows: bool = False
    trim_rows: bool = False
    column_range: str | None = None
    hidden_rows: Literal["skip", "keep"] | None = None
    null_values: tuple[str, ...] = ()
    sheet: str | int | None = None
    records: str | None = None
    member: str | None = None
    skip_from: int | None = field(default=None, metadata=_INTERNAL)
    skips_non_data: bool = field(default=False, metadata=_INTERNAL)
    one_of_many: bool = field(default=False, metadata=_INTERNAL)
    is_rehearsal: bool = field(default=False, metadata=_INTERNAL)
    has_header: bool = field(default=False, metadata=_INTERNAL)
    knows_a_column: Callable[[list[str]], bool] | None = field(
        default=None, compare=False, metadata=_INTERNAL
    )

    @classmethod
    def names_for_users(cls) -> list[str]:
        """List the options that are parameters of `File`."""
        return [option.name for option in fields(cls) if not option.metadata]

    @classmethod
    def checked(cls, **given: Any) -> Options:
        """Make the options from what a user passed. See `changed`."""
        return cls().changed(**given)

    def changed(self, **given: Any) -> Options:
        """Return a copy with some options set, each in any form that `File` takes.

        Raises:
            DefinitionError: For a value that cannot be meant.
        """
        for option in given.keys() & {"names", "null_values"}:
            given[option] = tuple(map(str, listed(given[option])))
        if "header" in given:
            given["header"] = _header(given["header"])
        if "skip_lines" in given:
            given |= _skipped_lines(given["skip_lines"])
        options = replace(self, **given)
        options._check()
        return options

    @property
    def header_lines(self) -> tuple[int, ...]:
        """The lines of the header, if they are known."""
        return self.header if isinstance(self.header, tuple) else ()

    def skips(self, line: int) -> bool:
        """Tell whether `skip_lines` names this line."""
        return line in (self.skip_lines or ()) or line >= (self.skip_from or line + 1)

    def chosen_columns(self, positions: Sequence[int]) -> range | None:
        """Say which cells `column_range` picks, of a row whose cells are in these columns."""
        if not (span := _COLUMN_RANGE.fullmatch((self.column_range or "").upper())):
            return None
        first, last = map(column_position, span.groups())
        return range(bisect_left(positions, first), bisect_left(positions, last + 1))

    def _check(self) -> None:
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except (LookupError, TypeError):
            raise DefinitionError(
                f"There is no encoding {self.encoding!r}. Common ones are 'cp1252' and 'utf-16'."
            ) from None
        mark = self.delimiter
        if mark is not None and (
            not isinstance(mark, str) or len(mark.encode()) != 1 or mark in '"\r\n'
        ):
            raise DefinitionError(f"delimiter is one ASCII character, such as ';', not {mark!r}.")
        if self.quoting is not None:
            one_of("quoting", self.quoting, QUOTINGS)
        for option in ("totals", "hidden_rows"):
            if getattr(self, option) is not None:
                one_of(option, getattr(self, option), SKIP_OR_KEEP)
        if self.skip_footer not in (None, "auto") and not _is_count(self.skip_footer, 0):
            raise DefinitionError(
                f'skip_footer is a count of rows, or "auto", not {self.skip_footer!r}.'
            )
        span = self.column_range
        if span is not None and not (isinstance(span, str) and self.chosen_columns(range(26**4))):
            raise DefinitionError(
                f'column_range is the first and the last column, as in "A:D", not {span!r}.'
            )


REJECTS_OPTIONS = Options(header=True, skip_lines=frozenset(), skip_footer=0, totals="keep")
"""How a file of rejects is read, whatever the options of the file that its rows came from."""


def column_position(letters: str) -> int:
    """Give 0 for A, and 26 for AA."""
    return (
        int(sum((ord(letter) - 64) * 26**power for power, letter in enumerate(letters[::-1]))) - 1
    )


def column_letters(position: int) -> str:
    """Give A for 0, and AA for 26."""
    before, last = divmod(position, 26)
    return (column_letters(before - 1) if before else "") + chr(65 + last)


def line_spans(lines: Iterable[int], start: int | None = None, *, auto: bool = False) -> str:
    """Spell a value for `skip_lines`, such as `2-10,15,40-`, where 40 is `start`."""
    runs = groupby(enumerate(sorted(lines)), key=lambda pair: pair[1] - pair[0])
    spans = [[line for _, line in run] for _, run in runs]
    closed = [f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans]
    return ",".join([*(["auto"] if auto else []), *closed, *([f"{start}-"] if start else [])])


def _is_count(value: Any, least: int) -> bool:
    return type(value) is int and value >= least


def _header(given: Any) -> tuple[int, ...] | bool | None:
    if isinstance(given, bool | None):
        return given
    lines = listed(given)
    if not lines or not all(_is_count(line, 1) for line in lines):
        raise DefinitionError(
            "header is the header's line, counted from 1, a list of its lines, or False, "
            f"not {given!r}. To give the columns names, use names=."
        )
    return tuple(sorted(set(lines)))


def _skipped_lines(given: Any) -> dict[str, Any]:
    """Turn a value of `skip_lines` into the three fields that hold it."""
    problem = DefinitionError(
        'skip_lines takes line numbers from 1, as in [2, 3] or "2-10,15,40-", or "auto", '
        f"not {given!r}."
    )
    # A bare number is refused: other tools read it as a count, and here it would be one line.
    if isinstance(given, int):
        raise problem
    lines: list[Any] = [] if isinstance(given, str) else listed(given)
    start, auto = None, False
    for part in map(str.strip, given.split(",") if given and isinstance(given, str) else ()):
        if part == "auto":
            auto = True
        elif re.fullmatch(r"[1-9]\d{0,8}-", part):
            start = min(int(part[:-1]), start or int(part[:-1]))
        elif (span := _LINE_SPAN.fullmatch(part)) and len(lines) <= _MOST_SKIPPED:
            lines += range(int(span[1]), int(span[2] or span[1]) + 1)[: _MOST_SKIPPED + 1]
        else:
            raise problem
    if len(lines) > _MOST_SKIPPED or not all(_is_count(line, 1) for line in lines):
        raise problem
    is_unset = given is None or (not lines and (auto or start))
    skipped = None if is_unset else frozenset(lines)
    return {"skip_lines": skipped, "skip_from": start, "skips_non_data": auto}
