"""The progress bar, on a terminal."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

from support.running import write

PIPELINE = """
    import clearwell as cw

    @cw.row_step
    def slow(row):
        print("working", flush=True)
        return row

    p = cw.Pipeline(source="in.csv", phases=[cw.Phase("clean", [slow])], target="out.csv")
"""


def lines_on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "clearwell", *arguments]
    environment = {**os.environ, "TERM": "xterm"}
    shown = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        with suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0, shown
    return re.split(r"[\r\n]+", re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", shown.decode()))


def test_a_step_has_a_bar_from_its_start_and_log_lines_stay_clear_of_it():
    write("in.csv", "n\n1\n")
    lines = lines_on_a_terminal("-v", "run", write("p.py", PIPELINE))
    assert any(re.match(r"clean: slow .* 0 rows", line) for line in lines[: lines.index("working")])
    assert "phase clean: 1 rows" in lines
