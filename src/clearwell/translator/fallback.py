"""Leaves to Python the smallest piece of a step that has no form as expressions, if it is pure.

When an expression is refused, the reader goes back to just before it, and makes a `Fragment` of it.
If that cannot be done, the refusal reaches the expression around it, then its statement, and then
that statement with more of those before it, as when one makes a list and the next sorts it.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType
from typing import Any, cast

import polars as pl

from clearwell.translator.effects import Effects
from clearwell.translator.fragments import PREFIX, RESULT, Fragment
from clearwell.translator.graph import as_expr
from clearwell.translator.limits import TOO_LONG
from clearwell.translator.machine import Mark, Site
from clearwell.translator.names import Frame
from clearwell.translator.python_calls import Function, PythonCall
from clearwell.translator.scopes import Code, is_lazy, position
from clearwell.translator.statements import Statements
from clearwell.translator.values import (
    DTYPES,
    Cells,
    Impure,
    Items,
    Kind,
    Known,
    Opaque,
    Pooled,
    Untranslatable,
    UtcDatetime,
    Value,
)

_MOST_CALLS = 60
_LONGEST_NAME = 1000
_FUNCTION, _VALUE = f"{PREFIX}function", f"{PREFIX}value"
_NO_EXPRESSION = "has no form as expressions that fits these rows"


@dataclass(frozen=True)
class Hints:
    """What a sample of the rows has shown. It changes the speed of a step, and never its result."""

    avoided: frozenset[Site] = frozenset()
    """The code whose expressions would send many rows to Python, such as `upper` on Greek text."""
    typed: bool = False
    """Whether to hold a fragment's results in a column of the type that they have had so far."""
    functions: dict[object, Function] = field(default_factory=dict)
    """Of the fragments so far, which every reading of one step shares."""


class Fallback(Statements):
    """Reads whole functions, of which some pieces may run in Python."""

    def __init__(self, hints: Hints) -> None:
        super().__init__()
        self.frame = Frame(cast(FunctionType, _cells), ast.Pass())  # for what no function holds
        self._hints = hints
        self._in_python: dict[ast.AST, bool] = {}
        """The expressions that were refused when last read, and whether each became a fragment."""
        self._is_rereading = False
        self.calls: list[PythonCall] = []
        self.utc_columns: set[str] = set()

    def evaluate(self, node: ast.expr | None) -> Value:
        if node is None or isinstance(node, ast.Name | ast.Constant) or position(node) is None:
            return super().evaluate(node)
        mark = self.mark()
        try:
            if self._is_avoided(node) or (self._is_rereading and self._in_python.get(node)):
                raise Untranslatable(_NO_EXPRESSION)
            self._in_python.pop(node, None)
            with self.at(node):
                return super().evaluate(node)
        except Impure:
            raise
        except Untranslatable as refusal:
            self._in_python[node] = False
            if is_lazy(node) or isinstance(node, ast.Starred | ast.Slice):
                raise
            self.rewind(mark)
            value = _explained(partial(self._expression_in_python, node), refusal)
            self._in_python[node] = True
            return value

    def in_python(self, function: Callable[[Any], Any], value: Value, kind: Kind) -> Cells:
        call = ast.Call(ast.Name(_FUNCTION, ast.Load()), [ast.Name(_VALUE, ast.Load())], [])
        given = {_FUNCTION: Known(function), _VALUE: value}
        return self._run(self._fragment_of(call, given, is_last_use=True), kind)[0]

    def call_outside(self, function: Any, method: str | None, value: Value) -> Value:
        """Follow `function(value)`, or `value.method()`, where no function is being read."""
        argument = ast.Name(_VALUE, ast.Load())
        call = (
            ast.Call(ast.Attribute(argument, method, ast.Load()), [], [])
            if method
            else ast.Call(ast.Name(_FUNCTION, ast.Load()), [argument], [])
        )
        self.state.names[self.frame, _FUNCTION] = Known(function)
        self.state.names[self.frame, _VALUE] = value
        return self.evaluate(ast.fix_missing_locations(call))

    def block(self, statements: Sequence[ast.stmt]) -> None:
        starts: list[tuple[int, Mark]] = []
        for at, statement in enumerate(statements):
            starts.append((at, self.mark()))
            with self.located(statement):
                try:
                    if self._is_avoided(statement):
                        raise Untranslatable(_NO_EXPRESSION)
                    with self.at(statement):
                        self.visit(statement)
                except Impure:
                    raise
                except Untranslatable as refusal:
                    self._widen(statements[: at + 1], starts, refusal)

    def _is_avoided(self, node: ast.AST) -> bool:
        return bool(self._hints.avoided) and self.site_of(node) in self._hints.avoided

    def _widen(
        self,
        statements: Sequence[ast.stmt],
        starts: list[tuple[int, Mark]],
        refusal: Untranslatable,
    ) -> None:
        """Run the last of `statements` in Python, with as few of the others as will do."""
        while starts:
            first, mark = starts[-1]
            self.rewind(mark)
            try:
                self._statements_in_python(statements[first:])
                return
            except Impure:
                if first == len(statements) - 1:
                    raise
                break
            except Untranslatable:
                starts.pop()
        raise refusal

    def _statements_in_python(self, statements: Sequence[ast.stmt]) -> None:
        frame = self.frame
        inside = Code(statements)
        # In a loop, earlier code comes after these statements too, and so do they themselves.
        needed = {name for name in inside.assigned if frame.loops and frame.local(name, self.state)}
        needed.update(
            use.id
            for use in Code(list(ast.iter_child_nodes(frame.tree))).variables
            if use not in inside.parents and (frame.loops or use.lineno >= statements[-1].lineno)
        )
        fragment = Fragment(self, Effects(self.library), statements, {}, needed)
        outputs = iter(self._run(fragment))
        for name in fragment.assigned:
            self.state.names.pop((frame, name), None)
        for name in fragment.variables:
            self.state.names[frame, name] = next(outputs)
        for _, ref, key in fragment.keys:
            is_set = self.truth(next(outputs))
            self.branch(is_set, partial(self.store, ref, key, next(outputs)))
        self.may_raise()  # a handler may see what the statements did before they raised

    def _expression_in_python(self, node: ast.expr) -> Value:
        given: dict[str, Value] = {}
        before, self._is_rereading = self._is_rereading, True
        try:
            rest = self._without_columns(node, given)
        finally:
            self._is_rereading = before
        # With a field as text, the rest of its f-string stays in columns.
        kind = str if isinstance(node, ast.FormattedValue) else None
        fragment = self._fragment_of(rest, given)
        return self._as_column_name(fragment, node) or self._run(fragment, kind)[0]

    def _as_column_name(self, fragment: Fragment, node: ast.expr) -> Known | None:
        """Work out such as `snake_case(key)` now, in a loop over the row, since keys are constant.

        No other fragment runs while the step is read, as it may be in a branch that no row takes.
        """
        if not self.loops_over_keys or fragment.arguments or fragment.effects.reads_clock:
            return None
        values = (self.frame.local(use.id, self.state) for use in Code([node]).variables)
        if {type(value.value) for value in values if isinstance(value, Known)} == {str}:
            with suppress(Exception):  # the rows that get here will raise it
                if type(name := fragment.compile()()) is str and len(name) <= _LONGEST_NAME:
                    return Known(name)
        return None

    def _fragment_of(
        self, node: ast.expr, given: dict[str, Value], *, is_last_use: bool = False
    ) -> Fragment:
        if Code([node]).assigned:
            raise Untranslatable("uses `:=` in a comprehension")
        if isinstance(node, ast.FormattedValue):
            node = ast.JoinedStr([node])
        body = [ast.Assign([ast.Name(RESULT, ast.Store())], node)]
        return Fragment(self, Effects(self.library), body, given, {RESULT}, is_last_use=is_last_use)

    def _without_columns(self, node: ast.expr, given: dict[str, Value]) -> ast.expr:
        """Work out the operands of `node` as columns, and give what is left, which names them."""
        varying = [operand for operand in _operands(node) if self._varies(operand)]
        replaced: dict[ast.AST, ast.expr] = {}
        for operand in varying:
            if isinstance(operand, ast.Name):
                continue
            if self._in_python.get(operand) and len(varying) == 1:
                # One fragment, as for `md5(text.encode()).hexdigest()`, is quicker than three.
                replaced[operand] = self._without_columns(operand, given)
            elif (value := self._as_columns(operand)) is not None:
                given[name := f"{PREFIX}given{len(given)}"] = value
                replaced[operand] = ast.Name(name, ast.Load())
            else:
                break  # the later operands must not be worked out before this one
        return cast(ast.expr, _with_operands(node, replaced))

    def _varies(self, node: ast.expr) -> bool:
        values = (self.frame.local(use.id, self.state) for use in Code([node]).variables)
        return any(value is not None and not isinstance(value, Known) for value in values)

    def _as_columns(self, node: ast.expr) -> Value | None:
        if is_lazy(node) or self._in_python.get(node) is False:
            return None
        mark = self.mark()
        with suppress(Untranslatable):
            value = self.evaluate(node)
            if isinstance(value, Cells):
                self._columns_of(value)
            if not (isinstance(value, Items) and value.names):
                return value
        self.rewind(mark)
        return None

    def _columns_of(self, cells: Cells) -> dict[Kind, str]:
        columns: dict[Kind, str] = {}
        for kind, part in cells.parts.items():
            name = self.graph.name(part)
            # A cell's zone is ZoneInfo("UTC"), and that of a time which the step made is `UTC`.
            if kind is UtcDatetime and self.utc_columns:
                if name not in self.utc_columns:
                    raise Untranslatable("hands on a time whose zone may be either of two objects")
                kind = Opaque(DTYPES[kind])
            columns[kind] = name
        return columns

    def _run(self, fragment: Fragment, kind: Kind | None = None) -> list[Cells]:
        """Add a call of `fragment` for the live rows, and give its outputs."""
        if len(self.calls) >= _MOST_CALLS:
            raise Untranslatable(TOO_LONG)
        graph, functions = self.graph, self._hints.functions
        arguments = [self._columns_of(cells) for cells in fragment.arguments]
        told = [kind] * len(fragment.variables) + [bool, None] * len(fragment.keys)
        if (identity := fragment.identity) not in functions:
            reads_clock = fragment.effects.reads_clock
            functions[identity] = Function(fragment.compile(), len(told), reads_clock=reads_clock)
        function = functions[identity]
        kinds = [
            known or (function.usual_kind(at) if self._hints.typed else Pooled)
            for at, known in enumerate(told)
        ]
        self.raised |= fragment.effects.exceptions
        for cells in fragment.arguments:
            if float in cells.parts:  # a list or dict tells one NaN from another
                self.doubt(self.where(cells.parts[float].is_nan()))
        # A row that is already left to Python may hold values that Python would never see.
        wanted = graph.all(self.state.live, graph.negate(graph.any(*self.doubts)))
        call = PythonCall(function, graph.name(as_expr(wanted)), arguments, kinds)
        self.note(self.calls, call)
        failed, *outputs = graph.add_call(call, 1 + len(kinds))
        self.doubt(self.where(failed))
        return [_cells(*output) for output in zip(kinds, outputs, strict=True)]


def _cells(kind: Kind, column: pl.Expr) -> Cells:
    return Cells({kind: column}, nullable=True, bits=63 if kind is int else kind is bool)


def _explained(action: Callable[[], Value], refusal: Untranslatable) -> Value:
    """Do `action`. If that is refused too, an effect says more than `refusal` does."""
    try:
        return action()
    except Impure:
        raise
    except Untranslatable:
        raise refusal from None


def _operands(node: ast.expr) -> list[ast.expr]:
    """List the parts of `node` that Python always evaluates, in its order."""
    match node:
        case ast.Call(function, arguments, keywords):
            owner = function.value if isinstance(function, ast.Attribute) else function
            return [owner, *arguments, *(keyword.value for keyword in keywords)]
        case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]) | ast.Subscript(left, right):
            return [left, right]
        case ast.UnaryOp(_, operand) | ast.Attribute(operand) | ast.FormattedValue(operand):
            return [operand]
        case ast.BoolOp(_, [first, *_]):
            return [first]
    return []


def _with_operands(node: Any, replaced: dict[ast.AST, ast.expr]) -> Any:
    """Copy `node` with other operands. The tree itself is shared with every other reading."""
    if isinstance(node, list):
        return [_with_operands(member, replaced) for member in node]
    if not isinstance(node, ast.AST) or node in replaced:
        return replaced[node] if isinstance(node, ast.AST) else node
    changed = copy.copy(node)
    for name, child in ast.iter_fields(node):
        setattr(changed, name, _with_operands(child, replaced))
    return changed
