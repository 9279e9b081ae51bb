"""Applies the table of operations to values of any mix of kinds, and Python's rules for None."""

from __future__ import annotations

import builtins
import math
import operator
import re
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import polars as pl

from clearwell.translator.graph import Condition, as_expr
from clearwell.translator.limits import refuse_large
from clearwell.translator.machine import Machine
from clearwell.translator.operations import OPERATIONS, Operation
from clearwell.translator.operations.decimals import require_default_context
from clearwell.translator.operations.table import Operand
from clearwell.translator.state import members
from clearwell.translator.values import (
    DTYPES,
    Cells,
    Either,
    Fixed,
    Kind,
    Known,
    Ref,
    TypedExpr,
    Untranslatable,
    Value,
    cells_of,
    is_opaque,
    is_plain,
    kind_name,
)

SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "neg": "-",
}
_PHRASES = {"bool": "a truth test", "contains": "`in`", "getitem": "an index", "slice": "a slice"}
_LENGTHEN = ("add", ".replace", ".sub", ".join")
_FREE_LENGTHENINGS = 6


class Operators(Machine):
    """Operations on single values."""

    _lengthenings = 0

    def apply(self, name: str, *arguments: Value, real: Callable[..., Any] | None = None) -> Value:
        """The operation `name`. On constants it is `real`, the operation itself, that runs."""
        real = real or getattr(operator, name, None) or getattr(builtins, name, None)
        constants = [argument.value for argument in arguments if isinstance(argument, Known)]
        data = [constant for constant in constants if type(constant) is not re.Pattern]
        if real and len(constants) == len(arguments) and is_plain(data):
            refuse_large(name, constants)
            try:
                result = real(*constants)
            except Exception:
                self.fail()
            if type(result) in (set, frozenset):
                self.own_sets[id(result)] = result
            if is_plain(result):
                return Known(result)
        forms = [self._operands(argument) for argument in arguments]
        if not all(forms):
            if not forms[0] or (name in SYMBOLS and name != "mod"):
                self.fail()
            raise Untranslatable(f"gives None to {_phrase(name)}")
        cases = [(operands, *self._case(name, operands)) for operands in product(*forms)]
        self.doubt(missing := self.graph.any(*map(self.is_none, arguments)))
        return self._result(cases, arguments, missing)

    def _operands(self, value: Value) -> list[Operand]:
        if not isinstance(value, Known):
            return [Operand(TypedExpr(*part)) for part in cells_of(value).parts.items()]
        try:
            return [Operand(TypedExpr(*part), value) for part in cells_of(value).parts.items()]
        except Untranslatable:
            return [Operand(None, value)]

    def _case(self, name: str, operands: Sequence[Operand]) -> tuple[Operation, TypedExpr, pl.Expr]:
        """The operation for these kinds, its result, and where that is exact."""
        found = OPERATIONS.find(name, operands)
        if found is None:
            kinds = " and ".join(map(_kind_name, operands))
            raise Untranslatable(f"uses {_phrase(name)} on {kinds}")
        operation, given, guards = found
        kind = operation.gives if isinstance(operation.gives, Kind) else operation.gives(*given)
        if any(isinstance(operand.part and operand.part.kind, Fixed) for operand in operands):
            require_default_context()
        result = self.graph.add(operation.expr(*given))
        if kind is str and name in _LENGTHEN:
            result = self._lengthened(result)
        if operation.guard:
            guards.append(operation.guard(*given))
        if not operation.maybe:
            guards.append(result.is_not_null())
        return (
            operation,
            TypedExpr(kind, result),
            pl.all_horizontal(guards or [True]).fill_null(False),
        )

    def _result(
        self,
        cases: list[tuple[tuple[Operand, ...], Operation, TypedExpr, pl.Expr]],
        arguments: Sequence[Value],
        missing: Condition,
    ) -> Cells:
        parts: dict[Kind, list[pl.Expr]] = {}
        bits = 0.0
        for operands, operation, (kind, result), exact in cases:
            if len(cases) > 1:
                mine = pl.all_horizontal(
                    operand.part.expr.is_not_null() for operand in operands if operand.part
                )
                result, exact = pl.when(mine).then(result), exact | ~mine
            self.doubt_guard(self.graph.add(~exact), unless=missing)
            parts.setdefault(kind, []).append(result)
            if kind is int:
                bits = max(bits, operation.bits(*map(_bits, arguments)))
            bits = max(bits, math.inf if isinstance(kind, Fixed) else kind is bool)
        merged = {
            kind: self.graph.add(pl.coalesce(part) if part[1:] else part[0])
            for kind, part in parts.items()
        }
        return Cells(merged, any(case[1].maybe for case in cases), bits)

    def _lengthened(self, text: pl.Expr) -> pl.Expr:
        """Text that doubles in a loop must not do so in the rows that never enter that loop."""
        self._lengthenings += 1
        if self._lengthenings <= _FREE_LENGTHENINGS:
            return text
        return self.graph.add(pl.when(as_expr(self.state.live)).then(text))

    def truth(self, value: Value) -> Condition:
        """Where `bool(value)`."""
        if isinstance(value, Ref):
            return self.graph.any(*(entry.present for entry in self.entries(value)))
        if (items := members(value)) is not None:
            return bool(items)
        if isinstance(value, Known):
            if not (is_plain(value.value) or type(value.value) in (dict, list)):
                raise Untranslatable(f"tests the truth of a {type(value.value).__name__}")
            return bool(value.value)
        if isinstance(value, Either) or any(map(is_opaque, cells_of(value).parts)):
            return self.where(self.in_python(bool, value, bool).parts[bool])
        tests = [
            expr if kind is bool else self._case("bool", [Operand(TypedExpr(kind, expr))])[1].expr
            for kind, expr in cells_of(value).parts.items()
        ]
        return self.graph.any(*map(self.where, tests))

    def equal(self, one: Value, other: Value) -> Condition:
        """Where `one == other`."""
        if isinstance(one, Known) and isinstance(other, Known):
            return self.truth(self.apply("eq", one, other))
        left, right = members(one), members(other)
        if left is not None and right is not None:
            return len(left) == len(right) and self.graph.all(*map(self.equal, left, right))
        tests = [self.graph.all(self.is_none(one), self.is_none(other))]
        for a, b in product(cells_of(one).parts.items(), cells_of(other).parts.items()):
            operands = [Operand(TypedExpr(*a)), Operand(TypedExpr(*b))]
            if _never_equal(a[0], b[0]):
                continue
            _, (_, same), exact = self._case("eq", operands)
            self.doubt(self.graph.add(~exact & a[1].is_not_null() & b[1].is_not_null()))
            tests.append(self.where(same))
        return self.graph.any(*tests)

    def ordered(self, name: str, one: Value, other: Value) -> Value:
        """`one < other`, or another of the four orderings."""
        left, right = members(one), members(other)
        if left is None or right is None:
            return self.apply(name, one, other)

        def onwards(at: int) -> Value:
            if at == min(len(left), len(right)):
                return self.apply(name, Known(len(left)), Known(len(right)))
            return self.branch(
                self.equal(left[at], right[at]),
                lambda: onwards(at + 1),
                lambda: self.ordered(name, left[at], right[at]),
            )

        return onwards(0)

    def text(self, value: Value, how: str = "str", spec: str = "") -> Value:
        """`str(value)` or `repr(value)`, or `format(value, spec)` if there is a `spec`."""
        if spec:
            return self.apply("format", value, Known(spec))
        if isinstance(value, Known) and type(value.value) is set:
            raise Untranslatable("writes a set as text, whose order is not fixed")
        if not isinstance(value, Cells):
            return self.apply(how, value)
        return self.branch(
            self.is_none(value), lambda: Known("None"), lambda: self.apply(how, value)
        )

    def message(self, value: Value) -> Value:
        """`str(value)`, as text of the kind `str`, whether Polars or Python has to write it."""
        mark = self.mark()
        try:
            return self.text(value)
        except Untranslatable:
            self.rewind(mark)
            return self.in_python(str, value, str)

    def joined(self, glue: str, pieces: Sequence[tuple[Condition, Value]]) -> Value:
        """`glue.join` of the pieces that a row has."""
        if all(present is True and isinstance(piece, Known) for present, piece in pieces):
            return self.apply(
                ".join", *(piece for _, piece in pieces), real=lambda *texts: glue.join(texts)
            )
        texts = []
        for present, piece in pieces:
            cells = cells_of(piece)
            if any(map(is_opaque, cells.parts)):
                raise Untranslatable("joins values whose type is not known")
            text = cells.parts.get(str, pl.lit(None, pl.String))
            self.doubt(self.graph.all(present, self.graph.add(text.is_null())))
            texts.append(text if present is True else pl.when(present).then(text))
        whole = pl.concat_str(texts, separator=glue, ignore_nulls=True)
        return Cells({str: self._lengthened(self.graph.add(whole))})


def _never_equal(one: Kind, other: Kind) -> bool:
    numbers = [side in (bool, int, float) or isinstance(side, Fixed) for side in (one, other)]
    plain = [number or side in DTYPES for number, side in zip(numbers, (one, other), strict=True)]
    return one != other and all(plain) and not all(numbers)


def _bits(value: Value) -> float:
    if isinstance(value, Known):
        return value.value.bit_length() if isinstance(value.value, int) else 0
    return cells_of(value).bits


def _phrase(name: str) -> str:
    if name[0] == "@":
        return f".{name[1:]}"
    return SYMBOLS.get(name) or _PHRASES.get(name) or f"{name.partition(' ')[0]}()"


def _kind_name(operand: Operand) -> str:
    if operand.known:
        return type(operand.known.value).__name__
    return kind_name(operand.part.kind) if operand.part else ""
