"""What the bar and i() mean, and what they refuse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from panels import panel

import linkfit as lf

DATA = panel(0).assign(flag=lambda d: d.treated > 0, arm=lambda d: d.treated.map({0: "a", 1: "b"}))


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x + 1 | worker", r"write \(1 \| worker\)"),
        ("y ~ x | market^year", "b:c for their combinations"),
        ("y ~ x | log(z)", "must be columns to absorb"),
        ("y ~ x | worker - 1", "must be columns to absorb"),
        ("y ~ x | worker | year", "may have one bar"),
        ("y ~ x | workr", "Did you mean 'worker'"),
        ("y ~ x + (1 | firm) | worker", "do not go with random effects"),
        ("y ~ s(x) | worker", "do not go with random effects or smooths"),
        ("y ~ x:i(year, treated, ref=2003) | worker", "term of its own"),
        ("y ~ log(i(year, treated, ref=2003)) | worker", "term of its own"),
    ],
)
def test_a_formula_is_refused_with_the_remedy(formula, words):
    with pytest.raises(lf.FormulaError, match=words):
        lf.lm(formula, DATA)


@pytest.mark.parametrize(
    "fit",
    [
        lambda f: lf.glm(f, DATA, "binomial", method="firth"),
        lambda f: lf.glm(f, DATA, "binomial", ridge=0.1),
        lambda f: lf.path(f, DATA, "binomial"),
        lambda f: lf.bayes(f, DATA, "binomial"),
        lambda f: lf.multinomial(f, DATA),
    ],
)
def test_other_fitters_show_the_ordinary_terms(fit):
    with pytest.raises(lf.FormulaError, match=r"\+ C\(worker\)"):
        fit("event ~ x | worker")


def test_a_reference_must_be_a_level():
    with pytest.raises(lf.LinkfitError, match="1999"):
        lf.lm("y ~ i(year, treated, ref=1999) | worker + year", DATA)


def test_a_function_of_the_users_named_i_wins():
    fit = lf.lm("y ~ i(x) | worker", DATA, functions={"i": np.tanh})
    assert_allclose(fit.coef, lf.lm("y ~ tanh(x) | worker", DATA).coef)


@pytest.mark.parametrize(
    ("side", "name"),
    [
        ("i(year, treated, ref=2003) | worker + year", "treated"),
        ("i(year, flag, ref=2003) | worker + year", "flag"),
        ("i(year, arm, ref=2003) | worker + year", "arm[T.b]"),
        ("C(year) + i(year, treated, ref=2003) | worker", "treated"),
        ("i(year, treated, ref=2003) + C(year) + C(worker)", "treated"),
    ],
)
def test_i_is_its_products_written_out(side, name):
    years = [year for year in range(2000, 2008) if year != 2003]
    products = " + ".join(f"I((year == {year}) * treated)" for year in years)
    expected = lf.lm(f"y ~ {products} | worker + year", DATA).table()
    found = lf.lm(f"y ~ {side}", DATA).table().loc[[f"year[T.{year}]:{name}" for year in years]]
    assert_allclose(found, expected, 1e-7)
