"""Ordinary files load with no options. The others load with those that one message gives."""

import random

import pytest
from support.files import cells, faults, lines, read
from support.running import write

from clearwell import RunFailed

SHIFTED = "id,name,city,country,note\n1,Ann,Rome,IT,x\n{}\n3,Cy,Pau,FR,\n"


def failure(content, name="in.csv", **options):
    with pytest.raises(RunFailed) as caught:
        read(content, name, **options)
    return caught.value


@pytest.mark.parametrize("row", ["2,Chen, Bo,York,UK,", '2,Chen,Bo,York,UK,""', "2,Li,Bo,,, "])
def test_a_long_row_is_an_error_even_if_its_surplus_cell_is_empty(row, any_batch_size):
    run = read(SHIFTED.format(row), policy="drop_row")
    assert lines(run) == [2, 4]
    assert "has 6 cells where the header has 5" in faults(run)[3]


def test_trimming_is_not_advised_where_the_cells_show_that_they_have_shifted():
    advice = failure(SHIFTED.format("2,Chen, Bo,York,UK,")).advice
    assert [piece.options for piece in advice] == [{"error_policy": "drop_row"}]


def test_a_long_row_is_found_in_one_of_many_small_files():
    for name in "abcd":
        write(f"in/{name}.csv", SHIFTED.format("2,Bo,York,UK," + "," * (name == "c")))
    assert list(faults(read(None, "in", "drop_row"))) == [3]


@pytest.mark.parametrize("count", [1, 2, 30])
@pytest.mark.parametrize("surplus", ['"\n"', '"\r\n"', '"\r"', " ", '" "', "\t", ""])
def test_a_blank_cell_at_the_end_of_every_row_is_left_out(surplus, count):
    content = '"name";"n"\n' + "".join(f'"r{n}";"{n}";{surplus}\n' for n in range(count))
    assert cells(read(content)) == [("name", "n"), *((f"r{n}", str(n)) for n in range(count))]


@pytest.mark.parametrize(
    "content",
    [
        "2/28/2008,1:00:00,NaN\n2/28/2008,2:00:00,3.5\n2/28/2008,3:00:00,4\n",
        "1,Ann,2.5\n2,Bo,3\n",
        "Ann,30,\nBo,41,x\nCy,25,y\n",
        "0,0\n0.1,0.52\n0.2,0.9\n",
        "-1.5e-3\t4\n2.5e-3\t1\n",
        "2019,4.5\n2020,3.5\n2021,7\n",
        "A,ND,3.4\nB,1,2\nC,ND,5\nD,2,2\nE,3,1\nF,4,4\nG,1,1\n",
        "5.5\n7\n9\n",
        "1,2,3\n",
    ],
)
def test_a_first_row_like_the_others_is_data_under_made_up_names(content):
    run = read(content)
    assert lines(run) == list(range(1, content.count("\n") + 1))
    assert cells(run)[0][0] == "column_1"
    assert "found no header" in run.summary()


def test_measurements_under_comments_need_no_header():
    assert lines(read("# probe 7\n# gain 2\n0.5,1.25\n0.75,1.5\n1.5,0.25\n")) == [3, 4, 5]


@pytest.mark.parametrize(
    "header",
    ["2019,2020,2021", "land,2000,2010", ",0,1", "0,1,2", "area,0-14,15-64", "x,y,z", "a,Q1,Q2"],
)
def test_years_and_other_labels_are_a_header(header):
    assert lines(read(f"{header}\n7,30,12\n9,4,44\n3,15,2\n")) == [2, 3, 4]


@pytest.mark.parametrize(
    "content",
    [
        "depth,10,20,50\nA,9,4,2\nB,7,7,1\n",
        "A,NaN,NaN\nB,1.5,2\nC,2.5,3\n",
        "AB-1234,red\nCD-5678,blue\nEF-9012,green\n",
        "Ann,2000\nBo,450\nCy,3200\n",
    ],
)
def test_a_first_row_that_may_be_either_is_asked_about(content):
    assert [piece.options for piece in failure(content).advice] == [
        {"header": False},
        {"header": 1},
    ]


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "title",
    [
        "Population, by district",
        "Table 3, population, all ages",
        "Population, by district,",
        '"Population, by district"',
        "Table 3,Population of each district",
    ],
)
def test_a_title_with_a_comma_is_skipped_above_two_columns(title, delimiter):
    table = "district,people\nNorth,10\nSouth,25\n".replace(",", delimiter)
    assert cells(read(f"{title}\n{table}"))[:2] == [("district", "people"), ("North", "10")]


def test_a_title_may_have_more_cells_than_the_table():
    content = "Run of the probe,Taken by the lab on Monday, 3 May\nnm,%T\n"
    assert lines(read(content + "400.0,9.5\n399.0,9.25\n398.0,9\n")) == [3, 4, 5]


def test_a_header_with_spaces_after_its_commas_is_no_title():
    assert lines(read("first name, age\nAnn,30\nBo,41\n")) == [2, 3]
    assert lines(read("name, town\nAnn,Rome\nBo,Pau\n")) == [2, 3]


ROWS = "N,1,2,3,4\nS,5,6,7,9\nW,2,2,2,2\n"
LEGEND = "".join(f"202401{day:02};3,9{day:03};4,3{day:03};{day};\n" for day in range(2, 29))
NEEDS = {
    "merged cells": ("land,Sales,,Costs,\n,Q1,Q2,Q1,Q2\n" + ROWS, {"header": [1, 2]}, 3),
    "a sparse upper row": (
        "Shop\n,Sales,,Costs,\nland,Q1,Q2,Q1,Q2\n" + ROWS,
        {"header": [2, 3]},
        3,
    ),
    "three rows": ("land,Pay,,,\n,A,,B,\n,n,sum,n,sum\n" + ROWS, {"header": [1, 2, 3]}, 3),
    "a legend": (
        f"data;1USD;1EUR;nr;\n;dolar;euro;;\n{LEGEND}\nkod;USD;EUR;;\nnazwa;a b;euro;;\nn;1;1;;\n",
        {"skip_lines": "2", "skip_footer": 3},
        27,
    ),
    "ragged footnotes": (
        f"land,a,b,c,d\n{ROWS}Source: the census, 2021\nFigures are rounded\n",
        {"skip_footer": 2},
        3,
    ),
    "short rows and no last break": ("a,b,c\n1,2\n3,4\n5,6", {"pad_rows": True}, 3),
    "one long row": (f"land,a,b,c,d\nE,1,1,1,1,\n{ROWS}", {"trim_rows": True}, 4),
    "a late unnamed value": ("a,b,\n" + "1,2,\n" * 210 + "1,2,x\n", {"column_range": "A:C"}, 211),
    "many pages": (
        "land,a,b,c,d\n" + f"{ROWS}Page 1 of 30\nland,a,b,c,d\n" * 30 + ROWS,
        {"skip_lines": "auto"},
        93,
    ),
    "a doubt and a total": (
        "Country,10,20\nJazz,3,4\nRock,5,6\nTotal,18,30\n",
        {"header": False, "skip_footer": 1},
        3,
    ),
    "a total and a second table": (
        f"land,a,b,c,d\n{ROWS}Total,8,10,12,15\n\nwho,age,size,hat,shoe\nAnn,1,2,3,4\n",
        {"skip_lines": "7-", "skip_footer": 1},
        3,
    ),
    "a second table of text": (
        "Who,Met,\nAnn,Oxfam,\nBo,UNRWA,\n,,\nTravel,,\nWho,Went to,By\nAnn,Cairo,air\n",
        {"header": 1, "skip_lines": "5-"},
        2,
    ),
    "a second table under several titles": (
        f"land,a,b,c,d\n{ROWS}\nMinistry,,,,\nSpring,,,,\nDate,Host name,Meal,,\nMay,ASCL,Tea,,\n",
        {"skip_lines": "6-"},
        3,
    ),
    "side by side": ("sku,n,,town,people\na,1,,Oslo,5\nb,2,,,\n", {"column_range": "A:B"}, 2),
    "backslashes": ('a,b\n1,"x \\"y\\" z"\n2,c\n', {"quoting": "backslash"}, 2),
}


@pytest.mark.parametrize(("content", "options", "count"), NEEDS.values(), ids=NEEDS)
def test_the_first_advice_settles_a_file_in_one_try(content, options, count, any_batch_size):
    assert failure(content).advice[0].options == options
    assert len(lines(read(content, **options))) == count


def test_the_rows_of_a_header_are_joined():
    run = read(NEEDS["three rows"][0], header=[1, 2, 3])
    assert cells(run)[0] == ("land", "Pay_A_n", "Pay_A_sum", "Pay_B_n", "Pay_B_sum")


def test_a_spacer_column_parts_no_tables():
    assert len(lines(read("land,2019,2020,,low,high\nN,1,2,,3,4\nS,5,6,,7,9\n"))) == 2


def test_the_advice_for_a_glob_skips_no_row_of_its_other_files():
    write("in/a.csv", f"land,a,b,c,d\n,kg,kg,m,m\n{ROWS}Total,8,10,12,15\n")
    write("in/b.csv", f"land,a,b,c,d\n{ROWS}")
    options = failure(None, "in").advice[0].options
    assert options == {"skip_lines": "auto", "skip_footer": "auto"}
    assert len(lines(read(None, "in", **options))) == 6


@pytest.mark.parametrize("row", ["N,Total,30000", "Page 2,,"])
def test_a_rule_holds_far_down_a_file_with_gaps(row, monkeypatch):
    monkeypatch.setattr("clearwell.common.settings.BATCH_BYTES", 50_000)
    content = "land,item,n\n,,1\n" + "N,a,1\n" * 29_999 + f"{row}\nS,b,2\n"
    assert list(faults(read(content, policy="drop_row"))) == [30_002]


@pytest.mark.parametrize("seed", range(40))
def test_any_mix_of_dressing_is_settled_in_one_try_and_leaves_just_the_rows(seed):
    pick = random.Random(seed)
    rows = [
        (f"{pick.choice(['Ash', 'Elm', 'Oak'])} {n}", str(pick.randrange(999)), f"{n * 1.5 + 0.25}")
        for n in range(pick.choice([4, 9, 300]))
    ]
    sums = [f"{sum(float(row[index]) for row in rows):.2f}" for index in (1, 2)]

    def maybe(*choices):
        return pick.choice([[], *choices])

    table = [
        *maybe([["Trees of the park"]], [["Trees, by size"], []], [["# made by hand"]]),
        ("tree", "height", "girth"),
        *maybe([["", "(m)", "(cm)"]], [["", "m", "cm"]]),
        *rows,
        *maybe([["Total", *sums]], [["All trees", *sums]], [["", *sums]]),
        *maybe([[], ["Counted by volunteers"]], [["Source: the park", " 2024"]], [["* rounded"]]),
    ]
    content = pick.choice(["\n", "\r\n"]).join(map(pick.choice(",;\t").join, table))
    content += pick.choice(["", "\n"])
    try:
        run = read(content)
    except RunFailed as failed:
        run = read(content, **failed.advice[0].options)
    assert cells(run) == [("tree", "height", "girth"), *rows]
