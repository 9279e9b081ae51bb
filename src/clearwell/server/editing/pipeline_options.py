"""Changes a pipeline's options, such as its name or schedule, in the file that defines it."""

from __future__ import annotations

import ast
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from clearwell.blocks import listing
from clearwell.common.errors import DefinitionError
from clearwell.jobs.description import PipelineDescription
from clearwell.server.catalog import Catalog
from clearwell.server.editing import files
from clearwell.server.editing.yaml_values import with_values


def set_options(
    catalog: Catalog, pipeline: PipelineDescription, options: Mapping[str, Any]
) -> None:
    """Set options, or remove those that are None. A change that breaks the file is undone."""
    path = Path(pipeline.path)
    file = listing.file_in(path) or path
    if file.name == listing.MAGE_FILE:
        raise DefinitionError(f"{file} is Mage's own file, which Clearwell does not change.")
    before, imported_before = files.read(file), pipeline.path not in catalog.problems
    if file.suffix == ".py":
        text = _with_keywords(before.text, pipeline.name, options)
    else:
        text = with_values(before.text, options)
    version = files.save(str(file), text, before.version)
    catalog.reread()
    problem = catalog.problems.get(pipeline.path) if imported_before else None
    if problem or options.get("name", pipeline.name) not in catalog.pipelines:
        files.save(str(file), before.text, version)
        catalog.reread()
        raise DefinitionError(problem or f"{file} could not be changed. Change it in the editor.")


def _with_keywords(text: str, name: str, options: Mapping[str, Any]) -> str:
    source = text.encode()  # a node's columns count bytes
    for option, value in options.items():
        source = _with_keyword(source, _defining_call(source, name), option, value)
        name = value if option == "name" else name
    return source.decode()


def _defining_call(source: bytes, name: str) -> ast.Call:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:
        raise DefinitionError("The file has a syntax error. Correct it first.") from None
    calls = [
        node
        for node in nodes
        if isinstance(node, ast.Call)
        and ast.unparse(node.func).rpartition(".")[2] == "Pipeline"
        and getattr(_argument(node, "name"), "value", "pipeline") == name
        and all(keyword.arg for keyword in node.keywords)
    ]
    if len(calls) != 1:
        raise DefinitionError(
            f'The file has no plain call Pipeline("{name}", ...) to change. Use the editor.'
        )
    return calls[0]


def _argument(call: ast.Call, option: str) -> ast.expr | None:
    if option == "name" and call.args:
        return call.args[0]
    return next((keyword.value for keyword in call.keywords if keyword.arg == option), None)


def _with_keyword(source: bytes, call: ast.Call, option: str, value: Any) -> bytes:
    lines = source.splitlines(keepends=True)

    def span(node: Any) -> tuple[int, int]:
        start = sum(map(len, lines[: node.lineno - 1])) + node.col_offset
        return start, sum(map(len, lines[: node.end_lineno - 1])) + node.end_col_offset

    # An argument's own span leaves out any brackets around it, which a keyword's takes in.
    arguments: list[Any] = sorted([*call.args, *call.keywords], key=span)
    keyword = next((keyword for keyword in call.keywords if keyword.arg == option), None)
    literal = json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
    assignment = f"{option}={literal}".encode()
    if value is None:
        if keyword is None:
            return source
        position = arguments.index(keyword)
        start, end = span(keyword)
        if position:
            return source[: span(arguments[position - 1])[1]] + source[end:]
        return source[:start] + source[span(arguments[1])[0] if arguments[1:] else end :]
    if node := keyword or _argument(call, option):
        start, end = span(node)
        return source[:start] + (assignment if keyword else literal.encode()) + source[end:]
    if not arguments:
        end = span(call)[1] - 1
        return source[:end] + assignment + source[end:]
    last = arguments[-1]
    on_own_line = not lines[last.lineno - 1][: last.col_offset].strip()
    gap = b"\n" + lines[last.lineno - 1][: last.col_offset] if on_own_line else b" "
    end = span(last)[1]
    rest_of_line = source[end:].partition(b"\n")[0]
    if on_own_line and rest_of_line.partition(b"#")[0].strip() == b",":
        end += len(rest_of_line)
        return source[:end] + gap + assignment + b"," + source[end:]
    return source[:end] + b"," + gap + assignment + source[end:]
