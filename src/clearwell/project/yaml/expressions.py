"""Reads an expression in Polars' SQL, unless it is too large for Polars to survive."""

from __future__ import annotations

import re

import polars as pl

from clearwell.project.yaml.document import Item

_MOST_OPERATORS = 1000
"""Polars follows a chain such as `a + b + ...` by recursion, and can overflow its stack."""
_MOST_COPIES = 250_000
"""It also copies the operand of NULLIF, BETWEEN and the like, so each bracket may double it."""

_CONSTANT = re.compile(r"""'[^']*'|"[^"]*"|\b[\d.]+""")
_OPERATOR = re.compile(r"\w+|[^\w\s,]")


def expression(item: Item) -> pl.Expr:
    """The expression that `item` spells."""
    operators = _OPERATOR.findall(_CONSTANT.sub(" ", item.value))
    if len(operators) > _MOST_OPERATORS or _copies(operators) > _MOST_COPIES:
        raise item.error(
            f"An expression may have {_MOST_OPERATORS:,} names and operators, in brackets about "
            "15 deep. Split this one into several."
        )
    try:
        return pl.sql_expr(item.value)  # type: ignore[no-any-return]
    except pl.exceptions.PolarsError as error:
        reason = str(error).splitlines()[0]
        raise item.error(f"{item.shown} is not a SQL expression: {reason}") from None


def _copies(operators: list[str]) -> int:
    depth = chained = copies = 0
    for each in map(str.lower, operators):
        depth = max(0, depth + (each == "(") - (each == ")"))
        # One AND belongs to each BETWEEN. A further one ends a chain that needs no brackets.
        chained += 2 * (each == "between") - (each == "and")
        chained = 0 if each in ("or", "when") else max(0, chained)
        copies += 2 ** (depth + chained)
    return copies
