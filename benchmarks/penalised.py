"""Penalised paths on simulated data, beside glmnet, adelie, glum and scikit-learn.

    python benchmarks/penalised.py [WORKLOAD ...] [--only linkfit ...]

The workloads are cv, correlated, poisson, multinomial, sparse and estimators.
Every contender gets the same 100 lambdas on unstandardised columns, in a process of its own. The
first call is left out of the time unless it is long. "KKT" is the worst violation of the optimality
conditions as a share of lambda (adelie solves a multinomial by the group lasso, so has none).
In `correlated` every pair of columns has a correlation of 0.99, and "coefs" is the worst error in a
slope as a share of the largest exact one. RACE_ADELIE names the Python that has adelie, and RACE_R
lists Rscript programs, separated by colons. A peer that is not installed is reported as failed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

FOLDS, CLASSES, LEVELS = 10, 6, (5, 8, 12, 20, 30, 50, 100, 500)
LONG_S, TIMEOUT_S = 10, 150
PEERS = {
    "cv": ["glmnet", "adelie", "glum", "sklearn"],
    "correlated": ["glmnet", "adelie"],
    "poisson": ["glmnet", "adelie", "glum"],
    "multinomial": ["glmnet", "adelie", "sklearn"],
    "sparse": ["glmnet"],
}
FAMILY = {
    "cv": "binomial",
    "correlated": "binomial",
    "poisson": "poisson",
    "multinomial": "multinomial",
    "sparse": "binomial",
}


def correlated(rng, n, p):
    x = rng.standard_normal((p, n))
    for j in range(1, p):
        x[j] = 0.6 * x[j - 1] + 0.8 * x[j]
    return x.T


def simulate(name):
    """Numeric columns, the codes of factors, and the response."""
    rng, codes = np.random.default_rng(0), []
    if name == "multinomial":
        x = correlated(rng, 100_000, 20)
        utility = x @ rng.normal(0, 20**-0.5, (20, CLASSES))
        return x, codes, (utility + rng.gumbel(size=utility.shape)).argmax(axis=1)
    if name == "poisson":
        x = correlated(rng, 1_000_000, 5)
        eta = x @ rng.normal(0, 0.2, 5) + 0.5
        for count in LEVELS:
            share = 1 / (np.arange(count) + count / 10)
            codes.append(rng.choice(count, len(x), p=share / share.sum()))
            eta += rng.normal(0, 0.2, count)[codes[-1]]
        return x, codes, rng.poisson(np.exp(eta))
    if name == "cv":
        x, signals = correlated(rng, 50_000, 100), 30
    elif name == "correlated":
        shared, own = rng.standard_normal((50_000, 1)), rng.standard_normal((50_000, 100))
        x, signals = 0.99**0.5 * shared + 0.1 * own, 30
    else:
        n, p, filled, signals = 50_000, 100_000, 2_500_000, 2000
        cells = rng.integers(n, size=filled), rng.integers(p, size=filled)
        x = sparse.csr_matrix((rng.standard_normal(filled), cells), shape=(n, p))
    eta = x @ (rng.standard_normal(x.shape[1]) * (rng.permutation(x.shape[1]) < signals))
    return x, codes, 1 * (rng.random(len(eta)) < expit(1.5 * eta / eta.std() - 1))


def matrix(x, codes):
    """With factors, a sparse matrix of the numbers and the dummies."""
    if not codes:
        return x
    dummies = [sparse.identity(c.max() + 1, format="csr")[c][:, 1:] for c in codes]
    return sparse.hstack([sparse.csr_matrix(x), *dummies], format="csc")


def residuals(name, y, eta):
    if name == "multinomial":
        return np.eye(CLASSES)[y] - softmax(eta, axis=1)
    return y[:, None] - (np.exp(eta) if name == "poisson" else expit(eta))


def grid(name, x, y):
    centred = np.eye(CLASSES)[y] if name == "multinomial" else y
    top = np.abs(x.T @ (centred - centred.mean(axis=0))).max() / len(y)
    return np.geomspace(top, top * (1e-2 if name == "sparse" else 1e-4), 100)


def kkt_error(name, x, y, lambdas, coefs):
    """`coefs` has a row per lambda, class after class, each intercept first."""
    worst, classes = 0, CLASSES if name == "multinomial" else 1
    if coefs.size != len(lambdas) * classes * (x.shape[1] + 1):
        return np.nan
    for lam, b in zip(lambdas, coefs.reshape(len(lambdas), classes, -1), strict=True):
        slopes = b[:, 1:].T
        pull = x.T @ residuals(name, y, b[:, 0] + x @ slopes) / len(y) / lam
        worst = max(worst, np.where(slopes == 0, abs(pull) - 1, abs(pull - np.sign(slopes))).max())
    return worst


def exact_slopes(x, y, lambdas):
    """The slopes at every lambda but the first, which has none, each from a fit of its own."""
    import pandas as pd

    import linkfit as lf

    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    path = lf.path("y ~ .", data, "binomial", lambdas=lambdas, standardize=False)
    return np.array([path.at(lam).coef.iloc[1:] for lam in lambdas[1:]])


def coef_error(exact, coefs):
    if coefs.size != (len(exact) + 1) * (exact.shape[1] + 1):
        return np.nan
    slopes = coefs.reshape(len(exact) + 1, -1)[1:, 1:]
    return (abs(slopes - exact).max(axis=1) / abs(exact).max(axis=1)).max()


def with_linkfit(name, x, codes, y, lambdas):
    """Each of these prepares a function that returns the path's coefficients, if it can."""
    import pandas as pd

    import linkfit as lf

    if name == "sparse":
        from linkfit.sklearn.frames import SparseFrame

        data = SparseFrame(x, [f"x{j}" for j in range(x.shape[1])]).assign({"y": y})
    else:
        factors = {f"f{k}": pd.Categorical(c) for k, c in enumerate(codes)}
        data = pd.DataFrame(x).add_prefix("x").assign(**factors, y=y)
    options = {"lambdas": lambdas, "standardize": False}
    options["cv"] = np.arange(len(y)) % FOLDS if name == "cv" else None
    return lambda: lf.path("y ~ .", data, FAMILY[name], **options).coefs.to_numpy()


def with_adelie(name, x, codes, y, lambdas):
    import adelie as ad

    x = ad.matrix.sparse(matrix(x, codes), n_threads=2) if codes else np.asfortranarray(x)
    response = np.eye(CLASSES)[y] if name == "multinomial" else y.astype(float)
    family = getattr(ad.glm, FAMILY[name])
    options = {"lmda_path": lambdas, "early_exit": False, "n_threads": 2, "progress_bar": False}

    def run():
        state = ad.grpnet(x, family(response), **options)
        for k in range(FOLDS if name == "cv" else 0):
            held = np.arange(len(y)) % FOLDS == k
            fold = ad.grpnet(np.asfortranarray(x[~held]), family(response[~held]), **options)
            _ = fold.betas @ x[held].T
        return np.c_[state.intercepts, state.betas.toarray()] if response.ndim == 1 else np.zeros(0)

    return run


def with_glum(name, x, codes, y, lambdas):
    import pandas as pd
    from glum import GeneralizedLinearRegressor, GeneralizedLinearRegressorCV

    data = pd.DataFrame(x).add_prefix("x")
    data = data.assign(**{f"f{k}": pd.Categorical(c) for k, c in enumerate(codes)})
    options = {"family": FAMILY[name], "l1_ratio": 1, "drop_first": True}

    def run():
        if name == "cv":
            GeneralizedLinearRegressorCV(alphas=lambdas, cv=FOLDS, **options).fit(data, y)
            return np.zeros(0)
        model = GeneralizedLinearRegressor(alpha=[*lambdas], alpha_search=True, **options).fit(
            data, y
        )
        return np.c_[model.intercept_path_, model.coef_path_]

    return run


def with_sklearn(name, x, codes, y, lambdas):
    from sklearn.linear_model import LogisticRegression, LogisticRegressionCV

    strengths = 1 / (lambdas * len(y))

    def run():
        if name == "cv":
            LogisticRegressionCV(Cs=strengths, cv=FOLDS, l1_ratios=[1], solver="saga").fit(x, y)
            return np.zeros(0)
        model, rows = LogisticRegression(l1_ratio=1, solver="saga", warm_start=True), []
        for strength in strengths:
            model.set_params(C=strength).fit(x, y)
            rows.append(np.c_[model.intercept_, model.coef_])
        return np.array(rows)

    return run


def best_of(run, repeats=3):
    times = []
    while len(times) < repeats and sum(times) < LONG_S:
        start = time.perf_counter()
        answer = run()
        times.append(time.perf_counter() - start)
    return min(times), answer


def child(name, contender, folder):
    x, codes, y = simulate(name)
    run = globals()[f"with_{contender}"](name, x, codes, y, np.fromfile(folder / "lambdas"))
    seconds, answer = best_of(run)
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    np.r_[seconds, int(peak) / 1024, answer.ravel()].tofile(folder / "outcome")


def commands(name, contender, folder):
    if contender == "glmnet":
        script = str(Path(__file__).with_suffix(".R"))
        programs = os.environ.get("RACE_R", "Rscript").split(":")
        return [[r, script, name, FAMILY[name], str(folder)] for r in programs]
    python = os.environ.get("RACE_ADELIE") if contender == "adelie" else None
    return [[python or sys.executable, __file__, name, "--child", contender, str(folder)]]


def attempt(candidates):
    """Why every command failed, or None if one worked."""
    for command in candidates:
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
        except subprocess.TimeoutExpired:
            return f"over {TIMEOUT_S} s"
        except OSError as error:
            reason = str(error)
            continue
        if done.returncode == 0:
            return None
        reason = (done.stderr.strip().splitlines() or ["no message"])[-1][:100]
    return reason


def race(name, only):
    x, codes, y = simulate(name)
    x = matrix(x, codes)
    lambdas = grid(name, x, y)
    exact = exact_slopes(x, y, lambdas) if name == "correlated" else None
    with tempfile.TemporaryDirectory() as made:
        folder, stored = Path(made), sparse.csc_matrix(x)
        parts = {"lambdas": lambdas, "y": y, "values": stored.data, "rows": stored.indices}
        for part, values in (parts | {"starts": stored.indptr}).items():
            values.astype(float).tofile(folder / part)
        for contender in ("linkfit", *PEERS[name]):
            if only and contender not in only:
                continue
            if reason := attempt(commands(name, contender, folder)):
                print(f"{name:12} {contender:8} failed: {reason}", flush=True)
                continue
            outcome = np.fromfile(folder / "outcome")
            error = kkt_error(name, x, y, lambdas, outcome[2:])
            line = f"{outcome[0]:8.2f} s  peak {outcome[1]:6.0f} MB  KKT {error:.2g}"
            if exact is not None:
                line += f"  coefs {coef_error(exact, outcome[2:]):.2g}"
            print(f"{name:12} {contender:8} {line}", flush=True)


def estimators():
    """Maximum likelihood through an estimator, against the same fit through a formula."""
    import pandas as pd

    import linkfit as lf
    from linkfit.sklearn import GLMClassifier, GLMRegressor

    rng = np.random.default_rng(0)
    x = correlated(rng, 1_000_000, 50)
    eta = x @ rng.normal(0, 0.1, 50)
    tasks = [
        ("gaussian", GLMRegressor(alpha=0), eta + rng.standard_normal(len(x))),
        ("binomial", GLMClassifier(alpha=0), 1 * (rng.random(len(x)) < expit(eta))),
    ]
    for family, model, y in tasks:
        data = pd.DataFrame(x).add_prefix("x").assign(y=y)
        formula, _ = best_of(partial(lf.glm, "y ~ .", data, family), 5)
        for order in "FC":
            seconds, _ = best_of(partial(model.fit, np.asarray(x, order=order), y), 5)
            ratio = f"{seconds / formula:.2f} times the formula's {formula:.3f} s"
            print(f"estimators   {family} {order}  {seconds:.3f} s, {ratio}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=[*PEERS, "estimators"])
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for name in arguments.workloads:
        if arguments.child:
            child(name, arguments.child[0], Path(arguments.child[1]))
        elif name == "estimators":
            estimators()
        else:
            race(name, arguments.only)


if __name__ == "__main__":
    main()
