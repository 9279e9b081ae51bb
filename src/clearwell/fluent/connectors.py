"""Connectors say where a file is. `File` does the reading."""

from __future__ import annotations

import os
from typing import Any, Unpack
from urllib.parse import quote

from clearwell.common.options import named_options
from clearwell.connectors.files.file import File
from clearwell.connectors.remote.access_options import AccessOptions
from clearwell.fluent.keywords import ConnectorKeywords


class FileConnector:
    """Read a file on this machine.

    Args:
        encoding: The file's text encoding. By default it is UTF-8.
        **options: Any other options of `File`.
    """

    place = File

    def __init__(self, encoding: str | None = None, **options: Unpack[ConnectorKeywords]) -> None:
        self.options: dict[str, Any] = dict(options) | ({"encoding": encoding} if encoding else {})

    def address(self, target: str | os.PathLike[str]) -> str:
        """The path or URL of `target`."""
        return os.fspath(target)


class RemoteFileConnector(FileConnector):
    """Read a file at a URL.

    Args:
        encoding: The file's text encoding. By default it is UTF-8.
        **options: Any other options of `File`.
    """


class HTTPConnector(RemoteFileConnector):
    """Read the answer to a GET request.

    Args:
        encoding: The file's text encoding. By default it is UTF-8.
        **options: Any other options of `File`.
    """


class SFTPConnector(FileConnector):
    """Read a file on an SFTP server.

    Args:
        host: The server's name.
        username: The user to sign in as.
        password: That user's password.
        port: The server's port.
        root_dir: The folder in which paths start. By default it is the user's home.
        key_file: An SSH private key, in place of a password.
        known_hosts: The file that has the server's host key. By default it is `~/.ssh/known_hosts`.
        encoding: The file's text encoding. By default it is UTF-8.
    """

    @named_options
    def __init__(
        self,
        host: str,
        username: str | None = None,
        password: str | None = None,
        port: int = 22,
        root_dir: str = "",
        *,
        key_file: str | os.PathLike[str] | None = None,
        known_hosts: str | os.PathLike[str] | None = None,
        encoding: str | None = None,
    ) -> None:
        auth = (username, password) if username and password else None
        access: AccessOptions = {"auth": auth, "key_file": key_file, "known_hosts": known_hosts}
        super().__init__(encoding, access=access)
        user = f"{quote(username, safe='')}@" if username else ""
        self._server = f"sftp://{user}{f'[{host}]' if ':' in host else host}:{port}"
        self._root = root_dir

    def address(self, target: str | os.PathLike[str]) -> str:
        path = os.fspath(target)
        if self._root:
            path = f"{self._root.rstrip('/')}/{path.lstrip('/')}"
        return self._server + (path if path.startswith("/") else f"/~/{path}")
