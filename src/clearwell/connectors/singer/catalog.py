"""A tap's catalog: which streams it has, how each is replicated, and which are selected."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal, NotRequired, TypedDict

import msgspec

from clearwell.common.errors import suggest
from clearwell.common.options import column_names
from clearwell.connectors import Advice, DefinitionError, ModeName, SourceError
from clearwell.connectors.singer.tap import Tap
from clearwell.tables import json

ReplicationMethod = Literal["FULL_TABLE", "INCREMENTAL", "LOG_BASED"]
Catalog = dict[str, Any]


class StreamOptions(TypedDict):
    """Say how one stream of a `Singer` tap is read and loaded. Each key overrules the catalog.

    Attributes:
        table: The name of its table. By default, its own as a plain word.
        key: The fields that identify a record.
        mode: How its table is loaded.
        replication_method: How the tap is to read it.
        replication_key: The field by which the tap finds new records. It implies "INCREMENTAL".
        exclude: The fields to leave out.
    """

    table: NotRequired[str]
    key: NotRequired[str | Sequence[str]]
    mode: NotRequired[ModeName]
    replication_method: NotRequired[ReplicationMethod]
    replication_key: NotRequired[str]
    exclude: NotRequired[str | Sequence[str]]


@dataclass(frozen=True)
class Stream:
    """One selected stream.

    Attributes:
        id: Its `tap_stream_id`, under which its bookmark is kept.
        name: Its `stream`, which messages may use in place of the id.
        options: What the user has said of it.
        key: The fields that identify a record.
        method: How it is replicated, or "" if nothing says.
        replication_key: The field that its bookmark is a value of, if that is known.
        schema: Its JSON Schema in the catalog.
    """

    id: str
    name: str
    options: StreamOptions
    key: Sequence[str]
    method: str
    replication_key: str | None
    schema: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_incremental(self) -> bool:
        """Whether the tap is given a bookmark for it, and so sends only a part of it."""
        return self.method not in ("", "FULL_TABLE")

    @property
    def mode(self) -> ModeName | None:
        """Rows are deleted only if the stream is declared to be sent whole."""
        if "mode" in self.options:
            return self.options["mode"]
        if self.method == "FULL_TABLE":
            return "sync" if self.key else "replace"
        return "append" if self.is_incremental and not self.key else None


def discover(tap: Tap) -> Catalog:
    """Ask the tap for its catalog."""
    with tap.running(["--discover"], {}) as output:
        text = output.read()
    try:
        return checked(json.loads(text), tap)
    except (msgspec.DecodeError, UnicodeError):
        return checked(None, tap)


def checked(catalog: Any, tap: Tap) -> Catalog:
    """Raise `SourceError` unless this is a catalog."""
    entries = catalog.get("streams") if isinstance(catalog, dict) else None
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and _id_of(entry) for entry in entries
    ):
        raise SourceError(
            f"What {tap.name} has for a catalog is no JSON object with a list of streams.",
            code="tap_without_catalog",
            advice=[Advice("If it has none", {"catalog": False, "streams": ["..."]})],
        )
    return catalog  # type: ignore[no-any-return]


def chosen_streams(
    catalog: Catalog | None, wanted: Mapping[str, StreamOptions] | None, *, is_own: bool
) -> list[Stream]:
    """Settle which streams are read, and how.

    Args:
        catalog: The catalog, or None for a tap that has none.
        wanted: The options for each name or glob, or None for all streams.
        is_own: Whether the catalog is the user's, whose selection then stands for all streams.
    """
    if catalog is None:  # nothing is known, so the tap gets its state back
        entries = [{"stream": name, "replication_method": "INCREMENTAL"} for name in wanted or ()]
    else:
        entries = catalog["streams"]
    if wanted is None:
        return [_stream(entry, {}) for entry in entries if not is_own or _is_selected(entry)]
    found: dict[str, Stream] = {}
    for pattern, options in wanted.items():
        matches = [
            entry
            for entry in entries
            if pattern in (_id_of(entry), entry.get("stream"))
            or fnmatchcase(_id_of(entry), pattern)
        ]
        if not matches:
            hint = suggest(pattern, list(map(_id_of, entries)))
            raise DefinitionError(f"The tap has no stream {pattern!r}. {hint}")
        for entry in matches:
            earlier = found[_id_of(entry)].options if _id_of(entry) in found else {}
            found[_id_of(entry)] = _stream(entry, {**earlier, **options})
    return list(found.values())


def stream_names(catalog: Catalog) -> Collection[str]:
    """List all that a message may call a stream of this catalog."""
    return {name for entry in catalog["streams"] for name in (_id_of(entry), entry.get("stream"))}


def with_selection(catalog: Catalog, streams: Sequence[Stream]) -> Catalog:
    """Copy the catalog with just these streams selected, in the places where taps look for that."""
    catalog, by_id = copy.deepcopy(catalog), {stream.id: stream for stream in streams}
    for entry in catalog["streams"]:
        stream, metadata = by_id.get(_id_of(entry)), _metadata(entry)
        metadata["selected"] = entry.setdefault("schema", {})["selected"] = stream is not None
        if stream is None:
            continue
        if stream.options.keys() & {"replication_method", "replication_key"}:
            metadata["replication-method"] = entry["replication_method"] = stream.method
        if "replication_key" in stream.options:
            metadata["replication-key"] = entry["replication_key"] = stream.replication_key
        excluded = column_names(stream.options.get("exclude"))
        for name in entry["schema"].get("properties") or ():
            own = _metadata(entry, "properties", name)
            is_wanted = own.get("selected", own.get("inclusion") != "unsupported")
            own["selected"] = is_wanted and name not in excluded
    return catalog


def _id_of(entry: Mapping[str, Any]) -> str:
    return str(entry.get("tap_stream_id") or entry.get("stream") or "")


def _metadata(entry: dict[str, Any], *breadcrumb: str) -> dict[str, Any]:
    """Find the metadata of a stream or of one of its fields, and add it if there is none."""
    items = entry["metadata"] = entry.get("metadata") or []
    item = next((item for item in items if tuple(item.get("breadcrumb", ())) == breadcrumb), None)
    if item is None:
        items.append(item := {"breadcrumb": list(breadcrumb)})
    metadata: dict[str, Any] = item.setdefault("metadata", {})
    return metadata


def _is_selected(entry: dict[str, Any]) -> bool:
    return bool(_metadata(entry).get("selected", (entry.get("schema") or {}).get("selected")))


def _stream(entry: dict[str, Any], options: StreamOptions) -> Stream:
    metadata = _metadata(entry)
    candidates = metadata.get("valid-replication-keys") or []
    replication_key = (
        options.get("replication_key")
        or metadata.get("replication-key")
        or entry.get("replication_key")
    )
    methods = (
        options.get("replication_method"),
        "replication_key" in options and "INCREMENTAL",
        metadata.get("forced-replication-method"),
        metadata.get("replication-method"),
        entry.get("replication_method"),
        replication_key and "INCREMENTAL",
    )
    keys = (
        entry.get("key_properties"),
        metadata.get("table-key-properties"),
        metadata.get("view-key-properties"),
    )
    return Stream(
        id=_id_of(entry),
        name=entry.get("stream") or _id_of(entry),
        options=options,
        key=column_names(options.get("key", next(filter(None, keys), None))),
        method=next(
            (method.upper() for method in methods if method and isinstance(method, str)), ""
        ),
        replication_key=replication_key or (candidates[0] if len(candidates) == 1 else None),
        schema=entry.get("schema") or {},
    )
