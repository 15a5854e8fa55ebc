"""Conversion between centred and raw coefficients.

Solvers see centred columns, and so find the *centred* coefficients. The *raw* ones, of the user's
own columns, differ only in the intercepts, which absorb the centres.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from linkfit.arrays import Floats, Ints, spans_of


class InterceptIndex(NamedTuple):
    """Adding `sign` to these coefficients does to the model what adding one to a predictor does."""

    columns: tuple[int, ...]
    sign: float = 1.0


@dataclass(frozen=True)
class Centring:
    """It holds the column centres and the intercepts of all predictors, one after another."""

    centres: tuple[Floats, ...]  # by predictor
    # By predictor. One without columns is centred only if absorbed levels take up its centres.
    intercepts: tuple[InterceptIndex, ...]

    @property
    def parts(self) -> list[slice]:
        return spans_of(list(map(len, self.centres)))

    @property
    def width(self) -> int:
        return sum(map(len, self.centres))

    @property
    def predictor_of(self) -> Ints:
        """The predictor that each coefficient belongs to."""
        return np.repeat(range(len(self.centres)), list(map(len, self.centres)))

    @property
    def intercept_columns(self) -> list[int]:
        """List the coefficients whose raw and centred values differ."""
        return sorted({column for intercept in self.intercepts for column in intercept.columns})

    def to_raw(self, centred: Floats) -> Floats:
        """Convert a vector of centred coefficients, or each column of a matrix, to raw ones."""
        return self._shifted(centred, -1.0)

    def to_centred(self, raw: Floats) -> Floats:
        return self._shifted(raw, 1.0)

    def functional(self, on_raw: Floats) -> Floats:
        """Rewrite linear combinations of raw coefficients (on the last axis) in centred ones."""
        out = np.array(on_raw, dtype=float)
        for part, centre, (columns, sign) in zip(
            self.parts, self.centres, self.intercepts, strict=True
        ):
            out[..., part] -= sign * on_raw[..., list(columns)].sum(-1)[..., None] * centre
        return out

    def raw_functionals(self) -> Any:
        """Return each raw coefficient as a combination of centred ones, in a SciPy CSR array."""
        out = sparse.eye_array(self.width, format="csr")
        for part, centre, intercept in zip(self.parts, self.centres, self.intercepts, strict=True):
            takes, gives = np.zeros((self.width, 1)), np.zeros((1, self.width))
            takes[list(intercept.columns)], gives[0, part] = intercept.sign, centre
            out = out - sparse.csr_array(takes) @ sparse.csr_array(gives)
        return out

    def _shifted(self, coefs: Floats, direction: float) -> Floats:
        out, at = coefs.copy(order="K"), 0
        for centre, (columns, sign) in zip(self.centres, self.intercepts, strict=True):
            if columns:
                shift = direction * sign * (centre @ coefs[at : at + len(centre)])
                out[columns[0] if len(columns) == 1 else list(columns)] += shift
            at += len(centre)
        return out
