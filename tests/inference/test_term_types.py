"""Tests of whole terms, against refits. The parity cases compare them with car."""

import numpy as np
import pytest
from every_fit import GRADES, rows
from numpy.testing import assert_allclose

import linkfit as lf

FITTERS = {
    "lm": lambda terms, d: lf.lm(f"amount ~ {terms}", d, weights="years"),
    "gls": lambda terms, d: lf.lm(f"amount ~ {terms}", d, sigma=np.eye(len(d)) + 0.1),
    "poisson": lambda terms, d: lf.glm(f"count ~ {terms}", d, "poisson", exposure="years"),
    "summed": lambda terms, d: lf.glm(f"cost ~ {terms}", d, lf.Tweedie(1.5), exposure="years"),
    "negbin": lambda terms, d: lf.glm(f"spread ~ {terms}", d, "negbin"),
    "firth": lambda terms, d: lf.glm(f"ill ~ {terms}", d, "binomial", event="case", method="firth"),
    "multinomial": lambda terms, d: lf.multinomial(f"grade ~ {terms}", d),
    "ordinal": lambda terms, d: lf.ordinal(f"grade ~ {terms}", d, order=GRADES),
    "zeroinfl": lambda terms, d: lf.zeroinfl(f"zeros ~ {terms} | x", d, "negbin"),
    "beta": lambda terms, d: lf.beta(f"I(amount / 80) ~ {terms} | z", d),
    "robust": lambda terms, d: lf.glm(f"count ~ {terms}", d, "poisson").robust(cluster="site"),
    "survey": lambda terms, d: lf.lm(f"amount ~ {terms}", d, sampling_weights="years"),
}
SUMS = {"g": 'C(g, "sum")', "h": 'C(h, "sum")'}
OTHERS = {"g": 'C(g, ref="south")', "h": 'C(h, "helmert")'}
AS_GIVEN = {"g": "g", "h": "h"}


def data():
    return rows().assign(h=np.array(list("abc"))[rows().times - 1])


def type_3_agrees(fitter, terms, frame):
    found, *others = (fitter(terms.format(**c), frame).anova(3) for c in (AS_GIVEN, SUMS, OTHERS))
    for other in others:
        assert_allclose(found, other, 1e-5, 1e-8)
    return found


@pytest.mark.parametrize("name", FITTERS)
def test_type_3_does_not_depend_on_the_contrasts(name):
    assert type_3_agrees(FITTERS[name], "{g} * {h} + {g} * holed", data())["p"].notna().all()


@pytest.mark.parametrize("name", ["lm", "poisson"])
@pytest.mark.parametrize(
    "terms",
    [
        "0 + {g} * {h}",
        "0 + x + {g} + {h}",
        "{g} / {h}",
        "ns(z, 2) * {g} * {h}",
        "{g} + {g}:x + {g}:x:{h}",
    ],
)
def test_type_3_of_any_formula(name, terms):
    type_3_agrees(FITTERS[name], terms, data())


@pytest.mark.filterwarnings("ignore:.*aliased")
@pytest.mark.parametrize("name", ["lm", "poisson"])
def test_type_3_tests_what_empty_cells_leave_estimable(name):
    found = type_3_agrees(FITTERS[name], "{g} * {h}", data().query("g != 'south' or h != 'b'"))
    assert found["df"].tolist() == [1, 1, 3]
    with pytest.warns(lf.LinkfitWarning, match="empty cells"):
        FITTERS[name](
            "g / C(k)", data().query("g == 'north' or k > 0").query("g != 'south' or k > 1")
        ).anova(3)


def test_type_3_with_slopes_for_each_cut():
    def fitter(terms, frame, every=True):
        return lf.ordinal(
            f"grade ~ x + {terms}",
            frame,
            order=GRADES,
            nonparallel=["g", "h", "g:h"][: 3 if every else 1],
        )

    assert type_3_agrees(fitter, "{g} * {h}", data())["df"].tolist() == [1, 4, 4, 8]
    with pytest.raises(lf.DataError, match="all parallel"):
        fitter("g * h", data(), every=False).anova(3)


@pytest.mark.parametrize("name", [name for name in FITTERS if name not in ("zeroinfl", "beta")])
def test_type_2_is_type_1_with_the_term_last_but_for_its_interactions(name):
    found = FITTERS[name]("g * h", data()).anova(2).iloc[:3]
    first, second = (FITTERS[name](terms, data()).anova() for terms in ("h * g", "g * h"))
    assert_allclose(found, [first.iloc[1], second.iloc[1], second.iloc[2]], 1e-5, 1e-8)


def test_type_2_keeps_the_other_part_whole():
    small, big, whole = (FITTERS["beta"](terms, data()) for terms in ("h", "g + h", "g * h"))
    assert_allclose(whole.anova(2).loc[("mean", "g"), "p"], lf.compare(small, big).p, 1e-6)


@pytest.mark.parametrize("kind", [0, 4, "II", 2.0, True, None])
def test_an_unknown_type(kind):
    with pytest.raises(lf.DataError, match="1, 2 and 3"):
        lf.lm("x ~ g", rows()).anova(kind)


def test_a_label_stands_for_its_terms_coefficients():
    fit = lf.lm("amount ~ ns(z, 2) + g * x", rows())
    spelt = fit.test("ns(z, 2)[1], ns(z, 2)[2], g[T.south]:x, g[T.東京]:x")
    assert fit.test("ns(z, 2), g:x") == fit.test(["ns(z,2) = 0", "x:g"]) == spelt
    with pytest.raises(lf.DataError, match=r"whole term.*g\[T.south\]"):
        fit.test("g = 1")
    assert lf.multinomial("grade ~ x + g", rows()).test("x").df == 2
    parts = lf.hurdle("zeros ~ g | g + x", rows())
    assert [parts.test(label).df for label in ("g", "count:g", "zero: g")] == [4, 2, 2]


@pytest.mark.parametrize("name", [name for name in FITTERS if name != "gls"])
def test_a_robust_comparison_is_the_wald_test_of_the_extra_terms(name):
    small, big = (FITTERS[name](terms, data()) for terms in ("scale(z)", "g + z + I(z^2) + far:x"))
    big = big if name in ("robust", "survey") else big.robust()
    own = {"zeroinfl": "count:", "beta": "mean:"}.get(name, "")
    expected = big.test([own + term for term in ("g", "I(z^2)", "far:x")])
    found = lf.compare(small, big)
    assert (found.name, found.df) == (expected.name, expected.df)
    assert_allclose(found.statistic, expected.statistic, 1e-7)


def test_a_robust_comparison_of_equal_slopes_and_of_an_offset():
    big = lf.glm("count ~ x + z + log(years)", rows(), "poisson").robust()
    small = lf.glm("count ~ I(x + z)", rows(), "poisson", exposure="years")
    assert_allclose(lf.compare(small, big).p, big.test("x = z, log(years) = 1").p)


def test_a_robust_comparison_of_parallel_slopes():
    small = lf.ordinal("grade ~ x", rows(), order=GRADES)
    big = lf.ordinal("grade ~ x + z", rows(), order=GRADES, nonparallel=["x"]).robust()
    assert_allclose(lf.compare(small, big).p, big.test("low|mid:x = mid|high:x, z").p)


@pytest.mark.filterwarnings("ignore::linkfit.LinkfitWarning")
def test_a_robust_comparison_beside_aliased_diverging_and_many_columns():
    small, big = (
        lf.glm(f"never_south ~ g + {x}", rows(), "binomial") for x in ("x", "x + twice + z")
    )
    assert_allclose(lf.compare(small, big.robust()).p, big.robust().test("z").p)
    small, big = (lf.lm(f"amount ~ site + {x}", rows(6000)) for x in ("x", "x + z"))
    clustered = big.robust(cluster="site")
    assert_allclose(lf.compare(small, clustered).p, clustered.test("z").p)
    found = lf.compare(lf.lm("amount ~ x + z", rows(6000)), big.robust())
    assert_allclose(found.statistic, big.robust().test("site").statistic)


def test_comparisons_that_are_no_wald_test():
    poisson, negbin = (lf.glm("spread ~ x", rows(), family) for family in ("poisson", "negbin"))
    with pytest.raises(lf.DataError, match="theta"):
        lf.compare(poisson, negbin.robust())
    with pytest.raises(lf.DataError, match="on the second"):
        lf.compare(poisson.robust(), lf.glm("spread ~ x + z", rows(), "poisson"))
