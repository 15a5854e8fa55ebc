"""Values, term order and coding against R's model.matrix; names against formulaic."""

import json
from pathlib import Path

import formulaic
import numpy as np
import pandas as pd
import pytest
from formula.matrices import dense, learn, loaded, matrix, saved
from numpy.testing import assert_allclose, assert_array_equal

from linkfit.frames import Frame

R = json.loads(Path(__file__).with_name("matrices.json").read_text())
TRAIN, NEW = pd.DataFrame(R["train"]), pd.DataFrame(R["new"]).drop(columns="y")
every_case = pytest.mark.parametrize("case", R["cases"], ids=lambda case: case["formula"])


@every_case
def test_matrix_is_rs_on_training_rows_and_beyond_their_range(case):
    encoder = learn(case["formula"], TRAIN)
    assert_allclose(dense(encoder, TRAIN)[:8], case["train"], rtol=1e-10, atol=1e-12)
    assert_allclose(dense(encoder, NEW), case["new"], rtol=1e-10, atol=1e-12)
    owners = [i + 1 for i, term in enumerate(encoder.terms) for _ in term.columns]
    assert [0] * encoder.intercept + owners == case["assign"]
    offset = encoder.encode(Frame.of(NEW)).offset
    assert_allclose([] if offset is None else offset, case["offset"], rtol=1e-10)


@every_case
def test_a_record_encodes_bit_for_bit_the_same(case):
    encoder = learn(case["formula"], TRAIN)
    reloaded = loaded(saved(encoder))
    assert_array_equal(dense(reloaded, NEW), dense(encoder, NEW))
    for attribute in ("names", "terms", "levels", "variables", "constant"):
        assert getattr(reloaded, attribute) == getattr(encoder, attribute)


@every_case
def test_frequencies_are_repeated_rows_and_unused_rows_are_deleted(case):
    freq = np.arange(len(TRAIN)) % 3 + 1
    used = np.arange(len(TRAIN)) != TRAIN.x.argmax()
    weighted = learn(case["formula"], TRAIN, used=used, freq=freq.astype(float))
    repeated = learn(case["formula"], TRAIN.loc[TRAIN.index.repeat(freq * used)])
    assert_allclose(dense(weighted, NEW), dense(repeated, NEW), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    "right",
    [
        "x * a",
        "a * b",
        "0 + a + b",
        "a / x - 1",
        "np.log(x) + I(x ** 2):b",
        "poly(x, 2) + bs(z, df=4)",
    ],
)
def test_names_are_formulaics(right):
    assert learn(f"y ~ {right}", TRAIN).names == list(formulaic.model_matrix(right, TRAIN).columns)


def test_polynomials_stay_orthonormal_far_from_zero():
    columns = matrix("y ~ poly(x, 10) - 1", {"y": 0, "x": 1e8 + np.arange(50.0)})
    assert_allclose(columns.T @ columns, np.eye(10), atol=1e-12)


@pytest.mark.parametrize("basis", ["bs(x, df=7)", "ns(x, df=5)"])
def test_knots_tied_with_the_boundary_leave_full_rank(basis):
    x = np.r_[np.zeros(20), np.linspace(1, 9, 20), np.full(15, 10)]
    columns = matrix(f"y ~ {basis}", {"y": 0, "x": x})
    assert np.linalg.matrix_rank(columns) == columns.shape[1]
