"""The pages of the manual, and their examples as programs."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
FENCE = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)

FIRST_PAGES = ("README", "tutorial")
FOLLOWED = (*FIRST_PAGES, "blocks", "explaining")
"""The pages whose commands are run too, word for word. Each must print the lines that it shows."""

_CALL = """
import subprocess as _s, sys as _y
_said = _s.check_output([_y.executable, "-m", "clearwell", *{words!r}], encoding="utf-8")
assert set({shown!r}.splitlines()) <= {{"", *_said.splitlines()}}, _said
"""


def program(page):
    """The page's Python blocks in order, with a write for each block that is titled as a file."""
    parts = []
    for language, title, code in FENCE.findall(page.read_text(encoding="utf-8")):
        if title and title != "not run":
            parts.append(
                f"import pathlib as _p; _f = _p.Path({title!r}); "
                f"_f.parent.mkdir(parents=True, exist_ok=True); _f.write_bytes({code.encode()!r})"
            )
        elif language == "python" and not title:
            parts.append(code)
        elif language == "console" and not title and page.stem in FOLLOWED:
            calls = re.findall(r"^\$ clearwell (.*)\n((?:(?!\$ ).*\n)*)", code, re.MULTILINE)
            parts += [
                _CALL.format(words=shlex.split(line, comments=True), shown=shown)
                for line, shown in calls
            ]
    return "\n".join(parts)
