import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context, linear_model
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import linkfit as lf
from linkfit.sklearn import GLMClassifier, GLMClassifierCV, GLMRegressor, GLMRegressorCV

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 4)) * (rng.random((300, 4)) < 0.6)
ETA = X @ [0.5, -0.4, 0, 0.2]
COUNTS, W = rng.poisson(np.exp(ETA)), rng.uniform(0.5, 2, 300)
CLASSES = np.array(["a", "b", "c"])[
    (np.outer(ETA, [0, 1, -1]) + rng.gumbel(size=(300, 3))).argmax(1)
]
FRAME = pd.DataFrame(X, columns=["age", "y", "net worth", "d"])
FEW = {"alphas": [0.3, 0.1], "cv": 2}  # the checks make hundreds of fits


@pytest.mark.parametrize(
    "estimator", [GLMRegressor(), GLMClassifier(), GLMRegressorCV(**FEW), GLMClassifierCV(**FEW)]
)
def test_scikit_learns_own_checks(estimator):
    check_estimator(estimator, on_skip=None)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csc_matrix, pl.DataFrame])
def test_the_elastic_net_is_scikit_learns(form):
    y = ETA + np.sin(np.arange(300))
    ours = GLMRegressor(alpha=0.05, l1_ratio=0.7).fit(form(X), y, W)
    theirs = linear_model.ElasticNet(alpha=0.05, l1_ratio=0.7, tol=1e-13).fit(X, y, W)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-9)
    assert_allclose(ours.predict(form(X)), theirs.predict(X), atol=1e-9)
    assert_allclose(ours.score(form(X), y, W), theirs.score(X, y, W))


def test_poisson_and_its_score_are_scikit_learns():
    ours = GLMRegressor("poisson", alpha=0.1, fit_intercept=False).fit(X, COUNTS)
    theirs = linear_model.PoissonRegressor(alpha=0.1, fit_intercept=False, tol=1e-12).fit(X, COUNTS)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert_allclose(ours.score(X, COUNTS), theirs.score(X, COUNTS), atol=1e-6)


def test_the_score_gives_the_offset_no_credit():
    rng = np.random.default_rng(1)
    offset = rng.normal(0, 1.5, len(X))
    y = rng.poisson(np.exp(offset + 1))
    model = GLMRegressor("poisson").fit(X, y, offset=offset)
    score = model.score(X, y, offset=offset)
    assert_allclose(score, 1 - model.result_.deviance / model.result_.null_deviance)
    assert score < 0.1


@pytest.mark.parametrize("y", [CLASSES, CLASSES == "a", np.where(CLASSES == "a", "no", "Yes")])
def test_classes_are_scikit_learns(y):
    ours = GLMClassifier(alpha=0.02).fit(X, y, W)
    theirs = linear_model.LogisticRegression(C=1 / (0.02 * W.sum()), tol=1e-12).fit(X, y, W)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-6)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    assert (ours.predict(X) == theirs.predict(X)).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_no_penalty_is_the_formula_doors_fit(form):
    data, offset = pd.DataFrame(X).add_prefix("x"), np.log(W)
    model = GLMRegressor("poisson", alpha=0).fit(form(X), COUNTS, W, offset)
    want = lf.glm("y ~ .", data.assign(y=COUNTS), "poisson", weights=W, offset=offset)
    pd.testing.assert_frame_equal(model.result_.table(), want.table())
    assert_allclose(model.predict(form(X), offset), want.predict())
    assert_allclose(model.result_.effects(), want.effects())
    with pytest.raises(lf.DataError, match="offset"):
        model.predict(X)
    model = GLMClassifier(alpha=0).fit(form(X), CLASSES)
    assert_allclose(model.result_.se, lf.multinomial("y ~ .", data.assign(y=CLASSES)).se)
    assert_allclose(model.decision_function(X), X @ model.coef_.T + model.intercept_)


def test_frames_keep_their_names_and_factors():
    frame = FRAME.assign(kind=pd.Categorical(CLASSES))
    model = GLMRegressor("poisson", alpha=0).fit(frame, COUNTS)
    assert list(model.feature_names_in_) == list(frame.columns)
    assert list(model.coef_names_) == [*FRAME.columns, "kind[T.b]", "kind[T.c]"]
    with pytest.raises(lf.DataError, match="'z'"):
        model.predict(frame.assign(kind="z"))
    with pytest.raises(lf.DataError, match=r"'age' is missing .*row 0"):
        model.fit(frame.assign(age=frame["age"].shift()), COUNTS)


def test_cross_validation_is_the_paths():
    groups = np.arange(300) % 4
    model = GLMRegressorCV("poisson", l1_ratio=1, cv=GroupKFold(4), rule="1se")
    model.fit(X, COUNTS, groups=groups)
    data = pd.DataFrame(X).add_prefix("x").assign(y=COUNTS)
    path = lf.path("y ~ .", data, "poisson", standardize=False, cv=groups)
    assert_allclose([model.cv_mean_, model.cv_se_], [path.cv_mean, path.cv_se])
    assert_allclose(model.coef_, path.at(path.lambda_1se).coef[1:])


@pytest.mark.parametrize(
    ("kind", "y"), [(GLMRegressorCV, ETA), (GLMClassifierCV, ETA.mean() < ETA)]
)
def test_metadata_routing_reaches_the_splitter(kind, y):
    groups = np.arange(300) % 7
    expected = kind(cv=GroupKFold(3)).fit(X, y, W, groups=groups).cv_mean_
    with config_context(enable_metadata_routing=True):
        for key, alias in (("groups", True), ("site", "site")):
            splitter = GroupKFold(3).set_split_request(groups=alias)
            model = kind(cv=splitter).set_fit_request(sample_weight=True)
            pipeline = make_pipeline(model).fit(X, y, sample_weight=W, **{key: groups})
            assert_allclose(pipeline[-1].cv_mean_, expected)
        for inner in (GroupKFold(3), 3):
            nested = cross_validate(
                kind(cv=inner), X, y, cv=GroupKFold(2), params={"groups": groups}
            )
            assert np.isfinite(nested["test_score"]).all()
        asking = kind(cv=GroupKFold(3)).set_fit_request(groups=True, sample_weight=True)
        make_pipeline(asking).fit(X, y, sample_weight=W, groups=groups)
        assert_allclose(asking.cv_mean_, expected)
    with pytest.raises(TypeError, match="group"):
        kind(cv=3).fit(X, y, group=groups)


def test_pipelines_searches_and_pickles():
    pipeline = make_pipeline(
        StandardScaler().set_output(transform="pandas"), GLMClassifier("probit")
    )
    search = GridSearchCV(pipeline, {"glmclassifier__alpha": [0, 100]}, scoring="neg_log_loss")
    best = search.fit(FRAME, CLASSES == "b").best_estimator_
    copy = pickle.loads(pickle.dumps(best))
    assert best[-1].alpha == 0 and (copy.predict_proba(FRAME) == best.predict_proba(FRAME)).all()
    assert str(copy[-1].result_) == str(best[-1].result_)
    assert len(pickle.dumps(best[-1])) < X.nbytes


def test_a_wide_sparse_matrix_stays_sparse():
    cells = np.random.default_rng(1).integers([4000, 20_000], size=(40_000, 2)).T
    wide = sparse.csr_array((np.cos(cells[0] + cells[1]), tuple(cells)), shape=(4000, 20_000))
    y, model = np.arange(4000) % 2, GLMClassifier(alpha=1e-4, l1_ratio=0.5)
    model.fit(wide[:, :5000], y)  # so that compiling is not counted
    tracemalloc.start()
    residual = y - model.fit(wide, y).predict_proba(wide)[:, 1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    b, pull = model.coef_[0], wide.T @ residual / 4000 / 5e-5
    assert peak < 40e6 and b.any()
    assert np.where(b == 0, abs(pull) - 1, abs(pull - b - np.sign(b))).max() < 1e-6


def test_the_install_line_without_scikit_learn():
    code = "import sys; sys.modules['sklearn'] = None; import linkfit.sklearn"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install "scikit-learn"' in done.stderr


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("intercept", [True, False])
def test_true_and_false_are_one_and_zero(form, intercept):
    flags = np.column_stack([X > 0, np.zeros(300, bool)])
    ours = GLMRegressor(alpha=0.1, fit_intercept=intercept).fit(form(flags), ETA)
    theirs = linear_model.Ridge(alpha=30, fit_intercept=intercept).fit(flags, ETA)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-12)
    for new in (~flags, 1.0 - flags):
        assert_allclose(ours.predict(form(new)), theirs.predict(new), atol=1e-12)


def test_a_sparse_frame_that_is_filled_with_ones():
    frame = pd.DataFrame(X + 1).astype(pd.SparseDtype(float, 1.0))
    assert_allclose(GLMRegressor().fit(frame, ETA).coef_, GLMRegressor().fit(X, ETA).coef_)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GLMRegressor().fit(np.ma.masked_greater(X, 2), ETA), "'x1' is missing"),
        (lambda: GLMRegressor().fit(X, CLASSES), "could not convert"),
        (lambda: GLMRegressor().fit(X, ETA, W * np.nan), "sample_weight contains NaN"),
        (lambda: GLMClassifier().fit(X, ETA), "Unknown label type"),
        (lambda: GLMRegressor().fit(FRAME, ETA).predict(FRAME.iloc[:, ::-1]), "same order"),
        (lambda: GLMRegressorCV(cv=GroupKFold()).fit(X, ETA), "groups"),
        (lambda: GLMRegressorCV(alphas=100).fit(X, ETA), "a penalty or a number of them"),
    ],
)
def test_bad_input_is_a_data_error(call, message):
    with pytest.raises(lf.DataError, match=message):
        call()


@pytest.mark.parametrize("keyword", ["offset", "sample_weight"])
@pytest.mark.parametrize("kind", [GLMRegressor, GLMClassifier, GLMRegressorCV])
def test_a_series_in_another_order_than_the_rows_is_refused(kind, keyword):
    rows, given = FRAME.sort_values("age"), pd.Series(W)
    y = (COUNTS[rows.index] > 0).astype(int)
    model = kind().fit(rows, y, **{keyword: given.loc[rows.index]})
    assert_allclose(model.coef_, kind().fit(rows, y, **{keyword: W[rows.index]}).coef_)
    calls = [(kind().fit, rows, y), (model.score, rows, y)]
    for method, *arguments in calls + [(model.predict, rows)] * (keyword == "offset"):
        with pytest.raises(lf.DataError, match=f"'{keyword}' has the data's row labels in another"):
            method(*arguments, **{keyword: given})


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_series_pass_through_pipelines_and_shuffled_folds(output):
    rows = FRAME.assign(count=COUNTS, w=W).sample(frac=1, random_state=0)
    steps = StandardScaler().set_output(transform=output), GLMRegressor("poisson")
    folds = KFold(3, shuffle=True, random_state=0)
    scores = [
        cross_validate(
            *(make_pipeline(*steps), rows[FRAME.columns], rows["count"]),
            cv=folds,
            params={"glmregressor__sample_weight": weights},
            error_score="raise",
        )["test_score"]
        for weights in (rows.w, rows.w.to_numpy())
    ]
    assert_allclose(*scores)
