"""Downloading rejected rows, correcting them, and loading each once."""

import io
import re
from pathlib import Path

import openpyxl
import pytest
from support.running import query, write

from clearwell import DefinitionError
from clearwell.server.reject_sheets import read_corrected

ROWS = "id,qty,email\n1,5,ann@x.org\n2,five,bob@x.org\n3,=six,cy@x.org\n4,?,di@x.org\n"


def define(name, mode):
    write(f"{name}.csv", ROWS)
    write(
        f"{name}.py",
        f"""
        from clearwell import Column, IntColumn, Phase, Pipeline, Table
        qty, email = IntColumn("qty", on_error="drop_row"), Column("email", sensitive=True)
        clean = Phase("clean", columns=[IntColumn("id"), qty, email])
        target = Table("sqlite:///{name}.db", "t", mode="{mode}")
        job = Pipeline("{name}", source="{name}.csv", phases=[clean], target=target)
        """,
    )


def test_corrections_from_the_grid_and_from_a_masked_workbook_load_once_each(app):
    def correct(line, **cells):
        rows = [{"file": "fixes.csv", "line": line, "cells": cells}]
        return app.put(f"{path}/corrections", rows=rows)["changed"]

    def load():
        return app.ended(app.post(f"{path}/corrections/load")["pipeline_run"]["id"])["id"]

    define("fixes", "replace")
    number = app.ended(app.start("fixes"))["id"]
    path = f"/api/pipeline_runs/{number}"
    assert "bob@" not in app.page(f"/runs/{number}", tab="correct")
    assert "bob@" in app.page(f"/runs/{number}", tab="correct", reveal=True)
    masked, whole = (
        app.owner.get(f"{path}/rejects", params={"reveal": shown}) for shown in (False, True)
    )
    assert ("bob@" in masked.text, "'=six" in whole.text, "bob@" in whole.text) == (
        False,
        True,
        True,
    )
    assert "SENSITIVE" in whole.headers["content-disposition"]

    correct(3, qty="50", email="new@x.org")
    correct(4, qty="still wrong")
    correct(5, id="four", qty="7")  # an error, which would fail a whole run
    verdicts = app.post(f"{path}/corrections/check")["rows"]
    assert [row["verdict"] for row in verdicts] == ["passes", "rejected", "rejected"]
    assert "new@" not in app.page(f"/runs/{number}", tab="correct")
    recorded = app.page(f"/runs/{load()}")
    assert "2 corrections" in recorded
    assert "@x.org" not in recorded
    assert correct(3, qty="51") == 0
    correct(5, id="40")

    book = openpyxl.load_workbook(io.BytesIO(app.owner.get(f"{path}/rejects?format=xlsx").content))
    for row, qty in zip(book.active.iter_rows(min_row=2), (52, 6, 7), strict=True):
        row[3].value = qty
    book.save(saved := io.BytesIO())
    assert app.owner.put(f"{path}/corrections/file", content=saved.getvalue()).json() == {
        "changed": 1
    }
    load()
    app.refused("POST", f"{path}/corrections/load", 409)
    assert query("fixes.db", "SELECT * FROM t ORDER BY id") == [
        (1, 5, "ann@x.org"),
        (2, 50, "new@x.org"),
        (3, 6, "cy@x.org"),
        (40, 7, "di@x.org"),
    ]


def test_a_typed_source_keeps_its_types_through_a_correction(app):
    query("typed.db", "CREATE TABLE t AS SELECT 1 AS id, 2.5 AS net UNION SELECT 2, -4.0")
    write(
        "typed.py",
        """
        from clearwell import DropRowException, Phase, Pipeline, Table, row_step

        @row_step
        def positive(row):
            if row["net"] < 0:
                raise DropRowException("is negative")
            return row | {"next": row["id"] + 1}

        source = Table("sqlite:///typed.db", "t", cursor="id")
        target = Table("sqlite:///typed_out.db", "t", mode="append")
        job = Pipeline("typed", source=source, phases=[Phase("clean", [positive])], target=target)
        """,
    )
    number = app.ended(app.start("typed"))["id"]
    path = f"/api/pipeline_runs/{number}"
    (event,) = app.get(f"{path}/events")["events"]
    row = {"file": event["source"], "line": event["line"], "cells": {"net": "4"}}
    app.put(f"{path}/corrections", rows=[row])
    recorded = app.ended(app.post(f"{path}/corrections/load")["pipeline_run"]["id"])["id"]
    assert re.search(r"-4.0</code>.*?4.0</code>", app.page(f"/runs/{recorded}"), re.DOTALL)
    app.ended(app.start("typed"))
    assert query("typed_out.db", "SELECT * FROM t") == [(1, 2.5, 2), (2, 4.0, 3)]


def test_corrections_wait_for_a_word_once_a_later_run_has_succeeded(app):
    define("later", "append")
    path = f"/api/pipeline_runs/{app.ended(app.start('later'))['id']}/corrections"
    app.put(path, rows=[{"file": "later.csv", "line": 3, "cells": {"qty": "5"}}])
    app.refused("PUT", path, 422, rows=[{"file": "later.csv", "line": 2, "cells": {"qty": "5"}}])
    write("later.csv", "id,qty,email\n2,5,bob@x.org\n")
    app.ended(app.start("later"))
    assert "has succeeded since" in app.refused("POST", f"{path}/load", 409)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffreject_line,qty\r\n3,'=é\r\n".encode(),
        "sep=;\nMy notes\nReject_Line;qty\n  \n3;=é\n;\n".encode(),
        '"qty"\t"reject_line"\r\n=é\t3\r\n'.encode("utf-16"),
    ],
)
def test_a_corrected_file_is_read_however_it_was_saved(content):
    Path("saved").write_bytes(content)
    assert read_corrected(Path("saved")).to_dicts() == [{"reject_line": "3", "qty": "=é"}]


@pytest.mark.parametrize(
    "content",
    [b"", b"id,qty\n1,2\n", b"reject_line,qty\n3,1,5\n", b"reject_line\n\xe9", b"PK\x03\x04x"],
)
def test_a_file_that_cannot_be_matched_to_its_rows_is_refused(content):
    Path("saved").write_bytes(content)
    with pytest.raises(DefinitionError):
        read_corrected(Path("saved"))


def test_a_row_is_found_by_any_value_and_diffs_page_through_every_row(app):
    cells = "".join(f"{n}, Name {n} ,p{n}@x.org\n" for n in range(1, 121))
    write("many.csv", "id,name,email\n" + cells)
    write(
        "many.py",
        """
        from clearwell import Column, IntColumn, Phase, Pipeline
        columns = [IntColumn("id"), Column("name", fix_value_fn="strip")]
        columns += [Column("email", sensitive=True)]
        many = Pipeline("many", source="many.csv", phases=[Phase("clean", columns=columns)])
        """,
    )
    number = app.ended(app.start("many"))["id"]

    def found(text):
        return re.findall(
            r"many.csv line (\d+)<", app.page(f"/runs/{number}", tab="why", search=text)
        )

    assert [found(text) for text in ("11", "name 7", "ME 120", "p11@x.org")] == [
        ["12"],
        ["8"],
        ["121"],
        [],
    ]
    pages = [app.page(f"/runs/{number}", tab="diff", offset=offset) for offset in (0, 50, 100)]
    assert [">Next<" in html for html in pages] == [True, True, False]
    lines = re.findall(r'<tr class="cw-(?:changed|removed)">\s*<td[^>]*>line (\d+)', "".join(pages))
    assert sorted(map(int, lines)) == list(range(2, 122))
    report = app.owner.get(f"/api/pipeline_runs/{number}/report")
    assert report.headers["content-disposition"].startswith("attachment")
    assert "many.csv" in report.text


def test_the_servers_state_holds_no_corrected_cell_in_clear(app):
    define("sealed", "append")
    number = app.ended(app.start("sealed"))["id"]
    rows = [{"file": "sealed.csv", "line": 3, "cells": {"email": "typed-marker@x.org"}}]
    app.put(f"/api/pipeline_runs/{number}/corrections", rows=rows)
    assert "typed-marker" in app.page(f"/runs/{number}", tab="correct", reveal=True)
    stored = [path.read_bytes() for path in Path().rglob("state.sqlite*")]
    assert any(b"sealed.csv" in content for content in stored)
    assert not any(b"typed-marker" in content for content in stored)
