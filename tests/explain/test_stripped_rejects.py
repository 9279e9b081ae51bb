"""Corrected rejects with no `reject_` column are known by their rows, wherever they turn up."""

from pathlib import Path

import pytest
from support.running import clearwell, fail, query, run, write

from clearwell import IntColumn, Table

WHOLE = "id,land,net\n" + "".join(f"{n},DE,{'n/a' if n % 10 == 0 else n}\n" for n in range(1, 41))
FIXED = "ID,land,net\n40,DE,1\n10,DE,1\n20,FR,1\n99,DE,1\n"
PHASE = {"columns": [IntColumn("id"), IntColumn("net", on_error="drop_row")]}


def orders(mode, **options):
    return Table("sqlite:///shop.db", "orders", key="id", mode=mode, **options)


def count():
    return query("shop.db", "SELECT count(*) FROM orders")[0][0]


@pytest.mark.parametrize("mode", ["replace", "sync"])
def test_saved_over_the_pipelines_own_source(mode, any_batch_size):
    run(WHOLE, target=orders(mode), **PHASE)
    assert "by 'id', it has the rows that run" in str(fail(FIXED, target=orders(mode), **PHASE))
    assert count() == 36
    run(FIXED, target=orders(mode, allow_empty=True), **PHASE)
    assert count() == 4


def test_given_to_another_command():
    run(WHOLE, target=orders("replace"), **PHASE)
    call = "load", write("b.csv", FIXED), "shop.db", "--mode", "replace", "--table"
    assert "may be corrected rejects" in clearwell(*call, "orders", status=1).stderr
    assert count() == 36
    clearwell(*call, "others")


def test_bound_for_a_file():
    run(WHOLE, target="out.csv", **PHASE)
    assert "delete that file" in str(fail(FIXED, target="out.csv", **PHASE))
    Path("out.csv").unlink()
    assert run(FIXED, target="out.csv", **PHASE).table().height == 4


@pytest.mark.parametrize("ids", [(41, 42, 43), (9, 10, 20)], ids=["new rows", "loaded rows too"])
def test_a_small_input_of_other_rows_still_replaces(ids):
    run(WHOLE, target=orders("replace"), **PHASE)
    run("id,land,net\n" + "".join(f"{n},DE,1\n" for n in ids), target=orders("replace"), **PHASE)
    assert count() == 3
