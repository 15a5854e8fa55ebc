import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from formula.matrices import dense, learn, matrix, parse
from numpy.testing import assert_allclose, assert_array_equal

import linkfit as lf
from linkfit.errors import DataError
from linkfit.frames import Factor, Frame, as_column, grouping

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
    values, order = ["lo", "hi", None, "lo"], ["lo", "mid", "hi"]
    ordered = pa.array(pd.Categorical(values, order, ordered=True))
    declared = pd.Categorical(values, order), pl.Series(values, dtype=pl.Enum(order))
    for column in (*declared, ordered, pd.arrays.ArrowExtensionArray(ordered)):
        assert learn("y ~ g", {"y": 0, "g": column}).levels == {"g": ["lo", "hi"]}
    as_met = pa.array(values).dictionary_encode()
    in_polars = pl.Series(values, dtype=pl.Categorical)
    for column in (as_met, pd.arrays.ArrowExtensionArray(as_met), in_polars):
        assert learn("y ~ g", {"y": 0, "g": column}).levels == {"g": ["hi", "lo"]}


def test_an_unordered_dictionary_chooses_no_event_and_no_scale():
    x = np.arange(12.0)
    for words in (["yes", "no", "no"], ["no", "yes", "no"]):
        table = pa.table({"x": x, "y": pa.array(words * 4).dictionary_encode()})
        assert lf.glm("y ~ x", table, "binomial").classes == ["no", "yes"]
    table = pa.table({"x": x, "y": pa.array(["mid", "hi", "lo"] * 4).dictionary_encode()})
    with pytest.raises(DataError, match="no declared order"):
        lf.ordinal("y ~ x", table)


def chunked(*chunks, ordered=False):
    arrays = [pa.DictionaryArray.from_arrays(*chunk, ordered=ordered) for chunk in chunks]
    return pa.chunked_array(arrays)


def labels(factor):
    return factor.lookup(factor.levels, None, object).tolist()


def test_each_chunk_of_a_dictionary_has_its_own_values():
    column = chunked(([0, 2, 1], ["b", None, "b"]), ([None, 1], ["b", "a"]), ([0], ["b", "a"]))
    assert labels(as_column(column, "g")) == ["b", "b", None, None, "a", "b"]
    parts = ([1], ["lo", "hi"]), ([1, 0], ["lo", "mid", "hi"])
    factor = as_column(chunked(*parts, ordered=True), "g")
    assert (factor.levels, labels(factor)) == (("lo", "mid", "hi"), ["hi", "mid", "lo"])
    with pytest.raises(DataError, match="one order"):
        as_column(chunked(*parts, ([0], ["hi", "lo"]), ordered=True), "g")


def test_masked_cells_are_missing():
    assert_array_equal(as_column(np.ma.array([1, 2], mask=[0, 1]), "x"), [1, np.nan])


IDS = [10**17 + 1, 10**17 + 2, None, 10**17, 10**17 + 1]
DECIMALS = [None if id is None else Decimal(id) for id in IDS]
LONG_COLUMNS = {
    "list": IDS,
    "objects": pd.Series(IDS, dtype=object),
    "masked": np.ma.masked_equal([id or 0 for id in IDS], 0),
    "nullable": pd.array(IDS, "Int64"),
    "unsigned": pd.Series(IDS, dtype="UInt64"),
    "arrow": pa.array(IDS),
    "arrow-backed": pd.Series(IDS, dtype="int64[pyarrow]"),
    "dictionary": pa.array(IDS).dictionary_encode(),
    "polars": pl.Series(IDS),
    "decimals": DECIMALS,
    "arrow decimals": pa.array(DECIMALS, pa.decimal128(22, 2)),
    "polars decimals": pl.Series(DECIMALS),
}


@pytest.mark.parametrize("kind", LONG_COLUMNS)
def test_long_identifiers_stay_exact_beside_a_null(kind):
    frame = Frame.of({"y": 0, "id": LONG_COLUMNS[kind]})
    assert labels(grouping(frame, "id")) == IDS
    assert labels(grouping(frame, "other", LONG_COLUMNS[kind])) == IDS
    assert labels(frame.assign({"y": 1}).take([1, 2]).factor("id")) == IDS[1:3]
    encoder = learn("y ~ C(id)", frame)
    assert encoder.levels == {"id": [10**17, 10**17 + 1, 10**17 + 2]}
    for whole in (int, np.int64, Decimal):
        assert dense(encoder, {"id": whole(10**17 + 1)}).tolist() == [[1, 1, 0]]
    for test in (f"id == {IDS[0]}", f"id %in% c({IDS[0]})", f"!(id != {IDS[0]})"):
        assert matrix(f"y ~ I({test})", frame)[[0, 1, 3, 4], 1].tolist() == [1, 0, 0, 1]


def test_numbers_that_no_machine_type_holds_stay_exact():
    huge = [10**30 + 1, -(10**30), 10**30]
    encoder = learn("y ~ C(id)", {"y": 0, "id": huge})
    assert encoder.levels == {"id": sorted(huge)}
    assert dense(encoder, {"id": huge[0]}).tolist() == [[1, 0, 1]]
    fine = [Decimal("2.50"), Decimal("0.1000000000000000001"), Decimal("0.1")]
    for column in (fine, pa.array(fine)):
        assert Frame.of({"x": column}).factor("x").levels == (0.1, "0.1000000000000000001", 2.5)
        assert Frame.of({"x": column}).numbers("x").tolist() == [2.5, 0.1, 0.1]


def test_long_identifiers_stay_exact_as_classes():
    x, small = np.arange(30.0) % 7, np.arange(30) % 3
    for ids in (10**17 + small, pd.array([*(10**17 + small[:-1]), None], "Int64")):
        for fitter in (lf.multinomial, lf.ordinal):
            fit = fitter("y ~ x", {"x": x, "y": ids})
            assert fit.classes == [10**17, 10**17 + 1, 10**17 + 2]
            expected = fitter("y ~ x", {"x": x[: fit.nobs], "y": small[: fit.nobs]})
            assert_array_equal(fit.coef, expected.coef)
    far = lf.lm("y ~ x", {"x": x, "y": 10**17 + 10**15 * small + 1})
    assert_allclose(far.coef["x"], 1e15 * lf.lm("y ~ x", {"x": x, "y": small}).coef["x"])


DAY, NOON, HOUR = datetime.date(2020, 1, 1), datetime.time(12), datetime.timedelta(hours=1)
ARROW_TYPES = {
    "number": [
        *(pa.array([1, 2], kind) for kind in (pa.int8(), pa.uint64(), pa.float32())),
        *(pa.array([1, 2], kind) for kind in (pa.decimal128(5, 2), pa.decimal256(50, 9))),
        pa.array(np.array([1, 2], np.float16)),
        pc.run_end_encode(pa.array([1, 2])),
    ],
    "factor": [
        *(pa.array(["a", "b"], kind) for kind in (pa.large_string(), pa.string_view())),
        *(pa.array([b"a", b"b"], kind) for kind in (pa.binary(), pa.binary(1), pa.binary_view())),
        pa.array([True, False]),
        pa.array([1.5, 2.5]).dictionary_encode(),
    ],
    "holds dates": [
        *(pa.array([0, 1], kind) for kind in (pa.date32(), pa.time32("s"), pa.time64("us"))),
        *(pa.array([0, 1], kind) for kind in (pa.duration("ns"), pa.timestamp("s", "UTC"))),
        pa.array([(1, 0, 0), (2, 0, 0)], pa.month_day_nano_interval()),
        pa.array([0, 1], pa.duration("s")).dictionary_encode(),
        pa.array(pd.period_range("2020-01", periods=2, freq="M").array),
    ],
    "holds lists": [
        pa.array([[1], [2]]),
        pa.array([[1], [2]], pa.list_(pa.int8(), 1)),
        pa.array([{"a": 1}, {"a": 2}]),
        pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8())),
    ],
    "always missing": [pa.nulls(2), pa.nulls(2, pa.string()).dictionary_encode()],
    "cannot be read": [pa.array([0, 2**31 - 1], pa.date32())],
}
POLARS_TYPES = {
    "number": [
        pl.Series([1, 2]).cast(getattr(pl, kind))
        for kind in ("UInt8", "Int128", "UInt128", "Float16")
        if hasattr(pl, kind)
    ],
    "factor": [pl.Series([b"a", b"b"]), pl.Series(["a", "b"], dtype=pl.Object)],
    "holds dates": [pl.Series([NOON, None]), pl.Series([HOUR, None]), pl.Series([DAY, None])],
    "holds lists": [pl.Series([[1], [2]]), pl.Series([{"a": 1}, {"a": 2}])],
    "always missing": [pl.Series([None, None]), pl.Series([None, None], dtype=pl.String)],
}


def tables_of(column):
    if isinstance(column, pl.Series):
        return [pl.DataFrame({"y": [1, 2], "x": column})]
    backed = pd.DataFrame({"y": [1, 2], "x": pd.arrays.ArrowExtensionArray(column)})
    return [pa.table({"y": [1, 2], "x": column}), backed]


@pytest.mark.parametrize(
    ("outcome", "column"),
    [
        pytest.param(outcome, column, id=str(getattr(column, "type", None) or column.dtype))
        for types in (ARROW_TYPES, POLARS_TYPES)
        for outcome, columns in types.items()
        for column in columns
    ],
)
def test_every_type_is_read_or_refused_by_name_and_blocks_no_other_column(outcome, column):
    for table in tables_of(column):
        assert learn("y ~ 1", table).names == ["Intercept"]
        if outcome in ("number", "factor"):
            assert learn("y ~ x", table).variables == {"x": outcome}
            assert len(learn("y ~ C(x)", table).names) == 2
        else:
            with pytest.raises(DataError, match=f"'x'.* {outcome}"):
                learn("y ~ x", table)


@pytest.mark.parametrize("rows", [50, 20_000])
def test_a_pandas_frame_in_any_layout_gives_its_own_values_and_copies_no_large_ones(rows):
    rng = np.random.default_rng(0)
    widths = {"a": 13, "b": 1, "c": 2, "d": 21}
    parts = [pd.DataFrame(rng.random((rows, k))).add_prefix(name) for name, k in widths.items()]
    table = pd.concat(parts, axis=1)
    table["a5"], table["d9"] = rng.random(rows), rng.integers(0, 9, rows)
    for names in (tuple(table), tuple(table)[::-1], tuple(table)[3:30]):
        runs = Frame.of(table).runs(names)
        assert_array_equal(np.vstack([run.values for run in runs]).T, table[list(names)])
        for run in runs:
            assert np.shares_memory(run.values, table[run.names[-1]].to_numpy()) == (rows > 50)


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
    for term in ("day", "log(day)", "I(day)", "ifelse(y, day, day)"):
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
