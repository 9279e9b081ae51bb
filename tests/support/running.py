"""Short ways to run a pipeline, and to read what it left."""

import os
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing
from pathlib import Path

import pytest

from clearwell import Phase, Pipeline, RunFailed
from support import forking

_SHARED = Path(__file__).parents[3] / "shared" / "samples"
SAMPLES = Path(os.environ.get("CLEARWELL_SAMPLES", _SHARED))
needs_samples = pytest.mark.skipif(
    not SAMPLES.exists(), reason="the public sample files are not at CLEARWELL_SAMPLES"
)


def write(name, text):
    """Write a file, without the indentation of the test that holds its text."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(textwrap.dedent(text).removeprefix("\n").encode())
    return name


def run(source, *steps, target=None, **phase):
    """Run one phase, called `clean`. Text with a line break is the content of `in.csv`."""
    if isinstance(source, str) and "\n" in source:
        source = write("in.csv", source)
    return Pipeline(source=source, phases=[Phase("clean", steps, **phase)], target=target).run()


def fail(*args, **kwargs):
    """As `run`, for a run that must fail. Returns its `RunFailed`."""
    with pytest.raises(RunFailed) as caught:
        run(*args, **kwargs)
    return caught.value


def rows(result, table=None):
    return result.table(table).to_dicts()


def events(result, *columns):
    return result.events().select(columns or ("kind", "line", "column", "value", "message")).rows()


def query(path, statement):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(statement).fetchall()


def clearwell(*arguments, status=0, cwd=".", env=None, new_python=False, **options):
    """Run the command as a process of its own, and check its exit status.

    The process is forked with the libraries imported, which is much quicker. Ask for a `new_python`
    if the test is about starting up or about memory. Any other option gives one too.
    """
    words = list(map(str, arguments))
    if new_python or options or sys.platform != "linux":
        command = [sys.executable, "-m", "clearwell", *words]
        options |= {"capture_output": True, "text": True, "timeout": 300}
        done = subprocess.run(command, cwd=cwd, env=env, **options)
    else:
        done = forking.run_command(words, cwd, env)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done
