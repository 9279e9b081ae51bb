"""Makes projects, pipelines and blocks from templates. It never overwrites a block's file."""

from __future__ import annotations

import ast
import os
import re
import string
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.machinery import PathFinder
from pathlib import Path

from clearwell.blocks import listing
from clearwell.blocks.decorators import KIND_OF_DECORATOR, Kind
from clearwell.blocks.graph import Block, Graph, joined, project_of, read_graph
from clearwell.blocks.listing import Entry
from clearwell.common import disk
from clearwell.common.errors import DefinitionError, suggest
from clearwell.connectors.interface import profiles
from clearwell.discovery import definition_files
from clearwell.user_code.inspection import is_users

_TEMPLATES = Path(__file__).parent / "blocks" / "templates"
_PYTHON_TEMPLATES = Path(__file__).parent / "project" / "templates"
_SQL_CONNECTION = "profile:default/duckdb"

Folder = str | os.PathLike[str]


@dataclass(frozen=True)
class Template:
    """What a new block starts as."""

    name: str
    """Such as `loader/file`."""
    kind: Kind
    title: str
    text: str
    suffix: str


def templates() -> list[Template]:
    """List every template: loaders, then transformers, then exporters."""
    return [
        _template(kind, path)
        for kind in KIND_OF_DECORATOR.values()
        for path in sorted((_TEMPLATES / kind).glob("*.*"))
    ]


def new_project(folder: Folder) -> list[Path]:
    """Give a folder the files of a project that it lacks, and return those."""
    made = []
    for name in (profiles.FILE, ".gitignore"):
        if not (path := Path(folder, name)).exists():
            _create(path, (_TEMPLATES / "project" / name.lstrip(".")).read_text("utf-8"))
            made.append(path)
    return made


def new_pipeline(folder: Folder) -> list[Path]:
    """Make an empty pipeline, and a project around it if there is none. Returns the files."""
    folder = Path(folder)
    listing.check_name(folder.resolve().name, "A pipeline")
    if held := [path for path in definition_files(folder) if path != folder]:
        raise DefinitionError(
            f"{folder} holds the pipeline {held[0]}, which a server would no longer find inside "
            "a folder of blocks. Choose another name."
        )
    _create(folder / listing.FILE, (_TEMPLATES / "project" / listing.FILE).read_text("utf-8"))
    in_project = (project_of(folder) / profiles.FILE).exists()
    around = folder if folder.resolve() == Path.cwd() else folder.parent
    return [*([] if in_project else new_project(around)), folder / listing.FILE]


def file_name_for(pipeline: str) -> str:
    """Name a pipeline's Python file so that it hides no library, as `csv.py` would."""
    spec = PathFinder.find_spec(pipeline)
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    is_installed = not all(map(is_users, filter(None, places)))
    is_library = is_installed or pipeline in sys.stdlib_module_names
    return f"{pipeline}_pipeline.py" if is_library else f"{pipeline}.py"


def new_python_pipeline(folder: Folder) -> list[Path]:
    """Make a pipeline in plain Python, with a sample file and a test. Returns those three."""
    folder = Path(folder)
    name = folder.resolve().name
    listing.check_name(name, "A pipeline")
    if listing.file_in(folder):
        raise DefinitionError(f"{folder} is a folder of blocks. Choose another name.")
    # The suffix keeps a pipeline called `csv` from hiding Python's own module.
    module = re.sub(r"\W", "_", name).lstrip("_") + "_pipeline"
    module = module if module.isidentifier() and not module.startswith("test_") else f"the_{module}"
    files = {
        folder / f"{module}.py": "pipeline.py.txt",
        folder / "sample.csv": "sample.csv",
        folder / f"test_{module}.py": "test.py.txt",
    }
    if taken := [path for path in files if path.exists()]:
        raise DefinitionError(f"{taken[0]} exists already. Choose another name.")
    for path, template in files.items():
        text = string.Template((_PYTHON_TEMPLATES / template).read_text("utf-8"))
        _create(path, text.substitute(name=name, module=module))
    return list(files)


def add_block(
    folder: Folder, name: str, template: str, upstream: Sequence[str] | None = None
) -> Path:
    """Add a block, and return its file.

    Unless it is a loader, it reads by default the last block that is not an exporter. Such a
    transformer goes in before that block's exporters, which then read it.
    """
    graph, known = read_graph(folder), {known.name: known for known in templates()}
    _check_new_name(graph, name)
    if template not in known:
        raise DefinitionError(f"There is no template {template!r}. {suggest(template, known)}")
    chosen = known[template]
    joins_the_chain = upstream is None and chosen.kind == "transformer"
    if upstream is None:
        readable = [block.name for block in graph.blocks.values() if block.kind != "exporter"]
        upstream = [] if chosen.kind == "loader" else readable[-1:]
    if chosen.kind != "loader" and not upstream:
        raise DefinitionError(f"This {chosen.kind} needs a block to read. Add a loader first.")
    reads_database = chosen.suffix == ".sql" and not upstream
    entry = Entry(name, graph.folder / name, str(graph.file), tuple(upstream))
    path = Path(folder, name + chosen.suffix)
    _create(path, chosen.text)
    try:
        _write(graph, name, replace(entry, connection=_SQL_CONNECTION) if reads_database else entry)
    except DefinitionError:
        path.unlink()
        raise
    if joins_the_chain:
        exporters = [block for block in graph.blocks.values() if block.kind == "exporter"]
        _redirect(graph, exporters, upstream[0], name)
    return path


def set_upstream(folder: Folder, name: str, upstream: Sequence[str]) -> None:
    """Change which blocks a block reads."""
    graph = read_graph(folder)
    graph.block(name)
    _write(graph, name, replace(listing.read(graph.file)[1][name], upstream=tuple(upstream)))


def rename_block(folder: Folder, name: str, new_name: str) -> None:
    """Rename a block and its file, and have the blocks that read it follow."""
    graph = read_graph(folder)
    path = graph.block(name).path
    _check_new_name(graph, new_name)
    if any(path.with_name(new_name + suffix).exists() for suffix in (".py", ".sql")):
        raise DefinitionError(f"There is a file called {new_name} already. Choose another name.")
    text = listing.with_new_name(graph.file, name, new_name)
    path.rename(path.with_stem(new_name))
    _save(graph, text)


def remove_block(folder: Folder, name: str) -> Path:
    """Take a block out of the pipeline, and return its file, which stays."""
    graph = read_graph(folder)
    path = graph.block(name).path
    if readers := [block.name for block in graph.blocks.values() if name in block.upstream]:
        raise DefinitionError(f"{readers[0]!r} reads {name!r}. Change or remove that block first.")
    _write(graph, name, None)
    return path


def _check_new_name(graph: Graph, name: str) -> None:
    listing.check_name(name, "A block")
    if name.casefold() in map(str.casefold, graph.blocks):
        raise DefinitionError(f"{graph.name} has a block {name!r} already. Choose another name.")


def _redirect(graph: Graph, readers: Sequence[Block], old: str, new: str) -> None:
    for reader in readers:
        if old in reader.upstream:
            upstream = [new if name == old else name for name in reader.upstream]
            set_upstream(graph.folder, reader.name, upstream)


def _write(graph: Graph, name: str, entry: Entry | None) -> None:
    if entry is not None:
        joined(listing.read(graph.file)[1] | {name: entry})
    _save(graph, listing.with_entry(graph.file, name, entry))


def _save(graph: Graph, text: str) -> None:
    try:
        with disk.replacing(graph.file) as unfinished:
            unfinished.write_text(text, "utf-8")
    except OSError as error:
        raise DefinitionError(f"{graph.file} cannot be written: {error.strerror}.") from None


def _create(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError as error:
        raise DefinitionError(f"{error.filename} exists already. Choose another name.") from None
    except OSError as error:
        raise DefinitionError(f"{path} cannot be written: {error.strerror}.") from None


def _template(kind: Kind, path: Path) -> Template:
    text = path.read_text("utf-8")
    about = ast.get_docstring(ast.parse(text)) if path.suffix == ".py" else text.removeprefix("-- ")
    title = str(about).partition("\n")[0].rstrip(".")
    return Template(f"{kind}/{path.stem}", kind, title, text, path.suffix)
