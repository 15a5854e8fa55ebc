"""The cluster jackknife, against dense algebra that leaves out each cluster in turn."""

import numpy as np
import pandas as pd
import pytest
from inference.from_r import DATA, MODELS, fit
from numpy.testing import assert_allclose
from scipy import linalg, stats

import linkfit as lf

pytestmark = pytest.mark.filterwarnings("ignore:The robust standard error")


def panel(n, levels, seed=0):
    """Simulated counts, with unequal clusters of several kinds."""
    rng = np.random.default_rng(seed)
    level, x = rng.permutation(np.arange(n) % levels), rng.lognormal(size=n)
    data = pd.DataFrame({"level": level, "x": x, "a": rng.integers(4, size=n)})
    data["region"], data["few"] = level // 7, rng.geometric(0.4, n).clip(max=6)
    data["many"] = rng.integers(60, size=n)
    data["some"] = np.where(level < 9, level // 2, 5 + data.few)  # Some levels are nested.
    data["once"] = (data.few == 3) * (x > 1) * 1.0
    return data.assign(y=rng.poisson(np.exp(2 + 0.1 * np.log(x) + data.few / 9)))


def by_hand(design, y, mu, labels):
    scores, information = design * (y - mu)[:, None], design.T @ (design * mu[:, None])
    root = linalg.inv(linalg.cholesky(information))
    moves, lost = [], np.zeros(design.shape[1], bool)
    for label in np.unique(labels):
        own = design[labels == label]
        rest = root.T @ (information - own.T @ (own * mu[labels == label, None])) @ root
        moves.append(root @ linalg.pinvh(rest, 1e-9) @ root.T @ scores[labels == label].sum(axis=0))
        lost |= (np.abs(root @ linalg.null_space(rest, 1e-9)) > 1e-8).any(axis=1)
    return np.where(lost, np.nan, np.linalg.norm(moves, axis=0))


@pytest.mark.parametrize("cluster", ["level", "region", "few", "many", "some"])
@pytest.mark.parametrize(("n", "levels"), [(600, 20), (30_000, 50), (30_000, 80)])
def test_it_is_a_newton_step_without_each_cluster(n, levels, cluster):
    data = panel(n, levels)
    model = lf.glm("y ~ x + once + C(a) + C(level)", data, "poisson")
    dummies = np.eye(4)[data.a, 1:], np.eye(levels)[data.level, 1:]
    design = np.column_stack([np.ones(n), data.x, data.once, *dummies])
    want = by_hand(design, data.y.to_numpy(), model.predict(), data[cluster].to_numpy())
    assert_allclose(model.robust(cluster=cluster).se, want, 1e-6)
    assert_allclose(model.robust("HC1", cluster).se.isna(), np.isnan(want))


@pytest.mark.parametrize("name", ["lm", "trials", "gamma", "negbin", "firth"])
def test_clusters_of_one_row_give_hc3(name):
    model = fit(name)
    assert_allclose(model.robust(cluster=DATA.index).se, model.robust().se, 1e-6)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "negbin"])  # It holds theta.
def test_it_is_close_to_refitting_without_each_cluster(name):
    long, groups = pd.concat([DATA] * 2), np.arange(2 * len(DATA)) % 97
    model = fit(name, "x", long)
    moves = [fit(name, "x", long[groups != k]).coef - model.coef for k in range(97)]
    assert_allclose(model.robust(cluster=groups).se, np.linalg.norm(moves, axis=0), 0.06)


def test_what_a_cluster_decides_leaves_a_firth_slope_alone():
    first, second = (fit("firth", f"x + C(year, ref={k})").robust(cluster="year") for k in (1, 3))
    assert first.se.isna().sum() == 4
    assert_allclose(first.se["x"], second.se["x"], 1e-6)


@pytest.mark.parametrize(("treated", "found"), [(3, True), (12, False)])
def test_a_coefficient_that_rests_on_few_clusters_is_found(treated, found, tmp_path):
    rng, firm = np.random.default_rng(0), np.arange(1000) // 20
    data = {"y": rng.normal(size=1000), "x": rng.normal(size=1000), "firm": firm}
    model = lf.lm("y ~ x + new", data | {"new": 1 * (firm < treated)}).robust(cluster="firm")
    model.save(tmp_path / "model.json")
    for one in (model, lf.load(tmp_path / "model.json")):
        messages = [finding.message for finding in one.check() if finding.code == "thin_support"]
        assert [message[:11] for message in messages] == ["'new' rests"] * found


def test_many_coefficients_on_few_clusters_get_hotellings_test():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(20, 1)) + rng.normal(size=(20, 10))
    data = {"y": y.ravel(), "year": np.arange(200) % 10, "firm": np.arange(200) // 10}
    fit = lf.lm("y ~ C(year)", data).robust("HC0", "firm")
    changes = y[:, 1:] - y[:, :1]
    squared = 20 * changes.mean(0) @ np.linalg.solve(np.cov(changes.T), changes.mean(0))
    assert_allclose(fit.f_test().p, stats.f.sf(squared * 11 / (9 * 19), 9, 11))
    assert_allclose(fit.drop1().p, fit.f_test().p)
    assert fit.robust(df=19).f_test().df == (9, 19)


def test_df_alone_keeps_the_errors():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((60, 3)), columns=["x", "y", "w"]).assign(g=np.arange(60) % 6)
    for old in lf.lm("y ~ x", data).robust(cluster="g"), lf.lm("y ~ x", data, sampling_weights="w"):
        changed = old.robust(df=float("inf")).table()
        assert_allclose(changed.se, old.se)
        assert_allclose(changed.p, 2 * stats.norm.sf(abs(old.coef / old.se)))


@pytest.mark.filterwarnings("ignore::linkfit.LinkfitWarning")
def test_clusters_that_are_wholly_separated_give_no_degrees_of_freedom():
    rng, g = np.random.default_rng(0), np.arange(400) // 10
    data = pd.DataFrame({"g": g, "x": rng.normal(size=400), "y": rng.poisson(5, 400) * (g < 4)})
    whole, live = (
        lf.glm("y ~ x + C(g)", rows, "poisson").robust(cluster="g").table().loc["x"]
        for rows in (data, data[:40])
    )
    assert_allclose(whole, live, 1e-6)
