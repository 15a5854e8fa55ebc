"""Fits on Dask, measured on simulated data. Run one mode at a time, on a quiet machine.

    equal   the same answers as in memory, also with a worker killed in the middle
    scale   peak memory and time of a Poisson fit to 10 and 100 million rows of Parquet
    race    against dask-glm, on a logistic fit to 10,000,000 x 20 (pip install dask-glm)
    bytes   what a pass sends on a cluster, and from that an estimate for ten billion rows

The Parquet files (2 GB) are written once, to a folder that --folder can change.
"""

import argparse
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from functools import partial
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client

import linkfit as lf

FILE_ROWS = 1_000_000
FORMULA = "claims ~ age + power + log(density) + region + vehicle + cover"


def policies(seed, n=FILE_ROWS):
    rng = np.random.default_rng(seed)
    region, vehicle, cover = (rng.integers(0, count, n) for count in (20, 50, 4))
    age, power, density = rng.uniform(18, 90, n), rng.gamma(9, 10, n), rng.lognormal(5, 1.5, n)
    years = rng.uniform(0.1, 1, n)
    eta = -1.5 - 0.01 * age + 0.003 * power + 0.05 * np.log(density) + 0.1 * cover
    eta += 0.3 * np.sin(region) + 0.2 * np.cos(vehicle)
    columns = {
        "claims": rng.poisson(years * np.exp(eta)),
        "age": age.round(),
        "power": power.round(1),
        "density": density,
        "years": years,
        "region": pd.Series([f"region {k:02}" for k in range(20)]).array[region],
        "vehicle": pd.Series([f"make {k:02}" for k in range(50)]).array[vehicle],
        "cover": pd.Categorical.from_codes(cover, ["basic", "fire", "theft", "full"]),
    }
    return pd.DataFrame(columns)


def files(folder, count):
    folder.mkdir(exist_ok=True)
    paths = [folder / f"part-{k:03}.parquet" for k in range(count)]
    for k, path in enumerate(paths):
        if not path.exists():
            policies(k).to_parquet(path.with_suffix(".tmp"))
            path.with_suffix(".tmp").replace(path)
    return list(map(str, paths))


def poisson(data):
    return lf.glm(FORMULA, data, "poisson", exposure="years")


def passes(fit):
    return len(fit._fitted.training.source.passes)


def cluster():
    return Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def timed(call):
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def equal(folder):
    paths = files(folder, 4)
    expected = poisson(pd.concat(map(pd.read_parquet, paths)))

    def report(label):
        found = poisson(dd.read_parquet(paths))
        coef, se = (
            np.abs(getattr(found, k) / getattr(expected, k) - 1).max() for k in ("coef", "se")
        )
        print(f"{label:<22} largest relative difference: coefficients {coef:.0e}, errors {se:.0e}")

    report("local scheduler")
    with cluster() as client:
        report("cluster")
        before = set(client.run(os.getpid).values())
        killer = threading.Thread(target=kill_a_worker, args=(client,), daemon=True)
        killer.start()
        report("cluster, worker killed")
        assert not killer.is_alive()
        client.wait_for_workers(2)
        assert before - set(client.run(os.getpid).values())


def kill_a_worker(client):
    """Once it holds an encoded partition of the next fit, which is then still iterating."""

    def holders():
        held = client.who_has().items()
        return {key: where[0] for key, where in held if where and "linkfit-rows" in str(key)}

    pids, old = client.run(os.getpid), holders()
    while not (new := [where for key, where in holders().items() if key not in old]):
        time.sleep(0.01)
    os.kill(pids[new[0]], signal.SIGKILL)


def one_size(folder, count):
    """In a process of its own, so that the peak is this fit's."""
    poisson(dd.from_pandas(policies(0, 20_000), 2))  # loads the compiled kernels
    data, cpu = dd.read_parquet(files(folder, count)), time.process_time()
    fit, seconds = timed(partial(poisson, data))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    print(json.dumps([fit.nobs, seconds, time.process_time() - cpu, peak, passes(fit)]))


def scale(folder):
    files(folder, 100)
    times = []
    for count in (10, 100):
        command = [sys.executable, __file__, "scale", f"--folder={folder}", f"--files={count}"]
        n, seconds, cpu, peak, made = json.loads(subprocess.check_output(command))
        print(
            f"{n:>11,} rows: {seconds:.1f} s ({cpu:.1f} of CPU), {peak / 1e9:.2f} GB, {made} passes"
        )
        times.append((seconds, cpu))
    ratios = np.divide(times[1], times[0])
    print("Ten times the rows: {:.1f} times as long, {:.1f} times the CPU".format(*ratios))


def race(n=10_000_000, width=20, count=20):
    """Each is given the data in memory, in the form that it takes. The best of three runs."""
    import dask.array as da
    from dask_glm import algorithms

    rng = np.random.default_rng(0)
    x = np.ones((n, width + 1))
    x[:, 1:] = rng.standard_normal((n, width))
    y = (rng.random(n) < 1 / (1 + np.exp(-x @ rng.normal(0, 0.3, width + 1)))).astype(float)
    table = pd.DataFrame(x[:, 1:], columns=[f"x{j}" for j in range(width)]).assign(y=y)
    frame = dd.from_pandas(table, count).persist()
    del table
    arrays = dask.persist(da.from_array(x, (n // count, -1)), da.from_array(y, n // count))
    runners = {
        "linkfit": lambda: lf.glm("y ~ .", frame, "binomial").coef.to_numpy(),
        "dask-glm newton": partial(algorithms.newton, *arrays),
        "dask-glm lbfgs": partial(algorithms.lbfgs, *arrays),
    }
    exact = newton(x, y)
    for name, runner in runners.items():
        runs = []
        for _ in range(1 if "newton" in name else 3):  # that one takes a minute
            cpu = time.process_time()
            with warnings.catch_warnings(action="ignore"):
                coef, seconds = timed(runner)
            runs.append((seconds, time.process_time() - cpu))
        (seconds, cpu), error = np.min(runs, axis=0), np.abs(np.asarray(coef) - exact).max()
        print(f"{name:<16} {seconds:5.2f} s, {cpu:5.2f} s of CPU, largest error {error:.0e}")


def newton(x, y):
    """The optimum by a route of neither's."""
    coef = np.zeros(x.shape[1])
    for _ in range(8):
        p = 1 / (1 + np.exp(-x @ coef))
        coef += np.linalg.solve((x.T * (p * (1 - p))) @ x, x.T @ (y - p))
    return coef


def traffic(folder):
    """Counts all that crosses the loopback interface, Dask's own messages included."""

    def sent():
        counters = psutil.net_io_counters(pernic=True)
        return (counters.get("lo") or counters["lo0"]).bytes_sent

    found = []
    with cluster():
        for count in (4, 16):
            fit = poisson(dd.read_parquet(files(folder, count)))
            solution = fit._fitted.training.solution
            one_pass = partial(solution.problem.evaluate, solution.estimate.coef, "expected")
            runs = []
            for _ in range(5):
                before, seconds = sent(), timed(one_pass)[1]
                runs.append((sent() - before, seconds))
            size, seconds = np.min(runs, axis=0)
            found.append((count, size, seconds))
            print(
                f"{count} partitions of {FILE_ROWS:,} rows, {len(fit.coef)} coefficients: "
                f"{size / 1e3:.0f} kB and {seconds:.2f} s a pass, {passes(fit) - 5} passes a fit"
            )
    count, size, seconds = found[-1]
    partitions = 10**10 / FILE_ROWS
    print(
        f"Estimate for ten billion rows kept on 100 workers of one core: "
        f"{size / count * partitions / 1e6:.0f} MB and "
        f"{seconds * 2 / count * partitions / 100:.0f} s of computing a pass"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("mode", choices=["equal", "scale", "race", "bytes"])
    parser.add_argument(
        "--folder", type=Path, default=Path(tempfile.gettempdir(), "linkfit-policies")
    )
    parser.add_argument("--files", type=int, help="scale: fit this many files, and print JSON")
    given = parser.parse_args()
    if given.files:
        one_size(given.folder, given.files)
    elif given.mode == "race":
        race()
    else:
        {"equal": equal, "scale": scale, "bytes": traffic}[given.mode](given.folder)
