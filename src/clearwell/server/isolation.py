"""Calls a function in a process of its own. The server itself never runs a project's code."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from clearwell.common import disk
from clearwell.common.advice import Advice
from clearwell.common.durations import duration_text
from clearwell.common.errors import ClearwellError, DefinitionError
from clearwell.common.redaction import redact
from clearwell.jobs import processes
from clearwell.server.logs import tail
from clearwell.user_code.inspection import is_users

Result = TypeVar("Result")

_SECONDS_BETWEEN_LOOKS = 0.2
_running: set[processes.Process] = set()


class CodeLine(msgspec.Struct, frozen=True):
    """A line of the project's code."""

    file: str
    line: int
    code: str


class _Request(msgspec.Struct):
    module: str
    function: str
    arguments: list[Any]
    seconds: float


class _Reply(msgspec.Struct):
    value: Any = None
    problem: str | None = None
    advice: tuple[Advice, ...] = ()


class _Mailbox:
    """The private folder of one call. It holds at most one message of each kind."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def put(self, message: msgspec.Struct) -> None:
        disk.write_whole(self.path / type(message).__name__, msgspec.json.encode(message))

    def get(self, kind: type[Result]) -> Result | None:
        path = self.path / kind.__name__
        return msgspec.json.decode(disk.read_whole(path), type=kind) if path.exists() else None


class SubprocessCall(Generic[Result]):
    """One call, which starts at once and can be watched and stopped.

    Args:
        function: A function at the top level of a module.
        kind: The type of its result, which msgspec must be able to encode.
        arguments: Its arguments, which arrive as JSON's types.
        seconds: How long it may take.
    """

    def __init__(
        self, function: Callable[..., Result], kind: type[Result], *arguments: Any, seconds: float
    ) -> None:
        self._kind, self._seconds = kind, seconds
        # On Windows the log stays for as long as anything that the call started has it open.
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._mailbox = _Mailbox(Path(self._folder.name))
        self._mailbox.put(_Request(function.__module__, function.__name__, [*arguments], seconds))
        self._log = self._mailbox.path / "log"
        with self._log.open("wb") as output:
            self._process = processes.start_python(["-m", __name__, self._mailbox.path], output)
        _running.add(self._process)

    @property
    def printed(self) -> str:
        """The end of what it has printed so far."""
        return tail(self._log)

    @property
    def line(self) -> CodeLine | None:
        """The line of the project's code on which it was last seen."""
        return self._mailbox.get(CodeLine)

    def stop(self) -> None:
        """Kill its process, and any that this has started."""
        _kill(self._process)

    def result(self) -> Result:
        """Wait for the result. Raises `DefinitionError` if the call fails, dies or hangs."""
        try:
            status = self._process.wait(self._seconds)
        except subprocess.TimeoutExpired:
            self.stop()
            raise DefinitionError(f"It was stopped after {duration_text(self._seconds)}.") from None
        finally:
            _running.discard(self._process)
        if (reply := self._mailbox.get(_Reply)) is None:
            last_line = self.printed.strip().rpartition("\n")[2]
            raise DefinitionError(f"Its process ended early, with status {status}. {last_line}")
        if reply.problem is not None:
            raise DefinitionError(reply.problem, advice=reply.advice)
        return msgspec.convert(reply.value, self._kind)

    def close(self) -> None:
        """Delete its log and its messages."""
        self._folder.cleanup()


def call_in_subprocess(
    function: Callable[..., Result], kind: type[Result], *arguments: Any, seconds: float
) -> Result:
    """Make a `SubprocessCall`, and wait for its result."""
    call = SubprocessCall(function, kind, *arguments, seconds=seconds)
    try:
        return call.result()
    finally:
        call.close()


def stop_calls() -> None:
    """End every call that is under way."""
    for process in _running.copy():
        _kill(process)


def _kill(process: processes.Process) -> None:
    if process.poll() is None:
        processes.end(process.pid, at_once=True)
    process.wait()


def _answer(mailbox: _Mailbox) -> None:
    request = mailbox.get(_Request)
    assert request is not None
    (mailbox.path / _Request.__name__).unlink()  # its arguments may hold a secret
    threading.Thread(target=_report_lines, args=(mailbox, request.seconds), daemon=True).start()
    function = getattr(import_module(request.module), request.function)
    try:
        mailbox.put(_Reply(function(*request.arguments)))
    except ClearwellError as error:
        mailbox.put(_Reply(problem=redact(error.problem), advice=error.advice))
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # whatever threads the project's code has left


def _report_lines(mailbox: _Mailbox, seconds: float) -> None:
    """Keep the current line in the mailbox, as a process that is killed can say nothing more."""
    deadline, reported = time.monotonic() + 2 * seconds, None
    while time.monotonic() < deadline:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        if (line := _current_line()) and line != reported:
            mailbox.put(reported := line)
    os._exit(1)  # the server would have ended this call long ago, so it has been killed itself


def _current_line() -> CodeLine | None:
    for frame in sys._current_frames().values():
        for entry in reversed(traceback.extract_stack(frame)):
            if is_users(entry.filename) and entry.line:
                return CodeLine(entry.filename, entry.lineno or 1, redact(entry.line))
    return None


if __name__ == "__main__":
    _answer(_Mailbox(Path(sys.argv[1])))
