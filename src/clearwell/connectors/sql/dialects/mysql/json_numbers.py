"""Spells the numbers in JSON so that MySQL's JSON type stores just those.

MySQL reads a number's digits as an integer, and then scales that by a power of ten. Each step
rounds, so a number of 16 or 17 digits, even one that MySQL wrote, may become the next double.
"""

from __future__ import annotations

import math
import re
from decimal import Decimal
from fractions import Fraction

import polars as pl

from clearwell.tables import json

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*')
_MAY_BE_ROUNDED = r"[\d.]{16}|\d[eE][+-]?\d"
_INTEGERS = range(-(2**63), 2**64)
_LARGEST_POWER = 308


def respell(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Respell a column of JSON, and mark the values with a number that no spelling would keep."""
    rounded = [False] * len(text)
    places = text.str.contains(_MAY_BE_ROUNDED).arg_true()
    cells = []
    for place, cell in zip(places, text.gather(places), strict=True):
        try:
            cells.append(_TOKEN.sub(_respelt, cell))
        except ArithmeticError:
            cells.append(cell)
            rounded[place] = True
    respelt = text.clone().scatter(places, cells) if cells else text
    return respelt, pl.Series(rounded, dtype=pl.Boolean)


def _respelt(token: re.Match[str]) -> str:
    text = token[0]
    if text.startswith('"') or (text.lstrip("-").isdecimal() and int(text) in _INTEGERS):
        return text
    value = float(text)
    if not math.isfinite(value) or isinstance(json.loads(text), json.LongNumber):
        raise ArithmeticError
    if Decimal(repr(value)) != Decimal(text):
        raise ArithmeticError
    if not value:
        return text
    return f"-{_spelling(-value)}" if value < 0 else _spelling(value)


def _spelling(value: float) -> str:
    """Find digits and an exponent that give `value`, read either exactly or as MySQL does."""
    shortest = int(Decimal(repr(value)).normalize().as_tuple().exponent)
    for exponent in range(shortest, shortest - 20, -1):
        scaled = Fraction(value) / Fraction(10) ** exponent
        nearest = round(scaled)
        if nearest >= 2**63:
            break
        step = max(int(math.ulp(nearest)) // 8, 1)
        for digits in sorted(
            range(nearest - 8 * step, nearest + 9 * step, step), key=lambda n: abs(n - nearest)
        ):
            if _as_mysql_reads(digits, exponent) == value == float(f"{digits}e{exponent}"):
                return f"{digits}e{exponent}"
    raise ArithmeticError


def _as_mysql_reads(digits: int, exponent: int) -> float:
    value = float(digits)
    if exponent < -_LARGEST_POWER:
        value, exponent = value / 1e308, exponent + _LARGEST_POWER
    power = float(f"1e{abs(exponent)}")
    return value * power if exponent >= 0 else value / power
