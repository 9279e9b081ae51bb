"""Row steps that are classes, and may be async: `Transformer` and `Filter`."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

from clearwell.common.errors import DefinitionError, StopNowException
from clearwell.common.options import whole_number
from clearwell.model.scope import Scope
from clearwell.model.step import Callee, Columns, Outcome, RowMapper, RowStep
from clearwell.tables.values import Row
from clearwell.user_code.awaiting import resolved, wait_for
from clearwell.user_code.record_processor import RecordProcessor, own_copy, snapshot, started
from clearwell.user_code.results import LateEdits, require_verdict

_Call = Callable[[Row], Awaitable[Any]]


class Transformer(RecordProcessor, ABC):
    """Subclass this to write a step that makes any number of records of each one.

    Attributes:
        concurrency: How many records may wait on I/O at once. Their order is kept.
    """

    concurrency: int = 1

    @abstractmethod
    def transform_record(self, record: Row, /) -> Any:
        """Transform one record. It may be plain or async.

        Args:
            record: The record, which it may change.

        Returns:
            The new record or a list of them. It may also yield any number of records.
        """

    def as_step(self) -> RowStep:
        """Make the step that a phase runs."""
        return TransformerStep(self)


class ConcurrentTransformer(Transformer, ABC):
    """Subclass this for a transformer whose I/O blocks. It runs in threads, and order is kept.

    Args:
        thread_pool_size: How many records are worked on at once. By default it is 8.
    """

    thread_pool_size: int = 8

    def __init__(self, thread_pool_size: int | None = None) -> None:
        if thread_pool_size is not None:
            self.thread_pool_size = thread_pool_size

    def on_worker_thread_start(self) -> None:
        """Prepare one thread, before its first record."""


class Filter(RecordProcessor, ABC):
    """Subclass this to write a step that says which records to keep.

    Attributes:
        concurrency: How many records may wait on I/O at once. Their order is kept.
    """

    concurrency: int = 1

    @abstractmethod
    def filter_record(self, record: Row, /) -> Any:
        """Decide whether to keep one record. It may be plain or async.

        Args:
            record: The record.

        Returns:
            True to keep the record.
        """

    def as_step(self) -> RowStep:
        """Make the step that a phase runs."""
        return FilterStep(self)


class WorkerStep(RowStep, ABC):
    """Runs a method of `worker` over the rows, on a copy of it that belongs to the run."""

    method: str
    gives: Literal["rows", "verdict"]

    def __init__(self, worker: Transformer | Filter) -> None:
        self.worker = worker
        self.name = type(worker).__name__
        option = "thread_pool_size" if isinstance(worker, ConcurrentTransformer) else "concurrency"
        self.lanes = whole_number(f"{self.name}: {option}", getattr(worker, option))

    @abstractmethod
    def outcome(self, result: Any, record: Row, edits: LateEdits) -> Outcome:
        """What the method's result for `record` means."""

    def callee(self, scope: Scope) -> Callee:
        worker = self.worker
        hooks = {
            "start": RecordProcessor,
            "finish": RecordProcessor,
            "on_worker_thread_start": ConcurrentTransformer,
        }
        own = [
            name
            for name, base in hooks.items()
            if isinstance(worker, base)
            and getattr(getattr(worker, name), "__func__", None) is not getattr(base, name)
        ]
        obstacle = f"it has its own {own[0]}(), which may change what it reads" if own else ""
        return Callee(getattr(worker, self.method), {}, self.gives, awaits=True, obstacle=obstacle)

    @contextmanager
    def open(self, scope: Scope) -> Iterator[RowMapper]:
        worker, edits = own_copy(self.worker), LateEdits(self.name)
        call = awaitable(getattr(worker, self.method))
        with ExitStack() as stack:
            stack.enter_context(started(worker, scope.context.variables))
            if isinstance(worker, ConcurrentTransformer):
                threads = ThreadPoolExecutor(self.lanes, self.name, worker.on_worker_thread_start)
                call = _in_threads(call, stack.enter_context(threads))

            def outcomes(rows: list[Row]) -> Iterator[Outcome]:
                left, strict = iter(rows), scope.policy == "stop_now"
                while done := wait_for(self._until_fatal(call, left, strict, edits)):
                    yield from done
                edits.sift(rows)

            yield outcomes
            edits.refuse()

    async def _until_fatal(
        self, call: _Call, rows: Iterator[Row], strict: bool, edits: LateEdits
    ) -> list[Outcome]:
        """The rows' outcomes, in order. No row is begun after an error that may end the run."""
        import asyncio

        done: list[Any] = []
        halted = False

        async def lane() -> None:
            nonlocal halted
            for row in rows:
                at = len(done)
                done.append(None)
                try:
                    done[at] = self.outcome(await call(row), row, edits)
                except Exception as error:
                    done[at] = error
                    halted = (
                        halted or strict or isinstance(error, DefinitionError | StopNowException)
                    )
                if halted:
                    return

        await (lane() if self.lanes == 1 else asyncio.gather(*(lane() for _ in range(self.lanes))))
        return done


class TransformerStep(WorkerStep):
    """Runs a `Transformer`."""

    method = "transform_record"
    gives = "rows"

    def outcome(self, result: Any, record: Row, edits: LateEdits) -> Outcome:
        if result is record:
            return record  # type: ignore[no-any-return]
        if type(result) is _Yielded:
            for made in result.originals.values():
                edits.copy(self._checked(made))
            return list(result)
        if type(result) is list:
            return [edits.copy(self._checked(made)) for made in result]
        return edits.copy(result if type(result) is dict else self._checked(result))

    def _checked(self, result: Any) -> Any:
        if not isinstance(result, Mapping):
            got = "None" if result is None else f"a {type(result).__name__}"
            raise DefinitionError(
                f"{self.name}.transform_record gave {got}. It must return the record as a dict, "
                "or yield dicts. To drop a record, yield nothing or raise DropRowException."
            )
        return result


class FilterStep(WorkerStep):
    """Runs a `Filter`."""

    method = "filter_record"
    gives = "verdict"

    def __init__(self, worker: Filter) -> None:
        super().__init__(worker)
        require_verdict(worker.filter_record, f"{self.name}.filter_record")

    def columns_after(self, columns: list[str], tables: Mapping[str, Columns]) -> Columns:
        return columns

    def outcome(self, result: Any, record: Row, edits: LateEdits) -> Outcome:
        return bool(result)


class _Yielded(list[Any]):
    """What a generator gave. Each is copied as it comes, since it may be edited and come again."""

    def __init__(self) -> None:
        self.originals: dict[int, Any] = {}

    def take(self, record: Any) -> None:
        self.append(snapshot(record))
        self.originals[id(record)] = record


def awaitable(method: Callable[[Row], Any]) -> _Call:
    """`method` as a coroutine function, however it is written. What it yields comes as a list."""
    if inspect.iscoroutinefunction(method):
        return method

    async def call(record: Row) -> Any:
        result = method(record)
        if not isinstance(result, AsyncIterator | Iterator):
            return await resolved(result)
        yielded = _Yielded()
        if isinstance(result, Iterator):
            for made in result:
                yielded.take(made)
        else:
            async for made in result:
                yielded.take(made)
        return yielded

    return call


def _in_threads(call: _Call, threads: ThreadPoolExecutor) -> _Call:
    import asyncio

    return lambda record: asyncio.wrap_future(threads.submit(wait_for, resolved(call(record))))
