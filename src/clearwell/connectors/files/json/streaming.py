"""Reads a JSON document that is too large to hold, from disk, a record at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import InvalidOperation
from itertools import islice
from typing import IO, Any

from clearwell import settings
from clearwell.connectors.files import limits
from clearwell.errors import SourceError
from clearwell.tables import json

_MOST_MEMBERS = 1000
_NESTING = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}

Events = Iterator[tuple[str, Any]]


def outline(file: IO[bytes], origin: str) -> bytes:
    """The document with just the first item of each array, which shows where its records are."""
    import ijson

    file.seek(0)
    with _errors(origin):
        events = ijson.basic_parse(file)
        value = _outline(events, *next(events))
        next(events, None)
        return json.dumps(value).encode()


def records(file: IO[bytes], keys: Sequence[str], origin: str) -> Iterator[list[bytes]]:
    """The items of the array under `keys`, each as its text, a batch at a time."""
    import ijson

    file.seek(0)
    with _errors(origin):
        batch, size = [], 0
        for record in ijson.items(file, ".".join([*keys, "item"])):
            batch.append(json.dumps(record).encode())
            size += len(batch[-1])
            if size >= settings.BATCH_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch


def _outline(events: Events, event: str, value: Any) -> Any:
    if event == "start_map":
        members: dict[str, Any] = {}
        for event, key in islice(events, _MOST_MEMBERS):
            if event == "end_map":
                return members
            members[key] = _outline(events, *next(events))
        _skip_rest(events)
        return members
    if event == "start_array":
        if (first := next(events))[0] == "end_array":
            return []
        value = [_outline(events, *first)]
        _skip_rest(events)
    return value


def _skip_rest(events: Events) -> None:
    depth = 1
    for event, _ in events:
        if event in _NESTING and not (depth := depth + _NESTING[event]):
            return


@contextmanager
def _errors(origin: str) -> Iterator[None]:
    import ijson

    try:
        yield
    except RecursionError:
        raise limits.too_deep(origin) from None
    except (ijson.JSONError, InvalidOperation, ValueError) as error:
        if "premature EOF" in str(error):
            raise cut_short(origin) from None
        if "UTF8" in str(error):
            raise SourceError(
                f'{origin} is not UTF-8. Say what it is, as in encoding="cp1252".'
            ) from None
        said = error.args[0] if isinstance(error, ijson.JSONError) else "a value cannot be read"
        problem, _, near = (
            said if isinstance(said, str) else said.decode(errors="replace")
        ).partition("\n")
        place = f", near {near.splitlines()[0].strip()!r}" if near else ""
        raise SourceError(
            f"{origin} is not valid JSON: {problem.rstrip('.')}{place}. Mend it there, or pass "
            'format="jsonl" if each line is a record.'
        ) from None


def cut_short(origin: str) -> SourceError:
    """The error for a document that stops before its end."""
    return SourceError(f"{origin} is cut short: its JSON ends too soon. Fetch it again.")
