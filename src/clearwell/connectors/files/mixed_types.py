"""Makes text of a column that is text in some files, and whole numbers or the like in others.

A sheet types a column by its own cells, so codes can be integers in one workbook and text in the
next. Left so, they would meet in a JSON column.
"""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from clearwell.connectors import Batch
from clearwell.connectors.files import formats
from clearwell.connectors.files.found import Found
from clearwell.connectors.files.tally import Tally
from clearwell.tables.values import to_text


def may_mix_types(files: Sequence[Found]) -> bool:
    """Say whether these files are workbooks, or of several formats, going by their names."""
    names = {
        file.options.format or formats.by_name(file.options.member or file.name) for file in files
    }
    return len(names) > 1 or bool(names & {"excel", "excel-xml", "xml"})


def with_mixed_as_text(batches: Iterable[Batch], scratch: Path, tally: Tally) -> Iterator[Batch]:
    """Yield the batches, which wait on disk from the first that has a column other than text."""
    texts = tally.text_columns
    waiting = 0
    with tempfile.TemporaryFile(dir=scratch) as file:
        for batch in batches:
            filled = [values for values in batch.rows.get_columns() if values.count()]
            texts.update(values.name for values in filled if values.dtype == pl.String)
            integers = [values.name for values in filled if _is_spelt_one_way(values)]
            tally.integer_columns.update(integers)
            if waiting or integers:
                pickle.dump(replace(batch, parsed_from=None), file)
                waiting += 1
            else:
                yield batch
        file.seek(0)
        for _ in range(waiting):
            batch = pickle.load(file)
            mixed = (values for values in batch.rows.get_columns() if values.name in texts)
            rows = batch.rows.with_columns(map(to_text, filter(_is_spelt_one_way, mixed)))
            yield replace(batch, rows=rows)


def _is_spelt_one_way(values: pl.Series) -> bool:
    """As text, a true 1.25 could be misread by a column that is told of decimal commas."""
    return values.dtype.is_integer() or values.dtype == pl.Boolean
