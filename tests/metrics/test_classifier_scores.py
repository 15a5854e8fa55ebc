"""Scores of a binary outcome, against scikit-learn, R and brute force."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from parity.datasets import load
from sklearn import metrics as sk

from linkfit import LinkfitWarning, metrics


@pytest.fixture(params=[(1, False), (1, True), (15, False), (15, True)], ids=str)
def sample(request):
    """Simulated outcomes and probabilities, with and without ties and weights."""
    digits, weighted = request.param
    rng = np.random.default_rng(digits)
    p = rng.uniform(0.06, 0.94, 300).round(digits)
    return 1 * (rng.random(300) < p), p, rng.exponential(size=300) if weighted else np.ones(300)


@pytest.fixture(scope="module")
def pima():
    data = load("MASS::Pima.te")
    return data["type"], data["glu"]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (metrics.auc, sk.roc_auc_score),
        (metrics.average_precision, sk.average_precision_score),
        (metrics.brier, sk.brier_score_loss),
        (metrics.log_loss, sk.log_loss),
    ],
)
def test_scores_match_scikit_learn(sample, ours, theirs):
    y, p, w = sample
    assert ours(y, p, weights=w) == pytest.approx(theirs(y, p, sample_weight=w), rel=1e-12)


def test_curves_match_scikit_learn(sample):
    y, p, w = sample
    roc = metrics.roc_curve(y, p, w)[["fpr", "tpr", "threshold"]]
    assert_allclose(roc.T, sk.roc_curve(y, p, sample_weight=w, drop_intermediate=False))
    precision, recall, thresholds = sk.precision_recall_curve(y, p, sample_weight=w)
    curve = metrics.pr_curve(y, p, w)[["precision", "recall", "threshold"]][::-1]
    assert_allclose(curve.T, [precision[:-1], recall[:-1], thresholds])


def test_confusion_matches_scikit_learn(sample):
    y, p, w = sample
    got = metrics.confusion(y, p, weights=w)
    assert_allclose(got.table(), sk.confusion_matrix(y, p >= 0.5, labels=[1, 0], sample_weight=w))
    assert got.f1 == pytest.approx(sk.f1_score(y, p >= 0.5, sample_weight=w))


def test_auc_interval_matches_proc(pima):
    # pROC::ci.auc(roc(type, glu), conf.level = 0.9)
    assert_allclose(metrics.auc_interval(*pima, level=0.9), [0.753177774134, 0.840930918835], 1e-11)


@pytest.mark.parametrize(
    ("cost", "prevalence", "want"),
    [(1, 0.5, 127.5), (3, 0.5, 100.5), (0.4, 0.5, 154.5), (10, 0.05, 154.5)],
)
def test_best_threshold_matches_proc(pima, cost, prevalence, want):
    # pROC::coords(roc(type, glu), "best", best.weights = c(cost, prevalence))
    assert metrics.best_threshold(*pima, cost=cost, prevalence=prevalence) == want


def test_confusion_matches_proc(pima):
    # pROC::coords(roc(type, glu), 140, ret = ...); some rows have glu = 140 exactly
    got = metrics.confusion(*pima, threshold=140)
    assert (got.tp, got.fp, got.fn, got.tn) == (56, 23, 53, 200)
    assert_allclose([got.precision, got.npv], [0.708860759494, 0.790513833992], 1e-11)
    assert "sensitivity  0.5138" in str(got)


def test_survey_interval_is_the_variance_of_weighted_placements(sample):
    y, p, w = sample
    wins = (np.sign(p[y == 1, None] - p[y == 0]) + 1) / 2
    a, b = w[y == 1] / w[y == 1].sum(), w[y == 0] / w[y == 0].sum()
    area = a @ wins @ b
    parts = [a * (wins @ b - area), b * (a @ wins - area)]
    half = 1.959963984540054 * math.sqrt(sum(len(x) * x.var(ddof=1) for x in parts))
    for scale in (1, 1000):
        got = metrics.auc_interval(y, p, scale * w, sampling=True)
        assert_allclose(got, [area - half, area + half])
    assert_allclose(metrics.auc_interval(y, p, w / w.sum()), [area - half, area + half])


def test_interval_without_width_warns():
    with pytest.warns(LinkfitWarning, match="no width"):
        assert np.isnan(metrics.auc_interval([0, 0, 1, 1], [1, 2, 3, 4])).all()


@pytest.mark.parametrize("cost", [0.01, 0.5, 1, 4, 100])
def test_no_threshold_beats_the_best(sample, cost):
    y, p, w = sample

    def merit(threshold):
        at = metrics.confusion(y, p, threshold, weights=w)
        return cost * at.sensitivity + at.specificity

    best = merit(metrics.best_threshold(y, p, cost, weights=w))
    assert best == pytest.approx(max(map(merit, [*np.unique(p), 2])), rel=1e-12)


def test_best_threshold_at_the_edges():
    assert metrics.best_threshold([1, 0], [0.2, 0.8], cost=2) == 0.2
    assert metrics.best_threshold([1, 0], [0.2, 0.8], cost=0.5) == math.inf
    neighbours = [0.5, np.nextafter(0.5, 1)]
    assert metrics.best_threshold([0, 1], neighbours) == neighbours[1]


def test_prevalence_is_a_reweighting_of_the_classes(sample):
    y, p, w = sample
    got = metrics.confusion(y, p, prevalence=0.02, weights=w)
    rare = w * np.where(y, 0.02 / w[y == 1].sum(), 0.98 / w[y == 0].sum())
    want = metrics.confusion(y, p, weights=rare)
    for name in ("prevalence", "sensitivity", "specificity", "precision", "npv", "accuracy", "f1"):
        assert getattr(got, name) == pytest.approx(getattr(want, name))
    assert got.tp == metrics.confusion(y, p, weights=w).tp


def test_precision_is_nan_when_nothing_is_called():
    assert math.isnan(metrics.confusion([0, 1], [0.1, 0.2]).precision)


def test_log_loss_is_not_clamped():
    assert metrics.log_loss([0, 1], [0, 1]) == 0
    assert metrics.log_loss([1, 1], [0, 1]) == math.inf
    assert metrics.log_loss([0], [1e-30]) == 1e-30


def test_calibration_averages_within_deciles():
    rng = np.random.default_rng(3)
    p = np.sort(rng.random(200))
    y = rng.random(200) < p
    table = metrics.calibration(y, p)
    assert list(table.index) == list(range(1, 11))
    assert_allclose(table["n"], 20)
    assert_allclose(table["observed"], y.reshape(10, 20).mean(axis=1))
    assert_allclose(table["predicted"], p.reshape(10, 20).mean(axis=1))
    assert_allclose(table[["min", "max"]], p.reshape(10, 20)[:, [0, -1]])


def test_calibration_keeps_ties_together_and_gives_wilson_limits():
    table = metrics.calibration([1] * 3 + [0] * 17, [0.2] * 20)
    # prop.test(3, 20, correct = FALSE)
    assert_allclose(table[["n", "lower", "upper"]], [[20, 0.0523687458962, 0.3604188647408]], 1e-11)
