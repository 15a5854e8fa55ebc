"""Findings about the data, and the rule that a warning of a fit is also one of its findings."""

import html
import warnings

import numpy as np
import pandas as pd
import pytest
from every_fit import MAKERS, rows

import linkfit as lf

DATA = rows()
DOUBTFUL = DATA.assign(
    share=DATA.z / 5,
    status=pd.Categorical(DATA.ill, ["case", "control"]),
    spelt=DATA.g.mask(DATA.index % 7 == 0, "North "),
)
WARNING = MAKERS | {
    "shares": lambda d: lf.glm("share ~ x", DOUBTFUL, "binomial"),
    "weighted": lambda d: lf.glm("never_south ~ x", d, "binomial", weights="times"),
    "event": lambda d: lf.glm("status ~ x", DOUBTFUL, "binomial"),
    "spelt": lambda d: lf.lm("amount ~ spelt", DOUBTFUL),
    "prior": lambda d: lf.bayes("amount ~ x + twice", d, draws=400, seed=1),
    "ridge": lambda d: lf.glm("amount ~ x", d, "poisson", ridge=0.1),
}


@pytest.mark.parametrize("name", WARNING)
def test_whatever_a_fit_warns_of_is_a_finding(name, tmp_path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", lf.LinkfitWarning)
        fit = WARNING[name](DATA)
    said = {str(warning.message) for warning in caught if warning.category is lf.LinkfitWarning}
    assert said or name in MAKERS
    fit.save(tmp_path / "model.json")
    loaded = lf.load(tmp_path / "model.json")
    for one in (fit, loaded):
        assert said <= {f"{finding.message} {finding.remedy}" for finding in one.check()}
    if name not in MAKERS:
        loaded.report(tmp_path / "report.html")
        page = html.unescape((tmp_path / "report.html").read_text(encoding="utf-8"))
        assert all(warning[:40] in page for warning in said)


def message(fit, code):
    return "".join(finding.message for finding in fit.check() if finding.code == code)


def test_dropped_rows_are_counted_by_column():
    data = DATA.assign(x=DATA.x.mask(DATA.index < 40))
    assert "('x' 40, 'holed' 6)" in message(lf.lm("amount ~ x + holed", data), "dropped_rows")
    assert message(lf.lm("amount ~ x", data, freq=np.full(300, 9)), "dropped_rows")
    assert not message(lf.lm("amount ~ holed", data), "dropped_rows")


@pytest.mark.parametrize("twins", [("a", "A"), ("a b", "a  b"), ("a", "a "), ("Ａ１", "A1")])
def test_levels_that_look_alike_warn(twins):
    with pytest.warns(lf.LinkfitWarning, match="differ only in case"):
        lf.lm("y ~ g", {"y": np.arange(9.0) ** 2, "g": [*twins, "other"] * 3})


@pytest.mark.parametrize(
    ("name", "values", "found"),
    [
        ("rownames", np.arange(1, 301), True),
        ("patient", np.arange(300)[::-1] + 1000, True),
        ("policy_id", np.arange(300) ** 2, True),
        ("year", np.arange(1700, 2000), False),
        ("income", np.arange(300) ** 2, False),
        ("firm_id", np.arange(300) // 2, False),
    ],
)
def test_a_row_identifier_is_found(name, values, found):
    fit = lf.lm(f"amount ~ x + {name}", DATA.assign(**{name: values}))
    assert (name in message(fit, "identifier")) == found


def test_totals_that_are_off_are_found():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    data = {"x": x, "y": rng.gamma(2, np.exp(np.minimum(2 * x, 1)))}
    assert "more than 'y'" in message(lf.glm("y ~ x", data, "gamma", "log"), "totals")
    assert not message(lf.glm("y ~ x", data, "quasipoisson"), "totals")


@pytest.mark.filterwarnings("ignore:'.*whole numbers")
def test_amounts_that_are_not_counts_get_errors_that_do_not_depend_on_their_units():
    fit, cents = (lf.glm(f"I(amount * {k}) ~ x", DATA, "poisson") for k in (1, 100))
    np.testing.assert_allclose(fit.se, cents.se)
    np.testing.assert_allclose(fit.se, lf.glm("amount ~ x", DATA, "quasipoisson").robust().se)
    assert np.isnan(fit.aic)
    with pytest.raises(lf.DataError, match="no posterior"):
        lf.bayes("amount ~ x", DATA, "poisson")


def test_a_rate_with_its_exposure_as_weights_is_a_count():
    rate = lf.glm("I(count / years) ~ x", DATA, "poisson", weights="years")
    np.testing.assert_allclose(rate.se, lf.glm("count ~ x", DATA, "poisson", exposure="years").se)
