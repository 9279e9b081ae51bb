"""Checks that files can be read or written, for `clearwell doctor`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from clearwell.common.errors import ClearwellError
from clearwell.common.wording import plural
from clearwell.connectors import DefinitionError, Finding, Lineage, ReadContext, remote
from clearwell.connectors.files import selection, writers
from clearwell.connectors.files.found import Listing, unreadable
from clearwell.connectors.files.options import Options
from clearwell.connectors.files.reading import Reader
from clearwell.connectors.remote.checking import check_download, check_upload


def check_local_files(
    listing: Listing, context: ReadContext, encodings: Mapping[str, str], lineage: Lineage | None
) -> Finding:
    """Open each file, and parse the first batch, which shows the format, layout and columns."""
    for found in listing.files:
        try:
            found.path.open("rb").close()
        except OSError as error:
            raise unreadable(found.address, error) from None
    with closing(iter(Reader(listing, context, encodings))) as batches:  # type: ignore[type-var]
        first = next(batches, None)
    columns = None
    if first is not None and context.report.fixed_schema:
        columns = (lineage.add(first, context, "") if lineage else first).rows.columns
    return Finding("ok", f"{plural(len(listing.files), 'file')} can be read.", columns=columns)


def check_remote_files(url: str, access: remote.Access) -> Iterator[Finding]:
    """Check that the files at a URL are there, and may be downloaded."""
    yield check_download(url, access, partial(selection.is_not_data, pattern=url))
    yield Finding("unchecked", "It was not downloaded, so its format and columns are not known.")


def check_destination(path: str, access: remote.Access, *, is_folder: bool) -> Finding:
    """Check that a file, or a folder of files, can be made beside a path and renamed to it."""
    if not remote.is_remote(path):
        local = Path(path).expanduser().resolve()
        if local.is_dir() and not is_folder:
            return Finding("problem", f"{path} is a folder. Name a file in it.", "not_writable")
        return Finding.of_folder(local.parent)
    if not remote.can_upload(path):
        raise DefinitionError(
            f"{remote.shown(path)} can only be read. "
            "Write to a path, or an s3://, az:// or gs:// URL."
        )
    return check_upload(os.path.dirname(path), access)


def require_writer(
    name: str, options: Options, format_options: Mapping[str, Any], scratch: Path
) -> None:
    """Raise if the format of a file called `name` needs a library that is not installed."""
    sample = iter([pl.DataFrame({"column": ["value"]})])
    try:
        writers.write(sample, scratch / "sample", name, options, format_options)
    except ClearwellError as error:
        if error.code == "missing_extra":  # any other may be about the sample's columns
            raise
