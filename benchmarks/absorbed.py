"""Time and memory of absorbed factors as the data grow, on simulated workers and firms.

python benchmarks/absorbed.py            # 2,000,000 and 20,000,000 rows
python benchmarks/absorbed.py --rows 1000000 --family poisson
"""

import argparse
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd

import linkfit as lf

FORMULA = "y ~ x0 + x1 + x2 + x3 + x4 | worker + firm"


def spells(rows: int, moves: float, family: str) -> pd.DataFrame:
    """A worker has ten rows on average, and a firm 200. A share of rows are away from home."""
    rng, workers, firms = np.random.default_rng(0), rows // 10, rows // 200
    worker = rng.integers(0, workers, rows)
    firm = rng.integers(0, firms, workers)[worker]
    away = rng.random(rows) < moves
    firm[away] = rng.integers(0, firms, away.sum())
    columns = {f"x{j}": rng.standard_normal(rows) for j in range(5)}
    eta = 0.2 * sum(columns.values())
    eta += rng.normal(0, 0.3, workers)[worker] + rng.normal(0, 0.3, firms)[firm]
    y = eta + rng.standard_normal(rows) if family == "gaussian" else rng.poisson(np.exp(eta))
    return pd.DataFrame({**columns, "worker": worker, "firm": firm, "y": y}, copy=False)


def measure(data: pd.DataFrame, family: str) -> tuple[float, float]:
    """Return the least seconds of three fits, and the most gigabytes that a fit allocates."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        assert lf.glm(FORMULA, data, family).se.notna().all()
        seconds.append(time.perf_counter() - start)
    tracemalloc.start()
    lf.glm(FORMULA, data, family)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(seconds), peak / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument("--moves", type=float, nargs="+", default=[1.0, 0.05])
    parser.add_argument("--family", choices=["gaussian", "poisson"], default="gaussian")
    given = parser.parse_args()
    warnings.simplefilter("ignore", lf.LinkfitWarning)
    for moves in given.moves:
        for rows in given.rows:
            seconds, gigabytes = measure(spells(rows, moves, given.family), given.family)
            print(f"{rows:>11,} rows, {moves:4.0%} away: {seconds:6.2f} s, {gigabytes:5.2f} GB")


if __name__ == "__main__":
    main()
