"""Whether the user's code reaches beyond what a worker is sent: to a file, a network, a seed."""

from __future__ import annotations

import importlib.util
import re
import sys
from collections.abc import Collection

from clearwell.cluster.shipping import Parcel, project_modules
from clearwell.model.user_code.inspection import is_users

# What these give depends on their arguments alone, or differs between two local runs too.
_SELF_CONTAINED = frozenset(
    """
    abc array ast asyncio base64 binascii bisect blake2 builtins calendar cmath codecs collections
    colorsys contextlib copy copyreg csv dataclasses datetime decimal difflib email encodings enum
    fnmatch fractions functools future hashlib heapq hmac html io ipaddress itertools json keyword
    logging marshal math md5 numbers operator re reprlib sha1 sha2 sha256 sha3 sha512 shlex sre
    statistics string struct textwrap thread time types typing unicodedata urllib.parse uuid
    warnings weakref xml zlib zoneinfo
    clearwell cloudpickle dateutil jmespath marshmallow msgspec polars xxhash
    """.split()  # noqa: SIM905
)
_EXCEPT_BY = {
    "asyncio": re.compile(r"(open|create|start)_(?!task).*"),
    "io": re.compile("FileIO"),
    "polars": re.compile(r"(read|scan|write|sink)_.*|sample|shuffle"),
    "xml": re.compile("(iter)?parse|write"),
}
"""The names by which one of those reaches outside after all."""
_MERE_PACKAGES = ("urllib",)
_BUILTINS = {"__import__", "breakpoint", "eval", "exec", "globals", "hash", "id", "input", "open"}
_ATTRIBUTES = {"open", "working_dir", "attachments"}
_LOCAL_TIME = {
    *("astimezone", "fromtimestamp", "timestamp", "now", "today", "tzlocal"),
    *("localtime", "mktime", "ctime", "asctime"),
}


def outside_reach(parcel: Parcel, trusted: Collection[str], *, same_zone: bool) -> str | None:
    """Why a worker might get another result from `parcel`, if it might."""
    found = {name.partition(".")[0] for name in parcel.modules if not _is_known(name)}
    if own := sorted(filter(_is_projects, found)):
        return f"it imports {own[0] or 'a module'} while it runs; do that at the top of the file"
    for name in {name.partition(".")[0].strip("_") for name in parcel.modules} & _EXCEPT_BY.keys():
        if any(map(_EXCEPT_BY[name].fullmatch, parcel.names)):
            found.add(name)
    found |= parcel.builtins & _BUILTINS | parcel.names & _ATTRIBUTES
    if "os" in found or "os" in trusted:
        found -= {"posix", "nt", "posixpath", "ntpath", "genericpath"}  # what it is made of
    vouched = {name.partition(".")[0] for name in trusted}
    if names := sorted({name.lstrip("_") for name in found - vouched} - vouched):
        options = " ".join(f"--trust {name}" for name in names)
        return f"it uses {', '.join(names)}; if each row stands alone on any machine, add {options}"
    if not same_zone and (timed := parcel.names & _LOCAL_TIME):
        return f"it calls {min(timed)}, and a worker is in another time zone"
    return None


def _is_known(module: str) -> bool:
    name = module.strip("_")
    return name in (*_MERE_PACKAGES, *_SELF_CONTAINED) or name.partition(".")[0] in _SELF_CONTAINED


def _is_projects(module: str) -> bool:
    """Whether a top-level module is the user's own. No name stands for a relative import."""
    if not module or module in project_modules():
        return True
    spec = None if module in sys.modules else importlib.util.find_spec(module)
    return bool(spec and spec.has_location and is_users(str(spec.origin)))
