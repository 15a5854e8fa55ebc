"""linkfit through each of its doors, and the methods of a fit.

A contender does its untimed preparation and returns the timed call. That call returns the slopes
of the numeric columns (multinomial: class 1 against class 0; path: intercept and slopes, a row
per lambda). Files go in the working directory, which is a temporary one.
"""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

import linkfit as lf
from suite.workloads import TWEEDIE_POWER

# The command, in a process that leaves its memory's high-water mark behind.
COMMAND = """import atexit, pathlib
status = pathlib.Path("/proc/self/status")
if status.exists():
    atexit.register(lambda: pathlib.Path("status").write_text(status.read_text()))
from linkfit.cli import main
main()"""


def _fitter(problem, data):
    spec, formula = problem.spec, problem.formula
    family = {"zip": "poisson", "zinb": "negbin"}.get(spec.family, spec.family)
    if family == "tweedie" and spec.twist != "power":
        family = lf.Tweedie(TWEEDIE_POWER)
    match spec.model:
        case "glm" | "negbin":
            return partial(lf.glm, formula, data, family, problem.link, weights=problem.weights)
        case "firth":
            return partial(lf.glm, formula, data, family, method="firth")
        case "gls":
            return partial(lf.lm, formula, data, sigma=problem.sigma())
        case "bayes":
            return partial(lf.bayes, formula, data, family, seed=0)
        case "zeroinfl" | "hurdle":
            both = f"{formula} | {' + '.join(problem.numeric)}"
            return partial(getattr(lf, spec.model), both, data, family)
    return partial(getattr(lf, spec.model), formula, data)


def _formula(problem, data):
    fitter = _fitter(problem, data)

    def run():
        fit = fitter()
        assert (np.isfinite(fit.se.to_numpy()) == np.isfinite(fit.coef.to_numpy())).all()
        coef = fit.coef.loc[fit.coef.index[0][0]] if fit.coef.index.nlevels == 2 else fit.coef
        named = dict(zip(coef.index.tolist(), coef.to_numpy(), strict=True))
        return [named[c] for c in problem.numeric]

    return run


def linkfit(problem):
    if problem.spec.model != "path":
        return _formula(problem, problem.data)
    path = partial(lf.path, "y ~ .", problem.data, problem.spec.family, lambdas=problem.lambdas())
    return lambda: path().coefs.to_numpy()


def linkfit_polars(problem):
    import polars as pl

    return _formula(problem, pl.from_pandas(problem.data))


def linkfit_dask(problem):
    import dask.dataframe as dd

    return _formula(problem, dd.from_pandas(problem.data, npartitions=4))


def linkfit_dask_parquet(problem):
    import dask.dataframe as dd

    if not Path("parts").exists():
        dd.from_pandas(problem.data, npartitions=4).to_parquet("parts")
    return _formula(problem, dd.read_parquet("parts"))


def _estimator(problem, x):
    from linkfit.sklearn import GLMClassifier, GLMRegressor

    family, y = problem.spec.family, problem.y
    model = GLMClassifier(alpha=0) if family == "binomial" else GLMRegressor(family, alpha=0)
    return lambda: model.fit(x, y).coef_.ravel()[: len(problem.numeric)]


def linkfit_sklearn_c(problem):
    return _estimator(problem, np.ascontiguousarray(problem.matrix()))


def linkfit_sklearn_fortran(problem):
    return _estimator(problem, np.asfortranarray(problem.matrix()))


def linkfit_sklearn_frame(problem):
    return _estimator(problem, problem.data[problem.numeric + problem.factors])


def _command(problem, file):
    import pyarrow as pa
    from pyarrow import csv, parquet

    if not Path(file).exists():
        write = csv.write_csv if file.endswith(".csv") else parquet.write_table
        write(pa.Table.from_pandas(problem.data), file)
    words = ["fit", file, problem.formula, "--family", problem.spec.family, "--json"]

    def run():
        coef = json.loads(subprocess.check_output([sys.executable, "-c", COMMAND, *words]))["coef"]
        return [coef[c] for c in problem.numeric]

    return run


linkfit_csv = partial(_command, file="data.csv")
linkfit_parquet = partial(_command, file="data.parquet")


def method(name, problem):
    """A method of a fresh fit. Only those that have a peer give an answer to compare."""
    data, y = problem.data, problem.y
    fit = _fitter(problem, data)()
    match name:
        case "auc":
            p = fit.predict()
            return lambda: [lf.metrics.auc(y, p)]
        case "drop1":
            return lambda: fit.drop1().loc[problem.numeric, "statistic"]
        case "profile":
            return lambda: fit.table(ci="profile").loc[problem.numeric, "lower"]
    call = {
        "hc3": lambda: fit.robust("HC3").se,
        "clustered": lambda: fit.robust(cluster="cluster").se,
        "influence": fit.influence,
        "effects": fit.effects,
        "interval": lambda: fit.interval(data),
        "predict": lambda: fit.predict(data),
        "check": fit.check,
        "summary": lambda: str(fit),
        "report": lambda: fit.report("report.html"),
        "save_load": lambda: (fit.save("model.json"), lf.load("model.json")),
    }[name]

    def run():
        call()
        return []

    return run
