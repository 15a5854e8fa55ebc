"""Atomic writes, and CSV output that a spreadsheet will not run."""

import csv
import os

import numpy as np
import pandas as pd
import pytest

from linkfit import DataError, read
from linkfit.io.atomic import replacing, write_text
from linkfit.io.data.write import csv_lines

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


def test_cells_stay_text_and_numbers_keep_their_digits(tmp_path):
    kept = ["00123", "-1.5", "+3", "-1,5", 'a,"b"\nc', "x\ry", "é", ""]
    run = ["=1+1", "@SUM(A1)", "-2+3", "+x", " =1", "\t1x"]
    new = np.append(np.random.default_rng(0).normal(size=13), np.nan)
    cells = pd.DataFrame({"=h": kept + run, "prediction": "p"})
    write_text(tmp_path / "out.csv", "".join(csv_lines(cells, {"prediction": new})))
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as stream:
        header, *rows = csv.reader(stream)
    assert header == ["'=h", "prediction", "prediction.1"]
    assert [row[0] for row in rows] == kept + ["'" + cell for cell in run]
    assert [float(row[2]) for row in rows[:-1]] == new[:-1].tolist()
    assert rows[-1][2] == ""


def test_escaped_cells_are_read_back_as_they_were_but_only_from_predictions(tmp_path):
    cells = pd.DataFrame({"-h": ["+", "-", "=1+1", "'=2", "''-x", "'-3", "'tis", "@home"]})
    write_text(path := tmp_path / "out.csv", "".join(csv_lines(cells, {"prediction": np.ones(8)})))
    assert read(path)["-h"].tolist() == cells["-h"].tolist()
    path.write_text("g,y\n'+,1\n'-,2\n")
    assert read(path).g.tolist() == ["'+", "'-"]


def test_predictions_say_nothing_of_the_other_columns_decimal_mark(tmp_path):
    lines = csv_lines(
        pd.DataFrame({"x": ["1,250", "2,500"]}), {"prediction": np.array([0.5, 1.125])}
    )
    write_text(path := tmp_path / "out.csv", "".join(lines))
    with pytest.raises(DataError, match="two ways"):
        read(path)
    assert read(path, decimal=",").to_dict("list") == {"x": [1.25, 2.5], "prediction": [0.5, 1.125]}


def test_predictions_keep_their_points_beside_decimal_commas_and_an_apostrophe(tmp_path):
    cells = pd.DataFrame({"x": ["1,25", "2,5"], "g": ["+", "O'Hara"]})
    lines = csv_lines(cells, {"prediction": np.array([0.5, 1.125])})
    write_text(path := tmp_path / "out.csv", "".join(lines))
    assert read(path, decimal=",").to_numpy().tolist() == [[1.25, "+", 0.5], [2.5, "O'Hara", 1.125]]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    write_text(path := tmp_path / "out", "old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as stream:
        stream.write("new")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@posix
def test_umask_permissions_and_symlinks(tmp_path):
    path, link = tmp_path / "out", tmp_path / "link"
    before = os.umask(0o027)
    try:
        write_text(path, "old")
    finally:
        os.umask(before)
    assert path.stat().st_mode & 0o777 == 0o640
    path.chmod(0o600)
    link.symlink_to(path)
    write_text(link, "new")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )


@posix
@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_standard_output(capfd, name):
    print("before")
    write_text(name, "text")
    assert capfd.readouterr().out == "before\ntext"


@pytest.mark.parametrize("name", [".", "absent/out"])
def test_unwritable_paths(tmp_path, name):
    with pytest.raises(DataError, match="Cannot write"):
        write_text(tmp_path / name, "text")
