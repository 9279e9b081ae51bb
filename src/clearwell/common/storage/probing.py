"""Finds out whether objects may be written to a bucket, without leaving one there."""

from __future__ import annotations

import secrets

from clearwell.common.storage import urls
from clearwell.common.storage.store import ObjectStore


def try_writing(store: ObjectStore, folder: str) -> bool:
    """List a folder, and send it a write whose condition cannot hold. Rights are checked first.

    Returns:
        Whether the write could be tried. Google's conditions need an object that exists.

    Raises:
        StorageError: If the service refuses either request.
    """
    key = f"{folder.strip('/')}/._clearwell_check_{secrets.token_hex(8)}".lstrip("/")
    store.etags(f"{key}/")  # an answer to a listing says whether the bucket is there
    if store.url.service is urls.GOOGLE:
        return False
    if store.put_if(key, b"", '"0"'):  # a service that ignores conditions has made the object
        store.delete([key])
    return True
