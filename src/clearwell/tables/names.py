"""Column names: how they are compared, kept distinct and referred to."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

import polars as pl
import xxhash

from clearwell.tables.identity import IDENTITY

_SEPARATORS = re.compile(r"[\s_\-]+")


def fold(name: str) -> str:
    """`name` with its case, spaces, underscores and hyphens made not to matter."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFC", name).casefold()) or name


def distinct(headers: Iterable[str]) -> list[str]:
    """Stable names for `headers`: a blank third is `column_3`, and a second `id` is `id_2`."""
    given = [usable(header.strip()) for header in headers]
    reserved = set(given)
    taken = set(IDENTITY)
    names = []
    for position, header in enumerate(given, start=1):
        name = stem = header or f"column_{position}"
        copy = 1
        while name in taken or (name != header and name in reserved):
            copy += 1
            name = f"{stem}_{copy}"
        taken.add(name)
        names.append(name)
    return names


def distinguishing_suffix(name: str) -> str:
    """Make the ending for a column that a target cannot store under exactly this name."""
    return f"_{xxhash.xxh32_hexdigest(name.encode())[:6]}"


def usable(name: str) -> str:
    """`name`, with `_` after it if Polars would take it for a pattern, as it does `*` and `^a$`."""
    return f"{name}_" if name == "*" or (name[:1], name[-1:]) == ("^", "$") else name


def pattern_behind(name: str) -> str | None:
    """The name that `usable` would make `name` of, if there is one."""
    stem = name.rstrip("_")
    return stem if stem != name and usable(stem) != stem else None


def with_usable_names(rows: pl.DataFrame) -> pl.DataFrame:
    """`rows`, with no column named so that an operation on it would fail, or pick others."""
    given = rows.columns
    if all(usable(name) is name for name in given):
        return rows
    names = []
    for name in given:
        new = usable(name)
        while new is not name and new in given:
            new += "_"
        names.append(new)
    return pl.DataFrame(list(map(pl.Series.alias, rows.get_columns(), names)))


def table_name(text: str) -> str:
    """`text` as a name that needs no quotes in SQL, or nothing if it has no letter or digit."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text).lower())
    name = "_".join(words).encode()[:60].decode(errors="ignore").rstrip("_")
    return f"t_{name}" if name[:1].isdigit() else name


def column(name: str) -> pl.Expr:
    """The column called `name`, even where `pl.col` would read the name as a pattern."""
    return pl.col(name if usable(name) == name else f"^{pl.escape_regex(name)}$")
