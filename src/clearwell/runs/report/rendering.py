"""The templates, and how they show values. All that they are given is escaped."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import jinja2
from markupsafe import Markup

from clearwell.common.redaction import without_digests
from clearwell.common.wording import plural, printable, shortened
from clearwell.runs.diff.compare import CellDiff, ColumnDiff, Diff
from clearwell.runs.diff.edits import op_codes

_LONGEST_CELL = 160
_USUAL_COLUMNS = 8
_CONTEXT_COLUMNS = 3


def render(macro: str, *arguments: Any, **options: Any) -> Markup:
    """What the macro of this name, in the template of this name, makes of the arguments."""
    module = _environment().get_template(f"{macro}.html").module
    return Markup(getattr(module, macro)(*arguments, **options))


def stylesheet() -> Markup:
    """The CSS that the views need. It applies only inside an element of the class `cw`."""
    return Markup(_environment().get_template("views.css").render())


def templates_of(package: str) -> jinja2.Environment:
    """A package's templates. They escape all values, and can spell counts and times."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"number": "{:,}".format, "plural": plural, "seconds": _seconds}
    environment.filters["without_digests"] = without_digests
    return environment


@functools.cache
def _environment() -> jinja2.Environment:
    environment = templates_of(__package__)
    environment.filters |= {
        "share": _share,
        "short": _short,
        "header": _header,
        "remarks": _remarks,
        "pieces": _pieces,
        "telling_columns": _telling_columns,
    }
    return environment


def _short(text: str, length: int = _LONGEST_CELL) -> str:
    return printable(shortened(text, length))


def _share(part: float, whole: float = 1) -> str:
    """A percentage that never rounds some to none, or most to all."""
    share = part / whole if whole else 0
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}".replace(".0%", "%")


def _seconds(seconds: float) -> str:
    """Such as `40 ms`, `2.5 s` or `3 min 20 s`."""
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes:,} min {rest} s" if minutes else f"{seconds:.1f} s"


def _pieces(cell: CellDiff) -> list[tuple[str, str]]:
    """A changed cell as (tag, text): what went is `del`, what came `ins`, and the rest `span`."""
    old, new = _short(cell.old or ""), _short(cell.new or "")
    codes = op_codes(old, new)
    kept = sum(end - start for tag, start, end, _, _ in codes if tag == "equal")
    # Marks inside a number, or among scattered letters, are harder to read than the two values.
    if old == new or 2 * kept < max(len(old), len(new)) or not any(map(str.isalpha, old + new)):
        codes = [("replace", 0, len(old), 0, len(new))]
    pieces = []
    for tag, a, b, c, d in codes:
        pieces += [("span", old[a:b])] if tag == "equal" else [("del", old[a:b]), ("ins", new[c:d])]
    return [piece for piece in pieces if piece[1]]


def _header(column: ColumnDiff, headers: Mapping[str, str]) -> str:
    return headers.get(column.name, column.name)


def _remarks(column: ColumnDiff, headers: Mapping[str, str]) -> list[str]:
    """What became of a column, told from the side of the name that it is listed under."""
    if column.old and column.new and column.old != column.new and column.name in headers:
        return [f"renamed to {column.new}", *column.remarks[1:]]
    return column.remarks


def _telling_columns(diff: Diff) -> list[int]:
    """The places of the columns worth showing: a few to know a row by, and those that changed."""
    places = range(len(diff.columns))
    changed = [
        at
        for at in places
        if diff.columns[at].old is None or any(row.cells[at].changed for row in diff.rows)
    ]
    key = [at for at in places if diff.columns[at].name in diff.key]
    needed = {*key, *places[:_CONTEXT_COLUMNS], *changed}
    spare = [at for at in places if at not in needed][: max(_USUAL_COLUMNS - len(needed), 0)]
    return sorted([*needed, *spare])
