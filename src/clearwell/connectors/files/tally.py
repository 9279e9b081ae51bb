"""What a reading of several files has found so far, in one process or in one of a cluster's."""

from __future__ import annotations

from dataclasses import dataclass, field

from clearwell.connectors.files import limits, selection

_MOST_NOTES = 12


@dataclass
class Tally:
    """The facts that span files.

    Attributes:
        spellings: The first spelling of each column's name, by its folded form.
        text_columns: The columns that have text in some file, where types may be mixed.
        integer_columns: Likewise, those that have whole numbers or booleans in some file.
        notes: The files that each note is about.
        passed_over: The names of the files, and of archives' members, that were not read.
        columns: All the columns.
        checksums: That of each downloaded file, if a cluster's worker read them.
        files: How many files and members were read.
        rows: How many rows they gave.
        cells: How many cells those rows had.
    """

    spellings: dict[str, str] = field(default_factory=dict)
    text_columns: set[str] = field(default_factory=set)
    integer_columns: set[str] = field(default_factory=set)
    notes: dict[str, list[str]] = field(default_factory=dict)
    passed_over: list[str] = field(default_factory=list)
    columns: set[str] = field(default_factory=set)
    checksums: list[str] = field(default_factory=list)
    files: int = 0
    rows: int = 0
    cells: int = 0

    def add(self, later: Tally) -> None:
        """Take in what the next files have shown."""
        self.spellings = later.spellings | self.spellings
        self.text_columns |= later.text_columns
        self.columns |= later.columns
        for note, origins in later.notes.items():
            self.notes.setdefault(note, []).extend(origins)
        self.passed_over += later.passed_over
        self.checksums += later.checksums
        self.files += later.files
        self.rows += later.rows
        self.cells += later.cells

    def check_size(self, origin: str) -> None:
        """Apply the limits to the whole table, which has the columns of all its batches."""
        limits.check_columns(origin, len(self.columns))
        limits.check_sparseness(origin, self.rows, len(self.columns), self.cells)

    def summary(self) -> list[str]:
        """Word the notes for the run's summary."""
        notes = []
        if self.files > 1:
            notes.append(f"{self.files:,} files")
        if self.passed_over:
            notes.append(selection.passed_over_note(self.passed_over))
        for note, (first, *others) in self.notes.items():
            which = f"{first} and {len(others):,} more" if others else first
            notes.append(f"{which}: {note}" if self.files > 1 else note)
        if more := notes[_MOST_NOTES:]:
            notes[_MOST_NOTES:] = [f"and {len(more):,} more such notes"]
        return notes
