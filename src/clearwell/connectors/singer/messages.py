"""Reads a tap's messages to their end, and sorts the records into a file for each stream."""

from __future__ import annotations

import tempfile
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import msgspec

from clearwell.common import settings
from clearwell.connectors import SourceError
from clearwell.connectors.singer.catalog import Stream
from clearwell.connectors.singer.tap import Tap
from clearwell.tables import json

_ABSENT = msgspec.Raw(b"")


class _Message(msgspec.Struct):
    type: str
    stream: str = ""
    record: msgspec.Raw = _ABSENT
    schema: msgspec.Raw = _ABSENT
    value: msgspec.Raw = _ABSENT


_decode = msgspec.json.Decoder(_Message).decode


@dataclass
class TapOutput:
    """All that one successful run of a tap has sent.

    Attributes:
        files: For each selected stream's id, its records as JSON Lines, if it had any.
        properties: For each, the JSON Schema of every field, as its latest message has it.
        state: The value of the last STATE message, or None if there was none.
        unselected: How many records it sent of each stream that was not asked for.
    """

    files: dict[str, Path] = field(default_factory=dict)
    properties: dict[str, dict[str, Any]] = field(default_factory=dict)
    state: Any = None
    unselected: Counter[str] = field(default_factory=Counter)


def sync(
    tap: Tap,
    inputs: Mapping[str, Any],
    streams: Sequence[Stream],
    known: Collection[str] | None,
    scratch: Path,
) -> TapOutput:
    """Run the tap. Raises `SourceError` unless it succeeds, and its every message is whole.

    Args:
        tap: The tap.
        inputs: Its state and its catalog, by their flags.
        streams: The selected streams.
        known: The names of all streams in its catalog, if it has one.
        scratch: Where the records wait.
    """
    sorter = _Sorter(tap, streams, known, Path(tempfile.mkdtemp(dir=scratch)))
    with tap.running([], inputs) as output:
        is_whole = sorter.read(output)
    if not is_whole:  # only now, since the log of a tap that has crashed says more
        raise SourceError(
            f"{tap.name} stopped in the middle of a message, so nothing was loaded.",
            code="tap_cut_short",
        )
    return sorter.output


class _Sorter:
    def __init__(
        self, tap: Tap, streams: Sequence[Stream], known: Collection[str] | None, folder: Path
    ) -> None:
        self._tap, self._known, self._folder = tap, known, folder
        names = Counter(stream.name for stream in streams)
        self._ids = {stream.name: stream.id for stream in streams if names[stream.name] == 1}
        self._ids |= {stream.id: stream.id for stream in streams}
        self._ambiguous = names.keys() - self._ids.keys()
        self._records: defaultdict[str, list[msgspec.Raw]] = defaultdict(list)
        self.output = TapOutput()

    def read(self, lines: IO[bytes]) -> bool:
        """Take every message, and tell whether the last was whole."""
        held = 0
        for number, line in enumerate(lines, start=1):
            try:
                message = _decode(line)
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                if line.isspace():
                    continue
                if not line.endswith(b"\n"):
                    return False
                raise self._bad_line(number, "is not a Singer message") from None
            self._take(message, number)
            held += len(line)
            if held > settings.BATCH_BYTES:
                self._flush()
                held = 0
        self._flush()
        return True

    def _take(self, message: _Message, number: int) -> None:
        kind, stream = message.type.upper(), self._ids.get(message.stream)
        content = {"RECORD": message.record, "SCHEMA": message.schema, "STATE": message.value}
        if kind == "BATCH":
            raise self._bad_line(number, "is a BATCH message. Take batch_config out of its config")
        if kind not in content:  # the specification has such messages ignored
            return
        if not len(content[kind]):
            raise self._bad_line(number, f"is a {kind} message with nothing in it")
        if kind == "STATE":
            self.output.state = json.loads(message.value)
        elif kind == "SCHEMA" and stream:
            properties = (json.loads(message.schema) or {}).get("properties") or {}
            self.output.properties.setdefault(stream, {}).update(properties)
        elif kind == "RECORD" and stream:
            self._records[stream].append(message.record)
        elif kind == "RECORD":
            self._pass_over(message.stream, number)

    def _pass_over(self, name: str, number: int) -> None:
        """A record under an unknown name may be of a selected stream, whose bookmark then moves."""
        if name in self._ambiguous or (self._known is not None and name not in self._known):
            problem = f"is a record of {name!r}, which is not exactly one stream of its catalog"
            raise self._bad_line(number, problem)
        self.output.unselected[name] += 1

    def _flush(self) -> None:
        files = self.output.files
        for stream, records in self._records.items():
            with files.setdefault(stream, self._folder / f"{len(files)}.jsonl").open("ab") as file:
                file.write(b"\n".join([*records, b""]))
        self._records.clear()

    def _bad_line(self, number: int, problem: str) -> SourceError:
        # It is not quoted, as a tap's stray output may be a token or a record.
        return SourceError(
            f"Line {number:,} of the output of {self._tap.name} {problem}. Nothing was loaded.",
            code="bad_tap_output",
        )
