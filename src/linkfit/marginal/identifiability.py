"""Whether the data can tell the variances apart, which depends on the design alone.

Each variance or covariance adds its own matrix to the covariance of the rows, and a linear model's
residual adds the identity. They are identified if and only if those are linearly independent.
Otherwise the likelihood has a level ridge, all along which the rows have the same distribution.
"""

import numpy as np

from linkfit.arrays import Floats
from linkfit.errors import DataError, listing
from linkfit.marginal.parameters import Parameters
from linkfit.marginal.structure import Structure

_DEPENDENT = 1e-11  # This bounds the least eigenvalue of the matrices' correlations.


def require_identified(
    structure: Structure, parameters: Parameters, gram: Floats, nobs: float | None = None
) -> None:
    if confounded := confounding(structure, parameters, gram, nobs):
        raise DataError(f"{confounded} Leave out a random term.")


def confounding(
    structure: Structure, parameters: Parameters, gram: Floats, nobs: float | None = None
) -> str:
    """Say which variances could trade places, if any. `nobs` is given with a residual variance."""
    gram, columns = structure.congruent(gram, parameters.scale), structure.columns
    basis = parameters.basis + parameters.basis.transpose(0, 2, 1)
    traces = np.zeros((len(basis), len(basis)))
    for (first, second, *_), cells in zip(structure.pairs, structure.by_pair(gram), strict=True):
        (a, b, _), left, right = cells.shape, columns[first], columns[second]
        flat = cells.reshape(a * b, -1)
        products = (flat @ flat.T).reshape(a, b, a, b).swapaxes(1, 2).reshape(a * a, b * b)
        own = basis[:, left, left].reshape(-1, a * a) @ products
        own = own @ basis[:, right, right].reshape(-1, b * b).T
        traces += own if first == second else own + own.T
    if nobs is not None:
        traces = np.pad(traces, (0, 1), constant_values=nobs)
        traces[-1, :-1] = traces[:-1, -1] = (basis * structure.diagonal_sums(gram)).sum(axis=(1, 2))
    scale = np.sqrt(traces.diagonal()) + 1e-300
    sizes, axes = np.linalg.eigh(traces / scale / scale[:, None])
    if sizes[0] > _DEPENDENT:
        return ""
    involved = np.linalg.norm(axes[:, sizes <= _DEPENDENT], axis=1) > 1e-3
    touched = basis[involved[: len(basis)]].any(axis=(0, 1))
    pairs = zip(structure.groupings, columns, strict=True)
    names = [grouping.name for grouping, own in pairs if touched[own].any()]
    if involved[len(basis) :].any():
        cause = "from the residual's, since the levels have too few rows"
    elif len(names) > 1:
        cause = "apart, since they group the rows in the same way"
    else:
        cause = "apart, since a random slope does not vary within the levels"
    return f"The variances of the random effects by {listing(names)} cannot be told {cause}."
