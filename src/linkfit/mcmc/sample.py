"""The samplers are tried, cheapest first, until one gives draws that pass every diagnostic."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import ConvergenceError
from linkfit.mcmc import diagnostics
from linkfit.mcmc.adaptation import fit_clipped, fit_mixture, fit_t
from linkfit.mcmc.density import Density
from linkfit.mcmc.hamiltonian import NoUTurn
from linkfit.mcmc.independence import Independence
from linkfit.mcmc.mode import Modes
from linkfit.mcmc.proposals import ImportanceSample
from linkfit.mcmc.reparameterize import Target
from linkfit.progress import progress

CHAINS = 4
LEAST_LENGTH = 250  # Shorter chains cannot be judged.
LEAST_ESS, MOST_R_HAT = 400, 1.01  # These are the limits of Vehtari et al. (2021).
LEAST_ESS_SHARE = 0.25  # The effective size must also be this share of the draws.
LEAST_EFFICIENCY = 0.06  # With a worse proposal, the no-U-turn sampler is the faster.
# With fewer rows per coefficient, the dispersion makes a funnel. The non-centred form samples a
# Gaussian model of 100 x 50 2.5 times as fast, and one of 30 x 25 over 100 times as fast.
FUNNEL_ROWS = 4
# With more parameters than these, the rounds of adaptation are too few to learn the proposal.
MIXTURE_WIDTH, CLIPPED_WIDTH = 16, 64
ACCEPTANCE, CAUTIOUS_ACCEPTANCE = 0.8, 0.97  # The no-U-turn sampler tries these rates in turn.


class Sampler(Protocol):
    name: str
    target: Target
    thinning: int  # The first run has this thinning, and each further run doubles it.
    most_thinning: int

    def run(self, count: int, thinning: int, advance: Callable[[float], None]) -> Floats:
        """Extend each chain by `count` thinned draws, and return them as (chain, draw, z)."""

    def fault(self, longer: float = 1.0) -> str | None:
        """Say why the draws are not to be trusted, however well they seem to mix.

        Report only a fault that a run `longer` times as long could not put right.
        """


class Sample(NamedTuple):
    points: Floats  # These are the density's points, chain after chain.
    chains: int
    ess: Floats  # It covers each raw coefficient, then each auxiliary parameter.
    sampler: str


def sample(
    density: Density, modes: Modes, draws: int, rng: np.random.Generator, names: Sequence[str]
) -> Sample:
    """Draw from the posterior, or raise an error that uses the parameters' `names`."""
    length, fault = max(-(-draws // CHAINS), LEAST_LENGTH), ""
    for sampler in _samplers(density.expanded_at(*modes.modes[0]), modes, rng):
        found = _run_until_mixed(sampler, length, names)
        if not isinstance(found, str):
            return _thin_to(density, found, draws)
        fault = f"The {sampler.name} was stopped because {found}."
    raise ConvergenceError(
        f"The posterior could not be sampled reliably. {fault} Use priors with lighter tails or "
        "a scale that suits the data, centre the predictors, or try the family's default link."
    )


def _samplers(density: Density, modes: Modes, rng: np.random.Generator) -> Iterator[Sampler]:
    parameterizations = _parameterizations(density, modes)
    # Gradients do not see the edge of a link's range, so there even a poor proposal is better.
    least = LEAST_EFFICIENCY / 10 if density.bounded else LEAST_EFFICIENCY
    if modes.complete:  # Importance weights cannot reveal a mode that no proposal reaches.
        for targets in parameterizations:
            pilots = (pilot for pilot in _pilots(targets, rng) if pilot.efficiency > least)
            yield from (Independence(pilot, CHAINS, rng) for pilot in pilots)
    starts = [modes.modes[chain % len(modes.modes)].point for chain in range(CHAINS)]
    yield NoUTurn(parameterizations[0][0], starts, ACCEPTANCE, rng)
    if not density.bounded:  # Smaller steps do not help at an edge.
        for targets in parameterizations:
            yield NoUTurn(targets[0], starts, CAUTIOUS_ACCEPTANCE, rng)


def _parameterizations(density: Density, modes: Modes) -> list[list[Target]]:
    """List the parameterizations that are worth trying, each as a target around every mode."""
    few_rows = density.problem.rows.n < FUNNEL_ROWS * density.width
    if density.model.dispersed and few_rows and len(modes.modes) == 1:
        plain = [Target.non_centred(density, modes.modes[0])]
    else:
        plain = [Target.around(density, m, np.zeros(density.width, bool)) for m in modes.modes]
    if not modes.heavy_tailed.any():
        return [plain]
    return [[Target.around(density, mode, modes.heavy_tailed) for mode in modes.modes], plain]


def _pilots(targets: Sequence[Target], rng: np.random.Generator) -> Iterator[ImportanceSample]:
    """Fit ever costlier proposals, and yield an importance sample from each."""
    target, unimodal = targets[0], len(targets) == 1
    if unimodal:
        yield fit_t(target, rng)
    if target.width <= MIXTURE_WIDTH:
        yield fit_mixture(targets, rng)
    elif unimodal and target.density.bounded and target.width <= CLIPPED_WIDTH:
        yield fit_clipped(target, rng)


def _run_until_mixed(sampler: Sampler, length: int, names: Sequence[str]) -> Sample | str:
    """Double the run and the thinning until the diagnostics pass, or say why they will not."""
    target, thinning, total = sampler.target, sampler.thinning, CHAINS * length
    least_ess = max(LEAST_ESS, LEAST_ESS_SHARE * total)
    # Even independent draws have an R-hat above 1.01 now and then, if they are few.
    most_r_hat = max(MOST_R_HAT, 1 + 20 / total)

    def run() -> Floats:
        with progress("Sampling", total) as advance:
            return target.to_points(sampler.run(length, thinning, advance))

    points = run()
    while True:
        raw = _with_raw_coefs(target.density, points)
        ess = np.nan_to_num(diagnostics.effective_size(raw))
        r_hat = np.nan_to_num(diagnostics.r_hat(raw), nan=np.inf)
        if ess.min() >= least_ess and r_hat.max() <= most_r_hat and sampler.fault() is None:
            return Sample(points.reshape(total, -1), CHAINS, ess, sampler.name)
        longer = sampler.most_thinning / thinning
        if longer < 2 or 2 * longer * ess.min() < least_ess or sampler.fault(longer):
            worst = int(ess.argmin() if ess.min() < least_ess else r_hat.argmax())
            return sampler.fault() or (
                f"'{names[worst]}' has an effective sample size of {ess[worst]:,.0f} in "
                f"{total:,} draws and an R-hat of {r_hat[worst]:.3f}"
            )
        points, thinning = np.concatenate([points, run()], axis=1)[:, 1::2], 2 * thinning


def _with_raw_coefs(density: Density, chains: Floats) -> Floats:
    """Convert the coefficients to those that users see.

    The auxiliary parameters keep their scale, because the diagnostics use ranks.
    """
    points = chains.reshape(-1, chains.shape[2]).copy()
    centred = density.centring.to_centred(points[:, : density.width].T)
    points[:, : density.width] = density.problem.centring.to_raw(centred).T
    return points.reshape(chains.shape)


def _thin_to(density: Density, found: Sample, draws: int) -> Sample:
    """Keep `draws` evenly spaced draws. Chains of unequal length then count as one."""
    if draws == len(found.points):
        return found
    points = found.points[np.arange(draws) * len(found.points) // draws]
    chains = 1 if draws % CHAINS else CHAINS
    raw = _with_raw_coefs(density, points.reshape(chains, -1, points.shape[1]))
    return Sample(points, chains, diagnostics.effective_size(raw), found.sampler)
