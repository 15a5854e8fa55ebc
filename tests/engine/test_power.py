import numpy as np
import pytest
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.solve.problem import Problem


def test_a_tweedie_power_that_rises_to_two_is_found_in_few_passes(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    data = {"x": x, "y": rng.lognormal(0.5 * x, 0.7)}
    calls, evaluate = [], Problem.evaluate
    monkeypatch.setattr(Problem, "evaluate", lambda *a, **k: calls.append(1) or evaluate(*a, **k))
    with pytest.warns(lf.LinkfitWarning, match="power 2"):
        fit = lf.glm("y ~ x", data, "tweedie")
    assert 0 < len(calls) < 50
    assert fit.power == 2
    assert_allclose(fit.coef, lf.glm("y ~ x", data, "gamma", "log").coef, rtol=1e-7)
