"""SQL blocks. What is in `{{ }}` becomes a table's name or a bound parameter, never SQL."""

from __future__ import annotations

import re

from clearwell.blocks.graph import Block
from clearwell.errors import PhaserError

_PLACEHOLDER = re.compile(r"""\{\{\s*(?:variables\(\s*['"](\w+)['"]\s*\)|([A-Za-z_]\w*))\s*\}\}""")
_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)|(?P<text>'(?:[^']|'')*')|"[^"]*"|\{\{.*?\}\}|\{%""",
    re.DOTALL,
)


def query_of(block: Block) -> str:
    """The block's query, for `Query` if it has a connection, and for the `sql` step if not."""

    def parameter(placeholder: re.Match[str]) -> str:
        return (":" if block.connection else "$") + (placeholder[1] or placeholder[2])

    def rewritten(token: re.Match[str]) -> str:
        if token["comment"]:
            return " "
        if token["text"]:
            pieces, start, inner = [], 0, token["text"][1:-1]
            for placeholder in _PLACEHOLDER.finditer(inner):
                pieces += [f"'{inner[start : placeholder.start()]}'", parameter(placeholder)]
                start = placeholder.end()
            if not pieces:
                return token[0]
            pieces = [piece for piece in (*pieces, f"'{inner[start:]}'") if piece != "''"]
            return pieces[0] if len(pieces) == 1 else f"concat({', '.join(pieces)})"
        if "{{" not in token[0] and token[0] != "{%":
            return token[0]
        if not (whole := _PLACEHOLDER.fullmatch(token[0])):
            raise mistake(token, "only {{ df_1 }} and {{ variable }} are filled in, as values.")
        if not (upstream := re.fullmatch(r"df_(\d+)", whole[2] or "")):
            return parameter(whole)
        if not 0 < int(upstream[1]) <= len(block.upstream):
            raise mistake(token, f"its upstream blocks are {list(block.upstream)}.")
        return f'"{block.upstream[int(upstream[1]) - 1]}"'

    def mistake(token: re.Match[str], reason: str) -> PhaserError:
        line = token.string.count("\n", 0, token.start()) + 1
        return PhaserError(f"{block.path} line {line} has {token[0]}, and {reason}")

    try:
        return _TOKEN.sub(rewritten, block.path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise PhaserError(f"{block.path} is not UTF-8 text. Save it as UTF-8.") from None
