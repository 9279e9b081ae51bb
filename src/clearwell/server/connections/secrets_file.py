"""Keeps secrets in the project's `.env`, which only its owner can read and git does not take."""

from __future__ import annotations

import io
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from dotenv.parser import parse_stream

from clearwell.common import disk
from clearwell.server.errors import ConflictError

FILE = ".env"


def save_secrets(folder: Path, secrets: Mapping[str, str | None]) -> None:
    """Set variables in the folder's `.env`, or remove those that are None. Other lines stay."""
    path = folder / FILE
    if any(secrets.values()):
        _keep_from_git(folder)
    elif not path.exists():
        return
    bindings = parse_stream(io.StringIO(_text_of(path)))
    kept = "".join(binding.original.string for binding in bindings if binding.key not in secrets)
    lines = [f'{name}="{_escaped(value)}"\n' for name, value in secrets.items() if value]
    with disk.replacing(path) as unfinished:
        unfinished.chmod(0o600)
        unfinished.write_text(_with_last_break(kept) + "".join(lines), "utf-8")


def _keep_from_git(folder: Path) -> None:
    if git := shutil.which("git"):
        command = [git, "ls-files", "--error-unmatch", FILE]
        if subprocess.run(command, cwd=folder, capture_output=True, check=False).returncode == 0:
            raise ConflictError(
                f"Git tracks {FILE}, so a password there would be committed. "
                f"Run `git rm --cached {FILE}` first."
            )
    ignored = _text_of(folder / ".gitignore")
    if FILE not in ignored.splitlines():
        disk.write_whole(folder / ".gitignore", f"{_with_last_break(ignored)}{FILE}\n".encode())


def _text_of(path: Path) -> str:
    return path.read_text("utf-8-sig") if path.exists() else ""


def _with_last_break(text: str) -> str:
    return text if text.endswith("\n") or not text else f"{text}\n"


def _escaped(value: str) -> str:
    return value.translate(str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"}))
