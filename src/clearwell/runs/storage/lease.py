"""A lease: an object in the bucket that one machine keeps fresh while it works on a run.

Its age is judged by the bucket's clock alone. A machine that stalls and loses it can do no harm,
as its next save finds the run's index changed.
"""

from __future__ import annotations

import logging
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from clearwell.runs.storage.bucket import Bucket, BucketError

log = logging.getLogger(__name__)

LASTS_SECONDS = 60
_RENEWALS = 6
_LONGEST_WAIT_SECONDS = 2


class Lease:
    """The lease at `key`, as the machine `holder` sees it."""

    def __init__(self, bucket: Bucket, key: str, holder: str) -> None:
        self._bucket, self._key, self._holder = bucket, key, holder
        self._etag: str | None = None

    def held_elsewhere(self) -> bool:
        """Whether another machine has it. This one's own processes are told by a file's lock."""
        content, self._etag, age = self._bucket.get_with_age(self._key) or (b"", None, 0.0)
        ours = content.startswith(f"{self._holder} ".encode())
        return self._etag is not None and not ours and age < LASTS_SECONDS

    @contextmanager
    def held(self) -> Iterator[None]:
        """Wait for it, and keep it while inside."""
        if not self._take():
            log.warning(
                "Another machine is working on this run, or died less than %s s ago. Waiting.",
                LASTS_SECONDS,
            )
            while not self._take():
                time.sleep(min(_LONGEST_WAIT_SECONDS, LASTS_SECONDS / _RENEWALS))
        over = threading.Event()
        keeper = threading.Thread(target=self._keep, args=[over], daemon=True)
        keeper.start()
        try:
            yield
        finally:
            over.set()
            keeper.join()
            with suppress(BucketError):  # it then runs out
                if self._write():  # so it is still ours, and nobody may take it for a while
                    self._bucket.delete([self._key])

    def _take(self) -> bool:
        return not self.held_elsewhere() and self._write()

    def _keep(self, over: threading.Event) -> None:
        while not over.wait(LASTS_SECONDS / _RENEWALS):
            with suppress(BucketError):
                if not self._write():
                    return

    def _write(self) -> bool:
        content = f"{self._holder} {secrets.token_hex(8)}".encode()  # a new ETag each time
        etag = self._bucket.swap(self._key, content, self._etag)
        self._etag = etag or self._etag
        return etag is not None
