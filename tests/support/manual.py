"""The pages of the manual, and their examples as programs."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
FENCE = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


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
        elif language == "console" and not title:
            parts += [
                _command(line)
                for line in re.findall(r"^\$ clearwell (.*)", code, re.M)
                if page.stem in FOLLOWED
            ]
    return "\n".join(parts)


FOLLOWED = ("README", "tutorial")
"""The pages whose commands are run too, word for word."""


def _command(line):
    return (
        "import shlex as _x, subprocess as _s, sys as _y; "
        f"_s.check_call([_y.executable, '-m', 'clearwell', *_x.split({line!r}, comments=True)])"
    )
