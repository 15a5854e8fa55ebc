"""What a random term means, what it may group by, and what is said to those who write another."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from every_fit import rows
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.sklearn import GLMRegressor

ONE = ["Intercept"]
WARD = np.arange(300) % 20


def effects_of(fit):
    return {name: list(own.sd.index) for name, own in fit.random.items()}


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("(1 | ward) + (1 | ward)", {"ward": ONE}),
        ("((1 || ward))", {"ward": ONE}),
        ("(1 | factor(rater))", {"rater": ONE}),
        ("(x | ward)", {"ward": [*ONE, "x"]}),
        ("(x - 1 | ward)", {"ward": ["x"]}),
        ("(0 + g | rater)", {"rater": ["g[north]", "g[south]", "g[東京]"]}),
        ("(1 | ward/shift)", {"ward": ONE, "ward:shift": ONE}),
        ("(1 | ward + rater)", {"ward": ONE, "rater": ONE}),
        ("(1 | ward:shift) + (0 + x | shift:ward)", {"ward:shift": [*ONE, "x"]}),
    ],
)
def test_the_groupings_and_their_columns(terms, expected):
    fit = lf.lm(f"pain ~ x + {terms}", rows())
    assert effects_of(fit) == expected and list(fit.coef.index) == [*ONE, "x"]


@pytest.mark.parametrize(
    ("terms", "same"),
    [
        ("(x || ward)", "(1 | ward) + (0 + x | ward)"),
        ("(1 | ward/shift)", "(1 | shift:ward) + (1 | ward)"),
        ("(scale(z) | ward)", "(z | ward)"),
        ("(poly(x, 1) | ward)", "(x | ward)"),
        ("(0 + double(x) | ward)", "(0 + twice | ward)"),
        ("(`my x` | `a|b`)", "(x | ward)"),
    ],
)
def test_two_spellings_fit_and_predict_alike(terms, same):
    data = rows().assign(**{"my x": rows().x, "a|b": rows().ward})
    fit = lf.lm(f"pain ~ x + {terms}", data, functions={"double": lambda x: 2 * x})
    expected = lf.lm(f"pain ~ x + {same}", data)
    assert fit.loglik == pytest.approx(expected.loglik, rel=1e-9)
    # A few rows would give a stateful call another scale, had it not remembered its own.
    assert_allclose(fit.predict(data[:3]), expected.predict()[:3], rtol=1e-5)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("x + 1 | ward", "without its brackets"),
        ("(1 | ward | k)", "more than one bar"),
        ("(| ward)", "does not parse"),
        ("(0 | ward)", "needs 1 or some terms"),
        ("(. | ward)", r"no '\.'"),
        ("(offset(z) | ward)", "no offset"),
        ("((1 | k) | ward)", "no other random term"),
        ("(1 | 1)", "columns after its bar"),
        ("(1 | log(k))", "columns after its bar"),
        ("x:(1 | ward)", "multiplies a random term"),
        ("(1 | ward)^2", "multiplies a random term"),
        ("x - (1 | ward)", "cannot be taken away"),
        ("(1 | wadr)", "Did you mean 'ward'"),
        ("(pain | ward)", "both sides"),
        ("(1 | ward) + (x | ward)", "more than one random effect of 'Intercept'"),
        ("(x | ward) + (x || ward)", "more than one random effect"),
        ("(1 | `ward:shift`) + (1 | ward:shift)", "Two groupings"),
        ("(site | ward)", r"limit is 30.*\(1 \| ward/f\)"),
        ("(1 | same)", "one level"),
    ],
)
def test_a_fault_is_named(terms, message):
    with pytest.raises(lf.LinkfitError, match=message):
        lf.lm(f"pain ~ {terms}", rows().assign(**{"ward:shift": rows().rater, "same": "a"}))


def test_a_dot_leaves_out_the_groupings_but_not_the_slopes():
    data = rows()[["pain", "x", "z", "ward", "rater", "years"]]
    fit = lf.lm("pain ~ (x | ward) + .^2 + (1 | rater)", data, weights="years")
    assert list(fit.coef.index) == [*ONE, "x", "z", "x:z"]


def test_a_random_term_belongs_to_the_part_that_it_is_written_in():
    for right, names in (("x + (1 | ward)", ["ward"]), ("x | (1 | ward)", ["zero: ward"])):
        assert list(lf.hurdle(f"returns ~ {right}", rows(), quadrature=1).random) == names


GROUPINGS = {
    "floats": WARD / 7,
    "long": 2**62 + WARD,
    "unsigned": 2**63 + WARD.astype("u8"),
    "numerals": WARD.astype(str),
    "nanoseconds": pd.Timestamp("2020-01-01") + pd.to_timedelta(WARD, "ns"),
    "dates": [datetime.date(2020, 1, 1 + int(k)) for k in WARD],
    "durations": pd.to_timedelta(WARD, "s"),
    "unused levels": pd.Categorical(WARD, range(25, -1, -1)),
    "booleans": WARD > 9,
}


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"])
@pytest.mark.parametrize("name", GROUPINGS)
def test_any_type_of_column_is_a_grouping(name, library, tmp_path):
    data = rows()[["pain", "x"]].assign(u=GROUPINGS[name])
    expected = lf.lm("pain ~ x + (1 | u)", data.assign(u=pd.factorize(data.u)[0]))
    fit = lf.lm("pain ~ x + (1 | u)", library(data))
    assert len(fit.random["u"].modes) == data.u.nunique()
    fit.save(tmp_path / "model.json")
    found = lf.load(tmp_path / "model.json").predict(library(data[5:9]))
    assert_allclose(found, expected.predict()[5:9], rtol=1e-7)


def test_a_row_without_a_group_or_a_slope_is_left_out():
    data = rows().assign(ward=lambda d: d.ward.where(d.index != 3))
    fit = lf.lm("pain ~ x + (holed | ward)", data)
    assert fit.n_missing == 7 == np.isnan(fit.predict()).sum()
    assert fit.loglik == pytest.approx(lf.lm(fit.formula, data.dropna()).loglik)


@pytest.mark.parametrize(
    "fitter",
    [
        lf.multinomial,
        lf.path,
        lf.bayes,
        lambda *given: lf.glm(*given, "binomial", method="firth"),
        lambda *given: lf.glm(*given, "binomial", ridge=1),
        lambda *given: lf.lm(*given, sigma=np.eye(300)),
    ],
)
def test_other_fitters_refuse(fitter):
    with pytest.raises(lf.DataError, match=r"Random effects are for lm\(\)"):
        fitter("cured ~ x + (1 | ward)", rows())


def test_an_estimator_has_no_random_effects():
    columns = pd.DataFrame({"(1 | ward)": rows().x})
    assert list(GLMRegressor().fit(columns, rows().pain).coef_names_) == ["(1 | ward)"]
    with pytest.raises(lf.DataError, match="unseen='average' is not known"):
        GLMRegressor(unseen="average").fit(columns, rows().pain)


@pytest.mark.parametrize(
    ("call", "answer"),
    [
        (lambda fit: lf.lmer, r"linkfit\.lm.*\(1 \| g\)"),
        (lambda fit: lf.MixedLM, r"linkfit\.lm"),
        (lambda fit: lf.glmer, r"linkfit\.glm"),
        (lambda fit: lf.VarCorr, r"components\(\)"),
        (lambda fit: fit.ranef, r"random\[group\]\.modes"),
        (lambda fit: fit.fe_params, r"fit\.coef"),
        (lambda fit: fit.predict(re_form=None), "random="),
        (lambda fit: fit.interval(allow_new_levels=True), "unseen='average'"),
        (lambda fit: fit.predict(random="NA"), "Use 'zero'"),
        (lambda fit: lf.lm(fit.formula, rows(), REML=False), "reml="),
        (lambda fit: lf.lm("pain ~ x", rows(), groups="ward"), r"\(1 \| g\)"),
        (lambda fit: lf.glm(fit.formula, rows(), nAGQ=9), "quadrature="),
    ],
)
def test_another_packages_name_leads_to_ours(call, answer):
    with pytest.raises((AttributeError, TypeError, lf.DataError), match=answer):
        call(lf.lm("pain ~ x + (1 | ward)", rows()))
