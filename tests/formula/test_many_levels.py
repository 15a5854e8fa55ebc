"""A few new rows are predicted without reading every category. The data are simulated."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.frames import Frame
from linkfit.frames.columns import KnownLevels, match_levels

LEVELS = 2500


def rows(labels):
    rng = np.random.default_rng(0)
    codes, x = np.arange(4 * LEVELS) % LEVELS, rng.normal(size=4 * LEVELS)
    y = x + np.sin(codes) + rng.normal(size=len(x))
    return pd.DataFrame({"y": y, "x": x, "g": pd.Categorical.from_codes(codes, labels)})


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x + (1 | g)", "y ~ x | g"])
@pytest.mark.parametrize("spell", [int, "level {}".format], ids=["numbers", "text"])
def test_a_few_rows_are_predicted_as_among_all(formula, spell):
    data = rows([spell(k) for k in range(LEVELS, 0, -1)])
    fit, places = lf.lm(formula, data), [2400, 0, 17, 17, 5]
    few = data.iloc[places].copy()
    few.iloc[-1, 2] = np.nan
    expected = np.append(np.asarray(fit.predict(data))[places[:-1]], np.nan)
    assert len(Frame.of_new(few).factor("g").levels) == 3
    assert_allclose(fit.predict(few), expected)
    assert np.isnan(fit.predict(few.iloc[-1:])).all()
    if spell is not int:
        known = pl.Enum(data.g.cat.categories.tolist())
        labels = pl.Series([*few.g.iloc[:-1], None], dtype=known)
        assert_allclose(fit.predict(pl.DataFrame({"x": few.x.to_numpy(), "g": labels})), expected)


def test_an_unseen_category_is_still_refused():
    data = rows([f"level {k}" for k in range(LEVELS)])
    fit = lf.lm("y ~ x + g", data[data.g != "level 9"])
    with pytest.raises(lf.DataError, match="'level 9' in row 9"):
        fit.predict(data.iloc[8:10])


def test_ordered_numbers_keep_the_order_that_comparisons_check():
    data = rows(range(LEVELS, 0, -1))
    few = data.assign(g=data.g.cat.as_ordered()).iloc[:1]
    assert len(Frame.of_new(few).factor("g").levels) == LEVELS


def test_a_pickle_leaves_out_the_hash_table():
    levels = KnownLevels(("a", "b"))
    before = pickle.dumps(levels)
    assert match_levels(["b", "c"], levels) == [1, -1]
    assert pickle.dumps(levels) == before and pickle.loads(before) == levels
