"""What must not matter to a mixed model, and the designs that have closed forms."""

import numpy as np
import pandas as pd
import pytest
from grouped import grouped
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import linkfit as lf

FITS = {
    "linear": lambda d, **k: lf.lm("y ~ x + z + (x | g) + (1 | h)", d, **k),
    "quadrature": lambda d, **k: lf.glm("event ~ x + z + (1 | g)", d, "binomial", **k),
    "laplace": lambda d, **k: lf.glm("count ~ x + z + (x | g) + (1 | h)", d, "poisson", **k),
    "negbin": lambda d, **k: lf.glm("spread ~ x + z + (1 | g)", d, "negbin", **k),
    "gamma": lambda d, **k: lf.glm("amount ~ x + z + (x | g)", d, "gamma", "log", **k),
    "ordinal": lambda d, **k: lf.ordinal("grade ~ x + z + (1 | g)", d, **k),
    "zeroinfl": lambda d, **k: lf.zeroinfl("inflated ~ x + z + (1 | g) | 1", d, **k),
}


def assert_same(one, other):
    assert one.loglik == pytest.approx(other.loglik, rel=1e-8)
    assert_allclose(one.table(), other.table(), rtol=2e-4, atol=1e-6)
    assert_allclose(one.components(), other.components(), rtol=2e-4, atol=1e-6)


@pytest.mark.parametrize("name", FITS)
def test_freq_equals_repeated_rows(name):
    data = grouped()
    assert_same(FITS[name](data, freq="times"), FITS[name](data.loc[data.index.repeat(data.times)]))


@pytest.mark.parametrize("name", FITS)
def test_the_order_of_rows_and_the_labels_of_groups_do_not_matter(name):
    data = grouped()
    shuffled = data.sample(frac=1, random_state=0).assign(g=lambda d: "s" + (7 * d.g).astype(str))
    assert_same(FITS[name](data), FITS[name](shuffled))


@pytest.mark.parametrize("name", FITS)
def test_units_and_origins_do_not_matter(name):
    data = grouped()
    moved = data.assign(x=1e5 * data.x + 1e10, z=1e-7 * data.z)
    one, other = FITS[name](data), FITS[name](moved)
    assert_allclose(one.predict(), other.predict(), rtol=1e-5, atol=1e-6)
    slopes = one.coef.index.get_level_values(-1).isin(["x", "z"])
    assert_allclose(one.table().p[slopes], other.table().p[slopes], rtol=1e-3)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_units_of_a_linear_response_do_not_matter(scale):
    data = grouped()
    one, other = FITS["linear"](data), FITS["linear"](data.assign(y=scale * (data.y + 1e6)))
    assert_allclose(other.se / scale, one.se, rtol=1e-6)
    assert_allclose(other.random["g"].modes / scale, one.random["g"].modes, atol=1e-6)


@pytest.mark.parametrize("name", ["linear", "gamma"])
def test_the_scale_of_precision_weights_does_not_matter(name):
    data = grouped()
    one, other = FITS[name](data, weights="w"), FITS[name](data, weights=1e6 * data.w)
    assert one.loglik == pytest.approx(other.loglik, rel=1e-9)
    assert_allclose(one.table(), other.table(), rtol=1e-4)


def test_rows_of_weight_zero_and_missing_rows_are_left_out():
    data = grouped()
    unused = (data.g == 3) | (data.index % 7 == 0)
    expected = FITS["linear"](data[~unused])
    assert_same(FITS["linear"](data, weights=1.0 * ~unused), expected)
    assert_same(FITS["linear"](data.assign(h=data.h.mask(unused))), expected)


def test_grouped_trials_equal_their_rows():
    data = grouped().assign(x=lambda d: np.sign(d.x))
    cells = data.groupby(["g", "x"], as_index=False).event.agg(k="sum", n="size")
    one = lf.glm("event ~ x + (1 | g)", data, "binomial")
    other = lf.glm("cbind(k, n - k) ~ x + (1 | g)", cells, "binomial")
    assert_allclose(one.table(), other.table(), rtol=1e-4)


@pytest.mark.parametrize("name", ["linear", "quadrature", "laplace"])
def test_the_number_of_threads_changes_no_bit(name):
    data = grouped(groups=9000)
    one, other = (FITS[name](data, threads=threads) for threads in (1, 3))
    assert one.loglik == other.loglik
    assert_array_equal(one.table(), other.table())
    assert_array_equal(one.random["g"].modes, other.random["g"].modes)


def balanced(deviation, groups=6, size=5):
    rng, g = np.random.default_rng(3), np.repeat(np.arange(groups), size)
    y = rng.normal(size=len(g))
    y += (
        deviation * rng.normal(size=groups)[g]
        - (not deviation) * 0.9 * y.reshape(-1, size).mean(1)[g]
    )
    data = pd.DataFrame({"g": g, "y": y})
    means = data.groupby("g").y.mean()
    return data, size * means.var(), data.groupby("g").y.var().mean()


@pytest.mark.parametrize("deviation", [1, 100, 1e4])
def test_a_balanced_layout_has_the_estimates_of_its_analysis_of_variance(deviation):
    data, between, within = balanced(deviation)
    fit, by_ml = (lf.lm("y ~ 1 + (1 | g)", data, reml=reml) for reml in (True, False))
    assert_allclose(fit.components().estimate ** 2, [(between - within) / 5, within], rtol=1e-5)
    assert by_ml.random["g"].cov.iloc[0, 0] == pytest.approx((between * 5 / 6 - within) / 5, 1e-5)
    assert fit.se.iloc[0] == pytest.approx(np.sqrt(between / 30), rel=1e-5)
    assert fit.table().df.iloc[0] == pytest.approx(5, rel=1e-3)
    shrunken = (1 - within / between) * (data.groupby("g").y.mean() - data.y.mean())
    assert_allclose(fit.random["g"].modes.iloc[:, 0], shrunken, rtol=1e-5)


def test_a_variance_of_zero_gives_least_squares():
    data, between, within = balanced(0)
    fit = lf.lm("y ~ 1 + (1 | g)", data)
    assert between < within
    assert fit.random["g"].sd.iloc[0] == 0
    assert "singular" in fit.check().codes
    assert_allclose(fit.table().drop(columns="df"), lf.lm("y ~ 1", data).table(), rtol=1e-4)


def test_a_split_plot_has_the_f_tests_of_its_strata():
    rng, plot, treatment = np.random.default_rng(0), *np.divmod(np.arange(48), 4)
    data = pd.DataFrame({"plot": plot, "a": plot % 3, "b": treatment})
    data["y"] = rng.normal(size=12)[plot] + rng.normal(size=48)
    found = lf.lm("y ~ C(a) + C(b) + (1 | plot)", data).drop1()
    whole = stats.f_oneway(*data.groupby("plot").y.mean().to_numpy().reshape(4, 3).T)
    within = lf.lm("y ~ C(plot) + C(b)", data).drop1().p.iloc[1]
    assert_allclose(found.df_resid, [9, 33], rtol=1e-4)
    assert_allclose(found.p, [whole.pvalue, within], rtol=1e-4)
