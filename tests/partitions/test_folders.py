"""`linkfit fit` and `linkfit predict` on a folder or a pattern of files."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from partitioned import frame

import linkfit as lf
from linkfit.cli import main
from linkfit.files.data import shards


@pytest.fixture
def run(capfd):
    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as end:
            main(list(map(str, arguments)))
        out, err = capfd.readouterr()
        assert end.value.code == status, err
        return out, err

    return run


def write(folder, suffix, pieces, **options):
    folder.mkdir(exist_ok=True)
    for k, piece in enumerate(pieces):
        writer = piece.to_csv if suffix.startswith(".csv") else piece.to_parquet
        writer(folder / f"{k}{suffix}", index=False, **options)
    return folder


def thirds(data):
    return [data.iloc[k : k + 800] for k in (0, 800, 1600)]


def assert_same_coef(out, expected):
    found = json.loads(out)
    assert (list(found["coef"]), found["nobs"]) == (list(expected.coef.index), expected.nobs)
    assert_allclose(list(found["coef"].values()), expected.coef, rtol=1e-8)


@pytest.mark.parametrize(
    ("suffix", "options"),
    [(".parquet", {"row_group_size": 150}), (".csv.gz", {"sep": ";", "decimal": ","})],
)
def test_fit_and_predict(run, tmp_path, monkeypatch, suffix, options):
    monkeypatch.setattr(shards, "SHARD_ROWS", 400)
    data = frame()[["count", "x", "z", "g", "firm"]]
    folder = write(tmp_path / "in", suffix, [*thirds(data), data[:0]], **options)
    (folder / "_SUCCESS").touch()
    model, flags = tmp_path / "model.json", ["--family", "poisson", "--exposure", "z", "--json"]
    out, err = run("fit", folder, "count ~ .", *flags, "--cluster", "firm", "--save", model)
    expected = lf.glm("count ~ x + g", data, "poisson", exposure="z")
    assert_same_coef(out, expected)
    assert_allclose(lf.load(model).se, expected.robust(cluster="firm").se, rtol=1e-8)
    assert "Read 2,400 rows" in err and "4 files" in err
    _, err = run("predict", model, folder / f"*{suffix}", "--out", tmp_path / "out.csv")
    written = lf.read(tmp_path / "out.csv")
    assert list(written.columns) == [*data.columns, "prediction"]
    assert_allclose(written.prediction, expected.predict(), rtol=1e-8)
    assert f"No prediction for {data.x.isna().sum()} rows" in err


def test_folders_named_by_a_key_give_a_column(run, tmp_path):
    frame()[["y", "z", "g", "f"]].to_parquet(
        tmp_path / "in", partition_cols=["g", "f"], index=False
    )
    out, _ = run("fit", tmp_path / "in", "y ~ z + g + f", "--json")
    assert_same_coef(out, lf.lm("y ~ z + g + f", frame()))


def test_a_column_is_read_alike_in_every_file(run, tmp_path):
    """Alone, the first file's NA would be missing and its codes would be numbers."""
    rng = np.random.default_rng(0)
    region, code = (
        np.repeat(["NA", "NA", "EU", "APAC"], 15),
        ["123", "456"] * 15 + ["007", "123"] * 15,
    )
    data = pd.DataFrame({"y": rng.normal(size=60), "region": region, "code": code})
    folder = write(tmp_path / "in", ".csv", [data[:20], data[20:]])
    out, _ = run("fit", folder, "y ~ region + C(code)", "--json")
    assert_same_coef(out, lf.lm("y ~ region + C(code)", data))


def test_a_footer_is_told_once(run, tmp_path):
    folder = write(tmp_path / "in", ".csv", thirds(frame()[["g", "y"]]))
    with (folder / "1.csv").open("a") as file:
        file.write("Total,12.5\n")
    _, err = run("fit", folder, "y ~ g")
    assert err.count("warning:") == 1 and "1.csv" in err and "Read 2,400 rows" in err


@pytest.mark.parametrize(
    ("suffix", "change", "said"),
    [
        (".csv", lambda d: d.assign(z=[*d.z[:-1], "oops"]), ["2.csv", "'oops' in row 801"]),
        (".csv", lambda d: d.assign(z="oops"), ["mostly numbers, but also text", "2.csv"]),
        (".csv", lambda d: d.rename(columns={"z": "Z"}), ["2.csv", "same columns"]),
        (".parquet", lambda d: d.drop(columns="z"), ["2.parquet", "no column 'z'"]),
        (".parquet", lambda d: d.assign(z=[*d.z[:-1], np.inf]), ["row 800 of", "2.parquet"]),
    ],
)
def test_a_bad_file_is_named(run, tmp_path, suffix, change, said):
    *good, last = thirds(frame()[["y", "z"]])
    _, err = run("fit", write(tmp_path / "in", suffix, [*good, change(last)]), "y ~ z", status=2)
    assert all(words in err for words in said), err


def test_other_refusals(run, tmp_path):
    folder = write(tmp_path / "in", ".csv", thirds(frame()[["y", "z"]]))
    assert "matches" in run("fit", folder / "*.parquet", "y ~ z", status=2)[1]
    assert (
        "not offered" in run("fit", folder, "y ~ z", "--report", tmp_path / "r.html", status=2)[1]
    )
    assert "overwrite" in run("fit", folder, "y ~ z", "--save", folder / "1.csv", status=2)[1]
    (folder / "3.parquet").write_text("damaged")
    assert "both Parquet and CSV" in run("fit", folder, "y ~ z", status=2)[1]
    assert "cannot be read as Parquet" in run("fit", folder / "*.parquet", "y ~ z", status=2)[1]
