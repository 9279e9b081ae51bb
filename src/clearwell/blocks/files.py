"""FileIO: files as pandas frames, read and written by `File`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from clearwell.blocks import transfer
from clearwell.common.advice import Advice
from clearwell.common.errors import ClearwellError, DefinitionError, suggest
from clearwell.common.options import listed
from clearwell.connectors.files.file import File
from clearwell.inference.step import infer_types
from clearwell.phase import Phase
from clearwell.records.extractors import FileExtractor

if TYPE_CHECKING:
    import pandas as pd

_PANDAS_NAMES = {"sep": "delimiter", "sheet_name": "sheet", "skipfooter": "skip_footer"}
_NOT_NEEDED = ("compression", "low_memory", "engine")


class FileIO:
    """Reads and writes any file or URL that `File` does, and takes its options."""

    def __init__(self, verbose: bool = False) -> None:
        """`verbose` changes nothing: the run's summary says what was done."""

    def load(
        self,
        filepath: str | os.PathLike[str] | None = None,
        format: str | None = None,
        file_directories: Sequence[str | os.PathLike[str]] | None = None,
        *,
        dtype: Any = None,
        parse_dates: Sequence[str] | None = None,
        usecols: Sequence[str] | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """One file, or all the data files of `file_directories`, as one frame.

        Each column gets the type that all its values fit, so `01001` stays text. `dtype`,
        `parse_dates` and `usecols` name columns, as in pandas.
        """
        places = [filepath] if filepath else listed(file_directories)
        if not places or (filepath and file_directories):
            raise DefinitionError("FileIO.load takes either a filepath or file_directories.")
        files = [File(place, format=format, **_for_file(options)) for place in places]
        wanted = dtype if isinstance(dtype, Mapping) else {}
        texts = [name for name, kind in wanted.items() if _is_text(kind)]
        steps = [] if _is_text(dtype) else [infer_types(exclude=texts)]
        source = FileExtractor(files)
        try:
            frame = transfer.read_through(source, [Phase("typed", steps)])
        except ClearwellError as error:
            error.advice = tuple(map(_for_pandas, error.advice))
            raise
        for name in (*wanted, *listed(parse_dates), *listed(usecols)):
            if name not in frame.columns:
                hint = suggest(name, frame.columns)
                raise DefinitionError(f"{source.label} has no column {name!r}. {hint}")
        for name in listed(parse_dates):
            frame[name] = transfer.as_datetimes(frame[name])
        frame = frame if dtype is None else frame.astype(dtype)
        return frame if usecols is None else frame[[it for it in frame.columns if it in usecols]]

    def export(
        self,
        df: Any,
        filepath: str | os.PathLike[str],
        format: str | None = None,
        *,
        index: bool = False,
        **options: Any,
    ) -> None:
        """Write a frame, so that readers see the old file or the new one."""
        rows = df.reset_index() if index else df
        transfer.write(rows, File(filepath, format=format, **_for_file(options)))

    def exists(self, filepath: str | os.PathLike[str]) -> bool:
        """Whether there is a local file or folder at this path."""
        return os.path.exists(filepath)


def _is_text(dtype: Any) -> bool:
    return dtype is str or dtype is object or str(dtype) in ("str", "string", "object")


def _for_file(options: Mapping[str, Any]) -> dict[str, Any]:
    """`options` in `File`'s words. pandas counts the header's line from 0."""
    renamed = {_PANDAS_NAMES.get(name, name): value for name, value in options.items()}
    if renamed.get("header") == "infer":
        del renamed["header"]
    if "header" in renamed and not isinstance(header := renamed["header"], bool):
        renamed["header"] = False if header is None else header + 1
    elif "names" in renamed:
        renamed.setdefault("header", False)
    return {name: value for name, value in renamed.items() if name not in _NOT_NEEDED}


def _for_pandas(advice: Advice) -> Advice:
    """Word advice on the header as `FileIO.load` takes it, which is from 0, or None."""
    if not isinstance(header := advice.options.get("header"), int):
        return advice
    return Advice(advice.purpose, advice.options | {"header": header - 1 if header else None})
