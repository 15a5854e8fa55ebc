"""Simulated workers, who now and then move between the firms of their own labour market."""

import numpy as np
import pandas as pd


def panel(seed, workers=60, firms=8, moves=0.2, markets=2, kept=0.85, reach=None):
    """A move goes to any firm of the market, or to one within `reach` of the last."""
    rng, years = np.random.default_rng(seed), 8
    steps = rng.integers(-(reach or firms), (reach or firms) + 1, (workers, years))
    steps *= rng.random((workers, years)) < moves
    firm = ((rng.integers(0, firms, (workers, 1)) + steps.cumsum(axis=1)) % firms).ravel()
    worker, year = np.divmod(np.arange(workers * years), years)
    n, market = len(worker), worker % markets
    firm = firm + firms * market
    level = rng.normal(0, 0.4, workers)[worker] + rng.normal(0, 0.3, firms * markets)[firm]
    x, z = level + rng.normal(size=n), rng.exponential(10, n) + 500
    eta = level + 0.4 * x - 0.02 * (z - 510) + 0.03 * year
    mean = np.exp(eta)
    claims = rng.poisson(mean)
    data = pd.DataFrame(
        {
            "worker": worker,
            "firm": np.char.add("f", firm.astype(str)),
            "year": 2000 + year,
            "age": 20 + year + worker % 5,
            "market": market,
            "x": x,
            "z": z,
            "kind": rng.choice(["a", "b", "c"], n),
            "treated": 1 * (worker % 3 == 0),
            "w": rng.uniform(0.5, 3, n),
            "n": rng.integers(1, 4, n),
            "y": eta + rng.normal(size=n),
            "count": rng.poisson(mean / 2),
            "spread": rng.poisson(3 * mean * rng.gamma(2, 0.5, n)),
            "event": 1 * (rng.logistic(size=n) < eta),
            "amount": rng.gamma(20, 1 / 20, n) / (4 + np.tanh(eta)),
            "cost": rng.gamma(2 * claims + 1e-300, 1) * (claims > 0),
        }
    )
    return data[rng.random(n) < kept].sample(frac=1, random_state=seed).reset_index(drop=True)
