"""Checks that remote files can be read or written, for `clearwell doctor`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from clearwell.common.errors import SourceError
from clearwell.common.storage.signing_in import StorageError
from clearwell.common.wording import plural
from clearwell.connectors import Finding
from clearwell.connectors.remote.access import Access
from clearwell.connectors.remote.retrying import failing_as
from clearwell.connectors.remote.transfer import expand, open_transport


def check_download(url: str, access: Access, pass_over: Callable[[str], bool]) -> Finding:
    """Find the files that a URL names, and open the first. Raises `SourceError` if that fails."""
    hasty = replace(access, retries=0)
    with failing_as(SourceError), closing(open_transport(url, hasty)) as transport:
        found, _ = expand(transport, pass_over)
        transport.try_opening(found[0])
    return Finding("ok", f"{plural(len(found), 'file')} can be downloaded.")


def check_upload(folder: str, access: Access) -> Finding:
    """Check that objects can be written below the URL of a folder in a bucket."""
    from clearwell.connectors.remote.cloud import object_store

    try:
        store = object_store(folder, access, retries=0)
        from clearwell.common.storage.probing import try_writing  # which needs the store's extra

        if try_writing(store, store.url.key):
            return Finding("ok", "Its bucket can be written to.")
    except StorageError as error:
        return Finding.of_error(error)
    return Finding("unchecked", "Its bucket can be read. Only a write shows if it may be written.")
