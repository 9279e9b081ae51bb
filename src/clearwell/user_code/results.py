"""Catches two slips that lose data silently: a missing `return`, and an edit after one."""

from __future__ import annotations

import dis
import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from itertools import pairwise
from typing import Any

from clearwell.common.errors import DefinitionError
from clearwell.tables.values import Row
from clearwell.user_code.record_processor import snapshot


def require_verdict(function: Callable[..., Any], who: str) -> None:
    """Refuse a filter that is surely a mistake: one that yields, or never keeps a row."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise DefinitionError(f"{who} yields, so it would keep every row. Return True or False.")
    results = _constant_results(function)
    if results is not None and None in results and not any(results):
        raise DefinitionError(
            f"{who} never returns True, so it would filter out every row. "
            "End it with `return True`, or return the test that a row must pass."
        )
    if line := _unused_comparison(function):
        raise DefinitionError(
            f"{who} makes a comparison on line {line} and does not use it, so it would filter out "
            "the rows that get there. Put `return` before it."
        )


def _unused_comparison(function: Callable[..., Any]) -> int | None:
    code = getattr(function, "__code__", None)
    for test, following in pairwise(dis.get_instructions(code) if code else ()):
        if test.opname in ("COMPARE_OP", "CONTAINS_OP", "IS_OP") and following.opname == "POP_TOP":
            return test.positions.lineno if test.positions else None
    return None


def require_value(function: Callable[..., Any], who: str) -> None:
    """Refuse a cell function that lacks a `return`. `lambda _: None` is allowed."""
    if _constant_results(function) == {None} and function.__name__ != "<lambda>":
        raise DefinitionError(
            f"{who} returns nothing, so it would empty every cell. Return the value."
        )


def _constant_results(function: Callable[..., Any]) -> set[Any] | None:
    """All that the function can return, if each is a constant. It needs no source file."""
    code = getattr(function, "__code__", None)
    if code is None:
        return None
    results = set()
    for before, instruction in pairwise(dis.get_instructions(code)):
        if instruction.opname == "RETURN_CONST":
            results.add(instruction.argval)
        elif instruction.opname == "RETURN_VALUE":
            if before.opname != "LOAD_CONST" or instruction.is_jump_target:
                return None
            results.add(before.argval)
    return results


class LateEdits:
    """Notices a step that edits a dict or list after returning it, which has no effect."""

    def __init__(self, step: str) -> None:
        self._step = step
        self._made: list[Any] = []
        self._copies: list[Row] = []
        self._kept: dict[int, tuple[Any, Any]] = {}
        self._refilled: dict[int, Any] = {}

    def copy(self, made: Mapping[str, Any]) -> Row:
        """A copy of a dict that the step made, since it may fill that again for the next row."""
        self._made.append(made)
        self._copies.append(copy := dict(made))
        return copy

    def sift(self, given: list[Row]) -> None:
        """Stop watching the dicts that the step no longer holds, and those it returns again.

        Some may be among the rows that it was `given`, which is not its own hold on them.
        """
        for at in _held_elsewhere(self._made, set(map(id, given)) if self._made else ()):
            key = id(made := self._made[at])
            if self._kept.pop(key, None) or key in self._refilled:
                self._refilled[key] = made
            else:
                self._kept[key] = made, self._copies[at]
        self._made, self._copies = [], []

    def watch(self, saved: list[Any]) -> None:
        """Record the contents of those dicts and lists that the step still holds."""
        for at in _held_elsewhere(saved):
            if id(element := saved[at]) not in self._kept:
                self._kept[id(element)] = element, snapshot(element)

    def refuse(self) -> None:
        """Raise `DefinitionError` if one has changed, since the table will not show that."""
        kept, self._kept = self._kept, {}
        for now, before in kept.values():
            if repr(snapshot(now)) != repr(snapshot(before)):  # an array has no plain equality
                raise DefinitionError(
                    f"Step {self._step} changed {_difference(now, before)} in a row that it had "
                    "returned earlier, and that was already saved. To merge a row into an earlier "
                    "one, use a batch_step. To remember a row, keep a copy of it."
                )


def _held_elsewhere(values: list[Any], lent: Collection[int] = ()) -> list[int]:
    """The positions of those of `values` to which more refers than this list and a lender."""
    values.append({})  # how many references a lone value has depends on the version of Python
    *counts, alone = map(sys.getrefcount, values)
    values.pop()
    held = (at for at, count in enumerate(counts) if count > alone)
    return [at for at in held if counts[at] - (id(values[at]) in lent) > alone]


def _difference(now: Any, before: Any) -> str:
    if not isinstance(now, Mapping):
        return "a list"
    keys = (key for key in {**before, **now} if repr(now.get(key)) != repr(before.get(key)))
    return repr(next(keys, "a key"))
