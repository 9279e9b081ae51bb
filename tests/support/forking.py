"""Starts processes cheaply, by forking them from one that has only imported the libraries."""

import atexit
import multiprocessing.forkserver
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

_COMMAND_SECONDS = 300


def start(function, *arguments, env=None):
    """Call the function in a new process, in this one's folder and by default its environment."""
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(["support.preloaded"])
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(paths)):
        multiprocessing.forkserver.ensure_running()
    process = forks.Process(target=_call, args=(dict(env or os.environ), function, arguments))
    process.start()
    return process


def stop():
    """End the process that the others are forked from, so that their CPU time counts as ours."""
    multiprocessing.forkserver._forkserver._stop()


def _call(environment, function, arguments):
    assert "support.preloaded" in sys.modules, "multiprocessing passes over a failed import"
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    function(*arguments)


def run_command(words, cwd, env):
    """Do as `python -m clearwell` with these words does, and give a `CompletedProcess`."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        process = start(_command, words, cwd, outputs, env=env)
        process.join(_COMMAND_SECONDS)
        if process.is_alive():
            process.kill()
            raise subprocess.TimeoutExpired(words, _COMMAND_SECONDS)
        texts = [path.read_text(encoding="utf-8") for path in outputs]
    return subprocess.CompletedProcess(words, process.exitcode, *texts)


def _command(words, cwd, outputs):
    for stream, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), stream)
    os.chdir(cwd)
    sys.path[:0] = [os.getcwd(), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    sys.argv[1:] = words
    try:
        runpy.run_module("clearwell", run_name="__main__", alter_sys=True)
    finally:
        atexit._run_exitfuncs()  # which a forked process would skip
