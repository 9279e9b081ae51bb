"""The manual's examples run and show their true output, and it agrees with the code.

`python3 dev docs` checks the links between its pages.
"""

import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import docstrings, reference
from support.manual import DOCS, FENCE, PAGES, ROOT, follow, has_examples, program
from support.running import write

from clearwell.cli import commands

GENERATED = reference.pages()
MANUAL = "\n".join(page.read_text("utf-8") for page in PAGES if page not in GENERATED)


def name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=name)
def test_the_examples_run_and_show_their_true_output(page):
    done = subprocess.run(
        [sys.executable, write("page.py", program(page))], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "session",
    ["$ cat note.txt\ngoodbye", "$ cat note.txt  # fails", "$ cat note.txt\nhello\nagain"],
)
def test_a_page_that_shows_a_wrong_result_is_noticed(session):
    Path("page.md").write_text(
        f'```text title="note.txt"\nhello\n```\n```console\n{session}\n```\n'
    )
    with pytest.raises(AssertionError, match="cat note"):
        follow("page.md")


def test_links_from_outside_the_site_lead_to_a_section():
    def sections(page):
        titles = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text("utf-8")), re.MULTILINE)
        return {"", *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)}

    folders = ("src", "examples", "deploy", "benchmarks")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file()]
    links = {
        link
        for file in (ROOT / "README.md", ROOT / "CHANGELOG.md", *files)
        if file.suffix != ".pyc"
        for link in re.findall(r"(?<![\w/])(docs/[\w/-]+\.md)#?([\w-]*)", file.read_text("latin-1"))
    }
    assert links
    assert [path for path, _ in links if not (ROOT / path).exists()] == []
    assert [link for link in links if link[1] not in sections(ROOT / link[0])] == []


def test_every_page_is_in_an_index_and_in_the_sites_menu():
    indexes = (DOCS / "index.md", DOCS / "reference" / "index.md")
    listed = {
        index.parent / link
        for index in indexes
        for link in re.findall(r"\]\(([\w/-]+\.md)", index.read_text("utf-8"))
    }
    assert set(DOCS.rglob("*.md")) - listed == {DOCS / "index.md"}
    menu = re.findall(r"[\w/-]+\.md", (ROOT / "mkdocs.yml").read_text("utf-8"))
    assert sorted(DOCS / page for page in menu) == sorted(DOCS.rglob("*.md"))


def test_every_command_is_taught():
    names = [f"clearwell {module.name}" for module in pkgutil.iter_modules(commands.__path__)]
    assert [name for name in names if name not in MANUAL] == []


def test_every_flag_in_the_manual_is_one_that_its_command_has():
    flags = {
        path: {"--help", *(flag for each in command.params for flag in each.opts)}
        for path, command in reference.commands()
    }
    command = r"clearwell (?:trigger (?=[a-z])|cdc (?=[a-z])|state (?=show|set|move|reset))?[a-z]+"
    flags["clearwell state"] |= flags["clearwell state show"]  # its default subcommand
    calls = re.findall(rf"({command})( [^`#\n]*)", MANUAL)
    used = {(path, flag) for path, rest in calls for flag in re.findall(r" (--[a-z-]+)", rest)}
    assert used
    assert [(path, flag) for path, flag in used if flag not in flags.get(path, ())] == []
    for_users = "".join(page.read_text("utf-8") for page in DOCS.glob("*/**/*.md"))
    named_alone = set(re.findall(r"`(--[a-z-]+)", for_users))
    of_other_programs = {"--build-arg", "--storage-backend"}
    assert named_alone - set().union(*flags.values()) - of_other_programs == set()


@pytest.mark.parametrize("page", GENERATED, ids=name)
def test_the_reference_is_up_to_date(page):
    assert page.read_text("utf-8") == GENERATED[page], "Run `python3 dev reference`."


def test_the_reference_has_every_setting_that_the_code_reads():
    code = "".join(path.read_text("utf-8") for path in docstrings.SOURCE.rglob("*.py"))
    assert set(re.findall(r'"((?:CLEARWELL|CKAN)_[A-Z_]+)"', code)) == set(reference.SETTINGS)
