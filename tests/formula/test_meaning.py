"""Each function and operator means what R's does, missing values included, or is refused."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from formula.matrices import dense, learn, loaded, matrix, saved
from numpy.testing import assert_allclose, assert_array_equal

import linkfit as lf

R = json.loads(Path(__file__).with_name("values.json").read_text())
RNG = np.random.default_rng(0)
SURVEY = pd.DataFrame({"y": RNG.normal(size=60), "age": RNG.normal(size=60)}).assign(
    smoker=np.arange(60) % 2 == 0,
    packs=lambda d: pd.Series(RNG.gamma(2, size=60)).where(d.smoker & (d.index != 4)),
    dose=np.resize([0, 1, 2, 20], 60),
)


@pytest.mark.parametrize("expression", R["values"])
def test_values_and_gaps_are_rs(expression):
    found = matrix(f"y ~ 0 + I(1 * ({expression}))", {"y": 0, **R["rows"]})
    assert_allclose(found[:, 0], np.array(R["values"][expression], float), rtol=1e-13)


def test_numpys_round_stays_numpys():
    v = np.array(R["rows"]["v"])
    assert_array_equal(matrix("y ~ 0 + np.round(v, 1)", {"y": 0, "v": v})[:, 0], np.round(v, 1))


def test_a_choice_between_tests_is_a_factor():
    assert learn("y ~ 0 + ifelse(smoker, age > 0, FALSE)", SURVEY).variables["age"] == "number"
    assert matrix("y ~ 0 + ifelse(smoker, age > 0, FALSE)", SURVEY).shape[1] == 2


@pytest.mark.parametrize("formula", ["y ~ age + {}", "y ~ ns({}, 2)", "{} ~ age", "y ~ offset({})"])
def test_a_gap_in_the_branch_not_taken_costs_no_row(formula, tmp_path):
    found = lf.lm(formula.format("ifelse(smoker, packs, 0)"), SURVEY)
    filled = SURVEY.assign(use=SURVEY.packs.where(SURVEY.smoker, 0))
    expected = lf.lm(formula.format("use"), filled)
    assert (found.nobs, found.n_missing) == (59, 1)
    assert_allclose(found.coef, expected.coef)
    assert_allclose(found.predict(), expected.predict())
    found.save(tmp_path / "model.json")
    loaded = lf.load(tmp_path / "model.json")
    assert_allclose(loaded.predict(SURVEY), expected.predict(filled))
    assert_allclose(loaded.score(SURVEY), expected.score(filled))


def test_effects_ask_for_the_gaps_to_be_filled(tmp_path):
    fit = lf.lm("y ~ age + ifelse(smoker, packs, 0)", SURVEY)
    for call in (fit.effects, lambda: fit.means("smoker"), lambda: fit.plot("effect", data=SURVEY)):
        with pytest.raises(lf.DataError, match="'packs' is missing in row 1"):
            call()
    fit.report(tmp_path / "report.html")
    assert "need every variable" in (tmp_path / "report.html").read_text()


def test_gaps_that_hang_on_a_remembered_call_are_refused_unless_the_row_is_out_anyway():
    with pytest.raises(lf.DataError, match=r"row 1.*'mean\(age\)' must know"):
        lf.lm("y ~ ifelse(age > mean(age), packs, 0)", SURVEY)
    assert lf.lm("y ~ ifelse(age > mean(age), packs, 0) + packs", SURVEY).nobs == 29


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ as.numeric(factor(dose))", "position"),
        ("as.numeric(C(dose)) ~ age", "position"),
        ("y ~ ifelse(smoker, (factor(dose)), 0)", "position"),
        ("y ~ poly(I(as.factor(dose)), 2)", "position"),
        ("y ~ I(ordered(dose) > 1)", "position"),
        ("y ~ as.numeric(kind)", "positions"),
        ("y ~ ifelse(smoker, kind, 0)", "positions"),
        ("y ~ I(kind > 1)", "whose order"),
        ("y ~ I(relevel(factor(dose), '2'))", "would be lost"),
        ("y ~ relevel(factor(dose), 2)", "as a position"),
        ("y ~ C(dose, contr.treatment(2))", "counts levels"),
        ("y ~ C(dose, contr.treatment(base = 2))", "counts levels"),
        ("y ~ age * ordered(dose)", "polynomial"),
        ("y ~ age - offset(dose)", "sign inside"),
    ],
)
def test_what_r_reads_otherwise_is_refused(formula, message):
    data = SURVEY.assign(kind=pd.Categorical(SURVEY.dose, [20, 2, 1, 0], ordered=True))
    with pytest.raises(lf.LinkfitError, match=message):
        lf.lm(formula, data)


@pytest.mark.parametrize(
    ("term", "base"),
    [("relevel(factor(dose), '2')", 2), ("relevel(factor(dose), 20)", 20), ("C(dose, ref=2)", 2)],
)
def test_a_reference_that_cannot_be_a_position_is_a_level(term, base):
    assert learn(f"y ~ {term}", SURVEY).base == {"dose": base}


def test_a_saved_formula_that_is_now_refused_computes_what_it_did():
    record = saved(learn("y ~ 0 + as.numeric(dose)", SURVEY))
    encoder = loaded(record.replace("(dose)", "(factor(dose))"))
    assert_array_equal(dense(encoder, SURVEY)[:, 0], SURVEY.dose)
