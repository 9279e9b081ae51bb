"""Makes a function of a piece of a step, whose parameters are only the values that vary by row."""

from __future__ import annotations

import ast
import copy
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import FunctionType
from typing import Any

from clearwell.translator.effects import CHANGES_OTHERS, Effects
from clearwell.translator.expressions import Expressions, not_covered
from clearwell.translator.graph import Condition
from clearwell.translator.scopes import Code
from clearwell.translator.values import (
    Cells,
    Either,
    Items,
    Known,
    Ref,
    Untranslatable,
    Value,
    can_change,
)

PREFIX = "_clearwell_"
"""Of the variables that are not the user's."""
RESULT = f"{PREFIX}result"
_CONTAINERS: tuple[type, ...] = (
    tuple,
    list,
    dict,
    type({}.keys()),
    type({}.values()),
    type({}.items()),
)


class Fragment:
    """Some statements that have no effects but on their variables, and on keys of the row.

    Its function gives the value of each of `variables`, and then for each of `keys` whether it was
    set, and its value. A single output stands alone, and several are a tuple.

    Args:
        reader: It stands just before the statements.
        effects: A fresh check of effects.
        body: The statements.
        given: Variables that stand for what has been worked out as columns.
        needed: The variables that later code may read.
        is_last_use: Whether the step's lists and dicts change no more, so the result may hold them.
    """

    def __init__(
        self,
        reader: Expressions,
        effects: Effects,
        body: Sequence[ast.stmt],
        given: Mapping[str, Value],
        needed: Collection[str],
        *,
        is_last_use: bool = False,
    ) -> None:
        self._reader, self.effects = reader, effects
        self._code = Code(body)
        self._lines: list[str] = []
        self._constants: dict[str, Any] = {}
        self._containers: dict[int, str] = {}
        self.arguments: list[Cells] = []
        self.assigned = self._code.assigned
        self.variables = sorted(self.assigned.intersection(needed))
        self.keys: list[tuple[str, Ref, str]] = []
        """Each variable that holds a dict, that dict, and a key that the statements may set."""
        self._refuse_jumps()
        self._take_inputs(body, given)
        effects.refuse_changes()
        self._tree = self._definition(body, is_last_use)

    def _refuse_jumps(self) -> None:
        for node in self._code.parents.keys() - self._code.in_inner_function:
            if isinstance(node, ast.Return | ast.Yield | ast.YieldFrom):
                raise not_covered(node)
        if any(
            getattr(node, "name", None) in self.variables for node in self._code.in_inner_function
        ):
            raise Untranslatable("has an inner function that uses the step's variables")

    def _take_inputs(self, body: Sequence[ast.stmt], given: Mapping[str, Value]) -> None:
        uses = defaultdict(list)
        for use in self._code.variables:
            uses[use.id].append(use)
        frame, state = self._reader.frame, self._reader.state
        constants, borrowed, by_key = {}, set(), {}
        for name in uses:
            if name in self.assigned:
                value = None if _is_set_first(name, body) else state.names.get((frame, name))
            else:
                value = given.get(name) or frame.find(name, state)
            if value is None:
                continue
            if isinstance(value, Known) and name not in self.assigned:
                constants[name] = self._constants[name] = self._in_order(value.value)
            elif name not in self.assigned and (keys := self._keys_used(value, uses[name])):
                by_key[name] = value, keys
            else:
                self._lines.append(f"{name} = {self._rebuilt(value)}")
                if can_change(value):
                    borrowed.add(name)
        for name, (value, keys) in by_key.items():
            assert isinstance(value, Ref)
            self._take_keys(name, value, keys)
        self.effects.check(self._code, frame.tree, constants, borrowed)

    def _keys_used(self, value: Value, uses: list[ast.Name]) -> list[tuple[str, str]] | None:
        """List how a dict is used, if that is only to `read` and `set` constant keys."""
        if not self._reader.record(value, dict):
            return None
        found, parents = [], self._code.parents
        for use in uses:
            parent = parents[use]
            outer = parent and parents[parent]
            match parent, outer:
                case ast.Subscript(holder, key, ast.Store()), _ if holder is use:
                    accesses = ["set", "read"] if isinstance(outer, ast.AugAssign) else ["set"]
                case ast.Subscript(holder, key, ast.Load()), _ if holder is use:
                    accesses = ["read"]
                case ast.Compare(key, [ast.In() | ast.NotIn()], [holder]), _ if holder is use:
                    accesses = ["read"]
                case ast.Attribute(_, "get"), ast.Call(method, [key, *_]) if method is parent:
                    accesses = ["read"]
                case _:
                    return None
            if (text := self._constant_text(key)) is None:
                return None
            found += [(access, text) for access in accesses]
        return found

    def _constant_text(self, node: ast.expr) -> str | None:
        """Give the text that `node` is in every row, as the variable of a loop over names is."""
        value = node.value if isinstance(node, ast.Constant) else None
        is_input = node in self._code.variables and getattr(node, "id", "") not in self.assigned
        if isinstance(node, ast.Name) and is_input:
            found = self._reader.frame.local(node.id, self._reader.state)
            value = found.value if isinstance(found, Known) else None
        return value if isinstance(value, str) else None

    def _take_keys(self, name: str, ref: Ref, uses: list[tuple[str, str]]) -> None:
        """Stand in for a dict with one that has only the keys that are read."""
        stored = list(dict.fromkeys(key for access, key in uses if access == "set"))
        aliased = ref.address in self._containers
        if aliased and (stored or any(other == ref for _, other, _ in self.keys)):
            raise Untranslatable(CHANGES_OTHERS)
        self._lines.append(
            f"{name} = {self._display(ref, {k for how, k in uses if how == 'read'})}"
        )
        self._containers.setdefault(ref.address, name)
        self.keys += [(name, ref, self._reader.key(Known(key))) for key in stored]

    def _rebuilt(self, value: Value) -> str:
        """Write code that makes `value` as Python would have it, from the parameters."""
        self._reader.spend()
        match value:
            case Known(constant):
                self.effects.constant(constant)
                self._constants[name := f"{PREFIX}k{len(self._constants)}"] = self._in_order(
                    constant
                )
                return name
            case Cells():
                self.effects.reaches_shared |= can_change(value)
                if value not in self.arguments:
                    self.arguments.append(value)
                return f"{PREFIX}a{self.arguments.index(value)}"
            case Items(members, ()):
                return f"({''.join(self._rebuilt(member) + ', ' for member in members)})"
            case Ref(address):
                self.effects.reaches_shared = True  # a change to the copy would be lost
                if address not in self._containers:
                    self._lines.append(f"{PREFIX}c{address} = {self._display(value)}")
                    self._containers[address] = f"{PREFIX}c{address}"
                return self._containers[address]
            case Either(where, yes, no):
                return f"({self._rebuilt(yes)} if {self._flag(where)} else {self._rebuilt(no)})"
        raise Untranslatable("hands on a named tuple")

    def _display(self, ref: Ref, keys: Collection[str] | None = None) -> str:
        is_dict = self._reader.is_dict(ref)
        members = []
        for entry in self._reader.entries(ref):
            if keys is None or entry.key in keys:
                value = self._rebuilt(entry.value)
                member = f"{entry.key!r}: {value}" if is_dict else value
                if entry.present is not True:
                    optional = "**({{{}}} if {} else {{}})" if is_dict else "*([{}] if {} else [])"
                    member = optional.format(member, self._flag(entry.present))
                members.append(member)
        return ("{{{}}}" if is_dict else "[{}]").format(", ".join(members))

    def _flag(self, where: Condition) -> str:
        return self._rebuilt(self._reader.flag(where))

    def _in_order(self, constant: Any) -> Any:
        if id(constant) in self._reader.own_sets:
            raise Untranslatable("uses a set, whose order is not fixed")
        return constant

    def _definition(self, body: Sequence[ast.stmt], is_last_use: bool) -> ast.Module:
        outputs = list(self.variables)
        new_keys = defaultdict(list)
        for name, ref, key in self.keys:
            outputs += [f"{key!r} in {name}", f"{name}.get({key!r})"]
            if self._reader.state.heap[ref.address].has.get(key) is not True:
                new_keys[name].append(key)
        result = f"({', '.join(outputs)})"
        if (
            lent := [name for name in self._containers.values() if PREFIX in name]
        ) and not is_last_use:
            result = f"{PREFIX}apart({result}, {', '.join(lent)})"
        checks = [
            f"{PREFIX}ordered({name}, {keys!r})" for name, keys in new_keys.items() if keys[1:]
        ]
        parameters = ", ".join(f"{PREFIX}a{at}" for at in range(len(self.arguments)))
        lines = [f"def fragment({parameters}):", *self._lines, *checks, f"return {result}"]
        tree: Any = ast.parse("\n    ".join(lines))
        body = copy.deepcopy(body)
        for node in (node for statement in body for node in ast.walk(statement)):
            if isinstance(node, ast.Try | ast.TryStar) and node.handlers:
                # A variable that was not handed over is no error of the user's, to be handled.
                unset = ast.Name(f"{PREFIX}unset", ast.Load())
                node.handlers.insert(0, ast.ExceptHandler(unset, None, [ast.Raise()]))
        tree.body[0].body[len(self._lines) : len(self._lines)] = body
        return ast.fix_missing_locations(tree)  # type: ignore[no-any-return]

    @property
    def identity(self) -> tuple[object, ...]:
        """What is equal for two fragments that do the same, for as long as their functions live."""
        constants = self._constants.values()
        return ast.dump(self._tree), *(
            repr(value) if type(value) in (str, int) else id(value) for value in constants
        )

    def compile(self) -> FunctionType:
        """Make the function."""
        try:
            code = compile(self._tree, "<part of a step>", "exec", dont_inherit=True)
        except SyntaxError:
            raise Untranslatable("leaves a loop that is not part of it") from None
        helpers = {"apart": _apart, "ordered": _ordered, "unset": NameError}
        namespace = self._constants | {PREFIX + name: value for name, value in helpers.items()}
        made: dict[str, FunctionType] = {}
        exec(code, namespace, made)
        return made["fragment"]


def _is_set_first(name: str, body: Sequence[ast.stmt]) -> bool:
    """Tell whether the first statement that names a variable is sure to replace its value."""
    for statement in body:
        if uses := [use for use in Code([statement]).variables if use.id == name]:
            return isinstance(statement, ast.Assign) and uses == statement.targets
    return False


def _apart(result: Any, *lent: Any) -> Any:
    """Refuse a result that holds a copy of a list or dict that the step may go on to change."""
    if isinstance(result, _CONTAINERS) and {*map(id, lent)} & {*map(id, _containers_in(result))}:
        raise LookupError
    return result


def _containers_in(value: Any) -> Iterator[Any]:
    yield value
    if hasattr(value, "mapping"):  # a view, which would have to follow its dict
        raise LookupError
    for member in value.values() if isinstance(value, dict) else value:
        if isinstance(member, _CONTAINERS):
            yield from _containers_in(member)


def _ordered(row: dict[str, Any], keys: list[str]) -> None:
    """Refuse a row whose new keys have come in another order than that of the source."""
    if [key for key in row if key in keys] != [key for key in keys if key in row]:
        raise LookupError
