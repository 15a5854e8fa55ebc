"""Adaptive importance sampling fits a proposal to the posterior before any chain starts."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from linkfit.arrays import Floats
from linkfit.mcmc.proposals import DefensiveT, ImportanceSample, Mixture, squared_lengths
from linkfit.mcmc.reparameterize import Target, shrunk_moments
from linkfit.progress import progress

GOOD_EFFICIENCY = 0.8  # Above this, another round would cost more than it could save.
# Above this, the proposal is shifted without a new sample, which gives a logistic fit of
# 10,000 x 20 a tenth more effective draws.
SHIFT_EFFICIENCY = 0.9
MOST_ROUNDS, CLIPPED_ROUNDS, EM_ROUNDS, TAIL_ROUNDS = 7, 8, 10, 8
MIXTURE_DF, COMPONENTS = 8.0, 8
LEAST_SHARE = 0.01  # This keeps a component on every mode, however little mass it has.
ADDED_PER_ROUND, ADDED_SHARE = 3, 0.03
LARGE_WEIGHT = 5.0  # A draw with this many times the mean weight gets a component of its own.


def fit_t(target: Target, rng: np.random.Generator) -> ImportanceSample:
    """Fit one t by moment matching. On most data the Laplace approximation is good at once."""
    width = target.width
    count = max(400, 5 * width, min(2**21 // target.n_rows, 4000))
    with progress("Fitting a proposal", MOST_ROUNDS) as advance:
        last = best = ImportanceSample.draw(target, _nearly_normal(width), rng, count)
        for attempt in range(MOST_ROUNDS):
            advance(1)
            if best.efficiency > GOOD_EFFICIENCY or (refitted := _refit(last)) is None:
                break
            before, last = last, ImportanceSample.draw(*refitted, rng, count * min(attempt + 1, 4))
            # A small sample can flatter its proposal, so a later one has the benefit of the doubt.
            best = last if last.efficiency > 0.7 * best.efficiency else best
            if attempt and last.efficiency < 1.1 * before.efficiency:
                break
    if best.efficiency > SHIFT_EFFICIENCY and (found := _regress(best)) is not None:
        # The misfit that is left is mostly skewness, which has moved the mean from the mode.
        mean = found[0]
        return best._replace(target=best.target.whitened(mean, np.eye(width)), z=best.z - mean)
    return best


def _nearly_normal(width: int) -> DefensiveT:
    return DefensiveT(width, 30.0 + 30 * width)


def _refit(sample: ImportanceSample) -> tuple[Target, DefensiveT] | None:
    """Whiten the target by the sample, and choose the t whose weights would vary the least."""
    target, width, ess = sample.target, sample.target.width, sample.efficiency * len(sample.z)
    if ess < 5 * width and width > 4:
        if (found := _regress(sample)) is None:
            return None
        mean, sd = found
        return target.whitened(mean, sd * np.eye(width)), _nearly_normal(width)
    if ess < 3:
        return None
    mean, root = shrunk_moments(sample.z, sample.weights, ess)
    z = np.linalg.solve(root, (sample.z - mean).T).T.astype(float, copy=False)
    log_target = sample.log_target

    def chi_squared(proposal: DefensiveT) -> float:
        """Estimate a rising function of the target's chi-squared divergence from the proposal."""
        return special.logsumexp(sample.log_weights + log_target - proposal.log_density(z))

    options = [
        DefensiveT(width, df, np.sqrt(1 - 2 / df) * (1 + inflation / np.sqrt(width)))
        for df in (4.0, 7.0 + width / 2, 15.0 + 2 * width, _nearly_normal(width).df)
        for inflation in (0.05, 0.2, 0.4)
    ]
    return target.whitened(mean, root), min(options, key=chi_squared)


def _regress(sample: ImportanceSample) -> tuple[Floats, float] | None:
    """Return the mean and sd of the spherical normal whose log density best fits the target's.

    In many dimensions this is far steadier than weighted moments. It makes a logistic fit of
    2,000 x 100 three times as fast.
    """
    squares, width, log_target = squared_lengths(sample.z), sample.target.width, sample.log_target
    usual = np.isfinite(log_target) & (squares < width + 4 * np.sqrt(2 * width))
    if usual.sum() < 2 * width + 20:
        return None
    columns = np.column_stack([sample.z, -squares / 2, np.ones(len(squares))])[usual]
    response = log_target[usual] - log_target[usual].mean()
    fit = np.linalg.solve(columns.T @ columns, columns.T @ response)
    slopes, precision = fit[:width], fit[width]
    return (slopes / precision, precision**-0.5) if 0.25 < precision < 4 else None


def fit_clipped(target: Target, rng: np.random.Generator) -> ImportanceSample:
    """Fit one t by moment matching with clipped weights, which works where most draws are invalid.

    A log-binomial model of 300 x 20 is sampled in two seconds with this, and not at all without.
    """
    width, count = target.width, _large_count(target)
    proposal = DefensiveT(width, 15.0 + 2 * width)
    with progress("Fitting a proposal", CLIPPED_ROUNDS) as advance:
        for _ in range(CLIPPED_ROUNDS):
            sample = ImportanceSample.draw(target, proposal, rng, count)
            if (weights := sample.clipped_weights(5 * width)) is None:
                return sample
            ess = 1 / float(weights @ weights)
            target = target.whitened(*shrunk_moments(sample.z, weights, ess))
            advance(1)
    return ImportanceSample.draw(target, proposal, rng, count)


def _large_count(target: Target) -> int:
    """Choose how many draws a round takes: enough for a covariance, and more if rows are few."""
    return int(np.clip(2**24 // target.n_rows, 150 * target.width, 2000 * target.width))


def fit_mixture(targets: Sequence[Target], rng: np.random.Generator) -> ImportanceSample:
    """Fit a mixture of ts to a skewed or curved posterior, given a target around each mode.

    This is the population Monte Carlo of Cappé et al. (2008), with the largest weights clipped.
    That neglects the tails, so components are then added there, much as by Raftery and Bao (2010).
    """
    target, width, count = targets[0], targets[0].width, _large_count(targets[0])
    means, roots = [], []
    for mode in targets:
        root = np.linalg.solve(target.root, mode.root)
        centre = np.linalg.solve(target.root, mode.centre - target.centre)
        for scale in np.geomspace(0.7, 2.5, max(COMPONENTS // len(targets), 2)):
            means.append(centre + root @ rng.standard_normal(width) * (scale - 0.7) / 2)
            roots.append(root * scale)
    shares = np.full(len(roots), 1 / len(roots))
    mixture = Mixture(DefensiveT(width, MIXTURE_DF), shares, np.array(means), np.array(roots))
    rounds = [(_em_update, count)] * EM_ROUNDS + [(_add_components, 3 * count)] * TAIL_ROUNDS
    with progress("Fitting a mixture", len(rounds)) as advance:
        for update, size in rounds:
            mixture = update(mixture, ImportanceSample.draw(target, mixture, rng, size))
            advance(1)
    return ImportanceSample.draw(target, mixture, rng, count)


def _em_update(mixture: Mixture, sample: ImportanceSample) -> Mixture:
    """Take two EM steps. Each component's last value counts as a few draws, lest it collapse."""
    if (weights := sample.clipped_weights(int(np.sqrt(len(sample.z)) / 4))) is None:
        return mixture
    z, width = sample.z, sample.target.width
    inertia = (width + 2) * (weights @ weights)
    for _ in range(2):
        log_joint, squares = mixture.by_component(z)
        responsibilities = special.softmax(log_joint, axis=0) * weights
        t_weights = responsibilities * (MIXTURE_DF + width) / (MIXTURE_DF + squares)
        means = (t_weights @ z + inertia * mixture.means) / (t_weights.sum(1) + inertia)[:, None]
        deviations = (z - means[:, None]) * np.sqrt(t_weights)[:, :, None]
        former = np.sqrt(inertia) * mixture.roots.transpose(0, 2, 1)
        upper = np.linalg.qr(np.concatenate([deviations, former], axis=1), mode="r")
        shares = responsibilities.sum(1)
        roots = np.swapaxes(upper, 1, 2) / np.sqrt(shares + inertia)[:, None, None]
        shares = np.maximum(shares, LEAST_SHARE)
        mixture = Mixture(mixture.base, shares / shares.sum(), means, roots)
    return mixture


def _add_components(mixture: Mixture, sample: ImportanceSample) -> Mixture:
    """Add components at the draws of largest weight, with the scale that most evens the weights."""
    usable = sample.weights > 0
    z, first = sample.z[usable], sample.weights[usable] * len(sample.z)
    weights, before = first, mixture.log_density(z)
    for _ in range(ADDED_PER_ROUND):
        if weights.max(initial=0) < LARGE_WEIGHT:
            break
        point, options = z[weights.argmax()], []
        nearest = mixture.roots[mixture.by_component(point[None])[0].argmax()]
        for root in (nearest / 3, nearest, 2 * nearest, np.eye(len(point))):
            added = Mixture(mixture.base, np.array([ADDED_SHARE]), point[None], root[None])
            lowered = 1 / (1 / weights + np.exp(added.log_density(z) - before) / first)
            options.append((first @ lowered**2, lowered, root))
        _, weights, root = min(options, key=lambda option: option[0])
        shares = np.append(mixture.shares, ADDED_SHARE)
        means, roots = np.vstack([mixture.means, point]), np.vstack([mixture.roots, root[None]])
        mixture = Mixture(mixture.base, shares / shares.sum(), means, roots)
    return mixture
