"""The options that would settle a file, gathered so that one more try is enough."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from clearwell.connectors import Advice, SourceError
from clearwell.connectors.files.options import Options, line_spans

IN_DOUBT = "layout_in_doubt"
_MOST_LINES_LISTED = 20
_PURPOSES = {
    "header": "join the rows of the header",
    "skip_lines": "skip the lines that are not data",
    "quoting": "read the quotes as they are written",
    "column_range": "keep the columns that have no header",
    "pad_rows": "fill short rows with nulls",
    "trim_rows": "cut the empty cells off long rows",
    "totals": "leave out the totals",
    "skip_footer": "skip the footer",
}


class Fixes:
    """Collects the options that would fix one file's row errors."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._found: dict[str, Any] = {}
        self._lines: set[int] = set()

    def add(self, **options: Any) -> None:
        """Note options that would fix some rows."""
        self._found |= options

    def skip(self, lines: Iterable[int]) -> None:
        """Note lines that are not data."""
        if len(self._lines) <= _MOST_LINES_LISTED:
            self._lines.update(lines)

    def advice(self) -> list[Advice]:
        """Return all the options as one piece of advice, or nothing if there are none."""
        found, options = dict(self._found), self._options
        if self._lines:
            # The lines of one file would be rows of data in the others.
            auto = options.one_of_many or len(self._lines) > _MOST_LINES_LISTED
            lines = {*(options.skip_lines or ()), *(() if auto else self._lines)}
            found["skip_lines"] = line_spans(lines, options.skip_from, auto=auto)
        return merged([Advice("", found)])


def merged(advice: Iterable[Advice]) -> list[Advice]:
    """Join the advice on row errors, of one file or of several, into at most one piece."""
    found = {name: value for piece in advice for name, value in piece.options.items()}
    options = {name: found[name] for name in _PURPOSES if name in found} | found
    if not options:
        return []
    *others, last = (_PURPOSES.get(name, f"set {name}") for name in options)
    purposes = f"{', '.join(others)} and {last}" if others else last
    return [Advice(f"To {purposes}", options)]


def in_doubt(problem: str, *choices: Advice) -> SourceError:
    """Make the refusal of a file that can be read in several ways. The likeliest comes first."""
    return SourceError(problem, code=IN_DOUBT, advice=choices)


def with_full_advice(
    error: SourceError, options: Options, rehearse: Callable[[Options], Sequence[Advice]]
) -> SourceError:
    """Add to each choice of a refusal whatever else the file would then turn out to need.

    Args:
        error: The refusal.
        options: Those under which it was raised.
        rehearse: Reads the file under other options, and returns the advice on its row errors.
    """
    if error.code != IN_DOUBT or options.is_rehearsal:
        return error

    def completed(choice: Advice) -> Advice:
        chosen = dict(choice.options)
        for _ in _PURPOSES:
            try:
                more = rehearse(options.changed(**chosen, is_rehearsal=True))
            except SourceError as later:
                more = later.advice if later.code == IN_DOUBT else ()
            if not more or more[0].options.items() <= chosen.items():
                break
            chosen |= more[0].options
        return Advice(choice.purpose, chosen)

    return in_doubt(error.problem, *map(completed, error.advice))
