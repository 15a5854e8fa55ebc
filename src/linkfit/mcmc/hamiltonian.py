"""Mici's no-U-turn sampler draws from the posteriors that no simple proposal covers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from linkfit.arrays import Floats
from linkfit.mcmc.reparameterize import Target, shrunk_moments
from linkfit.progress import progress

WARM_UP = (25, 50, 100)  # The target is whitened anew after each window of so many steps.
TUNING = 75  # A last window adapts only the step size.
MOST_DIVERGENT = 0.005  # A larger share of divergent paths shows a region that the chains miss.
MOST_TREE_DEPTH = 8


class NoUTurn:
    name = "no-U-turn sampler"
    thinning, most_thinning = 1, 8

    def __init__(
        self, target: Target, starts: Sequence[Floats], acceptance: float, rng: np.random.Generator
    ) -> None:
        """Warm up a chain from each start. A higher `acceptance` takes smaller, safer steps."""
        from mici import adapters, integrators, systems, transitions

        self.target, self._rng = target, rng
        self._steps = self._divergent = 0
        self._system = systems.EuclideanMetricSystem(
            lambda z: self._potential(z)[1], grad_neg_log_dens=self._potential
        )
        self._transition = transitions.MultinomialDynamicIntegrationTransition(
            self._system,
            integrators.LeapfrogIntegrator(self._system),
            max_tree_depth=MOST_TREE_DEPTH,
        )
        self._adapter = adapters.DualAveragingStepSizeAdapter(acceptance)
        self._states = [self._state(target.from_point(start)) for start in starts]
        with progress("Warming up", (sum(WARM_UP) + TUNING) * len(starts)) as advance:
            for count in WARM_UP:
                self._whiten(self._tune(count, advance)[count // 5 :].reshape(-1, target.width))
            self._tune(TUNING, advance)
        self._steps = self._divergent = 0

    def run(self, count: int, thinning: int, advance: Callable[[float], None]) -> Floats:
        out = np.empty((len(self._states), count, self.target.width))
        for chain, draw in np.ndindex(out.shape[:2]):
            for _ in range(thinning):
                self._step(chain)
            out[chain, draw] = self._states[chain].pos
            advance(1)
        return out

    def fault(self, longer: float = 1.0) -> str | None:
        # A path that meets the edge of a link's range counts as divergent, but hides nothing.
        if self.target.density.bounded or self._divergent <= MOST_DIVERGENT * self._steps:
            return None
        return f"{self._divergent / self._steps:.1%} of its paths diverged"

    def _potential(self, z: Floats) -> tuple[Floats, float]:
        """Return the potential energy's gradient and then its value, as Mici takes them."""
        value, gradient = self.target.with_gradient(z)
        if not np.isfinite(value + gradient.sum()):
            return np.zeros(len(z)), np.inf
        return -gradient, -value

    def _state(self, z: Floats) -> Any:
        from mici.states import ChainState

        return ChainState(pos=z, mom=self._rng.standard_normal(len(z)), dir=1)

    def _step(self, chain: int) -> Any:
        state = self._states[chain]
        state.mom = self._system.sample_momentum(state, self._rng)
        self._states[chain], statistics = self._transition.sample(state, self._rng)
        self._steps += 1
        self._divergent += statistics["diverging"]
        # Mici scores a divergent path as zero, so at an edge it would take ever smaller steps.
        return statistics | {"accept_stat": statistics["av_metrop_accept_prob"]}

    def _whiten(self, z: Floats) -> None:
        """Change coordinates by the warm-up's draws, which is to adapt a dense mass matrix."""
        mean, root = shrunk_moments(z, np.full(len(z), 1 / len(z)), len(z) / 3)
        self.target = self.target.whitened(mean, root)
        self._states = [self._state(np.linalg.solve(root, s.pos - mean)) for s in self._states]

    def _tune(self, count: int, advance: Callable[[float], None]) -> Floats:
        """Adapt one step size by dual averaging, and return the states, (draw, chain, z)."""
        tuning = self._adapter.initialize(self._states[0], self._transition)
        out = np.empty((count, len(self._states), self.target.width))
        for draw, chain in np.ndindex(out.shape[:2]):
            statistics = self._step(chain)
            self._adapter.update(tuning, self._states[chain], statistics, self._transition)
            out[draw, chain] = self._states[chain].pos
            advance(1)
        self._adapter.finalize(tuning, self._states, self._transition, self._rng)
        return out
