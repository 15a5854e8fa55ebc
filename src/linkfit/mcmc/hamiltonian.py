"""Mici's no-U-turn sampler, for the posteriors that no simple proposal covers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from linkfit.arrays import Floats
from linkfit.mcmc.reparameterize import Reparameterization, moments
from linkfit.progress import progress

WARM_UP = (25, 50, 100)  # steps of each chain; the chart is fitted anew after each stretch
TUNING = 75  # and for the final step size
MOST_DIVERGENT = 0.005
MOST_DOUBLINGS = 8


class NoUTurn:
    name = "no-U-turn sampler"
    thinning, most_thinning = 1, 8

    def __init__(
        self,
        reparameterization: Reparameterization,
        starts: Sequence[Floats],
        acceptance: float,
        rng: np.random.Generator,
    ) -> None:
        """Warms up a chain from each start. A higher `acceptance` takes smaller, safer steps."""
        from mici import adapters, integrators, systems, transitions

        self.reparameterization, self._rng = reparameterization, rng
        self._steps = self._divergent = 0
        self._system = systems.EuclideanMetricSystem(
            lambda z: self._slope_and_height(z)[1], grad_neg_log_dens=self._slope_and_height
        )
        self._transition = transitions.MultinomialDynamicIntegrationTransition(
            self._system,
            integrators.LeapfrogIntegrator(self._system),
            max_tree_depth=MOST_DOUBLINGS,
        )
        self._adapter = adapters.DualAveragingStepSizeAdapter(acceptance)
        self._states = [self._state(reparameterization.locate(start)) for start in starts]
        with progress("Warming up", (sum(WARM_UP) + TUNING) * len(starts)) as advance:
            for count in WARM_UP:
                self._refit(
                    self._tune(count, advance)[count // 5 :].reshape(-1, len(reparameterization))
                )
            self._tune(TUNING, advance)
        self._steps = self._divergent = 0

    def run(self, count: int, thinning: int, advance: Callable[[float], None]) -> Floats:
        """Every `thinning`th state: (chain, count, coordinate)."""
        out = np.empty((len(self._states), count, len(self.reparameterization)))
        for chain, draw in np.ndindex(out.shape[:2]):
            for _ in range(thinning):
                self._step(chain)
            out[chain, draw] = self._states[chain].pos
            advance(1)
        return out

    def fault(self, longer: float = 1.0) -> str | None:
        # A path that meets the edge of a link's range counts as divergent, but hides nothing.
        if (
            self.reparameterization.density.glm.bounded
            or self._divergent <= MOST_DIVERGENT * self._steps
        ):
            return None
        return f"{self._divergent / self._steps:.1%} of its paths diverged"

    def _slope_and_height(self, z: Floats) -> tuple[Floats, float]:
        value, gradient = self.reparameterization.with_gradient(z)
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
        # Mici scores a divergent path as zero, which an edge would answer with ever smaller steps.
        return statistics | {"accept_stat": statistics["av_metrop_accept_prob"]}

    def _refit(self, z: Floats) -> None:
        shift, root = moments(z, np.full(len(z), 1 / len(z)), len(z) / 3)
        self.reparameterization = self.reparameterization.moved(shift, root)
        self._states = [self._state(np.linalg.solve(root, s.pos - shift)) for s in self._states]

    def _tune(self, count: int, advance: Callable[[float], None]) -> Floats:
        """Adapt one step size to all chains. Returns their states: (count, chain, coordinate)."""
        tuning = self._adapter.initialize(self._states[0], self._transition)
        out = np.empty((count, len(self._states), len(self.reparameterization)))
        for draw, chain in np.ndindex(out.shape[:2]):
            statistics = self._step(chain)
            self._adapter.update(tuning, self._states[chain], statistics, self._transition)
            out[draw, chain] = self._states[chain].pos
            advance(1)
        self._adapter.finalize(tuning, self._states, self._transition, self._rng)
        return out
