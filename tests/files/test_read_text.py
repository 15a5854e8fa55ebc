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

from linkfit import DataError, LinkfitWarning, lm, read
from linkfit.io.data import read as reading
from linkfit.io.data.options import options_of
from linkfit.io.data.read import open_file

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
    "no units": CLEAN.replace("cost\n", "cost\n,,-,-\n"),
    "separator after each row": CLEAN.replace("\n", ",\n").replace("cost,", "cost"),
    "note with a comma": CLEAN + "\nSource: the archive, 2024\n",
    "bom": CLEAN.encode("utf-8-sig"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(CLEAN),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings_of_one_table(saved, name):
    assert_frame_equal(read(saved(SPELLINGS[name])), WANT)


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("cp1252", "°C"),
        ("cp1250", "Łódź"),
        ("cp932", "東京"),
        ("gb18030", "北京"),
        ("mac_roman", "Zürich"),
    ],
)
def test_other_encodings_are_refused_until_named(saved, encoding, word):
    path = saved(f"n,city\n1,Bern\n2,{word}\n".encode(encoding))
    with pytest.raises(DataError, match=r"Row 3 .*encoding.*cp1252.*cp932.*gb18030.*utf-16"):
        read(path)
    assert read(path, encoding=encoding).city.tolist() == ["Bern", word]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_wide_encodings_are_refused_with_or_without_a_mark(saved, encoding):
    path = saved("x,y\n1,2\n".encode(encoding))
    with pytest.raises(DataError, match=r"Row 1 .*utf-16"):
        read(path)
    assert read(path, encoding=encoding).y.tolist() == [2]


@pytest.mark.parametrize("size", [1, 12])
def test_nul_bytes_are_damage(saved, size):
    raw = bytearray(b"x,y\n10,20\n30,40\n50,60\n70,80\n")
    raw[11 : 11 + size] = bytes(size)
    with pytest.raises(DataError, match="Row 3 holds a NUL byte"):
        read(saved(raw))


@pytest.mark.parametrize(
    "word", ["charset=windows-1252", "Vuë Lénô-Roçbövô", "éèêëàâ", "±°µ§", "ÀÉÎÕÜ"]
)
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


@pytest.mark.parametrize(
    "cells",
    [
        ["7", str(10**17), str(10**17 + 1)],
        [str(-(10**17)), str(-(10**17) - 1)],
        ["12345678901234567.1", "12345678901234567.2"],
        ["0.12345678901234567891", "0.12345678901234567892"],
    ],
)
def test_numbers_that_floats_would_merge_stay_exact_beside_a_gap(column, cells):
    found = column([*cells, ""])
    assert found[:-1].tolist() == cells and found.isna().iloc[-1]
    assert column(cells, numeric="x").dtype == float


def test_long_numbers_that_lose_nothing_are_numbers(column):
    assert column(["20892376700000000", "5"]).tolist() == [20892376700000000, 5]
    assert column([f"{x:.20f}" for x in (0.1, 0.7)]).tolist() == [0.1, 0.7]


@pytest.mark.parametrize("codes", [["ZA", "DE"], ["EU", "AF"], ["APAC", "Other"]])
def test_na_among_codes_is_refused_until_settled(saved, codes):
    path = saved("k,x\n" + "".join(f"1,{code}\n" for code in [*codes, "NA"]))
    with pytest.raises(DataError, match=r"'x' holds 'NA'.*keep.*missing"):
        read(path)
    assert read(path, keep="NA").x.tolist() == [*codes, "NA"]
    assert read(path, missing="NA").x.isna().tolist() == [False, False, True]
    assert len(read(path, columns="k")) == 3


def test_na_is_missing_among_words(column):
    assert column(["north", "NA"]).isna().tolist() == [False, True]


def test_na_is_missing_where_r_left_it_unquoted(saved):
    assert read(saved('"k","x"\n1,"ZA"\n2,NA\n')).x.isna().tolist() == [False, True]


@pytest.mark.parametrize("cells", [["007", "012"], ["1.50", "1.5"], ["true", "TRUE"]])
def test_cells_that_repeat_keep_their_spelling(column, cells):
    assert column(cells * 20, text="x").tolist() == cells * 20


def test_a_header_alone_is_an_empty_table(saved):
    assert read(saved("a;b\n")).shape == (0, 2)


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
    "form", ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]
)
def test_dates(column, form):
    dates = pd.to_datetime(["2024-02-01", "2024-01-31"])
    assert column(dates.strftime(form)).tolist() == dates.tolist()


def test_ambiguous_dates_ask(column):
    with pytest.raises(DataError, match="dayfirst"):
        column(["01/02/2024"])
    assert column(["01/02/2024"], dayfirst=True)[0].month == 2
    assert column(["01/02/2024"], dayfirst=False)[0].month == 1


@pytest.mark.parametrize("form", ["%m/%d/%y", "%d.%m.%y", "%d-%b-%y", "%d/%m/%y %H:%M"])
def test_two_digit_years_need_their_century(column, form):
    dates = pd.to_datetime(["1955-01-31", "1969-12-25", "2004-07-14"])
    with pytest.raises(DataError, match=r"no century.*row 2.*Set century"):
        column(dates.strftime(form))
    assert column(dates.strftime(form), century=1930).tolist() == dates.tolist()


@pytest.mark.parametrize(
    ("cells", "minutes"),
    [
        (["09:30", "23:05"], [570, 1385]),
        (["1:02:30", "36:00:00", "-0:30:00"], [62.5, 2160, -30]),
        (["12:15 AM", "1:00pm"], [15, 780]),
        (["1 day, 2:00:00", "0 days 00:01:30", "-1 days +23:00:00"], [1560, 1.5, -60]),
    ],
)
def test_times_are_durations_and_no_factor(column, cells, minutes):
    found = column([*cells, "NA"])
    assert_array_equal(found.dt.total_seconds() / 60, [*minutes, np.nan])
    with pytest.raises(DataError, match="'x'"):
        lm("y ~ x", {"x": found, "y": np.arange(len(found))})


@pytest.mark.parametrize(
    "text",
    [
        "knee,y\ntotal,1\npartial,2\ntotal,5\n",
        "rating,y\ngood,1\npoor,2\naverage,5\n",
        "region,y\nnorth,1\nsouth,2\nnorth east,\n",
        "region,y\nnorth,1\nsouth,2\n\nnorth,\n",
        "x,y\n1,1\n2,2\nNA,NA\n",
        "firm,revenue,staff\nBP,210,87\nEni,101,33\nTotal,218,102\n",
        "name,y\nAda,1\nBo,2\nSource: Evian,\n",
        "name,y\nAda,1\nBo,2\n#3,\n",
        "region,y\nnorth,1\nsouth,2\n\nnorth east,\n",
        "g,a,b,c\nx,1,2,3\ny,4,5,7\n\nz,9,,\n",
    ],
)
def test_last_rows_of_data_stay(saved, text):
    assert len(read(saved(text))) == 3


@pytest.mark.parametrize("first", ["P0,m,NA", "P0,m,61.5"])
def test_a_header_that_starts_with_a_hash_above_data(saved, first):
    found = read(saved(f"#id,sex,weight\n{first}\nP1,f,70.2\nP2,m,80.1\nP3,f,55\n"))
    assert list(found) == ["#id", "sex", "weight"] and len(found) == 4


@pytest.mark.parametrize(
    "rows",
    ["P0,m,drug P1,f,none P2,f,none", "P0,m, P1,f,7.5 P2,f,3", "P0,m,unknown P1,f,7.5 P2,m,3"],
)
def test_a_hash_row_that_may_be_the_header_is_refused_until_settled(saved, rows):
    path = saved("\n".join(["#id,sex,x", *rows.split()]))
    with pytest.raises(DataError, match=r"above row 2 may be a comment.*Set header"):
        read(path)
    assert read(path, header=1, columns="#id")["#id"].tolist() == ["P0", "P1", "P2"]


def test_a_short_comment_above_words_is_left_out(saved):
    assert list(read(saved("# Simulated\nid,sex\nP0,m\nP1,f\n"))) == ["id", "sex"]


def test_missing_cells_by_column(saved):
    path = saved("age,income,land,note\n99,99,NA,x\n45,1200,DE,99\n50,none,FR,none\n7,5,NA,y\n")
    found = read(path, missing={"income": [99, "none"], "land": "NA", "age": 7})
    assert found.isna().sum().to_dict() == {"age": 1, "income": 2, "land": 2, "note": 0}
    assert found.age[0] == 99 and found.income[1] == 1200
    with pytest.raises(DataError, match="no column 'incom'"):
        read(path, missing={"incom": 99})
    with pytest.raises(DataError, match="Only missing takes a dict"):
        read(path, keep={"land": "NA"})


def test_headers(saved):
    with pytest.warns(LinkfitWarning, match="named 'x'"):
        assert list(read(saved(",x,x,x.1\n1,2,3,4\n"))) == ["V1", "x.2", "x.3", "x.1"]
    assert list(read(saved("land,2020,2021\na,1,2\n"))) == ["land", "2020", "2021"]
    assert read(saved("1,2.5\n3,4\n"), header=False).V2.tolist() == [2.5, 4]
    assert read(saved('"x" "y"\n"a" 1 2\n"b" 3 4\n')).x.tolist() == [1, 3]
    assert read(saved("x,y\nkg,cm\n1,2\n"), skip=2).x.tolist() == [1]
    assert read(saved("x,y\nkg,cm\n1,2\n"), header=2).kg.tolist() == [1]
    assert read(saved("full name\nA B\nC D\n")).shape == (2, 1)


@pytest.mark.parametrize(
    "text", ["x  y \n1  5 \n2  \t 7 \n3  8 \n", "  x y\r\n 1\t5 \r\n2 7\r\n3   8\t\r\n"]
)
def test_any_run_of_spaces_and_tabs_is_one_separator(saved, text):
    assert read(saved(text)).to_dict("list") == {"x": [1, 2, 3], "y": [5, 7, 8]}


@pytest.mark.parametrize("header", ["y x", "  y x ", "y,x", "y,x, ", "y\tx ", "y\tx\t"])
def test_unquoted_row_names_are_refused_until_settled(saved, header):
    sep = header.strip()[1]
    path = saved(header + "\n1 5 1\n2 7 2\n3 8 4\n".replace(" ", sep))
    with pytest.raises(DataError, match=r"Row 2 has 3 cells.*row_names"):
        read(path)
    assert read(path, row_names=True).y.tolist() == [5, 7, 8]


def test_a_tab_in_every_row_of_a_file_of_spaces(saved):
    assert list(read(saved("x y\tz\n1 5\t3\n2 7\t4\n"))) == ["x", "y", "z"]
    assert read(saved("net cost\tz\n1 500\t3\n2 700\t4\n"))["net cost"].tolist() == [1500, 2700]


def test_an_unnamed_last_column_is_settled_by_header(saved):
    assert read(saved("y,x,\n1,5,1\n2,7,2\n"), header=1).y.tolist() == [1, 2]


def test_a_separator_that_is_not_ascii(saved):
    found = read(saved('g§y\n"a§b"§1\nc  d§2\n'), sep="§")
    assert found.to_dict("list") == {"g": ["a§b", "c  d"], "y": [1, 2]}


def test_short_rows_can_be_filled(saved):
    assert_array_equal(read(saved("a,b,c\n1,2,3\n4,5\n6,7,8\n"), fill=True).c, [3, np.nan, 8])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("1,2.5\n3,4\n", {}, "Row 1 looks like data"),
        ("x,y\nkg,cm\n1,2\n3,4\n", {}, "Rows 1 and 2"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", {}, "Row 3 has 2 cells.*fill"),
        ("g,h,note\na,b,x\nc,d, Jr,\ne,f,y\n", {}, "Row 3 has 4 cells"),
        ("x,y\n1,2\n3,5\n4,4\n\na,b\n6,7\n8,8\n", {}, "'a' in row 6"),
        ('a,b\n1,x\n2,"y', {}, "Row 3.*quotation"),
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


def test_absent_file_and_size_limit(saved, tmp_path, monkeypatch):
    with pytest.raises(DataError, match="nowhere"):
        read(tmp_path / "nowhere.csv")
    monkeypatch.setattr(reading, "MOST_UNPACKED", 10)
    for name in ("gzip", "zip"):
        with pytest.raises(DataError, match="unpacks"):
            read(saved(SPELLINGS[name]))


def test_columns_are_checked_only_when_asked_for(saved):
    table = open_file(saved("Title\n\na,b,c\n 1.50,1,05\n\n2,oops,NA\n3,3,07\n"), options_of())
    assert (table.names, table.notes) == (["a", "b", "c"], ["names from row 3"])
    assert table.frame(["a"]).a.tolist() == [1.5, 2, 3]
    assert table.cells().a.tolist() == [" 1.50", "2", "3"]
    assert table.frame("b", levels={"b": ["1", "oops"]}).b.tolist() == ["1", "oops", "3"]
    assert table.frame("c", levels={"c": ["05", "NA"]}).c.tolist() == ["05", "NA", "07"]


@pytest.mark.parametrize(("most_edits", "most_refused"), [(1, 0.5), (11, 0.9)])
def test_random_damage_gives_a_frame_or_a_data_error(saved, recwarn, most_edits, most_refused):
    rng = np.random.default_rng(0)
    pieces = [*',;\t"\n\r .-%(0123e', "NA", "Total", "1/2/2024", "\0", "é", "1e999"]
    refused = 0
    for _ in range(300):
        text = list(CLEAN)
        for at in rng.integers(len(text), size=rng.integers(1, most_edits + 1)):
            text[at] = pieces[rng.integers(len(pieces))]
        try:
            table = open_file(saved("".join(text)), options_of())
            assert table.frame().shape == table.cells().shape
        except DataError:
            refused += 1
    assert refused <= most_refused * 300
    assert {warning.category for warning in recwarn} <= {LinkfitWarning}
