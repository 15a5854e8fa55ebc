"""A loaded fit is the saved one, without its rows."""

import dataclasses
import json
import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from every_fit import MAKERS, fit_of, rows
from scipy import sparse

import linkfit as lf
from linkfit.lazy import Lazy

pytestmark = pytest.mark.filterwarnings("ignore::linkfit.LinkfitWarning")
NEED_ROWS = ("odds_not_risk", "zero_inflation", "overdispersion")
NUMBERS = "nobs n_missing df_resid deviance null_deviance loglik aic bic dispersion theta theta_se"


def reloaded(fit, folder, **own):
    fit.save(folder / "model.json")
    return lf.load(folder / "model.json", **own)


@pytest.mark.parametrize("name", MAKERS)
def test_every_kind_of_fit(name, tmp_path):
    fit, new = fit_of(name), rows(120, seed=1)
    loaded = reloaded(fit, tmp_path)
    assert type(loaded) is type(fit)
    for scale in ("response", "link"):
        np.testing.assert_array_equal(loaded.predict(new, scale), fit.predict(new, scale))
    pd.testing.assert_series_equal(loaded.coef, fit.coef, check_exact=True)
    pd.testing.assert_frame_equal(loaded.table(), fit.table(), rtol=1e-12)
    for number in NUMBERS.split():
        np.testing.assert_equal(getattr(loaded, number), getattr(fit, number))
    assert loaded.levels == fit.levels and str(loaded) == str(fit)

    text = (tmp_path / "model.json").read_text()
    json.loads(text, parse_constant=pytest.fail)
    pickle.loads(pickle.dumps(loaded)).save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == text


@pytest.mark.parametrize("name", ["bases", "wide", "separated", "clustered", "zeroinfl", "bayes"])
def test_intervals_and_tests(name, tmp_path):
    fit, new = fit_of(name), rows(120, seed=1)
    loaded = reloaded(fit, tmp_path)
    pd.testing.assert_frame_equal(loaded.interval(new), fit.interval(new), rtol=1e-10)
    pd.testing.assert_frame_equal(loaded.vcov, fit.vcov, rtol=1e-10)


@pytest.mark.parametrize("name", [name for name in MAKERS if name.startswith("mixed")])
def test_a_mixed_fit_opens_whole(name, tmp_path):
    fit, new = fit_of(name), rows(40, seed=1)
    loaded = reloaded(fit, tmp_path)
    assert list(loaded.random) == list(fit.random)
    for group, part in product(fit.random, ("cov", "corr", "modes", "se")):
        assert getattr(loaded.random[group], part).equals(getattr(fit.random[group], part))
    assert loaded.components().equals(fit.components())
    assert loaded.check()[:-1] == [f for f in fit.check() if f.code not in NEED_ROWS]
    if name != "mixed_hurdle":
        assert loaded.icc().equals(fit.icc())
        np.testing.assert_equal(loaded.pseudo_r2(), fit.pseudo_r2())
    new = new.assign(ward=["new", *new.ward[1:]])
    kinds = ["confidence"] + ["prediction"] * (name not in ("mixed_ordinal", "mixed_hurdle"))
    for random, kind in product(("fitted", "zero", "average"), kinds):
        found, expected = (
            one.interval(new, kind, unseen="average", random=random) for one in (loaded, fit)
        )
        pd.testing.assert_frame_equal(found, expected, rtol=1e-10)
    for call in (lambda one: one.score(new), lambda one: one.effects("x", data=new)):
        np.testing.assert_allclose(call(loaded), call(fit), rtol=1e-10)


@pytest.mark.parametrize("terms", ["0 + (1 | k)", "x + (0 + squash(far) | ward)", "(far | ward)"])
def test_unusual_random_terms(terms, tmp_path):
    own = {"functions": {"squash": np.cos}}
    fit = lf.lm(f"I(pain / 100) ~ {terms}", rows(), **own)
    loaded = reloaded(fit, tmp_path, **own)
    assert fit.deviance < 0
    pd.testing.assert_frame_equal(loaded.interval(rows()), fit.interval(), rtol=1e-10)


def test_a_mixed_record_grows_with_its_groups_and_can_be_read_by_others(tmp_path):
    fit = lf.lm("pain ~ x + (x | ward)", rows(20_000))
    fit.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 12_000
    (ward,) = json.loads((tmp_path / "model.json").read_text())["model"]["random"]["groupings"]
    modes = pd.DataFrame(ward["modes"], ward["columns"], ward["levels"][0]).T
    assert modes.equals(fit.random["ward"].modes)
    factor = np.array(ward["factor"])
    np.testing.assert_allclose(factor @ factor.T, fit.random["ward"].cov)


def test_too_many_groups_are_refused_before_any_text(tmp_path, monkeypatch):
    monkeypatch.setattr("linkfit.io.saved.envelope.MOST_BYTES", 10_000)
    monkeypatch.setattr("linkfit.io.saved.envelope._compact", None)
    with pytest.raises(lf.DataError, match="groups"):
        fit_of("mixed_negbin").save(tmp_path / "model.json")


def test_what_needs_rows_says_so(tmp_path):
    loaded = reloaded(fit_of("logistic"), tmp_path)
    assert loaded.test("x = z").p == pytest.approx(fit_of("logistic").test("x = z").p, rel=1e-12)
    for method in (loaded.predict, loaded.robust, loaded.drop1, loaded.influence):
        with pytest.raises(lf.DataError, match="saved model"):
            method()


@pytest.mark.parametrize("errors", [None, {}, {"cluster": "row"}])
def test_the_size_does_not_grow_with_the_rows(errors, tmp_path):
    data = rows(20_000).assign(row=np.arange(20_000) // 2)
    fit = lf.glm("count ~ ns(x, 3) + g", data, "poisson", offset=np.log(data.years))
    (fit if errors is None else fit.robust(**errors)).save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 5000


def test_a_wide_factor_is_saved_without_its_square(tmp_path):
    data = rows(6000).assign(site=[f"s{i % 1500}" for i in range(6000)])
    fit = lf.lm("amount ~ x + site", data)
    np.testing.assert_allclose(reloaded(fit, tmp_path).se, fit.se, rtol=1e-12)
    assert (tmp_path / "model.json").stat().st_size < 1500 * 200


def test_an_offset_array_is_not_saved_and_is_asked_for(tmp_path):
    fit = lf.glm("count ~ x", rows(), "poisson", exposure=rows().years.to_numpy())
    loaded = reloaded(fit, tmp_path)
    with pytest.raises(lf.DataError, match="exposure"):
        loaded.predict(rows())
    np.testing.assert_array_equal(loaded.predict(rows(), exposure="years"), fit.predict())


class Root(lf.Link):
    name = "root"

    def __init__(self, k):
        self.k = k

    def link(self, mu):
        return mu ** (1 / self.k)

    def mean(self, eta):
        return eta**self.k

    def slope(self, eta):
        return self.k * eta ** (self.k - 1)


class Relative(lf.Family):
    name = "gamma"  # a built-in name must not make it pass for the built-in family

    def variance(self, mu):
        return mu**2

    def unit_deviance(self, y, mu):
        return 2 * ((y - mu) / mu - np.log(y / mu))


def test_own_code_is_passed_again(tmp_path):
    own = {"family": Relative(), "link": Root(3), "functions": {"squash": np.tanh}}
    fit = lf.glm("amount ~ squash(x)", rows(), **own)
    loaded = reloaded(fit, tmp_path, **own)
    np.testing.assert_array_equal(loaded.predict(rows()), fit.predict(rows()))
    for keyword in own:
        with pytest.raises(lf.LinkfitError, match=f"holds no code.*{keyword}="):
            reloaded(fit, tmp_path, **own | {keyword: None})
    with pytest.raises(lf.DataError, match="other values"):
        reloaded(fit, tmp_path, **own | {"link": Root(2)})
    with pytest.raises(lf.DataError, match="no link of your own"):
        reloaded(fit_of("lm"), tmp_path, link=Root(3))


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    fit_of("lm").save(tmp_path / "model.json")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(lf.DataError, match="No space"):
        fit_of("far").save(tmp_path / "model.json")
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]
    assert lf.load(tmp_path / "model.json").formula == fit_of("lm").formula


def assert_same(saved, loaded, path):
    """Compare two values field by field, at any depth."""
    if dataclasses.is_dataclass(saved):
        for field in dataclasses.fields(saved):
            if field.name not in ("training", "formula", "encoders", "likelihood"):
                pair = getattr(saved, field.name), getattr(loaded, field.name)
                assert_same(*pair, f"{path}.{field.name}")
    elif isinstance(saved, Lazy):
        assert_same(saved.value, loaded.value, path)
    elif path.endswith((".groupings", ".absorbed.factors")):
        for pair in zip(saved, loaded, strict=True):
            assert_same(*pair, f"{path}[]")
    elif sparse.issparse(saved):
        assert (saved != loaded).nnz == 0, path
    else:
        np.testing.assert_equal(loaded, saved, path)


@pytest.mark.parametrize("name", MAKERS)
def test_no_field_of_a_fit_is_forgotten(name, tmp_path):
    fit_of(name).save(tmp_path / "model.json")
    saved, loaded = fit_of(name)._fitted, lf.load(tmp_path / "model.json")._fitted
    if saved.absorbed is not None:  # The levels' covariance is left out by design.
        saved, loaded = map(without_level_errors, (saved, loaded))
    assert_same(saved, loaded, name)


def without_level_errors(fitted):
    covariance = fitted.covariance.leading(len(fitted.coef))
    uncertainty = dataclasses.replace(fitted.uncertainty, covariance=covariance)
    if fitted.sandwich is not None:
        uncertainty = dataclasses.replace(uncertainty, noise=uncertainty.noise[: len(fitted.coef)])
    absorbed = fitted.absorbed._replace(has_errors=False)
    return dataclasses.replace(fitted, uncertainty=uncertainty, absorbed=absorbed)
