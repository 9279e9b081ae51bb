"""Signs that a file which ends without a line break was cut inside its last cell."""

from __future__ import annotations

import re
from collections.abc import Sequence

CUT_ROWS = 1000
"""How many of the last rows are compared."""
_MANY = 30  # so many cells are not alike by chance
_DATE = re.compile(r"9+[-/.]9+[-/.]9+|9:99")


def looks_cut(last: str, others: Sequence[str]) -> bool:
    """Whether `last` is like the start of the cells above it, and like none of them."""
    shape, shapes = _shape(last), set(map(_shape, others))
    if last.endswith("\0"):  # the rest of a file whose space was set aside, and never filled
        return True
    if len(others) < 3 or last in others:
        return False
    many = len(others) >= _MANY
    if not last:
        return many
    if shape not in shapes and any(each.startswith(shape) for each in shapes):
        if all(_DATE.search(each) for each in shapes if each) and not _is_short_date(shape, shapes):
            return True
        places = {re.sub(r"^.*[.,](9+)$|.*", r"\1", each) for each in shapes if each}
        padded = len(others) >= 10 and any(each.endswith("0") for each in others)
        if len(places) == 1 and "" not in places and (many or padded or last[-1] in ".,"):
            return True  # such as 12.5 under prices that all have two places
    if not many:
        return False
    if len(set(others)) * 10 <= len(others) and not last[0].isdigit():  # a few words that recur
        return any(each.startswith(last) for each in others)
    lengths = set(map(len, others))
    falls = list(others) == sorted(others, reverse=True)  # a ranking may well end on fewer digits
    return len(lengths) == 1 and len(last) < min(lengths) and min(lengths) > 3 and not falls


def _shape(cell: str) -> str:
    """With 9 for each digit, and one for the whole part of a number."""
    return re.sub(r"^-?9+(?=[.,]9*$|$)", "9", re.sub("[0-9]", "9", cell))


def _is_short_date(shape: str, shapes: set[str]) -> bool:
    """Such as 2024-5-1 under 2024-5-10, where other dates are not padded either."""
    unpadded = any(re.match("9{4}[-/.]9[-/.]", each) for each in shapes)
    return unpadded and re.fullmatch("9{4}[-/.]99?[-/.]9", shape) is not None
