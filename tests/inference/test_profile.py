import numpy as np
import pytest
from inference.from_r import DATA, R, fit
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import linkfit as lf

CUTOFF = stats.chi2.ppf(0.95, 1)


@pytest.mark.parametrize("name", ["lm", "trials", "gamma", "ordinal", "zeroinfl", "hurdle", "zinb"])
def test_a_limit_as_an_offset_costs_the_cutoff(name):
    model = fit(name)
    row = model.table(ci="profile").iloc[0 if name == "ordinal" else 1]
    for value, want in ((row.lower, CUTOFF), (row.upper, CUTOFF), (0, stats.chi2.isf(row.p, 1))):
        held = fit(name, "g", offset=value * DATA.x)
        assert_allclose((held.deviance - model.deviance) / model.dispersion, want, 1e-6)


def test_negbin_holds_theta():
    model = fit("negbin")
    fixed = lf.glm("count ~ x + g", DATA, lf.NegativeBinomial(model.theta))
    assert_allclose(model.table(ci="profile"), fixed.table(ci="profile"), 1e-6)


def test_multinomial_and_cuts_against_a_general_optimiser():
    x, y, rows = DATA.x.to_numpy(), DATA.grade.to_numpy(), np.arange(len(DATA))

    def softmax(b):
        return special.softmax([0 * x, b[0] + b[1] * x, b[2] + b[3] * x], axis=0)

    def cumulative(b):
        return np.diff(special.expit(b[1:, None] - b[0] * x), axis=0, prepend=0, append=1)

    for name, probabilities in (("multinomial", softmax), ("ordinal", cumulative)):
        model = fit(name, "x")
        for j, limit in enumerate(model.table(ci="profile").upper):

            def deviance(rest, j=j, limit=limit, probabilities=probabilities):
                return -2 * np.log(probabilities(np.insert(rest, j, limit))[y, rows]).sum()

            start = np.delete(model.coef.to_numpy(), j)
            least = optimize.minimize(deviance, start, method="Nelder-Mead", tol=1e-7).fun
            assert_allclose(least - model.deviance, CUTOFF, 1e-5)


def test_a_diverging_coefficient_has_one_finite_limit():
    with pytest.warns(lf.LinkfitWarning):
        model = lf.glm("rare ~ x + I(2 * x) + g", DATA, "binomial")
        mirrored = lf.glm("rare ~ x + C(g, ref='c')", DATA, "binomial")
    table = model.table(ci="profile")
    want = [R["separated_p"][0], -np.inf, R["one_sided"][0]]
    assert_allclose(table.loc["g[T.c]", ["p", "lower", "upper"]], want, 1e-6)
    assert table.iloc[2].isna().all()
    rest = lf.glm("rare ~ x + g", DATA[DATA.g != "c"], "binomial").table(ci="profile")
    assert_allclose(table.loc[rest.index], rest, 1e-6)
    got = mirrored.table(ci="profile", exp=True).loc["g[T.a]", ["lower", "upper"]]
    assert_allclose(got, [np.exp(-want[2]), np.inf], 1e-6)


def test_a_value_that_makes_the_rows_impossible_has_a_p_of_zero():
    table = lf.glm("cost ~ x", DATA, "gamma").table(ci="profile")  # 1 / mean cannot pass through 0
    assert table.p["Intercept"] == 0 and table.notna().all(axis=None)


def test_columns_far_from_zero():
    near = DATA.assign(x=np.round(100 * DATA.x))
    want = fit("trials", data=near).table(ci="profile")
    got = fit("trials", data=near.assign(x=near.x + 1e8)).table(ci="profile")
    assert_allclose(got.iloc[1:], want.iloc[1:], 1e-6)
    assert_allclose(got.lower["Intercept"], -1e8 * want.upper["x"], 1e-5)


def test_profiles_need_a_likelihood():
    for model in (
        fit("lm").robust(),
        fit("trials", sampling_weights="w"),
        fit("firth", link="probit"),
    ):
        with pytest.raises(lf.DataError, match="Wald"):
            model.table(ci="profile")
    with pytest.raises(lf.DataError, match="Did you mean 'profile'"):
        fit("lm").table(ci="profil")
