"""Where a project's own modules are looked for."""

from __future__ import annotations

import sys
from pathlib import Path


def search_first(folder: Path) -> None:
    """Let `import` find the modules in `folder`."""
    if (entry := str(folder.resolve())) not in sys.path:
        sys.path.insert(0, entry)
