"""Runs a `clearwell` command in a process of its own, which halts at a chosen point."""

import faulthandler
import multiprocessing
import os
import resource
import signal
import sys
import threading
import time
from dataclasses import dataclass

from support import forking
from trials.scenario import STAGES

import clearwell

_DEADLINE_SECONDS = 90
_PACKAGE = os.path.dirname(clearwell.__file__)

# A stage begins with this call or return, and lasts for about so many more calls.
_STAGES = {
    "starting": (("runner.py", "run_plan", "call"), 300),
    "reading": (("extract.py", "extract", "call"), 600),
    "cleaning": (("phase.py", "run_phase", "call"), 1500),
    "loading": (("protocol.py", "run_loads", "call"), 1500),
    "committing": (("protocol.py", "_commit", "call"), 150),
    "finishing": (("protocol.py", "run_loads", "return"), 40),
}
LAST_CALL = ("acknowledging.py", "acknowledge", "call")


@dataclass
class Ending:
    status: int
    output: str


class Command:
    """A command that is under way. With a `fault`, `halted` waits for it to reach that point."""

    def __init__(self, folder, arguments, fault=None):
        self._line, theirs = multiprocessing.Pipe()
        output, their_output = multiprocessing.Pipe(duplex=False)
        self._process = forking.start(_work, folder, arguments, fault, theirs, their_output)
        theirs.close()
        their_output.close()
        self._output = []
        self._listener = threading.Thread(target=self._listen, args=[output])
        self._listener.start()

    def _listen(self, output):
        with output, open(output.fileno(), errors="replace", closefd=False) as text:
            self._output.append(text.read())

    def halted(self):
        """Whether it has halted, and not ended before it got there."""
        try:
            return self._line.poll(_DEADLINE_SECONDS) and self._line.recv()
        except EOFError:
            return False

    def go_on(self, file_limit=None):
        self._line.send(file_limit)

    def strike(self, by, after=None):
        """Signal it where it stands, or so many seconds on, which may be inside a library."""
        if after is not None:
            self.go_on()
            time.sleep(after)
        if self._process.is_alive():
            os.kill(self._process.pid, by)
        if after is None and by != signal.SIGKILL:  # it may be another thread that waits
            self.go_on()

    def runs_for(self, seconds):
        self._process.join(seconds)

    def ending(self):
        self._process.join(_DEADLINE_SECONDS)
        if hung := self._process.is_alive():
            self._process.kill()
            self._process.join()
        self._listener.join()
        self._line.close()
        return Ending(self._process.exitcode, "It hung. " * hung + self._output[0])


def _work(folder, arguments, fault, line, output):
    from clearwell.cli.main import main

    os.chdir(folder)
    os.environ.pop("CLEARWELL_HOME", None)
    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    sys.stdout = sys.stderr = open(1, "w", buffering=1, closefd=False)  # noqa: SIM115
    signal.signal(signal.SIGINT, signal.default_int_handler)
    faulthandler.dump_traceback_later(_DEADLINE_SECONDS - 1)  # to show where it hangs
    if fault:
        _halt_at(fault, line)
    sys.argv = ["clearwell", *arguments]
    main(prog_name="clearwell")


def _halt_at(fault, line):
    """Count the product's own calls from the start of the stage, in every thread."""
    start, length = _STAGES[fault.stage]
    left, turn = int(fault.depth * length), threading.Lock()
    starts_left = 1 + (fault.load if fault.stage in STAGES[3:] else 0)

    def watch(frame, event, _):
        nonlocal left, starts_left
        code = frame.f_code
        if not code.co_filename.startswith(_PACKAGE):
            return None
        if turn.locked():
            sys.settrace(None)
        elif starts_left:
            function = os.path.basename(code.co_filename), code.co_name
            starts_left -= (*function, event) == start
            if (*function, "return") == start:
                frame.f_trace_lines = False
                return watch
        elif event == "call":
            left -= 1
            # A short stage must not let the run get away.
            if (left < 0 or code.co_name == LAST_CALL[1]) and turn.acquire(blocking=False):
                line.send(True)
                if limit := line.recv():
                    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        return None

    threading.settrace(watch)
    sys.settrace(watch)
