"""Sorting and finding repeats give the same result when the table has to go to disk."""

from pathlib import Path
from unittest import mock

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clearwell as cw
from clearwell.common import settings
from clearwell.tables.identity import identify, numbers
from clearwell.tables.repeats import find_repeats
from clearwell.tables.sorting import sort
from clearwell.tables.spill import Spill
from clearwell.tables.whole import Spool

KEYS = st.lists(
    st.tuples(st.sampled_from([None, "a", "b", "c" * 40]), st.none() | st.integers(0, 5)),
    min_size=1,
    max_size=60,
)
BUDGETS = st.sampled_from([300, 800, 1500, 1 << 20])


def table_of(keys):
    frame = pl.DataFrame(keys, schema={"k": pl.String, "n": pl.Int64}, orient="row")
    table = Spool(Path())
    at = numbers(0, frame.height)
    for batch in identify(frame.with_columns(at=at), at, "file", at).iter_slices(3):
        table.add(batch)
    return table


@given(KEYS, BUDGETS)
def test_a_sort_is_stable_with_nulls_last(keys, budget):
    with mock.patch.object(settings, "SPOOL_BYTES", budget):
        rows = pl.concat(sort(table_of(keys), [pl.col("k"), pl.col("n")], [False, True], Path()))

    def rank(at):
        k, n = keys[at]
        return k is None, k or "", n is None, -(n or 0)

    assert rows["at"].to_list() == sorted(range(len(keys)), key=rank)


@given(KEYS, BUDGETS, st.sampled_from(["first", "last", None]))
def test_each_repeat_names_its_twin(keys, budget, keep):
    with mock.patch.object(settings, "SPOOL_BYTES", budget):
        table = table_of(keys)
        with find_repeats(table, [pl.col("k"), pl.col("n")], keep, Path()) as repeats:
            twins = [twin for batch in table for twin in repeats.twins(batch.height)]

    def twin_of(at):
        alike = [other for other, key in enumerate(keys) if key == keys[at]]
        twin = alike[-1] if keep == "last" or (keep is None and at == alike[0]) else alike[0]
        return None if twin == at else f"line {twin}"

    assert twins == list(map(twin_of, range(len(keys))))
    assert repeats.exist == any(twins)


@pytest.mark.parametrize(
    "step", [cw.sort_by("n"), cw.drop_duplicate_rows(), cw.lookup("other", "n", prefix="other_")]
)
def test_the_pieces_on_disk_do_not_grow_with_the_square_of_the_table(step, monkeypatch):
    monkeypatch.setattr(settings, "BATCH_CELLS", 1600)
    monkeypatch.setattr(settings, "SPOOL_BYTES", 10_000)

    def pieces(count):
        rows = pl.DataFrame({"n": pl.int_range(count, eager=True).shuffle(0), "text": "abc"})
        phase = cw.Phase("p", [step], input="rows")
        with mock.patch.object(Spill, "put", autospec=True, side_effect=Spill.put) as put:
            run = cw.Pipeline(source={"rows": rows, "other": rows}, phases=[phase]).run()
        assert sorted(run.table()["n"]) == list(range(count))
        return put.call_count

    assert 0 < pieces(10_000) < 9 * pieces(2500)
