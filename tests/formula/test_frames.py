import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from formula.matrices import dense, learn, matrix
from numpy.testing import assert_array_equal

from linkfit.errors import DataError
from linkfit.formula import Factor, Frame, as_column, parse

COLUMNS = {
    "y": [1.0, 2, 3, 4, 5, 6],
    "x": [0.5, None, 2.0, 3.0, 1.0, 7.0],
    "k": [1, 2, None, 4, 5, 6],
    "g": ["b", "a", "b", None, "c", "a"],
    "ok": [True, False, True, True, False, None],
    "d": [Decimal("1.5")] * 3 + [Decimal("2.5")] * 3,
}
LIBRARIES = {
    "pandas": pd.DataFrame,
    "objects": lambda c: pd.DataFrame(c, dtype=object),
    "nullable": lambda c: pd.DataFrame(c).convert_dtypes(),
    "arrow-backed": lambda c: pa.table(c).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda c: pl.DataFrame(c, strict=False),
    "arrow": pa.table,
    "arrays": lambda c: {name: np.array(values) for name, values in c.items()},
    "series": lambda c: {name: pd.Series(values) for name, values in c.items()},
}
LARGE = 300_000


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_the_same_matrix(library):
    for name in ("x", "k", "g", "ok", "d"):
        data = LIBRARIES[library](COLUMNS)
        assert learn(f"y ~ {name}", data).names == learn(f"y ~ {name}", COLUMNS).names
        assert_array_equal(matrix(f"y ~ {name}", data), matrix(f"y ~ {name}", COLUMNS))
    frame = Frame.of(data)
    assert parse("y ~ .", frame).missing(frame).tolist() == [0, 1, 1, 1, 0, 1]


def test_declared_order_is_kept_and_any_other_is_sorted():
    values, order = ["hi", "lo", None, "hi"], ["lo", "mid", "hi"]
    declared = pd.Categorical(values, order)
    arrow = pa.array(declared)
    in_pandas = pd.Series(arrow, dtype=pd.ArrowDtype(arrow.type))
    for column in (declared, pl.Series(values, dtype=pl.Enum(order)), arrow, in_pandas):
        assert learn("y ~ g", {"y": 0, "g": column}).levels == {"g": ["lo", "hi"]}
    column = pl.Series(["z", "b", None], dtype=pl.Categorical)
    assert learn("y ~ g", {"y": 0, "g": column}).levels == {"g": ["b", "z"]}


def test_masked_cells_are_missing():
    assert_array_equal(as_column(np.ma.array([1, 2], mask=[0, 1]), "x"), [1, np.nan])


def test_long_identifiers_stay_distinct():
    ids = [2**60, 2**60 + 1]
    for column in (ids, np.array(ids), pd.array(ids, "Int64")):
        assert Frame.of({"id": column}).factor("id").levels == tuple(ids)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("as_dict", [False, True])
def test_columns_of_one_array_are_one_panel_in_place(order, as_dict):
    values = np.asarray(np.random.default_rng(0).random((LARGE, 4)), order=order)
    names = list("yabc")
    data = dict(zip(names, values.T, strict=True))
    frame = Frame.of(data if as_dict else pd.DataFrame(values, columns=names, copy=False))
    _, panel = learn("y ~ .", frame).encode(frame).pieces
    assert np.shares_memory(panel.values, values)
    assert_array_equal(panel.values, values.T[1:])


def test_small_data_are_copied():
    x, g = np.arange(3.0), ["a", "b", "a"]
    table = pd.DataFrame({"x": x, "g": pd.Categorical(g)}, copy=False)
    frames = Frame.of({"x": x, "g": g}), Frame.of(table)
    x[0], g[0], table.loc[0, "g"] = 9, "b", "b"
    for frame in frames:
        frame.verify()
        assert frame.column("x")[0] == frame.column("g").codes[0] == 0


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i1", "?"])
@pytest.mark.parametrize("edit", ["cell", "swap", "reverse"])
def test_edits_to_large_data_are_noticed(dtype, edit):
    x = (np.arange(LARGE) % 9).astype(dtype)
    frame = Frame.of({"y": np.zeros(LARGE), "x": x})
    frame.column("x")
    frame.verify()
    if edit == "cell":
        x[-1] = not x[-1]
    elif edit == "swap":
        x[[0, 1]] = x[[1, 0]]
    else:
        x[:] = x[::-1].copy()
    with pytest.raises(DataError, match="'x' was edited"):
        frame.take(slice(5)).verify()


def test_large_data_with_gaps_are_screened_watched_and_pickled():
    values = np.random.default_rng(1).random((3, LARGE))
    values[1, 5], values[2, -1] = np.nan, np.inf
    frame = Frame.of(pd.DataFrame(values.T, columns=list("yab"), copy=False))
    assert np.flatnonzero(parse("y ~ .", frame).missing(frame)).tolist() == [5]
    with pytest.raises(DataError, match=f"'b' is infinite in row {LARGE - 1}"):
        learn("y ~ .", frame)
    copy = pickle.loads(pickle.dumps(frame))
    values[1, 5] = 0
    copy.verify()
    assert np.isnan(copy.column("a")[5])
    with pytest.raises(DataError, match="'a' was edited"):
        frame.verify()


def test_an_edit_through_pandas_leaves_the_original_or_is_noticed():
    table = pd.DataFrame({"y": np.zeros(LARGE), "x": np.ones(LARGE)})
    frame = Frame.of(table)
    frame.column("x")
    table.loc[3, "x"] = 5.0
    if frame.column("x")[3] != 1:
        with pytest.raises(DataError):
            frame.verify()


def test_assign_and_take_equal_editing_the_table():
    table = pd.DataFrame(COLUMNS, index=list("uvwxyz"))
    frame, encoder = (
        Frame.of(table),
        learn("y ~ log(x) * g + ok", table.assign(ok=[True, False] * 3)),
    )
    for change in ({"x": 2}, {"g": "c"}, {"ok": False, "x": np.arange(1.0, 7)}):
        assert_array_equal(
            dense(encoder, frame.assign(change)), dense(encoder, table.assign(**change))
        )
    for rows in ([4, 0, 1, 0], slice(1, 5, 2), np.arange(6) > 2):
        assert_array_equal(dense(encoder, frame.take(rows)), dense(encoder, table.iloc[rows]))
    assert frame.take([4, 0]).row_label(0) == "row y"
    assert frame.assign({"x": 2}).column("x").strides == (0,)


@pytest.mark.parametrize(
    "dates",
    [
        pd.date_range("2020-01-01", periods=3),
        pd.date_range("2020-01-01", periods=3, tz="UTC"),
        pd.period_range("2020-01", periods=3, freq="M"),
        pd.to_timedelta([1, 2, 3], "D"),
        [datetime.date(2020, 1, day) for day in (1, 2, 3)],
        pl.Series([datetime.date(2020, 1, day) for day in (1, 2, 3)]),
    ],
)
def test_dates_are_refused_unless_asked_for_as_levels(dates):
    data = {"y": 0, "day": dates}
    if isinstance(dates, pd.Index):
        data = pd.DataFrame(data)
    for term in ("day", "log(day)", "I(day)"):
        with pytest.raises(DataError, match=r"'.*day.*' holds dates"):
            learn(f"y ~ {term}", data)
    assert len(learn("y ~ C(day)", data).names) == 3
    assert isinstance(Frame.of(data).factor("day"), Factor)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones((3, 2)), "not ndarray"),
        ("file.csv", "linkfit.read"),
        (pl.LazyFrame({"y": [1]}), "collect"),
        ({}, "no columns"),
        (pd.DataFrame({"y": [], "x": []}), "no rows"),
        ({"y": [1, 2], "x": [1, 2, 3]}, "'y' has 2 rows and 'x' has 3"),
        ({"y": [1, 2], "x": np.ones((2, 2))}, "'x' has shape"),
        ({"y": [1, 2], "x": [[1], [2]]}, "'x' holds lists"),
        ({"y": [1, 2], "x": np.array([1j, 2])}, "'x' has type complex"),
        ({"y": pd.Series([1, 2]), "x": pd.Series([1, 2], [1, 0])}, "different indexes"),
        (pd.DataFrame([[1, 2, 3]], columns=list("yxx")), "duplicate columns named 'x'"),
        (pa.table([[1], [2], [3]], list("yxx")), "same name"),
        ({"y": [1, 2, 3], "x": ["1.5", "n/a", "2"]}, "'n/a' in row 1"),
        ({"y": [1, 2, 3], "x": [1.5, 2, "?"]}, r"'\?' in row 2"),
        ({"y": [1, 2], "x": ["1,200", "$30"]}, "stored as text"),
        ({"y": [1, 2], "x": ["a", "a"]}, "only one level, 'a'"),
        ({"y": [1, 2], "x": [None, None]}, "'x' is always missing"),
    ],
)
def test_unusable_data_are_refused_by_name(data, message):
    with pytest.raises(DataError, match=message):
        learn("y ~ x", data)
