"""Finds things in an API's answer: its records, or the error that it has in their place."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from clearwell.connectors import Advice, DefinitionError, SourceError
from clearwell.connectors.remote import notices
from clearwell.connectors.remote.record_keys import USUAL_KEYS
from clearwell.tables import repeated_keys
from clearwell.tables.values import value_text

ABSENT: Any = object()

_PLAIN_PATH = re.compile(r"[\w@$-]+(\.[\w@$-]+)*")
_DEPTH = 3


def checked_path(option: str, path: Any) -> str | None:
    """Check a path that a user gave: keys with dots between them, or any JMESPath expression."""
    path = getattr(path, "expression", path)  # as `jmespath.compile` gives it
    if path is None or (isinstance(path, str) and (path == "." or _PLAIN_PATH.fullmatch(path))):
        return path
    import jmespath

    try:
        jmespath.compile(path)
    except (jmespath.exceptions.JMESPathError, TypeError):
        raise DefinitionError(
            f"{option} cannot be {path!r}. Give a path such as 'data.items', or JMESPath."
        ) from None
    return str(path)


def find(document: Any, path: str) -> Any:
    """Find the value at `path`, or `ABSENT`."""
    if path in (".", "@", "$"):
        return document
    if not _PLAIN_PATH.fullmatch(path):
        import jmespath

        found = jmespath.search(path, document)
        return ABSENT if found is None else found
    while isinstance(document, dict):
        if path in document:  # a key may have a dot of its own, as `@odata.nextLink` does
            return document[path]
        key, _, path = path.partition(".")
        document = document.get(key)
    return ABSENT


def likely_path(document: Any, label: str) -> str:
    """Find the path of the records, if that is beyond doubt."""
    if not isinstance(document, dict):
        return "."
    lists = [
        path
        for path, value in _members(document)
        if isinstance(value, list) and all(isinstance(record, dict) for record in value[:1])
        if "links" not in path.rpartition(".")[2] or len(document) == 1
    ]
    usual = [path for path in lists if path.rpartition(".")[2] in USUAL_KEYS]
    filled = [path for path in lists if find(document, path)]
    if len(usual) == 1 and filled in ([], usual):
        return usual[0]
    _refuse_complaint(document, label)
    if len(lists) == 1 == len(document):
        return lists[0]
    advice = [Advice("If they are in this array", {"records": path}) for path in filled or lists]
    raise SourceError(
        f"{label} gave one JSON object, not an array of records.",
        code="records_unknown",
        advice=[*advice[:9], Advice("To read it all as one row", {"records": "."})],
    )


def records_in(document: Any, path: str, label: str) -> list[Any]:
    """Find the page's records. Their absence is never taken for the end, as it may be a failure."""
    found = None if document in (None, {}) else find(document, path)
    if found is ABSENT or not found or (found is document and notices.is_bare(document)):
        _refuse_complaint(document, label)
    elif found is not document and _has_gaps(document) and not path.startswith("errors"):
        raise SourceError(f"{label} gave errors beside its records: {notices.in_json(document)}")
    if isinstance(found, list | None):
        return found or []
    if isinstance(found, dict):
        return [found]
    keys = [key for key, _ in _members(document)][:20] if isinstance(document, dict) else []
    raise SourceError(
        f"{label} has no records at {path!r}. "
        + (f"It has {', '.join(keys)}." if keys else f"It gave {str(value_text(document))[:80]}.")
    )


def refuse_repeats_around(records: list[Any], document: Any, label: str) -> None:
    """A key with two values is a row error in a record. Elsewhere it puts the page in doubt."""
    if not (found := repeated_keys.first_in(document)):
        return
    inside = {id(value) for record in records for _, value in [("", record), *_members(record)]}
    around = [
        value
        for _, value in [("", document), *_members(document)]
        if isinstance(value, repeated_keys.Repeating) and value.is_own and id(value) not in inside
    ]
    if around or not repeated_keys.first_in(records):
        raise SourceError(
            f"{label} has two values for {(around or [found])[0].key!r}, so its records are in "
            "doubt. Have the API give one."
        )


def _members(document: Any, depth: int = _DEPTH) -> Iterator[tuple[str, Any]]:
    for key, value in document.items() if isinstance(document, dict) else ():
        yield key, value
        if depth > 1:
            yield from ((f"{key}.{path}", inner) for path, inner in _members(value, depth - 1))


def _refuse_complaint(document: Any, label: str) -> None:
    if words := notices.in_json(document):
        raise SourceError(f"{label} gave an error in place of records: {words}")


def _has_gaps(document: Any) -> bool:
    """GraphQL answers with what it could get, and lists what it could not."""
    errors = document.get("errors") if isinstance(document, dict) and "data" in document else None
    return isinstance(errors, list) and any(
        isinstance(error, dict) and "message" in error for error in errors
    )
