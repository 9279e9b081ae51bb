"""Checks that a block's code does not build a host or SQL from a variable that came by API."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from clearwell.common.errors import DefinitionError
from clearwell.common.untrusted import distrusted, names_a_server
from clearwell.user_code.inspection import is_users

_HOLE = "\0"
_FIELD = re.compile(r"\{[^{}]*\}|%(?:\(\w+\))?s")
_SQL = re.compile(
    r"\s*(select\b.*\bfrom|with\b.*\bselect|insert\s+into|update\b.*\bset|delete\s+from|merge\s+into"
    r"|(create|drop|alter|truncate)\s+(or\s+replace\s+)?(table|view|schema))\b",
    re.IGNORECASE | re.DOTALL,
)
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?|True|False|None")
_MAKE_NUMBERS = ("int", "float", "bool", "len")

Piece = str | ast.expr


def refuse_injection(path: Path, variables: Mapping[str, Any]) -> None:
    """Raise `DefinitionError` if the file injects such a variable into a host or SQL."""
    if not (names := distrusted() & variables.keys()):
        return
    trees = _with_local_imports(path)
    for name in sorted(names):
        for place, before, after in _TaintFlow(trees, name).placements():
            if "://" in before + after and names_a_server(before, after):
                part, advice = "a host or a connection", "Look that up in a dict of your own."
            elif _is_sql_word(before, after) and not _NUMBER.fullmatch(str(variables[name])):
                part = "a column or a table"
                advice = "Put it in single quotes, or look the name up in a dict of your own."
            else:
                continue
            raise DefinitionError(
                f"{place}: The variable {name!r} came by API, so it cannot choose {part}. " + advice
            )


def _with_local_imports(path: Path) -> dict[Path, ast.Module]:
    """Parse the file, and the user's own modules that it imports, at any depth."""
    trees, waiting = dict[Path, ast.Module](), [path]
    while waiting:
        if (file := waiting.pop()) in trees:
            continue
        trees[file] = ast.parse(file.read_bytes())
        for name in _imported_names(trees[file]):
            relative = Path(*name.split("."))
            candidates = (
                Path(folder, module)
                for folder in (str(file.parent), *sys.path)
                for module in (f"{relative}.py", relative / "__init__.py")
            )
            found = next(filter(Path.is_file, candidates), None)
            waiting += [found.resolve()] if found and is_users(str(found.resolve())) else []
    return trees


def _imported_names(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from filter(None, [node.module])
            yield from (f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names)


def _arguments_passed(nodes: list[ast.AST]) -> Iterator[tuple[str, ast.expr]]:
    """Pair the parameters of the functions among `nodes` with what their calls give them."""
    parameters = {
        node.name: [
            arg.arg for arg in (*node.args.posonlyargs, *node.args.args) if arg.arg != "self"
        ]
        for node in nodes
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    }
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", "")
        if name in parameters:
            yield from zip(parameters[name], call.args, strict=False)
            yield from ((keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg)


def _is_sql_word(before: str, after: str) -> bool:
    """Outside quotes, and not the end of a name that the code begins, as in `trips_{color}`."""
    is_bare = before.count("'") % 2 == 0 and not re.search(r"\w$", before)
    return is_bare and _SQL.match(f"{before}x{after}") is not None


class _TaintFlow:
    """Where one variable goes in some files. Names are followed without regard to their scope."""

    def __init__(self, trees: Mapping[Path, ast.Module], variable: str) -> None:
        self._files = {node: path for path, tree in trees.items() for node in ast.walk(tree)}
        self._nodes = list(self._files)
        self._variable = variable
        self._holders = {node.arg for node in self._nodes if isinstance(node, ast.arg)} & {variable}
        self._texts: dict[str, str] = {}
        assigned = [
            (target.id, node.value)
            for node in self._nodes
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr) and node.value
            for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
            if isinstance(target, ast.Name)
        ]
        for name, value in assigned:
            if isinstance(value, ast.Constant) and isinstance(value.value, str):
                self._texts[name] = value.value
        assigned += _arguments_passed(self._nodes)
        assigned += [
            (node.target.id, node.iter)
            for node in self._nodes
            if isinstance(node, ast.For | ast.comprehension) and isinstance(node.target, ast.Name)
        ]
        while more := {name for name, value in assigned if self._holds(value)} - self._holders:
            self._holders |= more

    def placements(self) -> Iterator[tuple[str, str, str]]:
        """Each line that puts the variable in a text, with what comes before and after it."""
        for node in self._nodes:
            pieces = self._pieces(node) if isinstance(node, ast.expr) else []
            texts = [piece if isinstance(piece, str) else _HOLE for piece in pieces]
            for at, piece in enumerate(pieces if len(pieces) > 1 else ()):
                if not isinstance(piece, str) and self._holds(piece):
                    place = f"{self._files[piece]}:{piece.lineno}"
                    yield place, "".join(texts[:at]), "".join(texts[at + 1 :])

    def _holds(self, node: ast.AST) -> bool:
        """Whether the value of `node` may have the variable's own text in it."""
        match node:
            case ast.Name(name):
                return name in self._holders
            case ast.Subscript(holder, key) | ast.Call(ast.Attribute(holder, "get"), [key, *_]):
                return self._holds(holder) or getattr(key, "value", None) == self._variable
            case ast.Call(ast.Name(name)) if name in _MAKE_NUMBERS:
                return False
            case ast.IfExp(_, one, other):
                return self._holds(one) or self._holds(other)
        return not isinstance(node, ast.Compare) and any(
            map(self._holds, ast.iter_child_nodes(node))
        )

    def _pieces(self, node: ast.expr) -> list[Piece]:
        """A text that is put together in any way, as its constant parts and the rest."""
        match node:
            case ast.Constant(str(text)):
                return [text]
            case ast.Name(name) if name in self._texts and name not in self._holders:
                return [self._texts[name]]
            case ast.FormattedValue(value):
                return self._pieces(value)
            case ast.JoinedStr(values):
                return [piece for value in values for piece in self._pieces(value)]
            case ast.BinOp(left, ast.Add(), right):
                return [*self._pieces(left), *self._pieces(right)]
            case ast.BinOp(template, ast.Mod(), right):
                return self._filled(node, template, getattr(right, "elts", [right]), {})
            case ast.Call(ast.Attribute(template, "format"), given, keywords):
                return self._filled(node, template, given, {k.arg: k.value for k in keywords})
        return [node]

    def _filled(
        self,
        whole: ast.expr,
        template: ast.expr,
        given: list[ast.expr],
        named: Mapping[str | None, ast.expr],
    ) -> list[Piece]:
        text, *rest = self._pieces(template)
        if rest or not isinstance(text, str):
            return [whole]
        values = {str(at): value for at, value in enumerate(given)} | dict(named)
        first, *following = _FIELD.split(text)
        pieces: list[Piece] = [first]
        for at, field in enumerate(_FIELD.findall(text)):
            name = re.match(r"\{(\w+)", field)
            pieces += [values.get(name[1] if name else str(at), whole), following[at]]
        return pieces
