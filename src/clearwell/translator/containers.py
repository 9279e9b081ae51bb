"""Reading and changing dicts, lists and tuples, and looking values up in constant ones."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import polars as pl

from clearwell.tables.identity import IDENTITY
from clearwell.tables.names import usable
from clearwell.translator.graph import Condition
from clearwell.translator.machine import Action, Member
from clearwell.translator.operators import Operators
from clearwell.translator.state import Record, choose, members
from clearwell.translator.values import (
    DTYPES,
    Cells,
    Items,
    Kind,
    Known,
    Ref,
    Untranslatable,
    Value,
    cells_of,
    held,
    is_plain,
    kind_name,
    kind_of,
)

COLLECTIONS = (tuple, list, set, frozenset, dict)
_END = 2**62
_MOST_WORDS = 6
_KEYS_IN_A_STEP = 50
_LARGE_TABLE = 100_000
"""A step may make a few look-ups in tables of any size."""


class Containers(Operators):
    """Operations on values that hold others."""

    def key(self, key: Value) -> str:
        """`key` as the name of a column."""
        if not isinstance(key, Known) or type(key.value) is not str or key.value in IDENTITY:
            raise Untranslatable("uses a key that is not constant text")
        if usable(key.value) != key.value:
            raise Untranslatable(f"uses {key.value!r}, which no column can be called")
        return key.value

    def frozen(self, value: Value) -> Value:
        """A dict or list that the function made, as a constant, if it is the same in every row."""
        if not isinstance(value, Ref):
            return value
        entries = self.entries(value)
        known = {
            entry.key: entry.value.value
            for entry in entries
            if entry.present is True and isinstance(entry.value, Known)
        }
        if len(known) < len(entries):
            return value
        return Known(known if self.record(value, dict) else list(known.values()))

    def contents(self, value: Value) -> list[Member]:
        """What a loop over `value` meets. For a dict, that is each entry's `key`."""
        if isinstance(value, Ref):
            return self.entries(value)
        if isinstance(value, Items):
            return [Member(True, None, member) for member in value.values]
        if isinstance(value, Known) and type(value.value) is dict:
            return [Member(True, key, Known(member)) for key, member in value.value.items()]
        if isinstance(value, Known) and type(value.value) in (*COLLECTIONS, str):
            return [Member(True, None, Known(member)) for member in value.value]
        if isinstance(value, Cells) and set(value.parts) == {list}:
            return self._words(value)
        raise Untranslatable("loops over something that is not a constant list")

    def _words(self, words: Cells) -> list[Member]:
        """The first pieces of a text that was split. A row that has more goes to Python."""
        self.open_ended = True
        pieces = words.parts[list].list
        count = self.graph.add(pieces.len())
        self.doubt_guard(self.graph.add((count > _MOST_WORDS).fill_null(True)))
        return [
            Member(
                self.where(count > at),
                None,
                Cells({str: self.graph.add(pieces.get(at, null_on_oob=True))}),
            )
            for at in range(_MOST_WORDS)
        ]

    def _member(self, ref: Ref, at: int) -> Value:
        """`ref[at]` of a list whose length differs from row to row."""
        entries, wanted = self.entries(ref)[:: -1 if at < 0 else 1], ~at if at < 0 else at
        places = self._counts(entries)
        self.doubt(self.truth(self.apply("le", places[-1], Known(wanted))))
        found = entries[-1].value
        for entry, place in reversed(list(zip(entries[:-1], places, strict=False))):
            is_it = self.graph.all(entry.present, self.equal(place, Known(wanted)))
            found = choose(self.graph, is_it, entry.value, found)
        return found

    def _counts(self, entries: list[Member]) -> list[Value]:
        """How many members a row has before each of `entries`, and then in all."""
        counts: list[Value] = [Known(0)]
        for entry in entries:
            counts.append(self.apply("add", counts[-1], self.flag(entry.present)))
        return counts

    def is_dict(self, value: Value) -> bool:
        """Whether `value` is a dict, constant or not."""
        if isinstance(value, Known):
            return type(value.value) is dict
        return self.record(value, dict) is not None

    def sequence(self, value: Value) -> Sequence[Value] | None:
        """The members of a tuple or list that has the same length in every row."""
        record = self.record(value, list)
        if record and record.regular:
            return [record.values[key] for key, _ in record.slots.values()]
        if isinstance(value, Known) and type(value.value) is list:
            return list(map(Known, value.value))
        return members(value)

    def size(self, value: Value) -> Value:
        """`len(value)`."""
        if not isinstance(value, Ref | Items):
            return self.apply("len", value)
        return self._counts(self.contents(value))[-1]

    def unpack(self, value: Value, count: int) -> Sequence[Value]:
        """The members of `value`, of which there must be `count`."""
        items = self.sequence(value)
        if items is None:
            if isinstance(value, Cells) or self.record(value, list) or self.is_none(value) is True:
                self.doubt(self.graph.negate(self.equal(self.size(value), Known(count))))
                return [self.item(value, Known(at)) for at in range(count)]
            raise Untranslatable("unpacks something that is not a tuple or a list")
        if len(items) != count:
            self.fail()
        return items

    def unpack_around(self, value: Value, before: int, after: int) -> list[Value]:
        """The members of split text, with a list of all but the first and the last few."""
        if not (isinstance(value, Cells) and set(value.parts) == {list}):
            raise Untranslatable("uses `*` on something other than split text")
        self.doubt(self.truth(self.apply("lt", self.size(value), Known(before + after))))
        members = [self.item(value, Known(at)) for at in (*range(before), *range(-after, 0))]
        members.insert(before, self.slice(value, Known(before), Known(-after or None)))
        return members

    def item(self, holder: Value, key: Value) -> Value:
        """`holder[key]`."""
        if self.is_dict(holder):
            return self.get(holder, key, self.fail)
        items = self.sequence(holder)
        if items is None:
            if isinstance(holder, Ref) and isinstance(key, Known) and type(key.value) is int:
                return self._member(holder, key.value)
            return self.apply("getitem", holder, key)
        if isinstance(key, Known):
            at = self.apply("getitem", Known(tuple(range(len(items)))), key)
            if isinstance(at, Known) and isinstance(at.value, int):
                return items[at.value]
        constant = self.frozen(holder)
        if not isinstance(constant, Known) or not set(cells_of(key).parts) <= {int, bool}:
            raise Untranslatable("picks from a list by a position that is not constant")
        places = range(-len(items), len(items))
        return self.get(Known({at: constant.value[at] for at in places}), key, self.fail)

    def slice(self, holder: Value, start: Value, stop: Value) -> Value:
        """`holder[start:stop]`."""
        start = Known(0) if self.is_none(start) is True else start
        stop = Known(_END) if self.is_none(stop) is True else stop
        return self.apply("slice", holder, start, stop, real=lambda whole, a, b: whole[a:b])

    def get(self, holder: Value, key: Value, otherwise: Action) -> Value:
        """`holder[key]` of a dict, or `otherwise` where it has no such key."""
        record = self.record(holder, dict)
        if record and isinstance(key, Known):
            name = self.key(key)
            return self.branch(record.has.get(name, False), lambda: record.values[name], otherwise)
        table = self._table(holder)
        if isinstance(key, Known) and is_plain(key.value) and key.value.__hash__:
            return self.branch(key.value in table, lambda: Known(table[key.value]), otherwise)
        place = self._place(key, list(table))
        found = self.graph.add(place.is_not_null())
        return self.branch(found, lambda: self._gathered(list(table.values()), place), otherwise)

    def remove(self, holder: Value, key: Value, otherwise: Action) -> Value:
        """`holder.pop(key)`, or `otherwise` where it has no such key."""
        ref = self.changeable(holder, dict)
        value = self.get(ref, Known(self.key(key)), otherwise)
        self.state.heap[ref.address] = self.state.heap[ref.address].without(self.key(key))
        return value

    def changeable(self, holder: Value, kind: type) -> Ref:
        """`holder`, if it is the function's own dict or list, as `kind` says."""
        if not (isinstance(holder, Ref) and self.record(holder, kind)):
            raise Untranslatable("changes something other than the row")
        return holder

    def update(self, target: Ref, source: Value) -> None:
        """`target.update(source)`."""
        if not self.is_dict(source):
            raise Untranslatable("merges something that is not a dict")
        for entry in self.contents(source):
            self.spend()
            key = self.key(Known(entry.key))
            self.branch(entry.present, functools.partial(self.store, target, key, entry.value))

    def copy(self, *sources: Value) -> Ref:
        """A new dict of all that the dicts `sources` hold."""
        first = self.record(sources[0], dict) if sources else None
        ref = self.allocate(first or Record(dict))
        for source in sources[1 if first else 0 :]:
            self.update(ref, source)
        return ref

    def contains(self, holder: Value, needle: Value) -> Condition:
        """Where `needle in holder`."""
        if (record := self.record(holder, dict)) and isinstance(needle, Known):
            return record.has.get(self.key(needle), False)
        holder = self.frozen(holder)
        constant = isinstance(holder, Known) and type(holder.value) in COLLECTIONS
        if isinstance(holder, Known) and constant and isinstance(needle, Cells):
            return self.graph.add(self._place(needle, list(holder.value)).is_not_null())
        if isinstance(holder, Ref | Items) or (constant and isinstance(needle, Items)):
            by_key = self.is_dict(holder)
            return self.graph.any(
                *(
                    self.graph.all(
                        member.present,
                        self._same(Known(member.key) if by_key else member.value, needle),
                    )
                    for member in self.contents(holder)
                )
            )
        return self.truth(self.apply("contains", holder, needle))

    def _same(self, one: Value, other: Value) -> Condition:
        """Equality as a container sees it, for which one NaN equals itself."""
        if isinstance(one, Known) and isinstance(other, Known):
            return self.truth(self.apply("contains", Known((one.value,)), other))
        return self.equal(one, other)

    def _table(self, holder: Value) -> dict[Any, Any]:
        table = self.frozen(holder)
        if not (isinstance(table, Known) and is_plain(list(table.value))):
            raise Untranslatable("looks a value up in a dict that is not constant")
        return table.value  # type: ignore[no-any-return]

    def _place(self, needle: Value, keys: list[Any]) -> pl.Expr:
        """The position in `keys` of one that equals `needle`, or null."""
        self.spend(min(len(keys), _LARGE_TABLE) // _KEYS_IN_A_STEP)
        if not is_plain(keys):
            raise Untranslatable("looks a value up among objects")
        cells = cells_of(needle)
        places = [pl.lit(None, pl.Int64)]
        for kind, expr in cells.parts.items():
            if kind is float:
                self.doubt(self.where(expr.is_nan()))
            if equals := _equals(kind, keys):
                old, new = (
                    held(kind, list(equals)),
                    pl.Series(list(equals.values()), dtype=pl.Int64),
                )
                places.append(expr.replace_strict(old, new, default=None, return_dtype=pl.Int64))
        if None in keys:
            places.append(pl.when(self.is_none(cells)).then(pl.lit(keys.index(None), pl.Int64)))
        return self.graph.add(pl.coalesce(places))

    def _gathered(self, values: list[Any], place: pl.Expr) -> Value:
        """`values[place]`."""
        if {type(value) for value in values} == {tuple} and len(set(map(len, values))) == 1:
            columns = zip(*values, strict=True)
            return Items(tuple(self._gathered(list(column), place) for column in columns))
        kinds = [None if value is None else kind_of(value) for value in values]
        parts = {}
        for kind in dict.fromkeys(filter(None, kinds)):
            own = [value if its == kind else None for value, its in zip(values, kinds, strict=True)]
            parts[kind] = self.graph.add(pl.lit(held(kind, own)).gather(place))
        bits = max((value.bit_length() for value in values if isinstance(value, int)), default=0)
        return Cells(parts, None in kinds, bits)


def _equals(kind: Kind, keys: list[Any]) -> dict[Any, int]:
    """The values of `kind` that equal one of `keys`, each with that key's position."""
    if kind not in DTYPES:
        raise Untranslatable(f"looks up a {kind_name(kind)}")
    found: dict[Any, int] = {}
    for at, key in enumerate(keys):
        if kind in (bool, int, float):
            if isinstance(key, int | float | Decimal) and (kind is float or math.isfinite(key)):
                converted = kind(key)
                if converted == key and kind_of(converted):
                    found.setdefault(converted, at)
        elif key is not None and type(key) not in COLLECTIONS and kind_of(key) == kind:
            found.setdefault(key, at)
    return found
