"""Tests between few groups hold their size."""

import numpy as np
import pandas as pd
import pytest
from grouped import grouped
from numpy.testing import assert_allclose

import linkfit as lf


def with_slopes(seed, groups, deviation):
    """`between` has no effect."""
    rng, g = np.random.default_rng(seed), np.arange(10 * groups) // 10
    between, level, slope = rng.normal(size=(3, groups))[:, g]
    x, noise = rng.normal(size=(2, len(g)))
    y = deviation * (level + slope * x / 2) + noise
    return pd.DataFrame({"g": g, "between": between, "x": x, "y": y})


def test_beside_correlated_slopes():
    """On Satterthwaite's df alone, about 17% are rejected."""
    fits = (lf.lm("y ~ between + x + (x | g)", with_slopes(seed, 5, 2)) for seed in range(120))
    assert 0.02 <= np.mean([fit.table().p["between"] < 0.05 for fit in fits]) <= 0.09


def test_every_way_to_the_same_test_has_the_same_df(tmp_path):
    fit = lf.lm("y ~ between + x + (x | g)", with_slopes(0, 6, 5))
    row = fit.table().loc["between"]
    assert row.df < 3
    assert_allclose([fit.test("between").p, fit.drop1().p["between"]], row.p)
    assert_allclose(fit.effects("between").lower, row.lower, rtol=1e-6)
    fit.save(tmp_path / "fit.json")
    assert_allclose(lf.load(tmp_path / "fit.json").table(), fit.table())


def test_enough_groups_keep_satterthwaites_df():
    fit = lf.lm("y ~ between + x + (x | g)", with_slopes(0, 30, 5))
    assert fit.table().df["between"] == pytest.approx(28, rel=0.01)


def test_fifteen_groups_are_few_for_a_z_test_between_them():
    data = with_slopes(0, 15, 2).assign(y=lambda d: d.y > 0)
    df = lf.glm("y ~ between + x + (1 | g)", data, "binomial").table().df
    assert df["between"] < 13
    assert df["x"] == np.inf


def test_a_variance_has_only_the_groups_in_which_its_column_is_not_zero():
    data = grouped(groups=16).assign(arm=lambda d: d.g % 2, other=lambda d: 1 - d.g % 2)
    both = lf.glm("count ~ arm + (0 + arm + other || g)", data, "poisson")
    alone = lf.glm("count ~ 1 + (1 | g)", data[data.arm == 0], "poisson", quadrature=1)
    assert both.table().df.iloc[0] == pytest.approx(alone.table().df.iloc[0], rel=1e-3)
