"""The YAML file that lists a folder's blocks: how it is read, and edited with its comments kept."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from clearwell.errors import PhaserError, suggest
from clearwell.model.options import listed

FILE = "blocks.yaml"
MAGE_FILE = "metadata.yaml"

_NAME = re.compile(r"\w[\w-]{0,99}")
_ENTRY_OPTIONS = ("upstream", "key", "connection")
_MADE_OF_BLOCKS = ("source", "phases", "target")
_MAGE_TYPES = ("data_loader", "transformer", "data_exporter")
_NOT_RUN = ("markdown", "scratchpad", "chart")


@dataclass(frozen=True)
class Entry:
    """What the file says of one block."""

    name: str
    stem: Path
    """The path of its code, without the suffix."""
    place: str
    upstream: tuple[str, ...] = ()
    key: tuple[str, ...] = ()
    connection: str | None = None

    def mistake(self, text: str) -> PhaserError:
        """An error that points at the entry."""
        return PhaserError(f"{self.place}, block {self.name!r}: {text}")


def file_in(folder: Path) -> Path | None:
    """The folder's list of blocks, if it has one. That of a Mage project is taken as it is."""
    if (folder / FILE).is_file():
        return folder / FILE
    in_mage = (folder / MAGE_FILE).is_file() and folder.resolve().parent.name == "pipelines"
    return folder / MAGE_FILE if in_mage else None


def check_name(name: str, what: str) -> None:
    """Raise `PhaserError` unless `name` can be a file's name on any system."""
    if not _NAME.fullmatch(name):
        raise PhaserError(f"{what} cannot be called {name!r}. Use letters, digits, _ and -.")


def read(file: Path) -> tuple[dict[str, Any], dict[str, Entry]]:
    """The pipeline's options, and its blocks in the order listed."""
    members = _members(file, _compose(file, _text(file)))
    _, blocks = members.pop("blocks", (None, None))
    if blocks is None:
        raise PhaserError(
            f"{file} needs `blocks:`, and under it a line `NAME: [UPSTREAM]` for each."
        )
    if file.name == MAGE_FILE:
        variables = _value(file, members["variables"][1]) if "variables" in members else None
        return {"variables": variables}, _mage_entries(file, blocks)
    for name in _MADE_OF_BLOCKS:
        if name in members:
            raise PhaserError(f"{_place(file, members[name][0])}: the blocks give the {name}.")
    options = {name: _value(file, node) for name, (_, node) in members.items()}
    return options, {name: _entry(file, *pair) for name, pair in _members(file, blocks).items()}


def with_entry(file: Path, name: str, entry: Entry | None) -> str:
    """The file's text with the block's entry added, replaced or, for None, removed."""
    if file.name == MAGE_FILE:
        raise PhaserError(f"{file} is Mage's own file. Edit its list of blocks by hand.")
    text = _text(file).rstrip("\n") + "\n"
    heading, blocks = _members(file, _compose(file, text))["blocks"]
    members = _members(file, blocks)
    line = "" if entry is None else _spelt(entry)
    if not members or getattr(blocks, "flow_style", False):
        spelt = {each: _spelt(_entry(file, *pair)) for each, pair in members.items()} | {name: line}
        body = "".join(f"  {each}\n" for each in spelt.values() if each)
        end = text.index("\n", _end(blocks))
        return (
            f"{text[: heading.end_mark.index]}:{text[_end(blocks) : end]}\n{body}{text[end + 1 :]}"
        )
    key, node = members.get(name) or list(members.values())[-1]
    after = text.index("\n", _end(node)) + 1
    if name not in members:
        return f"{text[:after]}{' ' * key.start_mark.column}{line}\n{text[after:]}"
    if entry is None:
        return text[: key.start_mark.index - key.start_mark.column] + text[after:]
    return text[: key.start_mark.index] + line + text[_end(node) :]


def _spelt(entry: Entry) -> str:
    upstream = f"[{', '.join(entry.upstream)}]"
    others = {"key": list(entry.key), "connection": entry.connection}
    more = "".join(f", {name}: {json.dumps(value)}" for name, value in others.items() if value)
    return f"{entry.name}: " + (f"{{upstream: {upstream}{more}}}" if more else upstream)


def _end(node: yaml.Node) -> int:
    """Where a node's own text ends. An indented one's mark runs on to the next token."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1]
        return _end(last[1] if isinstance(last, tuple) else last)
    return int(node.end_mark.index)


def _entry(file: Path, key: yaml.Node, node: yaml.Node) -> Entry:
    name, place = str(key.value), _place(file, key)
    check_name(name, f"{place}: a block")
    members = (
        _members(file, node) if isinstance(node, yaml.MappingNode) else {"upstream": (key, node)}
    )
    for option, (at, _) in members.items():
        if option not in _ENTRY_OPTIONS:
            hint = suggest(option, _ENTRY_OPTIONS)
            raise PhaserError(f"{_place(file, at)}: a block has no option {option!r}. {hint}")
    upstream, columns = (
        _names(file, members[each][1]) if each in members else () for each in ("upstream", "key")
    )
    connection = _value(file, members["connection"][1]) if "connection" in members else None
    return Entry(name, file.parent / name, place, upstream, columns, connection)


def _mage_entries(file: Path, blocks: yaml.Node) -> dict[str, Entry]:
    entries = {}
    for node in blocks.value if isinstance(blocks, yaml.SequenceNode) else ():
        block, place = _value(file, node), _place(file, node)
        if not isinstance(block, dict) or block.get("type") in _NOT_RUN:
            continue
        name, kind, settings = str(block.get("uuid")), block.get("type"), block.get("configuration")
        special = [each for each in ("callback_blocks", "conditional_blocks") if block.get(each)]
        special += ["dynamic"] if (settings or {}).get("dynamic") else []
        if kind not in _MAGE_TYPES or block.get("language", "python") != "python" or special:
            raise PhaserError(
                f"{place}: {name!r} is not a plain Python loader, transformer or exporter. "
                f"Move the pipeline's blocks to a folder with a {FILE}, and rewrite that one."
            )
        upstream = tuple(map(str, listed(block.get("upstream_blocks"))))
        entries[name] = Entry(name, file.parents[2] / f"{kind}s" / name, place, upstream)
    return entries


def _names(file: Path, node: yaml.Node) -> tuple[str, ...]:
    nodes = node.value if isinstance(node, yaml.SequenceNode) else [] if _is_null(node) else [node]
    if not all(isinstance(each, yaml.ScalarNode) for each in nodes):
        raise PhaserError(f"{_place(file, node)}: write a list of names here, as [first, second].")
    return tuple(each.value for each in nodes)


def _members(file: Path, node: yaml.Node | None) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    if node is None or _is_null(node) or node.value == []:
        return {}
    if not isinstance(node, yaml.MappingNode):
        raise PhaserError(f"{_place(file, node)}: write lines of `name: value` here.")
    members = {}
    for key, value in node.value:
        if str(key.value) in members:
            raise PhaserError(f"{_place(file, key)}: {key.value!r} is there twice. Remove one.")
        members[str(key.value)] = key, value
    return members


def _is_null(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


def _place(file: Path, node: yaml.Node) -> str:
    return f"{file} line {node.start_mark.line + 1}"


def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise PhaserError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None


def _compose(file: Path, text: str) -> yaml.Node | None:
    try:
        return yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise PhaserError(f"{file} is not valid YAML: {error}") from None


def _value(file: Path, node: yaml.Node) -> Any:
    return yaml.SafeLoader("").construct_document(node)
