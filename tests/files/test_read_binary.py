"""Workbooks, Parquet and the files of statistics packages."""

import datetime as dt
import re
import sys
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from linkfit import DataError, LinkfitError, lm, ordinal, read
from linkfit.io.data.options import options_of
from linkfit.io.data.read import open_file

ROWS = [
    ["id", "x", "n", "ok", "day"],
    ["007", 1.234, 1, True, dt.date(2024, 1, 31)],
    ["012", "2.5", "2", False, dt.datetime(2024, 2, 1, 12)],
    ["113", "#DIV/0!", 3, True, "2024-03-01"],
]


def workbook(path, merge=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if merge:
        sheet.merge_cells(merge)
    book.save(path / "book.xlsx")
    return path / "book.xlsx"


def test_workbook_with_notes_a_title_and_mixed_cells(tmp_path):
    data = [["Claims"], [], *[[None, *row] for row in ROWS]]
    table = open_file(
        workbook(tmp_path, notes=[["About"], ["x", "a cost"]], data=data), options_of()
    )
    frame = table.frame()
    assert table.notes == ["sheet 'data'", "names from row 3"]
    assert frame.id.tolist() == ["007", "012", "113"]
    assert_array_equal(frame.x, [1.234, 2.5, np.nan])
    assert (frame.n.tolist(), frame.ok.tolist()) == ([1, 2, 3], [True, False, True])
    assert frame.day.dt.strftime("%m-%d %H").tolist() == ["01-31 00", "02-01 12", "03-01 00"]
    assert table.cells().iloc[0].tolist() == ["007", "1.234", "1", "TRUE", "2024-01-31"]


def test_several_sheets_of_data_ask(tmp_path):
    path = workbook(tmp_path, old=ROWS, new=ROWS[:3])
    with pytest.raises(DataError, match=r"'old', 'new'\. Set sheet"):
        read(path)
    assert [len(read(path, sheet=sheet)) for sheet in ("old", "new", 2)] == [3, 2, 2]
    with pytest.raises(DataError, match="Did you mean 'new'"):
        read(path, sheet="New")


@pytest.mark.parametrize(
    "more",
    [
        [["id", "x", "arm"], [21, 3, "a"]],
        [["Late entries"], ["arm", "id", "x", "site"], ["b", "P22", None, "north"]],
    ],
)
def test_one_more_row_on_a_sheet_with_the_same_names_is_data(tmp_path, more):
    data = [["id", "x", "arm"], *[[k, k * k % 7, "ab"[k % 2]] for k in range(20)]]
    with pytest.raises(DataError, match="Several sheets"):
        read(workbook(tmp_path, data=data, more=more))
    codebook = [["name", "meaning", None], ["arm", "a", "b"], ["x", "a score", None]]
    assert len(read(workbook(tmp_path, data=data, notes=codebook, blank=data[:1]))) == 20


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "dta", "folder"])
def test_missing_cells_by_column_in_every_format(tmp_path, suffix):
    frame, path = pd.DataFrame({"age": [99, 45, 50], "pay": [7, 999, 99]}), tmp_path / f"d.{suffix}"
    if suffix == "xlsx":
        path = workbook(tmp_path, data=[list(frame), *frame.to_numpy().tolist()])
    elif suffix == "dta":
        frame.to_stata(path, write_index=False, value_labels={"pay": {999: "Refused"}})
    elif suffix == "parquet":
        frame.to_parquet(path)
    else:
        frame.to_csv((path := tmp_path) / "d.csv", index=False)
    found = read(path, missing={"pay": [99, 999]})
    assert found.age.tolist() == [99, 45, 50] and found.pay.isna().tolist() == [False, True, True]


def test_stray_word_in_a_workbook(tmp_path):
    with pytest.raises(DataError, match="'tbc' in row 4"):
        read(workbook(tmp_path, data=[["x"], [1], [2], ["tbc"]]))


def test_merged_cells_fill_their_rows(tmp_path):
    path = workbook(tmp_path, "A2:A3", data=[["g", "y"], ["a", 1], [None, 2], ["b", 5]])
    assert read(path).g.tolist() == ["a", "a", "b"]


def test_a_sheet_of_words_and_a_small_summary_both_hold_data(tmp_path):
    words = [["arm", "died"], *[["ab"[k % 2], ["no", "yes"][k % 3 == 0]] for k in range(30)]]
    for other in (
        [["arm", "n"], ["a", 15], ["b", 15]],
        [["x", "y"], *[[k, 7] for k in range(900)]],
    ):
        with pytest.raises(DataError, match="Several sheets"):
            read(workbook(tmp_path, data=words, other=other))


def test_cells_merged_over_columns_are_refused_only_in_the_data(tmp_path):
    data = [["A title"], ["x", "y", "z"], [1, 5, 4], [2, None, 7], [4, 6, 1]]
    assert read(workbook(tmp_path, "A1:C1", data=data)).shape == (3, 3)
    with pytest.raises(DataError, match=r"'y'.*merged.*row 4"):
        read(path := workbook(tmp_path, "A4:B4", data=data))
    assert read(path, columns="z").z.tolist() == [4, 7, 1]
    assert read(path, missing="(merged)").y.isna().tolist() == [False, True, False]


def with_parts_changed(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, re.sub(old, new, part))
    return path


@pytest.mark.parametrize("stored", [b"", b"<v></v>", b"<v>0</v>"], ids=["none", "empty", "zero"])
def test_formulas_with_no_stored_value_are_refused(tmp_path, stored):
    path = workbook(tmp_path, data=[["x", "y"], [1, 2], [3, "=2*A3"], [5, "=2*A4"]])
    with_parts_changed(path, rb"</f>.*?</c>", b"</f>" + stored + b"</c>")
    with pytest.raises(DataError, match=r"'y'.*not calculated.*row 3"):
        read(path)
    assert read(path, columns="x").x.tolist() == [1, 3, 5]


def test_formulas_with_stored_values_are_read(tmp_path):
    path = workbook(tmp_path, data=[["x", "y"], [1, "=6"], [3, "=0"], [5, '=""']])
    with_parts_changed(path, rb"<f>(\d)</f>.*?</c>", rb"<f>\1</f><v>\1</v></c>")
    with_parts_changed(path, rb'r="B4"', rb'r="B4" t="str"')
    assert_array_equal(read(path).y, [6, 0, np.nan])


@pytest.mark.parametrize("covered", [True, False], ids=["as LibreOffice writes", "as pandas does"])
def test_merged_cells_of_an_open_document_are_refused(tmp_path, covered):
    word = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = ["gy", "a1", ["", "2"], "b5"]
    cells = [[word.format(c) if c else "<table:covered-table-cell/>" for c in row] for row in rows]
    if not covered:
        cells[1][0] = cells[1][0].replace(" ", ' table:number-rows-spanned="2" ')
        cells[2][0] = "<table:table-cell/>"
    table = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in cells)
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path := tmp_path / "book.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="data">{table}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    with pytest.raises(DataError, match=r"'g'.*merged.*row [23]"):
        read(path)
    assert read(path, columns="y").y.tolist() == [1, 2, 5]


def test_a_workbooks_durations_and_times(tmp_path):
    stays = [dt.timedelta(hours=20, minutes=5), dt.timedelta(hours=49)]
    found = read(workbook(tmp_path, data=[["stay", "at"], *[[s, dt.time(9, 30)] for s in stays]]))
    assert found.stay.tolist() == stays and found["at"][0] == dt.timedelta(hours=9.5)


def parquet(tmp_path, **columns):
    pq.write_table(pa.table(columns), tmp_path / "data.parquet")
    return tmp_path / "data.parquet"


def test_only_a_declared_order_of_categories_counts(tmp_path):
    words, scale = ["mid", "high", "low"] * 20, ["low", "mid", "high"]
    path = parquet(tmp_path, y=pa.array(words).dictionary_encode(), x=np.cos(range(60)))
    with pytest.raises(DataError, match="no declared order"):
        ordinal("y ~ x", read(path))
    assert lm("x ~ y", read(path)).coef.index[1] == "y[T.low]"
    ordered = pa.DictionaryArray.from_arrays([1, 2, 0] * 20, scale, ordered=True)
    assert read(parquet(tmp_path, y=ordered)).y.cat.categories.tolist() == scale
    pl.DataFrame({"y": pl.Series(words, dtype=pl.Enum(scale))}).write_parquet(path)
    if pq.read_schema(path).field("y").type.ordered:  # Older polars does not write the order.
        assert read(path).y.cat.categories.tolist() == scale


def test_parquet_integers_decimals_and_empty_text_stay_exact(tmp_path):
    ids, long = [10**17, 10**17 + 1, None], [Decimal(f"1234567890123456.0{k}") for k in (1, 2)]
    huge = pa.array([2**64 - 1, 1, None], pa.uint64())
    path = parquet(tmp_path, id=ids, huge=huge, long=[*long, None], g=["a", "", None])
    found = read(path)
    assert found.id.dtype == "Int64" and found.id[:2].tolist() == ids[:2]
    assert found.huge[0] == 2**64 - 1 and found.long[:2].tolist() == long
    assert found.g[:2].tolist() == ["a", ""] and found.iloc[2].isna().all()
    assert read(path, missing=10**17).id.dropna().tolist() == [10**17 + 1]


def test_a_named_index_is_a_column_even_if_stored_as_a_range(tmp_path):
    frame = pd.DataFrame({"x": [0.5, 1.5]}, pd.RangeIndex(10, 12, name="id"))
    frame.to_parquet(path := tmp_path / "data.parquet")
    assert_frame_equal(read(path), frame.reset_index())


def test_a_column_that_was_not_asked_for_blocks_no_file(tmp_path):
    frame = pd.DataFrame({"y": [1.5, 2, 4], "when": [1.3e10, 6.3e12, 1.3e10]})
    sav = tmp_path / "data.sav"
    pyreadstat.write_sav(frame, str(sav), variable_format={"when": "DATETIME20"})
    far = parquet(tmp_path, y=frame.y, when=pa.array([0, 2**31 - 1, 0], pa.date32()))
    for path in (sav, far):
        assert read(path, columns="y").y.tolist() == [1.5, 2, 4]
        with pytest.raises(DataError, match=path.name):
            read(path)
    assert read(sav, numeric="when").when[1] == 6.3e12


@pytest.mark.parametrize("suffix", ["dta", "sav", "xpt"])
def test_dates_of_statistics_packages(tmp_path, suffix):
    frame = pd.DataFrame({"day": [dt.date(1955, 1, 31)], "at": [dt.datetime(2024, 2, 1, 12)]})
    path = tmp_path / f"data.{suffix}"
    getattr(pyreadstat, "write_" + suffix.replace("xpt", "xport"))(frame, str(path))
    assert read(path).iloc[0].tolist() == [pd.Timestamp(cell) for cell in frame.iloc[0]]


def test_an_spss_duration_keeps_its_days(tmp_path):
    frame, path = pd.DataFrame({"stay": [3600.0, 30 * 3600.0]}), tmp_path / "data.sav"
    pyreadstat.write_sav(frame, str(path), variable_format={"stay": "TIME8"})
    assert read(path).stay.dt.total_seconds().tolist() == frame.stay.tolist()


def test_stata_integers_with_a_gap_are_numbers(tmp_path):
    frame = pd.DataFrame({"n": pd.array([1, None, 3], "Int16")})
    frame.to_stata(tmp_path / "data.dta", write_index=False)
    assert read(tmp_path / "data.dta").n.astype("Int16").equals(frame.n)
    assert read(tmp_path / "data.dta").n.dtype.kind in "if"


@pytest.mark.parametrize("suffix", ["dta", "sav", "xpt"])
@pytest.mark.parametrize(
    ("encoding", "word"), [("latin_1", "Köln"), ("mac_roman", "Köln"), ("shift_jis", "東京")]
)
def test_encoding_takes_pythons_names_in_every_format(tmp_path, suffix, encoding, word):
    path, frame = tmp_path / f"data.{suffix}", pd.DataFrame({"city": ["Bern", "QQQQ"], "y": [1, 2]})
    getattr(pyreadstat, "write_" + suffix.replace("xpt", "xport"))(frame, str(path))
    path.write_bytes(path.read_bytes().replace(b"QQQQ", word.encode(encoding)))
    assert read(path, encoding=encoding).city.tolist() == ["Bern", word]
    if suffix != "sav":  # An SPSS file names its own encoding.
        with pytest.raises(DataError, match=r"'city'.*set encoding"):
            read(path)
        assert read(path, columns="y").y.tolist() == [1, 2]


def test_parquet_keeps_its_types(tmp_path):
    frame = pd.DataFrame(
        {"code": ["1", "NA"], "g": pd.Categorical(["b", "a"], ["b", "a"]), "x": [0.5, np.nan]}
    )
    extra = {"money": [Decimal("1.5"), None], "day": [dt.date(2024, 1, 31), None]}
    frame.assign(**extra).set_index("code").to_parquet(tmp_path / "data.parquet")
    table = open_file(tmp_path / "data.parquet", options_of())
    assert_frame_equal(table.frame(frame.columns), frame)
    assert [dtype.kind for dtype in table.frame(extra).dtypes] == ["f", "M"]
    assert table.cells().to_numpy().tolist()[1] == ["NA", "a", "", "", ""]


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_labels(tmp_path, suffix):
    path = tmp_path / f"data.{suffix}"
    frame = pd.DataFrame({"g": [2, 1, np.nan], "age": [30, 99, 41], "s": ["a", "", "b"]})
    labels = {"g": {1: "low", 2: "high"}, "age": {99: "refused"}}
    getattr(pyreadstat, f"write_{suffix}")(frame, str(path), variable_value_labels=labels)
    with pytest.raises(DataError, match=r"'age'.*99 = refused.*missing.*numeric.*text"):
        read(path)
    assert read(path, numeric="age").age.tolist() == [30, 99, 41]
    assert read(path, text="age").age.tolist() == ["30", "refused", "41"]
    got = read(path, missing=99)
    assert (list(got.g.cat.categories), got.g.cat.codes.tolist()) == (["low", "high"], [1, 0, -1])
    assert_array_equal(got.age, [30, np.nan, 41])
    assert got.s.isna().tolist() == [False, True, False]
    assert_array_equal(read(path, columns="g", numeric="g").g, frame.g)
    assert open_file(path, options_of()).cells().to_numpy().tolist()[1:] == [
        ["low", "99", ""],
        ["", "41", "b"],
    ]


def test_sas_transport(tmp_path):
    frame = pd.DataFrame({"x": [1.5, np.nan], "g": ["a", "b"]})
    pyreadstat.write_xport(frame, str(tmp_path / "data.xpt"))
    assert_frame_equal(read(tmp_path / "data.xpt"), frame)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "dta", "sav", "sas7bdat"])
def test_damaged_files(tmp_path, suffix):
    path = tmp_path / f"data.{suffix}"
    path.write_bytes(workbook(tmp_path, data=ROWS).read_bytes()[:500])
    with pytest.raises(DataError, match=path.name):
        read(path)


def test_missing_extra_gives_the_install_line(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(LinkfitError, match=r'pip install "pyreadstat"'):
        read(tmp_path / "data.sav")


@pytest.mark.parametrize("name", [" ", "\ufeff"])
def test_a_parquet_column_whose_name_is_invisible_gets_one(name, tmp_path):
    pd.DataFrame({name: [1, 2], "b": [3, 4]}).to_parquet(tmp_path / "data.parquet")
    assert read(tmp_path / "data.parquet").to_dict("list") == {"V1": [1, 2], "b": [3, 4]}
