"""How each Python peer fits a problem, at its fastest documented settings that reach the optimum.

Contenders are as in doors.py. Standard errors are computed wherever the library offers them. Work
that a peer leaves to its user (dropping incomplete rows, coding strings) is timed.
"""

import os
from functools import partial

import numpy as np

from suite.workloads import TWEEDIE_POWER


def statsmodels(problem):
    import statsmodels.api as sm
    import statsmodels.formula.api as smf
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    spec, y, x = problem.spec, problem.y, sm.add_constant(problem.matrix())
    sigma = problem.sigma() if spec.model == "gls" else None
    binary = sm.Probit if spec.link == "probit" else sm.Logit
    zeros = sm.ZeroInflatedNegativeBinomialP if spec.family == "zinb" else sm.ZeroInflatedPoisson
    fitter = {
        "lm": lambda: sm.OLS(y, x).fit(method="qr"),
        "gls": lambda: sm.GLS(y, x, sigma).fit(method="qr"),
        "glm": lambda: (
            smf.logit(problem.formula, problem.data) if problem.factors else binary(y, x)
        ).fit(disp=0),
        "negbin": lambda: sm.NegativeBinomial(y, x).fit(method="newton", disp=0),
        "multinomial": lambda: sm.MNLogit(y, x).fit(disp=0),
        "ordinal": lambda: OrderedModel(y, x[:, 1:], distr="logit").fit(
            method="bfgs", maxiter=999, disp=0
        ),
        "zeroinfl": lambda: zeros(y, x, exog_infl=x).fit(maxiter=999, disp=0),
    }[spec.model]
    p = len(problem.numeric)
    first = {"ordinal": 0, "zeroinfl": p + 2}.get(spec.model, 1)

    def run():
        fit = fitter()
        fit.bse  # noqa: B018
        if problem.factors:
            return fit.params[problem.numeric].to_numpy()
        return fit.params.reshape(len(fit.params), -1)[first : first + p, 0]

    return run


def sklearn(problem, solver="newton-cholesky"):
    from sklearn.linear_model import LogisticRegression, Ridge, lasso_path
    from sklearn.preprocessing import StandardScaler

    x, y = problem.matrix(), problem.y
    if problem.spec.model == "lm":
        return lambda: Ridge(alpha=0, solver="cholesky").fit(x, y).coef_
    if problem.spec.model == "path":
        lambdas = problem.lambdas()
        intercepts = np.full(len(lambdas), y.mean())
        return lambda: np.c_[intercepts, lasso_path(x, y - y.mean(), alphas=lambdas)[1].T]

    def run():
        scaler = StandardScaler()  # its solvers stall on columns in their own units
        model = LogisticRegression(C=np.inf, solver=solver, tol=1e-5, max_iter=999)
        coef = model.fit(scaler.fit_transform(x), y).coef_ / scaler.scale_
        return coef[1] - coef[0] if len(coef) > 1 else coef[0]

    return run


sklearn_lbfgs = partial(sklearn, solver="lbfgs")


def sklearn_auc(problem):
    from sklearn.metrics import roc_auc_score

    import linkfit as lf

    y, p = problem.y, lf.glm(problem.formula, problem.data, "binomial").predict()
    return lambda: [roc_auc_score(y, p)]


def glum(problem):
    from glum import GeneralizedLinearRegressor, TweedieDistribution

    spec, data, columns = problem.spec, problem.data, problem.numeric + problem.factors
    settings = {
        "family": TweedieDistribution(TWEEDIE_POWER) if spec.family == "tweedie" else spec.family,
        "link": spec.link or "auto",
    }
    if spec.twist in {"splines", "interaction"}:
        settings["formula"], columns = problem.formula.removeprefix("y ~ "), data.columns.drop("y")
    x, y = data[columns], problem.y
    weights = problem.weights and data[problem.weights].to_numpy()

    def rows():
        if spec.twist == "strings":
            return x.astype(dict.fromkeys(problem.factors, "category")), y
        if spec.twist == "missing":
            complete = x.notna().all(axis=1).to_numpy()
            return x[complete], y[complete]
        return x, y

    def run():
        model = GeneralizedLinearRegressor(alpha=0, drop_first=True, robust=False, **settings)
        model.fit(*rows(), sample_weight=weights, store_covariance_matrix=True)
        named = dict(zip(model.feature_names_, model.coef_, strict=True))
        return [named[c] for c in problem.numeric]

    return run


def rustystats(problem):
    import polars as pl
    import rustystats as rs

    data, spec, factor = pl.from_pandas(problem.data), problem.spec, {"type": "categorical"}
    terms = {c: {"type": "linear"} for c in problem.numeric} | dict.fromkeys(
        problem.factors, factor
    )
    settings = {"family": spec.family, "weights": problem.weights, "var_power": TWEEDIE_POWER}
    if spec.model == "negbin":
        settings = {"family": "negbinomial", "theta": "estimate"}
    if spec.twist == "interaction":
        settings["interactions"] = [{"f0": factor, "f1": factor, "include_main": False}]

    def run():
        rows = data.drop_nulls() if spec.twist == "missing" else data
        fit = rs.glm_dict("y", terms, rows, **settings).fit()
        fit.bse()
        named = dict(zip(fit.feature_names, fit.params, strict=True))
        return [named[c] for c in problem.numeric]

    return run


def firthmodels(problem):
    from firthmodels import FirthLogisticRegression

    x, y = problem.matrix(), problem.y
    return lambda: FirthLogisticRegression().fit(x, y).coef_


def adelie(problem):
    import adelie as ad

    x, y, lambdas = np.asfortranarray(problem.matrix()), problem.y.copy(), problem.lambdas()
    family = getattr(ad.glm, problem.spec.family)
    settings = {"early_exit": False, "n_threads": os.cpu_count(), "progress_bar": False}

    def run():
        state = ad.grpnet(x, family(y), lmda_path=lambdas, **settings)
        return np.c_[state.intercepts, state.betas.toarray()]

    return run
