"""Starts processes cheaply, by forking them from one that has only imported the libraries."""

import multiprocessing.forkserver
import os
import sys
from pathlib import Path
from unittest import mock

_forks = multiprocessing.get_context("forkserver")
Pipe = _forks.Pipe


def start(function, *arguments):
    """Call the function in a new process, with this one's folder and environment."""
    _forks.set_forkserver_preload(["support.preloaded"])
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(paths)):
        multiprocessing.forkserver.ensure_running()
    process = _forks.Process(target=_call, args=(dict(os.environ), function, arguments))
    process.start()
    return process


def stop():
    """End the process that the others are forked from, so that their CPU time counts as ours."""
    multiprocessing.forkserver._forkserver._stop()


def _call(environment, function, arguments):
    assert "support.preloaded" in sys.modules, "multiprocessing passes over a failed import"
    os.environ.clear()
    os.environ.update(environment)
    function(*arguments)
