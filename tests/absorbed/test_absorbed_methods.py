"""Checks, means, pooling, saving and Dask beside absorbed factors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from panels import panel
from partitioned import assert_same_fit, assert_same_table, frame, split
from scipy.special import expit

import linkfit as lf

pytestmark = pytest.mark.filterwarnings("ignore::linkfit.LinkfitWarning")


def groups(sizes, seed=0):
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    level, x = rng.normal(0, 0.5, len(sizes))[g], rng.normal(size=len(g))
    eta = level + 0.8 * x
    responses = {
        "y": eta + rng.normal(size=len(g)),
        "event": rng.binomial(1, expit(eta)),
        "hits": rng.binomial(10, expit(eta)),
        "count": rng.poisson(np.exp(eta)),
        "spread": rng.poisson(np.exp(eta) * rng.gamma(2, 1, len(g))),
    }
    return pd.DataFrame({"g": g, "x": x, **responses})


@pytest.mark.parametrize(
    ("response", "sizes", "is_biased"),
    [
        ("event", [4] * 2000, True),
        ("event", [40] * 200, False),
        ("event", [1] * 500 + [2] * 50 + [400] * 20, False),
        ("cbind(hits, 10 - hits)", [4] * 500, False),
    ],
)
def test_small_groups_are_found_where_they_bias_a_binary_model(response, sizes, is_biased):
    fit = lf.glm(f"{response} ~ x | g", groups(sizes), "binomial")
    assert (fit.coef["x"] > 0.8 * 1.1) == is_biased
    assert ("incidental_parameters" in fit.check().codes) == is_biased
    assert ("Small groups" in str(fit)) == is_biased


def test_small_groups_are_found_where_they_bias_theta():
    small, large = (lf.glm("spread ~ x | g", groups(s), "negbin") for s in ([3] * 600, [60] * 30))
    assert small.theta > 3 and "incidental_parameters" in small.check().codes
    assert large.theta < 2.5 and not large.check()


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_a_right_model_of_small_groups_has_no_finding(response, family):
    fit = lf.glm(f"{response} ~ x | g", groups([3] * 1500), family)
    assert set(fit.check().codes) <= {"separation"}
    assert set(fit.robust(cluster="g").check().codes) <= {"separation"}


def test_a_row_is_influential_only_if_it_moves_a_coefficient():
    data = groups([4] * 100)
    data.loc[:3, "x"], data.loc[0, "y"] = 0.0, 12.0
    assert "influence" not in lf.lm("y ~ x | g", data).check().codes
    data.loc[0, ["x", "y"]] = 8.0, -12.0
    fit, without = lf.lm("y ~ x | g", data), lf.lm("y ~ x | g", data.iloc[1:])
    (finding,) = fit.check()
    moved = abs(fit.coef["x"] - without.coef["x"]) / fit.se["x"]
    assert f"by up to {moved:.1f} standard errors" in finding.message


def test_remedies_are_ones_that_the_fit_can_take():
    data = panel(0, workers=12).assign(near=lambda d: d.x + 0.01 * d.w)
    found = lf.glm("event ~ x + near + z + kind | market", data, "binomial").check()
    assert {"few_events", "collinearity"} <= set(found.codes)
    assert not any(word in f.remedy for f in found for word in ("ridge", "firth", "validate"))


def test_look_alike_levels_are_found():
    data = panel(0)
    data.loc[data.index[data.firm == "f1"][:5], "firm"] = "F1 "
    (finding,) = lf.lm("y ~ x | firm:market", data).check()
    assert finding.code == "similar_levels" and "'F1 ', 'f1'" in finding.message


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("spread", "poisson")])
@pytest.mark.parametrize("over", ["data", "balanced"])
def test_means_and_contrasts_are_those_of_ordinary_terms(response, family, over):
    data = panel(2, markets=1)
    found = lf.glm(f"{response} ~ x + kind * treated | firm + year", data, family)
    expected = lf.glm(f"{response} ~ x + kind * treated + firm + C(year)", data, family)
    assert_same_table(*(fit.means("kind", over=over) for fit in (found, expected)))
    assert_same_table(*(f.contrasts("kind", by="treated", over=over) for f in (found, expected)))


def test_a_balanced_grid_cannot_set_an_absorbed_variable():
    fit = lf.lm("y ~ kind + i(year, treated, ref=2003) | worker + year", panel(0))
    for by, name in ((None, "year"), ("worker", "worker")):
        with pytest.raises(lf.DataError, match=f"cannot set '{name}'.*over='data'"):
            fit.means("kind", by=by, over="balanced")


def test_pooled_fits_absorb_the_same_factors():
    sets = [panel(0).assign(x=lambda d, k=k: d.x + 0.1 * np.sin(k * d.z)) for k in (1, 2, 3)]
    found = lf.pool([lf.lm("y ~ x | worker + year", d) for d in sets])
    expected = lf.pool([lf.lm("y ~ x + C(worker) + C(year)", d) for d in sets])
    assert_allclose(found.table().loc["x"], expected.table().loc["x"], 1e-8)
    assert "worker (60 levels), year (8 levels)" in str(found.summary())
    assert lf.table([found]).to_frame().loc["worker"].tolist() == ["yes"]
    with pytest.raises(lf.DataError, match="differ in their absorbed factors"):
        lf.pool([lf.lm("y ~ x | worker", sets[0]), lf.lm("y ~ x | firm", sets[1])])


def test_a_loaded_fit_has_the_levels_but_not_their_errors(tmp_path):
    data = panel(0, kept=0.45)
    fit = lf.lm("y ~ x + age + i(year, treated, ref=2003) | worker + market:year", data)
    fit.save(tmp_path / "model.json")
    loaded = lf.load(tmp_path / "model.json")
    assert (str(loaded), loaded.within_r2) == (str(fit), fit.within_r2)
    np.testing.assert_array_equal(loaded.predict(data), fit.predict(data))
    for name, effects in fit.absorbed.items():
        pd.testing.assert_series_equal(loaded.absorbed[name], effects)
    for ask in (loaded.interval, lambda d: loaded.effects(data=d)):
        with pytest.raises(lf.DataError, match="errors of the absorbed levels"):
            ask(data)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + h + i(year, z, ref='q') | firm + year", {"weights": "w"}),
        ("never_in_e ~ x + h | firm + g:year", {"family": "binomial", "freq": "f"}),
        ("count ~ x + h | firm + g", {"family": "negbin", "exposure": "w"}),
    ],
)
def test_dask_gives_the_answer_in_memory(formula, options):
    data = frame()
    found, expected = (lf.glm(formula, d, **options) for d in (split(data), data))
    assert_same_fit(found, expected)
    assert_same_fit(found.robust(cluster="firm"), expected.robust(cluster="firm"))
    assert str(found) == str(expected) and found.check() == expected.check()
    assert_same_table(found.contrasts("h"), expected.contrasts("h"))
    for name, effects in expected.absorbed.items():
        pd.testing.assert_series_equal(found.absorbed[name], effects, rtol=1e-7, atol=1e-9)
    assert_allclose(found.predict().compute(), expected.predict(), 1e-7, 1e-9)
