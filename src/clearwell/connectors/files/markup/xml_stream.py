"""Parses XML with expat, and hands over each wanted element as soon as it is complete.

Nothing outside the document is ever opened: a reference to an external entity is an error.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from clearwell.connectors import SourceError
from clearwell.connectors.files import limits

Path = tuple[str, ...]
"""The names of an element's ancestors and its own, from the root down and without prefixes."""

_LONGEST_ENTITY = 200
_MOST_DEFAULTS = 20
_CUT_SHORT = {
    expat.errors.codes[reason]
    for reason in (
        expat.errors.XML_ERROR_NO_ELEMENTS,
        expat.errors.XML_ERROR_UNCLOSED_TOKEN,
        expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
    )
}


class Taken(NamedTuple):
    """A complete element, with the line on which it starts."""

    element: Element
    line: int
    path: Path
    ancestors: tuple[Element, ...]


def local_name(tag: str) -> str:
    """Return a name without its namespace prefix."""
    return tag.rpartition(":")[2]


class XmlStream:
    """The part of a document that has been parsed and not yet taken.

    Args:
        chunks: The document's text.
        origin: What messages call it.

    Attributes:
        is_complete: Whether all of the document has been parsed.
        characters: How much of it has been.
    """

    def __init__(self, chunks: Iterator[str], origin: str) -> None:
        self._chunks, self._origin = chunks, origin
        self._lines: dict[Element, int] = {}
        self._blank_lines = self._defaults = 0
        self._held_characters = self._held_elements = 0
        self.is_complete, self.characters = False, 0
        builder, lines = TreeBuilder(), self._lines
        self._top = builder.start("", {})
        self._parser = parser = expat.ParserCreate("utf-8")

        def start(tag: str, attributes: dict[str, str]) -> None:
            lines[builder.start(tag, attributes)] = parser.CurrentLineNumber

        parser.buffer_text = True
        parser.StartElementHandler = start
        parser.EndElementHandler = builder.end
        parser.CharacterDataHandler = builder.data
        parser.EntityDeclHandler = self._check_entity
        parser.AttlistDeclHandler = self._check_default
        parser.ExternalEntityRefHandler = self._refuse_entity
        parser.SkippedEntityHandler = self._refuse_entity

    @property
    def root(self) -> Element | None:
        """The document's root element, once it has begun."""
        return next(iter(self._top), None)

    def parse_more(self) -> None:
        """Parse the next chunk. Raises `SourceError` if the document is not well formed."""
        text = next(self._chunks, None)
        self.is_complete, text, known = text is None, text or "", len(self._lines)
        if not self.characters:  # exports often have blank lines before their declaration
            self._blank_lines += text[: len(text) - len(text.lstrip())].count("\n")
            text = text.lstrip()
        try:
            self._parser.Parse(text, self.is_complete)
        except expat.ExpatError as error:
            raise self._malformed(error) from None
        self.characters += len(text)
        self._held_characters += len(text)
        self._held_elements += len(self._lines) - known
        if (
            self._held_characters > limits.XML_RECORD_BYTES
            or self._held_elements > limits.XML_RECORD_ELEMENTS
        ):
            raise SourceError(
                f"{self._origin} has a record of more than {limits.XML_RECORD_BYTES >> 20} MB or "
                f"{limits.XML_RECORD_ELEMENTS:,} elements, which is the limit. Check that "
                "records= names the element that repeats.",
                code="over_limit",
            )

    def elements(
        self, is_wanted: Callable[[Path], bool], discard: Callable[[Element, Path], None]
    ) -> Iterator[list[Taken]]:
        """Yield the wanted elements of each chunk. Every other is shown to `discard` at its end."""
        while True:
            taken: list[Taken] = []
            self._take((self._top,), (), not self.is_complete, is_wanted, discard, taken)
            still_open = {element: self._lines[element] for element in self._open_elements()}
            self._lines.clear()
            self._lines.update(still_open)
            yield taken
            if self.is_complete:
                return
            self.parse_more()

    def _take(
        self,
        ancestors: tuple[Element, ...],
        path: Path,
        is_open: bool,
        is_wanted: Callable[[Path], bool],
        discard: Callable[[Element, Path], None],
        taken: list[Taken],
    ) -> None:
        """Take the complete children out of an element. An open one's last child may be open."""
        if len(path) > limits.JSON_DEPTH:
            raise limits.too_deep(self._origin)
        parent, tag = ancestors[-1], None
        last = parent[-1] if is_open and len(parent) else None
        for child in parent:
            if child.tag != tag:
                tag, child_path = child.tag, (*path, local_name(child.tag))
                wanted = is_wanted(child_path)
            if not wanted:
                had_children = len(child) > 0
                self._take(
                    (*ancestors, child), child_path, child is last, is_wanted, discard, taken
                )
                if had_children:  # so that it still shows that it had some
                    child.set("", "")
                if child is not last:
                    discard(child, child_path)
            elif child is not last:
                line = self._lines[child] + self._blank_lines
                taken.append(Taken(child, line, child_path, ancestors))
        if is_open and len(parent) > 1:
            self._held_characters = self._held_elements = 0
        del parent[: len(parent) - (last is not None)]

    def _open_elements(self) -> Iterator[Element]:
        element = self._top
        while len(element):
            yield (element := element[-1])

    def _check_entity(self, name: str, is_parameter: bool, value: str | None, *_: Any) -> None:
        if (
            value
            and not is_parameter
            and (len(value) > _LONGEST_ENTITY or {"&", "<"} & {*value[:-1]})
        ):
            raise self._over_limit(f"the entity {name!r}, which stands for more than a short text")

    def _check_default(
        self, element: str, name: str, kind: str, default: str | None, _: bool
    ) -> None:
        self._defaults += default is not None
        if self._defaults > _MOST_DEFAULTS or len(default or "") > _LONGEST_ENTITY:
            raise self._over_limit("too many or too long defaults for attributes")

    def _over_limit(self, what: str) -> SourceError:
        return SourceError(
            f"{self._origin} declares {what}. That can make a small file grow without bound. "
            "If you trust it, expand it first, as with `xmllint --noent --dtdattr --dropdtd`.",
            code="over_limit",
        )

    def _refuse_entity(self, name: str | None, *_: Any) -> int:
        raise SourceError(
            f"{self._origin} line {self._parser.CurrentLineNumber + self._blank_lines} uses the "
            f"entity {name!r}, which is defined outside the file. Clearwell opens no other file "
            "or address for a document. Have the entity written out.",
            code="external_entity",
        )

    def _malformed(self, error: expat.ExpatError) -> SourceError:
        if not self.characters and self.is_complete:
            problem = "is empty"
        elif error.code in _CUT_SHORT:
            problem = "is cut short: its XML ends too soon. Fetch it again"
        else:
            problem = (
                f"line {error.lineno + self._blank_lines}, column {error.offset + 1}, is not valid "
                f"XML: {expat.errors.messages[error.code]}. Fix it there"
            )
        return SourceError(f"{self._origin} {problem}.", code="damaged_file")
