"""Keeps the garbage collector out of a command's imports."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

from clearwell.common.garbage import OBJECTS_BETWEEN_COLLECTIONS


@contextmanager
def no_collection() -> Iterator[None]:
    """Imports make objects that last, so searching them for garbage, now or at exit, is wasted."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()
        atexit.register(gc.freeze)
