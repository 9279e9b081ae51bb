"""The reference's pages of Python names, as plain Markdown made from Google-style docstrings."""

import ast
import enum
import inspect
import re
import textwrap
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args, get_origin, is_typeddict

import griffe

import clearwell
from clearwell.connectors import Mode

SOURCE = Path(clearwell.__file__).parent

# The pages of `clearwell`'s own names. A name goes by the package that defines it, and to the
# first page if that is not listed.
TOPICS = {
    "pipelines": ("Pipelines and runs", ()),
    "sources-and-targets": ("Sources and targets", ("connectors",)),
    "columns": ("Columns", ("columns", "model.column")),
    "steps": ("Steps", ("steps", "inference", "user_code", "model.extras")),
}
# The pages of the other public modules.
MODULES = {
    "types": ("Types", ("types",)),
    "other-modules": ("Other modules", ("blocks", "records", "fluent", "cluster")),
    "connector-classes": ("Connector classes", ("connectors", "testing")),
}

# Other methods of these classes, and all of built-in connectors and columns, are the engine's.
METHODS = {
    "clearwell.Column": "cast fix_value check_value use_exception",
    "clearwell.Context": "get add_variable add_warning add_error add_dropped_row process_exception",
    "clearwell.Extractor": "extract_records make_checkpoint resume_from_checkpoint start finish",
    "clearwell.File": "table_name",
    "clearwell.Filter": "filter_record start finish",
    "clearwell.IndexedTableDiffer": "html output",
    "clearwell.Phase": "run table_schema load load_data",
    "clearwell.Pipeline": "run swapped init_source expected_outputs phase_save_filename load save",
    "clearwell.Replication": "verify log_status remove_log",
    "clearwell.Transformer": "transform_record start finish",
    "clearwell.records.FileExtractor": "local remote s3",
    "clearwell.records.IterableExtractor": "range",
    "clearwell.blocks.BaseAction": "execute",
    "clearwell.blocks.FileIO": "load export",
    "clearwell.blocks.Postgres": "with_config load execute export",
    "clearwell.blocks.Snowflake": "export",
    "clearwell.fluent.BaseSchema": "serialize_to_ckan_fields",
    "clearwell.fluent.Pipeline": "connect extract schema load run",
}
ALL_METHODS = (
    "clearwell.Run",
    "clearwell.FormatterBase",
    "clearwell.connectors.Catalog",
    "clearwell.connectors.ChangeLog",
    "clearwell.connectors.Database",
    "clearwell.connectors.FileFormat",
    "clearwell.connectors.InputFile",
    "clearwell.connectors.Loader",
    "clearwell.connectors.LoadSession",
    "clearwell.connectors.LoggedCatalog",
    "clearwell.connectors.Profile",
    "clearwell.connectors.ReadContext",
    "clearwell.connectors.Secret",
    "clearwell.connectors.Secrets",
    "clearwell.connectors.SharedTransaction",
    "clearwell.connectors.Source",
    "clearwell.connectors.Stager",
    "clearwell.connectors.TableStore",
    "clearwell.connectors.Target",
    "clearwell.testing.Destination",
    "clearwell.testing.Upstream",
)

# Public names that can have no docstring.
VALUES = {
    "flatten_all": "A step that gives each key of every nested value a column.",
    "FAULT_SCHEMA": "The columns of a `Batch`'s records that could not be read.",
    "MODES": "Every mode, by its name.",
    "Cursor": "A type: a [cursor](../../guides/incremental.md#other-kinds-of-cursor), which is a "
    "column's name, a declared column or `CursorOptions`.",
    "Lineage": "A type: True to add the columns `LOADTIME` and `SOURCE`, or two other names.",
    "Lookback": "A type: how far to look back for [late rows](../../concepts/state.md#late-rows), "
    'as a length of time such as "3d", or a number.',
    "Parameters": "A type: the values of a statement's `:name` parameters.",
    "Row": "A type: one row, as a dict of its values by their columns' names.",
    "SourceLike": "A type: anything that can be a [source](../../concepts/pipelines.md#sources).",
    "StepLike": "A type: anything that can be one of a phase's `steps`.",
    "TargetLike": "A type: anything that can be a [target](../../concepts/pipelines.md#targets).",
    "Rows": "A type: what `Source.read` yields.",
    "WriteRows": "A type: the function that `Loader.bulk_writer` yields, which takes a frame.",
}


def pages():
    """Each page's text, by its name."""
    texts = {page: [f"# {title}\n"] for page, (title, _) in (TOPICS | MODULES).items()}
    for name, thing in _public(clearwell):
        texts[_topic(thing)] += _entry("##", "clearwell", name, thing)
    for page, (_, modules) in MODULES.items():
        for module in (import_module(f"clearwell.{each}") for each in modules):
            texts[page].append(f"## `{module.__name__}`\n")
            for name, thing in _public(module):
                if getattr(clearwell, name, None) is not thing:
                    texts[page] += _entry("###", module.__name__, name, thing)
    texts["other-modules"] += _airflow()
    return {page: "\n".join(parts) for page, parts in texts.items()}


def _public(module):
    return [(name, getattr(module, name)) for name in sorted(module.__all__, key=str.lower)]


def _topic(thing):
    home = getattr(thing, "__module__", "").removeprefix("clearwell.")
    matches = (page for page, (_, packages) in TOPICS.items() if home.startswith(packages))
    return next(matches, "pipelines")


def _entry(level, module, name, thing):
    yield f"{level} `{name}`\n"
    yield from _description(name, thing)
    for method in _methods(f"{module}.{name}", thing):
        yield f"{level}# `{name}.{method}`\n"
        yield from _description(method, getattr(thing, method))


def _methods(path, thing):
    if path not in ALL_METHODS:
        return METHODS.get(path, "").split()
    return [
        name
        for name, member in vars(thing).items()
        if name[0].islower() and (inspect.isroutine(member) or isinstance(member, property))
    ]


def _description(name, thing):
    if name in VALUES:
        return [f"{VALUES[name]}\n"]
    if isinstance(thing, str):
        return [f"The constant `{thing!r}`.\n"]
    if isinstance(thing, Mode):
        return [f"The [load mode](../../concepts/load-modes.md) `{thing.name}`.\n"]
    if get_origin(thing) is Literal:
        return [f"A type: one of {', '.join(f'`{each!r}`' for each in get_args(thing))}.\n"]
    if isinstance(thing, enum.EnumType):
        return [_fill(f"One of {', '.join(f'`{each.name}`' for each in thing)}.")]
    if isinstance(thing, type) and thing.__name__ != name:
        return [f"Another name for `{thing.__name__}`.\n"]
    if not (inspect.isroutine(thing) or isinstance(thing, type | property)):
        thing = thing.__call__
    is_called = not (isinstance(thing, property) or is_typeddict(thing))
    signature = [_signature(name, _parameters(thing))] if is_called else []
    return [*signature, *_sections(inspect.getdoc(thing) or "")]


def _parameters(thing):
    if isinstance(thing, type) and not hasattr(thing, "__struct_fields__"):
        thing = thing.__new__ if hasattr(thing, "_fields") else thing.__init__
        if not inspect.isfunction(thing):
            return []
    words, starred = [], False
    for each in inspect.signature(thing).parameters.values():
        if each.name in ("self", "_cls", "internal"):
            continue
        if each.kind is each.KEYWORD_ONLY and not starred:
            words.append("*")
        starred = each.kind >= each.VAR_POSITIONAL
        default = each.default.value if isinstance(each.default, enum.Enum) else each.default
        word = str(each.replace(annotation=each.empty, default=each.empty))
        if isinstance(each.annotation, str):
            word += f": {each.annotation}"
        if default is not each.empty:
            word += " = " + re.sub(r"<.*>", "...", repr(default))  # a repr may hold an address
        words.append(word)
    return words


def _signature(name, words):
    line = f"{name}({', '.join(words)})"
    if len(line) > 80:
        line = "\n".join([f"{name}(", *(f"    {word}," for word in words), ")"])
    return f"```py\n{line}\n```\n"


def _sections(docstring):
    for section in griffe.Docstring(docstring).parse("google", warnings=False):
        kind = section.kind.value
        if kind == "text":
            yield f"{section.value}\n"
        elif kind in ("parameters", "attributes", "other parameters"):
            if kind == "attributes":
                yield "Attributes:\n"
            items = (f"- **`{each.name}`**: {each.description}" for each in section.value)
            yield "".join(_fill(item, indent="  ") for item in items)
        elif kind == "raises":
            yield from (_fill(f"Raises `{e.annotation}`: {e.description}") for e in section.value)
        elif kind in ("returns", "yields"):
            text = " ".join(each.description for each in section.value)
            yield _fill(f"{kind.capitalize()}: {text}")
        elif kind == "admonition":
            yield f"{section.title}:\n\n{section.value.contents}\n"
        else:
            raise ValueError(f"The reference cannot show a docstring's section of {kind}.")


def _fill(text, indent=""):
    options = {"subsequent_indent": indent, "break_on_hyphens": False, "break_long_words": False}
    return textwrap.fill(" ".join(text.split()), 100, **options) + "\n"


def _airflow():
    """Read from the source, since Airflow is in an environment of its own."""
    yield "## `clearwell.airflow`\n"
    for file, name in (("operator", "ClearwellOperator"), ("factory", "pipeline_dag")):
        tree = ast.parse((SOURCE / "airflow" / f"{file}.py").read_text("utf-8"))
        node = next(each for each in tree.body if getattr(each, "name", "") == name)
        inits = (each for each in node.body if getattr(each, "name", "") == "__init__")
        arguments = next(inits, node).args
        for each in ast.walk(arguments):
            each.annotation = None
        yield f"### `{name}`\n"
        yield _signature(name, ast.unparse(arguments).removeprefix("self, ").split(", "))
        yield from _sections(ast.get_docstring(node))
