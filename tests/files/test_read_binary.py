"""Workbooks, Parquet and the files of statistics packages."""

import datetime as dt
import sys
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from linkfit import DataError, LinkfitError, LinkfitWarning
from linkfit.files.data.read import open_table, read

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
    table = open_table(workbook(tmp_path, notes=[["About"], ["x", "a cost"]], data=data))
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


def test_stray_word_in_a_workbook(tmp_path):
    with pytest.raises(DataError, match="'tbc' in row 4"):
        read(workbook(tmp_path, data=[["x"], [1], [2], ["tbc"]]))


def test_merged_cells_fill_their_rows(tmp_path):
    path = workbook(tmp_path, "A2:A3", data=[["g", "y"], ["a", 1], [None, 2], ["b", 5]])
    assert read(path).g.tolist() == ["a", "a", "b"]


def test_parquet_keeps_its_types(tmp_path):
    frame = pd.DataFrame(
        {"code": ["1", "NA"], "g": pd.Categorical(["b", "a"], ["b", "a"]), "x": [0.5, np.nan]}
    )
    extra = {"money": [Decimal("1.5"), None], "day": [dt.date(2024, 1, 31), None]}
    frame.assign(**extra).set_index("code").to_parquet(tmp_path / "data.parquet")
    table = open_table(tmp_path / "data.parquet")
    assert_frame_equal(table.frame(frame.columns), frame)
    assert [dtype.kind for dtype in table.frame(extra).dtypes] == ["f", "M"]
    assert table.cells().to_numpy().tolist()[1] == ["NA", "a", "", "", ""]


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_labels(tmp_path, suffix):
    path = tmp_path / f"data.{suffix}"
    frame = pd.DataFrame({"g": [2, 1, np.nan], "age": [30, 99, 41], "s": ["a", "", "b"]})
    labels = {"g": {1: "low", 2: "high"}, "age": {99: "refused"}}
    getattr(pyreadstat, f"write_{suffix}")(frame, str(path), variable_value_labels=labels)
    with pytest.warns(LinkfitWarning, match="99 = refused"):
        assert read(path).age.tolist() == [30, 99, 41]
    got = read(path, missing=99)
    assert (list(got.g.cat.categories), got.g.cat.codes.tolist()) == (["low", "high"], [1, 0, -1])
    assert_array_equal(got.age, [30, np.nan, 41])
    assert got.s.isna().tolist() == [False, True, False]
    assert_array_equal(read(path, columns="g", numeric="g").g, frame.g)
    assert open_table(path).cells().to_numpy().tolist()[1:] == [["low", "99", ""], ["", "41", "b"]]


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
