"""Sets the command's memory allocators for work in batches.

By default each thread keeps freed memory for itself, and large blocks go back to the system at
once. Batches pass from thread to thread and are all of a size, so the first raises the peak by a
tenth, and the second has every batch wait for new pages.
"""

import ctypes
import os
import platform

# The numbers of glibc's settings, from <malloc.h>.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_REUSED_BYTES = 16 << 20
_POLARS_OPTIONS = "_RJEM_MALLOC_CONF"


def tune() -> None:
    """Share freed memory between threads, and reuse it. Call this before Polars is imported."""
    arenas = max(1, (os.cpu_count() or 1) // 2)
    # Polars sets this variable itself, so a run that a server has started inherits a value.
    # Where an option is given twice the later one holds, which lets a user overrule these.
    ours, given = f"narenas:{arenas},tcache_max:4096", os.environ.get(_POLARS_OPTIONS, "")
    if ours not in given:
        os.environ[_POLARS_OPTIONS] = f"{ours},{given}".rstrip(",")
    if platform.libc_ver()[0] == "glibc":  # that of Python, NumPy and the drivers
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_ARENA_MAX, arenas)
        libc.mallopt(_M_MMAP_THRESHOLD, _REUSED_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, _REUSED_BYTES)
