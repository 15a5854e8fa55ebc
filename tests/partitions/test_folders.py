"""`linkfit fit` and `linkfit predict` on a folder or a pattern of files."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from partitioned import frame

import linkfit as lf
from linkfit.cli import main
from linkfit.io.data import folder as folders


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
    monkeypatch.setattr(folders, "SHARD_ROWS", 400)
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
    assert_frame_equal(lf.read(folder), data)


def test_a_total_is_told_once(run, tmp_path):
    folder = write(tmp_path / "in", ".csv", pieces := thirds(frame()[["g", "y"]]))
    with (folder / "1.csv").open("a") as file:
        file.write(f"Total,{pieces[1].y.sum()}\n")
    _, err = run("fit", folder, "y ~ g")
    assert err.count("warning:") == 1 and "1.csv" in err and "Read 2,400 rows" in err
    with pytest.warns(lf.LinkfitWarning, match="1.csv"):
        assert len(lf.read(folder)) == 2400


def test_na_in_one_file_and_codes_in_another_are_refused_until_settled(run, tmp_path):
    data = pd.DataFrame({"y": np.cos(range(30)), "land": np.repeat(["NA", "ZA", "DE"], 10)})
    folder = write(tmp_path / "in", ".csv", [data[:10], data[10:]])
    assert "Set keep" in run("fit", folder, "y ~ land", status=2)[1]
    assert lf.read(folder, keep="NA").land.tolist() == data.land.tolist()
    assert lf.read(folder, missing="NA").land.isna().sum() == 10


@pytest.mark.parametrize(
    "values",
    [
        ["007", "012"],
        ["12", "530"],
        ["NA", "ZA"],
        ["a/b", "c d"],
        [3, 20],
        [0.5, 2.25],
        [False, True],
    ],
)
def test_keys_keep_their_types(run, tmp_path, values):
    data = pd.DataFrame({"y": np.cos(range(20)), "key": np.repeat(values, 10)})
    data.to_parquet(tmp_path / "in", partition_cols=["key"])
    found = lf.read(tmp_path / "in").sort_values("y", ignore_index=True)
    assert_frame_equal(found, data.sort_values("y", ignore_index=True))
    out, _ = run("fit", tmp_path / "in", "y ~ C(key)", "--json")
    assert_same_coef(out, lf.lm("y ~ C(key)", data))


def test_keys_of_other_writers_are_typed_as_cells_are(tmp_path):
    for place in ("store=007/year=2023", "store=530/year=__HIVE_DEFAULT_PARTITION__"):
        (tmp_path / place).mkdir(parents=True)
        pq.write_table(pa.table({"y": [1.5]}), tmp_path / place / "part.parquet")
    found = lf.read(tmp_path)
    assert found.store.tolist() == ["007", "530"]
    assert_allclose(found.year, [2023, np.nan])


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links")
@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_both_doors_take_linked_folders_once_and_no_backups(run, tmp_path, suffix):
    first, second, third = thirds(data := frame()[["y", "z", "g"]])
    folder = write(tmp_path / "in [1]", suffix, [first])
    (folder / "latest").symlink_to(write(folder / "new", suffix, [second]))
    (folder / "other").symlink_to(write(tmp_path / "elsewhere", suffix, [third]))
    (folder / "loop").symlink_to(folder)
    write(folder / "_temporary", suffix, [first])
    for ending in (".bak", "~", ".1"):
        shutil.copy(folder / f"0{suffix}", folder / f"0{suffix}{ending}")
    assert_allclose(lf.read(folder).y, data.y)
    assert_same_coef(run("fit", folder, "y ~ z + g", "--json")[0], lf.lm("y ~ z + g", data))


def test_a_bracket_is_no_pattern(run, tmp_path):
    first, second, _ = thirds(frame()[["y", "z"]])
    write(tmp_path / "in[1]", ".csv", [first[:100]])
    write(tmp_path / "in1", ".csv", [second])
    shutil.copy(tmp_path / "in1" / "0.csv", tmp_path / "in[1]" / "0.csv.bak")
    assert len(lf.read(tmp_path / "in[1]" / "*")) == 100
    assert "Read 100 rows" in run("fit", tmp_path / "in[1]" / "*.csv", "y ~ z")[1]
    assert "Cannot read" in run("fit", tmp_path / "in1" / "[0].csv", "y ~ z", status=2)[1]


@pytest.mark.parametrize(
    ("kind", "log"),
    [
        ("Delta", "_delta_log/0.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/v1.metadata.json"),
    ],
)
def test_a_table_with_a_log_is_refused(run, tmp_path, kind, log):
    write(tmp_path / "data", ".parquet", thirds(frame()[["y", "z"]]))
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).touch()
    assert kind in run("fit", tmp_path, "y ~ z", status=2)[1]
    with pytest.raises(lf.DataError, match=kind):
        lf.read(tmp_path / "data" / "*.parquet")


def test_files_that_do_not_go_together_are_refused(tmp_path):
    first, second, _ = thirds(frame()[["y", "z"]])
    folder = write(tmp_path / "in", ".parquet", [first, second.assign(more=1)])
    with pytest.raises(lf.DataError, match=r"1\.parquet.*same columns"):
        lf.read(folder)
    assert len(lf.read(folder, columns="y")) == 1600
    folder = write(write(tmp_path / "packed", ".csv", [first]), ".csv.gz", [first])
    with pytest.raises(lf.DataError, match="packed too"):
        lf.read(folder)


@pytest.mark.parametrize(
    ("suffix", "change", "said"),
    [
        (".csv", lambda d: d.assign(z=[*d.z[:-1], "oops"]), ["2.csv", "'oops' in row 801"]),
        (".csv", lambda d: d.assign(z="oops"), ["mostly numbers, but also text", "2.csv"]),
        (".csv", lambda d: d.rename(columns={"z": "Z"}), ["2.csv", "no column 'z'"]),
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
    assert "Cannot read" in run("fit", folder / "*.parquet", "y ~ z", status=2)[1]
