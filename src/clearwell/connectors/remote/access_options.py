"""The keys of the option `access=`, for type checkers and the reference."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TypedDict


class AccessOptions(TypedDict, total=False):
    """Say how to reach a server, as `access=`. Each kind of server uses the keys that apply to it.

    Attributes:
        timeout: The seconds of silence after which a try is given up. By default it is 60.
        retries: How often a temporary failure is tried again. By default it is 4.
        auth: A user and a password, for HTTP or SFTP. For S3 it is an access key and its secret,
            and for Azure a storage account and its key.
        token: An HTTP bearer token, or an S3 session token.
        headers: Further HTTP headers.
        ca_file: The certificates to trust for TLS, in place of the public authorities.
        key_file: An SSH private key, or the key of a Google service account.
        key_password: The password of the SSH key.
        known_hosts: The SSH host keys to trust, in place of `~/.ssh/known_hosts`.
        endpoint_url: The address of a storage service other than the cloud's own, such as MinIO.
        region: The region of an S3 bucket.
        anonymous: Whether to read a public bucket without signing in.
        sas_token: An Azure shared access signature.
        profile: The profile in `io_config.yaml` with the settings for S3, Azure or Google storage.
    """

    timeout: float
    retries: int
    auth: tuple[str, str] | None
    token: str | None
    headers: Mapping[str, str] | None
    ca_file: str | os.PathLike[str] | None
    key_file: str | os.PathLike[str] | None
    key_password: str | None
    known_hosts: str | os.PathLike[str] | None
    endpoint_url: str | None
    region: str | None
    anonymous: bool
    sas_token: str | None
    profile: str | None
