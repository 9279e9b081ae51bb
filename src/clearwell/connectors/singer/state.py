"""A tap has one state, and each table's receipt keeps the part of it that its stream needs.

So a stream that is new, or whose table was emptied, starts afresh while the others go on.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

import msgspec
import xxhash

from clearwell.common.errors import StoreError
from clearwell.common.redaction import SHORTEST_SECRET, conceal_named, redact_by_form
from clearwell.common.secret_names import names_secret
from clearwell.connectors import Advice, Secrets, SourceError
from clearwell.connectors.singer.catalog import Stream
from clearwell.connectors.singer.tap import Tap
from clearwell.tables import json

_OF_THE_READING = ("_sdc_extracted_at", "_sdc_received_at", "_sdc_batched_at", "_sdc_sequence")
_Rank = tuple[bool, Any]

_MOST_RECENT = 10_000
_HASH_LENGTH = 16
_FROM_THE_START = Advice("To load every stream from its start", {"full_refresh": True}, "run")
_ENCRYPTED = "$encrypted"
_MARK = re.compile(r"\$\{config:[^}]*\}")
_POSITION_OR_NAME = re.compile(
    r"[\d\W_TZ]*|(?:[A-Z]?[a-z]{2,14}+(?![a-z])|[A-Z]{2,14}+(?![a-z])|[_.-])+"
)
"""A number, a date or time, or words such as `updated_at` and `LastModifiedDate`."""
_SHORTEST_SECRET = 6
"""A shorter one could be a part of any bookmark."""


class StreamState(msgspec.Struct):
    """One stream's state. This is a stored format.

    Attributes:
        bookmark: Its member of the tap's `bookmarks`.
        shared: All of the tap's state that is no selected stream's bookmark.
        last: The highest value of its replication key so far.
        at_last: A hash of each record that has been read with that value.
        recent: For an append, the hashes of the latest records, since many taps look back.
        declared: For an append, the fields that the stream's schema had.
        added: The fields that its records have had, in a list for each reading that brought any.
    """

    bookmark: Any = None
    shared: Any = None
    last: Any = None
    at_last: list[str] = []
    recent: list[str] = []
    declared: list[str] = []
    added: list[list[str]] = []


def stored(state: StreamState, secrets: Secrets | None) -> msgspec.Raw:
    """Give the JSON to store, in which the tokens that the tap has got for itself are encrypted."""

    def encrypted(value: Any, name: str) -> Any:
        if secrets and value != state.last and _may_be_credential(name, value):
            return {_ENCRYPTED: secrets.encrypt(json.dumps(value))}
        if isinstance(value, dict):
            return {key: encrypted(member, key) for key, member in value.items()}
        return [encrypted(member, "") for member in value] if isinstance(value, list) else value

    of_the_tap = {"bookmark": encrypted(state.bookmark, ""), "shared": encrypted(state.shared, "")}
    return msgspec.Raw(json.dumps(msgspec.structs.asdict(state) | of_the_tap))


def restored(document: Any, secrets: Secrets | None) -> StreamState | None:
    """Undo `stored`, and conceal the tokens from now on. None stands for no state."""

    def decrypted(value: Any, name: str) -> Any:
        if secrets and isinstance(value, dict) and list(value) == [_ENCRYPTED]:
            value = json.loads(secrets.decrypt(value[_ENCRYPTED]))
            conceal_named({name: value})
            return value
        if isinstance(value, dict):
            return {key: decrypted(member, key) for key, member in value.items()}
        return [decrypted(member, "") for member in value] if isinstance(value, list) else value

    try:
        return None if document is None else msgspec.convert(decrypted(document, ""), StreamState)
    except StoreError as error:
        raise SourceError(
            "The tap's state has a token that was encrypted with another key. Give every run the "
            "same CLEARWELL_KEY.",
            code=error.code,
            advice=[_FROM_THE_START],
        ) from None


def _may_be_credential(name: str, value: Any) -> bool:
    """Take any text for one that is not plainly a position or a name. A mark reveals nothing."""
    if not isinstance(value, str):
        return names_secret(name) and isinstance(value, dict | list) and bool(value)
    if not value or _MARK.fullmatch(value):
        return False
    if names_secret(name) or redact_by_form(value) != value:
        return True
    return len(value) >= SHORTEST_SECRET and not _POSITION_OR_NAME.fullmatch(_MARK.sub("", value))


def tap_state(tap: Tap, states: Mapping[str, StreamState | None]) -> Any:
    """Put together the tap's state from that of each incremental stream, by its id."""
    shared = [state and state.shared for state in states.values()]
    if any(other != shared[0] for other in shared):
        behind = next((name for name, state in states.items() if state is None), next(iter(states)))
        raise SourceError(
            f"{tap.name} keeps one state for several streams, and the table of {behind!r} is not "
            "at the same point as the others. Going on would miss or double rows.",
            code="streams_out_of_step",
            advice=[_FROM_THE_START],
        )
    whole = next(iter(shared), None)
    if own := {name: state.bookmark for name, state in states.items() if state and state.bookmark}:
        whole = {**(whole or {}), "bookmarks": {**(whole or {}).get("bookmarks", {}), **own}}
    return _replaced(whole, {mark: secret for secret, mark in _marks(tap).items()})


def parts_of(tap: Tap, state: Any, selected: Sequence[str]) -> tuple[dict[str, Any], Any]:
    """Split a tap's state into the bookmarks of these streams and the rest, without any secret."""
    state = _replaced(state, _marks(tap))
    if not (isinstance(state, dict) and isinstance(state.get("bookmarks", {}), dict)):
        return {}, state
    bookmarks = state.pop("bookmarks", {})
    state.pop("currently_syncing", None)
    if others := {name: mark for name, mark in bookmarks.items() if mark and name not in selected}:
        state["bookmarks"] = others
    return bookmarks, state or None


def _marks(tap: Tap) -> dict[str, str]:
    """Give the text that stands for each of the config's secrets in a stored state."""
    secrets = sorted(tap.secrets().items(), key=lambda pair: -len(pair[1]))
    return {
        secret: f"${{config:{path}}}" for path, secret in secrets if len(secret) >= _SHORTEST_SECRET
    }


def _replaced(value: Any, texts: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {_replaced(key, texts): _replaced(member, texts) for key, member in value.items()}
    if isinstance(value, list):
        return [_replaced(member, texts) for member in value]
    for old, new in texts.items() if isinstance(value, str) else ():
        value = value.replace(old, new)
    return value


class Boundary:
    """Leaves out the records that a tap sends again, as they lie on its bookmark or just below.

    For an append, a record is still the same after its stream has gained or lost a field.

    Args:
        stream: A stream that has a replication key.
        before: Its state after the last reading.
        declared: The fields that its schema has now.
    """

    def __init__(self, stream: Stream, before: StreamState, declared: Collection[str]) -> None:
        self._field, self._key, self._before = str(stream.replication_key), stream.key, before
        self._appends = stream.mode == "append"
        self._unseen = Counter(before.at_last) | Counter(before.recent)
        self._last = before.last
        self._new_at_last: list[str] = []
        self._highest: list[tuple[_Rank, str]] = []
        self._name, self._declared = stream.id, sorted(declared)
        self._known_fields = {name for names in before.added for name in names}
        self._new_fields: set[str] = set()
        # No hash that took in a lost field can be made again, so records are then counted.
        self._lost_fields = sorted(set(before.declared) - set(declared)) if self._appends else []
        self._unseen_at = Counter(digest[:_HASH_LENGTH] for digest in self._unseen.elements())
        self._hashed_again: list[str] = []

    def are_new(self, records: Sequence[Any]) -> list[bool]:
        """Tell of each record whether it is to be loaded."""
        ranks = [
            _rank(record.get(self._field)) if isinstance(record, dict) else None
            for record in records
        ]
        are_new = [
            not (rank and self._may_be_known(rank) and self._take(record))
            for rank, record in zip(ranks, records, strict=True)
        ]
        new = [(rank, records[at]) for at, rank in enumerate(ranks) if rank and are_new[at]]
        highest = max(filter(None, [*ranks, _rank(self._last)]), default=None)
        if highest and highest[1] != self._last:
            self._last, self._new_at_last = highest[1], []
        self._new_at_last += [self._hash(record) for rank, record in new if rank == highest]
        if self._appends:
            latest = sorted(new, key=itemgetter(0))[-_MOST_RECENT:]
            self._new_fields.update(*(record for _, record in latest))
            self._highest += [(rank, self._hash(record)) for rank, record in latest]
            self._highest = sorted(self._highest)[-_MOST_RECENT:]
        return are_new

    def remember_in(self, after: StreamState) -> None:
        """Put into the stream's next state what the next reading must know of this one."""
        at_last, recent = map(self._with_new_hashes, (self._before.at_last, self._before.recent))
        # A record that has changed may change back, so its old version is forgotten.
        changed = {digest[:_HASH_LENGTH] for digest in self._new_at_last if self._key}
        kept = [
            digest
            for digest in (at_last if self._last == self._before.last else ())
            if self._unseen[digest] <= 0 or digest[:_HASH_LENGTH] not in changed
        ]
        after.last, after.at_last = self._last, [*kept, *self._new_at_last]
        if self._appends:
            after.recent = [*recent, *(digest for _, digest in self._highest)][-_MOST_RECENT:]
            added = sorted(self._new_fields - self._known_fields)
            after.declared, after.added = self._declared, self._before.added + [added] * bool(added)

    def _with_new_hashes(self, digests: Sequence[str]) -> list[str]:
        """Put in the hashes that known records have, now that their stream has lost a field."""
        places = {digest[:_HASH_LENGTH] for digest in digests}
        renewed = [digest for digest in self._hashed_again if digest[:_HASH_LENGTH] in places]
        places = {digest[:_HASH_LENGTH] for digest in renewed}
        return [*(digest for digest in digests if digest[:_HASH_LENGTH] not in places), *renewed]

    def _may_be_known(self, rank: _Rank) -> bool:
        last = _rank(self._before.last)
        return last is not None and (rank <= last if self._appends else rank == last)

    def _take(self, record: Any) -> bool:
        """Tick off a record that has been read before, once for each time that it was."""
        if self._lost_fields:
            return self._take_by_count(record)
        for digest in map(self._hash, self._earlier_forms(record)):
            if self._unseen[digest] > 0:
                self._unseen[digest] -= 1
                return True
        return False

    def _earlier_forms(self, record: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
        """Yield the record, and what it was before each time that its stream gained fields."""
        yield record
        fields = set(self._known_fields)
        for added in reversed(self._before.added):
            yield {name: value for name, value in record.items() if name in fields}
            fields.difference_update(added)

    def _take_by_count(self, record: Mapping[str, Any]) -> bool:
        digest = self._hash(record)
        if (place := digest[:_HASH_LENGTH]) not in self._unseen_at:
            return False
        if not self._unseen_at[place]:
            raise SourceError(
                f"The stream {self._name!r} has lost its field {self._lost_fields[0]!r}, and has "
                f"more records with one value of {self._field!r} than have been loaded. Nothing "
                "shows which of them are new. Give the stream a key.",
                code="records_alike",
                advice=[_FROM_THE_START],
            )
        self._unseen_at[place] -= 1
        self._hashed_again.append(digest)
        self._new_fields.update(record)
        return True

    def _hash(self, record: Mapping[str, Any]) -> str:
        """Give the hash of the record's key and replication key, and then that of its values."""
        values = {name: value for name, value in record.items() if value is not None}
        fields = sorted(pair for pair in values.items() if pair[0] not in _OF_THE_READING)
        parts = [[record.get(name) for name in (*self._key, self._field)], fields]
        return "".join(xxhash.xxh3_64_hexdigest(json.dumps(part).encode()) for part in parts)


def _rank(value: Any) -> _Rank | None:
    """Order the values of a replication key, with text above numbers. Others have no order."""
    return (isinstance(value, str), value) if isinstance(value, str | int | float) else None
