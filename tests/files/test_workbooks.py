import re
import struct
import zipfile
from datetime import UTC, date, datetime, time
from decimal import Decimal

import openpyxl
import polars as pl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from support.files import cells, faults, lines, read, refusal
from support.running import fail, rows, run

from clearwell import File, FloatColumn, IntColumn, Pipeline, infer_types

TABLE = [
    ("id", "code", "day", "at", "net"),
    (1, "02", date(2024, 1, 31), datetime(2024, 1, 31), 2.5),
    (2, "10", date(1999, 12, 1), datetime(2024, 1, 31, 10, 30), 3),
]


TOO_LARGE = "cells, and the limit is 100,000,000. Delete the rows"


def save(epoch=None, **sheets):
    book = openpyxl.Workbook()
    book.epoch = epoch or book.epoch
    book.remove(book.active)
    for name, content in sheets.items():
        sheet = book.create_sheet(name)
        for row in content:
            sheet.append(row)
    book.save("in.xlsx")


def rewrite_sheet(pattern, replacement):
    with zipfile.ZipFile("in.xlsx") as old:
        members = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile("in.xlsx", "w") as new:
        for name, content in members.items():
            if name.endswith("sheet1.xml"):
                content, count = re.subn(pattern, replacement, content)
                assert count
            new.writestr(name, content)


@pytest.mark.parametrize("epoch", [None, CALENDAR_MAC_1904])
def test_cells_keep_their_types(epoch, any_batch_size):
    save(epoch, Data=TABLE)
    assert cells(read(None, "in.xlsx")) == TABLE
    assert rows(run("in.xlsx", infer_types()))[0]["code"] == "02"


@pytest.mark.parametrize("claimed", [b"A1", b"A1:XFD1048576"])
def test_false_dimensions_do_not_matter(claimed):
    save(Data=TABLE)
    rewrite_sheet(rb'dimension ref="[^"]*"', b'dimension ref="%s"' % claimed)
    assert cells(read(None, "in.xlsx")) == TABLE


def test_a_far_cell_costs_no_more_than_a_near_one():
    save(Data=TABLE)
    far = b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row></sheetData>'
    rewrite_sheet(b"</sheetData>", far)
    result = read(None, "in.xlsx")
    assert lines(result) == [2, 3, 1_048_576]
    assert [row[:5] for row in cells(result)[:3]] == TABLE
    assert cells(result)[-1][-1] == 1
    assert cells(read(None, "in.xlsx", column_range="A:E")) == TABLE


def test_a_sheet_of_scattered_cells_is_refused():
    save(Data=TABLE)
    diagonal = "".join(
        f'<row r="{n}"><c r="{openpyxl.utils.get_column_letter(n)}{n}"><v>1</v></c></row>'
        for n in range(9, 3000)
    )
    rewrite_sheet(b"</sheetData>", diagonal.encode() + b"</sheetData>")
    assert "the limit is 6,000,000" in refusal(None, "in.xlsx")


def test_hidden_rows_are_mentioned_and_can_be_skipped():
    save(Data=[("n", "v"), ("a", 1), ("b", 2), ("c", 3)])
    rewrite_sheet(b'<row r="3"', b'<row r="3" hidden="1"')
    result = read(None, "in.xlsx")
    assert 'read 1 hidden row, from line 3. hidden_rows="skip"' in result.summary()
    assert lines(result) == [2, 3, 4]
    assert lines(read(None, "in.xlsx", hidden_rows="skip")) == [2, 4]
    assert "hidden" not in read(None, "in.xlsx", hidden_rows="keep").summary()


def test_one_try_settles_the_sheet_and_its_header_and_footer():
    top = [(None, "region", "Sales", None), (None, None, "Q1", "Q2")]
    body = [(None, "North", 1, 2), (None, "South", 3, 4), (None, "West", 5, 9)]
    save(Data=[*top, *body, (None, "Total", 9, 15)], Other=TABLE[:2])
    options = fail("in.xlsx").advice[0].options
    assert options == {"sheet": "Data", "header": [1, 2], "skip_footer": 1}
    assert cells(read(None, "in.xlsx", **options))[0] == ("region", "Sales_Q1", "Sales_Q2")


def test_tables_side_by_side_are_read_one_at_a_time():
    rows = [("sku", "qty", None, "town", "people"), ("a", 1, None, "Oslo", 5), ("b", 2)]
    save(Data=[(None, *row) for row in rows])
    spans = [choice.options["column_range"] for choice in fail("in.xlsx").advice]
    assert spans == ["B:C", "E:F", "B:F"]
    assert cells(read(None, "in.xlsx", column_range="E:F")) == [("town", "people"), ("Oslo", 5)]


def test_a_null_marker_leaves_a_column_of_numbers_its_type():
    save(Data=[("id", "n"), (1, 2), (2, "n/a"), (3, " ")])
    assert cells(read(None, "in.xlsx", null_values="n/a"))[1:] == [(1, 2), (2, None), (3, None)]


def test_the_layout_is_settled_as_for_csv():
    body = [(None, *row) for row in TABLE]
    save(Data=[(), ("Orders of 2024",), (), *body, (), (None, "Total", None, None, None, 5.5)])
    result = read(None, "in.xlsx", "drop_row")
    assert cells(result) == TABLE
    assert lines(result) == [5, 6]
    assert "skip_footer=1" in faults(result)[8]
    assert cells(read(None, "in.xlsx", skip_footer=1)) == TABLE


def test_the_sheet_is_found_or_asked_for():
    save(Notes=[("Read me",), ("Made today",)], Data=TABLE, Empty=[])
    assert "read the sheet 'Data'" in read(None, "in.xlsx").summary()
    save(Old=TABLE[:2], New=TABLE)
    assert "'New' (3 rows), 'Old' (2 rows)" in str(fail("in.xlsx"))
    assert "Did you mean 'New'" in str(fail(File("in.xlsx", sheet="new")))
    assert (
        cells(read(None, "in.xlsx", sheet=1)) == cells(read(None, "in.xlsx", sheet="New")) == TABLE
    )


def test_an_error_cell_is_a_bad_value_and_not_a_null():
    save(Data=[("a", "b"), (1, 1.25), (2, "#DIV/0!"), ("#N/A", 3)])
    columns = [IntColumn("a"), FloatColumn("b", decimal=",")]
    result = run("in.xlsx", columns=columns, error_policy="drop_row")
    assert rows(result) == [{"a": 1, "b": 1.25}]
    assert sorted(result.events()["value"]) == ["#DIV/0!", "#N/A"]


def save_ods(before_last=""):
    office = "urn:oasis:names:tc:opendocument:xmlns"
    spaces = " ".join(f'xmlns:{each}="{office}:{each}:1.0"' for each in ("office", "table", "text"))
    row = "<table:table-row><table:table-cell {}</table:table-cell></table:table-row>".format
    sheet = row('office:value-type="string"><text:p>day</text:p>')
    sheet += before_last + row('office:value-type="date" office:date-value="2024-01-31">')
    with zipfile.ZipFile("in.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="S">{sheet}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


def test_ods():
    save_ods()
    assert cells(read(None, "in.ods")) == [("day",), (date(2024, 1, 31),)]
    save_ods(
        '<table:table-row table:number-rows-repeated="1000000"><table:table-cell '
        'table:number-columns-repeated="999" office:value-type="float" office:value="1"/>'
        "</table:table-row>"
    )
    assert TOO_LARGE in refusal(None, "in.ods")


def save_xlsb(numbers):
    """The least that makes a binary workbook, with these numbers by row and column."""

    def record(kind, content=b""):
        return bytes([kind, 1][: 1 + (kind > 127)]) + bytes([len(content)]) + content

    def wide(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    sheet = record(0x94, bytes(16)) + record(0x91)
    for (row, column), number in numbers.items():
        sheet += record(0, struct.pack("<I", row) + bytes(13))
        sheet += record(5, struct.pack("<IId", column, 0, number))
    with zipfile.ZipFile("in.xlsb", "w") as book:
        listing = record(0x9C, bytes(8) + wide("r") + wide("S")) + record(0x90) + record(0x84)
        book.writestr("xl/workbook.bin", listing)
        links = '<Relationships><Relationship Id="r" Target="worksheets/s.bin"/></Relationships>'
        book.writestr("xl/_rels/workbook.bin.rels", links)
        book.writestr("xl/worksheets/s.bin", sheet + record(0x92))
        book.writestr("[Content_Types].xml", "<Types/>")


def test_xlsb():
    save_xlsb({(0, 0): 1.5, (1, 0): 2.5})
    assert cells(read(None, "in.xlsb", header=False))[1:] == [(1.5,), (2.5,)]
    save_xlsb({(0, 0): 1.5, (1_000_000, 16_000): 2.5})
    assert TOO_LARGE in refusal(None, "in.xlsb")


def test_xls():
    import xlwt

    book = xlwt.Workbook()
    sheet = book.add_sheet("S")
    for at, (name, value) in enumerate([("id", 7), ("code", "02")]):
        sheet.write(0, at, name)
        sheet.write(1, at, value)
    book.save("in.xls")
    assert cells(read(None, "in.xls")) == [("id", "code"), (7, "02")]
    assert cells(read("id\tcode\n7\t02\n", "text.xls")) == [("id", "code"), ("7", "02")]


def test_a_cut_workbook_is_refused():
    save(Data=TABLE)
    with open("in.xlsx", "rb") as file:
        assert "cut short" in refusal(file.read(2000), "cut.xlsx")


def test_a_written_workbook_keeps_text_as_text_and_rounds_nothing():
    written = {
        "=name": ("=1+1", "=1+1"),
        "link": ("http://example.org", "http://example.org"),
        "markup": ("<r>x</r>", "<r>x</r>"),
        "small": (7, 7),
        "big": (2**53 + 1, "9007199254740993"),
        "money": (Decimal("1.10"), 1.1),
        "inf": (float("inf"), "inf"),
        "day": (date(2024, 1, 31), datetime(2024, 1, 31)),
        "old": (date(1850, 1, 1), "1850-01-01"),
        "clock": (time(10, 30), time(10, 30)),
        "zoned": (datetime(2024, 1, 31, tzinfo=UTC), "2024-01-31 00:00:00+00:00"),
        "nested": ({"a": [1]}, '{"a":[1]}'),
        "yes": (True, True),
        "none": (None, None),
    }
    source = [{name: given for name, (given, _) in written.items()}]
    Pipeline(source=source, target=File("out.xlsx", sheet="Orders")).run()
    header, row = openpyxl.load_workbook("out.xlsx")["Orders"].rows
    assert [cell.value for cell in header] == list(written)
    assert [cell.value for cell in row] == [stored for _, stored in written.values()]
    assert "f" not in {cell.data_type for cell in (*header, *row)}


def test_text_too_long_for_a_cell_is_refused():
    failure = fail(pl.DataFrame({"a": ["x", "y" * 40_000]}), target="out.xlsx")
    assert "out.xlsx row 3, column 'a'" in str(failure)


def test_a_formula_with_no_saved_result_is_not_taken_for_an_empty_cell():
    save(Other=[["=1"]], Data=[[], [None, "n", "twice"], [None, 1, "=B3*2"], [None, 2, '=B4&"<"']])
    result = read(None, "in.xlsx", sheet="Data")
    assert cells(result) == [("n", "twice"), (1, "=B3*2"), (2, '=B4&"<"')]
    assert lines(result) == [3, 4]
    assert "formulas with no saved result" in result.summary()


def test_a_formula_gives_its_saved_result():
    save(Data=[["n", "twice"], [1, "=A2*2"]])
    rewrite_sheet(rb"</f><v ?(/>|></v>)", b"</f><v>2</v>")
    assert cells(read(None, "in.xlsx")) == [("n", "twice"), (1, 2)]


def test_subtotals_leave_no_mark_on_the_types():
    save(Data=[("id", "net"), (1, 2), (2, 3), ("Subtotal", 5), (3, 4), ("Total", 9)])
    assert 'totals="skip"' in faults(read(None, "in.xlsx", "drop_row"))[4]
    assert cells(read(None, "in.xlsx", totals="skip"))[1:] == [(1, 2), (2, 3), (3, 4)]


def test_a_page_number_and_a_second_table_are_found_far_down_a_sheet():
    rows = [("id", "net"), *((n, 2) for n in range(300))]
    save(Data=[*rows, ("Page 1 of 2",), (1, 2)])
    result = read(None, "in.xlsx", "drop_row")
    assert list(faults(result)) == [302]
    assert cells(result)[-1] == (1, 2)
    save(Data=[*rows, (), ("name", "age"), ("Ann", 30)])
    assert "second table from line 303" in refusal(None, "in.xlsx")


def test_a_float_is_written_with_every_digit():
    floats = [0.1 + 0.2, 1.0, -2.5e-9, 1.2345678901234567e22]
    Pipeline(source=[{"x": x} for x in floats], target="floats.xlsx").run()
    assert Pipeline(source="floats.xlsx").run().table()["x"].to_list() == floats
