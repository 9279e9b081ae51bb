"""Follows a page of the manual as a reader would, and compares what it shows with what happens.

A page's fenced blocks are taken in order, in the current folder:

- A block with `title="NAME"` is saved as that file.
- A `python` block is run. The blocks of a page share their names.
- In a `console` block, each `$` command is run. It must succeed, unless its comment says `fails`.
  If output is shown, it must be the true output, apart from run ids, timings and line breaks.
  `...` stands for any text, and the current folder is shown as /project.
- Any other block, such as `py` or `sh`, is only shown.

This file needs only the standard library, so that a bare installation can follow a page too.
"""

import contextlib
import doctest
import io
import os
import re
import shlex
import sqlite3
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
FIRST_PAGES = ("README", "tutorial")
FENCE = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
CALL = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
VARYING = re.compile(r"\b\d{8}-\d{6}-\w+|\b\d+\.\d+ ?s\b")  # run ids and timings


def has_examples(page):
    blocks = FENCE.findall(page.read_text("utf-8"))
    return any(kind == "console" or (kind == "python" and not title) for kind, title, _ in blocks)


def program(page):
    """A program that follows the page, for a process of its own."""
    return f"import runpy\nrunpy.run_path({__file__!r})['follow']({str(page)!r})\n"


def compare(command, shown, output):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    wanted = VARYING.sub("...", shown)
    if shown.strip() and not doctest.OutputChecker().check_output(wanted, output, flags):
        raise AssertionError(f"`{command}` is shown with:\n{shown}\nbut it printed:\n{output}")


def follow(page, check=compare):
    names = vars(sys.modules["__main__"])
    for number, (kind, title, text) in enumerate(FENCE.findall(Path(page).read_text("utf-8"))):
        if title:
            _save(title, text)
        elif kind == "python":
            # From a file, since only a function whose source can be read is translated.
            exec(compile(text, _save(f"example_{number}.py", text), "exec"), names)
        elif kind == "console":
            for command, shown in CALL.findall(text):
                status, output = _call(shlex.split(command, comments=True))
                should_fail = "# fails" in command
                assert bool(status) == should_fail, f"`{command}` gave {status}:\n{output}"
                check(command, shown, output.replace(os.getcwd(), "/project"))


def _save(name, text):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return str(path)


def _call(words):
    """Give a command's exit status and all that it printed."""
    program, *arguments = words
    if program == "pytest":
        command = [sys.executable, "-m", *words]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return done.returncode, done.stdout
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        try:
            _IN_PROCESS[program](*arguments)
        except SystemExit as ending:
            return ending.code, output.getvalue()
    return 0, output.getvalue()


def _clearwell(*arguments):
    """Called in this process, as starting Python for each command would take most of the time."""
    from clearwell.cli.main import main

    main(arguments, prog_name="clearwell")


def _sqlite3(*arguments):
    """Prints what SQLite's shell does by default, which need not be installed."""
    *flags, file, statement = arguments
    with contextlib.closing(sqlite3.connect(file, isolation_level=None)) as database:
        cursor = database.execute(statement)
        header = [[column[0] for column in cursor.description]] if "-header" in flags else []
        for row in [*header, *cursor]:
            sys.stdout.write("|".join("" if cell is None else str(cell) for cell in row) + "\n")


_IN_PROCESS = {
    "clearwell": _clearwell,
    "sqlite3": _sqlite3,
    "cat": lambda file: sys.stdout.write(Path(file).read_text("utf-8-sig")),
    "cd": os.chdir,
    "mv": os.replace,
    "export": lambda setting: os.environ.update([setting.split("=", 1)]),
}
