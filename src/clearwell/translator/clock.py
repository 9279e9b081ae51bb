"""Finds where a function looks at the clock only to learn the day."""

from __future__ import annotations

import ast
import re

from clearwell.translator.scopes import Code, call_in, called_name

_OF_THE_DAY = {"date", "year", "month", "day", "weekday", "isoweekday", "isocalendar", "toordinal"}
_OF_A_SPAN = {"years", "months", "days"}
_DAY_FORMAT = re.compile(r"([^%]|%[YymdjaAbBFGVUWuw%])*")


def keeps_no_time_of_day(method: ast.Attribute, function: ast.AST) -> bool:
    """Tell whether `function` only compares this `datetime.now`, or takes the day from it.

    One reading of the clock then serves a batch. A time that is stored must be each row's own.
    """
    code, call = call_in(function, method)
    return call is not None and _is_coarse(call, code, frozenset())


def _is_coarse(moment: ast.AST, code: Code, followed: frozenset[str]) -> bool:
    match parent := code.parents[moment]:
        case ast.Compare():
            return True
        case ast.Attribute(_, "strftime"):
            match code.parents[parent]:
                case ast.Call(_, [ast.Constant(str(form))]):
                    return bool(_DAY_FORMAT.fullmatch(form))
        case ast.Attribute(_, name):
            return name in _OF_THE_DAY | _OF_A_SPAN
        case ast.BinOp(_, ast.Add() | ast.Sub()):
            return _is_coarse(parent, code, followed)
        case ast.Call() if called_name(parent) == "relativedelta":
            return _is_coarse(parent, code, followed)
        case ast.Assign([ast.Name(name)]) if name not in followed:
            return all(
                _is_coarse(use, code, followed | {name})
                for use in code.parents
                if isinstance(use, ast.Name) and use.id == name and isinstance(use.ctx, ast.Load)
            )
    return False
