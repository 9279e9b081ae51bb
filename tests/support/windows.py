"""Windows' rule that an open or mapped file cannot be removed or renamed, imposed on Linux."""

import errno
import os
from contextlib import suppress
from pathlib import Path

import pytest

__all__ = ["open_files_stay"]


def _in_use():
    paths = {line.split(None, 5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    for descriptor in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            paths.add(os.readlink(f"/proc/self/fd/{descriptor}"))
    return paths


@pytest.fixture
def open_files_stay(monkeypatch):
    """Gives the list of the paths for which a call was refused."""
    if not Path("/proc/self/fd").exists():
        pytest.skip("only Linux lists a process's open files")
    refused = []

    def guarded(call):
        def refusing(*paths, dir_fd=None):
            folder = "" if dir_fd is None else f"/proc/self/fd/{dir_fd}"
            for path in (os.path.realpath(os.path.join(folder, each)) for each in paths):
                # filelock has code of its own for each system.
                if path in _in_use() and not path.endswith("lock"):
                    refused.append(path)
                    raise PermissionError(errno.EACCES, "The file is in use", path)
            return call(*paths) if dir_fd is None else call(*paths, dir_fd=dir_fd)

        return refusing

    for name in ("unlink", "remove", "rename", "replace"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    return refused
