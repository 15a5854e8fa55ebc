"""Each method of a fit, on each model with random effects: it is right, or it says why not."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from every_fit import MAKERS, fit_of, rows
from inference import healthy
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import linkfit as lf

pytestmark = pytest.mark.filterwarnings("ignore::linkfit.LinkfitWarning")

MORE = {
    "poisson": lambda d, **k: lf.glm("visits ~ x + offset(z / 9) + (1 | ward)", d, "poisson", **k),
    "trials": lambda d: lf.glm(
        "cbind(visits, hits + 3) ~ x + g + (1 | ward)", d, "binomial", "probit"
    ),
    "tweedie": lambda d: lf.glm(
        "I(bill * cured) ~ x + (1 | ward)", d, lf.Tweedie(1.5), exposure="years", quadrature=1
    ),
    "zeroinfl": lambda d: lf.zeroinfl("returns ~ x + (1 | ward) | 1", d, "negbin", quadrature=1),
    "beta": lambda d: lf.beta("plogis(pain - 5) ~ x + (1 | ward)", d),
    "nonparallel": lambda d: lf.ordinal("stage ~ x + g + (1 | ward)", d, nonparallel=["g"]),
}
NAMES = [name for name in MAKERS if name.startswith("mixed")] + list(MORE)
NOT_FOR_MIXED = r"robust\(|quasi|firth|ridge|validate\(|linkfit\.(bayes|path)|brant\(|influence"


@cache
def mixed(name):
    return MORE[name](rows()) if name in MORE else fit_of(name)


@pytest.mark.parametrize("name", NAMES)
def test_what_needs_independent_rows_is_refused(name):
    fit = mixed(name)
    for method in ("robust", "influence", "validate", "gof", "overdispersion", "f_test", "brant"):
        if hasattr(fit, method):
            with pytest.raises(lf.DataError, match=r"random effects|independent rows"):
                getattr(fit, method)()
    with pytest.raises(lf.DataError, match="studentized"):
        fit.residuals("studentized")
    assert not re.search(NOT_FOR_MIXED, " ".join(finding.remedy for finding in fit.check()))


@pytest.mark.parametrize("name", NAMES)
def test_tests_of_coefficients_agree_with_the_table(name):
    fit = mixed(name)
    label = ("count", "x") if name in ("mixed_hurdle", "zeroinfl") else "x"
    label = ("mean", "x") if name == "beta" else label
    row, text = fit.table().loc[label], "x" if label == "x" else ":".join(label)
    if name == "mixed_crossed":  # Its x stands for an aliased column too.
        text = "x + 2 * twice"
    found = fit.estimate(text)
    assert_allclose(found, row[found.index], rtol=1e-8)
    assert fit.test(f"{text} = 0").p == pytest.approx(row["p"], rel=1e-6)
    if name != "mixed_separated":
        pooled = lf.pool([fit, fit])
        assert_allclose(pooled.se, fit.se)
        assert pooled.table().loc[label, "df"] <= row.get("df", np.inf)


@pytest.mark.parametrize("name", ["mixed", "mixed_logistic", "mixed_negbin"])
def test_vif_is_that_of_the_coefficients_covariance(name):
    fit = mixed(name)
    slopes = fit.vcov.to_numpy()[1:, 1:]
    assert fit.vif().loc["x", "gvif"] == pytest.approx(slopes[0, 0] * np.linalg.inv(slopes)[0, 0])


@pytest.mark.parametrize("name", NAMES)
def test_residuals_and_scores_are_those_of_the_fitted_groups(name):
    fit, data = mixed(name), rows()
    assert_allclose(fit.score(data), fit.score(), rtol=1e-8)
    table = fit.actual_expected(by="g")
    assert_allclose(fit.actual_expected(data, "g"), table, rtol=1e-8)
    weights = {
        "mixed": data.years,
        "mixed_logistic": data.times,
        "trials": data.visits + data.hits + 3,
    }
    weights = np.asarray(weights.get(name, np.ones(len(data))))
    assert table["expected"].sum() == pytest.approx(np.nansum(fit.predict().T * weights))
    missed = np.nansum(fit.residuals("response").to_numpy().T * weights)
    assert missed == pytest.approx((table["actual"] - table["expected"]).sum(), abs=1e-7)
    if name not in ("poisson", "trials", "mixed_hurdle"):  # Their responses are overdispersed.
        assert 0.8 < fit.residuals("quantile", seed=1).std() < 1.1
    if hasattr(fit, "pearson_chi2"):
        copies = data.times if name == "mixed_logistic" else 1
        assert (fit.residuals("pearson") ** 2 * copies).sum() == pytest.approx(fit.pearson_chi2)
        sums = (fit.residuals("working") ** 2 * fit.working_weights * copies).sum()
        assert sums == pytest.approx(fit.pearson_chi2)
        assert fit.residuals("deviance").isna().sum() == fit.n_missing


@pytest.mark.parametrize("name", NAMES)
def test_new_groups_are_averaged_over(name):
    fit = mixed(name)
    new = rows(60, seed=1).dropna()
    new = new.assign(ward=new.ward.where(new.index % 2 == 0, "new"), years=1.0, times=1)
    trials = (new.visits + new.hits + 3).to_numpy() if name == "trials" else 1
    expected = (fit.predict(new, unseen="average").T * trials).sum(axis=-1)
    assert_allclose(fit.actual_expected(new)["expected"], expected, rtol=1e-8)
    assert fit.score(new)["nobs"] == len(new)
    apart = fit.effects("x", data=new.drop(columns="ward"))
    assert_allclose(apart, fit.effects("x", data=new))
    assert_allclose(fit.effects("x", data=rows()), fit.effects("x"), 1e-6)


def test_a_new_groups_log_loss_integrates_the_density():
    fit, new = mixed("beta"), rows(5, seed=1).assign(ward="new")
    (intercept, slope, log_phi), sd = fit.coef, fit.random["ward"].sd
    etas, phi = intercept + slope * new.x, np.exp(log_phi)

    def density(b, y, at):
        mu = special.expit(at + b)
        return stats.beta.pdf(y, mu * phi, (1 - mu) * phi) * stats.norm.pdf(b, 0, sd.iloc[0])

    pairs = zip(special.expit(new.pain - 5), etas, strict=True)
    expected = -np.mean([np.log(integrate.quad(density, -8, 8, pair)[0]) for pair in pairs])
    assert fit.score(new)["log_loss"] == pytest.approx(expected, rel=1e-7)


def test_modes_are_no_exposure():
    data = rows()
    assert "exposure" not in mixed("mixed_gamma").actual_expected()
    total = mixed("poisson").actual_expected()["exposure"].item()
    assert total == pytest.approx(np.exp(data.z / 9).sum())


def test_a_subset_is_the_fit_to_those_rows():
    data = rows().assign(chosen=lambda d: (d.ward > "w04") & (d.g != "north"))
    found, expected = MORE["poisson"](data, subset="chosen"), MORE["poisson"](data[data.chosen])
    assert_allclose(found.table(), expected.table())
    assert found.random["ward"].modes.equals(expected.random["ward"].modes)
    assert_allclose(found.predict()[data.chosen], expected.predict())
    assert np.isnan(found.predict()[~data.chosen]).all()
    assert_allclose(found.score(), expected.score())
    assert found.check() == expected.check()


def test_only_fits_with_the_same_random_effects_are_pooled():
    fit = lf.lm("pain ~ x + (x | ward)", rows())
    for terms in ("1", "(1 | ward)", "(x || ward)", "(x | rater)"):
        with pytest.raises(lf.DataError, match="their random effects"):
            lf.pool([fit, lf.lm(f"pain ~ x + {terms}", rows())])
    with pytest.raises(lf.DataError, match="reml="):
        lf.pool([fit, lf.lm(fit.formula, rows(), reml=False)])
    with pytest.raises(lf.DataError, match="quadrature="):
        lf.pool([mixed("poisson"), MORE["poisson"](rows(), quadrature=1)])


@pytest.mark.parametrize("fitter", [lf.hurdle, lf.zeroinfl])
def test_zero_models_that_estimate_theta_are_compared(fitter):
    small, big = (fitter(f"returns ~ {x} + (1 | ward) | 1", rows(), "negbin") for x in "1x")
    assert np.isfinite(big.theta)
    assert_allclose(lf.compare(small, big).p, big.drop1().p, rtol=1e-5)


def test_rank_uses_maximum_likelihood_and_one_approximation():
    formulas = {"none": "1", "intercept": "(1 | ward)", "slope": "(x | ward)"}
    for fitter, plain in (
        (lambda f, **k: lf.lm(f"pain ~ x + {f}", rows(), **k), {"reml": False}),
        (lambda f, **k: lf.glm(f"visits ~ x + {f}", rows(), "negbin", **k), {"quadrature": 1}),
    ):
        table = lf.rank({name: fitter(terms) for name, terms in formulas.items()})
        for name, terms in formulas.items():
            alike = fitter(terms, **({} if name == "none" else plain))
            assert table.loc[name, "aic"] == pytest.approx(alike.aic, rel=1e-8)


@pytest.mark.parametrize("grouped", ["pairs", "crossed"])
@pytest.mark.parametrize("name", ["gaussian", "grouped", "poisson", "negbin", "gamma", "hurdle"])
def test_healthy_groups_draw_no_finding(name, grouped):
    assert healthy.alarms(name, 600, 2, grouped).keys() <= {"singular"}


@pytest.mark.parametrize("grouped", ["wide", "crossed"])
def test_overdispersion_is_found_and_its_remedies_work(grouped):
    data = healthy.simulate("negbin", 600, grouped=grouped).assign(row=np.arange(600))
    terms = f"a + b + {healthy.GROUPED[grouped][0]}"
    finding = healthy.fit("poisson", data, terms).check()[0]
    assert finding.code == "overdispersion" and not re.search(NOT_FOR_MIXED, finding.remedy)
    assert not healthy.fit("negbin", data, terms).check()
    assert (
        "overdispersion" not in healthy.fit("poisson", data, f"{terms} + (1 | row)").check().codes
    )


def test_excess_zeros_are_found():
    data = healthy.simulate("zeroinfl", 1000, grouped="crossed")
    assert "zero_inflation" in healthy.fit("poisson", data, "a + b + (1 | unit)").check().codes


def test_few_groups_and_two_spellings_of_one():
    finding = lf.lm("pain ~ (1 | k) + (1 | ward)", rows()).check()[-1]
    assert finding.code == "few_groups" and "'k' has 4 levels" in finding.message
    data = rows().assign(ward=lambda d: d.ward.replace("w01", "W00"))
    assert lf.lm("pain ~ (1 | ward)", data).check().codes == ["similar_levels"]


def test_laplace_is_called_poor_where_it_is():
    for grouped, is_poor in (("pairs", True), ("crossed", False)):
        data = healthy.simulate("binomial", 3000, grouped=grouped)
        exact, laplace = (
            healthy.fit("binomial", data, "a + (1 | unit)", quadrature=k) for k in (None, 1)
        )
        error = abs(laplace.random["unit"].sd / exact.random["unit"].sd - 1).item()
        assert (error > 0.1) == is_poor == ("poor_laplace" in laplace.check().codes)
        assert not exact.check()


def test_few_events_and_collinearity_give_advice_that_works():
    data = rows().assign(rare=np.arange(300) % 43 == 0, near=lambda d: d.x + d.z / 20)
    found = lf.glm("rare ~ x + near + (1 | ward)", data, "binomial").check()
    assert {"few_events", "collinearity"} <= set(found.codes)
    assert not re.search(NOT_FOR_MIXED, pd.Series([f.remedy for f in found]).str.cat())
