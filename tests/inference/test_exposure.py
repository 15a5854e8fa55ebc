"""With a Tweedie, gamma or inverse Gaussian family, the response is a sum over the exposure."""

import numpy as np
import pytest
from every_fit import rows
from numpy.testing import assert_allclose
from scipy import stats

import linkfit as lf

DATA = rows().assign(total=lambda d: d.amount * d.years)
CASES = [
    ("cost", lf.Tweedie(1.5)),
    ("cost", "tweedie"),
    ("total", "gamma"),
    ("total", "inverse_gaussian"),
]


def both(response, family, fitter=lf.glm, **options):
    summed = fitter(f"{response} ~ x + g", DATA, family, "log", exposure="years", **options)
    rate = fitter(f"I({response} / years) ~ x + g", DATA, family, "log", weights="years", **options)
    return summed, rate


@pytest.mark.parametrize(("response", "family"), CASES)
def test_it_is_the_weighted_fit_of_the_rate_on_the_scale_of_the_sum(response, family):
    summed, rate = both(response, family, freq="times")
    years = DATA.years.to_numpy()
    assert_allclose(summed.table(), rate.table(), 1e-8)
    assert_allclose(summed.drop1(), rate.drop1(), 1e-6)
    assert_allclose(summed.residuals("response"), rate.residuals("response") * years, 1e-7)
    assert_allclose(summed.residuals("quantile", 1), rate.residuals("quantile", 1), 1e-7)
    for data in (None, DATA):
        want = rate.interval(data, "prediction").mul(years, axis=0)
        assert_allclose(summed.interval(data, "prediction"), want, 1e-6)
        totals = summed.actual_expected(data).iloc[0]
        assert_allclose(totals.actual, DATA[response] @ DATA.times)
        assert_allclose(totals.expected, summed.predict() @ DATA.times)
        explained = summed.score(data)["deviance_explained"]
        assert_allclose(explained, 1 - rate.deviance / rate.null_deviance)
    exposures = summed.table(reference=True).exposure.dropna()
    assert_allclose(exposures.sum(), DATA.years @ DATA.times)


def test_the_log_likelihood_is_that_of_the_sums():
    summed, _ = both("total", "gamma")
    shape = DATA.years / (summed.deviance / summed.nobs)
    want = stats.gamma.logpdf(DATA.total, shape, scale=summed.predict() / shape).sum()
    assert_allclose(summed.loglik, want)


def test_a_path_and_its_cross_validation_are_those_of_the_rate():
    summed, rate = both("cost", lf.Tweedie(1.5), lf.path, cv=4, seed=1, lambdas=[0.3, 0.1, 0.01])
    assert_allclose(summed.coefs, rate.coefs, 1e-7)
    assert_allclose(summed.cv_mean, rate.cv_mean, 1e-7)


def test_sampling_weights_count_rows_and_not_exposure():
    fit = lf.glm("total ~ g", DATA, "gamma", "log", exposure="years", sampling_weights="z")
    want = np.average(fit.predict(DATA.assign(g="north")), weights=DATA.z)
    assert_allclose(fit.means("g").estimate["north"], want)


def test_a_sum_is_not_ranked_against_its_rate():
    summed = lf.glm("total ~ g", DATA, "gamma", "log", exposure="years")
    rate = lf.glm("I(total / years) ~ g", DATA, "gamma", "log", weights="years")
    with pytest.raises(lf.DataError, match="different responses"):
        lf.rank({"sum": summed, "rate": rate})


def test_a_poisson_rate_has_no_prediction_interval():
    data = {"rate": np.array([3, 9, 4, 12]) / 200, "x": [0, 1, 0, 1], "years": [200] * 4}
    with pytest.raises(lf.DataError, match="counts themselves"):
        lf.glm("rate ~ x", data, "poisson", weights="years").interval(data, "prediction")


def test_rounded_shares_are_still_shares_of_their_trials():
    shares, data = np.array([3, 7, 12, 19, 25]) / 28, {"x": np.arange(5), "n": [28] * 5}
    exact, rounded = (
        lf.glm("p ~ x", data | {"p": p}, "binomial", weights="n") for p in (shares, shares.round(3))
    )
    assert_allclose(rounded.se, exact.se, 1e-2)
