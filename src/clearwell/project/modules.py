"""Where a project's own modules are looked for, and how its files are run."""

from __future__ import annotations

import sys
from pathlib import Path
from types import ModuleType
from typing import Any


def search_first(folder: Path) -> None:
    """Let `import` find the modules in `folder`."""
    if (entry := str(folder.resolve())) not in sys.path:
        sys.path.insert(0, entry)


def run_file(path: Path, name: str, **preset: Any) -> ModuleType:
    """Run a Python file as the module `name`, whose globals start with `preset`."""
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(preset, __file__=str(path))
    # Compiled afresh: cached bytecode misses an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
