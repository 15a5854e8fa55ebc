import numpy as np
import pandas as pd
import pytest
from inference.from_r import DATA, MODELS, R, fit
from numpy.testing import assert_allclose, assert_array_equal

import linkfit as lf

# R's optimisers for ordinal and zero models, and their numerical Hessians, give fewer digits.
RTOL = {"ordinal": 1e-4, "zeroinfl": 1e-4, "hurdle": 1e-4}


@pytest.mark.parametrize(
    ("key", "options"),
    [("hc0", {"kind": "HC0"}), ("hc3", {}), ("clustered", {"kind": "HC0", "cluster": "firm"})],
)
def test_errors_are_the_sandwich_packages(key, options):
    for name, want in R[key].items():
        own = {"kind": "HC1"} if (key, name) == ("clustered", "lm") else {}
        assert_allclose(
            fit(name).robust(**options | own).se, want, RTOL.get(name, 1e-6), err_msg=name
        )


def test_three_ways_and_every_clustered_kind():
    model = fit("lm")
    assert_allclose(model.robust("HC1", ["firm", "year", "hit"]).vcov, R["three_way"], 1e-8)
    for kind, want in R["clustered_kinds"].items():
        assert_allclose(model.robust(kind, "firm").se, want, 1e-8)


@pytest.mark.parametrize("name", R["survey"])
def test_sampling_weights_give_the_survey_packages_errors_at_any_scale(name):
    model = fit(name, sampling_weights=DATA.w * 1000)
    assert_allclose(model.se, R["survey"][name], RTOL.get(name, 1e-6))
    clustered = model.robust(cluster="firm")
    assert_allclose(clustered.se, R["survey_clustered"][name], RTOL.get(name, 1e-6))


@pytest.mark.parametrize("name", ["negbin", "multinomial", "zeroinfl", "hurdle", "zinb"])
def test_a_sampling_weight_is_a_cluster_of_repeats(name):
    repeated = DATA.loc[DATA.index.repeat(DATA.year)]
    want = fit(name, data=repeated).robust("HC0", repeated.index)
    assert_allclose(fit(name, sampling_weights="year").se, want.se, 1e-6)


def test_multinomial_sandwich_by_hand():
    model = fit("multinomial", "x")
    design = np.column_stack([np.ones(len(DATA)), DATA.x])
    residuals = (np.eye(3)[DATA.grade] - model.predict())[:, 1:]
    scores = (np.asarray(residuals)[:, :, None] * design[:, None]).reshape(len(DATA), -1)
    bread = model.vcov.to_numpy()
    assert_allclose(model.robust().vcov, bread @ scores.T @ scores @ bread, 1e-7)
    with pytest.raises(lf.DataError, match="HC0"):
        model.robust("HC3")


def test_clustered_hc3_with_weights_is_the_jackknife():
    model = fit("lm", weights="w")
    moves = [
        fit("lm", data=DATA[DATA.year != k], weights="w").coef - model.coef for k in range(1, 5)
    ]
    assert_allclose(model.robust("HC3", "year").se, np.linalg.norm(moves, axis=0), 1e-8)


@pytest.mark.parametrize("name", MODELS)
def test_freq_is_repeated_rows(name):
    repeated = DATA.loc[DATA.index.repeat(DATA.year)]
    for options in ({}, {"sampling_weights": "w"}):
        short, long = fit(name, freq="year", **options), fit(name, data=repeated, **options)
        assert_allclose(short.se, long.se, 1e-6)
        assert_allclose(short.robust().se, long.robust().se, 1e-6)
        assert_allclose(*(m.robust("HC1", "firm").se for m in (short, long)), 1e-6)


@pytest.mark.filterwarnings("ignore:The robust standard error")
@pytest.mark.parametrize("cluster", [None, "level", "region", "cell", "year", ["level", "year"]])
def test_an_eliminated_factor_gives_the_dense_answer(cluster):
    rng, n = np.random.default_rng(1), 4000
    level, year, x = rng.integers(150, size=n), rng.integers(200, size=n), rng.normal(size=n)
    y = rng.poisson(np.exp(1 + 0.3 * x + rng.normal(size=200)[year] / 2))
    data = pd.DataFrame({"level": level, "year": year, "x": x, "y": y, "region": level // 5})
    data["cell"] = 2 * level + (x > 0)
    model = lf.glm("y ~ x + C(level)", data, "poisson")
    assert model._fitted.covariance.diagonal is not None
    design = np.column_stack([np.ones(n), x, np.eye(150)[level, 1:]])
    mu, bread = np.asarray(model.predict()), model.vcov.to_numpy()
    moves = (design * (y - mu)[:, None]) @ bread

    def by(labels):
        sums = pd.DataFrame(moves).groupby([data[label] for label in labels]).sum().to_numpy()
        return sums.T @ sums * len(sums) / (len(sums) - 1)

    if cluster is None:
        moves /= 1 - (mu * ((design @ bread) * design).sum(axis=1))[:, None]
        got, want = model.robust(), moves.T @ moves
    elif isinstance(cluster, str):
        got, want = model.robust("HC0", cluster), by([cluster])
    else:
        got, want = model.robust("HC0", cluster), by(["level"]) + by(["year"]) - by(cluster)
    # Only the slope has an error where each level lies within one cluster.
    known = [1] if cluster not in (None, "cell", "year") else np.arange(len(want))
    assert_array_equal(np.flatnonzero(got.se.notna()), known)
    assert_allclose(got.vcov.iloc[known, known], want[np.ix_(known, known)], atol=1e-9)


def test_clusters_over_many_batches_of_a_model_with_two_parts():
    long = DATA.loc[DATA.index.repeat(300)].sample(frac=1, random_state=0)
    want = fit("hurdle", "x + C(firm)").robust(cluster=DATA.index % 60).se
    assert_allclose(
        fit("hurdle", "x + C(firm)", long).robust(cluster=long.index % 60).se, want, 1e-6
    )


def test_aliased_separated_and_far_columns_change_nothing_else():
    data = DATA.assign(twice=2 * DATA.x, far=np.round(DATA.x * 100) + 1e8)
    with pytest.warns(lf.LinkfitWarning):
        model = lf.glm("rare ~ x + twice + g", data, "binomial")
    rest = lf.glm("rare ~ x + g", data[data.g != "c"], "binomial")
    assert_allclose(model.robust().se.dropna(), rest.robust().se, 1e-7)
    far, near = (fit("lm", terms, data).robust(cluster="firm") for terms in ("far + g", "x + g"))
    assert_allclose(far.se.iloc[1:] * [100, 1, 1], near.se.iloc[1:], 1e-9)


def test_ill_conditioned_columns_keep_their_digits():
    data = DATA.assign(t=DATA.z + 30)
    raw = fit("lm", "x + t + I(t^2) + I(t^3)", data).robust()
    assert_allclose(raw.se["x"], fit("lm", "x + poly(t, 3)", data).robust().se["x"], 1e-7)


@pytest.mark.parametrize("kind", ["HC0", "HC3"])
def test_what_one_row_decides_has_no_error_and_the_rest_is_spared(kind):
    data = DATA.assign(g=np.where(DATA.index == 5, "lone", DATA.g))
    with pytest.warns(lf.LinkfitWarning, match="one row decides"):
        model = fit("lm", data=data).robust(kind)
    assert_allclose(model.se, [*fit("lm", data=DATA.drop(5)).robust(kind).se, np.nan], 1e-9)
    assert "no_robust_error" in model.check().codes
    with pytest.warns(lf.LinkfitWarning, match="1 result has no robust"):
        assert list(model.interval(data[4:6]).se.isna()) == [False, True]
    with pytest.warns(lf.LinkfitWarning, match="1 result has no robust"):
        assert np.isnan(model.estimate("x + g[T.lone]").p)


def test_one_row_can_decide_an_ordinal_slope():
    data = DATA.assign(lone=1 * (DATA.index == DATA.index[DATA.grade == 1][0]))
    with pytest.warns(lf.LinkfitWarning, match="'lone' is NaN"):
        se = fit("ordinal", "x + lone", data).robust().se
    assert list(se.index[se.isna()]) == ["lone"]


def test_a_variance_that_is_only_rounding_is_nan():
    data = {"y": [3, 3, 3, 1, 2, 4], "g": list("aaabbb")}
    with pytest.warns(lf.LinkfitWarning, match="only rounding"):
        assert list(lf.lm("y ~ 0 + g", data).robust().se.isna()) == [True, False]


def test_degrees_of_freedom_follow_the_clusters_or_the_design():
    firms, n = DATA.firm.nunique(), len(DATA)
    model, survey = fit("trials"), fit("trials", sampling_weights="w")
    assert model.robust(cluster="firm").test("x").df == (1, firms - 1)
    assert model.robust("HC0", ["firm", "year"]).test("x").df == (1, 3)
    assert model.robust(cluster="firm", df=np.inf).test("x").df == 1
    assert model.robust(df=7.5).test("x").df == (1, 7.5)
    assert survey.test("x").df == (1, n - 4)
    assert survey.robust(cluster="firm").test("x").df == (1, firms - 4)
    with pytest.warns(lf.LinkfitWarning, match="no degrees of freedom"):
        assert survey.robust(cluster="year").table().p.isna().all()


def test_clusters_come_in_any_form_and_skip_unused_rows():
    data = DATA.assign(x=DATA.x.mask(DATA.index < 3), firm=DATA.firm.mask(DATA.index < 2))
    model = fit("lm", data=data)
    want = fit("lm", data=DATA[3:]).robust(cluster="firm").se
    for cluster in ("firm", ["firm"], data.firm, data.firm.tolist(), [str(v) for v in DATA.firm]):
        assert_allclose(model.robust(cluster=cluster).se, want)
    want = model.robust(cluster=["firm", "year"]).se
    both = data[["firm", "year"]]
    for cluster in (both, both.to_numpy(), ["firm", data.year.to_numpy()]):
        assert_allclose(model.robust(cluster=cluster).se, want)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cluster": DATA.firm.mask(DATA.index == 7)}, "missing in row 7"),
        ({"cluster": np.ones(len(DATA))}, "single cluster"),
        ({"cluster": "frim"}, "Did you mean 'firm'"),
        ({"cluster": [1, 2, 3]}, "3 values"),
        ({"cluster": DATA.firm[::-1]}, "another order"),
        ({"cluster": []}, "empty"),
        ({"cluster": 3}, "neither"),
        ({"kind": "HC4"}, "HC3"),
        ({"df": 0}, "above 0"),
    ],
)
def test_bad_requests(options, words):
    with pytest.raises(lf.DataError, match=words):
        fit("lm").robust(**options)
