"""A hint names what was meant, or says nothing: following it must not fit another model."""

import numpy as np
import pytest

import linkfit as lf
from linkfit.errors import nearest

RNG = np.random.default_rng(0)
DATA = {"x": RNG.normal(size=50), "y": RNG.integers(0, 2, 50), "g": list("ab") * 25}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("incmoe", "income"),
        ("incom", "income"),
        ("incomee", "income"),
        ("inkome", "income"),
        ("gae", "age"),
        ("xx", "x"),
        ("Body Mass", "body_mass"),
        ("bodymass", "body.mass"),
        ("wieght_2020", "weight_2020"),
        ("racewhite", "race[T.white]"),
        ("(Intercept)", "Intercept"),
    ],
)
def test_a_slip_is_put_right(typed, meant):
    assert nearest(typed, ["other", meant]) == f" Did you mean '{meant}'?"


@pytest.mark.parametrize(
    ("typed", "known"),
    [
        ("female", "male"),
        ("unemployed", "employed"),
        ("atypical", "typical"),
        ("north", "south"),
        ("height", "weight"),
        ("income_2021", "income_2020"),
        ("x12", "x21"),
        ("1.5", "15"),
        ("-1", "1"),
        ("<65", ">65"),
        ("A+", "A-"),
        ("grade_b", "grade_a"),
        ("sbp", "dbp"),
        ("max", "mix"),
        ("bost", "best bust"),
        ("", "a"),
    ],
)
def test_another_word_is_not_suggested(typed, known):
    assert nearest(typed, known.split()) == ""


def logistic(formula="y ~ x", family="binomial", **options):
    return lf.glm(formula, DATA, family, **options)


@pytest.mark.parametrize(
    ("call", "answer"),
    [
        (lambda: logistic("y ~ rcs(x, 4)"), r"ns\(x, df\)"),
        (lambda: logistic("y ~ lo(x)"), "penalised smooth"),
        (lambda: logistic("y ~ diag(x | g)"), r"\(x \|\| g\)"),
        (lambda: logistic("y ~ logit(x)"), "qlogis"),
        (lambda: logistic("y ~ np.std(x)"), r"sd\(\)"),
        (lambda: logistic("y ~ acosh(x)"), "not offered"),
        (lambda: logistic("y ~ C(g, contr.SAS)"), "ref="),
        (lambda: logistic().effects(kind="odds_ratio"), r"table\(exp=True\)"),
        (lambda: logistic().robust("HAC"), "not offered"),
        (lambda: logistic().robust("HC4"), "not offered"),
        (lambda: logistic().residuals("standardized"), r"influence\(\)"),
        (lambda: logistic(link="loglog"), "not offered"),
        (lambda: logistic(family="NegativeBinomial"), "Use 'negbin'"),
        (lambda: logistic(family="nbinom1"), "not offered"),
        (lambda: logistic(pweights="x"), "sampling_weights="),
        (lambda: logistic(freq_weights="x"), "freq="),
    ],
)
def test_a_name_from_elsewhere_gets_its_counterpart(call, answer):
    with pytest.raises((lf.LinkfitError, TypeError), match=answer) as raised:
        call()
    assert "Did you mean" not in str(raised.value)
