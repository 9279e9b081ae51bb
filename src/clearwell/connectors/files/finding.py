"""Lists the files that a path, a glob, a folder or a URL stands for."""

from __future__ import annotations

import glob
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from clearwell.common.errors import suggest
from clearwell.connectors import DriverOnly, ReadContext, SourceError, remote
from clearwell.connectors.files import partitioning, selection
from clearwell.connectors.files.found import Found, Listing, unreadable
from clearwell.connectors.remote import urls


def local_paths(pattern: str) -> list[str]:
    """List the files that would be read, or none if that cannot be told."""
    try:
        return _matches(os.path.expanduser(pattern))[0]
    except SourceError:
        return []


def find_local(pattern: str) -> Listing:
    """List local files in order of name. Raises `SourceError` if there is none."""
    expanded = os.path.expanduser(pattern)
    paths, passed_over = _matches(expanded)
    if not paths:
        raise _nothing_found(pattern, passed_over)
    base = _base_of(expanded)
    files = [
        Found(Path(path), path, path, path, partition=partitioning.in_path(_below(base, path)))
        for path in paths
    ]
    return Listing(files, passed_over)


def find_remote(url: str, access: remote.Access, context: ReadContext) -> Listing:
    """Download the files that a URL names."""
    pass_over = partial(selection.is_not_data, pattern=url)
    fetched, passed_over = remote.fetch(url, context.scratch, access, context.progress, pass_over)
    return _remote_listing(url, fetched, passed_over)


def list_in_bucket(url: str, access: remote.Access) -> Listing:
    """List the files that a URL of cloud storage names, for `downloaded` to fetch elsewhere."""
    if not remote.can_upload(url):
        raise DriverOnly("workers download only from S3, Azure and Google storage")
    found, passed_over = remote.list_files(url, access, partial(selection.is_not_data, pattern=url))
    named = [
        remote.RemoteFile(Path(remote.file_name(u)), remote.shown(u), None, None) for u in found
    ]
    files, passed_over = _remote_listing(url, named, list(map(remote.shown, passed_over)))
    pairs = zip(files, found, strict=True)
    return Listing([replace(file, to_download=(u, access)) for file, u in pairs], passed_over)


def downloaded(files: Sequence[Found], folder: Path) -> list[Found]:
    """Download those of the files that have only been listed, on one connection for each bucket."""

    def bucket_of(found: Found) -> tuple[str, remote.Access] | None:
        return found.to_download and (urls.split(found.to_download[0])[0], found.to_download[1])

    ready: list[Found] = []
    for bucket, alike in groupby(files, bucket_of):
        listed = list(alike)
        if bucket is None:
            ready += listed
            continue
        wanted = [found.to_download[0] for found in listed if found.to_download]
        ready += (
            replace(found, path=file.path, name=file.path.name, declared_encoding=file.encoding)
            for found, file in zip(
                listed, remote.fetch_listed(wanted, folder, bucket[1]), strict=True
            )
        )
    return ready


def _remote_listing(
    url: str, fetched: Sequence[remote.RemoteFile], passed_over: Sequence[str]
) -> Listing:
    start = urls.fixed_start(remote.shown(url)).rfind("/") + 1
    selection.refuse_versioned_table(remote.shown(url), [*passed_over, *(f.url for f in fetched)])
    files = [
        Found(
            file.path,
            remote.file_name(file.url),
            file.url,
            file.path.name,
            partition={} if urls.is_web(url) else partitioning.in_path(file.url[start:]),
            declared_encoding=file.encoding,
            paging_clues=file.paging_clues,
        )
        for file in fetched
    ]
    return Listing(files, [left[start:] for left in passed_over])


def with_short_origins(files: Sequence[Found]) -> list[Found]:
    """Give each file the shortest end of its path that tells it from the others."""
    local = [os.path.abspath(found.address) for found in files if found.is_local]
    folders = {os.path.dirname(path) for path in local}
    is_one_drive = len({os.path.splitdrive(folder)[0] for folder in folders}) == 1
    cut = len(os.path.commonpath(folders).rstrip(os.sep)) + 1 if is_one_drive else 0
    short_local = (path[cut:] for path in local)
    addresses = {found.address for found in files if not found.is_local}
    shared = posixpath.commonprefix(list(addresses)).partition("?")[0].rfind("/") + 1
    origins = [
        next(short_local)
        if found.is_local
        else (found.address[shared:] if len(addresses) > 1 else found.origin)
        for found in files
    ]
    if len(set(origins)) < len(origins):  # such as two sheets of one workbook
        origins = [_with_section(*pair) for pair in zip(origins, files, strict=True)]
    return [replace(found, origin=origin) for found, origin in zip(files, origins, strict=True)]


def _with_section(origin: str, found: Found) -> str:
    section = found.options.records if found.options.sheet is None else found.options.sheet
    return origin if section is None else f"{origin} [{section}]"


def _matches(pattern: str) -> tuple[list[str], list[str]]:
    """Return the paths to read, and the names of those to pass over."""
    if os.path.isdir(pattern):
        return _in_folder(pattern)
    if os.path.exists(pattern):  # a file that is really called `a[1].csv` is not a glob
        return [pattern] if os.path.isfile(pattern) else [], []
    return _in_glob(pattern) if glob.has_magic(pattern) else ([], [])


def _in_folder(folder: str) -> tuple[list[str], list[str]]:
    by_role: dict[str, list[str]] = {"data": [], "unknown": [], "other": []}
    names = sorted(_walk(folder, "", {os.path.realpath(folder)}))
    selection.refuse_versioned_table(folder, names)
    for name in names:
        role = selection.role_of(name, partial(_head, os.path.join(folder, name)))
        by_role[role].append(name)
    notes = selection.stray_text_files(
        by_role["data"], lambda name: _head(os.path.join(folder, name))
    )
    if unknown := by_role["unknown"] or notes:
        data = [name for name in by_role["data"] if name not in notes]
        ending = os.path.splitext((data or unknown)[0])[1]
        doubt = (
            "is not named for a format that Clearwell reads"
            if by_role["unknown"]
            else "has no delimiter that its lines share"
        )
        raise SourceError(
            f"The folder {folder} holds {unknown[0]}, which may be data but {doubt}. "
            "Name the files to read with a glob, such as "
            f"{os.path.join(folder, '**', '*' + ending)}",
            code="unknown_file",
        )
    paths = [os.path.join(folder, *name.split("/")) for name in by_role["data"]]
    return paths, by_role["other"]


def _walk(folder: str, prefix: str, visited: set[str]) -> Iterator[str]:
    """Yield the relative path of each file, and of each hidden folder, which is not entered."""
    try:
        entries = sorted(os.scandir(folder), key=os.DirEntry.is_symlink)
    except OSError as error:
        raise unreadable(folder, error) from None
    for entry in entries:
        name = prefix + entry.name
        if not entry.is_dir():
            yield name
        elif selection.is_hidden(name):
            yield f"{name}/"
        elif (real := os.path.realpath(entry.path)) not in visited:  # a link may lead back
            visited.add(real)
            yield from _walk(entry.path, f"{name}/", visited)


def _in_glob(pattern: str) -> tuple[list[str], list[str]]:
    base, (folders, last) = _base_of(pattern), os.path.split(pattern)
    for folder in glob.glob(os.path.join(folders or ".", ""), recursive=True):
        if not os.access(folder, os.R_OK | os.X_OK):  # glob would pass over it in silence
            raise SourceError(f"{folder} cannot be read: Permission denied.", code="unreadable")
    paths, passed_over = [], []
    for path in sorted(set(glob.glob(pattern, recursive=True))):
        name = _below(base, path)
        if os.path.isdir(path):
            passed_over += [] if "**" in pattern else [f"{name}/"]
        elif selection.is_not_data(name, pattern):
            passed_over.append(name)
        else:
            paths.append(path)
    if last.startswith("*"):
        hidden = glob.glob(os.path.join(folders, f".{last}"), recursive=True)
        passed_over += sorted(_below(base, path) for path in hidden)
    if paths and paths[0].endswith(".parquet"):
        selection.refuse_versioned_table(base or ".", os.listdir(base or "."))
    return paths, passed_over


def _base_of(pattern: str) -> str:
    """Return the folder that a pattern names in full."""
    if os.path.exists(pattern):
        return pattern if os.path.isdir(pattern) else os.path.dirname(pattern)
    return os.path.dirname(re.split(r"[*?\[]", pattern, maxsplit=1)[0])


def _below(base: str, path: str) -> str:
    return path[len(base) :].replace(os.sep, "/").lstrip("/")


def _head(path: str) -> bytes:
    try:
        if not os.path.isfile(path):
            return b""
        with open(path, "rb") as file:
            return file.read(selection.SNIFFED_BYTES)
    except OSError as error:
        raise unreadable(path, error) from None


def _nothing_found(pattern: str, passed_over: Sequence[str]) -> SourceError:
    path, here = Path(pattern), f"The current folder is {Path.cwd()}."
    others = f"It has only {', '.join(passed_over[:5])}." if passed_over else ""
    if path.is_dir():
        problem = f"The folder {pattern} holds no data files. {others}"
    elif glob.has_magic(pattern):
        problem = f"No file matches {pattern}. {others or here}"
    else:
        names = [other.name for other in path.parent.glob("*") if other.is_file()]
        problem = f"There is no file {pattern}. {suggest(path.name, names) if names else here}"
    return SourceError(problem.strip(), code="no_such_file")
