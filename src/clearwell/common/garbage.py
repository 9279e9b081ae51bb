"""Makes Python's garbage collector run less often while rows are moving."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

OBJECTS_BETWEEN_COLLECTIONS = 20_000
"""Records come in their thousands, and are freed without the collector's help."""


@contextmanager
def fewer_collections() -> Iterator[None]:
    """Raise the collector's threshold inside, and then give the program its own again."""
    thresholds = gc.get_threshold()
    is_raised = 0 < thresholds[0] < OBJECTS_BETWEEN_COLLECTIONS  # zero turns the collector off
    if is_raised:
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        if is_raised:
            gc.set_threshold(*thresholds)
