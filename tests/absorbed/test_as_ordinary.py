"""An absorbed fit is that of the same factors written as ordinary terms. The data are simulated."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from panels import panel

import linkfit as lf

pytestmark = pytest.mark.filterwarnings("ignore::linkfit.LinkfitWarning")
FAMILIES = {
    "gaussian": ("y", "gaussian", None),
    "poisson": ("count", "poisson", None),
    "quasipoisson": ("count", "quasipoisson", None),
    "logit": ("event", "binomial", None),
    "probit": ("event", "binomial", "probit"),
    "gamma": ("amount", "gamma", "log"),
    "gamma_inverse": ("amount", "gamma", None),
    "inverse_gaussian": ("amount", "inverse_gaussian", "log"),
    "negbin": ("spread", "negbin", None),
    "tweedie": ("cost", "tweedie", None),
}


def fitters(data, terms, factors, family="gaussian", **options):
    response, name, link = FAMILIES[family]
    data = data.assign(**{f.replace(":", "_"): labels(data, f) for f in factors})
    dummies = " + ".join(f"C({f.replace(':', '_')})" for f in factors)
    fit = lf.lm if name == "gaussian" else partial(lf.glm, family=name, link=link)
    sides = f"{terms} | {' + '.join(factors)}", f"{dummies} + {terms}"
    return [partial(fit, f"{response} ~ {side}", data, **options) for side in sides]


def both(*args, **options):
    return [fit() for fit in fitters(*args, **options)]


def labels(data, factor):
    return data.groupby(factor.split(":")).ngroup() if ":" in factor else data[factor]


def assert_same(absorbed, ordinary, rtol=1e-7):
    names = absorbed.coef.index
    assert_allclose(absorbed.coef, ordinary.coef[names], rtol, 1e-10)
    assert_allclose(absorbed.se, ordinary.se[names], rtol)
    for name in ("df_resid", "deviance", "null_deviance", "loglik", "aic", "dispersion"):
        assert_allclose(getattr(absorbed, name), getattr(ordinary, name), rtol, err_msg=name)
    assert_allclose(absorbed.predict(scale="link"), ordinary.predict(scale="link"), rtol, 1e-7)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("factors", [["worker"], ["firm", "worker", "year"]], ids=len)
def test_every_family(family, factors):
    assert_same(*both(panel(1, moves=0.4), "x + z + kind", factors, family))


@pytest.mark.parametrize("seed", range(24))
def test_awkward_panels(seed):
    """These have singletons, unconnected markets, and levels and combinations that separate."""
    rng = np.random.default_rng(seed)
    data = panel(seed, 50, rng.integers(3, 30), moves=rng.choice([0.03, 0.3, 1]), kept=0.55)
    factors = [
        ["worker", "firm"],
        ["worker", "firm", "year"],
        ["worker", "firm:year", "year", "market"],
        ["year", "worker", "age", "firm"],
    ][seed % 4]
    family = ["gaussian", "poisson", "logit"][seed % 3]
    options = [{}, {"weights": "w"} if family == "gaussian" else {"freq": "n"}][seed // 12]
    absorbed, ordinary = fitters(data, "x + z", factors, family, **options)
    try:
        expected = ordinary()
    except lf.SeparationError:
        with pytest.raises(lf.SeparationError):
            absorbed()
    else:
        assert_same(absorbed(), expected)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize(
    "factors", [["worker", "firm"], ["worker", "firm", "year", "age"]], ids=len
)
def test_a_chain_of_firms_is_factorised(family, factors):
    data = panel(3, workers=500, firms=120, moves=0.12, markets=1, reach=1)
    absorbed, ordinary = both(data, "x + z", factors, family)
    assert_same(absorbed, ordinary)


def test_columns_that_the_factors_explain():
    data = panel(2).assign(
        level=lambda d: np.sin(d["worker"]) + 1e6 + d["year"] / 7,
        nearly=lambda d: d["level"] + 1e-4 * d["x"],
    )
    with pytest.warns(lf.LinkfitWarning, match="'level' can be made from the absorbed"):
        warnings.simplefilter("always")
        fit = lf.lm("y ~ level + nearly + z | worker + year + firm", data)
    plain = lf.lm("y ~ x + z | worker + year + firm", data)
    assert np.isnan(fit.coef["level"])
    assert_allclose(fit.coef[1:] * [1e-4, 1], plain.coef, 1e-5)
    assert_allclose(fit.se[1:] * [1e-4, 1], plain.se, 1e-5)
    assert fit.df_resid == plain.df_resid


def test_no_columns():
    data = panel(4)
    absorbed, ordinary = lf.lm("y ~ 1 | worker + firm", data), lf.lm("y ~ C(worker) + firm", data)
    assert absorbed.coef.empty and absorbed.within_r2 == pytest.approx(0, abs=1e-12)
    assert_same(absorbed, ordinary)
    assert absorbed.table().empty and absorbed.robust(cluster="worker").se.empty


@pytest.mark.parametrize("family", ["gaussian", "poisson", "logit", "negbin"])
def test_inference(family):
    data = panel(5, moves=0.4, markets=1)
    fits = both(data, "x * kind + z", ["worker", "firm"], family)
    new = data[:: len(data) // 9].assign(x=0.3)
    for name, ask in {
        "drop1": lambda f: f.drop1().loc[["z", "x:kind"]],
        "type 1": lambda f: f.anova().loc[["x", "kind", "z"]],
        "type 2": lambda f: f.anova(type=2).loc[["x", "kind"]],
        "type 3": lambda f: f.anova(type=3).loc[["x", "kind"]],
        "effects": lambda f: f.effects(["x", "kind"]),
        "means": lambda f: f.means("kind", by="year"),
        "contrasts": lambda f: f.contrasts(
            "kind", kind="link" if family == "gaussian" else "ratio"
        ),
        "interval": lambda f: f.interval(new),
        "influence": lambda f: f.influence()[["leverage", "cooks"]].where(lambda t: t > 1e-9),
        "vcov": lambda f: f.vcov.loc[["x", "z"], ["x", "z"]],
        "HC0": lambda f: f.robust("HC0").se[["x", "z"]],
        "HC3": lambda f: f.robust().se[["x", "z"]],
    }.items():
        assert_allclose(*map(ask, fits), 1e-6, 1e-8, err_msg=name)


def test_profile_and_compare():
    data = panel(6, workers=20, firms=5, moves=0.5, markets=1)
    absorbed, ordinary = both(data, "x + z", ["worker", "firm"], "poisson")
    assert_allclose(absorbed.table(ci="profile"), ordinary.table(ci="profile")[-2:], 1e-5)
    small = lf.glm("count ~ x | worker", data, "poisson")
    plain = lf.glm("count ~ x + C(worker)", data, "poisson")
    expected = lf.compare(plain, ordinary)
    for found in (
        lf.compare(small, absorbed),
        lf.compare(plain, absorbed),
        lf.compare(small, ordinary),
    ):
        assert (found.statistic, found.df) == (pytest.approx(expected.statistic), expected.df)
    with pytest.raises(lf.DataError, match="not nested"):
        lf.compare(lf.glm("count ~ x | year", data, "poisson"), absorbed)
    robust = absorbed.robust(cluster="worker")
    found = lf.compare(lf.glm("count ~ x | worker + firm", data, "poisson"), robust)
    assert found.p == pytest.approx(robust.table().loc["z", "p"])
    with pytest.raises(lf.DataError, match="same factors"):
        lf.compare(small, robust)


def test_levels_that_no_data_connect():
    data = panel(7, markets=2, moves=1)
    fit = lf.lm("y ~ x | worker + firm", data)
    one, two = (data[data["market"] == k].iloc[0] for k in (0, 1))
    new = pd.DataFrame({"x": 0, "worker": one["worker"], "firm": [one["firm"], two["firm"]]})
    with pytest.warns(lf.LinkfitWarning, match="NaN"):
        warnings.simplefilter("always")
        found = fit.predict(new)
    assert found[0] == pytest.approx(
        fit.absorbed["worker"][one["worker"]] + fit.absorbed["firm"][one["firm"]]
    )
    assert np.isnan(found[1])


@pytest.mark.parametrize("alone", ["treated", "control"])
@pytest.mark.parametrize("kind", ["HC1", "HC3"])
def test_a_lone_treated_or_control_cluster_has_no_error(alone, kind):
    data = panel(8, workers=30, kept=1)
    data["policy"] = ((data["worker"] == 3) == (alone == "treated")) * (data["year"] > 2003) * 1
    fit = lf.lm("y ~ policy + x | worker + year", data).robust(kind, cluster="worker")
    assert np.isnan(fit.se["policy"]) and np.isfinite(fit.se["x"])
    assert "no_robust_error" in fit.check().codes


def test_a_row_that_decides_a_coefficient_has_no_error():
    data = panel(9, kept=1).assign(blip=lambda d: 1.0 * (np.arange(len(d)) == 5))
    for kind in ("HC1", "HC3"):
        se = lf.lm("y ~ blip + x | worker + firm", data).robust(kind).se
        assert np.isnan(se["blip"]) and np.isfinite(se["x"])


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_many_rows_on_any_number_of_threads(family):
    """So many rows are cut into chunks, and their cells into runs."""
    data = panel(10, workers=40_000, firms=60, moves=1, markets=1)
    response, name, _ = FAMILIES[family]
    one, two = (
        lf.glm(f"{response} ~ x + z | worker + firm + year", data, name, threads=k) for k in (1, 2)
    )
    assert one.coef.equals(two.coef) and one.se.equals(two.se)
    ordinary = lf.glm(f"{response} ~ C(worker) + firm + C(year) + x + z", data, name)
    assert_same(one, ordinary)


def test_past_the_limit_the_error_shows_the_formula_with_the_bar():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(0, 12_000, (60_000, 4)), columns=["y", "x", "a", "b"])
    with pytest.raises(lf.DataError, match=r"glm\(\): y ~ log1p\(x\) \| a \+ b$"):
        lf.lm("y ~ log1p(x) + C(a) + C(b)", data)
    assert np.isfinite(lf.lm("y ~ log1p(x) | a + b", data).se).all()


def test_a_factor_keeps_its_own_base_beside_a_call_of_i():
    data = panel(1).assign(count=lambda d: d["count"] * (d["year"] != 2003))
    fit = lf.glm("count ~ C(year) + i(year, x, ref=2003)", data, "poisson")
    assert fit.levels["year"][0] == 2000
    assert "level '2003' of 'year' has no events" in fit.check()[0].message


def test_a_mean_that_rests_on_the_levels_has_no_clustered_error():
    """Rows that are correlated within a level make its effect vary more than the model says."""
    data = panel(11, workers=100, kept=1)
    data["policy"] = (data["year"] > 2003) * (data["worker"] < 70) * 1
    fit = lf.lm("y ~ policy | worker", data).robust(cluster="worker")
    assert fit.means("policy")["se"].isna().all()
    assert fit.contrasts("policy")["se"].iloc[0] == pytest.approx(fit.se["policy"])


def test_an_event_study_has_effects_only_by_period():
    fit = lf.lm("y ~ x + i(year, treated, ref=2003) | worker + year", panel(12))
    assert list(fit.effects().index) == ["x"]
    for method in (fit.effects, fit.contrasts):
        with pytest.raises(lf.DataError, match="by='year'"):
            method("treated")
        found = method("treated", by="year")["estimate"].to_numpy()
        assert_allclose(found, np.insert(fit.coef[1:], 3, 0), atol=1e-12)


@pytest.mark.parametrize("seed", range(20, 32))
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_three_barely_connected_factors(seed, family):
    rng = np.random.default_rng(seed)
    a, x = rng.integers(0, 66, 200), rng.normal(size=200)
    b = a // 2 + (rng.random(200) < 0.3)
    data = pd.DataFrame({"a": a, "b": b, "c": b // 2 + (rng.random(200) < 0.3), "x": x})
    data["y"] = data["count"] = rng.poisson(np.exp(0.3 * x))
    assert_same(*both(data, "x", ["a", "b", "c"], family))


@pytest.mark.parametrize("weight", [1, 1e-3, 1e-9])
def test_the_one_row_that_joins_two_large_markets_is_fitted_exactly(weight):
    rng, market = np.random.default_rng(0), np.arange(200_000) % 2
    data = pd.DataFrame({"x": rng.normal(size=len(market)), "w": 1.0})
    data["a"], data["b"] = (2 * rng.integers(0, k, len(market)) + market for k in (5000, 300))
    data["y"] = data["x"] + 50 * market + rng.normal(size=len(market))
    data.loc[0, ["b", "w"]] = 1, weight
    found = lf.lm("y ~ x | a + b", data, weights="w").predict(data[:1])
    # The sums' rounding is divided by the link's weight. A solver that misses the link is 50 out.
    assert found[0] == pytest.approx(data["y"][0], abs=max(1e-5, 1e-9 / weight))
