"""Independence Metropolis-Hastings: exact, and fast because proposals are judged in bulk.

It is only as good as its proposal's cover of the posterior, which the importance weights show.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from linkfit.arrays import Floats
from linkfit.mcmc.diagnostics import pareto_k
from linkfit.mcmc.proposals import Trial

MOST_K = 0.5
# The shape of the weights' tail is immaterial if even the largest is small:
HARMLESS_WEIGHT = 5.0  # times their mean,
HARMLESS_SHARE = 2.5e-4  # or of their sum
CHEAP_ROWS = 2**11  # rows per draw that cost next to nothing, and buy nearly independent draws
_CELLS_AT_ONCE = 2**27


class Independence:
    name = "independence sampler"

    def __init__(self, trial: Trial, chains: int, rng: np.random.Generator) -> None:
        self.reparameterization, self._proposal, self._rng = (
            trial.reparameterization,
            trial.proposal,
            rng,
        )
        self._z = rng.choice(trial.z, chains, p=trial.weights)
        self._log_weight = Trial.at(self.reparameterization, self._proposal, self._z).log_weights
        self._seen: list[Floats] = []
        needed = int(np.ceil(0.65 / trial.efficiency**1.2))
        cheap = CHEAP_ROWS // (
            self.reparameterization.density.problem.rows.n + 8 * len(self.reparameterization)
        )
        self.thinning = max(needed, min(6 * needed, cheap))
        # Past this, following gradients would be cheaper.
        self.most_thinning = max(32, 4 * needed, min(32 * cheap, 256))

    def run(self, count: int, thinning: int, advance: Callable[[float], None]) -> Floats:
        """Every `thinning`th state: (chain, count, coordinate)."""
        cells = min(
            _CELLS_AT_ONCE // self.reparameterization.density.problem.rows.n,
            2**19 // len(self.reparameterization),
        )
        size = max(max(cells, 512) // thinning, 1)
        out = np.empty((len(self._z), count, len(self.reparameterization)))
        for chain, states in enumerate(out):
            for at in range(0, count, size):
                part = states[at : at + size]
                part[:] = self._walk(chain, len(part) * thinning)[thinning - 1 :: thinning]
                advance(len(part))
        return out

    def fault(self, longer: float = 1.0) -> str | None:
        weights = special.softmax(np.concatenate(self._seen))
        harmless = max(HARMLESS_WEIGHT / len(weights), HARMLESS_SHARE * longer)
        if weights.max() < harmless or (k := pareto_k(weights)) < MOST_K:
            return None
        return f"its importance weights have a Pareto k of {k:.2f}"

    def _walk(self, chain: int, steps: int) -> Floats:
        trial = Trial.of(self.reparameterization, self._proposal, self._rng, steps)
        self._seen.append(trial.log_weights)
        z = np.vstack([self._z[chain], trial.z])
        log_weights = [float(self._log_weight[chain]), *trial.log_weights.tolist()]
        here, path = 0, []
        for there, slack in enumerate(self._rng.standard_exponential(steps).tolist(), 1):
            if log_weights[there] + slack > log_weights[here]:
                here = there
            path.append(here)
        self._z[chain], self._log_weight[chain] = z[here], log_weights[here]
        return z[path]
