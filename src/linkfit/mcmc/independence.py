"""Independence Metropolis-Hastings is exact, and fast because it evaluates proposals in bulk.

It mixes only if the proposal covers the posterior's tails, which the importance weights show.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from linkfit.arrays import Floats
from linkfit.mcmc.diagnostics import pareto_k
from linkfit.mcmc.proposals import ImportanceSample

MOST_K = 0.5  # Below this Pareto k, the weights have a variance.
# The weights' tail is immaterial if the largest is below this multiple of their mean, or below
# this share of their sum.
HARMLESS_WEIGHT, HARMLESS_SHARE = 5.0, 2.5e-4
CHEAP_ROWS = 2**11  # This many rows per draw cost next to nothing, so small data are thinned more.
# A batch of proposals is limited in its time, as rows times steps, and in its memory.
_BATCH_WORK, _BATCH_CELLS = 2**27, 2**19


class Independence:
    name = "independence sampler"

    def __init__(self, pilot: ImportanceSample, chains: int, rng: np.random.Generator) -> None:
        """Start the chains by importance resampling of the `pilot`, so they need no warm-up."""
        self.target, self._proposal, self._rng = pilot.target, pilot.proposal, rng
        self._z = rng.choice(pilot.z, chains, p=pilot.weights)
        self._log_weight = self.target.log_density(self._z) - self._proposal.log_density(self._z)
        self._proposed_log_weights: list[Floats] = []
        needed = int(np.ceil(0.65 / pilot.efficiency**1.2))
        cheap = CHEAP_ROWS // (self.target.n_rows + 8 * self.target.width)
        self.thinning = max(needed, min(6 * needed, cheap))
        # With more thinning than this, the no-U-turn sampler would be cheaper.
        self.most_thinning = max(32, 4 * needed, min(32 * cheap, 256))

    def run(self, count: int, thinning: int, advance: Callable[[float], None]) -> Floats:
        steps = min(_BATCH_WORK // self.target.n_rows, _BATCH_CELLS // self.target.width)
        size = max(max(steps, 512) // thinning, 1)
        out = np.empty((len(self._z), count, self.target.width))
        for chain, states in enumerate(out):
            for at in range(0, count, size):
                batch = states[at : at + size]
                batch[:] = self._walk(chain, len(batch) * thinning)[thinning - 1 :: thinning]
                advance(len(batch))
        return out

    def fault(self, longer: float = 1.0) -> str | None:
        weights = special.softmax(np.concatenate(self._proposed_log_weights))
        harmless = max(HARMLESS_WEIGHT / len(weights), HARMLESS_SHARE * longer)
        if weights.max() < harmless or (k := pareto_k(weights)) < MOST_K:
            return None
        return f"its importance weights have a Pareto k of {k:.2f}"

    def _walk(self, chain: int, steps: int) -> Floats:
        """Take Metropolis-Hastings steps, which accept with the ratio of importance weights."""
        proposed = ImportanceSample.draw(self.target, self._proposal, self._rng, steps)
        self._proposed_log_weights.append(proposed.log_weights)
        z = np.vstack([self._z[chain], proposed.z])
        log_weights = [float(self._log_weight[chain]), *proposed.log_weights.tolist()]
        current, path = 0, []
        for candidate, exponential in enumerate(self._rng.standard_exponential(steps).tolist(), 1):
            if log_weights[candidate] + exponential > log_weights[current]:
                current = candidate
            path.append(current)
        self._z[chain], self._log_weight[chain] = z[current], log_weights[current]
        return z[path]
