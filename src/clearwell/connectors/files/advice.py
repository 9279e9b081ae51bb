"""The options of `File` that a message tells the user to set."""

from __future__ import annotations

import ast
import re
from dataclasses import fields
from typing import Any

from clearwell.connectors.files.options import Options

_NAMES = "|".join(each.name for each in fields(Options))
_SETTING = re.compile(rf'(?:[Pp]ass|as in|with) ({_NAMES})=("(?:[^"\\]|\\.)*"|[0-9]+|True|False)')


def advised(message: str) -> dict[str, Any]:
    """The first choice that `message` offers, as keyword arguments. It may offer none."""
    found = _SETTING.search(message)
    return {found[1]: ast.literal_eval(found[2])} if found else {}
