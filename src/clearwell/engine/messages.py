"""Keeps cells out of the messages of users' code, in a run that has sensitive columns.

What such a message quotes cannot be traced: it may be a piece of a value, or another row's. So
only the fixed words are kept, as the source code has them, and each variable part becomes `***`.
"""

from __future__ import annotations

import ast
import functools
import linecache
import re
import traceback
from collections.abc import Iterator
from typing import Any

import polars as pl

from clearwell.common.errors import ClearwellError, DataException
from clearwell.model.step import FILTERED_OUT, Step
from clearwell.runs.masking import MASK
from clearwell.steps.expressions import ExpressionStep
from clearwell.user_code.context import REPORTING_METHODS
from clearwell.user_code.inspection import explain, is_users, where

WITHHELD = f"{MASK} (the message could quote a sensitive value)"

_FORMAT_FIELD = re.compile(r"\{[^{}]*\}|%(?:\(\w+\))?[-#0-9 +.]*[a-z]")
_GAP = "\0"
"""Stands for a variable part in a template."""


class Messages:
    """Words one step's messages. Unless `private`, it leaves them as they are."""

    def __init__(self, *, private: bool) -> None:
        self.private = private
        self.from_users_code = False
        """Whether the step's findings are worded by the user's code, or by a library."""
        self._files: dict[str, list[str] | None] = {}
        """The files that the messages may come from, with their templates once they are read."""
        self._fixed = {FILTERED_OUT, WITHHELD}

    def expect_from(self, step: Step, function: Any) -> None:
        """Take note of the step that runs, and of the user's function in it, if any."""
        self.from_users_code = function is not None or isinstance(step, ExpressionStep)
        self._fixed.add(getattr(step, "message", FILTERED_OUT))
        if code := getattr(getattr(function, "func", function), "__code__", None):
            self._files.setdefault(code.co_filename)

    def explain(self, error: BaseException) -> str:
        """Say what an exception means, and on which line of the user's code it was raised."""
        if not self.private:
            return explain(error)
        files = {frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)}
        self._files = dict.fromkeys(sorted(filter(is_users, files))) | self._files
        if isinstance(error, DataException):
            return self.quote(error.message)
        words = self.quote(error.problem if isinstance(error, ClearwellError) else str(error))
        if isinstance(error, ImportError | NameError):  # these are about the code alone
            text = explain(error)
        else:
            text = f"{type(error).__name__}: {MASK if words == WITHHELD else words}{where(error)}"
        self._fixed.add(text)
        return text

    def quote(self, text: str) -> str:
        """Give a message with `***` for all but the words that its source code has."""
        if not self.private or text in self._fixed:
            return text
        matching = (template for template in self._templates() if _fits(text, template))
        self._fixed.add(shown := next(matching, WITHHELD).replace(_GAP, MASK))
        return shown

    def quote_all(self, texts: pl.Series) -> pl.Series:
        """Give each of `texts` as `quote` would."""
        distinct = texts.drop_nulls().unique()
        return texts.replace(distinct, pl.Series(map(self.quote, distinct), dtype=pl.String))

    def _templates(self) -> Iterator[str]:
        for file in self._files:
            if self._files[file] is None:
                self._files[file] = _templates_in("".join(linecache.getlines(file)))
            yield from self._files[file] or ()


def _fits(text: str, template: str) -> bool:
    first, *pieces = template.split(_GAP)
    if not pieces or not text.startswith(first):
        return text == template
    position = len(first)
    for piece in pieces[:-1]:
        if (position := text.find(piece, position)) < 0:
            return False
        position += len(piece)
    return text[position:].endswith(pieces[-1])


@functools.lru_cache(maxsize=32)
def _templates_in(source: str) -> list[str]:
    """The messages that a file raises or reports, those with the most fixed text first."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return []
    messages: list[ast.expr] = []
    for node in nodes:
        match node:
            case ast.Raise(ast.Call(_, [message, *_])) | ast.Assert(_, ast.expr() as message):
                messages.append(message)
            case ast.Call(ast.Attribute(_, name), [_, _, message]) if name in REPORTING_METHODS:
                messages.append(message)
            case ast.keyword("message", message):
                messages.append(message)
    names = {message.id for message in messages if isinstance(message, ast.Name)}
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], message) if name in names:
                messages.append(message)
    templates = {re.sub(f"{_GAP}+", _GAP, _template(message)) for message in messages} - {_GAP}
    return sorted(templates, key=lambda template: (-len(template.replace(_GAP, "")), template))


def _template(message: ast.expr) -> str:
    match message:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(parts):
            return "".join(map(_template, parts))
        case ast.BinOp(left, ast.Add(), right):
            return _template(left) + _template(right)
        case ast.BinOp(ast.Constant(str(text)), ast.Mod()) | ast.Call(
            ast.Attribute(ast.Constant(str(text)), "format")
        ):
            return _FORMAT_FIELD.sub(_GAP, text)
    return _GAP
