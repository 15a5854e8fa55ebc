"""Distributions of responses, and the probabilities, intervals and draws made from them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from every_fit import GRADES, fit_of, rows
from numpy.testing import assert_allclose, assert_array_equal
from parity.datasets import load
from scipy import integrate, special, stats

import linkfit as lf
from linkfit.families.family import FAMILIES
from linkfit.families.tweedie import log_density_at_mean

MU = np.array([0.05, 0.9, 40.0, 3000.0])


@pytest.mark.parametrize(
    ("family", "reference"),
    [
        (FAMILIES["gaussian"], stats.norm(MU, 0.3**0.5)),
        (FAMILIES["gamma"], stats.gamma(1 / 0.3, scale=0.3 * MU)),
        (FAMILIES["inverse_gaussian"], stats.invgauss(0.3 * MU, scale=1 / 0.3)),
        (FAMILIES["poisson"], stats.poisson(MU)),
        (lf.NegativeBinomial(0.7), stats.nbinom(0.7, 0.7 / (0.7 + MU))),
        (FAMILIES["binomial"], stats.binom(4000, MU / 4000)),
    ],
)
def test_distributions_match_scipy(family, reference):
    binomial = family.name == "binomial"
    found = family.distribution(MU / 4000 if binomial else MU, np.full(4, 0.3), np.full(4, 4e3))
    assert_allclose([found.mean, found.variance], reference.stats())
    for q in (0.001, 0.4, 0.999):
        y = reference.ppf(q)
        assert_allclose(found.quantile(q), y, rtol=1e-7)
        assert_allclose([found.cdf(y), found.sf(y)], [reference.cdf(y), reference.sf(y)])
        assert_allclose(found.pmf(y), reference.pmf(y) if found.discrete else 0)
        assert_allclose(found.below(y) + found.pmf(y), found.cdf(y))


@pytest.mark.parametrize(("mu", "power"), [(0.5, 1.5), (8.0, 1.2), (9000.0, 1.4)])
def test_a_tweedie_distribution_is_the_integral_of_its_density(mu, power):
    family, y = lf.Tweedie(power), np.linspace(0.8 * mu, 1.1 * mu, 401)
    density = np.exp(log_density_at_mean(y, np.ones(401), power) - family.unit_deviance(y, mu) / 2)
    found = family.distribution(np.full(2, mu), np.ones(2), np.ones(2))
    assert_allclose(np.diff(found.cdf(y[[0, -1]])), integrate.simpson(density, x=y))
    assert_allclose(found.cdf(found.quantile(0.9)), 0.9)
    assert_allclose(found.pmf(0.0), np.exp(-(mu ** (2 - power)) / (2 - power)), atol=1e-300)


def test_probabilities_of_counts_match_pscl():
    # predict(zeroinfl(formula, bioChemists, dist = "negbin"), type = "prob")[1, 1:4]; and hurdle
    data, formula = load("pscl::bioChemists"), "art ~ fem + mar + ment | ment"
    inflated = lf.zeroinfl(formula, data, "negbin").predict(data[:1], "pmf", upto=3)
    assert_allclose(inflated, [[0.2578547883, 0.2694067281, 0.1989426972, 0.1248380347]], 1e-6)
    hurdle = lf.hurdle(formula, data).predict(data[:1], "pmf", upto=3)
    assert_allclose(hurdle, [[0.3067927977, 0.1990480312, 0.2120486369, 0.1505989086]], 1e-6)


@pytest.mark.parametrize("name", ["aliased", "negbin", "zeroinfl", "hurdle", "trials", "bayes"])
def test_probabilities_sum_to_one_and_give_the_mean(name):
    pmf = fit_of(name).predict(scale="pmf")
    assert_allclose(pmf.sum(axis=1), 1)
    mean = pmf @ np.arange(pmf.shape[1]) / (5 if name == "trials" else 1)
    assert_allclose(mean, fit_of(name).predict(), rtol=1e-6)


def test_a_weighted_prediction_interval_matches_r():
    # predict(lm(mpg ~ wt, mtcars, weights = cyl), new, interval = "prediction", weights = c(4, 8))
    fit = lf.lm("mpg ~ wt", load("datasets::mtcars"), weights="cyl")
    new = pd.DataFrame({"wt": [2, 5], "cyl": [4, 8]}, index=["a", "b"])
    expected = [[25.68039739, 17.908116233, 33.45267854], [10.95457825, 5.242365516, 16.66679098]]
    found = fit.interval(new, "prediction")
    assert_allclose(found.drop(columns="se"), expected)
    assert list(found.index) == ["a", "b"]
    assert_array_equal(fit.interval(new[["wt"]], "prediction", weights=[4, 8]), found)
    with pytest.raises(lf.DataError, match="weights="):
        fit.interval(new[["wt"]], "prediction")


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_a_prediction_interval_includes_the_error_of_the_mean(family):
    fit = lf.glm(f"{'amount' if family == 'gamma' else 'count'} ~ x", rows()[:60], family, "log")
    new = pd.DataFrame({"x": [0, 3, 9]})
    found, means = fit.interval(new, "prediction"), fit.interval(new)
    z = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)[:, None]
    mu = means["estimate"].to_numpy() * np.exp(z * (means["se"] / means["estimate"]).to_numpy())
    if family == "poisson":
        assert (stats.poisson.cdf(found["upper"], mu).mean(axis=0) >= 0.975).all()
        assert (stats.poisson.cdf(found["upper"] - 1, mu).mean(axis=0) < 0.975).all()
    else:
        below = stats.gamma.cdf(found["lower"], 1 / fit.dispersion, scale=mu * fit.dispersion)
        assert_allclose(below.mean(axis=0), special.ndtr(stats.t.ppf(0.025, 58)), rtol=1e-3)


@pytest.mark.parametrize("name", ["multinomial", "nonparallel", "zeroinfl", "hurdle", "trials"])
def test_standard_errors_of_predictions_match_differences(name):
    fit, moves = fit_of(name), []
    fitted = fit._fitted
    for column in fitted.covariance.root.T:
        ends = (
            replace(fitted.estimate, coef=fitted.estimate.coef + s * column) for s in (1e-4, -1e-4)
        )
        up, down = (type(fit)(replace(fitted, estimate=end)).predict() for end in ends)
        moves.append((up - down) / 2e-4)
    found = fit.interval()
    assert_allclose(found["estimate"], fit.predict())
    assert_allclose(found["se"], np.linalg.norm(moves, axis=0), rtol=1e-6)
    assert np.all((found["lower"] > 0) & (found["lower"] < found["upper"]))


def test_an_interval_stays_in_the_range_of_the_link():
    fit = lf.glm("amount ~ x", rows()[:12], "gamma")
    pole = -fit.coef["Intercept"] / fit.coef["x"]
    found = fit.interval({"x": [0.99 * pole]}).iloc[0]
    assert 0 < found["lower"] < found["estimate"] < found["upper"] == np.inf


def test_a_limit_has_no_interval():
    with pytest.warns(lf.LinkfitWarning, match="separation"):
        found = fit_of("separated").interval()
    assert_array_equal(found["upper"].isna(), rows()["g"] == "south")


@pytest.mark.parametrize(
    "name", ["lm", "far", "trials", "negbin", "tweedie", "zeroinfl", "hurdle", "bayes_negbin"]
)
def test_draws_agree_with_predictions_and_their_intervals(name):
    fit = fit_of(name)
    drawn = fit.simulate(400, seed=1).to_numpy() / (5 if name == "trials" else 1)
    band, known = fit.interval(kind="prediction", level=0.8).to_numpy(), ~np.isnan(fit.predict())
    assert_array_equal(np.isnan(drawn).any(axis=1), ~known)
    drawn, (mean, se, lower, upper) = drawn[known].T, band[known].T
    assert abs(np.mean((drawn - mean) / se)) < 0.02
    assert abs(np.std((drawn - mean) / se) - 1) < 0.04
    assert np.mean((drawn > lower) & (drawn < upper)) < 0.815
    assert np.mean((drawn >= lower) & (drawn <= upper)) > 0.795


def test_classes_are_drawn_by_name_and_seeds_repeat():
    fit = fit_of("ordinal")
    drawn = fit.simulate(100, seed=2)
    shares = [(drawn == grade).mean(axis=None) for grade in GRADES]
    assert_allclose(shares, fit.predict().mean(axis=0), atol=0.01)
    assert drawn.equals(fit.simulate(100, seed=2))


def test_a_bayesian_fit_predicts_from_its_draws():
    fit = fit_of("bayes")
    chances = special.expit(fit.draws["Intercept"] + 2 * fit.draws["x"])
    new = {"x": [2.0], "g": ["north"]}
    assert_allclose(fit.predict(new), chances.mean())
    expected = [chances.mean(), chances.std(), *chances.quantile([0.05, 0.95])]
    assert_allclose(fit.interval(new, level=0.9), [expected])


@pytest.mark.parametrize(
    ("name", "call", "words"),
    [
        ("wide", lambda fit: fit.simulate(1), "no distribution"),
        ("wide", lambda fit: fit.interval(kind="prediction"), "no distribution"),
        ("lm", lambda fit: fit.predict(scale="pmf"), "is for a Poisson"),
        ("lm", lambda fit: fit.simulate(0), "at least 1"),
        ("lm", lambda fit: fit.simulate(10**9), "limit"),
        ("lm", lambda fit: fit.interval(kind="prediction", weights=-1), "above zero"),
        ("gls", lambda fit: fit.simulate(1), "GLS"),
        ("lasso", lambda fit: fit.interval(), "penalised"),
        ("ordinal", lambda fit: fit.interval(kind="prediction"), "class"),
    ],
)
def test_what_has_no_meaning_is_refused(name, call, words):
    with pytest.raises(lf.DataError, match=words):
        call(fit_of(name))


def test_a_column_that_is_only_named_like_cbind_needs_no_trials():
    data = {"x": [1, 2, 3, 4, 5, 6], "cbind(y)": [0, 1, 0, 0, 1, 1]}
    fit = lf.glm("`cbind(y)` ~ x", data, "binomial")
    assert np.isin(fit.simulate(5, seed=1, data={"x": [2, 5]}), (0, 1)).all()
