"""Reads Python's statements, and follows calls into the user's helpers."""

from __future__ import annotations

import ast
import builtins
import functools
import importlib
import inspect
import linecache
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import polars as pl

from clearwell.common import errors
from clearwell.translator.calls import Calls, Keywords
from clearwell.translator.expressions import Evaluated, not_covered
from clearwell.translator.library import can_import
from clearwell.translator.machine import Exits, PathEnded
from clearwell.translator.names import Frame, attribute
from clearwell.translator.state import State
from clearwell.translator.values import (
    NONE,
    Cells,
    Items,
    Known,
    Pooled,
    Ref,
    Untranslatable,
    Value,
    can_change,
)
from clearwell.user_code.inspection import is_users
from clearwell.user_code.syntax import definition

_DEEPEST = 8


class Statements(Calls):
    """Reads whole functions. A row for which one raises goes to Python."""

    def __init__(self) -> None:
        super().__init__()
        self.frames: list[Frame] = []
        self.raised: set[type[BaseException]] = set()
        """What the `raise` statements raise."""

    def inline(
        self, function: FunctionType, arguments: Sequence[Value], keywords: Keywords
    ) -> Value:
        name, code = function.__name__, function.__code__
        too_deep = self.frames[_DEEPEST:] or any(
            frame.function is function for frame in self.frames
        )
        if self.frames and (is_generator(function) or is_async(function) or too_deep):
            raise Untranslatable(f"calls {name}(), which yields, awaits or goes too deep")
        tree = definition(function)
        if tree is None:
            gone = "source is not available, or has changed since it was loaded"
            if not self.frames:
                raise Untranslatable(f"its {gone}")
            why = f", whose {gone}" if is_users(code.co_filename) else ""
            raise Untranslatable(f"calls {name}(){why}")
        frame = Frame(function, tree)
        body = (
            [ast.copy_location(ast.Return(tree.body), tree.body)]
            if isinstance(tree, ast.Lambda)
            else tree.body
        )
        self.frames.append(frame)
        outer, self.frame = self.frame, frame
        try:
            with self.located(tree):
                self._bind(frame, arguments, keywords)
            with suppress(PathEnded):
                self.block(body)
                self.finish(NONE)
        except Untranslatable:
            if len(self.frames) == 1 or is_users(code.co_filename):
                raise
            raise Untranslatable(f"calls {name}()") from None
        finally:
            self.frames.pop()
            self.frame = outer
        for state, _ in frame.returns:
            state.names = {key: value for key, value in state.names.items() if key[0] is not frame}
        return self.rejoin(frame.returns)

    def _bind(
        self,
        frame: Frame,
        arguments: Sequence[Value],
        keywords: Keywords,
    ) -> None:
        function = frame.function
        if hasattr(function, "__signature__"):
            raise Untranslatable("has been given another signature")
        try:
            bound = inspect.signature(function, follow_wrapped=False).bind(*arguments, **keywords)
        except TypeError:
            self.fail()
        for name, parameter in bound.signature.parameters.items():
            given: Any = bound.arguments.get(name)
            if parameter.kind is parameter.VAR_POSITIONAL:
                given = Items(given or ())
            elif parameter.kind is parameter.VAR_KEYWORD:
                given = self.dict_of(given or {})
            self.state.names[frame, name] = given or Known(parameter.default)

    def finish(self, value: Value) -> None:
        """Return `value` from the function that is being read."""
        self.leave(self.frames[-1].returns, value)

    @abstractmethod
    def block(self, statements: Sequence[ast.stmt]) -> None:
        """Follow statements in order."""

    @contextmanager
    def located(self, statement: ast.stmt | ast.Lambda) -> Iterator[None]:
        """Put the line of `statement` in a refusal from inside, unless that has its own."""
        filename = self.frame.function.__code__.co_filename
        try:
            yield
        except Untranslatable as refusal:
            code = linecache.getline(filename, statement.lineno).strip()
            refusal.place = refusal.place or f"{Path(filename).name}:{statement.lineno}: `{code}`"
            raise

    def _on_pass(self, node: ast.Pass) -> None:
        pass

    def _on_import(self, node: ast.Import) -> None:
        for alias in node.names:
            module = _imported(alias.name)
            name = alias.asname or alias.name.partition(".")[0]
            self.state.names[self.frame, name] = Known(module if alias.asname else _imported(name))

    def _on_importfrom(self, node: ast.ImportFrom) -> None:
        module = _imported("." * node.level + (node.module or ""))
        for alias in node.names:
            value = Known(attribute(module, alias.name))
            self.state.names[self.frame, alias.asname or alias.name] = value

    def _on_functiondef(self, node: ast.FunctionDef) -> None:
        if node.decorator_list:
            raise not_covered(node)
        self.state.names[self.frame, node.name] = self._on_lambda(node)

    def _on_lambda(self, node: ast.Lambda | ast.FunctionDef) -> Value:
        """An inner function that uses none of the step's variables is a helper like any other."""
        outer, place = self.frame.function, (getattr(node, "name", "<lambda>"), node.lineno)
        codes = [
            code
            for code in outer.__code__.co_consts
            if isinstance(code, CodeType) and (code.co_name, code.co_firstlineno) == place
        ]
        has_defaults = node.args.defaults or any(node.args.kw_defaults)
        if len(codes) != 1 or codes[0].co_freevars or has_defaults:
            raise not_covered(node)
        return Known(FunctionType(codes[0], outer.__globals__))

    def _on_expr(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    def _on_return(self, node: ast.Return) -> None:
        if isinstance(choice := node.value, ast.IfExp):  # its sides may be two different dicts
            sides = (ast.Return(choice.body), ast.Return(choice.orelse))
            self.branch(self.test(choice.test), *(functools.partial(self.visit, n) for n in sides))
        self.finish(self.evaluate(node.value))

    def _on_assign(self, node: ast.Assign) -> None:
        unpacks = list(map(type, node.targets)) == [ast.Tuple]
        given = self.as_generator(node.value) if unpacks else node.value
        is_lazy = unpacks and isinstance(given, ast.GeneratorExp)
        value = self.collect(given) if is_lazy else self.evaluate(given)
        for target in node.targets:
            self.assign(target, value)

    def _on_annassign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.evaluate(node.value))

    def _on_augassign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Subscript):
            holder = self.changeable(self.evaluate(node.target.value), dict)
            key = self.evaluate(node.target.slice)
            self.store(holder, self.key(key), self._augmented(self.item(holder, key), node))
        else:
            self.assign(node.target, self._augmented(self.evaluate(node.target), node))

    def _augmented(self, before: Value, node: ast.AugAssign) -> Value:
        operand = self.evaluate(node.value)
        if isinstance(node.op, ast.BitOr) and self.is_dict(before):
            self.update(self.changeable(before, dict), operand)
            return before
        may_be_list = isinstance(before, Cells) and can_change(before)
        if (
            may_be_list
            or isinstance(before, Ref)
            or type(getattr(before, "value", 0)) in (list, set)
        ):
            raise Untranslatable("changes a list or set in place")
        return self.operate(node.op, before, operand)

    def _on_delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if not isinstance(target, ast.Subscript):
                raise not_covered(node)
            self.remove(self.evaluate(target.value), self.evaluate(target.slice), self.fail)

    def _on_if(self, node: ast.If) -> None:
        self.branch(
            self.test(node.test), lambda: self.block(node.body), lambda: self.block(node.orelse)
        )

    def _on_match(self, node: ast.Match) -> None:
        subject = self.evaluate(node.subject)

        def onwards(at: int) -> None:
            for case in node.cases[at : at + 1]:
                tests = [self._pattern(case.pattern, subject), *filter(None, [case.guard])]
                where = self.test(ast.BoolOp(ast.And(), tests))
                self.branch(
                    where, functools.partial(self.block, case.body), lambda: onwards(at + 1)
                )

        onwards(0)

    def _pattern(self, pattern: ast.pattern, subject: Value) -> ast.expr:
        """The test that a `case` of constants stands for."""
        match pattern:
            case ast.MatchValue(value):
                return ast.Compare(Evaluated(subject), [ast.Eq()], [value])
            case ast.MatchSingleton(constant):
                return ast.Compare(Evaluated(subject), [ast.Is()], [ast.Constant(constant)])
            case ast.MatchOr(options):
                return ast.BoolOp(ast.Or(), [self._pattern(option, subject) for option in options])
            case ast.MatchAs(None, None):
                return ast.Constant(True)
        raise Untranslatable("has a `case` that is not made of constants")

    def _on_for(self, node: ast.For) -> None:
        loops = self.frame.loops

        def turn(breaks: Exits, value: Value, continues: Exits) -> None:
            loops.append((breaks, continues))
            try:
                self.assign(node.target, value)
                self.block(node.body)
            finally:
                loops.pop()

        def loop(breaks: Exits) -> None:
            self.for_each(
                node.iter, lambda value: self.gather(functools.partial(turn, breaks, value))
            )
            self.block(node.orelse)

        self.gather(loop)

    def _on_break(self, node: ast.Break) -> None:
        self.leave(self.frame.loops[-1][0])

    def _on_continue(self, node: ast.Continue) -> None:
        self.leave(self.frame.loops[-1][1])

    def _on_try(self, node: ast.Try) -> None:
        """A row that raises goes to Python. The handlers are read for their effects and types."""
        if node.finalbody:
            raise Untranslatable("uses finally")
        ends: Exits = []
        with suppress(PathEnded):
            with self.attempt() as raising:
                self.block(node.body)
            self.block(node.orelse)
            ends.append((self.state, NONE))
        for handler in node.handlers if raising else ():
            with suppress(PathEnded):
                self._enter_handler(handler, raising)
                self.block(handler.body)
                ends.append((self.state, NONE))
        self.rejoin(ends)

    def _on_with(self, node: ast.With) -> None:
        """`with suppress(...)` is a `try` whose handler does nothing."""
        match node.items:
            case [ast.withitem(ast.Call(manager, kinds, []), None)] if (
                getattr(self.evaluate(manager), "value", None) is suppress
            ):
                handler = ast.ExceptHandler(Evaluated(self.evaluate(ast.Tuple(kinds))), None, [])
                self._on_try(ast.Try(node.body, [handler], [], []))
            case _:
                raise not_covered(node)

    def _enter_handler(self, handler: ast.ExceptHandler, raising: list[State]) -> None:
        never = self.graph.add(pl.lit(False))
        self.rejoin([(state.fork(never), NONE) for state in raising])
        self.state.live = never
        self.evaluate(handler.type)
        if handler.name:
            self.state.names[self.frame, handler.name] = Cells(
                {Pooled: pl.lit(None, pl.get_index_type())}
            )

    def _on_assert(self, node: ast.Assert) -> None:
        def refuse() -> None:
            self.evaluate(node.msg)
            self.fail()

        if __debug__:
            self.branch(self.test(node.test), lambda: None, refuse)

    def _on_raise(self, node: ast.Raise) -> None:
        if node.exc is None:
            self.fail()
        call = node.exc if isinstance(node.exc, ast.Call) else ast.Call(node.exc, [], [])
        kind = self.evaluate(call.func)
        if not (isinstance(kind, Known) and _is_plain_exception(kind.value)):
            raise Untranslatable("raises an exception that has code of its own")
        self.raised.add(kind.value)
        arguments, keywords = self.arguments(call)
        if arguments:
            arguments[0] = self.message(arguments[0])
        self.evaluate(node.cause)
        self.throw(kind.value, arguments, keywords)

    def throw(self, kind: type[Exception], arguments: list[Value], keywords: Keywords) -> None:
        """Raise an exception for the live rows."""
        self.fail()


def _imported(module: str) -> Any:
    if can_import(module):
        with suppress(ImportError):
            return importlib.import_module(module)
    raise Untranslatable(f"imports {module}")


def is_generator(function: FunctionType) -> bool:
    """Whether `function` yields."""
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


def is_async(function: FunctionType) -> bool:
    """Whether `function` is written with `async def`."""
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def _is_plain_exception(kind: object) -> bool:
    if not (isinstance(kind, type) and issubclass(kind, Exception)):
        return False
    own = (
        base
        for base in kind.__mro__
        if not any(getattr(home, base.__name__, None) is base for home in (builtins, errors))
    )
    return not any(
        hasattr(member, "__get__") and name != "__weakref__"
        for handled in own
        for name, member in vars(handled).items()
    )
