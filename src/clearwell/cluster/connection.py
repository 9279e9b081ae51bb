"""The connection to a Dask scheduler. All that Clearwell asks of `distributed` is here."""

from __future__ import annotations

import logging
import queue
import secrets
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Self, TypeVar

from clearwell.cluster import builds
from clearwell.cluster.shared_storage import SharedStorage
from clearwell.common.errors import ClusterError, DefinitionError, missing_extra
from clearwell.common.redaction import redact

if TYPE_CHECKING:
    from distributed import Client, Future

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_SECONDS_OF_SILENCE = 30
_MINUTES_WITHOUT_WORKERS = 10
_LARGEST_INLINE = 256 << 10


class DaskConnection:
    """Submits tasks to a Dask scheduler, and explains its failures. See `Cluster`."""

    def __init__(self, scheduler: Any, *, timeout: float = 30) -> None:
        try:
            import distributed
        except ImportError:
            raise missing_extra("dask", "A cluster") from None
        if not scheduler:  # Dask would start a cluster of its own
            raise DefinitionError(
                "A cluster needs its scheduler's address, as in tcp://10.0.0.5:8786."
            )
        self._looked_at = self._workers_seen_at = time.monotonic()
        self._owned = not isinstance(scheduler, distributed.Client)
        self.client: Client = _connect(scheduler, timeout) if self._owned else scheduler
        try:
            self._check_workers(timeout)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection to the scheduler. The cluster goes on running."""
        if self._owned:
            self.client.close()

    def threads(self) -> int:
        """Count the tasks that the workers can run at once."""
        with self._explained():
            return max(1, sum(self.client.nthreads().values()))

    def require_storage(self, storage: SharedStorage, token: str) -> None:
        """Raise `DefinitionError` unless every worker can use `storage`."""
        self.on_each_worker(storage.require, token)

    def on_each_worker(self, function: Callable[..., object], *arguments: Any) -> None:
        """Call `function` on each worker that is alive. A `DefinitionError` names its worker."""
        with self._explained():
            answers = self.client.run(function, *arguments, on_error="return")
        for address, answer in answers.items():
            if isinstance(answer, DefinitionError):
                raise DefinitionError(str(answer).replace("A worker", f"The worker {address}", 1))
            if isinstance(answer, Exception) and not isinstance(answer, OSError):
                raise DefinitionError(
                    f"The worker {address} cannot run Clearwell ({answer}). Install the same "
                    "Python and clearwell[dask] on the scheduler and the workers as here."
                )

    def in_order(
        self,
        function: Callable[[Mapping[str, str], bytes, bytes], Result],
        versions: Mapping[str, str],
        common: bytes,
        tasks: Sequence[bytes],
        on_result: Callable[[int, Result], object] = lambda position, result: None,
    ) -> Generator[Result, None, None]:
        """Run `function` for each task on the workers, and yield the results in order.

        Closing the generator cancels the tasks that are left.

        Args:
            function: Takes `versions`, `common` and one of `tasks`.
            versions: The library versions that a worker must have.
            common: What all the tasks need. It is sent once.
            tasks: The input of each task.
            on_result: Called with a task's position and result as soon as that task ends.
        """
        ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
        positions: dict[Future, int] = {}
        results: dict[int, Result] = {}
        try:
            shared = self.share(common)
            for position, task in enumerate(tasks):
                future = self.submit(function, versions, shared, task)
                positions[future] = position
                future.add_done_callback(ended.put)
            for position in range(len(tasks)):
                while position not in results:
                    future = self._next(ended)
                    results[positions[future]] = result = self.result(future)
                    on_result(positions.pop(future), result)
                    future.release()  # or Dask would compute it again if its worker died
                yield results.pop(position)
        finally:
            self.cancel(list(positions))

    def share(self, content: bytes) -> Any:
        """Give a stand-in for `content` that many tasks can take, so that it is sent once."""
        # Not `scatter`, whose data is lost with the worker that holds it.
        return content if len(content) <= _LARGEST_INLINE else self.submit(bytes, content)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        """Start a task, after those that were submitted before it."""
        key = f"clearwell_{function.__name__}-{secrets.token_hex(16)}"
        with self._explained():
            return self.client.submit(function, *arguments, key=key, fifo_timeout="0ms")

    def result(self, future: Future) -> Any:
        """Wait for a task, and give its result or raise its error."""
        while True:  # a finished task is run again if its worker dies before this has its result
            try:
                with self._explained(future):
                    return future.result(timeout=_SECONDS_OF_SILENCE)
            except TimeoutError:
                if future.status == "error":
                    raise
                self.watch_workers()

    def watch_workers(self) -> None:
        """Raise `ClusterError` if there has long been no worker. Call it while waiting."""
        if (now := time.monotonic()) - self._looked_at < _SECONDS_OF_SILENCE:
            return
        long_unwatched, self._looked_at = now - self._looked_at > 2 * _SECONDS_OF_SILENCE, now
        with self._explained():
            if self.client.nthreads() or long_unwatched:
                self._workers_seen_at = now
                return
        if now - self._workers_seen_at >= _MINUTES_WITHOUT_WORKERS * 60:
            raise ClusterError(
                f"The cluster has had no workers for {_MINUTES_WITHOUT_WORKERS} minutes. Start "
                "some, and run again under the same run id: finished parts are kept."
            )
        log.warning("The cluster has no workers left. Waiting for one.")

    def cancel(self, futures: list[Future]) -> None:
        """Withdraw tasks, if the scheduler is still there."""
        if futures and self.client.status == "running":
            with suppress(OSError):
                self.client.cancel(futures)

    def _next(self, ended: queue.SimpleQueue[Future]) -> Future:
        while True:
            try:
                return ended.get(timeout=_SECONDS_OF_SILENCE)
            except queue.Empty:
                self.watch_workers()

    def _check_workers(self, timeout: float) -> None:
        try:
            self.client.wait_for_workers(1, timeout=timeout)
        except TimeoutError:
            raise ClusterError(
                f"The cluster has had no workers for {timeout:g} s. Start some with `dask worker`."
            ) from None
        self.on_each_worker(builds.require, builds.versions())

    @contextmanager
    def _explained(self, task: Future | None = None) -> Iterator[None]:
        from distributed import KilledWorker
        from distributed.client import ClosedClientError

        try:
            yield
        except KilledWorker as error:
            raise ClusterError(
                f"{error.allowed_failures + 1} workers died on one task, the last at "
                f"{error.last_worker.address}. See their logs; they may need more memory."
            ) from None
        except (CancelledError, ClosedClientError, OSError) as error:
            if task and (task.status == "error" or isinstance(error, TimeoutError)):
                raise  # the task's own, or the end of a wait
            raise ClusterError(
                "The cluster's scheduler has gone, or has cancelled the tasks. "
                "Run again under the same run id: finished parts are kept."
            ) from None


def _connect(scheduler: Any, timeout: float) -> Client:
    from distributed import Client

    try:
        return Client(scheduler, timeout=timeout, set_as_default=False)
    except OSError:
        raise ClusterError(
            f"No Dask scheduler answers at {redact(str(scheduler))}. Check the address, and that "
            "`dask scheduler` is running there."
        ) from None
    except (TypeError, ValueError) as error:
        if "ssl_context" in str(error):
            raise DefinitionError(
                f"{redact(str(scheduler))} needs certificates. Name them in Dask's settings, "
                "under distributed.comm.tls."
            ) from None
        raise DefinitionError(
            f"{redact(repr(scheduler))} is not a scheduler's address, such as "
            f"tcp://10.0.0.5:8786: {redact(str(error))}"
        ) from None
