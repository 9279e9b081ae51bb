"""Signs that a file which ends without a line break was cut inside its last cell."""

from __future__ import annotations

import re
from collections.abc import Sequence

CUT_ROWS = 1000
"""How many of the last rows are compared."""
_MANY = 30  # so many cells are not alike by chance
_DATE = re.compile(r"9+[-/.]9+[-/.]9+|9:99")
_AMOUNT = re.compile(r"[1-9][0-9]*(?:\.[0-9]+)?")
_OPEN_ENDED = re.compile(r"(?:^|[\W_])(?:end|ended|to|until|closed|finished)(?:$|[\W_]|date)", re.I)


def looks_cut(name: str, last: str, others: Sequence[str]) -> bool:
    """Whether a column's `last` cell is like the start of those above, and like none of them."""
    shape, shapes = _shape(last), set(map(_shape, others))
    if last.endswith("\0"):  # the rest of a file whose space was set aside, and never filled
        return True
    if len(others) < 3 or last in others:
        return False
    many = len(others) >= _MANY
    if not last:
        # The latest of some periods has not ended yet.
        return many and not (_OPEN_ENDED.search(name) and all(map(_DATE.search, shapes)))
    if shape not in shapes and any(each.startswith(shape) for each in shapes):
        if all(_DATE.search(each) for each in shapes if each) and not _is_short_date(shape, shapes):
            return True
        places = {re.sub(r"^.*[.,](9+)$|.*", r"\1", each) for each in shapes if each}
        padded = len(others) >= 10 and any(each.endswith("0") for each in others)
        # A writer that pads nothing gives 12.5 for 12.50. But 12.9 is the start of 12.99.
        fraction = re.search("[.,][0-9]*$", last)
        begun = many and fraction and sum(fraction[0] in each for each in others) * 2 > len(others)
        if len(places) == 1 and "" not in places and (padded or begun or last[-1] in ".,"):
            return True  # such as 12.5 under prices that all have two places
    if not many:
        return False
    if len(set(others)) * 10 <= len(others) and not last[0].isdigit():  # a few words that recur
        if last.lower() == "no" and "yes" in map(str.lower, others):
            return False
        return any(each.startswith(last) and each[len(last) :].strip("+-*") for each in others)
    return _is_short_code(last, others)


def _is_short_code(last: str, others: Sequence[str]) -> bool:
    """Whether it is shorter than cells that all have one length, and not just a smaller amount."""
    lengths = set(map(len, others))
    if len(lengths) > 1 or len(last) >= min(lengths) or min(lengths) <= 3:
        return False
    if list(others) == sorted(others, reverse=True):  # a ranking may well end on fewer digits
        return False
    is_amount = all(map(_AMOUNT.fullmatch, others))
    if is_amount and _AMOUNT.fullmatch(last) and float(last) >= min(map(float, others)):
        return False
    if is_amount and list(others) != sorted(others):  # would the rest bring it among the others?
        return min(others)[: len(last)] <= last <= max(others)[: len(last)]
    return True


def _shape(cell: str) -> str:
    """With 9 for each digit, and one for the whole part of a number."""
    return re.sub(r"^-?9+(?=[.,]9*$|$)", "9", re.sub("[0-9]", "9", cell))


def _is_short_date(shape: str, shapes: set[str]) -> bool:
    """Such as 2024-5-1 under 2024-5-10, where other dates are not padded either."""
    unpadded = any(re.match("9{4}[-/.]9[-/.]", each) for each in shapes)
    return unpadded and re.fullmatch("9{4}[-/.]99?[-/.]9", shape) is not None
