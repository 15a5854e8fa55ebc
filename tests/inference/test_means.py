"""Balanced marginal means, against R's emmeans."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from parity.datasets import load

import linkfit as lf


def test_a_logistic_model_is_averaged_on_the_link_scale():
    # emmeans(glm(low ~ factor(race) * smoke + lwt + I(lwt^2) + ht, binomial), "race", type = "r")
    fit = lf.glm("low ~ C(race) * smoke + lwt + I(lwt^2) + ht", load("MASS::birthwt"), "binomial")
    expected = [
        [0.3398772814, 0.1010956813, 0.1755214408, 0.5546082192],
        [0.6785330260, 0.1250136053, 0.4070274441, 0.8664980974],
        [0.5470076951, 0.1248635959, 0.3102277989, 0.7642692709],
    ]
    assert_allclose(fit.means("race", over="balanced"), expected, rtol=1e-6)


def test_cells_of_a_linear_model_have_t_intervals():
    # emmeans(lm(breaks ~ wool * tension, warpbreaks[-(1:4), ]), ~ tension | wool)
    fit = lf.lm("breaks ~ wool * tension", load("datasets::warpbreaks")[4:])
    cells = fit.means(["wool", "tension"], over="balanced")
    assert_allclose(cells.loc["A", "L"], [53.2, 4.443426651, 44.24486201, 62.15513799])
    assert_allclose(cells.loc["B", "H"], [18.77777778, 3.311934682, 12.10301201, 25.45254354])
    by_wool = cells["estimate"].groupby(level="wool").mean()
    assert_allclose(fit.means("wool", over="balanced")["estimate"], by_wool)


def test_rates_at_a_chosen_exposure():
    # emmeans(glm(incidents ~ type + factor(year) + offset(log(service)), poisson), "type",
    #         type = "response", offset = log(1000))
    ships = load("MASS::ships").query("service > 0")
    fit = lf.glm("incidents ~ type + C(year)", ships, "poisson", exposure="service")
    found = fit.means("type", at={"service": 1000}, over="balanced")
    assert_allclose(found.loc["A"], [3.474998540, 0.5593705580, 2.534759174, 4.764008739], 1e-6)
    assert_allclose(found.loc["E"], [4.710734403, 0.8805325238, 3.265740379, 6.795095763], 1e-6)


def test_a_zero_model_averages_responses():
    # emmeans(zeroinfl(art ~ fem + mar + ment | ment, bioChemists, dist = "negbin"), "fem")
    fit = lf.zeroinfl("art ~ fem + mar + ment | ment", load("pscl::bioChemists"), "negbin")
    found = fit.means("fem", over="balanced")
    assert_allclose(found["estimate"], [1.845949269, 1.565023770], rtol=1e-6)
    assert_allclose(found["se"], [0.09557975921, 0.08509737285], rtol=1e-4)


def test_classes_average_probabilities():
    # emmeans(multinom(Sat ~ Infl + Type, housing, weights = Freq), ~ Infl | Sat)
    fit = lf.multinomial("Sat ~ Infl + Type", load("MASS::housing"), freq="Freq")
    found = fit.means("Infl", over="balanced")
    assert_allclose(found.loc["High", "estimate"], [0.2791634255, 0.3898948647, 0.5653208205], 1e-6)
    assert_allclose(found.loc["Low", "se"], [0.02003250615, 0.01848857937, 0.02070633887], 1e-6)
    assert_allclose(found["estimate"].groupby(level="Infl").sum(), np.ones(3))


@pytest.mark.parametrize(
    ("fitter", "formula"),
    [
        (lf.lm, "bwt ~ C(race) + {}"),
        (lf.lm, "bwt ~ C(race) * {} + age + smoke"),
        (lf.multinomial, "low ~ C(race) + {}"),
    ],
)
def test_bands_made_in_the_formula_are_balanced_like_bands_made_beforehand(fitter, formula):
    births = load("MASS::birthwt")
    made = fitter(formula.format("cut(age, c(0, 19, 25, 50))"), births)
    given = fitter(formula.format("band"), births.assign(band=pd.cut(births.age, [0, 19, 25, 50])))
    assert_allclose(*(fit.means("race", over="balanced") for fit in (made, given)), rtol=1e-7)


def test_a_number_that_is_set_decides_its_band():
    fit = lf.lm("bwt ~ C(race) + cut(age, c(0, 19, 25, 50))", load("MASS::birthwt"))
    found = fit.means("race", at={"age": 30}, over="balanced")["estimate"]
    assert_allclose(found, fit.predict({"race": [1, 2, 3], "age": 30}))
