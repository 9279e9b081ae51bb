"""The ways to start a run. They use only what users do, so that they work on any release."""

import contextlib
import importlib
import json
import os
import runpy
import signal
import sys
from pathlib import Path

from support import forking
from support.serving import serving, until

import clearwell

DURING_PHASE = []
"""Functions for the pipeline's first step to call, once each."""


def from_python(**options):
    with contextlib.suppress(clearwell.RunFailed):
        runpy.run_path("job.py")["job"].run(**options)


def from_command(*arguments, kill=None):
    """Run a command in a process of its own, which may get SIGKILL at a point of its run."""
    process = forking.start(_command, arguments, kill)
    process.join(300)
    output = Path("output.txt").read_text()
    assert process.exitcode in (0, 1, -signal.SIGKILL), output
    assert "Traceback" not in output, output
    return process.exitcode == -signal.SIGKILL


def from_server(pipeline):
    with serving() as server:
        until(lambda: f'"{pipeline}"' in server.owner.get("/api/pipelines").text)
        number = server.start(pipeline)
        until(lambda: server.run(number)["status"] not in ("initial", "running"), 300)


def last_run():
    """The manifest of the run that has ended last."""
    paths = Path(".clearwell", "runs").glob("*/*/manifest.json")
    recent = sorted(paths, key=lambda path: path.stat().st_mtime_ns)[-12:]
    return max((json.loads(path.read_text()) for path in recent), key=_end_of)


def _end_of(manifest):
    return manifest["finished_at"] or manifest["started_at"]


def _command(arguments, kill):
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    output = os.open("output.txt", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    for stream in (1, 2):
        os.dup2(output, stream)
    sys.stdout = sys.stderr = open(1, "w", buffering=1, closefd=False)  # noqa: SIM115
    if kill == "in a phase":
        DURING_PHASE.append(_die)
    elif kill:
        _die_on_status("started" if kill == "before the commit" else "done")
    importlib.import_module("clearwell.cli.main").main(arguments, prog_name="clearwell")


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def _die_on_status(status):
    """Die just after recording that the commit begins, or just before recording its end."""
    folder = importlib.import_module("clearwell.runs.storage.folder").RunFolder
    save = folder.save

    def fatal(self):
        is_time = any(load.status == status for load in self.manifest.loads)
        if is_time and status == "done":
            _die()
        save(self)
        if is_time:
            _die()

    folder.save = fatal
