"""What follows from the optimum: degrees of freedom, and the parameters' own uncertainty.

The `optimum` has the criterion. The `final` point has the same penalties, and the weights that
standard errors use.
"""

import numpy as np

from linkfit.arrays import Floats, Mask
from linkfit.marginal.optimum import Slopes
from linkfit.marginal.search import inverse_hessian, inverted
from linkfit.marginal.smoothing.criterion import MixedWorkingPoint, WorkingPoint

_MOST_VARIANCE = 10.0  # A log smoothing parameter's is held below this where it multiplies itself.
_ZERO = 1e-3  # A column of the factor is zero if it is within this of it, in standard errors.


def degrees_of_freedom(final: WorkingPoint) -> tuple[Floats, Floats, float]:
    """Return the coefficients' diagonals of F and of 2F - F^2, and the whole trace of F."""
    smoothing, penalised = final.smoothing, final.smoothing.penalised
    shares = np.ones(final.width) * (1 if smoothing.integrated is None else smoothing.integrated)
    tests, precision, of_effects = shares.copy(), final.precision[penalised], 0.0
    shares[penalised] -= final.covariance.diagonal() * precision
    tests[penalised] -= final.covariance**2 @ precision * precision
    if isinstance(final, MixedWorkingPoint):
        root = final.inverse.root[penalised]
        tests[penalised] -= np.vecdot(root @ (final.whitened.T @ final.whitened), root) * precision
        of_effects = float(np.trace(final.shares))
    return shares, tests, float(shares.sum()) + of_effects


def corrected_edf(optimum: WorkingPoint, final: WorkingPoint, dispersion: float) -> float:
    """Add the correction of Wood, Pya and Säfken (2016), up to the trace of 2F - F^2.

    Its second term differentiates a Cholesky factor, and so depends on the basis. This takes the
    bound over all bases, which is at most twice the term in any one.
    """
    shares, tests, edf = degrees_of_freedom(final)
    curvature = optimum.curvature.copy()
    moves = inverted(curvature).root[-len(final.params) :].T @ final.position_slopes()
    first = sum(float(change @ final.times(change)) for change in map(final.unscaled, moves))
    curvature[optimum.own, optimum.own] += np.diag(optimum.log_slopes**2 / _MOST_VARIANCE)
    changes = inverted(curvature).root[optimum.own].T * optimum.log_slopes @ final.parts
    covariance = final.covariance
    sampling = covariance - covariance * final.precision[final.smoothing.penalised] @ covariance
    second = np.vdot(changes @ (covariance * sampling), changes) / 2
    of_effects, effects = edf - shares.sum(), len(final.optimum) - final.width
    room = (tests - shares).sum() + of_effects * (1 - of_effects / max(effects, 1))
    return edf + min(np.nan_to_num(first / dispersion + second), room)


def nonzero_columns(final: MixedWorkingPoint) -> Mask:
    return np.abs(final.parameters.standard(final.theta)).max(axis=0) > _ZERO


def slopes(optimum: WorkingPoint, final: MixedWorkingPoint, dispersion: float) -> Slopes:
    """Differentiate along a root of the covariance of the dispersion and the variances."""
    count, parameters, scale = len(final.theta), final.parameters, np.sqrt(dispersion)
    free = np.append(np.ones(optimum.own.stop, bool), nonzero_columns(final)[parameters.column])
    root = inverse_hessian(optimum, free).root
    of_sigma = root[optimum.own.start - 1] / 2 if optimum.smoothing.normaliser else 0 * root[0]
    last = np.transpose(np.linalg.qr(np.vstack([of_sigma, root[-count:]]).T, mode="r"))
    log_sigma, of_theta = last[0], last[1:]
    first = final.inverse.root * scale
    relative = np.tensordot(of_theta.T, parameters.basis, 1)
    factor = (parameters.scale @ relative + np.multiply.outer(log_sigma, final.factor)) * scale
    # `final` measures its effects by the criterion's dispersion, and the fit by its own.
    units = np.sqrt(final.dispersion) / scale
    modes = np.hstack([-final.whitened, final.mode_slopes @ of_theta * units])
    covariance = np.tensordot(of_theta.T, final.information_slopes(first * units), 1)
    covariance += np.multiply.outer(2 * log_sigma, np.eye(first.shape[1]))
    between = final.structure.outer_sums(final.whitened, final.whitened).diagonal()
    return Slopes(
        modes, factor, log_sigma, covariance, between, final.excess(first * units, of_theta)
    )
