"""Tells an API from when to give its records: all at once, or a window of time at a time."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import xxhash

from clearwell.common.durations import duration
from clearwell.connectors import DefinitionError, IncrementalOptions, SourceError
from clearwell.connectors.api.documents import ABSENT, find
from clearwell.tables import json

WINDOW_IGNORED = "window_ignored"
"""The code of the error for an API that does not keep to the window that it is asked for."""

_UNITS_A_SECOND = {"unix": 1, "unix_ms": 1000}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PLACEHOLDER = "{since}"
_NUMBER_OR_TIME = re.compile(r"[0-9TZ:.+ -]+")
_SECOND, _DAY = timedelta(seconds=1), timedelta(days=1)


class Window(NamedTuple):
    """The parameters that ask for some of the records, and the times that they stand for."""

    params: dict[str, str]
    start: datetime | None = None
    end: datetime | None = None


@dataclass(frozen=True)
class Since:
    """The options `since_param`, `since_format`, `until_param` and `window` of an `Api`."""

    param: str | None = None
    format: str | None = None
    until_param: str | None = None
    window: timedelta | None = None

    @classmethod
    def of(
        cls,
        incremental: IncrementalOptions,
        param: str | None,
        format: str | None,
        until_param: str | None,
        window: str | timedelta | None,
    ) -> Since:
        """Check the options as a user gave them."""
        if param and incremental.cursor is None:
            raise DefinitionError("since_param needs cursor=, the field whose last value it sends.")
        is_pattern = "%" in str(format) or _PLACEHOLDER in str(format)
        if format is not None and not (param and (format in _UNITS_A_SECOND or is_pattern)):
            raise DefinitionError(
                "since_format goes with since_param, and is 'unix', 'unix_ms' or a pattern such "
                "as '%Y-%m-%d' or 'id >= {since}'."
            )
        if window is None and until_param is None:
            return cls(param, format)
        length = None if window is None else duration("window", window)
        if not (length and length >= _SECOND and param and until_param) or (
            incremental.initial is None
        ):
            raise DefinitionError(
                "Reading by windows needs window, since_param, until_param and a first value, as "
                "in cursor={'column': 'updated', 'initial': '2020-01-01'}."
            )
        return cls(param, format, until_param, length)

    def windows(self, since_text: str | None, now: datetime, label: str) -> Iterator[Window]:
        """Yield what to ask for in turn, to have every record from `since_text` on."""
        if self.param is None or since_text is None:
            yield Window({})
        elif self.window is None or self.until_param is None:
            yield Window({self.param: self._written_text(since_text, label)})
        else:
            for start, end in self._spans(self.window, since_text, now, label):
                bounds = {self.param: start, self.until_param: end}
                params = {name: self._written(at, since_text) for name, at in bounds.items()}
                yield Window(params, start, end)

    def _spans(
        self, length: timedelta, since_text: str, now: datetime, label: str
    ) -> Iterator[tuple[datetime, datetime]]:
        start = _moment(since_text, label, "window")
        end = _midnight(start)
        end += ((start - end) // length + 1) * length
        # A format without the time of day must be sent tomorrow, to take in today.
        is_by_day = self._written(now, since_text) == self._written(_midnight(now), since_text)
        horizon = _midnight(now) + _DAY if is_by_day else max(now, start) + _SECOND
        while end < horizon:
            if self._written(end, since_text) == self._written(end - _SECOND, since_text):
                raise DefinitionError(
                    f"A window of {label} ends at {end:%Y-%m-%d %H:%M}, which the format of its "
                    "parameters cannot say. Give a window of whole days, or a finer since_format."
                )
            yield start, end
            start, end = end, end + length
        yield start, max(horizon, start)

    def _written_text(self, since_text: str, label: str) -> str:
        if self.format is None:
            return since_text
        if _PLACEHOLDER not in self.format:
            return self._written(_moment(since_text, label, "since_format"), since_text)
        if not _NUMBER_OR_TIME.fullmatch(since_text):  # a record's text could rewrite the query
            raise DefinitionError(
                f"{_PLACEHOLDER} in since_format takes numbers, dates or times, and the cursor "
                f"of {label} has other text."
            )
        return self.format.replace(_PLACEHOLDER, since_text)

    def _written(self, moment: datetime, like: str) -> str:
        """Write a time for the API. A coarser format rounds it down."""
        if units := _UNITS_A_SECOND.get(str(self.format)):
            return str((moment - _EPOCH) * units // _SECOND)
        if self.format is not None and _PLACEHOLDER not in self.format:
            return moment.strftime(self.format)
        text = moment.date().isoformat()
        if len(like) > len(text):
            zone = "Z" if like.endswith("Z") else "+00:00"
            text += f"{like[len(text)]}{moment:%H:%M:%S}"
            text += zone if datetime.fromisoformat(like).tzinfo else ""
        return (self.format or _PLACEHOLDER).replace(_PLACEHOLDER, text)


@dataclass
class Overlap:
    """Takes out of a window's records those that the window before it has given.

    An API may include the end of a window, or all of its last day, in a time zone of its own. So
    the records within a day of the end are remembered, by their hashes. If the cursor has a key,
    a record is known by that and its cursor value, as it is from one run to the next.
    """

    given_before: Counter[int]
    near_the_end: Counter[int]

    def following(self) -> Overlap:
        """Give the overlap between this window and the next."""
        return Overlap(self.near_the_end.copy(), Counter())

    def new_among(
        self,
        records: list[Any],
        window: Window,
        cursor: IncrementalOptions,
        label: str,
        *,
        is_first: bool,
    ) -> list[Any]:
        """Filter one page of a window that has a start and an end."""
        assert window.start is not None
        assert window.end is not None
        new, earliest, near = [], window.start - _DAY, window.end - _DAY
        for record in records:
            moment, digest = None, _digest(record, cursor)
            with suppress(TypeError, ValueError):
                moment = _in_utc(datetime.fromisoformat(find(record, str(cursor.column))))
            if moment is None or moment >= near:
                self.near_the_end[digest] += 1
            if self.given_before.get(digest):
                self.given_before[digest] -= 1
            elif moment is None or moment >= earliest or is_first:
                new.append(record)
            else:
                raise SourceError(
                    f"{label} gave a record from before the window that it was asked for. Check "
                    "since_param and since_format, and that they go by the cursor's field.",
                    code=WINDOW_IGNORED,
                )
        return new


def _digest(record: Any, cursor: IncrementalOptions) -> int:
    identity = [find(record, path) for path in (*cursor.key, str(cursor.column))]
    is_identified = cursor.key and not any(value is ABSENT or value is None for value in identity)
    return xxhash.xxh3_64_intdigest(json.dumps(identity if is_identified else record).encode())


def _moment(text: str, label: str, option: str) -> datetime:
    try:
        return _in_utc(datetime.fromisoformat(text))
    except ValueError:
        raise DefinitionError(
            f"{option} needs a cursor whose values are ISO 8601 dates or times, and those of "
            f"{label} are not. Leave it out to send them as they are."
        ) from None


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _midnight(moment: datetime) -> datetime:
    return moment.replace(hour=0, minute=0, second=0, microsecond=0)
