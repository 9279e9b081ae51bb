"""FileIO: files as pandas frames, read and written by `File`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from clearwell.blocks import transfer
from clearwell.blocks.keywords import FileIOKeywords
from clearwell.blocks.transfer import Exportable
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
    """Read and write any file or URL that `File` does, as a pandas frame.

    Args:
        verbose: Accepted for programs written for Mage. It changes nothing.
    """

    def __init__(self, verbose: bool = False) -> None:
        pass

    def load(
        self,
        filepath: str | os.PathLike[str] | None = None,
        format: str | None = None,
        file_directories: Sequence[str | os.PathLike[str]] | None = None,
        *,
        dtype: object = None,
        parse_dates: Sequence[str] | None = None,
        usecols: Sequence[str] | None = None,
        **options: Unpack[FileIOKeywords],
    ) -> pd.DataFrame:
        """Read one file, or all the data files of some folders, as one frame.

        Each column gets the type that all its values fit, so `01001` stays text.

        Args:
            filepath: The file's path or URL.
            format: The format's name, such as "csv", where the file's name does not show it.
            file_directories: The folders to read, in place of `filepath`.
            dtype: A pandas type for every column, or a dict of types by column.
            parse_dates: The columns to read as timestamps.
            usecols: The only columns to give.
            **options: Any options of `File`, or pandas' `sep`, `sheet_name` and `skipfooter`. As in
                pandas, `header` counts from 0.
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
        df: Exportable,
        filepath: str | os.PathLike[str],
        format: str | None = None,
        *,
        index: bool = False,
        **options: Unpack[FileIOKeywords],
    ) -> None:
        """Write a frame, so that readers see the old file or the new one.

        Args:
            df: A pandas or Polars frame, or a list of dicts.
            filepath: The file's path or URL.
            format: The format's name, such as "csv", where the file's name does not show it.
            index: Whether the pandas index becomes columns.
            **options: Any options of `File`, or pandas' `sep`, `sheet_name` and `skipfooter`. As in
                pandas, `header` counts from 0.
        """
        frame: Any = df
        rows = frame.reset_index() if index else frame
        transfer.write(rows, File(filepath, format=format, **_for_file(options)))

    def exists(self, filepath: str | os.PathLike[str]) -> bool:
        """Tell whether there is a file or a folder at a path on this machine.

        Args:
            filepath: The path.
        """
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
