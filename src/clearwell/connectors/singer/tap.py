"""Runs a tap as a process of its own, and keeps its settings out of all that is shown or stored."""

from __future__ import annotations

import glob
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import filelock
import msgspec

from clearwell.common.redaction import conceal, conceal_named, redact_by_form
from clearwell.common.secret_names import may_be_secret, names_secret
from clearwell.connectors import SourceError, redact, url_origin
from clearwell.tables import json

_URL_PASSWORD = re.compile(r"://[^\s/:@]*:(\S+)@")
_LEADS_TO_OUR_PYTHON = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")
_FOLDER_PREFIX = "clearwell-tap-"
_SHORTEST_HIDDEN = 4
_LOG_BYTES, _LOG_LINES, _LINE_LENGTH = 1 << 16, 3, 400


@dataclass(frozen=True, repr=False)
class Tap:
    """A tap and its settings. The attributes are those of `Singer`."""

    command: Sequence[str]
    config: Mapping[str, Any] | str
    env: Mapping[str, str]

    @property
    def name(self) -> str:
        """The name of its program, or of the script or module that a runner is given."""
        named = (os.path.basename(word) for word in self.command)
        return next((name for name in named if name.startswith("tap")), Path(self.command[0]).name)

    @property
    def origin(self) -> str:
        """What it reads, which does not depend on where it is installed or on any secret."""
        arguments = [redact_by_form(os.path.basename(word)) for word in self.command[1:]]
        given = {"config": os.path.abspath(self.config)} if isinstance(self.config, str) else {}
        settings = {
            path: redact_by_form(str(value))
            for path, value in _leaves({"": given or self.config, "env": self.env})
            if not any(map(names_secret, path.split(".")))
        }
        return url_origin(f"singer:{self.name}", {"arguments": arguments, "settings": settings})

    @contextmanager
    def running(self, arguments: Sequence[str], inputs: Mapping[str, Any]) -> Iterator[IO[bytes]]:
        """Give the tap's output. Unless the tap then exits with success, raise `SourceError`.

        Args:
            arguments: What follows its `--config`.
            inputs: The JSON document for each flag that takes a file.
        """
        conceal_named({"config": self._settings(), "env": self.env})
        for secret in self.secrets().values():
            conceal(secret)
        # Not the run's folder, which is kept, and may be copied to a bucket.
        with _private_folder() as folder, tempfile.TemporaryFile() as log:
            config = self.config
            if not isinstance(config, str):
                config = _written(Path(folder, "config.json"), config)
            command = [*self.command, "--config", config, *arguments]
            for flag, document in inputs.items():
                command += [flag, _written(Path(folder, f"{flag.lstrip('-')}.json"), document)]
            with self._start(command, log) as process:
                assert process.stdout is not None
                try:
                    yield process.stdout
                except BaseException:
                    process.kill()
                    raise
            if process.returncode:
                raise SourceError(
                    f"{self.name} ended with status {process.returncode}, so nothing was loaded. "
                    + self._end_of_log(log),
                    code="tap_failed",
                )
            if config is not self.config and self._was_rewritten(config):
                raise SourceError(
                    f"{self.name} has written to its config, as a tap does to keep a new token. "
                    "Give config= as the path of a file, so that such changes last.",
                    code="tap_changed_config",
                )

    def secrets(self) -> dict[str, str]:
        """Give each setting that may be a secret, and each password in a URL, by its path."""
        found: dict[str, str] = {}
        for path, value in self._texts().items():
            if login := _URL_PASSWORD.search(value):
                found |= {f"{path} password": unquote(login[1]), f"{path} login": login[1]}
            if any(map(may_be_secret, path.split("."))):
                found[path] = value
        return found

    def scrubbed(self, text: str) -> str:
        """Put the name of each setting in place of its value, as any of them may be a secret."""
        hidden = {
            path: value for path, value in self._texts().items() if len(value) >= _SHORTEST_HIDDEN
        }
        names = {
            spelt: path
            for path, value in (hidden | self.secrets()).items()
            for spelt in (value, json.dumps(value)[1:-1], repr(value)[1:-1])
        }
        pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
        return redact(re.sub(pattern, lambda found: f"<{names[found[0]]}>", text))

    def _texts(self) -> dict[str, str]:
        leaves = _leaves({"": self._settings(), "env": self.env})
        return {path: str(value) for path, value in leaves if type(value) in (str, int) and value}

    def _settings(self) -> Any:
        return read_json(self.config) if isinstance(self.config, str) else self.config

    def _was_rewritten(self, path: str) -> bool:
        """Tell whether a secret in the file is no longer the given one. Defaults may be added."""
        now = dict(_leaves(read_json(path)))
        return any(
            now.get(name) != value for name, value in _leaves(self.config) if names_secret(name)
        )

    def _start(self, command: list[str], log: IO[bytes]) -> subprocess.Popen[bytes]:
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name not in _LEADS_TO_OUR_PYTHON and not name.startswith("CLEARWELL_")
        }
        try:
            return subprocess.Popen(
                [os.path.expanduser(command[0]), *command[1:]],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                env={**inherited, **self.env},
            )
        except OSError as error:
            raise SourceError(
                f"{command[0]} cannot be started: {error.strerror}. Install the tap in an "
                "environment of its own, and give the path of its program there.",
                code="tap_not_found",
            ) from None

    def _end_of_log(self, log: IO[bytes]) -> str:
        start = log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_BYTES))
        lines = self.scrubbed(log.read().decode(errors="replace")).splitlines()
        if start:  # the first line is then cut, perhaps in the middle of a secret
            del lines[:1]
        whole = [line.strip()[:_LINE_LENGTH] for line in lines if line.strip()]
        return f"Its log ends: {' | '.join(whole[-_LOG_LINES:])}" if whole else "It logged nothing."


def read_json(path: str) -> Any:
    """Read a tap's config or catalog. An error quotes nothing of it."""
    try:
        return json.loads(Path(path).read_bytes())
    except (OSError, msgspec.DecodeError, UnicodeError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is not JSON"
        raise SourceError(f"{path} cannot be read: {why}.") from None


@contextmanager
def _private_folder() -> Iterator[str]:
    """Make a folder for a tap's files, after removing those that killed runs have left."""
    # A folder is locked before it has any such file, so one that can be locked is abandoned.
    # Unlike Path.glob, this passes over a folder that another run removes meanwhile.
    root = tempfile.gettempdir()
    files = glob.glob(f"{_FOLDER_PREFIX}*/*.json", root_dir=root)
    for left in {Path(root, file).parent for file in files}:
        with suppress(OSError):  # it is in use, or is another user's
            if not left.is_symlink():
                with filelock.FileLock(left / "lock", timeout=0):
                    shutil.rmtree(left, ignore_errors=True)
    with (
        tempfile.TemporaryDirectory(prefix=_FOLDER_PREFIX, ignore_cleanup_errors=True) as folder,
        filelock.FileLock(Path(folder, "lock")),
    ):
        yield folder


def _written(path: Path, document: Any) -> str:
    path.touch(0o600)
    path.write_text(json.dumps(document), encoding="utf-8")
    return str(path)


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each plain value inside `value`, with the keys that lead to it joined by dots."""
    if not isinstance(value, Mapping | list | tuple):
        yield path, value
        return
    keys = sorted(value, key=str) if isinstance(value, Mapping) else range(len(value))
    for key in keys:
        yield from _leaves(value[key], f"{path}.{key}".strip("."))
