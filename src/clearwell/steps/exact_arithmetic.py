"""Rewrites a Polars expression so that its arithmetic gives the right number or fails.

Polars computes in the type of the operands, and says nothing when that is too small: integers wrap
around, and a product of decimals is rounded to the scale of a factor. Here each such operation gets
room for its result, and a strict cast that raises where even that is too little. An integer
division by zero, which Polars makes null, raises in the same way.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import polars as pl
from polars.exceptions import PolarsError

from clearwell.common.errors import DefinitionError
from clearwell.tables.expression_tree import (
    Node,
    expression_of,
    kind_of,
    operation_of,
    tree_of,
    walk,
    with_children,
    with_operands,
)

QUOTIENT_SCALE = 18
"""The least number of decimal places in a quotient of decimals."""

MAX_PRODUCT_SCALE = 24
"""A product gets no more places than this, so that it has room for 14 digits before the point."""

_DIGITS = 38
_PRODUCTS = {"Multiply", "SqlMul"}
_ROW_OPERATIONS = {"Plus", "Minus", "Negate", "Abs", "Diff", "SumHorizontal", *_PRODUCTS}
_FLOOR_DIVISIONS = {"FloorDivide", "SqlIntDiv", "Modulus", "SqlRem"}
_SUMS = {"Sum", "CumSum", "RollingSum", "RollingSumBy", "ListSum", "ListDiff", "CumSumHorizontal"}
_POWERS = {"Pow", "Product", "CumProd"}
_ARITHMETIC = _ROW_OPERATIONS | _FLOOR_DIVISIONS | _SUMS | _POWERS | {"TrueDivide"}
_ONE_OPERAND = {"Diff", "RollingSumBy", "Pow"}
"""Their further inputs are settings, such as an offset, and keep their types."""
_WIDE = (pl.UInt64, pl.Int128, pl.UInt128)


def exact(expression: pl.Expr, schema: pl.Schema) -> list[pl.Expr]:
    """Rewrite `expression` for a table with this schema.

    Returns:
        The expression itself if it needs no change, and otherwise one for each column it makes.
    """
    empty = pl.LazyFrame(schema=schema)
    try:
        tree = tree_of(expression)
        if tree is None or not any(_operation(node) in _ARITHMETIC for node in walk(tree)):
            return [expression]
        trees = _one_for_each_output(tree, empty)
        rewriter = _Rewriter(
            lambda node: empty.select(expression_of(node)).collect_schema().dtypes()
        )
        rewritten = [rewriter.rewrite(single) for single in trees]
        if rewritten == trees:
            return [expression]
        return [
            _portable(expression_of(before), expression_of(after), empty)
            for before, after in zip(trees, rewritten, strict=True)
        ]
    except (RecursionError, PolarsError) as error:
        raise DefinitionError(
            f"The arithmetic for {', '.join(empty.select(expression).collect_schema())} cannot be "
            "checked for overflow. Split it into several steps, or compute it in a frame_step.",
            code="unchecked_arithmetic",
        ) from error


def _portable(written: pl.Expr, rewritten: pl.Expr, empty: pl.LazyFrame) -> pl.Expr:
    """Give a decimal in place of an unasked-for 128-bit integer, which few tools can read."""
    before, after = (empty.select(form).collect_schema().dtypes() for form in (written, rewritten))
    return rewritten.cast(pl.Decimal(_DIGITS, 0)) if before != after == [pl.Int128] else rewritten


def _operation(node: Node) -> str | None:
    return operation_of(node)[0] if isinstance(node, dict) and node else None


def _one_for_each_output(tree: Node, empty: pl.LazyFrame) -> list[Node]:
    """Put columns in place of selectors such as `pl.all()`, as each may have another type."""

    def selected(node: Node) -> list[Node]:
        if not (isinstance(node, dict) and "Selector" in node):
            return [node]
        return [{"Column": name} for name in empty.select(expression_of(node)).collect_schema()]

    def outputs(node: Node) -> int:
        return len(empty.select(expression_of(node)).collect_schema())

    def for_output(position: int, node: Node) -> Node:
        match node:
            case {"Selector": _}:
                columns = selected(node)
                return columns[position % len(columns)] if columns else node
            case {"Function": {"input": inputs}} if (
                columns := [column for operand in inputs for column in selected(operand)]
            ) != inputs and outputs(node) == 1:  # it takes them all, as `sum_horizontal` does
                node = with_operands(node, columns)
            case {"Over": {"function": function} as window}:
                return {"Over": {**window, "function": for_output(position, function)}}
        return with_children(node, functools.partial(for_output, position))

    if not any(isinstance(node, dict) and "Selector" in node for node in walk(tree)):
        return [tree]
    trees = [for_output(position, tree) for position in range(outputs(tree))]
    try:
        expanded = empty.select(map(expression_of, trees)).collect_schema()
    except PolarsError:
        return [tree]
    return trees if expanded == empty.select(expression_of(tree)).collect_schema() else [tree]


class _Rewriter:
    """Rewrites a tree from its leaves up.

    Args:
        types_of: Gives the type of each column that a node makes.
    """

    def __init__(self, types_of: Callable[[Node], Sequence[pl.DataType]]) -> None:
        self._probe = types_of
        self._known: dict[int, tuple[Node, Sequence[pl.DataType]]] = {}
        self._narrowed_sums: set[int] = set()
        self._may_be_null: set[int] = set()

    def rewrite(self, node: Node) -> Node:
        match node:
            case {"Eval": {"expr": outer, "evaluation": inner} as content}:
                content = {**content, "expr": self.rewrite(outer)}
                inner = _Rewriter(functools.partial(self._element_types, content)).rewrite(inner)
                return {"Eval": {**content, "evaluation": inner}}
            case {"StructEval": {"expr": outer, "evaluation": inner} as content}:
                content = {**content, "expr": self.rewrite(outer)}
                inner = _Rewriter(functools.partial(self._field_types, content)).rewrite(inner)
                return {"StructEval": {**content, "evaluation": inner}}
            case {"Function": {"input": [operand], "function": {"Round": {"decimals": places}}}}:
                node = with_operands(node, [rewritten := self.rewrite(operand)])
                scales = [getattr(dtype, "scale", 0) for dtype in self._types_of(node)]
                has_gained_places = rewritten != operand and min(scales, default=0) > places
                return _cast(node, pl.Decimal(_DIGITS, places)) if has_gained_places else node
        self._may_be_null.update(map(id, _provided_for(node)))
        if _operation(node) not in _ARITHMETIC:
            return with_children(node, self.rewrite)
        may_be_null = id(node) in self._may_be_null
        name, inputs = operation_of(node)
        inputs = list(map(self.rewrite, inputs))
        node = with_operands(node, inputs)
        operands = inputs[:1] if name in _ONE_OPERAND else inputs
        types = [dtype for operand in operands for dtype in self._types_of(operand)]
        numbers = [_innermost(dtype) for dtype in types]
        if all(dtype.is_integer() or dtype == pl.Boolean for dtype in numbers):
            node = self._on_integers(node, operands, numbers)
            if name in _FLOOR_DIVISIONS and types == numbers and not may_be_null:
                return _unless_by_zero(node, *operands)
            return node
        if all(dtype.is_integer() or dtype.is_decimal() for dtype in types):
            return _on_decimals(node, [getattr(dtype, "scale", 0) for dtype in types])
        return node

    def _types_of(self, node: Node) -> Sequence[pl.DataType]:
        if id(node) not in self._known:  # the node is held, so that no other gets its id
            self._known[id(node)] = node, self._probe(node)
        return self._known[id(node)][1]

    def _as(self, node: Node, number: pl.DataType) -> Node:
        return _cast(node, _holding(self._types_of(node)[0], number))

    def _element_types(self, content: Node, inner: Node) -> list[pl.DataType]:
        lists, variant = content["expr"], kind_of(content["variant"])
        if variant == "Cumulative":
            lists = _applied(pl.col("value").implode(), value=lists)
        elif variant.startswith("Array"):
            lists = _applied(pl.col("value").arr.to_list(), value=lists)
        probe = {"Eval": {"expr": lists, "evaluation": inner, "variant": "List"}}
        return [dtype.inner for dtype in self._types_of(probe)]  # type: ignore[attr-defined]

    def _field_types(self, content: Node, inner: Node) -> list[pl.DataType]:
        probe = {**content, "evaluation": [{"Alias": [inner, "__clearwell_probe"]}]}
        structs = self._types_of({"StructEval": probe})
        return [struct.fields[-1].dtype for struct in structs]  # type: ignore[attr-defined]

    def _on_integers(self, node: Node, operands: list[Node], types: list[pl.DataType]) -> Node:
        name, inputs = operation_of(node)
        if name == "Negate" and pl.Boolean not in types:  # Polars cannot negate every integer
            return self._on_integers(*_negated(operands[0]), types)
        results = self._types_of(node)
        if name == "TrueDivide" and pl.UInt64 in types:  # it is null over a negative constant
            return with_operands(node, [self._as(item, pl.Float64()) for item in operands])
        if not results or not (given := _innermost(results[0])).is_integer():
            return node  # as for 2 ** 0.5
        wide = any(dtype in _WIDE for dtype in types)
        if name in _FLOOR_DIVISIONS and given.is_unsigned_integer():
            return node  # these go wrong only where a negative number is involved

        def computed_in(number: pl.DataType) -> Node:
            cast = [self._as(item, number) for item in operands]
            return with_operands(node, [*cast, *inputs[len(cast) :]])

        number = pl.Int128() if wide else pl.Int64()
        result = _holding(results[0], number)
        if name in _POWERS or (wide and name in _SUMS):
            return _unless_too_large(computed_in(number), computed_in(pl.Float64()), result)
        # No sum or product of 64-bit integers overflows 128 bits, and decimals raise if they do.
        if wide and name in _ROW_OPERATIONS:
            return _cast(computed_in(pl.Decimal(_DIGITS, 0)), result)
        if name not in ("Plus", "Minus"):
            return _cast(computed_in(pl.Int128()), result)
        # A chain of additions stays in 128 bits, and is narrowed once.
        terms = [
            operand["Cast"]["expr"] if id(operand) in self._narrowed_sums else widened
            for operand, widened in zip(
                operands, operation_of(computed_in(pl.Int128()))[1], strict=True
            )
        ]
        narrowed = _cast(with_operands(node, terms), result)
        self._known[id(narrowed)] = narrowed, [result]
        self._narrowed_sums.add(id(narrowed))
        return narrowed


def _negated(operand: Node) -> tuple[Node, list[Node]]:
    product = _applied(pl.col("value") * -1, value=operand)
    return product, operation_of(product)[1]


def _unless_too_large(value: Node, estimate: Node, result: pl.DataType) -> Node:
    """Give `value`, or fail if its `estimate` in floats does not fit the type of the result."""
    above = _applied(pl.col("estimate") * (1 + 1e-9), estimate=estimate)  # floats are not exact
    return _unless_failing(value, _cast(above, result))


def _provided_for(node: Node) -> list[Node]:
    """List the divisions whose null `node` replaces, or whose divisor it tests first."""

    def divisions(tree: Node) -> list[Node]:
        return [part for part in walk(tree) if _operation(part) in _FLOOR_DIVISIONS]

    def columns(tree: Node) -> set[str]:
        return {part["Column"] for part in walk(tree) if _operation(part) == "Column"}

    match _operation(node):
        case "FillNull" | "Coalesce":
            return divisions(operation_of(node)[1][:-1])
        case "Ternary":  # Polars may compute both branches for every row
            tested = columns(node["Ternary"]["predicate"])
            return [part for part in divisions(node) if tested & columns(operation_of(part)[1][1])]
    return []


def _unless_by_zero(value: Node, dividend: Node, divisor: Node) -> Node:
    """Give `value`, or fail where a number is divided by zero."""
    if kind_of(divisor) == "Literal" and pl.select(expression_of(divisor) != 0).to_series().all():
        return value
    by_zero = pl.col("dividend").is_not_null() & (pl.col("divisor").cast(pl.Int128) == 0)
    test = 1 // (~by_zero).cast(pl.Int8).cast(pl.Decimal(1, 0))  # decimals do raise
    return _unless_failing(value, _applied(test, dividend=dividend, divisor=divisor))


def _on_decimals(node: Node, scales: list[int]) -> Node:
    name, operands = operation_of(node)
    if name == "Product" and scales[0]:
        raise DefinitionError(
            "Polars rounds product() of decimals at every row. Cast the column to Float64 first.",
            code="unchecked_arithmetic",
        )
    if name == "TrueDivide":
        return _at_scale(node, max(*scales, QUOTIENT_SCALE))
    if name != "Multiply" or not all(scales):
        return node
    scale = min(sum(scales), max(*scales, MAX_PRODUCT_SCALE))
    product = _at_scale(node, scale)
    if scale == sum(scales) or any(_operation(part) == "TrueDivide" for part in walk(node)):
        return product  # it is exact, or a factor has been rounded already
    # Only the product of the fractions can need more places, and it is small enough to have them.
    left, right = pl.col("left") % 1, pl.col("right") % 1
    fine, coarse = (left.cast(pl.Decimal(_DIGITS, n)) * right for n in (_DIGITS, scale))
    fails_if_rounded = ((fine != coarse).cast(pl.Int16) * 1000).cast(pl.Int8)
    return _unless_failing(product, _applied(fails_if_rounded, left=operands[0], right=operands[1]))


def _at_scale(node: Node, scale: int) -> Node:
    """Polars gives a product or a quotient the larger of its operands' scales."""
    _, (left, right) = operation_of(node)
    return with_operands(node, [_cast(left, pl.Decimal(_DIGITS, scale)), right])


def _unless_failing(value: Node, test: Node) -> Node:
    """Give `value`, once `test` has been computed. The two are null in the same rows."""
    template = pl.when(pl.col("test").is_not_null()).then(pl.col("value"))
    return _applied(template, value=value, test=test)


def _cast(node: Node, dtype: pl.DataType) -> Node:
    return _applied(pl.col("value").cast(dtype), value=node)


def _applied(template: pl.Expr, **nodes: Node) -> Node:
    """Give the tree of `template`, with these nodes in place of the columns of their names."""

    def filled(node: Node) -> Node:
        if isinstance(node, dict) and "Column" in node:
            return nodes[node["Column"]]
        return with_children(node, filled)

    return filled(tree_of(template))


def _innermost(dtype: pl.DataType) -> pl.DataType:
    """Give the type of the numbers in a list or a struct of them."""
    if isinstance(dtype, pl.Struct) and dtype.fields:
        inner = [_innermost(field.dtype) for field in dtype.fields]  # type: ignore[arg-type]
        if all(number.is_integer() for number in inner):
            return next((number for number in inner if number in _WIDE), inner[0])
    return _innermost(dtype.inner) if isinstance(dtype, pl.List | pl.Array) else dtype  # type: ignore[arg-type]


def _holding(dtype: pl.DataType, number: pl.DataType) -> pl.DataType:
    """Give `dtype`, with `number` as the type of each number in it."""
    if isinstance(dtype, pl.List):
        return pl.List(_holding(dtype.inner, number))  # type: ignore[arg-type]
    if isinstance(dtype, pl.Array):
        return pl.Array(_holding(dtype.inner, number), dtype.size)  # type: ignore[arg-type]
    if isinstance(dtype, pl.Struct):
        return pl.Struct({name: _holding(inner, number) for name, inner in dtype})  # type: ignore[arg-type]
    return number
