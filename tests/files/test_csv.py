import csv
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.files import cells, faults, lines, read, refusal

import clearwell.common.settings
from clearwell import DefinitionError, File, RunFailed
from clearwell.connectors.files import limits

pytestmark = pytest.mark.usefixtures("any_batch_size")

CLEAN = "id,name,net\n1,Ann,2.5\n2,Bo Li,3\n3,Cy,\n"
TABLE = [("id", "name", "net"), ("1", "Ann", "2.5"), ("2", "Bo Li", "3"), ("3", "Cy", None)]
HEAD, BODY = CLEAN.split("\n", 1)

SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "a sep line": "sep=~\n" + CLEAN.replace(",", "~"),
    "spaces": CLEAN.replace(",", ", ").replace("Bo Li", '"Bo Li"'),
    "spaces after quotes": CLEAN.replace("Bo Li", '"Bo Li" '),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "a DOS end mark": CLEAN + "\x1a",
    "many blank lines": "\n" * 300 + CLEAN,
    "many bare separators": ",,\n" * 300 + CLEAN,
    "a BOM": "\ufeff" + CLEAN,
    "no last break": CLEAN.rstrip(),
    "all quoted": '"id","name","net"\n"1","Ann","2.5"\n"2","Bo Li","3"\n"3","Cy",""\n',
    "a last separator": CLEAN.replace("\n", ",\n"),
    "one in the rows only": HEAD + "\n" + BODY.replace("\n", ",\n"),
    "one in the header only": HEAD + ",\n" + BODY,
    "a margin": "\n" + "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "empty rows": CLEAN.replace("\n2", "\n\n,,\n  \n2") + ",,\n , , \n\n",
    "a title": "Orders\n" + CLEAN,
    "a padded title": "Orders of 2024,,\n,,\n" + CLEAN,
    "a title with a comma": "Orders, 2024\n\n" + CLEAN.replace(",", ";"),
    "comments": "# Exported: 1 Jan, 10:00\n# By: a script\n" + CLEAN,
    "export details": "Report:,Orders\nExported:,2024-01-31\n" + CLEAN,
    "details as wide as the table": "Account:,123,EUR\nFrom,2024-01-01,Rome\n\n" + CLEAN,
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_reads_as_the_clean_one(content):
    assert cells(read(content, "IN.CSV")) == TABLE


def test_the_summary_says_what_was_settled():
    run = read("Orders of 2024\n\n" + CLEAN.replace(",", ";") + ";;\n")
    assert lines(run) == [4, 5, 6]
    summary = run.summary()
    assert "separated by semicolons" in summary
    assert "skipped lines 1-2 above the header: 'Orders of 2024'" in summary
    assert "1 empty row skipped" in summary


@pytest.mark.parametrize(
    ("content", "table"),
    [
        ("a;b\n1,5;2,5\n3,5;4\n", [("a", "b"), ("1,5", "2,5"), ("3,5", "4")]),
        ("name;price, EUR\nx;1,5\n", [("name", "price, EUR"), ("x", "1,5")]),
        ("id,tags\n1,a;b;c\n2,d;e;f\n", [("id", "tags"), ("1", "a;b;c"), ("2", "d;e;f")]),
        ("notes\na;b\nc\nd\ne\n", [("notes",), ("a;b",), ("c",), ("d",), ("e",)]),
        (",v\n0,x\n1,y\n", [("column_1", "v"), ("0", "x"), ("1", "y")]),
        ("name,\nAnn,x\nBo,y\n", [("name", "column_2"), ("Ann", "x"), ("Bo", "y")]),
        ("#,name\n1,x\n", [("#", "name"), ("1", "x")]),
        ("id,id,,ID\n1,2,3,4\n", [("id", "id_2", "column_3", "ID"), ("1", "2", "3", "4")]),
        ("land,2019,2020\nNA,1,2\n", [("land", "2019", "2020"), ("NA", "1", "2")]),
        ('a,b\n5" pipe,x\ny,2"\n', [("a", "b"), ('5" pipe', "x"), ("y", '2"')]),
        ("Cases,\nland,1/22/20\nNA,1\n", [("land", "1/22/20"), ("NA", "1")]),
        ("a,b\n", [("a", "b")]),
        ("# by hand\nQty:,id\n5,8\n4,7\n", [("Qty:", "id"), ("5", "8"), ("4", "7")]),
        ("day|net, EUR\nx|1,5\n", [("day", "net, EUR"), ("x", "1,5")]),
        ("Orders of May,\nnote,n\n,1\n,2\n,3\n", [("note", "n"), *((None, n) for n in "123")]),
    ],
)
def test_good_rows_are_kept_as_they_are(content, table):
    assert cells(read(content)) == table


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("name\nLi, Bo\nNg, Al\n", "pass header=2.\nIf it is line 1, pass header=1."),
        ("1,Ann,trace\n2,Bo,3\n", "pass header=False"),
        ('"id,name\n1,Ann\n2,Bo\n', "line 1 is the header, and has a quote that never closes"),
        ("", "is empty"),
        ("id,a;b\n1,x;y\n", 'delimiter=";".\nFor commas, pass delimiter=","'),
        (
            "Orders,,\nAnimal,Colour,Place\nCat,Red,Rome\n",
            "pass header=2.\nIf it is line 1, pass header=1.",
        ),
        (CLEAN + "4,D", "cut short: it ends in mid-row, on line 5"),
        (CLEAN + "4", "cut short"),
        (CLEAN + '4,Di,"5', "cut short"),
        ('<script>location = "/login"</script>', "a web page"),
        ("<!DOCTYPE html><title>503 Busy</title>", "a web page that says '503 Busy'"),
        (CLEAN.replace("Cy", "Zoë").encode("cp1252"), "line 4 is not UTF-8.\nSay what it is"),
        (CLEAN.encode("utf-16"), 'encoding="utf-16"'),
        (CLEAN.encode("utf-16-le"), 'encoding="utf-16"'),
    ],
)
def test_a_file_in_doubt_is_refused_with_its_cause(content, advice):
    assert advice in refusal(content)


@pytest.mark.parametrize(
    "notice",
    [
        "Service Unavailable",
        "Forbidden\n",
        "error code: 1020",
        "503 Service Temporarily Unavailable\nnginx\n",
        "Sorry, we are down for maintenance.\n\nPlease come back at 10, or call us.\n",
        "We are upgrading our systems.\nPlease try again later.\n",
        "Der Dienst ist zur Zeit nicht erreichbar",
    ],
)
def test_a_notice_is_not_a_table(notice):
    assert f"is a notice, not a table: '{notice[:9]}" in refusal(notice)


@pytest.mark.parametrize(
    "content",
    [
        "email\n",
        "Order No.\n",
        "first name, last name, date of birth\n",
        "error\nNot found\nAccess denied\n",
        "code,text\n404,Not found\n",
        "Pages not found\n\npath,n\n/a,1\n",
    ],
)
def test_a_small_table_is_not_a_notice(content):
    assert read(content).table().width


def test_no_option_lets_a_cut_file_through():
    assert "cut short" in refusal(CLEAN + "4,D", pad_rows=True)
    assert "cut short" in refusal(CLEAN + "4,D", skip_footer=1)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "mac-roman"])
def test_other_encodings(encoding):
    content = "é,id\nü,€\n".encode(encoding)
    assert cells(read(content, encoding=encoding)) == [("é", "id"), ("ü", "€")]


def test_a_byte_that_the_given_encoding_lacks_is_placed():
    assert "line 3 is not cp1252" in refusal(b"a\nb\n\x81\n", encoding="cp1252")


def test_headers_can_be_given():
    assert cells(read(BODY, header=False, names=TABLE[0])) == TABLE
    assert cells(read("A,B,C\n" + BODY, names=TABLE[0])) == TABLE
    assert cells(read(BODY, header=False))[:2] == [("column_1", "column_2", "column_3"), TABLE[1]]
    assert cells(read("x,y,z\n" + CLEAN, header=2)) == TABLE
    assert "has 3 columns on line 1, but names= gives 2" in refusal_of_two_names()


def refusal_of_two_names():
    with pytest.raises(RunFailed) as caught:
        read(CLEAN, names=["a", "b"])
    return str(caught.value)


def test_malformed_rows_are_errors_with_their_lines_and_nothing_shifts():
    run = read(HEAD + '\n1,A,1,x\n2,B\n3,"C,3\n4,"D\nd",4\n5,"E"e,5\n6,F,6\n', policy="drop_row")
    assert cells(run)[1:] == [("4", "D\nd", "4"), ("6", "F", "6")]
    assert lines(run) == [5, 8]
    found = faults(run)
    assert "has 4 cells where the header has 3" in found[2]
    assert "pad_rows=True" in found[3]
    assert "never closes" in found[4]
    assert "text after a closing quote" in found[7]


def test_each_of_many_open_quotes_is_an_error():
    run = read("a,b\n1,2\n" + 'x",",\n' * 9 + "3,4\n", policy="drop_row")
    assert lines(run) == [2, 12]
    assert list(faults(run)) == list(range(3, 12))


def test_short_rows_can_be_padded():
    run = read(CLEAN.replace("Cy,", "Cy"), pad_rows=True)
    assert cells(run) == TABLE
    assert "padded 1 short row" in run.summary()


@pytest.mark.parametrize(
    ("footer", "count"),
    [
        ("Total,,5.5\n", 1),
        (",Grand total,5.5\n", 1),
        (",,5.5\n", 1),
        ("Total for May,,5.5\n", 1),
        ("May Total,,5.5\n", 1),
        ("\nSource: the shop,,\n", 1),
        ("Figures may change later\n", 1),
        ('Total,,5.5\n"* Two\nlines"\n(3 rows)', 3),
    ],
)
def test_a_footer_is_never_data_and_its_message_names_the_option(footer, count):
    run = read(CLEAN + footer, policy="drop_row")
    assert cells(run) == TABLE
    assert [f"skip_footer={count}" in each for each in faults(run).values()] == [True] * count
    run = read(CLEAN + footer, skip_footer=count)
    assert cells(run) == TABLE
    assert "skipped the footer" in run.summary()


def test_a_total_under_another_name_is_known_by_its_sum():
    rows = "region,n\nNorth,10\nSouth,25\nWest,7\n"
    assert "skip_footer=1" in faults(read(rows + "All regions,42\n", policy="drop_row"))[5]
    assert len(cells(read(rows + "All Saints,50\n"))) == 5


@pytest.mark.parametrize(
    "content",
    [
        "Report,Sales\nMade,2024-01-01\nid,net\n1,2\n2,3\n",
        "Report,Sales\nAccount,123\n\nname,net\nAnn,2\nBo,3\n",
    ],
)
def test_details_that_may_be_rows_are_neither_skipped_nor_loaded(content):
    line = content.count("\n") - 2
    assert f"pass header={line}.\nIf it is line 1, pass header=1" in refusal(content)
    assert len(cells(read(content, header=line))) == 3


def test_total_may_be_data():
    assert len(cells(read("sex,n\nMen,1\nTotal,1\nMen,2\nTotal,2\n"))) == 5
    assert cells(read("firm,n\nShell,1\nTotal,2\n", skip_footer=0))[-1] == ("Total", "2")


@pytest.mark.parametrize("units", [",,EUR", ",,-", "-,text,(kg)", "integer,text,decimal"])
def test_units_are_never_data(units):
    content = f"{HEAD}\n{units}\n{BODY}"
    run = read(content, policy="drop_row")
    assert cells(run) == TABLE
    assert 'skip_lines="2"' in faults(run)[2]
    assert cells(read(content, skip_lines="2")) == TABLE
    assert len(cells(read(content, skip_lines=[]))) == 5


def test_one_bad_cell_in_the_first_row_is_not_units():
    assert len(cells(read("name,n\nAnn,two\nBo,1\nCy,2\nDi,3\n"))) == 5


def test_a_repeated_header_is_not_data():
    assert "repeats the header" in faults(read(CLEAN + CLEAN, policy="drop_row"))[5]


def test_a_late_value_under_no_header_is_not_lost():
    run = read("a,b,\n" + "1,2,\n" * 210 + "1,2,x\n", policy="drop_row")
    assert "no header" in faults(run)[212]


def test_null_markers_can_be_given_for_the_file():
    assert cells(read("a,b\nx,-\nNA,1\n", null_values="-")) == [
        ("a", "b"),
        ("x", None),
        ("NA", "1"),
    ]


def test_limits(monkeypatch):
    assert "the limit is 16,384" in refusal("a," * 20_000 + "b\n")
    monkeypatch.setattr(limits, "RECORD_BYTES", 100)
    assert "which is the limit" in refusal("a\n" + "x" * 200)


@pytest.mark.parametrize(
    "options",
    [{"skip_lines": 2}, {"header": 0}, {"encoding": "utf-9"}, {"delimiter": ";;"}, {"sheets": 1}],
)
def test_a_wrong_option_is_refused_at_once(options):
    with pytest.raises(DefinitionError, match=next(iter(options))):
        File("a.csv", **options)


_CELL = st.lists(st.sampled_from(["x", "é", " ", ",", ";", '"', "\n", "\r\n", "\r"]), max_size=4)


@given(
    rows=st.lists(st.tuples(*[_CELL.map("".join)] * 2), max_size=70),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    size=st.sampled_from([40, 300, 1 << 20]),
)
def test_any_valid_csv_gives_its_cells_and_lines(rows, ending, size, monkeypatch):
    monkeypatch.setattr(clearwell.common.settings, "BATCH_BYTES", size)
    table = [("k", "a", "b"), *((f"k{at}", *row) for at, row in enumerate(rows))]
    content, starts = "", []
    for row in table:
        starts.append(len(io.StringIO(content, newline="").readlines()) + 1)
        csv.writer(record := io.StringIO()).writerow(row)
        content += record.getvalue().removesuffix("\r\n") + ending
    Path("out.parquet").unlink(missing_ok=True)
    run = read(content)
    assert cells(run) == [tuple(cell or None for cell in row) for row in table]
    assert lines(run) == starts[1:]
