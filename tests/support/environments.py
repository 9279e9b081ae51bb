"""Environments for programs whose libraries must stay out of the project's own."""

import shutil
import subprocess
import sys
from pathlib import Path

import filelock

CACHE = Path.home() / ".cache" / "clearwell-tests"


def environment(name, *requirements, check=lambda: None):
    """The Python of an environment that is built on first use, after `check`, and kept."""
    folder = CACHE / name
    python = folder / "bin" / "python"
    CACHE.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(CACHE / f"{name}.lock"):
        if not (folder / "complete").exists():
            check()
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            uv = ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", python]
            install = uv if shutil.which("uv") else [python, "-m", "pip", "install", "-q"]
            subprocess.run([*install, *requirements], check=True, cwd=folder)
            (folder / "complete").touch()
    return python
