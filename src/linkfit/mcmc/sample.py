"""Trying the samplers, cheapest first, until one gives draws that pass every check."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import ConvergenceError
from linkfit.mcmc import diagnostics
from linkfit.mcmc.adaptation import fit_mixture, fit_patiently, fit_spherical
from linkfit.mcmc.density import Density
from linkfit.mcmc.hamiltonian import NoUTurn
from linkfit.mcmc.independence import Independence
from linkfit.mcmc.mode import Modes
from linkfit.mcmc.proposals import Trial
from linkfit.mcmc.reparameterize import Reparameterization
from linkfit.progress import progress

CHAINS = 4
LEAST_LENGTH = 250  # shorter chains cannot be judged
LEAST_SIZE = 400  # effective draws; and beyond that, this share of all that are run:
LEAST_SHARE = 0.25
MOST_R_HAT = 1.01
USABLE = 0.06  # a proposal's efficiency, below which following gradients is the faster way
FUNNEL_ROWS = 4  # per coefficient; with more, the dispersion is too well known to make a funnel
PATIENT_WIDTH = 64
MIXTURE_WIDTH = 16  # parameters; with more, a mixture has too much to learn


class Sampler(Protocol):
    name: str
    reparameterization: Reparameterization
    thinning: int  # to begin with
    most_thinning: int

    def run(self, count: int, thinning: int, advance: Callable[[float], None]) -> Floats: ...

    def fault(self, longer: float = 1.0) -> str | None:
        """Why the draws are not to be trusted, however well they seem to mix.

        With `longer`, only a fault that a run so many times as long could not put right.
        """


class Sample(NamedTuple):
    points: Floats  # of the density, chain after chain
    chains: int
    ess: Floats  # of each raw coefficient, then of each extra
    sampler: str


def sample(
    density: Density, modes: Modes, draws: int, rng: np.random.Generator, names: Sequence[str]
) -> Sample:
    """`names`, of the coefficients and the extras, are for the message if all samplers fail."""
    length, fault = max(-(-draws // CHAINS), LEAST_LENGTH), ""
    for sampler in _samplers(density.near(*modes.peaks[0]), modes, rng):
        found = _until_mixed(sampler, length, names)
        if not isinstance(found, str):
            return _kept(density, found, draws)
        fault = f"The {sampler.name} was stopped because {found}."
    raise ConvergenceError(
        f"The posterior could not be sampled reliably. {fault} Use priors with lighter tails or "
        "a scale that suits the data, centre the predictors, or try the family's default link."
    )


def _samplers(density: Density, modes: Modes, rng: np.random.Generator) -> Iterator[Sampler]:
    atlases = _atlases(density, modes)
    usable = USABLE / 10 if density.glm.bounded else USABLE  # gradients do not see an edge
    # No weight can tell of a peak that the proposals never reach.
    for reparameterizations in atlases if modes.complete else ():
        for trial in _trials(reparameterizations, rng):
            if trial.efficiency > usable:
                yield Independence(trial, CHAINS, rng)
    starts = [modes.peaks[chain % len(modes.peaks)].point for chain in range(CHAINS)]
    yield NoUTurn(atlases[0][0], starts, 0.8, rng)
    for reparameterizations in (
        () if density.glm.bounded else atlases
    ):  # smaller steps do not get off an edge
        yield NoUTurn(reparameterizations[0], starts, 0.97, rng)


def _atlases(density: Density, modes: Modes) -> list[list[Reparameterization]]:
    """For each kind of coordinates that is worth trying, a chart around each peak."""
    plain = [
        Reparameterization.around(density, peak, np.zeros(density.width, bool))
        for peak in modes.peaks
    ]
    few_rows = density.problem.rows.n < FUNNEL_ROWS * density.width
    if density.dispersed and few_rows and len(plain) == 1:
        plain = [Reparameterization.of_funnel(density, modes.peaks[0])]
    if not modes.loose.any():
        return [plain]
    return [[Reparameterization.around(density, peak, modes.loose) for peak in modes.peaks], plain]


def _trials(
    reparameterizations: Sequence[Reparameterization], rng: np.random.Generator
) -> Iterator[Trial]:
    if len(reparameterizations) == 1:
        yield fit_spherical(reparameterizations[0], rng)
    if len(reparameterizations[0]) <= MIXTURE_WIDTH:
        yield fit_mixture(reparameterizations, rng)
    elif (
        len(reparameterizations) == 1
        and reparameterizations[0].density.glm.bounded
        and len(reparameterizations[0]) <= PATIENT_WIDTH
    ):
        yield fit_patiently(reparameterizations[0], rng)


def _until_mixed(sampler: Sampler, length: int, names: Sequence[str]) -> Sample | str:
    """While there is hope, chains that fail are run as long again, keeping every other state."""
    reparameterization, thinning, total = (
        sampler.reparameterization,
        sampler.thinning,
        CHAINS * length,
    )
    needed = max(LEAST_SIZE, LEAST_SHARE * total)

    def run() -> Floats:
        with progress("Sampling", total) as advance:
            return reparameterization.points(sampler.run(length, thinning, advance))

    points = run()
    while True:
        reported, room = (
            _reported(reparameterization.density, points),
            sampler.most_thinning / thinning,
        )
        ess = np.nan_to_num(diagnostics.effective_size(reported))
        r_hat = np.nan_to_num(diagnostics.r_hat(reported), nan=np.inf)
        # Even independent draws have an R-hat above 1.01 now and then, if they are few.
        mixed = ess.min() >= needed and r_hat.max() <= max(MOST_R_HAT, 1 + 20 / total)
        if mixed and sampler.fault() is None:
            return Sample(points.reshape(total, -1), CHAINS, ess, sampler.name)
        if room < 2 or 2 * room * ess.min() < needed or sampler.fault(room):
            worst = int(ess.argmin() if ess.min() < needed else r_hat.argmax())
            return sampler.fault() or (
                f"'{names[worst]}' has an effective sample size of {ess[worst]:,.0f} in "
                f"{total:,} draws and an R-hat of {r_hat[worst]:.3f}"
            )
        points, thinning = np.concatenate([points, run()], axis=1)[:, 1::2], 2 * thinning


def _reported(density: Density, chains: Floats) -> Floats:
    """With raw coefficients. The extras' scale is immaterial, because only ranks are used."""
    points = chains.reshape(-1, chains.shape[2]).copy()
    working = density.centring.to_centred(points[:, : density.width].T)
    points[:, : density.width] = density.problem.centring.to_raw(working).T
    return points.reshape(chains.shape)


def _kept(density: Density, found: Sample, draws: int) -> Sample:
    """As many draws as were asked for, evenly spaced. Chains of unequal length count as one."""
    if draws == len(found.points):
        return found
    points = found.points[np.arange(draws) * len(found.points) // draws]
    chains = 1 if draws % CHAINS else CHAINS
    ess = diagnostics.effective_size(
        _reported(density, points.reshape(chains, -1, points.shape[1]))
    )
    return Sample(points, chains, ess, found.sampler)
