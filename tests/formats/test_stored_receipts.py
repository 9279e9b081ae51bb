"""Receipts and cursors that an earlier version wrote: later runs lose nothing and repeat nothing.

No run's folder is there, so each test goes by what the target itself remembers.
"""

import sqlite3
from contextlib import closing, nullcontext
from pathlib import Path

import pytest
from formats import dumps, features
from formats.receipts import MODES, Project
from formats.store_formats import STORED, TARGETS, VERSIONS

from clearwell import File, Pipeline

FIRST_ROWS = [(1, "a"), (2, "b"), (3, "c")]
REGIONS = [(1, "north"), (2, "north"), (101, "south"), (102, "south")]


def add(file_name, *lines):
    with Path(file_name).open("a") as file:
        file.writelines(f"{line}\n" for line in lines)


def check_cursors(project, server):
    add("ids.csv", "4,d")
    with closing(sqlite3.connect("app.sqlite", isolation_level=None)) as app:
        app.execute("INSERT INTO events VALUES (4, 'd')")
    add("times.csv", "4,2024-05-01T10:00:00Z,d")
    for mode in MODES:
        for kind in ("ids", "table", "ties", "lookback"):
            name, expected = f"{kind}_{mode}", [*FIRST_ROWS, (4, "d")]
            if mode == "upsert":  # if the row were loaded again, this would be undone
                server.change(name, 3, "edited")
                expected[2] = (3, "edited")
            for _ in range(2):
                project.with_cursor(kind, mode).run()
                assert server.rows(name) == expected, name


def check_a_late_row_within_the_lookback(project, server):
    add("times.csv", "5,2024-05-01T08:30:00Z,late")
    for mode in MODES:
        project.with_cursor("lookback", mode).run()
        assert [key for key, _ in server.rows(f"lookback_{mode}")] == [1, 2, 3, 4, 5], mode


def check_a_cursor_for_each_region_and_pipeline(project, server):
    add("north.csv", "3,north")
    add("south.csv", "103,south")
    expected = sorted([*REGIONS, (3, "north"), (103, "south")])
    server.change("regions_upsert", 101, "edited")
    for region in ("south", "north", "south"):
        project.sharing_a_table(region).run()
        for mode in MODES:
            project.with_cursor("regions", mode).run({"region": region})
    assert server.rows("shared") == server.rows("regions_append") == expected
    assert server.rows("regions_upsert") == sorted({**dict(expected), 101: "edited"}.items())


def check_finished_run_ids(project, server):
    for run_id in ("first", "second"):
        project.plain().run(run_id=run_id)
    assert server.rows("plain") == sorted(FIRST_ROWS[:2] * 2)
    project.plain().run(run_id="third")
    assert server.rows("plain") == sorted(FIRST_ROWS[:2] * 3)


def check_an_unchanged_input(project, server):
    project.skipping_unchanged().run()
    assert server.rows("prices") == FIRST_ROWS[:2]
    Path("prices.csv").write_text("id,note\n3,c\n")
    for _ in range(2):
        project.skipping_unchanged().run()
        assert server.rows("prices") == FIRST_ROWS


@pytest.fixture(params=VERSIONS)
def version(request):
    """Since 0.2.0, a feed is known by its source's absolute path."""
    with nullcontext() if request.param == "0.1.0" else features.in_the_same_place():
        yield request.param


@pytest.mark.parametrize("kind", TARGETS)
def test_later_runs_go_on_from_the_stored_receipts(kind, version, request):
    server = dumps.for_fixture(kind, request.getfixturevalue(kind))
    server.restore((STORED / version / "receipts" / server.file_name).read_text())
    project = Project(server.target)
    project.write_inputs()
    check_cursors(project, server)
    check_a_late_row_within_the_lookback(project, server)
    check_a_cursor_for_each_region_and_pipeline(project, server)
    check_finished_run_ids(project, server)
    check_an_unchanged_input(project, server)
    if kind == "ckan":  # 0.1.0 kept cursors in public
        assert (
            "cursors" not in server.portal.anonymous("package_show", id=server.portal.package).text
        )


def test_an_unchanged_input_in_partition_folders_is_not_appended_again(sqlite):
    """0.1.0 knew files by their bytes alone. Now their partitions count as well."""
    server = dumps.DatabaseDump(sqlite)
    server.restore((STORED / "0.1.0" / "receipts" / server.file_name).read_text())
    source = File("in/*/prices.csv", skip_unchanged=True)
    prices = Pipeline("prices", source=source, target=server.target("prices", mode="append"))
    Path("in/year=2024").mkdir(parents=True)
    for text in ("id,note\n1,a\n2,b\n", "id,note\n3,c\n", "id,note\n3,c\n"):
        Path("in/year=2024/prices.csv").write_text(text)
        prices.run()
    assert server.rows("prices") == FIRST_ROWS
    Path("in/year=2024").rename("in/year=2025")
    prices.run()
    assert server.rows("prices") == [*FIRST_ROWS, (3, "c")]
