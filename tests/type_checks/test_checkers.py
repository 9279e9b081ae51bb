"""mypy and pyright pass a right program, and find each mistake in a wrong one."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROGRAMS = sorted((Path(__file__).parent / "programs").glob("*.py"))


def mypy_errors():
    # With the project's own settings, so that it shares the cache of `python3 dev check`.
    for line in output_of(sys.executable, "-m", "mypy", "--output=json", *PROGRAMS).splitlines():
        if line and (error := json.loads(line))["severity"] == "error":
            yield Path(error["file"]).name, error["line"], error["message"]


def pyright_errors():
    # The package's launcher may fetch Node or look for updates, so its script is run directly.
    script = Path(find_spec("pyright").origin).parent / "dist" / "index.js"
    node = shutil.which("node") or pytest.skip("pyright needs Node.js")
    report = output_of(node, script, "--outputjson", "--pythonpath", sys.executable, *PROGRAMS)
    for error in json.loads(report)["generalDiagnostics"]:
        if error["severity"] == "error":
            yield Path(error["file"]).name, error["range"]["start"]["line"] + 1, error["message"]


def output_of(*command):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("errors_of", [mypy_errors, pyright_errors], ids=["mypy", "pyright"])
def test_it_finds_the_planted_mistakes_and_nothing_else(errors_of):
    planted = {
        (program.name, number): line
        for program in PROGRAMS
        for number, line in enumerate(program.read_text("utf-8").splitlines(), 1)
        if line.endswith("# wrong")
    }
    found = {(name, number): message for name, number, message in errors_of()}
    missed = [line for place, line in planted.items() if place not in found]
    false_alarms = [f"{place}: {found[place]}" for place in found if place not in planted]
    assert planted
    assert not missed + false_alarms, "\n".join(missed + false_alarms)
