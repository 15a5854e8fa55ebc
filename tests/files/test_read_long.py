"""In a long file, counting separators and pandas' conversion must change nothing but speed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from linkfit import DataError, read
from linkfit.io.data import delimited, file
from linkfit.io.data.options import options_of
from linkfit.io.data.read import open_file

N = 1100


def without_short_cuts(monkeypatch):
    """Split every row with the csv module, and take every cell as text."""
    monkeypatch.setattr(delimited._Text, "_count", lambda _: None)
    monkeypatch.setattr(delimited, "_are_sure", lambda *_: False)


def long_file(path, late, sep=",", end=""):
    rows = [f"{10000 + k},{k % 7},{k / 8},{'ab'[k % 2]},{k % 3}" for k in range(N)]
    text = "\n".join(["id,n,x,g,y", *rows[:-5], late, *rows[-5:]]) + "\n" + end
    path.write_text(text.replace(",", sep).replace(".", "," if sep == ";" else "."), "utf-8")
    return path


def outcome(path):
    try:
        opened = open_file(path, options_of())
        return opened.frame(), opened.cells()
    except DataError as error:
        return str(error)


LATE_ROWS = [
    "00123,1,1.5,a,1",
    "12345678901234567890123,1,1.5,a,1",
    "10000,100000000000000001,1.5,a,1",
    '10000,1,1.5,5" nail,1',
    "10000,2.5,1.5,a,1",
    "10000,1.234,1.5,a,1",
    "10000,1,oops,a,1",
    "10000,TRUE,1.5,a,1",
    "10000,1, NA ,NA,",
    "10000,1,inf,None,-",
    '10000,1,1.5,"a,b",',
    '10000,1,1.5,"a\nb",1',
    '10000,1,1.5,"a,1',
    '10000,1,1.5,"a,b"',
    "10000,1,1.5,a",
    "10000,1,1.5,a,1,1",
    "10000,1,1.5,a,1,",
    "id,n,x,g,y",
    "NA,NA,NA,NA,NA",
    ",,,,",
    " , , , , ",
    "",
]


@pytest.mark.parametrize(
    ("sep", "end"), [(",", "\n"), (";", "\n"), (",", "\nSource: the archive\n")]
)
@pytest.mark.parametrize("late", LATE_ROWS)
def test_both_parsers_agree_on_a_late_odd_row(tmp_path, monkeypatch, late, sep, end):
    path = long_file(tmp_path / "long.csv", late, sep, end)
    fast = outcome(path)
    without_short_cuts(monkeypatch)
    general = outcome(path)
    if isinstance(general, str):
        assert fast == general
    else:
        assert_frame_equal(fast[0], general[0], check_exact=True)
        assert_frame_equal(fast[1], general[1])


def test_late_cells_are_seen(tmp_path):
    path = tmp_path / "long.csv"
    late = read(long_file(path, "00123,2.5,1,a,1", end="Source: the archive\n")).iloc[-6]
    assert (late.id, late.n) == ("00123", 2.5)
    with pytest.raises(DataError, match=f"'oops' in row {N - 3}"):
        read(long_file(path, "10000,1,oops,a,1"))
    assert len(read(path, columns=["y", "g"])) == N + 1


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ",", "na_rep": "NA", "quoting": 2}])
def test_clean_files_take_the_c_reader_and_floats_are_exact(tmp_path, monkeypatch, style):
    rng = np.random.default_rng(0)
    x = rng.normal(size=N) * 10.0 ** rng.integers(-30, 14, N)
    frame = pd.DataFrame({"g": "a,b", "x": x, "y": np.where(x > 0, rng.random(N), np.nan)})
    path = tmp_path / "long.csv"
    path.write_text("Title\n\n" + frame.to_csv(index=False, lineterminator="\n", **style))
    monkeypatch.delattr(delimited._Text, "_split")
    monkeypatch.delattr(file.Sheet, "_column")
    assert_array_equal(read(path, columns=["x", "y"]), frame[["x", "y"]])


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "odd", ["", "\n", " ", ",,,,", '"a\nb",c', 'a 5" nail', '"",""', ',"a\nb"']
)
def test_both_parsers_agree_on_rows_left_out_and_filled(tmp_path, monkeypatch, odd, newline):
    path = long_file(tmp_path / "long.csv", f"{odd}\n10000,1,1.5,a", end="\nSource: the archive\n")
    path.write_bytes(path.read_text().replace("\n", newline).encode())
    options = {"skip": [3, N - 3], "fill": True}
    with monkeypatch.context() as patch:
        without_short_cuts(patch)
        general = open_file(path, options_of(**options))
    fast = open_file(path, options_of(**options))
    assert fast.rows.tolist() == general.rows.tolist()
    assert_frame_equal(fast.frame(), general.frame(), check_exact=True)
    assert_frame_equal(fast.cells(), general.cells())


def test_a_line_break_in_a_name_adds_no_row(tmp_path):
    path = long_file(tmp_path / "long.csv", "10000,1,1.5,a,1")
    path.write_text(path.read_text().replace("id,n,", ',"n\nof visits",'))
    assert read(path, columns=["n of visits", "V1"]).shape == (N + 1, 2)
