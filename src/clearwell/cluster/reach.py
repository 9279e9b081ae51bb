"""Whether the user's code reaches beyond what a worker is sent: to a file, a network, a seed."""

from __future__ import annotations

from collections.abc import Collection

from clearwell.cluster.shipping import Parcel, project_modules

# What these give depends on their arguments alone, or differs between two local runs too.
_SELF_CONTAINED = frozenset(
    """
    abc array ast asyncio base64 binascii bisect blake2 builtins calendar cmath codecs collections
    colorsys contextlib copy copyreg csv dataclasses datetime decimal difflib email encodings enum
    fnmatch fractions functools future hashlib heapq hmac html io ipaddress itertools json keyword
    logging math md5 numbers operator re reprlib sha1 sha2 sha256 sha3 sha512 shlex sre statistics
    string struct textwrap thread time types typing unicodedata urllib.parse uuid warnings weakref
    xml zlib zoneinfo
    clearwell cloudpickle dateutil jmespath marshmallow msgspec polars xxhash
    """.split()  # noqa: SIM905
)
_MERE_PACKAGES = ("urllib",)
_BUILTINS = {"__import__", "breakpoint", "eval", "exec", "globals", "hash", "id", "input", "open"}
_ATTRIBUTES = {"open", "open_connection", "working_dir", "attachments"}
_LOCAL_TIME = {
    *("astimezone", "fromtimestamp", "timestamp", "now", "today", "tzlocal"),
    *("localtime", "mktime", "ctime", "asctime"),
}


def outside_reach(parcel: Parcel, trusted: Collection[str], *, same_zone: bool) -> str | None:
    """Why a worker might get another result from `parcel`, if it might."""
    if own := sorted(parcel.modules & project_modules().keys()):
        return f"it imports {own[0]} while it runs; import that at the top of the file"
    found = {name.partition(".")[0] for name in parcel.modules if not _is_known(name)}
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
