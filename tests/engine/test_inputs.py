"""Bad input gets an error that names the cause; a fit cannot be changed afterwards."""

import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulated import FORMULA, MODELS, dataset

import linkfit as lf

DATA = dataset("poisson", 50).assign(w=1.0)
LABELS = np.where(DATA["y"] > 3, "case", "control")


def with_cell(column, value):
    data = DATA.copy()
    data.loc[7, column] = value
    return data


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (with_cell("y", -1), {"family": "poisson"}, "'y'.*row 7"),
        (with_cell("y", 0), {"family": "gamma"}, "above 0.*Tweedie"),
        (with_cell("y", np.inf), {}, "'y'.*row 7"),
        (with_cell("x", np.inf), {}, "'x'.*row 7"),
        (with_cell("x", 1e200), {}, "'x'.*units"),
        (DATA.assign(x=DATA["x"] * 1e-200), {}, "'x'.*units"),
        (DATA.assign(x=DATA["x"] * 1e-160), {}, "'x'.*units"),
        (with_cell("w", -1), {"weights": "w"}, "'w' is negative.*row 7"),
        (with_cell("w", 0.5), {"freq": "w"}, "fractional in row 7"),
        (with_cell("w", 0), {"family": "poisson", "exposure": "w"}, "exposure 'w'.*row 7"),
        (with_cell("w", np.inf), {"offset": "w"}, "offset 'w'.*row 7"),
        (DATA, {"exposure": "w"}, "log or cloglog"),
        (DATA, {"weights": "W"}, "Did you mean 'w'"),
        (DATA, {"weights": np.ones(3)}, "3 values.*50 rows"),
        (DATA, {"weights": DATA["w"][::-1]}, "another order"),
        (DATA, {"weights": np.zeros(50)}, "weight of zero"),
        (DATA, {"weights": "w", "sampling_weights": "w"}, "not both"),
        (DATA, {"family": "binomial"}, "between 0 and 1"),
        (DATA, {"family": "poison"}, "Did you mean 'poisson'"),
        (DATA, {"link": "logistic"}, "Use 'logit'"),
        (DATA, {"method": "firth"}, "binomial"),
        (DATA, {"threads": 0}, "threads"),
        (DATA[:0], {}, "no rows"),
        (DATA.assign(x=np.nan), {}, "missing value, most often in 'x'"),
        (DATA.assign(g="one"), {}, "'g'"),
        (DATA.assign(y=LABELS), {"family": "binomial"}, "event='control'"),
        (DATA.assign(y=LABELS), {"family": "binomial", "event": "Case"}, "not a value of 'y'"),
        (DATA.assign(y=LABELS), {}, "holds text"),
        (
            dataset("gaussian", 3000).assign(g=lambda d: "id" + d.index.astype(str)),
            {},
            "'g' has 3,000 levels",
        ),
    ],
)
def test_refused(data, options, message):
    with pytest.raises(lf.DataError, match=message):
        lf.glm(FORMULA, data, **options)


def test_a_misspelt_keyword():
    with pytest.raises(TypeError, match="Did you mean 'weights'"):
        lf.lm(FORMULA, DATA, weight="w")


def test_two_huge_factors_are_refused():
    codes = np.random.default_rng(0).integers(0, 20_000, (2, 100_000))
    with pytest.raises(lf.DataError, match=r"GB.*'a'"):
        lf.lm("y ~ C(a) + C(b)", {"y": codes[0], "a": codes[0], "b": codes[1]})


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([False, True], {}),
        (["No", "Yes"], {}),
        (["control", "case"], {"event": "case"}),
        ([2, 1], {"event": 1}),
        (pd.Categorical(["well", "ill"], ["well", "ill"]), {}),
    ],
)
def test_which_value_is_the_event(values, options):
    ill = (DATA["y"] > 3).to_numpy() * 1
    fit = lf.glm("y ~ x", DATA.assign(y=pd.Series(values).array[ill]), "binomial", **options)
    assert_allclose(fit.coef, lf.glm("y ~ x", DATA.assign(y=ill), "binomial").coef)
    assert fit.classes == list(values)


def test_the_alphabet_never_ranks_classes():
    data = dataset("ordinal")
    words = ["none", "mild", "bad", "awful"]
    named = data.assign(y=np.array(words)[data["y"].astype(int)])
    for column in (named["y"], named["y"].astype("category")):
        with pytest.raises(lf.DataError, match="order="):
            lf.ordinal(FORMULA, named.assign(y=column))
    numerals = data.assign(y=(data["y"] + 8).astype(int).astype(str))
    for fit in (lf.ordinal(FORMULA, named, order=words), lf.ordinal(FORMULA, numerals)):
        assert_allclose(fit.coef, lf.ordinal(FORMULA, data).coef)


def test_weights_on_a_binary_response_warn():
    with pytest.warns(lf.LinkfitWarning, match="freq=.*sampling_weights="):
        lf.glm("I(y > 3) ~ x", DATA, "binomial", weights="w")


@pytest.mark.parametrize("n", [50, 400_000])
def test_editing_the_data_afterwards_changes_no_answer(n):
    data = dataset("poisson", n)
    columns = {name: data[name].to_numpy(copy=True) for name in ("y", "x")}
    weights = np.ones(n)
    fit, expected = (
        lf.glm("y ~ x", columns, "poisson", weights=weights),
        lf.glm("y ~ x", data, "poisson"),
    )
    columns["y"][:], weights[:] = 0, 5
    columns["x"][:2] = columns["x"][1::-1].copy()
    handed_out = fit.coef
    handed_out.iloc[0] = 99
    assert_allclose(
        [*fit.coef, fit.aic, fit.null_deviance],
        [*expected.coef, expected.aic, expected.null_deviance],
    )
    if n > 1000:
        with pytest.raises(lf.DataError, match="edited"):
            fit.predict()
    else:
        assert_allclose(fit.predict(), expected.predict())
    with pytest.raises(AttributeError, match="immutable"):
        fit.deviance = 0


@pytest.mark.parametrize("name", MODELS)
def test_pickling(name):
    kind, fitter = MODELS[name]
    fit = fitter(FORMULA, dataset(kind, 600, seed=5))
    assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(), fit.predict())


def test_a_small_fit_imports_nothing_heavy():
    program = """
import sys, linkfit
data = {"y": [0, 1, 1, 0, 1, 0] * 50, "x": list(range(300)), "g": list("abcde") * 60}
fit = linkfit.glm("y ~ x + g", data, "binomial")
fit.table(), fit.predict(data)
print([name for name in ("numba", "matplotlib", "scipy.stats", "dask") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_stops_a_fit_and_the_next_one_works():
    class Interrupting(lf.Tweedie):
        blocks = 0

        def unit_deviance(self, y, mu):
            Interrupting.blocks += 1
            if Interrupting.blocks == stop_at:
                os.kill(os.getpid(), signal.SIGINT)
            return super().unit_deviance(y, mu)

    data, stop_at = dataset("tweedie", 400_000), None
    expected = lf.glm(FORMULA, data, Interrupting(1.5))
    whole, Interrupting.blocks = Interrupting.blocks, 0
    stop_at = whole // 3
    with pytest.raises(KeyboardInterrupt):
        lf.glm(FORMULA, data, Interrupting(1.5))
    assert Interrupting.blocks < 2 * whole // 3
    assert_array_equal(lf.glm(FORMULA, data, Interrupting(1.5)).coef, expected.coef)


@pytest.mark.parametrize(
    "call",
    [
        lambda fit, w: fit.predict(DATA, exposure=w),
        lambda fit, w: fit.predict(exposure=w),
        lambda fit, w: fit.interval(DATA, "prediction", weights=w),
        lambda fit, w: fit.simulate(seed=1, data=DATA, weights=w),
        lambda fit, w: fit.score(DATA, weights=w),
        lambda fit, w: fit.actual_expected(by=w > 25),
        lambda fit, w: fit.validate(3, w // 3, seed=1),
    ],
)
def test_a_series_is_checked_against_the_index_after_the_fit_too(call):
    fit = lf.glm("I(y + 1) ~ 1", DATA, "gamma", "log", exposure="w")
    series = pd.Series(np.arange(1.0, 51))
    assert_array_equal(call(fit, series), call(fit, series.set_axis(series.index + 1000)))
    with pytest.raises(lf.DataError, match="another order"):
        call(fit, series[::-1])


def test_long_identifiers_beside_a_null_stay_apart_as_groups():
    short = np.arange(len(DATA)) % 20
    long = pd.array([None, *(10**17 + short[1:])], "Int64")
    fit = lf.lm("y ~ 1", DATA.assign(y=DATA.y[1:], short=short, long=long))
    for cluster in ("long", long):
        assert_allclose(fit.robust(cluster=cluster).se, fit.robust(cluster="short").se)
        assert_allclose(fit.validate(3, cluster, 1), fit.validate(3, "short", 1))
        assert_allclose(fit.actual_expected(by=cluster), fit.actual_expected(by="short"))
