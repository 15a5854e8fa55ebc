"""Fits to imputed data. The parity cases have mice's own answers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from inference.from_r import DATA, MODELS, fit
from numpy.testing import assert_allclose

import linkfit as lf

RNG = np.random.default_rng(0)
IMPUTED = [
    DATA.assign(x=DATA.x.mask(DATA.index % 4 == 0, RNG.normal(size=len(DATA)))) for _ in range(4)
]


def fits(name="lm", terms="x + g", **options):
    return [fit(name, terms, data, **options) for data in IMPUTED]


@pytest.mark.parametrize("name", MODELS)
def test_every_model_follows_rubins_rules(name):
    each = fits(name)
    pooled, coefs = lf.pool(each), pd.DataFrame([one.coef for one in each])
    total = np.mean([one.vcov for one in each], axis=0) + 1.25 * coefs.cov()
    assert_allclose(pooled.coef, coefs.mean())
    assert_allclose(pooled.vcov, total, atol=1e-15)
    assert_allclose(pooled.se, np.sqrt(np.diag(total)))
    key = next(key for key in pooled.coef.index if np.ravel(key)[-1] == "x")
    row, text = pooled.table().loc[key], ":".join(map(str, np.ravel(key)))
    assert_allclose(pooled.estimate(text), row)
    test = pooled.test(text)
    assert_allclose([test.statistic, test.df[1], test.p], [row.statistic**2, row.df, row.p])
    assert f"{row.df:.1f}  {row.fmi:.2f}" in " ".join(str(pooled).split()).replace(" ", "  ")


def test_a_survey_keeps_its_covariance_and_its_degrees_of_freedom():
    each = [one.robust(cluster="firm") for one in fits(sampling_weights="w")]
    df, same = each[0].test("x").df[1], lf.pool([each[0]] * 3)
    assert_allclose(same.se, each[0].se)
    assert_allclose(same.table().df, df * (df + 1) / (df + 3))
    assert "same estimates" in str(same)
    assert (lf.pool(each).table().df < df).all()


def test_a_joint_test_on_few_clusters_stays_hotellings():
    one = fit("lm", "x + z + g + C(year)").robust(cluster=np.arange(len(DATA)) % 11)
    text = list(one.coef.index[1:])
    assert "Hotelling" in one.test(text).name
    pooled = lf.pool([one, one]).test(text)
    assert pooled.statistic == pytest.approx(one.test(text).statistic)
    assert pooled.df[1] < one.test(text).df[1]


def test_aliased_loaded_and_far_coefficients(tmp_path):
    want = lf.pool(fits(terms="x"))
    with pytest.warns(lf.LinkfitWarning, match="Aliased"):
        aliased = lf.pool(fits(terms="x + I(2 * x)"))
    pd.testing.assert_frame_equal(aliased.table()[:2], want.table())
    assert aliased.table().iloc[2].isna().all() and "aliased" in str(aliased)
    far = lf.pool(fits(terms="I(x + 1e8)")).estimate("Intercept + 1e8 * I(x + 1e8)")
    assert_allclose(far, want.table().iloc[0], 1e-5)
    for k, one in enumerate(fits(terms="x")):
        one.save(tmp_path / f"{k}.json")
    loaded = lf.pool(map(lf.load, sorted(tmp_path.iterdir())))
    assert str(loaded) == str(want) == str(pickle.loads(pickle.dumps(want)))


def test_fixed_knots_and_those_of_a_complete_column_can_be_pooled():
    terms = "ns(x, knots=c(0), Boundary.knots=c(-2, 2)) + poly(z, 2) + scale(w)"
    shuffled = [data.sample(frac=1, random_state=k) for k, data in enumerate(IMPUTED)]
    found = lf.pool([fit("lm", terms, data) for data in shuffled])
    assert_allclose(found.se, lf.pool(fits(terms=terms)).se)


@pytest.mark.parametrize("name", ["negbin", "zinb"])
def test_theta_may_be_infinite_in_some_fits(name):
    steady = DATA.assign(count=np.resize([0, 2, 3, 2], len(DATA)))
    with pytest.warns(lf.LinkfitWarning, match="theta is inf"):
        each = [fit(name, "x"), fit(name, "x", steady)]
    assert_allclose(lf.pool(each).coef, (each[0].coef + each[1].coef) / 2)


def test_a_term_stands_for_its_coefficients():
    pooled = lf.pool(fits())
    assert pooled.test("g") == pooled.test(list(pooled.coef.index[2:]))


A, B = IMPUTED[:2]
REFUSED = {
    "at least two": lambda: [fit("lm")],
    "got 1": lambda: fit("lm"),
    "Item 1 is a DataFrame": lambda: IMPUTED,
    "Item 1 is a PenaltyPath": lambda: [lf.path("y ~ x + z", data) for data in (A, B)],
    "penalised": lambda: [lf.glm("y ~ x", data, ridge=1) for data in (A, B)],
    "Bayesian": lambda: [lf.bayes("y ~ x", A, draws=400, seed=1)] * 2,
    "Fit 2 has separation": lambda: [
        lf.glm("hit ~ x + g", data, "binomial")
        for data in (A, B.assign(hit=B.hit * (B.g != B.g[0])))
    ],
    "their formula": lambda: [fit("lm", "x"), fit("lm", "z")],
    "family or link": lambda: [lf.glm("count ~ x", A, name) for name in ("poisson", "negbin")],
    "their method": lambda: [fit("firth"), lf.glm("hit ~ x + g", A, "binomial")],
    "offset=": lambda: [fit("lm"), fit("lm", offset="z")],
    "kind of errors": lambda: [fit("lm"), fit("lm").robust()],
    r"'ns\(x, 3\)' learned .* Boundary.knots": lambda: fits(terms="ns(x, 3)"),
    r"'scale\(x\)' learned": lambda: [lf.lm("scale(x) ~ z", data) for data in (A, B)],
    r"'poly\(x, 2\)' learned": lambda: fits(terms="poly(x, 2)"),
    "levels of 'g'": lambda: [fit("lm"), fit("lm", data=B.assign(g=B.g.mask(B.x > 1, "new")))],
    "response's classes": lambda: [
        lf.glm("I(ifelse(y > 0, 'a', 'b')) ~ x", A, "binomial", event=event) for event in "ab"
    ],
    "aliased": lambda: [fit("lm", "x + z", data) for data in (A, B.assign(z=B.x))],
}


@pytest.mark.filterwarnings("ignore::linkfit.LinkfitWarning")
@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_pooled_is_refused(message):
    given = REFUSED[message]()
    with pytest.raises(lf.DataError, match=message):
        lf.pool(given)
