"""What passes between a run's process and whoever started it, as files in one folder."""

from __future__ import annotations

import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeVar

import filelock
import msgspec

from clearwell.common import disk
from clearwell.common.advice import Advice
from clearwell.common.redaction import holds_secret
from clearwell.runs.storage.folder import slug

Message = TypeVar("Message", bound=msgspec.Struct)

_SECRETS_VARIABLE = "CLEARWELL_REQUEST_PRIVATE"
_FIELDS_WITH_SECRETS = ("variables", "options")


class RunRequest(msgspec.Struct, frozen=True, kw_only=True):
    """One run to make, or to continue."""

    run_id: str
    variables: dict[str, Any] = {}
    untrusted: tuple[str, ...] = ()
    """The variables that came by API."""
    partial: str | None = None
    resend: bool = False
    leave_loads: bool = False
    """Make the tables only. It counts as success, and the next attempt loads them."""
    origin: tuple[str, str] | None = None
    """For a run of a copy of the code: the definition and the directory that it was copied from."""
    label: str = ""
    """For a part of a backfill, the backfill's label."""
    options: dict[str, Any] = {}
    """Further options of `Pipeline.run`, such as `full_refresh` or `dry_run`, as JSON values."""


class RunProcess(msgspec.Struct):
    """The process that is making the run, and holds the mailbox's lock."""

    pid: int


class Progress(msgspec.Struct):
    """The rows that each source, step or load has dealt with, and their share if it is known."""

    tasks: dict[str, tuple[int, float | None]] = {}


class AttemptOutcome(msgspec.Struct):
    """How one attempt at a run ended."""

    error: str | None = None
    retryable: bool = True
    """False for a mistake in the definition, which no wait will fix."""
    already_done: bool = False
    advice: tuple[Advice, ...] = ()
    """The ways past the error, for whoever shows it to word."""


_FILE_NAMES: dict[type, str] = {
    RunRequest: "request",
    RunProcess: "worker",
    Progress: "progress",
    AttemptOutcome: "outcome",
}
"""A run's process may outlive an upgrade, so the files that it writes keep their names."""


class Mailbox:
    """The folder of one attempt. It holds at most one message of each kind."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def lock(self) -> filelock.BaseFileLock:
        """Give the lock that the run's process holds for as long as it lives."""
        return filelock.FileLock(self.path / "lock")

    def put(self, message: msgspec.Struct) -> None:
        """Write `message`, by rename."""
        disk.write_whole(self._file(type(message)), msgspec.json.encode(message))

    def get(self, kind: type[Message]) -> Message | None:
        """Read the message of this kind, if there is one."""
        try:
            return msgspec.json.decode(disk.read_whole(self._file(kind)), type=kind)
        except (FileNotFoundError, msgspec.DecodeError):  # a power cut can leave it empty
            return None

    def put_request(self, request: RunRequest, declared: Collection[str] = ()) -> dict[str, str]:
        """Write `request` without its secrets, which must not reach the disk.

        Args:
            request: What the run's process is to do.
            declared: The variables that the pipeline declares as secrets.

        Returns:
            What to add to that process's environment, from which `take_request` gets them back.
        """
        kept, secrets = {}, {}
        for field in _FIELDS_WITH_SECRETS:
            values = getattr(request, field)
            secrets[field] = {n: v for n, v in values.items() if holds_secret(n, v, declared)}
            kept[field] = {n: v for n, v in values.items() if n not in secrets[field]}
        self.put(msgspec.structs.replace(request, **kept))
        return {_SECRETS_VARIABLE: json.dumps(msgspec.to_builtins(secrets))}

    def take_request(self) -> RunRequest | None:
        """Read the request with its secrets, and keep those from the processes that this starts."""
        if (request := self.get(RunRequest)) is None:
            return None
        secrets = json.loads(os.environ.pop(_SECRETS_VARIABLE, "{}"))
        whole = {field: getattr(request, field) | values for field, values in secrets.items()}
        return msgspec.structs.replace(request, **whole)

    def _file(self, kind: type) -> Path:
        return self.path / f"{_FILE_NAMES[kind]}.json"


def folder_in(home: Path, name: str) -> Path:
    """Make a private folder under `home`, and `home` too if it is not there."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return disk.private_folder(home / name)


def log_path(home: Path, pipeline: str, run_id: str) -> Path:
    """Give the file that has all that a run's attempts print."""
    return folder_in(home, "logs") / slug(pipeline) / f"{slug(run_id)}.log"
