"""Where the names and the rows of a text file are."""

import re

import pytest

from nearfit.errors import NearfitError
from nearfit.io import read_table
from nearfit.io.inputs import as_table

PLOTS = {"plot": [1, 10], "kind": ["A", "B"], "height": [1.8, 12.1]}


@pytest.mark.parametrize(
    "content",
    [
        "6.1,2.2,oak\n4.4,?,elm\n5.3,2.9,oak\n",
        "6.1,?,ash\n4.4,2.2,elm\n5.3,2.9,oak\n",
        "1,2,3,ash\n4,5,6,elm\n5,5,1,oak\n",
        "\ufeff0,Ann\n1,Bob\n2,Cy\n",
        "0,1\n1,1\n0,0\n",
        "Ann,1987\nBob,1990\nCy,1975\n",
        "2024-01-01,rain\n2024-01-02,sun\n2024-01-03,fog\n",
        "p,x,s\ne,x,y\np,b,s\n",
        "# trees\n 6.1  2.2 oak\n14.4  3.0 elm\n 5.3  2.9 oak\n",
    ],
)
def test_a_file_without_a_header_is_refused_and_then_read(file, content, tiny_blocks):
    with pytest.raises(NearfitError, match="header_row=0") as refusal:
        read_table(file(content))
    assert refusal.value.option == "header_row"
    table = read_table(file(content), header_row=0)
    assert (len(table), table.columns[:2]) == (3, ["column_1", "column_2"])
    assert (
        str(table["column_1"][0]) == re.search(r"(?m)^\W?([\w.-]+)[, ]", content.removeprefix("# trees"))[1]
    )


@pytest.mark.parametrize(
    "header",
    [
        "land,1990,1995,2007",
        "0,1,2,3",
        "0,1,2,y",
        "kind,400.5,401,401.5",
        "id,x,y,50",
        "land,1/2/20,1/3/20,1/4/20",
    ],
)
def test_numbers_can_be_names(file, header):
    first = "Chad" if header.startswith(("land", "kind")) else "7"
    assert read_table(file(f"{header}\n{first},1,2,3\n{first},4,5,6\n")).columns == header.split(",")


@pytest.mark.parametrize(
    "content",
    [
        "plot kind height\n 1  A   1.80\n10  B  12.10\n",
        "plot kind height\n1 A 1.80\n10 B 12.10\n",
        "plot kind height\n1 A 1,80\n10 B 12,10\n",
        '# by "us\nplot   kind\theight \n 1  "A"\t 1.80\n# a b\n10  "B"\t12.10\n',
        '"plot" "kind" "height"\n"1" 1 "A" 1.8\n"2" 10 "B" 12.1\n',
        '"plot","kind","height"\n"x",1,"A",1.8\n"y",10,"B",12.1\n',
        "plot\tkind\theight\nMazda RX4\t1\tA\t1.8\nFiat 128\t10\tB\t12.1\n",
        ",,plot,kind,height\na,0,1,A,1.8\na,1,10,B,12.1\n",
        'plot,kind,height\n# in "metres\n1,A,1.8\n#checked\n# one, two, three\n10,B,12.1\n# end\n',
    ],
)
@pytest.mark.parametrize("block_chars", [4, 1000])
def test_layouts_give_one_table(file, content, block_chars, monkeypatch):
    monkeypatch.setattr("nearfit.io.text.BLOCK_CHARS", block_chars)
    assert read_table(file(content)).to_dict(as_series=False) == PLOTS


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ("full name\nAnn Lee\nBob Ray\n", {}, [("Ann Lee",), ("Bob Ray",)]),
        ("address\n12 Main St\n14 High St\n", {}, [("12 Main St",), ("14 High St",)]),
        ("id\tfull address\n1\t12 Main\n2\t14 High\n", {}, [(1, "12 Main"), (2, "14 High")]),
        ('a b\n1  "x,  y"\n2  "z"\n', {}, [(1, "x,  y"), (2, "z")]),
        ("a b c\n1  3\n4 5 6\n", {"separator": " "}, [(1, None, 3), (4, 5, 6)]),
        ("colour,n\n#FF0000,1\n# of reds,2\n#2,3\n", {}, [("#FF0000", 1), ("# of reds", 2), ("#2", 3)]),
        ("a,b,note\n1,2\n3,4\n5,6,late\n", {}, [(1, 2, None), (3, 4, None), (5, 6, "late")]),
        ("a,b,note\n1,2\n3,4\n", {}, [(1, 2), (3, 4)]),
        ("a,b,c,d\n1,2\n3,4\n5,6,7\n", {}, [(1, 2, None), (3, 4, None), (5, 6, 7)]),
        ("a,b\n1\n3\n", {}, [(1,), (3,)]),
        ("g h\n1 a c\n2 d e\n", {}, [("a", "c"), ("d", "e")]),
        ("age,name\n,Ann\n3,Bob\n4,Cy\n5,Di\n", {}, [(None, "Ann"), (3, "Bob"), (4, "Cy"), (5, "Di")]),
    ],
)
def test_what_only_resembles_another_layout(file, content, options, rows):
    read = read_table(file(content), **options).rows()
    assert [row[: len(rows[0])] for row in read] == rows


@pytest.mark.parametrize(
    "content", ["a,b\n1,2,5\n2,3,5\n", "a\tb\n0.5\t2\t5\n1.5\t3\t5\n", "a b\n1 2\n3 4\n5 6\n7 8\n9\n"]
)
def test_a_cell_too_many_or_too_few_is_still_refused(file, content):
    with pytest.raises(NearfitError, match="but the header has 2"):
        read_table(file(content))


@pytest.mark.parametrize("second", [",Response,Response", "number,Smokes?,Drinks?", "id,q1,q2"])
def test_a_second_header_over_text_is_refused(file, second):
    path = file(f"id,q1,q2\n{second}\n" + "1,Yes,No\n2,No,No\n3,Yes,Yes\n4,No,Yes\n")
    with pytest.raises(NearfitError, match="line 2: this looks like a second row of names"):
        read_table(path, columns=["q1"])
    assert len(read_table(path, columns=["q1"], header_row=1)) == 5


def test_unnamed_dates_are_kept(file):
    table = as_table(file(",sales\n2024-01-01,3\n2024-01-02,4\n"))
    assert (table.kinds, table.notes) == ({"column_1": "date", "sales": "integer"}, ())


def test_notes_say_what_was_left_out_of_the_columns_in_use(file):
    table = as_table(file("Sales,,,\n,price,share,tax\na,$5,1%,$1\nb,$6,2%,$1\n"))
    layout = ("skipped 1 line above the header", "left out the row labels")
    assert table.notes == layout
    kept = table.take(slice(1)).snapshot(["price", "tax"])
    assert kept.notes == table.notes == (*layout, "left out the unit '$' of 'price', 'tax'")
