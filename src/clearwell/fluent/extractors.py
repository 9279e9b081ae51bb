"""Extractors say how a file is laid out, and what its headers are called in the schema."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Unpack

import polars as pl

from clearwell.common.errors import DataError, DefinitionError
from clearwell.connectors.files.file import File
from clearwell.fluent.keywords import (
    CsvKeywords,
    ExcelKeywords,
)
from clearwell.model.scope import Scope, findings
from clearwell.model.step import Columns, LocalStep, Transform
from clearwell.tables.identity import SOURCE, data_columns
from clearwell.tables.names import fold


class TableExtractor:
    """`headers` name the columns. Any other option is `File`'s.

    With `headers`, `firstline_headers` says whether the file has a header row too. Left out, the
    first row is a header if two of its cells repeat their columns' names. One alone is an error.
    """

    place = File

    def __init__(
        self,
        headers: Sequence[str] | None = None,
        firstline_headers: bool | None = None,
        **options: Any,
    ) -> None:
        if firstline_headers is False and not headers:
            raise DefinitionError(
                "With firstline_headers=False, name the columns with headers=[...]."
            )
        self.headers = list(headers or ())
        self.firstline_headers = firstline_headers
        self.options = options
        if self.headers:
            self.options = {"names": self.headers, "header": None if firstline_headers else False}
            self.options |= options

    def create_schema_headers(self, headers: Sequence[str]) -> list[str]:
        """The name that the schema sees for each header: in lower case, with underscores."""
        return [re.sub(r"[\s-]", "_", header.strip().lower()) for header in headers]


class CSVExtractor(TableExtractor):
    """Read the file as delimited text.

    Args:
        delimiter: The character between cells. By default it is found from the file.
        **options: Any options of `File`, and two more. `headers` names the columns, and
            `firstline_headers` then says whether the file has a header row too.
    """

    def __init__(self, delimiter: str | None = None, **options: Unpack[CsvKeywords]) -> None:
        super().__init__(format="csv", delimiter=delimiter, **options)


class ExcelExtractor(TableExtractor):
    """Read one sheet of a workbook.

    Args:
        sheet_index: The sheet's position, counted from 0.
        **options: Any options of `File`, and two more. `headers` names the columns, and
            `firstline_headers` then says whether the file has a header row too.
    """

    def __init__(self, sheet_index: int = 0, **options: Unpack[ExcelKeywords]) -> None:
        given: dict[str, Any] = {"format": "excel", "sheet": sheet_index, **options}
        super().__init__(**given)


class SchemaHeaders(LocalStep):
    """Gives the columns the names that the schema expects, which are `keys`."""

    name = "headers"

    def __init__(self, extractor: TableExtractor, keys: Sequence[str]) -> None:
        self.extractor = extractor
        self.keys = list(keys)

    def columns_after(self, columns: list[str], tables: Mapping[str, Columns]) -> list[str]:
        spell = self.extractor.create_schema_headers
        keys = dict(zip(spell(self.keys), self.keys, strict=True))
        names = [keys.get(name, name) for name in spell(columns)]
        first: dict[str, str] = {}
        for header, name in zip(columns, names, strict=True):
            if first.setdefault(name, header) != header:
                raise DataError(
                    f"The headers {first[name]!r} and {header!r} would both be {name!r}. "
                    "Name the columns with headers=[...] and firstline_headers=True."
                )
        return names

    @contextmanager
    def open(self, scope: Scope) -> Iterator[Transform]:
        in_doubt = self.extractor.headers and self.extractor.firstline_headers is None
        files: set[str] = set()

        def renamed(batch: pl.DataFrame) -> pl.DataFrame:
            columns = data_columns(batch.columns)
            if in_doubt:
                batch = _without_headers(batch, files, scope)
            return batch.rename(dict(zip(columns, self.columns_after(columns, {}), strict=True)))

        yield renamed


def _without_headers(batch: pl.DataFrame, files: set[str], scope: Scope) -> pl.DataFrame:
    """`batch` without the first row of each new file, if that is a header."""
    headers = []
    for at in batch[SOURCE].is_first_distinct().arg_true():
        row = batch.row(at, named=True)
        if row[SOURCE] in files:
            continue
        files.add(row[SOURCE])
        columns = data_columns(row)
        repeated = [name for name in columns if row[name] and fold(str(row[name])) == fold(name)]
        if len(repeated) >= min(2, len(columns)):
            headers.append(at)
        elif repeated:
            raise DataError(
                f"The first row of {row[SOURCE]} may be a header or data: only its cell "
                f"{row[repeated[0]]!r} repeats its column's name. "
                "Pass firstline_headers=True or firstline_headers=False."
            )
        else:
            scope.note(
                f"the first row of {row[SOURCE]} was read as data: "
                "if it is a header, pass firstline_headers=True"
            )
    if not headers:
        return batch
    scope.record(findings(batch[headers], "is the header row", kind="filtered"))
    return batch.filter(~pl.int_range(pl.len()).is_in(headers))
