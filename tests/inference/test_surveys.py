"""Strata, units and domains. The parity cases have svyglm's own answers."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from inference.from_r import DATA, MODELS, fit
from numpy.testing import assert_allclose

import linkfit as lf

UNIT = pd.factorize(DATA.firm)[0]
SURVEY = DATA.assign(unit=UNIT // 3, stratum=np.array(list("abc"))[UNIT % 3], inside=DATA.z > -0.5)
SURVEY["inside"] &= UNIT != 4


def by_hand(scores, strata, units):
    """Return the stratified variance of a total, from every sampled row's score."""
    totals = pd.DataFrame(scores).groupby([np.asarray(strata), np.asarray(units)]).sum()
    return sum(len(own) * own.cov().to_numpy() for _, own in totals.groupby(level=0))


@pytest.mark.parametrize("cluster", [None, "unit"])
@pytest.mark.parametrize("n, levels", [(300, 4), (20_000, 150)], ids=["small", "wide"])
def test_a_domain_by_hand(n, levels, cluster):
    rng = np.random.default_rng(0)
    columns = {"g": levels, "stratum": n // 60, "unit": 4}
    data = pd.DataFrame({name: rng.integers(count, size=n) for name, count in columns.items()})
    data = data.assign(x=rng.normal(size=n), w=rng.uniform(1, 5, n))
    data["y"] = data.x + data.stratum % 5 + rng.normal(size=n)
    inside = (data.x > -1) & (data.stratum + data.unit > 1)
    model = lf.lm("y ~ x + C(g)", data, sampling_weights="w", subset=inside)
    X = np.column_stack([np.ones(n), data.x, pd.get_dummies(data.g, drop_first=True)])
    weights = (data.w * inside).to_numpy()
    scores = X * (weights * (data.y.to_numpy() - X @ model.coef.to_numpy()))[:, None]
    bread = np.linalg.inv(X.T @ (weights[:, None] * X))
    want = bread @ by_hand(scores, data.stratum, data[cluster] if cluster else data.index) @ bread
    found = model.robust(cluster=cluster, strata="stratum").vcov
    assert_allclose(found, want, 1e-7, 1e-12)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_agrees_with_its_simpler_designs(name):
    model = fit(name, data=SURVEY, sampling_weights="w", subset="inside")
    rows = model.robust(strata="stratum")
    assert_allclose(rows.vcov, model.robust(cluster=SURVEY.index, strata="stratum").vcov, 1e-7)
    nested = model.robust(cluster="unit", strata="stratum")
    assert_allclose(nested.vcov, model.robust(cluster="firm", strata=SURVEY.stratum).vcov, 1e-7)
    if name != "firth":  # Its scores do not add up to zero, so one stratum's mean matters.
        one = np.zeros(len(SURVEY))
        pd.testing.assert_frame_equal(model.robust(strata=one).table(), model.table())
        assert_allclose(
            model.robust(cluster="firm", strata=one).se, model.robust(cluster="firm").se, 1e-6
        )


@pytest.mark.parametrize("design", [{}, {"cluster": "firm"}, {"strata": "stratum"}])
def test_a_row_stays_in_the_design_however_it_is_left_out(design):
    def errors(data, **options):
        model = fit("trials", data=data, sampling_weights="w", **options)
        return (model.robust(**design) if design else model).se

    want = errors(SURVEY, subset="inside")
    assert_allclose(errors(SURVEY.assign(w=SURVEY.w * SURVEY.inside)), want)
    assert_allclose(errors(SURVEY.assign(x=SURVEY.x.where(SURVEY.inside))), want)
    assert not np.allclose(errors(SURVEY[SURVEY.inside]), want, 1e-5)


@pytest.mark.parametrize("cluster", [None, "unit"])
def test_frequencies_are_repeated_rows(cluster):
    data = SURVEY.assign(f=np.arange(len(SURVEY)) % 3 * (UNIT != 1))
    options = {"sampling_weights": "w", "subset": "inside"}
    short = fit("lm", data=data, freq="f", **options)
    long = fit("lm", data=data.loc[data.index.repeat(data.f)], **options)
    assert_allclose(short.se, long.se)
    tables = (model.robust(cluster=cluster, strata="stratum").table() for model in (short, long))
    pd.testing.assert_frame_equal(*tables)


def test_the_type_of_the_labels_does_not_matter():
    model, first = fit("lm", data=SURVEY, sampling_weights="w"), SURVEY.stratum == "a"
    want = model.robust(cluster="firm", strata=first.astype(str)).se
    for labels in first, first / 3, first.astype("category"), first.map({True: 1, False: "b"}):
        assert_allclose(model.robust(cluster="firm", strata=labels).se, want)


def test_the_design_is_shown_saved_and_pickled(tmp_path):
    model = fit("lm", data=SURVEY, sampling_weights="w", subset="inside")
    model = model.robust(cluster="unit", strata="stratum")
    units = SURVEY.firm[SURVEY.inside].nunique()
    assert f"clustered by unit ({units}), stratified by stratum (3)" in str(model)
    assert model.test("x").df == (1, units - 3 - 3)
    model.save(tmp_path / "model.json")
    for copy in lf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        assert str(copy) == str(model)
        assert copy.f_test() == model.f_test()


def test_each_stratum_costs_a_joint_test_one_coefficient():
    data = SURVEY.assign(unit=UNIT % 2)
    with pytest.warns(lf.LinkfitWarning, match="units less the strata"):
        model = fit("lm", "x + z + g", data, sampling_weights="w").robust(
            None, "unit", strata="stratum"
        )
    with pytest.warns(lf.LinkfitWarning, match="6 clusters in 3 strata can test at most 3"):
        assert np.isnan(model.robust(df=3).f_test().p)


def test_a_stratum_of_one_unit_is_named_unless_the_domain_lacks_it():
    data = SURVEY.assign(stratum=SURVEY.stratum.mask(UNIT == 4, "lonely"))
    with pytest.raises(lf.DataError, match=r"Stratum 'lonely' of 'stratum' has only one .* Merge"):
        fit("lm", data=data, sampling_weights="w").robust(cluster="unit", strata="stratum")
    domain = fit("lm", data=data, sampling_weights="w", subset="inside")
    assert np.isfinite(domain.robust(cluster="unit", strata="stratum").se).all()


@pytest.mark.parametrize(
    ("weights", "design", "message"),
    [
        (None, {"strata": "stratum"}, "sampling_weights=1"),
        (1, {"strata": "stratum", "kind": "HC3"}, "Leave kind out"),
        (1, {"strata": ["stratum", "g"]}, "takes one column"),
        (1, {"strata": "stratum", "cluster": ["unit", "year"]}, "primary sampling units"),
        (1, {"strata": "stratum", "cluster": "stratum"}, "each have only one"),
        (1, {"strata": SURVEY.stratum.mask(SURVEY.index == 7)}, "stratum 'stratum' is missing"),
        (1, {"strata": "stratm"}, "Did you mean 'stratum'"),
    ],
)
def test_a_bad_design_is_refused(weights, design, message):
    with pytest.raises(lf.DataError, match=message):
        fit("lm", data=SURVEY, sampling_weights=weights).robust(**design)


def spoilt():
    """Give the rows outside the subset values that no fit would take."""
    data, outside = SURVEY.copy(), ~SURVEY.inside
    data["g"] = data.g.mask(outside, "other")
    data["x"] = data.x.mask(outside, np.resize([np.inf, np.nan, 50], len(data)))
    numbers = ["y", "wins", "cost", "count", "hit", "w"]
    data[numbers] = data[numbers].astype(float).mask(outside, -1.5, axis=0)
    return data.assign(grade=data.grade.mask(outside, data.grade.iloc[0]))


@pytest.mark.parametrize("name", MODELS)
def test_a_subset_is_the_fit_of_its_rows(name):
    terms, inside = "ns(x, 2) + g", SURVEY.inside.to_numpy()
    found, want = fit(name, terms, spoilt(), subset="inside"), fit(name, terms, SURVEY[inside])
    assert (found.nobs, found.n_missing, found.levels) == (want.nobs, 0, want.levels)
    pd.testing.assert_frame_equal(found.table(), want.table())
    pd.testing.assert_frame_equal(found.effects(), want.effects())
    assert_allclose(found.robust(cluster="firm").se, want.robust(cluster="firm").se)
    assert_allclose(found.predict()[inside], want.predict())
    assert np.isnan(found.predict()[~inside]).all()
    assert_allclose(found.predict(SURVEY), want.predict(SURVEY))
    assert_allclose(np.asarray(found.residuals("response"))[inside], want.residuals("response"))
    assert [f.code for f in found.check()] == [f.code for f in want.check()]


def test_the_other_fitters_take_a_subset():
    data, rows = spoilt(), SURVEY[SURVEY.inside]
    path, want = (
        lf.path("y ~ x + g", frame, cv="year", weights="w", subset="inside")
        for frame in (data, rows)
    )
    assert_allclose(path.cv_mean, want.cv_mean)
    assert path.n_missing == 0
    drawn = [lf.bayes("y ~ x", frame, draws=200, seed=1, subset="inside") for frame in (data, rows)]
    assert_allclose(drawn[0].coef, drawn[1].coef)
    shares = [lf.beta("I(w / 100) ~ x", frame, subset="inside") for frame in (data, rows)]
    assert_allclose(shares[0].coef, shares[1].coef)
    sigma = 0.5 ** abs(np.subtract.outer(*[np.arange(len(data))] * 2))
    gls = lf.lm("y ~ x", SURVEY, sigma, subset="inside")
    small = lf.lm("y ~ x", rows, sigma[np.ix_(SURVEY.inside, SURVEY.inside)])
    pd.testing.assert_series_equal(gls.score(), small.score())


def test_compare_needs_the_same_subset():
    small, big = (fit("lm", terms, SURVEY, subset="inside") for terms in ("x", "x + g"))
    assert lf.compare(small, big).p == pytest.approx(big.drop1().p["g"])
    with pytest.raises(lf.DataError, match="different rows"):
        lf.compare(fit("lm", "x", SURVEY), big)


def test_a_row_whose_subset_is_unknown_is_missing():
    inside = [True, None, False, True, True, True, False]
    data = {"y": [1, 2, None, 4, 2, None, 1], "x": [1, 2, 3, 5, 4, 6, 7], "inside": inside}
    for frame in pd.DataFrame(data), pd.DataFrame(data).convert_dtypes(), pl.DataFrame(data):
        model = lf.lm("y ~ .", frame, subset="inside")
        assert (model.nobs, model.n_missing, list(model.coef.index)) == (3, 2, ["Intercept", "x"])
        assert "('y' 1, 'inside' 1)" in str(model)


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        ("year", "'year' is neither true nor false in row"),
        ("g", "'g' is neither true nor false in row 0"),
        (SURVEY.x > 99, "has no rows"),
        ([0, 1, 2], "has 3 values"),
    ],
)
def test_a_bad_subset_is_refused(subset, message):
    with pytest.raises(lf.DataError, match=message):
        fit("lm", data=SURVEY, subset=subset)
