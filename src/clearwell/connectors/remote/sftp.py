"""Downloads over SFTP, from servers whose host key is known."""

from __future__ import annotations

import errno
import stat
from collections.abc import Iterator, Set
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

import paramiko

from clearwell.common.errors import DefinitionError
from clearwell.connectors.remote import urls
from clearwell.connectors.remote.access import Access
from clearwell.connectors.remote.known_hosts import KnownHosts
from clearwell.connectors.remote.retrying import RemoteError
from clearwell.connectors.remote.transport import Metadata, Progress, Transport

_REQUESTS_AT_ONCE = 64


class Sftp(Transport):
    """An SFTP server. A path starts at its root, or at the user's home after `/~/`."""

    def __init__(self, url: str, access: Access) -> None:
        super().__init__(url, access)
        self._ssh = paramiko.SSHClient()
        self._session: paramiko.SFTPClient | None = None

    def close(self) -> None:
        self._ssh.close()
        self._session = None

    def listing(self, pattern: str) -> Iterator[str]:
        folder = urls.fixed_start(pattern).rpartition("/")[0]
        start = f"{folder}/" if folder else ""
        with self._connected(self.url) as session:
            yield from _walk(session, start, pattern.removeprefix(start).split("/"))

    def try_opening(self, url: str) -> None:
        with self._connected(url) as session:
            session.open(_on_server(urls.split(url)[1])).close()

    def fetch(self, url: str, path: Path, progress: Progress) -> Metadata:
        remote = _on_server(urls.split(url)[1])
        with self._connected(url) as session, path.open("wb") as file:
            before = session.stat(remote)
            if stat.S_ISDIR(before.st_mode or 0):
                raise RemoteError(f"{urls.shown(url)} is a folder. Name its files, as in /*.csv.")
            size = session.getfo(
                remote, file, progress, max_concurrent_prefetch_requests=_REQUESTS_AT_ONCE
            )
            after = session.stat(remote)
        if not size == before.st_size == after.st_size or before.st_mtime != after.st_mtime:
            raise RemoteError(
                f"{urls.shown(url)} was cut short, or changed while it was read: "
                f"{size:,} of {after.st_size:,} bytes came.",
                transient=True,
            )
        return Metadata()

    @contextmanager
    def _connected(self, url: str) -> Iterator[paramiko.SFTPClient]:
        try:
            self._session = self._session or self._connect()
            yield self._session
        except (paramiko.SSHException, paramiko.SFTPError, OSError, EOFError) as error:
            self.close()
            raise _explained(urls.shown(url), error) from None

    def _connect(self) -> paramiko.SFTPClient:
        access, server = self.access, urlsplit(urls.split(self.url)[0])
        try:
            port = server.port or 22
        except ValueError:
            raise DefinitionError(
                "The SFTP URL is not of the form sftp://user:password@host:port/path. "
                "In a password, write / as %2F, ? as %3F and # as %23."
            ) from None
        user, password = access.auth or map(unquote, (server.username or "", server.password or ""))
        known_hosts_file = Path(access.known_hosts or "~/.ssh/known_hosts").expanduser()
        known_hosts = KnownHosts(known_hosts_file, server.hostname or "", port)
        self._ssh.set_missing_host_key_policy(known_hosts)
        own_keys = not (password or access.key_file)
        self._ssh.connect(
            server.hostname or "",
            port,
            user or None,
            password or None,
            self._key(),
            allow_agent=own_keys,
            look_for_keys=own_keys,
            timeout=access.timeout,
            banner_timeout=access.timeout,
            auth_timeout=access.timeout,
            channel_timeout=access.timeout,
            transport_factory=known_hosts.transport,
        )
        session = self._ssh.open_sftp()
        if channel := session.get_channel():
            channel.settimeout(access.timeout)
        return session

    def _key(self) -> paramiko.PKey | None:
        path, password = self.access.key_file, self.access.key_password
        if not path:
            return None
        try:
            return paramiko.PKey.from_path(Path(path), password.encode() if password else None)
        except (OSError, ValueError, TypeError, paramiko.SSHException) as error:
            raise DefinitionError(
                f"key_file {path} cannot be read: {error}. Check it, and key_password."
            ) from None


def _on_server(path: str) -> str:
    if path.startswith("~/"):
        return path.removeprefix("~/") or "."
    return f"/{path}"


def _walk(
    session: paramiko.SFTPClient,
    folder: str,
    patterns: list[str],
    ancestors: Set[str] = frozenset(),
) -> Iterator[str]:
    """List the files in `folder`, and in the folders under it that `patterns` can lead into.

    Links are followed, unless `**` would follow one back to a folder that it is inside.
    """
    any_depth = patterns[0] == "**"
    if any_depth:
        if (real_folder := session.normalize(_on_server(folder))) in ancestors:
            return
        ancestors = ancestors | {real_folder}
    for entry in session.listdir_attr(_on_server(folder)):
        path, mode = folder + entry.filename, entry.st_mode or 0
        if stat.S_ISLNK(mode) and (any_depth or urls.matches(entry.filename, patterns[0])):
            with suppress(FileNotFoundError):  # a broken link fails the run if it is to be read
                mode = session.stat(_on_server(path)).st_mode or 0
        if not stat.S_ISDIR(mode):
            yield path
        elif any_depth or (patterns[1:] and urls.matches(entry.filename, patterns[0], hidden=True)):
            yield from _walk(
                session, f"{path}/", patterns if any_depth else patterns[1:], ancestors
            )


def _explained(shown_url: str, error: Exception) -> RemoteError:
    if isinstance(error, paramiko.AuthenticationException) or "No authentication" in str(error):
        return RemoteError(
            f"{shown_url} refused the login. Check the user, and the password or key."
        )
    if isinstance(error, OSError) and error.errno == errno.ENOENT:
        return RemoteError(
            f"There is no {shown_url}. A path starts at the server's root, "
            "or at your home after /~/."
        )
    if isinstance(error, OSError) and error.errno == errno.EACCES:
        return RemoteError(f"{shown_url} may not be read by this user.")
    cause = str(error).rstrip(".: ") or "the connection was lost or fell silent"
    return RemoteError(f"{shown_url} cannot be read: {cause}.", transient=True)
