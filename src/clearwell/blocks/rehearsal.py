"""Tells whether a dry run may call an exporter: only if its file can write in no other way."""

from __future__ import annotations

import ast
from pathlib import Path

from clearwell import blocks

_MODULES = ("clearwell", "os", "datetime")
_BUILTINS = ("print", "len", "str", "int", "float", "list", "dict", "sorted", "range")
_METHODS = (
    *("export", "execute", "with_config", "load"),
    *("get", "require", "getenv", "strftime", "format"),
)


def writes_only_by_export(path: Path) -> bool:
    """Tell whether all that a block's file calls either honours a dry run or writes nothing.

    Any call that is not known, such as `df.to_sql` or `requests.post`, might really send rows.
    """
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (SyntaxError, ValueError):
        return False
    known = {*_BUILTINS}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            aliases = [alias.name for alias in node.names]
            modules = aliases if isinstance(node, ast.Import) else [node.module or ""]
            if any(module.partition(".")[0] not in _MODULES for module in modules):
                return False
        elif isinstance(node, ast.FunctionDef):
            known.add(node.name)  # its own calls are among the nodes
    known |= _clearwell_names(nodes)
    called = (node.func for node in nodes if isinstance(node, ast.Call))
    return all(
        getattr(function, "id", None) in known or getattr(function, "attr", None) in _METHODS
        for function in called
    )


def _clearwell_names(nodes: list[ast.AST]) -> set[str]:
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    ours = [node for node in imports if str(node.module).partition(".")[0] == "clearwell"]
    return {*blocks.__all__, *(alias.asname or alias.name for node in ours for alias in node.names)}
