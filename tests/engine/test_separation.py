"""Separation is decided exactly, and leaves the finite part exact."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import brentq, linprog, nnls
from scipy.special import expit
from simulated import FORMULA, MODELS, dataset, plain_newton

import linkfit as lf

pytestmark = pytest.mark.filterwarnings("ignore::linkfit.LinkfitWarning")


def oracle(x, y, family):
    """By brute force: the rows that separate, and where each coefficient can go."""
    sign = np.where(y > 0, 1.0, -1.0)
    is_open = np.ones(len(y), bool) if family == "binomial" else y == 0
    signed = x * sign[:, None]
    cone = {"A_ub": -signed[is_open], "b_ub": np.zeros(is_open.sum()), "bounds": (-1, 1)}
    cone |= {"A_eq": x[~is_open], "b_eq": np.zeros((~is_open).sum())}

    def can_rise(row):
        return -linprog(-row, **cone).fun > 1e-7

    distinct, which = np.unique(signed, axis=0, return_inverse=True)
    rows = np.array([can_rise(row) for row in distinct])[which.ravel()]
    up, down = (np.array([can_rise(s * e) for e in np.eye(x.shape[1])]) for s in (1, -1))
    return rows, np.select([up & down, up, down], [np.nan, np.inf, -np.inf], 0.0)


@pytest.mark.parametrize("seed", range(60))
def test_small_random_designs_against_brute_force(seed, as_if_large):
    rng = np.random.default_rng(seed)
    family, link = [("binomial", "logit"), ("poisson", "log"), ("binomial", "probit")][seed % 3]
    n = 26
    data = pd.DataFrame(
        {"a": np.arange(n) % 4, "b": rng.integers(0, 2, n), "x": rng.integers(0, 3, n)}
    )
    data["y"] = rng.binomial(1, 0.25, n) if family == "binomial" else rng.poisson(0.25, n)
    levels = np.eye(4)[data["a"]][:, 1:]
    x = np.column_stack([np.ones(n), levels, data["b"], data["x"], data["b"] * data["x"]])
    assert np.linalg.matrix_rank(x) == x.shape[1]
    y = data["y"].to_numpy()
    separated, divergence = oracle(x, y, family)
    if seed % 2:
        as_if_large()
    if separated.all():
        with pytest.raises(lf.SeparationError, match="firth"):
            lf.glm("y ~ C(a) + b * x", data, family, link)
        return
    fit = lf.glm("y ~ C(a) + b * x", data, family, link)
    finite = divergence == 0
    assert_array_equal(fit.coef[~finite], divergence[~finite])
    assert fit.se[~finite].isna().all()
    assert_array_equal(fit.predict()[separated], y[separated])

    # The rest is the ordinary fit to the other rows, in any basis of their columns.
    _, values, basis = np.linalg.svd(x[~separated], full_matrices=False)
    basis = basis[values > 1e-9].T
    rest = x[~separated] @ basis
    coef, _ = plain_newton(rest, y[~separated], family, link, np.zeros(rest.shape[1]))
    assert_allclose(fit.coef[finite], (basis @ coef)[finite], atol=1e-7)
    assert_allclose(fit.predict(scale="link")[~separated], rest @ coef, atol=1e-7)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit", "log"])
@pytest.mark.parametrize("n", [300, 30_000])
@pytest.mark.parametrize("how", ["level", "dummy", "difference"])
def test_one_row_among_many(link, n, how):
    data = dataset("binomial", n, levels=3 if n < 1000 else 50)
    lone = data.index == data.index[data["y"] == 0][7]
    data["odd"] = {
        "level": np.where(lone, "b", "a"),
        "dummy": lone * 1e-6,
        "difference": data["x"] + lone,
    }[how]
    with pytest.warns(lf.LinkfitWarning, match="odd"):
        fit = lf.glm(FORMULA + " + odd", data, "binomial", link)
    rest = lf.glm(FORMULA, data[~lone], "binomial", link)
    assert fit.coef.iloc[-1] == -np.inf
    same = rest.coef.index.drop("x") if how == "difference" else rest.coef.index
    assert how != "difference" or fit.coef["x"] == np.inf
    assert_allclose(fit.coef[same], rest.coef[same], atol=1e-8)
    assert_allclose(fit.se[same], rest.se[same], rtol=1e-7)
    with pytest.warns(lf.LinkfitWarning, match="1 prediction"):
        assert_array_equal(fit.predict() == 0, lone)


@pytest.mark.parametrize(("n", "levels"), [(400, 5), (30_000, 300)])
def test_the_base_level_and_another(n, levels):
    data = dataset("poisson", n, levels=levels)
    empty = data["g"].isin(["g0000", "g0002"]).to_numpy()
    data.loc[empty, "y"] = 0
    fit, rest = lf.glm(FORMULA, data, "poisson"), lf.glm(FORMULA, data[~empty], "poisson")
    assert fit.coef["Intercept"] == -np.inf
    assert np.isnan(fit.coef["g[T.g0002]"])
    assert np.isposinf(fit.coef).sum() == levels - 2
    assert_allclose(fit.se[["x", "z"]], rest.se[["x", "z"]], rtol=1e-8)
    assert_allclose(fit.predict()[~empty], rest.predict(), rtol=1e-8)
    assert not fit.predict()[empty].any()
    assert_allclose(fit.loglik, rest.loglik, rtol=1e-10)


@pytest.mark.parametrize("extra", ["z", "copy", "inside"])
def test_a_level_without_events_beside_a_column_that_lies_within_it(extra):
    data = dataset("poisson", 30_000, levels=300)
    empty = (data["g"] == "g0002").to_numpy()
    data = data.assign(y=data["y"] * ~empty, copy=2.0 * empty, inside=data["x"] * empty)
    fit = lf.glm(f"y ~ x + g + {extra}", data, "poisson")
    rest = lf.glm(f"y ~ x + g + {extra}", data[~empty], "poisson")
    assert not np.isfinite(fit.coef["g[T.g0002]"])
    assert np.isfinite(fit.coef[extra]) == (extra == "z")
    assert fit.df_resid == len(data) - len(fit.coef) + (extra == "copy")
    assert_allclose(fit.se["x"], rest.se["x"], rtol=1e-8)
    assert not fit.predict()[empty].any()


@pytest.mark.parametrize("n", [30, 50_000])
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_complete_separation(n, link):
    data = dataset("binomial", n).assign(y=lambda d: d["x"] + 0.3 * d["z"] > 0.4)
    with pytest.raises(lf.SeparationError, match=r"firth.*ridge.*bayes"):
        lf.glm(FORMULA, data, "binomial", link)


@pytest.mark.parametrize("n", [60, 50_000])
def test_ties_on_the_boundary_leave_a_finite_part(n):
    data = dataset("binomial", n)
    data["y"] = np.where(data["z"] == 1, data["y"], data["z"] > 1)
    fit, rest = (
        lf.glm("y ~ x + z", data, "binomial"),
        lf.glm("y ~ x", data[data["z"] == 1], "binomial"),
    )
    assert_allclose(fit.coef, [-np.inf, rest.coef["x"], np.inf], rtol=1e-8)
    assert_array_equal(fit.predict({"x": [0, 0], "z": [0.99, 1.01]}), [0, 1])


def test_a_slight_overlap_is_not_separation():
    x = np.r_[np.linspace(-1, -0.01, 50), 1e-6, -1e-6, np.linspace(0.01, 1, 50)]
    y = np.arange(102) > 50
    fit = lf.glm("y ~ x", {"x": x, "y": y}, "binomial")
    signed = np.where(y, x, -x)  # by symmetry the intercept is zero
    slope = brentq(lambda b: signed @ expit(-b * signed), 1, 1e4, xtol=1e-10)
    assert_allclose(fit.coef, [0, slope], rtol=1e-8, atol=1e-9)


def test_far_rows_alone_decide_a_coefficient():
    data = dataset("binomial", 300).assign(d=0.0, o=0.0)
    far = pd.DataFrame({"x": 0.0, "y": [0.0, 1.0], "d": 1.0, "o": [-50.0, 60.0]})
    fit = lf.glm("y ~ x + d", pd.concat([data, far]), "binomial", offset="o")
    assert_allclose(fit.coef["Intercept"] + fit.coef["d"], -5, atol=1e-6)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    "name", ["negbin", "tweedie", "ordinal", "multinomial", "zeroinfl", "zinb", "hurdle"]
)
def test_a_level_with_only_the_lowest_response(name, large, as_if_large):
    kind, fitter = MODELS[name]
    data = dataset(kind, 900, levels=4)
    low = (data["g"] == "g0002").to_numpy()
    data.loc[low, "y"] = 0
    rest = fitter(FORMULA, data[~low])
    if large:
        as_if_large()
    fit = fitter(FORMULA, data)
    assert not np.isfinite(fit.coef.drop(rest.coef.index)).any()
    assert_allclose(fit.coef[rest.coef.index], rest.coef, atol=1e-6)
    assert_allclose(fit.loglik, rest.loglik, rtol=1e-9)
    assert_allclose(fit.predict()[~low], rest.predict(), rtol=1e-6)
    assert_array_equal(
        np.unique(fit.predict()[low], axis=0)[0], 0 if fit.predict().ndim == 1 else [1, 0, 0, 0]
    )


@pytest.mark.parametrize("absent", [0, 2])
def test_a_class_that_a_level_lacks(absent):
    data = dataset("multinomial", 600)
    data = data[(data["g"] != "g0001") | (data["y"] != absent)]
    with pytest.warns(lf.LinkfitWarning, match=r"2: g\[T.g0001\]"):
        fit = lf.multinomial("y ~ g", data)
    shares = pd.crosstab(data["g"], data["y"], normalize="index")
    assert_allclose(fit.predict({"g": list(shares.index)}), shares, atol=1e-9)


def test_no_inflation_to_estimate():
    data = dataset("poisson", 500)
    data = data[(data["y"] > 0) | (data.index == data["y"].idxmin())]
    with pytest.warns(lf.LinkfitWarning, match="no zero inflation"):
        fit = lf.zeroinfl(FORMULA + " | 1", data)
    poisson = lf.glm(FORMULA, data, "poisson")
    assert fit.coef["zero", "Intercept"] == -np.inf
    assert_allclose(fit.coef["count"], poisson.coef, atol=1e-8)
    assert_allclose(fit.se["count"], poisson.se, rtol=1e-7)
    assert_allclose(fit.predict(), poisson.predict(), rtol=1e-8)


def test_one_level_without_inflation():
    data = dataset("zeroinfl", 900)
    own = data["g"] == "g0001"
    data = data[~own | (data["y"] > 0) | (data.index == data[own]["y"].idxmin())]
    fit = lf.zeroinfl("y ~ x | g", data)
    assert_array_equal(np.isneginf(fit.coef["zero"]), [False, True, False])


def test_healthy_data_raise_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert np.isfinite(
            lf.glm(FORMULA, dataset("binomial", 30_000, levels=90), "binomial").se
        ).all()


@pytest.mark.parametrize("seed", range(30))
def test_a_saturated_multinomial_on_a_sparse_table(seed):
    rng = np.random.default_rng(seed)
    g = rng.choice(list("abcd"), 60, p=[0.08, 0.54, 0.3, 0.08])
    data = pd.DataFrame({"g": g, "h": rng.choice(list("pq"), 60), "y": rng.integers(0, 4, 60)})
    shares = (
        pd.get_dummies(data["y"], dtype=float).groupby([data["g"], data["h"]]).transform("mean")
    )
    assert_allclose(lf.multinomial("y ~ g * h", data).predict(), shares, atol=1e-8)


@pytest.mark.parametrize("n", [200, 40_000])
@pytest.mark.parametrize("outlier", [1e9, 1e12, 1e15])
@pytest.mark.parametrize("name", ["logit", "ordinal", "multinomial"])
def test_an_extreme_row_that_agrees_changes_nothing(name, n, outlier):
    data, fitter = dataset("ordinal", n), MODELS[name][1]
    data = data.assign(y=(data["y"] > 1) * 1) if name == "logit" else data
    top = 0
    rest = fitter("y ~ x + z", data.drop(top))
    data.loc[top, "x"] = outlier
    data.loc[top, "y"] = rest.classes[
        rest.predict({"x": 50, "z": 0}).argmax() if name == "multinomial" else -1
    ]
    assert_allclose(fitter("y ~ x + z", data).coef, rest.coef, rtol=1e-6)


def eventless_group(n, columns, units=1.0):
    """Each column has its own slope in the group `a == 0`, which has no events."""
    rng = np.random.default_rng(n)
    data = pd.DataFrame(units * rng.normal(0.5, 1, (n, columns))).add_prefix("x")
    formula = f"y ~ a * ({' + '.join(data)})"
    data["a"] = np.arange(n) % 2
    data["y"] = data.a * (rng.random(n) < 0.4)
    return lf.glm(formula, data, "binomial"), data


def rows_in_file(fit, data, path):
    """Count the rows that a ray of the saved cone matches, in any basis."""
    fit.save(path)
    model, names = json.loads(path.read_text())["model"], fit.coef.index
    directions, cone = (
        sparse.coo_array((m["values"], (m["rows"], m["columns"])), m["shape"]).toarray()
        for m in (
            model["coefficients"]["separation"]["directions"],
            model["coefficients"]["separation"]["cone"],
        )
    )
    x = np.column_stack([np.ones(len(data)), *(data.eval(c.replace(":", "*")) for c in names[1:])])
    moves = (x - model["coefficients"]["centres"]) @ directions
    moves = moves[np.abs(moves).max(axis=1) > 1e-6]
    cosines = (moves / norm(moves, axis=1)[:, None]) @ (cone / norm(cone, axis=1)[:, None]).T
    return np.count_nonzero(np.abs(cosines).max(axis=1) > 1 - 1e-12)


@pytest.mark.parametrize(("n", "columns"), [(3000, 6), (6000, 8)])
def test_a_large_saved_cone_holds_no_separated_row(n, columns, tmp_path):
    fit, data = eventless_group(n, columns)
    assert rows_in_file(fit, data, tmp_path / "model.json") == 0


@pytest.mark.parametrize("units", [1e-10, 1.0, 1e10])
@pytest.mark.parametrize(("n", "columns"), [(60, 2), (3000, 5)])
def test_averaged_rays_keep_the_signs_and_give_no_false_limit(n, columns, units, tmp_path):
    fit, data = eventless_group(n, columns, units)
    fit.save(tmp_path / "model.json")
    loaded, group = lf.load(tmp_path / "model.json"), data[data.a == 0]
    assert_array_equal(loaded.coef, fit.coef)
    assert fit.coef["Intercept"] == -np.inf and fit.coef["a"] == np.inf
    assert (fit.predict()[data.a == 0] == 0).all() and (fit.predict(group) == 0).all()

    new = np.random.default_rng(0).normal(0.5, 1.2, (100, columns))
    hull = np.vstack([np.ones(len(group)), group.filter(like="x").T / units])
    inside = np.array([nnls(hull, np.append(1, row))[1] < 1e-9 for row in new])
    for model in (fit, loaded):
        found = model.predict(pd.DataFrame(units * new).add_prefix("x").assign(a=0))
        assert np.isnan(found[~inside]).all()
        assert inside.sum() / 3 < (found == 0).sum() == (~np.isnan(found)).sum()


@pytest.mark.parametrize("terms", ["a * x0", "a * (x0 + x1 + x2)", "a * (C(f) + C(g))"])
def test_a_small_cone_is_saved_exactly(terms, tmp_path):
    data = eventless_group(400, 3)[1].assign(f=np.arange(400) % 3, g=np.arange(400) % 5)
    fit = lf.glm(f"y ~ {terms}", data, "binomial")
    fit.save(tmp_path / "model.json")
    assert (lf.load(tmp_path / "model.json").predict(data[data.a == 0]) == 0).all()


@pytest.mark.parametrize(
    ("family", "ref", "says"),
    [
        ("poisson", "a", r"levels 'a', 'd' of .* have no events \(6 rows\)"),
        ("poisson", "d", r"levels 'd', 'a' of .* have no events \(6 rows\)"),
        ("binomial", "a", r"'a', 'd' of .* no events, and level 'e' of .* only events \(9 rows"),
    ],
)
def test_a_separated_base_level_hides_no_other(family, ref, says):
    data = {"y": [0, 0, 0, 1, 0, 1, 1, 0, 0, 0, 0, 0, 1, 1, 1], "g": np.repeat(list("abcde"), 3)}
    with pytest.warns(lf.LinkfitWarning, match=says):
        lf.glm(f"y ~ C(g, ref='{ref}')", data, family)


def test_separation_does_not_hide_why_a_mean_has_no_robust_error():
    data = dataset("poisson", 400, levels=20)
    data.loc[data["g"] == "g0000", "y"] = 0
    fit = lf.glm(FORMULA, data, "poisson").robust(cluster="g")
    with pytest.warns(lf.LinkfitWarning, match="no robust standard error"):
        assert fit.means("x", at={"x": [0]})["se"].isna().all()
    with pytest.warns(lf.LinkfitWarning, match="both its means zero"):
        fit.contrasts("x", versus=0, at={"x": [1]}, over="balanced", kind="ratio")
