"""Fitting a proposal to a posterior, by rounds of importance sampling."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from linkfit.arrays import Floats
from linkfit.mcmc.proposals import Mixture, Spherical, Trial, squared_lengths
from linkfit.mcmc.reparameterize import Reparameterization, moments
from linkfit.progress import progress

GOOD_EFFICIENCY, NEARLY_PERFECT = 0.8, 0.9
MOST_ROUNDS, PATIENT_ROUNDS = 7, 8
MIXTURE_ROUNDS, MIXTURE_DF, MIXTURE_COPIES = 10, 8.0, 8
PATCH_ROUNDS, PATCHES_A_ROUND, PATCH_SHARE = 8, 3, 0.03
EXPOSED_WEIGHT = 5.0  # times the mean
LEAST_SHARE = 0.01  # keeps a copy on every peak, however slight


def fit_spherical(reparameterization: Reparameterization, rng: np.random.Generator) -> Trial:
    """One t, and the chart moved to suit it. On most data the first try is good enough."""
    width = len(reparameterization)
    count = max(400, 5 * width, min(2**21 // reparameterization.density.problem.rows.n, 4000))
    with progress("Fitting a proposal", MOST_ROUNDS) as advance:
        trial = best = Trial.of(reparameterization, _nearly_normal(width), rng, count)
        for attempt in range(MOST_ROUNDS):
            advance(1)
            if best.efficiency > GOOD_EFFICIENCY or (refitted := _refit(trial)) is None:
                break
            before, trial = trial, Trial.of(*refitted, rng, count * min(attempt + 1, 4))
            # A small trial can flatter its proposal, so a later one has the benefit of the doubt.
            best = trial if trial.efficiency > 0.7 * best.efficiency else best
            if attempt and trial.efficiency < 1.1 * before.efficiency:
                break
    if best.efficiency > NEARLY_PERFECT and (found := _regress(best)) is not None:
        # What is left is mostly skew, which a shift mends without the need for another trial.
        return best._replace(
            reparameterization=best.reparameterization.moved(found[0], np.eye(width)),
            z=best.z - found[0],
        )
    return best


def _nearly_normal(width: int) -> Spherical:
    return Spherical(width, 30.0 + 30 * width)


def _refit(trial: Trial) -> tuple[Reparameterization, Spherical] | None:
    width, size = len(trial.reparameterization), trial.efficiency * len(trial.z)
    if size < 5 * width and width > 4:
        if (found := _regress(trial)) is None:
            return None
        return trial.reparameterization.moved(found[0], found[1] * np.eye(width)), _nearly_normal(
            width
        )
    if size < 3:
        return None
    shift, root = moments(trial.z, trial.weights, size)
    z = np.linalg.solve(root, (trial.z - shift).T).T.astype(float, copy=False)
    target = trial.target

    def mean_weight(proposal: Spherical) -> float:
        """Under the posterior; on the log scale, and up to a constant."""
        return special.logsumexp(trial.log_weights + target - proposal.log_density(z))

    options = [
        Spherical(width, df, np.sqrt(1 - 2 / df) * (1 + more / np.sqrt(width)))
        for df in (4.0, 7.0 + width / 2, 15.0 + 2 * width, _nearly_normal(width).df)
        for more in (0.05, 0.2, 0.4)
    ]
    return trial.reparameterization.moved(shift, root), min(options, key=mean_weight)


def _regress(trial: Trial) -> tuple[Floats, float] | None:
    """The mean and sd of the spherical normal whose log density fits best.

    In many dimensions this says far more than the weighted moments do.
    """
    squares, width, target = squared_lengths(trial.z), len(trial.reparameterization), trial.target
    usual = np.isfinite(target) & (squares < width + 4 * np.sqrt(2 * width))
    if usual.sum() < 2 * width + 20:
        return None
    columns = np.column_stack([trial.z, -squares / 2, np.ones(len(squares))])[usual]
    fit = np.linalg.solve(columns.T @ columns, columns.T @ (target[usual] - target[usual].mean()))
    slopes, precision = fit[:width], fit[width]
    return (slopes / precision, precision**-0.5) if 0.25 < precision < 4 else None


def fit_patiently(reparameterization: Reparameterization, rng: np.random.Generator) -> Trial:
    """One t, by many rounds of clipped weights: for a posterior that edges hem in."""
    width = len(reparameterization)
    proposal, count = Spherical(width, 15.0 + 2 * width), _many(reparameterization)
    with progress("Fitting a proposal", PATIENT_ROUNDS) as advance:
        for _ in range(PATIENT_ROUNDS):
            trial = Trial.of(reparameterization, proposal, rng, count)
            if (weights := trial.clipped_weights(5 * width)) is None:
                return trial
            reparameterization = reparameterization.moved(
                *moments(trial.z, weights, 1 / float(weights @ weights))
            )
            advance(1)
    return Trial.of(reparameterization, proposal, rng, count)


def _many(reparameterization: Reparameterization) -> int:
    width = len(reparameterization)
    return int(
        np.clip(2**24 // reparameterization.density.problem.rows.n, 150 * width, 2000 * width)
    )


def fit_mixture(
    reparameterizations: Sequence[Reparameterization], rng: np.random.Generator
) -> Trial:
    """Several ts, for a skewed or curved posterior, from a chart around each of its peaks.

    This is the population Monte Carlo of Cappé et al. (2008), with the largest weights clipped.
    That neglects the tails, so they are then patched, much as by Raftery and Bao (2010).
    """
    reparameterization, width = reparameterizations[0], len(reparameterizations[0])
    shifts, roots = [], []
    for peak in reparameterizations:
        root = np.linalg.solve(reparameterization.root, peak.root)
        centre = np.linalg.solve(reparameterization.root, peak.centre - reparameterization.centre)
        for scale in np.geomspace(0.7, 2.5, max(MIXTURE_COPIES // len(reparameterizations), 2)):
            shifts.append(centre + root @ rng.standard_normal(width) * (scale - 0.7) / 2)
            roots.append(root * scale)
    shares = np.full(len(roots), 1 / len(roots))
    mixture = Mixture(Spherical(width, MIXTURE_DF), shares, np.array(shifts), np.array(roots))
    count = _many(reparameterization)
    with progress("Fitting a mixture", MIXTURE_ROUNDS + PATCH_ROUNDS) as advance:
        for attempt in range(MIXTURE_ROUNDS + PATCH_ROUNDS):
            if attempt < MIXTURE_ROUNDS:
                mixture = _improved(mixture, Trial.of(reparameterization, mixture, rng, count))
            else:
                mixture = _patched(mixture, Trial.of(reparameterization, mixture, rng, 3 * count))
            advance(1)
    return Trial.of(reparameterization, mixture, rng, count)


def _improved(mixture: Mixture, trial: Trial) -> Mixture:
    """Two EM steps. Each copy's former self counts as a few draws, which keeps it regular."""
    if (weights := trial.clipped_weights(int(np.sqrt(len(trial.z)) / 4))) is None:
        return mixture
    width = len(trial.reparameterization)
    inertia = (width + 2) * (weights @ weights)
    for _ in range(2):
        parts, squares = mixture.by_copy(trial.z)
        owned = special.softmax(parts, axis=0) * weights
        pulls, shares = owned * (MIXTURE_DF + width) / (MIXTURE_DF + squares), owned.sum(1)
        shifts = (pulls @ trial.z + inertia * mixture.shifts) / (pulls.sum(1) + inertia)[:, None]
        away = (trial.z - shifts[:, None]) * np.sqrt(pulls)[:, :, None]
        former = np.sqrt(inertia) * mixture.roots.transpose(0, 2, 1)
        roots = np.swapaxes(np.linalg.qr(np.concatenate([away, former], axis=1), mode="r"), 1, 2)
        roots = roots / np.sqrt(shares + inertia)[:, None, None]
        shares = np.maximum(shares, LEAST_SHARE)
        mixture = Mixture(mixture.base, shares / shares.sum(), shifts, roots)
    return mixture


def _patched(mixture: Mixture, trial: Trial) -> Mixture:
    """With new copies at the points of largest weight, where the cover is thinnest."""
    usable = trial.weights > 0
    z, first = trial.z[usable], trial.weights[usable] * len(trial.z)
    weights, before = first, mixture.log_density(z)
    for _ in range(PATCHES_A_ROUND):
        if weights.max(initial=0) < EXPOSED_WEIGHT:
            break
        point, options = z[weights.argmax()], []
        owner = mixture.roots[mixture.by_copy(point[None])[0].argmax()]
        for root in (owner / 3, owner, 2 * owner, np.eye(len(point))):
            patch = Mixture(mixture.base, np.array([PATCH_SHARE]), point[None], root[None])
            lowered = 1 / (1 / weights + np.exp(patch.log_density(z) - before) / first)
            options.append((first @ lowered**2, lowered, root))
        _, weights, root = min(options, key=lambda option: option[0])
        shares = np.append(mixture.shares, PATCH_SHARE)
        shifts, roots = np.vstack([mixture.shifts, point]), np.vstack([mixture.roots, root[None]])
        mixture = Mixture(mixture.base, shares / shares.sum(), shifts, roots)
    return mixture
