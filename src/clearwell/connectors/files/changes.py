"""Notices a local file that is still being written, or that changes while it is read."""

from __future__ import annotations

import glob
import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import msgspec
import xxhash

from clearwell.connectors import ReadReport, SourceError
from clearwell.connectors.files import formats, limits
from clearwell.connectors.files.found import Found, Stamp, unreadable

SETTLED_SECONDS = 600
"""A file that nobody has written to for this long is taken to be finished."""

_LINE_FORMATS = ("csv", "jsonl", "fixed")
_CHUNK_BYTES = 1 << 18
_PACKED = re.compile(rb"\x1f\x8b|\x28\xb5\x2f\xfd")


def checksum(files: Sequence[Found]) -> str:
    """Identify the files by the bytes that are read of them, and after a `+` by any partitions."""
    digest = xxhash.xxh3_128()
    for found in files:
        try:
            with found.path.open("rb", buffering=0) as file:
                unread = 1 << 62 if found.length is None else found.length
                while chunk := file.read(min(_CHUNK_BYTES, unread)):
                    digest.update(chunk)
                    unread -= len(chunk)
        except OSError as error:
            raise unreadable(found.address, error) from None
        digest.update(b"\0" if len(files) > 1 else b"")
    partitions = [found.partition for found in files]
    if not any(partitions):
        return digest.hexdigest()
    return f"{digest.hexdigest()}+{xxhash.xxh3_64_hexdigest(repr(partitions).encode())}"


def stamped(files: Sequence[Found], report: ReadReport, *, has_cursor: bool) -> list[Found]:
    """Record how each local file is before it is read, and deal with those that are unfinished.

    Under a cursor a file may grow, so only its whole lines are read. Without one, a file that a
    program has open for writing is refused, or is a partial input if it ends with a whole line.
    """
    files = [replace(found, stamp=_stamp(found)) if found.is_local else found for found in files]
    since = time.time_ns() - SETTLED_SECONDS * 10**9
    recent = {
        at for at, found in enumerate(files) if found.stamp and found.stamp.modified_ns > since
    }
    if has_cursor:
        return [
            _whole_lines(found, report) if at in recent else found for at, found in enumerate(files)
        ]
    for found in _open_for_writing([files[at] for at in sorted(recent)]):
        if _unfinished_bytes(found):
            raise SourceError(
                f"{found.origin} is still being written: a program has it open, and it ends in "
                "mid-line. Run again once that program has closed it.",
                transient=True,
                code="file_changed",
            )
        report.partial = f"a program still has {found.origin} open for writing"
    return files


def check_unchanged(files: Sequence[Found], first_checksum: str | None) -> None:
    """Raise `SourceError` if a file has changed since `stamped`, other than by growing."""
    changed = [found for found in files if found.stamp and found.stamp != _stamp(found)]
    if not changed:
        return
    if any(found.length is None for found in changed) or checksum(files) != first_checksum:
        raise SourceError(
            f"{changed[0].origin} changed while it was being read, so its rows could be a mixture "
            "of two versions. Run again once it has been written.",
            transient=True,
            code="file_changed",
        ) from None


def first_unlike_its_stamp(files: Sequence[Found]) -> Found | None:
    """Find a file that this machine lacks, or has with another size or time than was stamped."""
    for found in files:
        if found.stamp and not (found.path.exists() and _stamp(found)[1:] == found.stamp[1:]):
            return found
    return None


def _stamp(found: Found) -> Stamp:
    try:
        status = found.path.stat()
    except OSError as error:
        raise unreadable(found.address, error) from None
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns)


def _whole_lines(found: Found, report: ReadReport) -> Found:
    assert found.stamp
    unfinished = _unfinished_bytes(found)
    if unfinished:
        report.notes.append(
            f"left the last line of {found.origin} for a later run, as it has no line break and "
            f"may be unfinished. It loads once it has one, or the file is {SETTLED_SECONDS // 60} "
            "minutes old, or with skip_footer=0"
        )
    return replace(found, length=found.stamp.size - unfinished)


def _unfinished_bytes(found: Found) -> int:
    """Count the bytes after the last line break of a plain file with a record on each line."""
    assert found.stamp
    size, options = found.stamp.size, found.options
    if options.skip_footer is not None:  # the user has said what the file ends with
        return 0
    try:
        with found.path.open("rb") as file:
            file.seek(max(size - 1, 0))
            if file.read(1) in b"\r\n":
                return 0
            file.seek(0)
            head = file.read(_CHUNK_BYTES)
            file.seek(start := max(size - limits.RECORD_BYTES // 16, 0))
            tail = file.read(size - start)
    except OSError as error:
        raise unreadable(found.address, error) from None
    if _PACKED.match(head) or b"\0" in head[:4]:  # in UTF-16 a line break is not one byte
        return 0
    if formats.to_read(found.origin, found.name, head, options.format).name not in _LINE_FORMATS:
        return 0
    last = tail[max(tail.rfind(b"\n"), tail.rfind(b"\r")) + 1 :]
    with suppress(ValueError, RecursionError):
        msgspec.json.decode(last, type=dict[str, msgspec.Raw])
        return 0  # a JSON record shows its own end
    return len(last) if len(last) < len(tail) else 0


def _open_for_writing(files: Sequence[Found]) -> Iterator[Found]:
    """Yield the files that one of the user's programs can write to. Only Linux shows that."""
    by_inode = {found.stamp.inode: found for found in files if found.stamp}
    own = (f"/proc/{os.getpid()}/", f"/proc/{os.getppid()}/")
    for handle in glob.iglob("/proc/[0-9]*/fd/*") if files else ():
        with suppress(OSError):
            mode = os.lstat(handle).st_mode
            # A temporary file that this program or its caller has filled is open both ways.
            if not mode & stat.S_IWUSR or (mode & stat.S_IRUSR and handle.startswith(own)):
                continue
            found = by_inode.get(os.stat(handle).st_ino)
            if found and os.path.samefile(handle, found.path):
                yield found
