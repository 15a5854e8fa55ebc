"""What every score accepts, and what it refuses."""

from dataclasses import astuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from linkfit import DataError, glm, metrics

SCORES = [getattr(metrics, name) for name in metrics.__all__ if name.islower()]
OF_RATES = [metrics.gini, metrics.lift, metrics.lorenz_curve]
OF_PROBABILITIES = [metrics.brier, metrics.log_loss, metrics.calibration]
OF_CLASSES = [score for score in SCORES if score not in OF_RATES]

Y = np.array([0, 1, 0, 1, 1, 0])
P = np.array([0.1, 0.4, 0.4, 0.8, 0.3, 0.6])
WORDS = np.where(Y, "yes", "no")
STATUS = np.where(Y, "case", "control")


def assert_same(got, want):
    if isinstance(got, metrics.Confusion):
        got, want = astuple(got), astuple(want)
    assert_allclose(got, want, rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("score", SCORES)
def test_weights_count_rows_in_any_order(score):
    rng = np.random.default_rng(0)
    p = rng.uniform(0.05, 0.95, 200).round(2)
    y, counts = rng.random(200) < p, rng.integers(0, 4, 200)
    rows = rng.permutation(np.repeat(np.arange(200), counts))
    assert_same(score(y, p, weights=counts), score(y[rows], p[rows]))


@pytest.mark.parametrize("score", OF_CLASSES)
def test_shares_with_their_trials_score_like_single_rows(score):
    events, trials, p = np.array([0, 1, 15, 3]), np.array([4, 49, 22, 3]), [0.1, 0.2, 0.6, 0.7]
    y = np.concatenate([np.arange(n) < k for k, n in zip(events, trials, strict=True)])
    assert_same(score(events / trials, p, weights=trials), score(y, np.repeat(p, trials)))


@pytest.mark.parametrize(
    "y",
    [
        Y.tolist(),
        Y.astype(bool),
        Y.astype(object),
        Y[:, None],
        WORDS,
        tuple(np.char.title(WORDS)),
        pd.Series(Y, index=list("fedcba"), dtype="Int8"),
        pd.Series(Y == 1, dtype="boolean"),
        pd.Series(WORDS, dtype="string"),
        pd.DataFrame({"y": WORDS}),
        pd.Categorical(STATUS, categories=["control", "case"]),
        pd.Series(pd.Categorical(STATUS, categories=["unused", "control", "case"])),
        pl.Series(Y == 1),
        pl.Series(WORDS),
        pl.Series(WORDS, dtype=pl.Categorical),
        pl.Series(STATUS, dtype=pl.Enum(["control", "case"])),
        pa.chunked_array([WORDS]),
    ],
    ids=lambda y: type(y).__name__,
)
def test_outcomes_of_any_kind(y):
    assert metrics.auc(y, pl.Series(P), pd.Series([1] * 6)) == pytest.approx(5.5 / 9)


@pytest.mark.parametrize(
    "y",
    [
        np.where(Y, "Y", "N"),
        np.where(Y, "yes ", " No"),
        np.where(Y, "TRUE", "FALSE"),
        pd.Categorical(Y, categories=[1, 0]),
        pd.Categorical(Y * 1.0, categories=[1.0, 0.0]),
        pd.Categorical(Y == 1, categories=[True, False]),
        pd.Categorical(9 - Y, categories=[9, 8]),
        pd.Categorical(STATUS, categories=["control", "case"]),
    ],
)
def test_scores_and_fitters_take_the_same_label_for_the_event(y):
    assert metrics.auc(y, P) == metrics.auc(Y, P)
    fits = (glm("y ~ p", {"y": outcome, "p": P}, "binomial") for outcome in (y, Y))
    assert_allclose(*(fit.coef for fit in fits))


def test_event_names_the_label():
    for y, event in [(STATUS, "case"), (pd.Categorical(STATUS), "case"), (Y + 1, 2), (1 - Y, 0)]:
        assert metrics.auc(y, P, event=event) == metrics.auc(Y, P)


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [0, 1, np.nan, 1, 1, 0]}, "y is missing in 1 row, at position 2"),
        ({"y": ["no", "yes", np.nan, None, "no", "no"]}, "y is missing in 2 rows"),
        ({"y": pl.Series([True, None] * 3)}, "y is missing"),
        ({"y": STATUS}, "Say which is the event"),
        ({"y": STATUS, "event": "Case"}, "Did you mean 'case'"),
        ({"y": list("abcabc")}, "3 labels"),
        ({"y": [[0], [1, 1]]}, "y must hold numbers or labels"),
        ({"y": "outcome"}, "y must be one column"),
        ({"y": [], "p": []}, "no rows"),
        ({"p": P[:5]}, "y has 6 rows but p has 5"),
        ({"p": np.ma.masked_greater(P, 0.7)}, "p is missing"),
        ({"p": [np.inf, *P[1:]]}, "p is infinite"),
        ({"p": np.column_stack([1 - P, P])}, "pass the event's"),
        ({"p": WORDS}, "p must hold numbers"),
        ({"p": P + 1j}, "p must hold numbers"),
        ({"weights": [1, 1, -1, 1, 1, 1]}, "weights is negative"),
        ({"weights": [0] * 6}, "All weights are zero"),
        ({"weights": [1]}, "weights has 1"),
    ],
)
def test_bad_columns_are_refused(score, change, message):
    with pytest.raises(DataError, match=message):
        score(**{"y": Y, "p": P, **change})


@pytest.mark.parametrize("score", OF_CLASSES)
def test_outcomes_that_are_not_binary_are_refused(score):
    for y, p in [(P, Y), (Y + 1, P), (2 * Y - 1, P)]:
        with pytest.raises(DataError, match="neither 0 nor 1"):
            score(y, p, weights=[2] * 6)


@pytest.mark.parametrize("score", [s for s in OF_CLASSES if s not in OF_PROBABILITIES])
def test_one_class_is_refused(score):
    with pytest.raises(DataError, match="no events"):
        score([0] * 6, P)
    with pytest.raises(DataError, match="no non-events"):
        score(Y, P, weights=Y)


@pytest.mark.parametrize("score", [*OF_PROBABILITIES, metrics.confusion])
def test_probabilities_must_lie_in_the_unit_interval(score):
    with pytest.raises(DataError, match=r"outside \[0, 1\]"):
        score(Y, 100 * P)


@pytest.mark.parametrize(
    ("score", "change", "message"),
    [
        (metrics.auc_interval, {"level": 95}, "level must be"),
        (metrics.auc_interval, {"y": [1, 0, 0, 0, 0, 0]}, "two events"),
        (metrics.calibration, {"bins": 0}, "bins must be"),
        (metrics.lift, {"bins": 2.5}, "bins must be"),
        (metrics.confusion, {"threshold": np.nan}, "threshold must be"),
        (metrics.confusion, {"prevalence": 1}, "prevalence must be"),
        (metrics.best_threshold, {"cost": -1}, "cost must be"),
        (metrics.gini, {"exposure": Y}, "exposure is zero"),
        (metrics.gini, {"y": -Y}, "y is negative"),
        (metrics.gini, {"y": [1] * 6}, "same rate"),
        (metrics.lift, {"y": [0] * 6}, "y is zero"),
    ],
)
def test_bad_settings_are_refused(score, change, message):
    with pytest.raises(DataError, match=message):
        score(**{"y": Y, "p": P, **change})
