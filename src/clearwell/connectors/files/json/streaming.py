"""Reads a JSON document that is too large to hold, from disk, a record at a time."""

from __future__ import annotations

import re
import secrets
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import InvalidOperation
from itertools import islice
from typing import IO, Any

import msgspec
from msgspec import Raw

from clearwell.common import settings
from clearwell.connectors import SourceError
from clearwell.connectors.files import limits
from clearwell.tables import json

_MOST_MEMBERS = 1000
_OPENING_BYTES = 1 << 16
_LONGEST_GAP = 200
_PAIR_BYTES = len(r"\ud83d\ude00")
_FIRST_KEY = re.compile(rb'\s*\[\s*(\{\s*"[^"]*")')
_ESCAPE = re.compile(rb"\\(?:\\|u(?i:d[89ab]..\\ud[c-f]..|(d[89a-f]..)))")
_NESTING = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_AGAIN = secrets.token_hex()

Events = Iterator[tuple[str, Any]]


class _Members(dict[str, Any]):
    """An object that keeps a repeated key, with `_AGAIN` after it, so that its row is refused."""

    def __setitem__(self, key: str, value: Any) -> None:
        while key in self:
            key += _AGAIN
        self.setdefault(key, value)


def outline(file: IO[bytes], origin: str) -> bytes:
    """Return the document with just the first item of each array, to show where its records are."""
    import ijson

    _refuse_half_pairs(file, origin)
    file.seek(0)
    with _errors(origin):
        events = ijson.basic_parse(file)
        value = _outline(events, *next(events))
        next(events, None)
        return json.dumps(value).encode()


def opening(file: IO[bytes], key: str) -> bytes | None:
    """Return the document up to the `[` of the array under a top-level key, if that comes soon."""
    file.seek(0)
    head = file.read(_OPENING_BYTES)
    if found := re.search(rb'"%s"\s*:\s*\[' % re.escape(key.encode()), head):
        with suppress(ValueError, RecursionError):
            msgspec.json.decode(head[: found.end()] + b"]}", type=dict[str, Raw])
            return head[: found.end()]
    return None


class Records:
    """The items of the array under `keys`, each as its text, a batch at a time.

    Args:
        file: The document.
        keys: The path of the array.
        origin: What messages call the file.
        start: What `opening` gave for the one key, which spares taking an outline first.

    Attributes:
        outline: With `start`, the document's outline, once all the items have been given.
    """

    def __init__(
        self, file: IO[bytes], keys: Sequence[str], origin: str, start: bytes | None = None
    ) -> None:
        self._file, self._keys, self._origin, self._start = file, keys, origin, start
        self.outline: bytes | None = None

    def __iter__(self) -> Iterator[list[bytes]]:
        file, done = self._file, 0
        if self._start or not self._keys:
            done, self.outline = yield from _cut_between_records(
                file, self._start or b"", self._keys
            )
            if self.outline:
                return
        if self._start:
            self.outline = outline(file, self._origin)
        elif not self._keys:  # else its outline was taken, which checks this too
            _refuse_half_pairs(file, self._origin)
        yield from self._by_events(done)

    def _by_events(self, skipped: int) -> Iterator[list[bytes]]:
        import ijson

        self._file.seek(0)
        with _errors(self._origin):
            batch, size = [], 0
            items = ijson.items(self._file, ".".join([*self._keys, "item"]), map_type=_Members)
            for record in islice(items, skipped, None):
                batch.append(json.dumps(record).replace(_AGAIN, "").encode())
                size += len(batch[-1])
                if size >= settings.BATCH_BYTES or len(batch) >= settings.PYTHON_CELLS:
                    yield batch
                    batch, size = [], 0
            if batch:
                yield batch


def _cut_between_records(
    file: IO[bytes], start: bytes, keys: Sequence[str]
) -> Generator[list[bytes], None, tuple[int, bytes | None]]:
    """Yield the items of an array, several times sooner than ijson gives them.

    It cuts where a record seems to start, and is right if what comes before is a whole array. It
    returns how many items it gave and, if it got to the end so, the document without them.
    """
    file.seek(max(len(start) - 1, 0))
    rest, done = file.read(settings.BATCH_BYTES), 0
    if (first := _FIRST_KEY.match(rest)) is None:
        return 0, None
    while len(rest) <= limits.RECORD_BYTES:
        more = file.read(settings.BATCH_BYTES)
        try:
            if not more:
                items, ending = _last_items(start[:-1] + rest, keys)
                yield list(map(bytes, items))
                return done + len(items), ending
            if (cut := _last_start(rest, first[1])) is None:
                rest += more
                continue
            array = rest[:cut].rstrip()[:-1] + b"]"
            items = msgspec.json.decode(array, type=list[Raw])
            array.decode()
        except (ValueError, RecursionError):
            break
        yield list(map(bytes, items))
        rest, done = b"".join((b"[", rest[cut:], more)), done + len(items)
    return done, None


def _last_start(text: bytes, first_key: bytes) -> int | None:
    """Find the last object that starts as the first did, and follows a comma."""
    at = len(text)
    while (at := text.rfind(first_key, 0, at)) > 0:
        if text[max(at - _LONGEST_GAP, 0) : at].rstrip().endswith(b","):
            return at
    return None


def _last_items(document: bytes, keys: Sequence[str]) -> tuple[list[Raw], bytes]:
    document.decode()
    if not keys:
        return msgspec.json.decode(document, type=list[Raw]), b"[]"
    members = msgspec.json.decode(document, type=dict[str, Raw])
    items = msgspec.json.decode(members[keys[0]], type=list[Raw])
    return items, msgspec.json.encode(members | {keys[0]: []})


def _refuse_half_pairs(file: IO[bytes], origin: str) -> None:
    """ijson would read half of a surrogate pair as `?`."""
    file.seek(0)
    rest = b""
    while block := rest + (more := file.read(settings.BATCH_BYTES)):
        end = max(len(block) - _PAIR_BYTES, 0) if more else len(block)
        for found in _ESCAPE.finditer(block):
            if found.start() >= end:
                break
            if found[1]:
                near = block[max(found.start() - 20, 0) : found.end()].decode(errors="ignore")
                raise SourceError(
                    f"{origin} is not valid JSON: it has half of a surrogate pair, near {near!r}. "
                    "Fix it there."
                )
            end = max(end, found.end())
        rest = block[end:]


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
            f"{origin} is not valid JSON: {problem.rstrip('.')}{place}. Fix it there, or pass "
            'format="jsonl" if each line is a record.'
        ) from None


def cut_short(origin: str) -> SourceError:
    """Make the error for a document that stops before its end."""
    return SourceError(f"{origin} is cut short: its JSON ends too soon. Fetch it again.")
