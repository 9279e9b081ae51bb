"""Reads comprehensions, and the things that a loop can run over. Each loop is unrolled."""

from __future__ import annotations

import ast
import builtins
import copy
import functools
from abc import abstractmethod
from collections.abc import Callable

from clearwell.translator.expressions import Evaluated, Expressions, view_of
from clearwell.translator.limits import TOO_LONG
from clearwell.translator.machine import Member
from clearwell.translator.names import Frame
from clearwell.translator.state import Record
from clearwell.translator.values import Items, Known, Ref, Untranslatable, Value

Body = Callable[[Value], Value | None]

_MOST_ITEMS = 2000


class Loops(Expressions):
    """A loop is covered only if the most that it can meet is known beforehand."""

    loops_over_keys = 0
    """How many loops over the row, or over another dict of the step's own, are open."""

    @abstractmethod
    def iterable(self, node: ast.expr) -> Value:
        """The value of `node`, where it is only to be looped over."""

    def _on_listcomp(self, node: ast.ListComp) -> Value:
        return self.collect(ast.GeneratorExp(node.elt, node.generators))

    def _on_dictcomp(self, node: ast.DictComp) -> Value:
        ref = self.allocate(Record(dict))

        def store(pair: Value) -> None:
            key, value = self.unpack(pair, 2)
            self.store(ref, self.key(key), value)

        self.for_each(ast.GeneratorExp(ast.Tuple([node.key, node.value]), node.generators), store)
        return ref

    def collect(self, node: ast.expr) -> Ref:
        ref = self.allocate(Record(list))
        self.for_each(node, functools.partial(self.append, ref))
        return ref

    def as_generator(self, node: ast.expr) -> ast.expr:
        """A call of `map` or `filter` as the generator that it stands for. Any other as it is."""
        match node:
            case ast.Call(
                ast.Name("map" | "filter" as name) as callee,
                [ast.Name() | ast.Attribute() | ast.Constant(None) as function, source],
                [],
            ) if getattr(self.evaluate(callee), "value", None) is getattr(builtins, name):
                member = ast.Name("a member")
                result = ast.Call(Evaluated(self.evaluate(function)), [member], [])
                tests: list[ast.expr] = [member if isinstance(function, ast.Constant) else result]
                loop = ast.comprehension(member, source, tests if name == "filter" else [], 0)
                return ast.GeneratorExp(result if name == "map" else member, [loop])
        return node

    def for_each(self, node: ast.expr, body: Body) -> None:
        """Do `body` for each value that a loop over `node` meets."""
        node = self.as_generator(node)
        if isinstance(node, ast.GeneratorExp):
            frame = Frame(self.frame.function, self.frame.tree, self.frame)
            self._generate(node, node.generators, frame, body)
        elif view := view_of(node):
            holder = self.evaluate(view.value)
            if not self.is_dict(holder):
                raise Untranslatable(f"calls .{view.attr}() on something that is not a dict")
            self.for_each_member(holder, body, view.attr)
        else:
            self.for_each_member(self.iterable(node), body)

    def for_each_member(self, holder: Value, body: Body, view: str = "keys") -> None:
        """Do `body` for each member of `holder`, or of this `view` of a dict."""
        if isinstance(holder, Known) and self._has_no_order(holder.value):
            raise Untranslatable("loops over a set, whose order is not fixed")
        entries, is_dict = self.contents(holder), self.is_dict(holder)
        if len(entries) > _MOST_ITEMS:
            raise Untranslatable(TOO_LONG)
        start = self.state.heap[holder.address] if isinstance(holder, Ref) else None
        is_own_dict = is_dict and isinstance(holder, Ref)

        def member(entry: Member) -> Value | None:
            value = entry.value
            if isinstance(holder, Ref):
                value = self.state.heap[holder.address].values[entry.key]
            key = Known(entry.key)
            views = {"keys": key, "values": value, "items": Items((key, value))}
            self.loops_over_keys += is_own_dict
            try:
                return body(views[view] if is_dict else value)
            finally:
                self.loops_over_keys -= is_own_dict

        for entry in entries:
            self.spend()
            self.branch(entry.present, functools.partial(member, entry))
            if (
                start
                and isinstance(holder, Ref)
                and not start.same_keys(self.state.heap[holder.address])
            ):
                raise Untranslatable("adds to or removes from what it is looping over")

    def _has_no_order(self, value: object) -> bool:
        """Whether it is a set that Python may meet in another order, as in a worker's own copy."""
        if not isinstance(value, set | frozenset):
            return False
        return id(value) in self.own_sets or list(value) != list(copy.copy(value))

    def _generate(
        self, node: ast.GeneratorExp, loops: list[ast.comprehension], frame: Frame, body: Body
    ) -> None:
        loop, *inner = loops
        outer = frame.parent or frame

        def onwards() -> None:
            if inner:
                self._generate(node, inner, frame, body)
                return
            value = self.evaluate(node.elt)
            with self.inside(outer):
                body(value)

        def member(value: Value) -> None:
            with self.inside(frame):
                self.assign(loop.target, value)
                wanted = self.test(ast.BoolOp(ast.And(), loop.ifs)) if loop.ifs else True
                self.branch(wanted, onwards)

        self.for_each(loop.iter, member)
