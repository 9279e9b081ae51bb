"""Keeps the values of sensitive columns out of what a run records.

Events and messages are masked before they are stored, so whatever shows them need not know.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import polars as pl

from clearwell.model.column import Column
from clearwell.runs.event_log import UNMASKED
from clearwell.tables import json
from clearwell.tables.identity import ID, data_columns
from clearwell.tables.names import column, fold
from clearwell.tables.values import to_text
from clearwell.tables.whole import WholeTable

MASK = "***"

Rows = pl.DataFrame | pl.LazyFrame | WholeTable | None

_QUOTED = re.compile(r"""(?<![\w=])(['"])(.+?)\1(?!\w)""")
_BRACKETED = re.compile(r"\(([^()]+)\)")
_PUNCTUATION = re.compile(r"[\W_]+")
_TELLING_LENGTH = 3
"""A shorter value, such as `7`, is in most texts by chance, unless in quotes or brackets."""
_LONGEST_WORD = 6
"""A value up to this long is not masked where it is only part of a longer word."""


def sensitive_names(columns: Sequence[Column]) -> list[str]:
    """Every name of the sensitive ones among a pipeline's columns, in whichever phase."""
    groups = [[each.name, *each.rename] for each in columns]
    return with_aliases([each.name for each in columns if each.sensitive], groups)


def with_aliases(names: Iterable[str], groups: Sequence[Sequence[str]]) -> list[str]:
    """`names`, and all that they lead to by way of `groups`, which each name one column."""
    found = set(names)
    while True:
        hides = Mask(found).hides
        more = {name for group in groups if any(map(hides, group)) for name in group} - found
        if not more:
            return sorted(found)
        found |= more


class Mask:
    """Hides the columns with these names, however a header spells them."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._folded = frozenset(map(fold, names))
        self._met: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._folded)

    def __or__(self, other: Mask) -> Mask:
        return Mask(self._folded | other._folded)

    def hides(self, name: str | None) -> bool:
        """Whether the column is sensitive, or any of a list such as `id, email`."""
        if not self or name is None:
            return False
        return any(fold(each) in self._folded for each in (name, *name.split(", ")))

    def value(self, name: str | None, text: str | None) -> str | None:
        """A cell of this column as it may be shown. That it is empty is no secret."""
        return MASK if text and self.hides(name) else text

    def findings(self, found: pl.DataFrame, rows: Rows) -> pl.DataFrame:
        """`found` with its values masked, and with no message that quotes its row among `rows`."""
        if not self or found.is_empty():
            return found
        secrets = {} if rows is None else self._secrets_by_id(found[ID], rows.lazy())
        values, messages = [], []
        for row, name, value, message in found.select(ID, "column", "value", "message").rows():
            own = secrets.get(row, [])
            shown = self._whole_record(value) if name is None else self.value(name, value)
            if shown == MASK:
                own = [*own, value]
            values.append(shown and _without(shown, own))
            messages.append(message and _without(message, own))
        return found.with_columns(
            pl.col("value").alias(UNMASKED),
            value=pl.Series(values, dtype=pl.String),
            message=pl.Series(messages, dtype=pl.String),
        )

    def text(self, text: str, *tables: Rows) -> str:
        """`text` without any sensitive value of these tables, or one that it has met before."""
        if not self:
            return text
        quoted = {match[2].lower() for match in _QUOTED.finditer(text)}
        cell = pl.col("cell")
        letters = cell.str.replace_all(_PUNCTUATION.pattern, "")
        occurs = (
            pl.when(letters.str.len_chars() >= _TELLING_LENGTH)
            .then(pl.lit(_bare(text)).str.contains(letters, literal=True))
            .otherwise(cell.is_in([*quoted, *_BRACKETED.findall(text.lower())]))
        )
        pieces = [each for each in quoted if len(each) >= _TELLING_LENGTH]
        for cells in (each for rows in tables for each in self._texts(rows)):
            self._met.update(cells.to_frame("cell").filter(occurs)["cell"].unique())
            self._met.update(
                each for each in pieces if cells.str.contains(each, literal=True).any()
            )
        return _without(text, self._met)

    def unread(self, text: str, known: Iterable[str]) -> str:
        """A message about input that never became rows: all that it quotes may be sensitive."""
        if not self:
            return text
        names = set(known)
        return _QUOTED.sub(lambda it: it[0] if it[2] in names else f"{it[1]}{MASK}{it[1]}", text)

    def _names_in(self, rows: pl.LazyFrame) -> list[str]:
        return [name for name in data_columns(rows.collect_schema()) if self.hides(name)]

    def _texts(self, rows: Rows) -> Iterable[pl.Series]:
        if rows is not None and (names := self._names_in(rows.lazy())):
            for batch in rows.lazy().select(map(column, names)).collect_batches():
                for cells in batch.get_columns():
                    yield to_text(cells).str.strip_chars().str.to_lowercase()

    def _secrets_by_id(self, ids: pl.Series, rows: pl.LazyFrame) -> dict[int, list[str]]:
        if not (names := self._names_in(rows)):
            return {}
        wanted = rows.filter(pl.col(ID).is_in(ids.implode()))
        cells = wanted.select(ID, *map(column, names)).collect()
        texts = pl.DataFrame([to_text(cells[name]) for name in names])
        return {
            row: [text for text in own if text]
            for row, own in zip(cells[ID], texts.iter_rows(), strict=True)
        }

    def _whole_record(self, text: str | None) -> str | None:
        """A row as JSON loses its sensitive members. In other text they cannot be told apart."""
        if not text:
            return text
        try:
            return json.dumps(self._members(msgspec.json.decode(text, type=dict)))
        except (msgspec.DecodeError, RecursionError):
            return MASK

    def _members(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._members, value))
        if not isinstance(value, dict):
            return value
        return {
            name: MASK if member is not None and self.hides(name) else self._members(member)
            for name, member in value.items()
        }


def _bare(text: str) -> str:
    return _PUNCTUATION.sub("", text.lower())


def _without(text: str, secrets: Iterable[str]) -> str:
    """Mask each secret, in any case and with any punctuation, and each quoted piece of one."""
    for secret in sorted(secrets, key=len, reverse=True):
        letters = _bare(secret)
        if letters and letters in _bare(text):
            spelt = r"[\W_]*".join(map(re.escape, letters))
            if len(letters) <= _LONGEST_WORD:
                spelt = rf"(?<![^\W_])(?<!line )(?<!\.py:){spelt}(?![^\W_])"
            text = re.sub(spelt, MASK, text, flags=re.IGNORECASE)
        for match in _QUOTED.finditer(text):
            if len(match[2]) >= _TELLING_LENGTH and match[2].lower() in secret.lower():
                text = text.replace(match[0], f"{match[1]}{MASK}{match[1]}")
    return text
