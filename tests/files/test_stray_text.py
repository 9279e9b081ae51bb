"""Text that may or may not be rows: notes in a folder, and a first row of words."""

import pytest
from support.running import write

from clearwell import Pipeline, RunFailed


def read(source):
    return Pipeline(source=source).run()


@pytest.mark.parametrize("notes", ["Exports\nAsk Ann\n", "Daily, from Ann.\nAsk her.\n"])
def test_notes_beside_data_files_are_not_loaded_as_rows(notes):
    write("in/about.txt", notes)
    write("in/b.csv", "id,n\n1,a\n")
    with pytest.raises(RunFailed, match=r"about\.txt, which may be data.*\*\.csv"):
        read("in")
    write("in/about.txt", "id\tn\n2\tb\n")
    assert read("in").table().rows() == [("2", "b"), ("1", "a")]
