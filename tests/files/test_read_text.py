"""Text files as people save them."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from linkfit import DataError, LinkfitWarning
from linkfit.files.data import read as reading
from linkfit.files.data.read import open_table, read

CLEAN = "id,region,age,cost\n007,Zürich,31,1200.5\n012,None,45,-3.25\n113,north east,52,\n"
WANT = pd.DataFrame(
    {
        "id": ["007", "012", "113"],
        "region": ["Zürich", "None", "north east"],
        "age": [31, 45, 52],
        "cost": [1200.5, -3.25, np.nan],
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def column(saved):
    def read_cells(cells, sep=",", **options):
        rows = "".join(f'{k}{sep}"{cell}"\n' for k, cell in enumerate(cells))
        return read(saved(f"k{sep}x\n{rows}"), **options)["x"]

    return read_cells


def zipped(*contents):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for k, content in enumerate(contents):
            archive.writestr(f"{k}.csv", content)
    return packed.getvalue()


SPELLINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": 'id region age cost\n007 Zürich 31 1200.5\n012 None 45 -3.25 \n113 "north east" 52 .',
    "hint": "sep=~\r\n" + CLEAN.replace(",", "~"),
    "decimal comma": EUROPEAN,
    "thousands point": EUROPEAN.replace("1200", "1.200"),
    "thousands space": EUROPEAN.replace("1200", "1\u202f200"),
    "thousands comma": CLEAN.replace("1200.5", '"1,200.5"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Claims, by region\n\n" + CLEAN,
    "padded title": "Claims,,,\nExported,2024-01-31,,\n,,,\n" + CLEAN,
    "comments": "# one, two, three, four\n" * 9 + EUROPEAN,
    "wide comments": "# one, two, three, four\n" * 9 + CLEAN,
    "group names": "Who,,What,Money\n" + CLEAN,
    "footer": CLEAN + "\nSource: the archive\nProvisional,,,\n",
    "blank rows": CLEAN.replace("\n012", "\n\n  \n,,,\n012") + ",,,\n\n",
    "blank columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "stray spaces": CLEAN.replace(",", " , ").replace("None", "\xa0None"),
    "no-break space": CLEAN.replace("north east", "north\xa0east"),
    "loose accents": CLEAN.replace("ü", "u\u0308"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(CLEAN),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings_of_one_table(saved, name):
    assert_frame_equal(read(saved(SPELLINGS[name])), WANT)


@pytest.mark.parametrize(
    ("encoding", "levels"),
    [
        ("cp1252", ["Genève", "Köln", "São Paulo"]),
        ("cp932", ["東京", "大阪", "さいたま"]),
        ("gb18030", ["北京", "上海", "广州"]),
    ],
)
def test_legacy_encodings(saved, encoding, levels):
    path = saved(("n,city\n" + "".join(f"1,{city}\n" for city in levels * 5)).encode(encoding))
    assert read(path).city.tolist() == levels * 5
    assert read(path, encoding=encoding).city.tolist() == levels * 5


@pytest.mark.parametrize("word", ["Vuë Lénô-Roçbövô", "éèêëàâ", "±°µ§", "ÀÉÎÕÜ"])
def test_utf8_is_never_taken_for_another_encoding(column, word):
    assert column([word, "Zürich"] * 20).tolist() == [word, "Zürich"] * 20


@pytest.mark.parametrize(
    ("cells", "want"),
    [
        (["1.1%", "50 %", "0"], [0.011, 0.5, 0]),
        (["$1,200.50", "($3.00)", "-$2", "4"], [1200.5, -3, -2, 4]),
        (["1.200,50 €", "3 €"], [1200.5, 3]),
        (["−2", "3-", "１２", "1'000", "12,34,567"], [-2, -3, 12, 1000, 1234567]),
        (["1", "NA", "n/a", "-", "?", "#DIV/0!", ".", " "], [1, *[np.nan] * 7]),
        (["1.234e2", "-inf"], [123.4, -np.inf]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["007", "31", "5"], [7, 31, 5]),
    ],
)
def test_numbers(column, cells, want):
    assert_array_equal(column(cells), want)


@pytest.mark.parametrize(
    "cells",
    [["00123", "45678"], ["None", "mild"], ["+", "-"], ["NA", "EMEA"], ["9" * 19, "9" * 18 + "8"]],
)
def test_text_stays_text(column, cells):
    assert column(cells).tolist() == cells


def test_na_is_missing_unless_it_is_a_code(column):
    assert column(["north", "NA"]).isna().tolist() == [False, True]
    with pytest.warns(LinkfitWarning, match="keep"):
        assert column(["ZA", "NA"]).isna().tolist() == [False, True]
    assert column(["ZA", "NA"], keep="NA").tolist() == ["ZA", "NA"]
    assert column(["EU", "NA"], missing="NA").isna().tolist() == [False, True]


def test_booleans(column):
    assert column(["TRUE", "false"]).dtype == bool
    assert column(["TRUE", "", "False"]).tolist() == [True, pd.NA, False]


def test_stray_word_is_refused_until_settled(column):
    cells = ["1.5", "unknown", "2", "-99.0"]
    with pytest.raises(DataError, match=r"'x'.*'unknown' in row 3.*missing.*skip.*text"):
        column(cells)
    assert_array_equal(column(cells, missing=["unknown", -99]), [1.5, np.nan, 2, np.nan])
    assert column(cells, skip=3).tolist() == [1.5, 2, -99]
    assert column(cells, text="x").tolist() == cells


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        (["<0.1"] * 9 + ["1.5", "2.5", "3.5"], "<0.1"),
        (["1.5", "2.25", "3,5"], "3,5"),
        (["0.125", "0.375", "1,250"], "1,250"),
        (["5%", "6%", "7"], "'7' in row 4"),
        (["$5", "$6", "€7"], "€7"),
        (["1", "2", "10²"], "10²"),
        (["2024-01-31", "2024-02-29", "2024-02-30"], "2024-02-30"),
        (["31/01/2024", "30/01/2024", "01/29/2024"], "01/29/2024"),
    ],
)
def test_odd_cells_are_named(column, cells, named):
    with pytest.raises(DataError, match=named):
        column(cells)


@pytest.mark.parametrize(("sep", "mark"), [(";", "."), (";", ","), ("\t", "."), (",", ",")])
def test_ambiguous_numbers_ask(column, sep, mark):
    cells, other = [f"1{mark}234", "5"], ".,".replace(mark, "")
    with pytest.raises(DataError, match=r"two ways.*decimal"):
        column(cells, sep)
    assert column(cells, sep, decimal=mark).tolist() == [1.234, 5]
    assert column(cells, sep, decimal=other).tolist() == [1234, 5]
    assert column(cells, sep, thousands=mark).tolist() == [1234, 5]


def test_other_columns_settle_the_decimal_mark(saved):
    assert read(saved("a;b\n1.234;0,5\n"), columns="a").a.tolist() == [1234]
    assert read(saved("a;b\n1.234;0.5\n"), columns="a").a.tolist() == [1.234]


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]
)
def test_dates(column, form):
    dates = pd.to_datetime(["2024-02-01", "2024-01-31"])
    assert column(dates.strftime(form)).tolist() == dates.tolist()


def test_ambiguous_dates_ask(column):
    with pytest.raises(DataError, match="dayfirst"):
        column(["01/02/2024"])
    assert column(["01/02/2024"], dayfirst=True)[0].month == 2
    assert column(["01/02/2024"], dayfirst=False)[0].month == 1


def test_totals(saved):
    rows = "g,a,b\nx,1,2.5\ny,2,1.5\nz,4,3\n"
    with pytest.warns(LinkfitWarning, match="Row 5"):
        assert len(read(saved(rows + "Total,7,7\n"))) == 3
    with pytest.raises(DataError, match="Row 5 holds the sums"):
        read(path := saved(rows + "Yhteensä,7,7\n"))
    assert [len(read(path, footer=count)) for count in (0, 1)] == [4, 3]


@pytest.mark.parametrize(
    "text",
    [
        "knee,y\ntotal,1\npartial,2\ntotal,5\n",
        "rating,y\ngood,1\npoor,2\naverage,5\n",
        "region,y\nnorth,1\nsouth,2\nnorth east,\n",
        "region,y\nnorth,1\nsouth,2\n\nnorth,\n",
        "x,y\n1,1\n2,2\nNA,NA\n",
    ],
)
def test_last_rows_of_data_stay(saved, text):
    assert len(read(saved(text))) == 3


def test_headers(saved):
    with pytest.warns(LinkfitWarning, match="named 'x'"):
        assert list(read(saved(",x,x,x.1\n1,2,3,4\n"))) == ["V1", "x.2", "x.3", "x.1"]
    assert list(read(saved("land,2020,2021\na,1,2\n"))) == ["land", "2020", "2021"]
    assert read(saved("1,2.5\n3,4\n"), header=False).V2.tolist() == [2.5, 4]
    assert read(saved('"x" "y"\n"a" 1 2\n"b" 3 4\n')).x.tolist() == [1, 3]
    assert read(saved("x,y\nkg,cm\n1,2\n"), skip=2).x.tolist() == [1]
    assert read(saved("x,y\nkg,cm\n1,2\n"), header=2).kg.tolist() == [1]
    assert read(saved("full name\nA B\nC D\n")).shape == (2, 1)


def test_short_rows_can_be_filled(saved):
    assert_array_equal(read(saved("a,b,c\n1,2,3\n4,5\n6,7,8\n"), fill=True).c, [3, np.nan, 8])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("1,2.5\n3,4\n", {}, "Row 1 looks like data"),
        ("x,y\nkg,cm\n1,2\n3,4\n", {}, "Rows 1 and 2"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", {}, "Row 3 has 2 cells.*fill"),
        ("a,b\n1,2\n4,5,5\n6,7\n", {}, "Row 3 has 3 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', {}, "Row 3.*quotation"),
        (gzip.compress(CLEAN.encode())[:-9], {}, "Cannot read"),
        (zipped(CLEAN, CLEAN), {}, "2 files"),
        (CLEAN, {"encoding": "ascii"}, "encoding"),
        (CLEAN, {"encoding": "utf-9"}, "utf-9"),
        (CLEAN, {"columns": "regoin"}, "Did you mean 'region'"),
        (CLEAN, {"text": "regoin"}, "Did you mean 'region'"),
        (CLEAN, {"header": 0}, "numbered from 1"),
        (CLEAN, {"header": 9}, "Row 9"),
        (CLEAN, {"sep": "::"}, "one character"),
        (CLEAN, {"decimal": ",", "thousands": ","}, "both"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(saved, content, options, message):
    with pytest.raises(DataError, match=message):
        read(saved(content), **options)


def test_absent_file_misspelt_keyword_and_size_limit(saved, tmp_path, monkeypatch):
    with pytest.raises(DataError, match="nowhere"):
        read(tmp_path / "nowhere.csv")
    with pytest.raises(TypeError, match="decimals"):
        open_table(saved(CLEAN), decimals=",")
    monkeypatch.setattr(reading, "MOST_UNPACKED", 10)
    for name in ("gzip", "zip"):
        with pytest.raises(DataError, match="unpacks"):
            read(saved(SPELLINGS[name]))


def test_columns_are_checked_only_when_asked_for(saved):
    table = open_table(saved("Title\n\na,b,c\n 1.50,1,05\n\n2,oops,NA\n3,3,07\n"))
    assert (table.names, table.notes) == (["a", "b", "c"], ["names from row 3"])
    assert table.frame(["a"]).a.tolist() == [1.5, 2, 3]
    assert table.cells().a.tolist() == [" 1.50", "2", "3"]
    assert table.frame("b", levels={"b": ["1", "oops"]}).b.tolist() == ["1", "oops", "3"]
    assert table.frame("c", levels={"c": ["05", "NA"]}).c.tolist() == ["05", "NA", "07"]


def test_random_damage_gives_a_frame_or_a_data_error(saved, recwarn):
    rng = np.random.default_rng(0)
    pieces = [*',;\t"\n\r .-%(0123e', "NA", "Total", "1/2/2024", "\0", "é", "1e999"]
    for _ in range(300):
        text = list(CLEAN)
        for at in rng.integers(len(text), size=rng.integers(1, 12)):
            text[at] = pieces[rng.integers(len(pieces))]
        try:
            table = open_table(saved("".join(text)))
            assert table.frame().shape == table.cells().shape
        except DataError:
            pass
    assert {warning.category for warning in recwarn} <= {LinkfitWarning}
