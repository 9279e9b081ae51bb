"""What the engine tells a source that it reads, and what the source reports back."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec

from clearwell.common.advice import Advice
from clearwell.common.errors import DefinitionError
from clearwell.user_code.context import Context

Resource = TypeVar("Resource")


class OpenTransaction(NamedTuple):
    """Describe a transaction of the source's database that was open when the reading began.

    Attributes:
        id: Text that stays the same for as long as it is open.
        age: How long it has been open, if the database shows that.
        has_written: False if it is known to have changed no row and drawn no id so far.
    """

    id: str
    age: timedelta | None = None
    has_written: bool = True


@dataclass
class ReadReport:
    """Tell the engine what a source has found out about its input. Every attribute is optional.

    Attributes:
        fixed_schema: Set it before the first batch if all batches will have that one's schema.
            Phases then start at once, and later batches are asked for from another thread.
        stores_types: Set it before the first batch if the input tells text from numbers, as JSON
            and databases do. `infer_types` then makes no numbers of its text.
        checksum: Identifies the input. Without it, a checksum of the rows does.
        partial: Why the input is only part of the data, if it is. Modes that remove the rows which
            the input lacks then refuse it.
        is_corrections: Set it before the first batch if the input is corrected rejects.
        skipped: How many empty rows were passed over.
        notes: What was settled about the input, for the summary.
        advice: The options that would fix the faults in its batches.
        load_time_columns: Columns that describe this reading and not the record.
        json_columns: The columns whose own type is JSON, whatever values they have.
        primary_key: Set it before the first batch to the columns that identify a row, if known.
        uses_since: Set it if the source leaves old rows out when it is given a `since`.
        open_transactions: For a source with a cursor, those that may yet commit rows which this
            reading does not see. Look before the reading's snapshot is taken. None means that the
            source cannot tell.
        state: See `ReadContext.set_state`.
        request_starts: For a source that asks for its records in several overlapping requests, the
            line at which each one after the first begins. Where two of them give the same key, the
            record has changed meanwhile, and the later one is loaded.
        details: On a cluster, anything else that `Source.combine` needs to know.
    """

    fixed_schema: bool = False
    stores_types: bool = False
    checksum: str | None = None
    partial: str | None = None
    is_corrections: bool = False
    skipped: int = 0
    notes: list[str] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)
    load_time_columns: set[str] = field(default_factory=set)
    json_columns: set[str] = field(default_factory=set)
    primary_key: Sequence[str] = ()
    uses_since: bool = False
    open_transactions: Sequence[OpenTransaction] | None = None
    state: Any = None
    request_starts: Sequence[int] = ()
    details: Any = None


class SharedResources:
    """Share connections and the like among the sources of one run, until all have been read."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._opened: dict[Hashable, Any] = {}

    def get(self, key: Hashable, open: Callable[[], AbstractContextManager[Resource]]) -> Resource:
        """Return the resource under `key`. The first caller's `open` makes it.

        Args:
            key: What tells this resource from others, such as a database's address.
            open: A function that gives a context manager for the resource.
        """
        if key not in self._opened:
            self._opened[key] = self._stack.enter_context(open())
        resource: Resource = self._opened[key]
        return resource

    def close(self) -> None:
        """Close all the resources."""
        self._opened.clear()
        self._stack.close()


class Secret(Protocol):
    """Keep one secret of a source from run to run. Use it only while it is locked."""

    def load(self) -> Any:
        """Give what was last saved, or None."""

    def save(self, value: Any) -> None:
        """Save any JSON value, encrypted. It stays saved whatever becomes of the run.

        Args:
            value: Anything that JSON can hold.
        """


class Secrets(Protocol):
    """Keep a source's secrets in the run store, such as rotated refresh tokens."""

    def locked(self, name: str) -> AbstractContextManager[Secret]:
        """Have the secret of this name while inside, once no other run has it.

        Args:
            name: What the secret is kept under.
        """

    def encrypt(self, text: str) -> str:
        """Encrypt a secret that is to be kept elsewhere, as in the source's state.

        Args:
            text: The secret.
        """

    def decrypt(self, encrypted: str) -> str:
        """Undo `encrypt`. Raises `StoreError` if the store's key has changed.

        Args:
            encrypted: What `encrypt` has returned.
        """


@dataclass(frozen=True)
class ReadContext:
    """Give a source what it needs for one reading.

    Attributes:
        run: The run's variables, id and start.
        scratch: A private folder that is removed when the run ends.
        progress: Call it with how much has been read and how much there is, in any one unit.
        bookmark: The last `Batch.bookmark` that was saved, if this continues an interrupted run.
        state: What `set_state` was given in the last run that landed, or None.
        since: With a cursor, a `Decimal`, `date` or `datetime` below which the source may leave
            rows out. It is None until more has been loaded than the overlap that is read again for
            late rows, and where the source gives the cursor as text. It only saves work, as the
            engine takes out whatever has been loaded. Rows that equal it, and rows with no value,
            must be given.
        since_text: The same bound, as the source spells such values.
        watermark: A higher bound than `since`, for a source that can also pick rows by value. It
            may leave out the rows below it, except for those with one of the `owed_values`.
        owed_values: The cursor values of rejected rows that are still to be loaded.
        shared: Set if other sources of the run have this one's `snapshot_group`.
        readers: How many partitions are read at once, if the source `reads_in_parallel`.
        states: Call it for the `state` of each source of the run with this one's `snapshot_group`,
            by its origin, if one reading has to serve them all.
        knows_a_column: Call it with some words to learn whether the pipeline or its target has one
            of them as a column's name. That tells a header from a first row of data.
        report: Where the source notes what it finds out.
        cache: Shared by all the sources of the run, for what needs no closing, such as a token.
        secrets: Where to keep a credential that changes. It is None outside a run.
    """

    run: Context
    scratch: Path
    progress: Callable[[int, int | None], None] = lambda done, total: None
    bookmark: Any = None
    state: Any = None
    since: Any = None
    since_text: str | None = None
    watermark: Any = None
    owed_values: Sequence[Any] = ()
    shared: SharedResources | None = None
    report: ReadReport = field(default_factory=ReadReport)
    cache: dict[Hashable, Any] = field(default_factory=dict)
    secrets: Secrets | None = None
    readers: int = 1
    states: Callable[[], Mapping[str, Any]] = dict
    knows_a_column: Callable[[list[str]], bool] | None = None

    def set_state(self, state: Any) -> None:
        """Give the source's new state, which is committed together with the rows of this reading.

        The next run gets it as `state`. The source must be `stateful`, and its rows count as only a
        part of the data.

        Args:
            state: Anything that JSON can hold, other than None.
        """
        try:
            self.report.state = msgspec.json.decode(msgspec.json.encode(state))
        except TypeError as error:
            raise DefinitionError(f"A source's state must be JSON. {error}.") from None
