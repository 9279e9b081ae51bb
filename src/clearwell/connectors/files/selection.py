"""Tells the data files in a folder, a glob or an archive from the other files beside them."""

from __future__ import annotations

import fnmatch
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal

from clearwell.common.errors import suggest
from clearwell.common.wording import plural
from clearwell.connectors import Advice, SourceError
from clearwell.connectors.files import formats
from clearwell.connectors.remote.transfer import is_bookkeeping

Role = Literal["data", "unknown", "other"]
"""A file is read, or it may hold data and only the user can say, or it is passed over."""

SNIFFED_BYTES = 4096
_MOST_NAMED = 100
_HADOOP_CHECKSUM = re.compile(r"(?:^|/)\.[^/]+\.crc$")  # there is one for each data file
_NOTICE = re.compile(
    r"(?:read_?me[\w -]*|licen[cs]e|copying|notice|changelog)(?:\.(?:txt|html?))?|"
    r"datapackage\.json|index\.html?|metadata\.xml",
    re.IGNORECASE,
)
_NEVER_TABLES = formats.ending_set(
    ".adoc .asc .bat .cfg .cpg .crc .css .doc .docx .gif .ini .ipynb .jpeg .jpg .js .md .md5 .odt "
    ".pdf .png .pptx .prj .ps1 .py .r .rst .rtf .sh .sha1 .sha256 .sha512 .sig .sql .svg .toml "
    ".xsd .xsl .yaml .yml"
)
# Such a table's folder also has the files of its earlier versions, whose rows would come twice.
_VERSIONED_TABLE = re.compile(
    r"(?:^|/)(?:_delta_log|\.hoodie)(?:/|$)|metadata/[^/]+\.metadata\.json$"
)


def is_hidden(path: str) -> bool:
    """Say whether a relative path with forward slashes has a part that starts with a dot."""
    return path.startswith(".") or "/." in path


def is_not_data(path: str, pattern: str = "") -> bool:
    """Say whether a relative path is that of a document or a program's own file.

    Args:
        path: With forward slashes.
        pattern: The glob that matched it. A file whose ending the glob spells out is wanted.
    """
    name = posixpath.basename(path)
    ending = posixpath.splitext(name)[1].lower()
    is_document = ending in _NEVER_TABLES and not pattern.lower().endswith(ending)
    return is_document or is_bookkeeping(path) or _NOTICE.fullmatch(name) is not None


def role_of(path: str, read_head: Callable[[], bytes]) -> Role:
    """Judge a file of a folder or an archive. Its bytes are asked for only if its name is odd."""
    if is_hidden(path) or is_not_data(path):
        return "other"
    if any(formats.split(path)[1:]):
        return "data"
    head = read_head()
    if formats.by_signature(path, head):
        return "data"
    # Text of one line, such as a marker that a delivery is complete, has no rows.
    lines = head.replace(b"\0", b"").strip().splitlines()
    is_text = not re.search(rb"[\x02-\x08\x0e-\x19]", head)
    may_be_table = is_text and (len(lines) > 1 or bool(re.search(rb"[,;\t|]", head)))
    is_foreign = posixpath.splitext(path)[1].lower() in formats.FOREIGN_ENDINGS
    return "unknown" if may_be_table or is_foreign else "other"


def stray_text_files(paths: Sequence[str], read_head: Callable[[str], bytes]) -> list[str]:
    """Among data files of other endings, find those in `.txt` that may be someone's notes."""

    def is_delimited(path: str) -> bool:
        lines = [line for line in read_head(path).splitlines() if line.strip(b" \0")]
        counts = Counter((mark, line.count(mark)) for line in lines for mark in b",;\t|")
        return any(count and same * 2 > len(lines) for (_, count), same in counts.items())

    texts = [path for path in paths if path.lower().endswith(".txt")]
    return [path for path in texts if not is_delimited(path)] if len(texts) < len(paths) else []


def refuse_versioned_table(origin: str, paths: Sequence[str]) -> None:
    """Raise `SourceError` if these are the files of a Delta Lake, Iceberg or Hudi table."""
    if any(map(_VERSIONED_TABLE.search, paths)):
        raise SourceError(
            f"{origin} is a Delta Lake, Iceberg or Hudi table, whose files also hold replaced and "
            "deleted rows. Read it with Delta(...) or Iceberg(...), or on the command line as "
            "delta://PATH or iceberg://PATH. For Hudi, use its own library, and give the frame as "
            "the source.",
            code="versioned_table",
        )


def chosen_members(
    origin: str, names: Sequence[str], pattern: str | None, read_head: Callable[[str], bytes]
) -> list[str]:
    """Choose the members of an archive: those that match `pattern`, or else its only data file."""
    if pattern in names:
        return [str(pattern)]
    if pattern is not None:
        matching = fnmatch.filter(names, pattern)
        chosen = [name for name in matching if not (is_hidden(name) or is_not_data(name, pattern))]
        if not chosen:
            raise SourceError(f"{origin} holds no {pattern!r}. {suggest(pattern, names)}")
        refuse_versioned_table(origin, names)
        return chosen
    roles = {name: role_of(name, lambda: read_head(name)) for name in names}  # noqa: B023
    data = [name for role in ("data", "unknown") for name in names if roles[name] == role]
    data = data or list(names)
    if len(data) == 1:
        return data
    if not data:
        raise SourceError(f"{origin} is an empty archive.")
    raise SourceError(
        f"{origin} holds {len(data):,} files. {suggest('', data)}",
        code="several_members",
        advice=[
            Advice("To read one", {"member": data[0]}),
            Advice("To read them as one table", {"member": f"*{formats.split(data[0])[1]}"}),
        ],
    )


def passed_over_note(paths: Sequence[str]) -> str:
    """Word the summary's note on the files that were not read."""
    named = sorted((path for path in paths if not _HADOOP_CHECKSUM.search(path)), key=is_hidden)
    words = named[:_MOST_NAMED]
    if len(named) > _MOST_NAMED:
        words.append(f"{len(named) - _MOST_NAMED:,} more")
    if checksums := len(paths) - len(named):
        words.append(f"{plural(checksums, 'checksum file')} (.*.crc)")
    return f"passed over {', '.join(words)}"
