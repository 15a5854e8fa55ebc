"""Results that must agree with R's, or with each other."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from simulated import dataset

import linkfit as lf


def test_an_ordinal_link_prediction_goes_with_the_reported_cuts():
    data = dataset("ordinal").assign(x=lambda d: 50 + 10 * d["x"])
    fit = lf.ordinal("y ~ x + g", data, offset="z")
    below = expit(fit.coef.to_numpy()[-3:] - fit.predict(scale="link")[:, None])
    assert_allclose(below, fit.predict().cumsum(axis=1)[:, :-1], rtol=1e-10)


def test_without_a_bar_both_parts_take_the_offset():
    data = dataset("zeroinfl")
    whole = lf.hurdle("y ~ x + offset(z / 9) | x + offset(z / 9)", data)
    assert_allclose(lf.hurdle("y ~ x + offset(z / 9)", data).coef, whole.coef)


def test_events_over_exposure_is_the_weighted_rate():
    data = dataset("poisson").assign(w=lambda d: 1 + d["z"], t=lambda d: 2 + d["x"])
    fit = lf.glm("y ~ g", data, "poisson", weights="w", exposure="t")
    levels = fit.table(reference=True).iloc[1:]
    rates = fit.predict({"g": fit.levels["g"], "t": [1, 1, 1]})
    assert_allclose((levels["events"] / levels["exposure"]).astype(float), rates)


def test_the_effect_of_a_level_goes_through_terms_that_use_it_as_a_number():
    data = dataset("poisson")
    fit = lf.glm("y ~ C(z) + z:x", data, "poisson")
    means = np.array([fit.predict(data.assign(z=z)).mean() for z in range(4)])
    assert_allclose(fit.effects("z")["estimate"], means[1:] - means[0])


@pytest.mark.parametrize("family", ["binomial", "poisson", "negbin"])
def test_a_constant_response_is_named_as_such(family):
    with pytest.raises(lf.SeparationError, match="'y' is constant"):
        lf.glm("y ~ x", dataset("poisson").assign(y=0), family)
