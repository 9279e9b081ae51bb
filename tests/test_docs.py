"""The manual's examples run, and it leaves out no command or public name."""

import pkgutil
import re
import subprocess
import sys

import pytest
from support.manual import FENCE, PAGES, ROOT, program
from support.running import write

import clearwell
from clearwell.cli import commands

MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if program(page)], ids=lambda page: page.name
)
def test_the_examples_run(page):
    done = subprocess.run(
        [sys.executable, write("page.py", program(page))], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_command_and_public_name_is_in_the_manual():
    names = [f"clearwell {module.name}" for module in pkgutil.iter_modules(commands.__path__)]
    assert [name for name in (*names, *clearwell.__all__) if name not in MANUAL] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_each_departure_names_a_test_that_exists():
    tests = "".join(
        path.read_text(encoding="utf-8") for path in (ROOT / "tests").rglob("test_*.py")
    )
    named = re.findall(
        r"`(test_\w+)`", (ROOT / "docs" / "departures.md").read_text(encoding="utf-8")
    )
    assert named
    assert [name for name in named if f"def {name}(" not in tests] == []
