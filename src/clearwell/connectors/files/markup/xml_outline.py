"""Finds which elements of an XML document are its records, and checks what stands around them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any
from xml.etree.ElementTree import Element

from clearwell.common.wording import shortened
from clearwell.connectors import Advice, SourceError
from clearwell.connectors.files import limits
from clearwell.connectors.files.markup.xml_stream import Path, local_name

_FAILURE = re.compile(r"errors?|errorresponse|fault|\w*exception(?:report)?", re.IGNORECASE)
_MOST_PATHS = 1000
_MOST_NAMED = 8


def is_record_like(element: Element) -> bool:
    """Say whether an element has children or attributes, and so could be a row."""
    return bool(len(element) or element.attrib)


def spelt(path: Path) -> str:
    """Spell a path as `records=` takes it."""
    return "/" + "/".join(path) if any("." in name for name in path) else ".".join(path)


def matches(pattern: str, path: Path) -> bool:
    """Say whether a path ends as `records=` says. `*` stands for any name, and `.` for the root."""
    if pattern == ".":
        return len(path) == 1
    names = [local_name(name) for name in pattern.split("/" if "/" in pattern else ".") if name]
    if not 0 < len(names) <= len(path):
        return False
    return all(name in ("*", own) for name, own in zip(names, path[-len(names) :], strict=True))


class Outline:
    """Which elements repeat under one parent, going by the start of a document.

    Attributes:
        repeating: Their paths, in the document's order.
    """

    def __init__(self, root: Element, origin: str) -> None:
        self._root, self._origin = root, origin
        self.repeating: dict[Path, None] = {}
        self._record_like: set[Path] = set()
        self._survey(root, (local_name(root.tag),))

    def _survey(self, element: Element, path: Path) -> None:
        if len(path) > limits.JSON_DEPTH:
            raise limits.too_deep(self._origin)
        seen = set()
        for child in element:
            if child.tag in seen:
                self.repeating[*path, local_name(child.tag)] = None
            seen.add(child.tag)
            if is_record_like(child):
                self._record_like.add(child_path := (*path, local_name(child.tag)))
                self._survey(child, child_path)

    @property
    def candidates(self) -> list[Path]:
        """The outermost elements that repeat. Those with only text count if there are no others."""
        paths = [path for path in self.repeating if path in self._record_like]
        return _outermost(paths or self.repeating)

    def records_path(self) -> Path | None:
        """Return the records' path, or None if the root is empty. Raise if it is in doubt."""
        element = self._root
        path: Path = (local_name(element.tag),)
        if (
            not len(element)
            and not (element.text or "").strip()
            and not _FAILURE.fullmatch(path[0])
        ):
            return None
        self._refuse_failure()
        candidates = self.candidates
        # A file of one order must give an order, whatever repeats inside it.
        while len(element) == 1 and is_record_like(element[0]):
            element, path = element[0], (*path, local_name(element[0].tag))
            if _is_plural_of(path[-2], path[-1]):
                return path
        if len(candidates) == 1 and (
            candidates[0] in self._record_like or len({child.tag for child in element}) == 1
        ):
            return candidates[0]
        if len(path) > 1 and not self._record_like.intersection(candidates):
            return path
        others = sorted(self._record_like, key=lambda found: (len(found), found))
        raise in_doubt(self._origin, candidates if len(candidates) > 1 else [*others, path])

    def _refuse_failure(self) -> None:
        element = self._root
        while not _FAILURE.fullmatch(local_name(element.tag)):
            if len(element) != 1:
                return
            element = element[0]
        words = shortened(" ".join(" ".join(element.itertext()).split()), 300)
        raise SourceError(
            f"{self._origin} holds an error in place of records: {words!r}. Fetch it again.",
            transient=True,
            code="not_a_table",
            advice=[Advice("If that is the data", {"records": local_name(element.tag)})],
        )


def in_doubt(origin: str, paths: Sequence[Path]) -> SourceError:
    """Make the error for a document in which any of these elements could be the records."""
    return SourceError(
        f"{origin} does not show which of its elements are the records.",
        code="ambiguous_records",
        advice=[
            Advice(f"To read each <{path[-1]}> as a row", {"records": spelt(path)})
            for path in paths[:_MOST_NAMED]
        ],
    )


def _is_plural_of(parent: str, child: str) -> bool:
    parent, child = parent.lower().replace("_", ""), child.lower().replace("_", "")
    plurals = (f"{child}s", f"{child}es", f"{child[:-1]}ies", f"{child}list", f"{child}set")
    return parent in (*plurals, f"arrayof{child}")


class Surroundings:
    """What a document holds outside its records.

    Attributes:
        envelope: The texts and attributes there, nested as in JSON, for the check on paging.
    """

    def __init__(self) -> None:
        self.envelope: dict[str, Any] = {}
        self._record_like: Counter[Path] = Counter()
        self._with_values: dict[Path, None] = {}

    def add(self, element: Element, path: Path) -> None:
        """Take note of an element that is no record, and is inside none."""
        if len(self._record_like) >= _MOST_PATHS and path not in self._record_like:
            return
        self._record_like[path] += is_record_like(element)
        values = {
            local_name(name): value
            for name, value in element.items()
            if name and not name.startswith(("xmlns", "xsi:"))
        }
        text = (element.text or "").strip()
        if text or (values and len(path) > 1):
            self._with_values[path] = None
        if self._record_like[path] <= 1:
            # Like a header's, these names are judged by themselves and not by their parents'.
            self.envelope |= values | ({path[-1]: text} if text else {})
            if values.get("rel") == "next":
                self.envelope["next"] = values.get("href")

    def repeating(self) -> list[Path]:
        """List the outermost elements that could be records too."""
        return _outermost(path for path, count in self._record_like.items() if count > 1)

    def left_out(self, records: Iterable[Path]) -> list[str]:
        """Name the outermost elements whose values are in no row."""
        around = {path[:at] for path in records for at in range(len(path))}
        tops = (
            next((path[:at] for at in range(len(path)) if path[:at] not in around), path)
            for path in self._with_values
        )
        names = list(dict.fromkeys(f"<{path[-1]}>" for path in tops if path))
        return names[:_MOST_NAMED] + (["more"] if names[_MOST_NAMED:] else [])


def _outermost(paths: Iterable[Path]) -> list[Path]:
    found = dict.fromkeys(paths)
    return [path for path in found if not any(path[:at] in found for at in range(len(path)))]
