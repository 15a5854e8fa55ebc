"""Identities that a fit with penalised smooths must meet, on simulated data."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from every_fit import GRADES, rows
from numpy.testing import assert_allclose
from partitioned import split

import linkfit as lf
from linkfit.marginal.smoothing.optimum import ExactPoint
from linkfit.models.smooth.problem import SmoothProblem
from linkfit.threads import numerics

TERMS = "g + s(x, k=6)"
MODELS = {
    "lm": lambda d, **o: lf.lm(f"pain ~ {TERMS} + te(z, years, k=3)", d, **o),
    "probit": lambda d, **o: lf.glm(f"cbind(hits, misses) ~ {TERMS}", d, "binomial", "probit", **o),
    "quasi": lambda d, **o: lf.glm(f"spread ~ {TERMS}", d, "quasipoisson", exposure="years", **o),
    "negbin": lambda d, **o: lf.glm("spread ~ g + s(x, by=g, k=4)", d, "negbin", **o),
    "gamma": lambda d, **o: lf.glm(f"bill ~ {TERMS} + s(x, by=z, k=4)", d, "gamma", "log", **o),
    "tweedie": lambda d, **o: lf.glm(f"cost ~ {TERMS}", d, "tweedie", **o),
    "ordinal": lambda d, **o: lf.ordinal(f"grade ~ {TERMS}", d, order=GRADES, **o),
    "multinomial": lambda d, **o: lf.multinomial(f"stage ~ {TERMS}", d, **o),
    "zeroinfl": lambda d, **o: lf.zeroinfl(f"zeros ~ {TERMS} | s(x, k=4)", d, "negbin", **o),
    "hurdle": lambda d, **o: lf.hurdle(f"zeros ~ {TERMS} | s(x, k=4)", d, **o),
    "beta": lambda d, **o: lf.beta(f"I(amount / 80) ~ {TERMS} | s(z, k=4)", d, **o),
    "mixed": lambda d, **o: lf.glm(f"visits ~ {TERMS} + (1 | ward)", d, "poisson", **o),
}
every_model = pytest.mark.parametrize("name", MODELS)


@cache
def fit_of(name):
    return MODELS[name](rows())


def assert_same_curves(found, expected, rtol=1e-3):
    assert list(found.smooths.index) == list(expected.smooths.index)
    assert_allclose(found.smooths, expected.smooths, rtol=rtol, atol=rtol)
    assert_allclose(found.table()[["estimate", "se"]], expected.table().iloc[:, :2], rtol, rtol)
    assert_allclose(found.aic, expected.aic, atol=20 * rtol)


@every_model
def test_only_ordinary_coefficients_are_shown(name):
    fit = fit_of(name)
    names = list(fit.coef.index)
    assert not any("(" in str(np.ravel(label)[-1]) for label in names)
    assert names == list(fit.se.index) == list(fit.table().index) == list(fit.vcov.columns)
    assert_allclose(np.diag(fit.vcov), fit.se**2)
    assert fit.table(reference=True).dropna(subset="se").index.tolist() == names
    of_effects = fit.edf - len(names) - fit.smooths.edf.sum()
    assert 10 < of_effects < 19 if fit.random else of_effects == pytest.approx(0, abs=1e-6)
    assert fit.df_resid == fit.nobs - fit.edf


@every_model
def test_origin_and_units_do_not_matter(name):
    moved = MODELS[name](rows().assign(x=1e5 + rows().x * 1e3))
    assert_same_curves(moved, fit_of(name))


@every_model
def test_freq_is_repetition(name):
    repeated = rows().loc[rows().index.repeat(rows().times)]
    found, expected = MODELS[name](rows(), freq="times"), MODELS[name](repeated)
    assert_same_curves(found, expected)
    assert found.check().codes == expected.check().codes


@pytest.mark.parametrize("name", ["lm", "ordinal", "hurdle", "mixed"])
def test_missing_rows_are_left_out(name):
    holed = rows().assign(x=rows().x.where(rows().holed.notna()))
    fit = MODELS[name](holed)
    assert_same_curves(fit, MODELS[name](holed.dropna()), 1e-8)
    assert fit.smooth("s(x)" if name != "hurdle" else "zero:s(x)", holed).se.isna().sum() == 6
    assert np.isfinite(fit.effects("x").se).all()


@every_model
def test_slopes_are_the_differences_of_predictions(name):
    fit, data, options = fit_of(name), rows(), {"random": "average"} if name == "mixed" else {}
    up, down = (fit.predict(data.assign(x=data.x + h), **options) for h in (1e-5, -1e-5))
    assert_allclose(fit.effects("x").estimate, (up - down).mean(axis=0) / 2e-5, 1e-5, 1e-8)


@pytest.mark.parametrize(
    "terms", ["s(log(z)) + s(x, by=z)", "s(x, z, k=12)", "ti(x, z) + s(z, bs='cc')", "s(z, by=z)"]
)
def test_slopes_and_their_errors_in_a_linear_model(terms):
    fit, data = lf.lm(f"amount ~ {terms}", rows()), rows().iloc[:1]
    slope = fit.effects("z", data=data).iloc[0]
    ends = {"z": [data.z[0] - 1e-5, data.z[0] + 1e-5]}
    step = fit.contrasts("z", at=ends, data=data).iloc[0]
    assert_allclose([slope.estimate, slope.se], [step.estimate / 2e-5, step.se / 2e-5], 1e-4)


@pytest.mark.parametrize("name", ["lm", "probit", "negbin", "gamma", "tweedie", "ordinal", "mixed"])
def test_the_gradient_is_that_of_the_criterion(name, monkeypatch):
    solve, found = SmoothProblem.solve, []
    monkeypatch.setattr(SmoothProblem, "solve", lambda self: found.append(solve(self)) or found[0])
    MODELS[name](rows())
    optimum = found[0].optimum
    with numerics():
        point = ExactPoint(optimum.moved(np.full(len(optimum.params), 0.2)))
        steps = 2e-3 * np.eye(len(point.params))
        differences = [(point.moved(h).value - point.moved(-h).value) / 4e-3 for h in steps]
        assert_allclose(point.gradient, differences, rtol=5e-3, atol=5e-3)


@pytest.mark.parametrize("name", ["lm", "negbin", "multinomial", "mixed"])
def test_a_dask_frame_gives_the_fit_in_memory(name):
    found, expected = MODELS[name](split(rows(), (0, 0, 0.3, 1))), fit_of(name)
    assert_same_curves(found, expected, 1e-5)
    assert found.check() == expected.check()
    assert_allclose(found.effects(), expected.effects(), 1e-4, 1e-7)
    label = expected.smooths.index[0]
    assert_allclose(found.smooth(label), expected.smooth(label), 1e-4, 1e-6)


def test_a_polars_frame_gives_the_same_fit():
    pl = pytest.importorskip("polars")
    data = pl.from_pandas(rows())
    found, expected = MODELS["negbin"](data), fit_of("negbin")
    assert_same_curves(found, expected, 1e-9)
    assert_allclose(found.smooth("s(x):g[south]", data), expected.smooth("s(x):g[south]", rows()))


def test_a_straight_line_is_the_linear_model():
    data = pd.DataFrame({"x": np.repeat(np.arange(20.0), 2)})
    data["y"] = data.x / 10 + np.resize([1, -1], 40)
    fit, line = lf.lm("y ~ s(x)", data), lf.lm("y ~ x", data)
    assert_allclose(fit.smooths.iloc[0], [1, *line.drop1().iloc[0, 2:]], 1e-6)
    assert_allclose([fit.r2, fit.adj_r2, fit.aic], [line.r2, line.adj_r2, line.aic], 1e-6)
    assert_allclose(fit.influence(), line.influence(), 1e-6)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("pain ~ s(x):g", "term of its own"),
        ("pain ~ log(s(x))", "term of its own"),
        ("pain ~ s(k)", "'k' has 4 distinct values"),
        ("pain ~ s(g)", "'g'"),
        ("pain ~ s(rater, bs='re')", r"\(1 \| g\)"),
        ("pain ~ s(x, z, years)", r"te\(\)"),
        ("pain ~ te(x, z, k=c(3, 4, 5))", "one for each variable"),
        ("pain ~ s(x, bs='cc', period=(3, 1))", "a later end"),
    ],
)
def test_a_bad_smooth_is_explained(formula, words):
    with pytest.raises(lf.LinkfitError, match=words):
        lf.lm(formula, rows())
