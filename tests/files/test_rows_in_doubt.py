"""A first row of words, and subtotals that no word marks, are never taken for what they are not."""

import random

import polars as pl
import pytest
from support.files import cells, faults, lines, read, refusal
from support.running import query, write

from clearwell import Column, File, Phase, Pipeline, RunFailed, Table, derive, row_step, sql
from clearwell.blocks import FileIO
from clearwell.common.errors import SourceError

WORDS = "Gast,Heimat\nAnn,Rome\nBo,Graz\n"


@pytest.mark.parametrize("options", [{}, {"names": ["who", "where"]}])
def test_a_headerless_file_of_words_keeps_its_first_row(options):
    content = "Ann,Rome\nBo,Graz\nCy,Pau\n"
    message = refusal(content, **options)
    assert "header=1" in message
    assert "header=False" in message
    assert lines(read(content, header=False, **options)) == [1, 2, 3]


@pytest.mark.parametrize("content", ["Acme Group,Rome\nBolt Ltd,Graz\n", "Bo,UK\nAnn,Peru\n"])
def test_a_value_that_is_a_little_like_a_name_is_none(content):
    assert "header=False" in refusal(content)


@pytest.mark.parametrize("line", ["7,Leeds,5.00", "2024-01-05,York", "Ada,Leeds"])
def test_a_lone_row_is_not_taken_for_a_header(line):
    write("in.csv", f"{line}\n")
    with pytest.raises(RunFailed, match="may be data or a header"):
        Pipeline(source="in.csv").run()
    assert Pipeline(source=File("in.csv", header=False)).run().table().height == 1


@pytest.mark.parametrize("line", ["Shop,Day,Net", "id,foo", "Country,2023,2024", "Region,1,2,3"])
def test_a_lone_header_is_an_empty_table(line):
    assert cells(read(f"{line}\n")) == [tuple(line.split(","))]


def test_so_does_fixed_width_text():
    content = "Ann Rome\nBo  Graz\nCy  Pau \n"
    assert "header=False" in refusal(content, widths=[4, 4])
    assert lines(read("name town\nAnn  Rome\n", widths=[5, 4])) == [2]


@pytest.mark.parametrize(
    "content",
    [
        "Product group,Maker\nHats,Acme\n",
        "Prénom,Métier\nAnn,Juge\n",
        "x,y\nleft,up\n",
        "gast,heimat\nAnn,Rome\nBo,Graz\n",
        "lastSeen,Heimat\nAnn,Rome\nBo,Graz\n",
        "Gast,Post\nAnn,ann@example.org\nBo,bo@example.org\n",
        "Gast,Ware\nAnn,XK-12b\nBo,R7\n",
        "Gast,Heimat\n" + "Ann,Rome\nBo,Graz\n" * 10,
    ],
)
def test_a_header_of_words_that_differs_from_the_rows_needs_no_option(content):
    assert lines(read(content))[0] == 2


@row_step
def shout(row):
    return {**row, "loud": row["Heimat"].upper()}


@pytest.mark.parametrize(
    "phase",
    [
        Phase("clean", columns=[Column("town", rename="HEIMAT")]),
        Phase("clean", [shout]),
        Phase("clean", [derive(loud=pl.col("Heimat").str.to_uppercase())]),
        Phase("clean", [sql("SELECT Heimat FROM self")]),
    ],
)
def test_a_name_that_the_pipeline_uses_shows_the_header(phase):
    assert Pipeline(source=write("in.csv", WORDS), phases=[phase]).run().table().height == 2


def test_so_does_the_targets_key_or_a_column_that_it_has():
    source = write("in.csv", WORDS)
    plain = Pipeline(source=source, target=Table("sqlite:///out.db", "t", mode="replace"))
    with pytest.raises(RunFailed, match="may be data or a header"):
        plain.run()
    Pipeline(source=File(source), target=Table("sqlite:///out.db", "t", key="Gast")).run()
    plain.run()
    assert query("out.db", "SELECT Gast FROM t") == [("Ann",), ("Bo",)]


def test_advice_to_a_block_counts_lines_as_pandas_does():
    with pytest.raises(SourceError) as refused:
        FileIO().load(write("in.csv", WORDS))
    counts = [len(FileIO().load("in.csv", **advice.options)) for advice in refused.value.advice]
    assert counts == [2, 3]


@pytest.mark.parametrize(
    ("rows", "totals"),
    [
        ("N,a,10 N,b,20 N,,30 S,a,5 S,,5 W,a,1 W,b,6 W,,7 E,a,9", [4, 6, 9]),
        ("N,,30 N,a,10 N,b,20 S,,7 S,a,1 S,b,6", [2, 5]),
        ("N,a,10 ,b,20 N,,30 S,a,1 ,b,6 S,,7 E,a,9", [4, 7]),
    ],
)
def test_a_subtotal_with_no_word_for_it_is_not_data(rows, totals, any_batch_size):
    content = "\n".join(["land,item,n", *rows.split(), ""])
    found = faults(read(content, policy="drop_row"))
    assert list(found) == totals
    assert all('totals="skip"' in message for message in found.values())
    assert len(lines(read(content, totals="skip"))) == len(rows.split()) - len(totals)
    assert len(lines(read(content, totals="keep"))) == len(rows.split())


@pytest.mark.parametrize("seed", range(5))
def test_ordinary_gaps_are_no_subtotals(seed):
    pick = random.Random(seed).choice
    rows = [f"{pick('NS')},{pick(['a', 'b', ''])},{pick([1, 1, 2, 3])}\n" for _ in range(400)]
    assert len(cells(read("land,item,n\n" + "".join(rows)))) == 401
