"""Says which variables a piece of code reads and assigns, and what each of its nodes is part of."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence

from clearwell.translator.library import GIVE_AN_ITERATOR

Position = tuple[object, ...]

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Code:
    """Some statements or expressions of one function."""

    def __init__(self, roots: Sequence[ast.AST]) -> None:
        self.parents: dict[ast.AST, ast.AST | None] = {}
        """Every node, with the one that it is part of."""
        self.variables: list[ast.Name] = []
        """Each use of a name that belongs to no comprehension or function inside this code."""
        self.assigned: set[str] = set()
        self.in_inner_function: set[ast.AST] = set()
        self._add(roots, None, frozenset())

    def _add(self, nodes: Iterable[ast.AST], parent: ast.AST | None, inner: frozenset[str]) -> None:
        for node in nodes:
            self.parents[node] = parent
            if (name := assigned_name(node)) and name not in inner:
                self.assigned.add(name)
            if isinstance(node, ast.Name) and node.id not in inner:
                self.variables.append(node)
            elif isinstance(node, _COMPREHENSIONS):
                self._add_comprehension(node, inner)
            elif isinstance(node, ast.FunctionDef | ast.Lambda):
                body = node.body if isinstance(node.body, list) else [node.body]
                outside = [child for child in ast.iter_child_nodes(node) if child not in body]
                own = {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
                self._add(outside, node, inner)
                self._add(body, node, inner | own | Code(body).assigned)
                self.in_inner_function.update(ast.walk(node))
            elif isinstance(node, ast.AnnAssign):  # Python does not evaluate the annotation
                self._add(filter(None, (node.target, node.value)), node, inner)
            else:
                self._add(ast.iter_child_nodes(node), node, inner)

    def _add_comprehension(
        self,
        node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp,
        outer: frozenset[str],
    ) -> None:
        inner = outer | Code([loop.target for loop in node.generators]).assigned
        for loop in node.generators:
            self.parents[loop] = node
            self._add([loop.iter], loop, outer if loop is node.generators[0] else inner)
            self._add([loop.target, *loop.ifs], loop, inner)
        self._add(
            [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt], node, inner
        )

    def is_called(self, node: ast.AST) -> bool:
        """Tell whether `node` is the function in a call."""
        return isinstance(parent := self.parents[node], ast.Call) and parent.func is node

    def users_of(self, node: ast.AST) -> list[ast.AST | None]:
        """List what takes the value of `node`, at once or from the variable it is put in."""
        match parent := self.parents[node]:
            case ast.Assign([ast.Name(name)]):
                return [
                    user
                    for use, user in self.parents.items()
                    if isinstance(use, ast.Name) and use.id == name
                    if isinstance(use.ctx, ast.Load) or isinstance(user, ast.AugAssign)
                ]
        return [parent]


def call_in(function: ast.AST, callee: ast.AST) -> tuple[Code, ast.Call | None]:
    """Give the whole of `function`, and its call of `callee`, which may be a copy of the node."""
    code = Code(list(ast.iter_child_nodes(function)))
    calls = (node for node in code.parents if isinstance(node, ast.Call))
    return code, next((call for call in calls if position(call.func) == position(callee)), None)


def assigned_name(node: ast.AST) -> str | None:
    """Give the variable that `node` binds, if it binds one."""
    match node:
        case ast.Name(name, ast.Store()) | ast.FunctionDef(name):
            return name
        case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar():
            return node.name
        case ast.MatchMapping():
            return node.rest
    return None


def called_name(node: ast.AST) -> str | None:
    """Give the last name of what `node` calls, such as `loads` for `json.loads(text)`."""
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
            return name
    return None


def is_lazy(node: ast.AST) -> bool:
    """Tell whether `node` gives an iterator or a function, which does its work when it is used."""
    return isinstance(node, ast.GeneratorExp | ast.Lambda) or called_name(node) in GIVE_AN_ITERATOR


def edits_an_argument(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | None) -> bool:
    """Tell whether `function` plainly edits a dict that it is given, as a step does its row."""
    if function is None:
        return False
    parameters = {arg.arg for arg in ast.walk(function.args) if isinstance(arg, ast.arg)}
    for node in ast.walk(function):
        match node:
            case ast.Subscript(ast.Name(name), _, ast.Store() | ast.Del()) | ast.Attribute(
                ast.Name(name), "update" | "pop" | "setdefault"
            ) if name in parameters:
                return True
    return False


def position(node: ast.AST) -> Position | None:
    """Give what tells `node` from the others of its file. None if it is not from the source."""
    if not hasattr(node, "lineno"):
        return None
    bounds = ("lineno", "col_offset", "end_lineno", "end_col_offset")
    return type(node), *(getattr(node, bound) for bound in bounds)
