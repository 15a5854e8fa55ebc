"""Two wide factors take shortcuts that change no result. The data are simulated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.solve import factorize, problem

pytestmark = pytest.mark.filterwarnings("ignore::linkfit.LinkfitWarning")


def rows(n=6000, levels=100):
    rng = np.random.default_rng(0)
    a, b, few = rng.integers(levels + 20, size=n), rng.integers(levels, size=n), np.arange(n) % 3
    x, w = rng.normal(5, 1, n), rng.uniform(0.5, 2, n)
    mean = np.exp(0.3 * x + 0.3 * np.sin(a) + 0.3 * np.cos(b) - 1)
    data = pd.DataFrame({"a": a, "b": b, "few": few, "half": b % 50 + 50 * (a % 2)})
    data["link"] = link = np.where((a % 2 == 1) & (b % 2 == 0), b + 1, b)
    data = data.astype("category").assign(x=x, w=w, twice=2 * x, count=rng.poisson(mean))
    return data.assign(
        amount=rng.gamma(3, mean),
        event=rng.random(n) < mean / 4,
        lacking=data["count"].where((a != 7) & (b != 0), 0),
        bridged=data["count"].where(a % 2 == link % 2, 0),
        gappy=data.x.mask(a % 11 == 3),
    )


@pytest.fixture
def shortcuts(monkeypatch):
    """Take the shortcuts at a size that is quick, and list the dense matrices factorised."""
    monkeypatch.setattr(problem, "_WIDE_LEVELS", 50)
    monkeypatch.setattr(problem, "_ABSORBED_FIT", 0)
    monkeypatch.setattr(factorize, "_PANEL", 16)
    monkeypatch.setattr(factorize, "_SPARSE_SHARE", 1)
    wide, invert = [], factorize._inverse_root

    def counting(matrix):
        wide.extend([len(matrix)] * (len(matrix) > 50))
        return invert(matrix)

    monkeypatch.setattr(factorize, "_inverse_root", counting)
    return wide


@pytest.mark.parametrize(
    ("formula", "options", "is_healthy"),
    [
        ("amount ~ x + a + b", {"family": "gaussian"}, True),
        ("count ~ x + a + b", {}, True),
        ("count ~ b + gappy + few + a + offset(log(w))", {"weights": "w"}, True),
        ("count ~ 0 + a + b + x", {}, True),
        ("amount ~ x + a + b", {"family": "gamma", "link": "log"}, True),
        ("event ~ x + a + b", {"family": "binomial", "link": "probit"}, True),
        ("lacking ~ x + a + b", {}, False),  # One of its separated levels is a base level.
        ("bridged ~ x + a + link", {}, False),  # Only zeros join two sets of levels.
        ("count ~ x + twice + a + b", {}, False),
        ("count ~ x + a + half", {}, False),  # The factors fall into two unconnected sets.
        ("count ~ x + a + b", {"ridge": 0.1}, False),
    ],
)
def test_shortcuts_change_no_result(formula, options, is_healthy, request):
    data, options = rows(), {"family": "poisson"} | options
    plain = lf.glm(formula, data, **options)
    factorised = request.getfixturevalue("shortcuts")
    quick = lf.glm(formula, data, **options)
    assert len(factorised) == 1 or not is_healthy
    assert_allclose(quick.coef, plain.coef, 1e-7, 1e-9)
    assert_allclose(quick.predict(), plain.predict(), 1e-7)
    if "ridge" not in options:
        assert_allclose(quick.vcov, plain.vcov, 1e-6, 1e-10)
        assert quick.df_resid == plain.df_resid
