"""A few seeds of each trial in `support.fuzzing`. Raise the counts to search further."""

import pytest
from support import fuzzing


def test_a_table_saved_in_any_dialect_reads_back_the_same_or_is_refused():
    # Most of those that are refused have one line, which could be a header or a row.
    assert sum(map(fuzzing.round_trip, range(300))) > 280


def test_a_damaged_file_gives_rows_or_an_error(any_batch_size):
    for seed in range(300):
        fuzzing.damaged_file(seed)


@pytest.mark.parametrize("trial", [fuzzing.numbers, fuzzing.dates])
def test_a_value_is_read_exactly_or_not_at_all(trial):
    for seed in range(60):
        trial(seed)


def test_a_draft_runs_as_written():
    assert sum(map(fuzzing.drafted, range(40))) > 15
