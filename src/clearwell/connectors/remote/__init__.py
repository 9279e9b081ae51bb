"""Files on other machines, over HTTP(S), SFTP, and in S3, Azure and Google storage."""

from clearwell.connectors.remote.access import Access
from clearwell.connectors.remote.transfer import (
    Download,
    RemoteFile,
    fetch,
    fetch_listed,
    list_files,
    upload,
)
from clearwell.connectors.remote.urls import can_upload, file_name, is_remote, shown

__all__ = [
    "Access",
    "Download",
    "RemoteFile",
    "can_upload",
    "fetch",
    "fetch_listed",
    "file_name",
    "is_remote",
    "list_files",
    "shown",
    "upload",
]
