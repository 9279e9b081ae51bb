"""Finding: one thing that `clearwell doctor` has learnt about a source, a target or a project."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from clearwell.common.advice import Advice
from clearwell.common.disk import why_not_writable
from clearwell.common.errors import ClearwellError


@dataclass(frozen=True)
class Finding:
    """Report the outcome of one check that moves no row.

    Attributes:
        status: "ok" if the check passed. "problem" if the next run would fail. "warning" if a later
            run may fail. "unchecked" for something that only a real run can tell.
        message: What was found and what mends it, in full sentences and without credentials.
        code: A stable name for this kind of problem, as an error has.
        advice: Options that mend it.
        columns: For a source, the names of all its columns, if they are known. The pipeline's
            steps, keys and targets are then checked against them.
    """

    status: Literal["ok", "problem", "warning", "unchecked"]
    message: str
    code: str = ""
    advice: Sequence[Advice] = ()
    columns: Sequence[str] | None = None

    @classmethod
    def of_error(cls, error: ClearwellError) -> Finding:
        """Make the problem that an error describes.

        Args:
            error: What a run would fail with.
        """
        return cls("problem", error.problem, error.code, error.advice)

    @classmethod
    def of_folder(cls, folder: Path) -> Finding:
        """Check that files can be made in a local folder, without making any.

        Args:
            folder: The folder, which need not exist yet.
        """
        if reason := why_not_writable(folder):
            return cls("problem", reason, "not_writable")
        return cls("ok", "Its folder can be written to.")
