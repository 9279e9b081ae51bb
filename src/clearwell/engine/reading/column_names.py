"""Tells a source whether a word is the name of a column, as far as the pipeline knows."""

from __future__ import annotations

import re
from functools import cached_property

from clearwell.engine.attempt import Attempt
from clearwell.engine.sessions import target_types
from clearwell.model.plan import Plan, SourceNode
from clearwell.tables.names import fold
from clearwell.user_code.fingerprint import texts_in

_QUOTED_OR_WORD = re.compile(r"""(?<=")[^"]+(?=")|(?<=')[^']+(?=')|\w+""")


class KnownColumnNames:
    """The names in a pipeline's phases, keys and cursor, and the columns that its targets have."""

    def __init__(self, attempt: Attempt, node: SourceNode) -> None:
        self._attempt, self._node = attempt, node

    def include_any(self, names: list[str]) -> bool:
        """Tell whether one of these names is known."""
        if not self._in_definition.isdisjoint(map(fold, names)):
            return True
        return bool(target_types(self._attempt, self._node.name, names))

    @cached_property
    def _in_definition(self) -> set[str]:
        return names_in_definition(self._attempt.plan, self._node)


def names_in_definition(plan: Plan, source: SourceNode) -> set[str]:
    """Collect the folded names in a pipeline's phases and keys, and in a source's cursor."""
    cursor = source.source.incremental
    texts = {str(cursor.column or ""), *cursor.key}
    for node in plan.targets:
        texts.update(node.target.key, node.target.replace_by)
    for phase in plan.phases:
        texts.update(name for column in phase.columns for name in (column.name, *column.rename))
        texts.update(texts_in(phase.steps))
    # A query or a serialized expression has its names inside a longer text.
    parts = {part for text in texts for part in _QUOTED_OR_WORD.findall(text)}
    return set(map(fold, texts | parts)) - {""}
