"""Effective draws per second on a simulated logistic model, beside NumPyro and PyMC.

    python benchmarks/bayes.py [--rows 10000] [--columns 20] [--only linkfit numpyro pymc nutpie]

Every sampler gets the same priors and makes four chains of 1,000 draws; the peers warm up for
as long as they do by default. Each runs in a fresh process and is timed after a first call, so that
compilation is left out. The effective sample size is the least bulk ESS of any coefficient.
A peer that is not installed is skipped.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd

CHAINS, LENGTH, WARM_UP = 4, 1000, 1000
SLOPE_SCALE, INTERCEPT_SCALE = 2.5, 5.0


def simulate(rows, columns):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, columns))
    eta = x @ rng.standard_normal(columns) / np.sqrt(columns) - 0.5
    return x, (rng.random(rows) < 1 / (1 + np.exp(-eta))).astype(int)


def with_linkfit(x, y):
    """Each of these prepares a function that returns draws as (chain, draw, coefficient)."""
    import linkfit as lf

    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    priors = {"prior": lf.Normal(0, SLOPE_SCALE), "intercept_prior": lf.Normal(0, INTERCEPT_SCALE)}

    def run(seed=1):
        fit = lf.bayes("y ~ .", data, "binomial", draws=CHAINS * LENGTH, seed=seed, **priors)
        return fit.draws.to_numpy().reshape(CHAINS, LENGTH, -1)

    run(0)
    return run


def with_numpyro(x, y):
    import numpyro

    numpyro.set_host_device_count(CHAINS)
    import jax
    from numpyro import distributions
    from numpyro.infer import NUTS

    def model():
        intercept = numpyro.sample("intercept", distributions.Normal(0, INTERCEPT_SCALE))
        slopes = numpyro.sample("slopes", distributions.Normal(0, SLOPE_SCALE).expand(x.shape[1:]))
        logits = intercept + jax.numpy.dot(x, slopes)
        numpyro.sample("y", distributions.Bernoulli(logits=logits), obs=y)

    def chain(key):
        mcmc = numpyro.infer.MCMC(
            NUTS(model), num_warmup=WARM_UP, num_samples=LENGTH, progress_bar=False
        )
        mcmc.run(key)
        found = mcmc.get_samples()
        return jax.numpy.column_stack([found["intercept"], found["slopes"]])

    keys = jax.random.split(jax.random.PRNGKey(1), CHAINS)
    compiled = jax.pmap(chain).lower(keys).compile()
    return lambda: np.asarray(compiled(keys))


def pymc_model(x, y):
    import pymc as pm

    with pm.Model() as model:
        intercept = pm.Normal("intercept", 0, INTERCEPT_SCALE)
        slopes = pm.Normal("slopes", 0, SLOPE_SCALE, shape=x.shape[1])
        pm.Bernoulli("y", logit_p=intercept + pm.math.dot(x, slopes), observed=y)
    return model


def with_pymc(x, y):
    import pymc as pm
    import pytensor

    if not pytensor.config.blas__ldflags:  # as when pip installed it; numba has a BLAS
        pytensor.config.mode = "NUMBA"
    model = pymc_model(x, y)
    cores = min(os.cpu_count(), CHAINS)
    options = {"chains": CHAINS, "cores": cores, "model": model, "progressbar": False}
    options |= {"random_seed": 1, "compute_convergence_checks": False}
    step = pm.NUTS(model=model)
    pm.sample(5, tune=5, step=step, **options)

    def run():
        found = pm.sample(LENGTH, tune=WARM_UP, step=step, **options).posterior
        return np.dstack([found["intercept"], found["slopes"]])

    return run


def with_nutpie(x, y):
    """PyMC's model under the faster sampler that PyMC offers, with its own shorter warm-up."""
    import nutpie

    compiled = nutpie.compile_pymc_model(pymc_model(x, y))

    def run(length=LENGTH):
        found = nutpie.sample(compiled, draws=length, chains=CHAINS, seed=1, progress_bar=False)
        return np.dstack([found.posterior["intercept"], found.posterior["slopes"]])

    run(5)
    return run


SAMPLERS = {
    "linkfit": with_linkfit,
    "numpyro": with_numpyro,
    "pymc": with_pymc,
    "nutpie": with_nutpie,
}


def measure(name, rows, columns):
    from linkfit.mcmc.diagnostics import effective_size

    run = SAMPLERS[name](*simulate(rows, columns))
    began, used = time.perf_counter(), sum(os.times()[:4])
    draws = run().astype(float)
    wall, cpu = time.perf_counter() - began, sum(os.times()[:4]) - used
    ess = effective_size(draws).min()
    first = draws[:, :, 1]
    return {"seconds": wall, "cpu": cpu, "ess": ess, "mean": first.mean(), "sd": first.std()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--columns", type=int, default=20)
    parser.add_argument("--only", nargs="+", choices=SAMPLERS, default=list(SAMPLERS))
    parser.add_argument("--measure", choices=SAMPLERS, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        print(json.dumps(measure(given.measure, given.rows, given.columns)))
        return
    results = {}
    for name in filter(importlib.util.find_spec, given.only):
        command = [sys.executable, __file__, *sys.argv[1:], "--measure", name]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        results[name] = json.loads(output.splitlines()[-1])
    table = pd.DataFrame(results).T
    table["ess/second"], table["ess/cpu"] = table.ess / table.seconds, table.ess / table.cpu
    print(table.round(3).to_string())
    print("mean and sd are the first slope's, which should agree.")


if __name__ == "__main__":
    main()
