"""A fit notices any change to its Dask frame, and takes no reordering for one."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from partitioned import assert_same_fit

import linkfit as lf

N = 4000
RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(RNG.normal(size=(N, 8))).add_prefix("x")
ROWS = ROWS.assign(
    y=1.7e9 + ROWS.x0 + RNG.normal(size=N),
    g=RNG.choice(list("abc"), N),
    id=10**17 + np.arange(N) % 3,
    key=np.arange(N) % 100,
    firm=np.arange(N) % 37,
)
FORMULA = "y ~ x0 + g + C(id)"


def written(rows, folder):
    for k in range(8):  # each file's index starts from zero
        rows[k * N // 8 : (k + 1) * N // 8].to_parquet(folder / f"{k}.parquet", index=False)
    return dd.read_parquet(folder)


def demeaned(rows):
    """The means are taken in a new order each time, as they may be after a shuffle."""
    return rows.assign(x0=rows.x0 - rows.sample(frac=1).groupby("key").x0.mean()[rows.key].values)


REORDERINGS = {
    "none": lambda data: data,
    "filtered": lambda data: data[data.x7 > -9],
    "sorted": lambda data: data.sort_values("x5"),
    "indexed": lambda data: data.set_index("key"),
    "shuffled": lambda data: data.shuffle("key"),
    "merged": lambda data: data.merge(data[["key"]].drop_duplicates(), on="key"),
    "fewer": lambda data: data.repartition(npartitions=3),
    "cut after a shuffle": lambda data: data.shuffle("key").repartition(npartitions=13),
}


@pytest.mark.parametrize("how", REORDERINGS)
def test_reordered_rows_are_not_changed_rows(how, tmp_path):
    data = REORDERINGS[how](written(ROWS, tmp_path))
    found, expected = (lf.lm("x1 ~ x0 + g", rows) for rows in (data, ROWS))
    assert_same_fit(found.robust(cluster="firm"), expected.robust(cluster="firm"))
    assert_allclose(np.sort(found.residuals().compute()), np.sort(expected.residuals()), atol=1e-9)
    wider = lf.lm("x1 ~ x0 + g + x2", data), lf.lm("x1 ~ x0 + g + x2", ROWS)
    assert_allclose(lf.compare(found, wider[0]).p, lf.compare(expected, wider[1]).p, rtol=1e-7)


@pytest.mark.parametrize("how", REORDERINGS)
def test_predictions_land_on_their_own_rows(how, tmp_path):
    data, fit = REORDERINGS[how](written(ROWS, tmp_path)), lf.lm("x1 ~ x0 + g", ROWS)
    rows = data.assign(p=fit.predict(data))[["x0", "g", "x3", "p"]].compute()
    assert len(rows) == N
    assert_allclose(rows.p, fit.predict(rows))


def test_sums_in_another_order_are_no_change(tmp_path):
    data = written(ROWS, tmp_path).shuffle("key").map_partitions(demeaned, meta=ROWS[:0])
    expected = lf.lm("x1 ~ x0", demeaned(ROWS)).robust(cluster="firm")
    assert_same_fit(lf.lm("x1 ~ x0", data).robust(cluster="firm"), expected)


def with_cell(column, change):
    return ROWS.assign(**{column: ROWS[column].mask(ROWS.index == 3001, change(ROWS[column]))})


CHANGES = {
    "a small shift": ROWS.assign(y=ROWS.y + 10),
    "one cell": with_cell("x0", lambda x: x + 0.001),
    "one gap": with_cell("x0", lambda x: np.nan),
    "one level": with_cell("g", lambda g: g.replace({"a": "b", "b": "c", "c": "a"})),
    "one long identifier": with_cell("id", lambda id: id - 1),
    "two responses swapped": ROWS.assign(y=ROWS.y.to_numpy()[[1, 0, *range(2, N)]]),
    "levels moved": ROWS.assign(g=np.roll(ROWS.g, 1)),
    "every sign": ROWS.assign(x0=-ROWS.x0),
    "a row fewer": ROWS[:-1],
    "the last digit": with_cell("y", lambda y: np.nextafter(y, 0)),
}


@pytest.mark.parametrize(
    ("change", "how"),
    [
        *((change, "none") for change in CHANGES),
        *((change, "shuffled") for change in CHANGES if change != "the last digit"),
    ],
)
def test_any_change_is_noticed(change, how, tmp_path):
    fit = lf.lm(FORMULA, REORDERINGS[how](written(ROWS, tmp_path)))
    written(CHANGES[change], tmp_path)
    for call in (fit.robust, lambda: fit.robust(cluster="firm"), lambda: fit.residuals().compute()):
        with pytest.raises(lf.DataError, match="has changed"):
            call()


def single(**columns):
    return ROWS.assign(**columns).astype({"y": "float32"})


CENTRED = ROWS.x0 - ROWS.x0.mean()
NEAR_100 = 100 + ROWS.x1 - ROWS.x1.mean()


@pytest.mark.parametrize("how", ["sorted", "merged"])
@pytest.mark.parametrize(
    "change",
    [
        {"x0": -CENTRED},
        {"y": 200 - NEAR_100},
        {"x0": -CENTRED, "y": 200 - NEAR_100},
        {"y": NEAR_100 + 0.3 * (ROWS.index == 7)},
        {"y": NEAR_100 + 5.0 * (ROWS.index == 7) - 5.0 * (ROWS.index == 8)},
    ],
    ids=["negated", "reflected", "both", "one cell", "two cells that cancel"],
)
def test_changes_that_keep_the_totals_are_noticed(change, how, tmp_path):
    before = {"x0": CENTRED, "y": NEAR_100}
    fit = lf.lm("y ~ x0", REORDERINGS[how](written(single(**before), tmp_path)))
    written(single(**before | change), tmp_path)
    with pytest.raises(lf.DataError, match="has changed"):
        fit.robust()


def test_an_edit_is_noticed_beside_sums_in_another_order(tmp_path):
    data = written(single(y=NEAR_100), tmp_path).shuffle("key")
    fit = lf.lm("y ~ x0", data.map_partitions(demeaned, meta=single()[:0]))
    fit.robust()
    written(single(y=NEAR_100 + 0.3 * (ROWS.index == 7)), tmp_path)
    with pytest.raises(lf.DataError, match="has changed"):
        fit.robust()


def test_no_setting_of_dask_is_touched(tmp_path, monkeypatch):
    data = written(ROWS, tmp_path)
    settings, real = [], dask.config.set
    monkeypatch.setattr(
        dask.config, "set", lambda *a, **k: settings.append((a, k)) or real(*a, **k)
    )
    fit = lf.lm(FORMULA, data[data.x7 > -9])
    fit.robust(cluster="firm"), fit.predict(), fit.predict(data)
    assert settings == []


def test_only_the_columns_in_use_are_read_and_partitions_keep_their_numbers(tmp_path):
    data = written(with_cell("x1", lambda x: np.inf), tmp_path)
    data = data[data.x7 > -9]
    last = tmp_path / "7.parquet"
    start = pq.read_metadata(last).row_group(0).column(5).data_page_offset
    with last.open("r+b") as file:  # This makes the column x5 unreadable.
        file.seek(start)
        file.write(b"\xff" * 16)
    with pytest.raises(OSError):
        data.compute()
    assert_same_fit(lf.lm("x2 ~ x0", data), lf.lm("x2 ~ x0", ROWS))
    with pytest.raises(lf.DataError, match="infinite in row 1 of partition 6"):
        lf.lm("y ~ x1", data)
