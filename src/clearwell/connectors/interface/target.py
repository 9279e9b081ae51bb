"""Target: anything that a table can be loaded into, alone or in one transaction with others."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from clearwell.common.advice import Advice
from clearwell.common.errors import DefinitionError
from clearwell.common.limits import RowLimit
from clearwell.common.options import ColumnNames, column_names, one_of
from clearwell.connectors.interface.child_tables import ChildTables
from clearwell.connectors.interface.findings import Finding
from clearwell.connectors.interface.modes import REPLACE, UPSERT, Mode, ModeName
from clearwell.connectors.interface.naming import Naming
from clearwell.connectors.interface.receipts import Receipt
from clearwell.connectors.interface.session import LoadRequest, LoadSession
from clearwell.connectors.interface.url_attribute import with_resolved_url

Keep = Literal["first", "last"]
"""Which of the rows that share a key is loaded."""
KEEPS: tuple[Keep, ...] = ("first", "last")

Guarantee = Literal["transactional", "idempotent", "at least once"]
"""What a failed load can leave behind. `Target` explains each."""


class Target(ABC):
    """Subclass this for something to load rows into.

    A subclass needs `guarantee`, `modes`, `address` and `open`. A target is a definition: making
    one does no I/O, and loading it changes none of its attributes. The engine enforces all of the
    arguments here, except for `replace_by`.

    Args:
        mode: One of the target's `modes`. By default `upsert` if there is a key, and otherwise the
            first of them.
        key: The columns that identify a row. Rows with a null or repeated key are errors.
        keep: Which of the rows that share a key is loaded, the "first" or the "last". Without it, a
            repeated key is an error.
        replace_by: With mode `replace`, the columns that make a group, such as a month. Only the
            groups that the input holds are replaced, so the input may be partial.
        groups_from: The columns of an earlier table that also name groups, as "orders.id", one for
            each of `replace_by`. A parent that has no children then loses its old ones.
        allow_empty: Whether an input with no rows may take away all of the target's.
        max_deleted: The most rows that a load may take away: a count, or a share such as "10%".
        input: The name of the table to load. By default, the pipeline's last.

    Attributes:
        guarantee: What a failure leaves. With "transactional", rows and receipt land together or
            not at all. With "idempotent", a load can be repeated with the same result. With "at
            least once" it cannot, so after an uncertain failure the engine asks the user.
        modes: The modes that its sessions can apply.
        replaces_groups: Whether its sessions obey `ApplyOptions.groups`.
        applies_changes: Whether its sessions obey `ApplyOptions.removed` and `unchanged`, and
            `Mode.deleted_column`. A change log needs that, and a `transaction_scope`.
        keeps_receipts: Whether its sessions store receipts. If not, the engine keeps them beside
            the runs, and does the locking too.
        knows_its_origin: Whether it stores `LoadRequest.origin` with its rows, and itself obeys
            `LoadRequest.spares_other_rows`. If not, the engine goes by the receipts.
        rejects_misfits: Whether the engine is to ask `LoadSession.misfits` about every row, and set
            aside those that do not fit. An instance may set it, as from an option.
        chosen_mode: The mode that it was given, if `mode` is not just the default.
        child_tables: Which arrays the engine is to load as tables of their own. An instance may set
            it if it has a `transaction_scope`, `renamed` and `replaces_groups`.
        streams: Whether a session may be given rows while phases are still running.
        applies_naming: Whether its sessions store columns under the names that `naming` gives.
        naming: What it calls the input's columns. The engine goes by it where it compares them with
            the stored ones, and gives `ApplyOptions.dropped_columns` by their stored names.
    """

    guarantee: Guarantee
    modes: ClassVar[Sequence[Mode]] = (REPLACE,)
    replaces_groups: ClassVar[bool] = False
    applies_changes: ClassVar[bool] = False
    keeps_receipts: ClassVar[bool] = True
    knows_its_origin: ClassVar[bool] = False
    rejects_misfits: bool = False
    streams: ClassVar[bool] = True
    applies_naming: ClassVar[bool] = False
    naming: Naming = Naming()
    chosen_mode: Mode | None = None
    child_tables: ChildTables | None = None

    def __init__(
        self,
        *,
        mode: ModeName | None = None,
        key: ColumnNames = None,
        keep: Keep | None = None,
        replace_by: ColumnNames = None,
        groups_from: ColumnNames = None,
        allow_empty: bool = False,
        max_deleted: float | str | None = None,
        input: str | None = None,
    ) -> None:
        self.key = column_names(key)
        self.replace_by = column_names(replace_by)
        self.groups_from = column_names(groups_from)
        self._take_mode(mode)
        self.keep = None if keep is None else one_of("keep", keep, KEEPS)
        self.allow_empty = allow_empty
        self.max_deleted = RowLimit.parse("max_deleted", max_deleted)
        self.input = input
        self._check_options()

    def _take_mode(self, mode: ModeName | None) -> None:
        by_name = {supported.name: supported for supported in self.modes}
        self.mode = by_name[one_of("mode", mode or self._default_mode().name, by_name)]
        if mode:
            self.chosen_mode = self.mode

    def _default_mode(self) -> Mode:
        if self.replace_by and REPLACE in self.modes:
            return REPLACE
        return UPSERT if self.key and UPSERT in self.modes else self.modes[0]

    def _check_options(self) -> None:
        if not self.key and (self.keep or self.mode.needs_key) and not self.is_place:
            what = "keep" if self.keep else f"Mode {self.mode.name!r}"
            raise DefinitionError(f"{what} needs key=, the columns that identify a row.")
        if self.replace_by and not self.replaces_groups:
            raise DefinitionError(f"{type(self).__name__} cannot replace single groups of rows.")
        if self.replace_by and self.mode != REPLACE:
            raise DefinitionError("replace_by goes with mode 'replace'.")
        if self.groups_from and len(self.groups_from) != len(self.replace_by):
            raise DefinitionError("groups_from needs one column for each of replace_by.")
        if self.child_tables:
            self._check_child_tables()

    def _check_child_tables(self) -> None:
        if not (self.key or self.is_place):
            raise DefinitionError(
                "Child tables need a key, the columns that identify a parent.",
                code="child_tables_need_key",
                advice=[Advice("To name it", {"key": "COLUMN"})],
            )
        if self.mode.keeps_versions or self.replace_by or self.rejects_misfits:
            raise DefinitionError(
                "Child tables do not go with mode 'history', replace_by or schema_changes='reject'."
            )

    @property
    @abstractmethod
    def address(self) -> str:
        """Where it is, such as an absolute path or a URL, with no secret in it."""

    @property
    def label(self) -> str:
        """What summaries and messages call it. By default, its address."""
        return self.address

    @property
    def is_anonymous(self) -> bool:
        """Whether other targets may have the same address, as functions with no name do."""
        return False

    @property
    def screens_rows(self) -> bool:
        """Whether some of a table's rows may be set aside on their way to this target."""
        return bool(self.key) or self.rejects_misfits

    @property
    def encoding_taken(self) -> str | None:
        """The name of the format that its sessions' `write_encoded` takes, if there is one."""
        return None

    @property
    def keeps_mixed_values(self) -> bool:
        """Whether a column may hold values of several types. If not, it comes as text."""
        return False

    @classmethod
    def from_url(cls, url: str, **options: Any) -> Self:
        """Make the target that a URL of its scheme stands for. By default, `cls(url, ...)`.

        Args:
            url: The URL that the user gave.
            **options: The options that the user gave with it, as on the command line.
        """
        make: Any = cls
        return make(url, **options)  # type: ignore[no-any-return]

    @abstractmethod
    def open(self, request: LoadRequest) -> LoadSession:
        """Start a session, which must change nothing yet.

        Args:
            request: The load, with its mode and its columns.

        Raises:
            TargetError: If the target cannot be reached, from here or from the session.
            DataError: If only other data can help, from here or from the session.
        """

    @property
    def transaction_scope(self) -> str | None:
        """What the targets have in common that can commit together, or None if it cannot."""
        return None

    def open_transaction(self) -> SharedTransaction:
        """Start a transaction for this target and others of its `transaction_scope`."""
        raise NotImplementedError(f"{type(self).__name__} has no transaction_scope")

    def check(self) -> None:  # noqa: B027
        """Raise before any long work, if it is cheap to find that the load could not be done."""

    def check_loading(self, request: LoadRequest) -> Iterable[Finding]:
        """Check for `clearwell doctor` that it may be loaded, and change nothing.

        Yield a finding for each thing that is checked, and for each that only a run can tell. An
        error that is raised counts as a problem too. `check` is called first. If no problem is
        found, a target that `keeps_receipts` is then opened as for a dry run, to read them.

        Args:
            request: The load. Its schema has the input's column names, with the type Null, or is
                empty if they are not known.
        """
        return [Finding("unchecked", "Only a run shows whether it may be written to.")]

    def resolved(self, variables: Mapping[str, Any]) -> Self:
        """Return a copy with a run's variables filled in, as by `fill_variables`.

        By default that is done for an attribute `url`, which may also be `profile:NAME/SCHEME` for
        that profile's setting `SCHEME_URL`.

        Args:
            variables: The run's variables.
        """
        return with_resolved_url(self, variables)

    def with_default_name(self, name: str | None) -> Self:
        """Return a copy that has the main source's `table_name`, if it was given no name.

        Args:
            name: The main source's `table_name`, or None if it has none.
        """
        return self

    @property
    def is_place(self) -> bool:
        """Whether it is a database or a folder with no table named, and so can take several."""
        return False

    def renamed(self, name: str) -> Self:
        """Return a copy that loads the table `name` of the same database or folder.

        Args:
            name: The other table's name.
        """
        raise DefinitionError(f"{self.label} takes only one table.", code="several_tables")

    def for_table(
        self,
        name: str,
        *,
        mode: ModeName | None = None,
        key: ColumnNames = None,
        replace_by: ColumnNames = None,
        child_tables: ChildTables | None = None,
    ) -> Self:
        """Make the target for another table of the same database or folder, by `renamed`.

        Args:
            name: The table's name.
            mode: Its mode, or None for the default.
            key: Its key.
            replace_by: The columns that make its groups.
            child_tables: Which of its arrays become tables. It keeps all other options.
        """
        other = copy.copy(self.renamed(name))
        other.key, other.replace_by = column_names(key), column_names(replace_by)
        other.child_tables, other.groups_from = child_tables, column_names(None)
        other._take_mode(mode)
        other._check_options()
        return other

    def local_paths(self) -> list[Path]:
        """List the files that it overwrites."""
        return []


class SharedTransaction(ABC):
    """Subclass this to commit the loads of several tables in one step, on one connection.

    Its `open`, `lock`, `commit` and `close` take the place of `Target.open`, and of each session's
    `lock`, `commit` and `abort`. The engine calls, in this order:

    1. For one table after another: `open`, and the session's `receipts`, `write` and
       `finish_writing`.
    2. `lock`, unless it is a dry run.
    3. For each session: `receipts`, `has_rows` and `apply`.
    4. `commit`, unless it is a dry run. It may then begin again, with new sessions.
    5. `close`, which may also come at any earlier point, and always comes after an error.
    """

    @abstractmethod
    def open(self, target: Target, request: LoadRequest) -> LoadSession:
        """Start a session, which must change nothing yet.

        Args:
            target: A target with this transaction's `transaction_scope`. No table has two sessions
                in one commit.
            request: Its load.
        """

    @abstractmethod
    def lock(self, sessions: Sequence[LoadSession]) -> None:
        """Wait until no other load has any of these sessions' tables, and keep them all.

        The locks are taken in an order that does not depend on that of `sessions`, so that two
        transactions cannot wait for each other. A session that is left out changes nothing.

        Args:
            sessions: The sessions whose tables are to change.
        """

    @abstractmethod
    def commit(self, receipts: Mapping[LoadSession, Receipt]) -> None:
        """Make all the changes show, store all the receipts in the same step, and unlock.

        Args:
            receipts: The receipt of each session that was locked. If `apply` was not called for
                one, only its state changes.
        """

    @abstractmethod
    def close(self) -> None:
        """Undo whatever has not been committed, and release everything."""
