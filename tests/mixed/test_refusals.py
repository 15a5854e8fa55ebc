"""Mixed models that make no sense, or that the data cannot give, are refused with the reason."""

import numpy as np
import pandas as pd
import pytest
from grouped import grouped

import linkfit as lf


def awkward():
    data = grouped()
    return data.assign(
        row=data.index,
        one=1,
        zero=0.0,
        twice=2 * data.x,
        by_group=np.sin(data.g),
        decided=data.g % 2 == 0,
        half=data["count"] / 2,
    )


def lm(formula, **options):
    return lambda data: lf.lm(formula, data, **options)


def glm(formula, family, **options):
    return lambda data: lf.glm(formula, data, family, **options)


class NoLikelihood(lf.Family):
    name, default_link, support = "own", "log", lf.Support(0, np.inf, closed=False)

    def variance(self, mu):
        return mu**2

    def unit_deviance(self, y, mu):
        return 2 * (y / mu - 1 - np.log(y / mu))


COUNTS = "count ~ x + (1 | g)"
REFUSED = [
    (lm("y ~ x + (1 | one)"), "'one'.*one level"),
    (lm("y ~ x + (1 | row)"), "'row' has a level for each"),
    (glm("event ~ x + (1 | row)", "binomial"), "'row' has a level for each"),
    (lm("y ~ x + (zero | g)"), "'zero' by 'g' cannot be estimated"),
    (lm("y ~ x + (x + twice | g)"), "'twice' by 'g' cannot be estimated"),
    (lm("y ~ x + C(g) + (1 | g)"), "already give each level of 'g'"),
    (lm("by_group ~ x + (1 | g)"), "next to no residual"),
    (lm("twice ~ x + (1 | g)"), "fit the response exactly"),
    (lm("y ~ x + (1 | g)", sampling_weights="w"), r"robust\(cluster='g'\)"),
    (lambda d: lf.lm("y ~ x + (1 | g)", d, sigma=np.eye(len(d))), "sigma"),
    (glm(COUNTS, "quasipoisson"), "no likelihood.*negbin"),
    (glm("event ~ x + (1 | g)", "quasibinomial"), "no likelihood.*each row"),
    (glm("amount ~ x + (1 | g)", NoLikelihood()), "saturated_loglik"),
    (glm("half ~ x + (1 | g)", "poisson"), "'half' is not all whole"),
    (glm(COUNTS, "poisson", method="firth"), "[Ff]irth"),
    (glm(COUNTS, "poisson", ridge=1), "penalty"),
    (glm(COUNTS, "poisson", reml=True), "for linear models"),
    (glm("count ~ x + (x | g)", "poisson", quadrature=5), "one scalar random effect"),
    *((glm(COUNTS, "poisson", quadrature=k), "number of points") for k in (0, 1001, 2.5, True)),
    (lambda d: lf.multinomial("grade ~ x + (1 | g)", d), "random"),
    (lambda d: lf.path("y ~ x + z + (1 | g)", d), "random"),
    (lambda d: lf.bayes("y ~ x + (1 | g)", d), "random"),
    (lambda d: lf.lm("y ~ x", d).components(), "needs random effects"),
    (lambda d: lf.lm("y ~ x + (0 + x | g)", d).icc(), "needs a random intercept"),
    (lambda d: lf.hurdle(COUNTS, d).icc(), "residual variance"),
    (lambda d: lf.lm("y ~ x + (1 | g)", d).predict(d[["x"]]), "no column 'g'.*random='average'"),
    (lambda d: lf.lm("y ~ x + (1 | g)", d).predict(d.assign(g=99)), "'99'.*unseen='average'"),
    (lambda d: lf.lm("y ~ x + (1 | g)", d).effects(random="fitted"), "no population"),
    (
        lambda d: lf.compare(*(lf.lm(f"y ~ x + {t}", d) for t in ("(1 | h)", "(x | g)"))),
        "not nested",
    ),
]


@pytest.mark.parametrize(("call", "words"), REFUSED, ids=[words for _, words in REFUSED])
def test_refused(call, words):
    with pytest.raises((lf.DataError, lf.FormulaError), match=words):
        call(awkward())


def test_an_unknown_grouping():
    with pytest.raises(KeyError, match=r"no grouping 'G'.*mean 'g'.*from 'g', 'h'"):
        lf.lm("y ~ x + (1 | g) + (1 | h)", grouped()).random["G"]
    with pytest.raises(KeyError, match=r"no random effects.*\(1 \| g\)"):
        lf.lm("y ~ x", grouped()).random["g"]


def test_groups_that_decide_the_response():
    with pytest.raises(lf.SeparationError, match="each level of 'g'"):
        lf.glm("decided ~ x + (1 | g)", awkward(), "binomial")


def test_complete_separation_by_the_fixed_terms():
    with pytest.raises(lf.SeparationError, match="separate the response completely"):
        lf.glm("I(x > 0) ~ x + (1 | g)", awkward(), "binomial")


def test_a_mode_on_the_edge_of_the_links_range():
    data = grouped().assign(event=lambda d: d.event | (d.g < 8))
    with pytest.raises(lf.ConvergenceError, match=r"edge of the family's range.*logit"):
        lf.glm("event ~ 1 + (1 | g)", data, "binomial", "log", quadrature=1)


def test_groupings_that_cross_too_freely():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": np.arange(200_000) // 10, "b": rng.integers(15_000, size=200_000)})
    with pytest.raises(lf.DataError, match=r"'a', 'b' cross too freely.*limit is 12,000"):
        lf.lm("y ~ 1 + (1 | a) + (1 | b)", data.assign(y=rng.normal(size=200_000)))


def test_too_many_effects_times_coefficients():
    rows = np.arange(300_000)
    data = pd.DataFrame({"g": rows // 2, "f": rows % 2000, "y": np.sin(rows)})
    with pytest.raises(lf.DataError, match="150,000 random effects and 2,000 coefficients"):
        lf.lm("y ~ C(f) + (1 | g)", data)
