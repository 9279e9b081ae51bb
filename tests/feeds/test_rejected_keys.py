"""A sync spares the row of a rejected key, under whichever header that key came."""

import pytest
from support.running import query, write

from clearwell import IntColumn, Phase, Pipeline, Table


@pytest.mark.parametrize("headers", [("no", "ref"), ("id", "ref")])
@pytest.mark.parametrize("faulty", [1, 2])
def test_the_key_may_have_several_headers(headers, faulty):
    columns = [IntColumn("id", rename=["no", "ref"]), IntColumn("v", on_error="drop_row")]
    target = Table("sqlite:///shop.db", "t", mode="sync", key="id")
    pipeline = Pipeline("job", source="*.csv", phases=[Phase("c", columns=columns)], target=target)
    for bad in (None, faulty):
        for key, header in enumerate(headers, start=1):
            write(f"{key}.csv", f"{header},v\n{key},{'x' if key == bad else 5}\n")
        pipeline.run()
    assert query("shop.db", "SELECT id, v FROM t ORDER BY 1") == [(1, 5), (2, 5)]


def test_a_full_refresh_counts_a_key_once_that_is_both_loaded_and_rejected(sqlite):
    def run(rows, **options):
        phase = Phase("clean", columns=[IntColumn("n", on_error="drop_row")])
        return Pipeline(source=rows, phases=[phase], target=target).run(**options)

    target = Table(sqlite.url, "t", key="id")
    run([{"id": 1, "n": "1"}, {"id": 2, "n": "2"}])
    run([{"id": 1, "n": "3"}, {"id": 1, "n": "x"}], full_refresh=True)
    assert sqlite.rows("t") == [(1, 3)]
