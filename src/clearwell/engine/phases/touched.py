"""Which columns a row function can touch, so that the others need not become Python values."""

from __future__ import annotations

import ast
from types import FunctionType, MethodType

from clearwell.model.step import Callee
from clearwell.user_code.context import REPORTING_METHODS
from clearwell.user_code.syntax import Definition, definition

_SEE_EVERYTHING = {"locals", "vars", "eval", "exec", "breakpoint"}
_SEE_FRAMES = {"f_locals", "set_trace"}
_METHODS = {"get": "read", "setdefault": "set", "pop": "delete"}
_ACCESS = {ast.Load: "read", ast.Store: "set", ast.Del: "delete"}


def touched_columns(callee: Callee) -> frozenset[str] | None:
    """The only keys that the function uses of its row, or None if it may use any."""
    keys = _keys_by_access(callee)
    return None if keys is None else frozenset().union(*keys.values())


def written_columns(callee: Callee) -> frozenset[str] | None:
    """The only keys that the function sets or deletes, or None if it may change any."""
    if callee.gives == "verdict":  # the row goes on as it was
        return frozenset()
    keys = _keys_by_access(callee, merges=True)
    return None if keys is None else frozenset(keys["set"] | keys["delete"])


def parse_row_function(callee: Callee) -> tuple[Definition, str] | None:
    """Give a function's syntax tree and the name of its row, unless it can reach the row unseen."""
    function, place = callee.function, 0
    if isinstance(function, MethodType):
        function, place = function.__func__, 1
    tree = definition(function) if isinstance(function, FunctionType) else None
    if tree is None or len(parameters := [*tree.args.posonlyargs, *tree.args.args]) <= place:
        return None
    return None if any(map(_sees_more, list(ast.walk(tree))[1:])) else (tree, parameters[place].arg)


def _keys_by_access(callee: Callee, *, merges: bool = False) -> dict[str, set[str]] | None:
    """With `merges`, the row may also be merged with fixed keys, which needs all of it."""
    if (parsed := parse_row_function(callee)) is None:
        return None
    tree, row = parsed
    nodes = list(ast.walk(tree))[1:]
    harmless = reported_rows(nodes) if "context" in callee.keywords else []
    merged = {id(node): found for node in nodes if merges and (found := _merge(node, row))}
    harmless += [name for name, _ in merged.values()]
    if callee.gives != "verdict":
        results = [result for result in _results(tree, nodes) if id(result) not in merged]
        # The other columns are put back beside whatever comes out, so that must be the row.
        if not all(isinstance(result, ast.Name) and result.id == row for result in results):
            return None
        harmless += results
    uses = {id(use[0]): use[1:] for use in map(key_use, nodes) if use}
    keys: dict[str, set[str]] = {"read": set(), "set": set(), "delete": set()}
    keys["set"].update(*(added for _, added in merged.values()))
    for node in nodes:
        if isinstance(node, ast.Name) and node.id == row and node not in harmless:
            if id(node) not in uses:
                return None
            access, key = uses[id(node)]
            keys[access].add(key)
    if keys["set"] & keys["delete"]:  # a key that comes back moves to the end of the whole row
        return None
    return keys


def _sees_more(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return node.id in _SEE_EVERYTHING
    if isinstance(node, ast.Attribute):
        return node.attr in _SEE_FRAMES
    return isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.YieldFrom | ast.Match)


def _results(tree: Definition, nodes: list[ast.AST]) -> list[ast.expr]:
    """Whatever the function returns or yields, other than None."""
    given = [node.value for node in nodes if isinstance(node, ast.Return | ast.Yield)]
    if isinstance(tree, ast.Lambda):
        given.append(tree.body)
    return [value for value in given if value and ast.unparse(value) != "None"]


def reported_rows(nodes: list[ast.AST]) -> list[ast.expr]:
    """The rows named in calls such as `context.add_warning(step, row, message)`."""
    found = []
    for node in nodes:
        match node:
            case ast.Call(ast.Attribute(ast.Name("context"), name), [_, row, _]) if (
                name in REPORTING_METHODS
            ):
                found.append(row)
    return found


def _merge(node: ast.AST, row: str) -> tuple[ast.expr, list[str]] | None:
    """If `node` is such as `{**row, "a": 1}` or `row.update(a=1)`: the row, and those keys."""
    keys: list[object]
    match node:
        case (
            ast.Dict([None, *given], [holder, *_])
            | ast.BinOp(holder, ast.BitOr(), ast.Dict([*given]))
            | ast.Call(ast.Attribute(holder, "update"), [ast.Dict([*given])], [])
        ):
            keys = [key.value if isinstance(key, ast.Constant) else None for key in given]
        case ast.Call(ast.Name("dict"), [holder], named) | ast.Call(
            ast.Attribute(holder, "update"), [], named
        ):
            keys = [keyword.arg for keyword in named]
        case _:
            return None
    is_row = isinstance(holder, ast.Name) and holder.id == row
    return (holder, list(map(str, keys))) if is_row and None not in keys else None


def key_use(node: ast.AST) -> tuple[ast.expr, str, str] | None:
    """If `node` uses one fixed key of a dict: the dict, the kind of access, and the key."""
    match node:
        case ast.Subscript(holder, ast.Constant(str(key)), context):
            return holder, _ACCESS[type(context)], key
        case ast.Call(ast.Attribute(holder, name), [ast.Constant(str(key)), *_]) if (
            name in _METHODS
        ):
            return holder, _METHODS[name], key
        case ast.Compare(ast.Constant(str(key)), [ast.In() | ast.NotIn()], [holder]):
            return holder, "read", key
    return None
